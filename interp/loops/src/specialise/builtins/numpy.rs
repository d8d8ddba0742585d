//! NumPy's primitives. What is built on them is inlined from the library, or from `library.gpu`.
//!
//! Invariant: `None` means that these arguments have no form here, and that nothing has been emitted for them.

use frit_gpu::{DType, Func, Kind, Reduction};

use crate::formula::{INT32, Op};
use crate::inputs::NumType;
use crate::specialise::code::Args;
use crate::specialise::symbols::{Int, Sym, View};
use crate::specialise::{Specialiser, Step};
use frit_interp::{CompareOp, ErrorKind, Value};

impl<'b> Specialiser<'_, 'b> {
    pub(super) fn numpy_builtin(&mut self, name: &str, args: &Args<'b>) -> Step<Option<Sym<'b>>> {
        macro_rules! bound {
            ($required:literal: $($name:literal)*) => {
                match args.bind([$($name),*], $required) { Some(bound) => bound, None => return Ok(None) }
            };
        }
        let dtype_of = |sym: &Sym<'b>| sym.element_type().map_or(DType::Float64, |element| element.dtype);
        Ok(Some(match name {
            "empty" | "zeros" | "ones" => {
                let [shape, dtype] = bound!(1: "shape" "dtype");
                let (extents, dtype) = (self.extents_from(&shape)?, self.dtype_from(&dtype, DType::Float64)?);
                self.filled(dtype, &extents, self.filling(name))?
            }
            "full" => {
                let [shape, value, dtype] = bound!(2: "shape" "fill_value" "dtype");
                let (extents, dtype) = (self.extents_from(&shape)?, self.dtype_from(&dtype, dtype_of(&value))?);
                self.filled(dtype, &extents, Some(value))?
            }
            "empty_like" | "zeros_like" | "ones_like" => {
                let [like, dtype] = bound!(1: "a" "dtype");
                let like = self.operand(&like)?;
                let dtype = self.dtype_from(&dtype, dtype_of(&like))?;
                self.filled(dtype, like.extents(), self.filling(name))?
            }
            "full_like" => {
                let [like, value, dtype] = bound!(2: "a" "fill_value" "dtype");
                let like = self.operand(&like)?;
                let dtype = self.dtype_from(&dtype, dtype_of(&like))?;
                self.filled(dtype, like.extents(), Some(value))?
            }
            "array" | "copy" | "asarray" | "ascontiguousarray" => {
                let [source, dtype] = bound!(1: "a" "dtype");
                let dtype = (!dtype.is_none()).then(|| self.dtype_from(&dtype, DType::Float64)).transpose()?;
                match source {
                    Sym::Number(ref number) if name != "array" => {
                        self.converted(&source, dtype.unwrap_or(number.ty().dtype))?
                    }
                    _ if name == "asarray"
                        && source.is_array()
                        && dtype.is_none_or(|dtype| dtype == dtype_of(&source)) =>
                    {
                        source
                    }
                    _ => self.array_of(&source, dtype)?,
                }
            }
            "astype" => {
                let [source, dtype, copy] = bound!(2: "x" "dtype" "copy");
                let dtype = self.dtype_from(&dtype, DType::Float64)?;
                let may_keep = !copy.is_none() && self.truth(&copy)?.constant() == Some(false);
                if may_keep && dtype == dtype_of(&source) { source } else { self.converted(&source, dtype)? }
            }
            "sum" | "prod" | "max" | "min" | "any" | "all" | "argmax" | "argmin" => return self.reduction(name, args),
            "real" | "imag" => self.attribute(&bound!(1: "val")[0], &name.into())?,
            "diagonal" => match &*self.view_of(&bound!(1: "a")[0])? {
                view @ View { extents, strides, .. } if extents.len() == 2 => {
                    let (extents, strides) =
                        (vec![self.exact(Op::Min, &extents[0], &extents[1])], vec![strides[0] + strides[1]]);
                    Sym::Array(View { extents, strides, placement: None, ..view.clone() }.into())
                }
                _ => return Ok(None),
            },
            "where" | "_where" => self.ufunc(Func::Where, &bound!(3: "condition" "x" "y"))?,
            "absolute" => self.ufunc(Func::Absolute, &bound!(1: "x"))?,
            "_complex" => self.ufunc(Func::Complex, &bound!(2: "real" "imag"))?,
            "shape" | "ndim" | "size" => {
                let operand = self.operand(&bound!(1: "a")[0])?;
                let operand = if let Sym::Number(number) = operand {
                    number.cast(NumType::numpy(number.ty().dtype)).into()
                } else {
                    operand
                };
                self.attribute(&operand, &name.into())?
            }
            "item" => match &bound!(1: "self")[0] {
                Sym::Number(number) if number.ty().dtype.is_integer() => self.whole(Func::Trunc, number)?,
                Sym::Number(number) => number.cast(NumType::python(number.ty().kind().default_dtype())).into(),
                _ => return Ok(None),
            },
            "transpose" => {
                let mut view = View::clone(&*self.view_of(&bound!(1: "a")[0])?);
                view.extents.reverse();
                view.strides.reverse();
                view.placement.iter_mut().for_each(|placement| placement.directions.reverse());
                Sym::Array(view.into())
            }
            "ravel" => self.reshaped(&bound!(1: "a")[0], &[self.int(-1).into()])?,
            "reshape" => match args.plain() {
                Some([source, Sym::Record(_, shape)]) => self.reshaped(source, shape)?,
                Some([source, shape @ ..]) => self.reshaped(source, shape)?,
                _ => return Ok(None),
            },
            "_operand" => self.operand(&bound!(1: "x")[0])?,
            "_index" => self.index_number(&bound!(1: "integer")[0])?.into(),
            "_shape" => Sym::shape(&self.extents_from(&bound!(1: "size")[0])?),
            "_inexact" => {
                let source = self.operand(&bound!(1: "a")[0])?;
                let is_inexact = dtype_of(&source).kind() >= Kind::Float;
                if is_inexact && source.is_array() {
                    source
                } else {
                    self.converted(&source, if is_inexact { dtype_of(&source) } else { DType::Float64 })?
                }
            }
            "_out" => {
                let [result, out] = bound!(2: "result" "out");
                self.with_out(result, &out)?
            }
            "_checked" => match bound!(4: "value" "faults" "error" "message") {
                [value, faults, Sym::Known(Value::Class(class)), message] if let Some(kind) = class.error_kind() => {
                    let faults = if faults.is_array() {
                        self.reduce(Reduction::Or, &faults, None, DType::Bool)?
                    } else {
                        faults
                    };
                    let is_bad = self.truth(&faults)?;
                    self.check_with(&is_bad, kind, &message).map(|()| value)?
                }
                _ => return Ok(None),
            },
            "_count" => {
                let [source, axis] = bound!(2: "a" "axis");
                match self.axis_from(&axis, source.extents().len())? {
                    Some(axis) => source.extents()[axis].clone().into(),
                    None => self.size(source.extents()).into(),
                }
            }
            _ => return Ok(None),
        }))
    }

    fn filling(&self, name: &str) -> Option<Sym<'b>> {
        (!name.starts_with("empty")).then(|| self.int(name.starts_with("ones").into()).into())
    }

    fn filled(&mut self, dtype: DType, extents: &[Int<'b>], value: Option<Sym<'b>>) -> Step<Sym<'b>> {
        let view = self.allocate(dtype, extents)?;
        if let Some(value) = value.filter(|value| value.as_constant_int() != Some(0) || !self.zero_memory(&view)) {
            let source = self.source_for(&view, &value)?;
            self.copy_elements(&view, &source)?;
        }
        Ok(Sym::Array(view))
    }

    pub fn extents_from(&mut self, shape: &Sym<'b>) -> Step<Vec<Int<'b>>> {
        let items = shape.items().map_or_else(|| vec![shape.clone()], |items| items.to_vec());
        let extent = |item: &Sym<'b>| {
            let extent = self.index_number(item)?;
            let is_negative = self.compare_ints(CompareOp::Lt, &extent, &self.int(0));
            self.check(&is_negative, ErrorKind::ValueError, "negative dimensions are not allowed", &[])?;
            // The host has refused an array too large for its offsets.
            let most = if self.inferred.is_wide { extent.bounds.1 } else { extent.bounds.1.min(INT32.1) };
            Ok(Int { bounds: (extent.bounds.0.clamp(0, most.max(0)), most.max(0)), ..extent })
        };
        items.iter().map(extent).collect()
    }

    /// `dtype(value)`, and `astype`.
    pub(super) fn converted(&mut self, value: &Sym<'b>, dtype: DType) -> Step<Sym<'b>> {
        self.split(value, &mut |this, value| match this.operand(value)? {
            Sym::Number(number) if number.ty().weak => this.as_element(&number, dtype).map(Sym::from),
            Sym::Number(number) => Ok(number.cast(NumType::numpy(dtype)).into()),
            array => this.lazy(dtype, array.extents().to_vec(), None, vec![array]),
        })
    }

    pub fn dtype_from(&mut self, sym: &Sym<'b>, default: DType) -> Step<DType> {
        match sym {
            Sym::Known(Value::None) => Ok(default),
            Sym::Known(value) => self.or_fail(frit_interp::arrays::to_dtype(value)),
            _ => Err(self.unexpected("taking a dtype from", sym)),
        }
    }
}
