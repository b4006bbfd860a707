//! Which keys belong where, and advice for one that is misspelt or misplaced.

use crate::spec::BackendKind;
use crate::suggest;

/// A kind of table.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Section {
    Top,
    Budget,
    Stop,
    Policy,
    Model,
    /// With no backend given, the keys of every backend.
    Task(Option<BackendKind>),
    Argument(BackendKind),
    Reference(BackendKind),
    Tolerance,
    FillRange,
    Trace,
}

const EVERY_TASK: &str = "name backend weight target group flop device sizes default search history shapes configs";

fn backend_keys(backend: BackendKind) -> &'static str {
    match backend {
        BackendKind::C => {
            "parameters constraints source kernel arguments flags files reference tolerance timeout compile_timeout \
             no_macros"
        }
        BackendKind::Cuda => {
            "parameters constraints source kernel arguments flags files reference tolerance timeout compile_timeout \
             no_macros compiler sanitize launcher block grid problem_size grid_div shared_memory l2"
        }
        BackendKind::Command => {
            "parameters constraints command files timeout persistent compile_timeout compile_stage inputs"
        }
        BackendKind::Replay => "recording pace",
    }
}

/// What other tuners call our keys.
const SYNONYMS: [(&str, &str); 18] = [
    ("restrictions", "constraints"),
    ("conditions", "constraints"),
    ("tune_params", "parameters"),
    ("params", "parameters"),
    ("args", "arguments"),
    ("function", "kernel"),
    ("compiler_options", "flags"),
    ("dtype", "type"),
    ("size", "length"),
    ("rtol", "relative"),
    ("atol", "absolute"),
    ("strategy", "search"),
    ("grid_div_x", "grid_div"),
    ("grid_div_y", "grid_div"),
    ("smem_args", "shared_memory"),
    ("threads", "block"),
    ("cache", "l2"),
    ("answer", "expected"),
];

impl Section {
    pub(super) fn keys(self) -> Vec<&'static str> {
        let keys = match self {
            Self::Top => "name seed share budget stop policy models task",
            Self::Budget => "trials gpu_time wall_time",
            Self::Stop => "task_patience campaign_patience min_gain",
            Self::Policy => "allocator search round_size warm_start reuse objective",
            Self::Model => "target",
            Self::Task(backend) => {
                let chosen = BackendKind::ALL.into_iter().filter(|kind| backend.is_none_or(|backend| backend == *kind));
                return std::iter::once(EVERY_TASK)
                    .chain(chosen.map(backend_keys))
                    .flat_map(str::split_whitespace)
                    .collect();
            }
            Self::Argument(BackendKind::Cuda) => {
                "name type value length fill file seed access tolerance expected memory"
            }
            Self::Argument(_) => "name type value length fill file seed access tolerance expected",
            Self::Reference(BackendKind::Cuda) => {
                "source kernel launcher block grid problem_size grid_div shared_memory"
            }
            Self::Reference(_) => "source kernel",
            Self::Tolerance => "relative absolute",
            Self::FillRange => "low high",
            Self::Trace => "file columns weight",
        };
        keys.split_whitespace().collect()
    }

    pub(super) fn place(self) -> String {
        match self {
            Self::Top => "at the top of the file",
            Self::Budget => "in `[budget]`",
            Self::Stop => "in `[stop]`",
            Self::Policy => "in `[policy]`",
            Self::Model => "in `[models.NAME]`",
            Self::Task(Some(backend)) => return format!("in a `{backend}` task"),
            Self::Task(None) => "in a `[[task]]`",
            Self::Argument(_) => "in an argument",
            Self::Reference(_) => "in `reference`",
            Self::Tolerance => "in `tolerance`",
            Self::FillRange => "in `fill`",
            Self::Trace => "in `shapes`",
        }
        .to_owned()
    }

    /// For a key that is not among its own.
    pub(super) fn advice(self, key: &str) -> Option<String> {
        let own = self.keys();
        if let Some((_, ours)) = SYNONYMS.iter().find(|(theirs, ours)| *theirs == key && own.contains(ours)) {
            return Some(format!("did you mean `{ours}`?"));
        }
        let homes = |key: &str| {
            let tasks = BackendKind::ALL.map(|backend| Self::Task(Some(backend)));
            let tasks =
                if tasks.iter().all(|task| task.keys().contains(&key)) { &[Self::Task(None)][..] } else { &tasks };
            let all = [Self::Top, Self::Budget, Self::Stop, Self::Policy, Self::Model].iter().chain(tasks);
            let homes = all.filter(|section| section.keys().contains(&key)).map(|section| section.place());
            homes.collect::<Vec<_>>().join(" or ")
        };
        if !homes(key).is_empty() {
            return Some(format!("`{key}` belongs {}", homes(key)));
        }
        let elsewhere = [Self::Budget, Self::Stop, Self::Policy].into_iter().flat_map(Self::keys);
        match (suggest::closest(key, own.iter().copied()), suggest::closest(key, elsewhere)) {
            (None, Some(likely)) => Some(format!("did you mean `{likely}`, which belongs {}?", homes(likely))),
            _ => suggest::advice(key, &own),
        }
    }
}
