//! Reads and writes one element, in memory or in registers.

use std::rc::Rc;

use frit_gpu::element::Num;
use frit_gpu::kernel::{Val, Value};

use crate::formula::{INT32, INT64};
use crate::nest::{Access, Node, Parts};
use crate::specialise::symbols::{Int, Number, Owner, Sym, View};
use crate::specialise::{Specialiser, Staged, unsupported};

/// How many loads are remembered, so that reading an element again gives the same number, with what is known of it.
const REMEMBERED_LOADS: usize = 16;

#[derive(Clone)]
pub struct Loaded<'b> {
    place: [Value; 2],
    owners: Rc<[Owner]>,
    number: Number<'b>,
    /// The count of writes before it.
    writes: u32,
}

pub fn parts_of(num: Num<'_>) -> Parts {
    num.parts().map(Val::id).collect()
}

impl<'b> Specialiser<'_, 'b> {
    pub fn buffer_of(&self, owner: Owner) -> Owner {
        owner.input().map_or(owner, |input| Owner::Input(self.array_pattern(input).buffer))
    }

    /// For a view in memory that has no axes.
    pub fn access(&mut self, view: &View<'b>, base: Val<'b>) -> Box<Access> {
        self.memory.accesses += 1;
        let is_shared = !self.is_parallel() || view.owners.iter().any(|owner| owner.input().is_some());
        Box::new(Access {
            id: self.memory.accesses,
            dtype: view.element.dtype,
            base: base.id(),
            offset: view.offset.id(),
            owners: view.owners.clone(),
            indices: view.placement.as_ref().map(|placement| placement.corner.clone()),
            conditions: self.state.facts.conditions.iter().filter(|_| is_shared).cloned().collect(),
            span: self.users_span(),
        })
    }

    /// The loads on this path whose elements have not been written since.
    fn fresh_loads(&self) -> impl Iterator<Item = &Loaded<'b>> {
        self.state.loads.iter().filter(|loaded| {
            loaded.writes >= self.memory.last_barrier && !self.are_written_since(&loaded.owners, loaded.writes)
        })
    }

    pub(super) fn remembered(&self, view: &View<'b>) -> Option<Number<'b>> {
        let place = [view.base?.id(), view.offset.id()];
        self.fresh_loads()
            .find(|loaded| loaded.place == place && loaded.number.ty() == view.element)
            .map(|loaded| loaded.number.clone())
    }

    /// Whether this number has just been read from an array from outside.
    pub fn is_loaded(&self, number: &Number<'b>) -> bool {
        self.fresh_loads().any(|loaded| loaded.number.is(number) && loaded.owners[0].input().is_some())
    }

    /// Reads a view that has no axes.
    pub fn load(&mut self, view: &View<'b>) -> Staged<Number<'b>> {
        let dtype = view.element.dtype;
        if view.owners.is_empty() {
            let most = if self.inferred.is_wide { INT64.1 } else { INT32.1 };
            return Ok(Number::Int(view.element, Int::between(view.offset, (0, most))));
        }
        let Some(base) = view.base else {
            let registers = self.memory.registers[&view.owners[0]].clone();
            let read = |i: usize| Num::from_parts(dtype, |part| registers[i][part].get());
            let num = match view.offset.constant() {
                Some(known) => read((known.bits as usize).min(registers.len() - 1)),
                None => (1..registers.len()).fold(read(0), |found, i| Num::select(view.offset.eq(i), read(i), found)),
            };
            return Ok(Number::new(num, view.element.weak));
        };
        if let Some(number) = self.remembered(view) {
            return Ok(number);
        }
        let (access, num) = (self.access(view, base), Num::from_parts(dtype, |_| self.b.opaque(dtype.register())));
        self.nest.push(Node::Load(access, parts_of(num)));
        let (number, loads) = (Number::new(num, view.element.weak), Rc::make_mut(&mut self.state.loads));
        let place = [base.id(), view.offset.id()];
        loads.truncate(REMEMBERED_LOADS);
        loads.insert(
            0,
            Loaded { place, owners: view.owners.clone(), number: number.clone(), writes: self.memory.writes },
        );
        Ok(number)
    }

    /// Writes a view that has no axes, as the program's own assignment.
    pub(super) fn store(&mut self, view: &View<'b>, value: Num<'b>) -> Staged<()> {
        self.begin_write(view)?;
        self.initialise(view, value);
        Ok(())
    }

    /// Gives an element of a new array its first value.
    pub fn initialise(&mut self, view: &View<'b>, num: Num<'b>) {
        if let Some(base) = view.base {
            let access = self.access(view, base);
            if self.state.loads.iter().any(|loaded| loaded.owners.iter().any(|owner| view.owners.contains(owner))) {
                Rc::make_mut(&mut self.state.loads)
                    .retain(|loaded| !loaded.owners.iter().any(|owner| view.owners.contains(owner)));
            }
            return self.nest.push(Node::Store(access, parts_of(num)));
        }
        for (i, parts) in self.memory.registers[&view.owners[0]].iter().enumerate() {
            let is_here = view.offset.eq(i);
            for (register, part) in parts.iter().zip(num.parts()) {
                match is_here.constant() {
                    Some(known) if known.bits == 0 => {}
                    Some(_) => register.set(part),
                    None => register.set(is_here.select(part, register.get())),
                }
            }
        }
    }

    pub fn begin_write(&mut self, view: &View<'b>) -> Staged<()> {
        if view.is_read_only {
            unsupported!(self, "it writes to something that is read-only");
        }
        self.memory.writes += 1;
        for &owner in view.owners.iter() {
            self.memory.last_writes.insert(self.buffer_of(owner), self.memory.writes);
            match owner.input().map(|input| self.array_pattern(input)) {
                Some(pattern) if !pattern.is_writable => unsupported!(self, "it writes to something that is read-only"),
                Some(pattern) if pattern.may_overlap && self.is_parallel() => {
                    unsupported!(self, "it writes to a view whose elements overlap")
                }
                _ => {}
            }
        }
        Ok(())
    }

    pub fn is_written_since(&self, sym: &Sym<'b>, writes: u32) -> bool {
        self.memory.last_barrier > writes || self.is_written_here_since(sym, writes)
    }

    /// The same, leaving out what other threads may have written.
    pub fn is_written_here_since(&self, sym: &Sym<'b>, writes: u32) -> bool {
        self.memory.writes > writes && self.are_written_since(&sym.owners(), writes)
    }

    fn are_written_since(&self, owners: &[Owner], writes: u32) -> bool {
        owners
            .iter()
            .any(|&owner| self.memory.last_writes.get(&self.buffer_of(owner)).is_some_and(|&last| last > writes))
    }
}
