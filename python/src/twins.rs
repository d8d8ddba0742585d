//! Lists, dicts and sets that both sides have, each in its own form, and copies of small parts of large arrays.
//!
//! Python's C code reads a list's memory directly, so nothing but a real one will do. Each twin remembers what both
//! forms held when they last agreed, and a form that differs from that at the end of its side's turn is copied over.
//!
//! Invariant: a twin lasts exactly as long as both sides can reach it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use frit_gpu::{Array, DType, Func};
use frit_interp::{Bytes, Set, Value};
use indexmap::IndexMap;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyDict, PyList, PySet, PyTuple};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::border::{Crossing, Fallible, Way, references};
use crate::helper;
use crate::inward::{Hold, items_of};
use crate::numpy_arrays::bytes_of;

#[derive(Default)]
pub struct Twins {
    /// By the address of Python's form. A container comes before those in it.
    all: RefCell<IndexMap<usize, Rc<Twin>, FxBuildHasher>>,
    /// That address, by the identity of frit's form.
    addresses: RefCell<FxHashMap<u128, usize>>,
    /// Whether some twin has been met twice, as it would be in a cycle.
    may_cycle: Cell<bool>,
    /// Whether some twin may be an instance's `__dict__`.
    pub has_fields: Cell<bool>,
}

struct Twin {
    ours: Value,
    theirs: Py<PyAny>,
    way: Way,
    /// Borrowed while the twin is being filled, since a container may hold itself.
    agreed: RefCell<Agreed>,
    /// Whether Python has been told its address, which it may keep without a reference.
    is_exposed: Cell<bool>,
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

    pub fn expose(&self, object: &Bound<'_, PyAny>) {
        self.all.borrow().get(&object.as_ptr().addr()).inspect(|twin| twin.is_exposed.set(true));
    }

