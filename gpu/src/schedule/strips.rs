//! The CPU's kernel for reductions down the columns of a wide array.
//!
//! Going down one packet's column would use one cache line of each page that it touches, which no prefetcher follows. So
//! a block takes a *strip* of packets side by side, and crosses it again and again, a few rows of memory at a time. The
//! running results wait in local memory.

use super::combine::Crew;
use super::form::Param;
use super::point::Context;
use super::rows::{Row, passes};
use super::totals::Totals;
use crate::element::{Partial, Reducer};
use crate::kernel::{Format, Pointer, Special, Ty, Val};

/// The most packets in a strip: 6 or 12 KiB of each row of memory, and as much of the level-one cache for each result.
pub const STRIP_PACKETS: i64 = 96;
/// The rows of memory that one crossing reads, each a stream for the prefetcher to follow.
pub const CROSSING_ROWS: i64 = 8;

pub fn build<'b>(context: &Context<'b>) {
    let (b, (first, end, split)) = (context.b, strip_of_block(context));
    let pass = &passes(context)[0];
    let results: Vec<Results<'b>> = pass.mergers.iter().map(|&merger| Results::new(context, merger)).collect();
    let row_of = |tile: Val<'b>| Row::new(context, Crew::of_tile(context, tile, split));
    let results_of = |tile: Val<'b>| results.iter().map(|kept| kept.load(tile - first)).collect::<Vec<Partial<'b>>>();
    b.range(first, end, 1, |tile| {
        results.iter().for_each(|kept| kept.store(tile - first, &kept.reducer.identity(b, context.form.index)));
    });
    let leader = row_of(first);
    b.block(|cancelled| {
        b.range(leader.from, leader.to, CROSSING_ROWS, |start| {
            b.leave_if(context.is_cancelled(), cancelled);
            let stop = (start + CROSSING_ROWS).min(leader.to);
            b.range(first, end, 1, |tile| {
                let mut row = row_of(tile);
                row.hoist(pass);
                let totals = Totals::new(context, &pass.mergers, row.lanes());
                row.sweep(pass, &totals, start, stop);
                for (kept, partial) in results.iter().zip(totals.finish()) {
                    kept.store(tile - first, &kept.reducer.merge(&kept.load(tile - first), &partial));
                }
            });
        });
    });
    if !context.form.tiling.split {
        return b.range(first, end, 1, |tile| row_of(tile).store(pass, &results_of(tile)));
    }
    // The first packet's counter serves the whole strip.
    b.range(first, end, 1, |tile| row_of(tile).crew.leave(&results_of(tile)));
    b.fence();
    b.when(leader.crew.arrives_last(), || {
        b.fence();
        b.range(first, end, 1, |tile| {
            let row = row_of(tile);
            row.store(pass, &row.crew.merge_splits(&pass.mergers, &results_of(tile)));
        });
    });
}

/// The block's first packet, the one after its last, and which band of the rows of memory it has.
fn strip_of_block<'b>(context: &Context<'b>) -> (Val<'b>, Val<'b>, Val<'b>) {
    let (tiles, width) = (context.param(Param::Tiles), context.param(Param::UnitsPerBlock));
    let (block, strips) = (context.b.special(Special::Block), ((tiles + width - 1) / width).to(Ty::U32));
    let first = (block % strips).to(context.form.index) * width;
    (first, (first + width).min(tiles), (block / strips).to(context.form.index))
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
