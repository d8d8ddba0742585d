//! `astype` inside a kernel. It agrees with [`crate::Scalar::converted`].

use super::num::Num;
use crate::ir::{Ty, Val};
use crate::{DType, Kind};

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
            Kind::Signed | Kind::Unsigned if from.kind() >= Kind::Float && dtype.size() < 4 => {
                let (least, greatest) = dtype.integer_range().unwrap_or_default();
                return Num::real(dtype, self.re.to(ty).max(least as i32).min(greatest as i32));
            }
            _ => self.re.to(ty),
        };
        let result = Num::real(dtype, value);
        if from.fits_in(dtype) { result } else { result.rounded() }
    }
}

/// Narrows so that rounding again, to half precision, gives what rounding once would.
fn round_to_odd(value: Val<'_>) -> Val<'_> {
    let nearest = value.to(Ty::F32);
    let back = nearest.to(Ty::F64);
    let (over, under) = (back.abs().gt(value.abs()), back.abs().lt(value.abs()));
    ((nearest.bitcast(Ty::U32) - over.to(Ty::U32)) | (over | under).to(Ty::U32)).bitcast(Ty::F32)
}
