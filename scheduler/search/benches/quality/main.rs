//! Scores the search alone on recorded spaces, with no scheduler around it.
//!
//! Quality is the optimal time over the best true time among the trials so far, averaged over spaces and seeds.

mod replay;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::{Parser, ValueEnum};
use replay::{Conditions, RecordedSpace, SearchRun};
use tunefleet_search::{MAX_RELATIVES, Relative};

const QUALITY: f64 = 0.95;
const HISTORY_TRIALS: usize = 200;
/// Keeps the seeds of histories apart from those of the runs that learn from them.
const HISTORY_SEEDS: u64 = 1 << 32;
/// Each forecast is set against the gain of this many trials from then on.
const FORECAST_TRIALS: usize = 10;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum HistoryMode {
    /// Each space alone.
    None,
    /// After 200 trials on each other space in its folder.
    Earlier,
    /// The same, with every parameter's values in those histories turned back to front.
    Misleading,
    /// In step with the other spaces in its folder.
    Together,
}

#[derive(Parser)]
struct Options {
    /// Holds spaces/KERNEL/DEVICE.json.gz
    #[arg(long)]
    data: Option<PathBuf>,
    #[arg(long, value_enum, default_value_t = HistoryMode::None)]
    memory: HistoryMode,
    /// Score only the spaces whose KERNEL/DEVICE holds one of these
    #[arg(long, value_delimiter = ',')]
    only: Vec<String>,
    /// Leave these spaces out, as relatives too
    #[arg(long, value_delimiter = ',')]
    without: Vec<String>,
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..))]
    seeds: u64,
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u16).range(1..))]
    trials: u16,
    /// Write each forecast and the gain that followed to this CSV file, for bench/fit_forecast.py
    #[arg(long)]
    forecasts: Option<PathBuf>,
    #[command(flatten)]
    conditions: Conditions,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<(), Box<dyn Error>> {
    let options = Options::parse();
    let data = options.data.clone().or_else(|| std::env::var_os("TUNEFLEET_DATA").map(PathBuf::from));
    let data = data.ok_or("name the folder of recordings with --data or TUNEFLEET_DATA")?;
    let spaces = RecordedSpace::load_all(&data.join("spaces"), |name| !matches(name, &options.without))?;
    let is_scored = |space: &RecordedSpace| options.only.is_empty() || matches(&space.name, &options.only);
    if !spaces.iter().any(is_scored) {
        return Err("no space matches; check --data, --only and --without".into());
    }

    let start = Instant::now();
    let mut runs = Vec::new();
    for family in spaces.chunk_by(|a, b| a.family == b.family).filter(|family| family.iter().any(is_scored)) {
        runs.extend((1..=options.seeds).flat_map(|seed| tune(family, seed, &options)));
    }
    runs.retain(|run| is_scored(run.recorded));
    for space in spaces.iter().filter(|space| is_scored(space)) {
        report(&space.name, &runs.iter().filter(|run| run.recorded.name == space.name).collect::<Vec<_>>());
    }
    report("all", &runs.iter().collect::<Vec<_>>());
    report_forecasts(&runs);
    if let Some(path) = &options.forecasts {
        write_forecasts(&runs, path).map_err(|error| format!("{}: {error}", path.display()))?;
    }
    println!("{:.1} s", start.elapsed().as_secs_f64());
    Ok(())
}

fn matches(name: &str, parts: &[String]) -> bool {
    parts.iter().any(|part| name.contains(part))
}

