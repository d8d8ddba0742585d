//! Calls. A function written in the language is inlined, with a frame of its own.

use std::rc::Rc;

use crate::compile::control::Jumps;
use crate::compile::symbols::{Binding, Cell, Closure, Frame, Sym};
use crate::compile::{Compiler, Step, unsupported};
use crate::library;
use crate::patterns::{Path, Pattern};
use crate::recipe::Form;
use crate::usage::Liveness;
use frit_interp::ErrorKind;
use frit_interp::syntax::ast::{Call, Expr, ExprKind, FunctionDef, Slot};

/// How often a function may be inlined within itself. The library's call themselves only on the parts of a value.
const USER_RECURSION: usize = 16;
const LIBRARY_RECURSION: usize = 4;

#[derive(Clone, Default)]
pub struct Args<'b> {
    pub positional: Vec<Sym<'b>>,
    pub keywords: Vec<(Rc<str>, Sym<'b>)>,
}

impl<'b> From<Vec<Sym<'b>>> for Args<'b> {
    fn from(positional: Vec<Sym<'b>>) -> Args<'b> {
        Args { positional, keywords: Vec::new() }
    }
}

impl<'b> Args<'b> {
    /// The arguments for these parameters, with `None` for those left out. The first `required` must be there.
    pub fn bind<const N: usize>(&self, names: [&str; N], required: usize) -> Option<[Sym<'b>; N]> {
        let mut bound: [Option<Sym<'b>>; N] = std::array::from_fn(|i| self.positional.get(i).cloned());
        for (keyword, value) in &self.keywords {
            let slot = &mut bound[names.iter().position(|name| *name == &**keyword)?];
            slot.replace(value.clone()).is_none().then_some(())?;
        }
        let is_whole = bound[..required].iter().all(Option::is_some) && self.positional.len() <= N;
        is_whole.then(|| bound.map(|arg| arg.unwrap_or(Sym::NONE)))
    }

    /// The arguments, if all are given by position.
    pub fn plain(&self) -> Option<&[Sym<'b>]> {
        self.keywords.is_empty().then_some(&self.positional)
    }

    pub fn after(mut self, receiver: &Sym<'b>) -> Args<'b> {
        self.positional.insert(0, receiver.clone());
        self
    }
}

impl<'b> Compiler<'_, 'b> {
    pub(super) fn eval_call(&mut self, call: &Call) -> Step<Sym<'b>> {
        let callee = self.eval(&call.callee)?;
        let Some((source, rest)) = call.positional.split_first().filter(|(first, _)| is_comprehension(first)) else {
            return self.call_arguments(&call.positional, call).and_then(|args| self.call(&callee, args));
        };
        let rest = self.call_arguments(rest, call)?;
        if let Sym::Known(function) = &callee
            && let Some(path) = self.path_of(function)
            && let Some(result) = self.consume(&path, source, &rest)?
        {
            return Ok(result);
        }
        // Only a built-in is sure to take each of a generator's items once.
        let items = if let Sym::Known(_) = callee { self.collected(Form::List, source) } else { self.eval(source) }?;
        self.call(&callee, rest.after(&items))
    }

