// Calls a launcher for tunefleet. The task's macros are still defined, so every name of ours has a prefix.
// nvcc's device pass sees all this too, which is how it learns which kernel templates to instantiate.

// `CallReport` in child/launcher.rs has the same layout.
struct tunefleet_report {
    // A cudaError_t, or -1 for an exception.
    int tunefleet_code;
    // Whether the launcher has ever made a non-blocking stream.
    int tunefleet_has_unordered_stream;
    char tunefleet_error[512];
};

// The default stream does not wait for a non-blocking stream, so events on it would miss that stream's work.
static unsigned tunefleet_stream_flags;
#define TUNEFLEET_WRAP(tunefleet_function, tunefleet_parameters, ...)                    \
    extern "C" int __real_##tunefleet_function tunefleet_parameters;                     \
    extern "C" int __wrap_##tunefleet_function tunefleet_parameters {                    \
        tunefleet_stream_flags |= tunefleet_f;                                           \
        return __real_##tunefleet_function(tunefleet_s, tunefleet_f, ##__VA_ARGS__);     \
    }
TUNEFLEET_WRAP(cudaStreamCreateWithFlags, (void *tunefleet_s, unsigned tunefleet_f))
TUNEFLEET_WRAP(cuStreamCreate, (void *tunefleet_s, unsigned tunefleet_f))
TUNEFLEET_WRAP(cudaStreamCreateWithPriority, (void *tunefleet_s, unsigned tunefleet_f, int tunefleet_p), tunefleet_p)
TUNEFLEET_WRAP(cuStreamCreateWithPriority, (void *tunefleet_s, unsigned tunefleet_f, int tunefleet_p), tunefleet_p)

// Becomes a cudaStream_t and nothing else, so that it cannot stand in for a missing `void *` or `bool`.
struct tunefleet_stream {
    cudaStream_t tunefleet_handle;
    template <class tunefleet_T, class = typename std::enable_if<std::is_same<tunefleet_T, cudaStream_t>::value>::type>
    operator tunefleet_T() const { return tunefleet_handle; }
};

// A buffer is no stream, and a 16-bit float may be taken as its bits.
struct __half;
struct __nv_bfloat16;
template <> struct tunefleet_kind<CUstream_st> { enum { tunefleet_code = 99 }; };
template <> struct tunefleet_kind<__half> : tunefleet_kind<short> {};
template <> struct tunefleet_kind<__nv_bfloat16> : tunefleet_kind<short> {};

// C++ would silently turn a float into an integer or a pointer into a bool, which hides arguments in the wrong order.
template <class tunefleet_T> constexpr int tunefleet_category() {
    using tunefleet_U = typename std::decay<tunefleet_T>::type;
    return std::is_pointer<tunefleet_U>::value ? 1 : std::is_floating_point<tunefleet_U>::value ? 2
           : std::is_integral<tunefleet_U>::value ? 3 : 0;
}
template <class tunefleet_T> constexpr unsigned tunefleet_bytes() {
    return sizeof(typename std::decay<tunefleet_T>::type);
}
template <class...> struct tunefleet_list {};
template <class tunefleet_A, class tunefleet_P> struct tunefleet_fits : std::true_type {};
template <class tunefleet_A, class... tunefleet_As, class tunefleet_P, class... tunefleet_Ps>
struct tunefleet_fits<tunefleet_list<tunefleet_A, tunefleet_As...>, tunefleet_list<tunefleet_P, tunefleet_Ps...>>
    : tunefleet_fits<tunefleet_list<tunefleet_As...>, tunefleet_list<tunefleet_Ps...>> {
    static_assert(tunefleet_category<tunefleet_A>() * tunefleet_category<tunefleet_P>() == 0 ||
                      tunefleet_category<tunefleet_A>() == tunefleet_category<tunefleet_P>(),
                  "a parameter is another kind of thing (buffer, float or integer) than its entry in `arguments`");
    static_assert(tunefleet_category<tunefleet_P>() != 3 || tunefleet_category<tunefleet_A>() != 3 ||
                      tunefleet_bytes<tunefleet_P>() >= tunefleet_bytes<tunefleet_A>() ||
                      std::is_same<tunefleet_P, bool>::value,
                  "an integer parameter is narrower than its entry in `arguments`");
};
template <class tunefleet_A, class tunefleet_R, class... tunefleet_P>
tunefleet_fits<tunefleet_A, tunefleet_list<tunefleet_P...>> tunefleet_compare(tunefleet_A, tunefleet_R (*)(tunefleet_P...));
template <class tunefleet_A>
auto tunefleet_check(int, tunefleet_A tunefleet_a) -> decltype(tunefleet_compare(tunefleet_a, TUNEFLEET_LAUNCHER)) { return {}; }
// An overloaded launcher, or a template whose arguments are deduced, has no one signature to compare.
template <class tunefleet_A> void tunefleet_check(long, tunefleet_A) {}

