//! Iteration in progress. The built-in iterators are plain data, so that compiled code can take a loop over midway.
//! Invariant: an iterator that has ended holds nothing, so it keeps no array alive.

use std::cell::{RefCell, RefMut};
use std::rc::Rc;

use frit_gpu::Array;

use super::{Dict, List, Moving, Range, Text, Tuple, Value, release};
use crate::vm::{Frame, Signal};
use crate::{CallArgs, Interpreter, Result, arrays, bail, error, limits};

type NextItem = dyn FnMut(&mut Interpreter) -> Result<Option<Value>>;

/// A position is that of the next item.
#[derive(Default)]
pub enum Iter {
    #[default]
    Done,
    /// `length` is the range's. A reversed range is a range too.
    Range {
        range: Range,
        position: u64,
        length: u64,
    },
    List(Rc<List>, usize),
    /// `reversed(list)`, with the count of items before those already given. It ends if the list gets shorter than that.
    ReversedList(Rc<List>, usize),
    Tuple(Rc<Tuple>, usize),
    /// An array's first axis.
    Rows(Array, usize),
    /// A string, and an offset in bytes.
    Characters(Text, usize),
    /// It is an error if the dict no longer has the keys of this version.
    Dict {
        dict: Rc<Dict>,
        part: DictPart,
        version: [usize; 2],
        position: usize,
    },
    /// The next count is `None` once it is past 128 bits.
    Enumerate {
        items: Box<Iter>,
        count: Option<i128>,
    },
    Zip {
        sources: Vec<Iter>,
        is_strict: bool,
    },
    Map {
        function: Value,
        sources: Vec<Iter>,
    },
    /// It has one source.
    Filter {
        function: Value,
        sources: Vec<Iter>,
    },
    /// An iterator that is itself a value, such as the `zip` in `enumerate(zip(a, b))`.
    Shared(Rc<LazyIter>),
    Generator(Box<Frame>),
    Custom(Box<NextItem>),
}

/// What iterating a dict, or a view of it, gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DictPart {
    Keys,
    Values,
    Items,
}

impl DictPart {
    pub fn of(self, key: Value, value: Value) -> Value {
        match self {
            DictPart::Keys => key,
            DictPart::Values => value,
            DictPart::Items => Value::tuple([key, value]),
        }
    }
}

impl Iter {
    /// Calls `step` for each item, until it gives `None`.
    pub fn from_fn(step: impl FnMut(&mut Interpreter) -> Result<Option<Value>> + 'static) -> Iter {
        Iter::Custom(Box::new(step))
    }

    pub fn from_range(range: &Range) -> Iter {
        Iter::Range { range: *range, position: 0, length: range.len() }
    }

    pub fn from_dict(dict: Rc<Dict>, part: DictPart) -> Iter {
        Iter::Dict { version: dict.version(), dict, part, position: 0 }
    }

    #[inline(always)]
    pub fn next(&mut self, interp: &mut Interpreter) -> Result<Option<Value>> {
        match self.next_at_hand() {
            Some(item) => Ok(Some(item.into_value())),
            None => self.next_computed(interp),
        }
    }

    /// The same, into a place. Says whether there was one.
    #[inline(always)]
    fn next_into(&mut self, interp: &mut Interpreter, place: &mut Value) -> Result<bool> {
        let item = match self.next_at_hand() {
            None => Moving::of_next(self.next_computed(interp))?,
            item => item,
        };
        Ok(item.map(|item| item.put(place)).is_some())
    }

    /// The next item of a range, a list or a tuple, if there is one.
    #[inline(always)]
    pub(crate) fn next_at_hand(&mut self) -> Option<Moving> {
        let (item, position) = match self {
            Iter::Range { range, position, length } if *position < *length => {
                *position += 1;
                return Some(Moving::new(Value::Int(range.at(*position - 1))));
            }
            Iter::List(list, position) => (Moving::cloned(list.borrow().get(*position)?), position),
            Iter::Tuple(tuple, position) => (Moving::cloned(tuple.get(*position)?), position),
            _ => return None,
        };
        *position += 1;
        Some(item)
    }

    #[inline(never)]
    fn next_computed(&mut self, interp: &mut Interpreter) -> Result<Option<Value>> {
        let item = match self {
            Iter::Generator(_) => return Ok(self.resume(interp)?.then(|| interp.take_result().into_value())),
            Iter::Shared(shared) => shared.next_moving(interp)?,
            Iter::Custom(step) => Moving::of_next(step(interp))?,
            _ if self.gives_pairs() => return self.next_made_pair(interp),
            _ => return self.next_of_other(interp),
        };
        if item.is_none() {
            *self = Iter::Done;
        }
        Ok(item.map(Moving::into_value))
    }

    #[inline(never)]
    fn next_made_pair(&mut self, interp: &mut Interpreter) -> Result<Option<Value>> {
        let mut is_found = false;
        let pair = Moving::of(Tuple::short(2, |places| {
            let Ok(places) = places.try_into() else { unreachable!("a pair has two places") };
            self.next_pair(interp, places).map(|found| is_found = found)
        }))?;
        Ok(Some(pair.into_value()).filter(|_| is_found))
    }

