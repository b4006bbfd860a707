//! Numbers as spreadsheets write them, in any country.

/// Marks that only ever stand between thousands.
const GROUP_MARKS: [char; 7] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’', '_'];

#[derive(Debug, PartialEq)]
pub(super) enum Reading {
    /// The number in plain form, and the decimal mark that its spelling shows the file to have.
    Number {
        plain: String,
        decimal_mark: Option<char>,
    },
    /// As in `1,024`, this mark may stand before decimals or between thousands.
    Ambiguous(char),
    NoNumber,
}

fn other_mark(mark: char) -> char {
    if mark == '.' { ',' } else { '.' }
}

pub(super) fn read(cell: &str) -> Reading {
    match (plain(cell, '.'), plain(cell, ',')) {
        (Some(plain), Some(other)) if plain == other => Reading::Number { plain, decimal_mark: None },
        (Some(_), Some(_)) => Reading::Ambiguous(if cell.contains('.') { '.' } else { ',' }),
        (Some(plain), None) => Reading::Number { plain, decimal_mark: Some('.') },
        (None, Some(plain)) => Reading::Number { plain, decimal_mark: Some(',') },
        (None, None) => Reading::NoNumber,
    }
}

/// The number as Rust parses one, if the cell holds one with this decimal mark.
pub(super) fn plain(cell: &str, decimal_mark: char) -> Option<String> {
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let (sign, unsigned) = match cell.strip_prefix(['-', '−']) {
        Some(rest) => ("-", rest),
        None => ("", cell.strip_prefix('+').unwrap_or(cell)),
    };
    let (mantissa, exponent) = unsigned.split_at(unsigned.find(['e', 'E']).unwrap_or(unsigned.len()));
    let (whole, fraction) = mantissa.split_once(decimal_mark).unwrap_or((mantissa, ""));
    let groups: Vec<&str> = whole.split(|c| c == other_mark(decimal_mark) || GROUP_MARKS.contains(&c)).collect();
    let is_grouped_well = match groups.as_slice() {
        // In India, the groups before the last have two digits.
        [first, middle @ .., last] => {
            (1..=3).contains(&first.len())
                && !first.starts_with('0')
                && middle.iter().all(|group| (2..=3).contains(&group.len()))
                && last.len() == 3
                && exponent.is_empty()
        }
        _ => true,
    };
    let (whole, point) = (groups.concat(), if fraction.bytes().all(|byte| byte == b'0') { "" } else { "." });
    let is_number = is_grouped_well && is_digits(&whole) && is_digits(fraction) && whole.len() + fraction.len() > 0;
    let plain = format!("{sign}0{whole}{point}{}{exponent}", if point.is_empty() { "" } else { fraction });
    (is_number && plain.parse::<f64>().is_ok_and(f64::is_finite)).then_some(plain)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_gives_its_number_or_is_ambiguous() {
        for (cells, wanted) in [
            (&["1024", "+1024", "1024.0", "1024,00", "1 024", "1'024", "1,024.00", "1.024,0", "1.024E+03"][..], 1024.0),
            (&["1,048,576", "1.048.576", "10,48,576", "1\u{202f}048\u{202f}576"], 1_048_576.0),
            (&["0.125", "0,125", ".125", "1.25e-1"], 0.125),
            (&["-3", "−3"], -3.0),
        ] {
            for cell in cells {
                let Reading::Number { plain, .. } = read(cell) else { panic!("{cell}") };
                assert_eq!(plain.parse(), Ok(wanted), "{cell}");
            }
        }
        assert_eq!(["1,024", "2.000"].map(read), [Reading::Ambiguous(','), Reading::Ambiguous('.')]);
        for cell in ["", "-", ".", "e5", "1e", "1e999", "nan", "inf", "1 2", "1,2,3", "4k", "12%", "0x10", "1/2"] {
            assert_eq!(read(cell), Reading::NoNumber, "{cell}");
        }
    }
}
