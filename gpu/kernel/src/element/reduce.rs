//! Reductions as IR: what an accumulator holds, and how two of them merge.
//!
//! Invariant: merging is commutative, ties going to the lower position, so a schedule may visit elements in any order.

use smallvec::SmallVec;

use super::apply::compare;
use super::func::{Func, Signature};
use super::num::Num;
use crate::ir::{Builder, Compare, Ty, Val};
use crate::{DType, Kind, Number, Scalar};

/// How `Runtime::reduce` combines elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    Sum,
    Product,
    /// A NaN wins, as it does for `Min`, `ArgMax` and `ArgMin`.
    Max,
    Min,
    /// Bitwise, or logical on booleans; so too `Or` and `Xor`.
    And,
    Or,
    Xor,
    /// The position of the first greatest element, in C order over the reduced axes.
    ArgMax,
    ArgMin,
    /// The first element that is not zero, or zero.
    FirstNonzero,
}

impl Reduction {
    pub fn name(self) -> &'static str {
        match self {
            Reduction::Sum => "sum",
            Reduction::Product => "prod",
            Reduction::Max => "max",
            Reduction::Min => "min",
            Reduction::And => "all",
            Reduction::Or => "any",
            Reduction::Xor => "xor",
            Reduction::ArgMax => "argmax",
            Reduction::ArgMin => "argmin",
            Reduction::FirstNonzero => "check",
        }
    }

    pub fn needs_position(self) -> bool {
        matches!(self, Reduction::ArgMax | Reduction::ArgMin | Reduction::FirstNonzero)
    }

    /// The dtype of the result, for elements of `dtype`.
    pub fn output(self, dtype: DType) -> DType {
        if matches!(self, Reduction::ArgMax | Reduction::ArgMin) { DType::Int64 } else { dtype }
    }

    /// The element that changes no result.
    pub fn identity(self, dtype: DType) -> Scalar {
        let extreme = |greatest: bool| match dtype.integer_range() {
            Some(range) => Number::Int(if greatest { range.1 } else { range.0 }),
            None if greatest => Number::Complex(f64::INFINITY, f64::INFINITY),
            None => Number::Complex(f64::NEG_INFINITY, f64::NEG_INFINITY),
        };
        let number = match self {
            Reduction::Sum | Reduction::Or | Reduction::Xor | Reduction::FirstNonzero => Number::Int(0),
            Reduction::Product => Number::Int(1),
            Reduction::And => Number::Int(-1),
            Reduction::Max | Reduction::ArgMax => extreme(false),
            Reduction::Min | Reduction::ArgMin => extreme(true),
        };
        Scalar::converted(dtype, number)
    }
}

/// An accumulator's registers: the value's parts, then its position if the reduction needs one.
pub type Partial<'b> = SmallVec<[Val<'b>; 3]>;

/// A reduction of elements of one dtype.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Reducer {
    pub reduction: Reduction,
    pub dtype: DType,
}

impl Reducer {
    /// An accumulator that has seen nothing, for positions of the given signed type.
    pub fn identity(self, b: &Builder, position: Ty) -> Partial<'_> {
        let last = b.int(position, (1_i128 << (position.bits() - 1)) - 1);
        self.single(Num::constant(b, self.reduction.identity(self.dtype)), Some(last))
    }

    /// An accumulator that has seen one element.
    pub fn single<'b>(self, value: Num<'b>, position: Option<Val<'b>>) -> Partial<'b> {
        let position = position.filter(|_| self.reduction.needs_position());
        value.cast(self.dtype).cast(self.working_dtype()).parts().chain(position).collect()
    }

    pub fn merge<'b>(self, first: &[Val<'b>], second: &[Val<'b>]) -> Partial<'b> {
        let dtype = self.working_dtype();
        let (a, b) = (self.value(first), self.value(second));
        let func = match self.reduction {
            Reduction::Sum => Func::Add,
            Reduction::Product => Func::Multiply,
            Reduction::Max => Func::Maximum,
            Reduction::Min => Func::Minimum,
            Reduction::And => Func::BitwiseAnd,
            Reduction::Or => Func::BitwiseOr,
            Reduction::Xor => Func::BitwiseXor,
            Reduction::ArgMax | Reduction::ArgMin | Reduction::FirstNonzero => {
                let earlier = second[dtype.parts()].lt(first[dtype.parts()]);
                let replace = self.beats(b, a) | (earlier & !self.beats(a, b));
                return first.iter().zip(second).map(|(&old, &new)| replace.select(new, old)).collect();
            }
        };
        Signature { func, inputs: [dtype; 3], output: dtype }.apply(&[a, b]).parts().collect()
    }

    pub fn result<'b>(self, partial: &[Val<'b>]) -> Num<'b> {
        match self.reduction {
            Reduction::ArgMax | Reduction::ArgMin => Num::real(DType::Int64, partial[self.dtype.parts()].to(Ty::I64)),
            _ => self.value(partial).cast(self.dtype),
        }
    }

    /// Halves accumulate in `float32`.
    fn working_dtype(self) -> DType {
        if self.dtype.kind() == Kind::Float { self.dtype.promote(DType::Float32) } else { self.dtype }
    }

    fn value<'b>(self, partial: &[Val<'b>]) -> Num<'b> {
        Num::from_parts(self.working_dtype(), |part| partial[part])
    }

    fn beats<'b>(self, a: Num<'b>, b: Num<'b>) -> Val<'b> {
        let no_better = match self.reduction {
            Reduction::FirstNonzero => return a.cast(DType::Bool).re & !b.cast(DType::Bool).re,
            Reduction::ArgMax => Compare::Le,
            _ => Compare::Ge,
        };
        !(compare(no_better, a, b) | b.is_nan())
    }
}
