//! Runs the instructions that read and write attributes.
//! Invariant: a method that is called at once is never bound; its receiver waits in the register after it.

use super::call::not_a_method;
use super::frame::Register;
use super::operands::Cursor;
use crate::code::{AttributeName, Operand, Place, Reg};
use crate::registry::{Binding, Member};
use crate::value::Moving;
use crate::{CallArgs, Interpreter, Result, Value};

impl Interpreter {
    #[inline(never)]
    pub(super) fn run_get_attribute(
        &mut self,
        at: Cursor<'_>,
        dst: Place,
        object: Operand,
        name: &AttributeName,
    ) -> Result<()> {
        let value = match self.peek(at, object).and_then(|held| self.known_member(held, name)) {
            Some((value, Binding::Static)) => {
                self.spend(object);
                value
            }
            Some((member, binding)) => self.bind_known(at, object, member.into_value(), binding)?,
            None => {
                let object = self.value(at, object)?;
                self.blame(at.span());
                Moving::new(self.cached_member(&object, name)?.bound_to(&object))
            }
        };
        self.put(dst, value);
        Ok(())
    }

    /// Calls a property, or binds a method.
    #[inline(always)]
    fn bind_known(&mut self, at: Cursor<'_>, object: Operand, member: Value, binding: Binding) -> Result<Moving> {
        if !matches!(binding, Binding::Property) {
            return Ok(Moving::new(Value::method(self.value(at, object)?, member)));
        }
        let mut args = CallArgs::default();
        args.push(self.fetch(at, object)?);
        self.blame(at.span());
        Moving::of(match &member {
            Value::Native(native) => native.call(self, &mut args),
            _ => self.call_with(&member, &mut args),
        })
    }

    #[inline(never)]
    pub(super) fn run_get_method(
        &mut self,
        at: Cursor<'_>,
        dst: Reg,
        object: Operand,
        name: &AttributeName,
    ) -> Result<()> {
        let held = self.peek(at, object);
        let is_module = matches!(held, Some(Value::Module(_)));
        match held.and_then(|held| self.known_member(held, name)) {
            Some((callee, Binding::Method)) => {
                // An operand that can be seen cannot fail.
                self.fetch(at, object)?.put(self.register_mut(dst + 1).own());
                callee.put(self.register_mut(dst).own());
            }
            Some((callee, _)) if is_module => {
                self.spend(object);
                self.register_mut(dst + 1).clear();
                callee.put(self.register_mut(dst).own());
            }
            other => {
                drop(other.map(|(member, _)| member.into_value()));
                return self.find_method(at, dst, object, name);
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn find_method(&mut self, at: Cursor<'_>, dst: Reg, object: Operand, name: &AttributeName) -> Result<()> {
        let object = self.value(at, object)?;
        self.blame(at.span());
        let (callee, receiver) = match self.cached_member(&object, name)? {
            Member::Plain(callee) if !callee.is_callable() && !matches!(object, Value::Module(_)) => {
                return Err(not_a_method(at, dst, &callee, &name.text));
            }
            Member::Plain(callee) => (callee, Register::Empty),
            Member::Method(callee) => (callee, Register::Own(object)),
        };
        *self.register_mut(dst) = Register::Own(callee);
        *self.register_mut(dst + 1) = receiver;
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
        if let Some((held, Value::Instance(instance))) = self.peek_both(at, value, object)
            && let Some(storage) = self.routed_storage(instance, name).filter(|_| !self.is_provisional())
        {
            storage.copy_in(&name.name, held)?;
            self.spend(value);
            self.spend(object);
            return Ok(());
        }
        self.blame(at.span());
        let (value, object) = (self.value(at, value)?, self.value(at, object)?);
        if !object.is_numpy() {
            self.before_change()?;
        }
        if let Value::Instance(instance) = &object {
            self.route(instance.class(), name)?;
        }
        self.set_attribute(&object, &name.text, value)
    }
}
