//! Python's built-in functions on numbers, and the methods of its numbers.

use frit_gpu::element::Num;
use frit_gpu::kernel::{Ty, Unary};
use frit_gpu::{DType, Func, Kind};
use frit_interp::{BinaryOp, CompareOp, ErrorKind, math};

use super::{Primitives, given, rest};
use crate::formula::Op;
use crate::inputs::NumType;
use crate::specialise::arrays::Update;
use crate::specialise::code::Args;
use crate::specialise::scalars::is_finite;
use crate::specialise::symbols::{Int, Number, Sym, Truth};
use crate::specialise::{Specialiser, Staged};

/// The largest power of ten that a float holds exactly.
const MOST_DIGITS: i128 = 22;

pub(super) const FOR_ANY_TYPE: Primitives = &[
    ("builtins.bool", |this, args| this.truth(&args[0]).map(Sym::from)),
    ("builtins.float", |this, args| this.real(&args[0]).map(|x| Number::float(x).into())),
    ("builtins.int", |this, args| {
        let sym = this.unboxed(&args[0])?;
        this.split_numbers(&[sym], &mut |this, sym| match &sym[0] {
            Sym::Number(number) if args[1].is_none() => this.whole(Func::Trunc, number),
            other => Err(this.unexpected("taking an int from", other)),
        })
    }),
    ("builtins.abs", |this, args| {
        let keywords = this.keywords_of(&args[1])?;
        this.split_numbers(&args[..1], &mut |this, x| match &x[0] {
            Sym::Number(number) if keywords.is_empty() => this.magnitude(number).map(Sym::from),
            array if array.is_array() => {
                this.call_ufunc(Func::Absolute, Args { positional: x.to_vec(), keywords: keywords.clone() })
            }
            other => Err(this.unexpected("abs() of", other)),
        })
    }),
    ("builtins.min", |this, args| this.extreme("min", args)),
    ("builtins.max", |this, args| this.extreme("max", args)),
];

pub(super) const PRIMITIVES: Primitives = &[
    ("builtins.complex", |this, args| match (this.unboxed(&args[0])?, &args[1]) {
        (Sym::Number(number), imag) if imag.is_none() => Ok(number.cast(NumType::python(DType::Complex128)).into()),
        (real, imag) => {
            let (re, im) = (this.real(&real)?, this.real(imag)?);
            Ok(Number::new(Num { dtype: DType::Complex128, re, im: Some(im) }, true).into())
        }
    }),
    ("builtins.round", |this, args| this.round(args)),
    ("builtins.pow", |this, args| match args[2].is_none() {
        true => this.binary(BinaryOp::Pow, &args[0], &args[1]),
        false => {
            let ints = args.iter().map(|arg| this.index_number(arg).map(Sym::from)).collect::<Staged<Vec<_>>>()?;
            this.call_form("builtins._modular_power", &ints)
        }
    }),
    ("builtins.divmod", |this, args| {
        let quotient = this.binary(BinaryOp::FloorDiv, &args[0], &args[1])?;
        this.binary(BinaryOp::Mod, &args[0], &args[1])
            .and_then(|rest| this.record(crate::recipe::Compound::Tuple, [quotient, rest]))
    }),
    ("int.conjugate", |_, args| Ok(args[0].clone())),
    ("float.conjugate", |_, args| Ok(args[0].clone())),
    ("complex.conjugate", |this, args| match &args[0] {
        Sym::Number(z) => Ok(this.scalar_ufunc(Func::Conjugate, std::slice::from_ref(z))?.cast(z.ty()).into()),
        _ => Err(this.no_form("conjugate")),
    }),
    ("int.is_integer", |this, _| Ok(this.flag(true))),
    ("float.is_integer", |this, args| this.real(&args[0]).map(|x| Truth::new(is_finite(x) & x.eq(x.rint())).into())),
    ("int.bit_length", |this, args| {
        let size = this.index_number(&args[0])?.val.to(Ty::I64).abs().to(Ty::U64);
        Ok(Int::between((size.lit(64) - size.unary(Unary::LeadingZeros)).to(Ty::I64), (0, 64)).into())
    }),
    ("int.bit_count", |this, args| {
        let int = this.index_number(&args[0])?;
        this.scalar_ufunc(Func::BitwiseCount, &[int.into()]).and_then(|count| this.whole(Func::Trunc, &count))
    }),
];

