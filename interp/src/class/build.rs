//! Makes a class from a name, bases and a namespace, for the `class` statement and for `type(name, bases, members)`.
//! Invariant: whatever Python would act on and frit would not is refused here, so that no class is silently wrong.

use std::cell::Cell;
use std::rc::Rc;

use super::descriptors::Slot;
use super::{Body, Class, ClassMethod, StaticMethod, WRAPPED, linearise};
use crate::{CallArgs, Dict, Error, Interpreter, Result, Value, Variable, bail, error, limits};

const NUMPY_HOOKS: [&str; 4] = ["__array_ufunc__", "__array_function__", "__array_interface__", "__array_finalize__"];

impl Interpreter {
    /// `namespace` becomes the class's own. `keywords` go to `__init_subclass__`. `class_cell` is the variable through
    /// which the methods' `super()` finds the class; it is set before any of them can run.
    pub fn build_class(
        &mut self,
        name: Rc<str>,
        bases: &[Value],
        namespace: Dict,
        mut keywords: Vec<(Rc<str>, Value)>,
        class_cell: Option<&Variable>,
    ) -> Result<Value> {
        if self.has_python() && needs_python(bases, &namespace, &keywords) && !self.in_library {
            let parts = [name.into(), Value::tuple(bases.to_vec()), namespace.into(), Value::dict(keywords)];
            let class = self.ask_python("new_class", parts)?.unwrap_or_default();
            class_cell.map(|cell| cell.replace(Some(class.clone())));
            return Ok(class);
        }
        let mut bases = self.resolved_bases(bases)?;
        if keywords.iter().any(|(keyword, value)| &**keyword == "metaclass" && is_abc(value)) {
            let abstract_base = self.builtin("abc.ABC")?;
            bases.retain(|base| base.as_class().is_none_or(|base| base.builtin_path() != Some("object")));
            bases.extend((!bases.iter().any(|base| base.is(&abstract_base))).then_some(abstract_base));
        }
        keywords.retain(|(keyword, value)| &**keyword != "metaclass" || !(is_type(value) || is_abc(value)));
        if keywords.iter().any(|(keyword, _)| &**keyword == "metaclass")
            || bases.iter().any(|base| is_type(base) || is_abc(base))
        {
            return Err(error!(TypeError, "frit has no metaclasses")
                .with_help("a class decorator, or __init_subclass__ in a base, can act on each new class"));
        }
        if bases.iter().filter_map(Value::as_class).any(|base| base.full_name() == "typing.NamedTuple") {
            namespace.insert_str("__slots__", Value::tuple([]));
        }
        let class = self.bare_class(name, &bases, namespace)?;
        if let Some(cell) = class_cell {
            cell.replace(Some(class.clone().into()));
        }
        for (name, member) in class.namespace().into_iter().flat_map(|own| own.items()).collect::<Vec<_>>() {
            self.call_special(&member, "__set_name__", [class.clone().into(), name])?;
        }
        if let Some(hook) = self.member_after(&class, &class, "__class_init__")? {
            self.call_hook(hook.function(), &mut [class.clone().into()].into())?;
        }
        if let Some(hook) = self.member_after(&class, &class, "__init_subclass__")? {
            let hook = self.bind_member(hook, None, &class)?.bound_to(&Value::None);
            self.call_hook(&hook, &mut CallArgs { keywords, ..CallArgs::default() })?;
        }
        Ok(class.into())
    }

    /// A base such as `Generic[T]` stands for other classes.
    fn resolved_bases(&mut self, written: &[Value]) -> Result<Vec<Value>> {
        let mut bases = Vec::new();
        for base in written {
            match self.call_special(base, "__mro_entries__", [Value::tuple(written.to_vec())])? {
                Some(entries) => bases.extend(self.collect(&entries)?),
                None => bases.push(base.clone()),
            }
        }
        Ok(bases)
    }

    /// The class alone, with none of its hooks called.
    pub fn bare_class(&mut self, name: Rc<str>, bases: &[Value], namespace: Dict) -> Result<Rc<Class>> {
        let bases = self.checked_bases(bases)?;
        let ancestors = linearise(&bases).ok_or_else(|| inconsistent(&bases))?;
        if ancestors.len() > limits::CLASS_ANCESTORS {
            bail!(TypeError, "a class has at most {} ancestors", limits::CLASS_ANCESTORS);
        }
        let text = |value: Option<Value>| if let Some(Value::Str(text)) = value { Some(Rc::from(text)) } else { None };
        let qualified_name = text(namespace.remove_str("__qualname__")).unwrap_or_else(|| name.clone());
        let module = text(namespace.get_str("__module__")).unwrap_or_else(|| "__main__".into());
        add_implied_members(&namespace, &module);
        let (wants_dict, wants_slots) = self.add_slots(&namespace, &name)?;
        let namespace = namespace.shared();
        let class = Rc::new(Class {
            id: super::new_class_id(),
            wrapped: Default::default(),
            name,
            qualified_name,
            module,
            has_dict: wants_dict || bases.iter().any(|base| base.has_dict),
            has_slots: wants_slots || bases.iter().any(|base| base.has_slots),
            bases,
            ancestors,
            body: Body::Namespace(namespace.clone()),
            intercepts: Cell::new(false),
            is_abstract: Cell::new(false),
            mirror: None,
        });
        let members: Vec<_> = namespace.items().collect();
        for (name, member) in &members {
            let name = name.as_str().unwrap_or_default();
            check_member(name, member)?;
            class.note_member(name, member);
        }
        self.has_user_class |= self.runs_for_user();
        Ok(class)
    }

