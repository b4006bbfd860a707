//! One term of leadership, from reading the journal until a commit fails or the driver stops.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tunefleet_common::ids::FileHash;
use tunefleet_core::state::Campaigns;
use tunefleet_core::{Change, Command, CommandError, CommandOutcome, Effect, JOURNAL_FULL, Receipt, Scheduler};
use uuid::Uuid;

use super::{EventLoop, Inspection, LoopEvent, ReplySender, ServiceError};
use crate::journal::{JournalError, damaged_campaign, files_of};
use crate::link::{DeliveryTag, Link, LinkEvent};

/// Whatever has arrived goes into one commit, up to this many events.
const MAX_EVENTS_PER_COMMIT: usize = 1024;
const MAX_FILES_PER_REMOVAL: usize = 4096;

/// Who waits for the acknowledgement or reply that a [`Receipt`] stands for.
enum Requester {
    Measurer(DeliveryTag),
    Operator(ReplySender),
}

pub(super) struct LeadershipTerm<'a> {
    event_loop: &'a mut EventLoop,
    number: u64,
    scheduler: Scheduler,
    link: Box<dyn Link>,
    unanswered: HashMap<Receipt, Requester>,
    receipts: u64,
    inspections: Vec<Inspection>,
    /// Files of deleted campaigns and refused candidates. After the next commit, those that no campaign names are
    /// removed.
    maybe_unused_files: BTreeSet<FileHash>,
    is_stopping: bool,
}

impl<'a> LeadershipTerm<'a> {
    pub(super) fn open(event_loop: &'a mut EventLoop, number: u64, mut campaigns: Campaigns) -> Self {
        let mut damaged = event_loop.parts.journal.damaged();
        for (name, error) in &event_loop.unreadable {
            damaged.push(damaged_campaign(name, error.clone(), campaigns.0.remove(name).as_ref()));
        }
        let mut scheduler = Scheduler::new(campaigns, Uuid::new_v4().as_u64_pair().1, event_loop.started.elapsed());
        for damaged in damaged {
            // A command on this very campaign says the same in its answer.
            if event_loop.parts.focus.as_ref() != Some(&damaged.campaign) {
                tracing::error!("{}", damaged.advice());
            }
            scheduler.set_aside(damaged);
        }
        if event_loop.parts.owns_measurers {
            scheduler.close_open_rounds();
        }
        if let Some(campaign) = &event_loop.parts.focus {
            scheduler.focus_on(campaign);
        }
        scheduler.handle_link(event_loop.started.elapsed(), false);
        let events = event_loop.sender.clone();
        let link = event_loop
            .parts
            .connector
            .connect(Arc::new(move |event| drop(events.send(LoopEvent::Link { term: number, event }))));
        Self {
            event_loop,
            number,
            scheduler,
            link,
            unanswered: HashMap::new(),
            receipts: 0,
            inspections: Vec::new(),
            maybe_unused_files: BTreeSet::new(),
            is_stopping: false,
        }
    }

    pub(super) fn run(mut self) -> Result<(), JournalError> {
        while !self.is_stopping {
            self.note_fullness();
            let mut wait = self.scheduler.deadline().saturating_sub(self.now());
            for _ in 0..MAX_EVENTS_PER_COMMIT {
                let Ok(event) = self.event_loop.events.recv_timeout(wait) else { break };
                self.take(event)?;
                wait = Duration::ZERO;
            }
            self.scheduler.advance(self.now());
            self.carry_out_effects();
            self.commit()?;
            self.carry_out_effects();
            self.inspections.drain(..).for_each(|inspect| inspect(&self.scheduler));
            self.event_loop.parts.journal.maintain()?;
        }
        Ok(())
    }

    fn note_fullness(&mut self) {
        let is_full = self.event_loop.parts.journal.is_full();
        match (self.scheduler.is_journal_full(), is_full) {
            (false, true) => tracing::error!("{JOURNAL_FULL}"),
            (true, false) => tracing::info!("Redis has room again"),
            _ => {}
        }
        self.scheduler.handle_journal_full(is_full);
    }

    fn now(&self) -> Duration {
        self.event_loop.started.elapsed()
    }

    fn take(&mut self, event: LoopEvent) -> Result<(), JournalError> {
        let now = self.now();
        match event {
            LoopEvent::Link { term, .. } | LoopEvent::Search { term, .. } if term != self.number => {}
            LoopEvent::Link { event: LinkEvent::Up, .. } => self.scheduler.handle_link(now, true),
            LoopEvent::Link { event: LinkEvent::Down, .. } => self.scheduler.handle_link(now, false),
            LoopEvent::Link { event: LinkEvent::Message(message, delivery), .. } => {
                let receipt = self.receipt(Requester::Measurer(delivery));
                self.scheduler.handle_message(now, message, receipt);
            }
            LoopEvent::Search { result, .. } => self.scheduler.handle_search(result),
            LoopEvent::Command(command, reply) => self.take_command(command, reply)?,
            LoopEvent::Inspect(inspect) => self.inspections.push(inspect),
            LoopEvent::Stop => self.is_stopping = true,
        }
        Ok(())
    }

