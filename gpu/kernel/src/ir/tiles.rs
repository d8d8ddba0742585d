//! The instructions of a pipelined matrix product, which need a GPU of capability 80.
//!
//! Invariant: every thread of the block runs each of them. Copies and shared products run in the background, in batches,
//! and until its batch is awaited nothing else may touch what one of them writes, nor write what it reads.

use super::{Builder, Place, Stmt, Ty, Value, Var};

/// What tensor cores multiply. Halves go two to a `U32`, and are summed in `F32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Factor {
    Half,
    BFloat,
    Double,
}

impl Factor {
    pub fn register(self) -> Ty {
        if self == Factor::Double { Ty::F64 } else { Ty::U32 }
    }

    pub fn sum(self) -> Ty {
        if self == Factor::Double { Ty::F64 } else { Ty::F32 }
    }
}

#[derive(Clone, Debug, Hash)]
pub enum Tile {
    /// Starts to copy an aligned chunk from global to shared memory.
    Copy { to: Place, from: Place },
    /// Ends a batch of copies.
    EndCopies,
    /// Waits for this thread's batches of copies, all `but` so many of the last. Others see them after a barrier.
    AwaitCopies { but: u32 },
    /// A warp adds `a @ b` to 16 x 8 sums. Thread `4 * g + q` holds the sums of rows `g` and `g + 8` in columns `2 * q`
    /// and `2 * q + 1`. Its `b` has registers `q` and `q + 4` of column `g`, and its `a` each of those of its two rows.
    Multiply { factor: Factor, a: Value, b: Value, sums: Var },
    /// Capability 90 alone, for halves. Four warps start a batch that adds `a @ b.T` to 64 x 256 sums, of which each warp
    /// has 16 rows, held as for 32 of `Multiply`. The operands are in shared memory, with an even number of `chunks` in
    /// each line. The lines' first chunks lie side by side, and each later set is `pitches` bytes further on.
    MultiplyShared { factor: Factor, operands: [Place; 2], pitches: [u32; 2], chunks: u32, sums: Vec<Var> },
    /// Waits for the batches of shared products, all `but` so many of the last.
    AwaitProducts { but: u32 },
}

impl Tile {
    pub const CHUNK_BYTES: u32 = 16;

    /// The only capability that has [`Tile::MultiplyShared`].
    pub const SHARED_CAPABILITY: u32 = 90;

    pub(super) fn for_each_operand(&self, visit: impl FnMut(Value)) {
        match *self {
            Tile::Copy { to: first, from: second } | Tile::MultiplyShared { operands: [first, second], .. } => {
                [first.base, first.index, second.base, second.index].into_iter().for_each(visit);
            }
            Tile::Multiply { a, b, .. } => [a, b].into_iter().for_each(visit),
            Tile::EndCopies | Tile::AwaitCopies { .. } | Tile::AwaitProducts { .. } => {}
        }
    }
}

impl Builder {
    pub fn tile(&self, tile: Tile) {
        self.push(Stmt::Tile(tile));
    }
}
