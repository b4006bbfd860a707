// The kernels with which tunefleet times and checks the user's. They need no header.
typedef unsigned long long u64;

__device__ u64 now_ns() {
    u64 time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
}

// The gate, which NVBench calls a blocking kernel. It holds the stream until the host has queued all that follows.
// Otherwise the GPU would record the start event and then wait for the host to send the launch, and that wait, of
// several microseconds, would be in the time.
//
// This breaks CUDA's rules, so it has limits. A driver call that waits for the stream, or finds the driver's queue
// full, would never return while the gate is shut. So little is queued behind it, and it opens by itself after
// `limit_ns` and sets `expired`, which tells the host that the sample may hold a wait.
extern "C" __global__ void tunefleet_gate(const volatile unsigned *released, unsigned *expired, u64 limit_ns) {
    u64 start = now_ns();
    while (!*released) {
        if (now_ns() - start > limit_ns) {
            *expired = 1;
            return;
        }
    }
}

// Notes the time and the cycle count. Two of these give the mean clock between them. Each multiprocessor counts its
// own cycles, so a block is sent to each, and only the first multiprocessor answers.
extern "C" __global__ void tunefleet_timestamp(u64 *nanoseconds, u64 *cycles) {
    unsigned multiprocessor;
    asm volatile("mov.u32 %0, %%smid;" : "=r"(multiprocessor));
    if (multiprocessor != 0) return;
    // The timer moves in steps of up to a microsecond, so the cycles are read just as it steps.
    u64 before = now_ns(), now;
    while ((now = now_ns()) == before) {}
    *cycles = clock64();
    *nanoseconds = now;
}

// Keeps the arithmetic units busy. A GPU does not raise its clock for one idle thread.
extern "C" __global__ void tunefleet_load(unsigned *never_written, u64 span_ns) {
    float value = threadIdx.x;
    for (u64 start = now_ns(); now_ns() - start < span_ns;) {
        for (int step = 0; step < 256; step++) value = value * 0.5f + 1;
    }
    if (value < 0) *never_written = 1;
}

enum Kind { EXACT, F16, BF16, F32, F64 };

__device__ u64 load(const void *buffer, u64 index, unsigned width) {
    switch (width) {
    case 1: return ((const unsigned char *)buffer)[index];
    case 2: return ((const unsigned short *)buffer)[index];
    case 4: return ((const unsigned *)buffer)[index];
    default: return ((const u64 *)buffer)[index];
    }
}

__device__ double number(u64 bits, unsigned kind) {
    if (kind == F64) return __longlong_as_double((long long)bits);
    unsigned word = (unsigned)bits;
    if (kind != F16) return __uint_as_float(kind == BF16 ? word << 16 : word);
    unsigned exponent = word >> 10 & 31, fraction = word & 1023;
    float magnitude = exponent == 0 ? fraction / 16777216.0f
                                    : __uint_as_float((exponent == 31 ? 255 : exponent + 112) << 23 | fraction << 13);
    return word >> 15 ? -magnitude : magnitude;
}

// The host's rule for a right answer, where the data is. The host looks again at whatever this objects to.
extern "C" __global__ void tunefleet_compare(const void *got, const void *wanted, u64 count, unsigned width,
                                             unsigned kind, double relative, double absolute, unsigned *differs) {
    for (u64 i = (u64)blockIdx.x * blockDim.x + threadIdx.x; i < count; i += (u64)gridDim.x * blockDim.x) {
        u64 got_bits = load(got, i, width), wanted_bits = load(wanted, i, width);
        if (got_bits == wanted_bits) continue;
        if (kind != EXACT) {
            double a = number(got_bits, kind), b = number(wanted_bits, kind);
            bool is_finite = fabs(b) <= 1.7976931348623157e308;
            if (is_finite ? fabs(a - b) <= absolute + relative * fabs(b) : a != a && b != b) continue;
        }
        *differs = 1;
        return;
    }
}
