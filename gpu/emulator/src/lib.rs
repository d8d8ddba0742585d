//! Runs the part of PTX that frit emits, so that its GPU code is tested without a GPU.
//!
//! Invariant: it knows only the text of a module and the PTX ISA, nothing of frit's IR, and is stricter than a card. It
//! faults on an address outside an allocation, a misaligned access, a race in shared memory, and a warp instruction that
//! not all 32 threads reach. Fresh memory holds [`POISON`].

#![forbid(unsafe_code)]

mod arithmetic;
mod decode;
mod launch;
mod meetings;
mod memory;
mod parse;
mod races;
mod tiles;
mod warp;

pub use launch::Launch;
pub use memory::{Memory, POISON};
pub use parse::Module;

const WARP: usize = 32;

/// One register in every thread of a warp. Bits above the register's width mean nothing.
type Row = [u64; WARP];

/// A bit for each thread of a warp.
type Mask = u32;

fn lanes(mut mask: Mask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// What a kernel did wrong, and where.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault(pub String);

#[cfg(test)]
mod tests;
