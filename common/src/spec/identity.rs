//! A task's id: the hash of everything that decides its times.
//!
//! Stored campaigns and exported records depend on these bytes, so they never change. A new field is written
//! only when it differs from the behaviour that came before it.

use super::{
    Access, Argument, ArgumentChecks, Content, CudaCompiler, CudaJob, FileSet, Fill, InputRange, Job, Kernel, L2,
    Launch, SpaceSpec, TaskSpec,
};
use crate::expr;
use crate::ids::TaskId;
use crate::value::Value;

/// Labelled fields, each with its length, so that no two tasks have one form.
#[derive(Default)]
struct Form(Vec<u8>);

impl TaskSpec {
    /// The id that its content gives it.
    pub fn content_id(&self) -> TaskId {
        let mut form = Form::default();
        form.field("backend", self.job.backend().as_str());
        self.device.iter().for_each(|device| form.field("device", device.as_str()));
        for (name, size) in &self.sizes {
            form.field("size", name);
            form.value(size);
        }
        form.space(&self.space);
        // A recording's entries follow from its hash.
        if !matches!(*self.job, Job::Replay(_)) {
            for entry in self.space.entries.iter().flatten() {
                form.field("listed", entry.0.iter().flat_map(|position| position.to_le_bytes()).collect::<Vec<_>>());
            }
        }
        self.default
            .iter()
            .flat_map(|default| &default.0)
            .for_each(|position| form.field("default", position.to_le_bytes()));
        if self.client_search {
            form.field("search", "client");
        }
        match &*self.job {
            Job::C(kernel) => form.kernel(kernel),
            Job::Cuda(job) => form.cuda(job),
            Job::Command(job) => {
                job.command.iter().for_each(|word| form.field("word", word));
                form.files(&job.files_in_id(), &[]);
                if job.persistent {
                    form.field("persistent", []);
                }
                if job.compile_stage {
                    form.field("compile stage", []);
                }
                job.inputs.iter().for_each(|(path, hash)| form.field("input", format!("{hash} {path}")));
            }
            Job::Replay(replay) => form.field("recording", replay.recording.to_string()),
        }
        TaskId::of(&form.0)
    }
}

impl Form {
    fn field(&mut self, label: &str, content: impl AsRef<[u8]>) {
        for part in [label.as_bytes(), content.as_ref()] {
            self.0.extend((part.len() as u64).to_le_bytes());
            self.0.extend(part);
        }
    }

    fn value(&mut self, value: &Value) {
        match value {
            Value::Bool(flag) => self.field("bool", [u8::from(*flag)]),
            Value::Int(int) => self.field("int", int.to_le_bytes()),
            Value::Float(float) => self.field("float", float.to_le_bytes()),
            Value::Text(text) => self.field("text", text),
            Value::None => self.field("none", []),
            Value::List(items) => {
                self.field("list", (items.len() as u64).to_le_bytes());
                items.iter().for_each(|item| self.value(item));
            }
        }
    }

    fn space(&mut self, space: &SpaceSpec) {
        for parameter in &space.parameters {
            self.field("parameter", &parameter.name);
            parameter.values.iter().for_each(|value| self.value(value));
        }
        let mut constraints: Vec<String> = space.constraints.iter().map(|text| expr::evenly_spaced(text)).collect();
        constraints.sort_unstable();
        constraints.dedup();
        constraints.iter().for_each(|constraint| self.field("constraint", constraint));
    }

    fn files(&mut self, files: &FileSet, except: &[&String]) {
        for (path, hash) in files.iter().filter(|(path, _)| !except.contains(path)) {
            self.field("file", path);
            self.field("hash", hash.to_string());
        }
    }

    /// A source's folder decides what it includes and its extension the language. The rest of its name is free.
    fn source(&mut self, label: &str, path: &str, files: &FileSet) {
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
        self.field(label, folder);
        self.field("extension", name.rsplit_once('.').map_or("", |(_, extension)| extension));
        files.get(path).iter().for_each(|hash| self.field("hash", hash.to_string()));
    }

