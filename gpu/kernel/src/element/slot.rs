//! A variable that holds an element.

use super::Num;
use crate::DType;
use crate::ir::{Builder, Type, Variable};

pub struct Slot<'b> {
    dtype: DType,
    parts: Vec<Variable<'b>>,
}

impl<'b> Slot<'b> {
    pub fn new(initial: Num<'b>) -> Slot<'b> {
        Slot { dtype: initial.dtype, parts: initial.parts().map(|part| part.builder().variable(part)).collect() }
    }

    /// It must be set before it is read.
    pub fn unset(b: &'b Builder, dtype: DType, lanes: u8) -> Slot<'b> {
        Slot {
            dtype,
            parts: (0..dtype.parts()).map(|_| b.unset_variable(Type { ty: dtype.register(), lanes })).collect(),
        }
    }

    pub fn wide(initial: Num<'b>, lanes: u8) -> Slot<'b> {
        Slot::new(initial.map(|part| part.widen(lanes)))
    }

    pub fn zero(b: &'b Builder, dtype: DType) -> Slot<'b> {
        Slot::new(Num::zero(b, dtype))
    }

    pub fn get(&self) -> Num<'b> {
        Num::from_parts(self.dtype, |part| self.parts[part].get())
    }

    pub fn set(&self, value: Num<'b>) {
        self.parts.iter().zip(value.parts()).for_each(|(variable, part)| variable.set(part));
    }
}
