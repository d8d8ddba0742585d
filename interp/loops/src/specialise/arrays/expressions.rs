//! Array expressions: broadcasting, and the loops over their elements.
//!
//! Invariant: an assignment reads as if its whole right side were stored first.

use std::rc::Rc;

use frit_gpu::element::Num;
use frit_gpu::kernel::Ty;
use frit_gpu::{DType, Func, Kind};

use crate::formula::{Formula, Op};
use crate::inputs::NumType;
use crate::nest::Role;
use crate::specialise::scalars::Exponent;
use crate::specialise::symbols::{Int, Lazy, Number, Owner, Sym, Truth, View, small_shape};
use crate::specialise::{Specialiser, Staged, Stop, unsupported};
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

fn operand_type(sym: &Sym<'_>) -> Option<NumType> {
    if sym.is_table() { None } else { sym.element_type() }
}
