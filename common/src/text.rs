//! Turns the bytes of a user's file into text, unpacks gzip, and makes users' text safe to show.

pub mod csv;

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use encoding_rs::UTF_8;
use flate2::bufread::MultiGzDecoder;

/// The most that a gzip file may unpack to.
pub const MAX_UNPACKED_BYTES: usize = 512 << 20;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// Why a file cannot be read as text. The caller adds the file's name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TextError {
    #[error("line {line} is not valid {encoding}; save the file as UTF-8")]
    Encoding { encoding: &'static str, line: usize },
    #[error("line {line} holds a zero byte, so this is not a text file; check the path, or save the file as UTF-8")]
    Binary { line: usize },
    #[error("the gzip data is cut short; copy or compress the file again")]
    TruncatedGzip,
    #[error("the gzip data is damaged ({0}); copy or compress the file again")]
    DamagedGzip(String),
    #[error("it unpacks to more than the limit of {} MiB; split it into smaller files", .limit_bytes >> 20)]
    TooLarge { limit_bytes: usize },
}

/// The whole of a file or a pipe. One past the limit is refused, and never cut short.
pub fn read_at_most(path: &Path, limit_bytes: u64) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let (mut bytes, stated_bytes) = (Vec::new(), file.metadata()?.len());
    if stated_bytes > limit_bytes || file.take(limit_bytes + 1).read_to_end(&mut bytes)? as u64 > limit_bytes {
        return Err(io::Error::other(format!("it is larger than the limit of {} MiB", limit_bytes >> 20)));
    }
    Ok(bytes)
}

/// Decodes UTF-8, or UTF-16 that starts with a byte order mark. The mark is dropped.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, TextError> {
    let (text, encoding, is_malformed) = UTF_8.decode(bytes);
    let line_of = |mark: char| text.find(mark).map(|offset| 1 + text[..offset].matches('\n').count());
    if is_malformed {
        let line = line_of(char::REPLACEMENT_CHARACTER).unwrap_or(1);
        return Err(TextError::Encoding { encoding: encoding.name(), line });
    }
    match line_of('\0') {
        Some(line) => Err(TextError::Binary { line }),
        None => Ok(text),
    }
}

/// Whether a character could end a line, steer a terminal or reorder the text around it.
pub fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The text with each [unprintable](is_unprintable) character written as `\u{1b}` or `\r`, except for those in `kept`.
pub fn escaped(text: &str, kept: &[char]) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unprintable(c) && !kept.contains(&c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown
}

/// Unpacks gzip data of up to [`MAX_UNPACKED_BYTES`], and passes anything else through.
pub fn gunzip(bytes: &[u8]) -> Result<Cow<'_, [u8]>, TextError> {
    gunzip_within(bytes, MAX_UNPACKED_BYTES)
}

fn gunzip_within(bytes: &[u8], limit_bytes: usize) -> Result<Cow<'_, [u8]>, TextError> {
    if !bytes.starts_with(&GZIP_MAGIC) {
        return Ok(Cow::Borrowed(bytes));
    }
    // The trailer's length is only a hint: in a damaged file it is any number.
    let hint = bytes.last_chunk().map_or(0, |&length| u32::from_le_bytes(length) as usize);
    let mut unpacked = Vec::with_capacity(hint.min(bytes.len().saturating_mul(32)).min(limit_bytes));
    match MultiGzDecoder::new(bytes).take(limit_bytes as u64 + 1).read_to_end(&mut unpacked) {
        Ok(length) if length > limit_bytes => Err(TextError::TooLarge { limit_bytes }),
        Ok(_) => Ok(Cow::Owned(unpacked)),
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => Err(TextError::TruncatedGzip),
        Err(error) => Err(TextError::DamagedGzip(error.to_string())),
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use std::io::Write;

    use super::*;

    pub(crate) fn gzip(bytes: &[u8]) -> Vec<u8> {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    }

    #[test]
    fn every_encoding_gives_the_same_text() {
        let text = "name = \"größe 🚀\"\r\n";
        let marked = format!("\u{feff}{text}");
        let utf16 = |order: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(order).collect::<Vec<_>>();
        for bytes in [text.into(), marked.clone().into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
            assert_eq!(decode(&bytes).unwrap(), text);
        }
        assert_eq!(decode(b"").unwrap(), "");
    }

    #[test]
    fn other_bytes_are_refused_with_their_line() {
        assert_eq!(decode(b"a\ngr\xf6\xdfe"), Err(TextError::Encoding { encoding: "UTF-8", line: 2 }));
        assert_eq!(decode(b"\xff\xfea\0\n\0b"), Err(TextError::Encoding { encoding: "UTF-16LE", line: 2 }));
        assert_eq!(decode(b"a\0b\0"), Err(TextError::Binary { line: 1 }), "UTF-16 needs its mark");
        assert_eq!(decode(b"ab\n\n\0"), Err(TextError::Binary { line: 3 }));
    }

    #[test]
    fn gzip_is_unpacked_whole_or_refused() {
        let plain = b"0123456789".repeat(100);
        let packed = gzip(&plain);
        assert_eq!(gunzip(&plain).unwrap(), plain);
        assert_eq!(gunzip_within(&packed, 1000).unwrap(), plain);
        assert_eq!(gunzip(&packed.repeat(2)).unwrap(), plain.repeat(2));
        assert_eq!(gunzip_within(&packed, 999), Err(TextError::TooLarge { limit_bytes: 999 }));
        for length in 2..packed.len() {
            assert_eq!(gunzip(&packed[..length]), Err(TextError::TruncatedGzip), "{length}");
        }
    }
}
