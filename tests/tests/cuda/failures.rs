//! Each failure costs one trial, and a sick GPU costs none.

use std::process::Stdio;

use tunefleet_tests::wait_for;

use super::*;

#[test]
fn each_fault_of_a_kernel_costs_one_trial_and_gives_the_real_error() {
    let host = Host::new();
    let body = "#if V == 1\n undeclared;\n#endif\n\
                if (V == 2) y[1ll << 40] = 1;\n\
                if (V == 4 && i == 63) return;\n\
                if (V == 5) y[64] = 1;\n\
                if (V == 6) ((float *)x)[3] = 7;\n\
                if (V == 7) { y[i] = 2.001f * x[i]; return; }\n\
                if (V == 8) { y[i] = 2.00001f * x[i]; return; }\n\
                if (V == 9) __trap();";
    let trials = host.write_doubler(11, "#define EMULATED_LAUNCH_ERROR (V == 3 ? 2 : 0)", body, "").tune();
    let wanted = [
        OK,
        ("compile_error", "k.cu(5): error: identifier \"undeclared\" is undefined"),
        ("crash", "CUDA_ERROR_ILLEGAL_ADDRESS: an illegal memory access"),
        ("launch_error", "CUDA_ERROR_OUT_OF_MEMORY"),
        ("wrong_result", "y[63] is unwritten"),
        ("wrong_result", "wrote out of bounds: y[64]"),
        ("wrong_result", "changed the input x[3]"),
        ("wrong_result", "tolerance"),
        OK,
        ("crash", "CUDA_ERROR_LAUNCH_FAILED"),
        OK,
    ];
    expect(&trials, &wanted);
    assert_eq!(host.log("context").len(), 3, "only the two faults of a running kernel spoil the context");
}

#[test]
fn a_kernel_that_hangs_is_killed() {
    let host = Host::new();
    let trials = host.write_doubler(3, "", "while (V == 1 && *(volatile float *)x >= 0) {}", "timeout = '4s'").tune();
    expect(&trials, &[OK, ("timeout", "the kernel ran for more than 4s"), OK]);
}

/// Macros that never finish compiling for `V = 1`. Each level doubles the work, and leaves nothing to store.
fn endless_macros() -> String {
    let levels: String = (1..60).map(|level| format!("#define L{level} L{0} L{0}\n", level - 1)).collect();
    format!("#define L0\n{levels}#if V == 1\nL59\n#endif")
}

#[test]
fn a_compiler_that_hangs_is_killed() {
    let trials = Host::new().write_doubler(3, &endless_macros(), "", "compile_timeout = '8s'").tune();
    expect(&trials, &[OK, ("timeout", "the compiler ran for more than 8s"), OK]);
}

#[test]
fn later_rounds_reach_the_gpu_while_one_waits_for_its_compiler() {
    let host = Host::new();
    host.write_doubler(5, &endless_macros(), "", "compile_timeout = '5m'");
    let campaign = fs::read_to_string(host.folder.path().join("c.toml")).unwrap();
    host.folder.write("c.toml", campaign.replace("[policy]", "[policy]\nround_size = 1"));
    let mut tune = host.command("tune c.toml --compile-jobs 2").stderr(Stdio::null()).spawn().unwrap();
    let settled = || host.run("export --format trials").stdout.lines().count();
    let waited = std::panic::catch_unwind(|| wait_for("the other four trials", || (settled() >= 4).then_some(())));
    tune.kill().unwrap();
    tune.wait().unwrap();
    waited.unwrap();
    expect(&host.trials(), &[OK; 4]);
}

#[test]
fn what_cannot_launch_never_reaches_the_gpu() {
    let host = Host::new();
    let source = "__global__ void __launch_bounds__(256) k(float *y) {\n__shared__ float s[1000];\n\
                  s[threadIdx.x] = 1;\n__syncthreads();\n*y = s[0];\n}";
    let keys = "parameters = { V = 'range(6)' }\ndefault = { V = 0 }\nblock = '[32, 2048, 512, 32, 32, 32][V]'\n\
                grid = ['0 if V == 3 else 1', '70000 if V == 4 else 1']\nshared_memory = '227 * 1024 if V == 5 else 0'\n\
                arguments = [{ type = 'f32', length = 1, access = 'write' }]";
    let reasons =
        ["the GPU allows 1024", "__launch_bounds__ allows 256", "is 0", "blocks in y", "shared memory: 236448"];
    let wanted: Vec<_> = [OK].into_iter().chain(reasons.map(|words| ("launch_error", words))).collect();
    expect(&host.write(source, keys).tune(), &wanted);
    assert_eq!(host.log("context").len(), 1);
}

