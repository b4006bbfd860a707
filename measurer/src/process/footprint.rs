//! What a tree of processes holds while it waits, as `/proc` tells it.

use std::fs;

/// The devices that a process keeps open while it has a context on an NVIDIA or AMD GPU. The last is WSL's.
const GPU_DEVICES: [&str; 4] = ["/dev/nvidia", "/dev/kfd", "/dev/dri/", "/dev/dxg"];

#[derive(Clone, Copy, Default)]
pub(crate) struct Footprint {
    /// Pages that several processes share, such as a library's, count for each.
    pub(crate) resident_bytes: u64,
    pub(crate) has_gpu_open: bool,
}

impl Footprint {
    /// That of all the descendants of `root`. `None` if it has none, or one of them cannot be read.
    pub(super) fn below(root: u32) -> Option<Self> {
        let (mut total, mut pending) = (Self::default(), children(root).filter(|children| !children.is_empty())?);
        while let Some(pid) = pending.pop() {
            // A process that has ended, and that its parent has not waited for, has no such line.
            total.resident_bytes +=
                bytes_in(&fs::read_to_string(format!("/proc/{pid}/status")).ok()?, "VmRSS:").unwrap_or(0);
            let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).ok()?.flatten();
            let mut open = descriptors.filter_map(|descriptor| fs::read_link(descriptor.path()).ok());
            total.has_gpu_open |=
                open.any(|path| GPU_DEVICES.iter().any(|gpu| path.to_string_lossy().starts_with(gpu)));
            pending.extend(children(pid)?);
        }
        Some(total)
    }
}

fn children(pid: u32) -> Option<Vec<u32>> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).ok()?.flatten();
    let lists: String = threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
    Some(lists.split_whitespace().filter_map(|child| child.parse().ok()).collect())
}

/// The machine's memory, or the container's limit if that is less. 0 if neither can be read.
pub(crate) fn memory_limit_bytes() -> u64 {
    let machine = fs::read_to_string("/proc/meminfo").ok().and_then(|text| bytes_in(&text, "MemTotal:"));
    let limits = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
    let container = limits.into_iter().filter_map(|path| fs::read_to_string(path).ok()?.trim().parse().ok());
    container.chain(machine).min().unwrap_or(0)
}

/// Reads a line such as `VmRSS:    1024 kB`.
fn bytes_in(text: &str, label: &str) -> Option<u64> {
    let kib: u64 = text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?.parse().ok()?;
    Some(kib.saturating_mul(1024))
}
