//! Calls. A function written in the language is inlined, with a frame of its own.

use std::rc::Rc;

use frit_interp::ErrorKind;
use frit_interp::code::{Call, Code, Pc, Place, Reg};

use super::Outline;
use super::flow::RETURN;
use crate::inputs::{Path, Pattern};
use crate::recipe::Compound;
use crate::specialise::symbols::{Binding, Cell, Closure, Consumer, Frame, Generator, Sym};
use crate::specialise::{Specialiser, Staged, unsupported};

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

impl<'b> Specialiser<'_, 'b> {
    pub(super) fn call_at(&mut self, pc: Pc, call: &Call) -> Staged<Sym<'b>> {
        let callee = self.operand_at(pc, call.callee)?;
        let mut args = Args::from(self.items_at(pc, &call.positional)?);
        for (name, value) in &call.keywords {
            match (name, self.operand_at(pc, *value)?) {
                (Some(name), value) => args.keywords.push((name.clone(), value)),
                (None, dict) => args.keywords.extend(self.keywords_of(&dict)?),
            }
        }
        self.call(&callee, args).and_then(|result| self.bounded(result))
    }

    pub fn call(&mut self, callee: &Sym<'b>, args: Args<'b>) -> Staged<Sym<'b>> {
        self.split(callee, &mut |this, callee| match callee {
            _ if let Some(result) = this.call_special(callee, "__call__", args.clone())? => Ok(result),
            Sym::Closure(closure) => {
                let captures = closure
                    .code
                    .captures
                    .iter()
                    .map(|each| (each.inner, closure.maker.binding(Place::Cell(each.outer))));
                this.inline(
                    &closure.code,
                    captures.collect(),
                    args.clone(),
                    &mut |_, i| Ok(closure.defaults[i].clone()),
                )
            }
            &Sym::Outer(input) => {
                let Pattern::Function(code) = this.inferred.inputs[input].pattern.clone() else {
                    unsupported!(this, "calling a {} has no compiled form", this.bound.values[input].type_name());
                };
                let captures =
                    code.captures.iter().enumerate().map(|(i, each)| (each.inner, Binding::Captured(input, i)));
                let mut default = |this: &mut Self, i: usize| {
                    code.parameters.list[i].default.map(|_| this.input(Path::Default(input, i))).transpose()
                };
                this.inline(&code, captures.collect(), args.clone(), &mut default)
            }
            Sym::Known(function) => this.call_known(function, args.clone()),
            Sym::Record(Compound::Bound, parts) => this.call(&parts[0], args.clone().after(&parts[1])),
            Sym::Record(Compound::Method(name), receiver) => {
                if let (Some(list), "append", Some([item])) = (this.outer_list(&receiver[0]), &**name, args.plain()) {
                    return this.append_outside(list, item).map(|()| Sym::NONE);
                }
                if let list @ Sym::Record(Compound::List, _) = &receiver[0]
                    && let Some(result) = this.list_method(list, name, &args)?
                {
                    return Ok(result);
                }
                this.call_method(&receiver[0], name, args.clone())
            }
            _ => Err(this.unexpected("calling", callee)),
        })
    }

    /// `given` has a value for each parameter with a default.
    pub(super) fn closure(&mut self, code: &Rc<Code>, given: Vec<Sym<'b>>) -> Staged<Sym<'b>> {
        let mut given = given.into_iter();
        let defaults = code.parameters.list.iter().map(|parameter| {
            parameter.default.and_then(|_| given.next()).map(|default| self.stored(default)).transpose()
        });
        let defaults = defaults.collect::<Staged<_>>()?;
        self.frame.is_captured.set(self.frame.is_captured.get() || !code.captures.is_empty());
        Ok(Sym::Closure(Rc::new(Closure { code: code.clone(), defaults, maker: self.frame.clone() })))
    }

    pub fn inline(
        &mut self,
        code: &Rc<Code>,
        captures: Vec<(Reg, Binding)>,
        args: Args<'b>,
        default: &mut dyn FnMut(&mut Self, usize) -> Staged<Option<Sym<'b>>>,
    ) -> Staged<Sym<'b>> {
        let recursion = self.frame.and_callers().filter(|frame| Rc::ptr_eq(&frame.code, code)).count();
        if recursion > 0 && self.is_never_reached() {
            return Err(self.fail(ErrorKind::RecursionError, "the recursion is deeper than was foreseen"));
        }
        if recursion > if code.is_library { LIBRARY_RECURSION } else { USER_RECURSION } {
            unsupported!(self, "{}() calls itself, to a depth that is not small and known before the loop", code.name);
        }
        let id = self.key() | 1;
        for (register, arg) in self.parameters(code, args)?.into_iter().enumerate() {
            let Some(arg) = arg.map_or_else(|| default(self, register), |arg| Ok(Some(arg)))? else {
                let (name, parameter) = (&code.name, &code.parameters.list[register].name);
                unsupported!(self, "{name}() is missing its argument '{parameter}'");
            };
            let arg = if code.is_library { arg } else { self.stored(arg)? };
            self.set_cell(Cell::Local(id, register as Reg), arg);
        }
        if code.is_generator {
            return Ok(Sym::Generator(Rc::new(Generator { id, code: code.clone(), captures })));
        }
        self.run_frame(id, code, captures, None)
    }

    /// Specialises a function's code, whose arguments are in its cells, and gives what it returns.
    pub(super) fn run_frame(
        &mut self,
        id: u64,
        code: &Rc<Code>,
        captures: Vec<(Reg, Binding)>,
        consumer: Option<Consumer>,
    ) -> Staged<Sym<'b>> {
        let outline =
            self.inferred.outlines.entry(Rc::as_ptr(code)).or_insert_with(|| Rc::new(Outline::of(code))).clone();
        let caller = Some((self.frame.clone(), self.span));
        let frame =
            Rc::new(Frame { id, code: code.clone(), outline, captures, caller, is_captured: false.into(), consumer });
        let caller = std::mem::replace(&mut self.frame, frame.clone());
        let result = self.as_copy(id, |this| {
            this.merge(this.live_at(RETURN), |this, end| {
                this.with_target(RETURN, end, |this| this.run(0, code.instrs.len() as Pc)).map(|()| Sym::NONE)
            })
        });
        self.frame = caller;
        let is_kept = |cell: &Cell| match *cell {
            Cell::Local(owner, _) => owner != id || frame.is_captured.get(),
            Cell::Temp(owner, _) => owner != id,
            Cell::Global(_) => true,
        };
        Rc::make_mut(&mut self.state.variables).retain(|cell, _| is_kept(cell));
        result
    }

    /// Whether the host can tell that a condition on the way here fails, as `depth < limit` does after some calls.
    fn is_never_reached(&mut self) -> bool {
        self.state.facts.conditions.clone().iter().any(|condition| self.assume_false(condition))
    }

    /// The argument for each parameter that has one.
    pub fn parameters(
        &mut self,
        code: &Code,
        Args { mut positional, keywords }: Args<'b>,
    ) -> Staged<Vec<Option<Sym<'b>>>> {
        let (parameters, name) = (&code.parameters, &code.name);
        let rest = positional.split_off(parameters.positional.min(positional.len()));
        let mut bound: Vec<_> = positional.into_iter().map(Some).collect();
        bound.resize(parameters.list.len(), None);
        if parameters.has_rest {
            bound[parameters.positional] = Some(self.record(Compound::Tuple, rest)?);
        } else if !rest.is_empty() {
            unsupported!(self, "{name}() cannot be compiled for these arguments");
        }
        let is_named = |i: &usize| {
            let is_starred = (parameters.has_rest && *i == parameters.positional)
                || (parameters.has_keywords && i + 1 == parameters.list.len());
            *i >= parameters.positional_only && !is_starred
        };
        let (mut names, mut values) = (Vec::new(), Vec::new());
        for (keyword, value) in keywords {
            match parameters.list.iter().position(|parameter| parameter.name == keyword).filter(is_named) {
                Some(i) if bound[i].is_none() => bound[i] = Some(value),
                None if parameters.has_keywords => {
                    names.push(Sym::text(&keyword));
                    values.push(value);
                }
                _ => unsupported!(self, "{name}() cannot be compiled with the keyword '{keyword}'"),
            }
        }
        if let Some(last) = bound.last_mut().filter(|_| parameters.has_keywords) {
            *last = Some(Sym::record(Compound::Dict, [Sym::tuple(names), self.record(Compound::Tuple, values)?]));
        }
        Ok(bound)
    }
}