    fn add(&self, ours: &Value, theirs: &Bound<'_, PyAny>, way: &Way) -> Rc<Twin> {
        let twin = Rc::new(Twin {
            ours: ours.clone(),
            theirs: theirs.clone().unbind(),
            way: way.clone(),
            agreed: RefCell::default(),
            is_exposed: Cell::new(false),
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
    fn is_reached_by_python(&self, py: Python<'_>) -> bool {
        references(self.theirs.as_ptr(), py) > 1 || self.is_exposed.get()
    }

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
            _ if let Some(known) = self.border.twins.object_of(value, self.py) => {
                self.border.twins.may_cycle.set(true);
                return Ok(known);
            }
            Value::List(_) | Value::Dict(_) if matches!(value, Value::Instance(_)) => self.carrier(value, way)?,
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
        let is_held = |twin: &&Rc<Twin>| twin.is_reached_by_python(py);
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
        let is_needed = |twin: &Rc<Twin>| twin.is_reached_by_frit() && twin.is_reached_by_python(self.py);
        if twins.all.borrow().values().all(is_needed) {
            return;
        }
        self.keep_twins(is_needed);
    }

    fn keep_twins(&self, is_needed: impl Fn(&Rc<Twin>) -> bool) {
        let twins = &self.border.twins;
        // Each is dropped in its turn, which may be what frees those inside it.
        for (address, twin) in twins.all.take() {
            if is_needed(&twin) {
                twins.all.borrow_mut().insert(address, twin);
            } else {
                twins.addresses.borrow_mut().remove(&identity(&twin.ours));
            }
        }
        if twins.all.borrow().is_empty() {
            twins.may_cycle.set(false);
            twins.has_fields.set(false);
        }
    }

    /// Forgets the twins that Python can reach only through each other.
    pub fn forget_cyclic_twins(&mut self) {
        if !self.border.twins.may_cycle.get() {
            return;
        }
        let (twins, py) = (self.border.twins.listed(), self.py);
        let position_of = |address| self.border.twins.all.borrow().get_index_of(&address);
        // Its own entry holds each twin once. Both a container and what it last agreed on hold each item.
        let (mut known, mut inner) = (vec![1; twins.len()], vec![Vec::new(); twins.len()]);
        for (twin, inner) in twins.iter().zip(&mut inner) {
            let Ok(agreed) = twin.agreed.try_borrow() else { return };
            let mut open: Vec<_> = agreed.theirs.iter().map(|item| (item.bind(py).as_borrowed(), 2)).collect();
            while let Some((item, holders)) = open.pop() {
                if let Some(position) = position_of(item.as_ptr().addr()) {
                    known[position] += holders;
                    inner.push(position);
                } else if let Ok(tuple) = item.cast_exact::<PyTuple>()
                    && references(item.as_ptr(), py) == holders
                {
                    // SAFETY: the tuple holds its items, and nothing is freed meanwhile.
                    open.extend(
                        tuple.iter_borrowed().map(|item| (unsafe { Borrowed::from_ptr(py, item.as_ptr()) }, 1)),
                    );
                }
            }
        }
        let is_held =
            |(twin, known): (&Rc<Twin>, isize)| twin.is_exposed.get() || references(twin.theirs.as_ptr(), py) > known;
        let mut is_reached: Vec<bool> = twins.iter().zip(known).map(is_held).collect();
        let mut open: Vec<usize> = (0..twins.len()).filter(|&position| is_reached[position]).collect();
        while let Some(position) = open.pop() {
            open.extend(inner[position].iter().filter(|&&item| !std::mem::replace(&mut is_reached[item], true)));
        }
        let reached = twins.iter().zip(is_reached).filter(|(_, is_reached)| *is_reached);
        let reached: FxHashSet<_> = reached.map(|(twin, _)| Rc::as_ptr(twin)).collect();
        drop(twins);
        self.keep_twins(|twin| reached.contains(&Rc::as_ptr(twin)));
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
        let pairs =
            agreed.ours.iter().zip(&agreed.theirs).filter(|(item, _)| !is_set && matches!(item, Value::Array(_)));
        let arrays: FxHashMap<_, _> = pairs.map(|(item, object)| (identity(item), object)).collect();
        for (position, item) in ours.iter().enumerate() {
            items.push(match agreed.ours.get(position).filter(|_| !is_set) {
                Some(before) if before.is(item) => agreed.theirs[position].bind(self.py).clone(),
                _ if let Some(moved) = arrays.get(&identity(item)) => moved.bind(self.py).clone(),
                _ => self.nested(|cx| cx.outward(item, &twin.way))?,
            });
        }
        if let Ok(list) = theirs.cast::<PyList>() {
            list.set_slice(0, list.len(), PyList::new(self.py, &items)?.as_any())?;
        } else if let Ok(dict) = theirs.cast::<PyDict>() {
            // A key may be one of frit's objects, which Python asks for its hash. If that fails, nothing has changed yet.
            let new = PyDict::new(self.py);
            self.lending(|| items.chunks(2).try_for_each(|pair| new.set_item(&pair[0], &pair[1])))?;
            match theirs.is_exact_instance_of::<PyDict>() {
                true => {
                    dict.clear();
                    self.lending(|| dict.update(new.as_mapping()))?;
                }
                false => drop(self.consult(helper!(self.py, "frit._proxies", "refill")?, (dict, new))?),
            }
        } else if let Ok(set) = theirs.cast::<PySet>() {
            let py = self.py;
            let new = self.lending(|| PySet::new(py, &items))?;
            set.clear();
            self.lending(|| set.call_method1("update", (new,)))?;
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
            // Only what has changed is written, since Python may have changed the rest through another part.
            let size = array.dtype().size();
            let flags: Vec<u8> =
                bytes.chunks(size).zip(agreed.bytes.chunks(size)).map(|(new, old)| (new != old).into()).collect();
            let is_changed = self.array_from_bytes(array.shape(), DType::Bool, &flags)?;
            let (values, runtime) =
                (self.array_from_bytes(array.shape(), array.dtype(), &bytes)?, self.interp.runtime());
            let merged = runtime.apply(Func::Where, &[(&is_changed).into(), (&values).into(), array.into()])?;
            runtime.assign(array, (&merged).into())?;
            (agreed.bytes, agreed.version) = (bytes, None);
        }
        Ok(())
    }
}
