//! Operations on lists, tuples, strings and ranges.

use std::sync::Arc;

use super::error::{StepCounter, UnplacedError};
use super::object::Object;

/// Python's `range`, whose items are not stored.
#[derive(Clone, Copy, Debug)]
pub(super) struct IntRange {
    start: i64,
    stop: i64,
    step: i64,
}

impl IntRange {
    pub(super) fn new(start: i128, stop: i128, step: i128) -> Result<Self, UnplacedError> {
        if step == 0 {
            return Err(UnplacedError::undefined("the step must not be zero"));
        }
        let word =
            |int| i64::try_from(int).map_err(|_| UnplacedError::limit("a range's ends and step must fit in 64 bits"));
        Ok(Self { start: word(start)?, stop: word(stop)?, step: word(step)? })
    }

    pub(super) fn length(&self) -> i128 {
        let step = i128::from(self.step);
        let distance = (i128::from(self.stop) - i128::from(self.start)) * step.signum();
        if distance > 0 { (distance - 1) / step.abs() + 1 } else { 0 }
    }

    fn item(&self, index: i128) -> i128 {
        i128::from(self.start) + index * i128::from(self.step)
    }

    pub(super) fn has(&self, int: i128) -> bool {
        let Ok(int) = i64::try_from(int) else { return false };
        let (offset, step) = (i128::from(int) - i128::from(self.start), i128::from(self.step));
        offset % step == 0 && (0..self.length()).contains(&(offset / step))
    }

    pub(super) fn has_same_items(&self, other: &Self) -> bool {
        let length = self.length();
        length == other.length() && (0..length.min(2)).all(|index| self.item(index) == other.item(index))
    }
}

impl Object {
    fn not_a_sequence(&self) -> UnplacedError {
        UnplacedError::wrong_type(format!("expected a list, found {}", self.type_name()))
    }

    pub(super) fn length(&self, steps: &mut StepCounter) -> Result<i128, UnplacedError> {
        match self {
            Self::Text(text) => steps.take(text.len()).map(|()| text.chars().count() as i128),
            Self::List(items) | Self::Tuple(items) | Self::ListOrTuple(items) => Ok(items.len() as i128),
            Self::Range(range) => Ok(range.length()),
            _ => Err(self.not_a_sequence()),
        }
    }

    pub(super) fn items(&self, steps: &mut StepCounter) -> Result<Arc<[Self]>, UnplacedError> {
        steps.make(self.length(&mut StepCounter::default())?.unsigned_abs())?;
        match self {
            Self::Text(text) => Ok(text.chars().map(|c| Self::Text(c.to_string().into())).collect()),
            Self::List(items) | Self::Tuple(items) | Self::ListOrTuple(items) => Ok(items.clone()),
            Self::Range(range) => Ok((0..range.length()).map(|index| Self::Int(range.item(index))).collect()),
            _ => Err(self.not_a_sequence()),
        }
    }

    /// A sequence of this one's type that holds `items`.
    fn with_items(&self, items: impl Iterator<Item = Self>) -> Self {
        match self {
            Self::Text(_) => {
                let text = |item| if let Self::Text(text) = item { Some(text.to_string()) } else { None };
                Self::Text(items.filter_map(text).collect::<String>().into())
            }
            Self::Tuple(_) => Self::Tuple(items.collect()),
            Self::ListOrTuple(_) => Self::ListOrTuple(items.collect()),
            _ => Self::List(items.collect()),
        }
    }

    pub(super) fn index(&self, index: &Self, steps: &mut StepCounter) -> Result<Self, UnplacedError> {
        let (length, written) = (self.length(steps)?, index.integer()?);
        let index = if written < 0 { written + length } else { written };
        if !(0..length).contains(&index) {
            return Err(UnplacedError::undefined(format!("index {written} is out of range for {length} items")));
        }
        match self {
            Self::Range(range) => Ok(Self::Int(range.item(index))),
            Self::List(items) | Self::Tuple(items) | Self::ListOrTuple(items) => Ok(items[index as usize].clone()),
            _ => Ok(self.items(steps)?[index as usize].clone()),
        }
    }

    pub(super) fn slice(
        &self,
        [start, stop, step]: [Option<i128>; 3],
        steps: &mut StepCounter,
    ) -> Result<Self, UnplacedError> {
        let (length, step) = (self.length(steps)?, step.unwrap_or(1));
        let (first, last) = if step < 0 { (length - 1, -1) } else { (0, length) };
        let clamp = |end: i128| (if end < 0 { end + length } else { end }).clamp(first.min(last), first.max(last));
        let picks = IntRange::new(start.map_or(first, clamp), stop.map_or(last, clamp), step)?;
        if let Self::Range(range) = self {
            let (start, stop) = (range.item(picks.start.into()), range.item(picks.stop.into()));
            return IntRange::new(start, stop, step * i128::from(range.step)).map(Self::Range);
        }
        let items = self.items(steps)?;
        Ok(self.with_items((0..picks.length()).map(|pick| items[picks.item(pick) as usize].clone())))
    }

    pub(super) fn concatenate(&self, other: &Self, steps: &mut StepCounter) -> Result<Self, UnplacedError> {
        match (self, other) {
            _ if matches!((self, other), (Self::Text(_), Self::Text(_))) || self.paired_items(other).is_some() => {
                let (left, right) = (self.items(steps)?, other.items(steps)?);
                steps.make((left.len() + right.len()) as u128)?;
                Ok(self.with_items(left.iter().chain(right.iter()).cloned()))
            }
            (Self::Range(_), _) | (_, Self::Range(_)) => {
                Err(UnplacedError::wrong_type("a range cannot be added; write `list(range(...))`"))
            }
            _ => Err(UnplacedError::wrong_type(format!("cannot add {} and {}", self.type_name(), other.type_name()))),
        }
    }

    pub(super) fn repeat(&self, times: &Self, steps: &mut StepCounter) -> Result<Self, UnplacedError> {
        if matches!(self, Self::Range(_)) {
            return Err(UnplacedError::wrong_type("a range cannot be repeated; write `list(range(...))`"));
        }
        let times =
            i64::try_from(times.integer()?).map_err(|_| UnplacedError::limit("this count does not fit in 64 bits"))?;
        let items = self.items(steps)?;
        let length = steps.make(items.len() as u128 * times.max(0) as u128)?;
        Ok(self.with_items(items.iter().cycle().take(length).cloned()))
    }
}
