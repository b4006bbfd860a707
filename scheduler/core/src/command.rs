//! What an operator can ask for.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tunefleet_common::spec::{CampaignSpec, ClientAnswer};
use tunefleet_common::value::Values;

/// A change to one campaign or, for `Void`, to all of them. Repeating one is harmless. A `task` is a name, an alias or an id.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    /// Creates the campaign or amends it. The spec must be valid.
    Submit(Arc<CampaignSpec>),
    /// As `Submit`, but refused where a campaign of that name has not ended and shares no task with the spec. That one is
    /// most likely another user's.
    SubmitUnlessTaken(Arc<CampaignSpec>),
    Pause {
        campaign: String,
    },
    /// Continues a paused or cancelled campaign.
    Resume {
        campaign: String,
    },
    Cancel {
        campaign: String,
    },
    Retire {
        campaign: String,
        task: String,
    },
    Revive {
        campaign: String,
        task: String,
    },
    Delete {
        campaign: String,
    },
    /// Keeps the sound part of a damaged campaign. The driver does that, and then calls
    /// [`Scheduler::restore`](crate::Scheduler::restore). For a campaign that is not damaged it changes nothing.
    Repair {
        campaign: String,
    },
    /// Candidates from the client that owns the task's search. Their files must be stored.
    Answer {
        campaign: String,
        task: String,
        answer: ClientAnswer,
    },
    /// Measures these configurations on each of the family's tasks that has a winner and allows them, side by side with
    /// that winner. A finished campaign runs until they are in. They are remeasurements, not trials.
    Measure {
        campaign: String,
        family: String,
        configs: Vec<Values>,
    },
    /// Voids every result that this machine has given so far.
    Void {
        host: String,
    },
}

impl Command {
    /// Creates or amends a campaign. Only with `replace` may it take the place of an unrelated one that has not ended.
    pub fn submit(spec: Arc<CampaignSpec>, replace: bool) -> Self {
        if replace { Self::Submit(spec) } else { Self::SubmitUnlessTaken(spec) }
    }

    /// Empty for a command to all campaigns.
    pub fn campaign(&self) -> &str {
        match self {
            Self::Void { .. } => "",
            Self::Submit(spec) | Self::SubmitUnlessTaken(spec) => &spec.name,
            Self::Pause { campaign }
            | Self::Resume { campaign }
            | Self::Cancel { campaign }
            | Self::Retire { campaign, .. }
            | Self::Revive { campaign, .. }
            | Self::Answer { campaign, .. }
            | Self::Measure { campaign, .. }
            | Self::Repair { campaign }
            | Self::Delete { campaign } => campaign,
        }
    }
}

/// What a command did to its campaign.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CommandOutcome {
    Created,
    Changed,
    Unchanged,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum CommandError {
    /// No such campaign or task.
    #[error("{0}")]
    NotFound(String),
    /// The campaign or task is in no state for this.
    #[error("{0}")]
    Refused(String),
    /// The campaign is set aside, since its journal cannot be read.
    #[error("{0}")]
    Damaged(String),
}

impl CommandError {
    /// Says that no `kind` is called `name`, and which of `known` may be meant.
    pub fn unknown<'a>(kind: &str, name: &str, known: impl Iterator<Item = &'a str>) -> Self {
        const SHOWN: usize = 5;
        let mut known: Vec<&str> = known.collect();
        known.sort_by_cached_key(|known| strsim::levenshtein(known, name));
        let nearest: Vec<String> = known.iter().take(SHOWN).map(|known| format!("`{known}`")).collect();
        let hint = match known.len() {
            0 => "there are none yet".to_owned(),
            1 => format!("did you mean {}?", nearest[0]),
            _ => format!("did you mean one of {}?", nearest.join(", ")),
        };
        Self::NotFound(format!("there is no {kind} `{}`; {hint}", name.escape_debug()))
    }
}
