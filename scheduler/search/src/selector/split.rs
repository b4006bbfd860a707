//! The questions that a rule may ask of a shape's sizes.

use tunefleet_common::expr::Expr;
use tunefleet_common::value::{Value, Values};

use crate::family::context::Axis;

/// Products and ratios are asked of no more sizes than this, since their number grows with its square.
const MAX_COMBINED_SIZES: usize = 5;
const DIVISORS: [i64; 7] = [2, 4, 8, 16, 32, 64, 128];
const MAX_CHOICES: usize = 32;
const COMBINED_CREDIT: f64 = 0.9;

/// A number that is computed from the sizes. A split compares it with a limit.
#[derive(Clone)]
pub(super) enum Quantity {
    /// One size, or several multiplied.
    Product(Vec<String>),
    Ratio(String, String),
    /// 0 if the size is a multiple of the number, and otherwise 1.
    Remainder(String, i64),
    /// 0 if the size has this value, and otherwise 1.
    Differs(String, Value),
}

impl Quantity {
    /// All that are worth asking of these sizes, the simplest first.
    pub(super) fn all(axes: &[Axis]) -> Vec<Self> {
        let (mut simple, mut remainders, mut extents) = (Vec::new(), Vec::new(), Vec::new());
        let is_name = |axis: &&Axis| Expr::parse(&axis.name).is_ok_and(|expr| expr.names().eq([axis.name.as_str()]));
        for Axis { name, values, range } in axes.iter().filter(is_name) {
            if range.is_none() {
                simple.extend(values.iter().take(MAX_CHOICES).map(|value| Self::Differs(name.clone(), value.clone())));
                continue;
            }
            simple.push(Self::Product(vec![name.clone()]));
            if values.iter().all(|value| matches!(value, Value::Int(0..))) {
                remainders.extend(DIVISORS.map(|divisor| Self::Remainder(name.clone(), divisor)));
                extents.extend((!values.contains(&Value::Int(0))).then(|| name.clone()));
            }
        }
        extents.truncate(MAX_COMBINED_SIZES);
        for (place, first) in extents.iter().enumerate() {
            for second in &extents[place + 1..] {
                simple.extend([
                    Self::Product(vec![first.clone(), second.clone()]),
                    Self::Ratio(first.clone(), second.clone()),
                ]);
            }
        }
        simple.extend((extents.len() == 3).then_some(Self::Product(extents)));
        [simple, remainders].concat()
    }

    /// The fraction of a split's gain that counts. A question of several sizes must do clearly better than one of a single
    /// size, since there are more such questions to fit by chance, and they are harder to read.
    pub(super) fn credit(&self) -> f64 {
        match self {
            Self::Ratio(..) => COMBINED_CREDIT,
            Self::Product(names) if names.len() > 1 => COMBINED_CREDIT,
            _ => 1.0,
        }
    }

    pub(super) fn of(&self, sizes: &Values) -> f64 {
        let number = |name: &String| sizes.get(name).and_then(Value::as_f64).unwrap_or(1.0);
        match self {
            Self::Product(names) => names.iter().map(number).product(),
            Self::Ratio(above, below) => number(above) / number(below),
            Self::Remainder(name, divisor) => {
                f64::from(!matches!(sizes.get(name), Some(Value::Int(size)) if size % divisor == 0))
            }
            Self::Differs(name, value) => f64::from(sizes.get(name) != Some(value)),
        }
    }

    /// The Python expression that holds where the quantity is at most `limit`.
    pub(super) fn test(&self, limit: f64) -> String {
        // A whole number beyond 64 bits needs the form of a float.
        let limit = if limit.abs() < 1e15 { limit.to_string() } else { format!("{limit:e}") };
        match self {
            Self::Product(names) => format!("{} <= {limit}", names.join(" * ")),
            Self::Ratio(above, below) if limit == "1" => format!("{above} <= {below}"),
            Self::Ratio(above, below) => format!("{above} <= {limit} * {below}"),
            Self::Remainder(name, divisor) => format!("{name} % {divisor} == 0"),
            Self::Differs(name, value) => format!("{name} == {}", python_literal(value)),
        }
    }
}

fn python_literal(value: &Value) -> String {
    match value {
        Value::Bool(flag) => if *flag { "True" } else { "False" }.to_owned(),
        Value::Text(text) => {
            format!("'{}'", text.replace('\\', r"\\").replace('\'', r"\'").replace('\n', r"\n").replace('\r', r"\r"))
        }
        other => other.to_string(),
    }
}

/// A limit that `below` is within and `above` is beyond: near their geometric mean, with as few digits as that allows.
pub(super) fn limit_between(below: f64, above: f64) -> f64 {
    let middle = if below > 0.0 { below.sqrt() * above.sqrt() } else { below.midpoint(above) };
    let is_whole = below.fract() == 0.0 && above.fract() == 0.0;
    let middle = if is_whole { middle.floor() } else { middle };
    let rounded = (1..17).filter_map(|decimals| format!("{middle:.decimals$e}").parse().ok());
    rounded.chain([below]).find(|limit| (below..above).contains(limit)).unwrap_or(below)
}
