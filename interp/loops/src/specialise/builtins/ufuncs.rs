//! Calls of ufuncs and of their methods, and the other primitives that work element by element.

use frit_gpu::element::Num;
use frit_gpu::{DType, Func, OperandType};
use frit_interp::arrays::{Ufunc, is_same_kind};
use frit_interp::{CompareOp, ErrorKind};

use super::creation::dtype_of;
use super::{Primitives, given};
use crate::specialise::code::{Args, is_index_array};
use crate::specialise::symbols::{Sym, Truth};
use crate::specialise::{Specialiser, Staged, unsupported};

pub(super) const PRIMITIVES: Primitives = &[
    ("numpy.where", |this, args| match (given(&args[1]), given(&args[2])) {
        (None, None) => this.call_form("numpy.nonzero", &args[..1]),
        // Unlike a ufunc, it gives an array even of no dimensions.
        (Some(_), Some(_)) => this.ufunc(Func::Where, args).and_then(|chosen| this.boxed(chosen)),
        _ => Err(this.fail(ErrorKind::ValueError, "either both or neither of x and y should be given")),
    }),
    ("numpy._where", |this, args| this.ufunc(Func::Where, args)),
    ("numpy._complex", |this, args| this.ufunc(Func::Complex, args)),
    ("numpy._comes_before", |this, args| {
        let [Sym::Number(a), Sym::Number(b)] = args else { return Err(this.no_form("sort")) };
        let [a, b]: [Num<'_>; 2] = [a, b].map(|number| number.num().cast(a.ty().dtype.promote(b.ty().dtype)));
        Ok(Truth::new(frit_gpu::element::comes_before(a, b)).into())
    }),
    ("numpy._out", |this, args| {
        if args[1].is_array() {
            this.check_same_shape(&args[0], &args[1])?;
        }
        this.with_out(args[0].clone(), &args[1])
    }),
    ("ufunc.reduce", |this, args| this.binary_func(&args[0]).and_then(|func| this.reduction(func, &args[1..]))),
    ("ufunc.accumulate", |this, args| {
        this.binary_func(&args[0]).and_then(|_| this.call_form("numpy._ufunc_accumulate", args))
    }),
    ("ufunc.at", |this, args| match (this.binary_func(&args[0])?, &args[1]) {
        (_, array) if array.is_array() && is_index_array(&args[2]) => this.call_form("numpy._scatter_by", args),
        (func, Sym::Array(view)) => this.ufunc_at(func, view, &args[2], &args[3]).map(|()| Sym::NONE),
        (_, Sym::Lazy(lazy)) => Err(this.need_stored(lazy)),
        _ => Err(this.no_form("at")),
    }),
];

impl<'b> Specialiser<'_, 'b> {
    fn binary_func(&self, ufunc: &Sym<'b>) -> Staged<Func> {
        match ufunc {
            Sym::Known(value)
                if let Some(&Ufunc(func)) = value.downcast()
                    && func.arity() == 2 =>
            {
                Ok(func)
            }
            _ => Err(self.unexpected("this method of", ufunc)),
        }
    }

    pub(super) fn call_ufunc(&mut self, func: Func, mut args: Args<'b>) -> Staged<Sym<'b>> {
        let options = args.positional.split_off(func.arity().min(args.positional.len()));
        let (has_few, mut operands) = (options.len() <= 1, std::mem::replace(&mut args.positional, options));
        let Some([out, dtype]) = args.bind(["out", "dtype"], 0).filter(|_| has_few && operands.len() == func.arity())
        else {
            unsupported!(self, "{}() cannot be compiled for these arguments", func.name());
        };
        if let Some(dtype) = self.dtype_from(&dtype)? {
            let is_safe = |operand: &Sym<'b>| operand.element_type().is_some_and(|ty| is_same_kind(ty.dtype, dtype));
            let signature = func.resolve(&vec![OperandType::Strong(dtype); func.arity()]);
            // A test takes its operands as they are, whatever the dtype. A power's method depends on how its exponent came.
            if dtype == DType::Bool
                || (func == Func::Power && dtype.is_complex())
                || !operands.iter().all(is_safe)
                || !signature.is_ok_and(|own| own.output == dtype)
            {
                unsupported!(self, "{}() cannot be compiled with this dtype", func.name());
            }
            operands = operands.iter().map(|operand| self.converted(operand, dtype)).collect::<Staged<_>>()?;
        }
        let result = self.ufunc(func, &operands)?;
        self.split(&result, &mut |this, result| this.with_out(result.clone(), &out))
    }

    /// What a function with the parameter `out` returns.
    fn with_out(&mut self, result: Sym<'b>, out: &Sym<'b>) -> Staged<Sym<'b>> {
        match out {
            _ if out.is_none() => Ok(result),
            Sym::Lazy(lazy) => Err(self.need_stored(lazy)),
            Sym::Array(view) if out.is_array() && is_same_kind(dtype_of(&result), view.element.dtype) => {
                let result = self.boxed(result)?;
                self.assign_view(view, &result).map(|()| out.clone())
            }
            _ => Err(self.unexpected("writing a result to", out)),
        }
    }

    fn check_same_shape(&mut self, result: &Sym<'b>, out: &Sym<'b>) -> Staged<()> {
        let shapes = [out, result].map(|array| Sym::shape(array.extents()));
        let differ = self.compare(CompareOp::Ne, &shapes[0], &shapes[1]).and_then(|differ| self.truth(&differ))?;
        self.check(&differ, ErrorKind::ValueError, "out has shape {}, but the result has shape {}", &shapes)
    }
}
