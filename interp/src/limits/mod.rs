//! The stated limits on programs and their values.
//! Invariant: each is checked before the work or the allocation that it bounds, so passing one is a quick error.

mod headroom;

pub(crate) use headroom::{SMALL_BYTES, STEPS_PER_LOOK, check_headroom};

use crate::{Error, ErrorKind, Result};

/// Bytes in one script or input.
pub const SOURCE_BYTES: usize = 16 << 20;
/// Tokens in one script or input, which bounds the memory of its syntax tree.
pub const SOURCE_TOKENS: usize = 4_000_000;
/// Brackets inside brackets, as in CPython.
pub const BRACKET_DEPTH: usize = 200;
/// Blocks inside blocks, as in CPython.
pub const BLOCK_DEPTH: usize = 100;
/// Managers in one `with` statement.
pub const MANAGERS: usize = 20;
/// Operations inside operations in one expression; `a + b + c` counts two.
pub const EXPRESSION_DEPTH: usize = 3000;
/// Bytes in one field of an f-string, which keeps a file of unclosed fields from taking quadratic time.
pub const FIELD_BYTES: usize = 4096;
/// Calls inside calls, as in CPython.
pub const CALL_DEPTH: usize = 1000;
/// Containers or iterators inside one another, when printed, compared, hashed or advanced.
pub const DATA_DEPTH: usize = 1000;
/// Ancestors of a class.
pub const CLASS_ANCESTORS: usize = 1000;
/// Items in a list or a tuple: 1.2 GB of values.
pub const LIST_ITEMS: usize = 50_000_000;
/// Items in a dict or a set.
pub const DICT_ITEMS: usize = 10_000_000;
/// Positional arguments in one call, as `f(*items)` may give.
pub const CALL_ARGUMENTS: usize = 5_000_000;
/// Arrays that one call joins.
pub const JOINED_ARRAYS: usize = 1_000_000;
/// Bits in an `int`. A division or a conversion to text at this size takes about a second.
pub const INT_BITS: u64 = 4_000_000;
/// Bytes in a string.
pub const STRING_BYTES: usize = 500_000_000;
/// The width or the precision in a format specification.
pub const FORMAT_WIDTH: usize = 50_000;

/// Inputs whose text is kept, beyond those that define a live function, for late errors and `%explain` to quote.
pub(crate) const RECENT_SOURCES: usize = 2000;

/// The evaluator's own stack. It is only reserved: pages are touched as calls nest.
pub const STACK_BYTES: usize = 192 << 20;
/// A thread with this much left needs no other stack.
pub(crate) const STACK_AT_START: usize = 128 << 20;
/// What a call must find left of it: room for the deepest expression, and for a compiler below that.
pub(crate) const STACK_RESERVE: usize = 32 << 20;
/// A function of the library that Python calls makes do with this, since mapping a stack takes longer than most calls.
pub(crate) const STACK_FOR_LIBRARY: usize = 4 << 20;

/// Runs one level of a recursion whose depth the program chooses, on more stack if little is left.
#[inline]
pub(crate) fn with_stack<T>(work: impl FnOnce() -> T) -> T {
    /// Ample for one level, in a debug build too.
    const LEAST_LEFT: usize = 256 << 10;
    const GROWTH: usize = 4 << 20;
    stacker::maybe_grow(LEAST_LEFT, GROWTH, work)
}

/// Makes room for `more` items in a list, or says why there is none.
#[inline]
pub fn reserve_items<T>(items: &mut Vec<T>, more: usize) -> Result<()> {
    let wanted = items.len().saturating_add(more);
    if wanted > LIST_ITEMS {
        let message = format!("a list or tuple holds at most {LIST_ITEMS} items");
        return Err(Error::new(ErrorKind::MemoryError, message).with_help("use an array, which has no such limit"));
    }
    if wanted <= items.capacity() {
        return Ok(());
    }
    items.try_reserve(more).map_err(|_| Error::new(ErrorKind::MemoryError, format!("no memory for {wanted} items")))?;
    if wanted * size_of::<T>() > SMALL_BYTES { check_headroom(more * size_of::<T>()) } else { Ok(()) }
}

/// Makes room for `more` bytes in a string, or says why there is none.
#[inline]
pub fn reserve_text(text: &mut String, more: usize) -> Result<()> {
    let wanted = text.len().saturating_add(more);
    if wanted > STRING_BYTES {
        return Err(Error::new(ErrorKind::MemoryError, format!("a string holds at most {STRING_BYTES} bytes")));
    }
    if wanted <= text.capacity() {
        return Ok(());
    }
    text.try_reserve(more).map_err(|_| Error::new(ErrorKind::MemoryError, format!("no memory for {wanted} bytes")))?;
    if wanted > SMALL_BYTES { check_headroom(more) } else { Ok(()) }
}

/// Fails now if there would be no memory for this many bytes.
#[inline]
pub fn check_room(bytes: usize) -> Result<()> {
    if bytes <= SMALL_BYTES {
        return Ok(());
    }
    let mut room = Vec::<u8>::new();
    let reserved = std::hint::black_box(&mut room).try_reserve(bytes);
    reserved.map_err(|_| Error::new(ErrorKind::MemoryError, format!("no memory for {bytes} bytes")))?;
    check_headroom(bytes)
}

/// Appends to a string, within the limit.
#[inline]
pub fn push_text(text: &mut String, more: &str) -> Result<()> {
    reserve_text(text, more.len())?;
    text.push_str(more);
    Ok(())
}

/// The error for an `int` past `INT_BITS`.
pub fn int_overflow() -> Error {
    Error::new(ErrorKind::OverflowError, format!("an int holds at most {INT_BITS} bits"))
        .with_help("use a float, or reduce as you go, as pow(a, b, modulus) does")
}
