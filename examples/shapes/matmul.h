/* c[m][n] = a[m][k] * b[k][n], in tiles of `rows` by `columns` that stay in registers.
 *
 * The sizes are run-time arguments, so one compiled configuration serves every shape. The function is always inlined,
 * which makes the other arguments constants. `k` must be a multiple of `unroll`. */

enum { MAX_ROWS = 8, MAX_COLUMNS = 32 };

static inline __attribute__((always_inline)) void tiled_matmul(int columns, int rows, int unroll, int m, int n, int k,
                                                               const float *a, const float *b, float *c) {
    const int tiled_m = m - m % rows, tiled_n = n - n % columns;
    for (int top = 0; top < tiled_m; top += rows)
        for (int left = 0; left < tiled_n; left += columns) {
            float tile[MAX_ROWS][MAX_COLUMNS];
            for (int i = 0; i < rows; i++)
                for (int j = 0; j < columns; j++) tile[i][j] = 0;
            for (int step = 0; step < k; step += unroll)
                for (int p = step; p < step + unroll; p++)
                    for (int i = 0; i < rows; i++)
                        for (int j = 0; j < columns; j++) tile[i][j] += a[(top + i) * k + p] * b[p * n + left + j];
            for (int i = 0; i < rows; i++)
                for (int j = 0; j < columns; j++) c[(top + i) * n + left + j] = tile[i][j];
        }

    /* What the tiles leave over is slow, so small shapes want small tiles. */
    for (int i = 0; i < m; i++)
        for (int j = i < tiled_m ? tiled_n : 0; j < n; j++) {
            float sum = 0;
            for (int p = 0; p < k; p++) sum += a[i * k + p] * b[p * n + j];
            c[i * n + j] = sum;
        }
}
