//! Whose fault each of the driver's errors is.

use cudarc::driver::sys::CUresult::{self, *};
use tunefleet_common::outcome::Outcome;

use crate::halt::Halt;

/// The GPU, the driver or the MPS server cannot work, whatever the kernel.
const MACHINE_FAULTS: [CUresult; 14] = [
    CUDA_ERROR_NOT_INITIALIZED,
    CUDA_ERROR_DEINITIALIZED,
    CUDA_ERROR_DEVICE_UNAVAILABLE,
    CUDA_ERROR_NO_DEVICE,
    CUDA_ERROR_INVALID_DEVICE,
    CUDA_ERROR_DEVICE_NOT_LICENSED,
    CUDA_ERROR_ECC_UNCORRECTABLE,
    CUDA_ERROR_NVLINK_UNCORRECTABLE,
    CUDA_ERROR_SYSTEM_NOT_READY,
    CUDA_ERROR_SYSTEM_DRIVER_MISMATCH,
    CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE,
    CUDA_ERROR_MPS_CONNECTION_FAILED,
    CUDA_ERROR_MPS_MAX_CLIENTS_REACHED,
    CUDA_ERROR_MPS_MAX_CONNECTIONS_REACHED,
];

/// A running kernel went wrong. That can also bring down an MPS server, which is what the last three report. Like
/// every failure, these count only once the GPU has passed a check.
const KERNEL_FAULTS: [CUresult; 14] = [
    CUDA_ERROR_CONTAINED,
    CUDA_ERROR_ILLEGAL_ADDRESS,
    CUDA_ERROR_ASSERT,
    CUDA_ERROR_HARDWARE_STACK_ERROR,
    CUDA_ERROR_ILLEGAL_INSTRUCTION,
    CUDA_ERROR_MISALIGNED_ADDRESS,
    CUDA_ERROR_INVALID_ADDRESS_SPACE,
    CUDA_ERROR_INVALID_PC,
    CUDA_ERROR_LAUNCH_FAILED,
    CUDA_ERROR_TENSOR_MEMORY_LEAK,
    CUDA_ERROR_UNKNOWN,
    CUDA_ERROR_MPS_RPC_FAILURE,
    CUDA_ERROR_MPS_SERVER_NOT_READY,
    CUDA_ERROR_MPS_CLIENT_TERMINATED,
];

/// `code` is a number, because a newer driver can return one that `CUresult` lacks.
pub(super) fn classify(code: u32, error: String) -> Halt {
    let is_among = |codes: &[CUresult]| codes.iter().any(|&known| known as u32 == code);
    if is_among(&MACHINE_FAULTS) {
        Halt::Sick(error)
    } else if is_among(&KERNEL_FAULTS) {
        Halt::failed(Outcome::Crash, error)
    } else if is_among(&[CUDA_ERROR_LAUNCH_TIMEOUT]) {
        // A display's watchdog.
        Halt::failed(Outcome::Timeout, error)
    } else {
        Halt::failed(Outcome::LaunchError, error)
    }
}
