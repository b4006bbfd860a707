//! Maps configurations between two spaces that agree only in part. Parameters match by name, and numbers by the nearest
//! value.

use tunefleet_common::value::{Config, Parameter, Value};

/// One entry for each parameter of the destination, or `None` if the source has no parameter of that name. An entry
/// holds the source parameter's index and, for each of its values, the position of the destination's nearest value.
pub(super) struct ConfigMapping(Vec<Option<(usize, Vec<Option<u32>>)>>);

impl ConfigMapping {
    pub(super) fn new(source: &[Parameter], destination: &[Parameter]) -> Self {
        let link = |parameter: &Parameter| {
            let index = source.iter().position(|other| other.name == parameter.name)?;
            Some((index, source[index].values.iter().map(|value| nearest(&parameter.values, value)).collect()))
        };
        Self(destination.iter().map(link).collect())
    }

    /// The source's index of one of the destination's parameters.
    pub(super) fn source_of(&self, parameter: usize) -> Option<usize> {
        self.0[parameter].as_ref().map(|link| link.0)
    }

    /// Writes `config` over `translated`, which keeps the values that `config` has no counterpart for.
    pub(super) fn apply(&self, config: &Config, translated: &mut Config) {
        for (position, link) in translated.0.iter_mut().zip(&self.0) {
            if let Some((index, positions)) = link {
                *position = positions[config.0[*index] as usize].unwrap_or(*position);
            }
        }
    }
}

fn nearest(values: &[Value], wanted: &Value) -> Option<u32> {
    let are_numbers = values.first()?.as_f64().is_some() && values.last()?.as_f64().is_some();
    let position = match wanted.as_f64().filter(|_| are_numbers) {
        None => values.iter().position(|value| value == wanted),
        Some(number) => {
            let above = values.partition_point(|value| value.as_f64().is_some_and(|value| value < number));
            let gap =
                |position: &usize| values[*position].as_f64().map_or(f64::INFINITY, |other| (other - number).abs());
            (above.saturating_sub(1)..values.len().min(above + 1)).min_by(|a, b| gap(a).total_cmp(&gap(b)))
        }
    };
    position.map(|position| position as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_go_to_the_nearest_and_the_rest_stays() {
        let parameter = |name: &str, values: &[Value]| Parameter { name: name.into(), values: values.to_vec() };
        let text = |text: &str| Value::Text(text.into());
        let source = [parameter("layout", &[text("row"), text("tiled")]), parameter("tile", &[3, 70].map(Value::Int))];
        let destination = [
            parameter("extra", &[0, 1].map(Value::Int)),
            parameter("layout", &[text("column"), text("row")]),
            parameter("tile", &[8, 64, 128].map(Value::Int)),
        ];
        for (config, expected) in [([0, 0], [1, 1, 0]), ([1, 1], [1, 0, 1])] {
            let mut translated = Config::from_iter([1, 0, 2]);
            ConfigMapping::new(&source, &destination).apply(&Config::from_iter(config), &mut translated);
            assert_eq!(*translated.0, expected);
        }
    }
}
