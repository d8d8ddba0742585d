//! Arithmetic on IR values, with Rust's operators.
//!
//! Invariant: folding never changes a result. Floats get no algebra: `x * 0` and `x + 0` stay as written.
//!
//! The generic methods are never inlined: they have thousands of callers, and each copy would slow frit's own build.

use std::ops;

use super::builder::Builder;
use super::fold;
use super::{Binary, Compare, Const, Expr, Shuffle, Table, Ty, Type, Unary, Value};

/// A value under construction. A one-lane operand beside a wide one is widened, so code need not know its width.
#[derive(Clone, Copy)]
pub struct Val<'b> {
    builder: &'b Builder,
    id: Value,
    ty: Type,
}

/// A [`Val`], or a Rust number that takes the type of the value beside it.
pub trait Like<'b>: Copy {
    fn like(self, builder: &'b Builder, ty: Ty) -> Val<'b>;
}

impl<'b> Like<'b> for Val<'b> {
    fn like(self, _: &'b Builder, _: Ty) -> Val<'b> {
        self
    }
}

impl<'b> Like<'b> for f64 {
    fn like(self, builder: &'b Builder, ty: Ty) -> Val<'b> {
        builder.float(ty, self)
    }
}

macro_rules! integers_are_like_values {
    ($($int:ty),*) => {$(
        impl<'b> Like<'b> for $int {
            fn like(self, builder: &'b Builder, ty: Ty) -> Val<'b> {
                builder.int(ty, self as i128)
            }
        }
    )*};
}
integers_are_like_values!(bool, u8, i32, u32, i64, u64, usize);

macro_rules! methods {
    ($through:ident: $($name:ident => $op:expr),* $(,)?) => {$(
        #[inline(never)]
        pub fn $name(self, other: impl Like<'b>) -> Val<'b> {
            self.$through($op, other.like(self.builder, self.ty()))
        }
    )*};
}

impl<'b> Val<'b> {
    pub(super) fn new(builder: &'b Builder, id: Value, ty: Type) -> Val<'b> {
        Val { builder, id, ty }
    }

    pub fn builder(self) -> &'b Builder {
        self.builder
    }

    pub fn id(self) -> Value {
        self.id
    }

    pub fn ty(self) -> Ty {
        self.ty.ty
    }

    pub fn lanes(self) -> u8 {
        self.ty.lanes
    }

    pub fn full_type(self) -> Type {
        self.ty
    }

    /// The constant in every lane, if that is what this is.
    pub fn constant(self) -> Option<Const> {
        self.builder.constant_of(self.id)
    }

    /// A number as a constant of this value's type.
    #[inline(never)]
    pub fn lit(self, number: impl Like<'b>) -> Val<'b> {
        number.like(self.builder, self.ty())
    }

    /// This value in `lanes` lanes; it has one, or that many already.
    pub fn widen(self, lanes: u8) -> Val<'b> {
        if self.lanes() == lanes {
            return self;
        }
        debug_assert_eq!(self.lanes(), 1);
        self.builder.define(self.constant().map_or(Expr::Splat(self.id), Expr::Const), Type { lanes, ..self.ty })
    }

    /// One lane. A one-lane value stands for all of them.
    pub fn lane(self, lane: u8) -> Val<'b> {
        match self.constant() {
            Some(constant) => self.builder.constant(constant),
            None if self.lanes() == 1 => self,
            None => self.builder.define(Expr::Lane(self.id, lane), Type { lanes: 1, ..self.ty }),
        }
    }

    /// Whether any lane holds.
    pub fn any(self) -> Val<'b> {
        if self.lanes() == 1 || self.constant().is_some() {
            return self.lane(0);
        }
        self.builder.define(Expr::Any(self.id), Type { lanes: 1, ..self.ty })
    }

    pub fn unary(self, op: Unary) -> Val<'b> {
        let ty = match op {
            Unary::FromHalf => Ty::F32,
            Unary::ToHalf => Ty::U32,
            _ => self.ty(),
        };
        self.derive(ty, Expr::Unary(op, self.id), |a| fold::unary(op, a))
    }

