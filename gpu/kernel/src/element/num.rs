//! An element inside a kernel: how each dtype lives in registers, and moves to and from memory.
//!
//! Invariant: a register holds exactly a value of its dtype. Narrow integers are extended, and halves are rounded.

use crate::ir::{Builder, Const, Format, Pointer, Sharing, Ty, Unary, Val};
use crate::maths::complex::Complex;
use crate::{DType, Kind, Scalar};

impl DType {
    /// The type of the register, or of each of the two, that holds an element.
    #[inline]
    pub fn register(self) -> Ty {
        match self {
            DType::Bool => Ty::Bool,
            DType::Int8 | DType::Int16 | DType::Int32 => Ty::I32,
            DType::UInt8 | DType::UInt16 | DType::UInt32 => Ty::U32,
            DType::Int64 => Ty::I64,
            DType::UInt64 => Ty::U64,
            DType::Float16 | DType::BFloat16 | DType::Float32 | DType::Complex64 => Ty::F32,
            DType::Float64 | DType::Complex128 => Ty::F64,
        }
    }

    /// How an element, or each of its two parts, lies in memory.
    pub fn format(self) -> Format {
        match self {
            DType::Int8 => Format::I8,
            DType::Bool | DType::UInt8 => Format::U8,
            DType::Int16 => Format::I16,
            DType::UInt16 | DType::Float16 | DType::BFloat16 => Format::U16,
            _ => Format::Full(self.register()),
        }
    }

    #[inline]
    pub fn parts(self) -> usize {
        1 + usize::from(self.is_complex())
    }
}

/// An element of some dtype, in as many lanes as its registers have.
#[derive(Clone, Copy)]
pub struct Num<'b> {
    pub dtype: DType,
    pub re: Val<'b>,
    /// Present for the complex dtypes.
    pub im: Option<Val<'b>>,
}

