//! How a task's configurations are measured.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ArgumentChecks, CudaJob};
use crate::ids::FileHash;
use crate::value::{Value, Values};

/// What measures a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum BackendKind {
    C,
    Cuda,
    Command,
    Replay,
}

impl BackendKind {
    pub const ALL: [Self; 4] = [Self::C, Self::Cuda, Self::Command, Self::Replay];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::C => "c",
            Self::Cuda => "cuda",
            Self::Command => "command",
            Self::Replay => "replay",
        }
    }
}

impl fmt::Display for BackendKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// What a measurer runs for each configuration, by backend.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[allow(clippy::large_enum_variant, reason = "a task has one, behind an `Arc`, and `C(Kernel)` is released")]
pub enum Job {
    C(Kernel),
    Cuda(Box<CudaJob>),
    Command(CommandJob),
    Replay(ReplayJob),
}

impl Job {
    pub fn backend(&self) -> BackendKind {
        match self {
            Self::C(_) => BackendKind::C,
            Self::Cuda(_) => BackendKind::Cuda,
            Self::Command(_) => BackendKind::Command,
            Self::Replay(_) => BackendKind::Replay,
        }
    }

    /// The stored files that a measurer needs.
    pub fn file_hashes(&self) -> Vec<FileHash> {
        match self {
            Self::C(kernel) => kernel.file_hashes(),
            Self::Cuda(job) => job.kernel.file_hashes(),
            Self::Command(job) => job.files.values().chain(job.inputs.values()).copied().collect(),
            Self::Replay(replay) => vec![replay.recording],
        }
    }

    /// One hash of all those files' contents.
    pub fn source_hash(&self) -> FileHash {
        let mut hashes: Vec<String> = self.file_hashes().iter().map(FileHash::to_string).collect();
        hashes.sort_unstable();
        FileHash::of(hashes.concat().as_bytes())
    }

    /// Whether outputs are checked against those of a baseline configuration, for want of a reference kernel.
    pub fn needs_baseline(&self) -> bool {
        self.kernel().is_some_and(|kernel| kernel.reference.is_none() && !kernel.expects_every_output())
    }

    /// How deeply finals check the outputs. A winner that was confirmed at a lower level must pass them again.
    ///
    /// 0 is one checked call, or the program's own check; 1 adds further inputs and many calls; 2 adds compute-sanitizer.
    pub fn check_level(&self) -> u8 {
        match self {
            Self::Command(_) | Self::Replay(_) => 0,
            Self::Cuda(job) if job.sanitize => 2,
            Self::C(_) | Self::Cuda(_) => 1,
        }
    }

    /// Whether it is a command with no compile stage, which compiles one configuration at a time while it holds the device.
    pub fn compiles_on_device(&self) -> bool {
        matches!(self, Self::Command(job) if !job.compile_stage)
    }

    /// The function that it compiles, where it compiles one.
    pub fn kernel(&self) -> Option<&Kernel> {
        match self {
            Self::C(kernel) => Some(kernel),
            Self::Cuda(job) => Some(&job.kernel),
            Self::Command(_) | Self::Replay(_) => None,
        }
    }
}

/// Files by their path in a scratch folder: relative, with `/` between names and no `..`.
pub type FileSet = BTreeMap<String, FileHash>;

/// A trial that passes one of these limits ends as a `timeout`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Timeouts {
    pub compile_seconds: f64,
    /// The limit on one call of a kernel, or one run of a command.
    pub run_seconds: f64,
}

impl Timeouts {
    /// The default for compiling a kernel.
    pub const KERNEL_COMPILE_SECONDS: f64 = 60.0;
    /// The default under nvcc. A file with CUTLASS takes it 40 s on an idle machine, and several compile at once.
    pub const NVCC_COMPILE_SECONDS: f64 = 300.0;
    /// The default for a persistent command, whose first request may wait for a framework to be imported.
    pub const PERSISTENT_COMPILE_SECONDS: f64 = 300.0;
}

/// A function to compile, check and time. Parameters and sizes reach it as macros.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Kernel {
    /// The sources, the local headers that they include, and input data.
    pub files: FileSet,
    /// A path in `files`. Its extension picks the language.
    pub source: String,
    pub function: String,
    /// Passed after the backend's own flags. The compiler runs in the folder that holds `files`.
    pub flags: Vec<String>,
    pub arguments: Vec<Argument>,
    pub reference: Option<Reference>,
    pub tolerance: Tolerance,
    pub timeouts: Timeouts,
    /// The sizes and parameters that are not defined for the source, which uses their names for something else.
    /// They may still be template arguments in `function`.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub no_macros: BTreeSet<String>,
    /// For a `c` task whose reference shares the kernel's source: the configuration that the reference is compiled
    /// under. A `cuda` task keeps it with the reference's launch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reference_values: Option<Values>,
    /// For the arguments that have a range, a tolerance or an expected content of their own, in their order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub argument_checks: Vec<ArgumentChecks>,
}

