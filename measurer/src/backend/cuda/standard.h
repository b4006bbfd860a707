// Stands in for the C headers that nvcc has and NVRTC lacks. Their device functions are built into NVRTC.
#ifndef TUNEFLEET_STANDARD_H
#define TUNEFLEET_STANDARD_H
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned uint32_t;
// NVIDIA's own headers make these `long long` under NVRTC. Under nvcc they are `long`, as `size_t` is, and a source
// that relies on that is compiled again with TUNEFLEET_LP64.
#ifdef TUNEFLEET_LP64
typedef long int64_t;
typedef unsigned long uint64_t;
#else
typedef long long int64_t;
typedef unsigned long long uint64_t;
#endif
typedef int64_t intptr_t;
typedef uint64_t uintptr_t;
typedef unsigned short ushort;
typedef unsigned uint;
namespace std {
using ::int8_t; using ::int16_t; using ::int32_t; using ::int64_t; using ::size_t; using ::ptrdiff_t;
using ::uint8_t; using ::uint16_t; using ::uint32_t; using ::uint64_t; using ::intptr_t; using ::uintptr_t;
using ::abs; using ::ceil; using ::cos; using ::erf; using ::exp; using ::fabs; using ::floor; using ::fma;
using ::fmax; using ::fmin; using ::log; using ::pow; using ::sin; using ::sqrt; using ::tanh;
}
#define CHAR_BIT 8
#define INT8_MIN (-128)
#define INT8_MAX 127
#define UINT8_MAX 255
#define INT16_MIN (-32768)
#define INT16_MAX 32767
#define UINT16_MAX 65535
#define INT32_MIN (-2147483647 - 1)
#define INT32_MAX 2147483647
#define UINT32_MAX 4294967295U
#define INT64_MIN (-9223372036854775807LL - 1)
#define INT64_MAX 9223372036854775807LL
#define UINT64_MAX 18446744073709551615ULL
#define INT_MIN INT32_MIN
#define INT_MAX INT32_MAX
#define UINT_MAX UINT32_MAX
#define LLONG_MIN INT64_MIN
#define LLONG_MAX INT64_MAX
#define SIZE_MAX UINT64_MAX
#define FLT_MIN 1.17549435e-38f
#define FLT_MAX 3.40282347e+38f
#define FLT_EPSILON 1.19209290e-7f
#define DBL_MIN 2.2250738585072014e-308
#define DBL_MAX 1.7976931348623157e+308
#define DBL_EPSILON 2.2204460492503131e-16
#define INFINITY __builtin_bit_cast(float, 0x7f800000)
#define HUGE_VALF INFINITY
#define HUGE_VAL __builtin_bit_cast(double, 0x7ff0000000000000)
#define NAN __builtin_bit_cast(float, 0x7fffffff)
#define M_E 2.7182818284590452
#define M_LN2 0.69314718055994531
#define M_LOG2E 1.4426950408889634
#define M_PI 3.1415926535897932
#define M_2_SQRTPI 1.1283791670955126
#define M_SQRT2 1.4142135623730951
#define M_SQRT1_2 0.70710678118654752
#endif
