//! The driver's objects. cudarc's safe interface has no mapped memory, and loads functions that CUDA 12.0 lacks.
//!
//! All of them live in the one context of this process's one thread. A wrong device address can harm only that
//! context, whose loss the parent expects, so such addresses are plain numbers here.
#![allow(unsafe_code, reason = "the driver is a C library")]

use std::ffi::{CStr, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering};

use cudarc::driver::sys::{self, CUdevice, CUresult};
use tunefleet_common::spec::Shape;

use super::{c_string, errors};
use crate::halt::Halt;

/// Calls a driver function, and names it if it fails.
macro_rules! call {
    ($function:ident($($argument:expr),*)) => {
        $crate::backend::cuda::child::driver::check(stringify!($function), sys::$function($($argument),*))
    };
}
pub(super) use call;

pub(super) fn check(function: &str, result: CUresult) -> Result<(), Halt> {
    let code = result as u32;
    if code == 0 {
        return Ok(());
    }
    let words = |describe: unsafe fn(CUresult, *mut *const c_char) -> CUresult| {
        let mut text = ptr::null();
        // SAFETY: both functions leave null, or a static string, in the live local.
        unsafe {
            describe(result, &mut text);
            if text.is_null() { code.to_string() } else { CStr::from_ptr(text).to_string_lossy().into_owned() }
        }
    };
    let function = function.trim_end_matches("_v2");
    let error = format!("{}: {} (in {function})", words(sys::cuGetErrorName), words(sys::cuGetErrorString));
    Err(errors::classify(code, error))
}

/// Our stream is a blocking one, so the synchronous copies below take their turn with its work.
#[derive(Clone, Copy)]
pub(super) struct Stream(sys::CUstream);

impl Stream {
    /// The legacy default stream. Its work waits for that of every blocking stream, and theirs for its.
    pub(super) const DEFAULT: Self = Self(ptr::null_mut());

    pub(super) fn handle(self) -> sys::CUstream {
        self.0
    }

    /// Makes the device's context current for good.
    pub(super) fn open(device: CUdevice) -> Result<Self, Halt> {
        let (mut context, mut stream) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: the pointers are to live locals, and the context is used only once it exists.
        unsafe {
            call!(cuDevicePrimaryCtxRetain(&mut context, device))?;
            call!(cuCtxSetCurrent(context))?;
            call!(cuStreamCreate(&mut stream, sys::CUstream_flags::CU_STREAM_DEFAULT as u32))?;
        }
        Ok(Self(stream))
    }

    /// Each of `parameters` holds one value in its first bytes.
    pub(super) fn launch(self, function: Function, shape: &Shape, parameters: &[u64]) -> Result<(), Halt> {
        let (Shape { grid: [gx, gy, gz], block: [bx, by, bz], shared_bytes }, spare) = (*shape, 0_u64);
        let values = parameters.iter().chain(std::iter::repeat(&spare)).take(tunefleet_common::limits::ARGUMENTS);
        let mut pointers: Vec<*mut c_void> = values.map(|value| ptr::from_ref(value).cast_mut().cast()).collect();
        let (list, extra) = (pointers.as_mut_ptr(), ptr::null_mut());
        // SAFETY: the driver only reads the values, before it returns. Their number and sizes were checked against
        // the kernel's PTX, and spare pointers follow them.
        unsafe { call!(cuLaunchKernel(function.0, gx, gy, gz, bx, by, bz, shared_bytes, self.0, list, extra)) }
    }

    pub(super) fn copy(self, to: u64, from: u64, bytes: usize) -> Result<(), Halt> {
        // SAFETY: it touches no memory of this process.
        unsafe { call!(cuMemcpyDtoDAsync_v2(to, from, bytes, self.0)) }
    }

    pub(super) fn fill(self, to: u64, byte: u8, bytes: usize) -> Result<(), Halt> {
        // SAFETY: it touches no memory of this process.
        unsafe { call!(cuMemsetD8Async(to, byte, bytes, self.0)) }
    }

    pub(super) fn record(self, event: &Event) -> Result<(), Halt> {
        // SAFETY: neither handle is ever destroyed.
        unsafe { call!(cuEventRecord(event.0, self.0)) }
    }
}

/// Waits for the work of every stream. This is where a kernel's fault comes to light.
pub(super) fn synchronize() -> Result<(), Halt> {
    // SAFETY: it takes no pointer.
    unsafe { call!(cuCtxSynchronize()) }
}

pub(super) fn upload(to: u64, bytes: &[u8]) -> Result<(), Halt> {
    // SAFETY: the driver reads just the slice, and is done with pageable memory when it returns.
    unsafe { call!(cuMemcpyHtoD_v2(to, bytes.as_ptr().cast(), bytes.len())) }
}