    pub fn abs(self) -> Val<'b> {
        self.unary(Unary::Abs)
    }

    pub fn sqrt(self) -> Val<'b> {
        self.unary(Unary::Sqrt)
    }

    pub fn floor(self) -> Val<'b> {
        self.unary(Unary::Floor)
    }

    pub fn rint(self) -> Val<'b> {
        self.unary(Unary::Rint)
    }

    pub fn is_nan(self) -> Val<'b> {
        self.ne(self)
    }

    pub fn binary(self, op: Binary, other: Val<'b>) -> Val<'b> {
        let other = if matches!(op, Binary::Shl | Binary::Shr) { other.to(Ty::U32) } else { other };
        debug_assert!(matches!(op, Binary::Shl | Binary::Shr) || self.ty() == other.ty(), "{op:?} of two types");
        if self.ty().is_float() && matches!(op, Binary::Min | Binary::Max) {
            return if op == Binary::Min { other.lt(self) } else { other.gt(self) }.select(other, self);
        }
        let lanes = self.lanes().max(other.lanes());
        if let Some(simpler) = self.simplify(op, other) {
            return simpler.widen(lanes);
        }
        self.builder.define(Expr::Binary(op, self.widen(lanes).id, other.widen(lanes).id), Type { lanes, ..self.ty })
    }

    methods!(binary: min => Binary::Min, max => Binary::Max, mul_high => Binary::MulHigh, copysign => Binary::CopySign);

    pub fn compare(self, op: Compare, other: Val<'b>) -> Val<'b> {
        debug_assert_eq!(self.ty(), other.ty(), "{op:?} of two types");
        if self.ty() == Ty::Bool {
            return self.to(Ty::U32).compare(op, other.to(Ty::U32));
        }
        let lanes = self.lanes().max(other.lanes());
        let expr = match (self.constant(), other.constant()) {
            (Some(a), Some(b)) => Expr::Const(fold::compare(op, a, b)),
            _ => Expr::Compare(op, self.widen(lanes).id, other.widen(lanes).id),
        };
        self.builder.define(expr, Type { ty: Ty::Bool, lanes })
    }

    methods!(compare: eq => Compare::Eq, ne => Compare::Ne, lt => Compare::Lt, le => Compare::Le, gt => Compare::Gt,
        ge => Compare::Ge);

    /// `self * factor + addend`, rounded once.
    pub fn fma(self, factor: impl Like<'b>, addend: impl Like<'b>) -> Val<'b> {
        let (b, c) = (self.lit(factor), self.lit(addend));
        debug_assert!(self.ty().is_float() && self.ty() == b.ty() && self.ty() == c.ty());
        let lanes = self.lanes().max(b.lanes()).max(c.lanes());
        let expr = match (self.constant(), b.constant(), c.constant()) {
            (Some(a), Some(b), Some(c)) => Expr::Const(fold::fma(a, b, c)),
            _ => Expr::Fma(self.widen(lanes).id, b.widen(lanes).id, c.widen(lanes).id),
        };
        self.builder.define(expr, Type { lanes, ..self.ty })
    }

    /// `then` where this boolean holds, and `otherwise` elsewhere.
    #[inline(never)]
    pub fn select(self, then: Val<'b>, otherwise: impl Like<'b>) -> Val<'b> {
        let otherwise = then.lit(otherwise);
        debug_assert!(self.ty() == Ty::Bool && then.ty() == otherwise.ty());
        let lanes = self.lanes().max(then.lanes()).max(otherwise.lanes());
        let (then, otherwise) = (then.widen(lanes), otherwise.widen(lanes));
        match self.constant() {
            Some(known) if known.bits == 0 => otherwise,
            None if then.id != otherwise.id => {
                self.builder.define(Expr::Select(self.widen(lanes).id, then.id, otherwise.id), then.ty)
            }
            _ => then,
        }
    }

    /// Converts as [`Expr::Convert`] does. Booleans become 0 or 1, and anything but zero is true.
    pub fn to(self, ty: Ty) -> Val<'b> {
        match (self.ty(), ty) {
            (from, to) if from == to => self,
            (Ty::Bool, _) => self.select(self.builder.int(ty, 1), 0),
            (_, Ty::Bool) => self.ne(0),
            (from, to) if from.is_integer() && to.is_integer() && from.bits() == to.bits() => self.bitcast(to),
            _ => self.derive(ty, Expr::Convert(self.id), |a| fold::convert(a, ty)),
        }
    }

    pub fn bitcast(self, ty: Ty) -> Val<'b> {
        debug_assert_eq!(self.ty().bits(), ty.bits());
        if self.ty() == ty { self } else { self.derive(ty, Expr::Bitcast(self.id), |a| Const { ty, ..a }) }
    }

    /// The entry of `table` at this index, which must be within it.
    pub fn look_up(self, table: &'static Table) -> Val<'b> {
        let index = self.to(Ty::U32);
        self.builder.define(Expr::Lookup(table, index.id), Type { ty: table.ty, ..self.ty })
    }

    /// This value in another thread of the warp.
    pub fn shuffle(self, mode: Shuffle, operand: impl Like<'b>) -> Val<'b> {
        if self.ty() == Ty::Bool {
            return self.to(Ty::U32).shuffle(mode, operand).to(Ty::Bool);
        }
        let operand = operand.like(self.builder, Ty::U32).to(Ty::U32);
        let shuffled = |lane| {
            self.builder.define(Expr::Shuffle(mode, self.lane(lane).id, operand.id), Type { lanes: 1, ..self.ty })
        };
        self.builder.pack(&(0..self.lanes()).map(shuffled).collect::<Vec<_>>())
    }

    /// A bit for each thread of the warp in which this boolean holds.
    pub fn ballot(self) -> Val<'b> {
        self.builder.define(Expr::Ballot(self.id), Type { ty: Ty::U32, lanes: 1 })
    }

    fn derive(self, ty: Ty, expr: Expr, fold: impl FnOnce(Const) -> Const) -> Val<'b> {
        self.builder.define(self.constant().map_or(expr, |a| Expr::Const(fold(a))), Type { ty, ..self.ty })
    }

    fn simplify(self, op: Binary, other: Val<'b>) -> Option<Val<'b>> {
        let known = match (self.constant(), other.constant()) {
            (Some(a), Some(b)) => return Some(self.builder.constant(fold::binary(op, a, b))),
            (Some(_), None) if matches!(op, Binary::Add | Binary::Mul | Binary::And | Binary::Or | Binary::Xor) => {
                return other.simplify(op, self);
            }
            (_, known) => known?,
        };
        if self.ty().is_float() {
            // Dividing by a power of two is multiplying by its reciprocal, if that is exact too.
            let (divisor, reciprocal) = (known.as_float(), Const::float(self.ty(), 1.0 / known.as_float()));
            let exact = divisor.is_normal() && divisor.to_bits() << 12 == 0 && reciprocal.as_float() * divisor == 1.0;
            return (op == Binary::Div && exact).then(|| self * self.builder.constant(reciprocal));
        }
        let all_ones = known == Const::int(self.ty(), -1);
        let power_of_two = !self.ty().is_signed() && known.bits.is_power_of_two();
        match (op, known.bits) {
            (Binary::Add | Binary::Sub | Binary::Or | Binary::Xor | Binary::Shl | Binary::Shr, 0) => Some(self),
            (Binary::Mul | Binary::Div, 1) => Some(self),
            (Binary::Mul | Binary::And, 0) => Some(other),
            (Binary::And, _) if all_ones => Some(self),
            (Binary::Or, _) if all_ones => Some(other),
            (Binary::Div, bits) if power_of_two => Some(self >> bits.trailing_zeros()),
            (Binary::Rem, bits) if power_of_two => Some(self & (bits - 1)),
            _ => None,
        }
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident),*) => {$(
        impl<'b, R: Like<'b>> ops::$trait<R> for Val<'b> {
            type Output = Val<'b>;

            #[inline(never)]
            fn $method(self, other: R) -> Val<'b> {
                self.binary(Binary::$op, self.lit(other))
            }
        }
    )*};
}
operators!(Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Rem rem Rem, BitAnd bitand And, BitOr bitor Or,
    BitXor bitxor Xor, Shl shl Shl, Shr shr Shr);

macro_rules! float_on_the_left {
    ($($trait:ident $method:ident),*) => {$(
        impl<'b> ops::$trait<Val<'b>> for f64 {
            type Output = Val<'b>;

            fn $method(self, other: Val<'b>) -> Val<'b> {
                other.lit(self).binary(Binary::$trait, other)
            }
        }
    )*};
}
float_on_the_left!(Add add, Sub sub, Mul mul, Div div);

impl<'b> ops::Neg for Val<'b> {
    type Output = Val<'b>;

    fn neg(self) -> Val<'b> {
        self.unary(Unary::Neg)
    }
}

impl<'b> ops::Not for Val<'b> {
    type Output = Val<'b>;

    fn not(self) -> Val<'b> {
        self.unary(Unary::Not)
    }
}
