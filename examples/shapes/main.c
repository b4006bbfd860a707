/* Multiplies matrices of shapes that were never tuned, each with the configuration that the generated selector picks.
 * campaign.toml says how to write dispatch.h and build this. */
#include <stdio.h>
#include <stdlib.h>

#include "dispatch.h"
#include "matmul.h"

/* One function for each configuration that can be picked, and a table of them. */
#define DEFINE(index, columns, rows, unroll)                                                    \
    static void matmul_##index(int m, int n, int k, const float *a, const float *b, float *c) { \
        tiled_matmul(columns, rows, unroll, m, n, k, a, b, c);                                  \
    }
MATMUL_CONFIGS(DEFINE)

#define ENTRY(index, ...) matmul_##index,
static void (*const kernels[])(int, int, int, const float *, const float *, float *) = {MATMUL_CONFIGS(ENTRY)};

/* Small whole numbers, so that every order of summing gives exactly the same product. */
static float *matrix(int rows, int columns) {
    float *values = malloc(sizeof(float) * rows * columns);
    if (!values) abort();
    for (int i = 0; i < rows * columns; i++) values[i] = (float)(rand() % 9 - 4);
    return values;
}

static int is_product(int m, int n, int k, const float *a, const float *b, const float *c) {
    for (int i = 0; i < m; i++)
        for (int j = 0; j < n; j++) {
            float sum = 0;
            for (int p = 0; p < k; p++) sum += a[i * k + p] * b[p * n + j];
            if (c[i * n + j] != sum) return 0;
        }
    return 1;
}

static int multiplies_correctly(int m, int n, int k) {
    const int index = matmul_pick((matmul_sizes){.M = m, .N = n, .K = k});
    if (index < 0) {
        printf("M=%d N=%d K=%d: no configuration is valid\n", m, n, k);
        return 0;
    }
    float *a = matrix(m, k), *b = matrix(k, n), *c = matrix(m, n);
    kernels[index](m, n, k, a, b, c);
    const int is_correct = is_product(m, n, k, a, b, c);
    free(a), free(b), free(c);

    const matmul_config *config = matmul_values(index);
    printf("M=%d N=%d K=%d: ROWS=%lld COLUMNS=%lld UNROLL=%lld, %s\n", m, n, k, config->ROWS, config->COLUMNS,
           config->UNROLL, is_correct ? "correct" : "WRONG");
    return is_correct;
}

int main(void) {
    /* Where K is no multiple of 4, only the constraint keeps the kernel from reading past the end of a row. */
    const int shapes[][3] = {{1, 512, 128}, {3, 100, 77}, {12, 9, 200}, {65, 130, 33}, {200, 96, 96}};
    int wrong = 0;
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++)
        wrong += !multiplies_correctly(shapes[i][0], shapes[i][1], shapes[i][2]);
    return wrong != 0;
}