pub(super) fn download(from: u64, into: &mut [u8]) -> Result<(), Halt> {
    // SAFETY: the driver writes just the slice, before it returns.
    unsafe { call!(cuMemcpyDtoH_v2(into.as_mut_ptr().cast(), from, into.len())) }
}

/// Device memory, aligned to at least 256 bytes.
pub(super) struct Buffer {
    pub(super) address: u64,
}

impl Buffer {
    pub(super) fn new(bytes: usize) -> Result<Self, Halt> {
        let mut address = 0;
        // SAFETY: the pointer is to a live local.
        let allocated = unsafe { call!(cuMemAlloc_v2(&mut address, bytes.max(1))) };
        allocated.map(|()| Self { address }).map_err(|halt| halt.within(&format!("allocating {} MiB", bytes >> 20)))
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: it is ours and is freed once. An error here is sticky, so the next call reports it.
        unsafe { sys::cuMemFree_v2(self.address) };
    }
}

/// A word of host memory that a running kernel can see too. A kernel may use just its low half.
pub(super) struct MappedWord {
    word: &'static AtomicU64,
    pub(super) address: u64,
}

impl MappedWord {
    pub(super) fn new() -> Result<Self, Halt> {
        let (mut host, mut address) = (ptr::null_mut(), 0);
        // SAFETY: the memory is aligned to a page, is set before it is read, is never freed, and is only ever
        // accessed as a whole word by this process.
        unsafe {
            call!(cuMemHostAlloc(&mut host, size_of::<u64>(), sys::CU_MEMHOSTALLOC_DEVICEMAP))?;
            call!(cuMemHostGetDevicePointer_v2(&mut address, host, 0))?;
            host.cast::<u64>().write(0);
            Ok(Self { word: AtomicU64::from_ptr(host.cast()), address })
        }
    }

    pub(super) fn get(&self) -> u64 {
        self.word.load(Ordering::SeqCst)
    }

    pub(super) fn set(&self, value: u64) {
        self.word.store(value, Ordering::SeqCst);
    }
}

pub(super) struct Event(sys::CUevent);

impl Event {
    pub(super) fn new() -> Result<Self, Halt> {
        let mut event = ptr::null_mut();
        // SAFETY: the pointer is to a live local.
        unsafe { call!(cuEventCreate(&mut event, sys::CUevent_flags::CU_EVENT_DEFAULT as u32)) }.map(|()| Self(event))
    }

    /// Both must have been recorded, and waited for.
    pub(super) fn milliseconds_since(&self, start: &Self) -> Result<f64, Halt> {
        let mut elapsed = 0.0;
        // SAFETY: the pointer is to a live local, and neither handle is ever destroyed.
        unsafe { call!(cuEventElapsedTime(&mut elapsed, start.0, self.0)) }.map(|()| elapsed.into())
    }
}

pub(super) struct Module(sys::CUmodule);

/// Whoever holds one also holds its module.
#[derive(Clone, Copy)]
pub(super) struct Function(sys::CUfunction);

impl Module {
    pub(super) fn load(cubin: &Path) -> Result<Self, Halt> {
        let (mut module, path) = (ptr::null_mut(), c_string(cubin.as_os_str().as_bytes())?);
        // SAFETY: the first pointer is to a live local, and the string ends in a zero.
        unsafe { call!(cuModuleLoad(&mut module, path.as_ptr())) }.map(|()| Self(module))
    }

    /// The function may be launched with `shared_bytes` of dynamic shared memory.
    pub(super) fn function(&self, symbol: &str, shared_bytes: u32) -> Result<Function, Halt> {
        let (mut function, symbol) = (ptr::null_mut(), c_string(symbol)?);
        let max_shared = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        // SAFETY: the module is loaded, the string ends in a zero, and the function is used only once it exists.
        unsafe {
            call!(cuModuleGetFunction(&mut function, self.0, symbol.as_ptr()))?;
            if shared_bytes > 0 {
                // Static and dynamic memory together pass 48 KB only with this.
                call!(cuFuncSetAttribute(function, max_shared, i32::try_from(shared_bytes).unwrap_or(i32::MAX)))?;
            }
        }
        Ok(Function(function))
    }

    /// A variable's address and its size in bytes.
    pub(super) fn variable(&self, symbol: &str) -> Result<(u64, usize), Halt> {
        let (mut address, mut bytes, symbol) = (0, 0, c_string(symbol)?);
        // SAFETY: the module is loaded, the pointers are to live locals, and the string ends in a zero.
        unsafe { call!(cuModuleGetGlobal_v2(&mut address, &mut bytes, self.0, symbol.as_ptr())) }?;
        Ok((address, bytes))
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: it is ours and is unloaded once, between requests, when the stream is idle.
        unsafe { sys::cuModuleUnload(self.0) };
    }
}
