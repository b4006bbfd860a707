//! Which ended campaigns still have series, so that a scrape does not grow with all that was ever tuned.
//!
//! The journal does not say when a campaign ended. Its age counts from the first scrape that finds it so, which also
//! makes sure that Prometheus sees its last values.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

/// Only this many ended campaigns have series: those that ended last.
const MAX_ENDED_CAMPAIGNS: usize = 100;

/// Which of a campaign's series a scrape holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Detail {
    Totals,
    Tasks,
}

pub(crate) struct SeriesRetention {
    keep_tasks: Duration,
    /// Sorted by name. `None` before the first scrape.
    ended: Option<Vec<EndedCampaign>>,
}

struct EndedCampaign {
    name: String,
    /// If this changes, the campaign has run again since the last scrape, or another has taken its name.
    gpu_seconds: f64,
    /// When a scrape first found it ended. `None` once it has no series.
    since: Option<Instant>,
}

impl SeriesRetention {
    /// An ended campaign keeps the series of its tasks for `keep_tasks`.
    pub(crate) fn new(keep_tasks: Duration) -> Self {
        Self { keep_tasks, ended: None }
    }

    /// Takes every ended campaign's name and device time, sorted by name. Returns those that have series.
    pub(super) fn retained<'a>(
        &mut self,
        ended: impl Iterator<Item = (&'a str, f64)>,
        now: Instant,
    ) -> Vec<(&str, Detail)> {
        let is_first_scrape = self.ended.is_none();
        let mut known = self.ended.take().unwrap_or_default().into_iter().peekable();
        let with_age = |(name, gpu_seconds): (&str, f64)| {
            while known.next_if(|deleted| deleted.name.as_str() < name).is_some() {}
            let same = known.next_if(|old| old.name == name && old.gpu_seconds.total_cmp(&gpu_seconds).is_eq());
            same.unwrap_or_else(|| EndedCampaign { name: name.to_owned(), gpu_seconds, since: Some(now) })
        };
        let ended = self.ended.insert(ended.map(with_age).collect());

        let mut recent: Vec<&mut EndedCampaign> =
            ended.iter_mut().filter(|campaign| campaign.since.is_some()).collect();
        recent.sort_by_key(|campaign| Reverse(campaign.since));
        // A new leader cannot tell which ended last, and an arbitrary choice would bring back years-old campaigns.
        let kept = if is_first_scrape && recent.len() > MAX_ENDED_CAMPAIGNS { 0 } else { MAX_ENDED_CAMPAIGNS };
        recent.into_iter().skip(kept).for_each(|campaign| campaign.since = None);

        let detail = |since: Instant| if now - since < self.keep_tasks { Detail::Tasks } else { Detail::Totals };
        ended.iter().filter_map(|campaign| Some((campaign.name.as_str(), detail(campaign.since?)))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    #[test]
    fn task_series_go_after_the_time_and_return_with_another_run() {
        let (mut retention, start) = (SeriesRetention::new(10 * MINUTE), Instant::now());
        let mut scrape = |minutes: u32, ended: &[(&str, f64)]| -> Vec<Detail> {
            let retained = retention.retained(ended.iter().copied(), start + minutes * MINUTE);
            retained.into_iter().map(|(_, detail)| detail).collect()
        };
        assert_eq!(scrape(0, &[("b", 1.0)]), [Detail::Tasks]);
        assert_eq!(scrape(9, &[("a", 1.0), ("b", 1.0)]), [Detail::Tasks, Detail::Tasks]);
        assert_eq!(scrape(10, &[("a", 1.0), ("b", 1.0)]), [Detail::Tasks, Detail::Totals]);
        assert_eq!(scrape(11, &[("b", 1.0)]), [Detail::Totals], "a deletion leaves the others' ages alone");
        assert_eq!(scrape(12, &[("b", 2.0)]), [Detail::Tasks]);
    }

    #[test]
    fn only_the_last_to_end_have_series() {
        let names: Vec<String> = (0..300).map(|number| format!("{number:03}")).collect();
        let (mut retention, start) = (SeriesRetention::new(MINUTE), Instant::now());
        let ended = |count: usize| names[..count].iter().map(|name| (name.as_str(), 1.0));
        for count in 1..=names.len() {
            let retained = retention.retained(ended(count), start + count as u32 * MINUTE);
            let kept: Vec<&str> = retained.into_iter().map(|(name, _)| name).collect();
            assert_eq!(kept, names[count.saturating_sub(MAX_ENDED_CAMPAIGNS)..count]);
        }

        let mut new_leader = SeriesRetention::new(MINUTE);
        assert_eq!(new_leader.retained(ended(299), start), []);
        assert_eq!(new_leader.retained(ended(300), start), [("299", Detail::Tasks)]);
    }
}