fn tune<'a>(family: &'a [RecordedSpace], seed: u64, options: &Options) -> Vec<SearchRun<'a>> {
    let start = |seed| family.iter().map(|space| SearchRun::new(space, seed, options.conditions)).collect::<Vec<_>>();
    let relatives = |runs: &[SearchRun<'_>]| -> Vec<Relative> {
        (0..).zip(runs).map(|(key, run)| run.as_relative(key, options.memory == HistoryMode::Misleading)).collect()
    };
    let mut runs = start(seed);
    let mut known = match options.memory {
        HistoryMode::None => Vec::new(),
        HistoryMode::Together => relatives(&runs),
        HistoryMode::Earlier | HistoryMode::Misleading => {
            let mut earlier = start(HISTORY_SEEDS + seed);
            earlier.iter_mut().for_each(|run| (0..HISTORY_TRIALS).for_each(|_| run.step(&[])));
            relatives(&earlier)
        }
    };
    for _ in 0..options.trials {
        for (relative, run) in known.iter_mut().zip(&runs) {
            if options.memory == HistoryMode::Together && relative.is_outgrown_by(run.history.len()) {
                *relative = relative.renewed(run.history.clone());
            }
        }
        for (key, run) in (0..).zip(&mut runs) {
            let others = known.iter().filter(|relative| relative.key() != key).take(MAX_RELATIVES);
            run.step(&others.cloned().collect::<Vec<_>>());
        }
    }
    runs
}

fn report(name: &str, runs: &[&SearchRun<'_>]) {
    let mean_at = |trial: usize| runs.iter().map(|run| run.qualities[trial]).sum::<f64>() / runs.len() as f64;
    let curve: Vec<f64> = (0..runs[0].qualities.len()).map(mean_at).collect();
    let needed = curve.iter().position(|&quality| quality >= QUALITY);
    print!("{name:34} 95% in {:>5} trials;", needed.map_or("more".to_owned(), |trial| (trial + 1).to_string()));
    for trials in [10, 25, 50, 100].into_iter().filter(|&trials| trials < curve.len()).chain([curve.len()]) {
        print!("  {:.3} at {trials}", curve[trials - 1]);
    }
    println!(
        "; mean loss {:.3}",
        curve.iter().skip(curve.len() / 4).map(|quality| 1.0 - quality).sum::<f64>()
            / (curve.len() - curve.len() / 4) as f64
    );
}

/// Groups forecasts by size, and prints the gain for each trial that really followed.
fn report_forecasts(runs: &[SearchRun<'_>]) {
    let mut pairs: Vec<_> = runs.iter().flat_map(|run| outcomes(run)).map(|one| (one.forecast, one.gain)).collect();
    pairs.sort_by(|left, right| left.0.total_cmp(&right.0));
    println!("gain a trial, by eighths of the forecasts:");
    for group in pairs.chunks(pairs.len().div_ceil(8).max(1)) {
        let percent = |part: fn(&(f64, f64)) -> f64| 100.0 * group.iter().map(part).sum::<f64>() / group.len() as f64;
        println!("  expected {:.4}%, found {:.4}%", percent(|pair| pair.0), percent(|pair| pair.1));
    }
}

fn write_forecasts(runs: &[SearchRun<'_>], path: &Path) -> std::io::Result<()> {
    let mut text = "space,trials,forecast,gain\n".to_owned();
    for run in runs {
        for ForecastOutcome { trials, forecast, gain } in outcomes(run) {
            text += &format!("\"{}\",{trials},{forecast},{gain}\n", run.recorded.name.replace('"', "\"\""));
        }
    }
    std::fs::write(path, text)
}

/// A forecast, and what came of it.
struct ForecastOutcome {
    /// The trials that had been measured when it was made.
    trials: usize,
    forecast: f64,
    /// The fraction of the best time that the next [`FORECAST_TRIALS`] trials saved, divided by their number.
    gain: f64,
}

fn outcomes(run: &SearchRun<'_>) -> impl Iterator<Item = ForecastOutcome> {
    run.forecasts.iter().filter_map(|&(trials, forecast)| {
        let last = trials.checked_sub(1)?;
        let later = run.qualities.get(last + FORECAST_TRIALS).filter(|&&later| later > 0.0)?;
        Some(ForecastOutcome { trials, forecast, gain: (1.0 - run.qualities[last] / later) / FORECAST_TRIALS as f64 })
    })
}
