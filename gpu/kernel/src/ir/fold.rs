//! The exact meaning of each arithmetic instruction, on constants. Both back ends must agree with it to the bit.

use half::f16;

use super::{Approx, Binary, Compare, Const, Ty, Unary};

impl Const {
    pub fn bool(value: bool) -> Const {
        Const { ty: Ty::Bool, bits: value.into() }
    }

    /// Wraps into an integer type, and rounds into a float type.
    pub fn int(ty: Ty, value: i128) -> Const {
        match ty {
            Ty::Bool => Const::bool(value != 0),
            Ty::F32 => Const::f32(value as f32),
            Ty::F64 => Const::f64(value as f64),
            _ => Const { ty, bits: value as u64 & (u64::MAX >> (64 - ty.bits())) },
        }
    }

    /// Rounds into a float type, and saturates into an integer type.
    pub fn float(ty: Ty, value: f64) -> Const {
        match ty {
            Ty::Bool => Const::bool(value != 0.0),
            Ty::I32 => Const::int(ty, (value as i32).into()),
            Ty::U32 => Const::int(ty, (value as u32).into()),
            Ty::I64 => Const::int(ty, (value as i64).into()),
            Ty::U64 => Const::int(ty, (value as u64).into()),
            Ty::F32 => Const::f32(value as f32),
            Ty::F64 => Const::f64(value),
        }
    }

    pub fn f32(value: f32) -> Const {
        Const { ty: Ty::F32, bits: value.to_bits().into() }
    }

    pub fn f64(value: f64) -> Const {
        Const { ty: Ty::F64, bits: value.to_bits() }
    }

    /// The value of an integer or a boolean.
    pub fn as_int(self) -> i128 {
        match self.ty {
            Ty::I32 => (self.bits as i32).into(),
            Ty::I64 => (self.bits as i64).into(),
            _ => self.bits.into(),
        }
    }

    /// The value of a float.
    pub fn as_float(self) -> f64 {
        if self.ty == Ty::F32 { f32::from_bits(self.bits as u32).into() } else { f64::from_bits(self.bits) }
    }

    fn sign_bit(self) -> u64 {
        1 << (self.ty.bits() - 1)
    }
}

// `F32` arithmetic goes through `f64`: for + - * / and sqrt, rounding twice from 53 bits to 24 equals rounding once.

pub fn unary(op: Unary, a: Const) -> Const {
    let float = |f: fn(f64) -> f64| Const::float(a.ty, f(a.as_float()));
    match op {
        Unary::Neg if a.ty.is_float() => Const { bits: a.bits ^ a.sign_bit(), ..a },
        Unary::Abs if a.ty.is_float() => Const { bits: a.bits & !a.sign_bit(), ..a },
        Unary::Neg => Const::int(a.ty, -a.as_int()),
        Unary::Abs => Const::int(a.ty, a.as_int().abs()),
        Unary::Not if a.ty == Ty::Bool => Const::bool(a.bits == 0),
        Unary::Not => Const::int(a.ty, !a.as_int()),
        Unary::Sqrt => float(f64::sqrt),
        Unary::Floor => float(f64::floor),
        Unary::Ceil => float(f64::ceil),
        Unary::Trunc => float(f64::trunc),
        Unary::Rint => float(f64::round_ties_even),
        Unary::LeadingZeros => Const::int(a.ty, (a.bits.leading_zeros() + a.ty.bits() - 64).into()),
        Unary::CountOnes => Const::int(a.ty, a.bits.count_ones().into()),
        Unary::FromHalf => Const::f32(f16::from_bits(a.bits as u16).to_f32()),
        Unary::ToHalf => Const::int(Ty::U32, f16::from_f32(f32::from_bits(a.bits as u32)).to_bits().into()),
        Unary::Approx(Approx::Exp2) => float(f64::exp2),
        Unary::Approx(Approx::Log2) => float(f64::log2),
        Unary::Approx(Approx::Sin) => float(f64::sin),
        Unary::Approx(Approx::Cos) => float(f64::cos),
    }
}

pub fn binary(op: Binary, a: Const, b: Const) -> Const {
    let ty = a.ty;
    if ty.is_float() {
        let (x, y) = (a.as_float(), b.as_float());
        return match op {
            Binary::Add => Const::float(ty, x + y),
            Binary::Sub => Const::float(ty, x - y),
            Binary::Mul => Const::float(ty, x * y),
            Binary::Div => Const::float(ty, x / y),
            Binary::CopySign => Const { ty, bits: a.bits & !a.sign_bit() | b.bits & a.sign_bit() },
            _ => unreachable!("{op:?} on floats"),
        };
    }
    let (x, y) = (a.as_int(), b.as_int());
    let value = match op {
        Binary::Add => x + y,
        Binary::Sub => x - y,
        Binary::Mul => x.wrapping_mul(y),
        Binary::Div => x.checked_div(y).unwrap_or(0),
        Binary::Rem => x.checked_rem(y).unwrap_or(0),
        Binary::MulHigh => x.wrapping_mul(y) >> ty.bits(),
        Binary::Min => x.min(y),
        Binary::Max => x.max(y),
        Binary::And => x & y,
        Binary::Or => x | y,
        Binary::Xor => x ^ y,
        Binary::Shl => x << (y as u32 % ty.bits()),
        Binary::Shr => x >> (y as u32 % ty.bits()),
        Binary::CopySign => unreachable!("{op:?} on integers"),
    };
    Const::int(ty, value)
}

pub fn compare(op: Compare, a: Const, b: Const) -> Const {
    let order =
        if a.ty.is_float() { a.as_float().partial_cmp(&b.as_float()) } else { Some(a.as_int().cmp(&b.as_int())) };
    Const::bool(order.map_or(op == Compare::Ne, |order| match op {
        Compare::Eq => order.is_eq(),
        Compare::Ne => order.is_ne(),
        Compare::Lt => order.is_lt(),
        Compare::Le => order.is_le(),
        Compare::Gt => order.is_gt(),
        Compare::Ge => order.is_ge(),
    }))
}

pub fn fma(a: Const, b: Const, c: Const) -> Const {
    match a.ty {
        Ty::F32 => Const::f32((a.as_float() as f32).mul_add(b.as_float() as f32, c.as_float() as f32)),
        _ => Const::f64(a.as_float().mul_add(b.as_float(), c.as_float())),
    }
}

pub fn convert(a: Const, to: Ty) -> Const {
    if a.ty.is_float() { Const::float(to, a.as_float()) } else { Const::int(to, a.as_int()) }
}
