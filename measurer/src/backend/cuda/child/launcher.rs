//! Loads and calls a launcher's library. It uses the CUDA runtime, which works in the same primary context as we do.
#![allow(unsafe_code, reason = "a launcher is C++, and this process exists to run it")]

use std::cell::Cell;
use std::ffi::{CStr, c_int};
use std::path::Path;

use cudarc::driver::sys::CUstream;
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LOCAL, RTLD_NOW};
use tunefleet_common::outcome::Outcome;

use super::driver::Stream;
use super::timer::TimingMethod;
use crate::halt::Halt;

/// The runtime's `cudaErrorInsufficientDriver` and `cudaErrorCallRequiresNewerDriver`.
const DRIVER_TOO_OLD: [c_int; 2] = [35, 36];
/// The gate can expire once because the host was busy. Twice in a row, the launcher is waiting for the GPU.
const EXPIRIES_OF_A_SYNCHRONISER: u32 = 2;

/// `tunefleet_report` in launcher.cuh.
#[repr(C)]
struct CallReport {
    code: c_int,
    has_unordered_stream: c_int,
    error: [u8; 512],
}

type Call = unsafe extern "C" fn(arguments: *const u64, CUstream, *mut CallReport);

pub(super) struct Launcher {
    call: Call,
    /// Each scalar's bits, or buffer's address.
    arguments: Vec<u64>,
    has_run: Cell<bool>,
    has_unordered_stream: Cell<bool>,
    expiries_in_a_row: Cell<u32>,
}

impl Launcher {
    /// The library is never unloaded: the runtime, cuBLAS and the like may keep pointers into it.
    pub(super) fn load(path: &Path, arguments: Vec<u64>) -> Result<Self, Halt> {
        let open = |path: &Path, scope| {
            // SAFETY: this runs the user's initialisers, and the parent expects that they may end this process.
            unsafe { Library::open(Some(path), RTLD_NOW | scope) }.map(std::mem::ManuallyDrop::new)
        };
        let failed = |error: libloading::Error| {
            let cause = std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string);
            let cause = cause.replace(&format!("{}: ", path.display()), "");
            Halt::failed(Outcome::LaunchError, format!("cannot load the launcher: {cause}"))
        };
        // A launcher is linked without the driver, so that it compiles where there is none.
        open("libcuda.so.1".as_ref(), RTLD_GLOBAL).map_err(failed)?;
        let library = open(path, RTLD_LOCAL).map_err(failed)?;
        // SAFETY: launcher.cuh defines the function with this type, and the library stays loaded.
        let call = *unsafe { library.get::<Call>("tunefleet_call") }.map_err(failed)?;
        Ok(Self {
            call,
            arguments,
            has_run: false.into(),
            has_unordered_stream: false.into(),
            expiries_in_a_row: 0.into(),
        })
    }

    pub(super) fn call(&self, stream: Stream) -> Result<(), Halt> {
        let mut report = CallReport { code: 0, has_unordered_stream: 0, error: [0; 512] };
        // SAFETY: the library was compiled for this task's arguments, and the report is a live local.
        unsafe { (self.call)(self.arguments.as_ptr(), stream.handle(), &mut report) };
        self.has_run.set(true);
        self.has_unordered_stream.set(report.has_unordered_stream != 0);
        let error = || CStr::from_bytes_until_nul(&report.error).unwrap_or_default().to_string_lossy();
        match report.code {
            0 => Ok(()),
            code if DRIVER_TOO_OLD.contains(&code) => Err(Halt::Unfit(format!("nvcc is too new: {}", error()))),
            // If the error has spoilt the context, the driver says so when the timer waits for the GPU.
            _ => Err(Halt::failed(Outcome::LaunchError, format!("the launcher failed: {}", error()))),
        }
    }

    /// How its next call must be timed. The first may load kernels or allocate, and either can wait for the GPU.
    pub(super) fn method(&self) -> TimingMethod {
        let synchronises = self.expiries_in_a_row.get() >= EXPIRIES_OF_A_SYNCHRONISER;
        if self.has_run.get() && !synchronises && !self.has_unordered_stream.get() {
            TimingMethod::GatedLauncher
        } else {
            TimingMethod::Synchronous
        }
    }

    /// Notes whether the gate expired during a gated call.
    pub(super) fn note_gate(&self, has_expired: bool) {
        self.expiries_in_a_row.set(if has_expired { self.expiries_in_a_row.get() + 1 } else { 0 });
    }
}
