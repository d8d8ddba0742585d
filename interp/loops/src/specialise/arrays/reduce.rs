//! Reductions of an array inside one iteration.

use frit_gpu::element::Reducer;
use frit_gpu::kernel::Ty;
use frit_gpu::{DType, Reduction};

use crate::formula::INT64;
use crate::inputs::NumType;
use crate::nest::Role;
use crate::specialise::symbols::{Int, Number, Sym, small_shape};
use crate::specialise::{Specialiser, Staged};

impl<'b> Specialiser<'_, 'b> {
    /// The axes are in order. With none left over, the result is a number.
    pub fn reduce(&mut self, reduction: Reduction, source: &Sym<'b>, axes: &[usize], dtype: DType) -> Staged<Sym<'b>> {
        let extents = self.settled(source.extents());
        let reduced: Vec<_> = axes.iter().map(|&axis| extents[axis].clone()).collect();
        let kept: Vec<_> =
            (0..extents.len()).filter(|axis| !axes.contains(axis)).map(|axis| extents[axis].clone()).collect();
        let one = |this: &mut Self, outer: &[Int<'b>]| {
            this.reduce_terms(Reducer { reduction, dtype }, &reduced, &mut |this, inner| {
                let mut index = outer.to_vec();
                axes.iter().zip(inner).for_each(|(&axis, position)| index.insert(axis, position.clone()));
                this.element(source, &index)
            })
        };
        if kept.is_empty() {
            return one(self, &[]).map(Sym::from);
        }
        let result = self.allocate(reduction.output(dtype), &kept)?;
        self.inherit_order(&result, source);
        self.for_each_index(&kept, &mut |this, outer| {
            let (element, place) = (one(this, outer)?, this.element_view(&result, outer));
            this.initialise(&place, element.num());
            Ok(())
        })?;
        Ok(Sym::Array(result))
    }

    fn reduce_terms(
        &mut self,
        reducer: Reducer,
        extents: &[Int<'b>],
        term: &mut dyn FnMut(&mut Self, &[Int<'b>]) -> Staged<Number<'b>>,
    ) -> Staged<Number<'b>> {
        // As in the interpreter's kernels, a long sum of single precision is kept in double.
        let (dtype, is_long) = (reducer.dtype, !self.is_parallel() && small_shape(extents).is_none());
        let (asked, reducer) = (reducer, reducer.widened().filter(|_| is_long).unwrap_or(reducer));
        let partial: Vec<_> = reducer.identity(self.b, Ty::I64).into_iter().map(|val| self.b.variable(val)).collect();
        let so_far = || partial.iter().map(|variable| variable.get()).collect::<Vec<_>>();
        // Only a sum changes its one term, by losing the sign of a zero.
        let mut is_first = small_shape(extents).is_some() && reducer.reduction != Reduction::Sum;
        let role = Role::Terms(reducer, partial.iter().map(|variable| variable.id()).collect());
        self.for_each_index_as(&role, extents, &mut |this, index| {
            let position = index
                .iter()
                .zip(extents)
                .fold(this.b.int(Ty::I64, 0), |flat, (i, n)| flat * n.val.to(Ty::I64) + i.val.to(Ty::I64));
            let single = reducer.single(term(this, index)?.num().cast(dtype), Some(position));
            let merged = if std::mem::take(&mut is_first) { single } else { reducer.merge(&so_far(), &single) };
            partial.iter().zip(merged).for_each(|(variable, val)| variable.set(val));
            Ok(())
        })?;
        let result = reducer.result(&so_far()).cast(asked.reduction.output(dtype));
        Ok(match reducer.reduction {
            Reduction::ArgMax | Reduction::ArgMin => {
                Number::Int(NumType::numpy(DType::Int64), Int::between(result.re, (0, INT64.1)))
            }
            _ => Number::new(result, false),
        })
    }
}