#[test]
fn arguments_that_the_gpu_cannot_hold_are_out_of_memory() {
    // The larger is too much for most hosts as well.
    for mebibytes in [100, 60_000] {
        let host = Host::new();
        let output = format!("{{ type = 'u8', length = '{mebibytes} * 2**20', access = 'write' }}");
        host.write("__global__ void k(char *y) { *y = 1; }", &format!("block = 1\ngrid = 1\narguments = [{output}]"));
        host.run("tune c.toml").exits(1);
        expect(&host.trials(), &[("launch_error", &format!("allocating {mebibytes} MiB: CUDA_ERROR_OUT_OF_MEMORY"))]);
    }
}

#[test]
fn a_wedged_gpu_blames_no_configuration_and_works_again_once_mended() {
    let host = Host::new();
    let wedges = host.folder.write("wedges.h", "#define EMULATED_WEDGES_GPU (V == 1)");
    host.write_doubler(3, &format!("#include {wedges:?}"), "", "");
    expect_words(&host.run("tune c.toml").exits(1).stderr, "No configuration is blamed");
    assert!(host.trials().iter().all(|trial| trial["outcome"] == "ok"));

    host.folder.write("wedges.h", "");
    fs::remove_file(host.folder.path().join("wedged-0")).unwrap();
    expect(&host.tune(), &[OK; 3]);
}

/// A command that works until its second configuration has made the file `flag`.
fn command_that_breaks(host: &Host, flag: &str) {
    let flag = host.folder.path().join(flag).display().to_string();
    let script = format!("[ $0 = 1 ] && touch {flag}; [ ! -e {flag} ] && echo 1");
    let task = format!("name = 't'\nbackend = 'command'\ncommand = ['sh', '-c', '{script}', '{{V}}']");
    host.folder.write("c.toml", format!("policy.search = 'exhaustive'\n[[task]]\n{task}\nparameters.V = [0, 1, 2]"));
}

#[test]
fn a_gpu_that_wedges_under_commands_is_found_by_the_self_test() {
    let host = Host::new();
    command_that_breaks(&host, "wedged-0");
    let stderr = host.run("tune c.toml").exits(1).stderr;
    expect_words(&stderr, "is set aside");
    expect_words(&stderr, "the self-test fails");
    expect(&host.trials(), &[OK]);
}

#[test]
fn a_command_that_breaks_on_a_sound_gpu_is_its_tasks_fault() {
    for host in [Host::new(), Host::new().with("TUNEFLEET_NVRTC", "/nowhere")] {
        command_that_breaks(&host, "moved");
        let stderr = host.run("tune c.toml").exits(1).stderr;
        assert!(stderr.contains("task `t` cannot run") && !stderr.contains("set aside"), "{stderr}");
        expect(&host.trials(), &[OK]);
    }
}

#[test]
fn a_kernels_own_errors_never_make_the_gpu_sick() {
    let host = Host::new();
    let trials = host
        .write_doubler(5, "#define EMULATED_LAUNCH_ERROR (V == 1 ? 811 : V == 2 ? 701 : V == 3 ? 810 : 0)", "", "")
        .tune();
    let refused = |name| ("launch_error", name);
    expect(
        &trials,
        &[OK, refused("CDP_NOT_SUPPORTED"), refused("OUT_OF_RESOURCES"), ("crash", "MPS_CLIENT_TERMINATED"), OK],
    );
    assert_eq!(host.log("context").len(), 2, "a launch that was refused leaves the context as it was");
}

#[test]
fn a_hardware_error_is_the_gpus_fault() {
    let host = Host::new();
    let finished = host.write_doubler(1, "#define EMULATED_LAUNCH_ERROR 214", "", "").run("tune c.toml").exits(1);
    expect_words(&finished.stderr, "CUDA_ERROR_ECC_UNCORRECTABLE");
    expect(&host.trials(), &[]);
}
