//! Turns a T1 tuning input, as Kernel Tuner, KTT or BAT writes it, into the text of a campaign file.

mod argument;
mod draft;
mod json;
mod launch;
mod settings;
mod space;

use std::path::Path;

use self::draft::{Draft, list, quoted};
use self::json::{JsonObject, Refusal};
use self::space::Tunables;
use crate::recording::Recording;
use crate::{limits, text};

const CUDA_LANGUAGES: [&str; 4] = ["cuda", "cupy", "nvcuda", "pycuda"];

/// The campaign file made from a T1 input. Its comments repeat the obstacles and the notes.
#[derive(Clone, Debug, PartialEq)]
pub struct Imported {
    pub campaign: String,
    /// The reasons why the campaign cannot run yet. While there are any, its task has no `backend`.
    pub obstacles: Vec<String>,
    /// What was changed or left out.
    pub notes: Vec<String>,
}

/// Converts the T1 file at `path`. An error names the file and the place in it.
pub fn import(path: &Path) -> Result<Imported, String> {
    let refuse = |why: &dyn std::fmt::Display| format!("cannot import {}: {why}", path.display());
    let bytes = text::read_at_most(path, limits::T1_FILE_BYTES).map_err(|error| refuse(&error))?;
    let text = text::decode(&bytes).map_err(|error| refuse(&error))?;
    convert(&text, path).map_err(|why| refuse(&draft::one_line(&why)))
}

fn convert(text: &str, path: &Path) -> Result<Imported, Refusal> {
    let holds_results = || "it holds results, not a T1 input; name it in a task's `history` or `recording`".to_owned();
    if Recording::is_bat_table(text) {
        return Err(holds_results());
    }
    let mut top = JsonObject::parse(text)?;
    if ["cache", "results"].iter().any(|key| top.take_even_if_empty(key).is_some()) {
        return Err(holds_results());
    }
    if top.has("function_specification") {
        return Err(
            "`function_specification` is from a draft of BAT's format that lists several kernels; write a T1 file \
                    for each, with a `ConfigurationSpace` and a `KernelSpecification`"
                .to_owned(),
        );
    }
    let mut draft = Draft::default();
    let space = top.required("ConfigurationSpace")?.object()?;
    let mut kernel = top.required("KernelSpecification")?.object()?;
    let function = kernel.required("KernelName")?.text()?;
    // Only Kernel Tuner has `ProblemSize`, and it ignores `BenchmarkConfig`.
    let is_kernel_tuners = kernel.has("ProblemSize");
    let constants = if is_kernel_tuners { None } else { top.take("BenchmarkConfig") };
    let tunables = Tunables::read(space, constants, &mut draft)?;
    settings::read(&mut top, tunables.size, &mut draft)?;

    let language = kernel.required("Language")?.text()?;
    let is_cuda = CUDA_LANGUAGES.iter().any(|known| language.eq_ignore_ascii_case(known));
    if !is_cuda {
        draft.obstacle(format!(
            "The kernel is in {language}, which tunefleet cannot compile. Port it to CUDA, or time it with a program \
             of your own under the `command` backend."
        ));
    }
    source(&mut kernel, path, &mut draft)?;
    draft.set("kernel", quoted(&function));
    flags(&mut kernel, &mut draft)?;
    let problem_size = launch::read(&mut kernel, is_cuda, &tunables, &mut draft)?;
    argument::read_all(&mut kernel, problem_size.as_deref(), &tunables, &mut draft)?;

    if let Some(field) = kernel.take("SimulationInput") {
        // KTT adds the extension itself.
        let written = field.text()?;
        let file = Some(format!("{written}.json")).filter(|file| path.with_file_name(file).is_file());
        draft.note(format!(
            "SimulationInput `{}` is not used, so the kernel really runs. Give that file as `history` to guide the \
             search, or as the `recording` of a `replay` task.",
            file.unwrap_or(written)
        ));
    }
    if kernel.take("ReferenceArguments").is_some() {
        draft.note(
            "ReferenceArguments are left out. Outputs are checked against those of the first configuration measured; \
             `reference` and `tolerance` change that.",
        );
    }
    kernel.finish(&mut draft);
    top.finish(&mut draft);
    Ok(draft.finish(&path.file_name().unwrap_or_default().to_string_lossy(), &function))
}

fn source(kernel: &mut JsonObject, path: &Path, draft: &mut Draft) -> Result<(), Refusal> {
    let written = kernel.required("KernelFile")?.text()?.replace('\\', "/");
    // Kernel Tuner also looks one folder up.
    let found = [written.clone(), format!("../{written}")].into_iter().find(|file| path.with_file_name(file).is_file());
    if found.is_none() {
        draft.note(format!(
            "The kernel's file `{written}` is not beside the T1 file. Put it there, or change `source`."
        ));
    }
    draft.set("source", quoted(&found.unwrap_or(written)));
    Ok(())
}

fn flags(kernel: &mut JsonObject, draft: &mut Draft) -> Result<(), Refusal> {
    let mut words = Vec::new();
    for option in kernel.items("CompilerOptions") {
        words.extend(split_options(&option.text()?).into_iter().map(quoted));
    }
    if !words.is_empty() {
        draft.set("flags", list(words));
    }
    Ok(())
}

/// KTT joins the options with spaces, so one text may hold several. No shell ever sees them, so quotes stay, as those of
/// `-DNAME="a b"` must. Text with a quote that is never closed stays whole.
fn split_options(text: &str) -> Vec<&str> {
    let mut open_quote = None;
    let is_gap = |c: char| {
        match (open_quote, c) {
            (None, '"' | '\'') => open_quote = Some(c),
            (Some(quote), _) if quote == c => open_quote = None,
            _ => {}
        }
        open_quote.is_none() && c.is_whitespace()
    };
    let words = text.split(is_gap).filter(|word| !word.is_empty()).collect();
    if open_quote.is_none() { words } else { vec![text] }
}
