//! Which macros a source could use. A size that it cannot use is left undefined, so that one binary serves every shape.
//!
//! No condition is evaluated and no macro expanded. Every doubt counts as a use, which costs only a compilation.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use tunefleet_common::spec::Kernel;

/// The headers of C, POSIX and OpenMP that kernels commonly include, without `.h`.
const STANDARD_HEADERS: &str = "alloca assert complex ctype errno fcntl fenv float inttypes limits malloc math memory \
                                omp pthread sched signal stdalign stdarg stdatomic stdbool stddef stdint stdio stdlib \
                                stdnoreturn string strings tgmath threads time unistd";
/// How the names of the compiler's and the system's other headers start.
const SYSTEM_HEADERS: [&str; 3] = ["sys/", "arm_", "riscv_"];
/// How the macros start by which those headers, and NVIDIA's, are configured.
const LIBRARY_MACROS: [&str; 10] =
    ["_", "NDEBUG", "CUDA", "CUB", "CCCL", "LIBCUDACXX", "THRUST", "CUTE", "CUTLASS", "NV"];
/// The options that put a header ahead of the source.
const HEADER_OPTIONS: [&str; 5] = ["-include", "-imacros", "--include", "--imacros", "--pre-include"];

/// Says whether a header that is not among the task's files is a library's, which reads none of the task's macros.
pub(crate) type IsLibrarys = fn(&str) -> bool;

/// The words of a source, of the headers that it includes and of its flags.
#[derive(Debug, Default)]
pub(crate) struct Mentions {
    words: HashSet<String>,
    /// Whether the compiler may read something that was not seen here.
    is_incomplete: bool,
}

impl Mentions {
    /// Reads `source`, one of the kernel's files, which are all in `folder`.
    pub(super) fn of(kernel: &Kernel, source: &str, folder: &Path, is_librarys: IsLibrarys) -> Self {
        let mut mentions = Self::default();
        let mut headers = mentions.read_flags(&kernel.flags);
        let (mut unread, mut seen) = (vec![source], BTreeSet::from([source]));
        while let Some(path) = unread.pop() {
            match std::fs::read(folder.join(path)) {
                Ok(bytes) => headers.extend(mentions.read_source(&String::from_utf8_lossy(&bytes))),
                Err(_) => mentions.is_incomplete = true,
            }
            for header in headers.drain(..) {
                // Which folder the compiler finds it in is not worked out: every file of that name counts.
                let is_named = |path: &&String| Path::new(path).file_name() == Path::new(&header).file_name();
                let own: Vec<&str> = kernel.files.keys().filter(is_named).map(String::as_str).collect();
                let is_known = !own.is_empty() || is_standard(&header) || is_librarys(&header);
                mentions.is_incomplete |= header.starts_with('/') || !is_known;
                unread.extend(own.into_iter().filter(|path| seen.insert(path)));
            }
        }
        mentions
    }

    /// Gives the headers that the flags include.
    fn read_flags(&mut self, flags: &[String]) -> Vec<String> {
        let (mut headers, mut follows_option) = (Vec::new(), false);
        for flag in flags {
            self.words.extend(words(flag).map(str::to_owned));
            // `-DWIDTH=N` names `WIDTH` as well as `N`.
            self.words.extend(words(flag.get(2..).unwrap_or_default()).map(str::to_owned));
            let joined = HEADER_OPTIONS.iter().find_map(|option| flag.strip_prefix(option));
            let joined = joined.filter(|rest| !rest.starts_with('-')).map(|rest| rest.trim_start_matches(['=', ' ']));
            headers.extend(if follows_option { Some(flag.as_str()) } else { joined.filter(|path| !path.is_empty()) });
            follows_option = joined == Some("");
            // A file of further options, or options that are passed on to another program.
            let passes_header =
                joined.is_none() && flag.split([',', ' ', '=']).any(|part| HEADER_OPTIONS.contains(&part));
            self.is_incomplete |=
                passes_header || ["@", "-optf", "--options-file"].iter().any(|start| flag.starts_with(start));
        }
        headers.into_iter().map(str::to_owned).collect()
    }

    /// Gives the headers that the text includes.
    fn read_source(&mut self, text: &str) -> Vec<String> {
        // Trigraphs can spell `#` and join lines.
        self.is_incomplete |= text.contains("??=") || text.contains("??/");
        let text = splice_lines(text);
        let code = without_comments(&text);
        self.words.extend(words(&code).collect::<HashSet<_>>().into_iter().map(str::to_owned));
        let mut headers = Vec::new();
        for line in code.lines().map(|line| line.trim_start_matches('\u{feff}').trim_start()) {
            let directive = line.strip_prefix('#').or(line.strip_prefix("%:")).unwrap_or_default().trim_start();
            let Some(target) =
                ["include_next", "include", "import"].iter().find_map(|word| directive.strip_prefix(word))
            else {
                continue;
            };
            let between = |open, close| Some(target.trim_start().strip_prefix(open)?.split_once(close)?.0.to_owned());
            match between('"', '"').or_else(|| between('<', '>')) {
                Some(header) => headers.push(header),
                None => self.is_incomplete = true,
            }
        }
        headers
    }

    /// Whether defining `name` could change the binary. `more` is the other text that the compiler gets.
    pub(super) fn may_use(&self, name: &str, more: &str) -> bool {
        let is_word = |piece: &str| {
            self.words.contains(piece)
                || words(more).any(|word| word == piece)
                || piece.bytes().all(|byte| byte.is_ascii_digit())
        };
        // `##` can paste the name together from several words, and from any number.
        let mut ends = vec![0];
        for end in 1..=name.len() {
            if ends.iter().any(|&start| name.get(start..end).is_some_and(is_word)) {
                ends.push(end);
            }
        }
        self.is_incomplete
            || ends.last() == Some(&name.len())
            || LIBRARY_MACROS.iter().any(|start| name.starts_with(start))
    }
}

