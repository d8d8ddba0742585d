//! New arrays, and conversions.
//!
//! Invariant: an array that is asked for as a copy, or to be filled, is stored at once. A conversion stays lazy.

use frit_gpu::{DType, Kind};
use frit_interp::ErrorKind;

use super::{Primitives, text_of};
use crate::inputs::NumType;
use crate::specialise::symbols::{Int, Number, Sym, View};
use crate::specialise::{Specialiser, Staged};

pub(super) const PRIMITIVES: Primitives = &[
    ("numpy.empty", |this, args| this.of_shape(args, None)),
    ("numpy.zeros", |this, args| this.of_shape(args, Some(0))),
    ("numpy.ones", |this, args| this.of_shape(args, Some(1))),
    ("numpy.full", |this, args| {
        let (extents, fill) = (this.extents_from(&args[0])?, this.operand(&args[1])?);
        let dtype = this.dtype_from(&args[2])?.unwrap_or(dtype_of(&fill));
        this.filled(dtype, &extents, Some(fill), &args[3])
    }),
    ("numpy.empty_like", |this, args| this.like(&args[0], None, &args[1..])),
    ("numpy.zeros_like", |this, args| this.like(&args[0], Some(this.int(0).into()), &args[1..])),
    ("numpy.ones_like", |this, args| this.like(&args[0], Some(this.int(1).into()), &args[1..])),
    ("numpy.full_like", |this, args| this.like(&args[0], Some(args[1].clone()), &args[2..])),
    ("numpy.array", |this, args| {
        let array = this.as_asked(&args[0], &args[1], &args[2], &args[3])?;
        let rank = args[4].as_constant_int().ok_or_else(|| this.no_form("array"))?;
        (array.extents().len() as i128..rank).try_fold(array, |array, _| {
            this.rearranged(&array, &mut |this, view| this.select(view, &[Sym::NONE]).map(|(view, _)| view))
        })
    }),
    ("numpy.asarray", |this, args| this.as_asked(&args[0], &args[1], &args[3], &args[2])),
    ("numpy.copy", |this, args| this.as_asked(&args[0], &Sym::NONE, &this.flag(true), &args[1])),
    ("numpy.astype", |this, args| this.astype(args)),
    ("numpy._operand", |this, args| match args[0] {
        Sym::Number(_) => Ok(args[0].clone()),
        _ => this.as_array(&args[0], None),
    }),
    ("numpy._inexact", |this, args| {
        let array = this.as_array(&args[0], None)?;
        this.split(&array, &mut |this, array| {
            this.as_array(array, (dtype_of(array).kind() < Kind::Float).then_some(DType::Float64))
        })
    }),
    // One thread's arrays lie in C order.
    ("numpy._laid_out", |_, args| Ok(args[0].clone())),
    ("numpy._stored", |this, args| match &args[0] {
        lazy @ Sym::Lazy(_) => this.array_from(lazy, None).map(Sym::Array),
        other => Ok(other.clone()),
    }),
    ("numpy._positions", |this, args| {
        let extents = this.extents_from(&args[0]).map(|extents| this.settled(&extents))?;
        let positions = Sym::Array(this.positions(&extents).into());
        this.lazy(DType::Int64, extents, None, vec![positions])
    }),
];

pub(super) fn dtype_of(sym: &Sym<'_>) -> DType {
    sym.element_type().map_or(DType::Float64, |element| element.dtype)
}

