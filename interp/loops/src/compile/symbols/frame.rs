//! The frames of the loop and of the calls inlined in it, which say what a name stands for.

use std::hash::Hash;
use std::rc::Rc;

use crate::usage::Liveness;
use frit_interp::Span;
use frit_interp::syntax::ast::{FunctionDef, Slot};

/// A variable of some frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Cell {
    Local(u64, u32),
    Global(u32),
}

/// The frame of the loop itself, or of a call inlined in it.
pub struct Frame {
    /// [`Frame::ROOT`], or the key of the call.
    pub id: u64,
    pub def: Option<Rc<FunctionDef>>,
    pub is_library: bool,
    /// What the slots that it shares with an enclosing function stand for.
    pub captures: Vec<(u32, Binding)>,
    pub liveness: Rc<Liveness>,
    /// The frame that called it, and where.
    pub caller: Option<(Rc<Frame>, Span)>,
    /// Whether a function defined in it may outlive it.
    pub is_captured: std::cell::Cell<bool>,
}

impl Frame {
    pub const ROOT: u64 = 0;

    /// This frame, and then each one's caller.
    pub fn and_callers(&self) -> impl Iterator<Item = &Frame> {
        std::iter::successors(Some(self), |frame| frame.caller.as_ref().map(|(caller, _)| &**caller))
    }

    pub fn binding(&self, slot: Slot) -> Binding {
        match slot {
            Slot::Global(slot) => Binding::Cell(Cell::Global(slot)),
            Slot::Local(slot) => match self.captures.iter().find(|(inner, _)| *inner == slot) {
                Some(&(_, binding)) => binding,
                None => Binding::Cell(Cell::Local(self.id, slot)),
            },
        }
    }
}

#[derive(Clone, Copy)]
pub enum Binding {
    Cell(Cell),
    /// A variable that a function from outside holds: that input, and which of its variables.
    Captured(usize, usize),
}
