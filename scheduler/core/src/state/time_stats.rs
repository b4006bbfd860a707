//! Statistics of a task's valid times, kept up to date in constant time and space.

/// How many of the fastest results the spacing is taken over.
const TOP_COUNT: usize = 8;

/// Times are held as natural logarithms, so that a difference of 0.01 is about 1%.
#[derive(Clone, Debug, Default)]
pub(crate) struct TimeStats {
    /// The [`TOP_COUNT`] fastest times and the one after them, fastest first.
    fastest: Vec<f64>,
    sum: f64,
    count: u64,
}

impl TimeStats {
    pub(super) fn add(&mut self, time_ms: f64) {
        let log = time_ms.ln();
        self.sum += log;
        self.count += 1;
        self.fastest.insert(self.fastest.partition_point(|&faster| faster <= log), log);
        self.fastest.truncate(TOP_COUNT + 1);
    }

    pub(crate) fn count(&self) -> u64 {
        self.count
    }

    /// How far the geometric mean is behind the fastest.
    pub(crate) fn mean_log_gap(&self) -> Option<f64> {
        self.fastest.first().map(|fastest| self.sum / self.count as f64 - fastest)
    }

    /// How far the eight fastest times are ahead of the ninth, on average. `None` until there are nine.
    pub(crate) fn top_spacing(&self) -> Option<f64> {
        self.fastest.get(TOP_COUNT).map(|next| next - self.fastest[..TOP_COUNT].iter().sum::<f64>() / TOP_COUNT as f64)
    }
}
