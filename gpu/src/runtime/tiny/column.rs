//! A few elements in the form that the host computes on, and their way from a node and back to a buffer.

use std::rc::Rc;

use smallvec::smallvec;

use super::{TINY, is_formula};
use crate::array::{DType, Layout, Scalar};
use crate::device::{Buffer, Words};
use crate::error::Result;
use crate::graph::{Input, Node, Op};
use crate::runtime::host::read_element;

/// One element's words. A real one uses only the first.
pub type Pair = [u64; 2];

/// Elements in C order, each as the one or two words of a [`Scalar`].
#[derive(Clone)]
pub struct Column {
    pub dtype: DType,
    pub words: Words,
}

impl Column {
    #[inline]
    pub fn zeroed(dtype: DType, count: usize) -> Column {
        Column::of_words(dtype, 0, count * dtype.parts())
    }

    #[inline]
    fn of_words(dtype: DType, word: u64, count: usize) -> Column {
        const INLINE: usize = 8;
        let words =
            if count <= INLINE { Words::from_buf_and_len([word; INLINE], count) } else { smallvec![word; count] };
        Column { dtype, words }
    }

    #[inline]
    pub fn filled(value: Scalar, count: usize) -> Column {
        match *value.words() {
            [word] => Column::of_words(value.dtype(), word, count),
            ref words => Column { dtype: value.dtype(), words: words.repeat(count).into() },
        }
    }

    /// `start`, and the integers after it.
    pub fn counting(dtype: DType, start: u64, count: usize) -> Column {
        let mut column = Column::zeroed(dtype, count);
        column.words.iter_mut().zip(0..).for_each(|(word, step)| *word = start.wrapping_add(step));
        column
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.words.len() >> usize::from(self.dtype.is_complex())
    }

    #[inline]
    pub fn pair(&self, at: usize) -> Pair {
        if self.dtype.is_complex() { [self.words[2 * at], self.words[2 * at + 1]] } else { [self.words[at], 0] }
    }

    #[inline]
    pub fn set_pair(&mut self, at: usize, pair: Pair) {
        match self.dtype.is_complex() {
            true => self.words[2 * at..][..2].copy_from_slice(&pair),
            false => self.words[at] = pair[0],
        }
    }

    #[inline]
    pub fn get(&self, at: usize) -> Scalar {
        Scalar::from_words(self.dtype, &self.pair(at))
    }

    #[inline]
    pub fn set(&mut self, at: usize, value: Scalar) {
        self.set_pair(at, pair_of(value));
    }

    #[inline]
    pub fn cast(self, dtype: DType) -> Column {
        if dtype == self.dtype { self } else { self.converted(dtype) }
    }

    fn converted(mut self, dtype: DType) -> Column {
        let mut each = |convert: fn(u64) -> u64| self.words.iter_mut().for_each(|word| *word = convert(*word));
        match (self.dtype, dtype) {
            (DType::Bool, DType::Int64) => {}
            (DType::Int64 | DType::Bool, DType::Float64) => each(|word| (word as i64 as f64).to_bits()),
            (DType::Float32, DType::Float64) => each(|word| f64::from(f32::from_bits(word as u32)).to_bits()),
            (DType::Float64, DType::Float32) => each(|word| (f64::from_bits(word) as f32).to_bits().into()),
            _ => {
                let mut result = Column::zeroed(dtype, self.len());
                (0..self.len()).for_each(|at| result.set(at, self.get(at).cast(dtype)));
                return result;
            }
        }
        Column { dtype, ..self }
    }

    /// The elements as they lie in memory.
    #[inline]
    pub fn into_stored(self) -> Words {
        if self.dtype.real().size() == 8 {
            return self.words;
        }
        let size = self.dtype.size();
        let mut stored = Column::zeroed(DType::UInt64, (self.len() * size).div_ceil(8)).words;
        self.write(bytemuck::cast_slice_mut(&mut stored), Places::Run(0, self.len()));
        stored
    }

    #[inline]
    pub fn into_buffer(self) -> Rc<Buffer> {
        let bytes = self.len() * self.dtype.size();
        Buffer::of_words(self.into_stored(), bytes)
    }

    /// Puts the elements in these places of a buffer.
    #[inline]
    pub fn write(&self, bytes: &mut [u8], places: Places<'_>) {
        let (size, words) = (self.dtype.size(), &self.words[..]);
        match self.dtype {
            DType::Float64 | DType::Int64 | DType::UInt64 => {
                places.for_each(|at, place| bytes[8 * place..][..8].copy_from_slice(&words[at].to_ne_bytes()));
            }
            DType::Float32 | DType::Int32 | DType::UInt32 => {
                places.for_each(|at, place| bytes[4 * place..][..4].copy_from_slice(&(words[at] as u32).to_ne_bytes()));
            }
            DType::Bool => places.for_each(|at, place| bytes[place] = words[at] as u8),
            _ => places.for_each(|at, place| self.get(at).write(&mut bytes[size * place..])),
        }
    }

    #[inline]
    fn read(&mut self, bytes: &[u8], places: Places<'_>) {
        let (dtype, words) = (self.dtype, &mut self.words[..]);
        match dtype {
            DType::Float64 | DType::Int64 | DType::UInt64 => {
                let (stored, _) = bytes.as_chunks();
                places.for_each(|at, place| words[at] = u64::from_ne_bytes(stored[place]));
            }
            DType::Float32 | DType::Int32 | DType::UInt32 => {
                let (stored, _) = bytes.as_chunks();
                places.for_each(|at, place| words[at] = u32::from_ne_bytes(stored[place]).into());
            }
            DType::Bool => places.for_each(|at, place| words[at] = u64::from(bytes[place] != 0)),
            _ => places.for_each(|at, place| self.set(at, Scalar::read(dtype, &bytes[dtype.size() * place..]))),
        }
    }
}

