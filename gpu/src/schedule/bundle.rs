//! One GPU kernel that does the work of several, each of which would take less time than its launch.
//!
//! Invariant: each part computes just what its own kernel would, in the same order.

use std::hash::{Hash, Hasher};
use std::rc::Rc;

use smallvec::SmallVec;

use super::form::Param;
use super::fused::Role;
use super::maps::store_packet;
use super::point::Context;
use super::tiling::{ROW_THREADS, div_up};
use super::{LastCompiled, Notes, Schedule, rows};
use crate::array::Scalar;
use crate::device::{Device, Effort};
use crate::error::Result;
use crate::kernel::{Builder, Kernel, Special, Ty, Val};

/// The threads of the one block that takes parts in turn. With more, each would have too few registers.
const THREADS_IN_TURN: u32 = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Manner {
    /// Each part has blocks of its own. None may write what another reads or writes.
    SideBySide,
    /// One block does each part after the one before. They are all element-wise.
    InTurn,
}

pub struct Bundle<'a> {
    pub manner: Manner,
    pub parts: SmallVec<[&'a Schedule; 8]>,
}

impl Schedule {
    /// Whether it may be a part of a bundle.
    pub fn suits(&self, manner: Manner) -> bool {
        let (tiling, is_map) = (&self.form.tiling, self.form.mask(Role::Inner) == 0);
        let fits = match manner {
            Manner::SideBySide => (is_map || tiling.threads == ROW_THREADS as u32) && !self.grid.has_own_counters(),
            Manner::InTurn => is_map,
        };
        fits && self.form.has_warps && !tiling.polls
    }

    /// The launch arguments that it takes in a bundle.
    pub fn bundled_words(&self) -> usize {
        self.words.len() + 1
    }

    /// How many of the device's counters it uses.
    pub fn counters(&self) -> usize {
        if self.form.tiling.split { self.grid.tiles as usize } else { 0 }
    }

    /// Its blocks among others, which all have as many threads as a reduction's.
    fn blocks_side_by_side(&self) -> usize {
        div_up(self.blocks() as i64 * i64::from(self.form.tiling.threads), ROW_THREADS) as usize
    }
}

impl Hash for Bundle<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.manner, self.parts.len()).hash(state);
        self.parts.iter().for_each(|part| part.form.hash(state));
    }
}

impl Bundle<'_> {
    pub fn launch(
        &self,
        device: &Rc<Device>,
        kernel: &LastCompiled,
        scalars: &[Scalar],
        address: impl Fn(usize) -> Result<u64>,
    ) -> Result<()> {
        let kernel = kernel.or_compile(device, || device.kernel(self, |b| self.build(b)))?;
        let (mut args, mut scratches) = (Vec::with_capacity(128), SmallVec::<[_; 4]>::new());
        let (mut blocks, mut counters) = (0, 0);
        for part in &self.parts {
            let scratch = part.scratch(device)?;
            let own = scratch.as_ref().map_or(0, |memory| memory.address());
            args.extend_from_slice(&part.arguments(device, scalars, (own, counters), &address)?);
            scratches.extend(scratch);
            blocks += part.blocks_side_by_side();
            args.push(blocks as u64);
            counters += part.counters();
        }
        let blocks = if self.manner == Manner::InTurn { 1 } else { blocks };
        device.launch_long(&kernel, blocks, &args, Effort { work: self.work(), may_stop: false })
    }

    pub fn work(&self) -> u64 {
        self.parts.iter().map(|part| part.effort.work).sum()
    }

    fn build(&self, b: Builder) -> Kernel {
        let notes = Notes::new();
        let mut forms: Vec<_> = self.parts.iter().map(|part| part.form.clone()).collect();
        if self.manner == Manner::InTurn {
            // What an earlier part has written must not come from the cache for memory that no one writes.
            forms.iter_mut().flat_map(|form| &mut form.places).for_each(|place| place.written = true);
        }
        // Each part comes with the number of the block after its last.
        let parts: Vec<_> = forms.iter().map(|form| (Context::new(&b, form, &notes), b.param(Ty::U32))).collect();
        let threads = match self.manner {
            Manner::SideBySide => side_by_side(&b, &parts),
            Manner::InTurn => in_turn(&b, &parts),
        };
        b.finish("fused_bundle", threads)
    }
}

/// This and the next return the threads of a block.
fn side_by_side<'b>(b: &'b Builder, parts: &[(Context<'b>, Val<'b>)]) -> u32 {
    let (block, mut first) = (b.special(Special::Block), b.int(Ty::U32, 0));
    for (context, end) in parts {
        b.when(block.ge(first) & block.lt(*end), || {
            let (form, unit) = (context.form, (block - first).to(context.form.index));
            if form.mask(Role::Inner) != 0 {
                return rows::build_unit(context, unit);
            }
            let packet = unit * ROW_THREADS + b.special(Special::Thread).to(form.index);
            let origin = context.hoisted_origin();
            b.when(packet.lt(context.param(Param::Packets(Role::Outer))), || store_packet(context, &origin, packet));
        });
        first = *end;
    }
    ROW_THREADS as u32
}

fn in_turn<'b>(b: &'b Builder, parts: &[(Context<'b>, Val<'b>)]) -> u32 {
    for (number, (context, _)) in parts.iter().enumerate() {
        if number > 0 {
            b.barrier();
        }
        let (first, packets) = (b.special(Special::Thread), context.param(Param::Packets(Role::Outer)));
        let origin = context.hoisted_origin();
        b.range(first.to(context.form.index), packets, THREADS_IN_TURN, |packet| {
            store_packet(context, &origin, packet)
        });
    }
    THREADS_IN_TURN
}
