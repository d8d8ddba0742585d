//! Single values on the host: Python's numbers, and NumPy's typed scalars.

use half::{bf16, f16};

use crate::dtype::{DType, Kind};
use crate::error::{Result, bail};
use crate::ir::{Const, Ty};

/// A number with no dtype, as Python has them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Bool(bool),
    Int(i128),
    Float(f64),
    Complex(f64, f64),
}

impl Number {
    /// Its family. An `Int` is `Signed`.
    pub fn kind(self) -> Kind {
        match self {
            Number::Bool(_) => Kind::Bool,
            Number::Int(_) => Kind::Signed,
            Number::Float(_) => Kind::Float,
            Number::Complex(..) => Kind::Complex,
        }
    }

    /// The real and the imaginary part, rounded to `f64`.
    pub fn parts(self) -> (f64, f64) {
        match self {
            Number::Bool(value) => (u8::from(value).into(), 0.0),
            Number::Int(value) => (value as f64, 0.0),
            Number::Float(value) => (value, 0.0),
            Number::Complex(re, im) => (re, im),
        }
    }
}

/// One element of some dtype. Equality compares bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Scalar {
    dtype: DType,
    /// The real and the imaginary part, as a kernel's registers hold them.
    bits: [u64; 2],
}

impl Scalar {
    /// Converts as NumPy converts a Python number: what an integer dtype cannot hold is an error.
    #[inline]
    pub fn new(dtype: DType, number: Number) -> Result<Scalar> {
        match (dtype, number) {
            (DType::Float64, Number::Float(value)) => Ok(Scalar { dtype, bits: [value.to_bits(), 0] }),
            _ => Scalar::checked(dtype, number),
        }
    }

    fn checked(dtype: DType, number: Number) -> Result<Scalar> {
        if number.kind() == Kind::Complex && !dtype.is_complex() && dtype != DType::Bool {
            bail!(Type, "a complex number cannot be converted to {dtype}: take its .real or its abs()");
        }
        if let Some((least, greatest)) = dtype.integer_range().filter(|_| dtype != DType::Bool) {
            let whole = match number {
                Number::Int(value) => value,
                Number::Float(value) if value.is_nan() => bail!(Value, "cannot convert float NaN to integer"),
                Number::Float(value) if value.is_infinite() => {
                    bail!(Overflow, "cannot convert float infinity to integer")
                }
                Number::Float(value) if value.abs() >= i128::MAX as f64 => {
                    bail!(Overflow, "Python float {value:e} out of bounds for {dtype}")
                }
                other => other.parts().0 as i128,
            };
            if !(least..=greatest).contains(&whole) {
                bail!(Overflow, "Python integer {whole} out of bounds for {dtype}");
            }
        }
        Ok(Scalar::converted(dtype, number))
    }

    /// Converts as `astype` does: integers wrap, floats are truncated, and an imaginary part is dropped.
    pub fn converted(dtype: DType, number: Number) -> Scalar {
        let ty = dtype.register();
        let (re, im) = number.parts();
        let real = match (dtype.integer_range(), number) {
            _ if dtype == DType::Bool => Const::bool(re != 0.0 || im != 0.0),
            (Some((least, greatest)), Number::Int(value)) => {
                Const::int(ty, (value.wrapping_sub(least) & (greatest - least)) + least)
            }
            (Some((least, greatest)), _) if (least as f64..greatest as f64).contains(&re) => Const::int(ty, re as i128),
            (Some(_), _) => return crate::element::float_to_integer(re, dtype),
            (None, _) if dtype == DType::Float16 => Const::f32(f16::from_f32(round_to_odd(re)).to_f32()),
            (None, _) if dtype == DType::BFloat16 => Const::f32(bf16::from_f32(round_to_odd(re)).to_f32()),
            (None, Number::Int(value)) => Const::int(ty, value),
            (None, _) => Const::float(ty, re),
        };
        Scalar { dtype, bits: [real.bits, if dtype.is_complex() { Const::float(ty, im).bits } else { 0 }] }
    }

    /// The type of the element.
    #[inline]
    pub fn dtype(self) -> DType {
        self.dtype
    }

