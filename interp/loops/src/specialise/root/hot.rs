//! The rest of a hot `for` or `while` loop.
//!
//! Whatever has no compiled form, and any error, is an exit: the interpreter runs that statement again. Invariant: at the
//! start of each of the loop's own statements, the variables and the positions of its iterators have been kept for that.

use std::rc::Rc;

use frit_interp::code::{LoopId, LoopKind, Pc};

use super::{RootKind, Source};
use crate::Refusal;
use crate::formula::{Field, Formula, INT64};
use crate::inputs::Path;
use crate::nest::{Kept, Node, Role};
use crate::recipe::Compound;
use crate::specialise::symbols::{Frame, Int, Sym};
use crate::specialise::{Specialiser, Staged, Stop, unsupported};

impl<'b> Specialiser<'_, 'b> {
    pub(super) fn hot(&mut self) -> Staged<()> {
        let (root, each) = (self.root, self.root.each());
        for variable in 0..self.variables.len() {
            let (cell, place) = (self.cell_of(variable), self.variables[variable].place);
            let is_live =
                self.frame.outline.liveness.is_live(each.head, place) || self.inferred.always_live.contains(&cell);
            let first = if is_live { self.input(Path::Variable(place))? } else { Sym::Dropped(cell) };
            self.set_cell(cell, first);
        }
        let live = self.live_at(each.head);
        let repeats = match &root.kind {
            RootKind::For(source) => {
                let left = self.given_count(0)?;
                let iterable = self.rest_of(source, &left)?;
                // A range's own count lets its items be bounded by its end.
                let left = if let Source::Range(_) = source { self.length(&iterable)? } else { left };
                let repeats = self.count(&left, live, Role::Written, None, &mut |this, position| {
                    this.iteration(root.id, Some(position), &|this| this.nth(&iterable, position))
                })?;
                self.keep_position(root.id, &left)?;
                self.exit_to_interpreter();
                repeats
            }
            _ => self.repeat(&live, Role::Written, None, i128::MAX, &mut |this| this.body(each, each.head))?,
        };
        if !repeats {
            return Err(match self.inferred.interpreted.values().next() {
                Some(Refusal(reason, span)) => Stop::Unsupported(reason.clone(), *span),
                None => self.unsupported("no iteration can be compiled to its end".into()),
            });
        }
        Ok(())
    }

    fn given_count(&mut self, given: usize) -> Staged<Int<'b>> {
        let input = self.input_number(Path::Given(given))?;
        Ok(self.narrowed(Formula::input(input, Field::Value), (0, INT64.1 / 2)))
    }

    /// The items that an iterator has left, of which at least `left` exist.
    fn rest_of(&mut self, source: &Source, left: &Int<'b>) -> Staged<Sym<'b>> {
        Ok(match source {
            &Source::Range(given) => {
                Sym::record(Compound::Range { is_parallel: false }, self.given_range(given)?.map(Sym::from))
            }
            &Source::Items(given, step) => {
                let (sequence, first) = (self.input(Path::Given(given))?, self.given_count(given + 1)?);
                Sym::record(Compound::Rest, [sequence, first.into(), self.int(step.into()).into(), left.clone().into()])
            }
            Source::Enumerate(items, count) => {
                Sym::record(Compound::Enumerate, [self.rest_of(items, left)?, self.input(Path::Given(*count))?])
            }
            Source::Zip(sources) => {
                Sym::Record(Compound::Zip, sources.iter().map(|own| self.rest_of(own, left)).collect::<Staged<_>>()?)
            }
        })
    }

    /// Whether the interpreter could take over here, as it could not inside a call.
    fn is_resumable(&self) -> bool {
        !self.is_parallel() && self.frame.id == Frame::ROOT
    }

    fn is_statement(&self, id: LoopId) -> bool {
        self.is_resumable() && (id == self.root.id || self.frame.code.loops[id as usize].kind != LoopKind::Clause)
    }

    /// Whether a statement begins at `pc`. A whole iteration of a comprehension counts as one.
    fn is_between_statements(&self, pc: Pc) -> bool {
        self.is_resumable() && (self.frame.code.begins_statement(pc) || pc == self.root.each().back_edge)
    }

    /// Comes before the instruction at `pc`.
    pub fn checkpoint(&mut self, pc: Pc) -> Staged<()> {
        if !(self.is_resumable() && self.frame.code.begins_statement(pc)) {
            return Ok(());
        }
        self.publish_at(pc)?;
        self.nest.push(Node::Checkpoint(pc));
        if self.inferred.interpreted.contains_key(&pc) { Err(self.exit_to_interpreter()) } else { Ok(()) }
    }

    /// Infers that a statement is left to the interpreter, if the instruction at `pc` could not be specialised.
    pub fn or_interpreted<T>(&mut self, result: Staged<T>, pc: Pc) -> Staged<T> {
        let statements = &self.root.code.statements;
        let start = statements[..statements.partition_point(|statement| statement.pc <= pc)]
            .last()
            .map(|statement| statement.pc);
        match (result, start) {
            (Err(Stop::Unsupported(reason, span)), Some(start))
                if self.is_resumable() && start > self.root.each().head =>
            {
                // A start that is out of date may fail only for that reason.
                let refusal = Refusal(reason.clone(), span);
                self.control.has_new_exits |=
                    !self.is_stale && self.inferred.interpreted.insert(start, refusal).is_none();
                Err(if self.is_stale || self.control.has_new_exits {
                    Stop::Unreachable
                } else {
                    Stop::Unsupported(reason, span)
                })
            }
            (result, _) => result,
        }
    }

    /// Starts an iteration of a `for` loop.
    pub fn keep_position(&mut self, id: LoopId, position: &Int<'b>) -> Staged<()> {
        if self.is_statement(id) {
            self.keep(Kept::Position(id), &position.clone().into())?;
            self.nest.push(Node::Checkpoint(self.frame.code.loops[id as usize].head));
        }
        Ok(())
    }

    pub fn keep_iterable(&mut self, id: LoopId, iterable: &Sym<'b>) -> Staged<()> {
        if self.is_statement(id) { self.keep(Kept::Iterable(id), iterable) } else { Ok(()) }
    }

    fn keep(&mut self, what: Kept, sym: &Sym<'b>) -> Staged<()> {
        let mut words = Vec::new();
        let recipe = self.describe(sym, &mut words)?;
        self.nest.push(Node::Keep(what, Rc::new(recipe), words));
        Ok(())
    }

    /// Hands the interpreter a variable's new value, once the statement has ended.
    pub(super) fn publish_later(&mut self, variable: usize, sym: &Sym<'b>) -> Staged<()> {
        let is_copy = match sym {
            // The interpreter makes it afresh, which shows only if it has another name.
            Sym::Record(Compound::Instance(fields), items) if fields.class.has_fields() => {
                self.has_other_name(variable, sym) || items.iter().any(has_identity)
            }
            _ => has_identity(sym),
        };
        if is_copy {
            unsupported!(self, "a variable is given a list, a function or a second name for an object");
        }
        if !self.state.unpublished.contains(&variable) {
            self.state.unpublished.push(variable);
        }
        Ok(())
    }

    fn has_other_name(&self, variable: usize, sym: &Sym<'b>) -> bool {
        let (own, identity, mut is_named) = (self.cell_of(variable), sym.identity(), false);
        for other in (0..self.variables.len()).map(|other| self.cell_of(other)).filter(|&other| other != own) {
            self.state
                .variables
                .get(&other)
                .into_iter()
                .for_each(|held| held.visit(&mut |part| is_named |= part.identity() == identity));
        }
        is_named || identity.is_some_and(|identity| self.control.frozen.contains_key(&identity))
    }

    /// What a variable names has been changed in place.
    pub fn note_change(&mut self, variable: usize, sym: &Sym<'b>) -> Staged<()> {
        if self.is_parallel() || !self.has_instance(&[sym]) { Ok(()) } else { self.publish_later(variable, sym) }
    }

    /// Comes before control passes to `pc`.
    pub fn publish_at(&mut self, pc: Pc) -> Staged<()> {
        if self.state.unpublished.is_empty() || !self.is_between_statements(pc) {
            return Ok(());
        }
        for variable in std::mem::take(&mut self.state.unpublished) {
            let value = self.state.variables[&self.cell_of(variable)].clone();
            self.keep(Kept::Variable(variable), &value)?;
        }
        Ok(())
    }
}

/// Whether rebuilding the value from its parts would make a different object, in a way that shows.
pub fn has_identity(sym: &Sym<'_>) -> bool {
    match sym {
        Sym::Record(Compound::Tuple | Compound::Slice | Compound::Range { .. } | Compound::Characters, items) => {
            items.iter().any(has_identity)
        }
        Sym::Record(Compound::Instance(fields), items) if !fields.class.has_fields() => has_identity(&items[0]),
        Sym::Either(_, choices) => choices.iter().any(|(_, choice)| has_identity(choice)),
        _ => !matches!(sym, Sym::Known(_) | Sym::Outer(_) | Sym::Number(_) | Sym::Array(_)),
    }
}
