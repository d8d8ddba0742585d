//! Shapes, and the views that rearrange an array.
//!
//! Invariant: what NumPy gives as a view is a view here. Where that depends on strides which are not known yet, the
//! result is a copy, and a loop that could tell is not compiled.

use frit_gpu::{Func, Kind};
use frit_interp::{CompareOp, ErrorKind};

use super::creation::dtype_of;
use super::{Primitives, rest};
use crate::formula::{Formula, INT32};
use crate::inputs::NumType;
use crate::specialise::symbols::{Int, Sym, View};
use crate::specialise::{Specialiser, Staged};

/// No stride is larger, and the sum of a few cannot overflow.
const LONGEST_STRIDE: i128 = 1 << 59;

pub(super) const PRIMITIVES: Primitives = &[
    ("numpy.shape", |this, args| Ok(Sym::shape(&this.extents_of(&args[0])?))),
    ("numpy.ndim", |this, args| this.extents_of(&args[0]).map(|extents| this.int(extents.len() as i128).into())),
    ("numpy.real", |this, args| this.part(Func::Real, &args[0])),
    ("numpy.imag", |this, args| this.part(Func::Imag, &args[0])),
    ("ndarray.item", |this, args| this.only_item(&args[0], rest(&args[1]))),
    ("ndarray.tolist", |this, args| match args[0].extents() {
        [] => this.only_item(&args[0], &[]),
        _ => Err(this.no_form("tolist")),
    }),
    ("numpy.reshape", |this, args| this.reshape(&args[0], &args[1], &args[2])),
    ("ndarray.reshape", |this, args| match rest(&args[1]) {
        [] => Err(this.no_form("reshape")),
        [shape] => this.reshape(&args[0], shape, &args[2]),
        _ => this.reshape(&args[0], &args[1], &args[2]),
    }),
    ("numpy.ravel", |this, args| {
        let array = this.as_array(&args[0], None)?;
        let array = this.split(&array, &mut |this, array| this.contiguous(array))?;
        this.split(&array, &mut |this, array| this.reshape(array, &this.int(-1).into(), &args[1]))
    }),
    ("numpy.transpose", |this, args| this.transpose(&args[0], &args[1])),
    ("ndarray.transpose", |this, args| match rest(&args[1]) {
        [] => this.transpose(&args[0], &Sym::NONE),
        [axes] => this.transpose(&args[0], axes),
        _ => this.transpose(&args[0], &args[1]),
    }),
    ("numpy.broadcast_to", |this, args| this.broadcast_to(&args[0], &args[1])),
    ("numpy.broadcast_shapes", |this, args| {
        let common = rest(&args[0]).iter().try_fold(Vec::new(), |common, shape| {
            this.extents_from(shape).and_then(|extents| this.broadcast(&common, &extents))
        });
        Ok(Sym::shape(&common?))
    }),
    ("numpy._strides", |this, args| {
        let (view, most) = (this.strided(&args[0])?, if this.inferred.is_wide { LONGEST_STRIDE } else { INT32.1 });
        Ok(Sym::tuple(view.strides.iter().map(|&stride| Int::between(stride, (-most, most)).into())))
    }),
    ("numpy._as_strided", |this, args| {
        let (view, extents, ty) = (this.strided(&args[0])?, this.extents_from(&args[1])?, this.offset_type());
        let strides =
            rest(&args[2]).iter().map(|stride| Ok(this.index_number(stride)?.val.to(ty))).collect::<Staged<_>>()?;
        let placement = view.placement.as_ref().map(|placement| placement.rearranged(extents.len()));
        Ok(Sym::Array(View { extents, strides, placement, is_read_only: true, ..view }.into()))
    }),
];

