//! Element types, and NumPy 2's rules for mixing them.

use std::fmt;

/// The type of an array's elements. Each has the meaning of NumPy's dtype of that name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
// The interpreter's values keep their tag in a scalar's dtype. With a narrower one they are copied in unaligned pieces,
// and each load then waits for the stores before it.
#[repr(u64)]
pub enum DType {
    Bool,
    Int8,
    Int16,
    Int32,
    Int64,
    UInt8,
    UInt16,
    UInt32,
    UInt64,
    Float16,
    BFloat16,
    Float32,
    Float64,
    Complex64,
    Complex128,
}

/// A family of dtypes, in the order of NumPy's "same kind" casting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    Bool,
    Unsigned,
    Signed,
    Float,
    Complex,
}

/// What an operand brings to promotion.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum OperandType {
    Strong(DType),
    /// A Python number, which takes the precision of what it meets. An `int` is `Signed`.
    Weak(Kind),
}

use DType::*;

impl DType {
    /// Ordered so that the first one that two dtypes both fit in is their promotion.
    pub const ALL: [DType; 15] = [
        Bool, Int8, UInt8, Int16, UInt16, Int32, UInt32, Int64, UInt64, Float16, BFloat16, Float32, Float64, Complex64,
        Complex128,
    ];

    #[inline]
    fn facts(self) -> (&'static str, Kind, usize) {
        match self {
            Bool => ("bool", Kind::Bool, 1),
            Int8 => ("int8", Kind::Signed, 1),
            Int16 => ("int16", Kind::Signed, 2),
            Int32 => ("int32", Kind::Signed, 4),
            Int64 => ("int64", Kind::Signed, 8),
            UInt8 => ("uint8", Kind::Unsigned, 1),
            UInt16 => ("uint16", Kind::Unsigned, 2),
            UInt32 => ("uint32", Kind::Unsigned, 4),
            UInt64 => ("uint64", Kind::Unsigned, 8),
            Float16 => ("float16", Kind::Float, 2),
            BFloat16 => ("bfloat16", Kind::Float, 2),
            Float32 => ("float32", Kind::Float, 4),
            Float64 => ("float64", Kind::Float, 8),
            Complex64 => ("complex64", Kind::Complex, 8),
            Complex128 => ("complex128", Kind::Complex, 16),
        }
    }

    /// NumPy's name for it.
    pub fn name(self) -> &'static str {
        self.facts().0
    }

    /// Its family.
    #[inline]
    pub fn kind(self) -> Kind {
        self.facts().1
    }

    /// Bytes in an element.
    #[inline]
    pub fn size(self) -> usize {
        self.facts().2
    }

    /// Whether it is signed or unsigned; `Bool` is neither.
    pub fn is_integer(self) -> bool {
        matches!(self.kind(), Kind::Signed | Kind::Unsigned)
    }

    /// Whether it is a real float.
    pub fn is_float(self) -> bool {
        self.kind() == Kind::Float
    }

    /// Whether it is a pair of floats.
    #[inline]
    pub fn is_complex(self) -> bool {
        self.kind() == Kind::Complex
    }

    /// The dtype of a complex number's parts; any other dtype is its own.
    #[inline]
    pub fn real(self) -> DType {
        match self {
            Complex64 => Float32,
            Complex128 => Float64,
            real => real,
        }
    }

    /// The least and greatest value of an integer or boolean dtype.
    pub fn integer_range(self) -> Option<(i128, i128)> {
        let bits = 8 * self.size();
        match self.kind() {
            Kind::Bool => Some((0, 1)),
            Kind::Unsigned => Some((0, (1 << bits) - 1)),
            Kind::Signed => Some((-1 << (bits - 1), (1 << (bits - 1)) - 1)),
            Kind::Float | Kind::Complex => None,
        }
    }

    /// NumPy's "safe" casting.
    pub fn fits_in(self, other: DType) -> bool {
        let (size, room) = (self.real().size(), other.real().size());
        match (self.kind(), other.kind()) {
            (from, to) if from > to => false,
            (Kind::Bool, _) => true,
            (Kind::Unsigned, Kind::Signed) => size < room,
            (Kind::Unsigned | Kind::Signed, Kind::Float | Kind::Complex) => size < room || room == 8,
            _ => size < room || self.real() == other.real(),
        }
    }

    /// The smallest dtype that both fit in.
    pub fn promote(self, other: DType) -> DType {
        match (self.fits_in(other), other.fits_in(self)) {
            (true, _) => other,
            (_, true) => self,
            _ => DType::ALL.into_iter().find(|&wide| self.fits_in(wide) && other.fits_in(wide)).unwrap_or(Complex128),
        }
    }

    /// NumPy's `result_type`.
    #[inline]
    pub fn common(operands: &[OperandType]) -> DType {
        let (mut strong, mut weak) = (Bool, Kind::Bool);
        for operand in operands {
            match *operand {
                OperandType::Strong(dtype) if strong == Bool || strong == dtype => strong = dtype,
                OperandType::Strong(dtype) => strong = strong.promote(dtype),
                OperandType::Weak(kind) => weak = weak.max(kind),
            }
        }
        match (strong.kind(), weak) {
            (Kind::Float, Kind::Complex) => strong.promote(Complex64),
            (Kind::Unsigned, Kind::Signed) => strong,
            (kind, _) if kind >= weak => strong,
            _ => weak.default_dtype(),
        }
    }
}

impl Kind {
    /// The dtype that a Python number of this kind has on its own.
    pub fn default_dtype(self) -> DType {
        match self {
            Kind::Bool => Bool,
            Kind::Unsigned => UInt64,
            Kind::Signed => Int64,
            Kind::Float => Float64,
            Kind::Complex => Complex128,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
