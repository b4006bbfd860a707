// Lets a host compiler parse the host code beside the kernels. That code is never run from such a build.
#pragma once
using size_t = decltype(sizeof 0);
using cudaStream_t = struct CUstream_st *;
enum cudaError_t { cudaSuccess, cudaErrorMemoryAllocation };
enum { cudaStreamNonBlocking, cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost };
struct dim3 { dim3(unsigned = 1, unsigned = 1, unsigned = 1) {} };
cudaError_t cudaGetLastError(), cudaDeviceSynchronize(), cudaStreamCreateWithFlags(...), cudaMalloc(...), cudaFree(...),
    cudaMemcpy(...), cudaMemsetAsync(...);
