//! Reductions as IR: what an accumulator holds, and how two of them merge.
//!
//! Invariant: merging is commutative, ties going to the lower position, so a schedule may visit elements in any order.

use smallvec::SmallVec;

use super::apply::compare;
use super::func::{Func, Signature};
use super::num::Num;
use super::scaled::Scaled;
use crate::ir::{Builder, Compare, Ty, Val};
use crate::{DType, Kind, Number, Scalar};

/// How `Runtime::reduce` combines elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    Sum,
    Product,
    /// A product of floats whose partial results cannot leave the range, in whatever order they are taken.
    ScaledProduct,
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
            Reduction::Product | Reduction::ScaledProduct => "prod",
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
            Reduction::Product | Reduction::ScaledProduct => Number::Int(1),
            Reduction::And => Number::Int(-1),
            Reduction::Max | Reduction::ArgMax => extreme(false),
            Reduction::Min | Reduction::ArgMin => extreme(true),
        };
        Scalar::converted(dtype, number)
    }
}

/// An accumulator's registers: the value's parts, then its position or its exponent if the reduction needs one.
pub type Partial<'b> = SmallVec<[Val<'b>; 3]>;

/// A reduction of elements of one dtype.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Reducer {
    pub reduction: Reduction,
    pub dtype: DType,
}

impl Reducer {
    /// How many registers an accumulator has.
    pub fn registers(self) -> usize {
        self.dtype.parts() + usize::from(self.reduction.needs_position() || self.reduction == Reduction::ScaledProduct)
    }

    /// The same sum in double precision, if this is one in single.
    pub fn widened(self) -> Option<Reducer> {
        let is_single_sum = self.reduction == Reduction::Sum && self.dtype.register() == Ty::F32;
        is_single_sum.then(|| Reducer { dtype: self.dtype.promote(DType::Float64), ..self })
    }

    /// An accumulator that has seen nothing, for positions of the given signed type.
    pub fn identity(self, b: &Builder, position: Ty) -> Partial<'_> {
        let last = b.int(position, (1_i128 << (position.bits() - 1)) - 1);
        self.single(Num::constant(b, self.reduction.identity(self.dtype)), Some(last))
    }

    /// An accumulator that has seen one element.
    pub fn single<'b>(self, value: Num<'b>, position: Option<Val<'b>>) -> Partial<'b> {
        let value = value.cast(self.dtype).cast(self.working_dtype());
        match self.reduction {
            Reduction::ScaledProduct => Scaled::new(value).registers().collect(),
            _ => value.parts().chain(position.filter(|_| self.reduction.needs_position())).collect(),
        }
    }

    pub fn merge<'b>(self, first: &[Val<'b>], second: &[Val<'b>]) -> Partial<'b> {
        let dtype = self.working_dtype();
        let (a, b) = (self.value(first), self.value(second));
        let func = match self.reduction {
            Reduction::Sum => Func::Add,
            Reduction::Product => Func::Multiply,
            Reduction::ScaledProduct => return self.scaled(first).times(self.scaled(second)).registers().collect(),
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

    /// Merges `count` lanes from `first` on, as a tree.
    pub fn merge_lanes<'b>(self, partial: &[Val<'b>], first: u8, count: u8) -> Partial<'b> {
        if count == 1 {
            return partial.iter().map(|register| register.lane(first)).collect();
        }
        self.merge(
            &self.merge_lanes(partial, first, count / 2),
            &self.merge_lanes(partial, first + count / 2, count / 2),
        )
    }

    pub fn result<'b>(self, partial: &[Val<'b>]) -> Num<'b> {
        match self.reduction {
            Reduction::ArgMax | Reduction::ArgMin => Num::real(DType::Int64, partial[self.dtype.parts()].to(Ty::I64)),
            Reduction::ScaledProduct => self.scaled(partial).value().cast(self.dtype),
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

    fn scaled<'b>(self, partial: &[Val<'b>]) -> Scaled<'b> {
        Scaled { fraction: self.value(partial), exponent: partial[self.dtype.parts()] }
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
