//! Finds where values would go in a sorted array.

use crate::array::{Array, DType, shape_text};
use crate::element::{Elements, Num, comes_before};
use crate::error::{Result, bail};
use crate::graph::{Invocation, Routine};
use crate::kernel::{Sharing, Ty, Val};
use crate::routines::feed::Pass;
use crate::runtime::Runtime;

impl Runtime {
    /// For each needle, how many of `sorted` come before it; with `right`, those equal to it count too.
    pub fn searchsorted(&self, sorted: &Array, needles: &Array, right: bool) -> Result<Array> {
        if sorted.rank() != 1 {
            bail!(Value, "searchsorted needs a 1-dimensional array, not one of shape {}", shape_text(sorted.shape()));
        }
        if sorted.size() == 0 {
            return self.full(needles.shape(), 0_i64.into());
        }
        if let Some(found) = self.tiny_search(sorted, needles, right)? {
            return Ok(found);
        }
        self.routine(Search { right }, &[&self.contiguous(sorted)?, needles], needles.shape(), DType::Int64)
    }
}

/// For each lane, the last index below `count`, which is not 0, at which a test holds that fails from some index on.
/// If it never holds, the first.
pub fn last_holding<'b>(count: Val<'b>, lanes: u8, holds: impl Fn(Val<'b>) -> Val<'b>) -> Val<'b> {
    let b = count.builder();
    let (low, left) = (b.variable(count.lit(0).widen(lanes)), b.variable(count));
    b.repeat(|done| {
        b.leave_if(left.get().eq(1), done);
        let half = left.get() / 2;
        let middle = low.get() + half;
        low.set(holds(middle).select(middle, low.get()));
        left.set(left.get() - half);
    });
    low.get()
}

struct Search {
    right: bool,
}

impl Routine for Search {
    fn name(&self) -> &'static str {
        "searchsorted"
    }

    fn fused_inputs(&self) -> usize {
        1
    }

    fn run(&self, call: &Invocation<'_>) -> Result<()> {
        let (right, sorted) = (self.right, &call.inputs[0]);
        let (dtype, length) = (sorted.dtype, sorted.layout.size());
        let index = if u32::try_from(length).is_ok() { Ty::U32 } else { Ty::U64 };
        let args = [sorted.address(), length as u64, call.output.address()];
        Pass::new(call).launch(self.name(), (right, dtype, index), &args, |feed| {
            let b = feed.block.b;
            let (sorted, length) = (Elements::param(b, dtype, Sharing::ReadOnly), b.param(index));
            let (output, common) = (Elements::param(b, DType::Int64, Sharing::Plain), dtype.promote(feed.dtypes[0]));
            // Every needle takes the same number of steps, so the lanes' loads are in flight together.
            feed.sweep(feed.start, |at, inputs| {
                let needle = inputs[0].cast(common);
                let is_past = |index| {
                    let element = sorted.load(index).cast(common);
                    if right { !comes_before(needle, element) } else { comes_before(element, needle) }
                };
                let low = last_holding(length, inputs[0].re.lanes(), is_past);
                output.store(at, Num::real(DType::Int64, (low + is_past(low).to(index)).to(Ty::I64)));
            });
        })
    }
}