impl<'b> Specialiser<'_, 'b> {
    /// From `items`, `key`, `default` and NumPy's keywords.
    fn extreme(&mut self, name: &str, args: &[Sym<'b>]) -> Staged<Sym<'b>> {
        let is_plain = args[1].is_none() && given(&args[2]).is_none();
        let has_keywords = !self.keywords_of(&args[3])?.is_empty();
        let of_one = &mut |this: &mut Self, items: &Sym<'b>| match items.items() {
            Some(items) if is_plain && !has_keywords && !items.is_empty() => this.extreme_of(name == "max", items),
            _ => this.numpy_or_python(name, &[std::slice::from_ref(items), &args[1..]].concat(), is_plain),
        };
        match rest(&args[0]) {
            [only] => self.split(only, of_one),
            [_, _, ..] if given(&args[2]).is_none() => of_one(self, &args[0]),
            _ => Err(self.fail(
                ErrorKind::TypeError,
                &format!("{name}() takes one iterable, or several arguments and no default"),
            )),
        }
    }

    /// Python keeps the first of equals, and never replaces anything with a NaN.
    pub fn extreme_of(&mut self, is_max: bool, items: &[Sym<'b>]) -> Staged<Sym<'b>> {
        items[1..].iter().try_fold(items[0].clone(), |best, item| {
            if matches!((&best, item), (Sym::Running(_), _) | (_, Sym::Running(_))) {
                return self.running_extreme(is_max, &best, item);
            }
            let extreme = self.split_numbers(&[best.clone(), item.clone()], &mut |this, pair| {
                let beats = this.compare(if is_max { CompareOp::Gt } else { CompareOp::Lt }, &pair[1], &pair[0])?;
                let beats = this.truth(&beats)?;
                if let [Sym::Number(Number::Int(first, x)), Sym::Number(Number::Int(second, y))] = pair
                    && beats.constant().is_none()
                    && this.state.facts.fits_64_bits(x)
                    && this.state.facts.fits_64_bits(y)
                {
                    // Both types then share one integer, of which more is known.
                    let int = this.exact(if is_max { Op::Max } else { Op::Min }, x, y);
                    let typed =
                        |ty: NumType| Number::Int(ty, int.within(ty.dtype.integer_range().unwrap_or(int.bounds)));
                    return Ok(this.one_of(vec![(beats.val, typed(*second)), (!beats.val, typed(*first))]));
                }
                this.choose(&beats, &pair[1], &pair[0])
            })?;
            self.note_either_way(&extreme, [&best, item], |is_old_first| {
                Some(Update::Extreme { is_max, is_old_first })
            });
            Ok(extreme)
        })
    }

    pub(super) fn size_of(&mut self, int: &Int<'b>) -> Staged<Int<'b>> {
        let negated = self.python_ints(BinaryOp::Sub, &self.int(0), int)?;
        let larger = self.exact(Op::Max, int, &negated);
        Ok(Int { bounds: (larger.bounds.0.max(0), larger.bounds.1.max(0)), ..larger })
    }

    fn magnitude(&mut self, number: &Number<'b>) -> Staged<Number<'b>> {
        match (number.ty().weak, number.as_int(), number.num().im) {
            (true, Some(int), _) => self.size_of(&int).map(Number::from),
            (true, None, Some(im)) => {
                let (re, message) = (number.num().re, "absolute value too large");
                let length = self.unchecked(&math::HYPOT, &[re, im]);
                self.check_that_not(
                    !is_finite(length) & is_finite(re) & is_finite(im),
                    ErrorKind::OverflowError,
                    message,
                )?;
                Ok(Number::float(length))
            }
            (weak, ..) => {
                let result = self.scalar_ufunc(Func::Absolute, std::slice::from_ref(number))?;
                Ok(result.cast(NumType { weak, ..result.ty() }))
            }
        }
    }

    /// From `number`, `ndigits` and NumPy's keywords.
    fn round(&mut self, args: &[Sym<'b>]) -> Staged<Sym<'b>> {
        let (keywords, digits) = (self.keywords_of(&args[2])?, &args[1]);
        let is_numpy = args[0].is_array() || matches!(&args[0], Sym::Number(number) if !number.ty().weak);
        match &args[0] {
            // With no digits, a NumPy scalar rounds to a Python int, as a float does.
            Sym::Number(number) if digits.is_none() && keywords.is_empty() && number.ty().kind() < Kind::Complex => {
                self.whole(Func::Rint, number)
            }
            Sym::Number(_) if digits.is_none() && keywords.is_empty() => Err(self.no_form("round")),
            _ if is_numpy => {
                let positional = args[..if digits.is_none() { 1 } else { 2 }].to_vec();
                self.call_by_path("numpy.round", Args { positional, keywords })
            }
            Sym::Number(number) if keywords.is_empty() => match (number, digits.as_constant_int()) {
                (Number::Bool(..) | Number::Int(..), Some(0..)) => self.whole(Func::Rint, number),
                (Number::Inexact(NumType::FLOAT, x), Some(digits @ 0..=MOST_DIGITS)) => {
                    self.round_float(x.re, digits as i32)
                }
                _ => Err(self.no_form("round")),
            },
            _ => Err(self.no_form("round")),
        }
    }

    /// Python rounds the exact product, so a tie that rounding made is broken by its error.
    fn round_float(&mut self, x: frit_gpu::kernel::Val<'b>, digits: i32) -> Staged<Sym<'b>> {
        let scale = 10f64.powi(digits);
        let (scaled, is_small) = (x * scale, (x * scale).abs().lt(2f64.powi(52)));
        let (error, is_tie) = (x.fma(scale, -scaled), (scaled - scaled.rint()).abs().eq(0.5));
        let whole = (is_tie & error.ne(0.0)).select(scaled + scaled.lit(0.5).copysign(error), scaled.rint());
        self.interpret_if(!is_small)?;
        Ok(Number::float(is_small.select((whole / scale).copysign(x), x)).into())
    }

    /// Rounds to a Python `int`.
    pub(super) fn whole(&mut self, rounding: Func, number: &Number<'b>) -> Staged<Sym<'b>> {
        let int = match number {
            Number::Inexact(ty, _) if rounding != Func::Trunc && ty.kind() < Kind::Complex => self
                .scalar_ufunc(rounding, std::slice::from_ref(number))
                .and_then(|rounded| self.truncated(&rounded))?,
            _ => self.truncated(number)?,
        };
        self.as_python_int(int).map(Sym::from)
    }
}
