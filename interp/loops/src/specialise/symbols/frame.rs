//! The frames of the loop and of the calls inlined in it, which say what a place in the code stands for.

use std::rc::Rc;

use frit_interp::Span;
use frit_interp::code::{Code, LoopId, Place, Reg};

use crate::specialise::code::Outline;

/// A variable or a temporary of some frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Cell {
    Local(u64, Reg),
    Temp(u64, Reg),
    Global(u32),
}

/// The frame of the loop itself, or of a call inlined in it.
pub struct Frame {
    /// [`Frame::ROOT`], or the key of the call.
    pub id: u64,
    pub code: Rc<Code>,
    pub outline: Rc<Outline>,
    /// What the registers that it shares with an enclosing function stand for.
    pub captures: Vec<(Reg, Binding)>,
    /// The frame that called it, and where.
    pub caller: Option<(Rc<Frame>, Span)>,
    /// Whether a function defined in it may outlive it.
    pub is_captured: std::cell::Cell<bool>,
    /// For a generator, what takes its items.
    pub consumer: Option<Consumer>,
}

#[derive(Clone)]
pub enum Consumer {
    /// A loop of the calling frame, whose body is inlined at each `yield`.
    Loop(LoopId),
    /// The list in this cell. The generator's loops are unrolled, so that its length is known.
    List(Cell),
}

impl Frame {
    pub const ROOT: u64 = 0;

    pub fn root(code: Rc<Code>, outline: Rc<Outline>) -> Frame {
        Frame {
            id: Frame::ROOT,
            code,
            outline,
            captures: Vec::new(),
            caller: None,
            is_captured: false.into(),
            consumer: None,
        }
    }

    /// This frame, and then each one's caller.
    pub fn and_callers(&self) -> impl Iterator<Item = &Frame> {
        std::iter::successors(Some(self), |frame| frame.caller.as_ref().map(|(caller, _)| &**caller))
    }

    pub fn binding(&self, place: Place) -> Binding {
        match place {
            Place::Cell(register)
                if let Some(&(_, binding)) = self.captures.iter().find(|(own, _)| *own == register) =>
            {
                binding
            }
            _ => Binding::Cell(Cell::of(self.id, place)),
        }
    }
}

impl Cell {
    pub fn of(frame: u64, place: Place) -> Cell {
        match place {
            Place::Local(register) | Place::Cell(register) => Cell::Local(frame, register),
            Place::Temp(register) => Cell::Temp(frame, register),
            Place::Global(slot) => Cell::Global(slot),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Binding {
    Cell(Cell),
    /// A variable that a function from outside holds: that input, and which of its variables.
    Captured(usize, usize),
}
