//! A stored node's bytes. They follow the node from device to device, and pages of them are mirrored for scalar code.
//!
//! Invariant: all copies agree, except at dirty pages, which are written back before anything else reads a copy.

use std::cell::RefCell;
use std::collections::hash_map::Entry;
use std::rc::Rc;

use frit_kernel::Result;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::{Device, Memory};

/// A fetch of this much takes little longer than a fetch of one element. No element straddles two pages.
const PAGE: usize = 8 << 10;

/// A buffer up to this size stays on a device when it is used on another; a larger one moves.
const KEPT_ON_BOTH: usize = 16 << 20;

pub struct Buffer(RefCell<Contents>);

struct Contents {
    /// At least one, each on its own device.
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
    pub fn new(memory: Memory) -> Rc<Buffer> {
        Rc::new(Buffer(RefCell::new(Contents {
            copies: smallvec![memory],
            pages: FxHashMap::default(),
            any_dirty: false,
        })))
    }

    /// A buffer of its own with the same bytes, on `device`.
    pub fn copied_to(&self, device: &Rc<Device>) -> Result<Rc<Buffer>> {
        let contents = &mut *self.0.borrow_mut();
        contents.write_back()?;
        let nearest = contents.copies.iter().position(|copy| copy.is_on(device)).unwrap_or(0);
        contents.copies[nearest].copied_to(device).map(Buffer::new)
    }

    /// The address at which a kernel on `device` may read these bytes.
    pub fn address_on(&self, device: &Rc<Device>) -> Result<u64> {
        let contents = &mut *self.0.borrow_mut();
        contents.write_back()?;
        if let Some(copy) = contents.copies.iter().find(|copy| copy.is_on(device)) {
            return Ok(copy.address());
        }
        let copy = contents.copies[0].copied_to(device)?;
        let address = copy.address();
        contents.pages.clear();
        if copy.bytes() > KEPT_ON_BOTH {
            contents.copies.clear();
        }
        contents.copies.push(copy);
        Ok(address)
    }

    /// The address at which a kernel on `device` may change these bytes. No other node shares them.
    pub fn address_for_writing(&self, device: &Rc<Device>) -> Result<u64> {
        let address = self.address_on(device)?;
        let contents = &mut *self.0.borrow_mut();
        contents.copies.retain(|copy| copy.is_on(device));
        contents.pages.clear();
        Ok(address)
    }

    pub fn is_on_host(&self) -> bool {
        self.0.borrow().on_host().is_some()
    }

    /// Whether the byte at `offset` can be reached without waiting for a device.
    pub fn is_at_hand(&self, offset: usize) -> bool {
        let contents = self.0.borrow();
        contents.on_host().is_some() || contents.pages.contains_key(&(offset / PAGE))
    }

    pub fn is_lost(&self) -> bool {
        self.0.borrow().copies.iter().all(Memory::is_lost)
    }

    /// Reads any range, and mirrors nothing.
    pub fn read(&self, offset: usize, destination: &mut [u8]) -> Result<()> {
        let contents = &mut *self.0.borrow_mut();
        contents.write_back()?;
        contents.on_host().unwrap_or(&contents.copies[0]).read(offset, destination)
    }

    pub fn read_element(&self, offset: usize, destination: &mut [u8]) -> Result<()> {
        let contents = &mut *self.0.borrow_mut();
        if let Some(copy) = contents.on_host() {
            return copy.read(offset, destination);
        }
        destination.copy_from_slice(&contents.page(offset)?.bytes[offset % PAGE..][..destination.len()]);
        Ok(())
    }

    /// No other node shares these bytes.
    pub fn write_element(&self, offset: usize, source: &[u8]) -> Result<()> {
        let contents = &mut *self.0.borrow_mut();
        if contents.copies.len() > 1 {
            let kept = contents.copies.iter().position(Memory::is_on_host).unwrap_or(0);
            contents.copies.swap(0, kept);
            contents.copies.truncate(1);
        }
        if let Some(copy) = contents.on_host() {
            return copy.write(offset, source);
        }
        let page = contents.page(offset)?;
        page.bytes[offset % PAGE..][..source.len()].copy_from_slice(source);
        page.dirty = true;
        contents.any_dirty = true;
        Ok(())
    }
}

impl Contents {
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
