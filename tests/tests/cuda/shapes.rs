//! One kernel at several shapes, which share their compilations where the sizes are only arguments.

use tunefleet::journal::{FileJournal, StateFolder};

use super::*;

const ARGUMENTS: &str = "arguments = [{ name = 'n', type = 'i32', value = 'N' }, { name = 'x', type = 'f32', length = 'N' },\
                         { name = 'y', type = 'f32', length = 'N', access = 'write' }]";
const FAMILY: &str =
    "shapes = [{ N = 32 }, { N = 96 }, { N = 200 }]\nparameters = { V = [32, 64] }\ndefault = { V = 32 }";

fn doubler(bound: &str) -> String {
    format!(
        "// Doubles N numbers.\n__global__ void k(int n, const float *x, float *y) {{\n\
         int i = blockIdx.x * V + threadIdx.x;\nif (i < {bound}) y[i] = 2 * x[i];\n}}\n"
    )
}

/// How many of the six trials, which must all be right, took a compiler any time.
#[track_caller]
fn compilations(host: &Host) -> usize {
    expect(&host.tune(), &[OK; 6]);
    let state = StateFolder::new(host.folder.path().join(".tunefleet"));
    let campaigns = FileJournal::read(&state).unwrap();
    campaigns.0["c"].settled().filter(|(_, trial)| trial.compile_seconds > 0.0).count()
}

#[test]
fn each_shape_gets_its_own_grid_and_scalars_from_one_cubin() {
    for (host, compiler) in [(Host::new(), "nvrtc"), (Host::with_nvcc(), "nvcc")] {
        let keys =
            format!("compiler = '{compiler}'\nblock = 'V'\nproblem_size = 'N'\ngrid_div = 'V'\n{FAMILY}\n{ARGUMENTS}");
        assert_eq!(compilations(host.write(&doubler("n"), &keys)), 2, "{compiler}");
    }
}

#[test]
fn a_size_in_the_source_is_compiled_for_each_shape() {
    let keys = format!("block = 'V'\ngrid = '(N + V - 1) // V'\n{FAMILY}\n{ARGUMENTS}");
    assert_eq!(compilations(Host::new().write(&doubler("N"), &keys)), 6);
}

#[test]
fn shapes_share_a_launcher_but_not_its_static_variables() {
    let source = r#"
        template <int ID> __global__ void twice(int n, const float *x, float *y) {
            if (threadIdx.x < n) y[threadIdx.x] = 2 * x[threadIdx.x];
        }
        cudaError_t run(int n, const float *x, float *y) {
            static int first_n = n;
            twice<0><<<1, 192 + V>>>(n, x, y);
            return n == first_n ? cudaSuccess : cudaErrorMemoryAllocation;
        }"#;
    assert_eq!(compilations(Host::with_nvcc().write(source, &format!("launcher = 'run'\n{FAMILY}\n{ARGUMENTS}"))), 2);
}
