//! Memory that another library can reach too.
//!
//! Invariant: it stays at its address, and out of the pool, for as long as anything holds the loan.

use std::any::Any;
use std::ops::Range;
use std::rc::Rc;

use super::backend::ALIGNMENT;
use super::{Device, Memory};

pub struct Loan {
    device: Rc<Device>,
    addresses: Range<u64>,
    _owner: Box<dyn Any>,
}

impl Loan {
    /// # Safety
    /// The addresses are of one allocation on `device`, which lasts until `owner` is dropped.
    pub unsafe fn new(device: Rc<Device>, addresses: Range<u64>, owner: Box<dyn Any>) -> Rc<Loan> {
        Rc::new(Loan { device, addresses, _owner: owner })
    }

    pub(super) fn of(memory: Memory) -> Rc<Loan> {
        let (device, start) = (memory.device().clone(), memory.address());
        Rc::new(Loan { device, addresses: start..start + memory.bytes() as u64, _owner: Box::new(memory) })
    }

    pub fn device(&self) -> &Rc<Device> {
        &self.device
    }

    pub fn addresses(&self) -> &Range<u64> {
        &self.addresses
    }

    /// Where a buffer over this memory starts. The few bytes before the first address are in the same page, so they can
    /// be read, but they are never written.
    pub fn origin(&self) -> u64 {
        self.addresses.start - self.addresses.start % ALIGNMENT as u64
    }

    /// How many bytes such a buffer has before the first address.
    pub(super) fn margin(&self) -> usize {
        (self.addresses.start - self.origin()) as usize
    }

    /// The size of such a buffer.
    pub fn bytes(&self) -> usize {
        (self.addresses.end - self.origin()) as usize
    }
}
