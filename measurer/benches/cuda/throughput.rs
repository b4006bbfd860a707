//! A discrete-event model of one GPU slot, with the product's own repeat rules and number of rounds at once.
//!
//! As in `worker::slot`, `pipeline` and `rounds`: a round's candidates wait in turn for a core; the GPU takes each as
//! soon as it is compiled; and a new round starts only when the last candidate of an earlier one is measured.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use tunefleet_common::recording::Entry;
use tunefleet_measurer::worker::GPU_ROUNDS_AT_ONCE;

use crate::gpu_time::Launches;
use crate::spot_checks::SpotCheckSchedule;

const CORES: usize = 16;
/// The smallest rounds that the scheduler makes, which idle the cores most.
const ROUND_TRIALS: usize = CORES;
/// Allowances that only we are charged: for starting a compiler's process, and for loading and checking a kernel.
const COMPILER_START_MS: f64 = 100.0;
const CHECK_MS: f64 = 5.0;
/// A spot check of an older trial than this compiles it again.
const CACHED_CUBINS: usize = 128;

/// Our trials an hour, over those of compiling each configuration and then launching it seven times.
pub(crate) fn gain(order: &[&Entry]) -> f64 {
    let in_turn_ms = |entry: &&Entry| {
        let launching_ms = Launches::of(entry).map_or(0.0, |mut launches| {
            launches.plain();
            launches.spent_ms
        });
        1e3 * entry.compile_seconds + launching_ms
    };
    order.iter().map(in_turn_ms).sum::<f64>() / (pipelined_us(order) as f64 / 1e3)
}

struct ModelledRound<'a> {
    entries: Vec<&'a Entry>,
    is_spot_check: bool,
    unmeasured: usize,
}

fn pipelined_us(order: &[&Entry]) -> u64 {
    let microseconds = |ms: f64| (1e3 * ms) as u64;
    // The first round holds only the default, and no other starts until it has run.
    let mut waiting = std::iter::once(&order[..1]).chain(order[1..].chunks(ROUND_TRIALS)).peekable();
    let (mut rounds, mut timed) = (Vec::<ModelledRound<'_>>::new(), Vec::<(f64, &Entry)>::new());
    let mut spot_checks = SpotCheckSchedule::default();
    let mut cores_free_at = BinaryHeap::from(vec![Reverse(0); CORES]);
    let mut compiled = BinaryHeap::new();
    let (mut now, mut ended, mut best_ms) = (0, 0, None::<f64>);
    loop {
        let at_once = if ended == 0 { 1 } else { GPU_ROUNDS_AT_ONCE as usize };
        while waiting.peek().is_some() && rounds.len() - ended < at_once {
            let checked = spot_checks.take(timed.iter().map(|trial| trial.0));
            let entries = match checked {
                Some(position) => vec![timed[position].1],
                None => waiting.next().unwrap_or_default().to_vec(),
            };
            let is_cached = checked.is_some_and(|position| timed.len() - position <= CACHED_CUBINS);
            for (position, entry) in entries.iter().enumerate() {
                let free_at = cores_free_at.pop().map_or(now, |Reverse(free_at)| now.max(free_at));
                let compile_ms = if is_cached { 0.0 } else { 1e3 * entry.compile_seconds + COMPILER_START_MS };
                let ready_at = free_at + microseconds(compile_ms);
                cores_free_at.push(Reverse(ready_at));
                compiled.push(Reverse((ready_at, rounds.len(), position)));
            }
            rounds.push(ModelledRound { unmeasured: entries.len(), entries, is_spot_check: checked.is_some() });
        }
        let Some(Reverse((ready_at, round, position))) = compiled.pop() else { return now };
        now = now.max(ready_at);
        let round = &mut rounds[round];
        let entry = round.entries[position];
        if let Some(mut launches) = Launches::of(entry) {
            let time_ms = launches.trial(best_ms.filter(|_| !round.is_spot_check));
            if !round.is_spot_check {
                best_ms = Some(best_ms.map_or(time_ms, |best| best.min(time_ms)));
                timed.push((time_ms, entry));
            }
            now += microseconds(launches.spent_ms + CHECK_MS);
        }
        round.unmeasured -= 1;
        ended += usize::from(round.unmeasured == 0);
    }
}
