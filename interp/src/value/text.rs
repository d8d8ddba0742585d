//! Strings, held as UTF-8 and counted in characters.
//! Invariant: a string is short exactly when it fits in place, and the bytes after a short one's end are zero.

use std::cell::{Cell, RefCell};
use std::ops::Deref;
use std::rc::Rc;

use super::key::mixed;
use crate::{Result, limits};

/// What fits beside a tag and a length in the room of two pointers.
const SHORT_BYTES: usize = 14;

/// A long string that is not ASCII notes where every so many characters start, so that finding any takes a short walk.
const MARK_SPACING: usize = 32;

#[derive(Clone)]
pub struct Text(Held);

#[derive(Clone)]
enum Held {
    Short { length: u8, bytes: [u8; SHORT_BYTES] },
    Long(Rc<Long>),
}

/// What is known of the text is found when it is first asked for.
#[derive(Default)]
struct Long {
    text: String,
    hash: Cell<Option<i64>>,
    characters: Cell<Option<usize>>,
    /// The offset of character `MARK_SPACING * (n + 1)`, as far as any has been needed.
    marks: RefCell<Vec<usize>>,
}

impl Text {
    /// The parts end to end, within the limit on a string's size.
    #[inline]
    pub fn joined(first: &str, second: &str) -> Result<Text> {
        let length = first.len() + second.len();
        if length <= SHORT_BYTES {
            return Ok(Text::short(first, second));
        }
        let mut text = String::new();
        limits::reserve_text(&mut text, length)?;
        text.push_str(first);
        text.push_str(second);
        Ok(Text::long(text))
    }

    /// The same for two strings of the program's.
    #[inline]
    pub(crate) fn followed_by(&self, other: &Text) -> Result<Text> {
        match (&self.0, &other.0) {
            (&Held::Short { length, bytes }, &Held::Short { length: more, bytes: others })
                if usize::from(length + more) <= SHORT_BYTES =>
            {
                Ok(Text::packed(widened(bytes) | widened(others) << (8 * length), usize::from(length + more)))
            }
            _ => Text::joined(self, other),
        }
    }

    #[inline]
    fn short(first: &str, second: &str) -> Text {
        Text::packed(bits_of(first) | bits_of(second) << (8 * first.len()), first.len() + second.len())
    }

    /// Short strings are put together in registers: bytes stored one by one would hold up the load of the whole value.
    #[inline(always)]
    fn packed(bits: u128, length: usize) -> Text {
        let [bytes @ .., _, _] = bits.to_le_bytes();
        Text(Held::Short { length: length as u8, bytes })
    }

    fn long(text: String) -> Text {
        Text(Held::Long(Rc::new(Long { text, ..Long::default() })))
    }

    /// Grows in place if nothing else holds this string, so that building one piece by piece takes linear time.
    pub fn append(&mut self, more: &str) -> Result<()> {
        let Some(long) = (if let Held::Long(long) = &mut self.0 { Rc::get_mut(long) } else { None }) else {
            return Text::joined(self, more).map(|joined| *self = joined);
        };
        limits::push_text(&mut long.text, more)?;
        long.hash.set(None);
        long.characters.update(|count| count.map(|count| count + more.chars().count()));
        Ok(())
    }

    /// Python's `len`.
    #[inline]
    pub fn characters(&self) -> usize {
        match &self.0 {
            Held::Short { length, bytes } if bytes.is_ascii() => usize::from(*length),
            Held::Short { .. } => self.chars().count(),
            Held::Long(long) => long.characters.get().unwrap_or_else(|| {
                long.characters.set(Some(long.text.chars().count()));
                self.characters()
            }),
        }
    }

    /// Where a character starts, in bytes. The position is at most the number of characters.
    #[inline]
    pub fn offset_of(&self, position: usize) -> usize {
        if self.characters() == self.len() {
            return position;
        }
        let (start, steps) = match &self.0 {
            Held::Long(long) if position >= MARK_SPACING => {
                (long.mark(position / MARK_SPACING), position % MARK_SPACING)
            }
            _ => (0, position),
        };
        advanced(self, start, steps)
    }

