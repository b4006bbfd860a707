//! Points laid out for the inner loops.

use super::simd::{LANES, Lanes};

/// Each point is its features followed by its trends. They are kept both one by one and in blocks.
#[derive(Clone)]
pub(crate) struct Points {
    width: usize,
    len: usize,
    rows: Vec<f32>,
    blocks: Vec<Lanes>,
}

impl Points {
    pub(crate) fn new(width: usize) -> Self {
        Self { width, len: 0, rows: Vec::new(), blocks: Vec::new() }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn push(&mut self, point: &[f32]) {
        debug_assert_eq!(point.len(), self.width);
        let (block, lane) = (self.len / LANES, self.len % LANES);
        self.blocks.resize((block + 1) * self.width, [0.0; LANES]);
        for (column, &value) in self.blocks[block * self.width..].iter_mut().zip(point) {
            column[lane] = value;
        }
        self.rows.extend_from_slice(point);
        self.len += 1;
    }

    pub(crate) fn first(&self, count: usize) -> Self {
        let mut first = Self::new(self.width);
        self.rows().take(count).for_each(|point| first.push(point));
        first
    }

    pub(crate) fn row(&self, index: usize) -> &[f32] {
        &self.rows[index * self.width..][..self.width]
    }

    pub(super) fn rows(&self) -> impl Iterator<Item = &[f32]> + Clone {
        self.rows.chunks_exact(self.width)
    }

    pub(super) fn into_rows(self) -> Box<[f32]> {
        self.rows.into()
    }

    pub(super) fn blocks(&self) -> impl Iterator<Item = &[Lanes]> {
        self.blocks.chunks_exact(self.width)
    }
}
