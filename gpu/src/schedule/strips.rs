//! The CPU's kernel for reductions down the columns of a wide array.
//!
//! Going down one packet's column would use one cache line of each page that it touches, which no prefetcher follows. So
//! a block takes a *strip* of packets side by side, and crosses it again and again, a few rows of memory at a time. The
//! running results wait in local memory.

use super::form::Param;
use super::point::Context;
use super::rows::{Row, passes};
use super::totals::Totals;
use crate::element::{Partial, Reducer};
use crate::kernel::{Format, Pointer, Ty, Val};

/// The most packets in a strip: 8 KiB of each row of memory, and as much of the level-one cache for each result.
pub const STRIP_PACKETS: i64 = 128;
/// The rows of memory that one crossing reads, each a stream for the prefetcher to follow.
pub const CROSSING_ROWS: i64 = 8;

pub fn build<'b>(context: &Context<'b>) {
    let (b, (first, end)) = (context.b, context.units_of_block());
    let pass = &passes(context)[0];
    let results: Vec<Results<'b>> = pass.mergers.iter().map(|&merger| Results::new(context, merger)).collect();
    b.range(first, end, 1, |unit| {
        results.iter().for_each(|kept| kept.store(unit - first, &kept.reducer.identity(b, context.form.index)));
    });
    b.block(|cancelled| {
        b.range(context.index(0), context.param(Param::PacketsPerSplit), CROSSING_ROWS, |depth| {
            b.leave_if(context.is_cancelled(), cancelled);
            b.range(first, end, 1, |unit| {
                let mut row = Row::new(context, unit);
                row.hoist(pass);
                let (totals, start) = (Totals::new(context, &pass.mergers, row.lanes()), row.from + depth);
                row.sweep(pass, &totals, start, (start + CROSSING_ROWS).min(row.to));
                for (kept, partial) in results.iter().zip(totals.finish()) {
                    kept.store(unit - first, &kept.reducer.merge(&kept.load(unit - first), &partial));
                }
            });
        });
    });
    b.range(first, end, 1, |unit| {
        let partials: Vec<Partial<'b>> = results.iter().map(|kept| kept.load(unit - first)).collect();
        Row::new(context, unit).finish(pass, &partials);
    });
}

/// One reduction's running result for each packet of the strip.
struct Results<'b> {
    reducer: Reducer,
    lanes: u8,
    registers: Vec<(Pointer<'b>, Ty)>,
}

impl<'b> Results<'b> {
    fn new(context: &Context<'b>, reducer: Reducer) -> Results<'b> {
        let lanes = context.form.tiling.lanes.map_or(1, |lanes| lanes.count);
        let register = |identity: &Val<'b>| {
            let format = Format::Full(if identity.ty() == Ty::Bool { Ty::U32 } else { identity.ty() });
            (context.b.local(format, STRIP_PACKETS as u32 * u32::from(lanes)), identity.ty())
        };
        let registers = reducer.identity(context.b, context.form.index).iter().map(register).collect();
        Results { reducer, lanes, registers }
    }

    fn load(&self, packet: Val<'b>) -> Partial<'b> {
        self.registers.iter().map(|&(array, ty)| array.load_run(packet * self.lanes, self.lanes).to(ty)).collect()
    }

    fn store(&self, packet: Val<'b>, partial: &[Val<'b>]) {
        for (&(array, _), value) in self.registers.iter().zip(partial) {
            array.store(packet * self.lanes, value.to(array.format.ty()).widen(self.lanes));
        }
    }
}
