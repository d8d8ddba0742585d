//! Runs a built-in while specialising, so that its result is compiled in.
//!
//! Invariant: only a call that has no effects is run, and only on values that cannot change.

use frit_gpu::{Number, Scalar};
use frit_interp::{CallArgs, Value};

use crate::formula::point;
use crate::inputs::NumType;
use crate::recipe::Compound;
use crate::specialise::code::Args;
use crate::specialise::symbols::{self, Sym};
use crate::specialise::{Specialiser, Staged, unsupported};

/// The primitives that look only at the types of the numbers and arrays that they are given.
const TYPE_QUERIES: [&str; 2] = ["numpy.result_type", "numpy.can_cast"];

impl<'b> Specialiser<'_, 'b> {
    /// The result of a call on constants, if that is a constant too.
    pub(super) fn folded(&mut self, function: &Value, args: &Args<'b>) -> Staged<Option<Sym<'b>>> {
        let result = self.run_now(function, args, |this, sym| this.known_value(sym))?;
        result.filter(is_constant).map(|result| self.constant(&result)).transpose()
    }

    /// The answer of a built-in that has no compiled form, such as `finfo`, if its arguments are known well enough.
    pub(super) fn asked_now(&mut self, path: &str, function: &Value, args: &Args<'b>) -> Staged<Option<Sym<'b>>> {
        let result = self.run_now(function, args, |this, sym| match sym.element_type() {
            Some(ty) if TYPE_QUERIES.contains(&path) && !sym.is_table() => Some(zero_of(ty)),
            _ => this.known_value(sym),
        })?;
        result.map(|result| self.constant(&result)).transpose()
    }

    fn run_now(
        &mut self,
        function: &Value,
        args: &Args<'b>,
        value_of: impl Fn(&Self, &Sym<'b>) -> Option<Value>,
    ) -> Staged<Option<Value>> {
        let fixed = |sym| value_of(self, sym).filter(|value| !can_change(value));
        let positional: Option<Vec<_>> = args.positional.iter().map(fixed).collect();
        let keywords: Option<Vec<_>> =
            args.keywords.iter().map(|(name, sym)| Some((name.clone(), fixed(sym)?))).collect();
        let (Some(positional), Some(keywords)) = (positional, keywords) else { return Ok(None) };
        if !self.interp.is_pure(function) {
            return Ok(None);
        }
        let mut args = CallArgs::new(positional);
        args.keywords.extend(keywords);
        let result = self.interp.call(function, args);
        self.or_fail(result).map(Some)
    }

    /// The result of a primitive that is known to have no effects.
    pub(super) fn ask(&mut self, path: &str, args: Vec<Value>) -> Staged<Value> {
        let function = self.interp.builtin(path)?;
        let result = self.interp.call(&function, CallArgs::new(args));
        self.or_fail(result)
    }

    /// An axis, several or `None`. One from outside is compiled in, since ranks must be known.
    pub(super) fn fixed_axes(&mut self, sym: &Sym<'b>) -> Staged<Value> {
        match sym {
            _ if let Some(value) = self.known_value(sym) => Ok(value),
            Sym::Number(symbols::Number::Int(_, int))
                if int.formula.is_invariant
                    && let Some(value) = point(self.bound.evaluate(&int.formula)) =>
            {
                self.assume(int.formula.clone(), value, true);
                Ok(value.into())
            }
            Sym::Record(Compound::Tuple | Compound::List | Compound::Range { .. }, _) => {
                let axes = self.fixed_items(sym)?.into_iter().map(|axis| self.fixed_axes(&axis));
                axes.collect::<Staged<Vec<_>>>().map(Value::tuple)
            }
            _ => unsupported!(self, "an axis must be known before the loop"),
        }
    }
}

pub(super) fn zero_of(ty: NumType) -> Value {
    ty.value(Scalar::converted(ty.dtype, Number::Int(0)))
}

/// Whether a result could depend on more than the value itself.
fn can_change(value: &Value) -> bool {
    match value {
        Value::Tuple(items) => items.iter().any(can_change),
        Value::Class(class) => class.makes_instances(),
        _ => matches!(value, Value::Module(_) | Value::Native(_) | Value::Function(_) | Value::Method(_)),
    }
}

fn is_constant(value: &Value) -> bool {
    match value {
        Value::Tuple(items) => items.iter().all(is_constant),
        _ => NumType::of(value).is_some() || matches!(value, Value::None | Value::BigInt(_) | Value::Str(_)),
    }
}
