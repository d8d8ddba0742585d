//! What the threads of a kernel by hand do together.
//!
//! Invariant: a thread that has ended counts as having arrived, so it holds up no meeting.

use super::{Builder, Expr, Shuffle, Ty, Type, Val};
use crate::error::Origin;

/// Threads meet if they wait for the same kind of meeting with the same mask, even at different places in the code.
///
/// A mask is a `U32` with a bit for each thread of the warp that takes part, this one included. A result is a `U32`
/// unless it says otherwise, and means nothing if none is named.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Meeting {
    /// Waits for the block, and makes its writes visible to it.
    Block,
    /// CPU only, in a resident kernel: waits for the whole grid. Gives 1, or 0 if some block has ended instead.
    Grid,
    /// `(mask)`: waits for these threads, and makes their writes visible to them.
    Warp,
    /// `(mask, flag)`: gives a bit for each of them whose flag holds.
    Ballot,
    /// `(mask, value, operand)`: gives another thread's value, which is unspecified if that thread takes no part.
    Shuffle(Shuffle),
    /// Gives the mask of some threads that are at this instruction, this one included.
    Active,
    /// `(a, b, c)`, for a whole warp: gives `a @ b + c`, where `a` is 16 x 16 and `b` is 16 x 8. Each thread holds the
    /// elements that PTX's `mma.m16n8k16` gives it: pairs of halves in 4 and 2 lanes of `U32`, and 4 lanes of `F32`.
    Product { is_bfloat: bool },
    /// Lets the other threads of the block run, in case this one is spinning until they act.
    Pause,
}

impl Meeting {
    /// The oldest card that has [`Meeting::Product`].
    pub const PRODUCT_CAPABILITY: u32 = 80;

    /// The types of its operands and of its result. `shuffled` is the type of the value, if it is a shuffle.
    pub(super) fn signature(self, shuffled: Ty) -> (Vec<Type>, Type) {
        let wide = |ty, lanes| Type { ty, lanes };
        let [word, flag, value] = [Ty::U32, Ty::Bool, shuffled].map(|ty| wide(ty, 1));
        match self {
            Meeting::Block | Meeting::Grid | Meeting::Active | Meeting::Pause => (vec![], word),
            Meeting::Warp => (vec![word], word),
            Meeting::Ballot => (vec![word, flag], word),
            Meeting::Shuffle(_) => (vec![word, value, word], value),
            Meeting::Product { .. } => (vec![wide(Ty::U32, 4), wide(Ty::U32, 2), wide(Ty::F32, 4)], wide(Ty::F32, 4)),
        }
    }
}

impl Builder {
    pub fn meet<'b>(&'b self, meeting: Meeting, operands: &[Val<'b>], origin: Origin) -> Val<'b> {
        let (_, result) = meeting.signature(operands.get(1).map_or(Ty::U32, |value| value.ty()));
        self.define(Expr::Meet(meeting, operands.iter().map(|operand| operand.id()).collect(), origin), result)
    }
}

impl Shuffle {
    /// The thread of the warp that `lane` reads. Only the low five bits of the operand count.
    pub fn source(self, lane: u32, operand: u32) -> u32 {
        let operand = operand % super::WARP;
        match self {
            Shuffle::Up => lane.checked_sub(operand).unwrap_or(lane),
            Shuffle::Down if lane + operand < super::WARP => lane + operand,
            Shuffle::Down => lane,
            Shuffle::Xor => lane ^ operand,
            Shuffle::Index => operand,
        }
    }
}
