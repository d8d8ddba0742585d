//! Running totals along an axis, and the reductions of segments that build on them.

mod chunks;
mod columns;
mod segments;
mod short;
mod tiles;

use columns::ColumnScan;
use segments::{SegmentScan, Segments};
use short::ShortSegments;

use super::compose::{literal, with_trailing_axes};
use super::fold::Fold;
use crate::array::{Array, DType, Slice, normalize_axis};
use crate::derive::Rule;
use crate::device::DeviceId;
use crate::element::{Func, Reduction};
use crate::error::{Error, ErrorKind, Result, bail};
use crate::runtime::Runtime;

/// A lone thread waits for each load, while a full block would run many instructions.
const SERIAL_STEP_COST: u64 = 128;

/// Fewer columns than a warp has threads are scanned as rows, if they are also longer than this.
const NARROW_AND_LONG: (usize, usize) = (32, 1 << 16);

/// So are fewer than this for a product on a GPU, since a thread would take the whole of each in order.
const NARROW_AND_LONG_PRODUCT: (usize, usize) = (1 << 14, 256);

impl Runtime {
    /// `func.accumulate(array, axis, dtype)`. Sums, products and the like are grouped in frit's own, fixed way.
    pub fn accumulate(&self, func: Func, array: &Array, axis: usize, dtype: DType) -> Result<Array> {
        normalize_axis(axis as i64, array.rank())?;
        if self.is_traced(array) {
            return self.by_rule(Rule::Scan(func, axis), &[array], || self.accumulate(func, array, axis, dtype));
        }
        let (fold, length) = (Fold::new(func, dtype)?, array.shape()[axis]);
        if let Some(totals) = self.tiny_scan(fold.signature, fold.dtype, array, axis, dtype)? {
            return Ok(totals);
        }
        if self.outlasts_watchdog(fold, array, length)? {
            let on_cpu = self.accumulate(func, &self.to_device(array, DeviceId::Cpu)?, axis, dtype)?;
            return self.moved(&on_cpu, array.placement());
        }
        let columns: usize = array.shape()[axis + 1..].iter().product();
        let (narrow, long) = if fold.needs_scaling() { NARROW_AND_LONG_PRODUCT } else { NARROW_AND_LONG };
        let is_narrow = length > long && array.size() / length < narrow;
        if func == Func::Subtract && is_narrow && self.has_warps()? {
            // Adding the negatives has the same effect, and sums can be regrouped.
            let (terms, places) = (self.as_dtype(array, dtype)?, self.arange(length)?);
            let is_later = with_trailing_axes(&self.cast(&places, DType::Bool)?, array.rank() - 1 - axis);
            let terms = self.choose(&is_later, &self.apply(Func::Negative, &[(&terms).into()])?, &terms)?;
            return self.accumulate(Func::Add, &terms, axis, dtype);
        }
        // Only a GPU gains enough from regrouping to pay for scaling.
        let is_in_order = fold.identity.is_none() || (fold.needs_scaling() && !self.has_warps()?);
        if is_in_order || (columns > 1 && !is_narrow) {
            let fold = if fold.needs_scaling() { fold.in_order() } else { fold };
            return self.routine(ColumnScan { fold, length, columns }, &[array], array.shape(), dtype);
        }
        self.along_last_axis(array, axis, |rows| {
            self.routine(SegmentScan { fold, segments: Segments::Rows(length) }, &[rows], rows.shape(), dtype)
        })
    }

