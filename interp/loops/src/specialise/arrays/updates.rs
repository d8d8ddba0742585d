//! `a[k] += v` and its like. In a parallel loop each element's update is one node, since two iterations may choose the
//! same `k`. Invariant: it names its reduction only if updates of that kind give the same result in any order, but for
//! the rounding of floats.

use std::rc::Rc;

use frit_gpu::element::Num;
use frit_gpu::{DType, Func, Kind, Reduction};
use frit_interp::{BinaryOp, ErrorKind};

use super::elements::parts_of;
use crate::formula::within;
use crate::inputs::NumType;
use crate::nest::{self, Node, Parts, walk};
use crate::specialise::symbols::{Number, Sym, View};
use crate::specialise::{Specialiser, Staged, unsupported};

/// How an element is combined with a value.
#[derive(Clone, Copy)]
pub enum Update {
    /// The result is stored as an assignment would store it.
    Operator(BinaryOp, Func),
    /// The result is cast as a ufunc's output is.
    Ufunc(Func),
    /// Python's `max` or `min`, which keep their first argument unless the second beats it.
    Extreme { is_max: bool, is_old_first: bool },
}

impl<'b> Specialiser<'_, 'b> {
    /// `container[index] op= value`
    pub fn update_item(&mut self, container: &Sym<'b>, index: &Sym<'b>, op: BinaryOp, value: &Sym<'b>) -> Staged<()> {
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
                (place, true) if value.numbers().is_some() => {
                    this.update_element(&place, Update::Operator(op, func), value).map(|()| Sym::NONE)
                }
                (_, true) => Err(this.unexpected("updating an element with", value)),
                (target, false) => this.update_view(&target, func, value).map(|()| Sym::NONE),
            }
        })
        .map(drop)
    }

    /// `target op= value`, for every element.
    pub fn update_view(&mut self, target: &View<'b>, func: Func, value: &Sym<'b>) -> Staged<()> {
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

    fn update_each(&mut self, target: &View<'b>, func: Func, source: &Sym<'b>) -> Staged<()> {
        if func == Func::Power && (source.is_array() || (self.memory.has_literal && !self.is_parallel())) {
            let power = self.ufunc(func, &[Sym::Array(target.clone().into()), source.clone()])?;
            return self.assign_view(target, &power);
        }
        self.for_each_index(&target.extents, &mut |this, index| {
            let (element, place) = (this.element(source, index)?, this.element_view(target, index));
            this.update_element(&place, Update::Ufunc(func), &element.into())
        })
    }

    /// `value` is a number, of one type or several.
    pub(super) fn update_element(&mut self, place: &View<'b>, update: Update, value: &Sym<'b>) -> Staged<()> {
        // The threads of a kernel say for themselves which updates are atomic.
        let is_shared =
            self.is_parallel() && !self.is_kernel() && place.owners.iter().any(|owner| owner.input().is_some());
        let Some(base) = place.base.filter(|_| is_shared) else {
            let old = self.item_of(place)?;
            let new = self.updated(place, update, &old, value)?;
            return self.store(place, new);
        };
        self.split(value, &mut |this, sym| {
            let Sym::Number(value) = sym else { unreachable!("the caller has seen to that") };
            let (dtype, reduction) = (place.element.dtype, reduction_of(update, place.element, value.ty()));
            let mut term = reduction.map_or(Ok(None), |reduction| this.term(update, reduction, value, dtype))?;
            let old = Num::from_parts(dtype, |_| this.b.opaque(dtype.register()));
            let (new, body) = this.aside(this.state.clone(), |this| {
                this.updated(place, update, &Number::new(old, place.element.weak).into(), sym)
            });
            let new = match new {
                Err(crate::specialise::Stop::Unreachable) => unsupported!(this, "an update always fails"),
                other => other?,
            };
            walk(&body, &mut |node| term = term.take().filter(|_| !matches!(node, Node::Fail(..))));
            this.begin_write(place)?;
            let (access, update) = (
                this.access(place, base),
                nest::Update { old: parts_of(old), body, new: parts_of(new), reduction, term },
            );
            this.nest.push(Node::Update(access, Box::new(update)));
            Ok(Sym::NONE)
        })
        .map(drop)
    }

    /// What the element holds afterwards.
    fn updated(&mut self, place: &View<'b>, update: Update, old: &Sym<'b>, value: &Sym<'b>) -> Staged<Num<'b>> {
        let new = match (update, old) {
            (Update::Operator(op, _), _) => self.binary(op, old, value)?,
            (Update::Ufunc(func), _) => {
                let new = self.ufunc(func, &[old.clone(), value.clone()])?;
                return self.as_one(&new, &mut |_, new| Ok(new.cast(place.element))).map(|new| new.num());
            }
            (Update::Extreme { is_max, is_old_first: true }, _) => {
                self.extreme_of(is_max, &[old.clone(), value.clone()])?
            }
            (Update::Extreme { is_max, .. }, _) => self.extreme_of(is_max, &[value.clone(), old.clone()])?,
        };
        self.as_item_of(place, &new)
    }

    /// The number that an atomic instruction or an exact sum combines with the element, if one can.
    fn term(
        &mut self,
        update: Update,
        reduction: Reduction,
        value: &Number<'b>,
        dtype: DType,
    ) -> Staged<Option<Parts>> {
        let fits = |room| value.as_int().is_some_and(|int| within(self.bounds(&int), room));
        let is_direct = match reduction {
            Reduction::Product => false,
            Reduction::Max | Reduction::Min => dtype.is_integer() && dtype.integer_range().is_some_and(fits),
            _ => dtype != DType::Bool,
        };
        if !is_direct {
            return Ok(None);
        }
        let term = if value.ty().weak || dtype.is_integer() { self.as_element(value, dtype)? } else { value.clone() };
        let term = term.num().cast(if dtype.is_integer() { dtype } else { dtype.promote(DType::Float64) });
        let is_subtracted = matches!(update, Update::Operator(_, Func::Subtract) | Update::Ufunc(Func::Subtract));
        Ok(Some(parts_of(if is_subtracted { term.map(|part| -part) } else { term })))
    }

    /// `ufunc.at(view, index, value)`
    pub fn ufunc_at(&mut self, func: Func, view: &Rc<View<'b>>, index: &Sym<'b>, value: &Sym<'b>) -> Staged<()> {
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

fn reduction_of(update: Update, element: NumType, term: NumType) -> Option<Reduction> {
    let func = match update {
        Update::Operator(_, func) | Update::Ufunc(func) => func,
        // With the new value first, a NaN wipes out all that came before it.
        Update::Extreme { is_old_first: false, .. } if element.kind() >= Kind::Float => return None,
        Update::Extreme { is_max: true, .. } => Func::Maximum,
        Update::Extreme { is_max: false, .. } => Func::Minimum,
    };
    let output = func.resolve(&[element.operand(), term.operand()]).ok()?.output;
    // A result that is cut down to the element's kind loses what the next update would have needed.
    if output.kind() != element.kind() && !(output.is_integer() && element.dtype.is_integer()) {
        return None;
    }
    let may_wrap = output != element.dtype
        && element.dtype.is_integer()
        && !matches!((update, element.kind()), (Update::Extreme { .. }, Kind::Signed));
    match func {
        Func::Add | Func::Subtract => Some(Reduction::Sum),
        Func::Multiply => Some(Reduction::Product),
        Func::BitwiseAnd => Some(Reduction::And),
        Func::BitwiseOr => Some(Reduction::Or),
        Func::BitwiseXor => Some(Reduction::Xor),
        Func::Maximum if !may_wrap => Some(Reduction::Max),
        Func::Minimum if !may_wrap => Some(Reduction::Min),
        _ => None,
    }
}
