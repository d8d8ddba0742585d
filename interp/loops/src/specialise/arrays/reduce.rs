//! Reductions of an array inside one iteration, which its thread makes in order.

use frit_gpu::element::Reducer;
use frit_gpu::kernel::Ty;
use frit_gpu::{DType, Func, Reduction};

use crate::formula::INT64;
use crate::inputs::NumType;
use crate::specialise::code::Args;
use crate::specialise::symbols::{Int, Number, Sym, Truth, View, small_shape};
use crate::specialise::{Specialiser, Step, unsupported};
use frit_interp::{CompareOp, ErrorKind};

impl<'b> Specialiser<'_, 'b> {
    /// Reduces over one axis, or over all.
    pub fn reduce(
        &mut self,
        reduction: Reduction,
        source: &Sym<'b>,
        axis: Option<usize>,
        dtype: DType,
    ) -> Step<Sym<'b>> {
        let mut kept = self.settled(source.extents());
        let reduced = axis.map_or_else(|| kept.clone(), |axis| vec![kept[axis].clone()]);
        let size = self.size(&reduced);
        if matches!(reduction, Reduction::Max | Reduction::Min | Reduction::ArgMax | Reduction::ArgMin) {
            let is_empty = self.compare_ints(CompareOp::Eq, &size, &self.int(0));
            self.check(
                &is_empty,
                ErrorKind::ValueError,
                &format!("zero-size array to reduction operation {} which has no identity", reduction.name()),
                &[],
            )?;
        }
        let reducer = Reducer { reduction, dtype };
        let one = |this: &mut Self, outer: &[Int<'b>]| {
            let partial: Vec<_> =
                reducer.identity(this.b, Ty::I64).into_iter().map(|val| this.b.variable(val)).collect();
            let mut is_first = small_shape(&reduced).is_some();
            this.for_each_index(&reduced, &mut |this, inner| {
                let mut index = outer.to_vec();
                index.splice(axis.unwrap_or(0)..axis.unwrap_or(0), inner.iter().cloned());
                let position = inner
                    .iter()
                    .zip(&reduced)
                    .fold(this.b.int(Ty::I64, 0), |flat, (i, n)| flat * n.val.to(Ty::I64) + i.val.to(Ty::I64));
                let single = reducer.single(this.element(source, &index)?.num(), Some(position));
                let so_far: Vec<_> = partial.iter().map(|variable| variable.get()).collect();
                // Only a sum changes its one term, by losing the sign of a zero.
                let merged = if std::mem::take(&mut is_first) && reduction != Reduction::Sum {
                    single
                } else {
                    reducer.merge(&so_far, &single)
                };
                partial.iter().zip(merged).for_each(|(variable, val)| variable.set(val));
                Ok(())
            })?;
            let result = reducer.result(&partial.iter().map(|variable| variable.get()).collect::<Vec<_>>());
            Ok(match reduction {
                Reduction::ArgMax | Reduction::ArgMin => {
                    Number::Int(NumType::numpy(DType::Int64), Int::between(result.re, (0, INT64.1)))
                }
                _ => Number::new(result, false),
            })
        };
        let Some(axis) = axis else { return one(self, &[]).map(Sym::from) };
        kept.remove(axis);
        let result = self.allocate(reduction.output(dtype), &kept)?;
        self.for_each_index(&kept, &mut |this, outer| {
            let (element, place): (Number<'b>, _) = (one(this, outer)?, this.element_view(&result, outer));
            this.initialise(&place, element.num());
            Ok(())
        })?;
        Ok(Sym::Array(result))
    }

    pub fn axis_from(&mut self, axis: &Sym<'b>, rank: usize) -> Step<Option<usize>> {
        match axis.as_constant_int() {
            Some(axis) => self.or_fail(frit_gpu::normalize_axis(axis as i64, rank)).map(Some),
            None if axis.is_none() => Ok(None),
            None => unsupported!(self, "an axis must be one constant"),
        }
    }

    pub fn reduction(&mut self, name: &str, args: &Args<'b>) -> Step<Option<Sym<'b>>> {
        let bound = match name {
            "sum" | "prod" => args.bind(["a", "axis", "dtype", "out", "keepdims", "initial", "where"], 1),
            _ => args
                .bind(["a", "axis", "out", "keepdims", "initial", "where"], 1)
                .map(|[a, axis, out, keep, initial, mask]| [a, axis, Sym::NONE, out, keep, initial, mask]),
        };
        let Some([source, axis, dtype, out, keepdims, initial, mask]) = bound else { return Ok(None) };
        let flag = |sym: &Sym<'b>, default| {
            if let Sym::Number(Number::Bool(_, truth)) = sym {
                truth.constant()
            } else {
                sym.is_none().then_some(default)
            }
        };
        let (true, Some(keepdims)) = (out.is_none() && initial.is_none(), flag(&keepdims, false)) else {
            return Ok(None);
        };
        let source = match (self.operand(&source)?, flag(&mask, true)) {
            (source, Some(true)) => source,
            (source, _) if mask.is_array() && matches!(name, "sum" | "any" | "prod" | "all") => {
                let identity = Truth::new(self.b.bool(matches!(name, "prod" | "all")));
                self.ufunc(Func::Where, &[mask, source, identity.into()])?
            }
            _ => return Ok(None),
        };
        let (own, rank) =
            (source.element_type().map_or(DType::Float64, |element| element.dtype), source.extents().len());
        let (reduction, dtype) = match name {
            "sum" => (Reduction::Sum, self.dtype_from(&dtype, frit_interp::arrays::accumulator(own))?),
            "prod" => (Reduction::Product, self.dtype_from(&dtype, frit_interp::arrays::accumulator(own))?),
            "max" => (Reduction::Max, own),
            "min" => (Reduction::Min, own),
            "any" => (Reduction::Or, DType::Bool),
            "all" => (Reduction::And, DType::Bool),
            "argmax" => (Reduction::ArgMax, own),
            _ => (Reduction::ArgMin, own),
        };
        let axis = self.axis_from(&axis, rank)?.filter(|_| rank > 1);
        let result = self.reduce(reduction, &source, axis, dtype)?;
        if !keepdims {
            return Ok(Some(result));
        }
        let mut view = View::clone(&*self.view_of(&result)?);
        axis.map_or(0..rank, |axis| axis..axis + 1).for_each(|axis| self.insert_axis(&mut view, axis));
        Ok(Some(Sym::Array(view.into())))
    }
}
