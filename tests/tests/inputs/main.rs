//! Users' input files: `import`, `history`, `init`, the schema, and files that are damaged or oversized.
#![allow(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod fuzzing;
mod history;
mod import;
mod limits;
mod logs;
mod mutation;
mod recordings;
mod schema;
mod starters;

use std::path::PathBuf;

const KERNEL_TUNER: &str = include_str!("t1/kernel_tuner.json");
const KTT: &str = include_str!("t1/ktt.json");
const BAT: &str = include_str!("t1/bat.json");

fn public_data(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("TUNEFLEET_DATA").expect("TUNEFLEET_DATA names the public data")).join(name)
}

/// The text as Unix, Notepad and PowerShell save it.
fn encodings(text: &str) -> [Vec<u8>; 4] {
    let windows = format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"));
    let utf16 = |order: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(order).collect();
    [text.into(), windows.clone().into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    std::io::Write::write_all(&mut encoder, bytes).unwrap();
    encoder.finish().unwrap()
}

#[track_caller]
fn edited(text: &str, old: &str, new: &str) -> String {
    assert!(text.contains(old), "{old}");
    text.replacen(old, new, 1)
}
