//! `a[k] += v` and its like, where two iterations may choose the same `k`.
//!
//! Invariant: an update is a plain load and store only if no other iteration can touch its element. Otherwise integers
//! use atomics, and float sums go to a tally, whose result does not depend on the order of the additions.

use std::rc::Rc;

use frit_gpu::element::{Num, decode, encode};
use frit_gpu::kernel::{Atomic, Format, Pointer, Sharing, Ty};
use frit_gpu::{Func, Kind, exact_sum};

use super::accesses::Strategy;

use crate::compile::symbols::{Number, Owner, Sym, Truth, View};
use crate::compile::{Compiler, Step, unsupported};
use crate::dependence::Action;
use crate::program::Argument;
use frit_interp::{BinaryOp, CompareOp, ErrorKind};

/// How an element is combined with a value.
#[derive(Clone, Copy)]
pub(super) enum Update {
    /// The result is stored as an assignment would store it.
    Operator(BinaryOp, Func),
    /// The result is cast as a ufunc's output is.
    Ufunc(Func),
    /// Python's `max` or `min`, which keep their first argument unless the second beats it.
    Extreme { is_max: bool, is_old_first: bool },
}

impl<'b> Compiler<'_, 'b> {
    /// `container[index] op= value`
    pub fn update_item(&mut self, container: &Sym<'b>, index: &Sym<'b>, op: BinaryOp, value: &Sym<'b>) -> Step<()> {
        let func = self.func_of(op)?;
        if let Some([array, index]) = self.as_gather(container, index)? {
            let updated = self.get_item(&array, &index)?;
            let Sym::Array(view) = &updated else { return Err(self.unexpected("updating", &updated)) };
            self.update_view(view, func, value)?;
            return self.set_item(&array, &index, &updated);
        }
        self.with_indices(container, index, &mut |this, container, indices| {
            let Sym::Array(view) = container else { return Err(this.unexpected("updating an item of", container)) };
            match this.select(view, indices)? {
                (place, true) => this.split(value, &mut |this, value| match value {
                    Sym::Number(value) => {
                        this.update_element(&place, Update::Operator(op, func), value).map(|()| Sym::NONE)
                    }
                    _ => Err(this.unexpected("updating an element with", value)),
                }),
                (target, false) => this.update_view(&target, func, value).map(|()| Sym::NONE),
            }
        })
        .map(drop)
    }

    /// `target op= value`, for every element.
    pub fn update_view(&mut self, target: &View<'b>, func: Func, value: &Sym<'b>) -> Step<()> {
        self.split(value, &mut |this, value| {
            let (source, dtype) = (this.source_for(target, value)?, target.element.dtype);
            let types: Vec<_> =
                [Some(target.element), source.element_type()].into_iter().flatten().map(|ty| ty.operand()).collect();
            let output = this.or_fail(func.resolve(&types))?.output;
            if !frit_interp::arrays::is_same_kind(output, dtype) {
                let message = format!(
                    "cannot cast ufunc '{}' output from {output} to {dtype} with casting rule 'same_kind'",
                    func.name()
                );
                return Err(this.fail(ErrorKind::TypeError, &message));
            }
            this.update_each(target, func, &source).map(|()| Sym::NONE)
        })
        .map(drop)
    }

    fn update_each(&mut self, target: &View<'b>, func: Func, source: &Sym<'b>) -> Step<()> {
        self.for_each_index(&target.extents, &mut |this, index| {
            let (element, place) = (this.element(source, index)?, this.element_view(target, index));
            this.update_element(&place, Update::Ufunc(func), &element)
        })
    }

    pub(super) fn update_element(&mut self, place: &View<'b>, update: Update, value: &Number<'b>) -> Step<()> {
        let dtype = place.element.dtype;
        let func = match update {
            Update::Operator(_, func) | Update::Ufunc(func) => func,
            Update::Extreme { is_max: true, .. } => Func::Maximum,
            Update::Extreme { is_max: false, .. } => Func::Minimum,
        };
        let updated = |this: &mut Self, old: Number<'b>| match update {
            Update::Operator(op, _) => match this.arithmetic(op, &old, value)? {
                Sym::Number(new) => this.as_item_of(place, &new),
                other => Err(this.unexpected("storing", &other)),
            },
            Update::Ufunc(func) => Ok(this.scalar_ufunc(func, &[old, value.clone()])?.num().cast(dtype)),
            Update::Extreme { is_max, is_old_first } => {
                let [first, second] = if is_old_first { [&old, value] } else { [value, &old] };
                let beats = this.compare_numbers(if is_max { CompareOp::Gt } else { CompareOp::Lt }, second, first)?;
                Ok(Num::select(beats.num().re, second.cast(place.element).num(), first.cast(place.element).num()))
            }
        };
        self.begin_write(place)?;
        let noted = self.accesses.len();
        self.note_access(place, Action::Update);
        let is_sum = matches!(func, Func::Add | Func::Subtract);
        let is_float_sum = is_sum && dtype.kind() >= Kind::Float && value.ty().kind() <= dtype.kind();
        self.accesses[noted..].iter_mut().for_each(|noted| noted.is_float_sum = is_float_sum);

        let strategy_of = |&owner: &Owner| match self.buffer_of(owner) {
            Owner::Input(buffer) => {
                self.lessons.written.get(&buffer).copied().filter(|&strategy| strategy != Strategy::Plain)
            }
            Owner::Scratch(_) => None,
        };
        let (Some(strategy), Some(memory)) = (place.owners.iter().find_map(strategy_of), self.memory(place)) else {
            let old = self.load_unnoted(place);
            let new = updated(self, old)?;
            self.store_unnoted(place, new);
            return Ok(());
        };
        let signed = |term: Num<'b>| if func == Func::Subtract { term.map(|part| -part) } else { term };
        if strategy == Strategy::Tally {
            let &[Owner::Input(input)] = &place.owners[..] else {
                unsupported!(self, "it adds to one of several arrays")
            };
            let term = if value.ty().weak { self.as_element(value, dtype)?.num() } else { value.num() };
            return self.add_to_tally(input, place, signed(term));
        }
        let atomic = match func {
            Func::Add | Func::Subtract => Some(Atomic::Add),
            Func::BitwiseAnd => Some(Atomic::And),
            Func::BitwiseOr => Some(Atomic::Or),
            Func::BitwiseXor => Some(Atomic::Xor),
            _ => None,
        };
        let is_direct = match func.resolve(&[place.element.operand(), value.ty().operand()]) {
            Ok(signature) if dtype.is_integer() => signature.output.is_integer() && !place.element.weak,
            _ => is_float_sum && self.options.fast_math && !dtype.is_complex(),
        };
        if let Some(atomic) = atomic.filter(|_| is_direct && dtype.size() >= 4) {
            let term = signed(self.as_element(value, dtype)?.num());
            memory.pointer.atomic(atomic, place.offset, term.re);
            return Ok(());
        }
        if dtype.is_complex() {
            unsupported!(self, "several iterations may update one complex element, and not by adding to it");
        }
        self.exchange(memory.offset(place.offset).pointer.base, place, updated)
    }

    /// Retries until no other thread has changed the word meanwhile. An element may be only part of its word.
    fn exchange(
        &mut self,
        address: frit_gpu::kernel::Val<'b>,
        place: &View<'b>,
        updated: impl Fn(&mut Self, Number<'b>) -> Step<Num<'b>>,
    ) -> Step<()> {
        let (b, dtype) = (self.b, place.element.dtype);
        let ty = if dtype.size() == 8 { Ty::U64 } else { Ty::U32 };
        let (shift, mask) = ((address & 3).to(Ty::U32) * 8, b.int(ty, u64::MAX >> (64 - 8 * dtype.size())));
        let word = Pointer::global(address & !3u64, Format::Full(ty), Sharing::Volatile);
        let seen = b.variable(word.load(0));
        self.rejoin(None, |this, done| {
            this.repeat(None, 1, |this| {
                let expected = seen.get();
                let bits = ((expected >> shift) & mask).bitcast(dtype.format().ty());
                let old = Num::real(dtype, decode(dtype, bits));
                let new = updated(
                    this,
                    Number::new(if dtype.is_integer() { old.rounded() } else { old }, place.element.weak),
                )?;
                let wanted = (expected & !(mask << shift)) | ((encode(dtype, new.re).bitcast(ty) & mask) << shift);
                this.jump_if(&Truth::new(wanted.eq(expected)), done, Sym::NONE)?;
                seen.set(word.atomic(Atomic::ExchangeIf(expected.id()), 0, wanted));
                this.jump_if(&Truth::new(seen.get().eq(expected)), done, Sym::NONE)
            })
        })
    }

    fn add_to_tally(&mut self, input: usize, place: &View<'b>, term: Num<'b>) -> Step<()> {
        if !self.program.tallied.contains(&input) {
            self.program.tallied.push(input);
        }
        let [start, copies, stride] = [Argument::Tally, Argument::TallyCopies, Argument::TallyStride]
            .map(|kind| self.argument(kind(input), Ty::U64));
        let copy = start + (self.neighbourhood() & (copies - 1)) * stride;
        let parts = place.element.dtype.parts();
        for (part, value) in term.parts().enumerate() {
            let cell = (place.offset.to(Ty::I64) * parts + part) * exact_sum::CELL_BYTES;
            exact_sum::add(copy + cell.to(Ty::U64), value.to(Ty::F64));
        }
        Ok(())
    }

    /// `ufunc.at(view, index, value)`
    pub fn ufunc_at(&mut self, func: Func, view: &Rc<View<'b>>, index: &Sym<'b>, value: &Sym<'b>) -> Step<()> {
        if func.arity() != 2 || view.is_table {
            unsupported!(self, "{}.at() cannot be compiled for these arguments", func.name());
        }
        self.with_indices(&Sym::Array(view.clone()), index, &mut |this, _, indices| {
            this.split(value, &mut |this, value| {
                let (target, _) = this.select(view, indices)?;
                let source = this.source_for(&target, value)?;
                this.update_each(&target, func, &source).map(|()| Sym::NONE)
            })
        })
        .map(drop)
    }
}
