//! Encodes a configuration as the features `xⱼ`. They use only what holds for GPU kernels in general, and never a
//! parameter's name.
//!
//! A *size* is a parameter with three or more whole numbers, none negative, such as `BLOCK = [32, 48, 64]`.

use tunefleet_common::value::{Config, Parameter, Value};

use crate::constants::{
    CHOICE_WEIGHT, IDENTITY_WEIGHT, MAX_MULTIPLIED_SIZES, PAIR_WEIGHT, POWER_OF_TWO_WEIGHT, TOTAL_FEATURE_WEIGHT,
    TRAILING_ZEROS_WEIGHT, UNPAIRED_RANK_WEIGHT, UNSIZED_DOUBLINGS, WIDE_RANGE_DOUBLINGS,
};

/// One input of the Gaussian process. Each variant holds the index of its parameter, or of its two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Feature {
    /// The category of an unordered parameter: one that holds text, or has two values.
    Choice(usize),
    /// A number's position among its parameter's values, scaled to 0..=1.
    Rank(usize),
    /// The same number as a category, so that one value can differ from both of its neighbours.
    Identity(usize),
    /// 1 if a size is a power of two, and otherwise 0.
    PowerOfTwo(usize),
    /// Trailing zero bits, which stand for alignment and for whole warps.
    TrailingZeros(usize),
    /// The logarithm of two sizes' product, scaled to 0..=1: for example, the threads in a block.
    Product(usize, usize),
    /// The logarithm of two sizes' ratio, scaled to 0..=1: for example, the elements for each warp.
    Ratio(usize, usize),
}

impl Feature {
    /// The same feature in a space whose parameters have other indices.
    pub(crate) fn renumbered(self, index: impl Fn(usize) -> Option<usize>) -> Option<Self> {
        Some(match self {
            Self::Choice(parameter) => Self::Choice(index(parameter)?),
            Self::Rank(parameter) => Self::Rank(index(parameter)?),
            Self::Identity(parameter) => Self::Identity(index(parameter)?),
            Self::PowerOfTwo(parameter) => Self::PowerOfTwo(index(parameter)?),
            Self::TrailingZeros(parameter) => Self::TrailingZeros(index(parameter)?),
            Self::Product(first, second) => Self::Product(index(first)?, index(second)?),
            Self::Ratio(first, second) => Self::Ratio(index(first)?, index(second)?),
        })
    }
}

/// The features of one value of a size.
#[derive(Clone, Copy)]
struct SizeFeatures {
    /// `log₂(value / smallest value)`.
    doublings: f32,
    /// The value's trailing zero bits, scaled to 0..=1 over the parameter's values.
    trailing_zeros: f32,
    is_power_of_two: bool,
}

pub(crate) struct Encoding {
    pub features: Vec<Feature>,
    value_counts: Vec<usize>,
    /// For each parameter, the features of each of its values. Empty for a parameter that is not a size.
    sizes: Vec<Vec<SizeFeatures>>,
    /// For each parameter whose numbers are text, the rank of each value as a number. Empty for any other.
    ranks: Vec<Vec<u32>>,
}

impl Encoding {
    pub(crate) fn new(parameters: &[Parameter]) -> Self {
        let typed = |parameter: &Parameter| parameter.as_numbers().unwrap_or_else(|| (parameter.clone(), Vec::new()));
        let (parameters, ranks): (Vec<Parameter>, Vec<Vec<u32>>) = parameters.iter().map(typed).unzip();
        let sizes: Vec<Vec<SizeFeatures>> =
            parameters.iter().map(|p| sizes_of(&p.values).unwrap_or_default()).collect();
        let mut features = Vec::new();
        for (index, parameter) in parameters.iter().enumerate() {
            if is_ordered(parameter) {
                features.extend([Feature::Rank(index), Feature::Identity(index)]);
            } else if parameter.values.len() > 1 {
                features.push(Feature::Choice(index));
            }
            let powers = sizes[index].iter().filter(|size| size.is_power_of_two).count();
            if powers < sizes[index].len() {
                features.extend((powers > 0).then_some(Feature::PowerOfTwo(index)));
                features.extend(
                    sizes[index].iter().any(|size| size.trailing_zeros > 0.0).then_some(Feature::TrailingZeros(index)),
                );
            }
        }
        let multiplied: Vec<usize> = (0..sizes.len()).filter(|&index| !sizes[index].is_empty()).collect();
        if multiplied.len() <= MAX_MULTIPLIED_SIZES {
            for (place, &second) in multiplied.iter().enumerate() {
                features.extend(multiplied[..place].iter().map(|&first| Feature::Product(first, second)));
                features.extend(multiplied[..place].iter().map(|&first| Feature::Ratio(first, second)));
            }
        }
        Self {
            features,
            value_counts: parameters.iter().map(|parameter| parameter.values.len()).collect(),
            sizes,
            ranks,
        }
    }

