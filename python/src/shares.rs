//! The arrays whose memory both sides can reach. `frit_gpu`'s `sharing.rs` says how a turn ends for each.
//! Invariant: a buffer has at most one share, which lasts as long as both sides can reach its memory.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use frit_gpu::cuda::Cuda;
use frit_gpu::device::{Device, Loan};
use frit_gpu::{Array, DType, DeviceId, Share};
use frit_interp::arrays::{to_array, to_dtype};
use frit_interp::{Value, error};
use pyo3::prelude::*;
use rustc_hash::FxHashMap;

use crate::border::{Crossing, Fallible, Held, enter, references};
use crate::handle::Object;
use crate::tied::Tied;

/// Whether to share the whole buffer around a view, so that its other views see the same memory. A small part of a large
/// one is not worth that.
pub fn is_worth_sharing(whole_bytes: u64, view_bytes: u64) -> bool {
    const TIMES_THE_VIEW: u64 = 8;
    const ALWAYS_BYTES: u64 = 64 << 10;
    whole_bytes <= view_bytes.saturating_mul(TIMES_THE_VIEW).max(ALWAYS_BYTES)
}

/// A device's number, and the first and the end address.
type Key = (u32, u64, u64);

#[derive(Default)]
pub struct Shares {
    by_address: RefCell<BTreeMap<Key, Rc<Entry>>>,
    by_buffer: RefCell<FxHashMap<usize, Key>>,
    on_cards: Cell<usize>,
    /// No share has more bytes, so one that starts further back cannot reach an address.
    longest: Cell<u64>,
}

struct Entry {
    share: Share,
    /// Each of Python's arrays over this memory that frit has made holds one.
    lease: Lease,
    lender: Lender,
    /// Whether the caller of `frit.numpy` has lent it for one call only.
    is_argument: Cell<bool>,
    /// Whether Python has been told its address, which it may keep without a reference.
    is_exposed: Cell<bool>,
}

/// Keeps lent memory alive, and counts Python's holders of it apart from frit's.
#[derive(Clone)]
pub struct Lease {
    _loan: Rc<Loan>,
    holders: Rc<()>,
}

/// Whose the memory is.
pub enum Lender {
    Frit,
    /// A NumPy array that owns it. The loan holds a reference.
    Numpy(*mut pyo3::ffi::PyObject),
    Other,
}

/// An array in another library's memory.
#[derive(PartialEq)]
pub struct Description {
    pub device: DeviceId,
    pub address: u64,
    pub dtype: DType,
    pub shape: Vec<usize>,
    /// In elements.
    pub strides: Vec<i64>,
    pub is_writable: bool,
    /// The allocation that it lies in, if that is known.
    pub whole: Option<Range<u64>>,
}

impl Description {
    pub fn is_laid_out_as(&self, array: &Array) -> bool {
        (self.dtype, self.is_writable) == (array.dtype(), array.is_writable())
            && self.shape == array.shape()
            && self.strides[..] == array.layout().strides[..]
    }

    /// The addresses from the lowest element to past the highest, for an array that is not empty.
    pub fn span(&self) -> Range<u64> {
        let size = self.dtype.size() as i64;
        let reaches = self.shape.iter().zip(&self.strides).map(|(&extent, stride)| (extent as i64 - 1) * stride * size);
        let (low, high) = reaches.fold((0, size), |(low, high), reach| (low + reach.min(0), high + reach.max(0)));
        self.address.wrapping_add_signed(low)..self.address.wrapping_add_signed(high)
    }
}

fn key_of(device: DeviceId, addresses: &Range<u64>) -> Key {
    (if let DeviceId::Cuda(ordinal) = device { ordinal + 1 } else { 0 }, addresses.start, addresses.end)
}

impl Entry {
    fn key(&self) -> Key {
        key_of(self.share.loan().device().id(), self.share.loan().addresses())
    }

    fn card(&self) -> Option<&Cuda> {
        self.share.loan().device().backend_as()
    }

    fn is_leased(&self) -> bool {
        Rc::strong_count(&self.lease.holders) > 1
    }

    fn is_reached_by_python(&self, py: Python<'_>) -> bool {
        self.is_leased()
            || self.is_exposed.get()
            || match self.lender {
                Lender::Frit => false,
                Lender::Numpy(owner) => references(owner, py) > 1,
                Lender::Other => true,
            }
    }
}

