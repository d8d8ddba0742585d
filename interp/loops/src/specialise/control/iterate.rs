//! Iteration. Whatever a compiled loop can iterate, but for a generator, has a length, and an item for each position.
//!
//! Invariant: a loop is unrolled only over a tuple, or when its counter must be a constant to pick a register.

use super::merges::Live;
use crate::formula::{CounterId, Formula, INT64, Op};
use crate::inputs::{MOST_ITEMS, Pattern};
use crate::library;
use crate::nest::{Axis, Counter, Role, Test};
use crate::recipe::Compound;
use crate::specialise::symbols::{Int, Sym, range_parts};
use crate::specialise::{Specialiser, Staged, Stop, unsupported};
use frit_interp::{CompareOp, ErrorKind};

/// The most copies of a body that unrolling nested loops may make.
pub const MOST_COPIES: i128 = 64;

/// Specialises one iteration, given its position and the way to fetch its item.
pub type Iteration<'t, 'a, 'b> = dyn FnMut(&mut Specialiser<'a, 'b>, &Int<'b>, &dyn Fn(&mut Specialiser<'a, 'b>) -> Staged<Sym<'b>>) -> Staged<()>
    + 't;

impl<'a, 'b> Specialiser<'a, 'b> {
    pub fn range(&mut self, start: Int<'b>, stop: Int<'b>, step: Int<'b>, is_parallel: bool) -> Staged<Sym<'b>> {
        let zero = self.int(0);
        let is_zero = self.compare_ints(CompareOp::Eq, &step, &zero);
        self.check(&is_zero, ErrorKind::ValueError, "range() arg 3 must not be zero", &[])?;
        let count = self.range_length(&start, &stop, &step, false)?;
        Ok(Sym::record(Compound::Range { is_parallel }, [start, stop, step, count].map(Sym::from)))
    }

    /// The step is not zero.
    pub fn range_length(&mut self, start: &Int<'b>, stop: &Int<'b>, step: &Int<'b>, is_slice: bool) -> Staged<Int<'b>> {
        let (zero, distance) = (self.int(0), self.checked(Op::Sub, stop, start)?);
        let count = match step.constant() {
            Some(1) => distance,
            Some(-1) => self.checked(Op::Sub, start, stop)?,
            // Rounding up is rounding the negation down.
            _ => {
                let back = self.checked(Op::Sub, &zero, &distance)?;
                let floor = self.exact(Op::FloorDiv, &back, step);
                self.exact(Op::Sub, &zero, &floor)
            }
        };
        // Two slices are more easily seen to be equally long if neither's length is clamped.
        if is_slice {
            let is_negative = self.compare_ints(CompareOp::Lt, &count, &zero);
            self.rules_out(&is_negative);
        }
        Ok(self.exact(Op::Max, &count, &zero))
    }

    pub fn length(&mut self, sym: &Sym<'b>) -> Staged<Int<'b>> {
        match sym {
            Sym::Array(_) | Sym::Lazy(_) if !sym.extents().is_empty() => Ok(sym.extents()[0].clone()),
            Sym::Record(Compound::Tuple | Compound::List, items) => Ok(self.int(items.len() as i128)),
            Sym::Record(Compound::Range { .. }, parts) => Ok(range_parts(parts)[3].clone()),
            Sym::Record(Compound::Rest, parts) => self.index_number(&parts[3]),
            Sym::Record(Compound::Enumerate | Compound::Reversed, parts) => self.length(&parts[0]),
            _ if sym.has_characters() => self.codes(sym).and_then(|codes| self.length(&codes)),
            Sym::Record(Compound::Zip, parts) if !parts.is_empty() => {
                let first = self.length(&parts[0])?;
                parts[1..]
                    .iter()
                    .try_fold(first, |least, part| self.length(part).map(|length| self.exact(Op::Min, &least, &length)))
            }
            _ if self.class_of(sym).is_some() => {
                match self.plain_for(sym, &["__iter__", "__len__", "__getitem__", "__reversed__"])? {
                    plain if self.class_of(&plain).is_none() => self.length(&plain),
                    _ => Err(self.unexpected("iterating", sym)),
                }
            }
            &Sym::Outer(input) => match self.inferred.inputs[input].pattern {
                Pattern::Sequence { length, .. } => Ok(self.int(length as i128)),
                _ => unsupported!(self, "iterating a {} has no compiled form", self.bound.values[input].type_name()),
            },
            _ => Err(self.unexpected("iterating", sym)),
        }
    }

    /// The item at a position that is known to be within the length.
    pub fn nth(&mut self, sym: &Sym<'b>, position: &Int<'b>) -> Staged<Sym<'b>> {
        match sym {
            Sym::Record(Compound::Tuple | Compound::List, items) => self.item_at(items, position),
            Sym::Record(Compound::Range { .. }, parts) => {
                let [start, stop, step, _] = range_parts(parts);
                Ok(self.range_item(&start, &stop, &step, position).into())
            }
            Sym::Record(Compound::Enumerate, parts) => {
                let first = self.index_number(&parts[1])?;
                Ok(Sym::tuple([self.checked(Op::Add, position, &first)?.into(), self.nth(&parts[0], position)?]))
            }
            Sym::Record(Compound::Reversed, parts) => {
                let length = self.length(&parts[0])?;
                let last = self.exact(Op::Sub, &length, &self.int(1));
                let mirrored = self.exact(Op::Sub, &last, position);
                self.nth(&parts[0], &mirrored)
            }
            Sym::Record(Compound::Rest, parts) => {
                let (first, step) = (self.index_number(&parts[1])?, self.index_number(&parts[2])?);
                let offset = self.exact(Op::Mul, position, &step);
                let position = self.exact(Op::Add, &first, &offset);
                self.get_item(&parts[0], &position.into())
            }
            Sym::Record(Compound::Zip, parts) => Ok(Sym::Record(
                Compound::Tuple,
                parts.iter().map(|part| self.nth(part, position)).collect::<Staged<_>>()?,
            )),
            _ => self.get_item(sym, &position.clone().into()),
        }
    }

    pub fn range_item(&mut self, start: &Int<'b>, stop: &Int<'b>, step: &Int<'b>, position: &Int<'b>) -> Int<'b> {
        // An item fits in 64 bits, though its distance from the start may not. The wrapped result is right all the same.
        let item = if step.constant() == Some(-1) {
            self.exact(Op::Sub, start, position)
        } else {
            let offset = self.exact(Op::Mul, position, step);
            self.exact(Op::Add, &offset, start)
        };
        let (least, most) = self.bounds(step);
        let facts = &mut self.state.facts;
        if least >= 0 {
            facts.order(start, 0, &item);
            facts.order(&item, 1, stop);
        } else if most <= 0 {
            facts.order(&item, 0, start);
            facts.order(stop, 1, &item);
        }
        Int { bounds: facts.bounds(&item), ..item }
    }

    /// `is_unrolled` asks for a copy of the body for each item, if there are few enough. `name` is that of the target.
    pub fn iterate(
        &mut self,
        iterable: &Sym<'b>,
        live: Live,
        (name, is_unrolled): (&str, bool),
        iteration: &mut Iteration<'_, 'a, 'b>,
    ) -> Staged<()> {
        if let Sym::Either(..) = iterable {
            unsupported!(self, "iterating a value whose type varies has no compiled form");
        }
        let (key, mut length) = (self.key(), self.length(iterable)?);
        if is_unrolled {
            length = self.settled(&[length]).remove(0);
        }
        let few =
            length.constant().filter(|&count| count <= if is_unrolled { MOST_COPIES } else { MOST_ITEMS as i128 });
        let is_unrolled = |&count: &i128| {
            is_unrolled
                || count <= 1
                || holds_tuple(iterable)
                || self.frame.code.is_library
                || self.inferred.unrolled.contains(&key)
        };
        if let Some(count) = few.filter(is_unrolled) {
            return (0..count).try_for_each(|i| {
                let position = self.int(i);
                self.as_copy((key, i), |this| iteration(this, &position, &|this| this.nth(iterable, &position)))
            });
        }
        let axis = match iterable {
            Sym::Record(Compound::Range { is_parallel: true }, parts) => Some(range_parts(parts))
                .filter(|parts| parts.iter().all(|part| part.formula.is_invariant))
                .map(|[start, _, step, _]| Axis { name: name.into(), start: start.formula, step: step.formula }),
            _ => None,
        };
        self.control.short_loops.extend(few.map(|count| (key, CounterId(self.control.counters + 1), count)));
        let result = self.count(&length, live, self.role(), axis, &mut |this, position| {
            iteration(this, position, &|this| this.nth(iterable, position))
        });
        self.control.short_loops.retain(|(open, ..)| *open != key);
        result.map(drop)
    }

    /// That of a loop in the running frame's code.
    pub fn role(&self) -> Role {
        if self.frame.and_callers().any(|frame| library::is_array_form(&frame.code)) {
            Role::Form
        } else {
            Role::Written
        }
    }

    /// Specialises a loop over the positions below `length`, and says whether an iteration can reach its end.
    pub fn count(
        &mut self,
        length: &Int<'b>,
        live: Live,
        role: Role,
        axis: Option<Axis>,
        iteration: &mut dyn FnMut(&mut Self, &Int<'b>) -> Staged<()>,
    ) -> Staged<bool> {
        self.control.counters += 1;
        let (id, most) = (CounterId(self.control.counters), self.bounds(length).1.clamp(0, INT64.1));
        let (value, mut repeats) = (self.b.opaque(self.register_for((0, most))), false);
        let counter = Counter { id, position: value.id(), count: length.formula.clone(), test: None, axis };
        self.rejoin(live.clone(), |this, ended| {
            let mut test = None;
            repeats = this.repeat(&live, role, Some(counter), most, &mut |this| {
                // The formula holds only once the test has passed.
                let position = Int::between(value, (0, most.max(1)));
                let is_over = this.compare_ints(CompareOp::Ge, &position, length);
                this.jump_if(&is_over, ended, Sym::NONE)?;
                let formula = Formula::position(id, &length.formula);
                test = Some(Test { limit: length.val.id(), is_over: is_over.val.id() });
                iteration(this, &Int { bounds: this.bounds(&position), formula, ..position })
            })?;
            this.nest.set_test(test);
            Err(Stop::Unreachable)
        })?;
        Ok(repeats)
    }

    /// Infers that the short loops whose counters an index depends on must be unrolled.
    pub fn unroll_for(&mut self, index: &Int<'b>) {
        let mut copies = 1;
        for &(key, _, count) in
            self.control.short_loops.iter().rev().filter(|(_, id, _)| index.formula.follows(&|own| own == *id))
        {
            copies *= count;
            self.is_stale |= copies <= MOST_COPIES && self.inferred.unrolled.insert(key);
        }
    }

    /// The same for the innermost loop, in which a list changes its length.
    pub fn unroll_innermost(&mut self) {
        if let Some(&(key, ..)) = self.control.short_loops.last() {
            self.is_stale |= self.inferred.unrolled.insert(key);
        }
    }

    /// The items of something whose length is known now.
    pub fn fixed_items(&mut self, sym: &Sym<'b>) -> Staged<Vec<Sym<'b>>> {
        let sym = &self.iterable(sym)?;
        if let Sym::Generator(generator) = sym {
            return self.spend(sym).and_then(|()| self.collected(generator));
        }
        self.spend(sym)?;
        let sym = self.stored(sym.clone())?;
        let length = self.length(&sym)?;
        match self.settled(&[length])[0].constant() {
            Some(count @ ..=MOST_COPIES) => (0..count).map(|i| self.nth(&sym, &self.int(i))).collect(),
            _ => unsupported!(self, "the number of items must be small, and known when the loop is compiled"),
        }
    }
}

fn holds_tuple(sym: &Sym<'_>) -> bool {
    match sym {
        Sym::Record(Compound::Zip | Compound::Enumerate | Compound::Reversed, parts) => parts.iter().any(holds_tuple),
        _ => matches!(sym, Sym::Record(Compound::Tuple | Compound::List, _) | Sym::Outer(_)),
    }
}
