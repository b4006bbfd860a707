//! Host functions that launch kernels themselves: built by the real nvcc, and run on the test runtime.

use super::*;

/// Doubles 64 floats in two launches, through a workspace and a struct parameter. Each launch takes 1 ms.
const KERNELS: &str = r#"
    #include <cuda_runtime.h>
    #include <stdexcept>
    struct View { const float *data; int length; float factor; };
    template <int ID> __global__ void scale(View view, float *out) {
        if (view.length < 0) out[1ll << 40] = 1;
        while (view.length == 0 && *(volatile const float *)view.data >= 0) {}
        out[threadIdx.x] = view.factor * view.data[threadIdx.x];
    }
    void both(const float *x, float *work, float *y, cudaStream_t stream, int length = 64, float factor = 2) {
        scale<0><<<1, 64, 0, stream>>>(View{x, 64, 1}, work);
        scale<1><<<1, 64, 0, stream>>>(View{work, length, factor}, y);
    }"#;
const ARGUMENTS: &str = "arguments = [{ name = 'x', type = 'f32', length = 64 },\
                         { name = 'work', type = 'f32', length = 64, access = 'scratch' },\
                         { name = 'y', type = 'f32', length = 64, access = 'write' }]";

impl Host {
    /// A task whose launcher `run` has this `body`, for `V` from 0, its default, up to `count`.
    fn write_launcher(&self, count: u32, body: &str, keys: &str) -> &Self {
        let launcher = "cudaError_t run(const float *x, float *work, float *y, cudaStream_t stream)";
        let space = format!("parameters = {{ V = 'range({count})' }}\ndefault = {{ V = 0 }}");
        let source = format!("{KERNELS}\n{launcher} {{\n{body}\nreturn cudaSuccess;\n}}");
        self.write(&source, &format!("launcher = 'run'\n{space}\n{keys}\n{ARGUMENTS}"))
    }
}

/// On the test driver, the first launch and the last event wait 50 µs each for the host, unless they are behind the gate.
#[test]
fn all_that_a_launcher_queues_is_timed_whichever_stream_it_uses() {
    let body = "static cudaStream_t own;\n\
                if (V == 3 && !own) cudaStreamCreateWithFlags(&own, cudaStreamNonBlocking);\n\
                both(x, work, y, V == 1 ? 0 : V == 3 ? own : stream);\n\
                if (V == 2) cudaDeviceSynchronize();";
    let host = Host::with_nvcc();
    let trials = host.write_launcher(4, body, "").tune();
    expect(&trials, &[OK; 4]);
    let microseconds: Vec<f64> =
        trials.iter().map(|trial| (1e3 * trial["time_ms"].as_f64().unwrap()).round()).collect();
    assert_eq!(microseconds, [2002.0, 2002.0, 2102.0, 2102.0]);
    assert_eq!(host.log("context").len(), 1);
    assert!(matches!(host.log("expired").len(), 2 | 4), "one that waits is kept from the gate after two tries a trial");
}

#[test]
#[ignore = "slow: nvcc compiles a launcher for each fault"]
fn each_fault_of_a_launcher_costs_one_trial_and_gives_the_real_error() {
    let body = "#if V == 1\nundeclared;\n#endif\n\
                if (V == 2) scale<0><<<1, 2048, 0, stream>>>(View{}, y);\n\
                if (V == 3) return cudaErrorMemoryAllocation;\n\
                if (V == 4) throw std::runtime_error(\"no such tile\");\n\
                if (V == 5) *(volatile int *)0 = 1;\n\
                if (V == 6) printf(\"giving up\"), __builtin_exit(3);\n\
                for (volatile int spin = V == 7; spin;) {}\n\
                both(x, work, y, stream, V == 8 ? -1 : V == 9 ? 0 : 64, V == 10 ? 3 : 2);";
    let wanted = [
        OK,
        ("compile_error", "identifier \"undeclared\" is undefined"),
        ("launch_error", "cudaErrorInvalidConfiguration: invalid configuration argument"),
        ("launch_error", "cudaErrorMemoryAllocation"),
        ("launch_error", "it threw an exception: no such tile"),
        ("crash", "the launcher was killed by SIGSEGV"),
        ("crash", "the launcher exited with status 3\ngiving up"),
        ("timeout", "the launcher ran for more than 10s"),
        ("crash", "CUDA_ERROR_ILLEGAL_ADDRESS"),
        ("timeout", "the launcher ran for more than 10s"),
        ("wrong_result", "y[0] is"),
        OK,
    ];
    let host = Host::with_nvcc();
    host.write_launcher(12, body, "");
    let source = fs::read_to_string(host.folder.path().join("k.cu")).unwrap();
    host.folder.write("k.cu", format!("#include <stdio.h>\n{source}"));
    expect(&host.tune(), &wanted);
}