    fn take_command(&mut self, command: Command, reply: ReplySender) -> Result<(), JournalError> {
        match (self.scheduler.admit(&command), &command) {
            (Ok(()), _) => {}
            (Err(CommandError::Damaged(_)), Command::Repair { campaign }) => return self.repair(campaign, &reply),
            (Err(error), _) => {
                drop(reply.send(Err(error.into())));
                return Ok(());
            }
        }
        let needed: BTreeSet<FileHash> = match &command {
            Command::Submit(spec) | Command::SubmitUnlessTaken(spec) => {
                spec.tasks.iter().flat_map(|task| task.job.file_hashes()).collect()
            }
            Command::Answer { answer, .. } => answer.file_hashes().collect(),
            _ => BTreeSet::new(),
        };
        // Checked on this thread, where no deletion can come between the check and the commit.
        let missing = self.event_loop.parts.files.keep(&Vec::from_iter(needed.iter().copied()))?;
        if !missing.is_empty() {
            drop(reply.send(Err(ServiceError::MissingFiles(missing))));
            return Ok(());
        }
        if let Command::Delete { campaign } = &command {
            self.maybe_unused_files.extend(self.scheduler.campaign(campaign).into_iter().flat_map(files_of));
            self.release_damaged(campaign);
        }
        let answered = matches!(command, Command::Answer { .. }).then(|| command.campaign().to_owned());
        let receipt = self.receipt(Requester::Operator(reply));
        self.scheduler.handle_command(self.now(), command, receipt);
        if let Some(campaign) = answered {
            // Repeated and refused candidates leave files that nothing would ever remove.
            let tasks = || self.scheduler.campaign(&campaign).into_iter().flat_map(|campaign| &campaign.tasks);
            let is_kept = |hash: &FileHash| tasks().any(|task| task.proposals.files().contains(hash));
            self.maybe_unused_files.extend(needed.into_iter().filter(|hash| !is_kept(hash)));
        }
        Ok(())
    }

    fn repair(&mut self, campaign: &str, reply: &ReplySender) -> Result<(), JournalError> {
        let answer = match self.event_loop.parts.journal.repair(campaign) {
            Ok(sound) => {
                self.release_damaged(campaign);
                self.scheduler.restore(campaign, sound);
                Ok(CommandOutcome::Changed)
            }
            // One file that cannot be repaired must not stop the other campaigns.
            Err(JournalError::Broken(why)) => Err(CommandError::Damaged(why).into()),
            Err(error) => return Err(error),
        };
        drop(reply.send(answer));
        Ok(())
    }

    /// Forgets what is kept here for a damaged campaign that is being deleted or repaired.
    fn release_damaged(&mut self, campaign: &str) {
        self.event_loop.unreadable.remove(campaign);
        let damaged = self.scheduler.damaged().filter(|damaged| damaged.campaign == campaign);
        self.maybe_unused_files.extend(damaged.flat_map(|damaged| &damaged.files));
    }

    fn receipt(&mut self, sender: Requester) -> Receipt {
        self.receipts += 1;
        self.unanswered.insert(Receipt(self.receipts), sender);
        Receipt(self.receipts)
    }

    fn commit(&mut self) -> Result<(), JournalError> {
        let Some(commit) = self.scheduler.poll_commit() else { return Ok(()) };
        let started = Instant::now();
        self.event_loop.parts.journal.commit(&commit)?;
        self.scheduler.handle_committed();
        if !commit.0.is_empty() {
            metrics::histogram!("tunefleet_commit_seconds").record(started.elapsed());
        }
        commit.0.iter().for_each(|change| log(change, &self.scheduler));
        self.remove_unused_files()
    }

    fn remove_unused_files(&mut self) -> Result<(), JournalError> {
        if self.maybe_unused_files.is_empty() {
            return Ok(());
        }
        let of_damaged = self.scheduler.damaged().flat_map(|damaged| damaged.files.iter().copied());
        for hash in self.scheduler.campaigns().flat_map(files_of).chain(of_damaged) {
            self.maybe_unused_files.remove(&hash);
        }
        for batch in Vec::from_iter(std::mem::take(&mut self.maybe_unused_files)).chunks(MAX_FILES_PER_REMOVAL) {
            // Renew the lease between batches, and stop if it is lost: a successor may need these files again.
            self.event_loop.parts.journal.maintain()?;
            self.event_loop.parts.files.remove(batch)?;
        }
        Ok(())
    }

    fn carry_out_effects(&mut self) {
        while let Some(effect) = self.scheduler.poll_effect() {
            match effect {
                Effect::Publish(assignment) => self.link.publish(assignment),
                Effect::Recall(recall) => self.link.recall(recall),
                Effect::Search(job) => self.event_loop.searches.run(self.number, job),
                Effect::Acknowledge(receipt) => {
                    if let Some(Requester::Measurer(delivery)) = self.unanswered.remove(&receipt) {
                        self.link.acknowledge(delivery);
                    }
                }
                Effect::Reply(receipt, answer) => {
                    if let Some(Requester::Operator(reply)) = self.unanswered.remove(&receipt) {
                        drop(reply.send(answer.map_err(ServiceError::from)));
                    }
                }
            }
        }
    }
}

fn log(change: &Change, scheduler: &Scheduler) {
    use tunefleet_core::fact::Fact;
    let (campaign, facts) = match change {
        Change::Append { campaign, facts } => (campaign, facts),
        Change::Delete { campaign } => return tracing::info!(campaign, "campaign deleted"),
    };
    for fact in facts {
        match fact {
            Fact::Defined(spec) => tracing::info!(campaign, tasks = spec.tasks.len(), "campaign defined"),
            Fact::Phase(phase) => tracing::info!(campaign, ?phase, "campaign changed state"),
            Fact::Task { task, state } => {
                let stored = scheduler.campaign(campaign).ok().and_then(|stored| stored.task(*task));
                let name = stored.map(|stored| stored.spec.name.as_str());
                tracing::info!(campaign, task = name, id = %task, ?state, "task changed state");
            }
            Fact::Closed { round, lost: true } => {
                tracing::warn!(campaign, %round, "a round was lost; its work will be issued again")
            }
            _ => {}
        }
    }
}