    /// The place of `config`'s value among its parameter's, with numbers in ascending order.
    fn position(&self, config: &Config, parameter: usize) -> usize {
        let position = config.0[parameter];
        *self.ranks[parameter].get(position as usize).unwrap_or(&position) as usize
    }

    /// Appends each feature of `config` to `point`.
    pub(crate) fn encode(&self, config: &Config, point: &mut Vec<f32>) {
        let position = |parameter: usize| self.position(config, parameter);
        let size = |parameter: usize| self.sizes[parameter][position(parameter)];
        let span = |parameter: usize| self.sizes[parameter].last().map_or(1.0, |size| size.doublings);
        point.extend(self.features.iter().map(|&feature| match feature {
            Feature::Choice(parameter) | Feature::Identity(parameter) => position(parameter) as f32,
            Feature::Rank(parameter) => position(parameter) as f32 / (self.value_counts[parameter] - 1) as f32,
            Feature::PowerOfTwo(parameter) => f32::from(size(parameter).is_power_of_two),
            Feature::TrailingZeros(parameter) => size(parameter).trailing_zeros,
            Feature::Product(a, b) => (size(a).doublings + size(b).doublings) / (span(a) + span(b)),
            Feature::Ratio(a, b) => (size(a).doublings + span(b) - size(b).doublings) / (span(a) + span(b)),
        }));
    }

    /// The inputs of a linear model: a constant, and one for each ordered or two-valued parameter. A size's is its
    /// doublings from the middle of its range.
    pub(crate) fn linear_inputs(&self, config: &Config) -> Vec<f32> {
        let input = |parameter: usize| match self.sizes[parameter].as_slice() {
            sizes @ [.., last] => sizes[self.position(config, parameter)].doublings - last.doublings / 2.0,
            [] => self.offset_from_middle(config, parameter),
        };
        std::iter::once(1.0).chain(self.linear_parameters().map(input)).collect()
    }

    /// The prior of each input of [`Self::linear_inputs`].
    pub(crate) fn linear_prior<T: Copy>(&self, constant: T, of_size: T, of_other: T) -> Vec<T> {
        let each = self.linear_parameters().map(|index| if self.sizes[index].is_empty() { of_other } else { of_size });
        std::iter::once(constant).chain(each).collect()
    }

    fn linear_parameters(&self) -> impl Iterator<Item = usize> {
        self.features.iter().filter_map(|&feature| match feature {
            Feature::Rank(parameter) => Some(parameter),
            Feature::Choice(parameter) if self.value_counts[parameter] == 2 => Some(parameter),
            _ => None,
        })
    }

    /// From -1 at a parameter's first value to 1 at its last.
    fn offset_from_middle(&self, config: &Config, parameter: usize) -> f32 {
        2.0 * self.position(config, parameter) as f32 / (self.value_counts[parameter] - 1) as f32 - 1.0
    }

    /// `zⱼ(x)`: each ordered parameter's offset from the middle of its range, from -1 to 1.
    pub(crate) fn offsets(&self, config: &Config) -> impl Iterator<Item = f32> {
        self.ordered_parameters().map(|parameter| self.offset_from_middle(config, parameter))
    }

    /// `e(x)`: how far `config` lies from the middle of the ranges, as the sum of the squared offsets. A narrow range
    /// counts for less: the end of a wide one is likely to be absurd, while any value of a narrow one is plausible.
    pub(crate) fn edge_distance(&self, config: &Config) -> f32 {
        let term = |parameter: usize| {
            let doublings = self.sizes[parameter].last().map_or(UNSIZED_DOUBLINGS, |size| size.doublings);
            (self.offset_from_middle(config, parameter) * (doublings / WIDE_RANGE_DOUBLINGS).min(1.0)).powi(2)
        };
        self.ordered_parameters().map(term).sum()
    }