impl Shares {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.by_address.borrow().is_empty()
    }

    /// Where the array's buffer is shared, if it is.
    pub fn device_of(&self, array: &Array) -> Option<DeviceId> {
        self.of_buffer(array).map(|entry| entry.share.loan().device().id())
    }

    fn of_buffer(&self, array: &Array) -> Option<Rc<Entry>> {
        self.by_address.borrow().get(self.by_buffer.borrow().get(&array.buffer_identity())?).cloned()
    }

    fn containing(&self, (device, start, end): Key) -> Option<Rc<Entry>> {
        let all = self.by_address.borrow();
        let mut earlier =
            all.range((device, start.saturating_sub(self.longest.get()), 0)..=(device, start, u64::MAX)).rev();
        earlier.find(|(key, _)| key.2 >= end).map(|(_, entry)| entry.clone())
    }

    /// Whether frit has another buffer over some of the same memory.
    fn is_overlapped(&self, own @ (device, start, end): Key) -> bool {
        let all = self.by_address.borrow();
        let mut near = all.range((device, start.saturating_sub(self.longest.get()), 0)..(device, end, 0));
        near.any(|(key, entry)| *key != own && key.2 > start && entry.share.is_in_use())
    }

    fn add(&self, share: Share, lender: Lender) -> Rc<Entry> {
        let lease = Lease { _loan: share.loan().clone(), holders: Rc::new(()) };
        let entry =
            Rc::new(Entry { share, lease, lender, is_argument: Cell::new(false), is_exposed: Cell::new(false) });
        let longest = if self.is_empty() { 0 } else { self.longest.get() };
        self.longest.set(longest.max(entry.key().2 - entry.key().1));
        self.on_cards.update(|count| count + usize::from(entry.card().is_some()));
        self.by_buffer.borrow_mut().insert(entry.share.array().buffer_identity(), entry.key());
        self.by_address.borrow_mut().insert(entry.key(), entry.clone());
        entry
    }

    fn remove(&self, entry: &Entry) {
        self.on_cards.update(|count| count - usize::from(entry.card().is_some()));
        self.by_buffer.borrow_mut().remove(&entry.share.array().buffer_identity());
        let removed = self.by_address.borrow_mut().remove(&entry.key());
        drop(removed);
    }

    fn listed(&self) -> Vec<Rc<Entry>> {
        self.by_address.borrow().values().cloned().collect()
    }

    /// One entry for each card.
    fn cards(&self) -> Vec<Rc<Entry>> {
        let mut entries: Vec<_> = self.by_address.borrow().range((1, 0, 0)..).map(|(_, entry)| entry.clone()).collect();
        entries.dedup_by_key(|entry| entry.key().0);
        entries
    }
}

/// The owner of another library's memory on a card, which that library may reuse as soon as it is let go of.
struct OnCard {
    device: Rc<Device>,
    _owner: Box<dyn Any>,
}

impl Drop for OnCard {
    fn drop(&mut self) {
        // A card that has failed runs nothing more.
        _ = self.device.wait();
    }
}

