//! Array expressions: broadcasting, and the loops over their elements.

use std::rc::Rc;

use frit_gpu::{DType, Func, Kind};

use crate::inputs::NumType;
use crate::nest::Role;
use crate::specialise::scalars::Exponent;
use crate::specialise::symbols::{Int, Lazy, Number, Sym, Truth, View, small_shape};
use crate::specialise::{Specialiser, Staged, Stop};
use frit_interp::{CompareOp, ErrorKind};

/// The most operations and operands in one expression that has not been stored.
const MOST_LAZY_PARTS: usize = 256;

impl<'b> Specialiser<'_, 'b> {
    /// Specialises `each` for every index, in C order. It must not assign variables.
    pub fn for_each_index(
        &mut self,
        extents: &[Int<'b>],
        each: &mut dyn FnMut(&mut Self, &[Int<'b>]) -> Staged<()>,
    ) -> Staged<()> {
        self.for_each_index_as(&Role::Elements, extents, each)
    }

    pub fn for_each_index_as(
        &mut self,
        role: &Role,
        extents: &[Int<'b>],
        each: &mut dyn FnMut(&mut Self, &[Int<'b>]) -> Staged<()>,
    ) -> Staged<()> {
        self.for_inner_axes(role, extents, small_shape(extents).is_some(), &mut Vec::new(), each)
    }

    fn for_inner_axes(
        &mut self,
        role: &Role,
        extents: &[Int<'b>],
        is_unrolled: bool,
        index: &mut Vec<Int<'b>>,
        each: &mut dyn FnMut(&mut Self, &[Int<'b>]) -> Staged<()>,
    ) -> Staged<()> {
        let Some(extent) = extents.get(index.len()) else { return each(self, index) };
        let mut at = |this: &mut Self, position: &Int<'b>| {
            index.push(position.clone());
            let result = this.for_inner_axes(role, extents, is_unrolled, index, each);
            index.pop();
            result
        };
        match extent.constant().filter(|&count| is_unrolled || count == 1) {
            Some(count) => (0..count).try_for_each(|i| self.as_copy(i, |this| at(this, &this.int(i)))),
            None if self.root.leaves_arrays => {
                Err(Stop::Unsupported("its arrays are quicker in kernels of their own".into(), self.users_span()))
            }
            None => self.count(extent, None, role.clone(), None, &mut at).map(drop),
        }
    }

    pub fn elements(&mut self, sym: &Sym<'b>) -> Staged<Vec<Number<'b>>> {
        let mut elements = Vec::new();
        self.for_each_index(sym.extents(), &mut |this, index| {
            this.element(sym, index).map(|element| elements.push(element))
        })?;
        Ok(elements)
    }

    /// One element of an operand, with broadcasting.
    pub fn element(&mut self, sym: &Sym<'b>, index: &[Int<'b>]) -> Staged<Number<'b>> {
        match sym {
            Sym::Number(number) => Ok(number.clone()),
            Sym::Array(view) => {
                let place = self.element_view(view, index);
                Ok(self.load(&place)?.cast(NumType::numpy(view.element.dtype)))
            }
            Sym::Lazy(lazy) => self.at(self.span, |this| {
                let operands =
                    lazy.operands.iter().map(|operand| this.element(operand, index)).collect::<Staged<Vec<_>>>()?;
                let last = match lazy.operands.last().is_some_and(|last| last.extents().is_empty()) {
                    true if lazy.has_literal => Exponent::Literal,
                    true => Exponent::Scalar,
                    false => Exponent::Element,
                };
                lazy.func.map_or_else(
                    || Ok(operands[0].cast(NumType::numpy(lazy.dtype))),
                    |func| this.element_ufunc(func, &operands, last),
                )
            }),
            _ => Err(self.unexpected("array arithmetic on", sym)),
        }
    }

    /// A number or an array, as an operand.
    pub fn operand(&mut self, sym: &Sym<'b>) -> Staged<Sym<'b>> {
        match sym {
            Sym::Array(view) if view.is_table && !view.is_mixed => {
                let element = NumType::numpy(view.element.dtype);
                Ok(Sym::Array(View { element, is_table: false, ..View::clone(view) }.into()))
            }
            _ if sym.element_type().is_some() => Ok(sym.clone()),
            _ => self.array_from(sym, None).map(Sym::Array),
        }
    }

    pub fn ufunc(&mut self, func: Func, operands: &[Sym<'b>]) -> Staged<Sym<'b>> {
        if let [a @ Sym::Running(_), b] | [b, a @ Sym::Running(_)] = operands {
            let b = self.unboxed(b)?;
            return self.running_ufunc(func, a, &b);
        }
        let operands = self.with_one_signature(func, operands)?;
        self.split_numbers(&operands, &mut |this, operands| {
            let operands = operands.iter().map(|operand| this.operand(operand)).collect::<Staged<Vec<_>>>()?;
            let extents =
                operands.iter().try_fold(Vec::new(), |extents, operand| this.broadcast(&extents, operand.extents()))?;
            if extents.is_empty() {
                let numbers = operands.iter().map(|operand| this.element(operand, &[])).collect::<Staged<Vec<_>>>()?;
                return this.scalar_ufunc(func, &numbers).map(Sym::from);
            }
            let types: Vec<_> = operands.iter().filter_map(|operand| Some(operand.element_type()?.operand())).collect();
            let dtype = this.or_fail(func.resolve(&types))?.output;
            this.lazy(dtype, extents, Some(func), operands)
        })
    }

    /// Converts each number of several types that the function would convert to one dtype anyway.
    fn with_one_signature(&mut self, func: Func, operands: &[Sym<'b>]) -> Staged<Vec<Sym<'b>>> {
        let mut operands = operands.to_vec();
        for i in 0..operands.len() {
            let (Sym::Either(..), Some(numbers)) = (&operands[i], operands[i].numbers()) else { continue };
            let resolve = |own: NumType| {
                let types =
                    operands.iter().enumerate().map(|(j, other)| if i == j { Some(own) } else { operand_type(other) });
                func.resolve(&types.map(|ty| ty.map(NumType::operand)).collect::<Option<Vec<_>>>()?).ok()
            };
            let Some(signature) =
                resolve(numbers[0].1.ty()).filter(|signature| signature.inputs[i].kind() >= Kind::Float)
            else {
                continue;
            };
            let types = numbers.iter().map(|(_, number)| number.ty()).chain([NumType::numpy(signature.inputs[i])]);
            if types.map(resolve).all(|other| other == Some(signature)) {
                operands[i] =
                    self.as_one(&operands[i], &mut |this, number| this.as_element(number, signature.inputs[i]))?.into();
            }
        }
        Ok(operands)
    }

    /// A number of one type or several, converted to one type.
    pub fn as_one(
        &mut self,
        sym: &Sym<'b>,
        convert: &mut dyn FnMut(&mut Self, &Number<'b>) -> Staged<Number<'b>>,
    ) -> Staged<Number<'b>> {
        let converted = self.split_numbers(std::slice::from_ref(sym), &mut |this, sym| match &sym[0] {
            Sym::Number(number) => convert(this, number).map(Sym::from),
            other => Err(this.unexpected("taking a number from", other)),
        })?;
        if let Sym::Number(number) = converted { Ok(number) } else { unreachable!("every case has one type") }
    }

    /// An array expression. With no function, the one operand is cast.
    pub fn lazy(
        &mut self,
        dtype: DType,
        extents: Vec<Int<'b>>,
        func: Option<Func>,
        operands: Vec<Sym<'b>>,
    ) -> Staged<Sym<'b>> {
        let made = (self.key(), self.memory.writes);
        // In registers an expression costs nothing to store, and its parts are then computed once.
        // A single number stays as it is, with what is known of it.
        // A negative power of an integer is an error, even at an element that is never used.
        let may_fail =
            func == Some(Func::Power) && dtype.is_integer() && operands[1].as_constant_int().is_none_or(|n| n < 0);
        let is_stored = may_fail
            || small_shape(&extents).is_some_and(|shape| !shape.is_empty())
            || self.inferred.eager.contains(&made.0);
        let sym = Sym::Lazy(Rc::new(Lazy {
            dtype,
            extents,
            func,
            operands,
            made,
            has_literal: self.memory.has_literal,
            is_view: false,
        }));
        if is_stored { self.stored(sym) } else { self.bounded_expression(sym) }
    }

    /// An expression that uses its parts twice doubles with each step, unless it is stored now and then.
    fn bounded_expression(&mut self, sym: Sym<'b>) -> Staged<Sym<'b>> {
        let mut parts = 0;
        sym.visit(&mut |_| parts += 1);
        if parts > MOST_LAZY_PARTS { self.stored(sym) } else { Ok(sym) }
    }

    /// Infers that an array expression must be stored when it is made, since it is changed or kept.
    pub fn need_stored(&mut self, lazy: &Lazy<'b>) -> Stop {
        self.is_stale |= self.inferred.eager.insert(lazy.made.0);
        self.unsupported("an array expression cannot be kept".into())
    }

    /// Whether a variable holds this expression, so that a view of a copy of it would not be a view of that variable.
    pub fn is_named(&self, lazy: &Rc<Lazy<'b>>) -> bool {
        self.state.variables.values().any(|sym| matches!(&**sym, Sym::Lazy(other) if Rc::ptr_eq(other, lazy)))
    }

    pub fn broadcast(&mut self, a: &[Int<'b>], b: &[Int<'b>]) -> Staged<Vec<Int<'b>>> {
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

    /// Whether an extent broadcasts. If the host can tell, the code is compiled for that case. If not, a hot loop takes
    /// it that it does not, and leaves extents that then differ to the interpreter.
    pub(super) fn is_one(&mut self, extent: &Int<'b>) -> Truth<'b> {
        if !self.is_parallel() && !extent.formula.is_invariant {
            return Truth::new(self.b.bool(extent.constant() == Some(1)));
        }
        if extent.constant().is_some() || !extent.formula.is_invariant {
            return self.compare_ints(CompareOp::Eq, extent, &self.int(1));
        }
        let is_one = self.bound.evaluate(&extent.formula) == (1, 1);
        self.assume(extent.formula.clone(), 1, is_one);
        Truth::new(self.b.bool(is_one))
    }

    /// Checks the last extents of `to`, of which there are enough.
    pub fn check_broadcast(&mut self, from: &[Int<'b>], to: &[Int<'b>]) -> Staged<()> {
        let (from, to) = (self.settled(from), self.settled(to));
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
        Ok(())
    }
}

fn operand_type(sym: &Sym<'_>) -> Option<NumType> {
    if sym.is_table() { None } else { sym.element_type() }
}
