//! A stored node's bytes. They follow the node from device to device, and pages of them are mirrored for scalar code.
//!
//! Invariant: all copies agree, except at dirty pages, which are written back before anything else reads a copy.

use std::cell::{Ref, RefCell, RefMut};
use std::collections::hash_map::Entry;
use std::rc::Rc;

use frit_kernel::Result;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::{Device, Loan, Memory};

const PAGE: usize = Buffer::PAGE;

/// Bytes aligned for any dtype. Those of a few elements take no allocation of their own.
pub type Words = SmallVec<[u64; 8]>;

/// A buffer up to this size stays on a device when it is used on another; a larger one moves.
const KEPT_ON_BOTH: usize = 16 << 20;

pub struct Buffer(RefCell<Contents>);

struct Contents {
    /// What the host has computed for itself, and how many bytes of it count. It needs no device to be open.
    own: Option<(Words, usize)>,
    /// Each on its own device. At least one, unless the host has its own.
    copies: SmallVec<[Memory; 1]>,
    /// Mirrors the first copy, and only if that is the only one and is not on the host.
    pages: FxHashMap<usize, Page>,
    any_dirty: bool,
}

struct Page {
    bytes: Box<[u8]>,
    dirty: bool,
}

impl Buffer {
    /// A fetch of this much takes little longer than a fetch of one element. No element straddles two pages.
    pub const PAGE: usize = 8 << 10;

    pub fn new(memory: Memory) -> Rc<Buffer> {
        Buffer::holding(None, smallvec![memory])
    }

    /// The first `bytes` of these words, which reach a device only when a kernel needs them.
    #[inline]
    pub fn of_words(words: Words, bytes: usize) -> Rc<Buffer> {
        assert!(bytes <= 8 * words.len());
        Buffer::holding(Some((words, bytes)), SmallVec::new())
    }

    #[inline]
    fn holding(own: Option<(Words, usize)>, copies: SmallVec<[Memory; 1]>) -> Rc<Buffer> {
        Rc::new(Buffer(RefCell::new(Contents { own, copies, pages: FxHashMap::default(), any_dirty: false })))
    }

    /// A buffer of its own with the same bytes, on `device`.
    pub fn copied_to(&self, device: &Rc<Device>) -> Result<Rc<Buffer>> {
        let contents = &mut *self.0.borrow_mut();
        contents.write_back()?;
        contents.copied_to(device).map(Buffer::new)
    }

    /// The address at which a kernel on `device` may read these bytes.
    pub fn address_on(&self, device: &Rc<Device>) -> Result<u64> {
        let contents = &mut *self.0.borrow_mut();
        contents.write_back()?;
        if let Some(copy) = contents.copies.iter().find(|copy| copy.is_on(device)) {
            return Ok(copy.address());
        }
        let copy = contents.copied_to(device)?;
        let address = copy.address();
        contents.pages.clear();
        if copy.bytes() > KEPT_ON_BOTH {
            contents.copies.retain(|copy| copy.loan().is_some());
        }
        contents.own.take_if(|_| copy.is_on_host());
        contents.copies.push(copy);
        Ok(address)
    }

    /// The address at which a kernel on `device` may change these bytes. No other node shares them.
    pub fn address_for_writing(&self, device: &Rc<Device>) -> Result<u64> {
        let address = self.address_on(device)?;
        let contents = &mut *self.0.borrow_mut();
        contents.copies.retain(|copy| copy.is_on(device));
        contents.own = None;
        contents.pages.clear();
        Ok(address)
    }

    #[inline]
    pub fn is_on_host(&self) -> bool {
        self.0.borrow().host_bytes().is_some()
    }

    /// Whether only the host has these bytes, outside any device's memory.
    pub fn is_on_no_device(&self) -> bool {
        self.0.borrow().copies.is_empty()
    }

    pub fn has_one_copy(&self) -> bool {
        let contents = self.0.borrow();
        contents.copies.len() + usize::from(contents.own.is_some()) == 1
    }

    /// All the bytes, if the host has them.
    #[inline]
    pub fn host_bytes(&self) -> Option<Ref<'_, [u8]>> {
        Ref::filter_map(self.0.borrow(), Contents::host_bytes).ok()
    }

    /// The same for changing them, which drops the other copies. No other node shares these bytes.
    #[inline]
    pub fn host_bytes_mut(&self) -> Option<RefMut<'_, [u8]>> {
        RefMut::filter_map(self.0.borrow_mut(), Contents::host_bytes_mut).ok()
    }

    /// Whether the byte at `offset` can be reached without waiting for a device.
    pub fn is_at_hand(&self, offset: usize) -> bool {
        let contents = self.0.borrow();
        contents.host_bytes().is_some() || contents.pages.contains_key(&(offset / PAGE))
    }

    pub fn is_lost(&self) -> bool {
        let contents = self.0.borrow();
        contents.own.is_none() && contents.copies.iter().all(Memory::is_lost)
    }

    /// Reads any range, and mirrors nothing.
    pub fn read(&self, offset: usize, destination: &mut [u8]) -> Result<()> {
        let contents = &mut *self.0.borrow_mut();
        contents.write_back()?;
        if let Some(bytes) = contents.own_bytes() {
            destination.copy_from_slice(&bytes[offset..][..destination.len()]);
            return Ok(());
        }
        contents.on_host().unwrap_or(&contents.copies[0]).read(offset, destination)
    }

    #[inline]
    pub fn read_element(&self, offset: usize, destination: &mut [u8]) -> Result<()> {
        let contents = &mut *self.0.borrow_mut();
        let bytes = match contents.host_bytes() {
            Some(bytes) => &bytes[offset..],
            None => &contents.page(offset)?.bytes[offset % PAGE..],
        };
        destination.copy_from_slice(&bytes[..destination.len()]);
        Ok(())
    }

    /// No other node shares these bytes.
    pub fn write_element(&self, offset: usize, source: &[u8]) -> Result<()> {
        let contents = &mut *self.0.borrow_mut();
        if let Some(bytes) = contents.host_bytes_mut() {
            bytes[offset..][..source.len()].copy_from_slice(source);
            return Ok(());
        }
        contents.copies.truncate(1);
        let page = contents.page(offset)?;
        page.bytes[offset % PAGE..][..source.len()].copy_from_slice(source);
        page.dirty = true;
        contents.any_dirty = true;
        Ok(())
    }
}

