//! Comprehensions and generators, whose items go one by one to whatever consumes them.

use std::rc::Rc;

use crate::compile::symbols::{Binding, Cell, Frame, Sym};
use crate::compile::{Compiler, Step, unsupported};
use crate::recipe::Form;
use frit_interp::syntax::ast::{Clause, Expr, ExprKind, Slot};

impl<'b> Compiler<'_, 'b> {
    /// Compiles `each` for the items of an iterable, a generator or a list comprehension.
    pub fn for_items(
        &mut self,
        source: &Expr,
        is_fixed: bool,
        each: &mut dyn FnMut(&mut Self, Sym<'b>) -> Step<()>,
    ) -> Step<()> {
        let (clauses, element, scope) = match &source.kind {
            ExprKind::Generator(inner) => (&inner.clauses, &inner.element, Some(&inner.scope)),
            ExprKind::Comprehension(inner) if inner.key.is_none() => (&inner.clauses, &inner.element, None),
            _ => return self.eval(source).and_then(|iterable| self.each_of(&iterable, is_fixed, each)),
        };
        let first = self.eval(&clauses[0].iterable)?;
        let outer = self.frame.clone();
        // A list comprehension runs in the frame around it, but its variables are its own all the same.
        let (id, own) =
            (self.key(), if let ExprKind::Comprehension(inner) = &source.kind { inner.slots.clone() } else { 0..0 });
        let captures = match scope {
            Some(scope) => {
                scope.captures.iter().map(|each| (each.inner, outer.binding(Slot::Local(each.outer)))).collect()
            }
            None => own
                .map(|slot| (slot, Binding::Cell(Cell::Local(id, slot))))
                .chain(outer.captures.iter().copied())
                .collect(),
        };
        self.frame = Rc::new(Frame {
            id: if scope.is_some() { id } else { outer.id },
            def: outer.def.clone(),
            captures,
            liveness: outer.liveness.clone(),
            caller: outer.caller.clone(),
            is_captured: false.into(),
            ..*outer
        });
        let result = self
            .clauses(clauses, Some(first), is_fixed, &mut |this| this.eval(element).and_then(|item| each(this, item)));
        outer.is_captured.set(outer.is_captured.get() || self.frame.is_captured.get());
        self.frame = outer;
        result
    }

    fn each_of(
        &mut self,
        iterable: &Sym<'b>,
        is_fixed: bool,
        each: &mut dyn FnMut(&mut Self, Sym<'b>) -> Step<()>,
    ) -> Step<()> {
        if is_fixed {
            let items = self.fixed_items(iterable)?;
            return items.into_iter().enumerate().try_for_each(|(i, item)| self.as_copy(i, |this| each(this, item)));
        }
        let iterable = self.stored(iterable.clone())?;
        self.iterate(&iterable, None, &mut |this, _, item| item(this).and_then(|item| each(this, item)))
    }

    fn clauses(
        &mut self,
        clauses: &[Clause],
        first: Option<Sym<'b>>,
        is_fixed: bool,
        innermost: &mut dyn FnMut(&mut Self) -> Step<()>,
    ) -> Step<()> {
        let Some((clause, rest)) = clauses.split_first() else { return innermost(self) };
        let iterable = first.map_or_else(|| self.eval(&clause.iterable), Ok)?;
        self.each_of(&iterable, is_fixed, &mut |this, item| {
            this.assign(&clause.target, &item)?;
            this.rejoin(None, |this, skip| {
                for condition in &clause.conditions {
                    if is_fixed && this.test(condition)?.constant().is_none() {
                        unsupported!(this, "the length of a list must be known when the loop is compiled");
                    }
                    this.require(condition, true, skip)?;
                }
                this.clauses(rest, None, is_fixed, innermost)
            })
        })
    }

    pub fn collected(&mut self, form: Form, source: &Expr) -> Step<Sym<'b>> {
        let mut items = Vec::new();
        self.for_items(source, true, &mut |this, item| this.stored(item).map(|item| items.push(item)))?;
        Ok(Sym::record(form, items))
    }

    /// Folds the items into `initial`, which may be `Sym::Unbound`.
    pub fn fold(
        &mut self,
        source: &Expr,
        initial: Sym<'b>,
        step: &mut dyn FnMut(&mut Self, &Sym<'b>, Sym<'b>) -> Step<Sym<'b>>,
    ) -> Step<Sym<'b>> {
        let cell = Cell::Local(self.key(), 0);
        let so_far = |this: &Self| Sym::clone(&this.state.variables[&cell]);
        self.set_cell(cell, initial);
        self.for_items(source, false, &mut |this, item| {
            let next = this.split(&so_far(this), &mut |this, so_far| step(this, so_far, item.clone()))?;
            let next = this.stored(next)?;
            this.set_cell(cell, next);
            Ok(())
        })?;
        let result = so_far(self);
        Rc::make_mut(&mut self.state.variables).remove(&cell);
        Ok(result)
    }
}
