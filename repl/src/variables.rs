//! What the user's variables hold.
//! Invariant: looking computes nothing.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::rc::Rc;

use frit_gpu::{Array, shape_text};
use frit_interp::arrays::text::TextArray;
use frit_interp::{Interpreter, Value};

use crate::units;

/// Looking follows a `MemoryError` too, so it must take little memory itself.
const MOST_ITEMS: usize = 100_000;

/// The arrays in a value, or in the first items of a huge one.
pub fn arrays_in(value: &Value) -> Vec<Array> {
    value.arrays_among(MOST_ITEMS).collect()
}

/// `float32 (3, 4)` for an array, and the type's name for anything else.
pub fn kind_of(value: &Value) -> String {
    match value {
        Value::Array(array) => format!("{} {}", array.dtype(), shape_text(array.shape())),
        _ if let Some(text) = value.downcast::<TextArray>() => {
            format!("<U{} {}", text.width, shape_text(text.codes.shape()))
        }
        _ => value.type_name().to_string(),
    }
}

/// A variable, and the whole buffers that its arrays view.
pub struct Holding {
    pub name: Rc<str>,
    pub kind: String,
    pub stored_bytes: u64,
    /// What its pending arrays would take, once stored.
    pub pending_bytes: u64,
    /// An earlier variable that views the same buffer.
    pub shares_with: Option<Rc<str>>,
}

/// The variables that hold arrays: first those that take the most memory, then those that would.
pub fn largest(interp: &Interpreter) -> Vec<Holding> {
    let mut owners = std::collections::HashMap::new();
    let mut holdings = Vec::new();
    let mut globals = interp.globals();
    // A buffer belongs to a name that the user chose, before it does to `_`.
    globals.sort_by_key(|(name, _)| &**name == "_");
    for (name, value) in globals {
        let mut holding =
            Holding { name: name.clone(), kind: kind_of(&value), stored_bytes: 0, pending_bytes: 0, shares_with: None };
        let mut counted = HashSet::new();
        for array in arrays_in(&value).iter().filter(|array| counted.insert(array.buffer_identity())) {
            let total = if array.is_pending() { &mut holding.pending_bytes } else { &mut holding.stored_bytes };
            *total = total.saturating_add(array.buffer_bytes() as u64);
            let owner = owners.entry(array.buffer_identity()).or_insert_with(|| name.clone());
            if *owner != name {
                holding.shares_with.get_or_insert_with(|| owner.clone());
            }
        }
        if !counted.is_empty() {
            holdings.push(holding);
        }
    }
    holdings.sort_by_key(|holding| Reverse((holding.stored_bytes, holding.pending_bytes)));
    holdings
}

impl Holding {
    pub fn size(&self) -> String {
        units::bytes(self.stored_bytes.saturating_add(self.pending_bytes))
    }

    pub fn state(&self) -> String {
        let state = match (self.stored_bytes, self.pending_bytes) {
            (_, 0) => "stored",
            (0, _) => "pending",
            _ => "partly pending",
        };
        self.shares_with.as_ref().map_or(state.to_owned(), |owner| format!("{state}, shared with {owner}"))
    }
}
