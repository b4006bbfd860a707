//! Reads everything in a campaign file but the tasks.

use std::collections::BTreeMap;
use std::path::Path;

use super::document::{Item, Table};
use super::error::Read;
use super::keys::Section;
use crate::limits;
use crate::spec::{AllocatorKind, Budget, CampaignSpec, Model, Objective, Patience, Policy, SearchKind, StopRules};

/// The campaign with no tasks yet.
pub(super) fn read(top: Table<'_>, path: &Path) -> Read<CampaignSpec> {
    Ok(CampaignSpec {
        name: top.optional("name", Item::string)?.unwrap_or_else(|| name_after(path)),
        seed: top.optional("seed", Item::count)?.unwrap_or(0),
        share: top.optional("share", Item::number)?.unwrap_or(1.0),
        budget: top.optional("budget", budget)?.unwrap_or_default(),
        stop: top.optional("stop", stop)?.unwrap_or_default(),
        policy: top.optional("policy", policy)?.unwrap_or_default(),
        models: top.entries("models")?.into_iter().map(model).collect::<Read<BTreeMap<_, _>>>()?,
        tasks: Vec::new(),
        families: BTreeMap::new(),
    })
}

fn name_after(path: &Path) -> String {
    let mut name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    while name.len() > limits::CAMPAIGN_NAME_BYTES {
        name.pop();
    }
    name.trim().to_owned()
}

fn budget(item: Item<'_>) -> Read<Budget> {
    let table = item.table(Section::Budget)?;
    Ok(Budget {
        trials: table.optional("trials", Item::count)?,
        gpu_seconds: table.optional("gpu_time", Item::seconds)?,
        wall_seconds: table.optional("wall_time", Item::seconds)?,
    })
}

fn stop(item: Item<'_>) -> Read<StopRules> {
    let (table, default) = (item.table(Section::Stop)?, StopRules::default());
    Ok(StopRules {
        task_patience: table.optional("task_patience", patience)?.unwrap_or(default.task_patience),
        campaign_patience: table.optional("campaign_patience", patience)?.unwrap_or(default.campaign_patience),
        min_gain: table.optional("min_gain", Item::number)?.unwrap_or(default.min_gain),
    })
}

fn patience(item: Item<'_>) -> Read<Patience> {
    let word = item.choice(&[("auto", Patience::Auto), ("off", Patience::Off)]);
    word.or_else(|problem| {
        let choices = r#"write a number of trials without quotes, "auto" or "off""#;
        item.count().map(Patience::Trials).map_err(|_| problem.with_help(choices))
    })
}

fn policy(item: Item<'_>) -> Read<Policy> {
    const ALLOCATORS: [(&str, AllocatorKind); 3] = [
        ("auto", AllocatorKind::Auto),
        ("gradient", AllocatorKind::Gradient),
        ("round-robin", AllocatorKind::RoundRobin),
    ];
    const SEARCHES: [(&str, SearchKind); 3] =
        [("auto", SearchKind::Auto), ("random", SearchKind::Random), ("exhaustive", SearchKind::Exhaustive)];
    const OBJECTIVES: [(&str, Objective); 3] =
        [("sum", Objective::Sum), ("geomean", Objective::Geomean), ("targets", Objective::Targets)];
    let (table, default) = (item.table(Section::Policy)?, Policy::default());
    let round_size =
        table.get("round_size").filter(|item| item.as_text() != Some("auto")).map(Item::count).transpose()?;
    let warm_start = table.optional("warm_start", Item::boolean)?.unwrap_or(default.warm_start);
    Ok(Policy {
        allocator: table.optional("allocator", |item| item.choice(&ALLOCATORS))?.unwrap_or(default.allocator),
        search: table.optional("search", |item| item.choice(&SEARCHES))?.unwrap_or(default.search),
        round_size: round_size.map(|size| size.try_into().unwrap_or(u32::MAX)),
        warm_start,
        reuse: table.optional("reuse", Item::boolean)?.unwrap_or(warm_start),
        objective: table.optional("objective", |item| item.choice(&OBJECTIVES))?.unwrap_or(default.objective),
    })
}

fn model(item: Item<'_>) -> Read<(String, Model)> {
    let target_ms = item.table(Section::Model)?.optional("target", Item::milliseconds)?;
    Ok((item.key.to_owned(), Model { target_ms }))
}
