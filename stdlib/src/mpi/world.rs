//! This process's place among the ranks, and arrays on their way between them.
//! Invariant: data moves only after the ranks have agreed on its size, and once the device has finished with it.

use std::cell::OnceCell;
use std::rc::Rc;

use frit_gpu::{Array, DType, DeviceId, Interrupt};
use frit_interp::{Interpreter, Result, bail};

use super::header::Header;
use super::launcher::Job;

/// Who sends to whom.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "mpi"), allow(dead_code))]
pub enum Pattern {
    Broadcast { root: usize },
    Gather { root: usize },
    Scatter { root: usize },
    AllGather,
    AllToAll,
    Exchange { dest: Option<usize>, source: Option<usize> },
}

/// An address and a number of bytes.
pub type Extent = (u64, usize);

/// The MPI library, in a job of several ranks.
pub trait Link {
    /// Every rank's header, once each has given its own.
    fn meet(&self, own: Header, interrupt: &Interrupt) -> Result<Vec<Header>>;

    /// The source's header, once both partners are in their own `sendrecv`.
    fn greet(&self, own: Header, dest: Option<usize>, source: Option<usize>, interrupt: &Interrupt) -> Result<Header>;

    /// # Safety
    /// The extents are live memory that the library can reach, of the sizes that the pattern and the other ranks imply.
    unsafe fn transfer(&self, pattern: Pattern, sent: Extent, received: Extent) -> Result<()>;

    fn is_cuda_aware(&self) -> bool;

    fn finalize(&self);

    /// Ends every rank.
    fn abort(&self, status: i32);
}

pub struct World {
    pub rank: usize,
    pub size: usize,
    /// Its number among the ranks on its node.
    pub local_rank: usize,
    /// `None` for a process on its own.
    pub link: Option<Box<dyn Link>>,
}

thread_local! {
    /// A job has one session, and only its thread calls MPI.
    static WORLD: OnceCell<Result<Rc<World>>> = const { OnceCell::new() };
}

impl World {
    /// Joins the job, the first time.
    pub fn get() -> Result<Rc<World>> {
        let join =
            || Job::detect().map_or(Ok(World { rank: 0, size: 1, local_rank: 0, link: None }), super::library::join);
        WORLD.with(|world| world.get_or_init(|| join().map(Rc::new)).clone())
    }

    pub fn joined() -> Option<Rc<World>> {
        WORLD.with(|world| world.get()?.clone().ok())
    }

    /// Waits for every rank to make the same call, and gives their headers.
    pub fn meet(&self, interp: &mut Interpreter, own: Header) -> Result<Vec<Header>> {
        let Some(link) = &self.link else { return Ok(vec![own]) };
        // What was printed must not be lost if another rank ends the job. A failure shows again at the next print.
        _ = interp.output().flush();
        let headers = link.meet(own, interp.runtime().interrupt())?;
        if let Some((rank, other)) = headers.iter().enumerate().find(|(_, other)| !other.is_same_call(&own)) {
            bail!(RuntimeError, "the ranks disagree: rank {} {own}, but rank {rank} {other}", self.rank);
        }
        Ok(headers)
    }

    /// The same for a call to which every rank brings an array of one shape and dtype.
    pub fn meet_alike(&self, interp: &mut Interpreter, own: Header) -> Result<()> {
        let headers = self.meet(interp, own)?;
        if let Some(rank) = headers.iter().position(|other| !other.has_same_form(&headers[0])) {
            let (name, first, other) = (own.name(), headers[0].form_text(), headers[rank].form_text());
            bail!(
                ValueError,
                "mpi.{name} needs one shape and dtype, but rank 0 has {first} and rank {rank} has {other}"
            );
        }
        Ok(())
    }

    /// Sends an array, or receives one of this shape and dtype, or both. A result is placed where `sent` is.
    pub fn transfer(
        &self,
        interp: &Interpreter,
        pattern: Pattern,
        sent: Option<&Array>,
        wanted: Option<(&[usize], DType)>,
    ) -> Result<Option<Array>> {
        let runtime = interp.runtime();
        let Some(link) = &self.link else {
            let to_itself = |(array, (shape, _))| runtime.reshape(&runtime.copy(array)?, shape);
            return Ok(sent.zip(wanted).map(to_itself).transpose()?);
        };
        let device =
            if link.is_cuda_aware() { runtime.device_for(sent)? } else { runtime.open_device(DeviceId::Cpu)? };
        // A copy on the host leaves the array itself on its card. It streams there through pinned memory.
        let stage = |array: &Array| match runtime.device_for([array])?.id() == device.id() {
            true => runtime.copy(array),
            false => runtime.copy_on(array, &device),
        };
        let staged = sent.map(stage).transpose()?;
        let bytes = |array: &Array| array.size() * array.dtype().size();
        let from = match &staged {
            Some(array) => (runtime.buffers(&device, &[], &[array])?[0].address(), bytes(array)),
            None => (0, 0),
        };
        let room = wanted.map(|(shape, dtype)| runtime.uninitialised(&device, shape, dtype)).transpose()?;
        let to = room.as_ref().map_or((0, 0), |(array, place)| (place.address(), bytes(array)));
        device.wait()?;
        // SAFETY: both arrays are dense, live and idle, and their shapes come from the headers that the ranks exchanged.
        unsafe { link.transfer(pattern, from, to)? };
        Ok(match (room, sent.and_then(Array::placement)) {
            (Some((array, _)), Some(placement)) => Some(runtime.to_device(&array, placement)?),
            (room, _) => room.map(|(array, _)| array),
        })
    }
}
