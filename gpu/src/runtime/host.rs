//! Values on the host: reading arrays, and reading and writing single elements.
//!
//! Invariant: nothing is read before the checks it depends on have passed.

use std::rc::Rc;

use super::Runtime;
use super::create::STREAM_BYTES;
use crate::array::{Array, DType, Layout, Scalar};
use crate::device::{Buffer, Words};
use crate::error::{Error, ErrorKind, Result, bail};
use crate::graph::{Input, Node, Op};

/// A pending array larger than this is not stored just so that a small part of it can be read.
const STORED_FOR_A_GLIMPSE: usize = 64 << 20;

/// A strided view that spans no more than this is fetched whole, which is quicker than a kernel that packs it.
const PICKED_ON_HOST: usize = 64 << 10;

/// One element of an array, as it was when it was taken.
#[derive(Clone, Debug)]
pub enum Element {
    /// The value.
    Known(Scalar),
    /// An array of no dimensions, since reading the value now would mean waiting for it.
    Pending(Array),
}

impl Runtime {
    /// Computes and stores these arrays, and waits.
    pub fn sync(&self, arrays: &[&Array]) -> Result<()> {
        let nodes: Vec<Rc<Node>> = arrays.iter().map(|array| array.node()).collect();
        self.store_nodes(&nodes)?;
        self.wait()?;
        nodes.iter().try_for_each(|node| self.verify(node))
    }

    /// Starts computing these arrays together, so that reading them one by one takes no more kernels.
    pub fn compute(&self, arrays: &[&Array]) -> Result<()> {
        self.store_nodes(&arrays.iter().map(|array| array.node()).collect::<Vec<_>>())
    }

    /// The value of an array of one element.
    pub fn item(&self, array: &Array) -> Result<Scalar> {
        if array.size() != 1 {
            bail!(Value, "can only convert an array of size 1 to a Python scalar");
        }
        if let Some(value) = constant_of(array) {
            return Ok(value);
        }
        if let Some(node) = self.at_hand(array, array.layout().offset).filter(|_| !self.is_traced(array)) {
            return read_element(&node, array.layout().offset);
        }
        let (node, layout) = self.readable(array)?;
        read_element(&node, layout.offset)
    }

    /// `array[index]`, for one index on each axis. Indices may count from the end.
    pub fn element(&self, array: &Array, index: &[i64]) -> Result<Element> {
        let position = position_of(array, index)?;
        if let Some(value) = self.known_at(array, position)? {
            return Ok(Element::Known(value));
        }
        self.copy(&array.with_layout(Layout::from_axes([], position))).map(Element::Pending)
    }

    /// The value of an array of no dimensions, unless it is better left on the device.
    pub fn known_scalar(&self, array: &Array) -> Result<Option<Scalar>> {
        self.known_at(array, array.layout().offset)
    }

    fn known_at(&self, array: &Array, position: i64) -> Result<Option<Scalar>> {
        if self.is_traced(array) {
            return Ok(None);
        }
        if let Some(node) = self.at_hand(array, position) {
            return read_element(&node, position).map(Some);
        }
        match constant_of(array) {
            None if self.miss_element(&array.node()) => {
                self.item(&array.with_layout(Layout::from_axes([], position))).map(Some)
            }
            constant => Ok(constant),
        }
    }

    /// `array[index] = value`, for one index on each axis.
    pub fn set_element(&self, array: &Array, index: &[i64], value: Scalar) -> Result<()> {
        let (position, value) = (position_of(array, index)?, value.cast(array.dtype()));
        if self.is_traced(array) {
            return self.assign_element(array, index, value.into());
        }
        // One reference is the cell's, and one is ours.
        let unshared = |node: &Rc<Node>| {
            Rc::strong_count(node) == 2 && node.buffer().is_some_and(|buffer| Rc::strong_count(&buffer) == 1)
        };
        let node = match self.at_hand(array, position).filter(|node| array.is_writable() && unshared(node)) {
            Some(node) => node,
            None if self.miss_element(&array.node()) => self.make_exclusive(array)?,
            None => return self.assign_element(array, index, value.into()),
        };
        array.cell().written.set(self.next_age());
        write_element(&node, position as usize, value)
    }

    /// The same for a value that may be pending.
    pub fn assign_element(&self, array: &Array, index: &[i64], value: crate::Operand<'_>) -> Result<()> {
        self.assign(&array.with_layout(Layout::from_axes([], position_of(array, index)?)), value)
    }

