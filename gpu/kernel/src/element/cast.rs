//! `astype` of one element.
//!
//! C leaves a float that an integer type cannot hold undefined. Every device gives what NumPy gives on x86-64.

use super::num::Num;
use crate::ir::{Builder, Ty, Val};
use crate::{DType, Kind, Scalar};

impl<'b> Num<'b> {
    pub fn cast(self, dtype: DType) -> Num<'b> {
        let (from, ty) = (self.dtype, dtype.register());
        if from == dtype {
            return self;
        }
        let value = match dtype.kind() {
            Kind::Bool => self.im.map_or(self.re.to(ty), |im| self.re.to(ty) | im.to(ty)),
            Kind::Complex => {
                return Num {
                    dtype,
                    re: self.re.to(ty),
                    im: Some(self.im.map_or(self.re.to(ty).lit(0), |im| im.to(ty))),
                };
            }
            Kind::Float if dtype.size() == 2 && from.real().size() >= 4 && self.re.ty() != Ty::F32 => {
                round_to_odd(self.re.to(Ty::F64))
            }
            Kind::Signed | Kind::Unsigned if from.kind() >= Kind::Float => match dtype {
                DType::UInt32 | DType::UInt64 => truncate_to_unsigned(self.re, ty),
                _ => truncate_to_signed(self.re, ty.signed()).to(ty),
            },
            _ => self.re.to(ty),
        };
        let result = Num::real(dtype, value);
        if from.fits_in(dtype) { result } else { result.rounded() }
    }
}

/// What a kernel gives for `value` as an integer dtype.
pub(crate) fn float_to_integer(value: f64, dtype: DType) -> Scalar {
    let b = Builder::new(false);
    let folded = Num::real(DType::Float64, b.float(Ty::F64, value)).cast(dtype).re.constant();
    Scalar::from_words(dtype, &[folded.expect("the builder folds constants").bits])
}

/// x86's `cvttsd2si`: a NaN, or a value out of range on either side, gives the least integer.
fn truncate_to_signed(value: Val<'_>, ty: Ty) -> Val<'_> {
    let limit = 1_i128 << (ty.bits() - 1);
    // The conversion saturates, which is right below the range.
    value.lt(limit as f64).select(value.to(ty), value.builder().int(ty, -limit))
}

/// As C compilers do it: the upper half of the range is moved into the signed one, and back.
fn truncate_to_unsigned(value: Val<'_>, ty: Ty) -> Val<'_> {
    let half = 1_u64 << (ty.bits() - 1);
    let is_high = value.ge(half as f64);
    let signed = truncate_to_signed(is_high.select(value - half as f64, value), ty.signed()).to(ty);
    is_high.select(signed ^ half, signed)
}

/// Narrows so that rounding again, to half precision, gives what rounding once would.
fn round_to_odd(value: Val<'_>) -> Val<'_> {
    let nearest = value.to(Ty::F32);
    let back = nearest.to(Ty::F64);
    let (over, under) = (back.abs().gt(value.abs()), back.abs().lt(value.abs()));
    ((nearest.bitcast(Ty::U32) - over.to(Ty::U32)) | (over | under).to(Ty::U32)).bitcast(Ty::F32)
}
