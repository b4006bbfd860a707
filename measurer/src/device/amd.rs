//! Finds AMD GPUs in the topology that the kernel's compute driver (KFD) publishes, so that no ROCm library is needed.

use std::collections::HashMap;
use std::fs::{self, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};

use tunefleet_common::ids::DeviceClass;

use super::{Device, OpenLock};

const ROCR_VARIABLE: &str = "ROCR_VISIBLE_DEVICES";
/// HIP applies the first of these that is set to the GPUs that `ROCR_VISIBLE_DEVICES` leaves.
const HIP_VARIABLES: [&str; 3] = ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"];
/// A GPU of at most this many compute units is taken for a CPU's built-in graphics. It is used only if a variable
/// names it, or else every laptop with one would file its CPU's times under a GPU's class.
const MAX_INTEGRATED_UNITS: u64 = 16;

/// Where to look: the root of the file system, and the environment.
pub(crate) struct System {
    pub(crate) root: PathBuf,
    pub(crate) variables: HashMap<&'static str, String>,
}

#[derive(Clone)]
struct AmdGpu {
    /// Its number in `ROCR_VISIBLE_DEVICES`.
    index: usize,
    /// The number of its `/dev/dri/renderD*`, which is the same in every container.
    render_minor: u64,
    unique_id: u64,
    compute_units: u64,
    model: String,
}

impl System {
    pub(crate) fn of_this_process() -> Self {
        let variables = HIP_VARIABLES.into_iter().chain([ROCR_VARIABLE]);
        let variables = variables.filter_map(|name| Some((name, std::env::var(name).ok()?))).collect();
        Self { root: "/".into(), variables }
    }

    /// The classes of the GPUs that this process may use.
    pub(crate) fn classes(&self) -> Vec<DeviceClass> {
        self.visible().iter().map(AmdGpu::class).collect()
    }

    pub(crate) fn devices(&self, open_lock: OpenLock<'_>) -> io::Result<Vec<Device>> {
        let device = |gpu: &AmdGpu| {
            let mut environment = vec![(ROCR_VARIABLE, Some(gpu.index.to_string()))];
            environment.extend(HIP_VARIABLES.map(|variable| (variable, None)));
            Ok(Device { class: gpu.class(), lock: open_lock(&format!("amd-gpu-{}", gpu.render_minor))?, environment })
        };
        self.visible().iter().map(device).collect()
    }

    fn visible(&self) -> Vec<AmdGpu> {
        let hip_list = HIP_VARIABLES.iter().find_map(|variable| self.variables.get(variable));
        let lists = [self.variables.get(ROCR_VARIABLE), hip_list];
        let is_named = self.variables.contains_key(ROCR_VARIABLE) || self.variables.contains_key(HIP_VARIABLES[0]);
        let mut gpus = lists.into_iter().flatten().fold(self.accessible(), |gpus, list| select(&gpus, list));
        gpus.retain(|gpu| is_named || gpu.compute_units > MAX_INTEGRATED_UNITS);
        gpus
    }

    /// ROCm numbers the GPUs in the order of their nodes, and skips those that a container was not given.
    fn accessible(&self) -> Vec<AmdGpu> {
        let can_open = |path: &str| OpenOptions::new().read(true).write(true).open(self.root.join(path)).is_ok();
        let nodes = self.root.join("sys/class/kfd/kfd/topology/nodes");
        let nodes = (0..).map(|number| nodes.join(number.to_string())).take_while(|node| node.exists());
        let gpus = nodes.filter_map(|node| self.read_node(&node));
        let gpus = gpus.filter(|gpu| can_open("dev/kfd") && can_open(&format!("dev/dri/renderD{}", gpu.render_minor)));
        gpus.enumerate().map(|(index, gpu)| AmdGpu { index, ..gpu }).collect()
    }

    /// `None` for a CPU's node. Each line of `properties` is a name and a number.
    fn read_node(&self, node: &Path) -> Option<AmdGpu> {
        let text = fs::read_to_string(node.join("properties")).ok()?;
        let property = |name: &str| {
            text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.trim().parse::<u64>().ok())
        };
        let compute_units = property("simd_count")?.checked_div(property("simd_per_cu")?).filter(|&units| units > 0)?;
        let render_minor = property("drm_render_minor")?;
        // 90402 is gfx942, and 90010 is gfx90a.
        let version = property("gfx_target_version").unwrap_or(0);
        let target = format!("gfx{}{:x}{:x}", version / 10_000, version / 100 % 100, version % 100);
        let model = format!("AMD {target} {:04x}", property("device_id")?);
        Some(AmdGpu { index: 0, render_minor, unique_id: property("unique_id").unwrap_or(0), compute_units, model })
    }
}

impl AmdGpu {
    /// With its compute units, because one model can be cut down, or split into partitions of several sizes.
    fn class(&self) -> DeviceClass {
        DeviceClass::new(&format!("{} {}cu", self.model, self.compute_units))
    }
}

/// The GPUs that a list of indices and `GPU-<id>`s names. As in ROCm, it ends at the first entry that names none.
fn select(gpus: &[AmdGpu], list: &str) -> Vec<AmdGpu> {
    let named = |entry: &str| match entry.to_ascii_lowercase().strip_prefix("gpu-") {
        Some(id) => gpus.iter().find(|gpu| format!("{:016x}", gpu.unique_id).starts_with(id)),
        None => gpus.get(entry.parse::<usize>().ok()?),
    };
    list.split(',').map_while(|entry| named(entry.trim())).cloned().collect()
}