    /// The elements in C order, if they are on the host already.
    pub fn peek(&self, array: &Array) -> Option<Vec<Scalar>> {
        let node = self.small_at_hand(array)?;
        // An ordinary read would settle the outstanding checks, whose errors could not be returned from here.
        let mut scalars = Vec::with_capacity(array.size());
        array.layout().for_each_position(|position| scalars.push(read_element(&node, position).ok()));
        scalars.into_iter().collect()
    }

    /// The least and the greatest of the same elements, if they are `int64` or `int32`.
    pub(crate) fn peek_extremes(&self, array: &Array) -> Option<(i64, i64)> {
        let node = self.small_at_hand(array)?;
        let buffer = buffer_of(&node);
        let bytes = buffer.host_bytes()?;
        let mut extremes = (i64::MAX, i64::MIN);
        let mut note = |index: i64| extremes = (extremes.0.min(index), extremes.1.max(index));
        match array.dtype() {
            DType::Int64 => {
                let words = bytes.as_chunks().0;
                array.layout().for_each_position(|at| note(i64::from_ne_bytes(words[at as usize])));
            }
            DType::Int32 => {
                let words = bytes.as_chunks().0;
                array.layout().for_each_position(|at| note(i32::from_ne_bytes(words[at as usize]).into()));
            }
            _ => return None,
        }
        Some(extremes)
    }

    /// The array's node, if the array is small and can be read with no kernel and no wait.
    fn small_at_hand(&self, array: &Array) -> Option<Rc<Node>> {
        let (first, last) = array.layout().span();
        let node = self.at_hand(array, first.max(0)).filter(|_| array.size() > 0)?;
        let reachable =
            (last - first) as usize * node.dtype.size() <= PICKED_ON_HOST && self.at_hand(array, last).is_some();
        (reachable && array.size() <= PICKED_ON_HOST).then_some(node)
    }

    /// The elements in C order.
    pub fn to_scalars(&self, array: &Array) -> Result<Vec<Scalar>> {
        let (dtype, mut scalars) = (array.dtype(), room_for(array.size())?);
        self.read_pieces(array, |piece| {
            for part in piece.chunks(PICKED_ON_HOST) {
                if self.interrupt().is_raised() {
                    return Err(Error::interrupted());
                }
                scalars.extend(part.chunks(dtype.size()).map(|bytes| Scalar::read(dtype, bytes)));
            }
            Ok::<(), Error>(())
        })?;
        Ok(scalars)
    }

    /// Hands `take` the array's bytes in C order, piece by piece. Each piece holds whole elements.
    pub fn read_pieces<E: From<Error>>(
        &self,
        array: &Array,
        mut take: impl FnMut(&[u8]) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        if array.size() == 0 {
            return Ok(self.verify(&array.node())?);
        }
        let (node, layout) = self.readable(array)?;
        let (size, (first, last)) = (node.dtype.size(), layout.span());
        let (start, spanned) = (first as usize * size, (last - first + 1) as usize * size);
        if layout.is_contiguous() {
            let mut staging = vec![0; spanned.min(STREAM_BYTES)];
            for done in (0..spanned).step_by(STREAM_BYTES) {
                let piece = &mut staging[..STREAM_BYTES.min(spanned - done)];
                buffer_of(&node).read(start + done, piece)?;
                take(piece)?;
            }
            return Ok(());
        }
        let (mut all, mut picked) = (vec![0; spanned], Vec::with_capacity(layout.size() * size));
        buffer_of(&node).read(start, &mut all)?;
        layout
            .for_each_position(|position| picked.extend_from_slice(&all[(position - first) as usize * size..][..size]));
        take(&picked)
    }

    /// The first and last `edge` entries of each axis that has more than twice that many: what a summary prints.
    pub fn corners(&self, array: &Array, edge: usize) -> Result<Vec<Scalar>> {
        let mut axes = Vec::new();
        for (extent, stride) in array.layout().axes() {
            match extent > edge.saturating_mul(2) {
                true => axes.extend([(2, stride * (extent - edge) as i64), (edge, stride)]),
                false => axes.push((extent, stride)),
            }
        }
        self.untraced(|| self.to_scalars(&array.with_layout(Layout::from_axes(axes, array.layout().offset).merged())))
    }

