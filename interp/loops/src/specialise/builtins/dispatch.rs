//! Finds the compiled form of a built-in by its dotted name.
//!
//! Invariant: a built-in with no compiled form is never skipped or approximated. The loop is then not compiled.

use frit_gpu::{DType, Func, OperandType};

use crate::library;
use crate::recipe::Form;
use crate::specialise::code::{Args, is_index_array};
use crate::specialise::symbols::Sym;
use crate::specialise::{Specialiser, Step, unsupported};
use frit_interp::arrays::{Ufunc, is_same_kind};
use frit_interp::{CallArgs, Value};

impl<'b> Specialiser<'_, 'b> {
    pub fn path_of(&self, function: &Value) -> Option<String> {
        match function {
            Value::Class(class) if !class.makes_instances() && class.scalar_dtype().is_none() => {
                Some(format!("{}.{}", class.module, class.name))
            }
            _ => self.interp.path_of(function).map(|(owner, name)| format!("{owner}.{name}")),
        }
    }

    /// Calls a built-in, or one of the functions that only compiled loops have.
    pub fn call_by_path(&mut self, path: &str, args: Args<'b>) -> Step<Sym<'b>> {
        let function = self.interp.builtin(path).unwrap_or_default();
        self.call_builtin(path, &function, args)
    }

    pub fn call_known(&mut self, function: &Value, args: Args<'b>) -> Step<Sym<'b>> {
        match (function, args.plain()) {
            (Value::Class(class), Some(values)) if class.is_exception() => {
                self.record(Form::Exception, [Sym::Known(function.clone())].into_iter().chain(values.to_vec()))
            }
            (Value::Class(class), Some([value])) if let Some(dtype) = class.scalar_dtype() => {
                self.converted(value, dtype)
            }
            (&Value::DType(dtype), Some([value])) => self.converted(value, dtype),
            _ if let Some(Ufunc(func)) = function.downcast::<Ufunc>() => self.call_ufunc(*func, args),
            _ => match self.path_of(function) {
                Some(path) => self.call_builtin(&path, function, args),
                None => self.call_builtin(function.type_name(), function, args),
            },
        }
    }

    fn call_ufunc(&mut self, func: Func, mut args: Args<'b>) -> Step<Sym<'b>> {
        let options = args.positional.split_off(func.arity().min(args.positional.len()));
        let mut operands = std::mem::replace(&mut args.positional, options);
        let Some([out, dtype]) = args.bind(["out", "dtype"], 0).filter(|_| operands.len() == func.arity()) else {
            unsupported!(self, "{}() cannot be compiled for these arguments", func.name());
        };
        if !dtype.is_none() {
            let dtype = self.dtype_from(&dtype, DType::Float64)?;
            let is_safe = |operand: &Sym<'b>| operand.element_type().is_some_and(|ty| is_same_kind(ty.dtype, dtype));
            if !operands.iter().all(is_safe)
                || !func
                    .resolve(&vec![OperandType::Strong(dtype); func.arity()])
                    .is_ok_and(|signature| signature.output == dtype)
            {
                unsupported!(self, "{}() cannot be compiled with this dtype", func.name());
            }
            operands = operands.iter().map(|operand| self.converted(operand, dtype)).collect::<Step<_>>()?;
        }
        let result = self.ufunc(func, &operands)?;
        self.with_out(result, &out)
    }

    /// What a function with the parameter `out` returns.
    pub(super) fn with_out(&mut self, result: Sym<'b>, out: &Sym<'b>) -> Step<Sym<'b>> {
        match (out, result.element_type()) {
            (Sym::Known(Value::None), _) => Ok(result),
            (Sym::Array(view), Some(ty)) if out.is_array() && is_same_kind(ty.dtype, view.element.dtype) => {
                self.assign_view(view, &result).map(|()| out.clone())
            }
            _ => Err(self.unexpected("writing a result to", out)),
        }
    }

    pub fn call_method(&mut self, receiver: &Sym<'b>, name: &str, args: Args<'b>) -> Step<Sym<'b>> {
        let owner = match (receiver, args.plain()) {
            (Sym::Known(ufunc), Some([Sym::Array(view), index, value]))
                if let Some(Ufunc(func)) = ufunc.downcast::<Ufunc>() =>
            {
                if is_index_array(index) {
                    return self.call_by_path("numpy.scatter_by", args.after(receiver));
                }
                return self.ufunc_at(*func, view, index, value).map(|()| Sym::NONE);
            }
            (Sym::Known(Value::Str(_)), Some(values)) if name == "format" => {
                let values = values.iter().map(|value| self.stored(value.clone())).collect::<Step<Vec<_>>>()?;
                return Ok(Sym::record(Form::Format, [receiver.clone()].into_iter().chain(values)));
            }
            (_, Some([])) if self.is_dict(receiver) && matches!(name, "keys" | "values" | "items") => {
                let [keys, values] = self.entries(receiver)?;
                return Ok(match name {
                    "keys" => keys,
                    "values" => values,
                    _ => Sym::record(Form::Zip, [keys, values]),
                });
            }
            _ if self.is_dict(receiver) => "dict".to_owned(),
            (&Sym::Outer(input), _) => self.bound.values[input].type_name().to_owned(),
            (Sym::Known(value), _) => value.type_name().to_owned(),
            (Sym::Number(number), _) if number.ty().weak => "number".to_owned(),
            (Sym::Record(Form::Tuple, _), _) => "tuple".to_owned(),
            (Sym::Record(Form::List, _), _) => "list".to_owned(),
            _ => "ndarray".to_owned(),
        };
        let (path, args) = (format!("{owner}.{name}"), args.after(receiver));
        match self.interp.builtin(&path) {
            Ok(function) => self.call_known(&function, args),
            Err(_) => self.call_builtin(&path, &Value::None, args),
        }
    }

    fn call_builtin(&mut self, path: &str, function: &Value, args: Args<'b>) -> Step<Sym<'b>> {
        let (owner, name) = path.rsplit_once('.').unwrap_or(("", path));
        if path == "builtins.print" {
            return self.print(args);
        }
        if let ("builtins.min" | "builtins.max", Some(items @ [_, _, ..])) = (path, args.plain()) {
            return self.extreme_of(name == "max", items);
        }
        let is_arithmetic =
            matches!(path, "builtins.abs" | "builtins.float" | "builtins.int") && args.keywords.is_empty();
        (if is_arithmetic { Self::split_numbers } else { Self::split_all })(
            self,
            &args.positional,
            &mut |this, positional| {
                let args = Args { positional: positional.to_vec(), keywords: args.keywords.clone() };
                if let Some(result) = this.folded(owner, name, function, &args)? {
                    return Ok(result);
                }
                let direct = match owner {
                    "builtins" => this.python_builtin(name, &args)?,
                    "math" => this.math_builtin(name, &args)?,
                    "numpy" | "ndarray" => this.numpy_builtin(name, &args)?,
                    "numpy.random" => this.random_builtin(name.starts_with('_'), name, &args)?,
                    _ => None,
                };
                if let Some(result) = direct {
                    return Ok(result);
                }
                if matches!(owner, "numpy" | "numpy.linalg" | "ndarray") && args.positional.iter().any(Sym::is_array) {
                    this.need_arrays()?;
                }
                match library::stand_in(this.interp, path).as_ref().unwrap_or(function) {
                    Value::Function(function) if function.captured.is_empty() => {
                        let mut default = |this: &mut Self, i: usize| {
                            function.defaults[i].as_ref().map(|value| this.constant(value)).transpose()
                        };
                        this.inline(&function.code, Vec::new(), args, &mut default)
                    }
                    _ => match args.positional.iter().find(|arg| matches!(arg, Sym::Running(_))) {
                        Some(running) => Err(this.unexpected(name, running)),
                        None => unsupported!(this, "{name}() has no compiled form for these arguments"),
                    },
                }
            },
        )
    }

    /// Runs a built-in now, if it has no effects and all its arguments are known.
    fn folded(&mut self, owner: &str, name: &str, function: &Value, args: &Args<'b>) -> Step<Option<Sym<'b>>> {
        let is_pure = match owner {
            "math" | "str" => true,
            "builtins" => {
                matches!(name, "float" | "int" | "complex" | "str" | "len" | "pow" | "round" | "ord" | "chr" | "divmod")
            }
            "numpy" => matches!(
                name,
                "dtype"
                    | "finfo"
                    | "iinfo"
                    | "issubdtype"
                    | "promote_types"
                    | "can_cast"
                    | "result_type"
                    | "_axis"
                    | "_axes"
                    | "_integer_range"
            ),
            _ => false,
        };
        // These look only at their arguments' types.
        let stand_in = |sym: &Sym<'b>| match sym.element_type().filter(|_| name == "result_type") {
            Some(ty) => Some(ty.value(frit_gpu::Scalar::converted(ty.dtype, frit_gpu::Number::Int(0)))),
            None => self.known_value(sym),
        };
        let Some(values) =
            args.plain().filter(|_| is_pure).and_then(|args| args.iter().map(stand_in).collect::<Option<Vec<_>>>())
        else {
            return Ok(None);
        };
        let result = self.interp.call(function, CallArgs::new(values));
        let result = self.or_fail(result)?;
        self.constant(&result).map(Some)
    }
}
