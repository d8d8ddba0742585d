//! Runs the instructions that read and write attributes.
//! Invariant: a method that is called at once is never bound; its receiver waits in the register after it.

use super::call::not_a_method;
use super::frame::Register;
use super::operands::Cursor;
use crate::code::{AttributeName, Operand, Place, Reg};
use crate::registry::{Binding, Member};
use crate::value::Moving;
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
        if let Some(Value::Instance(instance)) = self.peek(at, object)
            && let Some(field) = self.routed_storage(instance, name).and_then(|fields| fields.get_named(&name.name))
        {
            self.spend(object);
            self.put(dst, field);
            return Ok(());
        }
        self.get_other_attribute(at, dst, object, name)
    }

    #[inline(never)]
    fn get_other_attribute(&mut self, at: Cursor<'_>, dst: Place, object: Operand, name: &AttributeName) -> Result<()> {
        let value = match self.peek(at, object).and_then(|held| self.known_member(held, name)) {
            Some((value, Binding::Static)) => {
                self.spend(object);
                value
            }
            Some((member, binding)) => self.bind_known(at, object, member.into_value(), binding)?,
            None => {
                let object = self.value(at, object)?;
                self.blame(at.span());
                match object.as_instance().and_then(|instance| self.routed_getter(instance, name)) {
                    Some(Value::Function(getter)) if getter.takes_exactly(1) && !getter.code.is_library => {
                        self.call_with_one(&getter, Moving::new(object))?
                    }
                    _ => Moving::new(self.cached_member(&object, name)?.bound_to(&object)),
                }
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
        let object = [self.value(at, object)?];
        self.blame(at.span());
        match &member {
            Value::Native(native) => {
                match native.parameters_for(&object).filter(|function| function.takes_exactly(1)) {
                    Some(function) => native.run(self, function, &object),
                    None => Moving::of(native.call(self, &mut object.into())),
                }
            }
            _ => Moving::of(self.call(&member, object)),
        }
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
                let receiver = self.fetch(at, object)?;
                self.register_mut(dst + 1).set(receiver);
                self.register_mut(dst).set(callee);
            }
            Some((callee, _)) if is_module => {
                self.spend(object);
                self.register_mut(dst + 1).clear();
                self.register_mut(dst).set(callee);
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
        self.set_other_attribute(at, value, object, name)
    }

    #[inline(never)]
    fn set_other_attribute(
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
        if let Value::Instance(instance) = &object {
            self.route(instance.class(), name)?;
        }
        self.set_attribute(&object, &name.text, value)
    }
}
