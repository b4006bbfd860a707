//! Kernels in files that also hold host code, which the real nvcc compiles.

use super::*;

const PROGRAM: &str = r#"
    #include <cuda_runtime.h>
    #include <vector>
    namespace ns { __constant__ float factor[1]; }
    __constant__ float offset[1];
    template <int ITEMS> static __global__ void scale(const float *x, float *y) {
        for (int i = ITEMS * threadIdx.x; i < ITEMS * (threadIdx.x + 1); i++) y[i] = offset[0] + 2 * x[i] * (ITEMS != 4);
    }
    int main() {
        std::vector<float> host(64);
        float *x;
        cudaMalloc(&x, 256);
        scale<1><<<1, 64>>>(x, x);
    }"#;
const KEYS: &str = "parameters = { V = [1, 2, 4] }\nkernel = 'scale<V>'\ndefault = { V = 1 }\nblock = '64 // V'\ngrid = 1\n\
                    arguments = [{ type = 'f32', length = 64 }, { type = 'f32', length = 64, access = 'write' },\
                    { name = 'offset', type = 'f32', length = 1, memory = 'constant' }]";

#[test]
fn nvcc_alone_tunes_a_template_that_main_never_instantiates() {
    let host = Host::with_nvcc().with("TUNEFLEET_NVRTC", "/nowhere");
    let trials = host.write(PROGRAM, &format!("compiler = 'nvcc'\n{KEYS}")).tune();
    expect(&trials, &[OK, OK, ("wrong_result", "should be")]);
    expect_words(&host.run("export --format best").stdout, "nvcc 13.0");
    expect_words(&host.run("doctor").stdout, "ok       nvcc          13.0, in ");
}

#[test]
fn nvrtc_names_the_key_when_it_meets_host_code() {
    let host = Host::new();
    expect_words(&host.write(PROGRAM, KEYS).run("check c.toml --compile").exits(2).stderr, r#"`compiler = "nvcc"`"#);
    for host_code in ["void f(float **x) { cudaMalloc(x, 4); }", "__host__ void f() {}"] {
        let refusal = host.write_doubler(1, host_code, "", "").run("check c.toml --compile").exits(2).stderr;
        expect_words(&refusal, r#"`compiler = "nvcc"`"#);
    }
    assert!(!host.write_doubler(1, "", "typo;", "").run("check c.toml --compile").exits(2).stderr.contains("nvcc"));
}

#[test]
fn a_kernel_that_nvcc_cannot_call_is_refused_before_it_runs() {
    let host = Host::with_nvcc();
    let keys = "compiler = 'nvcc'\nblock = 1\ngrid = 1\narguments = [{ type = 'f32', length = 1, access = 'write' }]";
    for (source, words) in [
        ("__global__ void other(float *y) {}", "k.cu does not define k"),
        ("__device__ void k(float *y) {}", "name a host function with `launcher`"),
        ("void k(float *y) {}", "`launcher`"),
        ("__global__ void k(int n, float *y) {}", "it takes 2 parameters, and is given 1"),
    ] {
        expect_words(&host.write(source, keys).run("check c.toml --compile").exits(2).stderr, words);
    }
}

#[test]
fn what_the_machine_lacks_for_nvcc_is_not_the_kernels_fault() {
    let check = |host: Host, macros: &str| {
        host.write_doubler(1, macros, "", "compiler = 'nvcc'").run("check c.toml --compile").exits(1).stderr
    };
    expect_words(&check(Host::new(), ""), "no usable nvcc was found in TUNEFLEET_NVCC=/nowhere; run `pip install");
    expect_words(&check(Host::with_nvcc().with("FAKE_CUDA_VERSION", 12040), ""), "13.0 is too new for a driver");
    expect_words(&check(Host::with_nvcc().with("NVCC_CCBIN", "/nowhere/g++"), ""), "It needs a g++ that it supports");
    expect_words(&check(Host::with_nvcc(), "#include <cusolverDn.h>"), "`pip install nvidia-cusolver`");
}

#[test]
#[ignore = "slow: CUB takes nvcc a while"]
fn a_size_named_n_breaks_no_header_of_cub() {
    let source = "#include <cub/cub.cuh>\nvoid sum(const float *x, float *y, char *work, cudaStream_t stream) {\n\
                  size_t bytes = COUNT;\ncub::DeviceReduce::Sum(work, bytes, x, y, N, stream);\n}";
    let keys = "launcher = 'sum'\nsizes = { N = 4096, COUNT = 1024 }\narguments = [{ type = 'f32', length = 'N' },\
                { type = 'f32', length = 1, access = 'write' }, { type = 'u8', length = 'COUNT', access = 'scratch' }]";
    Host::with_nvcc().write(source, keys).run("check c.toml --compile --arch sm_90").exits(0);
}

#[test]
#[ignore = "slow: it reads the shared cases beside TUNEFLEET_DATA"]
fn the_shared_cases_compile_with_no_driver() {
    let cases = PathBuf::from(std::env::var_os("TUNEFLEET_DATA").expect("set TUNEFLEET_DATA")).join("../cases/cuda");
    let folder = Folder::default();
    let mut command = folder.command("check --compile --arch sm_90 --json");
    command.arg(cases.join("campaign.toml")).env("TUNEFLEET_NVRTC", nvrtc(13)).env("TUNEFLEET_NVCC", nvcc());
    let checked = Finished::from(command.output().unwrap()).json();
    let compiled: Vec<_> = checked["tasks"].as_array().unwrap().iter().map(|task| &task["compiled"]).collect();
    assert_eq!(compiled, [true; 3]);
}
