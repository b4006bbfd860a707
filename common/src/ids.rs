//! Identifiers. Each has its own type, so that one cannot stand in for another.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// Text that is not the hexadecimal id it should be.
#[derive(Debug, thiserror::Error)]
#[error("expected {0} lower-case hexadecimal digits")]
pub struct BadId(usize);

macro_rules! content_id {
    ($(#[$doc:meta])* $name:ident, $bytes:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        #[serde(try_from = "String", into = "String")]
        #[schemars(extend("pattern" = format!("^[0-9a-f]{{{}}}$", 2 * $bytes)))]
        pub struct $name([u8; $bytes]);

        impl $name {
            /// The id of this content.
            pub fn of(content: &[u8]) -> Self {
                let mut bytes = [0; $bytes];
                bytes.copy_from_slice(&blake3::hash(content).as_bytes()[..$bytes]);
                Self(bytes)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl FromStr for $name {
            type Err = BadId;

            fn from_str(text: &str) -> Result<Self, BadId> {
                parse_hex(text).map(Self)
            }
        }

        impl TryFrom<String> for $name {
            type Error = BadId;

            fn try_from(text: String) -> Result<Self, BadId> {
                text.parse()
            }
        }

        impl From<$name> for String {
            fn from(id: $name) -> String {
                id.to_string()
            }
        }
    };
}

content_id!(
    /// A hash of everything that decides a task's times. Its name, weight and position play no part.
    TaskId, 6
);
content_id!(
    /// The BLAKE3 hash under which a source, header or recording is stored.
    FileHash, 32
);

fn parse_hex<const N: usize>(text: &str) -> Result<[u8; N], BadId> {
    let digit = |byte: u8| match byte {
        b'0'..=b'9' => Ok(byte - b'0'),
        b'a'..=b'f' => Ok(byte - b'a' + 10),
        _ => Err(BadId(2 * N)),
    };
    if text.len() != 2 * N {
        return Err(BadId(2 * N));
    }
    let mut bytes = [0; N];
    for (byte, pair) in bytes.iter_mut().zip(text.as_bytes().chunks_exact(2)) {
        *byte = digit(pair[0])? << 4 | digit(pair[1])?;
    }
    Ok(bytes)
}

/// One batch of configurations. A retry is a new round with a new id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct RoundId(Uuid);

impl RoundId {
    /// `incarnation` is drawn at random for each start of a scheduler and `serial` counts its rounds, so ids never
    /// repeat.
    pub fn new(incarnation: u64, serial: u64) -> Self {
        Self(Uuid::from_u64_pair(incarnation, serial))
    }
}

impl fmt::Display for RoundId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// One measurer, from its start to its exit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct MeasurerId(pub Uuid);

impl fmt::Display for MeasurerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A GPU or CPU model. Times from different classes are never compared.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(from = "String")]
pub struct DeviceClass(String);

impl DeviceClass {
    const MAX_CHARS: usize = 100;

    /// Spellings of one model agree: `NVIDIA A100-PCIE` and `nvidia-a100-pcie` are one class.
    pub fn new(name: &str) -> Self {
        let lower = name.to_lowercase();
        let words: Vec<&str> = lower.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
        Self(words.join("-").chars().take(Self::MAX_CHARS).collect::<String>().trim_end_matches('-').to_owned())
    }

    /// The class of replayed tasks, which every measurer serves.
    pub fn any() -> Self {
        Self("any".to_owned())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<String> for DeviceClass {
    fn from(name: String) -> Self {
        Self::new(&name)
    }
}

impl fmt::Display for DeviceClass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_survive_text_and_refuse_anything_else() {
        let id = TaskId::of(b"saxpy");
        assert_eq!(id.to_string().parse::<TaskId>().unwrap(), id);
        for bad in ["", "9f2c41d07be", "9F2C41D07BE3", "../../../etc", "éééééé"] {
            assert!(bad.parse::<TaskId>().is_err(), "{bad}");
        }
    }

    #[test]
    fn spellings_of_one_device_agree() {
        assert_eq!(DeviceClass::new(" NVIDIA A100-PCIE_40GB ").as_str(), "nvidia-a100-pcie-40gb");
    }
}
