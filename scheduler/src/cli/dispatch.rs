//! The formats of `export` that describe families: `dispatch`, `c` and `vllm`.

use std::collections::{BTreeMap, BTreeSet};

use tunefleet_common::dispatch::{DispatchFile, FamilyTable};
use tunefleet_common::ids::DeviceClass;
use tunefleet_core::view::{FamilyList, FamilyResults, Selection};

use super::location::is_inherited;
use super::output::note;
use crate::access::CampaignAccess;
use crate::api::Query;
use crate::error::Error;
use crate::export::{dispatch, vllm};

/// Few enough to compile into a library. A judgement.
const DEFAULT_MAX_CONFIGS: u16 = 8;

#[derive(clap::Args)]
#[command(next_help_heading = "For the formats dispatch, c and vllm")]
pub(super) struct FamilyOptions {
    /// Only this family. The other formats take it too, as they do --task
    #[arg(long, env = "TUNEFLEET_FAMILY", value_name = "NAME")]
    family: Option<String>,
    /// The device class to export, where the families were tuned on several
    #[arg(long, env = "TUNEFLEET_DEVICE", value_name = "CLASS")]
    device: Option<String>,
    /// The most configurations for each family, the default included [default: 8]
    #[arg(long, env = "TUNEFLEET_MAX_CONFIGS", value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    max_configs: Option<u16>,
}

type Source<'a> = &'a (dyn CampaignAccess + 'static);

/// A dispatch file, and what it was made from.
pub(super) struct Chosen {
    pub(super) file: DispatchFile,
    pub(super) results: Vec<FamilyResults>,
    selections: BTreeMap<String, Selection>,
    /// Why some families are not in the file.
    missing: Vec<String>,
}

impl Chosen {
    /// Goes back to an earlier choice, with today's results, for each family where that leaves fewer picks unmeasured.
    pub(super) fn prefer_measured(&mut self, earlier: &Self) {
        for family in &self.results {
            let table = self.file.families.get_mut(&family.name);
            let Some((table, selection)) = table.zip(earlier.selections.get(&family.name)) else { continue };
            let limit = table.configs.len().max(earlier.file.families[&family.name].configs.len());
            let is_better = |measured: &FamilyTable| {
                measured.quality.predicted < table.quality.predicted && measured.configs.len() <= limit
            };
            if let Some(measured) = dispatch::table_from(family, selection).ok().filter(is_better) {
                *table = measured;
            }
        }
    }

    /// Says how good the picks are.
    pub(super) fn summarised(self, was_measured: bool) -> DispatchFile {
        self.file.families.iter().for_each(|(name, table)| note(&dispatch::summary(name, table, was_measured)));
        self.missing.iter().for_each(|why| note(&format!("warning: {why}")));
        self.file
    }
}

impl FamilyOptions {
    /// `--family`, if it is on the command line. A variable may have been set for another command.
    pub(super) fn given_family(&self) -> Option<&str> {
        self.family.as_deref().filter(|name| !is_inherited("TUNEFLEET_FAMILY", name))
    }

    /// One of the other flags that is on the command line.
    pub(super) fn first_given(&self) -> Option<&'static str> {
        let flags = [
            ("--device", "TUNEFLEET_DEVICE", self.device.clone()),
            ("--max-configs", "TUNEFLEET_MAX_CONFIGS", self.max_configs.map(|limit| limit.to_string())),
        ];
        let is_given = |variable, value: Option<String>| value.is_some_and(|value| !is_inherited(variable, value));
        flags.into_iter().find_map(|(flag, variable, value)| is_given(variable, value).then_some(flag))
    }

    /// The families of one device class. Replays belong to none, so they go with any.
    fn families(&self, access: Source<'_>, campaign: &str) -> Result<(DeviceClass, Vec<FamilyResults>), Error> {
        let query = Query::Families { campaign: campaign.to_owned(), family: self.family.clone() };
        let families = access.ask::<FamilyList>(&query)?.families;
        if families.is_empty() {
            return Err(Error::BadInput(format!(
                "campaign `{campaign}` has no family; give a task `shapes`, or several tasks `sizes` and one `group`"
            )));
        }
        let classes: BTreeSet<&DeviceClass> = families.iter().filter_map(|family| family.device.as_ref()).collect();
        let device = self.device_among(&classes)?;
        let has_own: BTreeSet<String> = families
            .iter()
            .filter(|family| family.device.as_ref() == Some(&device))
            .map(|family| family.name.clone())
            .collect();
        let is_wanted = |family: &FamilyResults| match &family.device {
            Some(class) if *class != DeviceClass::any() || has_own.contains(&family.name) => *class == device,
            _ => true,
        };
        let families = families.into_iter().filter(is_wanted).collect();
        Ok((device, families))
    }

    fn device_among(&self, classes: &BTreeSet<&DeviceClass>) -> Result<DeviceClass, Error> {
        let listed = classes.iter().map(|class| class.as_str()).collect::<Vec<_>>().join(", ");
        let mut real = classes.iter().copied().filter(|class| **class != DeviceClass::any());
        match (self.device.as_deref().map(DeviceClass::new), real.next(), real.next()) {
            (Some(named), ..) if classes.contains(&named) => Ok(named),
            (Some(named), ..) => {
                Err(Error::BadInput(format!("no family was tuned on `{named}`; the classes are: {listed}")))
            }
            (None, only, None) => Ok(only.cloned().unwrap_or_else(DeviceClass::any)),
            (None, ..) => Err(Error::BadInput(format!(
                "a file serves one device class, and there are several; export each with --device, one of: {listed}"
            ))),
        }
    }

    pub(super) fn choose(&self, access: Source<'_>, campaign: &str) -> Result<Chosen, Error> {
        let (device, results) = self.families(access, campaign)?;
        let (mut families, mut selections, mut missing) = (BTreeMap::new(), BTreeMap::new(), Vec::new());
        for family in &results {
            let table = dispatch::table(family, self.max_configs.unwrap_or(DEFAULT_MAX_CONFIGS).into());
            match table.map_err(|why| Error::Failed(format!("cannot write family `{}`: {why}", family.name)))? {
                Some((table, selection)) => {
                    families.insert(family.name.clone(), table);
                    selections.insert(family.name.clone(), selection);
                }
                None => missing.push(lacks_results(family)),
            }
        }
        if families.is_empty() {
            return Err(Error::Failed(missing.join("\n")));
        }
        Ok(Chosen {
            file: DispatchFile { campaign: campaign.to_owned(), device, families },
            results,
            selections,
            missing,
        })
    }

    /// Chooses the configurations, and says how good they are.
    pub(super) fn dispatch_file(&self, access: Source<'_>, campaign: &str) -> Result<DispatchFile, Error> {
        self.choose(access, campaign).map(|chosen| chosen.summarised(false))
    }

    pub(super) fn vllm_file(&self, access: Source<'_>, campaign: &str) -> Result<String, Error> {
        let (_, families) = self.families(access, campaign)?;
        let [family] = families.as_slice() else {
            let names: Vec<&str> = families.iter().map(|family| family.name.as_str()).collect();
            return Err(Error::BadInput(format!(
                "a vLLM file holds one family; choose with --family, one of: {}",
                names.join(", ")
            )));
        };
        let unsolved = family.shapes.iter().filter(|shape| family.winner_of(shape).is_none());
        let unsolved: Vec<&str> = unsolved.map(|shape| shape.task.as_str()).collect();
        if unsolved.len() == family.shapes.len() {
            return Err(Error::Failed(lacks_results(family)));
        }
        let text = vllm::render(family).map_err(|why| {
            Error::BadInput(format!(
                "a vLLM file maps one integer size to configurations, which does not fit family `{}`: {why}. \
                 Tune a family for each file, or use --format dispatch",
                family.name
            ))
        })?;
        if !unsolved.is_empty() {
            note(&format!("warning: no valid result for {}", dispatch::some_of(&unsolved)));
        }
        dispatch::notes_on_members(family).iter().for_each(|text| note(&format!("warning: {text}")));
        Ok(text)
    }
}

