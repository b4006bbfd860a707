//! On the test driver's clock, a pair of events costs 2 µs, and a launch outside the gate waits 50 µs for the host.

use super::*;

#[track_caller]
fn expect_microseconds(trials: &[Value], wanted: &[f64], within: f64) {
    let times: Vec<f64> = trials.iter().map(|trial| 1e3 * trial["time_ms"].as_f64().unwrap()).collect();
    assert_eq!(times.len(), wanted.len());
    assert!(times.iter().zip(wanted).all(|(time, wanted)| (time / wanted - 1.0).abs() < within), "{times:?}");
}

#[test]
fn times_hold_no_launch_delay_even_for_the_smallest_kernels() {
    let macros =
        "#define EMULATED_MICROSECONDS (V == 0 ? 2000 : V == 1 ? 300 : 3)\n#define EMULATED_COLD_MICROSECONDS 9999";
    let host = Host::new();
    let trials = host.write_doubler(3, macros, "", "").tune();
    expect_microseconds(&trials, &[2000.0, 300.0, 3.0], 0.02);
}

#[test]
fn a_cold_cache_is_flushed_before_each_launch_and_makes_another_task() {
    let macros = "#define EMULATED_MICROSECONDS 100\n#define EMULATED_COLD_MICROSECONDS 200";
    let host = Host::new();
    let id = |keys| host.write_doubler(1, macros, "", keys).run("check c.toml --json").json()["tasks"][0]["id"].clone();
    assert_eq!(id(""), id("l2 = 'warm'"));
    assert_ne!(id(""), id("l2 = 'cold'"));
    expect_microseconds(&host.tune(), &[200.0], 0.02);
}

#[test]
fn a_clear_loser_gets_one_launch_in_the_same_context_and_buffers() {
    let tune = |count| {
        let source = "#define EMULATED_MICROSECONDS (V ? 5000 : 1000)\n\
            template <int VARIANT> __global__ void k(float *y) { y[threadIdx.x] = 1; }";
        let keys = format!(
            "parameters = {{ V = 'range({count})' }}\ndefault = {{ V = 0 }}\nblock = 64\ngrid = 1\n\
             kernel = 'k<V>'\narguments = [{{ name = 'y', type = 'f32', length = 64, access = 'write' }}]"
        );
        let host = Host::new();
        host.write(source, &keys).tune();
        // The winner's launches are left out, since its audits make as many as fit in a real time.
        let losers = host.log("launch").iter().filter(|line| !line.contains("ILi0E")).count();
        let [contexts, allocations, downloads] = ["context", "allocation", "download"].map(|word| host.log(word).len());
        [losers, contexts, allocations, downloads]
    };
    let ([launches, contexts, allocations, downloads], more) = (tune(3), tune(6));
    assert_eq!(contexts, 1);
    assert_eq!(more, [launches + 3, contexts, allocations, downloads]);
}

#[test]
fn throttled_samples_are_discarded() {
    let host = Host::new();
    // The loser's first launch is throttled, and would otherwise be its only sample.
    host.folder.write("throttled", "6 7 0.5");
    host.write_doubler(2, "#define EMULATED_MICROSECONDS (V ? 5000 : 1000)", "", "");
    expect_microseconds(&host.tune(), &[1000.0, 5000.0], 0.01);
}

#[test]
fn a_dip_of_a_fifth_does_not_drop_the_fastest_configuration() {
    let host = Host::new();
    host.folder.write("throttled", "6 7 0.8");
    host.write_doubler(2, "#define EMULATED_MICROSECONDS (V ? 1900 : 2000)", "", "");
    expect_microseconds(&host.tune(), &[2000.0, 1900.0], 0.01);
}

#[test]
fn a_cold_gpu_is_warmed_up_before_its_first_trial() {
    let host = Host::new();
    host.folder.write("cold", "600 0.58");
    host.write_doubler(2, "#define EMULATED_MICROSECONDS (V ? 2460 : 2010)", "", "");
    expect_microseconds(&host.tune(), &[2010.0, 2460.0], 0.01);
}

#[test]
fn a_contender_from_before_the_clock_rose_is_measured_again_and_wins() {
    let host = Host::new();
    // No warm-up helps: the reference's launches, and the first two trials' with the first's audit, are all at 58% of the clock.
    host.folder.write("throttled", "0 30 0.58");
    host.write_doubler(16, "#define EMULATED_MICROSECONDS (V == 0 ? 2300 : V == 1 ? 2010 : 2440 + 10 * V)", "", "");
    let trials = host.tune();
    let clocks: Vec<_> = trials.iter().map(|trial| trial["clock_mhz"].as_u64().unwrap()).collect();
    // An audit makes as many calls as fit in 5 ms, so the trial in which the clock rises varies.
    assert_eq!([clocks[0], clocks[1], clocks[15]], [870, 870, 1500], "{clocks:?}");
    let best = &host.run("export --format best").json()["tasks"][0];
    assert_eq!((&best["config"]["V"], &best["clock_mhz"]), (&1.into(), &1500.into()));
    expect_microseconds(std::slice::from_ref(best), &[2010.0], 0.01);
    assert!(!host.run("status --json").stdout.contains("too noisy"), "the clocks explain why the times moved");
}

#[test]
fn a_gpu_that_stays_throttled_gives_no_time() {
    let host = Host::new();
    host.folder.write("throttled", "1 1000 0.5");
    let finished = host.write_doubler(1, "", "", "").run("tune c.toml").exits(1);
    expect_words(&finished.stderr, "throttled far below its usual 1500 MHz");
    expect(&host.trials(), &[]);
}

#[test]
fn a_buffer_that_is_updated_in_place_is_restored_before_every_launch() {
    let source = "#define EMULATED_MICROSECONDS 100\n__global__ void k(int *n) { if (++*n != 6) __trap(); }";
    let keys = "block = 1\ngrid = 1\narguments = [{ type = 'i32', length = 1, fill = 5, access = 'read-write' }]";
    expect_microseconds(&Host::new().write(source, keys).tune(), &[100.0], 0.03);
}
