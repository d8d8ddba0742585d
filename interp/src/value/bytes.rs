//! `bytes` and `bytearray`.
//! Invariant: no borrow of the bytes is held while a program's code runs.

use std::cell::{Ref, RefCell};
use std::fmt::Write;
use std::rc::Rc;

use super::{Iter, Object, Value};
use crate::{BinaryOp, CompareOp, Interpreter, Result, bail, error, limits};

pub struct Bytes {
    /// Shared with its iterators.
    pub data: Rc<RefCell<Vec<u8>>>,
    pub is_mutable: bool,
}

/// `as_text` puts the bytes past ASCII here, among the characters for private use, which are no letters and no spaces.
const PRIVATE_USE: u32 = 0xe000;

impl Value {
    pub fn as_bytes(&self) -> Option<Ref<'_, Vec<u8>>> {
        Some(self.plain().downcast::<Bytes>()?.data.borrow())
    }
}

impl Bytes {
    pub fn new(data: Vec<u8>, is_mutable: bool) -> Bytes {
        Bytes { data: Rc::new(data.into()), is_mutable }
    }

    /// Other bytes, of the same class.
    pub fn like(&self, data: Vec<u8>) -> Value {
        Value::object(Bytes::new(data, self.is_mutable))
    }

    /// A character for each byte, so that the methods of strings serve bytes too.
    pub fn as_text(data: &[u8]) -> String {
        let is_private = |byte: u8| !byte.is_ascii() || (0x1c..=0x1f).contains(&byte);
        data.iter()
            .filter_map(|&byte| char::from_u32(u32::from(byte) + if is_private(byte) { PRIVATE_USE } else { 0 }))
            .collect()
    }

    pub fn from_text(text: &str) -> Vec<u8> {
        text.chars().map(|character| character as u8).collect()
    }

    pub fn byte(interp: &mut Interpreter, value: &Value) -> Result<u8> {
        u8::try_from(interp.to_int(value)?).map_err(|_| error!(ValueError, "byte must be in range(0, 256)"))
    }

    /// A copy of other bytes, or the bytes with these values.
    pub fn collect(interp: &mut Interpreter, items: &Value) -> Result<Vec<u8>> {
        match items {
            _ if let Some(other) = items.as_bytes() => Ok(other.clone()),
            Value::Str(_) => bail!(TypeError, "a str becomes bytes with .encode()"),
            _ => interp.collect(items)?.iter().map(|item| Bytes::byte(interp, item)).collect(),
        }
    }

    pub fn check_length(length: usize) -> Result<()> {
        if length > limits::STRING_BYTES {
            bail!(MemoryError, "bytes are at most {} long", limits::STRING_BYTES);
        }
        limits::check_room(length)
    }

    fn len(&self) -> usize {
        self.data.borrow().len()
    }

    fn position(&self, interp: &mut Interpreter, index: &Value) -> Result<usize> {
        let (written, len) = (interp.to_int(index)?, self.len() as i128);
        let position = Some(if written < 0 { written + len } else { written }).filter(|at| (0..len).contains(at));
        position.map(|at| at as usize).ok_or_else(|| error!(IndexError, "index out of range"))
    }

    fn check_mutable(&self, doing: &str) -> Result<()> {
        if self.is_mutable { Ok(()) } else { bail!(TypeError, "'bytes' object does not support item {doing}") }
    }

    /// The bytes of `self op other`, for `+` and `*`.
    fn joined(&self, interp: &mut Interpreter, op: BinaryOp, other: &Value) -> Result<Option<Vec<u8>>> {
        Ok(match op {
            BinaryOp::Add if let Some(other) = other.as_bytes() => {
                Bytes::check_length(self.len() + other.len())?;
                Some([&self.data.borrow()[..], &other[..]].concat())
            }
            BinaryOp::Mul if other.as_int().is_some() || other.is_numpy_scalar() => {
                let count = interp.to_index(other)?.max(0) as usize;
                Bytes::check_length(self.len().saturating_mul(count))?;
                Some(self.data.borrow().repeat(count))
            }
            _ => None,
        })
    }

    fn formatted(&self, interp: &mut Interpreter, arguments: &Value) -> Result<Value> {
        let template = Bytes::as_text(&self.data.borrow());
        let text = interp.percent_format(&template, arguments, true)?;
        Ok(self.like(Bytes::from_text(text.as_str().unwrap_or_default())))
    }
}