impl<'py> Crossing<'_, 'py> {
    pub fn device(&self, id: DeviceId) -> Fallible<Rc<Device>> {
        if id != DeviceId::Cpu {
            // A driver that is still starting is taken in first, so that its card is not opened twice.
            _ = self.interp.runtime().device();
        }
        Ok(self.interp.runtime().open_device(id)?)
    }

    /// Shares an array on a device, and gives the address of its first element.
    pub fn lend(&mut self, array: &Array, device: DeviceId) -> Fallible<(u64, Lease)> {
        let shares = &self.border.shares;
        let entry = match shares.of_buffer(array) {
            Some(entry) if entry.share.loan().device().id() == device => entry,
            Some(entry) => {
                let (there, error) =
                    (entry.share.loan().device().id(), "this array's memory is shared with another library");
                return Err(
                    error!(BufferError, "{error} on {there}, so it cannot be on {device} too: pass a .copy()").into()
                );
            }
            None => shares.add(self.interp.runtime().lend(array, &self.device(device)?)?, Lender::Frit),
        };
        if self.is_glance {
            self.interp.runtime().publish(&entry.share)?;
        }
        Ok((first_address(entry.share.loan(), array), entry.lease.clone()))
    }

    /// An array over another library's memory. `owner` is asked for only if frit does not have that memory yet.
    pub fn borrow(
        &mut self,
        theirs: &Description,
        is_argument: bool,
        owner: impl FnOnce() -> (Box<dyn Any>, Lender),
    ) -> Fallible<Array> {
        let (shares, size) = (&self.border.shares, theirs.dtype.size() as u64);
        if theirs.shape.contains(&0) {
            return Ok(self.interp.runtime().empty(&theirs.shape, theirs.dtype)?);
        }
        if !theirs.address.is_multiple_of(size) {
            return Err(error!(BufferError, "this array's elements are not aligned: pass a copy").into());
        }
        let span = theirs.span();
        let entry = match shares.containing(key_of(theirs.device, &span)) {
            Some(entry) => entry,
            None => {
                let is_near = |whole: &Range<u64>| {
                    whole.start <= span.start
                        && span.end <= whole.end
                        && is_worth_sharing(whole.end - whole.start, span.end - span.start)
                };
                let whole = theirs.whole.clone().filter(is_near).unwrap_or(span);
                let (device, (mut owner, lender)) = (self.device(theirs.device)?, owner());
                if theirs.device != DeviceId::Cpu {
                    owner = Box::new(OnCard { device: device.clone(), _owner: owner });
                }
                // SAFETY: the other library has described this memory, and keeps it for the owner.
                let loan = unsafe { Loan::new(device, whole.start..whole.end / size * size, owner) };
                let entry = shares.add(self.interp.runtime().borrow(loan, theirs.dtype), lender);
                entry.is_argument.set(true);
                entry
            }
        };
        entry.is_argument.update(|was| was && is_argument);
        let repeats = theirs.shape.iter().zip(&theirs.strides).any(|(&extent, &stride)| extent > 1 && stride == 0);
        let offset = ((theirs.address - entry.share.loan().origin()) / size) as i64;
        let view = entry.share.array().view_of_buffer(
            theirs.dtype,
            &theirs.shape,
            &theirs.strides,
            offset,
            theirs.is_writable && !repeats,
        );
        Ok(view?)
    }

    /// Ends frit's turn for every share.
    pub fn publish_shares(&mut self) -> Fallible<()> {
        let (shares, mut outcome) = (&self.border.shares, Ok(()));
        for entry in shares.listed().iter().filter(|entry| entry.is_reached_by_python(self.py)) {
            outcome = outcome
                .and(self.check_alone(entry))
                .and(self.interp.runtime().publish(&entry.share).map_err(Into::into));
        }
        for card in shares.cards().iter().filter_map(|entry| entry.card()) {
            // SAFETY: the default stream is always live.
            unsafe { card.lead_stream(Cuda::DEFAULT_STREAM)? };
        }
        self.forget_shares();
        outcome
    }

    fn check_alone(&self, entry: &Entry) -> Fallible<()> {
        if entry.share.is_written() && self.border.shares.is_overlapped(entry.key()) {
            let error = error!(BufferError, "frit wrote to one of two overlapping parts of an array of Python's");
            return Err(error.with_help("take the whole array from Python, and slice it in frit").into());
        }
        Ok(())
    }

    /// Whether the only thing that stands against publishing later is that Python might write meanwhile.
    pub fn has_only_readers(&self) -> bool {
        let entries = self.border.shares.listed();
        entries.iter().all(|entry| !entry.share.is_written())
            && entries.iter().any(|entry| entry.is_reached_by_python(self.py) && entry.share.has_readers())
    }

    /// Goes on sharing the arguments that something has kept, such as a generator that will write to them.
    pub fn keep_arguments_in_use(&self) {
        let entries = self.border.shares.listed();
        entries.iter().filter(|entry| entry.share.is_in_use()).for_each(|entry| entry.is_argument.set(false));
    }

    /// Parts from the arrays that were lent for the call that is ending.
    pub fn return_arguments(&mut self) -> Fallible<()> {
        let shares = &self.border.shares;
        let entries: Vec<_> =
            shares.listed().into_iter().filter(|entry| entry.is_argument.get() && !entry.is_leased()).collect();
        let mut outcome = entries.iter().try_for_each(|entry| self.check_alone(entry));
        for entry in entries {
            shares.remove(&entry);
            if let Some(entry) = Rc::into_inner(entry) {
                outcome = outcome.and(self.interp.runtime().part(entry.share).map_err(Into::into));
            }
        }
        outcome
    }

    #[inline]
    pub fn forget_shares(&mut self) {
        let shares = &self.border.shares;
        let is_spent = |share: &Share| !(share.is_in_use() || share.is_written() || share.has_readers());
        for entry in shares.listed() {
            if !entry.is_reached_by_python(self.py) || is_spent(&entry.share) {
                shares.remove(&entry);
            }
        }
    }

    /// Another library may have queued work on the memory that it shares.
    #[inline]
    pub fn follow_other_libraries(&self) -> Fallible<()> {
        if self.border.shares.on_cards.get() > 0 {
            for card in self.border.shares.cards().iter().filter_map(|entry| entry.card()) {
                // SAFETY: the default stream is always live.
                unsafe { card.follow_stream(Cuda::DEFAULT_STREAM)? };
            }
        }
        Ok(())
    }

    /// The array of one of `frit.numpy`'s.
    pub fn array_of(&mut self, handle: &Object) -> Fallible<Array> {
        let value = handle.value(self).clone();
        Ok(to_array(self.interp, &value)?)
    }
}

