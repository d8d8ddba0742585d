//! Arrays whose memory another library can read and write.
//!
//! The two sides take turns. In frit's turn a shared array is like any other: writes are lazy, and its buffer may move
//! or be reused. [`Runtime::publish`] ends the turn.
//!
//! Invariant: after `publish` the loan holds the array's value, and no other value depends on that memory. So the other
//! side may do as it likes, and frit has nothing to do when its turn comes again.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

use super::Runtime;
use super::host::buffer_of;
use super::write::replace_node;
use crate::array::{Array, DType, Layout};
use crate::device::{Buffer, Device, Loan};
use crate::error::Result;
use crate::graph::{Input, Node, Snapshot};

/// Pending readers are computed, to spare a copy of what they read, unless they are this many times larger than it.
const READERS_SHARE: usize = 16;

/// A buffer, with all its views, that lies in a loan.
pub struct Share {
    /// Any view of it.
    array: Array,
    loan: Rc<Loan>,
    /// The last to have lain in the loan. It may hold another value by now.
    buffer: RefCell<Weak<Buffer>>,
    version: Cell<[u64; 2]>,
}

impl Share {
    fn new(array: Array, loan: Rc<Loan>) -> Share {
        let buffer = RefCell::new(Rc::downgrade(&buffer_of(&array.node())));
        Share { version: Cell::new(array.version()), array, loan, buffer }
    }

    /// A view of the buffer, from which to make others. Their positions count from [`Loan::origin`].
    pub fn array(&self) -> &Array {
        &self.array
    }

    /// The memory.
    pub fn loan(&self) -> &Rc<Loan> {
        &self.loan
    }

    /// Whether frit still has a view of the buffer.
    pub fn is_in_use(&self) -> bool {
        !self.array.is_only_view()
    }

    /// Whether frit has written to it in this turn.
    pub fn is_written(&self) -> bool {
        self.array.version() != self.version.get()
    }

    /// Whether another value would change if the other side wrote now.
    pub fn has_readers(&self) -> bool {
        let Some(buffer) = self.buffer.borrow().upgrade().filter(|buffer| buffer.lies_in(&self.loan)) else {
            return false;
        };
        let node = self.array.cell().node.borrow();
        let is_own = node.buffer().is_some_and(|own| Rc::ptr_eq(&own, &buffer));
        !is_own || Rc::strong_count(&node) > 1 || Rc::strong_count(&buffer) > 2
    }
}

impl Runtime {
    /// Shares the whole buffer that an array views, in the memory of `device`.
    pub fn lend(&self, array: &Array, device: &Rc<Device>) -> Result<Share> {
        let node = self.stored_for_others(array)?;
        let mut buffer = buffer_of(&node).clone();
        // One reference to the node is the cell's, and one to the buffer is the node's. The others are ours.
        if Rc::strong_count(&node) > 2 || Rc::strong_count(&buffer) > 2 {
            buffer = buffer.copied_to(device)?;
        }
        let loan = buffer.lend(device)?;
        self.renew(array, buffer);
        Ok(Share::new(array.with_layout(Layout::dense(&[0])), loan))
    }

    /// Lets another library read the array's present value on `device`, for as long as it keeps the two results.
    pub fn pin(&self, array: &Array, device: &Rc<Device>) -> Result<(Rc<Loan>, Array)> {
        let loan = buffer_of(&*self.stored_for_others(array)?).pin(device)?;
        Ok((loan, array.frozen()))
    }

    /// Shares another library's memory, which holds whole elements of `dtype`.
    pub fn borrow(&self, loan: Rc<Loan>, dtype: DType) -> Share {
        let node = self.stored_node(dtype, &[loan.bytes() / dtype.size()], Buffer::over(&loan));
        Share::new(Array::new(node).with_layout(Layout::dense(&[0])), loan)
    }

    /// Ends frit's turn.
    pub fn publish(&self, share: &Share) -> Result<()> {
        if share.has_readers() {
            self.store_readers(share)?;
        }
        if share.is_written() || share.has_readers() {
            let node = self.stored_for_others(&share.array)?;
            let value = buffer_of(&node).clone();
            drop(node);
            let older = share.buffer.borrow().upgrade().filter(|older| !Rc::ptr_eq(older, &value));
            older.map_or(Ok(()), |older| older.leave(&share.loan))?;
            value.fill(&share.loan)?;
            let (buffer, still_read) = (Buffer::over(&share.loan), Rc::downgrade(&value));
            drop(value);
            share.buffer.replace(Rc::downgrade(&buffer));
            self.renew(&share.array, buffer);
            still_read.upgrade().map_or(Ok(()), |still_read| still_read.leave(&share.loan))?;
        } else {
            let cell = share.array.cell();
            // Copies elsewhere, and what is known of the elements, are about to go stale.
            buffer_of(&cell.node.borrow()).address_for_writing(share.loan.device())?;
            cell.counted.take();
            cell.written.set(self.next_age());
        }
        share.version.set(share.array.version());
        Ok(())
    }

    /// Gives the other side what frit has written, and parts from it. Whatever still needs the values gets a copy.
    pub fn part(&self, share: Share) -> Result<()> {
        if share.is_written() {
            self.publish(&share)?;
        }
        let Share { array, loan, buffer, .. } = share;
        drop(array);
        buffer.into_inner().upgrade().map_or(Ok(()), |buffer| buffer.leave(&loan))
    }

    fn stored_for_others(&self, array: &Array) -> Result<Rc<Node>> {
        self.refuse_traced(array, "an array that is handed to another library")?;
        let node = array.node();
        self.store_nodes(std::slice::from_ref(&node))?;
        self.verify(&node).map(|()| node)
    }

    /// Gives the array's cell a node like its present one, over a buffer with the same value.
    fn renew(&self, array: &Array, buffer: Rc<Buffer>) {
        let old = array.node();
        let node = self.stored_node(old.dtype, &old.layout.shape, buffer);
        node.placement.set(old.placement.get());
        replace_node(array, node);
    }

    /// Computes the live values that are still to be computed from the loan, unless a copy of it is much cheaper.
    fn store_readers(&self, share: &Share) -> Result<()> {
        let snapshot = Snapshot::take(&[], self.backlog.pending());
        let mut reads = Vec::with_capacity(snapshot.nodes.len());
        for (node, _) in &snapshot.nodes {
            let is_read = |input: &Input| input.node().is_some_and(|node| reads[Snapshot::index_of(node)]);
            reads.push(match node.expression() {
                Some(pending) => pending.inputs.iter().any(is_read),
                None => buffer_of(node).lies_in(&share.loan),
            });
        }
        let readers = snapshot.nodes.into_iter().zip(reads).filter(|((_, interest), reads)| *reads && interest.live);
        let readers: Vec<_> = readers.map(|((node, _), _)| node).filter(|node| node.buffer().is_none()).collect();
        let bytes = readers.iter().map(|node| node.bytes()).fold(0, usize::saturating_add);
        if bytes / READERS_SHARE <= share.loan.bytes() { self.store_nodes(&readers) } else { Ok(()) }
    }
}
