//! The command line.

mod call_kernel;
mod check;
mod dispatch;
mod doctor;
mod explanation;
mod export;
mod import;
mod init;
mod inspect;
mod location;
mod logging;
mod measure;
mod measurer;
mod openapi;
mod operate;
mod output;
mod pick;
mod progress;
mod render_progress;
mod repair;
mod report;
mod schema;
mod serve;
mod service;
mod signals;
mod submit;
mod tables;
mod tune;
mod void;
mod what_if;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use tunefleet_core::Command;

use crate::error::Error;

/// Tunes the kernels of whole models, and gives each trial to the task where it cuts latency most.
#[derive(Parser)]
#[command(name = "tunefleet", version, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Write a commented starter campaign for a kernel or a command
    Init(init::Init),
    /// Print a campaign file for a T1 input of Kernel Tuner, KTT or BAT
    Import(import::Import),
    /// Print the JSON Schema of the campaign file, for editors
    Schema(schema::Schema),
    /// Validate a campaign file and count its configurations
    Check(check::Check),
    /// Report the compilers, driver, GPUs and Python packages here, and what to do about any that are missing
    Doctor(doctor::Doctor),
    /// Run or resume a campaign on this machine, with no servers
    Tune(tune::Tune),
    /// Run a scheduler with an HTTP API, on RabbitMQ and Redis or on a state folder
    Serve(serve::Serve),
    /// Print the OpenAPI document of a scheduler's HTTP API
    Openapi(openapi::Openapi),
    /// Measure rounds for a scheduler, through RabbitMQ
    Measurer(measurer::MeasurerCommand),
    /// Send a campaign to a scheduler, or amend one that it has
    Submit(submit::Submit),
    /// Show where a campaign stands
    Status(inspect::ShowStatus),
    /// Say why each task is or is not getting trials, and why a campaign ended
    Explain(inspect::Explain),
    /// Print a campaign's trials or winners, or a dispatch file that serves any shape
    Export(export::Export),
    /// Give the configuration for a shape, from a dispatch file
    Pick(pick::Pick),
    /// Write a campaign's report as one HTML file
    Report(report::WriteReport),
    /// Print a task's cost history, one JSON line for each result
    History(export::HistoryCommand),
    /// List the campaigns
    List(inspect::List),
    /// List a scheduler's live measurers
    Measurers(inspect::Measurers),
    /// Issue no more rounds for a campaign until it is resumed
    Pause(operate::OnCampaign),
    /// Continue a paused or cancelled campaign
    Resume(operate::OnCampaign),
    /// End a campaign and keep its results
    Cancel(operate::OnCampaign),
    /// Give a task no more trials
    Retire(operate::OnTask),
    /// Give a retired task trials again, with its whole patience
    Revive(operate::OnTask),
    /// Withdraw every result that a machine gave, and reopen the tasks that rested on them
    Void(void::Void),
    /// Keep the part of a damaged campaign that comes before the damage, and save the rest
    Repair(repair::Repair),
    /// Remove a campaign and its cost histories for good
    Delete(operate::Delete),
    /// Replay a finished tuning run, and show what a stall policy would have saved
    WhatIf(what_if::WhatIf),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(tunefleet completions bash)")]
    Completions { shell: clap_complete::Shell },
    /// Lay out the statuses on standard input for the Python package
    #[command(hide = true)]
    RenderProgress,
    /// Call a kernel once for each configuration on standard input, and print its outputs for the Python package
    #[command(hide = true)]
    CallKernel(call_kernel::CallKernel),
}

/// Runs the command that the process was given.
pub fn main() -> ExitCode {
    match Cli::parse().action.run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let label = if matches!(error, Error::Interrupted(_)) { "interrupted" } else { "error" };
            output::note(&format!("{label}: {}", error.to_string().trim_start_matches("error: ")));
            ExitCode::from(error.exit_code())
        }
    }
}

impl Action {
    fn run(self) -> Result<(), Error> {
        if !matches!(self, Self::Serve(_) | Self::Measurer(_)) {
            logging::warnings_only();
        }
        match self {
            Self::Init(init) => init.run(),
            Self::Import(import) => import.run(),
            Self::Schema(schema) => schema.run(),
            Self::Check(check) => check.run(),
            Self::Doctor(doctor) => doctor.run(),
            Self::Tune(tune) => tune.run(),
            Self::Serve(serve) => serve.run(),
            Self::Openapi(openapi) => openapi.run(),
            Self::Measurer(measurer) => measurer.run(),
            Self::Submit(submit) => submit.run(),
            Self::Status(status) => status.run(),
            Self::Explain(explain) => explain.run(),
            Self::Export(export) => export.run(),
            Self::Pick(pick) => pick.run(),
            Self::Report(report) => report.run(),
            Self::History(history) => history.run(),
            Self::List(list) => list.run(),
            Self::Measurers(measurers) => measurers.run(),
            Self::Pause(on) => on.run("paused", |campaign| Command::Pause { campaign }),
            Self::Resume(on) => on.run("resumed", |campaign| Command::Resume { campaign }),
            Self::Cancel(on) => on.run("cancelled", |campaign| Command::Cancel { campaign }),
            Self::Retire(on) => on.run("retired", |campaign, task| Command::Retire { campaign, task }),
            Self::Revive(on) => on.run("revived", |campaign, task| Command::Revive { campaign, task }),
            Self::Void(void) => void.run(),
            Self::Repair(repair) => repair.run(),
            Self::Delete(delete) => delete.run(),
            Self::WhatIf(what_if) => what_if.run(),
            Self::Completions { shell } => completions(shell),
            Self::RenderProgress => render_progress::run(),
            Self::CallKernel(call) => call.run(),
        }
    }
}

fn completions(shell: clap_complete::Shell) -> Result<(), Error> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "tunefleet", &mut script);
    output::print(&String::from_utf8_lossy(&script)).map(drop)
}

/// Parses a number of measurers. It is capped because each has threads and a broker channel of its own.
fn slot_count() -> clap::builder::RangedI64ValueParser<u16> {
    clap::value_parser!(u16).range(1..=1024)
}

/// A flag's variable may say `1`, `true`, `yes`, `on`, or their opposites.
fn switch() -> clap::builder::BoolishValueParser {
    clap::builder::BoolishValueParser::new()
}
