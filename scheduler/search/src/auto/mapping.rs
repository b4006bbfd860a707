//! Maps configurations between two spaces that agree only in part. Parameters match by name, and numbers by the nearest
//! value.

use tunefleet_common::value::{Config, Parameter, Value};

/// One entry for each parameter of the destination, or `None` if the source has no parameter of that name. An entry
/// holds the source parameter's index and, for each of its values, the position of the destination's nearest value.
pub(crate) struct ConfigMapping(Vec<Option<(usize, Vec<Option<u32>>)>>);

impl ConfigMapping {
    pub(crate) fn new(source: &[Parameter], destination: &[Parameter]) -> Self {
        let link = |parameter: &Parameter| {
            let index = source.iter().position(|other| other.name == parameter.name)?;
            Some((index, nearest_of_each(parameter, &source[index].values)))
        };
        Self(destination.iter().map(link).collect())
    }

    /// The source's index of one of the destination's parameters.
    pub(crate) fn source_of(&self, parameter: usize) -> Option<usize> {
        self.0[parameter].as_ref().map(|link| link.0)
    }

    /// Writes `config` over `translated`, which keeps the values that `config` has no counterpart for.
    pub(crate) fn apply(&self, config: &Config, translated: &mut Config) {
        for (position, link) in translated.0.iter_mut().zip(&self.0) {
            if let Some((index, positions)) = link {
                *position = positions[config.0[*index] as usize].unwrap_or(*position);
            }
        }
    }
}

fn nearest_of_each(parameter: &Parameter, wanted: &[Value]) -> Vec<Option<u32>> {
    let Some((numbers, ranks)) = parameter.as_numbers() else {
        return wanted.iter().map(|value| nearest(&parameter.values, value)).collect();
    };
    let mut by_rank: Vec<u32> = (0..ranks.len() as u32).collect();
    by_rank.sort_by_key(|&position| ranks[position as usize]);
    wanted.iter().map(|value| Some(by_rank[nearest(&numbers.values, value)? as usize])).collect()
}

fn nearest(values: &[Value], wanted: &Value) -> Option<u32> {
    // Numbers sort before all other values.
    let numbers = values.partition_point(|value| value.as_f64().is_some());
    let same = wanted.as_f64().is_none().then(|| values.iter().position(|value| value == wanted)).flatten();
    let position = match wanted.spelt_number().filter(|_| numbers > 0 && same.is_none()) {
        None => same,
        Some(number) => {
            let above = values.partition_point(|value| value.as_f64().is_some_and(|value| value < number));
            let gap =
                |position: &usize| values[*position].as_f64().map_or(f64::INFINITY, |other| (other - number).abs());
            (above.saturating_sub(1)..numbers.min(above + 1)).min_by(|a, b| gap(a).total_cmp(&gap(b)))
        }
    };
    position.map(|position| position as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_as_text_go_to_the_nearest_too() {
        let parameter = |values: &[Value]| [Parameter { name: "B".into(), values: values.to_vec() }];
        let texts = parameter(&["128", "16", "32"].map(|text| Value::Text(text.into())));
        let numbers = parameter(&[16, 40, 100].map(Value::Int));
        let positions = |from, to| ConfigMapping::new(from, to).0.remove(0).unwrap().1;
        assert_eq!(positions(&texts, &numbers), [2, 0, 1].map(Some));
        assert_eq!(positions(&numbers, &texts), [1, 2, 0].map(Some));
    }

    #[test]
    fn numbers_go_to_the_nearest_and_the_rest_stays() {
        let parameter = |name: &str, values: &[Value]| Parameter { name: name.into(), values: values.to_vec() };
        let text = |text: &str| Value::Text(text.into());
        let source = [parameter("layout", &[text("row"), text("tiled")]), parameter("tile", &[3, 70].map(Value::Int))];
        let destination = [
            parameter("extra", &[0, 1].map(Value::Int)),
            parameter("layout", &[text("column"), text("row")]),
            parameter("tile", &[Value::Int(8), Value::Int(64), Value::Int(128), Value::None]),
        ];
        for (config, expected) in [([0, 0], [1, 1, 0]), ([1, 1], [1, 0, 1])] {
            let mut translated = Config::from_iter([1, 0, 2]);
            ConfigMapping::new(&source, &destination).apply(&Config::from_iter(config), &mut translated);
            assert_eq!(*translated.0, expected);
        }
    }
}
