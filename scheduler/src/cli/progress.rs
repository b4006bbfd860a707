//! A campaign's progress on standard error: a live table on a terminal, plain lines anywhere else.

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use console::Term;
use tunefleet_common::ids::TaskId;
use tunefleet_core::view::format::{count, time};
use tunefleet_core::view::{Status, TaskPhase, TaskStatus};

use super::output::{note, plain};
use super::tables;
use crate::report::folding::{self, Folded};

const REDRAW: Duration = Duration::from_millis(250);
const TOTAL_LINE: Duration = Duration::from_secs(10);
const EARLY_WARNINGS: usize = 5;
const BAR_CELLS: usize = 20;
/// The table's heading and the lines below it.
const FRAME_ROWS: usize = 5;
const ERASE_REST_OF_LINE: &str = "\x1b[K";
const ERASE_BELOW: &str = "\r\x1b[J";

/// The cursor rests at the table's top, so that it can be erased even after a resize has wrapped its lines.
static IS_TABLE_SHOWN: AtomicBool = AtomicBool::new(false);

/// Standard error, with the live table out of the way until it is next drawn.
pub(super) fn stderr_above_table() -> io::StderrLock<'static> {
    let mut stderr = io::stderr().lock();
    if IS_TABLE_SHOWN.swap(false, Ordering::Relaxed) {
        drop(stderr.write_all(ERASE_BELOW.as_bytes()));
    }
    stderr
}

pub(super) struct Progress {
    terminal: Option<Term>,
    shown_at: Instant,
    changes: Changes,
}

impl Progress {
    pub(super) fn new() -> Self {
        let is_capable = std::env::var_os("TERM").is_none_or(|name| name != "dumb");
        Self {
            terminal: Some(Term::stderr()).filter(|terminal| terminal.is_term() && is_capable),
            shown_at: Instant::now(),
            changes: Changes::new(),
        }
    }

    pub(super) fn is_due(&self) -> bool {
        self.shown_at.elapsed() >= REDRAW
    }

    pub(super) fn show(&mut self, status: &Status) {
        self.shown_at = Instant::now();
        for text in self.changes.notes(status, self.terminal.is_some()) {
            let _erased = stderr_above_table();
            note(&text);
        }
        let Some(terminal) = &self.terminal else { return };
        let lines = frame(status, terminal.size());
        let text: String = lines.iter().flat_map(|line| [line, ERASE_REST_OF_LINE, "\n"]).collect();
        let mut stderr = io::stderr().lock();
        IS_TABLE_SHOWN.store(true, Ordering::Relaxed);
        // A terminal that has gone away must not end the campaign.
        drop(stderr.write_all(format!("\r{text}{ERASE_BELOW}\x1b[{}A", lines.len()).as_bytes()));
    }
}

/// What has been said of a campaign, so that each change is said once.
pub(super) struct Changes {
    total_at: Instant,
    phases: HashMap<TaskId, TaskPhase>,
    obstacles: Vec<String>,
    started: Instant,
    /// The tasks' warnings that were shown.
    warned: HashSet<String>,
}

impl Changes {
    pub(super) fn new() -> Self {
        let now = Instant::now();
        Self { total_at: now, phases: HashMap::new(), obstacles: Vec::new(), started: now, warned: HashSet::new() }
    }

    /// The lines that are due. A live table leaves only warnings to say.
    pub(super) fn notes(&mut self, status: &Status, has_table: bool) -> Vec<String> {
        let mut notes = self.early_warnings(status);
        if !has_table {
            notes.extend(self.news(status));
        }
        notes
    }

    /// All warnings come at the end. A long run shows the first few sooner, so that a bad check can be mended.
    fn early_warnings(&mut self, status: &Status) -> Vec<String> {
        let mut notes = Vec::new();
        for task in status.tasks.iter().filter(|_| self.started.elapsed() >= TOTAL_LINE) {
            for warning in &task.warnings {
                if self.warned.len() < EARLY_WARNINGS && self.warned.insert(warning.clone()) {
                    notes.push(format!("warning: task `{}`: {warning}", task.name));
                }
            }
        }
        notes
    }

    /// Notes the tasks' states, and says whether the last of them has retired since it was last asked.
    fn have_just_retired(&mut self, tasks: &[&TaskStatus]) -> bool {
        let mut has_changed = false;
        for task in tasks {
            has_changed |= self.phases.insert(task.id, task.state).is_some_and(|was| was != task.state);
        }
        has_changed && tasks.iter().all(|task| task.state == TaskPhase::Retired)
    }

    fn news(&mut self, status: &Status) -> Vec<String> {
        let mut notes = Vec::new();
        let at = |time_ms: Option<f64>| time_ms.map_or(String::new(), |time_ms| format!(", at {}", time(time_ms)));
        for row in folding::fold(status, |_| false) {
            match row {
                Folded::Task(task) if self.have_just_retired(&[task]) => {
                    let trials = count(task.trials, "trial");
                    notes.push(format!("{}: {} after {trials}{}", task.name, tables::state(task), at(task.best_ms)));
                }
                Folded::Family(family, shapes) if self.have_just_retired(&shapes) => {
                    let (shapes, trials) = (count(family.shapes, "shape"), count(family.trials, "trial"));
                    notes.push(format!("{}: all {shapes} retired after {trials}{}", family.name, at(family.mean_ms)));
                }
                _ => {}
            }
        }
        for obstacle in status.obstacles.iter().filter(|obstacle| !self.obstacles.contains(obstacle)) {
            notes.push(format!("Waiting: {obstacle}"));
        }
        self.obstacles.clone_from(&status.obstacles);
        if self.total_at.elapsed() >= TOTAL_LINE {
            self.total_at = Instant::now();
            notes.push(format!("{}; {}", trials_and_time(status), tables::latency(status)));
        }
        notes
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        drop(stderr_above_table());
    }
}

/// The live display's lines: at least one, and otherwise within a terminal of these rows and columns.
pub(super) fn frame(status: &Status, (rows, columns): (u16, u16)) -> Vec<String> {
    let [rows, columns] = [rows, columns].map(|size| usize::from(size).saturating_sub(1));
    let obstacles = &status.obstacles[..status.obstacles.len().min(rows / 4)];
    let max_tasks = rows.saturating_sub(FRAME_ROWS + obstacles.len()).max(1);
    let table = tables::tasks(&folding::fold(status, |_| false), max_tasks, columns);
    let mut text = format!("{table}\n\n{} {}\n{}", bar(status), trials_and_time(status), tables::latency(status));
    obstacles.iter().for_each(|obstacle| text += &format!("\nWaiting: {}", tables::first_line(obstacle)));
    let text = plain(&text).replace('\t', " ");
    let hidden = text.lines().count().saturating_sub(rows.max(1));
    text.lines().skip(hidden).map(|line| console::truncate_str(line, columns, "…").into_owned()).collect()
}

/// How near the end is: the budget's spent part, or the retired tasks' where that is greater.
fn bar(status: &Status) -> String {
    let retired = status.tasks.iter().filter(|task| task.state == TaskPhase::Retired).count();
    let part = status.progress.unwrap_or(0.0).max(retired as f64 / status.tasks.len().max(1) as f64);
    let filled = ((part * BAR_CELLS as f64) as usize).min(BAR_CELLS);
    format!("{}{}", "█".repeat(filled), "░".repeat(BAR_CELLS - filled))
}

fn trials_and_time(status: &Status) -> String {
    let paused = if status.state == tunefleet_core::view::CampaignState::Paused { "paused; " } else { "" };
    format!("{paused}{}, {}", tables::trials(status), time(1e3 * status.wall_seconds))
}
