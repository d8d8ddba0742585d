//! `a[...] = x`, for a view and a number or an array.
//!
//! Invariant: an assignment reads as if its whole right side were stored first.

use frit_gpu::element::Num;
use frit_gpu::kernel::Ty;
use frit_interp::CompareOp;

use crate::formula::{Formula, Op};
use crate::specialise::symbols::{Number, Owner, Sym, View};
use crate::specialise::{Specialiser, Staged, unsupported};

impl<'b> Specialiser<'_, 'b> {
    /// Checks that `source` broadcasts to `target`, and stores it first if writing there could change it.
    pub fn source_for(&mut self, target: &View<'b>, source: &Sym<'b>) -> Staged<Sym<'b>> {
        if target.is_table {
            unsupported!(self, "a list can only be given numbers");
        }
        let source = match source.is_none() && target.element.dtype.is_float() {
            true => Number::float(self.b.float(Ty::F64, f64::NAN)).into(),
            false => self.operand(source)?,
        };
        if source.extents().len() > target.extents.len() {
            unsupported!(self, "an array is assigned to one of fewer dimensions");
        }
        if target.owners.iter().filter_map(Owner::input).any(|input| self.array_pattern(input).may_overlap) {
            unsupported!(self, "it writes to a view whose elements overlap");
        }
        self.check_broadcast(source.extents(), &target.extents)?;
        if self.may_overlap(target, &source) { self.array_from(&source, None).map(Sym::Array) } else { Ok(source) }
    }

    fn has_overlapping_view(&mut self, target: &View<'b>, items: &[Sym<'b>]) -> bool {
        items.iter().any(|item| match item {
            Sym::Record(_, inner) => self.has_overlapping_view(target, inner),
            Sym::Array(view) => !view.extents.is_empty() && self.may_overlap(target, item),
            _ => false,
        })
    }

    /// Whether `source` may read the target anywhere but at the element being written.
    fn may_overlap(&mut self, target: &View<'b>, source: &Sym<'b>) -> bool {
        match source {
            Sym::Lazy(lazy) => lazy.operands.iter().any(|operand| self.may_overlap(target, operand)),
            Sym::Array(view) => {
                let is_shared =
                    |&owner: &Owner| target.owners.iter().any(|&other| self.buffer_of(other) == self.buffer_of(owner));
                view.owners.iter().any(is_shared) && view.layout() != target.layout() && !self.are_apart(view, target)
            }
            _ => false,
        }
    }

    /// Whether a hot loop can tell that two views of one array are different rows of it, or the like.
    fn are_apart(&mut self, a: &View<'b>, b: &View<'b>) -> bool {
        let (Some(first), Some(second), [_]) = (&a.placement, &b.placement, &a.owners[..]) else { return false };
        let is_single =
            |axis: usize| first.directions.iter().chain(&second.directions).flatten().all(|(own, _)| *own != axis);
        let has_own_elements = a.owners[0].input().is_none_or(|input| !self.array_pattern(input).may_overlap);
        let is_comparable = !self.is_parallel() && a.owners == b.owners && has_own_elements;
        (0..first.corner.len()).filter(|&axis| is_comparable && is_single(axis)).any(|axis| {
            let (x, y) = (&first.corner[axis], &second.corner[axis]);
            let gap = x.shortened_difference(y).unwrap_or_else(|| x.with(Op::Sub, y));
            self.assume_never(&gap.with(Op::Compare(CompareOp::Eq), &Formula::constant(0)))
        })
    }

    /// `target[...] = source`
    pub fn assign_view(&mut self, target: &View<'b>, source: &Sym<'b>) -> Staged<()> {
        if source.numbers().is_none() {
            return self
                .split(source, &mut |this, source| this.assign_array(target, source).map(|()| Sym::NONE))
                .map(drop);
        }
        if target.extents.is_empty() && self.as_update(target, source)? {
            return Ok(());
        }
        if target.is_table && !target.extents.is_empty() {
            unsupported!(self, "a list can only be given numbers");
        }
        let element = self.as_item_of(target, source)?;
        self.for_each_index(&target.extents, &mut |this, index| {
            let place = this.element_view(target, index);
            this.store(&place, element)
        })
    }

    fn assign_array(&mut self, target: &View<'b>, source: &Sym<'b>) -> Staged<()> {
        let source = match source {
            Sym::Number(_) => return self.assign_view(target, source),
            // NumPy writes these one after another, so a later item would be read after the first has been written.
            Sym::Record(_, items) if self.has_overlapping_view(target, items.get(1..).unwrap_or_default()) => {
                unsupported!(self, "a sequence holds a view of the array that it is assigned to")
            }
            // The items of a tuple or a list are converted one by one.
            Sym::Record(..) if !target.is_table => Sym::Array(self.array_from(source, Some(target.element.dtype))?),
            _ => source.clone(),
        };
        let source = self.source_for(target, &source)?;
        self.for_each_index(&target.extents, &mut |this, index| {
            let element =
                this.element(&source, index).and_then(|element| this.as_element(&element, target.element.dtype))?;
            let place = this.element_view(target, index);
            this.store(&place, element.num())
        })
    }

    /// What an element of an array, or an item of a list, holds once it has been assigned this number.
    pub(super) fn as_item_of(&mut self, view: &View<'b>, value: &Sym<'b>) -> Staged<Num<'b>> {
        if view.is_table {
            return self.as_list_item(view, value);
        }
        self.as_one(value, &mut |this, number| this.packed(number, view.element.dtype)).map(|number| number.num())
    }
}
