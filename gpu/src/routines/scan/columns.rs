//! A scan down columns: each thread walks its own, so neighbours read side by side.
//!
//! Too few columns to fill the device are cut into bands of rows, which a first pass totals.

use crate::array::DType;
use crate::element::{Elements, Num, Slot};
use crate::error::Result;
use crate::graph::{Invocation, Routine};
use crate::kernel::Sharing;
use crate::routines::feed::{CPU_CHUNK, Feed, Pass};
use crate::routines::fold::Fold;

/// A band shorter than this saves less than its total costs.
const SHORTEST_BAND: usize = 64;

pub struct ColumnScan {
    pub fold: Fold,
    pub length: usize,
    /// How many elements lie between one row and the next.
    pub columns: usize,
}

#[derive(Clone, Copy, Hash)]
struct Walk {
    fold: Fold,
    dtype: DType,
    lanes: u8,
    only_totals: bool,
}

impl Routine for ColumnScan {
    fn name(&self) -> &'static str {
        "scan"
    }

    fn fused_inputs(&self) -> usize {
        1
    }

    fn run(&self, call: &Invocation<'_>) -> Result<()> {
        let ColumnScan { fold, length, columns } = *self;
        let pass = Pass::new(call);
        let (size, processors) = (pass.producer.size(), call.device.target().processors as usize);
        let (run_bytes, wanted) = if pass.has_warps() { (16, 1024 * processors) } else { (64, 64) };
        let lanes = (run_bytes / fold.dtype.size()).min(16).min(1 << columns.trailing_zeros().min(8));
        let lanes = pass.producer.run_lanes().min(lanes as u8);
        let strips = size / length / usize::from(lanes);
        // Each band merges the totals of all before it, so there are no more of them than each has rows.
        let band = match fold.identity {
            Some(_) if strips < wanted && (pass.has_warps() || size > CPU_CHUNK) => {
                length.div_ceil(wanted / strips).max(length.isqrt()).max(SHORTEST_BAND).min(length)
            }
            _ => length,
        };
        let pass = pass.with_runs_of(band * usize::from(lanes));
        let bands = length.div_ceil(band);
        let walks = strips * bands;
        let per_block = if pass.has_warps() { 256 } else { CPU_CHUNK.div_ceil(band * usize::from(lanes)) };
        let totals = call.device.allocate(if bands > 1 { size / length * bands * fold.dtype.size() } else { 0 })?;
        let sizes = [walks, per_block, length, columns, band, bands].map(|size| size as u64);
        let args = [&sizes[..], &[totals.address(), call.output.address()]].concat();
        for (name, only_totals) in [("column_totals", true), ("column_scan", false)] {
            let walk = Walk { fold, dtype: call.output.dtype, lanes, only_totals };
            if bands > 1 || !only_totals {
                pass.launch_blocks(walks.div_ceil(per_block), name, walk, &args, |feed| walk.build(feed))?;
            }
        }
        Ok(())
    }
}

impl Walk {
    fn build(self, feed: &Feed<'_>) {
        let Walk { fold, dtype, lanes, only_totals } = self;
        let (block, b) = (feed.block, feed.block.b);
        let [walks, per_block, length, columns, band_rows, bands] = [(); 6].map(|()| feed.index_param());
        let totals = Elements::param(b, fold.dtype, Sharing::Plain);
        let output = Elements::param(b, dtype, Sharing::Plain);
        let first_walk = block.number.to(walks.ty()) * per_block;
        block.spread(per_block.min(walks - first_walk), |walk| {
            let place = (first_walk + walk) * lanes;
            let (column, band, sheet) = (place % columns, place / columns % bands, place / columns / bands);
            let first = (sheet * length + band * band_rows) * columns + column;
            let end = first + band_rows.min(length - band * band_rows) * columns;
            let running = Slot::wide(Num::zero(b, fold.dtype), lanes);
            let value_at = |index| feed.at(index, lanes)[0].cast(dtype).cast(fold.dtype);
            let emit = |index| {
                if !only_totals {
                    output.store(index, running.get().cast(dtype));
                }
            };
            running.set(value_at(first));
            if !only_totals && fold.identity.is_some() {
                b.range(place - band * columns, place, columns, |earlier| {
                    running.set(fold.merge(totals.load_run(earlier, lanes), running.get()));
                });
            }
            emit(first);
            feed.range(first + columns, end, columns, |index| {
                running.set(fold.merge(running.get(), value_at(index)));
                emit(index);
            });
            if only_totals {
                totals.store(place, running.get());
            }
        });
    }
}
