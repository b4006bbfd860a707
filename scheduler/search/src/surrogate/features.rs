//! Encodes a configuration as the features `xⱼ`. They use only what holds for GPU kernels in general, and never a
//! parameter's name.
//!
//! A *size* is a parameter with three or more whole numbers, none negative, such as `BLOCK = [32, 48, 64]`.

use tunefleet_common::value::{Config, Parameter, Value};

use crate::constants::{
    CHOICE_WEIGHT, IDENTITY_WEIGHT, MAX_MULTIPLIED_SIZES, POWER_OF_TWO_WEIGHT, PRODUCT_WEIGHT, TOTAL_FEATURE_WEIGHT,
    TRAILING_ZEROS_WEIGHT,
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
}

impl Encoding {
    pub(crate) fn new(parameters: &[Parameter]) -> Self {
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
            }
        }
        Self { features, value_counts: parameters.iter().map(|parameter| parameter.values.len()).collect(), sizes }
    }

    /// Appends each feature of `config` to `point`.
    pub(crate) fn encode(&self, config: &Config, point: &mut Vec<f32>) {
        let position = |parameter: usize| config.0[parameter] as usize;
        let size = |parameter: usize| self.sizes[parameter][position(parameter)];
        let span = |parameter: usize| self.sizes[parameter].last().map_or(1.0, |size| size.doublings);
        point.extend(self.features.iter().map(|&feature| match feature {
            Feature::Choice(parameter) | Feature::Identity(parameter) => position(parameter) as f32,
            Feature::Rank(parameter) => position(parameter) as f32 / (self.value_counts[parameter] - 1) as f32,
            Feature::PowerOfTwo(parameter) => f32::from(size(parameter).is_power_of_two),
            Feature::TrailingZeros(parameter) => size(parameter).trailing_zeros,
            Feature::Product(a, b) => (size(a).doublings + size(b).doublings) / (span(a) + span(b)),
        }));
    }

    /// `q(x)`: how many of `config`'s sizes are not a power of two, although their parameter offers one.
    pub(crate) fn non_power_count(&self, config: &Config) -> f32 {
        let is_odd = |feature: &&Feature| match **feature {
            Feature::PowerOfTwo(parameter) => !self.sizes[parameter][config.0[parameter] as usize].is_power_of_two,
            _ => false,
        };
        self.features.iter().filter(is_odd).count() as f32
    }

    /// Each feature's ARD weight before there is data.
    pub(crate) fn default_weights(&self) -> Vec<f32> {
        let varying = self.value_counts.iter().filter(|&&count| count > 1).count();
        let sizes = self.sizes.iter().filter(|sizes| !sizes.is_empty()).count();
        let share = |feature: &Feature| match feature {
            Feature::Choice(_) => CHOICE_WEIGHT,
            Feature::Rank(_) => 1.0,
            Feature::Identity(_) => IDENTITY_WEIGHT,
            Feature::PowerOfTwo(_) => POWER_OF_TWO_WEIGHT,
            Feature::TrailingZeros(_) => TRAILING_ZEROS_WEIGHT,
            Feature::Product(..) => PRODUCT_WEIGHT / sizes as f32,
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
