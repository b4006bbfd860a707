//! The scheduler's spot checks at their most frequent, which is on a machine that drifts.

const FIRST_AFTER: usize = 16;
const DOUBTFUL_INTERVAL: usize = 4;
const ENOUGH: usize = 5;
const RECENT: usize = 64;

#[derive(Default)]
pub(crate) struct SpotCheckSchedule {
    checked: Vec<usize>,
    last_at: usize,
}

impl SpotCheckSchedule {
    /// The position among `times_ms` of the fastest recent one that has had none, where one is due.
    pub(crate) fn take(&mut self, times_ms: impl ExactSizeIterator<Item = f64>) -> Option<usize> {
        let is_doubtful = (1..ENOUGH).contains(&self.checked.len());
        if times_ms.len() < self.last_at + if is_doubtful { DOUBTFUL_INTERVAL } else { self.last_at.max(FIRST_AFTER) } {
            return None;
        }
        self.last_at = times_ms.len();
        let recent = times_ms.enumerate().skip(self.last_at.saturating_sub(RECENT));
        let fresh = recent.filter(|(position, _)| !self.checked.contains(position));
        let (fastest, _) = fresh.min_by(|a, b| a.1.total_cmp(&b.1))?;
        self.checked.push(fastest);
        Some(fastest)
    }
}
