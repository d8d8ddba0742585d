//! Python's built-in functions. Those that are loops themselves are in `library.gpu`.
//!
//! Invariant: `None` means that these arguments have no form here, and that nothing has been emitted for them.

use frit_gpu::element::Num;
use frit_gpu::{DType, Func, Kind};

use crate::formula::Op;
use crate::inputs::NumType;
use crate::recipe::Form;
use crate::specialise::arrays::Update;
use crate::specialise::code::Args;
use crate::specialise::symbols::{Int, Number, Sym, Truth};
use crate::specialise::{Specialiser, Step};
use frit_interp::{BinaryOp, CompareOp, Value};

impl<'b> Specialiser<'_, 'b> {
    pub(super) fn python_builtin(&mut self, name: &str, args: &Args<'b>) -> Step<Option<Sym<'b>>> {
        if matches!(name, "sum" | "min" | "max" | "any" | "all" | "abs" | "round")
            && args.positional.first().is_some_and(Sym::is_array)
            && (args.positional.len() == 1 || name == "round")
        {
            return self
                .call_by_path(&format!("numpy.{}", if name == "abs" { "absolute" } else { name }), args.clone())
                .map(Some);
        }
        if let ("enumerate", Some([items, start])) = (name, args.bind(["iterable", "start"], 1)) {
            let start = if start.is_none() { self.int(0).into() } else { start };
            return Ok(Some(Sym::record(Form::Enumerate, [self.stored(items)?, start])));
        }
        let Some(args) = args.plain() else { return Ok(None) };
        Ok(Some(match (name, args) {
            ("range" | "prange", [_] | [_, _] | [_, _, _]) => {
                let mut parts = args.iter().map(|arg| self.index_number(arg)).collect::<Step<Vec<_>>>()?;
                if parts.len() == 1 {
                    parts.insert(0, self.int(0));
                }
                parts.push(self.int(1));
                self.range(parts[0].clone(), parts[1].clone(), parts[2].clone(), name == "prange")?
            }
            ("slice", [stop]) => Sym::record(Form::Slice, [Sym::NONE, stop.clone(), Sym::NONE]),
            ("slice", [_, _] | [_, _, _]) => Sym::record(Form::Slice, args.iter().cloned().chain([Sym::NONE]).take(3)),
            ("len", [Sym::Record(Form::Zip | Form::Enumerate | Form::Reversed, _)]) => return Ok(None),
            ("len", [dict]) if self.is_dict(dict) => {
                self.entries(dict).and_then(|[keys, _]| self.length(&keys))?.into()
            }
            ("len", [sized]) => self.length(sized)?.into(),
            ("zip", [_, ..]) => {
                Sym::Record(Form::Zip, args.iter().map(|arg| self.stored(arg.clone())).collect::<Step<_>>()?)
            }
            ("reversed", [items]) => Sym::record(Form::Reversed, [self.stored(items.clone())?]),
            ("list", [items]) if self.has_long_length(items)? => self.list_of(items)?,
            ("tuple" | "list", [items]) => {
                Sym::record(if name == "list" { Form::List } else { Form::Tuple }, self.fixed_items(items)?)
            }
            ("bool" | "int" | "float" | "complex", [array]) if array.is_array() && array.extents().is_empty() => {
                let element = self.element(array, &[])?;
                return self.python_builtin(name, &vec![element.into()].into());
            }
            ("ord", [Sym::Record(Form::Characters, codes)]) => self.ordinal(&codes[0])?.into(),
            ("bool", [value]) => self.truth(value)?.into(),
            ("int", [Sym::Number(number)]) => self.truncated(number).and_then(|int| self.as_python_int(int))?.into(),
            ("float", [Sym::Number(number)]) if number.ty().kind() < Kind::Complex => {
                number.cast(NumType::FLOAT).into()
            }
            ("complex", [Sym::Number(number)]) => number.cast(NumType::python(DType::Complex128)).into(),
            ("complex", [Sym::Number(re), Sym::Number(im)]) if re.ty().kind().max(im.ty().kind()) < Kind::Complex => {
                let [re, im] = [re, im].map(|part| part.cast(NumType::FLOAT).num().re);
                Number::new(Num { dtype: DType::Complex128, re, im: Some(im) }, true).into()
            }
            ("str", [value]) => Sym::record(Form::Text, [self.stored(value.clone())?]),
            ("abs", [Sym::Number(number)]) => self.magnitude(number)?.into(),
            ("round", [Sym::Number(number)]) if number.ty().kind() < Kind::Complex => self.whole(Func::Rint, number)?,
            ("round", [Sym::Number(Number::Inexact(NumType::FLOAT, x)), digits])
                if let Some(digits @ 0..=22) = digits.as_constant_int() =>
            {
                // Python rounds the exact product, so a tie that rounding made is broken by its error.
                let scale = 10f64.powi(digits as i32);
                let (scaled, is_small) = (x.re * scale, (x.re * scale).abs().lt(2f64.powi(52)));
                let (error, is_tie) = (x.re.fma(scale, -scaled), (scaled - scaled.rint()).abs().eq(0.5));
                let whole = (is_tie & error.ne(0.0)).select(scaled + scaled.lit(0.5).copysign(error), scaled.rint());
                self.interpret_if(!is_small)?;
                Number::float(is_small.select((whole / scale).copysign(x.re), x.re)).into()
            }
            ("pow", [base, exponent]) => self.binary(BinaryOp::Pow, base, exponent)?,
            ("divmod", [a @ Sym::Number(_), b @ Sym::Number(_)]) => {
                Sym::tuple([self.binary(BinaryOp::FloorDiv, a, b)?, self.binary(BinaryOp::Mod, a, b)?])
            }
            ("min" | "max", [Sym::Record(Form::Tuple | Form::List, items)]) if !items.is_empty() => {
                self.extreme_of(name == "max", items)?
            }
            ("min" | "max", [_, _, ..]) => self.extreme_of(name == "max", args)?,
            ("isinstance", [value, classes]) => match (self.is_instance(value, classes)?, self.b) {
                (Some(known), b) => Truth::new(b.bool(known)).into(),
                _ => return Ok(None),
            },
            ("type", [value]) => match self.sample(value) {
                Some(sample) => {
                    let function = self.interp.builtin("type")?;
                    Sym::Known(self.interp.call(&function, [sample])?)
                }
                None => return Ok(None),
            },
            _ => return Ok(None),
        }))
    }

    /// Python keeps the first of equals, and never replaces anything with a NaN.
    pub fn extreme_of(&mut self, is_max: bool, items: &[Sym<'b>]) -> Step<Sym<'b>> {
        items[1..].iter().try_fold(items[0].clone(), |best, item| {
            if matches!((&best, item), (Sym::Running(_), _) | (_, Sym::Running(_))) {
                return self.running_extreme(is_max, &best, item);
            }
            let extreme = self.split_numbers(&[best.clone(), item.clone()], &mut |this, pair| {
                let beats = this.compare(if is_max { CompareOp::Gt } else { CompareOp::Lt }, &pair[1], &pair[0])?;
                let beats = this.truth(&beats)?;
                if let [Sym::Number(Number::Int(first, x)), Sym::Number(Number::Int(second, y))] = pair
                    && beats.constant().is_none()
                    && this.state.facts.fits_64_bits(x)
                    && this.state.facts.fits_64_bits(y)
                {
                    // Both types then share one integer, of which more is known.
                    let int = this.exact(if is_max { Op::Max } else { Op::Min }, x, y);
                    let typed =
                        |ty: NumType| Number::Int(ty, int.within(ty.dtype.integer_range().unwrap_or(int.bounds)));
                    return Ok(this.one_of(vec![(beats.val, typed(*second)), (!beats.val, typed(*first))]));
                }
                this.choose(&beats, &pair[1], &pair[0])
            })?;
            self.note_either_way(&extreme, [&best, item], |is_old_first| {
                Some(Update::Extreme { is_max, is_old_first })
            });
            Ok(extreme)
        })
    }

    fn magnitude(&mut self, number: &Number<'b>) -> Step<Number<'b>> {
        match (number.ty().weak, number.as_int(), number.num().im) {
            (true, Some(int), _) => {
                let negated = self.python_ints(BinaryOp::Sub, &self.int(0), &int)?;
                let larger = self.exact(Op::Max, &int, &negated);
                Ok(Int { bounds: (larger.bounds.0.max(0), larger.bounds.1.max(0)), ..larger }.into())
            }
            (true, None, Some(im)) => {
                let length = self.math_function(Func::Hypot, &[number.num().re, im])?;
                self.interpret_if(length.eq(f64::INFINITY))?;
                Ok(Number::float(length))
            }
            (weak, ..) => {
                let result = self.scalar_ufunc(Func::Absolute, std::slice::from_ref(number))?;
                Ok(result.cast(NumType { weak, ..result.ty() }))
            }
        }
    }

    /// Rounds to a Python `int`.
    pub(super) fn whole(&mut self, rounding: Func, number: &Number<'b>) -> Step<Sym<'b>> {
        let int = match number.as_int() {
            Some(int) => int,
            None => self
                .scalar_ufunc(rounding, std::slice::from_ref(number))
                .and_then(|rounded| self.truncated(&rounded))?,
        };
        self.as_python_int(int).map(Sym::from)
    }

    /// Some value of the same class.
    fn sample(&mut self, sym: &Sym<'b>) -> Option<Value> {
        let zero = |dtype| frit_gpu::Scalar::converted(dtype, frit_gpu::Number::Int(0));
        match sym {
            Sym::Known(value) => Some(value.clone()),
            Sym::Number(number) => Some(number.ty().value(zero(number.ty().dtype))),
            Sym::Record(Form::Tuple, _) => Some(Value::tuple([])),
            Sym::Record(Form::List, _) => Some(Value::list([])),
            Sym::Record(Form::Characters, _) => Some("".into()),
            Sym::Record(Form::Slice, _) => Some(Value::slice(Value::None, Value::None, Value::None)),
            Sym::Generator(_) => Some(Value::iterator("generator", frit_interp::Iter::Done)),
            _ if sym.is_array() => self.interp.runtime().empty(&[0], DType::Bool).ok().map(Value::Array),
            _ => None,
        }
    }

    fn is_instance(&mut self, value: &Sym<'b>, classes: &Sym<'b>) -> Step<Option<bool>> {
        // A table stands for a list or a tuple, so the answer must not depend on which.
        let samples = match value {
            Sym::Array(view) if view.is_table => Some(vec![Value::list([]), Value::tuple([])]),
            _ => self.sample(value).map(|sample| vec![sample]),
        };
        let (Some(samples), Some(classes)) = (samples, self.known_value(classes)) else { return Ok(None) };
        let (function, mut answers) = (self.interp.builtin("isinstance")?, Vec::new());
        for sample in samples {
            let answer = self.interp.call(&function, [sample, classes.clone()]);
            answers.push(matches!(self.or_fail(answer)?, Value::Bool(true)));
        }
        Ok(answers.iter().all(|answer| *answer == answers[0]).then_some(answers[0]))
    }
}
