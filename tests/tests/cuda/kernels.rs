//! Kernels as people write them.

use super::*;

#[test]
fn a_kernel_for_kernel_tuner_runs_unchanged() {
    let source = r#"
        #ifndef kernel_tuner
        #error "kernel_tuner is defined"
        #endif
        static_assert(grid_size_x == (100 + block_size_x * 2 - 1) / (block_size_x * 2) && grid_size_y == 3 && block_size_z == 1);
        __constant__ float scale[2];
        __global__ void k(float *y, const float *scale_again) {
            if (scale[1] != 3 || scale_again[1] != 3) __trap();
            #pragma unroll loop_unroll_factor_j
            for (int j = 0; j < tile; j++) {
                int i = (blockIdx.x * block_size_x + threadIdx.x) * tile + j;
                if (i < 100) y[blockIdx.y * 100 + i] = scale[0] * i;
            }
        }"#;
    let keys = "parameters = { block_size_x = [8, 32], tile = [2], loop_unroll_factor_j = [0, 2] }\n\
                problem_size = [100, 3]\ngrid_div = [['block_size_x', 'tile']]\nflags = ['-O3', '-Xcompiler', '-Wall']\n\
                arguments = [{ type = 'f32', length = 300, access = 'write' },\n\
                { name = 'scale', type = 'f32', length = 2, fill = 3, memory = 'constant' }]";
    expect(&Host::new().write(source, keys).tune(), &[OK; 4]);
}

#[test]
fn an_imported_kernel_may_add_to_a_write_only_buffer_that_has_a_fill() {
    let t1 = serde_json::json!({
        "ConfigurationSpace": {"TuningParameters": [{"Name": "B", "Values": "[16, 32]"}]},
        "KernelSpecification": {
            "Language": "CUDA", "KernelName": "k", "KernelFile": "k.cu", "CompilerOptions": [""],
            "GlobalSize": {"X": "64 // B"}, "LocalSize": {"X": "B"},
            "Arguments": [{"Type": "float", "Size": 64, "MemoryType": "Vector", "AccessType": "WriteOnly",
                           "FillType": "Constant", "FillValue": 0}],
        },
    });
    let host = Host::new();
    host.folder.write("k.cu", "__global__ void k(float *y) { y[blockIdx.x * B + threadIdx.x] += 2; }");
    host.folder.write("t1.json", t1.to_string());
    host.folder.write("c.toml", host.run("import t1.json").exits(0).stdout);
    expect(&host.tune(), &[OK; 2]);
}

#[test]
fn templates_and_dynamic_shared_memory_above_48_kb_work_with_nvrtc_12() {
    let source = "namespace n { template <typename T, int Count> __global__ void k(T *y) {\n\
                  extern __shared__ char s[];\ns[Count - 1] = 5;\n*y = s[Count - 1]; } }";
    let keys = "sizes = { TYPE = 'double' }\nkernel = 'n::k<TYPE, V>'\nparameters = { V = [1024, 102400] }\n\
                block = 1\ngrid = 1\nshared_memory = 'V'\narguments = [{ type = 'f64', length = 1, access = 'write' }]";
    let host = Host::new().with("TUNEFLEET_NVRTC", nvrtc(12).display()).with("FAKE_CUDA_VERSION", 12000);
    expect(&host.write(source, keys).tune(), &[OK; 2]);
}

#[test]
fn a_kernel_with_flags_for_an_older_gpu_runs_on_a_newer_one() {
    for flag in ["-arch=sm_80", "-arch=sm_90a"] {
        expect(&Host::new().write_doubler(1, "", "", &format!("flags = ['{flag}']")).tune(), &[OK]);
    }
}

#[test]
fn every_type_arrives_and_is_checked_to_its_own_tolerance() {
    let source = "#include <cuda_fp16.h>\n#include <cuda_bf16.h>\n\
        __global__ void k(signed char a, unsigned short b, long long c, double d, __half e, __nv_bfloat16 f,\n\
                          __half *h, __nv_bfloat16 *g, double *w, unsigned char *u) {\n\
        if (a != -3 || b != 65535 || c != -5000000000 || d != 0.1 || __half2float(e) != 1.5 || __bfloat162float(f) != -2) __trap();\n\
        *h = __float2half(V == 1 ? 1.02f : V == 5 ? 1.002f : 1);\n*g = __float2bfloat16(V == 2 ? 1.1f : V == 5 ? 1.01f : 1);\n\
        *w = V == 3 ? 1 + 1e-8 : V == 5 ? 1 + 1e-12 : 1;\n*u = V == 4;\n}";
    let scalars =
        [("i8", "-3"), ("u16", "65535"), ("i64", "-5000000000"), ("f64", "0.1"), ("f16", "1.5"), ("bf16", "-2")];
    let scalars = scalars.map(|(element, value)| format!("{{ type = '{element}', value = {value} }},")).concat();
    let outputs = ["f16", "bf16", "f64", "u8"]
        .map(|t| format!("{{ name = '{t}', type = '{t}', length = 1, access = 'write' }},"));
    let keys = "parameters = { V = 'range(6)' }\ndefault = { V = 0 }\nblock = 1\ngrid = 1\narguments";
    let trials = Host::new().write(source, &format!("{keys} = [{scalars}{}]", outputs.concat())).tune();
    let wrong = |words| ("wrong_result", words);
    expect(&trials, &[OK, wrong("f16[0]"), wrong("bf16[0]"), wrong("f64[0]"), wrong("u8[0]"), OK]);
}