// A returned cudaError_t counts, and any other result is ignored. This comma also lets a void function through.
struct tunefleet_status { cudaError_t tunefleet_code; };
inline tunefleet_status operator,(cudaError_t tunefleet_code, tunefleet_status) { return {tunefleet_code}; }

// The first of these calls that compiles is made. Exact pointer types come first, so that overloads and templates
// resolve as they would in the user's own call.
template <int tunefleet_N> struct tunefleet_rank : tunefleet_rank<tunefleet_N - 1> {};
template <> struct tunefleet_rank<0> {};
#define TUNEFLEET_TRY(tunefleet_N, ...)                                                                              \
    template <class... tunefleet_A>                                                                                  \
    auto tunefleet_invoke(tunefleet_rank<tunefleet_N>, tunefleet_stream tunefleet_s, tunefleet_A... tunefleet_a)     \
        -> decltype(TUNEFLEET_LAUNCHER(__VA_ARGS__), tunefleet_status{}) {                                           \
        return TUNEFLEET_LAUNCHER(__VA_ARGS__), tunefleet_status{cudaSuccess};                                       \
    }
TUNEFLEET_TRY(3, tunefleet_plain(tunefleet_a)..., tunefleet_s)
TUNEFLEET_TRY(2, tunefleet_plain(tunefleet_a)...)
TUNEFLEET_TRY(1, tunefleet_a..., tunefleet_s)
template <class... tunefleet_A>
tunefleet_status tunefleet_invoke(tunefleet_rank<0>, tunefleet_stream, tunefleet_A... tunefleet_a) {
    return TUNEFLEET_LAUNCHER(tunefleet_a...), tunefleet_status{cudaSuccess};
}

template <class... tunefleet_A> cudaError_t tunefleet_launch(cudaStream_t tunefleet_s, tunefleet_A... tunefleet_a) {
    tunefleet_check(0, tunefleet_list<decltype(tunefleet_plain(tunefleet_a))...>{});
    return tunefleet_invoke(tunefleet_rank<3>{}, tunefleet_stream{tunefleet_s}, tunefleet_a...).tunefleet_code;
}

// A scalar is in the first bytes of its entry of `tunefleet_arguments`.
template <class tunefleet_T> tunefleet_T tunefleet_scalar(const void *tunefleet_entry) {
    tunefleet_T tunefleet_value;
    __builtin_memcpy((void *)&tunefleet_value, tunefleet_entry, sizeof tunefleet_value);
    return tunefleet_value;
}

extern "C" __attribute__((visibility("default"))) void
tunefleet_call(void **tunefleet_arguments, cudaStream_t tunefleet_s, tunefleet_report *tunefleet_r) {
    const char *tunefleet_name = "it threw an exception", *tunefleet_text = "of an unknown type";
    auto tunefleet_fail = [&](int tunefleet_code) {
        tunefleet_r->tunefleet_code = tunefleet_code;
        __builtin_snprintf(tunefleet_r->tunefleet_error, sizeof tunefleet_r->tunefleet_error, "%s: %s", tunefleet_name,
                           tunefleet_text);
    };
    // The runtime is shared, so it may still hold another configuration's error.
    cudaGetLastError();
    try {
        const cudaError_t tunefleet_returned = tunefleet_launch(tunefleet_s TUNEFLEET_ARGUMENTS);
        const cudaError_t tunefleet_code = tunefleet_returned ? tunefleet_returned : cudaGetLastError();
        if (tunefleet_code != cudaSuccess) {
            tunefleet_name = cudaGetErrorName(tunefleet_code), tunefleet_text = cudaGetErrorString(tunefleet_code);
            tunefleet_fail(tunefleet_code);
        }
    } catch (const std::exception &tunefleet_exception) {
        tunefleet_text = tunefleet_exception.what();
        tunefleet_fail(-1);
    } catch (...) {
        tunefleet_fail(-1);
    }
    tunefleet_r->tunefleet_has_unordered_stream = tunefleet_stream_flags & cudaStreamNonBlocking;
}