    fn checked_bases(&mut self, written: &[Value]) -> Result<Vec<Rc<Class>>> {
        if written.len() > limits::CLASS_ANCESTORS {
            bail!(TypeError, "a class has at most {} ancestors", limits::CLASS_ANCESTORS);
        }
        let mut bases: Vec<Rc<Class>> = Vec::new();
        for base in written {
            let Value::Class(base) = base else {
                bail!(TypeError, "a base must be a class, not a {}", base.type_name());
            };
            if self.in_library && base.builtin_path() == Some("numpy.ndarray") {
                self.has_array_subclass = true;
            } else if !can_be_base(base) {
                return Err(error!(TypeError, "frit cannot subclass the built-in class '{}'", base.full_name())
                    .with_help("keep such a value in an attribute; a base may be a number, a string, a container or an exception"));
            }
            if bases.iter().any(|earlier| Rc::ptr_eq(earlier, base)) {
                bail!(TypeError, "duplicate base class {}", base.name);
            }
            bases.push(base.clone());
        }
        let mut kinds =
            bases.iter().filter_map(|base| base.wrapped().map(|own| &*own.name).or(base.is_exception().then_some("")));
        if kinds.next().is_some_and(|first| kinds.any(|other| other != first)) {
            bail!(TypeError, "multiple bases have instance lay-out conflict");
        }
        Ok(if bases.is_empty() { vec![self.builtin_class("object")] } else { bases })
    }

    /// Gives the namespace a member for each of its `__slots__`. Says whether instances need a dict, and slots.
    fn add_slots(&mut self, namespace: &Dict, class_name: &str) -> Result<(bool, bool)> {
        let names = match namespace.get_str("__slots__") {
            None => return Ok((true, false)),
            Some(only @ Value::Str(_)) => vec![only],
            Some(names) => self.collect(&names)?,
        };
        let (mut wants_dict, mut wants_slots) = (false, false);
        for name in &names {
            match name.as_str() {
                None => bail!(TypeError, "__slots__ items must be strings, not '{}'", name.type_name()),
                Some("__dict__") => wants_dict = true,
                Some("__weakref__") => {}
                Some(name) => {
                    let name = crate::syntax::mangled(class_name, name).unwrap_or_else(|| name.into());
                    if namespace.get_str(&name).is_some_and(|member| member.downcast::<Slot>().is_none()) {
                        bail!(ValueError, "'{name}' in __slots__ conflicts with class variable");
                    }
                    namespace.try_insert_str(&name, Value::object(Slot(name.clone())))?;
                    wants_slots = true;
                }
            }
        }
        Ok((wants_dict, wants_slots))
    }
}

fn is_type(value: &Value) -> bool {
    value.as_class().is_some_and(|class| class.builtin_path() == Some("type"))
}

fn is_abc(value: &Value) -> bool {
    value.as_class().is_some_and(|class| class.full_name() == "abc.ABCMeta")
}

fn can_be_base(class: &Class) -> bool {
    (class.makes_instances() || class.builtin_path().is_some_and(|path| WRAPPED.contains(&path)))
        && class.full_name() != "numpy.matrix"
}

/// Whether only Python can make this class: it derives from one of Python's, or has what frit refuses.
fn needs_python(bases: &[Value], namespace: &Dict, keywords: &[(Rc<str>, Value)]) -> bool {
    let is_refused = |base: &Value| is_abc(base) || base.as_class().is_some_and(|class| !can_be_base(class));
    bases.iter().any(|base| base.foreign().is_some() || is_refused(base))
        || keywords.iter().any(|(name, value)| &**name == "metaclass" && !(is_type(value) || is_abc(value)))
        || NUMPY_HOOKS.iter().any(|hook| namespace.get_str(hook).is_some_and(|member| !member.is_none()))
}

/// What Python adds to a namespace, or changes in it, unasked.
fn add_implied_members(namespace: &Dict, module: &Rc<str>) {
    let add = |name, value| {
        if namespace.get_str(name).is_none() {
            namespace.insert_str(name, value);
        }
    };
    add("__module__", module.clone().into());
    add("__doc__", Value::None);
    if namespace.get_str("__eq__").is_some() {
        add("__hash__", Value::None);
    }
    for (name, function) in namespace.items().collect::<Vec<_>>() {
        let name = name.as_str().unwrap_or_default();
        let is_for_class =
            matches!(name, "__new__" | "__init_subclass__") || (name.starts_with("__class_") && name != "__class__");
        if is_for_class && matches!(function, Value::Function(_)) {
            let is_static = name == "__new__";
            let method =
                if is_static { Value::object(StaticMethod(function)) } else { Value::object(ClassMethod(function)) };
            namespace.insert_str(name, method);
        }
    }
}

/// Refuses the special methods that frit would never call.
pub(super) fn check_member(name: &str, value: &Value) -> Result<()> {
    let advice = match name {
        _ if value.is_none() => return Ok(()),
        "__del__" => "an object's arrays are freed with it; for other tidying, call a method yourself",
        _ if NUMPY_HOOKS.contains(&name) => "define __array__, and NumPy's functions will take the array that it gives",
        _ => return Ok(()),
    };
    Err(error!(TypeError, "frit does not support {name} in a class").with_help(advice))
}

fn inconsistent(bases: &[Rc<Class>]) -> Error {
    let names: Vec<&str> = bases.iter().map(|base| &*base.name).collect();
    error!(TypeError, "cannot create a consistent method resolution order (MRO) for bases {}", names.join(", "))
        .with_help("name each class before its own bases")
}
