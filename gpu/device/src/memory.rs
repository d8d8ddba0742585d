//! An allocation from a device's pool, with checked transfers. It goes back to the pool when dropped.

use std::rc::Rc;

use frit_kernel::{Result, bail};

use super::{Device, Loan};

/// Transfers between two cards that cannot reach each other pass through the host in pieces of this size.
const RELAY_BYTES: usize = 64 << 20;

/// Garbage may hold this much before its growth alone causes a collection.
const UNCOLLECTED_BYTES: usize = 64 << 20;

pub struct Memory {
    device: Rc<Device>,
    address: u64,
    bytes: usize,
    source: Source,
}

enum Source {
    Pool { capacity: usize },
    Loan(Rc<Loan>),
}

impl Device {
    /// Uninitialised memory, aligned to 256 bytes. It may be dropped as soon as its last use is queued.
    pub fn allocate(self: &Rc<Device>, bytes: usize) -> Result<Memory> {
        self.wait_for_stray()?;
        // Collecting each time that the memory in use doubles keeps garbage in proportion, at a cost that does not grow.
        let wanted = || self.pool.borrow().in_use.saturating_add(bytes);
        let collect = || self.shared.collector.get().is_some_and(|collect| collect());
        if wanted() > self.collection_due.get().max(UNCOLLECTED_BYTES) {
            collect();
            self.collection_due.set(wanted().saturating_mul(2));
        }
        let take = || self.pool.borrow_mut().take(&*self.backend, bytes);
        let block = match take()? {
            None if collect() => take()?,
            block => block,
        };
        let Some((address, capacity)) = block else {
            self.collection_due.set(0);
            let (wanted, free) = (size_text(bytes as u64), size_text(self.backend.free_bytes()?));
            bail!(Memory, "cannot allocate {wanted} on {}, which has {free} free", self.id());
        };
        self.shared.count(|stats| stats.bytes_allocated += bytes as u64);
        Ok(Memory { device: self.clone(), address, bytes, source: Source::Pool { capacity } })
    }

    pub fn allocate_zeroed(self: &Rc<Device>, bytes: usize) -> Result<Memory> {
        let memory = self.allocate(bytes)?;
        // SAFETY: the range is the allocation just made.
        unsafe { self.backend.zero(memory.address, bytes)? };
        Ok(memory)
    }
}

impl Memory {
    pub(super) fn over(loan: &Rc<Loan>) -> Memory {
        let source = Source::Loan(loan.clone());
        Memory { device: loan.device().clone(), address: loan.origin(), bytes: loan.bytes(), source }
    }

    pub(super) fn loan(&self) -> Option<&Rc<Loan>> {
        if let Source::Loan(loan) = &self.source { Some(loan) } else { None }
    }

    pub(super) fn device(&self) -> &Rc<Device> {
        &self.device
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn is_on(&self, device: &Rc<Device>) -> bool {
        Rc::ptr_eq(&self.device, device)
    }

    #[inline]
    pub fn is_on_host(&self) -> bool {
        self.device.target.is_host()
    }

    pub(super) fn is_lost(&self) -> bool {
        self.device.is_lost()
    }

    /// Waits for queued work, then reads.
    pub fn read(&self, offset: usize, destination: &mut [u8]) -> Result<()> {
        assert!(offset + destination.len() <= self.bytes);
        // SAFETY: the range was just checked.
        unsafe { self.device.download(self.address + offset as u64, destination) }
    }

    pub fn write(&self, offset: usize, source: &[u8]) -> Result<()> {
        assert!(offset + source.len() <= self.bytes);
        // SAFETY: the range was just checked.
        unsafe { self.device.upload(self.address + offset as u64, source) }
    }

    /// The bytes themselves, if they are the host's.
    pub fn host_bytes(&mut self) -> Option<&mut [u8]> {
        // SAFETY: a host allocation is ordinary memory that this value owns, and the CPU's work is never left queued.
        self.is_on_host().then(|| unsafe { std::slice::from_raw_parts_mut(self.address as *mut u8, self.bytes) })
    }

    #[inline]
    pub(super) fn host_slice(&self) -> Option<&[u8]> {
        // SAFETY: as for `host_bytes`.
        self.is_on_host().then(|| unsafe { std::slice::from_raw_parts(self.address as *const u8, self.bytes) })
    }

    pub(super) fn copied_to(&mut self, device: &Rc<Device>) -> Result<Memory> {
        let mut copy = device.allocate(self.bytes)?;
        self.copy_to(&mut copy, 0).map(|()| copy)
    }

    /// Copies the bytes from `start` on to the same places in an allocation of the same size.
    pub(super) fn copy_to(&mut self, copy: &mut Memory, start: usize) -> Result<()> {
        if let Some(source) = self.host_bytes() {
            copy.write(start, &source[start..])?;
        } else if let Some(destination) = copy.host_bytes() {
            self.read(start, &mut destination[start..])?;
        } else if !self.copy_directly(copy, start)? {
            let mut relay = vec![0; self.bytes.min(RELAY_BYTES)];
            for start in (start..self.bytes).step_by(RELAY_BYTES) {
                let piece = &mut relay[..RELAY_BYTES.min(self.bytes - start)];
                self.read(start, piece)?;
                copy.write(start, piece)?;
            }
        }
        Ok(())
    }

    /// Queues a copy from one card's memory to as much of another's, if the cards reach each other.
    fn copy_directly(&self, destination: &Memory, start: usize) -> Result<bool> {
        let (from, to) = (&*self.device.backend, &destination.device.backend);
        let (source, target, bytes) =
            (self.address + start as u64, destination.address + start as u64, self.bytes - start);
        // SAFETY: these are two allocations of this size, each on its own back end.
        Ok(bytes == 0 || unsafe { to.copy_from(target, from, source, bytes)? })
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if let Source::Pool { capacity } = self.source {
            self.device.pool.borrow_mut().put(self.address, capacity, self.bytes);
        }
    }
}

/// A number of bytes for people to read, in decimal units.
pub fn size_text(bytes: u64) -> String {
    let units = ["kB", "MB", "GB", "TB", "PB", "EB"];
    match (bytes.max(1).ilog10() / 3) as usize {
        0 => format!("{bytes} B"),
        power => format!("{:.1} {}", bytes as f64 / 1000_f64.powi(power as i32), units[power - 1]),
    }
}
