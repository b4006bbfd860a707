/* The kernel as it is tuned: the parameters arrive as macros. */
#include "matmul.h"

void matmul(int m, int n, int k, const float *a, const float *b, float *c) {
    tiled_matmul(COLUMNS, ROWS, UNROLL, m, n, k, a, b, c);
}
