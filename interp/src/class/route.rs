//! Remembers, for one attribute in the source, what the classes of the last instances seen there have under that name.
//! Invariant: a route is used only while no class has gained or lost a member that is more than plain data. Whatever
//! has no route takes the way of `instance.rs`, which a route agrees with.

use std::cell::Cell;
use std::rc::Rc;

use super::{Class, ClassMember, Instance, MemberKind, Slot};
use crate::code::AttributeName;
use crate::registry::Member;
use crate::value::Moving;
use crate::{Dict, Interpreter, Result, Value};

/// A few, since one place often sees several classes in turn. Those that are defined together get different ones.
#[derive(Default)]
pub(crate) struct Routes([Cell<Option<Route>>; 4]);

impl Routes {
    #[inline(always)]
    fn of(&self, class: &Class) -> &Cell<Option<Route>> {
        &self.0[class.id as usize % self.0.len()]
    }
}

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
    /// The attribute, if its route is known and runs no code, and whether that is a method.
    #[inline(always)]
    pub(crate) fn routed_member(&self, instance: &Instance, site: &AttributeName) -> Option<(Moving, bool)> {
        let way = self.known_route(instance.class(), site)?.way;
        let storage = match way {
            Way::Own | Way::Method(_) | Way::Plain(_) => instance.dict(),
            Way::Slot => instance.slots(),
            Way::Property(_) | Way::Other => return None,
        };
        if let Some(storage) = storage
            && let Some(own) = storage.get_named(&site.name)
        {
            return Some((own, false));
        }
        let (Way::Method(owner) | Way::Plain(owner)) = way else { return None };
        Some((held_by(instance.class(), owner, site)?, matches!(way, Way::Method(_))))
    }

    /// The getter of a property whose route is known.
    #[inline]
    pub(crate) fn routed_getter(&self, instance: &Instance, site: &AttributeName) -> Option<Value> {
        let Way::Property(owner) = self.known_route(instance.class(), site)?.way else { return None };
        Some(held_by(instance.class(), owner, site)?.into_value().downcast::<super::Property>()?.getter.clone())
    }

    /// Finds the route for next time. Gives the attribute if it is a property.
    pub(crate) fn routed_property(
        &mut self,
        object: &Value,
        class: &Rc<Class>,
        site: &AttributeName,
    ) -> Result<Option<Member>> {
        let Way::Property(owner) = self.route(class, site)?.way else { return Ok(None) };
        let member = |held: Moving| ClassMember { kind: MemberKind::Property, value: held.into_value() };
        held_by(class, owner, site).map(|held| self.bind_member(member(held), Some(object), class)).transpose()
    }

    /// Where an assignment to the attribute goes, if its route is known and runs no code.
    #[inline(always)]
    pub(crate) fn routed_storage<'a>(&self, instance: &'a Instance, site: &AttributeName) -> Option<&'a Rc<Dict>> {
        match self.known_route(instance.class(), site)? {
            Route { stores: false, .. } => None,
            Route { way: Way::Slot, .. } => instance.slots(),
            _ => instance.dict(),
        }
    }

    #[inline]
    pub(crate) fn route(&mut self, class: &Rc<Class>, site: &AttributeName) -> Result<Route> {
        self.known_route(class, site).map_or_else(|| self.find_route(class, site), Ok)
    }

    #[inline(always)]
    fn known_route(&self, class: &Class, site: &AttributeName) -> Option<Route> {
        site.routes.of(class).get().filter(|route| route.class == class.id && route.changes == self.class_changes)
    }

    #[inline(never)]
    fn find_route(&mut self, class: &Rc<Class>, site: &AttributeName) -> Result<Route> {
        let (name, intercepts) = (&*site.text, class.intercepts_attributes());
        let is_hooked = |hook| intercepts && class.defines(hook);
        let holds = |owner: &Rc<Class>| owner.namespace()?.get_str(name);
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
        site.routes.of(class).set(Some(route));
        Ok(route)
    }
}

#[inline(always)]
fn held_by(class: &Class, owner: u16, site: &AttributeName) -> Option<Moving> {
    let owner = if owner == 0 { class } else { class.ancestors.get(usize::from(owner) - 1)? };
    owner.namespace()?.get_named(&site.name)
}

/// Whether a class gives this member as it is, and always will. An instance's class may gain `__get__`.
pub(super) fn is_data(member: &Value) -> bool {
    !matches!(member, Value::Function(_) | Value::Native(_) | Value::Object(_) | Value::Instance(_))
}
