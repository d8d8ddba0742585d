//! Takes values apart into their arrays and all else that code can see of them, and puts results together again.
//!
//! Invariant: code with no effects cannot tell two values with equal outlines apart, but by their arrays.

use std::rc::Rc;

use frit_gpu::{Array, DType, Shape};

use crate::code::Code;
use crate::{Dict, Interpreter, Result, Value};

/// Values of more pieces than this take too long to go through at each call.
const MOST_PIECES: usize = 1024;

#[derive(Default)]
pub(super) struct Outline {
    pub pieces: Vec<Piece>,
    pub arrays: Vec<Array>,
    /// The identities of the arrays, lists, dicts and functions, in the order in which they were met.
    seen: Vec<u128>,
}

#[derive(Clone, PartialEq)]
pub(super) enum Piece {
    Unbound,
    Constant(Constant),
    /// The address of a built-in, or of something that code with no effects does not reach.
    Opaque(usize),
    Array(DType, Shape),
    LazyScalar(DType),
    /// These come before their items: for a function, what it has captured and its defaults.
    Tuple(usize),
    List(usize),
    Dict(usize),
    Slice,
    Function(Shared),
    /// What was met at this position of `seen`.
    Again(usize),
}

#[derive(Clone)]
pub(super) struct Constant(Value);

#[derive(Clone)]
pub(super) struct Shared(Rc<Code>);

impl PartialEq for Constant {
    fn eq(&self, other: &Constant) -> bool {
        match (&self.0, &other.0) {
            (Value::Complex(a), Value::Complex(b)) => [a.re, a.im].map(f64::to_bits) == [b.re, b.im].map(f64::to_bits),
            (Value::Scalar(a), Value::Scalar(b)) => (a.dtype(), a.words()) == (b.dtype(), b.words()),
            (a, b) => a.is(b),
        }
    }
}

impl PartialEq for Shared {
    fn eq(&self, other: &Shared) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }
}

impl Outline {
    /// Adds a value, or a variable's lack of one. `None` if it holds too much, or anything whose state is hidden.
    pub fn add(&mut self, value: Option<&Value>) -> Option<()> {
        let Some(value) = value else { return self.push(Piece::Unbound) };
        let identity = match value {
            Value::Array(array) | Value::LazyScalar(array) => Some(array.identity()),
            Value::List(_) | Value::Dict(_) | Value::Function(_) => value.address().map(|address| address as u128),
            _ => None,
        };
        if let Some(position) = identity.and_then(|identity| self.seen.iter().position(|&seen| seen == identity)) {
            return self.push(Piece::Again(position));
        }
        self.seen.extend(identity);
        match value {
            Value::Array(array) | Value::LazyScalar(array) => {
                self.arrays.push(array.clone());
                self.push(match value {
                    Value::Array(_) => Piece::Array(array.dtype(), Shape::from_slice(array.shape())),
                    _ => Piece::LazyScalar(array.dtype()),
                })
            }
            Value::Tuple(items) if items.names.is_none() => {
                self.add_all(Piece::Tuple(items.len()), items.iter().cloned())
            }
            Value::List(items) => self.add_all(Piece::List(items.borrow().len()), items.borrow().iter().cloned()),
            Value::Dict(dict) => self.add_all(Piece::Dict(dict.len()), dict.items().flat_map(<[Value; 2]>::from)),
            Value::Slice(slice) => {
                self.add_all(Piece::Slice, [&slice.start, &slice.stop, &slice.step].map(Value::clone))
            }
            Value::Function(function) if function.attributes.get().is_none() => {
                self.push(Piece::Function(Shared(function.code.clone())))?;
                function.captured.iter().try_for_each(|variable| self.add(variable.borrow().as_ref()))?;
                function.defaults.iter().try_for_each(|default| self.add(default.as_ref()))
            }
            Value::Native(_) | Value::Module(_) | Value::Class(_) | Value::Object(_) => {
                self.push(Piece::Opaque(value.address()?))
            }
            Value::Tuple(_) | Value::Function(_) | Value::Method(_) | Value::Instance(_) | Value::Iterator(_) => None,
            _ => self.push(Piece::Constant(Constant(value.clone()))),
        }
    }

    fn add_all(&mut self, container: Piece, items: impl IntoIterator<Item = Value>) -> Option<()> {
        self.push(container)?;
        items.into_iter().try_for_each(|item| self.add(Some(&item)))
    }

    fn push(&mut self, piece: Piece) -> Option<()> {
        (self.pieces.len() < MOST_PIECES).then(|| self.pieces.push(piece))
    }

    /// Whether these are the very same lists, dicts and arrays, holding the same.
    pub fn is_unchanged_in(&self, later: &Outline) -> bool {
        self.pieces == later.pieces && self.seen == later.seen
    }

    /// The outline of a result, if it is plain data that shares nothing with this one, and so can be [built](build) anew.
    pub fn of_result(&self, result: &Value) -> Option<Outline> {
        let mut outline = Outline { seen: self.seen.clone(), ..Outline::default() };
        outline.add(Some(result))?;
        let is_data = |piece: &Piece| {
            !matches!(piece, Piece::Unbound | Piece::Opaque(_) | Piece::Slice | Piece::Function(_) | Piece::Again(_))
        };
        outline.pieces.iter().all(is_data).then_some(outline)
    }
}

/// The next value of a result's outline, with these arrays in it.
pub(super) fn build<'a>(
    interp: &mut Interpreter,
    pieces: &mut impl Iterator<Item = &'a Piece>,
    arrays: &mut impl Iterator<Item = Array>,
) -> Result<Value> {
    let piece = pieces.next();
    let mut items = |count: usize| (0..count).map(|_| build(interp, pieces, arrays)).collect::<Result<Vec<_>>>();
    Ok(match piece {
        Some(Piece::Constant(constant)) => constant.0.clone(),
        Some(Piece::Array(..)) => arrays.next().map_or(Value::None, Value::Array),
        Some(Piece::LazyScalar(_)) => arrays.next().map_or(Value::None, Value::LazyScalar),
        Some(&Piece::Tuple(count)) => Value::tuple(items(count)?),
        Some(&Piece::List(count)) => Value::list(items(count)?),
        Some(&Piece::Dict(count)) => {
            let dict = Dict::default();
            for pair in items(2 * count)?.chunks(2) {
                dict.insert(interp.key_in(&dict, &pair[0])?, pair[0].clone(), pair[1].clone())?;
            }
            dict.into()
        }
        _ => unreachable!("a result is plain data"),
    })
}
