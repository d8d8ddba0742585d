//! Lists, dicts and sets that both sides have, each in its own form, and copies of small parts of large arrays.
//!
//! Python's C code reads a list's memory directly, so nothing but a real one will do. Each twin remembers what both
//! forms held when they last agreed, and a form that differs from that at the end of its side's turn is copied over.
//!
//! Invariant: a twin lasts exactly as long as both sides can reach it.

use std::cell::RefCell;
use std::rc::Rc;

use frit_gpu::Array;
use frit_interp::{Bytes, Set, Value};
use indexmap::IndexMap;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyDict, PyList, PySet};
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use crate::border::{Crossing, Fallible, Way, references};
use crate::inward::{Hold, items_of};
use crate::numpy_arrays::bytes_of;

#[derive(Default)]
pub struct Twins {
    /// By the address of Python's form. A container comes before those in it.
    all: RefCell<IndexMap<usize, Rc<Twin>, FxBuildHasher>>,
    /// That address, by the identity of frit's form.
    addresses: RefCell<FxHashMap<u128, usize>>,
}

struct Twin {
    ours: Value,
    theirs: Py<PyAny>,
    way: Way,
    /// Borrowed while the twin is being filled, since a container may hold itself.
    agreed: RefCell<Agreed>,
}

#[derive(Default)]
struct Agreed {
    /// Each side's items. They go in pairs, except in a set, for which each side has its own order.
    ours: Vec<Value>,
    theirs: Vec<Py<PyAny>>,
    /// For an array or a `bytearray`.
    bytes: Vec<u8>,
    version: Option<[u64; 2]>,
}

fn identity(value: &Value) -> u128 {
    if let Value::Array(array) = value { array.identity() } else { value.address().unwrap_or(0) as u128 }
}

impl Twins {
    #[inline]
    pub fn value_of(&self, object: &Bound<'_, PyAny>) -> Option<Value> {
        self.all.borrow().get(&object.as_ptr().addr()).map(|twin| twin.ours.clone())
    }

    pub fn object_of<'py>(&self, value: &Value, py: Python<'py>) -> Option<Bound<'py, PyAny>> {
        let address = *self.addresses.borrow().get(&identity(value))?;
        Some(self.all.borrow().get(&address)?.theirs.bind(py).clone())
    }

    fn add(&self, ours: &Value, theirs: &Bound<'_, PyAny>, way: &Way) -> Rc<Twin> {
        let twin = Rc::new(Twin {
            ours: ours.clone(),
            theirs: theirs.clone().unbind(),
            way: way.clone(),
            agreed: RefCell::default(),
        });
        self.addresses.borrow_mut().insert(identity(ours), theirs.as_ptr().addr());
        self.all.borrow_mut().insert(theirs.as_ptr().addr(), twin.clone());
        twin
    }

    #[inline]
    fn listed(&self) -> SmallVec<[Rc<Twin>; 4]> {
        self.all.borrow().values().cloned().collect()
    }
}

impl Twin {
    fn is_reached_by_frit(&self) -> bool {
        match &self.ours {
            Value::Array(array) => !array.is_only_view(),
            other => other.references() > 1,
        }
    }
}

/// The items of one of frit's containers. A dict's are its keys and values in turn.
fn with_items<T>(container: &Value, work: impl FnOnce(&[Value]) -> T) -> T {
    match container.plain() {
        Value::List(list) => work(&list.borrow()),
        Value::Dict(dict) => work(&dict.items().flat_map(<[Value; 2]>::from).collect::<Vec<_>>()),
        other => work(&other.downcast().map(Set::items).unwrap_or_default()),
    }
}

