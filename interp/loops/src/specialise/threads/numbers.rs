//! Numba's rules for a kernel's numbers, where a kernel that was written for it would otherwise go wrong; and its
//! functions on bits.

use frit_gpu::element::Num;
use frit_gpu::kernel::{Ty, Unary};
use frit_gpu::{DType, Func, Kind};

use crate::inputs::NumType;
use crate::specialise::builtins::text_of;
use crate::specialise::scalars::uniform_signature;
use crate::specialise::symbols::{Int, Number, Sym};
use crate::specialise::{Specialiser, Staged};

impl<'b> Specialiser<'_, 'b> {
    /// An operator's operands. In a kernel's own code, integers have 64 bits, so that two pixels add without wrapping.
    pub fn widened(&self, operands: [&Number<'b>; 2]) -> [Number<'b>; 2] {
        let types = operands.map(Number::ty);
        if !self.is_kernel() || self.frame.code.is_library || !types.iter().all(|ty| ty.dtype.is_integer()) {
            return operands.map(Number::clone);
        }
        let is_unsigned = types.iter().any(|ty| ty.dtype == DType::UInt64) && types.iter().any(|ty| ty.weak)
            || types.iter().all(|ty| ty.kind() == Kind::Unsigned) && types.iter().any(|ty| ty.dtype.size() >= 4);
        let wide = NumType::numpy(if is_unsigned { DType::UInt64 } else { DType::Int64 });
        operands.map(|operand| if operand.ty().weak { operand.clone() } else { operand.cast(wide) })
    }

    /// In a kernel, a function of `math` keeps its arguments' `float32`.
    pub fn in_single_precision(&self, func: Func, args: &[Sym<'b>]) -> Option<Sym<'b>> {
        let single = |arg: &Sym<'b>| match arg {
            Sym::Number(Number::Inexact(ty, num)) if ty.dtype == DType::Float32 && self.is_kernel() => Some(*num),
            _ => None,
        };
        let args = args.iter().map(single).collect::<Option<Vec<_>>>()?;
        Some(Number::new(uniform_signature(func, DType::Float32).apply(&args), false).into())
    }

    /// A number of one type or several, in the type of their sum.
    pub(super) fn in_common_type(&mut self, sym: &Sym<'b>) -> Staged<Number<'b>> {
        let sym = self.unboxed(sym)?;
        let ty = self.common_type(std::slice::from_ref(&sym))?;
        self.as_one(&sym, &mut |this, number| Ok(this.cast(number, ty)))
    }

    fn common_type(&self, syms: &[Sym<'b>]) -> Staged<NumType> {
        let numbers = syms.iter().map(|sym| {
            sym.numbers().ok_or_else(|| self.refusal(format!("a number is needed, not {}", sym.description())))
        });
        let types = numbers.collect::<Staged<Vec<_>>>()?.into_iter().flatten().map(|(_, number)| number.ty());
        let common = types.reduce(|a, b| match (a.weak, b.weak) {
            (true, false) if a.kind() <= b.kind() || (a.dtype.is_integer() && b.dtype.is_integer()) => b,
            (false, true) if b.kind() <= a.kind() || (a.dtype.is_integer() && b.dtype.is_integer()) => a,
            _ => NumType { dtype: a.dtype.promote(b.dtype), weak: a.weak && b.weak },
        });
        Ok(common.unwrap_or(NumType::FLOAT))
    }

    /// `popc`, `clz`, `ffs` or `brev`, on as many bits as the integer's type has.
    pub(super) fn bits(&mut self, name: &Sym<'b>, sym: &Sym<'b>) -> Staged<Sym<'b>> {
        self.launch_shape()?;
        let (name, number) = (text_of(name).unwrap_or_default(), self.in_common_type(sym)?);
        let (ty, width) = (number.ty(), 8 * number.ty().dtype.size() as u32);
        if !ty.dtype.is_integer() {
            return Err(self.refusal(format!("cuda.{name} takes an integer")));
        }
        let register = ty.dtype.register();
        let spare = register.bits() - width;
        let x = (number.num().re.bitcast(register.unsigned()) << spare) >> spare;
        let count = match name {
            "popc" => x.unary(Unary::CountOnes),
            "clz" => x.unary(Unary::LeadingZeros) - spare,
            "ffs" => x.lit(register.bits()) - (x & -x).unary(Unary::LeadingZeros),
            _ => {
                // Swaps neighbouring bits, then pairs, and so on up to the halves.
                let reversed = (0..width.ilog2()).map(|step| 1 << step).fold(x, |x, span: u32| {
                    let low = (u64::MAX / ((1 << span) + 1)) >> (64 - register.bits());
                    ((x >> span) & low) | ((x & low) << span)
                });
                return Ok(Number::new(Num::real(ty.dtype, reversed.bitcast(register)).rounded(), ty.weak).into());
            }
        };
        let bounds = (0, width.into());
        Ok(Int::between(count.to(Ty::U32).to(self.register_for(bounds)), bounds).into())
    }

    pub(super) fn fused_multiply_add(&mut self, args: &[Sym<'b>]) -> Staged<Sym<'b>> {
        self.launch_shape()?;
        let dtype = match self.common_type(args)? {
            ty if ty.kind() == Kind::Complex => return Err(self.refusal("cuda.fma takes real numbers")),
            ty => {
                if ty.dtype == DType::Float32 {
                    DType::Float32
                } else {
                    DType::Float64
                }
            }
        };
        let mut factor =
            |at: usize| self.as_one(&args[at], &mut |this, own| this.as_element(own, dtype)).map(|own| own.num().re);
        Ok(Number::new(Num::real(dtype, factor(0)?.fma(factor(1)?, factor(2)?)), false).into())
    }
}
