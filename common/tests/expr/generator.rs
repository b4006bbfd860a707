//! Random expressions. Brackets are often left out, so that precedence is tested too.

use rand::Rng;
use rand_chacha::ChaCha8Rng;

#[rustfmt::skip]
const ATOMS: &[&str] = &[
    "0", "1", "2", "3", "7", "-1", "-5", "32", "1_000", "0x1f", "0b101", "a", "b", "x", "True", "False", "0.0", "-0.0",
    "0.1", "2.5", "-3.5", ".5", "1e-3", "2.675", "1e22", "9007199254740993", "-4611686018427387905", "2**70",
];
/// `N` is a number, `S` a sequence and `C` a comparison operator, though any may turn out otherwise. `?` is `None`.
#[rustfmt::skip]
const NUMBERS: &[&str] = &[
    "N + N", "N - N", "N * N", "N / N", "N // N", "N % N", "N ** 2", "2 ** N", "N ** N", "N << N", "N >> N", "N & N",
    "N | N", "N ^ N", "-N", "+N", "~N", "(not N)", "not N", "N C N", "N C N C N", "N and N", "N or N", "N if N else N",
    "int(N) in (S)", "N not in list(S)", "S C S", "abs(N)", "int(N)", "float(N)", "bool(S)", "round(N)", "round(N, 2)", "min(N, N)",
    "max(N, N, N)", "min(S)", "max(S)", "len(S)", "sum(S)", "all(S)", "any(N // a for a in S)", "pow(N, N)", "S[N]",
    "S[-1]", "math.ceil(N)", "math.floor(N)", "math.log2(N)", "math.log(N, N)", "math.sqrt(N)", "math.isqrt(N)",
    "math.gcd(N, N)", "math.prod(S)",
    "((N) is ?)", "(? is not ?)", "(? in (N, ?))", "(? or N)", "s C 'row'", "'o' in s", "(s + \"é\" * 2)[N:]", "int('12')",
];
#[rustfmt::skip]
const SEQUENCES: &[&str] = &[
    "[]", "[N]", "[N, N, N]", "[1, 2, 4, 8]", "(N, N)", "(N,)", "range(N)", "range(N, N)", "range(N, N, N)",
    "range(9, -9, -4)", "list(S)", "tuple(S)", "sorted(S)", "S + S", "S * 2", "S[N:N]", "S[::N]", "S[N::-1]",
    "[N for a in S]", "[N for a in S if N]", "[N for a in S for b in S if N]", "[a - b for a, b in [(N, N), S]]",
];
const COMPARISONS: &[&str] = &["<", "<=", "==", "!=", ">", ">="];

pub(crate) fn expand(symbol: char, depth: u32, rng: &mut ChaCha8Rng) -> String {
    let choices = match symbol {
        'N' if depth == 0 || rng.random_bool(0.2) => ATOMS,
        'N' => NUMBERS,
        'S' if depth == 0 => &SEQUENCES[..10],
        'S' => SEQUENCES,
        'C' => COMPARISONS,
        '?' => return "None".to_owned(),
        _ => return symbol.to_string(),
    };
    let pattern = choices[rng.random_range(0..choices.len())];
    let text: String = pattern.chars().map(|symbol| expand(symbol, depth.saturating_sub(1), rng)).collect();
    if symbol != 'C' && rng.random_bool(0.4) { format!("({text})") } else { text }
}