    #[inline(never)]
    fn next_of_other(&mut self, interp: &mut Interpreter) -> Result<Option<Value>> {
        let item = match self {
            Iter::Generator(_) | Iter::Shared(_) | Iter::Custom(_) => unreachable!("`next_computed` has these"),
            Iter::Done | Iter::Range { .. } | Iter::List(..) | Iter::Tuple(..) | Iter::Enumerate { .. } => None,
            Iter::ReversedList(list, left) => {
                left.checked_sub(1).and_then(|last| list.get(last)).inspect(|_| *left -= 1)
            }
            Iter::Rows(array, position) => arrays::row(interp, array, *position)?.inspect(|_| *position += 1),
            Iter::Characters(text, offset) => {
                text[*offset..].chars().next().inspect(|character| *offset += character.len_utf8()).map(Value::from)
            }
            Iter::Dict { dict, part, version, position } => {
                let mut pair = [Value::None, Value::None];
                if next_in_dict(dict, *version, position, &mut pair)? {
                    return Ok(Some(Moving::taken(&mut pair[usize::from(*part == DictPart::Values)]).into_value()));
                }
                None
            }
            Iter::Zip { sources, is_strict } => next_zipped(interp, sources, *is_strict)?,
            Iter::Map { function, sources } => {
                let item = next_mapped(interp, function, sources);
                interp.ended_by_stop(item)?
            }
            Iter::Filter { function, sources } => {
                let item = next_accepted(interp, function, &mut sources[0]);
                interp.ended_by_stop(item)?
            }
        };
        if item.is_none() {
            *self = Iter::Done;
        }
        Ok(item)
    }

    /// Runs a generator, and says whether it has left an item as the interpreter's result.
    #[inline(never)]
    fn resume(&mut self, interp: &mut Interpreter) -> Result<bool> {
        let Iter::Generator(frame) = self else { return Ok(false) };
        if interp.advance(frame, Signal::Send(Value::None)).inspect_err(|_| *self = Iter::Done)? {
            return Ok(true);
        }
        let returned = interp.take_result().into_value();
        interp.stopped_with(returned);
        *self = Iter::Done;
        Ok(false)
    }

    /// Whether each item is a pair that would have to be made.
    #[inline]
    pub(crate) fn gives_pairs(&self) -> bool {
        match self {
            Iter::Enumerate { .. } | Iter::Dict { part: DictPart::Items, .. } => true,
            Iter::Zip { sources, is_strict } => sources.len() == 2 && !is_strict,
            _ => false,
        }
    }

    /// Puts the parts of such an iterator's next item in `pair`, and says whether there was one.
    #[inline(always)]
    pub(crate) fn next_pair(&mut self, interp: &mut Interpreter, pair: &mut [Value; 2]) -> Result<bool> {
        let is_found = match self {
            Iter::Dict { dict, version, position, .. } => next_in_dict(dict, *version, position, pair)?,
            Iter::Enumerate { items, count } => {
                let is_found = items.next_into(interp, &mut pair[1])?;
                if is_found {
                    let current = count.ok_or_else(|| error!(OverflowError, "enumerate() counts within 128 bits"))?;
                    *count = current.checked_add(1);
                    Moving::new(current.into()).put(&mut pair[0]);
                }
                is_found
            }
            Iter::Zip { sources, .. } => {
                sources[0].next_into(interp, &mut pair[0])? && sources[1].next_into(interp, &mut pair[1])?
            }
            _ => false,
        };
        if !is_found {
            *self = Iter::Done;
        }
        Ok(is_found)
    }

    /// How many items it is sure to give without error, if nothing changes what it goes through. `None` if items
    /// come from running code, or from an inner iterator that something else can advance.
    pub fn remaining(&self) -> Option<u64> {
        let past = |length: usize, position: usize| Some(length.saturating_sub(position) as u64);
        match self {
            Iter::Done => Some(0),
            Iter::Range { position, length, .. } => Some(length - position),
            Iter::List(list, position) => past(list.borrow().len(), *position),
            Iter::ReversedList(list, left) => Some(if *left <= list.borrow().len() { *left as u64 } else { 0 }),
            Iter::Tuple(tuple, position) => past(tuple.len(), *position),
            Iter::Rows(array, position) => past(array.shape().first().copied()?, *position),
            Iter::Characters(text, offset) => Some(text[*offset..].chars().count() as u64),
            Iter::Dict { dict, version, position, .. } => {
                past(dict.len(), *position).filter(|_| dict.version() == *version)
            }
            Iter::Enumerate { items, count } => {
                items.remaining().filter(|&left| count.is_some_and(|count| count.checked_add(left.into()).is_some()))
            }
            Iter::Zip { sources, .. } if sources.is_empty() => Some(0),
            Iter::Zip { sources, .. } => {
                sources.iter().try_fold(u64::MAX, |least, source| Some(least.min(source.remaining()?)))
            }
            Iter::Shared(shared) if Rc::strong_count(shared) == 1 => limits::with_stack(|| shared.state()?.remaining()),
            Iter::Shared(_) | Iter::Map { .. } | Iter::Filter { .. } | Iter::Generator(_) | Iter::Custom(_) => None,
        }
    }