    /// The characters from one position up to another.
    #[inline]
    pub fn between(&self, start: usize, stop: usize) -> &str {
        let first = self.offset_of(start);
        let is_near = stop - start < MARK_SPACING && self.characters() != self.len();
        &self[first..if is_near { advanced(self, first, stop - start) } else { self.offset_of(stop) }]
    }

    /// `part in self`
    #[inline]
    pub(crate) fn has(&self, part: &str) -> bool {
        if let [byte] = part.as_bytes() { self.as_bytes().contains(byte) } else { self.contains(part) }
    }

    #[inline(always)]
    pub(super) fn hash_value(&self) -> i64 {
        match &self.0 {
            Held::Short { bytes, .. } => short_hash(widened(*bytes)),
            Held::Long(long) => long.hash.get().unwrap_or_else(|| long.find_hash()),
        }
    }

    /// What `hash_value` gives for this string.
    #[inline]
    pub(super) fn hash_of(text: &str) -> i64 {
        if text.len() <= SHORT_BYTES { short_hash(bits_of(text)) } else { mixed(text) }
    }
}

impl Long {
    fn find_hash(&self) -> i64 {
        let hash = Text::hash_of(&self.text);
        self.hash.set(Some(hash));
        hash
    }

    /// The offset of character `MARK_SPACING * number`, for a number from 1 on.
    fn mark(&self, number: usize) -> usize {
        let marks = &mut *self.marks.borrow_mut();
        while marks.len() < number {
            marks.push(advanced(&self.text, marks.last().copied().unwrap_or(0), MARK_SPACING));
        }
        marks[number - 1]
    }
}

/// The bytes of a short string, the first lowest.
#[inline(always)]
fn bits_of(text: &str) -> u128 {
    let bytes = text.as_bytes();
    // The two ends overlap, and agree where they do.
    if let Some((&head, &tail)) = bytes.first_chunk().zip(bytes.last_chunk()) {
        u128::from(u64::from_le_bytes(head)) | u128::from(u64::from_le_bytes(tail)) << (8 * (bytes.len() - 8))
    } else if let Some((&head, &tail)) = bytes.first_chunk().zip(bytes.last_chunk()) {
        (u64::from(u32::from_le_bytes(head)) | u64::from(u32::from_le_bytes(tail)) << (8 * (bytes.len() - 4))).into()
    } else {
        bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u32::from(byte)).into()
    }
}

/// Never negative. It folds a full product, as `rustc-hash` does for bytes, with two of that crate's constants.
#[inline(always)]
fn short_hash(bits: u128) -> i64 {
    let product =
        u128::from(bits as u64 ^ 0x243f_6a88_85a3_08d3) * u128::from((bits >> 64) as u64 ^ 0x1319_8a2e_0370_7344);
    ((product as u64 ^ (product >> 64) as u64) >> 1) as i64
}

#[inline(always)]
fn widened(bytes: [u8; SHORT_BYTES]) -> u128 {
    let mut wide = [0; 16];
    wide[..SHORT_BYTES].copy_from_slice(&bytes);
    u128::from_le_bytes(wide)
}

/// The offset that lies this many characters after `start`.
fn advanced(text: &str, start: usize, steps: usize) -> usize {
    if text.as_bytes().get(start..start + steps).is_some_and(<[u8]>::is_ascii) {
        return start + steps;
    }
    let mut rest = text[start..].chars();
    steps.checked_sub(1).map(|last| rest.nth(last));
    text.len() - rest.as_str().len()
}

impl Deref for Text {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        match &self.0 {
            // SAFETY: these bytes were copied from whole strings, or are one encoded character.
            Held::Short { length, bytes } => unsafe { str::from_utf8_unchecked(&bytes[..usize::from(*length)]) },
            Held::Long(long) => &long.text,
        }
    }
}

