//! Barriers, fences, votes, shuffles and products of tiles.
//!
//! Invariant: nothing is assumed of a value that comes from another thread, since that thread may have taken no part.

use frit_gpu::DType;
use frit_gpu::element::{Num, encode};
use frit_gpu::kernel::{Meeting, Shuffle, Ty, Val};
use frit_interp::ErrorKind;

use crate::formula::{INT32, within};
use crate::nest::{Meet, Node};
use crate::recipe::Recipe;
use crate::specialise::builtins::text_of;
use crate::specialise::symbols::{Int, Number, Sym};
use crate::specialise::{Specialiser, Staged};

impl<'b> Specialiser<'_, 'b> {
    fn meet(&mut self, meeting: Meeting, operands: &[Val<'b>], results: &[Ty]) -> Staged<Vec<Val<'b>>> {
        self.launch_shape()?;
        let message = match meeting {
            Meeting::Block => "only some of the block's threads reach this barrier",
            Meeting::Grid => "only some of the grid's threads reach this barrier",
            Meeting::Product { .. } => "only some of the warp's 32 threads reach this product",
            _ => "only some of the threads that the mask names reach this warp operation",
        };
        let fault = self.fault(ErrorKind::RuntimeError.into(), Recipe::Known(message.into()));
        let results: Vec<_> = results.iter().map(|&ty| self.b.opaque(ty)).collect();
        let [operands, ids] = [operands, &results].map(|values| values.iter().map(|value| value.id()).collect());
        self.nest.push(Node::Meet(Box::new(Meet { meeting, operands, results: ids, fault, span: self.users_span() })));
        Ok(results)
    }

    /// From here on, an element may differ from what was read of it.
    fn forget_memory(&mut self) {
        self.memory.writes += 1;
        self.memory.last_barrier = self.memory.writes;
    }

    pub(super) fn barrier(&mut self, meeting: Meeting, operands: &[Val<'b>]) -> Staged<Sym<'b>> {
        self.forget_memory();
        self.meet(meeting, operands, &[Ty::U32]).map(|_| Sym::NONE)
    }

    pub(super) fn block_count(&mut self, flag: &Sym<'b>) -> Staged<Sym<'b>> {
        let (flag, bounds) = (self.truth(flag)?.val, (0, self.launch_shape()?.threads().into()));
        self.forget_memory();
        let count = self.meet(Meeting::Block, &[flag], &[Ty::U32])?[0];
        Ok(Int::between(count.to(self.register_for(bounds)), bounds).into())
    }

    pub(super) fn fence(&mut self) -> Staged<Sym<'b>> {
        self.launch_shape()?;
        self.forget_memory();
        self.nest.push(Node::Fence);
        Ok(Sym::NONE)
    }

    /// The low 32 bits, so that -1 names every thread too.
    pub(super) fn mask(&mut self, sym: &Sym<'b>) -> Staged<Val<'b>> {
        self.index_number(sym).map(|mask| mask.val.to(Ty::U32))
    }

    pub(super) fn ballot(&mut self, mask: &Sym<'b>, flag: &Sym<'b>) -> Staged<Sym<'b>> {
        let operands = [self.mask(mask)?, self.truth(flag)?.val];
        self.meet(Meeting::Ballot, &operands, &[Ty::U32]).map(|votes| as_mask(votes[0]))
    }

    pub(super) fn active_mask(&mut self) -> Staged<Sym<'b>> {
        self.meet(Meeting::Active, &[], &[Ty::U32]).map(|mask| as_mask(mask[0]))
    }

    /// From `mode`, `mask`, `value` and `operand`.
    pub(super) fn shuffle(&mut self, args: &[Sym<'b>]) -> Staged<Sym<'b>> {
        let mode = match text_of(&args[0]) {
            Some("up") => Shuffle::Up,
            Some("down") => Shuffle::Down,
            Some("xor") => Shuffle::Xor,
            _ => Shuffle::Index,
        };
        let (mask, number, operand) = (self.mask(&args[1])?, self.in_common_type(&args[2])?, self.mask(&args[3])?);
        let mut shuffled = |value: Val<'b>| {
            let sent = if value.ty() == Ty::Bool { value.to(Ty::U32) } else { value };
            Staged::Ok(self.meet(Meeting::Shuffle(mode), &[mask, sent, operand], &[sent.ty()])?[0].to(value.ty()))
        };
        match &number {
            // One word is enough for most of Python's integers.
            Number::Int(ty, int) if ty.dtype == DType::Int64 && within(int.bounds, INT32) => {
                let word = shuffled(int.val.to(Ty::I32))?;
                Ok(Number::Int(*ty, Int::between(word.to(self.register_for(INT32)), INT32)).into())
            }
            _ => {
                let parts = number.num().parts().map(shuffled).collect::<Staged<Vec<_>>>()?;
                let num = Num::from_parts(number.ty().dtype, |part| parts[part]);
                Ok(Number::new(if num.dtype.is_integer() { num.rounded() } else { num }, number.ty().weak).into())
            }
        }
    }

    /// From this thread's 8 elements of `a`, 4 of `b` and 4 of `c`. Gives its 4 of the result.
    pub(super) fn tile_product(&mut self, args: &[Sym<'b>]) -> Staged<Sym<'b>> {
        let mut elements = Vec::new();
        for item in args.iter().filter_map(Sym::items).flat_map(|items| items.iter()) {
            elements.push(self.in_common_type(item)?.num());
        }
        let (halves, sums) = elements.split_at_checked(12).filter(|(_, sums)| sums.len() == 4).unwrap_or_default();
        let dtype =
            halves.first().map(|half| half.dtype).filter(|&dtype| halves.iter().all(|half| half.dtype == dtype));
        let Some(dtype @ (DType::Float16 | DType::BFloat16)) = dtype else {
            return Err(self.refusal("a product on tensor cores takes two tiles of float16, or two of bfloat16"));
        };
        if !self.options.target.has_tile_products() {
            return Err(self.refusal("a product on tensor cores needs a card of compute capability 8.0 or later"));
        }
        let pairs = halves.chunks(2).map(|pair| encode(dtype, pair[0].re) | (encode(dtype, pair[1].re) << 16));
        let operands: Vec<_> = pairs.chain(sums.iter().map(|sum| sum.cast(DType::Float32).re)).collect();
        let sums = self.meet(Meeting::Product { is_bfloat: dtype == DType::BFloat16 }, &operands, &[Ty::F32; 4])?;
        Ok(Sym::tuple(sums.into_iter().map(|sum| Number::new(Num::real(DType::Float32, sum), false).into())))
    }
}

fn as_mask(bits: Val<'_>) -> Sym<'_> {
    Number::new(Num::real(DType::UInt32, bits), false).into()
}
