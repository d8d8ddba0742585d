//! Merges partial results: across lanes, across the threads that share a row, and across the blocks that do.
//!
//! Invariant: the order of merging depends on the schedule alone, never on timing.

use super::form::Param;
use super::lower::Accumulator;
use super::point::Context;
use crate::element::{Partial, Reducer};
use crate::kernel::{Atomic, Format, Pointer, Sharing, Shuffle, Special, Ty, Val, WARP};

/// One thread's place among those that share its row.
pub struct Crew<'c, 'b> {
    context: &'c Context<'b>,
    /// The row's number, which may be past the last.
    pub row: Val<'b>,
    pub member: Val<'b>,
    /// Which of the row's blocks this is.
    pub split: Val<'b>,
    tile: Val<'b>,
    /// The row's number within the block.
    slot: Val<'b>,
    /// Eight bytes of shared memory for each thread.
    exchange: Pointer<'b>,
}

impl<'c, 'b> Crew<'c, 'b> {
    pub fn new(context: &'c Context<'b>, unit: Val<'b>) -> Crew<'c, 'b> {
        if !context.form.tiling.split {
            return Crew::of_tile(context, unit, context.index(0));
        }
        let (unit, tiles, index) = (unit.to(Ty::U32), context.param(Param::Tiles).to(Ty::U32), context.form.index);
        let split = (unit / tiles).to(index);
        Crew::of_tile(context, (unit % tiles).to(index), split)
    }

    pub fn of_tile(context: &'c Context<'b>, tile: Val<'b>, split: Val<'b>) -> Crew<'c, 'b> {
        let (b, tiling, index) = (context.b, context.form.tiling, context.form.index);
        let thread = if tiling.threads == 1 { b.int(Ty::U32, 0) } else { b.special(Special::Thread) };
        let (slot, member) = match tiling.across {
            true => (thread % tiling.rows(), thread / tiling.rows()),
            false => (thread / tiling.members, thread % tiling.members),
        };
        let slot = if tiling.rows() == 1 { context.index(0) } else { slot.to(index) };
        let member = if tiling.members == 1 { context.index(0) } else { member.to(index) };
        let exchange = b.shared(Format::Full(Ty::U64), if tiling.threads == 1 { 0 } else { tiling.threads });
        Crew { context, row: tile * tiling.rows() + slot, member, split, tile, slot, exchange }
    }

    /// Runs `body` on every number from `first` and below `end` that falls to this member.
    pub fn for_each_own(&self, first: Val<'b>, end: Val<'b>, unroll: u8, body: &dyn Fn(Val<'b>)) {
        let (b, members) = (self.context.b, self.context.form.tiling.members);
        let next = b.variable(first);
        if unroll > 1 {
            b.repeat(|done| {
                let start = next.get();
                b.leave_if((start + members * u32::from(unroll - 1)).ge(end), done);
                (0..unroll).for_each(|copy| body(start + members * u32::from(copy)));
                next.set(start + members * u32::from(unroll));
            });
        }
        b.range(next.get(), end, members, body);
    }

    /// Merges the members' results, and gives each of them the total.
    pub fn combine(&self, reducer: Reducer, partial: Partial<'b>) -> Partial<'b> {
        let tiling = self.context.form.tiling;
        let pitch = if tiling.across { tiling.rows() } else { 1 };
        let in_warp = (WARP / pitch).clamp(1, tiling.members);
        let partial = butterfly(reducer, partial, pitch, in_warp);
        let warps = tiling.members / in_warp;
        if warps == 1 {
            return partial;
        }
        let cell = |warp: Val<'b>| warp * tiling.rows() + self.slot;
        let (own, speaks) = (
            cell(self.unsigned_member(|member| member / in_warp)),
            self.unsigned_member(|member| member % in_warp).eq(0),
        );
        if tiling.across {
            let cells: Vec<Val<'b>> = (0..warps).map(|warp| cell(self.context.index(warp.into()))).collect();
            let partials = self.exchange_through(own, speaks, &partial, &cells);
            return partials[1..].iter().fold(partials[0].clone(), |total, partial| reducer.merge(&total, partial));
        }
        // Each thread fetches one warp's result, and every warp merges them all again.
        let warp = self.member & (warps.next_power_of_two() - 1);
        let fetched = self.exchange_through(own, speaks, &partial, &[cell(warp.min(warps - 1))]).remove(0);
        let identity = reducer.identity(self.context.b, self.context.form.index);
        let fetched =
            fetched.iter().zip(identity).map(|(&value, nothing)| warp.lt(warps).select(value, nothing)).collect();
        butterfly(reducer, fetched, 1, warps.next_power_of_two())
    }

    /// Leaves this block's results in memory. The last of the row's blocks to do so merges them all, and runs `finish`.
    pub fn when_last(&self, reducers: &[Reducer], partials: &[Partial<'b>], finish: impl FnOnce(Vec<Partial<'b>>)) {
        let b = self.context.b;
        b.comment("leave this block's results for the last block to merge");
        b.when(self.member.eq(0), || {
            self.leave(partials);
            b.fence();
        });
        b.when(self.arrives_last(), || {
            b.fence();
            finish(self.merge_splits(reducers, partials));
        });
    }

    /// Where one of the row's blocks leaves results of these types, a cell for each lane.
    fn record(&self, split: Val<'b>, like: &[Partial<'b>]) -> Pointer<'b> {
        let context = self.context;
        let rows = context.param(Param::Tiles) * context.form.tiling.rows();
        let scratch = Pointer::global(context.param(Param::Scratch), Format::Full(Ty::U64), Sharing::Plain);
        scratch.offset((split * rows + self.row).to(Ty::I64) * cells_of(like))
    }

