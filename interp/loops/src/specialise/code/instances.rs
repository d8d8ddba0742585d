//! Attributes of the objects that a program can change: instances, and its own classes and modules.
//!
//! Invariant: whatever is read from one is an input, so a nest is not used once that has changed its pattern.

use std::rc::Rc;

use frit_interp::MemberKind;

use crate::inputs::Path;
use crate::recipe::Compound;
use crate::specialise::symbols::Sym;
use crate::specialise::{Specialiser, Staged, unsupported};

impl<'b> Specialiser<'_, 'b> {
    pub(super) fn instance_attribute(&mut self, input: usize, name: &Rc<str>) -> Staged<Sym<'b>> {
        let (instance, class) = (Sym::Outer(input), self.interp.class_of(&self.bound.values[input]));
        let kind = self.interp.class_member(&class, name)?.map(|member| member.kind);
        if class.defines("__getattribute__") || kind == Some(MemberKind::Descriptor) {
            unsupported!(self, "a class that computes its attributes has no compiled form");
        }
        if kind != Some(MemberKind::Property) {
            match self.input(Path::Field(input, name.clone()))? {
                Sym::Unbound => {}
                field => return Ok(field),
            }
        }
        let Some(kind) = kind.filter(|&kind| kind != MemberKind::Slot) else {
            unsupported!(self, "a {} has no attribute '{name}' of its own", class.name);
        };
        let member = self.present(Path::Member(input, name.clone(), kind))?;
        match kind {
            MemberKind::Property => self.call(&member, vec![instance].into()),
            MemberKind::Method => Ok(Sym::record(Compound::Bound, [member, instance])),
            MemberKind::ClassMethod => {
                Ok(Sym::record(Compound::Bound, [member, Sym::Known(frit_interp::Value::Class(class))]))
            }
            _ => Ok(member),
        }
    }
}
