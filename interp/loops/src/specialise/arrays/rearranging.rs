//! Views of array expressions, and reshaping.
//!
//! Invariant: a view of an expression is the same expression of views of its operands, so it needs no memory. It keeps
//! the key of the whole, which is therefore stored at once if the view is ever written.

use std::rc::Rc;

use frit_gpu::DType;
use frit_interp::{CompareOp, ErrorKind};

use crate::formula::Op;
use crate::inputs::NumType;
use crate::specialise::symbols::{Int, Lazy, Owner, Sym, View};
use crate::specialise::{Specialiser, Staged};

pub type Change<'c, 'a, 'b> = dyn FnMut(&mut Specialiser<'a, 'b>, &View<'b>) -> Staged<View<'b>> + 'c;

impl<'a, 'b> Specialiser<'a, 'b> {
    /// An array with no owner, whose elements are their own offsets. Only an expression may hold it.
    pub fn positions(&self, extents: &[Int<'b>]) -> View<'b> {
        let offset = self.b.int(self.offset_type(), 0);
        View {
            element: NumType::numpy(DType::Int64),
            is_table: false,
            is_mixed: false,
            is_read_only: true,
            is_derived: true,
            base: None,
            owners: [].into(),
            offset,
            extents: extents.to_vec(),
            strides: self.dense_strides(extents, offset.lit(1)),
            placement: None,
        }
    }

    /// `change` must only choose among the elements that it is shown.
    pub fn rearranged(&mut self, array: &Sym<'b>, change: &mut Change<'_, 'a, 'b>) -> Staged<Sym<'b>> {
        let Sym::Lazy(lazy) = array else {
            let view = self.view_of(array)?;
            return Ok(Sym::Array(View { is_derived: true, ..change(self, &view)? }.into()));
        };
        let outline = self.positions(&lazy.extents);
        let changed = change(self, &outline)?.extents;
        self.with_views_changed(array, [&lazy.extents, &changed], change)
    }

    fn with_views_changed(
        &mut self,
        operand: &Sym<'b>,
        extents @ [before, after]: [&[Int<'b>]; 2],
        change: &mut Change<'_, 'a, 'b>,
    ) -> Staged<Sym<'b>> {
        Ok(match operand {
            Sym::Array(view) => {
                let spread = self.spread(view, before);
                Sym::Array(View { extents: after.to_vec(), ..change(self, &spread)? }.into())
            }
            Sym::Lazy(lazy) => {
                let operands = lazy.operands.iter().map(|operand| self.with_views_changed(operand, extents, change));
                Sym::Lazy(Rc::new(Lazy {
                    operands: operands.collect::<Staged<_>>()?,
                    extents: after.to_vec(),
                    is_view: true,
                    ..**lazy
                }))
            }
            number => number.clone(),
        })
    }

    /// The view with these extents, to which it is known to broadcast.
    pub fn spread(&mut self, view: &View<'b>, extents: &[Int<'b>]) -> View<'b> {
        let mut spread = view.clone();
        (view.extents.len()..extents.len()).for_each(|_| self.insert_axis(&mut spread, 0));
        for (axis, extent) in extents.iter().enumerate() {
            let own = std::mem::replace(&mut spread.extents[axis], extent.clone());
            let is_repeated = if own.is(extent) { self.b.bool(false) } else { self.is_one(&own).val };
            spread.strides[axis] = is_repeated.select(spread.offset.lit(0), spread.strides[axis]);
            match (is_repeated.constant().map(|known| known.bits), &mut spread.placement) {
                (Some(0), _) | (_, None) => {}
                (Some(_), Some(placement)) => placement.directions[axis] = None,
                (None, Some(placement)) => *placement = placement.rearranged(extents.len()),
            }
        }
        spread
    }