pub fn first_address(loan: &Loan, array: &Array) -> u64 {
    loan.origin().wrapping_add_signed(array.layout().offset * array.dtype().size() as i64)
}

/// Keeps memory for an array of Python's that has been made over it.
#[pyclass(frozen, module = "frit")]
pub struct Keeper(#[allow(dead_code, reason = "it is only held")] pub Tied<Box<dyn Any>>);

/// A NumPy array of the same elements.
#[pyfunction]
pub fn numpy_view<'py>(array: &Bound<'py, Object>) -> PyResult<Bound<'py, PyAny>> {
    enter(array.py(), |cx| cx.array_of(array.get()).and_then(|array| cx.numpy_array(&array)))
}

/// Keeps a NumPy array's memory shared for as long as frit has it. `root` is the array that it views, or itself.
#[pyfunction]
pub fn expose(root: &Bound<'_, PyAny>, address: u64) -> PyResult<()> {
    enter(root.py(), |cx| {
        cx.border.twins.expose(root);
        cx.border
            .shares
            .containing(key_of(DeviceId::Cpu, &(address..address + 1)))
            .inspect(|entry| entry.is_exposed.set(true));
        Ok(())
    })
}

/// frit's stream on a card.
#[pyfunction]
pub fn card_stream(py: Python<'_>, ordinal: u32) -> PyResult<Option<usize>> {
    enter(py, |cx| Ok(cx.device(DeviceId::Cuda(ordinal))?.backend_as().and_then(Cuda::stream)))
}

/// For `__cuda_array_interface__`: the address of the first element. The memory is shared while `array` lives.
#[pyfunction]
pub fn lend_pointer(array: &Bound<'_, crate::array::Array>, ordinal: u32) -> PyResult<u64> {
    enter(array.py(), |cx| {
        let own = cx.array_of(array.as_super().get())?;
        if own.size() == 0 {
            return Ok(0);
        }
        let (address, lease) = cx.lend(&own, DeviceId::Cuda(ordinal))?;
        array.get().lease.get_or_init(|| Tied::new(lease, cx));
        Ok(address)
    })
}

/// The reverse, for an array on the current card. `layout` is its shape, and its strides in elements.
#[pyfunction]
pub fn borrow_pointer<'py>(
    owner: &Bound<'py, PyAny>,
    data: (u64, bool),
    dtype: &str,
    layout: (Vec<usize>, Vec<i64>),
    stream: Option<usize>,
) -> PyResult<Bound<'py, PyAny>> {
    enter(owner.py(), |cx| {
        let ((address, is_read_only), (shape, strides), device) = (data, layout, cx.interp.runtime().device()?);
        let card = device
            .backend_as::<Cuda>()
            .ok_or_else(|| error!(BufferError, "this array is on a card, and frit is on the CPU"))?;
        // SAFETY: the array's owner names a stream that it keeps alive.
        stream.map_or(Ok(()), |stream| unsafe { card.follow_stream(stream) })?;
        let dtype = to_dtype(&dtype.into())?;
        let theirs = Description {
            device: device.id(),
            address,
            dtype,
            shape,
            strides,
            is_writable: !is_read_only,
            whole: None,
        };
        let array = cx.borrow(&theirs, false, || (Box::new(Held::new(owner)), Lender::Other))?;
        cx.own_array(&Value::Array(array))
    })
}
