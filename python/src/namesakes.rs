//! Keeps `is` true for values that are converted when they cross: arrays, and the numbers and strings that a call was given.
//! Invariant: nothing here keeps an array alive, and a pair is used only while both still describe the same elements.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use frit_gpu::{Array, WeakView};
use frit_interp::Value;
use pyo3::prelude::*;
use pyo3::types::PyWeakrefReference;
use rustc_hash::FxHashMap;

/// Dead pairs are not looked for among fewer than this.
const FEWEST_PAIRS: usize = 64;

/// A keyword, and its argument on each side.
type Given = (Rc<str>, Value, Py<PyAny>);

type Pair = Rc<(WeakView, Py<PyWeakrefReference>)>;

#[derive(Default)]
pub struct Namesakes {
    by_identity: RefCell<FxHashMap<u128, Pair>>,
    by_address: RefCell<FxHashMap<usize, Pair>>,
    /// How many pairs have been added, less those found dead; and how many were alive then.
    counts: Cell<(usize, usize)>,
    /// The keyword arguments of the calls in that have yet to return. scikit-learn demands to get these very objects back.
    pub given: RefCell<Vec<Given>>,
}

impl Namesakes {
    pub fn pair(&self, ours: &Array, theirs: &Bound<'_, PyAny>) -> PyResult<()> {
        let (mut by_identity, mut by_address) = (self.by_identity.borrow_mut(), self.by_address.borrow_mut());
        let (count, alive) = self.counts.get();
        self.counts.set((count + 1, alive));
        if count >= FEWEST_PAIRS.max(2 * alive) {
            let is_alive = |pair: &Pair| pair.0.upgrade().is_some() && pair.1.bind(theirs.py()).upgrade().is_some();
            by_identity.retain(|_, pair| is_alive(pair));
            by_address.retain(|_, pair| is_alive(pair));
            self.counts.set((by_address.len(), by_address.len()));
        }
        let pair = Rc::new((WeakView::of(ours), PyWeakrefReference::new(theirs)?.unbind()));
        by_identity.insert(ours.identity(), pair.clone());
        by_address.insert(theirs.as_ptr().addr(), pair);
        Ok(())
    }

    pub fn object_of<'py>(&self, array: &Array, py: Python<'py>) -> Option<Bound<'py, PyAny>> {
        self.by_identity.borrow().get(&array.identity())?.1.bind(py).upgrade()
    }

    pub fn array_of(&self, object: &Bound<'_, PyAny>) -> Option<Array> {
        let pair = self.by_address.borrow().get(&object.as_ptr().addr())?.clone();
        pair.1.bind(object.py()).upgrade().and_then(|_| pair.0.upgrade())
    }

    /// The object that came in as `value`, under this name.
    pub fn given_as<'py>(&self, name: &str, value: &Value, py: Python<'py>) -> Option<Bound<'py, PyAny>> {
        let given = self.given.borrow();
        given
            .iter()
            .rfind(|(own, same, _)| **own == *name && same.is(value))
            .map(|(.., object)| object.bind(py).clone())
    }
}