    /// The elements in C order, in another shape. One extent may be -1.
    pub fn reshaped(&mut self, array: &Sym<'b>, shape: &[Sym<'b>]) -> Staged<Sym<'b>> {
        let extents = self.extents_for(array, shape)?;
        let is_unit = |extent: &&Int<'b>| extent.constant() == Some(1);
        let [old, new] =
            [array.extents(), &extents].map(|all| all.iter().filter(|own| !is_unit(own)).collect::<Vec<_>>());
        if old.len() == new.len() && old.iter().zip(&new).all(|(old, new)| old.is(new)) {
            return self.rearranged(array, &mut |this, view| {
                let units = (0..view.extents.len()).rev().filter(|&axis| is_unit(&&view.extents[axis]));
                let mut view = units.fold(view.clone(), |view, axis| this.pick(&view, axis, &this.int(0)));
                let units = (0..extents.len()).filter(|&axis| is_unit(&&extents[axis]));
                units.for_each(|axis| this.insert_axis(&mut view, axis));
                Ok(view)
            });
        }
        let mut view = self.view_of(array)?;
        // The interpreter may copy where this is a view, or the reverse, which only a write could tell.
        if view.extents.len() > 1 && self.has_doubtful_order(&view) {
            match self.inferred.has_other_orders {
                true => self.note_copy(&view, 0, &[view.owners[0]; 2]),
                false => self.memory.relies_on_order = true,
            }
        }
        if self.may_be_scattered(&view) {
            view = self.copy_for_view(&view)?;
        }
        let strides = self.dense_strides(&extents, view.strides.last().copied().unwrap_or(view.offset.lit(0)));
        let placement = view.placement.as_ref().map(|placement| placement.rearranged(extents.len()));
        Ok(Sym::Array(Rc::new(View { extents, strides, placement, is_derived: true, ..View::clone(&view) })))
    }

    fn extents_for(&mut self, array: &Sym<'b>, shape: &[Sym<'b>]) -> Staged<Vec<Int<'b>>> {
        let (zero, size) = (self.int(0), self.size(array.extents()));
        let free = shape.iter().position(|extent| extent.as_constant_int().is_some_and(|extent| extent < 0));
        let given = shape.iter().enumerate().filter(|(axis, _)| Some(*axis) != free).map(|(_, extent)| extent.clone());
        let mut extents = self.extents_from(&Sym::tuple(given))?;
        let mut product =
            extents.iter().try_fold(self.int(1), |product, extent| self.checked(Op::Mul, &product, extent))?;
        let message = "cannot reshape array of size {} into shape {}";
        let values = [size.clone().into(), Sym::tuple(shape.iter().cloned())];
        if let Some(axis) = free {
            let is_zero = self.compare_ints(CompareOp::Eq, &product, &zero);
            self.check(&is_zero, ErrorKind::ValueError, message, &values)?;
            extents.insert(axis, self.exact(Op::FloorDiv, &size, &product));
            product = self.exact(Op::Mul, &extents[axis], &product);
        }
        let differs = self.compare_ints(CompareOp::Ne, &product, &size);
        self.check(&differs, ErrorKind::ValueError, message, &values).map(|()| extents)
    }

    /// Whether the elements may not be evenly spaced in C order.
    fn may_be_scattered(&self, view: &View<'b>) -> bool {
        let Some(&unit) = view.strides.last() else { return false };
        let mut axes = self.dense_strides(&view.extents, unit).into_iter().zip(&view.strides).zip(&view.extents);
        axes.any(|((dense, own), extent)| dense.id() != own.id() && extent.constant().is_none_or(|extent| extent > 1))
    }

    /// A copy where NumPy makes one unless the strides happen to fit. A loop that writes to it, or to an array from
    /// outside that it copies, could tell the difference.
    pub fn copy_for_view(&mut self, view: &View<'b>) -> Staged<Rc<View<'b>>> {
        let copy = self.array_from(&Sym::Array(view.clone().into()), None)?;
        if view.owners.iter().any(|owner| !matches!(owner, Owner::Scratch(_))) {
            self.note_copy(view, 0, &[]);
        }
        self.note_copy(&copy, 0, &[copy.owners[0]; 2]);
        Ok(copy)
    }
}
