// Enough of CUDA C++ for a host compiler. It includes no system header, since each module is compiled afresh.
#pragma once
#include "cuda_runtime.h"
#include "emulation.h"

extern "C" {
Emulation *emulation;
float expf(float), fmaxf(float, float), sqrtf(float), fabsf(float);
double exp(double), sqrt(double), fabs(double);
int printf(const char *, ...);
}

#define __global__
#define __device__
#define __constant__
#define __forceinline__ inline
#define __shared__ static
#define __launch_bounds__(...)
#define threadIdx (emulation->thread)
#define blockIdx (emulation->block)
#define blockDim (emulation->block_size)
#define gridDim (emulation->grid_size)

inline void __syncthreads() { emulation->sync_block(); }
inline void __trap() { emulation->trap(); }
inline long long clock64() { return emulation->cycles(); }
inline int min(int a, int b) { return a < b ? a : b; }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }
inline float __shfl_xor_sync(unsigned, float value, unsigned lane_mask) {
    return __uint_as_float(emulation->shuffle(__builtin_bit_cast(unsigned, value), lane_mask));
}

// Calls a kernel with the parameters that cuLaunchKernel was given.
template <auto kernel> struct Caller;
template <typename... Parameters, void (*kernel)(Parameters...)> struct Caller<kernel> {
    template <unsigned... Positions> static void unpack(void **values) {
        kernel(*static_cast<Parameters *>(values[Positions])...);
    }
    template <unsigned... Positions> static void count(void **values) {
        if constexpr (sizeof...(Positions) == sizeof...(Parameters)) unpack<Positions...>(values);
        else count<Positions..., sizeof...(Positions)>(values);
    }
    static constexpr unsigned bytes[] = {sizeof(Parameters)..., 0};
    static constexpr Entry entry = {count<>, sizeof...(Parameters), bytes};
};
