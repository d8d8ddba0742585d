//! A NumPy scalar on its way into an array's element.
//! Invariant: as in NumPy, a signed integer takes it as it takes a Python number, so what does not fit is an error.
//! Every other dtype takes it as `astype` would.

use frit_gpu::{Array, DType, Func, Kind, Number, Operand, Runtime, Scalar};

use crate::Result;

/// `scalar` as an element of `dtype`.
#[inline]
pub(super) fn packed(scalar: Scalar, dtype: DType) -> Result<Scalar> {
    if !may_not_fit(scalar.dtype(), dtype) {
        return Ok(scalar.cast(dtype));
    }
    let number = if scalar.dtype().is_complex() { Number::Float(scalar.number().parts().0) } else { scalar.number() };
    Ok(Scalar::new(dtype, number)?)
}

/// The same for a scalar that is still on the device. The error comes when it is computed.
pub(super) fn packed_later(runtime: &Runtime, scalar: &Array, dtype: DType) -> Result<Array> {
    let Some((least, greatest)) = dtype.integer_range().filter(|_| may_not_fit(scalar.dtype(), dtype)) else {
        return Ok(scalar.clone());
    };
    let from = if scalar.dtype().is_integer() { scalar.dtype() } else { DType::Float64 };
    let bits = runtime.untraced(|| {
        let mut whole = runtime.cast(scalar, from)?;
        if from.is_float() {
            whole = runtime.apply(Func::Trunc, &[(&whole).into()])?;
        }
        let test = |func, bound| runtime.apply(func, &[(&whole).into(), Operand::Literal(Number::Int(bound))]);
        let (high_enough, low_enough) = (test(Func::GreaterEqual, least)?, test(Func::Less, greatest + 1)?);
        let fits = runtime.apply(Func::BitwiseAnd, &[(&high_enough).into(), (&low_enough).into()])?;
        let bits = if from.is_float() { whole.view_as(DType::Int64)? } else { runtime.cast(&whole, DType::Int64)? };
        runtime.apply(Func::Where, &[(&fits).into(), Operand::Literal(Number::Int(0)), (&bits).into()])
    })?;
    let describe = move |bits: i64| {
        let number = match from.kind() {
            Kind::Float => Number::Float(f64::from_bits(bits as u64)),
            Kind::Unsigned => Number::Int((bits as u64).into()),
            _ => Number::Int(bits.into()),
        };
        Scalar::new(dtype, number).expect_err("the check found that it does not fit")
    };
    Ok(runtime.checked(scalar, &bits, describe)?)
}

/// Whether an element of `to` may refuse a NumPy scalar of `from`.
#[inline]
pub fn may_not_fit(from: DType, to: DType) -> bool {
    from != to && to.kind() == Kind::Signed && (from.kind() >= Kind::Float || from.promote(to) != to)
}
