//! Arrays of the cells in which kernels keep exact sums (see [`frit_kernel::exact_sum`]), and their totals.

use frit_kernel::exact_sum::{BIAS, CELL_WORDS, DIGIT_BITS, SLOTS, TAG_SHIFT};
pub use frit_kernel::exact_sum::{CELL_BYTES, add};

use crate::array::{Array, DType, Operand, Scalar, Slice};
use crate::element::{Func, Reduction};
use crate::error::Result;
use crate::runtime::Runtime;

/// The most copies of the sums, over which threads spread their additions.
const MOST_COPIES: usize = 256;

/// The least `float64` above zero is 2 to the power of minus this.
const LEAST_BIT: i64 = 1074;

/// The elements from the lowest position of `target` to its highest, and how far in its first element is.
fn spanned(target: &Array) -> (usize, i64) {
    let (low, high) = if target.size() == 0 { (0, 0) } else { target.layout().span() };
    ((high - low + 1) as usize, (target.layout().offset - low) * i64::from(target.size() > 0))
}

/// Where the cell of `target`'s first element is in a copy of its exact sums, in bytes. Cells lie as the elements do.
pub fn first_cell_offset(target: &Array) -> u64 {
    (spanned(target).1 as usize * target.dtype().parts() * CELL_BYTES) as u64
}

impl Runtime {
    /// Exact sums, all 0, for the elements of `target`. The first axis counts copies: a power of two that
    /// fits in `bytes`.
    pub fn exact_sums_for(&self, target: &Array, bytes: usize) -> Result<Array> {
        let (elements, parts) = (spanned(target).0, target.dtype().parts());
        let copies = 1 << (bytes / (elements * parts * CELL_BYTES)).clamp(1, MOST_COPIES).ilog2();
        self.full(&[copies, elements, parts, CELL_WORDS], Scalar::from(0u64))
    }

    /// Rounds each of the sums, and adds it to its element of `target`.
    pub fn add_exact_sums(&self, target: &Array, sums: &Array) -> Result<()> {
        if target.size() == 0 {
            return Ok(());
        }
        let with = |func, array: &Array, number: i64| self.apply(func, &[array.into(), number.into()]);
        let (slots, infinities) = (sums.slice(3, Slice::range(0, SLOTS))?, sums.pick(3, SLOTS as i64)?);
        let place = self.cast(&with(Func::RightShift, &slots, TAG_SHIFT.into())?, DType::Int64)?;
        let biased = self.cast(&with(Func::BitwiseAnd, &slots, (1 << TAG_SHIFT) - 1)?, DType::Int64)?;
        let sum = self
            .apply(Func::Where, &[(&place).into(), (&with(Func::Subtract, &biased, BIAS as i64)?).into(), 0.into()])?;
        let scale =
            with(Func::Subtract, &with(Func::Multiply, &place, DIGIT_BITS.into())?, LEAST_BIT + i64::from(DIGIT_BITS))?;
        let terms = self.apply(Func::Ldexp, &[(&self.cast(&sum, DType::Float64)?).into(), (&scale).into()])?;
        let mut total = self.reduce(Reduction::Sum, &terms, &[0, 3], DType::Float64)?;

        let infinities = self.reduce(Reduction::Or, &infinities, &[0], DType::UInt64)?;
        for (bit, infinity) in [(1, f64::INFINITY), (2, f64::NEG_INFINITY)] {
            let term = self.apply(
                Func::Where,
                &[(&with(Func::BitwiseAnd, &infinities, bit)?).into(), infinity.into(), 0.0.into()],
            )?;
            total = self.apply(Func::Add, &[(&total).into(), (&term).into()])?;
        }
        let total = match target.dtype().is_complex() {
            true => self.apply(Func::Complex, &[(&total.pick(1, 0)?).into(), (&total.pick(1, 1)?).into()])?,
            false => total.pick(1, 0)?,
        };
        let total = total.as_strided(target.shape(), &target.layout().strides, spanned(target).1)?;
        let updated = self.cast(&self.apply(Func::Add, &[target.into(), (&total).into()])?, target.dtype())?;
        self.assign(target, Operand::Array(&updated))
    }
}