impl Object for Bytes {
    fn type_name(&self) -> &str {
        if self.is_mutable { "bytearray" } else { "bytes" }
    }

    fn repr(&self, _: &mut Interpreter) -> Result<String> {
        let data = self.data.borrow();
        limits::check_room(4 * data.len())?;
        let quote = if data.contains(&b'\'') && !data.contains(&b'"') { '"' } else { '\'' };
        let mut text = format!("b{quote}");
        for &byte in data.iter() {
            match byte {
                b'\'' if quote == '"' && !self.is_mutable => text.push('\''),
                b'"' => text.push('"'),
                _ => _ = write!(text, "{}", byte.escape_ascii()),
            }
        }
        Ok(if self.is_mutable { format!("bytearray({text}{quote})") } else { format!("{text}{quote}") })
    }

    fn get_item(&self, interp: &mut Interpreter, index: &Value) -> Result<Value> {
        if let Value::Slice(slice) = index {
            let range = interp.slice_range_of(slice, || self.len())?;
            let data = self.data.borrow();
            return Ok(self.like(range.positions().map(|at| data[at]).collect()));
        }
        let position = self.position(interp, index)?;
        Ok(Value::Int(self.data.borrow()[position].into()))
    }

    fn set_item(&self, interp: &mut Interpreter, index: &Value, value: Value) -> Result<()> {
        self.check_mutable("assignment")?;
        let Value::Slice(slice) = index else {
            let (byte, position) = (Bytes::byte(interp, &value)?, self.position(interp, index)?);
            self.data.borrow_mut()[position] = byte;
            return Ok(());
        };
        let (new, range) = (Bytes::collect(interp, &value)?, interp.slice_range_of(slice, || self.len())?);
        Bytes::check_length(new.len())?;
        range.assign(&mut self.data.borrow_mut(), new)
    }

    fn delete_item(&self, interp: &mut Interpreter, index: &Value) -> Result<()> {
        self.check_mutable("deletion")?;
        if let Value::Slice(slice) = index {
            interp.slice_range_of(slice, || self.len())?.remove(&mut self.data.borrow_mut());
        } else {
            let position = self.position(interp, index)?;
            self.data.borrow_mut().remove(position);
        }
        Ok(())
    }

    fn binary(&self, interp: &mut Interpreter, op: BinaryOp, other: &Value, reflected: bool) -> Result<Option<Value>> {
        match op {
            BinaryOp::Mod if !reflected => self.formatted(interp, other).map(Some),
            BinaryOp::Add if reflected => Ok(None),
            _ => Ok(self.joined(interp, op, other)?.map(|data| self.like(data))),
        }
    }

    fn update(&self, interp: &mut Interpreter, op: BinaryOp, other: &Value) -> Result<bool> {
        if let (true, BinaryOp::Add, Some(more)) = (self.is_mutable, op, other.as_bytes().map(|more| more.clone())) {
            if self.len() + more.len() > self.data.borrow().capacity() {
                Bytes::check_length(self.len() + more.len())?;
            }
            self.data.borrow_mut().extend(more);
            return Ok(true);
        }
        let joined = if self.is_mutable { self.joined(interp, op, other)? } else { None };
        Ok(joined.map(|data| self.data.replace(data)).is_some())
    }

    fn compare(&self, _: &mut Interpreter, op: CompareOp, other: &Value) -> Result<Option<Value>> {
        Ok(other.as_bytes().map(|other| op.accepts(Some(self.data.borrow().cmp(&other))).into()))
    }

    fn contains(&self, interp: &mut Interpreter, item: &Value) -> Result<Option<bool>> {
        if let Some(part) = item.as_bytes() {
            return Ok(Some(memchr::memmem::find(&self.data.borrow(), &part).is_some()));
        }
        let byte = Bytes::byte(interp, item)?;
        Ok(Some(self.data.borrow().contains(&byte)))
    }

    fn iterate(&self, _: &mut Interpreter) -> Result<Option<Iter>> {
        let (data, mut positions) = (self.data.clone(), 0..);
        Ok(Some(Iter::from_fn(move |_| {
            Ok(positions.next().and_then(|at: usize| data.borrow().get(at).map(|&byte| Value::Int(byte.into()))))
        })))
    }

    fn length(&self, _: &mut Interpreter) -> Result<Option<usize>> {
        Ok(Some(self.len()))
    }
}
