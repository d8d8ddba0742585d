//! Array expressions: broadcasting, and the loops over their elements.
//!
//! Invariant: an assignment reads as if its whole right side were stored first.

use std::rc::Rc;

use frit_gpu::Func;
use frit_gpu::kernel::{Ty, Val};

use crate::compile::symbols::{Int, Lazy, Number, Owner, Sym, Truth, View, small_shape};
use crate::compile::{Compiler, Step, unsupported};
use crate::patterns::NumType;
use frit_interp::{CompareOp, ErrorKind};

impl<'b> Compiler<'_, 'b> {
    /// Compiles `each` for every index, in C order. It must not assign variables.
    pub fn for_each_index(
        &mut self,
        extents: &[Int<'b>],
        each: &mut dyn FnMut(&mut Self, &[Int<'b>]) -> Step<()>,
    ) -> Step<()> {
        if !extents.is_empty() {
            self.need_arrays()?;
        }
        self.for_inner_axes(extents, small_shape(extents).is_some(), &mut Vec::new(), each)
    }

    fn for_inner_axes(
        &mut self,
        extents: &[Int<'b>],
        is_unrolled: bool,
        index: &mut Vec<Int<'b>>,
        each: &mut dyn FnMut(&mut Self, &[Int<'b>]) -> Step<()>,
    ) -> Step<()> {
        let Some(extent) = extents.get(index.len()) else { return each(self, index) };
        let mut at = |this: &mut Self, position: &Int<'b>| {
            index.push(position.clone());
            let result = this.for_inner_axes(extents, is_unrolled, index, each);
            index.pop();
            result
        };
        match extent.constant().filter(|&count| is_unrolled || count == 1) {
            Some(count) => (0..count).try_for_each(|i| self.as_copy(i, |this| at(this, &this.int(i)))),
            None => self.count(&self.int(0), extent, None, &mut at),
        }
    }

    pub fn elements(&mut self, sym: &Sym<'b>) -> Step<Vec<Number<'b>>> {
        let mut elements = Vec::new();
        self.for_each_index(sym.extents(), &mut |this, index| {
            this.element(sym, index).map(|element| elements.push(element))
        })?;
        Ok(elements)
    }

    /// One element of an operand, with broadcasting.
    pub fn element(&mut self, sym: &Sym<'b>, index: &[Int<'b>]) -> Step<Number<'b>> {
        match sym {
            Sym::Number(number) => Ok(number.clone()),
            Sym::Array(view) => {
                let place = self.element_view(view, index);
                Ok(self.load(&place)?.cast(NumType::numpy(view.element.dtype)))
            }
            Sym::Lazy(lazy) => self.at(self.span, |this| {
                let operands =
                    lazy.operands.iter().map(|operand| this.element(operand, index)).collect::<Step<Vec<_>>>()?;
                lazy.func.map_or_else(
                    || Ok(operands[0].cast(NumType::numpy(lazy.dtype))),
                    |func| this.scalar_ufunc(func, &operands),
                )
            }),
            _ => Err(self.unexpected("array arithmetic on", sym)),
        }
    }

    /// A number or an array, as an operand.
    pub fn operand(&mut self, sym: &Sym<'b>) -> Step<Sym<'b>> {
        match sym {
            Sym::Array(view) if view.is_table => {
                let element = NumType::numpy(view.element.dtype);
                Ok(Sym::Array(View { element, is_table: false, ..View::clone(view) }.into()))
            }
            _ if sym.element_type().is_some() => Ok(sym.clone()),
            _ => self.array_from(sym, None).map(Sym::Array),
        }
    }

    pub fn ufunc(&mut self, func: Func, operands: &[Sym<'b>]) -> Step<Sym<'b>> {
        self.split_all(operands, &mut |this, operands| {
            if let [a @ Sym::Running(_), b] | [b, a @ Sym::Running(_)] = operands {
                return this.running_ufunc(func, a, b);
            }
            let operands = operands.iter().map(|operand| this.operand(operand)).collect::<Step<Vec<_>>>()?;
            let extents =
                operands.iter().try_fold(Vec::new(), |extents, operand| this.broadcast(&extents, operand.extents()))?;
            if extents.is_empty() {
                let numbers = operands.iter().map(|operand| this.element(operand, &[])).collect::<Step<Vec<_>>>()?;
                return this.scalar_ufunc(func, &numbers).map(Sym::from);
            }
            let types: Vec<_> = operands.iter().filter_map(|operand| Some(operand.element_type()?.operand())).collect();
            let dtype = this.or_fail(func.resolve(&types))?.output;
            this.lazy(Lazy { dtype, extents, func: Some(func), operands })
        })
    }

    /// In registers an expression costs nothing to store, and its parts are then computed once.
    pub fn lazy(&mut self, lazy: Lazy<'b>) -> Step<Sym<'b>> {
        self.need_arrays()?;
        let (is_small, sym) = (small_shape(&lazy.extents).is_some(), Sym::Lazy(Rc::new(lazy)));
        if is_small { self.stored(sym) } else { Ok(sym) }
    }

    fn broadcast(&mut self, a: &[Int<'b>], b: &[Int<'b>]) -> Step<Vec<Int<'b>>> {
        let (a, b) = (self.settled(a), self.settled(b));
        let (mut longer, shorter) = if a.len() >= b.len() { (a.clone(), &b) } else { (b.clone(), &a) };
        for (common, extent) in
            longer.iter_mut().rev().zip(shorter.iter().rev()).filter(|(common, extent)| !common.is(extent))
        {
            let (common_is_one, is_one) = (self.is_one(common), self.is_one(extent));
            let differs = self.compare_ints(CompareOp::Ne, common, extent);
            let clash = match (common_is_one.constant(), is_one.constant()) {
                (Some(false), Some(false)) => differs,
                _ => Truth::new(differs.val & !common_is_one.val & !is_one.val),
            };
            let shapes = [Sym::shape(&a), Sym::shape(&b)];
            self.check(
                &clash,
                ErrorKind::ValueError,
                "operands could not be broadcast together with shapes {} {}",
                &shapes,
            )?;
            *common = match is_one.constant() {
                Some(false) if extent.constant().is_some() || common_is_one.constant().is_none() => extent.clone(),
                _ => self.select_int(&common_is_one, extent, common),
            };
        }
        Ok(longer)
    }

    /// Whether an extent broadcasts. If the host can tell, the code is compiled for that case.
    fn is_one(&mut self, extent: &Int<'b>) -> Truth<'b> {
        if extent.constant().is_some() || !extent.formula.is_invariant {
            return self.compare_ints(CompareOp::Eq, extent, &self.int(1));
        }
        let is_one = self.bound.evaluate(&extent.formula, &[]) == (1, 1);
        self.program.assume(extent.formula.clone(), 1, is_one);
        Truth::new(self.b.bool(is_one))
    }

    /// Checks that `source` broadcasts to `target`, and stores it first if writing there could change it.
    pub fn source_for(&mut self, target: &View<'b>, source: &Sym<'b>) -> Step<Sym<'b>> {
        if target.is_table && !(target.extents.is_empty() && matches!(source, Sym::Number(_))) {
            unsupported!(self, "a list can only be given numbers");
        }
        let source = match source.is_none() && target.element.dtype.is_float() {
            true => Number::float(self.b.float(Ty::F64, f64::NAN)).into(),
            false => self.operand(source)?,
        };
        if source.extents().len() > target.extents.len() {
            unsupported!(self, "an array is assigned to one of fewer dimensions");
        }
        let (from, to) = (self.settled(source.extents()), self.settled(&target.extents));
        for (extent, room) in from.iter().rev().zip(to.iter().rev()).filter(|(extent, room)| !extent.is(room)) {
            let (is_one, differs) = (self.is_one(extent), self.compare_ints(CompareOp::Ne, extent, room));
            let clash = if is_one.constant() == Some(false) { differs } else { Truth::new(differs.val & !is_one.val) };
            let shapes = [Sym::shape(&from), Sym::shape(&to)];
            self.check(
                &clash,
                ErrorKind::ValueError,
                "could not broadcast input array from shape {} into shape {}",
                &shapes,
            )?;
        }
        if self.may_overlap(target, &source) { self.array_from(&source, None).map(Sym::Array) } else { Ok(source) }
    }

    /// Whether `source` may read the target anywhere but at the element being written.
    fn may_overlap(&self, target: &View<'b>, source: &Sym<'b>) -> bool {
        match source {
            Sym::Lazy(lazy) => lazy.operands.iter().any(|operand| self.may_overlap(target, operand)),
            Sym::Array(view) => {
                let layout = |view: &View<'b>| {
                    let extents = view.extents.iter().map(|extent| extent.val);
                    view.base
                        .into_iter()
                        .chain([view.offset])
                        .chain(view.strides.clone())
                        .chain(extents)
                        .map(Val::id)
                        .collect::<Vec<_>>()
                };
                let is_shared =
                    |&owner: &Owner| target.owners.iter().any(|&other| self.buffer_of(other) == self.buffer_of(owner));
                view.owners.iter().any(is_shared) && layout(view) != layout(target)
            }
            _ => false,
        }
    }

    /// `target[...] = source`
    pub fn assign_view(&mut self, target: &View<'b>, source: &Sym<'b>) -> Step<()> {
        let source = self.source_for(target, source)?;
        self.for_each_index(&target.extents, &mut |this, index| {
            let (element, place) = (this.element(&source, index)?, this.element_view(target, index));
            this.store(&place, &element)
        })
    }
}
