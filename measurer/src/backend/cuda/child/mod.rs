//! The child's side: the only code that calls NVRTC, the driver and launchers. It is killed when done with.

mod arguments;
mod comparer;
mod context;
mod driver;
mod errors;
mod launcher;
mod nvrtc;
mod survey;
mod timer;

use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process::ExitCode;

use serde::Serialize;
use serde_json::Value as Json;

use self::context::GpuContext;
use super::protocol::{ChildRequest, GpuRequest};
use crate::halt::Halt;

/// Answers requests on the socket that is its standard input. The other streams are the kernel's to print to.
pub(super) fn serve() -> ExitCode {
    let serve = || -> io::Result<()> {
        let channel = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
        let mut context = None;
        for line in BufReader::new(&channel).lines() {
            let answer = answer(serde_json::from_str(&line?)?, &mut context);
            (&channel).write_all((serde_json::to_string(&answer)? + "\n").as_bytes())?;
        }
        Ok(())
    };
    serve().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn answer(request: ChildRequest, context: &mut Option<GpuContext>) -> Result<Json, Halt> {
    let request = match request {
        ChildRequest::CudaDriver => return json(survey::driver()?),
        ChildRequest::Nvrtc => return json(nvrtc::version()?),
        ChildRequest::Compile(compilation) => return json(nvrtc::compile(&compilation)?),
        ChildRequest::Open { uuid, support } => {
            *context = Some(GpuContext::open(&uuid, &support)?);
            return json(());
        }
        ChildRequest::Gpu(request) => request,
    };
    let context = context.as_mut().ok_or_else(|| out_of_turn("a context"))?;
    match request {
        GpuRequest::WarmUp { milliseconds } => json(context.timer.warm_up(milliseconds)?),
        GpuRequest::Synchronize => json(driver::synchronize()?),
        GpuRequest::Stage { task, spec, inputs } => json(context.stage(task, spec, &inputs)?),
        GpuRequest::Load { image, unload } => json(context.load(image, &unload)?),
        GpuRequest::Run { image, plan } => json(context.run(image, plan)?),
        GpuRequest::Accept { reference, has_run } => json(context.arguments()?.accept(reference, has_run)?),
        GpuRequest::SaveOutputs(path) => json(context.arguments()?.save_outputs(&path)?),
        GpuRequest::Restore => json(context.arguments()?.restore_from_host()?),
        GpuRequest::ResetOutputs => json(context.reset_outputs()?),
        GpuRequest::Step { image, step } => json(context.step(image, step)?),
        GpuRequest::Status(probe) => json(context.arguments()?.verifier.borrow().status(probe)),
        GpuRequest::Warnings => json(context.arguments()?.verifier.borrow().warnings()),
        GpuRequest::Check => json(context.arguments()?.check(&context.comparer)?),
    }
}

fn json(answer: impl Serialize) -> Result<Json, Halt> {
    serde_json::to_value(answer).map_err(Halt::cannot("write an answer"))
}

fn out_of_turn(missing: &str) -> Halt {
    Halt::Sick(format!("the GPU was given work without {missing}; this is a bug"))
}

fn c_string(text: impl Into<Vec<u8>>) -> Result<std::ffi::CString, Halt> {
    std::ffi::CString::new(text).map_err(|_| {
        Halt::failed(tunefleet_common::outcome::Outcome::CompileError, "the source or a name holds a zero byte")
    })
}