    /// These positional arguments, and the call's keywords.
    fn call_arguments(&mut self, positional: &[Expr], call: &Call) -> Step<Args<'b>> {
        let mut positional = self.operands(positional.iter().chain(call.keywords.iter().map(|(_, value)| value)))?;
        let values = positional.split_off(positional.len() - call.keywords.len());
        let mut keywords = Vec::new();
        for ((name, _), value) in call.keywords.iter().zip(values) {
            match name {
                Some(name) => keywords.push((name.clone(), value)),
                None => keywords.extend(self.keywords_of(&value)?),
            }
        }
        Ok(Args { positional, keywords })
    }

    fn call(&mut self, callee: &Sym<'b>, args: Args<'b>) -> Step<Sym<'b>> {
        self.split(callee, &mut |this, callee| match callee {
            Sym::Closure(closure) => {
                let captures = closure
                    .def
                    .scope
                    .captures
                    .iter()
                    .map(|each| (each.inner, closure.maker.binding(Slot::Local(each.outer))));
                this.inline(&closure.def, captures.collect(), args.clone(), &mut |_, i| Ok(closure.defaults[i].clone()))
            }
            &Sym::Outer(input) => {
                let Pattern::Function(def) = this.lessons.inputs[input].pattern.clone() else {
                    unsupported!(this, "calling a {} has no compiled form", this.bound.values[input].type_name());
                };
                let captures =
                    def.scope.captures.iter().enumerate().map(|(i, each)| (each.inner, Binding::Captured(input, i)));
                let mut default = |this: &mut Self, i: usize| {
                    def.parameters.list[i].default.as_ref().map(|_| this.input(Path::Default(input, i))).transpose()
                };
                this.inline(&def, captures.collect(), args.clone(), &mut default)
            }
            Sym::Known(function) => this.call_known(function, args.clone()),
            Sym::Record(Form::Method(name), receiver) => this.call_method(&receiver[0], name, args.clone()),
            _ => Err(this.unexpected("calling", callee)),
        })
    }

    pub(super) fn closure(&mut self, def: &Rc<FunctionDef>) -> Step<Sym<'b>> {
        let defaults = def.parameters.list.iter().map(|parameter| {
            parameter
                .default
                .as_ref()
                .map(|default| self.eval(default).and_then(|value| self.stored(value)))
                .transpose()
        });
        let defaults = defaults.collect::<Step<_>>()?;
        self.frame.is_captured.set(true);
        Ok(Sym::Closure(Rc::new(Closure { def: def.clone(), defaults, maker: self.frame.clone() })))
    }

    pub fn inline(
        &mut self,
        def: &Rc<FunctionDef>,
        captures: Vec<(u32, Binding)>,
        args: Args<'b>,
        default: &mut dyn FnMut(&mut Self, usize) -> Step<Option<Sym<'b>>>,
    ) -> Step<Sym<'b>> {
        if def.scope.is_generator {
            unsupported!(self, "'yield' has no compiled form");
        }
        let callers = self.frame.and_callers();
        let recursion = callers.filter(|frame| frame.def.as_ref().is_some_and(|other| Rc::ptr_eq(other, def))).count();
        if recursion > 0 && self.is_never_reached() {
            return Err(self.fail(ErrorKind::RecursionError, "the recursion is deeper than was foreseen"));
        }
        if recursion > if def.scope.is_library { LIBRARY_RECURSION } else { USER_RECURSION } {
            unsupported!(self, "{}() calls itself, to a depth that is not small and known before the loop", def.name);
        }
        let id = self.key();
        for (slot, arg) in self.parameters(def, args)?.into_iter().enumerate() {
            let Some(arg) = arg.map_or_else(|| default(self, slot), |arg| Ok(Some(arg)))? else {
                unsupported!(
                    self,
                    "{}() is missing its argument '{}'",
                    library::public_name(&def.name),
                    def.parameters.list[slot].name
                );
            };
            let arg = self.stored(arg)?;
            self.set_cell(Cell::Local(id, slot as u32), arg);
        }
        let liveness =
            self.lessons.liveness.entry(def.span).or_insert_with(|| Rc::new(Liveness::of_block(&def.body))).clone();
        let (caller, jumps) = (self.frame.clone(), self.jumps);
        let frame = Rc::new(Frame {
            id,
            def: Some(def.clone()),
            is_library: def.scope.is_library,
            captures,
            liveness,
            caller: Some((caller.clone(), self.span)),
            is_captured: false.into(),
        });
        self.frame = frame.clone();
        let result = self.as_copy(id, |this| {
            this.merge(Some((id, Rc::default())), |this, end| {
                this.jumps = Jumps { caller: Some(end), ..Jumps::default() };
                this.block(&def.body).map(|()| Sym::NONE)
            })
        });
        (self.frame, self.jumps) = (caller, jumps);
        if !frame.is_captured.get() {
            Rc::make_mut(&mut self.state.variables)
                .retain(|cell, _| !matches!(cell, Cell::Local(owner, _) if *owner == id));
        }
        result
    }

    /// Whether the host can tell that a condition on the way here fails, as `depth < limit` does after some calls.
    fn is_never_reached(&mut self) -> bool {
        self.state.facts.conditions.clone().iter().any(|condition| self.assume_false(condition))
    }

    /// The argument for each parameter that has one.
    fn parameters(
        &mut self,
        def: &FunctionDef,
        Args { mut positional, keywords }: Args<'b>,
    ) -> Step<Vec<Option<Sym<'b>>>> {
        let (parameters, name) = (&def.parameters, library::public_name(&def.name));
        let rest = positional.split_off(parameters.positional.min(positional.len()));
        let mut bound: Vec<_> = positional.into_iter().map(Some).collect();
        bound.resize(parameters.list.len(), None);
        if parameters.has_keywords || (!parameters.has_rest && !rest.is_empty()) {
            unsupported!(self, "{name}() cannot be compiled for these arguments");
        }
        if parameters.has_rest {
            bound[parameters.positional] =
                Some(Sym::Record(Form::Tuple, rest.into_iter().map(|arg| self.stored(arg)).collect::<Step<_>>()?));
        }
        for (keyword, value) in keywords {
            let position = parameters.list.iter().position(|parameter| parameter.name == keyword);
            if position.filter(|&i| i >= parameters.positional_only).is_none_or(|i| bound[i].replace(value).is_some()) {
                unsupported!(self, "{name}() cannot be compiled with the keyword '{keyword}'");
            }
        }
        Ok(bound)
    }
}

fn is_comprehension(expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::Comprehension(inner) => inner.key.is_none(),
        kind => matches!(kind, ExprKind::Generator(_)),
    }
}
