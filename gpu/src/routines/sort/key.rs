//! The bits of a real element, and their rank: an unsigned integer that orders them as NumPy does.
//!
//! Invariant: sorts move the bits themselves, so the sign of a zero and the payload of a NaN survive.

use frit_dense::Order;

use crate::array::{DType, Kind};
use crate::kernel::{Format, Ty, Val};

#[derive(Clone, Copy, Hash)]
pub struct Key(pub DType);

impl Key {
    pub fn bits(self) -> u32 {
        8 * self.0.size() as u32
    }

    pub fn format(self) -> Format {
        match self.0.size() {
            1 => Format::U8,
            2 => Format::U16,
            4 => Format::Full(Ty::U32),
            _ => Format::Full(Ty::U64),
        }
    }

    pub fn order(self) -> Order {
        match self.0 {
            DType::Float16 => Order::Float { infinity: half::f16::INFINITY.to_bits().into() },
            DType::BFloat16 => Order::Float { infinity: half::bf16::INFINITY.to_bits().into() },
            DType::Float32 => Order::Float { infinity: f32::INFINITY.to_bits().into() },
            DType::Float64 => Order::Float { infinity: f64::INFINITY.to_bits() },
            dtype if dtype.kind() == Kind::Signed => Order::Signed,
            _ => Order::Unsigned,
        }
    }

    /// Bits whose rank is all ones.
    pub fn greatest(self) -> u64 {
        u64::MAX >> (64 - self.bits()) >> u32::from(!matches!(self.order(), Order::Unsigned))
    }

    /// Bits that have this rank. A zero is positive, and a NaN has every bit of its payload set.
    pub fn of_rank(self, rank: Val<'_>) -> Val<'_> {
        let sign = 1_u64 << (self.bits() - 1);
        match self.order() {
            Order::Unsigned | Order::Signed => self.rank(rank),
            Order::Float { .. } => rank.ge(sign).select(rank - sign, (rank.lit(sign) - rank) | sign),
        }
    }

    pub fn rank(self, bits: Val<'_>) -> Val<'_> {
        let sign = 1_u64 << (self.bits() - 1);
        match self.order() {
            Order::Unsigned => bits,
            Order::Signed => bits ^ sign,
            Order::Float { infinity } => {
                let magnitude = bits & (sign - 1);
                let rank = bits.ge(sign).select(bits.lit(sign) - magnitude, bits + sign);
                magnitude.le(infinity).select(rank, sign | (sign - 1))
            }
        }
    }
}