impl<'b> Specialiser<'_, 'b> {
    /// From `shape`, `dtype` and `order`.
    fn of_shape(&mut self, args: &[Sym<'b>], fill: Option<i128>) -> Staged<Sym<'b>> {
        let (extents, dtype) = (self.extents_from(&args[0])?, self.dtype_from(&args[1])?.unwrap_or(DType::Float64));
        self.filled(dtype, &extents, fill.map(|fill| self.int(fill).into()), &args[2])
    }

    /// The options are `dtype`, `order` and `shape`.
    fn like(&mut self, model: &Sym<'b>, fill: Option<Sym<'b>>, options: &[Sym<'b>]) -> Staged<Sym<'b>> {
        let model = self.operand(model)?;
        let extents = if options[2].is_none() { model.extents().to_vec() } else { self.extents_from(&options[2])? };
        let dtype = self.dtype_from(&options[0])?.unwrap_or(dtype_of(&model));
        let array = self.filled(dtype, &extents, fill, &options[1])?;
        if let (Sym::Array(view), None | Some('K' | 'A')) = (&array, self.order_from(&options[1])?) {
            self.inherit_order(view, &model);
        }
        Ok(array)
    }

    fn filled(&mut self, dtype: DType, extents: &[Int<'b>], fill: Option<Sym<'b>>, order: &Sym<'b>) -> Staged<Sym<'b>> {
        let is_fortran = self.order_from(order)? == Some('F');
        let dense =
            self.allocate(dtype, &if is_fortran { extents.iter().rev().cloned().collect() } else { extents.to_vec() })?;
        let view = if is_fortran { dense.transposed() } else { View::clone(&dense) };
        let fill = match fill {
            Some(zero) if zero.as_constant_int() == Some(0) && self.zero_memory(&dense) => None,
            // Of Python's numbers, only an `int` must fit.
            Some(Sym::Number(Number::Inexact(ty, num))) => Some(Number::Inexact(NumType::numpy(ty.dtype), num).into()),
            other => other,
        };
        if let Some(fill) = fill {
            let source = self.source_for(&view, &fill)?;
            self.copy_elements(&view, &source)?;
        }
        Ok(Sym::Array(view.into()))
    }

    pub(super) fn order_from(&mut self, order: &Sym<'b>) -> Staged<Option<char>> {
        if matches!(order, Sym::Known(order) if matches!(order.as_str(), Some("F" | "f"))) {
            self.note_other_order();
        }
        match text_of(order) {
            Some(letter @ ("C" | "F" | "K" | "A")) => Ok(letter.chars().next()),
            None if order.is_none() => Ok(None),
            _ => Err(self.unexpected("taking an order from", order)),
        }
    }

    /// `array(source, dtype, copy=copy, order=order)`
    fn as_asked(&mut self, source: &Sym<'b>, dtype: &Sym<'b>, copy: &Sym<'b>, order: &Sym<'b>) -> Staged<Sym<'b>> {
        let (dtype, order) = (self.dtype_from(dtype)?, self.order_from(order)?);
        if (order == Some('F') && self.extents_of(source)?.len() > 1) || (!copy.is_none() && !self.option(copy)?) {
            return Err(self.no_form("array"));
        }
        if !copy.is_none() && !matches!(source, Sym::Number(_)) {
            let copy = self.array_of(source, dtype)?;
            if let (Sym::Array(view), Some('C')) = (&copy, order) {
                self.memory.doubtful_order.retain(|owner| !view.owners.contains(owner));
            }
            return Ok(copy);
        }
        let array = self.as_array(source, dtype)?;
        if source.is_array() && matches!(order, Some('C' | 'F')) { self.contiguous(&array) } else { Ok(array) }
    }

    /// `asarray`. Very small extents are compiled in, so that the library's tests of them are decided now.
    pub(super) fn as_array(&mut self, source: &Sym<'b>, dtype: Option<DType>) -> Staged<Sym<'b>> {
        let (own, extents) = (dtype_of(source), self.settled(source.extents()));
        let wanted = dtype.unwrap_or(own);
        match source {
            Sym::Number(_) => self.converted(source, wanted).and_then(|number| self.boxed(number)),
            Sym::Array(view) if source.is_array() && wanted == own => {
                Ok(Sym::Array(View { extents, ..View::clone(view) }.into()))
            }
            Sym::Lazy(_) if wanted == own => Ok(source.clone()),
            // The items of a list must each fit an integer dtype, which a cast does not check.
            _ if source.element_type().is_some() && (source.is_array() || wanted == own || !wanted.is_integer()) => {
                let operand = self.operand(source)?;
                self.lazy(wanted, extents, None, vec![operand])
            }
            _ => self.array_of(source, dtype),
        }
    }

    /// From `x`, `dtype`, `order`, `casting` and `copy`.
    fn astype(&mut self, args: &[Sym<'b>]) -> Staged<Sym<'b>> {
        let (source, dtype) = (&args[0], self.dtype_from(&args[1])?.unwrap_or(DType::Float64));
        let is_numpy = source.is_array() || matches!(source, Sym::Number(number) if !number.ty().weak);
        let is_fortran = self.order_from(&args[2])? == Some('F') && source.extents().len() > 1;
        let Some(rule) = text_of(&args[3]).filter(|_| is_numpy && !is_fortran) else {
            return Err(self.no_form("astype"));
        };
        let own = dtype_of(source);
        let is_allowed = self.ask("numpy.can_cast", vec![own.into(), dtype.into(), rule.into()])?;
        if !self.interp.truth(&is_allowed)? {
            let message = format!("cannot cast array data from {own} to {dtype} according to the rule '{rule}'");
            return Err(self.fail(ErrorKind::TypeError, &message));
        }
        if own == dtype && !self.option(&args[4])? { Ok(source.clone()) } else { self.converted(source, dtype) }
    }

    /// `dtype(value)`
    pub(super) fn converted(&mut self, value: &Sym<'b>, dtype: DType) -> Staged<Sym<'b>> {
        self.split_numbers(std::slice::from_ref(value), &mut |this, value| match &value[0] {
            Sym::Number(number) => this.as_element(number, dtype).map(Sym::from),
            array if array.is_array() => this.lazy(dtype, array.extents().to_vec(), None, vec![array.clone()]),
            nest => this.array_of(nest, Some(dtype)),
        })
    }

    /// A number as an array of no dimensions. Anything else is left as it is.
    pub(super) fn boxed(&mut self, sym: Sym<'b>) -> Staged<Sym<'b>> {
        self.split(&sym, &mut |this, sym| match sym {
            Sym::Number(number) => this.lazy(number.ty().dtype, Vec::new(), None, vec![sym.clone()]),
            _ => Ok(sym.clone()),
        })
    }

    /// An array of no dimensions as a number. Anything else is left as it is.
    pub fn unboxed(&mut self, sym: &Sym<'b>) -> Staged<Sym<'b>> {
        let is_boxed = |sym: &Sym<'b>| sym.is_array() && sym.extents().is_empty();
        match sym {
            Sym::Either(_, choices) if choices.iter().any(|(_, choice)| is_boxed(choice)) => {
                self.split(sym, &mut |this, sym| this.unboxed(sym))
            }
            _ if is_boxed(sym) => self.element(sym, &[]).map(Sym::from),
            _ => Ok(sym.clone()),
        }
    }
}
