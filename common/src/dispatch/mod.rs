//! Dispatch files: for each family, a few configurations and a rule that maps any sizes to one of them.
//!
//! `docs/shapes.md` describes the format. A [`Picker`], the function from [`c_header()`] and the Python package's
//! `Dispatch` give the same answers.

mod c_header;
pub(crate) mod c_text;
mod layout;
mod picker;
mod sizes;

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

pub use c_header::c_header;
pub use c_text::macro_body;
pub use layout::line as json_line;
pub use picker::Picker;
pub use sizes::{ShapeKey, SizeType};

use crate::ids::DeviceClass;
use crate::value::Values;
use crate::{suggest, text};

const FORMAT: &str = "tunefleet-dispatch";
/// Raised whenever an older reader would give other answers for a newer file.
const VERSION: u64 = 1;
const MAX_FILE_BYTES: u64 = 64 << 20;

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct DispatchFile {
    pub campaign: String,
    pub device: DeviceClass,
    pub families: BTreeMap<String, FamilyTable>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct FamilyTable {
    /// Every size that a pick takes.
    pub sizes: BTreeMap<String, SizeType>,
    /// Those that had one value in tuning, which a pick may leave out.
    pub fixed_sizes: Values,
    /// Sizes that the requirements need, each with its expression. One may use those before it.
    pub derived_sizes: Vec<(String, String)>,
    pub configs: Vec<Choice>,
    /// The place in `configs` of the one to try after those of the rule's leaf.
    pub default: Option<usize>,
    pub rule: RuleNode,
    /// Tuned shapes whose answer is not the rule's.
    pub exact: Vec<ExactShape>,
    #[serde(default)]
    pub quality: Quality,
    #[serde(default)]
    pub notes: Vec<String>,
}

/// A configuration that can be picked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    pub values: Values,
    /// What the constraints ask of the sizes, given these values.
    pub requires: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "a rule must be a list of configurations' places, or have `if`, `then` and `else`")]
pub enum RuleNode {
    /// Places in the family's `configs`. The first whose requirements hold is picked.
    Leaf(Vec<usize>),
    Split {
        #[serde(rename = "if")]
        test: String,
        then: Box<RuleNode>,
        #[serde(rename = "else")]
        otherwise: Box<RuleNode>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ExactShape {
    /// As a pick is given them.
    pub sizes: Values,
    /// `None` where no configuration may be used.
    #[serde(deserialize_with = "Option::deserialize")]
    pub config: Option<usize>,
}

/// How good the picks are. A loss is the fraction by which their weighted time exceeds that of the shapes' own winners.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Quality {
    pub tuned_shapes: usize,
    /// The tuned shapes whose pick was measured on them.
    pub measured: usize,
    /// Those whose pick's time is the model's estimate.
    pub predicted: usize,
    /// Those with no valid result or no pick, which the losses leave out.
    pub unrated: usize,
    pub loss: f64,
    /// The greatest loss on one shape.
    pub worst_loss: f64,
    /// The loss to expect on shapes that were not tuned, by cross-validation. `None` with too few shapes.
    pub unseen_loss: Option<f64>,
}

impl DispatchFile {
    /// Reads a file and checks all of it. The error names the file.
    pub fn read(path: &Path) -> Result<Self, String> {
        let bytes = text::read_at_most(path, MAX_FILE_BYTES).map_err(|error| error.to_string());
        let file = bytes.and_then(|bytes| Self::parse(&text::decode(&bytes).map_err(|error| error.to_string())?));
        file.map_err(|problem| format!("{}: {problem}", path.display()))
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Heading {
            format: Option<String>,
            version: Option<u64>,
        }
        let damaged = |problem: String| format!("{problem}; write it with `tunefleet export --format dispatch`");
        let heading: Heading =
            serde_json::from_str(text).map_err(|error| damaged(format!("this is not a dispatch file: {error}")))?;
        match (heading.format.as_deref(), heading.version) {
            (Some(FORMAT), Some(VERSION)) => {}
            (Some(FORMAT), Some(later)) if later > VERSION => {
                return Err(format!(
                    "its version is {later}, and this release reads version {VERSION}; upgrade tunefleet"
                ));
            }
            _ => return Err(damaged("this is not a dispatch file".to_owned())),
        }
        let file: Self = serde_json::from_str(text).map_err(|error| damaged(format!("it is damaged: {error}")))?;
        for (name, table) in &file.families {
            Picker::new(table).map_err(|problem| damaged(format!("family `{name}` is damaged: {problem}")))?;
        }
        Ok(file)
    }

    /// The family that is named, or else the only one.
    pub fn family(&self, name: Option<&str>) -> Result<(&str, &FamilyTable), String> {
        let names: Vec<&str> = self.families.keys().map(String::as_str).collect();
        let name = match (name, names.as_slice()) {
            (Some(name), _) | (None, &[name]) => name,
            (None, _) => return Err(format!("name a family with --family, one of: {}", names.join(", "))),
        };
        let advice = || suggest::advice(name, &names).unwrap_or_else(|| "the file has none".to_owned());
        let found = self.families.get_key_value(name).map(|(name, table)| (name.as_str(), table));
        found.ok_or_else(|| format!("there is no family `{name}`; {}", advice()))
    }
}
