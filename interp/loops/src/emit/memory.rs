//! Loads, stores, and the memory of scratch arrays.
//!
//! Each scratch array has a place in each thread's share of an arena. On a GPU the elements of a warp's threads alternate,
//! so that the warp reads and writes whole lines; and zeroing, which would cost a pass over memory, is put off where that
//! is likely to pay. Invariant: the elements before such an array's mark are in memory, and the rest are zero.

use frit_gpu::DType;
use frit_gpu::element::{Elements, Num};
use frit_gpu::kernel::{Pointer, Sharing, Space, Special, Ty, Val, Value, Variable};
use rustc_hash::FxHashMap;

use super::Emitter;
use crate::formula::INT32;
use crate::map::{self, Team};
use crate::nest::{Access, Allocation, Owner, Zeroing};
use crate::program::{Parameter, ScratchArray, WARP};

/// No arena could hold an array of more elements for each thread.
const MOST_ELEMENTS: i128 = 1 << 40;

/// The most elements in a scratch array.
pub fn scratch_limit(offsets: Ty) -> i128 {
    if offsets == Ty::I64 { MOST_ELEMENTS } else { INT32.1 / i128::from(2 * WARP) }
}

#[derive(Default)]
pub struct Scratch<'b> {
    /// Which share of the arena is this thread's.
    share: Option<Val<'b>>,
    /// For each array whose zeroing is put off, the offset from which its memory holds nothing yet.
    marks: FxHashMap<Owner, Variable<'b>>,
}

impl<'b> Emitter<'_, 'b> {
    pub(super) fn start_scratch(&mut self, share: Val<'b>) {
        self.scratch.share = Some(share.to(Ty::U64));
        let mut deferred =
            Vec::from_iter(map::filled_in_order(self.nest).into_iter().filter(|_| self.target.has_warps()));
        deferred.sort_unstable();
        for key in deferred {
            self.scratch.marks.insert(Owner::Scratch(key), self.b.variable(self.b.int(self.nest.offsets, 0)));
        }
    }

    pub(super) fn allocate(&mut self, allocation @ &Allocation { key, dtype, ref size, base, unit, .. }: &Allocation) {
        let Some(unit) = unit else { return self.place_array(allocation) };
        if let Some(&offset) = self.by_hand.local.get(&key) {
            self.replay.define(base, offset);
            return self.replay.define(unit, self.b.int(self.nest.offsets, 1));
        }
        match self.needs.scratch.iter_mut().find(|array| array.key == key) {
            Some(array) => array.sizes.push(size.clone()),
            None => self.needs.scratch.push(ScratchArray {
                key,
                dtype,
                sizes: vec![size.clone()],
                holders: Team::Thread,
                places: Some(1),
            }),
        }
        let Some(share) = self.scratch.share else { unreachable!("a parallel loop has an arena") };
        let [arena, share_bytes, offset] = [Parameter::Arena, Parameter::ArenaShare, Parameter::ScratchOffset(key)]
            .map(|parameter| self.parameter(parameter, Ty::U64));
        let lanes = self.target.warp_threads();
        let lane = self.b.special(Special::Thread) % lanes * dtype.size();
        self.replay.define(base, arena + share * share_bytes + offset + lane.to(Ty::U64));
        self.replay.define(unit, self.b.int(self.nest.offsets, lanes));
    }

    pub(super) fn zero(&mut self, &Zeroing { key, dtype, base, unit, end }: &Zeroing) {
        let (memory, end) = (self.elements(Owner::Scratch(key), dtype, base, Sharing::Plain), self.value(end));
        match self.scratch.marks.get(&Owner::Scratch(key)) {
            Some(mark) => mark.set(0),
            None => self.b.range(end.lit(0), end, self.value(unit), |offset| memory.store(offset, self.zero_of(dtype))),
        }
    }

    fn zero_of(&self, dtype: DType) -> Num<'b> {
        Num::from_parts(dtype, |_| self.b.int(dtype.register(), 0))
    }

    /// The buffer of each input that the element may belong to, with that input.
    pub(super) fn buffers_of(&self, access: &Access) -> Vec<(usize, usize)> {
        access.owners.iter().filter_map(Owner::input).map(|input| (self.inputs[input].array().buffer, input)).collect()
    }

    pub(super) fn sharing(&self, access: &Access) -> Sharing {
        let is_written = |buffer| self.needs.written.iter().any(|&input| self.inputs[input].array().buffer == buffer);
        let is_constant =
            |owner: &Owner| owner.input().is_some_and(|input| !is_written(self.inputs[input].array().buffer));
        if access.owners.iter().all(is_constant) { Sharing::ReadOnly } else { Sharing::Plain }
    }

    pub(super) fn memory(&self, access: &Access) -> Elements<'b> {
        self.elements(access.owners[0], access.dtype, access.base, self.sharing(access))
    }

    fn elements(&self, owner: Owner, dtype: DType, base: Value, sharing: Sharing) -> Elements<'b> {
        let space = self.nest.space_of(owner);
        let base = self.value(base).to(if space == Space::Global { Ty::U64 } else { Ty::U32 });
        Elements { dtype, pointer: Pointer { space, format: dtype.format(), sharing, base } }
    }

    pub(super) fn load(&mut self, access: &Access) -> Num<'b> {
        if let Some(element) = self.held_element(access) {
            return element;
        }
        let offset = self.value(access.offset);
        let held = self.load_lanes(self.memory(access), access.offset);
        let mark = self.scratch.marks.get(&access.owners[0]);
        mark.map_or(held, |mark| held.map(|part| offset.lt(mark.get()).select(part, 0)))
    }

    pub(super) fn store(&mut self, access: &Access, value: Num<'b>) {
        let (memory, offset) = (self.memory(access), self.value(access.offset));
        if self.lanes.is_none() {
            self.log_write(access, memory.offset(offset).pointer);
        }
        if let Some(mark) = self.scratch.marks.get(&access.owners[0]) {
            self.b.range(mark.get(), offset, WARP, |skipped| memory.store(skipped, self.zero_of(access.dtype)));
            mark.set(mark.get().max(offset + WARP));
        }
        self.b.when(self.is_leader(), || self.store_lanes(memory, access.offset, value));
        self.note_stored(access, value);
    }
}