    /// The exact value.
    #[inline]
    pub fn number(self) -> Number {
        let [re, im] = self.bits.map(|bits| Const { ty: self.dtype.register(), bits });
        match self.dtype.kind() {
            Kind::Bool => Number::Bool(re.bits != 0),
            Kind::Signed | Kind::Unsigned => Number::Int(re.as_int()),
            Kind::Float => Number::Float(re.as_float()),
            Kind::Complex => Number::Complex(re.as_float(), im.as_float()),
        }
    }

    /// The same value as another dtype, by the rules of [`Scalar::converted`].
    #[inline]
    pub fn cast(self, dtype: DType) -> Scalar {
        if dtype == self.dtype { self } else { Scalar::converted(dtype, self.number()) }
    }

    /// Reads one element from the start of `bytes`, which are in this machine's order.
    #[inline]
    pub fn read(dtype: DType, bytes: &[u8]) -> Scalar {
        match (dtype, bytes.first_chunk()) {
            (DType::Float64 | DType::Int64, Some(&word)) => Scalar { dtype, bits: [u64::from_le_bytes(word), 0] },
            _ => Scalar::read_any(dtype, bytes),
        }
    }

    fn read_any(dtype: DType, bytes: &[u8]) -> Scalar {
        let size = dtype.real().size();
        let part = |index: usize| {
            let mut word = [0; 8];
            word[..size].copy_from_slice(&bytes[index * size..][..size]);
            u64::from_le_bytes(word)
        };
        let real = match dtype {
            DType::Bool => u64::from(part(0) != 0),
            DType::Int8 => Const::int(Ty::I32, (part(0) as i8).into()).bits,
            DType::Int16 => Const::int(Ty::I32, (part(0) as i16).into()).bits,
            DType::Float16 => f16::from_bits(part(0) as u16).to_f32().to_bits().into(),
            DType::BFloat16 => part(0) << 16,
            _ => part(0),
        };
        Scalar { dtype, bits: [real, if dtype.is_complex() { part(1) } else { 0 }] }
    }

    /// Writes this element at the start of `bytes`.
    #[inline]
    pub fn write(self, bytes: &mut [u8]) {
        match (self.dtype, bytes.first_chunk_mut()) {
            (DType::Float64 | DType::Int64, Some(word)) => *word = self.bits[0].to_le_bytes(),
            _ => self.write_any(bytes),
        }
    }

    fn write_any(self, bytes: &mut [u8]) {
        let real = match self.dtype {
            DType::Float16 => f16::from_f32(f32::from_bits(self.bits[0] as u32)).to_bits().into(),
            DType::BFloat16 => self.bits[0] >> 16,
            _ => self.bits[0],
        };
        let size = self.dtype.real().size();
        for (part, bits) in bytes[..self.dtype.size()].chunks_mut(size).zip([real, self.bits[1]]) {
            part.copy_from_slice(&bits.to_le_bytes()[..size]);
        }
    }

    /// The launch arguments that carry this scalar: two for a complex one.
    #[inline]
    pub fn words(&self) -> &[u64] {
        &self.bits[..self.dtype.parts()]
    }

    #[inline]
    pub fn from_words(dtype: DType, words: &[u64]) -> Scalar {
        Scalar { dtype, bits: [words[0], if dtype.is_complex() { words[1] } else { 0 }] }
    }
}

macro_rules! scalars_from {
    ($($rust:ty => $dtype:ident as $number:ident),*) => {$(
        impl From<$rust> for Scalar {
            fn from(value: $rust) -> Scalar {
                Scalar::converted(DType::$dtype, Number::$number(value.into()))
            }
        }
    )*};
}
scalars_from!(bool => Bool as Bool, i64 => Int64 as Int, u64 => UInt64 as Int, f32 => Float32 as Float,
    f64 => Float64 as Float);

/// Narrows so that rounding again, to half precision, gives what rounding once would.
fn round_to_odd(value: f64) -> f32 {
    let nearest = value as f32;
    if f64::from(nearest) == value || value.is_nan() {
        return nearest;
    }
    f32::from_bits((nearest.to_bits() - u32::from(f64::from(nearest).abs() > value.abs())) | 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_float_out_of_bounds_is_reported_with_its_own_value() {
        let message = |value| Scalar::new(DType::Int8, Number::Float(value)).unwrap_err().message;
        assert_eq!(message(300.5), "Python integer 300 out of bounds for int8");
        assert_eq!(message(-1e300), "Python float -1e300 out of bounds for int8");
    }
}