#[test]
fn inputs_come_from_npy_and_raw_files_for_cuda_and_c() {
    let host = Host::new();
    let header = b"{'descr': '<f4', 'fortran_order': False, 'shape': (1, 2), }\n";
    let numbers = [1.5_f32, -4.0].map(f32::to_le_bytes).concat();
    host.folder.write("x.npy", [b"\x93NUMPY\x01\0", &[header.len() as u8, 0][..], header, &numbers].concat());
    host.folder.write("n.bin", 258_i16.to_le_bytes());
    let function = "void k(const float *x, short *n) { if (x[0] == 1.5f && x[1] == -4 && *n == 258) *n = 0; }";
    host.folder.write("k.c", function);
    let arguments =
        "arguments = [{ type = 'f32', file = 'x.npy' }, { type = 'i16', file = 'n.bin', access = 'read-write' }]";
    let on_the_cpu = "[[task]]\nname = 'cpu'\nbackend = 'c'\nsource = 'k.c'\nkernel = 'k'";
    host.write(
        &format!("__global__ {function}"),
        &format!("block = 1\nkernel = 'k'\ngrid = 1\n{arguments}\n{on_the_cpu}\n{arguments}"),
    );
    expect(&host.tune(), &[OK; 2]);

    let id = || host.run("check c.toml --json").json()["tasks"][0]["id"].clone();
    let before = id();
    host.folder.write("n.bin", [1, 1]);
    assert_ne!(id(), before);
}

#[test]
fn headers_of_every_kind_compile_beside_parameters_with_short_names() {
    let source = "#include <stdint.h>\n#include <cstdio>\n#include <math.h>\n#include <float.h>\n#include <cuda.h>\n\
                  #include <cuda_runtime.h>\n#include <mma.h>\n#include <cuda/std/cstdint>\n#include <cooperative_groups.h>\n\
                  #include \"near.h\"\n#include <far.h>\nint helper() { return T + m + NEAR + FAR + EXTRA; }\n\
                  __global__ void k(int64_t *y) { *y = helper() + (FLT_MAX < INFINITY) + std::sqrt(4.0f); }";
    let keys = "sizes = { T = 4, m = 2 }\nflags = ['-I', 'inc', '-DEXTRA=1', '--use_fast_math']\nblock = 1\ngrid = 1\n\
                arguments = [{ type = 'i64', length = 1, access = 'write' }]";
    let host = Host::new();
    host.folder.write("near.h", "#define NEAR T");
    host.folder.write("inc/far.h", "#define FAR 1");
    host.write(source, keys).run("check c.toml --compile").exits(0);
    // The packages for CUDA 12 that the tests install lack what mma.h includes.
    let older = host.with("TUNEFLEET_NVRTC", nvrtc(12).display()).run("check c.toml --compile").exits(1);
    expect_words(&older.stderr, "the header crt/mma.h is missing; run `pip install");
}

#[test]
fn a_kernel_that_does_not_match_its_arguments_is_refused_before_it_runs() {
    let keys = "block = 1\ngrid = 1\narguments = [{ name = 'n', type = 'i32', value = 1 }, { type = 'f32', length = 1, access = 'write' }]";
    for (kernel, words) in [
        ("k(float *y) {}", "it takes 1 parameters, and is given 2"),
        ("k(long n, float *y) {}", "`n` is a scalar `i32`, where it takes a pointer or an integer of 8 bytes"),
        ("k(float n, float *y) {}", "where it takes a float of 4 bytes"),
        ("other(int n, float *y) {}", "k.cu does not define k"),
        ("k(int n, float *y) { __shared__ float s[20000]; s[n] = 1; __syncthreads(); *y = s[1]; }", "shared"),
    ] {
        let host = Host::new();
        expect_words(
            &host.write(&format!("__global__ void {kernel}"), keys).run("check c.toml --compile").exits(2).stderr,
            words,
        );
    }
}

