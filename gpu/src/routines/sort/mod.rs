//! Stable sorts along an axis, in NumPy's order: -0.0 equals 0.0, and every NaN comes last.

mod guide;
mod key;
mod network;
mod partition;
mod radix;
mod ranks;
mod search;
mod select;

use std::sync::atomic::AtomicBool;

use frit_dense::{Rows, Stopped};
use key::Key;
pub(super) use radix::sort_pairs;
pub(super) use search::{count_holding, last_holding};

use super::compose::literal;
use super::host::on_host;
use crate::array::{Array, DType, normalize_axis};
use crate::derive::Rule;
use crate::element::Func;
use crate::error::{Error, Result};
use crate::graph::{Invocation, Routine};
use crate::runtime::Runtime;

impl Runtime {
    /// A copy in ascending order along an axis. Equal elements keep their order, and NaN comes last.
    pub fn sort(&self, array: &Array, axis: usize) -> Result<Array> {
        normalize_axis(axis as i64, array.rank())?;
        self.along_last_axis(array, axis, |rows| match rows.dtype().is_complex() {
            true => self.rearranged(rows, &self.complex_order(rows)?),
            false => self.sort_rows(rows, false),
        })
    }

    /// The `int64` indices that would sort the array. Those of equal elements stay in order.
    pub fn argsort(&self, array: &Array, axis: usize) -> Result<Array> {
        normalize_axis(axis as i64, array.rank())?;
        self.along_last_axis(array, axis, |rows| match rows.dtype().is_complex() {
            true => self.complex_order(rows),
            false => self.sort_rows(rows, true),
        })
    }

    fn sort_rows(&self, rows: &Array, gives_indices: bool) -> Result<Array> {
        let sort = Sort::new(rows, gives_indices);
        let dtype = if gives_indices { DType::Int64 } else { rows.dtype() };
        self.by_rule(Rule::Sort, &[rows], || {
            let on_host = |inputs: &[&[u8]], output: &mut [u8]| {
                sort.on_bytes(inputs[0], output, None, 1, self.interrupt().flag())
            };
            match self.tiny_routine(&[rows], rows.shape(), dtype, on_host)? {
                Some(sorted) => Ok(sorted),
                None => self.routine(sort, &[&self.contiguous(rows)?], rows.shape(), dtype),
            }
        })
    }

    /// Three stable sorts, of which the last counts most: by the imaginary part, the real one, and which are NaN.
    fn complex_order(&self, rows: &Array) -> Result<Array> {
        let part = |func| self.apply(func, &[rows.into()]);
        let is_nan = |part: &Array| self.cast(&self.apply(Func::IsNan, &[part.into()])?, DType::UInt8);
        let (re, im) = (part(Func::Real)?, part(Func::Imag)?);
        let class = self.binary(Func::Add, &self.binary(Func::Multiply, &is_nan(&re)?, literal(2))?, &is_nan(&im)?)?;
        [re, class].iter().try_fold(self.sort_rows(&im, true)?, |order, key| {
            self.rearranged(&order, &self.sort_rows(&self.rearranged(key, &order)?, true)?)
        })
    }

    /// Each row's elements at its own indices.
    fn rearranged(&self, rows: &Array, order: &Array) -> Result<Array> {
        let starts = self.binary(Func::Multiply, &self.row_numbers(rows)?, rows.shape()[rows.rank() - 1] as i64)?;
        self.take(&self.reshape(rows, &[rows.size()])?, &self.binary(Func::Add, &starts, order)?)
    }
}

/// Sorts each row of a contiguous array.
#[derive(Clone, Copy)]
struct Sort {
    key: Key,
    length: usize,
    gives_indices: bool,
}

impl Routine for Sort {
    fn name(&self) -> &'static str {
        if self.gives_indices { "argsort" } else { "sort" }
    }

    fn run(&self, call: &Invocation<'_>) -> Result<()> {
        self.run_for(call, None)
    }
}

/// A sort of which only some places need be right, with nothing greater before each and nothing less after it.
struct PartialSort {
    sort: Sort,
    places: Vec<usize>,
}

impl PartialSort {
    fn new(rows: &Array, places: Vec<usize>, gives_indices: bool) -> PartialSort {
        PartialSort { sort: Sort::new(rows, gives_indices), places }
    }
}

impl Routine for PartialSort {
    fn name(&self) -> &'static str {
        "partition"
    }

    fn run(&self, call: &Invocation<'_>) -> Result<()> {
        self.sort.run_for(call, Some(&self.places))
    }
}

impl Sort {
    fn new(rows: &Array, gives_indices: bool) -> Sort {
        Sort { key: Key(rows.dtype()), length: rows.shape()[rows.rank() - 1], gives_indices }
    }

    /// Only the CPU gains by knowing that just some `places` are wanted.
    fn run_for(self, call: &Invocation<'_>, places: Option<&[usize]>) -> Result<()> {
        let (threads, stop) = (call.device.target().processors as usize, call.device.shared().interrupt.flag());
        match call.device.target().has_warps() {
            true if self.length <= network::LONGEST_ROW => network::sort(self, call),
            true => radix::sort(self, call),
            false => on_host(call, self.name(), |inputs, output| {
                self.on_bytes(inputs[0].bytes, output, places, threads, stop)
            }),
        }
    }

    fn on_bytes(
        &self,
        bytes: &[u8],
        output: &mut [u8],
        places: Option<&[usize]>,
        threads: usize,
        stop: &AtomicBool,
    ) -> Result<()> {
        let (width, order) = (self.key.0.size(), self.key.order());
        let rows = Rows { bytes, width, order, length: self.length, places, threads, stop };
        let sort = if self.gives_indices { frit_dense::argsort } else { frit_dense::sort };
        sort(rows, output).map_err(|Stopped| Error::interrupted())
    }
}
