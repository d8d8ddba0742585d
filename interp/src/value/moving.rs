//! Moves values a word at a time.
//!
//! The compiler copies a value with one load of 16 bytes. If the value was just made, by stores of 8, that load waits
//! for them to retire, which took a third of the time of calls and attributes. Loads of 8 bytes never wait.
//!
//! Invariant: a `Moving` owns its value. Dropping one leaks the value, so each is put somewhere before anything can fail.

use std::mem::{ManuallyDrop, MaybeUninit, forget, replace};

use super::Value;
use super::function::Positional;
use crate::Result;
use crate::tag::tag_of;

type Word = MaybeUninit<u64>;

/// A value on its way from one place to another, in the processor's registers.
#[must_use]
pub(crate) struct Moving(Word, Word, Word);

const _: () = assert!(size_of::<Value>() == 3 * size_of::<Word>() && align_of::<Value>() == align_of::<Word>());

impl Moving {
    /// # Safety
    /// The caller gives up one ownership of the value.
    #[inline(always)]
    unsafe fn read(value: &Value) -> Moving {
        let words = std::ptr::from_ref(value).cast::<Word>();
        // SAFETY: a value is three words. The reads are volatile only so that they are not merged.
        unsafe { Moving(words.read_volatile(), words.add(1).read_volatile(), words.add(2).read_volatile()) }
    }

    #[inline(always)]
    pub fn new(value: Value) -> Moving {
        // SAFETY: the value is not dropped.
        unsafe { Moving::read(&ManuallyDrop::new(value)) }
    }

    /// The same for a result, which `?` would copy.
    #[inline(always)]
    pub fn of(result: Result<Value>) -> Result<Moving> {
        match result {
            Ok(ref value) => {
                // SAFETY: the result is not dropped.
                let moving = unsafe { Moving::read(value) };
                forget(result);
                Ok(moving)
            }
            Err(error) => Err(error),
        }
    }

    /// And for what an iterator gives.
    #[inline(always)]
    pub fn of_next(result: Result<Option<Value>>) -> Result<Option<Moving>> {
        match result {
            Ok(ref item) => {
                // SAFETY: the result is not dropped.
                let moving = item.as_ref().map(|value| unsafe { Moving::read(value) });
                forget(result);
                Ok(moving)
            }
            Err(error) => Err(error),
        }
    }

    #[inline(always)]
    pub fn cloned(value: &Value) -> Moving {
        value.count_references();
        // SAFETY: the references that the copy holds have just been counted.
        unsafe { Moving::read(value) }
    }

    /// Leaves `None`.
    #[inline(always)]
    pub fn taken(value: &mut Value) -> Moving {
        // SAFETY: the value is overwritten, and not dropped.
        let moving = unsafe { Moving::read(value) };
        forget(replace(value, Value::None));
        moving
    }

    #[inline(always)]
    pub fn put(self, place: &mut Value) {
        place.empty();
        let words = std::ptr::from_mut(place).cast::<Word>();
        // SAFETY: these are the words of a value that this owns, and the one that they replace needs no dropping.
        unsafe {
            words.write(self.0);
            words.add(1).write(self.1);
            words.add(2).write(self.2);
        }
    }

    /// For a place that holds `None`.
    #[inline(always)]
    pub fn fill(self, place: &mut Value) {
        forget(replace(place, self.into_value()));
    }

    #[inline(always)]
    pub fn is_array(&self) -> bool {
        matches!(*ManuallyDrop::new(Moving(self.0, self.1, self.2).into_value()), Value::Array(_))
    }

    /// An ordinary `push` would copy the value. The list has room for one more.
    #[inline(always)]
    pub fn push_onto(self, list: &mut Vec<Value>) {
        list.spare_capacity_mut()[0].write(self.into_value());
        // SAFETY: the place after the last has just been filled.
        unsafe { list.set_len(list.len() + 1) }
    }

    #[inline(always)]
    pub fn push_onto_arguments(self, arguments: &mut Positional) {
        let last = arguments.len();
        if last == arguments.capacity() {
            arguments.reserve(1);
        }
        // SAFETY: there is room after the last, which is filled before it counts.
        unsafe {
            arguments.as_mut_ptr().add(last).write(self.into_value());
            arguments.set_len(last + 1);
        }
    }

    #[inline(always)]
    pub fn into_value(self) -> Value {
        // SAFETY: these are the words of a value that this owns.
        unsafe { std::mem::transmute::<[Word; 3], Value>([self.0, self.1, self.2]) }
    }
}

impl Clone for Value {
    #[inline(always)]
    fn clone(&self) -> Value {
        Moving::cloned(self).into_value()
    }
}

impl Value {
    /// Whether it is one of the common values that need no dropping.
    #[inline(always)]
    pub(crate) fn is_bare(&self) -> bool {
        Value::BARE_TAGS.wrapping_shr(self.tag() as u32) & 1 == 1
    }

    /// A bit for the tag of each of those.
    pub(crate) const BARE_TAGS: u64 = {
        let bare = [Value::None, Value::Bool(false), Value::Int(0), Value::Float(0.0)];
        let tags = 1 << bare[0].tag() | 1 << bare[1].tag() | 1 << bare[2].tag() | 1 << bare[3].tag();
        forget(bare);
        tags
    };

    #[inline(always)]
    const fn tag(&self) -> u64 {
        // SAFETY: `BARE_TAGS` reads this word of `None`, which has nothing but a tag, and would not compile otherwise.
        unsafe { tag_of(self) }
    }

    /// Drops what it holds, with no call if that is nothing.
    #[inline(always)]
    pub(crate) fn empty(&mut self) {
        if !self.is_bare() {
            *self = Value::None;
        }
    }

    /// Does what cloning its parts does, short of copying them: a clone of each has the same bits.
    #[inline(always)]
    fn count_references(&self) {
        fn count<T: Clone>(part: &T) {
            forget(part.clone());
        }
        if self.is_bare() {
            return;
        }
        match self {
            Value::None | Value::Ellipsis | Value::NotImplemented | Value::Bool(_) | Value::Int(_) => {}
            Value::Float(_) | Value::Complex(_) | Value::Scalar(_) | Value::DType(_) => {}
            Value::BigInt(part) => count(part),
            Value::Str(part) => count(part),
            Value::Tuple(part) => count(part),
            Value::List(part) => count(part),
            Value::Dict(part) => count(part),
            Value::Range(part) => count(part),
            Value::Slice(part) => count(part),
            Value::Function(part) => count(part),
            Value::Native(part) => count(part),
            Value::Method(part) => count(part),
            Value::Module(part) => count(part),
            Value::Class(part) => count(part),
            Value::Instance(part) => count(part),
            Value::Iterator(part) => count(part),
            Value::Object(part) => count(part),
            Value::Array(part) | Value::LazyScalar(part) => count(part),
        }
    }
}
