//! Runs the instructions that read and write attributes.
//! Invariant: a method that is called at once is never bound; its receiver waits in the register after it.

use super::call::not_a_method;
use super::operands::Cursor;
use crate::code::{AttributeName, Operand, Place, Reg};
use crate::registry::Member;
use crate::{Interpreter, Result, Value};

impl Interpreter {
    #[inline(never)]
    pub(super) fn run_get_attribute(
        &mut self,
        at: Cursor<'_>,
        dst: Place,
        object: Operand,
        name: &AttributeName,
    ) -> Result<()> {
        self.blame(at.span());
        if let Some(Value::Instance(instance)) = self.peek(at, object)
            && let Some(value) = self.routed_field(instance, name)
        {
            self.spend(object);
            self.write(dst, value);
            return Ok(());
        }
        let object = self.value(at, object)?;
        let value = self.cached_member(&object, name)?.bound_to(&object);
        self.write(dst, value);
        Ok(())
    }

    #[inline(never)]
    pub(super) fn run_get_method(
        &mut self,
        at: Cursor<'_>,
        dst: Reg,
        object: Operand,
        name: &AttributeName,
    ) -> Result<()> {
        let object = self.value(at, object)?;
        self.blame(at.span());
        match self.cached_member(&object, name)? {
            Member::Plain(callee) if !callee.is_callable() && !matches!(object, Value::Module(_)) => {
                return Err(not_a_method(at, dst, &callee, &name.text));
            }
            Member::Plain(callee) => {
                self.register_mut(dst).set(callee);
                self.register_mut(dst + 1).clear();
            }
            Member::Method(callee) => {
                self.register_mut(dst).set(callee);
                self.register_mut(dst + 1).set(object);
            }
        }
        Ok(())
    }

    #[inline(never)]
    pub(super) fn run_set_attribute(
        &mut self,
        at: Cursor<'_>,
        value: Operand,
        object: Operand,
        name: &AttributeName,
    ) -> Result<()> {
        self.blame(at.span());
        let (value, object) = (self.value(at, value)?, self.value(at, object)?);
        if !object.is_numpy() {
            self.before_change()?;
        }
        match &object {
            Value::Instance(instance) => self.set_routed(instance, name, value),
            _ => self.set_attribute(&object, &name.text, value),
        }
    }
}