    pub(crate) fn ordered_parameters(&self) -> impl Iterator<Item = usize> {
        self.features
            .iter()
            .filter_map(|&feature| if let Feature::Rank(parameter) = feature { Some(parameter) } else { None })
    }

    /// `q(x)`: how many of `config`'s sizes are not a power of two, although their parameter offers one.
    pub(crate) fn non_power_count(&self, config: &Config) -> f32 {
        let is_odd = |feature: &&Feature| match **feature {
            Feature::PowerOfTwo(parameter) => !self.sizes[parameter][self.position(config, parameter)].is_power_of_two,
            _ => false,
        };
        self.features.iter().filter(is_odd).count() as f32
    }

    /// Each feature's ARD weight before there is data.
    pub(crate) fn default_weights(&self) -> Vec<f32> {
        let varying = self.value_counts.iter().filter(|&&count| count > 1).count();
        let sizes = self.sizes.iter().filter(|sizes| !sizes.is_empty()).count();
        let is_paired = |index: usize| !self.sizes[index].is_empty() && (2..=MAX_MULTIPLIED_SIZES).contains(&sizes);
        let share = |feature: &Feature| match feature {
            Feature::Choice(_) => CHOICE_WEIGHT,
            Feature::Rank(index) if is_paired(*index) => 1.0,
            Feature::Rank(_) => UNPAIRED_RANK_WEIGHT,
            Feature::Identity(_) => IDENTITY_WEIGHT,
            Feature::PowerOfTwo(_) => POWER_OF_TWO_WEIGHT,
            Feature::TrailingZeros(_) => TRAILING_ZEROS_WEIGHT,
            Feature::Product(..) | Feature::Ratio(..) => PAIR_WEIGHT / sizes as f32,
        };
        self.features.iter().map(|feature| share(feature) * TOTAL_FEATURE_WEIGHT / varying as f32).collect()
    }
}

/// Whether a parameter has three or more values, all numbers, so that their order means something.
pub(crate) fn is_ordered(parameter: &Parameter) -> bool {
    parameter.values.len() > 2 && parameter.values.iter().all(|value| value.as_f64().is_some())
}

fn sizes_of(values: &[Value]) -> Option<Vec<SizeFeatures>> {
    // Zero usually turns something off, which is most like doing it once.
    let whole = |value: &Value| if let Value::Int(int @ 0..) = value { Some(int.unsigned_abs().max(1)) } else { None };
    let numbers: Vec<u64> = values.iter().map(whole).collect::<Option<_>>().filter(|_| values.len() > 2)?;
    let doublings = |number: u64| (number as f32 / numbers[0] as f32).log2();
    let zeros = || numbers.iter().map(|number| number.trailing_zeros());
    let (fewest, most) = (zeros().min()?, zeros().max()?);
    let size = |&number: &u64| SizeFeatures {
        doublings: doublings(number),
        trailing_zeros: (number.trailing_zeros() - fewest) as f32 / (most - fewest).max(1) as f32,
        is_power_of_two: number.is_power_of_two(),
    };
    (numbers.is_sorted() && doublings(*numbers.last()?) > 0.0).then(|| numbers.iter().map(size).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_as_text_have_the_features_of_numbers() {
        let point = |values: &[Value], position: u32| {
            let encoding = Encoding::new(&[Parameter { name: "B".to_owned(), values: values.to_vec() }]);
            let (config, mut point) = (Config::from_iter([position]), Vec::new());
            encoding.encode(&config, &mut point);
            (point, encoding.linear_inputs(&config), encoding.edge_distance(&config))
        };
        let texts = ["128", "16", "48"].map(|text| Value::Text(text.to_owned()));
        for (as_text, as_number) in [(0, 2), (1, 0), (2, 1)] {
            assert_eq!(point(&texts, as_text), point(&[16, 48, 128].map(Value::Int), as_number));
        }
    }
}