impl<'b> Specialiser<'_, 'b> {
    /// The extents of the array that this would make.
    pub(super) fn extents_of(&mut self, sym: &Sym<'b>) -> Staged<Vec<Int<'b>>> {
        self.nest_extents(sym, &mut Vec::new())
    }

    /// `.real` or `.imag`
    pub fn part(&mut self, func: Func, sym: &Sym<'b>) -> Staged<Sym<'b>> {
        if let Sym::Number(number) = sym {
            let part = self.scalar_ufunc(func, std::slice::from_ref(number))?;
            let ty = NumType { dtype: number.ty().dtype.real(), ..number.ty() };
            return Ok(part.cast(if ty == NumType::BOOL { NumType::INT } else { ty }).into());
        }
        let array = self.as_array(sym, None)?;
        if func == Func::Real && !dtype_of(&array).is_complex() {
            return Ok(array);
        }
        self.ufunc(func, &[array]).and_then(|part| self.boxed(part))
    }

    fn only_item(&mut self, array: &Sym<'b>, index: &[Sym<'b>]) -> Staged<Sym<'b>> {
        if !index.is_empty() {
            return Err(self.no_form("item"));
        }
        let size = self.size(array.extents());
        let is_wrong = self.compare_ints(CompareOp::Ne, &size, &self.int(1));
        self.check(&is_wrong, ErrorKind::ValueError, "can only convert an array of size 1 to a Python scalar", &[])?;
        let element = self.element(array, &vec![self.int(0); array.extents().len()])?;
        match element.ty().kind() {
            Kind::Signed | Kind::Unsigned => self.whole(Func::Trunc, &element),
            kind => Ok(element.cast(NumType::python(kind.default_dtype())).into()),
        }
    }

    /// What `change` makes of the argument as an array. A NumPy scalar stays one while it has no axes.
    fn like_source(
        &mut self,
        source: &Sym<'b>,
        change: &mut dyn FnMut(&mut Self, &Sym<'b>) -> Staged<Sym<'b>>,
    ) -> Staged<Sym<'b>> {
        let result = self.as_array(source, None).and_then(|array| self.split(&array, change))?;
        if matches!(source, Sym::Number(number) if !number.ty().weak) { self.unboxed(&result) } else { Ok(result) }
    }

    fn reshape(&mut self, source: &Sym<'b>, shape: &Sym<'b>, order: &Sym<'b>) -> Staged<Sym<'b>> {
        if !matches!(self.order_from(order)?, None | Some('C')) {
            return Err(self.no_form("reshape"));
        }
        let shape = shape.items().map_or(std::slice::from_ref(shape), |items| items);
        self.like_source(source, &mut |this, array| this.reshaped(array, shape))
    }

    fn transpose(&mut self, source: &Sym<'b>, axes: &Sym<'b>) -> Staged<Sym<'b>> {
        self.like_source(source, &mut |this, array| {
            let rank = array.extents().len();
            let axes = if axes.is_none() { (0..rank).rev().collect() } else { this.axes_from(axes, rank)? };
            if axes.len() != rank {
                return Err(this.fail(ErrorKind::ValueError, "axes don't match array"));
            }
            if !axes.is_sorted() {
                this.note_other_order();
            }
            this.rearranged(array, &mut |_, view| Ok(view.permuted(&axes)))
        })
    }

    pub(super) fn broadcast_to(&mut self, source: &Sym<'b>, shape: &Sym<'b>) -> Staged<Sym<'b>> {
        let (array, extents) = (self.as_array(source, None)?, self.extents_from(shape)?);
        let extents = self.settled(&extents);
        self.split(&array, &mut |this, array| {
            if array.extents().len() > extents.len() {
                return Err(this.fail(ErrorKind::ValueError, "an array cannot be broadcast to fewer dimensions"));
            }
            this.check_broadcast(array.extents(), &extents)?;
            this.rearranged(array, &mut |this, view| Ok(View { is_read_only: true, ..this.spread(view, &extents) }))
        })
    }

    /// The array itself if it is sure to be contiguous in C order, and otherwise a copy.
    pub(super) fn contiguous(&mut self, array: &Sym<'b>) -> Staged<Sym<'b>> {
        let Sym::Array(view) = array else { return Ok(array.clone()) };
        let Some(&unit) = view.strides.last() else { return Ok(array.clone()) };
        // The unit of an array in the arena is not known yet, but its placement tells the step.
        let last =
            view.placement.as_ref().and_then(|placement| Some((placement.directions.last()?.as_ref()?, placement)));
        let has_unit_step = match (view.base, view.owners[0].input()) {
            (Some(_), None) => last.is_some_and(|((axis, step), placement)| {
                axis + 1 == placement.corner.len() && *step == Formula::constant(1)
            }),
            _ => unit.constant().is_some_and(|known| known.bits == 1),
        };
        let dense = self.dense_strides(&view.extents, unit);
        if has_unit_step && dense.iter().zip(&view.strides).all(|(dense, own)| dense.id() == own.id()) {
            return Ok(array.clone());
        }
        self.copy_for_view(view).map(Sym::Array)
    }

    /// The layout of an array, which must then stay where it is.
    fn strided(&mut self, array: &Sym<'b>) -> Staged<View<'b>> {
        self.note_other_order();
        match array {
            Sym::Lazy(lazy) => Err(self.need_stored(lazy)),
            Sym::Array(view) if array.is_array() => Ok(View::clone(view)),
            _ => Err(self.unexpected("the strides of", array)),
        }
    }
}