#[test]
fn a_mistake_in_the_launch_is_shown_in_its_place() {
    let host = Host::new();
    let output = "arguments = [{ name = 'y', type = 'f32', length = 1, access = 'write' }]";
    for (keys, words) in [
        ("grid = 1", "`block`"),
        ("block = 1", "the kernel has no grid"),
        ("block = 'BLOK'\ngrid = 1", "did you mean `BLOCK`?"),
        ("block = [1, 1, 1, 1]\ngrid = 1", "4 dimensions"),
        ("block = -1\ngrid = 1", "block"),
        ("block = 1\ngrid = '10 / BLOCK'", "round it with ceil()"),
        ("block = 1\ngrid = 1\nproblem_size = 4", "both set the grid"),
        ("block = 1\nproblem_size = 4\ngrid_div_x = ['BLOCK']", "did you mean `grid_div`?"),
        ("block = 1\ngrid = 1\nl2 = 'hot'", "cold"),
    ] {
        host.write("", &format!("parameters = {{ BLOCK = [4] }}\ndefault = {{ BLOCK = 4 }}\n{keys}\n{output}"));
        let refusal = host.run("check c.toml").exits(2).stderr;
        expect_words(&refusal, words);
        expect_words(&refusal, "c.toml:");
    }
}

#[test]
fn nvrtc_takes_the_idioms_of_nvcc() {
    let source = "#include <math.h>\n#include <stdint.h>\nconstexpr float LOWEST = -INFINITY;\n\
                  template <typename T> __device__ T smaller(T a, T b) { return a < b ? a : b; }\n\
                  __global__ void k(uint64_t n, float *y) { y[smaller(size_t{threadIdx.x}, n)] = LOWEST; }";
    let keys = "flags = ['-gencode', 'arch=compute_80,code=sm_80', '-gencode=arch=compute_90a,code=sm_90a', \
                '--expt-extended-lambda', '-std', 'c++17']\nblock = 1\ngrid = 1\n\
                arguments = [{ type = 'u64', value = 1 }, { type = 'f32', length = 1, access = 'write' }]";
    // Under nvcc this would need a cast, but it has always compiled here.
    let atomic = "#include <stdint.h>\n__global__ void k(uint64_t n, float *y) { atomicAdd((uint64_t *)y, n); }";
    for major in [12, 13] {
        let host = Host::new().with("TUNEFLEET_NVRTC", nvrtc(major).display());
        host.write(source, keys).run("check c.toml --compile --arch sm_90").exits(0);
        host.write(atomic, keys).run("check c.toml --compile --arch sm_90").exits(0);
    }
}

#[test]
fn a_size_that_breaks_the_sources_own_names_is_named_with_the_way_out() {
    let source = "template <int TILE> __global__ void k(int N, float *y) { *y = N + TILE; if (*y != 7) __trap(); }";
    let keys = "sizes = { N = 3 }\nkernel = 'k<TILE>'\nparameters = { TILE = [4] }\nblock = 1\ngrid = 1\n\
                arguments = [{ type = 'i32', value = 'N' }, { type = 'f32', length = 1, access = 'write' }]";
    let way_out = r#"no_macros = ["N", "TILE"]"#;
    for compiler in ["nvrtc", "nvcc"] {
        let (host, keys) = (Host::with_nvcc(), format!("compiler = '{compiler}'\n{keys}"));
        expect_words(&host.write(source, &keys).run("check c.toml --compile").exits(2).stderr, way_out);
        expect(&host.write(source, &format!("{way_out}\n{keys}")).tune(), &[OK]);
    }
}

#[test]
fn a_scalar_can_depend_on_the_configuration() {
    let source = "__global__ void k(unsigned char n, float *y) { if (n != 100 * V) __trap(); *y = 1; }";
    let keys = "parameters = { V = 'range(4)' }\ndefault = { V = 0 }\nblock = 1\ngrid = 1\n\
                arguments = [{ name = 'n', type = 'u8', value = '100 * V' }, { type = 'f32', length = 1, access = 'write' }]";
    expect(&Host::new().write(source, keys).tune(), &[OK, OK, OK, ("launch_error", "`100 * V` for `n` is 300")]);
}

#[test]
fn a_workspace_is_guarded_and_never_compared() {
    let source = "__global__ void k(float *work, int *counter, float *y) {\n\
                  if (++*counter != 1) __trap();\nwork[V == 2 ? 4 : V] = V;\n*y = 1; }";
    let keys = "parameters = { V = 'range(3)' }\ndefault = { V = 0 }\nblock = 1\ngrid = 1\narguments = [\
                { name = 'work', type = 'f32', length = 4, access = 'scratch' },\
                { type = 'i32', length = 1, fill = 0, access = 'scratch' }, { type = 'f32', length = 1, access = 'write' }]";
    expect(&Host::new().write(source, keys).tune(), &[OK, OK, ("wrong_result", "out of bounds: work[4]")]);
}
