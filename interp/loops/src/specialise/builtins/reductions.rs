//! The arguments of the reductions that a kernel does directly.

use frit_gpu::{DType, Func, Reduction};
use frit_interp::ErrorKind;
use frit_interp::arrays::accumulator;

use super::Primitives;
use super::creation::dtype_of;
use crate::specialise::symbols::{Number, Sym};
use crate::specialise::{Specialiser, Staged};

pub(super) const PRIMITIVES: Primitives = &[
    ("numpy.sum", |this, args| this.reduction(Func::Add, args)),
    ("numpy.prod", |this, args| this.reduction(Func::Multiply, args)),
    ("numpy.max", |this, args| this.reduction(Func::Maximum, &[&args[..2], &[Sym::NONE], &args[2..]].concat())),
    ("numpy.min", |this, args| this.reduction(Func::Minimum, &[&args[..2], &[Sym::NONE], &args[2..]].concat())),
    ("numpy.all", |this, args| this.reduction(Func::LogicalAnd, &as_for_sum(args))),
    ("numpy.any", |this, args| this.reduction(Func::LogicalOr, &as_for_sum(args))),
    ("numpy.argmax", |this, args| this.position_of(Reduction::ArgMax, args)),
    ("numpy.argmin", |this, args| this.position_of(Reduction::ArgMin, args)),
];

/// Adds a `dtype` and an `initial`.
fn as_for_sum<'b>(args: &[Sym<'b>]) -> Vec<Sym<'b>> {
    [&args[..2], &[Sym::NONE], &args[2..4], &[Sym::NONE], &args[4..]].concat()
}

impl<'b> Specialiser<'_, 'b> {
    /// The arguments are those of `sum`.
    pub(super) fn reduction(&mut self, func: Func, args: &[Sym<'b>]) -> Staged<Sym<'b>> {
        let [source, axis, dtype, out, keepdims, initial, mask] = args else { return Err(self.no_form("reduce")) };
        let mut source = self.operand(source)?;
        let (own, given) = (dtype_of(&source), self.dtype_from(dtype)?);
        let (reduction, dtype) = match func {
            _ if !out.is_none() => return Err(self.no_form("reduce")),
            Func::Add => (Reduction::Sum, given.unwrap_or(accumulator(own))),
            Func::Multiply => (Reduction::Product, given.unwrap_or(accumulator(own))),
            Func::Maximum => (Reduction::Max, given.unwrap_or(own)),
            Func::Minimum => (Reduction::Min, given.unwrap_or(own)),
            Func::LogicalAnd => (Reduction::And, DType::Bool),
            Func::LogicalOr => (Reduction::Or, DType::Bool),
            _ => return Err(self.no_form("reduce")),
        };
        let (extents, axes) = (source.extents().to_vec(), self.reduced_axes(&source, axis)?);
        let initial = match self.unboxed(initial)? {
            none if none.is_none() => None,
            number @ Sym::Number(_) => Some(self.converted(&number, dtype)?),
            _ => return Err(self.no_form("reduce")),
        };
        let is_unmasked =
            matches!(mask, Sym::Number(Number::Bool(ty, truth)) if ty.weak && truth.constant() == Some(true));
        if initial.is_none() && matches!(reduction, Reduction::Max | Reduction::Min) {
            if !is_unmasked {
                return Err(self.no_form("reduce"));
            }
            self.check_not_empty(reduction, &source, &axes)?;
        }
        if !is_unmasked {
            let mask = self.broadcast_to(mask, &Sym::shape(&extents))?;
            if dtype_of(&mask) != DType::Bool {
                return Err(self.fail(ErrorKind::TypeError, "where= takes an array of booleans"));
            }
            let (terms, identity) =
                (self.as_array(&source, Some(dtype))?, self.constant(&reduction.identity(dtype).into())?);
            source = self.ufunc(Func::Where, &[mask, terms, identity])?;
        }
        let result = self.reduce(reduction, &source, &axes, dtype)?;
        let result = initial.map_or(Ok(result.clone()), |initial| self.ufunc(func, &[initial, result]))?;
        self.with_kept_axes(result, &axes, keepdims)
    }

    /// From `a`, `axis`, `out` and `keepdims`.
    fn position_of(&mut self, reduction: Reduction, args: &[Sym<'b>]) -> Staged<Sym<'b>> {
        if args[1].items().is_some() || !args[2].is_none() {
            return Err(self.no_form(reduction.name()));
        }
        let source = self.operand(&args[0])?;
        let axes = self.reduced_axes(&source, &args[1])?;
        self.check_not_empty(reduction, &source, &axes)?;
        let positions = self.reduce(reduction, &source, &axes, dtype_of(&source))?;
        self.with_kept_axes(positions, &axes, &args[3])
    }

    /// In order. A scalar may be reduced along its one imaginary axis.
    fn reduced_axes(&mut self, source: &Sym<'b>, axis: &Sym<'b>) -> Staged<Vec<usize>> {
        let mut axes = match (source.extents().len(), axis.as_constant_int()) {
            (0, Some(0 | -1)) => Vec::new(),
            (rank, _) => self.axes_from(axis, rank)?,
        };
        axes.sort_unstable();
        Ok(axes)
    }

    fn check_not_empty(&mut self, reduction: Reduction, source: &Sym<'b>, axes: &[usize]) -> Staged<()> {
        let message = format!("zero-size array to reduction operation {} which has no identity", reduction.name());
        axes.iter().try_for_each(|&axis| {
            let is_empty = self.truth(&source.extents()[axis].clone().into())?.negated();
            self.check(&is_empty, ErrorKind::ValueError, &message, &[])
        })
    }

    fn with_kept_axes(&mut self, result: Sym<'b>, axes: &[usize], keepdims: &Sym<'b>) -> Staged<Sym<'b>> {
        if !self.option(keepdims)? || axes.is_empty() {
            return Ok(result);
        }
        let array = self.boxed(result)?;
        self.rearranged(&array, &mut |this, view| {
            let mut view = view.clone();
            axes.iter().for_each(|&axis| this.insert_axis(&mut view, axis));
            Ok(view)
        })
    }
}