    pub fn leave(&self, partials: &[Partial<'b>]) {
        let (record, lanes) = (self.record(self.split, partials), lanes_of(partials));
        let values = partials.iter().flatten().flat_map(|register| (0..lanes).map(|lane| register.lane(lane)));
        values.enumerate().for_each(|(cell, value)| put(record, self.context.index(cell as i64), value));
    }

    /// The totals of what the row's blocks have left, which has the types of `like`.
    pub fn merge_splits(&self, reducers: &[Reducer], like: &[Partial<'b>]) -> Vec<Partial<'b>> {
        let (context, b, lanes) = (self.context, self.context.b, lanes_of(like));
        let totals: Vec<Accumulator<'b>> =
            reducers.iter().map(|&reducer| Accumulator::new(context, reducer, lanes)).collect();
        let unroll = if context.form.has_warps && cells_of(like) <= 8 { 4 } else { 1 };
        self.for_each_own(self.member, context.param(Param::Splits), unroll, &|split| {
            let (record, mut cells) = (self.record(split, like), (0..).map(|cell| context.index(cell)));
            let mut fetch =
                |ty| b.pack(&cells.by_ref().take(lanes.into()).map(|cell| get(record, cell, ty)).collect::<Vec<_>>());
            for (total, partial) in totals.iter().zip(like) {
                total.add(&partial.iter().map(|register| fetch(register.ty())).collect::<Partial<'b>>());
            }
        });
        reducers.iter().zip(&totals).map(|(&reducer, total)| self.combine(reducer, total.get())).collect()
    }

    /// Counts this block in. The last one sets the counter back for the next kernel.
    pub fn arrives_last(&self) -> Val<'b> {
        let (b, splits) = (self.context.b, self.context.param(Param::Splits));
        let counters = Pointer::global(self.context.param(Param::Counters), Format::Full(Ty::U32), Sharing::Volatile);
        let (last, speaks) = (b.variable(b.bool(false)), self.member.eq(0) & self.slot.eq(0));
        b.barrier();
        b.when(speaks, || {
            last.set(counters.atomic(Atomic::Add, self.tile, 1).eq((splits - 1).to(Ty::U32)));
            b.when(last.get(), || counters.store(self.tile, 0));
        });
        match self.context.form.tiling.threads {
            1 => last.get(),
            _ => self.exchange_through(self.context.index(0), speaks, &[last.get()], &[self.context.index(0)])[0][0],
        }
    }

    /// Threads that speak put their registers in the cell `own`. Returns the registers of each of `cells`.
    fn exchange_through(
        &self,
        own: Val<'b>,
        speaks: Val<'b>,
        registers: &[Val<'b>],
        cells: &[Val<'b>],
    ) -> Vec<Partial<'b>> {
        let b = self.context.b;
        let mut fetched = vec![Partial::new(); cells.len()];
        for register in registers {
            let mut lanes = vec![Vec::new(); cells.len()];
            for lane in 0..register.lanes() {
                b.barrier();
                b.when(speaks, || put(self.exchange, own, register.lane(lane)));
                b.barrier();
                lanes
                    .iter_mut()
                    .zip(cells)
                    .for_each(|(lanes, &cell)| lanes.push(get(self.exchange, cell, register.ty())));
            }
            fetched.iter_mut().zip(lanes).for_each(|(partial, lanes)| partial.push(b.pack(&lanes)));
        }
        fetched
    }

    /// Division by a power of two is a shift only for unsigned numbers.
    fn unsigned_member(&self, change: impl Fn(Val<'b>) -> Val<'b>) -> Val<'b> {
        change(self.member.to(Ty::U32)).to(self.context.form.index)
    }
}

/// Merges among `count` threads of a warp that are `pitch` apart.
fn butterfly<'b>(reducer: Reducer, partial: Partial<'b>, pitch: u32, count: u32) -> Partial<'b> {
    (0..count.ilog2()).fold(partial, |own, level| {
        reducer.merge(
            &own,
            &own.iter().map(|register| register.shuffle(Shuffle::Xor, pitch << level)).collect::<Partial<'b>>(),
        )
    })
}

/// An eight-byte cell, seen as a register of this type.
fn cell_as<'b>(cells: Pointer<'b>, cell: Val<'b>, ty: Ty) -> Pointer<'b> {
    Pointer { format: Format::Full(if ty == Ty::Bool { Ty::U32 } else { ty }), ..cells.offset(cell) }
}

fn put<'b>(cells: Pointer<'b>, cell: Val<'b>, value: Val<'b>) {
    let place = cell_as(cells, cell, value.ty());
    place.store(0, value.to(place.format.ty()));
}

fn get<'b>(cells: Pointer<'b>, cell: Val<'b>, ty: Ty) -> Val<'b> {
    cell_as(cells, cell, ty).load(0).to(ty)
}

fn lanes_of(partials: &[Partial<'_>]) -> u8 {
    partials.iter().flatten().map(|register| register.lanes()).max().unwrap_or(1)
}

fn cells_of(partials: &[Partial<'_>]) -> u32 {
    partials.iter().flatten().count() as u32 * u32::from(lanes_of(partials))
}
