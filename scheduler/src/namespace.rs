//! The prefix that lets several fleets share one broker and one Redis.

use std::fmt;
use std::str::FromStr;

/// Starts every queue's and key's name.
#[derive(Clone, Debug)]
pub struct Namespace(String);

impl Namespace {
    const MAX_BYTES: usize = 40;
}

impl FromStr for Namespace {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        // RabbitMQ keeps names that start with `amq.` for itself.
        if is_plain && (1..=Self::MAX_BYTES).contains(&text.len()) && text != "amq" {
            Ok(Self(text.to_owned()))
        } else {
            Err(format!("use 1 to {} letters, digits, `-` or `_`, other than `amq`", Self::MAX_BYTES))
        }
    }
}

impl fmt::Display for Namespace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