    /// Passes over `count` items, which must be no more than `remaining` gave.
    pub fn advance(&mut self, count: u64) {
        match self {
            Iter::Range { position, .. } => *position += count,
            Iter::List(_, position)
            | Iter::Tuple(_, position)
            | Iter::Rows(_, position)
            | Iter::Dict { position, .. } => {
                *position += count as usize;
            }
            Iter::ReversedList(_, left) => *left -= count as usize,
            Iter::Characters(text, offset) => {
                *offset += text[*offset..].chars().take(count as usize).map(char::len_utf8).sum::<usize>();
            }
            Iter::Enumerate { items, count: next } => {
                items.advance(count);
                *next = next.and_then(|next| next.checked_add(count.into()));
            }
            Iter::Zip { sources, .. } => sources.iter_mut().for_each(|source| source.advance(count)),
            Iter::Shared(shared) => limits::with_stack(|| {
                shared.state().into_iter().for_each(|mut inner| inner.advance(count));
            }),
            Iter::Done | Iter::Map { .. } | Iter::Filter { .. } | Iter::Generator(_) | Iter::Custom(_) => {}
        }
    }
}

#[inline]
fn next_in_dict(dict: &Dict, version: [usize; 2], position: &mut usize, pair: &mut [Value; 2]) -> Result<bool> {
    match dict.version() {
        [len, _] if len != version[0] => bail!(RuntimeError, "dictionary changed size during iteration"),
        now if now != version => bail!(RuntimeError, "dictionary keys changed during iteration"),
        _ => Ok(dict.item_into(std::mem::replace(position, *position + 1), pair)),
    }
}

fn next_mapped(interp: &mut Interpreter, function: &Value, sources: &mut [Iter]) -> Result<Option<Value>> {
    interp.back_edge()?;
    let mut items = CallArgs::default();
    for source in sources {
        let Some(item) = source.next(interp)? else { return Ok(None) };
        items.push(Moving::new(item));
    }
    interp.call_with(function, &mut items).map(Some)
}

fn next_accepted(interp: &mut Interpreter, function: &Value, source: &mut Iter) -> Result<Option<Value>> {
    while let Some(item) = source.next(interp)? {
        interp.back_edge()?;
        let verdict = if function.is_none() { item.clone() } else { interp.call(function, [item.clone()])? };
        if interp.truth(&verdict)? {
            return Ok(Some(item));
        }
    }
    Ok(None)
}

/// Takes from the sources only what CPython would.
fn next_zipped(interp: &mut Interpreter, sources: &mut [Iter], is_strict: bool) -> Result<Option<Value>> {
    let mut items = smallvec::SmallVec::<[Value; 3]>::new();
    for source in &mut *sources {
        let Some(item) = source.next(interp)? else { break };
        items.push(item);
    }
    match items.len() {
        given if given == sources.len() => Ok((given > 0).then(|| Value::tuple(items))),
        _ if !is_strict => Ok(None),
        0 => {
            for (position, source) in sources.iter_mut().enumerate() {
                if source.next(interp)?.is_some() {
                    bail!(ValueError, "zip() argument {} is longer than argument 1", position + 1);
                }
            }
            Ok(None)
        }
        given => bail!(ValueError, "zip() argument {} is shorter than argument 1", given + 1),
    }
}

/// An iterator that is itself a value, such as a generator or the result of `zip`.
pub struct LazyIter {
    pub name: &'static str,
    state: RefCell<Iter>,
}

impl LazyIter {
    pub(super) fn new(name: &'static str, iter: Iter) -> LazyIter {
        LazyIter { name, state: RefCell::new(iter) }
    }

    /// `None` while it is computing an item.
    #[inline(always)]
    pub fn state(&self) -> Option<RefMut<'_, Iter>> {
        self.state.try_borrow_mut().ok()
    }

    pub fn next(&self, interp: &mut Interpreter) -> Result<Option<Value>> {
        Ok(self.next_moving(interp)?.map(Moving::into_value))
    }

    #[inline(always)]
    pub(crate) fn next_moving(&self, interp: &mut Interpreter) -> Result<Option<Moving>> {
        let Some(mut state) = self.state() else { bail!(ValueError, "generator already executing") };
        interp.check_interrupt()?;
        match &mut *state {
            // A generator's frame counts as a call, and the next two hold no other iterator.
            Iter::Generator(_) => Ok(state.resume(interp)?.then(|| interp.take_result())),
            Iter::Characters(text, offset) if let Some(&byte @ ..0x80) = text.as_bytes().get(*offset) => {
                *offset += 1;
                Ok(Some(Moving::new(char::from(byte).into())))
            }
            Iter::Characters(..) | Iter::Dict { .. } => Moving::of_next(state.next_computed(interp)),
            _ => Moving::of_next(interp.nested("advancing an iterator", |interp| state.next(interp))),
        }
    }
}

impl Drop for LazyIter {
    fn drop(&mut self) {
        if !matches!(self.state.get_mut(), Iter::Done | Iter::Range { .. }) {
            release(self.state.take());
        }
    }
}