#[test]
fn memory_that_one_launcher_keeps_is_not_held_against_the_next() {
    let body = "static void *kept;\nif (!kept && cudaMalloc(&kept, 200 << 20)) return cudaGetLastError();\n\
                both(x, work, y, stream);";
    let host = Host::with_nvcc();
    expect(
        &host
            .write_launcher(2, body, "reference = { kernel = 'plain', block = 64, grid = 1 }")
            .with_plain_kernel()
            .tune(),
        &[OK; 2],
    );
}

impl Host {
    fn with_plain_kernel(&self) -> &Self {
        let source = fs::read_to_string(self.folder.path().join("k.cu")).unwrap();
        let plain = "__global__ void plain(const float *x, float *, float *y) { y[threadIdx.x] = 2 * x[threadIdx.x]; }";
        self.folder.write("k.cu", format!("{source}\n{plain}"));
        self
    }
}

#[test]
fn a_kernel_for_nvrtc_can_have_a_launcher_as_its_reference() {
    let host = Host::with_nvcc();
    host.folder.write("right.cu", format!("{KERNELS}\nvoid right(const float *x, float *y) {{ both(x, y, y, 0); }}"));
    let keys = "reference = { source = 'right.cu', launcher = 'right' }\nflags = ['-lm', '-O3']";
    let trials = host.write_doubler(2, "", "if (V == 0) { y[i] = x[i]; return; }", keys).tune();
    expect(&trials, &[("wrong_result", "y[0] is"), OK]);
}

#[test]
fn a_template_gets_its_types_and_its_tuned_scalars() {
    let source = "#include <cuda_fp16.h>\n\
        template <typename T> __global__ void put(T *y, T value) { y[threadIdx.x] = value; }\n\
        namespace ns { template <int TILE, typename T> void run(size_t threads, T value, T *y, cudaStream_t stream = 0) {\n\
        if (threads == 32 * TILE && __half2float(value) == 1.5f) put<<<1, 2, 0, stream>>>(y, value); } }";
    let keys = "launcher = 'ns::run<V>'\nparameters = { V = [1, 2] }\ndefault = { V = 1 }\narguments = [\
                { type = 'i32', value = '32 * V' }, { type = 'f16', value = 1.5 }, { type = 'f16', length = 2, access = 'write' }]";
    expect(&Host::with_nvcc().write(source, keys).tune(), &[OK; 2]);
}

#[test]
fn a_wrong_signature_is_a_compile_error() {
    let host = Host::with_nvcc();
    let keys =
        "launcher = 'run'\narguments = [{ type = 'i32', value = 1 }, { type = 'f32', length = 1, access = 'write' }]";
    for (source, words) in [
        ("void run(int n) {}", "too many arguments"),
        ("void run(int n, float *y, void *workspace) {}", "too few arguments"),
        ("void run(int n, double *y) {}", "another element type"),
        ("void run(float n, float *y) {}", "another kind of thing"),
        ("void run(short n, float *y) {}", "narrower than its entry"),
        ("void run(int n, cudaStream_t stream) {}", "another element type"),
        ("__global__ void run(int n, float *y) {}", "A __global__ function is named with `kernel`"),
        ("void other() {}", "\"run\" is undefined"),
    ] {
        let refusal = host.write(source, keys).run("check c.toml --compile").exits(2).stderr;
        expect_words(&refusal, "k.cu has no function `run` that matches `arguments`");
        expect_words(&refusal, words);
    }
}

#[test]
fn only_what_the_launcher_reaches_must_link() {
    let host = Host::with_nvcc();
    let keys = "launcher = 'run'\nflags = ['-lcuda']\narguments = [{ type = 'f32', length = 1, access = 'write' }]";
    let source = "#include <cuda.h>\nvoid elsewhere();\nint main() { elsewhere(); }\nvoid run(float *y) { cuCtxSynchronize(); CALL }";
    host.write(&source.replace("CALL", ""), keys).run("check c.toml --compile").exits(0);
    let refusal = host.write(&source.replace("CALL", "elsewhere();"), keys).run("check c.toml --compile").exits(2);
    expect_words(&refusal.stderr, "the launcher calls elsewhere(), which nothing defines");
    let lacking =
        host.write(&source.replace("CALL", ""), &keys.replace("-lcuda", "-lcusolver")).run("check c.toml --compile");
    expect_words(&lacking.exits(1).stderr, "the library cusolver is missing");
}

#[test]
fn keys_that_a_launcher_cannot_have_are_refused_in_their_place() {
    let host = Host::new();
    for (keys, words) in [
        ("kernel = 'k'", "`kernel` and `launcher` both name the function"),
        ("block = 64", "a launcher makes its own launches, so it has no `block`"),
        ("compiler = 'nvrtc'", "a `launcher` implies nvcc"),
        ("compiler = 'NVCC'", "did you mean `nvcc`?"),
        ("no_macros = ['W']", "`W` is not a parameter or a size"),
        ("reference = { kernel = 'plain' }", "`block` is missing in `reference`"),
    ] {
        let refusal = host.write_launcher(1, "", keys).run("check c.toml").exits(2).stderr;
        expect_words(&refusal, words);
        expect_words(&refusal, "c.toml:");
    }
}
