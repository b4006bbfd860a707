//! Calls NVRTC. cudarc's safe interface gives neither a cubin nor the symbol of a C++ name.
#![allow(unsafe_code, reason = "NVRTC is a C library")]

use std::ffi::{CStr, CString, c_char, c_int};
use std::{fs, ptr};

use cudarc::nvrtc::sys::{self, nvrtcProgram, nvrtcResult};
use tunefleet_common::outcome::Outcome;

use super::c_string;
use crate::backend::cuda::protocol::{CompileRequest, NvrtcVersion, Translation};
use crate::halt::Halt;

/// Kernels written for nvcc include these, and the host's own do not compile for a GPU.
const STANDARD_HEADERS: &str = "assert.h cassert cfloat climits cmath cstddef cstdint cstdio cstdlib cstring cuda.h \
                                float.h inttypes.h limits.h math.h stddef.h stdint.h stdio.h stdlib.h string.h";

fn load() -> Result<(), Halt> {
    // SAFETY: loading runs only the library's own initialisers. cudarc would panic on a call without it.
    if unsafe { sys::is_culib_present() } { Ok(()) } else { Err(Halt::Sick("NVRTC cannot be loaded".to_owned())) }
}

fn check(call: &str, result: nvrtcResult) -> Result<(), Halt> {
    if result == nvrtcResult::NVRTC_SUCCESS {
        return Ok(());
    }
    Err(Halt::failed(Outcome::CompileError, format!("{call} failed with {result:?}")))
}

pub(super) fn version() -> Result<NvrtcVersion, Halt> {
    load()?;
    let (mut major, mut minor, mut count) = (0, 0, 0);
    // SAFETY: both pointers are to live locals.
    check("nvrtcVersion", unsafe { sys::nvrtcVersion(&mut major, &mut minor) })?;
    let version = (major.unsigned_abs(), minor.unsigned_abs());
    if version < (11, 2) {
        // It lacks the next two functions.
        return Ok(NvrtcVersion { version, capabilities: Vec::new() });
    }
    // SAFETY: the pointer is to a live local.
    check("nvrtcGetNumSupportedArchs", unsafe { sys::nvrtcGetNumSupportedArchs(&mut count) })?;
    let mut capabilities: Vec<c_int> = vec![0; count.unsigned_abs() as usize];
    // SAFETY: the list has the length that NVRTC has just asked for.
    check("nvrtcGetSupportedArchs", unsafe { sys::nvrtcGetSupportedArchs(capabilities.as_mut_ptr()) })?;
    Ok(NvrtcVersion { version, capabilities: capabilities.into_iter().map(c_int::unsigned_abs).collect() })
}

pub(super) fn compile(request: &CompileRequest) -> Result<Translation, Halt> {
    load()?;
    let first = compile_with(request, &request.options);
    // A source may need `uint64_t` to be the type of `size_t`, as it is under nvcc; see standard.h.
    let Err(Halt::Failed(failure)) = &first else { return first };
    if !failure.error.contains("int64_t") && !failure.error.contains("long long") {
        return first;
    }
    match compile_with(request, &[&request.options[..], &["-DTUNEFLEET_LP64".to_owned()]].concat()) {
        Err(Halt::Failed(second)) if second.error.len() >= failure.error.len() || second.error.contains("redecl") => {
            first
        }
        second => second,
    }
}

fn compile_with(request: &CompileRequest, options: &[String]) -> Result<Translation, Halt> {
    let program = NvrtcProgram::new(fs::read(&request.unit).map_err(Halt::cannot("read a source"))?, &request.name)?;
    let expressions = c_strings(&request.expressions)?;
    expressions.iter().try_for_each(|expression| program.add_expression(expression))?;
    let result = program.compile(&c_strings(options)?);
    let log = text(program.output(sys::nvrtcGetProgramLogSize, sys::nvrtcGetProgramLog)?);
    match result {
        nvrtcResult::NVRTC_SUCCESS => {}
        nvrtcResult::NVRTC_ERROR_BUILTIN_OPERATION_FAILURE => return Err(Halt::Sick(log)),
        _ => return Err(Halt::failed(Outcome::CompileError, cause(&log, request, result))),
    }
    let cubin = program.output(sys::nvrtcGetCUBINSize, sys::nvrtcGetCUBIN)?;
    if cubin.is_empty() {
        return Err(Halt::failed(Outcome::CompileError, "these flags give no code to run; drop -dlto and the like"));
    }
    fs::write(&request.cubin, cubin).map_err(Halt::cannot("write a cubin"))?;
    let symbols = expressions.iter().map(|expression| program.symbol(expression)).collect::<Result<Vec<_>, _>>()?;
    let ptx = text(program.output(sys::nvrtcGetPTXSize, sys::nvrtcGetPTX).unwrap_or_default());
    Ok(Translation::new(symbols, log, &ptx))
}

