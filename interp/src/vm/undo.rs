//! After a late error, gives variables, lists and dicts the values that they had at the operation which failed.
//!
//! While a check on array data is waiting, each change goes into the runtime's journal, or else waits for the check.
//! A frame's own variables are left out unless it has a handler, since otherwise an error ends it.
//! Invariant: with no check waiting, a change costs one test and keeps nothing.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use frit_gpu::Array;

use super::frame::Register;
use crate::code::Reg;
use crate::{Dict, Interpreter, List, Operand, Result, Value, Variable};

/// The arrays in a longer sequence are not looked for. They are then kept as if a variable still held them.
const SEARCHED_ITEMS: usize = 64;

/// A place, and what it held before a change. It does not keep a container alive.
struct Change {
    place: Changed,
    before: Option<Value>,
}

enum Changed {
    Global(u32),
    /// A position among all the registers.
    Local(usize),
    Captured(Weak<RefCell<Option<Value>>>),
    ListItem(Weak<List>, Value),
    /// Items were added to a list of this length.
    ListEnd(Weak<List>, usize),
    DictItem(Weak<Dict>, Value),
}

impl Interpreter {
    /// Whether a change that the running code makes now may have to be taken back.
    #[inline(always)]
    pub(super) fn is_provisional(&self) -> bool {
        self.runtime.waiting_check().is_some() && self.runs_for_user()
    }

    /// Whether the running code is the program's, or that of one of Python's modules, which acts as the program's does.
    #[inline]
    pub(crate) fn runs_for_user(&self) -> bool {
        self.running.as_ref().is_none_or(|code| code.is_undone)
    }

    /// Sets or unbinds a global while changes are provisional.
    #[cold]
    pub(super) fn change_global(&mut self, slot: u32, value: Option<Value>) {
        let before = std::mem::replace(self.globals.value_mut(slot), value);
        let check = self.runtime.waiting_check();
        if std::mem::replace(self.globals.recorded_for(slot), check) != check {
            self.record(Changed::Global(slot), before);
        }
    }

    /// The same for a variable of the running frame.
    #[cold]
    pub(super) fn change_local(&mut self, register: Reg, value: Option<Value>) {
        let before = std::mem::replace(self.register_mut(register), value.map_or(Register::Empty, Register::Own));
        if self.running.as_ref().is_some_and(|code| !code.handlers.is_empty()) {
            let before = if let Register::Own(value) = before { Some(value) } else { None };
            self.record(Changed::Local(self.base + register as usize), before);
        }
    }

    /// The same for a variable that a closure shares.
    #[cold]
    pub(super) fn change_captured(&self, variable: &Variable, value: Option<Value>) {
        self.record(Changed::Captured(Rc::downgrade(variable)), variable.replace(value));
    }

    /// `container[index] = value` while changes are provisional, for anything but an array.
    #[cold]
    pub(super) fn change_item(&mut self, container: &Value, index: &Value, value: Operand) -> Result<()> {
        let (place, before) = match (container, index) {
            (Value::List(list), Value::Int(_)) => {
                (Changed::ListItem(Rc::downgrade(list), index.clone()), self.get_item(container, index).ok())
            }
            (Value::Dict(dict), _) => {
                let before = self.contains(container, index)?.then(|| self.get_item(container, index)).transpose()?;
                (Changed::DictItem(Rc::downgrade(dict), index.clone()), before)
            }
            _ => return self.before_change().and_then(|()| self.set_item(container, index, value)),
        };
        self.set_item(container, index, value)?;
        self.record(place, before);
        Ok(())
    }

    /// Comes before items are added at the end of a list.
    #[inline]
    pub fn before_append(&self, list: &Value) {
        if let (true, Value::List(list)) = (self.is_provisional(), list) {
            self.record(Changed::ListEnd(Rc::downgrade(list), list.borrow().len()), None);
        }
    }

    /// Comes before a change that cannot be taken back, and raises any error that should have stopped it.
    #[inline]
    pub fn before_change(&mut self) -> Result<()> {
        if self.is_provisional() { self.settle() } else { Ok(()) }
    }

    /// Comes wherever an error stops, before anything else runs.
    pub(super) fn undo_changes_after_failure(&mut self) {
        for change in self.runtime.take_changes_to_undo() {
            let Change { place, before } = *change.downcast().expect("only this module records changes");
            match place {
                Changed::Global(slot) => *self.globals.value_mut(slot) = before,
                // A handler's range starts with nothing in the journal, so a frame that has ended lay above its own.
                Changed::Local(at) if at < self.registers.len() => {
                    self.registers[at] = before.map_or(Register::Empty, Register::Own)
                }
                Changed::Local(_) => {}
                Changed::Captured(variable) => _ = variable.upgrade().map(|variable| variable.replace(before)),
                Changed::ListEnd(list, length) => _ = list.upgrade().map(|list| list.borrow_mut().truncate(length)),
                Changed::ListItem(list, index) => self.restore_item(list.upgrade().map(Value::List), &index, before),
                Changed::DictItem(dict, key) => self.restore_item(dict.upgrade().map(Value::Dict), &key, before),
            }
        }
    }

    fn restore_item(&mut self, container: Option<Value>, index: &Value, before: Option<Value>) {
        let Some(container) = container else { return };
        // The index was good when the change was made, and the error that is on its way is the one to report.
        _ = match before {
            Some(item) => self.set_item(&container, index, item),
            None => self.delete_item(&container, index),
        };
    }

    fn record(&self, place: Changed, before: Option<Value>) {
        let arrays = |change: &Change, visit: &mut dyn FnMut(&Array)| match &change.before {
            Some(Value::Tuple(items)) if Rc::strong_count(items) == 1 => visit_arrays(items, visit),
            Some(Value::List(items)) if Rc::strong_count(items) == 1 => visit_arrays(&items.borrow(), visit),
            other => visit_arrays(other.as_slice(), visit),
        };
        self.runtime.record_change(Change { place, before }, arrays);
    }
}

fn visit_arrays(items: &[Value], visit: &mut dyn FnMut(&Array)) {
    for item in items.iter().take(SEARCHED_ITEMS) {
        if let Value::Array(array) | Value::LazyScalar(array) = item {
            visit(array);
        }
    }
}