    /// `func.reduceat(array, starts, axis, dtype)`.
    pub fn reduce_at(&self, func: Func, array: &Array, starts: &Array, axis: usize, dtype: DType) -> Result<Array> {
        normalize_axis(axis as i64, array.rank())?;
        if starts.rank() != 1 || (starts.size() > 0 && !starts.dtype().is_integer()) {
            bail!(Type, "reduceat needs a 1-dimensional array of integer indices");
        }
        let (fold, length, count) = (Fold::new(func, dtype)?, array.shape()[axis], starts.size());
        let mut shape = array.shape().to_vec();
        shape[axis] = count;
        if count == 0 {
            return self.empty(&shape, dtype);
        }
        let starts = self.checked_starts(func, starts, length)?;
        let stops = [starts.slice(0, Slice::range(1, count))?, self.full(&[1], (length as i64).into())?];
        let lengths = self.binary(Func::Subtract, &self.concatenate(&stops, 0)?, &starts)?;
        let lengths = self.binary(Func::Maximum, &lengths, literal(1))?;
        let longest = self.count_in(&self.reduce(Reduction::Max, &lengths, &[0], DType::Int64)?)?;
        if !self.is_traced(array) && short::suit(self.device_for([array])?.target(), longest, array.size()) {
            let segments = ShortSegments { fold, longest, length, columns: shape[axis + 1..].iter().product() };
            return self.routine(segments, &[&self.contiguous(&starts)?, &lengths, array], &shape, dtype);
        }
        // Segments may overlap, so they are laid end to end, and each element finds the one it belongs to.
        let ends = self.accumulate(Func::Add, &lengths, 0, DType::Int64)?;
        let laid_out = self.arange(self.count_in(&ends.pick(0, -1)?)?)?;
        let owners = self.searchsorted(&ends, &laid_out, true)?;
        let shifts = self.binary(Func::Subtract, &self.binary(Func::Add, &starts, &lengths)?, &ends)?;
        let sources = self.binary(Func::Add, &laid_out, &self.take(&shifts, &owners)?)?;
        self.along_last_axis(array, axis, |rows| {
            let elements = self.take(rows, &sources)?;
            let first_keys = self.binary(Func::Multiply, &self.row_numbers(rows)?, count as i64)?;
            let scanned = self.scan_runs(fold, &elements, &self.binary(Func::Add, &first_keys, &owners)?, dtype)?;
            self.take(&scanned, &self.binary(Func::Subtract, &ends, literal(1))?)
        })
    }

    /// Scans `values` in C order, afresh wherever `keys` changes. Equal keys adjoin.
    pub(super) fn scan_runs(&self, fold: Fold, values: &Array, keys: &Array, dtype: DType) -> Result<Array> {
        if self.outlasts_watchdog(fold, values, values.size())? {
            let [values_on_cpu, keys] = [values, keys].map(|array| self.to_device(array, DeviceId::Cpu));
            return self.moved(&self.scan_runs(fold, &values_on_cpu?, &keys?, dtype)?, values.placement());
        }
        let scan =
            || self.routine(SegmentScan { fold, segments: Segments::Keyed }, &[values, keys], values.shape(), dtype);
        self.by_rule(Rule::ScanRuns(fold.func()), &[values, keys], scan)
    }

    /// Whether a fold that cannot be regrouped would keep one thread of a card going for too long. The CPU then takes it.
    fn outlasts_watchdog(&self, fold: Fold, array: &Array, length: usize) -> Result<bool> {
        if fold.identity.is_some() {
            return Ok(false);
        }
        let limit = self.device_for([array])?.target().block_limit();
        Ok(limit.is_some_and(|limit| SERIAL_STEP_COST.saturating_mul(length as u64) > limit))
    }

    fn checked_starts(&self, func: Func, starts: &Array, length: usize) -> Result<Array> {
        let starts = self.as_indices(starts)?;
        let describe = move |fault: i64| {
            let index = if length == 0 { fault ^ i64::MIN } else { fault };
            Error::new(
                ErrorKind::Index,
                format!("index {index} out-of-bounds in {}.reduceat [0, {length})", func.name()),
            )
        };
        let faults = match length {
            // Even 0 is at fault then, so it is told with another sign bit.
            0 => self.binary(Func::BitwiseXor, &starts, i64::MIN)?,
            _ => self.faults_outside(&starts, 0, length)?,
        };
        self.check(&faults, describe)?;
        self.settle()?;
        Ok(starts)
    }
}
