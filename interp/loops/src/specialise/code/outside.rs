//! The values that come from outside the loop.
//!
//! Invariant: only the library's values are compiled in unguarded. Any other is an input, with a pattern.

use std::rc::Rc;

use frit_gpu::element::Num;
use frit_gpu::kernel::Ty;

use crate::formula::{Field, Formula, INT32, INT64, Interval, Op};
use crate::inputs::{ArrayPattern, Input, MOST_ITEMS, NumType, Path, Pattern};
use crate::nest::{Argument, Variable};
use crate::recipe::Compound;
use crate::specialise::symbols::{Int, Number, Owner, Placement, Sym, Truth, View};
use crate::specialise::{Specialiser, Staged, unsupported};
use frit_interp::{CompareOp, Value};

/// No array has more elements.
const LONGEST: i128 = 1 << 59;

/// Twice what a kernel has arguments for. It also bounds how far nested tuples are followed.
const MOST_INPUTS: usize = 1024;

impl<'b> Specialiser<'_, 'b> {
    /// Finds an input, and binds its present value the first time.
    pub fn input_number(&mut self, path: Path) -> Staged<usize> {
        if let Some(known) = self.inferred.inputs.iter().position(|input| input.path == path) {
            return Ok(known);
        }
        if self.inferred.inputs.len() == MOST_INPUTS {
            unsupported!(self, "it uses more than {MOST_INPUTS} values from outside");
        }
        let pattern = self.bound.add(self.interp, &path)?;
        self.inferred.inputs.push(Input { path, pattern });
        Ok(self.inferred.inputs.len() - 1)
    }

    pub fn input(&mut self, path: Path) -> Staged<Sym<'b>> {
        let input = self.input_number(path)?;
        if let Some(sym) = self.opened.get(&input) {
            return Ok(sym.clone());
        }
        let sym = self.open_input(input)?;
        self.opened.insert(input, sym.clone());
        Ok(sym)
    }

    /// Uses only constants and arguments, which are visible everywhere.
    fn open_input(&mut self, input: usize) -> Staged<Sym<'b>> {
        let field = |field| Formula::input(input, field);
        Ok(match self.inferred.inputs[input].pattern.clone() {
            Pattern::Missing => Sym::Unbound,
            Pattern::Exactly(value) => self.constant(&value)?,
            Pattern::Number(ty) => match ty.dtype.integer_range().filter(|_| ty.dtype.is_integer()) {
                // A hot loop's own variables are inputs too, and would outgrow a narrow register.
                Some(bounds) if self.is_own_variable(input) => {
                    Number::Int(ty, self.invariant(field(Field::Value), bounds)).into()
                }
                Some(_) if self.is_setting(input) => Number::Int(ty, self.present_value(&field(Field::Value))).into(),
                Some(bounds) => Number::Int(ty, self.narrowed(field(Field::Value), bounds)).into(),
                None => {
                    let num = Num::from_parts(ty.dtype, |part| {
                        self.argument(Argument::Word(input, part), ty.dtype.register())
                    });
                    match Number::new(num, ty.weak) {
                        Number::Bool(ty, truth) => {
                            Number::Bool(ty, Truth { formula: field(Field::Value), ..truth }).into()
                        }
                        number => number.into(),
                    }
                }
            },
            Pattern::Array(pattern) => Sym::Array(self.open_array(input, pattern)),
            Pattern::Range { is_narrow } => {
                let [start, step] = [Field::Start, Field::Step].map(|part| self.with_sign(field(part)));
                let stop = self.narrowed(field(Field::Stop), INT64);
                let count = self.invariant(field(Field::Count), (0, if is_narrow { INT32.1 } else { INT64.1 }));
                if self.bound.field(input, Field::Count) > INT64.1 {
                    unsupported!(self, "the range is too long");
                }
                Sym::record(Compound::Range { is_parallel: false }, [start, stop, step, count].map(Sym::from))
            }
            Pattern::Sequence { is_list, length: length @ ..=MOST_ITEMS } if self.is_parallel() || !is_list => {
                let items = (0..length).map(|i| self.input(Path::Item(input, i.into()))).collect::<Staged<Vec<_>>>()?;
                let record = Sym::record(if is_list { Compound::List } else { Compound::Tuple }, items);
                self.control.frozen.extend(record.identity().map(|identity| (identity, record.clone())));
                record
            }
            Pattern::Text => Sym::record(Compound::Characters, [self.present(Path::Codes(input))?]),
            Pattern::Method => {
                Sym::record(Compound::Bound, [self.input(Path::Function(input))?, self.input(Path::Receiver(input))?])
            }
            Pattern::Slice => {
                let parts =
                    ["start", "stop", "step"].into_iter().map(|part| self.input(Path::Attribute(input, part.into())));
                Sym::record(Compound::Slice, parts.collect::<Staged<Vec<_>>>()?)
            }
            _ => Sym::Outer(input),
        })
    }

    fn is_own_variable(&self, input: usize) -> bool {
        let is_own = |variable: &Variable| self.inferred.inputs[input].path == Path::Variable(variable.place);
        !self.is_parallel() && self.variables.iter().any(is_own)
    }

    /// An integer from outside, compiled for the sign that it has now.
    fn with_sign(&mut self, formula: Formula) -> Int<'b> {
        if !self.options.assumes {
            return self.invariant(formula, INT64);
        }
        let is_negative = formula.with(Op::Compare(CompareOp::Lt), &Formula::constant(0));
        let now = self.bound.evaluate(&is_negative).0;
        self.assume(is_negative, now, true);
        self.narrowed(formula, if now == 1 { (INT64.0, -1) } else { (0, INT64.1) })
    }

    /// An integer from outside, compiled for 32 bits if it fits them now. Its sums and products then seldom need a check
    /// for overflow.
    pub fn narrowed(&mut self, formula: Formula, bounds: Interval) -> Int<'b> {
        let narrow = (bounds.0.max(INT32.0), bounds.1.min(INT32.1));
        let clamped = formula.with(Op::Max, &Formula::constant(narrow.0)).with(Op::Min, &Formula::constant(narrow.1));
        let is_narrow = self.options.assumes
            && narrow != bounds
            && self.assume_false(&clamped.with(Op::Compare(CompareOp::Ne), &formula));
        self.invariant(formula, if is_narrow { narrow } else { bounds })
    }

    fn open_array(&mut self, input: usize, pattern: ArrayPattern) -> Rc<View<'b>> {
        if !pattern.is_narrow && !self.inferred.is_wide {
            (self.inferred.is_wide, self.is_stale) = (true, true);
        }
        if !pattern.is_in_c_order {
            self.note_other_order();
        }
        let (offsets, longest) = (self.offset_type(), if pattern.is_narrow { INT32.1 } else { LONGEST });
        let axes = 0..pattern.rank;
        let stride = |axis: usize| match pattern.has_unit_stride && axis + 1 == pattern.rank {
            true => self.b.int(offsets, 1),
            false => self.argument(Argument::Stride(input, axis), offsets),
        };
        let strides = axes.clone().map(stride).collect();
        Rc::new(View {
            element: pattern.element,
            is_table: pattern.is_table,
            is_mixed: false,
            is_read_only: false,
            is_derived: false,
            base: Some(self.argument(Argument::Address(input), Ty::U64)),
            owners: [Owner::Input(input)].into(),
            offset: self.b.int(offsets, 0),
            extents: axes
                .clone()
                .map(|axis| self.invariant(Formula::input(input, Field::Extent(axis as u8)), (0, longest)))
                .collect(),
            strides,
            placement: Some(Placement::whole(pattern.rank)),
        })
    }

    pub fn array_pattern(&self, input: usize) -> ArrayPattern {
        self.inferred.inputs[input].array()
    }

    /// A value that is compiled in.
    pub fn constant(&mut self, value: &Value) -> Staged<Sym<'b>> {
        if let Some((ty, scalar)) = NumType::of(value) {
            return Ok(Number::new(Num::constant(self.b, scalar), ty.weak).into());
        }
        let mut record = |form, items: &[Value]| {
            Ok(Sym::Record(form, items.iter().map(|item| self.constant(item)).collect::<Staged<_>>()?))
        };
        match value {
            Value::Tuple(items) => record(Compound::Tuple, items),
            Value::Slice(slice) => {
                record(Compound::Slice, &[slice.start.clone(), slice.stop.clone(), slice.step.clone()])
            }
            Value::BigInt(_) if let Some(int) = value.as_int().filter(|&int| u64::try_from(int).is_ok()) => {
                Ok(self.int(int).into())
            }
            Value::Object(_) if let Some(lane) = self.lane_for(value) => Ok(lane),
            Value::Instance(_) | Value::Method(_) => self.input(Path::Constant(value.clone())),
            Value::Array(_) | Value::LazyScalar(_) | Value::List(_) | Value::Dict(_) | Value::Iterator(_) => {
                unsupported!(self, "a {} cannot be compiled in", value.type_name())
            }
            _ => Ok(Sym::Known(value.clone())),
        }
    }

    /// The value itself, if all of it is known now.
    pub fn known_value(&self, sym: &Sym<'b>) -> Option<Value> {
        match sym {
            Sym::Known(value) => Some(value.clone()),
            Sym::Number(Number::Int(NumType::INT, int)) => int.constant().map(Value::from),
            Sym::Number(number) => {
                let words = number.num().parts().map(|part| Some(part.constant()?.bits)).collect::<Option<Vec<_>>>()?;
                Some(number.ty().value(frit_gpu::Scalar::from_words(number.ty().dtype, &words)))
            }
            Sym::Record(Compound::Tuple, items) => {
                items.iter().map(|item| self.known_value(item)).collect::<Option<Vec<_>>>().map(Value::tuple)
            }
            _ => None,
        }
    }
}
