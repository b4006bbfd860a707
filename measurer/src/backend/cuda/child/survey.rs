//! Asks the driver about itself and its GPUs.
#![allow(unsafe_code, reason = "the driver is a C library")]

use std::ffi::{CStr, c_int};

use cudarc::driver::sys::CUdevice_attribute_enum::*;
use cudarc::driver::sys::{self, CUdevice, CUdevice_attribute, CUresult};

use super::driver::{call, check};
use crate::backend::cuda::protocol::{CudaDriver, Gpu, LaunchLimits};
use crate::halt::Halt;

const OLDEST_MAJOR: u32 = 12;

pub(super) fn driver() -> Result<CudaDriver, Halt> {
    // SAFETY: loading runs only the library's own initialisers. cudarc would panic on a call without it.
    if !unsafe { sys::is_culib_present() } {
        return Err(Halt::Sick(
            "no NVIDIA driver was found (libcuda.so.1); install one, or give a container its GPUs with `--gpus all`"
                .to_owned(),
        ));
    }
    // SAFETY: it takes no pointer, and 0 is the only valid flag.
    let has_gpus = match unsafe { sys::cuInit(0) } {
        CUresult::CUDA_ERROR_NO_DEVICE => false,
        CUresult::CUDA_ERROR_STUB_LIBRARY => {
            let error = "libcuda.so is the toolkit's stub; take its `stubs` folder out of LD_LIBRARY_PATH";
            return Err(Halt::Sick(error.to_owned()));
        }
        result => check("cuInit", result).map(|()| true)?,
    };
    let (mut version, mut count) = (0, 0);
    // SAFETY: the pointer is to a live local.
    unsafe { call!(cuDriverGetVersion(&mut version)) }?;
    let cuda = (version.unsigned_abs() / 1000, version.unsigned_abs() % 1000 / 10);
    if cuda.0 < OLDEST_MAJOR {
        let (major, minor) = cuda;
        return Err(Halt::Sick(format!("the NVIDIA driver is for CUDA {major}.{minor}; upgrade it to 525 or later")));
    }
    if has_gpus {
        // SAFETY: the pointer is to a live local.
        unsafe { call!(cuDeviceGetCount(&mut count)) }?;
    }
    Ok(CudaDriver {
        cuda,
        release: std::fs::read_to_string("/sys/module/nvidia/version").ok().map(|text| text.trim().to_owned()),
        gpus: (0..count).map(|ordinal| describe(device(ordinal)?)).collect::<Result<_, _>>()?,
    })
}

pub(super) fn device(ordinal: c_int) -> Result<CUdevice, Halt> {
    let mut device = 0;
    // SAFETY: the pointer is to a live local.
    unsafe { call!(cuDeviceGet(&mut device, ordinal)) }.map(|()| device)
}

pub(super) fn attribute(device: CUdevice, which: CUdevice_attribute) -> Result<u32, Halt> {
    let mut value = 0;
    // SAFETY: the pointer is to a live local.
    unsafe { call!(cuDeviceGetAttribute(&mut value, which, device)) }.map(|()| value.unsigned_abs())
}

/// For a driver that is too old to say. A client uses MPS whenever it finds the control daemon's pipe.
fn has_mps_daemon() -> bool {
    let folder = std::env::var_os("CUDA_MPS_PIPE_DIRECTORY").unwrap_or_else(|| "/tmp/nvidia-mps".into());
    std::path::Path::new(&folder).join("control").exists()
}

fn describe(device: CUdevice) -> Result<Gpu, Halt> {
    let (mut name, mut memory_bytes) = ([0_u8; 256], 0);
    let [mut uuid, mut whole_gpus_uuid] = [sys::CUuuid { bytes: [0; 16] }; 2];
    // SAFETY: the pointers are to live locals, and the name has room for one more than the stated length.
    unsafe {
        call!(cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as c_int - 1, device))?;
        // Unlike the first version, this tells the MIG instances of one GPU apart.
        call!(cuDeviceGetUuid_v2(&mut uuid, device))?;
        call!(cuDeviceGetUuid(&mut whole_gpus_uuid, device))?;
        call!(cuDeviceTotalMem_v2(&mut memory_bytes, device))?;
    }
    let get = |which| attribute(device, which);
    let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned();
    Ok(Gpu {
        is_mig: uuid.bytes != whole_gpus_uuid.bytes || name.contains(" MIG "),
        is_under_mps: get(CU_DEVICE_ATTRIBUTE_MPS_ENABLED).map_or_else(|_| has_mps_daemon(), |enabled| enabled != 0),
        name,
        uuid: uuid::Uuid::from_bytes(uuid.bytes.map(|byte| byte.to_ne_bytes()[0])).to_string(),
        capability: 10 * get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
            + get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
        memory_bytes: memory_bytes as u64,
        rated_khz: get(CU_DEVICE_ATTRIBUTE_CLOCK_RATE)?,
        limits: LaunchLimits {
            threads: get(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
            block: [
                get(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X)?,
                get(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y)?,
                get(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z)?,
            ],
            grid: [
                get(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X)?,
                get(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y)?,
                get(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z)?,
            ],
            // GPUs before Volta have no opt-in, and may report none.
            shared_bytes: get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?
                .max(get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)?),
            registers: get(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK)?,
        },
    })
}