impl<'b> Num<'b> {
    pub fn real(dtype: DType, value: Val<'b>) -> Num<'b> {
        debug_assert!(value.ty() == dtype.register() && !dtype.is_complex());
        Num { dtype, re: value, im: None }
    }

    pub fn complex(dtype: DType, value: Complex<'b>) -> Num<'b> {
        Num { dtype, re: value.re, im: Some(value.im) }
    }

    /// Builds each part in turn: 0 is the real one.
    pub fn from_parts(dtype: DType, mut part: impl FnMut(usize) -> Val<'b>) -> Num<'b> {
        Num { dtype, re: part(0), im: dtype.is_complex().then(|| part(1)) }
    }

    pub fn constant(b: &'b Builder, scalar: Scalar) -> Num<'b> {
        let ty = scalar.dtype().register();
        Num::from_parts(scalar.dtype(), |part| b.constant(Const { ty, bits: scalar.words()[part] }))
    }

    pub fn zero(b: &'b Builder, dtype: DType) -> Num<'b> {
        Num::constant(b, Scalar::from(false).cast(dtype))
    }

    /// Declares the launch arguments that [`Scalar::words`] fills.
    pub fn param(b: &'b Builder, dtype: DType) -> Num<'b> {
        Num::from_parts(dtype, |_| b.param(dtype.register()))
    }

    pub fn part(self, part: usize) -> Val<'b> {
        self.im.filter(|_| part == 1).unwrap_or(self.re)
    }

    pub fn parts(self) -> impl Iterator<Item = Val<'b>> {
        [self.re].into_iter().chain(self.im)
    }

    pub fn as_complex(self) -> Complex<'b> {
        Complex { re: self.re, im: self.im.unwrap_or_else(|| self.re.lit(0)) }
    }

    pub fn map(self, mut change: impl FnMut(Val<'b>) -> Val<'b>) -> Num<'b> {
        Num::from_parts(self.dtype, |part| change(self.part(part)))
    }

    pub fn lane(self, lane: u8) -> Num<'b> {
        self.map(|part| part.lane(lane))
    }

    /// Values side by side.
    pub fn join(pieces: &[Num<'b>]) -> Num<'b> {
        if let [only] = pieces {
            return *only;
        }
        Num::from_parts(pieces[0].dtype, |part| {
            let lanes =
                pieces.iter().flat_map(|piece| (0..piece.re.lanes()).map(move |lane| piece.part(part).lane(lane)));
            pieces[0].re.builder().pack(&lanes.collect::<Vec<_>>())
        })
    }

    pub fn select(condition: Val<'b>, then: Num<'b>, otherwise: Num<'b>) -> Num<'b> {
        Num::from_parts(then.dtype, |part| condition.select(then.part(part), otherwise.part(part)))
    }

    /// Restores the invariant after arithmetic in a wider register.
    pub fn rounded(self) -> Num<'b> {
        let spare = 32_usize.saturating_sub(8 * self.dtype.size());
        match self.dtype.kind() {
            Kind::Signed if spare > 0 => self.map(|value| (value << spare) >> spare),
            Kind::Unsigned if spare > 0 => self.map(|value| value & (u32::MAX >> spare)),
            Kind::Float if spare > 0 => self.map(|value| decode(self.dtype, encode(self.dtype, value))),
            _ => self,
        }
    }

    /// The same bits as another real dtype of that size.
    pub fn bitcast(self, dtype: DType) -> Num<'b> {
        let bits = encode(self.dtype, self.re).bitcast(dtype.format().ty());
        match dtype.kind() {
            Kind::Signed | Kind::Unsigned => Num::real(dtype, bits).rounded(),
            _ if dtype.size() < 4 => Num::real(dtype, decode(dtype, bits & (u32::MAX >> (32 - 8 * dtype.size())))),
            _ => Num::real(dtype, bits),
        }
    }
}

/// A register as memory holds it.
pub fn encode(dtype: DType, value: Val<'_>) -> Val<'_> {
    match dtype {
        DType::Bool => value.to(Ty::U32),
        DType::Float16 => value.unary(Unary::ToHalf),
        DType::BFloat16 => {
            let bits = value.bitcast(Ty::U32);
            value.is_nan().select((bits >> 16) | 0x40, (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16)
        }
        _ => value,
    }
}

/// The inverse of [`encode`].
pub fn decode(dtype: DType, bits: Val<'_>) -> Val<'_> {
    match dtype {
        DType::Bool => bits.ne(0),
        DType::Float16 => bits.unary(Unary::FromHalf),
        DType::BFloat16 => (bits << 16).bitcast(Ty::F32),
        _ => bits,
    }
}

/// An array of one dtype in a kernel's memory. Indices count elements.
#[derive(Clone, Copy)]
pub struct Elements<'b> {
    pub dtype: DType,
    /// Has the dtype's [`DType::format`].
    pub pointer: Pointer<'b>,
}

impl<'b> Elements<'b> {
    /// Declares the next launch argument, as this array's address.
    pub fn param(b: &'b Builder, dtype: DType, sharing: Sharing) -> Elements<'b> {
        Elements { dtype, pointer: b.pointer_param(dtype.format(), sharing) }
    }

    pub fn offset(self, index: Val<'b>) -> Elements<'b> {
        let base = self.pointer.base + index.to(self.pointer.base.ty()) * self.dtype.size();
        Elements { pointer: Pointer { base, ..self.pointer }, ..self }
    }

    /// One element for each lane of `index`.
    pub fn load(self, index: Val<'b>) -> Num<'b> {
        match index.lanes() {
            1 => self.load_run(index, 1),
            _ => {
                Num::from_parts(self.dtype, |part| decode(self.dtype, self.pointer.load(self.part_index(index, part))))
            }
        }
    }

    /// `lanes` consecutive elements, aligned as [`Pointer::load_run`] needs.
    pub fn load_run(self, index: Val<'b>, lanes: u8) -> Num<'b> {
        if !self.dtype.is_complex() {
            return Num::real(self.dtype, decode(self.dtype, self.pointer.load_run(index, lanes)));
        }
        let both = self.offset(index).pointer.load_run(0, 2 * lanes);
        Num::from_parts(self.dtype, |part| {
            index.builder().pack(&(0..lanes).map(|lane| both.lane(2 * lane + part as u8)).collect::<Vec<_>>())
        })
    }

    /// A wide value goes to consecutive elements, unless `index` is wide too.
    pub fn store(self, index: Val<'b>, value: Num<'b>) {
        debug_assert_eq!(value.dtype, self.dtype);
        match value.im {
            Some(im) if index.lanes() == 1 => {
                let lanes = (0..value.re.lanes().max(im.lanes())).flat_map(|lane| [value.re.lane(lane), im.lane(lane)]);
                self.offset(index).pointer.store(0, index.builder().pack(&lanes.collect::<Vec<_>>()));
            }
            _ => {
                for (part, register) in value.parts().enumerate() {
                    self.pointer.store(self.part_index(index, part), encode(self.dtype, register));
                }
            }
        }
    }

    fn part_index(self, index: Val<'b>, part: usize) -> Val<'b> {
        if self.dtype.is_complex() { index.to(Ty::I64) * 2 + part } else { index }
    }
}
