//! Python's class for each of frit's, which `frit/_proxies.py` makes.
//! Invariant: one that derives from a list, a dict, a tuple, a number or a string does so in Python too, where C code can
//! read it. Such an instance *carries* frit's, which is what comes back.

use std::rc::Rc;

use frit_interp::{Class, Value};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::border::{Crossing, Fallible, Way};
use crate::helper;

/// Whether Python has a class that is the same in all that it does.
fn is_standard(class: &Class) -> bool {
    let is_dict = matches!(&*class.name, "defaultdict" | "OrderedDict" | "Counter");
    class.namespace().is_none() || (is_dict && &*class.module == "collections")
}

impl<'py> Crossing<'_, 'py> {
    pub fn class_outward(&mut self, class: &Rc<Class>, way: &Way) -> Fallible<Bound<'py, PyAny>> {
        let is_own = matches!(way, Way::Own);
        if is_own && class.builtin_path() == Some("numpy.ndarray") {
            let own = helper!(self.py, "frit._array", "ndarray")?;
            self.border.mirrors.note_proxy_class(own, class.clone());
            return Ok(own.clone());
        }
        let is_frits = is_own && class.is_numeric() && class.namespace().is_some();
        match if is_frits { None } else { self.real_counterpart(&class.clone().into())? } {
            Some(real) => Ok(real),
            None => self.proxy_class(class, way).map(|[class, _]| class),
        }
    }

    /// Python's class for one of frit's, and what makes an instance of it.
    pub fn proxy_class(&mut self, class: &Rc<Class>, way: &Way) -> Fallible<[Bound<'py, PyAny>; 2]> {
        let (py, classes) = (self.py, &self.border.proxies.classes);
        let is_own = matches!(way, Way::Own) && !class.is_exception();
        let (key, way) = ((Rc::as_ptr(class).addr(), is_own), if is_own { Way::Own } else { Way::Numpy });
        if let Some(known) = classes.borrow().get(&key) {
            return Ok(known.each_ref().map(|each| each.bind(py).clone()));
        }
        let is_carrier = class.namespace().is_some() && !class.is_exception();
        let carried = class.mro().find(|base| is_carrier && is_standard(base) && base.wrapped().is_some());
        let carried = carried.filter(|base| base.wrapped().is_some_and(|payload| is_carried(&payload.name)));
        let mut bases = Vec::new();
        for base in carried.into_iter().chain(class.bases().iter().filter(|base| base.is_exception())) {
            bases.push(self.class_outward(base, &way)?);
        }
        let members = PyDict::new(py);
        for name in helper!(py, "frit._proxies", "names_to_forward")?.call1((&bases,))?.try_iter()? {
            let name = name?;
            let Some(member) = self.interp.class_member(class, name.extract()?)? else { continue };
            let inherited = match carried {
                Some(base) => self.interp.class_member(base, name.extract()?)?,
                None => None,
            };
            if !inherited.is_some_and(|inherited| inherited.value.is(&member.value)) {
                members.set_item(name, !member.value.is_none())?;
            }
        }
        let (handle, names) =
            (self.plain_handle(&class.clone().into(), &way)?, [&*class.module, &*class.qualified_name, &*class.name]);
        let made: [Bound<'py, PyAny>; 2] =
            self.consult(helper!(py, "frit._proxies", "new_class")?, (handle, names, members, bases))?.extract()?;
        self.border.mirrors.note_proxy_class(&made[0], class.clone());
        classes.borrow_mut().insert(key, made.clone().map(Bound::unbind));
        Ok(made)
    }

    /// For an instance whose class derives from one that [`is_carried`]. A list or a dict starts empty.
    pub fn carrier(&mut self, value: &Value, way: &Way) -> Fallible<Bound<'py, PyAny>> {
        let class = self.interp.class_of(value);
        let payload = match value.plain() {
            Value::List(_) | Value::Dict(_) => None,
            payload => Some(self.outward(payload, way)?),
        };
        let made = match is_standard(&class) {
            true => self.class_outward(&class, way)?.call0()?,
            false => {
                let ([_, maker], handle) = (self.proxy_class(&class, way)?, self.plain_handle(value, way)?);
                maker.call1((handle, payload))?
            }
        };
        if let Some(factory) = value.as_instance().and_then(|own| own.field("default_factory"))
            && made.is_instance(helper!(self.py, "collections", "defaultdict")?)?
        {
            let set = helper!(self.py, "collections", "defaultdict")?.getattr("default_factory")?.getattr("__set__")?;
            set.call1((&made, self.outward(&factory, way)?))?;
        }
        Ok(made)
    }
}

pub fn is_carried(payload: &str) -> bool {
    matches!(payload, "list" | "dict" | "tuple" | "int" | "float" | "str")
}
