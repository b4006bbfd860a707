//! Users' text stays text in a header, a table and a terminal.

use std::process::Command;

use serde_json::{Map, Value, json};
use tunefleet_common::text::is_unprintable;
use tunefleet_tests::{Finished, Folder};

/// Each would break a `#define`, or what follows it.
const NO_TOKENS: [&str; 21] = [
    "R\"(",
    "R\"x(a)\"",
    "u8R\"(a\\\")\"",
    "\"open",
    "it's",
    "\"a\\\"",
    "ends\\",
    "ends\\ ",
    "ends??/",
    "??=",
    "/* open",
    "a // b",
    "## a",
    "a %:%:",
    "__VA_ARGS__",
    "1'0 R\"('",
    "a\n#error",
    "a\rb\0c",
    "\u{1b}[2J\u{9b}2J\u{7f}",
    "a\u{202e}b",
    "a → b",
];
const TOKENS: [&str; 8] =
    ["<img src=x>", "unsigned int", "-(1 << 3)", "\"a\\\"//b\"", "'\"'", "R\"(a)\"", "std::pair<a, b>", ""];
const ODD_NAMES: [&str; 8] = ["", "a-b", "a_b", "defined", "and", "__VA_ARGS__", "9 */\\", "\u{1b}]0;x\u{7}"];

/// A finished family, whose winner has each of the texts as a value. Its other configuration fails in colour.
fn tuned() -> Folder {
    let numbered = |letter: char| move |(index, text): (usize, &str)| (format!("{letter}{index}"), json!(text));
    let mut config: Map<String, Value> = NO_TOKENS.into_iter().enumerate().map(numbered('S')).collect();
    config.extend(TOKENS.into_iter().enumerate().map(numbered('T')));
    config.extend(ODD_NAMES.into_iter().zip(1..).map(|(name, number)| (name.to_owned(), json!(number))));
    config.insert("MINUS".to_owned(), json!("-1"));
    let good = json!({"configuration": config, "times": {"runtimes": [1]}});
    config["MINUS"] = json!("-2");
    let bad = json!({"configuration": config, "invalidity": "\u{1b}[31mred\u{1b}[0m\u{8}\u{85}"});
    let folder = Folder::default();
    folder.write("r.json", json!({"kernel_name": "\u{1b}[2J", "results": [good, bad]}).to_string());
    let task = "name = 'R\"( ??/ \\'\nbackend = 'replay'\nrecording = 'r.json'\nshapes = [{ M = 1 }]";
    folder.write("c.toml", format!("name = '*/ ??/'\n[[task]]\n{task}"));
    assert_is_printable(&folder.run("tune c.toml").exits(0));
    folder
}

#[track_caller]
fn assert_is_printable(finished: &Finished) {
    let steers = |c: char| is_unprintable(c) && c != '\n' && c != '\t';
    assert!(!finished.stdout.contains(steers) && !finished.stderr.contains(steers), "{finished:?}");
}

#[test]
fn both_headers_compile_and_hold_each_text_unchanged() {
    let folder = tuned();
    let header = folder.run("export --format header").exits(0).stdout;
    for (index, tokens) in TOKENS.iter().enumerate() {
        assert!(header.contains(&format!("\n#define T{index} {tokens}\n")), "{tokens}: {header}");
    }
    folder.write("tuned.h", header);
    folder.write("dispatch.h", folder.run("export --format c").exits(0).stdout);
    let writes: String =
        (0..NO_TOKENS.len()).map(|index| format!("fwrite(S{index}, 1, sizeof S{index}, stdout);")).collect();
    let program = "#include <stdio.h>\n#include \"tuned.h\"\n#include \"dispatch.h\"\nint main(void)";
    folder.write("main.c", format!("{program} {{ {writes} printf(\"%d %d\", a_b, a_b_); }}\n"));
    for compiler in ["cc -std=c99", "cc -std=gnu11", "c++ -x c++ -std=c++11", "c++ -x c++ -std=gnu++17"] {
        let script = format!("{compiler} -Wall -Wextra -Wpedantic -Werror main.c && ./a.out");
        let finished =
            Finished::from(Command::new("sh").args(["-c", &script]).current_dir(folder.path()).output().unwrap());
        assert_eq!(finished.exits(0).stdout, NO_TOKENS.join("\0") + "\u{0}3 2");
    }
}

#[test]
fn nothing_that_is_printed_steers_a_terminal() {
    let folder = tuned();
    let exports =
        ["trials", "best", "csv", "t4", "header", "dispatch", "c"].map(|name| format!("export --format {name}"));
    let others = ["check c.toml", "status", "status --json", "explain", "explain --json", "what-if r.json"];
    for command in exports.iter().map(String::as_str).chain(others) {
        assert_is_printable(&folder.run(command).exits(0));
    }
    let best = folder.run("export --format best").json();
    for (index, text) in NO_TOKENS.iter().enumerate() {
        assert_eq!(best["tasks"][0]["config"][format!("S{index}")], *text);
    }
    let table = folder.run("export --format csv").stdout;
    for cell in [r",\u{1b}[2J\u{9b}2J\u{7f},", r",recorded as red\u{8}\u{85}", ",-1,", r",\u{1b}]0;x\u{7},"] {
        assert!(table.contains(cell), "{cell}: {table}");
    }
}

#[test]
fn no_text_becomes_markup_in_the_report() {
    let folder = tuned();
    folder.run("report --output report.html").exits(0);
    let page = std::fs::read_to_string(folder.path().join("report.html")).unwrap();
    assert!(page.contains("&lt;img src=x&gt;") && !page.contains("<img"), "{page}");
    assert!(!page.contains(|c: char| is_unprintable(c) && c != '\n' && c != '\t'), "{page:?}");
}