fn is_standard(header: &str) -> bool {
    let is_c = |stem: &str| STANDARD_HEADERS.split_whitespace().any(|known| known == stem) || stem.ends_with("intrin");
    let is_cpp = header.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
    is_cpp
        || header.strip_suffix(".h").is_some_and(is_c)
        || SYSTEM_HEADERS.iter().any(|start| header.starts_with(start))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// Joins each line that ends with a backslash to the next, as a compiler does first.
fn splice_lines(text: &str) -> String {
    let mut spliced = String::with_capacity(text.len());
    for line in text.lines().flat_map(|line| line.split('\r')) {
        match line.trim_end().strip_suffix('\\') {
            Some(start) => spliced.push_str(start),
            None => spliced.extend([line, "\n"]),
        }
    }
    spliced
}

/// Each comment becomes a space. Strings stay, since `_Pragma("unroll N")` expands the macros in one.
fn without_comments(text: &str) -> String {
    let (mut code, mut rest) = (String::with_capacity(text.len()), text);
    while let Some(start) = rest.find(['/', '"', '\'']) {
        code.push_str(&rest[..start]);
        rest = &rest[start..];
        let last_word =
            code.rsplit(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '\'').next().unwrap_or_default();
        let is_digit_separator = rest.starts_with('\'') && last_word.starts_with(|c: char| c.is_ascii_digit());
        let is_comment = rest.starts_with("//") || rest.starts_with("/*");
        let length = if rest.starts_with("//") {
            rest.find('\n')
        } else if is_comment {
            rest[2..].find("*/").map(|end| end + 4)
        } else if rest.starts_with('/') || is_digit_separator {
            Some(1)
        } else if rest.starts_with('"') && last_word.ends_with('R') {
            // A raw string, or a macro before a plain one. All that follows is kept, which is right for both.
            None
        } else {
            literal_length(rest)
        };
        let (taken, after) = rest.split_at(length.unwrap_or(rest.len()));
        code.push_str(if is_comment { " " } else { taken });
        rest = after;
    }
    code + rest
}

/// The length of the string or character that `text` starts with. One that is never closed ends with its line.
fn literal_length(text: &str) -> Option<usize> {
    let mut characters = text.char_indices();
    let (_, quote) = characters.next()?;
    while let Some((at, character)) = characters.next() {
        if character == '\\' {
            characters.next();
        } else if character == quote || character == '\n' {
            return Some(at + 1);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use tunefleet_common::ids::FileHash;

    use super::*;
    use crate::kernel::self_test_kernel;

    fn may_use(name: &str, source: &str, flags: &str) -> bool {
        let (folder, mut kernel) = (tempfile::tempdir().unwrap(), self_test_kernel("k.c"));
        for (path, text) in [("k.c", source), ("lib/a.h", "#include \"b.h\""), ("lib/b.h", "ROWS"), ("data", "N ROWS")]
        {
            crate::files::write(&folder.path().join(path), text.as_bytes()).unwrap();
            kernel.files.insert(path.to_owned(), FileHash::of(b""));
        }
        kernel.flags = flags.split_whitespace().map(str::to_owned).collect();
        Mentions::of(&kernel, "k.c", folder.path(), |header| header.starts_with("cub/")).may_use(name, "f<TILE>")
    }

    #[test]
    fn comments_other_words_and_libraries_are_no_use() {
        for source in [
            "void f(int n, int NN, int N_) {}",
            "// N isn't known \\\n N\n/* N\n N */",
            "int a = 1'000; char b = '\"'; // N\n char *c = \"\\\"\"; /* N */",
            "#include <stdio.h>\n#include <immintrin.h>\n#include <vector>\n#include <cub/cub.cuh>\n#include \"a.h\"",
            "// #include \"elsewhere.h\"",
            "#define PASTE(a, b) a##b",
        ] {
            assert!(!may_use("N", source, "-O2 -I/opt/cub --include-path=lib"), "{source}");
        }
        assert!(!may_use("ROWS", "int rows;", ""), "a file that is not included does not count");
    }

    #[test]
    fn every_way_to_reach_a_macro_is_a_use() {
        for (name, source, flags) in [
            ("N", "#if N > 1", ""),
            ("N", "char *a = \"/*\"; int b = N; /* */", ""),
            ("N", "char a = '\"'; char *b = \"//\"; N", ""),
            ("N", "auto a = R\"(\" /*)\"; N /* */", ""),
            ("N", "a/N // a", ""),
            ("N", "// a\rN", ""),
            ("N", "_Pragma(\"unroll N\")", ""),
            ("ROWS", "RO\\\r\nWS", ""),
            ("ROWS", " # /* a\n */ include <lib/a.h>", ""),
            ("ROWS", "", "-include lib/a.h"),
            ("ROWS", "", "--pre-include=lib/a.h"),
            ("DIM_0", "#define DIM(i) DIM_##i", ""),
            ("SEQ_LEN", "CAT(SEQ, _LEN)", ""),
            ("N", "WIDTH", "-DWIDTH=N"),
            ("TILE", "", ""),
            ("NDEBUG", "#include <assert.h>", ""),
            ("N", "#include HEADER", ""),
            ("N", "#include <mine/gemm.h>", ""),
            ("N", "#include \"/opt/a.h\"", ""),
            ("N", "", "-include/opt/c.h"),
            ("N", "", "-Wp,-include,c.h"),
            ("N", "", "@options"),
            ("N", "??=include \"c.h\"", ""),
        ] {
            assert!(may_use(name, source, flags), "{name} in {source:?} with {flags:?}");
        }
    }
}