impl Kernel {
    /// The stored files that fill its buffers, or hold their expected content.
    pub fn input_files(&self) -> impl Iterator<Item = FileHash> {
        let fills = self.arguments.iter().filter_map(|argument| match argument.content {
            Content::Buffer { fill: Fill::File { hash, .. }, .. } => Some(hash),
            _ => None,
        });
        fills.chain(self.argument_checks.iter().filter_map(|checks| Some(checks.expected?.hash)))
    }

    fn file_hashes(&self) -> Vec<FileHash> {
        self.files.values().copied().chain(self.input_files()).collect()
    }
}

/// A function with the kernel's arguments whose output is right. It sees the sizes, and the default configuration's
/// parameters too, except in a `c` task where it has a source of its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reference {
    /// A path in the kernel's `files`.
    pub source: String,
    pub function: String,
}

/// A float is right when |got - wanted| <= absolute + relative * |wanted|. `None` suits the element type.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Tolerance {
    pub relative: Option<f64>,
    pub absolute: Option<f64>,
}

/// One argument of a kernel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Argument {
    pub name: String,
    pub element: ElementType,
    pub content: Content,
}

/// What is passed for an argument.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    /// Passed by value. A number that fits the element type.
    Scalar(Value),
    /// Passed as a pointer to `length` elements.
    Buffer { length: u64, fill: Fill, access: Access },
}

/// A buffer's content before the call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Fill {
    /// Uniform from `low` up to, but not including, `high`. The same on every machine.
    Random {
        seed: u64,
        low: f64,
        high: f64,
    },
    Constant(f64),
    /// The bytes of a stored file, from `offset` to its end.
    File {
        hash: FileHash,
        offset: u64,
    },
}

/// What a kernel does with a buffer. Those that it writes are its outputs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Access {
    #[default]
    Read,
    Write,
    ReadWrite,
    /// A workspace. Its bounds are guarded, and its content is never compared.
    Scratch,
}

impl Access {
    /// Whether the buffer's content is compared with the reference's.
    pub fn is_output(self) -> bool {
        matches!(self, Self::Write | Self::ReadWrite)
    }
}

impl Argument {
    /// Whether each call must find the buffer as the first did: one that is updated in place, or a workspace that was
    /// given a content, such as counters that start at zero.
    pub fn is_restored_between_calls(&self) -> bool {
        match &self.content {
            Content::Buffer { access: Access::Scratch, fill, .. } => !matches!(fill, Fill::Random { .. }),
            Content::Buffer { access, .. } => *access == Access::ReadWrite,
            Content::Scalar(_) => false,
        }
    }
}

/// The type of a scalar, or of a buffer's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ElementType {
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    Bf16,
    F32,
    F64,
}

impl ElementType {
    pub const ALL: [Self; 12] = [
        Self::I8,
        Self::I16,
        Self::I32,
        Self::I64,
        Self::U8,
        Self::U16,
        Self::U32,
        Self::U64,
        Self::F16,
        Self::Bf16,
        Self::F32,
        Self::F64,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::I8 => "i8",
            Self::I16 => "i16",
            Self::I32 => "i32",
            Self::I64 => "i64",
            Self::U8 => "u8",
            Self::U16 => "u16",
            Self::U32 => "u32",
            Self::U64 => "u64",
            Self::F16 => "f16",
            Self::Bf16 => "bf16",
            Self::F32 => "f32",
            Self::F64 => "f64",
        }
    }

    pub fn bytes(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::Bf16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16 | Self::F32 | Self::F64)
    }
}

/// A program whose last line of output is a time in milliseconds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CommandJob {
    /// The program and its arguments, in which `{NAME}` stands for a parameter or a size. Other braces stay.
    pub command: Vec<String>,
    /// Copied to the folder where it runs.
    pub files: FileSet,
    pub timeouts: Timeouts,
    /// One process answers for every configuration, in JSON lines. `{NAME}` then stands only for a size.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub persistent: bool,
    /// Further processes of a persistent command, which see no GPU, compile each configuration before it is measured.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub compile_stage: bool,
    /// A persistent command's files for this task alone. Each request names their folder, so tasks that differ in them
    /// still share a process.
    #[serde(default, skip_serializing_if = "FileSet::is_empty")]
    pub inputs: FileSet,
}

/// Answers from a recording.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ReplayJob {
    pub recording: FileHash,
    /// 0 answers at once; 1 waits the recorded compile time and each launch.
    pub pace: f64,
}
