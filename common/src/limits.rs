//! The stated limits on campaigns. Input past one is refused; `docs/campaign.md` lists them for users.

pub const EXPRESSION_BYTES: usize = 16 * 1024;
/// How deeply operators and brackets may nest in one expression.
pub const EXPRESSION_DEPTH: usize = 100;
/// Operations in one evaluation; each item that is made or compared counts as one.
pub const EXPRESSION_STEPS: u64 = 2_000_000;
/// Items in a list, or bytes in a string, that an expression makes.
pub const LIST_ITEMS: usize = 100_000;

pub const PARAMETERS: usize = 256;
pub const VALUES_PER_PARAMETER: usize = 65_536;
/// Items in a value that is a list, such as `(2, 1, 1)`.
pub const VALUE_ITEMS: usize = 32;
pub const CONSTRAINTS: usize = 1024;
/// Rows of `configs` where they are the space, and where they are only tried first.
pub const CONFIGS: usize = 65_536;
pub const FIRST_CONFIGS: usize = 256;
/// A recording's entries, multiplied by its parameters.
pub const ENTRY_VALUES: usize = 100_000_000;
/// The most configurations in a space that is listed. A larger space is sampled.
pub const LISTED_CONFIGURATIONS: usize = 2_000_000;

pub const CAMPAIGN_FILE_BYTES: u64 = 32 << 20;
pub const CAMPAIGN_NAME_BYTES: usize = 64;
/// The length of the name of a task, model, group, parameter, size, function or argument.
pub const NAME_BYTES: usize = 200;
pub const TASKS: usize = 20_000;
pub const MODELS: usize = 1000;
pub const SIZES: usize = 256;
pub const ROUND_SIZE: u32 = 10_000;
/// The range of weights and shares, which keeps their sums and ratios finite.
pub const WEIGHTS: std::ops::RangeInclusive<f64> = 1e-12..=1e15;
/// The range of times that count, in milliseconds. It keeps their weighted sums, ratios and squares finite.
pub const TIMES_MS: std::ops::RangeInclusive<f64> = 1e-100..=1e100;
pub const PACE: f64 = 1000.0;
pub const TIMEOUT_SECONDS: f64 = 7.0 * 86_400.0;
pub const DURATION_SECONDS: f64 = 100.0 * 365.25 * 86_400.0;

/// Files in a task's `history`.
pub const HISTORIES: usize = 8;
/// The results kept from each `history` file, which bounds what a journal stores. A search models at most 256 of them.
pub const HISTORY_RESULTS: usize = 512;
/// The shapes of a family that get its `history`. The others learn from these.
pub const SHAPES_WITH_HISTORY: usize = 64;
pub const T1_FILE_BYTES: u64 = 4 << 20;

pub const ARGUMENTS: usize = 64;
/// The size of all of a kernel's buffers together.
pub const BUFFER_BYTES: u64 = 64 << 30;
/// Compiler flags, or the words of a command.
pub const WORDS: usize = 1024;
/// The length of one flag, one word of a command or one text value.
pub const WORD_BYTES: usize = 64 * 1024;

// As JSON. Together they keep a round below 16 MiB, the longest message that RabbitMQ 4 takes.
/// A task's flags or command, arguments, files' names and sizes.
pub const JOB_BYTES: usize = 4 << 20;
pub const CONFIGURATION_BYTES: usize = 512 << 10;
/// All of a round's configurations. A round that would hold more is made smaller.
pub const ROUND_BYTES: usize = 8 << 20;

pub const PATH_BYTES: usize = 1024;
pub const FILES_PER_TASK: usize = 4096;
/// The size of one source, header, data file or recording. Redis takes no longer value.
pub const FILE_BYTES: u64 = 512 << 20;
/// The size of all of a campaign's files together.
pub const TOTAL_FILE_BYTES: u64 = 4 << 30;