    /// A stored and verified node that holds the array's elements: contiguous, or within a small span.
    fn readable(&self, array: &Array) -> Result<(Rc<Node>, Rc<Layout>)> {
        self.refuse_traced_read(array)?;
        let (mut node, mut layout) = self.view_of(array)?;
        // A copy of one element is read through its source, whose neighbours are then in the mirror too.
        let source = node.expression().and_then(|pending| match (&pending.op, &pending.inputs[..]) {
            (Op::Cast, [Input::View(source, at)]) if at.size() == 1 && source.dtype == node.dtype => {
                Some((source.clone(), at.offset))
            }
            _ => None,
        });
        if let Some((source, position)) = source.filter(|(source, _)| self.is_worth_storing(source, 1)) {
            self.store_nodes(std::slice::from_ref(&source))?;
            self.verify(&node)?;
            node.store(host_buffer(read_element(&source, position)?));
        }
        let (first, last) = layout.span();
        let small = ((last - first) as usize).max(layout.size()) * node.dtype.size() <= PICKED_ON_HOST;
        let whole = node.clone();
        let direct = (layout.is_contiguous() || small) && self.is_worth_storing(&node, layout.size());
        if !direct {
            let dense = Rc::new(Layout::dense(&layout.shape));
            node =
                self.node(node.dtype, dense.clone(), Op::Cast, smallvec::smallvec![Input::View(node.clone(), layout)])?;
            layout = dense;
        }
        let keep_whole = !direct && self.is_worth_storing(&whole, layout.size());
        self.awaited.set(Some(node.age));
        let stored = self.store_nodes(&[node.clone(), whole][..1 + usize::from(keep_whole)]);
        self.awaited.set(None);
        stored?;
        self.verify(&node)?;
        Ok((node, layout))
    }

    /// Whether to store all of a node so as to read `wanted` of its elements.
    pub(super) fn is_worth_storing(&self, node: &Rc<Node>, wanted: usize) -> bool {
        node.buffer().is_some()
            || node.bytes() <= STORED_FOR_A_GLIMPSE
            || wanted >= node.layout.size()
            || node.bytes() <= super::flush::pinned_bytes(node)
    }

    /// The array's node, if the element at `position` can be had with no kernel and no wait.
    fn at_hand(&self, array: &Array, position: i64) -> Option<Rc<Node>> {
        let node = array.cell().node.borrow();
        let ready = node.dtype == array.dtype()
            && self.unsettled.borrow().is_empty()
            && node.guard.as_ref().is_none_or(|guard| guard.has_passed())
            && node.buffer()?.is_at_hand(position as usize * node.dtype.size());
        ready.then(|| node.clone())
    }
}

pub(super) fn host_buffer(value: Scalar) -> Rc<Buffer> {
    let mut words: Words = smallvec::smallvec![0; 2];
    value.write(bytemuck::cast_slice_mut(&mut words));
    Buffer::of_words(words, value.dtype().size())
}

/// The value of every element, if the array is still one host scalar repeated.
fn constant_of(array: &Array) -> Option<Scalar> {
    let node = array.cell().node.borrow();
    let pending = node.expression().filter(|_| node.dtype == array.dtype() && node.guard.is_none())?;
    match (&pending.op, &pending.inputs[..]) {
        (Op::Cast, [Input::Scalar(value) | Input::Literal(value)]) => Some(value.cast(node.dtype)),
        _ => None,
    }
}

fn position_of(array: &Array, index: &[i64]) -> Result<i64> {
    if index.len() < array.rank() {
        bail!(Index, "an element of a {}-dimensional array needs that many indices", array.rank());
    }
    let mut position = array.layout().offset;
    for (axis, &i) in index.iter().enumerate() {
        position += array.wrap_index(axis, i)? as i64 * array.layout().strides[axis];
    }
    Ok(position)
}

pub(super) fn buffer_of(node: &Node) -> std::cell::Ref<'_, Rc<Buffer>> {
    node.buffer().expect("the node has been stored")
}

pub(super) fn read_element(node: &Rc<Node>, position: i64) -> Result<Scalar> {
    if let Some(bytes) = buffer_of(node).host_bytes() {
        return Ok(Scalar::read(node.dtype, &bytes[position as usize * node.dtype.size()..]));
    }
    let mut bytes = [0; 16];
    buffer_of(node).read_element(position as usize * node.dtype.size(), &mut bytes[..node.dtype.size()])?;
    Ok(Scalar::read(node.dtype, &bytes))
}

/// Nothing shares the node's buffer, and the value has its dtype.
pub(super) fn write_element(node: &Node, position: usize, value: Scalar) -> Result<()> {
    let (buffer, offset) = (buffer_of(node), position * node.dtype.size());
    if let Some(mut bytes) = buffer.host_bytes_mut() {
        value.write(&mut bytes[offset..]);
        return Ok(());
    }
    let mut bytes = [0; 16];
    value.write(&mut bytes);
    buffer.write_element(offset, &bytes[..node.dtype.size()])
}

pub(super) fn room_for<T>(count: usize) -> Result<Vec<T>> {
    let mut room = Vec::new();
    match room.try_reserve_exact(count) {
        Ok(()) => Ok(room),
        Err(_) => Err(Error::new(ErrorKind::Memory, format!("the host has no room for {count} elements"))),
    }
}
