//! Element-wise functions on host scalars. They run the kernels' own IR, and so give the kernels' own bits.

use std::cell::RefCell;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::func::{Func, Signature};
use super::num::Num;
use crate::error::{Result, bail};
use crate::ir::{Builder, Const, Function, Ty, Val};
use crate::{DType, Kind, Number, OperandType, Scalar};

pub const NEGATIVE_POWER: &str = "Integers to negative integer powers are not allowed: make the base a float";

/// An operand of a [`Func`], as far as the host knows it.
pub trait Argument {
    fn operand_type(&self) -> OperandType;

    /// The value, unless this is an array.
    fn number(&self) -> Option<Number>;

    /// The value as an element of `dtype`. An array is an error.
    fn scalar_as(&self, dtype: DType) -> Result<Scalar>;
}

impl Argument for Number {
    fn operand_type(&self) -> OperandType {
        OperandType::Weak(self.kind())
    }

    fn number(&self) -> Option<Number> {
        Some(*self)
    }

    fn scalar_as(&self, dtype: DType) -> Result<Scalar> {
        Scalar::new(dtype, *self)
    }
}

/// A call of a [`Func`], after the rules that look at the values of its host operands.
pub enum Resolved {
    /// Takes as many of the operands as its function's arity.
    Call(Signature),
    /// The same for every element.
    Constant(Scalar),
}

impl Func {
    /// Applies the function to operands that are not arrays.
    pub fn eval(self, operands: &[impl Argument]) -> Result<Scalar> {
        let signature = match self.resolve_operands(operands)? {
            Resolved::Constant(result) => return Ok(result),
            Resolved::Call(signature) => signature,
        };
        let mut args = SmallVec::<[Const; 4]>::new();
        for (operand, dtype) in operands.iter().zip(signature.inputs).take(signature.func.arity()) {
            args.extend(operand.scalar_as(dtype)?.words().iter().map(|&bits| Const { ty: dtype.register(), bits }));
        }
        let words: SmallVec<[u64; 2]> = signature.function().eval(&args).iter().map(|part| part.bits).collect();
        Ok(Scalar::from_words(signature.output, &words))
    }

    /// Float arithmetic in one dtype, which is nearly all that a tight loop does, needs none of the rules.
    #[inline]
    pub fn resolve_operands(self, operands: &[impl Argument]) -> Result<Resolved> {
        let float = match operands {
            [a, b] => match (a.operand_type(), b.operand_type()) {
                (OperandType::Strong(a), OperandType::Strong(b)) if a == b => Some(a),
                (OperandType::Strong(dtype), OperandType::Weak(kind))
                | (OperandType::Weak(kind), OperandType::Strong(dtype)) => (kind != Kind::Complex).then_some(dtype),
                _ => None,
            },
            _ => None,
        };
        match (self, float) {
            (Func::Add | Func::Subtract | Func::Multiply | Func::Divide, Some(dtype)) if dtype.is_float() => {
                Ok(Resolved::Call(Signature { func: self, inputs: [dtype; 3], output: dtype }))
            }
            _ => self.resolve_by_the_rules(operands),
        }
    }

    fn resolve_by_the_rules(self, operands: &[impl Argument]) -> Result<Resolved> {
        let types: SmallVec<[OperandType; 3]> = operands.iter().map(Argument::operand_type).collect();
        let signature = self.resolve(&types)?;
        if self == Func::Power
            && let Some(exponent) = operands[1].number()
        {
            return power_shortcut(signature, exponent).map(Resolved::Call);
        }
        // A Python integer that the other side's dtype cannot hold still compares: it lies beyond every element.
        if self.is_comparison()
            && let Some((least, greatest)) = signature.inputs[0].integer_range()
        {
            let beyond = |side: usize| match (types[side], operands[side].number()) {
                (OperandType::Weak(_), Some(Number::Int(value))) => {
                    f64::from(i8::from(value > greatest) - i8::from(value < least))
                }
                _ => 0.0,
            };
            let sides = [beyond(0), beyond(1)];
            if sides != [0.0; 2] {
                return self.eval(&sides.map(Number::Float)).map(Resolved::Constant);
            }
        }
        Ok(Resolved::Call(signature))
    }
}

/// NumPy computes these powers by simpler functions, whose results differ from `pow` at the edges.
fn power_shortcut(signature: Signature, exponent: Number) -> Result<Signature> {
    let inexact = signature.output.kind() >= Kind::Float;
    let func = match exponent.parts() {
        (..0.0, _) if !inexact => {
            // NumPy converts the exponent first.
            Scalar::new(signature.inputs[1], exponent)?;
            bail!(Value, "{NEGATIVE_POWER}")
        }
        (2.0, 0.0) => Func::Square,
        (1.0, 0.0) => Func::Positive,
        (0.5, 0.0) => Func::Sqrt,
        (-1.0, 0.0) => Func::Reciprocal,
        _ => Func::Power,
    };
    Ok(Signature { func, ..signature })
}

impl Signature {
    /// Applies the function through an out-of-line call: less code, for when compile time matters more than run time.
    pub fn call<'b>(&self, operands: &[Num<'b>]) -> Num<'b> {
        let args: Vec<Val<'b>> =
            operands.iter().zip(self.inputs).flat_map(|(operand, dtype)| operand.cast(dtype).parts()).collect();
        let results =
            args[0].builder().call(&self.identifier(), &args, |_: &Builder, args: &[Val<'_>]| self.on_parts(args));
        Num::from_parts(self.output, |part| results[part])
    }

    fn function(self) -> Arc<Function> {
        thread_local! {
            static FUNCTIONS: RefCell<FxHashMap<Signature, Arc<Function>>> = RefCell::default();
        }
        let build = || {
            let inputs = &self.inputs[..self.func.arity()];
            let params: Vec<Ty> = inputs.iter().flat_map(|dtype| vec![dtype.register(); dtype.parts()]).collect();
            Builder::standalone(&self.identifier(), &params, |_: &Builder, args: &[Val<'_>]| self.on_parts(args))
        };
        FUNCTIONS.with_borrow_mut(|functions| functions.entry(self).or_insert_with(build).clone())
    }

    fn identifier(&self) -> String {
        format!("{}_of_{}", self.func.name(), self.inputs[0])
    }

    /// [`Signature::apply`] on the operands' registers, laid end to end.
    fn on_parts<'b>(&self, mut args: &[Val<'b>]) -> Vec<Val<'b>> {
        let operand = |&dtype: &DType| {
            let (own, rest) = args.split_at(dtype.parts());
            args = rest;
            Num::from_parts(dtype, |part| own[part])
        };
        let operands: Vec<Num<'b>> = self.inputs[..self.func.arity()].iter().map(operand).collect();
        self.apply(&operands).parts().collect()
    }
}
