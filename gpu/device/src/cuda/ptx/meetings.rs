//! What threads do together: barriers, votes, shuffles and products on tensor cores.
//!
//! Invariant: a block's barrier is never the aligned one, since some threads of a warp may be on their way out.

use frit_kernel::{Factor, Meeting, Shuffle, Ty, Type, Value};

use super::emitter::{Emitter, Lanes, Operand, emit, int};

impl Emitter<'_> {
    pub fn meet(&mut self, meeting: Meeting, operands: &[Value], result: Type) -> Lanes {
        let one = |at: usize| self.lane(operands[at], 0);
        let (nothing, given): (_, Lanes) = (int(Ty::U32, 0), (0..operands.len()).map(one).collect());
        let value = match meeting {
            Meeting::Block => {
                emit!(self, "barrier.sync 0");
                nothing
            }
            Meeting::Warp => {
                emit!(self, "bar.warp.sync {}", given[0]);
                nothing
            }
            Meeting::Ballot => self.compute(Ty::U32, "vote.sync.ballot.b32", &[given[1], given[0]]),
            Meeting::Shuffle(mode) => self.shuffle(mode, result.ty, given[1], given[2], given[0]),
            Meeting::Active => {
                let mask = self.register(Ty::U32);
                emit!(self, "activemask.b32 {mask}");
                mask
            }
            Meeting::Product { is_bfloat } => return self.product(operands, result, is_bfloat),
            // A card runs the other threads anyway, and its blocks wait for each other through memory.
            Meeting::Pause | Meeting::Grid => nothing,
        };
        Lanes::from_elem(value, 1)
    }

    pub fn shuffle(&mut self, mode: Shuffle, ty: Ty, value: Operand, source: Operand, mask: Operand) -> Operand {
        let (mode, last_lane) = match mode {
            Shuffle::Up => ("up", 0),
            Shuffle::Down => ("down", 31),
            Shuffle::Xor => ("bfly", 31),
            Shuffle::Index => ("idx", 31),
        };
        let shuffle_word = |emitter: &mut Self, ty: Ty, word: Operand| {
            emitter.compute(ty, format_args!("shfl.sync.{mode}.b32"), &[word, source, int(Ty::U32, last_lane), mask])
        };
        let value = self.in_register(ty, value);
        if ty.bits() == 32 {
            return shuffle_word(self, ty, value);
        }
        let (low, high, result) = (self.register(Ty::U32), self.register(Ty::U32), self.register(ty));
        emit!(self, "mov.b64 {{{low}, {high}}}, {value}");
        let [low, high] = [low, high].map(|word| shuffle_word(self, Ty::U32, word));
        emit!(self, "mov.b64 {result}, {{{low}, {high}}}");
        result
    }

    fn product(&mut self, operands: &[Value], result: Type, is_bfloat: bool) -> Lanes {
        let [a, b, c] = [0, 1, 2].map(|at| self.in_registers(operands[at]));
        let sums = self.registers(result);
        // The instruction is an aligned one, so the threads must first be together again.
        emit!(self, "bar.warp.sync -1");
        self.multiply(if is_bfloat { Factor::BFloat } else { Factor::Half }, [&sums, &a, &b, &c]);
        sums
    }
}
