//! The processors that kernels are timed on, whoever made them.

pub(crate) mod amd;
mod cpu;
mod lock;

use std::process::Command;

use tunefleet_common::ids::DeviceClass;

pub(crate) use self::cpu::{Cpu, detect_cpu_class};
pub(crate) use self::lock::{DeviceGuard, DeviceLock};

/// A CPU or one GPU.
pub(crate) struct Device {
    pub(crate) class: DeviceClass,
    /// Held for each timing, by every tunefleet process of the machine.
    pub(crate) lock: DeviceLock,
    /// The variables that show a child this device alone. One whose value is `None` is removed.
    pub(crate) environment: Vec<(&'static str, Option<String>)>,
}

impl Device {
    /// Whether this is the CPU, and other processes want all of its cores at this moment.
    pub(crate) fn is_oversubscribed(&self) -> bool {
        // Only a GPU needs variables to select it.
        self.environment.is_empty() && cpu::is_oversubscribed()
    }

    /// Makes `command` see only this device.
    pub(crate) fn select_for(&self, command: &mut Command) {
        for (variable, value) in &self.environment {
            match value {
                Some(value) => command.env(variable, value),
                None => command.env_remove(variable),
            };
        }
    }
}

/// Makes `command` see no GPU of either maker. Some versions of ROCm take an empty list for all GPUs.
pub(crate) fn hide_gpus(command: &mut Command) {
    command.env("CUDA_VISIBLE_DEVICES", "").env("ROCR_VISIBLE_DEVICES", "-1").env("HIP_VISIBLE_DEVICES", "-1");
}

/// Opens the lock of the device with this name.
pub(crate) type OpenLock<'a> = &'a dyn Fn(&str) -> std::io::Result<DeviceLock>;