#[inline]
pub fn pair_of(value: Scalar) -> Pair {
    [value.words()[0], value.words().get(1).copied().unwrap_or(0)]
}

/// Positions in a buffer, in order.
#[derive(Clone, Copy)]
pub enum Places<'a> {
    /// The first, and how many.
    Run(usize, usize),
    View(&'a Layout),
    Listed(&'a [u64]),
}

impl Places<'_> {
    #[inline]
    pub fn len(self) -> usize {
        match self {
            Places::Run(_, count) => count,
            Places::View(view) => view.size(),
            Places::Listed(list) => list.len(),
        }
    }

    /// Visits the number of each, and the position.
    #[inline(always)]
    pub fn for_each(self, mut visit: impl FnMut(usize, usize)) {
        match self {
            Places::Run(first, count) => (0..count).for_each(|at| visit(at, first + at)),
            Places::Listed(list) => list.iter().enumerate().for_each(|(at, &place)| visit(at, place as usize)),
            Places::View(view) => {
                let mut at = 0;
                view.for_each_position(|place| {
                    visit(at, place as usize);
                    at += 1;
                });
            }
        }
    }
}

/// Some of a node's elements.
#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub node: &'a Rc<Node>,
    pub places: Places<'a>,
}

impl<'a> Part<'a> {
    pub fn whole(node: &'a Rc<Node>) -> Part<'a> {
        Part { node, places: Places::Run(0, node.layout.size()) }
    }

    #[inline]
    pub fn view(node: &'a Rc<Node>, view: &'a Layout) -> Part<'a> {
        let places = match (&view.shape[..], &view.strides[..]) {
            ([], _) => Places::Run(view.offset as usize, 1),
            (&[length], [1]) => Places::Run(view.offset as usize, length),
            (&[rows, columns], &[step, 1]) if step == columns as i64 => {
                Places::Run(view.offset as usize, rows * columns)
            }
            _ => Places::View(view),
        };
        Part { node, places }
    }

    #[inline]
    pub fn of(input: &'a Input) -> Option<Part<'a>> {
        if let Input::View(node, view) = input { Some(Part::view(node, view)) } else { None }
    }

    pub fn size(self) -> usize {
        self.places.len()
    }

    /// Whether the host can have these with no kernel and no wait, and they are not tied to a device.
    #[inline]
    pub fn is_at_hand(self) -> bool {
        let node = self.node;
        node.placement.get().is_none()
            && node.guard.as_ref().is_none_or(|guard| guard.has_passed())
            && match node.buffer() {
                Some(buffer) => buffer.is_on_host() || self.is_mirrored(&buffer),
                None => node.expression().is_some_and(|pending| is_formula(&pending)),
            }
    }

    fn is_mirrored(self, buffer: &Buffer) -> bool {
        let mut all = self.size() <= TINY;
        if all {
            self.places.for_each(|_, place| all = all && buffer.is_at_hand(place * self.node.dtype.size()));
        }
        all
    }

    /// About how many transfers would bring these from a card.
    pub fn pages(self) -> usize {
        let spanned = match self.places {
            Places::Run(_, count) => count,
            Places::View(view) => (view.span().1 - view.span().0).unsigned_abs() as usize,
            Places::Listed(_) => self.node.layout.size(),
        };
        (spanned * self.node.dtype.size() / Buffer::PAGE + 1).min(self.size())
    }

    /// The node is stored, or is a formula.
    #[inline]
    pub fn load(self) -> Result<Column> {
        let Some(buffer) = self.node.buffer() else { return Ok(self.by_formula()) };
        let mut column = Column::zeroed(self.node.dtype, self.size());
        match buffer.host_bytes() {
            Some(bytes) => column.read(&bytes, self.places),
            None => self.fetch(&mut column)?,
        }
        Ok(column)
    }

    fn fetch(self, column: &mut Column) -> Result<()> {
        let mut outcome = Ok(());
        self.places.for_each(|at, place| {
            if outcome.is_ok() {
                outcome = read_element(self.node, place as i64).map(|value| column.set(at, value));
            }
        });
        outcome
    }

    fn by_formula(self) -> Column {
        let (dtype, pending) = (self.node.dtype, self.node.expression());
        match pending.as_ref().map(|pending| (&pending.op, &pending.inputs[..])) {
            Some((Op::Cast, [Input::Scalar(value) | Input::Literal(value)])) => {
                Column::filled(value.cast(dtype), self.size())
            }
            Some((Op::Iota, _)) => {
                let mut column = Column::zeroed(DType::Int64, self.size());
                self.places.for_each(|at, place| column.words[at] = place as u64);
                column.cast(dtype)
            }
            _ => Column::zeroed(dtype, self.size()),
        }
    }
}

/// An input's `count` elements, as `dtype`.
#[inline]
pub fn load_input(input: &Input, dtype: DType, count: usize) -> Result<Column> {
    match input {
        Input::View(node, view) => Ok(Part::view(node, view).load()?.cast(dtype)),
        Input::Scalar(value) | Input::Literal(value) => Ok(Column::filled(value.cast(dtype), count)),
    }
}