fn lacks_results(family: &FamilyResults) -> String {
    match family.left_out.first().filter(|_| family.shapes.is_empty()) {
        Some(first) => {
            format!("family `{}` has no task that a rule can serve: in `{}`, {}", family.name, first.task, first.why)
        }
        None => format!("family `{}` has no valid result", family.name),
    }
}

#[cfg(test)]
mod tests {
    use tunefleet_common::value::Value;

    use super::*;
    use crate::export::dispatch::samples::{family, selection};

    fn choice_of(b: i64) -> Chosen {
        let families = BTreeMap::from([("f".to_owned(), dispatch::table_from(&family(), &selection(&[b])).unwrap())]);
        Chosen {
            file: DispatchFile { campaign: "c".to_owned(), device: DeviceClass::any(), families },
            results: vec![family()],
            selections: BTreeMap::from([("f".to_owned(), selection(&[b]))]),
            missing: Vec::new(),
        }
    }

    #[test]
    fn the_last_pass_keeps_the_choice_that_was_measured() {
        for (newer, earlier) in [(2, 1), (1, 2)] {
            let mut chosen = choice_of(newer);
            chosen.prefer_measured(&choice_of(earlier));
            let table = &chosen.file.families["f"];
            assert_eq!((&table.configs[0].values["B"], table.quality.predicted), (&Value::Int(1), 0));
        }
    }
}
