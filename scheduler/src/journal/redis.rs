//! The journal in Redis: a list of records for each campaign, and a lease that elects the one writer.
//!
//! The lease only says when a standby may take over. Safety comes from the fence: every commit names the writer's
//! token and the sequence number that it expects.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use redis::{Commands, Script};
use tunefleet_core::state::Campaigns;
use tunefleet_core::{Change, Commit};
use uuid::Uuid;

use super::{FORMAT_VERSION, Journal, JournalError, RedisServer, record};

/// A leader that is silent for this long is replaced.
const LEASE: Duration = Duration::from_secs(10);
const RENEWAL: Duration = Duration::from_secs(1);
const RECORDS_PER_READ: isize = 256;

static LEAD: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("lead.lua")));
static COMMIT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("commit.lua")));

pub struct RedisJournal {
    server: RedisServer,
    lease: Duration,
    /// The fencing token. It is new for each term of leadership, so that a delayed commit from an earlier term fails.
    token: String,
    /// How many commits with changes the journal should hold. A commit fails if it holds another number.
    sequence: u64,
    renewed_at: Instant,
    /// The warnings about the server's set-up that were last logged.
    risks: Vec<String>,
    /// Where this scheduler answers the API. It is appended to the token after a space, so standbys can read it from
    /// the lease.
    address: Option<String>,
}

impl RedisJournal {
    pub fn new(server: RedisServer) -> Self {
        Self::with_lease(server, LEASE)
    }

    pub fn with_lease(server: RedisServer, lease: Duration) -> Self {
        Self {
            server,
            lease,
            token: Uuid::new_v4().to_string(),
            sequence: 0,
            renewed_at: Instant::now(),
            risks: Vec::new(),
            address: None,
        }
    }

    pub(crate) fn advertising(self, address: Option<String>) -> Self {
        Self { address, ..self }
    }

    /// The address that the lease's holder advertises.
    pub(crate) fn leader(server: &RedisServer) -> Option<String> {
        let holder: Option<String> = server.call(|connection| connection.get(server.key("lease"))).ok()?;
        Some(holder?.split_once(' ')?.1.to_owned())
    }

    fn journal_key(&self, campaign: &str) -> String {
        self.server.key(&format!("journal:{campaign}"))
    }

    fn fenced(&mut self, changes: &[Change], lease: Duration) -> Result<(), JournalError> {
        let mut script = COMMIT.prepare_invoke();
        script.key(&["owner", "lease", "sequence", "campaigns"].map(|name| self.server.key(name)));
        script.arg(&self.token).arg(self.sequence).arg(lease.as_millis() as u64);
        for change in changes {
            let (campaign, text) = match change {
                Change::Append { campaign, facts } => (campaign, record::encode(facts)),
                Change::Delete { campaign } => (campaign, String::new()),
            };
            script.key(self.journal_key(campaign)).arg(campaign).arg(text);
        }
        if !self.server.call(|connection| script.invoke::<bool>(connection))? {
            return Err(JournalError::Deposed);
        }
        self.sequence += u64::from(!changes.is_empty());
        self.renewed_at = Instant::now();
        Ok(())
    }

    fn load(&mut self) -> Result<Campaigns, JournalError> {
        let mut campaigns = Campaigns::default();
        let names: Vec<String> = self.server.call(|connection| connection.smembers(self.server.key("campaigns")))?;
        for name in names {
            let key = self.journal_key(&name);
            for from in (0..).step_by(RECORDS_PER_READ as usize) {
                let records: Vec<Vec<u8>> =
                    self.server.call(|connection| connection.lrange(&key, from, from + RECORDS_PER_READ - 1))?;
                for (index, text) in (from..).zip(&records) {
                    record::apply(text, &name, &mut campaigns).map_err(|why| {
                        JournalError::Broken(format!(
                            "record {index} of the Redis list `{key}` is damaged: {why}. It was left as it is. Restore Redis \
                             from a back-up, or LTRIM the list before that record to keep the earlier trials"
                        ))
                    })?;
                }
                self.maintain()?;
                if records.len() < RECORDS_PER_READ as usize {
                    break;
                }
            }
        }
        Ok(campaigns)
    }
}

impl Journal for RedisJournal {
    fn lead(&mut self) -> Result<Option<Campaigns>, JournalError> {
        let id = Uuid::new_v4();
        let token = self.address.as_ref().map_or_else(|| id.to_string(), |address| format!("{id} {address}"));
        let mut script = LEAD.prepare_invoke();
        script.key(&["format", "owner", "lease", "sequence"].map(|name| self.server.key(name)));
        script.arg(FORMAT_VERSION).arg(&self.token).arg(&token).arg(self.lease.as_millis() as u64);
        let (format, sequence): (u32, i64) = self.server.call(|connection| script.invoke(connection))?;
        if format > FORMAT_VERSION {
            return Err(JournalError::newer("the data in Redis", format));
        }
        let Ok(sequence) = u64::try_from(sequence) else { return Ok(None) };
        (self.token, self.sequence, self.renewed_at) = (token, sequence, Instant::now());

        let risks = self.server.risks();
        risks.iter().filter(|risk| !self.risks.contains(risk)).for_each(|risk| tracing::warn!("{risk}"));
        self.risks = risks;
        self.load().map(Some)
    }

    fn commit(&mut self, commit: &Commit) -> Result<(), JournalError> {
        self.fenced(&commit.0, self.lease)
    }

    fn maintain(&mut self) -> Result<(), JournalError> {
        if self.renewed_at.elapsed() >= RENEWAL { self.fenced(&[], self.lease) } else { Ok(()) }
    }

    /// Where this fails, the lease runs out instead.
    fn resign(&mut self) -> Result<(), JournalError> {
        drop(self.fenced(&[], Duration::ZERO));
        self.token = Uuid::new_v4().to_string();
        Ok(())
    }
}
