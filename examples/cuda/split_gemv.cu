// A matrix-vector product, as a launcher: one kernel sums a few slices of each row into a workspace, and a second adds
// the slices up. With few rows, one block for each would leave most of the GPU idle.
#include <cuda_runtime.h>

struct Matrix {
    const float *data;
    int rows, columns;
};

template <int THREADS> __global__ void sum_slices(Matrix matrix, const float *x, float *slices) {
    __shared__ float sums[THREADS];
    const float *row = matrix.data + (size_t)blockIdx.x * matrix.columns;
    float sum = 0;
    for (int i = blockIdx.y * THREADS + threadIdx.x; i < matrix.columns; i += gridDim.y * THREADS) sum += row[i] * x[i];
    sums[threadIdx.x] = sum;
    for (int half = THREADS / 2; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half];
    }
    if (threadIdx.x == 0) slices[blockIdx.y * matrix.rows + blockIdx.x] = sums[0];
}

__global__ void add_slices(int rows, int parts, const float *slices, float *y) {
    const int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    float sum = 0;
    for (int part = 0; part < parts; part++) sum += slices[part * rows + row];
    y[row] = sum;
}

template <int THREADS>
void gemv(int M, int N, int parts, const float *a, const float *x, float *workspace, float *y, cudaStream_t stream) {
    sum_slices<THREADS><<<dim3(M, parts), THREADS, 0, stream>>>(Matrix{a, M, N}, x, parts > 1 ? workspace : y);
    if (parts > 1) add_slices<<<(M + 63) / 64, 64, 0, stream>>>(M, parts, workspace, y);
}
