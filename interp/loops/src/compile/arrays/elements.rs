//! Reads and writes one element, in memory or in registers.

use frit_gpu::element::{Elements, Num};
use frit_gpu::kernel::{Pointer, Sharing};

use crate::compile::symbols::{Number, Owner, View};
use crate::compile::{Compiler, Step, hash};
use crate::dependence::Action;

impl<'b> Compiler<'_, 'b> {
    pub(super) fn memory(&self, view: &View<'b>) -> Option<Elements<'b>> {
        let is_constant = |&owner| matches!(self.buffer_of(owner), Owner::Input(buffer) if !self.lessons.written.contains_key(&buffer));
        let sharing = if view.owners.iter().all(is_constant) { Sharing::ReadOnly } else { Sharing::Plain };
        let dtype = view.element.dtype;
        view.base.map(|base| Elements { dtype, pointer: Pointer::global(base, dtype.format(), sharing) })
    }

    /// Reads a view that has no axes.
    pub fn load(&mut self, view: &View<'b>) -> Step<Number<'b>> {
        self.note_access(view, Action::Read);
        Ok(self.load_unnoted(view))
    }

    pub(super) fn load_unnoted(&mut self, view: &View<'b>) -> Number<'b> {
        let num = match self.memory(view) {
            Some(memory) => self.or_zero(view, memory.load(view.offset)),
            None => {
                let registers = self.scratch.registers_of(view);
                let read = |i: usize| Num::from_parts(view.element.dtype, |part| registers[i][part].get());
                match view.offset.constant() {
                    Some(known) => read((known.bits as usize).min(registers.len() - 1)),
                    None => {
                        (1..registers.len()).fold(read(0), |found, i| Num::select(view.offset.eq(i), read(i), found))
                    }
                }
            }
        };
        Number::new(num, view.element.weak)
    }

    /// Writes a view that has no axes, as the program's own assignment.
    pub(super) fn store(&mut self, view: &View<'b>, value: &Number<'b>) -> Step<()> {
        let num = self.as_item_of(view, value)?;
        self.begin_write(view)?;
        let constant = num.parts().map(|part| part.constant().map(|known| known.bits)).collect::<Option<Vec<_>>>();
        let facts = self.state.facts.clone();
        // `a[k] = min(a[k], x)` is as likely as an assignment under a condition to change nothing.
        if self.extremes.contains(&value.register()) {
            self.state.facts.assume_unknown();
        }
        self.note_access(view, Action::Write(constant.map(|bits| hash(&bits))));
        self.state.facts = facts;
        self.store_unnoted(view, num);
        Ok(())
    }

    pub(super) fn as_item_of(&mut self, view: &View<'b>, value: &Number<'b>) -> Step<Num<'b>> {
        if view.is_table {
            return self.as_list_item(view, value).map(|item| item.num());
        }
        Ok(self.as_element(value, view.element.dtype)?.num())
    }

    pub fn store_unnoted(&mut self, view: &View<'b>, num: Num<'b>) {
        if let Some(memory) = self.memory(view) {
            self.log_write(memory.offset(view.offset));
            self.zero_up_to(view, memory);
            return memory.store(view.offset, num);
        }
        for (i, parts) in self.scratch.registers_of(view).iter().enumerate() {
            let is_here = view.offset.eq(i);
            if is_here.constant().is_none_or(|known| known.bits != 0) {
                parts
                    .iter()
                    .zip(num.parts())
                    .for_each(|(register, part)| register.set(is_here.select(part, register.get())));
            }
        }
    }
}
