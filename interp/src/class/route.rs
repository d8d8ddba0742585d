//! Remembers, for one attribute in the source, what the class of the last instance seen there has under that name.
//! Invariant: a route is used only while no class has gained or lost a member that is more than plain data. Whatever
//! has no route takes the way of `instance.rs`, which a route agrees with.

use std::rc::Rc;

use super::{Class, ClassMember, Instance, MemberKind, Slot};
use crate::code::AttributeName;
use crate::registry::Member;
use crate::{Interpreter, Result, Value};

#[derive(Clone, Copy)]
pub(crate) struct Route {
    class: u64,
    /// `Interpreter::class_changes` when it was found.
    changes: u64,
    way: Way,
    /// Whether the class leaves an assignment to the instance.
    stores: bool,
}

/// A member is named by the position of its class in the resolution order.
#[derive(Clone, Copy)]
enum Way {
    /// Only the instance's `__dict__` may have it.
    Own,
    Slot,
    /// Unless the instance has one of its own.
    Method(u16),
    Plain(u16),
    Property(u16),
    Other,
}

impl Interpreter {
    /// The attribute, if that takes no search.
    #[inline(always)]
    pub(crate) fn routed_member(&mut self, instance: &Rc<Instance>, site: &AttributeName) -> Result<Option<Member>> {
        let (class, name) = (instance.class(), &site.name);
        let own = || instance.dict()?.get_named(name).map(Member::Plain);
        let held = |owner: u16| class.mro().nth(owner.into())?.namespace()?.get_named(name);
        Ok(match self.route(class, site)?.way {
            Way::Own => own(),
            Way::Slot => instance.slots().and_then(|slots| slots.get_named(name)).map(Member::Plain),
            Way::Method(owner) => own().or_else(|| held(owner).map(Member::Method)),
            Way::Plain(owner) => own().or_else(|| held(owner).map(Member::Plain)),
            Way::Property(owner) => match held(owner) {
                Some(value) => {
                    let member = ClassMember { kind: MemberKind::Property, value };
                    Some(self.bind_member(member, Some(&Value::Instance(instance.clone())), class)?)
                }
                None => None,
            },
            Way::Other => None,
        })
    }

    /// The same for what the instance itself holds, if the route is known. It runs no code.
    #[inline(always)]
    pub(crate) fn routed_field(&self, instance: &Instance, site: &AttributeName) -> Option<Value> {
        let storage = match self.known_route(instance.class(), site)?.way {
            Way::Own | Way::Plain(_) => instance.dict(),
            Way::Slot => instance.slots(),
            _ => None,
        };
        storage?.get_named(&site.name)
    }

    /// `instance.name = value`
    #[inline(always)]
    pub(crate) fn set_routed(&mut self, instance: &Rc<Instance>, site: &AttributeName, value: Value) -> Result<()> {
        let storage = match self.route(instance.class(), site)? {
            Route { stores: false, .. } => None,
            Route { way: Way::Slot, .. } => instance.slots(),
            _ => instance.dict(),
        };
        match storage {
            Some(storage) => storage.insert_named(&site.name, value),
            None => self.set_attribute(&Value::Instance(instance.clone()), &site.text, value),
        }
    }

    #[inline(always)]
    fn route(&mut self, class: &Rc<Class>, site: &AttributeName) -> Result<Route> {
        self.known_route(class, site).map_or_else(|| self.find_route(class, site), Ok)
    }

    #[inline(always)]
    fn known_route(&self, class: &Class, site: &AttributeName) -> Option<Route> {
        site.route.get().filter(|route| route.class == class.id && route.changes == self.class_changes)
    }

    #[inline(never)]
    fn find_route(&mut self, class: &Rc<Class>, site: &AttributeName) -> Result<Route> {
        let (name, intercepts) = (&*site.text, class.intercepts_attributes());
        let is_hooked = |hook| intercepts && class.defines(hook);
        let holds = |owner: &Rc<Class>| owner.namespace()?.get_named(&site.name);
        let defined = class.mro().zip(0..).find_map(|(owner, number)| Some((number, holds(owner)?)));
        let way = match (self.class_member(class, name)?, defined) {
            _ if is_hooked("__getattribute__") || matches!(name, "__class__" | "__dict__") => Way::Other,
            (None, _) => Way::Own,
            (Some(member), _) if member.value.downcast::<Slot>().is_some_and(|slot| *slot.0 == *name) => Way::Slot,
            // A built-in class may come earlier in the order.
            (Some(member), Some((owner, value))) if member.value.is(&value) => match member.kind {
                MemberKind::Method => Way::Method(owner),
                MemberKind::Plain if is_data(&value) => Way::Plain(owner),
                MemberKind::Property if !class.defines("__getattr__") => Way::Property(owner),
                _ => Way::Other,
            },
            _ => Way::Other,
        };
        let stores = matches!(way, Way::Own | Way::Slot | Way::Method(_) | Way::Plain(_)) && !is_hooked("__setattr__");
        let route = Route { class: class.id, changes: self.class_changes, way, stores };
        site.route.set(Some(route));
        Ok(route)
    }
}

/// Whether a class gives this member as it is, and always will. An instance's class may gain `__get__`.
pub(super) fn is_data(member: &Value) -> bool {
    !matches!(member, Value::Function(_) | Value::Native(_) | Value::Object(_) | Value::Instance(_))
}
