//! Conversions to and from `ndarray`.

use half::{bf16, f16};
use ndarray::{ArrayD, ArrayRef, Dimension};
use num_complex::Complex;

use super::Runtime;
use crate::array::{Array, DType};
use crate::error::{Error, ErrorKind, Result};

/// A Rust type that is one of the dtypes. It is not for other crates to implement.
pub trait Primitive: Copy {
    /// The dtype that has its bytes.
    const DTYPE: DType;

    /// From the bytes of one element.
    fn read(bytes: &[u8]) -> Self;

    /// Into the bytes of one element.
    fn write(self, bytes: &mut [u8]);
}

macro_rules! primitives {
    ($($rust:ty => $dtype:ident),*) => {$(
        impl Primitive for $rust {
            const DTYPE: DType = DType::$dtype;

            fn read(bytes: &[u8]) -> Self {
                <$rust>::from_ne_bytes(std::array::from_fn(|index| bytes[index]))
            }

            fn write(self, bytes: &mut [u8]) {
                bytes[..size_of::<Self>()].copy_from_slice(&self.to_ne_bytes());
            }
        }
    )*};
}
primitives!(i8 => Int8, i16 => Int16, i32 => Int32, i64 => Int64, u8 => UInt8, u16 => UInt16, u32 => UInt32,
    u64 => UInt64, f16 => Float16, bf16 => BFloat16, f32 => Float32, f64 => Float64);

impl Primitive for bool {
    const DTYPE: DType = DType::Bool;

    fn read(bytes: &[u8]) -> bool {
        bytes[0] != 0
    }

    fn write(self, bytes: &mut [u8]) {
        bytes[0] = self.into();
    }
}

macro_rules! complex_primitives {
    ($($part:ty => $dtype:ident),*) => {$(
        impl Primitive for Complex<$part> {
            const DTYPE: DType = DType::$dtype;

            fn read(bytes: &[u8]) -> Self {
                Complex::new(<$part>::read(bytes), <$part>::read(&bytes[size_of::<$part>()..]))
            }

            fn write(self, bytes: &mut [u8]) {
                self.re.write(bytes);
                self.im.write(&mut bytes[size_of::<$part>()..]);
            }
        }
    )*};
}
complex_primitives!(f32 => Complex64, f64 => Complex128);

impl Runtime {
    /// A copy of the elements, of any layout.
    pub fn array_from_ndarray<T: Primitive, D: Dimension>(&self, source: &ArrayRef<T, D>) -> Result<Array> {
        let mut elements = source.iter();
        self.array_from_pieces(source.shape(), T::DTYPE, |piece| {
            piece.chunks_mut(T::DTYPE.size()).zip(&mut elements).for_each(|(bytes, element)| element.write(bytes));
            Ok(())
        })
    }

    /// The elements in C order, cast to `T`.
    pub fn to_vec<T: Primitive>(&self, array: &Array) -> Result<Vec<T>> {
        let mut elements = super::host::room_for(array.size())?;
        let cast = if array.dtype() == T::DTYPE { array.clone() } else { self.cast(array, T::DTYPE)? };
        self.read_pieces(&cast, |piece| {
            elements.extend(piece.chunks(T::DTYPE.size()).map(T::read));
            Ok::<(), Error>(())
        })?;
        Ok(elements)
    }

    /// The array on the host, cast to `T`.
    pub fn to_ndarray<T: Primitive>(&self, array: &Array) -> Result<ArrayD<T>> {
        ArrayD::from_shape_vec(array.shape(), self.to_vec(array)?)
            .map_err(|error| Error::new(ErrorKind::Value, error.to_string()))
    }
}
