//! Reads a time from the last line of a command's output, and refuses to guess.

use serde_json::Value as Json;
use tunefleet_common::outcome::{Failure, Outcome};

const EXPECTED: &str = r#"print a time in milliseconds last, as `1.25` or `{"time_ms": 1.25}`"#;
const QUOTED_CHARS: usize = 200;
const MAX_STATED_CHARS: usize = 400;

#[derive(Debug, PartialEq)]
pub(super) enum NoTime {
    /// The command said that it failed.
    Declared(Failure),
    Unreadable(String),
}

fn last_line(stdout: &str) -> Option<&str> {
    // Progress bars end their lines with a carriage return alone.
    stdout.rsplit(['\n', '\r']).map(|line| line.trim().trim_start_matches('\u{feff}')).find(|line| !line.is_empty())
}

/// The `toolchain` in a last line that is JSON.
pub(super) fn toolchain_in(stdout: &str) -> Option<String> {
    short_text(&serde_json::from_str::<Json>(last_line(stdout)?).ok()?["toolchain"])
}

/// A string from a command, as one line of a bounded length.
pub(super) fn short_text(value: &Json) -> Option<String> {
    let words: Vec<&str> =
        value.as_str()?.split(|c: char| c.is_control() || c == ' ').filter(|word| !word.is_empty()).collect();
    (!words.is_empty()).then(|| words.join(" ").chars().take(MAX_STATED_CHARS).collect())
}

pub(super) fn parse(stdout: &str) -> Result<f64, NoTime> {
    let Some(line) = last_line(stdout) else {
        return Err(NoTime::Unreadable(format!("the command printed nothing on standard output; {EXPECTED}")));
    };
    let unreadable = |problem: &str| {
        let quoted: String = line.chars().take(QUOTED_CHARS).collect();
        NoTime::Unreadable(format!("the command's last line {problem}: {quoted:?}; {EXPECTED}"))
    };
    let time_ms = if line.starts_with('{') {
        let object = serde_json::from_str(line).map_err(|error| unreadable(&format!("is not JSON ({error})")))?;
        if let Some(failure) = declared_failure(&object).map_err(unreadable)? {
            return Err(NoTime::Declared(failure));
        }
        object["time_ms"].as_f64().ok_or_else(|| unreadable("has no number under `time_ms`"))?
    } else {
        plain_time_ms(line).map_err(unreadable)?
    };
    if time_ms.is_finite() && time_ms > 0.0 { Ok(time_ms) } else { Err(unreadable("is not a positive, finite time")) }
}

pub(super) fn declared_failure(object: &Json) -> Result<Option<Failure>, &'static str> {
    let error = object["error"].as_str().filter(|error| !error.is_empty());
    let outcome = match &object["outcome"] {
        Json::Null if error.is_some() => Outcome::LaunchError,
        Json::Null => Outcome::Ok,
        named => serde_json::from_value(named.clone()).map_err(
            |_| "has an `outcome` other than ok, compile_error, launch_error, wrong_result, crash and timeout",
        )?,
    };
    Ok((outcome != Outcome::Ok).then(|| Failure::new(outcome, error.unwrap_or("the command gave no reason"))))
}

fn plain_time_ms(line: &str) -> Result<f64, &'static str> {
    if let Ok(time_ms) = line.parse() {
        return Ok(time_ms);
    }
    let digits = line.trim_end_matches(char::is_alphabetic);
    let (unit, digits) = (&line[digits.len()..], digits.trim_end());
    let number: f64 = digits.parse().map_err(|_| {
        if digits.contains(',') && digits.replace(',', "").parse::<f64>().is_ok() {
            "has a comma, which could mark decimals or thousands (use a decimal point, or set LC_ALL=C)"
        } else {
            "is not a single number"
        }
    })?;
    match unit.to_lowercase().as_str() {
        "s" | "sec" | "secs" | "second" | "seconds" => Ok(number * 1e3),
        "ms" | "msec" | "millisecond" | "milliseconds" => Ok(number),
        "us" | "\u{b5}s" | "\u{3bc}s" | "usec" | "microsecond" | "microseconds" => Ok(number / 1e3),
        "ns" | "nsec" | "nanosecond" | "nanoseconds" => Ok(number / 1e6),
        _ => Err("has a unit other than s, ms, us and ns"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_plain_way_to_write_a_time_is_read() {
        for stdout in [
            "1.25",
            "warming up\n 1.25 \r\n\n",
            "10%\r100%\r1.25ms",
            "\u{feff}+125e-2 ms",
            "1250 us",
            "1250 µs",
            "1250000ns",
            "0.00125 s",
            r#"{"time_ms": 1.25, "gflops": 3, "error": null}"#,
            r#"{"outcome": "ok", "time_ms": 1.25}"#,
        ] {
            assert_eq!(parse(stdout), Ok(1.25), "{stdout:?}");
        }
    }

    #[test]
    fn anything_else_is_refused_with_its_cause() {
        for (stdout, cause) in [
            (" \n", "printed nothing"),
            ("1,25", "comma"),
            ("1,250.5 ms", "comma"),
            ("1.25 2.5", "not a single number"),
            ("1.25\ndone", "not a single number"),
            ("time: 1.25", "not a single number"),
            ("830 GFLOPS", "unit"),
            ("0", "positive"),
            ("-1 ms", "positive"),
            ("nan", "positive"),
            ("inf", "positive"),
            ("1e999", "positive"),
            ("{'time_ms': 1.25}", "not JSON"),
            (r#"{"time": 1.25}"#, "`time_ms`"),
            (r#"{"time_ms": "1.25"}"#, "`time_ms`"),
            (r#"{"time_ms": 0}"#, "positive"),
            (r#"{"outcome": "bad", "time_ms": 1}"#, "`outcome`"),
        ] {
            let result = parse(stdout);
            assert!(matches!(&result, Err(NoTime::Unreadable(why)) if why.contains(cause)), "{stdout:?}: {result:?}");
        }
    }

    #[test]
    fn a_declared_failure_outweighs_a_time() {
        let wanted = NoTime::Declared(Failure::new(Outcome::WrongResult, "off by 3"));
        assert_eq!(parse(r#"{"outcome": "wrong_result", "error": "off by 3", "time_ms": 1}"#), Err(wanted));
    }
}