/// A buffer *lies in* a loan while that memory is one of its copies.
impl Buffer {
    pub fn over(loan: &Rc<Loan>) -> Rc<Buffer> {
        Buffer::new(Memory::over(loan))
    }

    /// Makes its only copy one on `device` that another library may reach. No other node shares these bytes.
    pub fn lend(&self, device: &Rc<Device>) -> Result<Rc<Loan>> {
        self.address_for_writing(device)?;
        if let [only] = &mut self.0.borrow_mut().copies[..]
            && only.loan().is_some_and(|loan| Rc::strong_count(loan) > 1)
        {
            *only = only.copied_to(device)?;
        }
        self.pin(device)
    }

    /// Lets another library read its copy on `device`. The caller sees to it that the bytes do not change.
    pub fn pin(&self, device: &Rc<Device>) -> Result<Rc<Loan>> {
        self.address_on(device)?;
        let copies = &mut self.0.borrow_mut().copies;
        let position = copies.iter().position(|copy| copy.is_on(device)).expect("it has just been put there");
        if let Some(loan) = copies[position].loan() {
            return Ok(loan.clone());
        }
        let loan = Loan::of(copies.remove(position));
        copies.insert(position, Memory::over(&loan));
        Ok(loan)
    }

    pub fn lies_in(&self, loan: &Rc<Loan>) -> bool {
        self.0.borrow().position_of(loan).is_some()
    }

    /// Moves its bytes out of the loan, if they are there.
    pub fn leave(&self, loan: &Rc<Loan>) -> Result<()> {
        let contents = &mut *self.0.borrow_mut();
        contents.write_back()?;
        let Some(position) = contents.position_of(loan) else { return Ok(()) };
        if contents.copies.len() == 1 && contents.own.is_none() {
            let copy = contents.copied_to(loan.device())?;
            contents.copies.push(copy);
        }
        contents.copies.remove(position);
        Ok(())
    }

    /// Gives the loan these bytes, which are as many as it has.
    pub fn fill(&self, loan: &Rc<Loan>) -> Result<()> {
        let (contents, start) = (&mut *self.0.borrow_mut(), loan.margin());
        contents.write_back()?;
        match contents.own_bytes() {
            _ if contents.position_of(loan).is_some() => Ok(()),
            Some(bytes) => Memory::over(loan).write(start, &bytes[start..]),
            None => contents.copies[0].copy_to(&mut Memory::over(loan), start),
        }
    }
}

impl Contents {
    fn position_of(&self, loan: &Rc<Loan>) -> Option<usize> {
        self.copies.iter().position(|copy| copy.loan().is_some_and(|own| Rc::ptr_eq(own, loan)))
    }

    #[inline]
    fn own_bytes(&self) -> Option<&[u8]> {
        self.own.as_ref().map(|(words, bytes)| &bytemuck::cast_slice(words)[..*bytes])
    }

    #[inline]
    fn host_bytes(&self) -> Option<&[u8]> {
        self.own_bytes().or_else(|| self.copies.iter().find_map(Memory::host_slice))
    }

    #[inline]
    fn host_bytes_mut(&mut self) -> Option<&mut [u8]> {
        if let Some((words, bytes)) = &mut self.own {
            self.copies.clear();
            return Some(&mut bytemuck::cast_slice_mut(words)[..*bytes]);
        }
        let kept = self.copies.iter().position(Memory::is_on_host)?;
        self.copies.swap(0, kept);
        self.copies.truncate(1);
        self.copies[0].host_bytes()
    }

    fn copied_to(&mut self, device: &Rc<Device>) -> Result<Memory> {
        let Some(bytes) = self.own_bytes() else {
            let nearest = self.copies.iter().position(|copy| copy.is_on(device)).unwrap_or(0);
            return self.copies[nearest].copied_to(device);
        };
        let copy = device.allocate(bytes.len())?;
        copy.write(0, bytes).map(|()| copy)
    }

    fn on_host(&self) -> Option<&Memory> {
        self.copies.iter().find(|copy| copy.is_on_host())
    }

    fn page(&mut self, offset: usize) -> Result<&mut Page> {
        Ok(match self.pages.entry(offset / PAGE) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let start = offset / PAGE * PAGE;
                let mut bytes = vec![0; PAGE.min(self.copies[0].bytes() - start)].into_boxed_slice();
                self.copies[0].read(start, &mut bytes)?;
                place.insert(Page { bytes, dirty: false })
            }
        })
    }

    fn write_back(&mut self) -> Result<()> {
        if self.any_dirty {
            for (number, page) in self.pages.iter_mut().filter(|(_, page)| page.dirty) {
                self.copies[0].write(number * PAGE, &page.bytes)?;
                page.dirty = false;
            }
            self.any_dirty = false;
        }
        Ok(())
    }
}
