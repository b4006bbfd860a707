//! AMD GPUs, as the files that their kernel driver publishes show them.

use std::path::Path;

use super::*;

/// A CPU, then an MI300X that this process may not open, two that it may, and a laptop's built-in graphics.
pub(super) fn publish_topology(root: &Path) {
    let write = |path: String, text: String| crate::files::write(&root.join(path), text.as_bytes()).unwrap();
    for (node, (simds, target, id)) in
        [(0, 0, 0), (1216, 90402, 0x74a1), (1216, 90402, 0x74a1), (1216, 90402, 0x74a1), (48, 110003, 0x15bf)]
            .iter()
            .enumerate()
    {
        let properties = format!(
            "cpu_cores_count 0\nsimd_count {simds}\nsimd_per_cu 4\ngfx_target_version {target}\ndevice_id {id}\n\
             drm_render_minor {}\nunique_id {}\n",
            127 + node,
            0xabc0 + node
        );
        write(format!("sys/class/kfd/kfd/topology/nodes/{node}/properties"), properties);
    }
    ["kfd", "dri/renderD129", "dri/renderD130", "dri/renderD131"]
        .iter()
        .for_each(|name| write(format!("dev/{name}"), String::new()));
}

/// Each measurer's class for commands, and the index that its commands find in `ROCR_VISIBLE_DEVICES`.
fn measurers(variables: &[(&'static str, &str)]) -> Vec<(String, f64)> {
    let harness = Harness::with(|host| {
        publish_topology(&host.amd.root);
        host.amd.variables = variables.iter().map(|&(name, value)| (name, value.to_owned())).collect();
    });
    let round = round(Job::Command(harness.script("echo $((ROCR_VISIBLE_DEVICES + 1))")), [0]);
    let describe = |slot| {
        let (measurer, mut index) = (harness.machine.measurer(slot), f64::NAN);
        measurer.run(&round, &Stop::default(), &mut |measured| {
            index = measured.measurement.verdict.timing().unwrap().time_ms - 1.0
        });
        let offer = measurer.offers().into_iter().find(|offer| offer.lane.backend == BackendKind::Command).unwrap();
        (offer.lane.device.to_string(), index)
    };
    let described: Vec<_> = (0..harness.machine.default_slots()).map(describe).collect();
    let locks =
        (128..132).filter(|minor| Path::new(&harness.path(&format!("tunefleet-amd-gpu-{minor}.lock"))).exists());
    assert_eq!(locks.count(), described.len());
    described
}

#[test]
fn each_gpu_gets_its_class_its_lock_and_its_index() {
    let mi300x = |index| ("amd-gfx942-74a1-304cu".to_owned(), index);
    assert_eq!(measurers(&[]), [mi300x(0.0), mi300x(1.0)]);
    assert_eq!(measurers(&[("ROCR_VISIBLE_DEVICES", "GPU-000000000000ABC3")]), [mi300x(1.0)]);
    assert_eq!(measurers(&[("ROCR_VISIBLE_DEVICES", "1,0"), ("HIP_VISIBLE_DEVICES", "1")]), [mi300x(0.0)]);
    assert_eq!(measurers(&[("ROCR_VISIBLE_DEVICES", "2")]), [("amd-gfx1103-15bf-12cu".to_owned(), 2.0)]);
}
