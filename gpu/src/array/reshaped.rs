//! The layouts that arrays were given after they were made, as by `a.shape = ...`.
//! Invariant: a layout that has been lent out stays where it is for as long as any name for its array lives.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use rustc_hash::FxHashMap;

use super::Layout;

/// For the arrays of one handle, each known by the address of its first layout.
#[derive(Default)]
pub(super) struct Reshaped(RefCell<FxHashMap<usize, History>>);

struct History {
    /// Keeps the address from being used again.
    first: Weak<Layout>,
    /// Each once, and the present one last. They are boxed so that they do not move.
    #[allow(clippy::vec_box, clippy::redundant_allocation)]
    later: Vec<Box<Rc<Layout>>>,
}

impl Reshaped {
    #[cold]
    pub fn present<'a>(&'a self, first: &'a Rc<Layout>) -> &'a Rc<Layout> {
        let histories = self.0.borrow();
        let Some(last) = histories.get(&Rc::as_ptr(first).addr()).and_then(|own| own.later.last()) else {
            return first;
        };
        // SAFETY: a box is dropped only with its history, and that only with `self` or once `first` is gone.
        unsafe { &*std::ptr::from_ref(&**last) }
    }

    pub fn set(&self, first: &Rc<Layout>, layout: &Layout) {
        let histories = &mut *self.0.borrow_mut();
        if histories.len() == histories.capacity() {
            histories.retain(|_, history| history.first.strong_count() > 0);
        }
        let new = || History { first: Rc::downgrade(first), later: Vec::new() };
        let later = &mut histories.entry(Rc::as_ptr(first).addr()).or_insert_with(new).later;
        match later.iter().position(|known| ***known == *layout) {
            Some(known) => later[known..].rotate_left(1),
            None => later.push(Box::new(Rc::new(layout.clone()))),
        }
    }
}
