//! A binary function as it is applied along a sequence.

use crate::array::{DType, Kind, Number, OperandType, Scalar};
use crate::element::{Func, Num, Reduction, Signature};
use crate::error::{Result, bail};
use crate::kernel::Builder;

#[derive(Clone, Copy, Hash)]
pub struct Fold {
    pub signature: Signature,
    /// What the running value is held in.
    pub dtype: DType,
    /// Present if the elements may be grouped and ordered in any way.
    pub identity: Option<Scalar>,
}

impl Fold {
    pub fn new(func: Func, dtype: DType) -> Result<Fold> {
        if func.arity() != 2 {
            bail!(Value, "only a binary function can be applied along an axis, and {} is not one", func.name());
        }
        let resolve = |dtype| func.resolve(&[OperandType::Strong(dtype); 2]);
        if resolve(dtype)?.output != dtype || identity(func, dtype).is_none() {
            return Ok(Fold { signature: resolve(dtype)?, dtype, identity: None });
        }
        let dtype = at_least_single(dtype);
        Ok(Fold { signature: resolve(dtype)?, dtype, identity: identity(func, dtype) })
    }

    pub fn func(self) -> Func {
        self.signature.func
    }

    /// Whether a regrouped partial result may overflow or underflow where those from left to right do not. Such a fold
    /// is regrouped only as [`crate::element::Scaled`] numbers.
    pub fn needs_scaling(self) -> bool {
        self.identity.is_some() && self.func() == Func::Multiply && self.dtype.kind() >= Kind::Float
    }

    /// The same fold, strictly from left to right.
    pub fn in_order(self) -> Fold {
        Fold { identity: None, ..self }
    }

    /// The identity. Without one, any value will do, since a sequence then starts from its first element.
    pub fn start(self, b: &Builder) -> Num<'_> {
        self.identity.map_or_else(|| Num::zero(b, self.dtype), |identity| Num::constant(b, identity))
    }

    pub fn merge<'b>(self, first: Num<'b>, second: Num<'b>) -> Num<'b> {
        self.signature.apply(&[first, second]).cast(self.dtype)
    }
}

/// What totals of a dtype are held in: halves accumulate in `float32`.
pub fn at_least_single(dtype: DType) -> DType {
    if dtype.is_float() { dtype.promote(DType::Float32) } else { dtype }
}

pub fn identity(func: Func, dtype: DType) -> Option<Scalar> {
    let both_parts = |part| Some(Scalar::converted(dtype, Number::Complex(part, part)));
    let reduction = match func {
        // Adding 0.0 would change -0.0.
        Func::Add => return both_parts(-0.0),
        Func::Fmax | Func::Fmin if dtype.integer_range().is_none() => return both_parts(f64::NAN),
        Func::Multiply => Reduction::Product,
        Func::Maximum | Func::Fmax | Func::LogAddExp | Func::LogAddExp2 => Reduction::Max,
        Func::Minimum | Func::Fmin => Reduction::Min,
        Func::BitwiseAnd | Func::LogicalAnd => Reduction::And,
        Func::BitwiseOr | Func::LogicalOr | Func::BitwiseXor | Func::LogicalXor | Func::Gcd | Func::Hypot => {
            Reduction::Or
        }
        _ => return None,
    };
    Some(reduction.identity(dtype))
}
