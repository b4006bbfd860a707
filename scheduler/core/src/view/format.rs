//! Numbers and configurations as people read them.

use tunefleet_common::text::escaped;
use tunefleet_common::value::Values;

/// A configuration as `A=1 B=2`.
pub fn settings(config: &Values) -> String {
    escaped(&config.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" "), &[])
}

/// A time with about three digits, in the unit that suits it.
pub fn time(milliseconds: f64) -> String {
    let (amount, unit) = match milliseconds {
        0.0 => return "0 s".to_owned(),
        ..0.001 => (milliseconds * 1e6, "ns"),
        ..1.0 => (milliseconds * 1e3, "µs"),
        ..1e3 => (milliseconds, "ms"),
        ..120e3 => (milliseconds / 1e3, "s"),
        ..7200e3 => (milliseconds / 60e3, "min"),
        _ => (milliseconds / 3600e3, "h"),
    };
    format!("{} {unit}", number(amount))
}

/// A number with three significant digits, or more where it is 1,000 and over.
pub fn number(amount: f64) -> String {
    if amount.abs() >= 1e18 {
        return format!("{amount:.2e}");
    }
    let decimals = if amount == 0.0 { 0.0 } else { (2.0 - amount.abs().log10().floor()).clamp(0.0, 9.0) };
    format!("{amount:.*}", decimals as usize)
}

/// A fraction as a percentage with two significant digits.
pub fn percent(fraction: f64) -> String {
    let amount = 100.0 * fraction;
    let decimals = if amount == 0.0 { 0.0 } else { (1.0 - amount.abs().log10().floor()).clamp(0.0, 6.0) };
    format!("{amount:.*}%", decimals as usize)
}

/// A speed-up as `2.50×`, with its uncertainty as `2.50× ±3%` where that shows.
pub fn speedup(ratio: f64, uncertainty: Option<f64>) -> String {
    match uncertainty.map(|fraction| (100.0 * fraction).round()) {
        Some(percent @ 1.0..) => format!("{ratio:.2}× ±{percent}%"),
        _ => format!("{ratio:.2}×"),
    }
}

/// `1 trial`, `2 trials`.
pub fn count(amount: u64, noun: &str) -> String {
    format!("{amount} {noun}{}", if amount == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_take_the_unit_that_suits_them() {
        let shown = [0.000_5, 0.041_26, 5.214, 812_400.0, 9e6].map(time);
        assert_eq!(shown, ["500 ns", "41.3 µs", "5.21 ms", "13.5 min", "2.50 h"]);
        assert_eq!([0.58, 0.01, 0.000_052].map(percent), ["58%", "1.0%", "0.0052%"]);
    }
}