impl PartialEq for Text {
    #[inline(always)]
    fn eq(&self, other: &Text) -> bool {
        match (&self.0, &other.0) {
            (Held::Short { length, bytes }, Held::Short { length: count, bytes: others }) => {
                length == count && bytes == others
            }
            (Held::Long(a), Held::Long(b)) => Rc::ptr_eq(a, b) || a.text == b.text,
            _ => false,
        }
    }
}

impl Eq for Text {}

impl From<&str> for Text {
    #[inline]
    fn from(text: &str) -> Text {
        if text.len() <= SHORT_BYTES { Text::short(text, "") } else { Text::long(text.to_owned()) }
    }
}

impl From<String> for Text {
    fn from(mut text: String) -> Text {
        if text.len() <= SHORT_BYTES {
            return Text::short(&text, "");
        }
        text.shrink_to_fit();
        Text::long(text)
    }
}

impl From<char> for Text {
    #[inline]
    fn from(character: char) -> Text {
        match u8::try_from(character) {
            Ok(byte @ ..0x80) => Text::packed(byte.into(), 1),
            _ => Text::short(character.encode_utf8(&mut [0; 4]), ""),
        }
    }
}

/// Its decimal digits.
impl From<i64> for Text {
    fn from(int: i64) -> Text {
        if int.unsigned_abs() >= 10_u64.pow(SHORT_BYTES as u32 - 1) {
            return int.to_string().into();
        }
        let (mut bits, mut length, mut rest) = (0_u128, 0, int.unsigned_abs());
        while rest > 0 || length == 0 {
            (bits, length, rest) = (bits << 8 | u128::from(b'0' + (rest % 10) as u8), length + 1, rest / 10);
        }
        if int < 0 { Text::packed(bits << 8 | u128::from(b'-'), length + 1) } else { Text::packed(bits, length) }
    }
}

impl From<Text> for Rc<str> {
    fn from(text: Text) -> Rc<str> {
        (*text).into()
    }
}

impl std::fmt::Debug for Text {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Debug::fmt(&**self, f)
    }
}

impl std::fmt::Display for Text {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(&**self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_integer_is_written_as_rust_writes_it() {
        for int in [0, 7, -7, 10, -9_999_999_999_999, 99_999_999_999_999, -99_999_999_999_999, i64::MAX, i64::MIN] {
            assert_eq!(Text::from(int), Text::from(int.to_string()));
        }
    }

    #[test]
    fn strings_of_any_two_lengths_join() {
        let letters = "abcdefghijklmnopq";
        for (first, second) in
            (0..=16).flat_map(|first| (0..=16).map(move |second| (&letters[..first], &letters[1..][..second])))
        {
            let joined = Text::from(first).followed_by(&second.into()).unwrap();
            assert_eq!(*joined, format!("{first}{second}"));
            assert!(joined == Text::joined(first, second).unwrap() && joined == Text::from(&*joined));
            assert_eq!(joined.hash_value(), Text::hash_of(&joined));
        }
    }

    #[test]
    fn positions_stay_right_as_a_string_grows() {
        let (mut text, mut expected) = (Text::from(""), Vec::new());
        for (count, character) in "aé€😀bc".chars().cycle().take(150).enumerate() {
            let before = (count % 7 == 0).then(|| text.clone());
            text.append(&character.to_string()).unwrap();
            expected.push(character);
            assert!(before.is_none_or(|before| before.characters() == count));
            assert_eq!(text.characters(), count + 1);
            for start in 0..=count + 1 {
                assert_eq!(text.between(start, count + 1), String::from_iter(&expected[start..]));
            }
            let afresh = Text::from(String::from_iter(&expected));
            assert!(text == afresh && text.hash_value() == afresh.hash_value());
        }
    }
}