    fn kernel(&mut self, kernel: &Kernel) {
        let mut sources = vec![&kernel.source];
        self.source("source", &kernel.source, &kernel.files);
        self.field("function", &kernel.function);
        if let Some(reference) = &kernel.reference {
            self.field("reference", &reference.function);
            if reference.source != kernel.source {
                self.source("reference source", &reference.source, &kernel.files);
                sources.push(&reference.source);
            }
        }
        self.files(&kernel.files, &sources);
        kernel.flags.iter().for_each(|flag| self.field("flag", flag));
        kernel.arguments.iter().for_each(|argument| self.argument(argument));
        kernel.tolerance.relative.iter().for_each(|bound| self.field("relative tolerance", bound.to_le_bytes()));
        kernel.tolerance.absolute.iter().for_each(|bound| self.field("absolute tolerance", bound.to_le_bytes()));
        kernel.no_macros.iter().for_each(|name| self.field("no macro", name));
        kernel.argument_checks.iter().for_each(|checks| self.argument_checks(checks));
    }

    /// A range that the user gave is left out, because it was in no id of format version 1.
    fn argument_checks(&mut self, ArgumentChecks { position, range, tolerance, expected }: &ArgumentChecks) {
        if *range == InputRange::NonNegative {
            self.field("non-negative", position.to_string());
        }
        for (label, bound) in [("relative", tolerance.relative), ("absolute", tolerance.absolute)] {
            bound.iter().for_each(|bound| self.field(&format!("{label} tolerance of {position}"), bound.to_le_bytes()));
        }
        expected.iter().for_each(|file| self.field("expected", format!("{position} {} {}", file.hash, file.offset)));
    }

    fn cuda(&mut self, job: &CudaJob) {
        self.kernel(&job.kernel);
        self.launch(&job.launch);
        job.reference.iter().for_each(|reference| self.launch(&reference.launch));
        for (position, argument) in (0_u64..).zip(&job.kernel.arguments) {
            if job.constants.contains(&argument.name) {
                self.field("constant memory", &argument.name);
                self.field("position", position.to_le_bytes());
            }
        }
        if job.l2 == L2::Cold {
            self.field("l2", "cold");
        }
        if job.kernel_tuner_macros {
            self.field("macros", "kernel tuner");
        }
        if job.compiler == CudaCompiler::Nvcc {
            self.field("compiler", "nvcc");
        }
        for (position, text) in &job.tuned_scalars {
            self.field("tuned scalar", format!("{position} {}", expr::evenly_spaced(text)));
        }
        if job.is_launcher {
            self.field("launcher", "kernel");
        }
        if job.reference.as_ref().is_some_and(|reference| reference.is_launcher) {
            self.field("launcher", "reference");
        }
    }

    fn launch(&mut self, launch: &Launch) {
        launch.expressions().for_each(|(key, text)| self.field(key, expr::evenly_spaced(text)));
    }

    fn argument(&mut self, argument: &Argument) {
        self.field("argument", argument.element.as_str());
        let (length, fill, access) = match &argument.content {
            Content::Scalar(value) => return self.value(value),
            Content::Buffer { length, fill, access } => (length, fill, access),
        };
        let label = match access {
            Access::Read => "read",
            Access::Write => "write",
            Access::ReadWrite => "read-write",
            Access::Scratch => "scratch",
        };
        self.field(label, length.to_le_bytes());
        match fill {
            Fill::Constant(number) => self.field("constant", number.to_le_bytes()),
            Fill::File { hash, offset } => self.field("data", format!("{hash} {offset}")),
            Fill::Random { seed, low, high } => {
                self.field("random", [seed.to_le_bytes(), low.to_le_bytes(), high.to_le_bytes()].concat());
            }
        }
    }
}
