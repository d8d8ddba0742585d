//! Shortens many searches in one sorted array. The range of its values is cut into even *cells*, and a table says where
//! each cell's elements start, so that a needle is sought only among those of its own.
//!
//! Invariant: a value's cell never falls as the value rises, however it is rounded, and NaN has the last.

use crate::array::DType;
use crate::element::Num;
use crate::kernel::{Pointer, Ty, Val};

/// A shorter array takes few steps anyway, and fewer needles than these do not repay another launch.
const SHORTEST: usize = 64;
const FEWEST_NEEDLES: usize = 1 << 14;
const NEEDLES_PER_PROCESSOR: usize = 1 << 11;

/// Each cell takes a whole search to find, so there are this many needles for each.
const NEEDLES_PER_CELL: usize = 16;

/// How many cells suit a search, if any do.
pub fn cells_for(length: usize, needles: usize, processors: u32) -> Option<usize> {
    let suits = (SHORTEST..1 << 30).contains(&length)
        && needles >= FEWEST_NEEDLES.max(NEEDLES_PER_PROCESSOR * processors as usize);
    suits.then(|| (needles / NEEDLES_PER_CELL).min(2 * length))
}

#[derive(Clone, Copy)]
pub struct Guide<'b> {
    /// One for each cell, and then the array's length.
    pub starts: Pointer<'b>,
    pub cells: Val<'b>,
    low: Val<'b>,
    scale: Val<'b>,
}

impl<'b> Guide<'b> {
    /// For an array of real numbers. Its two ends have no say in the range, since they are often infinite.
    pub fn new(
        starts: Pointer<'b>,
        cells: Val<'b>,
        length: Val<'b>,
        element: impl Fn(Val<'b>) -> Num<'b>,
    ) -> Guide<'b> {
        let [low, high] = [length.lit(1), length - 2].map(|index| element(index).cast(DType::Float64).re);
        Guide { starts, cells, low, scale: cells.to(Ty::F64) / (high - low) }
    }

    /// With no finite range, everything is in the first.
    pub fn cell(self, value: Num<'b>) -> Val<'b> {
        let (scaled, last) = ((value.cast(DType::Float64).re - self.low) * self.scale, self.cells - 1);
        let cell = scaled.is_nan().select(last, scaled.to(Ty::U32).min(last));
        (self.scale.gt(0) & self.scale.lt(f64::INFINITY)).select(cell, 0)
    }

    /// For each lane, how many elements the needle is past.
    pub fn search(self, needle: Num<'b>, is_past: impl Fn(Val<'b>) -> Val<'b>) -> Val<'b> {
        let (b, cell) = (self.cells.builder(), self.cell(needle));
        let [low, high] = [cell, cell + 1].map(|cell| b.variable(self.starts.load(cell)));
        b.repeat(|done| {
            let is_open = low.get().lt(high.get());
            b.leave_if(!is_open.any(), done);
            let middle = is_open.select((low.get() + high.get()) / 2, 0);
            let is_later = is_past(middle);
            low.set((is_open & is_later).select(middle + 1, low.get()));
            high.set((is_open & !is_later).select(middle, high.get()));
        });
        low.get()
    }
}