/// The log from its first error on, since warnings would crowd that out.
fn cause(log: &str, request: &CompileRequest, result: nvrtcResult) -> String {
    let is_error =
        |line: &&str| ["error:", "error :", "error   :", "error #", "fatal"].iter().any(|word| line.contains(word));
    let lines: Vec<&str> = log.lines().filter(|line| !line.starts_with("ptxas info")).collect();
    let errors = lines[lines.iter().position(is_error).unwrap_or(0)..].join("\n");
    if errors.starts_with("__nv_name_map") {
        format!("{} does not define {}: {errors}", request.name, request.expressions.join(" and "))
    } else if lines.iter().any(is_error) {
        errors.trim_end().to_owned()
    } else {
        format!("NVRTC failed with {result:?}\n{errors}").trim_end().to_owned()
    }
}

fn c_strings(texts: &[impl AsRef<str>]) -> Result<Vec<CString>, Halt> {
    texts.iter().map(|text| c_string(text.as_ref())).collect()
}

fn pointers(texts: &[CString]) -> Vec<*const c_char> {
    texts.iter().map(|text| text.as_ptr()).collect()
}

/// A log has a zero after each of its parts.
fn text(bytes: Vec<u8>) -> String {
    String::from_utf8_lossy(&bytes).replace('\0', "")
}

/// A valid handle. The process compiles one program and is killed, so it is never destroyed.
struct NvrtcProgram(nvrtcProgram);

impl NvrtcProgram {
    fn new(source: Vec<u8>, name: &str) -> Result<Self, Halt> {
        let (source, name) = (c_string(source)?, c_string(name)?);
        // A task's own header of such a name comes first.
        let beside = std::path::Path::new(name.to_str().unwrap_or_default()).with_file_name("");
        let names: Vec<&str> = STANDARD_HEADERS.split_whitespace().filter(|name| !beside.join(name).exists()).collect();
        let (names, header) = (c_strings(&names)?, c_string(include_str!("../standard.h"))?);
        let (name_list, headers) = (pointers(&names), vec![header.as_ptr(); names.len()]);
        let (mut program, count) = (ptr::null_mut(), names.len() as c_int);
        // SAFETY: every string ends in a zero and outlives the call, which copies it, and both lists have `count` items.
        let result = unsafe {
            sys::nvrtcCreateProgram(
                &mut program,
                source.as_ptr(),
                name.as_ptr(),
                count,
                headers.as_ptr(),
                name_list.as_ptr(),
            )
        };
        check("nvrtcCreateProgram", result).map(|()| Self(program))
    }

    fn add_expression(&self, expression: &CStr) -> Result<(), Halt> {
        // SAFETY: the handle is valid and the string ends in a zero.
        check("nvrtcAddNameExpression", unsafe { sys::nvrtcAddNameExpression(self.0, expression.as_ptr()) })
    }

    fn compile(&self, options: &[CString]) -> nvrtcResult {
        let options = pointers(options);
        // SAFETY: the handle is valid, and the list holds that many strings, which end in zeroes.
        unsafe { sys::nvrtcCompileProgram(self.0, options.len() as c_int, options.as_ptr()) }
    }

    fn symbol(&self, expression: &CStr) -> Result<String, Halt> {
        let mut symbol = ptr::null();
        // SAFETY: the handle is valid, the string ends in a zero, and the last pointer is to a live local.
        check("nvrtcGetLoweredName", unsafe { sys::nvrtcGetLoweredName(self.0, expression.as_ptr(), &mut symbol) })?;
        // SAFETY: on success it is a string that lives as long as the program.
        Ok(unsafe { CStr::from_ptr(symbol) }.to_string_lossy().into_owned())
    }

    /// `size` and `get` are one of NVRTC's pairs of functions for one output.
    fn output(
        &self,
        size: unsafe fn(nvrtcProgram, *mut usize) -> nvrtcResult,
        get: unsafe fn(nvrtcProgram, *mut c_char) -> nvrtcResult,
    ) -> Result<Vec<u8>, Halt> {
        let mut length = 0;
        // SAFETY: the handle is valid and the pointer is to a live local.
        check("measuring NVRTC's output", unsafe { size(self.0, &mut length) })?;
        let mut bytes = vec![0_u8; length];
        if length > 0 {
            // SAFETY: the buffer has the size that NVRTC has just given, which counts a text's last zero.
            check("reading NVRTC's output", unsafe { get(self.0, bytes.as_mut_ptr().cast()) })?;
        }
        Ok(bytes)
    }
}
