//! Instances: making one, and reading and assigning its attributes. One that the loop makes is a record of its fields,
//! and changes as a list does. A number in one from outside is a table of one item, once the loop assigns it.
//!
//! Invariant: whatever is read from a class or from an instance outside is an input, and so is the lack of a member. A
//! nest is not used once that has changed its pattern.

use std::rc::Rc;

use frit_interp::{Class, Instance, MemberKind, TupleField, Value};

use super::Args;
use crate::inputs::{MemberPath, Path, Pattern};
use crate::recipe::{Compound, Fields};
use crate::specialise::symbols::{Cell, Sym};
use crate::specialise::{Specialiser, Staged, unsupported};

pub(super) struct Member<'b> {
    pub kind: MemberKind,
    pub function: Sym<'b>,
}

impl<'b> Specialiser<'_, 'b> {
    /// `None` unless this is an instance.
    pub fn class_of(&self, sym: &Sym<'b>) -> Option<Rc<Class>> {
        match sym {
            &Sym::Outer(input) if let Pattern::Instance(class) = &self.inferred.inputs[input].pattern => {
                Some(class.clone())
            }
            Sym::Record(Compound::Instance(fields), _) => Some(fields.class.clone()),
            _ => None,
        }
    }

    pub(super) fn member(
        &mut self,
        class: &Rc<Class>,
        after: Option<&Rc<Class>>,
        name: &str,
    ) -> Staged<Option<Member<'b>>> {
        let mut path = MemberPath { class: class.clone(), after: after.cloned(), name: name.into(), kind: None };
        path.kind = path.find(self.interp)?.map(|member| member.kind);
        let (kind, function) = (path.kind, self.input(Path::Member(path))?);
        Ok(kind.map(|kind| Member { kind, function }))
    }

    /// A member that a `class` statement defined.
    pub(super) fn defined(&mut self, class: &Rc<Class>, name: &str) -> Staged<Option<Member<'b>>> {
        Ok(self.member(class, None, name)?.filter(|_| class.defines(name)))
    }

    pub(super) fn bound_member(
        &mut self,
        member: Member<'b>,
        instance: &Sym<'b>,
        class: &Rc<Class>,
    ) -> Staged<Sym<'b>> {
        let is_class = matches!(instance, Sym::Known(_));
        match member.kind {
            MemberKind::Property if !is_class => self.call(&member.function, vec![instance.clone()].into()),
            MemberKind::Method if !is_class => Ok(Sym::record(Compound::Bound, [member.function, instance.clone()])),
            MemberKind::ClassMethod => {
                Ok(Sym::record(Compound::Bound, [member.function, Sym::Known(class.clone().into())]))
            }
            MemberKind::Method | MemberKind::StaticMethod | MemberKind::Plain => Ok(member.function),
            _ => unsupported!(self, "a class that computes its attributes has no compiled form"),
        }
    }

    pub(super) fn instance_attribute(
        &mut self,
        instance: &Sym<'b>,
        class: &Rc<Class>,
        name: &Rc<str>,
    ) -> Staged<Sym<'b>> {
        let member = self.member(class, None, name)?;
        let kind = member.as_ref().map(|member| member.kind);
        if self.defined(class, "__getattribute__")?.is_some() || kind == Some(MemberKind::Descriptor) {
            unsupported!(self, "a class that computes its attributes has no compiled form");
        }
        if kind != Some(MemberKind::Property)
            && let Some(field) = self.field(instance, name)?
        {
            return Ok(field);
        }
        match member.filter(|member| member.kind != MemberKind::Slot) {
            Some(member) => self.bound_member(member, instance, class),
            None if &**name == "__class__" => Ok(Sym::Known(class.clone().into())),
            None => unsupported!(self, "a {} has no attribute '{name}' of its own", class.name),
        }
    }

    fn field(&mut self, instance: &Sym<'b>, name: &Rc<str>) -> Staged<Option<Sym<'b>>> {
        match *instance {
            Sym::Record(Compound::Instance(ref fields), ref items) => {
                let item = fields.class.defined(name).and_then(|member| Some(member.downcast::<TupleField>()?.0));
                Ok(match item {
                    Some(position) => items[0].items().and_then(|payload| payload.get(position)).cloned(),
                    None => fields.names.iter().position(|own| own == name).map(|position| items[1 + position].clone()),
                })
            }
            Sym::Outer(input) => match self.input(Path::Field(input, name.clone()))? {
                Sym::Unbound => Ok(None),
                Sym::Number(_) if self.inferred.assigned_fields.contains(name) => {
                    let table = self.present(Path::Boxed(input, name.clone()))?;
                    self.get_item(&table, &self.int(0).into()).map(Some)
                }
                field => Ok(Some(field)),
            },
            _ => Ok(None),
        }
    }

    /// `super(after, receiver).name`
    pub(super) fn inherited(&mut self, after: &Sym<'b>, receiver: &Sym<'b>, name: &str) -> Staged<Sym<'b>> {
        let known = |sym: &Sym<'b>| if let Sym::Known(Value::Class(class)) = sym { Some(class.clone()) } else { None };
        let classes = known(after).zip(known(receiver).or_else(|| self.class_of(receiver)));
        let Some((after, class)) = classes.filter(|(after, class)| class.derives_from(after)) else {
            return Err(self.unexpected("super() of", receiver));
        };
        match self.member(&class, Some(&after), name)? {
            Some(member) => self.bound_member(member, receiver, &class),
            None => unsupported!(self, "no base of {} has '{name}'", after.name),
        }
    }

    /// `instance.name = value`
    pub(super) fn set_attribute(&mut self, instance: &Sym<'b>, name: &Rc<str>, value: &Sym<'b>) -> Staged<()> {
        let given = vec![Sym::text(name), value.clone()];
        match self.call_special(instance, "__setattr__", given.into())? {
            Some(_) => Ok(()),
            None => self.set_by_default(instance, name, value),
        }
    }

    fn set_by_default(&mut self, instance: &Sym<'b>, name: &Rc<str>, value: &Sym<'b>) -> Staged<()> {
        let class = self.class_of(instance).ok_or_else(|| self.unexpected("assigning to an attribute of", instance))?;
        let member = self.member(&class, None, name)?;
        if member.is_some_and(|member| member.kind == MemberKind::Property) {
            let class = self.input_number(Path::Constant(class.into()))?;
            let property = self.input_number(Path::Attribute(class, name.clone()))?;
            let setter = self.present(Path::Attribute(property, "fset".into()))?;
            return self.call(&setter, vec![instance.clone(), value.clone()].into()).map(drop);
        }
        if !class.stores(name) {
            unsupported!(self, "a {} does not simply store its '{name}'", class.name);
        }
        match *instance {
            Sym::Record(Compound::Instance(ref fields), ref items) => {
                let (mut fields, mut items) = (fields.clone(), items.to_vec());
                match fields.names.iter().position(|own| own == name) {
                    Some(position) => items[1 + position] = value.clone(),
                    None => {
                        fields.names.push(name.clone());
                        items.push(value.clone());
                    }
                }
                let changed = self.record(Compound::Instance(fields), items)?;
                self.replace_everywhere(instance, &changed)
            }
            Sym::Outer(input) => match (self.input(Path::Field(input, name.clone()))?, value) {
                // That is how `self.u += x` ends.
                (Sym::Array(old), Sym::Array(new)) if Rc::ptr_eq(&old, new) => Ok(()),
                (Sym::Number(_), _) if value.numbers().is_some() => {
                    self.is_stale |= self.inferred.assigned_fields.insert(name.clone());
                    let table = self.present(Path::Boxed(input, name.clone()))?;
                    self.set_item(&table, &self.int(0).into(), value)
                }
                _ => unsupported!(
                    self,
                    "an object from outside the loop can only be given a number in place of a number"
                ),
            },
            _ => Err(self.unexpected("assigning to an attribute of", instance)),
        }
    }

    /// Calls a class.
    pub fn instantiate(&mut self, class: &Rc<Class>, args: Args<'b>) -> Staged<Sym<'b>> {
        let maker = self.defined(class, "__new__")?;
        let made = match (&maker, args.plain()) {
            (Some(maker), _) => self.call(&maker.function, args.clone().after(&Sym::Known(class.clone().into())))?,
            (None, Some([items])) if class.wrapped().is_some() => self.new_instance(class, Some(items))?,
            (None, _) => self.new_instance(class, None)?,
        };
        let has_arguments = !(args.positional.is_empty() && args.keywords.is_empty());
        self.split(&made, &mut |this, made| {
            if !this.class_of(made).is_some_and(|own| own.derives_from(class)) {
                return Ok(made.clone());
            }
            // While a cell names it, what `__init__` does to it shows.
            let cell = Cell::Local(this.key(), 0);
            this.set_cell(cell, made.clone());
            let result = this.call_special(made, "__init__", args.clone());
            let made = this.take_cell(cell).unwrap_or(Sym::Unbound);
            match result? {
                Some(result) if result.is_none() => Ok(made),
                None if maker.is_some() || class.wrapped().is_some() || !has_arguments => Ok(made),
                _ => unsupported!(this, "{}() cannot be compiled for these arguments", class.name),
            }
        })
    }

    /// Of the built-in classes that may be a base, only `tuple` is compiled.
    fn new_instance(&mut self, class: &Rc<Class>, items: Option<&Sym<'b>>) -> Staged<Sym<'b>> {
        let base = class.wrapped().and_then(|base| base.builtin_path());
        let payload = match (base, items) {
            (None, None) => Sym::NONE,
            (Some("tuple"), Some(items)) => Sym::tuple(self.fixed_items(items)?),
            _ => unsupported!(self, "making a {} has no compiled form", class.name),
        };
        if class.namespace().is_none() || class.is_exception() || Instance::holding(class.clone(), None).is_err() {
            unsupported!(self, "making a {} has no compiled form", class.name);
        }
        self.record(Compound::Instance(Fields { class: class.clone(), names: Vec::new() }), [payload])
    }

    /// The primitives that classes are built from. `None` for any other.
    pub fn call_for_class(&mut self, path: &str, args: &Args<'b>) -> Staged<Option<Sym<'b>>> {
        Ok(Some(match (path, args.plain()) {
            ("builtins.super", Some(pair @ [_, _])) => Sym::record(Compound::Super, pair.to_vec()),
            ("object.__init__", Some([_])) => Sym::NONE,
            ("object.__setattr__", Some([instance, Sym::Known(Value::Str(name)), value])) => {
                self.set_by_default(instance, &name.clone().into(), value).map(|()| Sym::NONE)?
            }
            (_, Some([Sym::Known(Value::Class(class)), items @ ..]))
                if path.ends_with(".__new__") && items.len() < 2 =>
            {
                self.new_instance(class, items.first())?
            }
            _ => return Ok(None),
        }))
    }
}
