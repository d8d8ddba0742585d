//! The loops of the code, and generators, whose consumer is inlined at each `yield`.
//!
//! Invariant: an iterator's items are taken once. After that every name for it is `Spent`.

use std::rc::Rc;

use frit_interp::code::{Instr, Loop, LoopId, LoopKind, Pc, Place};

use super::flow::RETURN;
use crate::recipe::Compound;
use crate::specialise::control::MOST_COPIES;
use crate::specialise::symbols::{Binding, Cell, Consumer, Generator, Int, Sym};
use crate::specialise::{Specialiser, Staged, Stop, unsupported};

impl<'b> Specialiser<'_, 'b> {
    /// Specialises a loop from its `Enter`, and leaves it by a jump.
    pub(super) fn inner_loop(&mut self, id: LoopId) -> Staged<Pc> {
        let code = self.frame.code.clone();
        let each = &code.loops[id as usize];
        self.drop_dead_variables(each);
        let Some(register) = each.iterator else {
            self.repeat(&self.live_at(each.head), self.role(), None, i128::MAX, &mut |this| {
                this.body(each, each.head)
            })?;
            return Err(Stop::Unreachable);
        };
        let cell = Cell::Temp(self.frame.id, register);
        let iterable = self.take_cell(cell).unwrap_or(Sym::Unbound);
        if matches!(iterable, Sym::Record(Compound::Range { is_parallel: true }, _)) && !self.is_parallel() {
            unsupported!(self, "a parallel loop has a kernel of its own");
        }
        self.spend(&iterable)?;
        if let Sym::Generator(generator) = &iterable {
            self.keep_iterable(id, &iterable)?;
            self.resume(generator, Consumer::Loop(id))?;
        } else {
            // While the temporary names it, a change to a list that is being iterated shows.
            self.set_cell(cell, iterable.clone());
            self.keep_iterable(id, &iterable)?;
            self.for_loop(id, &iterable, cell)?;
            self.take_cell(cell);
        }
        self.go(each.exhausted, Sym::NONE)
    }

    fn for_loop(&mut self, id: LoopId, iterable: &Sym<'b>, cell: Cell) -> Staged<()> {
        let (frame, held) = (self.frame.clone(), self.state.variables[&cell].clone());
        let each = &frame.code.loops[id as usize];
        let is_collected = matches!(frame.consumer, Some(Consumer::List(_)));
        let is_unrolled = is_collected || (each.kind == LoopKind::Clause && !frame.code.is_generator);
        if let Some(list) = each.fills
            && let length = self.length(iterable)?
            && self.settled(std::slice::from_ref(&length))[0].constant().is_none_or(|count| count > MOST_COPIES)
        {
            self.start_long_list(list, length)?;
        }
        self.iterate(
            iterable,
            self.live_at(each.head),
            (&self.target_name(each), is_unrolled),
            &mut |this, position, item| {
                this.iteration(id, Some(position), item)?;
                if !this.state.variables.get(&cell).is_some_and(|now| Rc::ptr_eq(now, &held)) {
                    unsupported!(this, "a list is changed while it is iterated");
                }
                Ok(())
            },
        )
    }

    /// What messages call the counter of a `for` loop.
    pub fn target_name(&self, each: &Loop) -> Rc<str> {
        let written = self.frame.code.instrs[each.head as usize].writes();
        written.first().and_then(|&place| self.frame.code.name_of(place)).cloned().unwrap_or_else(|| "its item".into())
    }

    /// One iteration of a `for` loop, from its `Next`.
    pub fn iteration(
        &mut self,
        id: LoopId,
        position: Option<&Int<'b>>,
        item: &dyn Fn(&mut Self) -> Staged<Sym<'b>>,
    ) -> Staged<()> {
        let code = self.frame.code.clone();
        let each = &code.loops[id as usize];
        let Instr::Next { dst, .. } = code.instrs[each.head as usize] else {
            unreachable!("a for loop starts with Next")
        };
        position.iter().try_for_each(|position| self.keep_position(id, position))?;
        if let (Some(list), Some(position)) = (each.fills, position) {
            self.seek_in_long_list(list, position);
        }
        self.at(each.span, |this| item(this).and_then(|item| this.write(dst, item)))?;
        self.body(each, each.head + 1)
    }

    /// From a place in a loop's head to its back edge.
    pub fn body(&mut self, each: &Loop, from: Pc) -> Staged<()> {
        self.run(from, each.back_edge)?;
        self.publish_at(each.back_edge)
    }

    /// Saves an attempt at the loop: what it assigns before reading need not be carried.
    fn drop_dead_variables(&mut self, each: &Loop) {
        let frame = self.frame.clone();
        for place in each.range().flat_map(|pc| frame.code.instrs[pc as usize].writes()) {
            let cell = Cell::of(frame.id, place);
            let is_own = matches!(frame.binding(place), Binding::Cell(own) if own == cell)
                && (frame.caller.is_none() || !matches!(place, Place::Global(_)));
            let is_needed =
                frame.outline.liveness.is_live(each.head, place) || self.inferred.always_live.contains(&cell);
            // A comprehension in a hot loop may follow an assignment that has not been published.
            if is_own && !is_needed && !matches!(place, Place::Temp(_)) && self.state.unpublished.is_empty() {
                self.set_cell(cell, Sym::Dropped(cell));
            }
        }
    }

    /// Notes that the items of this iterable are being taken.
    pub fn spend(&mut self, iterable: &Sym<'b>) -> Staged<()> {
        let mut iterators = Vec::new();
        let mut open = vec![iterable];
        while let Some(sym) = open.pop() {
            match sym {
                Sym::Record(Compound::Zip | Compound::Enumerate | Compound::Reversed, parts) => {
                    open.extend(parts.iter())
                }
                Sym::Generator(_) => {}
                _ => continue,
            }
            if iterators.contains(&sym.identity()) {
                unsupported!(self, "one iterator is used twice at once");
            }
            iterators.push(sym.identity());
            self.replace_everywhere(sym, &Sym::Spent)?;
        }
        Ok(())
    }

    /// Runs a generator to its end, or until its consumer jumps away.
    fn resume(&mut self, generator: &Generator, consumer: Consumer) -> Staged<()> {
        let Generator { id, code, captures } = generator;
        self.run_frame(*id, code, captures.clone(), Some(consumer)).map(drop)
    }

    /// All a generator's items, whose number must be known.
    pub fn collected(&mut self, generator: &Generator) -> Staged<Vec<Sym<'b>>> {
        let cell = Cell::Local(self.key(), 0);
        self.set_cell(cell, Sym::tuple([]));
        self.resume(generator, Consumer::List(cell))?;
        match self.take_cell(cell) {
            Some(Sym::Record(_, items)) => Ok(items.to_vec()),
            _ => unsupported!(self, "the number of items must be small, and known when the loop is compiled"),
        }
    }

    /// `yield item`
    pub(super) fn give(&mut self, item: Sym<'b>) -> Staged<()> {
        let frame = self.frame.clone();
        match (&frame.consumer, &frame.caller) {
            (&Some(Consumer::List(cell)), _) => {
                let Some(Sym::Record(_, items)) = self.take_cell(cell) else {
                    unsupported!(self, "the number of items must be small, and known when the loop is compiled");
                };
                let longer = self.record(Compound::Tuple, items.iter().cloned().chain([item]))?;
                self.set_cell(cell, longer);
                Ok(())
            }
            (&Some(Consumer::Loop(id)), Some((consumer, _))) => {
                self.frame = consumer.clone();
                let result = self.iteration(id, None, &|_| Ok(item.clone()));
                self.frame = frame;
                result
            }
            _ => self.go(RETURN, item),
        }
    }
}