impl<'py> Crossing<'_, 'py> {
    /// Python's form of one of frit's containers.
    pub fn twin_of(&mut self, value: &Value, way: &Way) -> Fallible<Bound<'py, PyAny>> {
        let empty = match value.plain() {
            _ if let Some(known) = self.border.twins.object_of(value, self.py) => return Ok(known),
            Value::List(_) => PyList::empty(self.py).into_any(),
            Value::Dict(_) => PyDict::new(self.py).into_any(),
            other if other.downcast::<Set>().is_some() => PySet::empty(self.py)?.into_any(),
            _ => PyByteArray::new(self.py, &[]).into_any(),
        };
        self.pair(value, empty, way)
    }

    /// Fills an empty container, or an array of the right shape, from `value`, and keeps the two in step.
    pub fn pair(&mut self, value: &Value, empty: Bound<'py, PyAny>, way: &Way) -> Fallible<Bound<'py, PyAny>> {
        let twin = self.border.twins.add(value, &empty, way);
        self.push(&twin).map(|()| empty)
    }

    /// frit's form of one of Python's containers.
    pub fn twin_from(&mut self, object: &Bound<'py, PyAny>, empty: Value, hold: Hold) -> Fallible<Value> {
        let way = if hold == Hold::Caller { self.border.way.borrow().clone() } else { Way::Numpy };
        let twin = self.border.twins.add(&empty, object, &way);
        self.pull(&twin, hold).map(|()| empty)
    }

    #[inline]
    pub fn push_twins(&mut self) -> Fallible<()> {
        let py = self.py;
        let is_held = |twin: &&Rc<Twin>| references(twin.theirs.as_ptr(), py) > 1;
        self.border.twins.listed().iter().filter(is_held).try_for_each(|twin| self.push(twin))
    }

    #[inline]
    pub fn pull_twins(&mut self) -> Fallible<()> {
        self.border.twins.listed().iter().try_for_each(|twin| self.pull(twin, Hold::Twin))
    }

    /// Comes only when the two forms of each twin agree.
    #[inline]
    pub fn forget_twins(&mut self) {
        let twins = &self.border.twins;
        let is_needed = |twin: &Rc<Twin>| twin.is_reached_by_frit() && references(twin.theirs.as_ptr(), self.py) > 1;
        if twins.all.borrow().values().all(is_needed) {
            return;
        }
        // Each is dropped in its turn, which may be what frees those inside it.
        for (address, twin) in twins.all.take() {
            if is_needed(&twin) {
                twins.all.borrow_mut().insert(address, twin);
            } else {
                twins.addresses.borrow_mut().remove(&identity(&twin.ours));
            }
        }
    }

    /// Gives Python's form what frit has changed.
    fn push(&mut self, twin: &Twin) -> Fallible<()> {
        let (Ok(mut agreed), theirs) = (twin.agreed.try_borrow_mut(), twin.theirs.bind(self.py)) else { return Ok(()) };
        if let Value::Array(array) = &twin.ours {
            return self.push_array(array, theirs, &mut agreed);
        }
        if let Some(bytes) = twin.ours.downcast::<Bytes>() {
            if *bytes.data.borrow() != agreed.bytes {
                agreed.bytes.clone_from(&bytes.data.borrow());
                theirs.set_item(pyo3::types::PySlice::full(self.py), &agreed.bytes[..])?;
            }
            return Ok(());
        }
        let is_same =
            |items: &[Value]| items.len() == agreed.ours.len() && items.iter().zip(&agreed.ours).all(|(a, b)| a.is(b));
        let Some(ours) = with_items(&twin.ours, |items| (!is_same(items)).then(|| items.to_vec())) else {
            return Ok(());
        };
        let (mut items, is_set) = (Vec::with_capacity(ours.len()), theirs.is_instance_of::<PySet>());
        for (position, item) in ours.iter().enumerate() {
            items.push(match agreed.ours.get(position).filter(|_| !is_set) {
                Some(before) if before.is(item) => agreed.theirs[position].bind(self.py).clone(),
                _ => self.nested(|cx| cx.outward(item, &twin.way))?,
            });
        }
        if let Ok(list) = theirs.cast::<PyList>() {
            list.set_slice(0, list.len(), PyList::new(self.py, &items)?.as_any())?;
        } else if let Ok(dict) = theirs.cast::<PyDict>() {
            dict.clear();
            // A key may be one of frit's objects, which Python asks for its hash.
            self.lending(|| items.chunks(2).try_for_each(|pair| dict.set_item(&pair[0], &pair[1])))?;
        } else if let Ok(set) = theirs.cast::<PySet>() {
            set.clear();
            self.lending(|| items.iter().try_for_each(|item| set.add(item)))?;
            items = items_of(theirs)?;
        }
        (agreed.ours, agreed.theirs) = (ours, items.into_iter().map(Bound::unbind).collect());
        Ok(())
    }

    /// Gives frit's form what Python has changed. An item that has only moved stays the value that it was.
    fn pull(&mut self, twin: &Twin, hold: Hold) -> Fallible<()> {
        let (Ok(mut agreed), theirs) = (twin.agreed.try_borrow_mut(), twin.theirs.bind(self.py)) else { return Ok(()) };
        if let Value::Array(array) = &twin.ours {
            return self.pull_array(array, theirs, &mut agreed);
        }
        if let (Some(ours), Ok(theirs)) = (twin.ours.downcast::<Bytes>(), theirs.cast::<PyByteArray>()) {
            agreed.bytes = theirs.to_vec();
            ours.data.borrow_mut().clone_from(&agreed.bytes);
            return Ok(());
        }
        let (before, address) = (agreed.theirs.iter().map(Py::as_ptr), |item: Bound<PyAny>| item.as_ptr());
        let is_same = match theirs.cast::<PyList>() {
            Ok(list) => list.iter().map(address).eq(before),
            Err(_) => items_of(theirs)?.into_iter().map(address).eq(before),
        };
        if is_same {
            return Ok(());
        }
        let items = items_of(theirs)?;
        let is_set = theirs.is_instance_of::<PySet>();
        let known: FxHashMap<_, _> =
            agreed.theirs.iter().map(Py::as_ptr).zip(&agreed.ours).filter(|_| !is_set).collect();
        let convert = |cx: &mut Self, item: &Bound<'py, PyAny>| match known.get(&item.as_ptr()) {
            Some(&known) => Ok(known.clone()),
            None => cx.inward(item, hold),
        };
        let ours: Vec<Value> = self.nested(|cx| items.iter().map(|item| convert(cx, item)).collect())?;
        self.refill(twin.ours.plain(), ours)?;
        (agreed.ours, agreed.theirs) =
            (with_items(&twin.ours, <[_]>::to_vec), items.into_iter().map(Bound::unbind).collect());
        Ok(())
    }

    /// Replaces the items of one of frit's containers.
    pub fn refill(&mut self, container: &Value, items: Vec<Value>) -> Fallible<()> {
        match container {
            Value::List(list) => {
                drop(list.take());
                list.extend(items)?;
            }
            Value::Dict(dict) => {
                dict.clear();
                for pair in items.chunks(2) {
                    dict.insert(self.interp.key_in(dict, &pair[0])?, pair[0].clone(), pair[1].clone())?;
                }
            }
            _ if let Some(set) = container.downcast::<Set>() => {
                set.clear();
                items.into_iter().try_for_each(|item| set.add(self.interp, item))?;
            }
            _ => {}
        }
        Ok(())
    }

    fn push_array(&mut self, array: &Array, theirs: &Bound<'py, PyAny>, agreed: &mut Agreed) -> Fallible<()> {
        if agreed.version != Some(array.version()) {
            agreed.bytes.clear();
            self.interp.runtime().read_pieces(array, |piece| {
                agreed.bytes.extend_from_slice(piece);
                Ok::<_, frit_gpu::Error>(())
            })?;
            bytes_of(theirs, agreed.bytes.len(), |bytes| bytes.copy_from_slice(&agreed.bytes))?;
            agreed.version = Some(array.version());
        }
        Ok(())
    }

    fn pull_array(&mut self, array: &Array, theirs: &Bound<'py, PyAny>, agreed: &mut Agreed) -> Fallible<()> {
        let changed = bytes_of(theirs, agreed.bytes.len(), |bytes| (*bytes != *agreed.bytes).then(|| bytes.to_vec()))?;
        if let Some(bytes) = changed {
            let values = self.array_from_bytes(array.shape(), array.dtype(), &bytes)?;
            self.interp.runtime().assign(array, (&values).into())?;
            (agreed.bytes, agreed.version) = (bytes, Some(array.version()));
        }
        Ok(())
    }
}
