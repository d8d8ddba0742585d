//! Finds what to specialise for a call of a built-in.
//!
//! Invariant: a built-in with no compiled form is never skipped or approximated. The loop is then not compiled.

use frit_gpu::Kind;
use frit_interp::arrays::Ufunc;
use frit_interp::{Function, Value};

use super::{BY_TYPE, FOR_ANY_TYPE, find, maths};
use crate::library;
use crate::recipe::Compound;
use crate::specialise::code::Args;
use crate::specialise::symbols::{Sym, Truth};
use crate::specialise::{Specialiser, Staged, Stop, unsupported};

impl<'b> Specialiser<'_, 'b> {
    fn path_of(&self, function: &Value) -> Option<String> {
        match function {
            Value::Class(class) if !class.makes_instances() => Some(format!("{}.{}", class.module, class.name)),
            _ => self.interp.path_of(function).map(|(owner, name)| format!("{owner}.{name}")),
        }
    }

    pub fn call_by_path(&mut self, path: &str, args: Args<'b>) -> Staged<Sym<'b>> {
        let function = self.interp.builtin(path)?;
        self.call_known(&function, args)
    }

    /// Calls a function of this crate's `library/`.
    pub fn call_form(&mut self, path: &str, args: &[Sym<'b>]) -> Staged<Sym<'b>> {
        let form = library::form_of(self.interp, path).ok_or_else(|| self.no_form(path))?;
        self.inline_library(&form, args.to_vec().into())
    }

    pub fn call_known(&mut self, function: &Value, args: Args<'b>) -> Staged<Sym<'b>> {
        match (function, args.plain()) {
            // Threads whose values differ in type must still come to one barrier, so the code is not copied for each type.
            (Value::Function(function), _) if library::is_for_threads(&function.code) => {
                self.inline_library(function, args)
            }
            (Value::Class(class), Some(values)) if class.is_exception() => {
                self.record(Compound::Exception, [Sym::Known(function.clone())].into_iter().chain(values.to_vec()))
            }
            (Value::Class(class), _) if class.module.starts_with("numba.cuda.") => self.instantiate(class, args),
            (Value::Class(class), Some([value])) if let Some(dtype) = class.scalar_dtype() => {
                self.unboxed(value).and_then(|value| self.converted(&value, dtype))
            }
            _ if let Some(Ufunc(func)) = function.downcast::<Ufunc>() => self.call_ufunc(*func, args),
            _ => match (self.path_of(function), function) {
                (Some(path), _) => self.call_builtin(&path, function, args),
                (None, Value::Class(class)) => self.instantiate(class, args),
                // A method of one of the library's classes.
                (None, Value::Function(method)) if method.code.is_library => {
                    self.for_each_typing(args, &mut |this, args| this.inline_library(method, args))
                }
                (None, _) => unsupported!(self, "calling a {} has no compiled form", function.type_name()),
            },
        }
    }

    pub fn call_method(&mut self, receiver: &Sym<'b>, name: &str, args: Args<'b>) -> Staged<Sym<'b>> {
        let owner = match receiver {
            _ if self.is_dict(receiver) => "dict",
            &Sym::Outer(input) => self.bound.values[input].type_name(),
            Sym::Known(value) => value.type_name(),
            Sym::Number(number) if number.ty().weak => match number.ty().kind() {
                Kind::Float => "float",
                Kind::Complex => "complex",
                _ => "int",
            },
            Sym::Record(Compound::Tuple, _) => "tuple",
            Sym::Record(Compound::List, _) => "list",
            _ => "ndarray",
        };
        let path = format!("{owner}.{name}");
        let function = self.interp.builtin(&path).map_err(|_| self.no_form(&path))?;
        self.call_known(&function, args.after(receiver))
    }

    fn call_builtin(&mut self, path: &str, function: &Value, args: Args<'b>) -> Staged<Sym<'b>> {
        if path == "builtins.print" {
            return self.print(args);
        }
        if let Some(result) = self.call_for_class(path, &args)? {
            return Ok(result);
        }
        let is_numpy = ["numpy.", "ndarray.", "scipy."].iter().any(|owner| path.starts_with(owner));
        let mut args = args;
        match (path, args.plain()) {
            ("builtins.abs", Some([value]))
                if let Some(result) = self.call_special(value, "__abs__", Args::default())? =>
            {
                return Ok(result);
            }
            _ if is_numpy || path.starts_with("math.") || path.starts_with("tuple.") => {
                args.positional =
                    args.positional.iter().map(|arg| self.plain_for(arg, Self::NUMPY_HOOKS)).collect::<Staged<_>>()?;
            }
            _ => {}
        }
        if let Some(first) = args.positional.first()
            && self.interp.is_python_function(function)
        {
            if matches!(first, Sym::Either(..)) && args.positional.len() == 1 {
                return self.for_each_typing(args, &mut |this, args| this.call_builtin(path, function, args));
            }
            if let Some(result) = self.by_pythons_meaning(path, &args)? {
                return Ok(result);
            }
        }
        // Running one of NumPy's now would make arrays on the device.
        if !is_numpy && let Some(result) = self.folded(function, &args)? {
            return Ok(result);
        }
        if let Some(primitive) = find(FOR_ANY_TYPE, path) {
            return self.bind(function, args).and_then(|args| primitive(self, &args));
        }
        if let Some(real) = maths::real_function(path) {
            return self.bind(function, args).and_then(|args| self.apply_real(real, &args));
        }
        self.for_each_typing(args, &mut |this, args| this.call_typed(path, function, args))
    }

    fn for_each_typing(
        &mut self,
        args: Args<'b>,
        call: &mut dyn FnMut(&mut Self, Args<'b>) -> Staged<Sym<'b>>,
    ) -> Staged<Sym<'b>> {
        let values: Vec<_> =
            args.positional.iter().chain(args.keywords.iter().map(|(_, value)| value)).cloned().collect();
        self.split_all(&values, &mut |this, values| {
            let (positional, values) = values.split_at(args.positional.len());
            let keywords = args.keywords.iter().map(|(name, _)| name.clone()).zip(values.to_vec()).collect();
            call(this, Args { positional: positional.to_vec(), keywords })
        })
    }

    /// `sum` and its like, in a file that has imported NumPy for itself. `None` where their two meanings agree.
    fn by_pythons_meaning(&mut self, path: &str, args: &Args<'b>) -> Staged<Option<Sym<'b>>> {
        let name = path.trim_start_matches("builtins.");
        let has_own_meaning = args.keywords.iter().all(|(keyword, _)| matches!(&**keyword, "ndigits" | "start"));
        match &args.positional[..] {
            _ if !has_own_meaning => Ok(None),
            [_, _, ..] if matches!(name, "min" | "max") => Ok(None),
            [array, ..] if array.is_array() => self.call_by_path(&format!("_python_{name}"), args.clone()).map(Some),
            [Sym::Number(_), ..] if name != "round" => Err(self.no_form(name)),
            [several @ Sym::Either(..), ..] if several.numbers().is_none() => Err(self.no_form(name)),
            _ => Ok(None),
        }
    }

    /// Each argument has one type.
    fn call_typed(&mut self, path: &str, function: &Value, args: Args<'b>) -> Staged<Sym<'b>> {
        if let Value::Function(function) = function {
            return self.inline_library(function, args);
        }
        if let Some(primitive) = find(BY_TYPE, path) {
            return self.bind(function, args).and_then(|args| primitive(self, &args));
        }
        if let Some(form) = library::form_of(self.interp, path) {
            return self.bind(function, args).and_then(|args| self.inline_library(&form, args.into()));
        }
        match (
            self.asked_now(path, function, &args)?,
            args.positional.iter().find(|arg| matches!(arg, Sym::Running(_))),
        ) {
            (Some(answer), _) => Ok(answer),
            (None, Some(running)) => Err(self.unexpected(path, running)),
            (None, None) => Err(self.no_form(path)),
        }
    }

    fn inline_library(&mut self, function: &Function, args: Args<'b>) -> Staged<Sym<'b>> {
        if !function.captured.is_empty() {
            return Err(self.no_form(&function.code.name));
        }
        let (made, outer) = (self.memory.made.len(), self.memory.makes_c_order);
        self.memory.makes_c_order |= library::is_tuned_form(&function.code);
        let result = self.inline(&function.code, Vec::new(), args, &mut |this, i| this.default_of(function, i));
        self.memory.makes_c_order = outer;
        // A form makes its result in C order, whatever order the primitive would give it.
        if let Ok(Sym::Array(view)) = &result
            && library::follows_its_arguments(&function.code)
            && view.owners.iter().any(|owner| self.memory.made[made..].contains(owner))
        {
            self.doubt_order(view);
        }
        result
    }

    fn default_of(&mut self, function: &Function, parameter: usize) -> Staged<Option<Sym<'b>>> {
        function.defaults[parameter].as_ref().map(|value| self.constant(value)).transpose()
    }

    /// The argument for each parameter of a primitive.
    fn bind(&mut self, primitive: &Value, args: Args<'b>) -> Staged<Vec<Sym<'b>>> {
        let signature = self.interp.signature_of(primitive)?.ok_or_else(|| self.no_form(primitive.type_name()))?;
        let filled = |this: &mut Self, i: usize, arg: Option<Sym<'b>>| match arg {
            Some(arg) => Ok(arg),
            None => this.default_of(&signature, i)?.ok_or_else(|| this.no_form(&signature.code.name)),
        };
        self.parameters(&signature.code, args)?.into_iter().enumerate().map(|(i, arg)| filled(self, i, arg)).collect()
    }

    pub fn no_form(&self, path: &str) -> Stop {
        let name = path.rsplit('.').next().unwrap_or(path);
        self.unsupported(format!("{name}() has no compiled form for these arguments"))
    }

    /// A Python `bool` that is known now.
    pub fn flag(&self, holds: bool) -> Sym<'b> {
        Truth::new(self.b.bool(holds)).into()
    }

    /// The truth of an option, which must be known now.
    pub(super) fn option(&mut self, sym: &Sym<'b>) -> Staged<bool> {
        self.truth(sym)?.constant().ok_or_else(|| self.unsupported("an option must be a constant".into()))
    }
}
