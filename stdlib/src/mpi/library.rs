//! The calls into the MPI library. They take raw addresses, which may be a card's.
//!
//! Invariant: a rank blocks inside the library only once its partners are known to be in the same call. Until then it
//! polls, and so hears of Ctrl-C and of a partner that can never come.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::mem::{ManuallyDrop, MaybeUninit};

use frit_gpu::Interrupt;
use frit_interp::{Error, ErrorKind, Result, bail};
use mpi::datatype::UserDatatype;
use mpi::ffi::{self, MPI_Datatype, MPI_Request, RSMPI_COMM_WORLD as WORLD, RSMPI_UINT8_T as BYTE};
use mpi::traits::{AsRaw, Communicator, Equivalence, Source};
use mpi::{Threading, topology::SimpleCommunicator};

use super::Support;
use super::cuda_support::{self, is_cuda_aware};
use super::header::Header;
use super::launcher::Job;
use super::world::{Extent, Link, Pattern, World};

/// MPI counts in `int`, so a longer message is described as pieces of this size and a remainder.
const PIECE_BYTES: usize = 1 << 30;

const HEADER_BYTES: c_int = size_of::<Header>() as c_int;

/// Tags. A greeting's also says whether an odd number of collectives came before it.
const DATA: c_int = 0;
const OFFER: c_int = 2;
const REQUEST: c_int = 4;

/// Calls the library, and turns its code into a `Result`.
macro_rules! call {
    ($name:ident($($argument:expr),*)) => {
        // SAFETY: MPI is initialised, on this thread; each buffer is as large as its count, and outlives its request.
        match unsafe { ffi::$name($($argument),*) } {
            0 => Ok(()),
            code => Err(Error::new(ErrorKind::RuntimeError, format!("{} failed with code {code}", stringify!($name)))),
        }
    };
}

struct Library {
    rank: usize,
    size: usize,
    is_cuda_aware: bool,
    /// Whether this rank has been through an odd number of collectives.
    parity: Cell<c_int>,
}

pub fn join(job: Job) -> Result<World> {
    cuda_support::prepare(&version());
    let Some((universe, _)) = mpi::initialize_with_threading(Threading::Funneled) else {
        bail!(RuntimeError, "MPI cannot be started twice in one process");
    };
    // Dropping it would finalize, which waits for the other ranks even when this one has failed.
    let world = ManuallyDrop::new(universe).world();
    let (rank, size) = (world.rank() as usize, world.size() as usize);
    if let Some(claim) = job.contradicts(size as u32) {
        let error = frit_interp::error!(RuntimeError, "the launcher {claim}, but MPI sees a job of {size}");
        return Err(error.with_help("use the launcher of the MPI that frit was built with, or srun --mpi=pmix"));
    }
    let link = Library { rank, size, is_cuda_aware: is_cuda_aware(&version()), parity: Cell::new(0) };
    let local_rank = world.split_shared(world.rank()).rank() as usize;
    Ok(World { rank, size, local_rank, link: Some(Box::new(link)) })
}

pub fn support() -> Option<Support> {
    // Some libraries know whether they are CUDA-aware only once they have started.
    let is_in_job = World::get().is_ok_and(|world| world.link.is_some());
    let version = version();
    let name = version.split([',', '\n', '\0']).next().unwrap_or_default().split_whitespace().collect::<Vec<_>>();
    Some(Support { library: name.join(" "), is_cuda_aware: is_cuda_aware(&version), is_in_job })
}

fn version() -> String {
    mpi::environment::library_version().unwrap_or_default()
}

/// A run of bytes of any length, as MPI counts it.
struct Block {
    count: c_int,
    whole: Option<UserDatatype>,
}

impl Block {
    fn new(bytes: usize) -> Block {
        if bytes <= PIECE_BYTES {
            return Block { count: bytes as c_int, whole: None };
        }
        let (byte, pieces, rest) = (u8::equivalent_datatype(), bytes / PIECE_BYTES, bytes % PIECE_BYTES);
        let lengths: Vec<c_int> =
            (0..pieces).map(|_| PIECE_BYTES).chain([rest]).map(|length| length as c_int).collect();
        let starts: Vec<mpi::Address> = (0..=pieces).map(|piece| (piece * PIECE_BYTES) as mpi::Address).collect();
        Block { count: 1, whole: Some(UserDatatype::heterogeneous_indexed(&lengths, &starts, &byte)) }
    }

    fn datatype(&self) -> MPI_Datatype {
        self.whole.as_ref().map_or(u8::equivalent_datatype().as_raw(), AsRaw::as_raw)
    }
}

/// Headers in flight. They are leaked if the wait is given up, since the library may still touch them.
struct Flight {
    headers: ManuallyDrop<Vec<Header>>,
    requests: Vec<MPI_Request>,
}

impl Flight {
    /// The first header is this rank's own, and the others are room.
    fn new(own: Header, room: usize) -> Flight {
        Flight { headers: ManuallyDrop::new(vec![own; 1 + room]), requests: Vec::new() }
    }

    fn start(&mut self, begin: impl FnOnce(*mut Header, *mut MPI_Request) -> Result<()>) -> Result<()> {
        let mut request = MaybeUninit::uninit();
        begin(self.headers.as_mut_ptr(), request.as_mut_ptr())?;
        // SAFETY: a call that succeeds has written its request.
        self.requests.push(unsafe { request.assume_init() });
        Ok(())
    }

    fn land(mut self, interrupt: &Interrupt, meanwhile: impl Fn() -> Result<()>) -> Result<Vec<Header>> {
        loop {
            let (mut is_done, count, requests) = (0, self.requests.len() as c_int, self.requests.as_mut_ptr());
            call!(MPI_Testall(count, requests, &raw mut is_done, ffi::RSMPI_STATUSES_IGNORE))?;
            if is_done != 0 {
                return Ok(ManuallyDrop::into_inner(self.headers).split_off(1));
            }
            if interrupt.is_raised() {
                return Err(Error::interrupted());
            }
            meanwhile()?;
            std::thread::yield_now();
        }
    }
}

impl Link for Library {
    fn meet(&self, own: Header, interrupt: &Interrupt) -> Result<Vec<Header>> {
        let (mut flight, before) = (Flight::new(own, self.size), self.parity.replace(1 - self.parity.get()));
        flight.start(|all, request| {
            call!(MPI_Iallgather(all.cast(), HEADER_BYTES, BYTE, all.add(1).cast(), HEADER_BYTES, BYTE, WORLD, request))
        })?;
        // A greeting from before this collective waits for an answer, so its rank will never get here.
        let world = SimpleCommunicator::world();
        flight.land(interrupt, || {
            match [OFFER, REQUEST].iter().find_map(|tag| world.any_process().immediate_probe_with_tag(tag + before)) {
                Some(status) => {
                    let (rank, other) = (self.rank, status.source_rank());
                    bail!(
                        RuntimeError,
                        "the ranks disagree: rank {rank} {own}, but rank {other} waits for it in mpi.sendrecv()"
                    )
                }
                None => Ok(()),
            }
        })
    }

    fn greet(&self, own: Header, dest: Option<usize>, source: Option<usize>, interrupt: &Interrupt) -> Result<Header> {
        let (mut flight, parity) = (Flight::new(own, 2), self.parity.get());
        for (room, partner, said, heard) in [(1, source, REQUEST, OFFER), (2, dest, OFFER, REQUEST)] {
            let Some(partner) = partner.map(|rank| rank as c_int) else { continue };
            flight.start(|all, request| {
                call!(MPI_Irecv(all.add(room).cast(), HEADER_BYTES, BYTE, partner, heard + parity, WORLD, request))
            })?;
            flight.start(|all, request| {
                call!(MPI_Isend(all.cast(), HEADER_BYTES, BYTE, partner, said + parity, WORLD, request))
            })?;
        }
        Ok(flight.land(interrupt, || Ok(()))?[0])
    }

    unsafe fn transfer(&self, pattern: Pattern, (from, sent): Extent, (to, received): Extent) -> Result<()> {
        let (from, to) = (from as *mut c_void, to as *mut c_void);
        // What passes between one pair of ranks.
        let block = Block::new(match pattern {
            Pattern::Broadcast { .. } => sent.max(received),
            Pattern::Scatter { .. } | Pattern::Exchange { .. } => received,
            Pattern::Gather { .. } | Pattern::AllGather => sent,
            Pattern::AllToAll => sent / self.size,
        });
        let (count, kind) = (block.count, block.datatype());
        match pattern {
            Pattern::Exchange { dest, source } => {
                // SAFETY: it is a constant.
                let rank = |rank: Option<usize>| rank.map_or(unsafe { ffi::RSMPI_PROC_NULL }, |rank| rank as c_int);
                let (out, dest, source) = (Block::new(sent), rank(dest), rank(source));
                call!(MPI_Sendrecv(
                    from,
                    out.count,
                    out.datatype(),
                    dest,
                    DATA,
                    to,
                    count,
                    kind,
                    source,
                    DATA,
                    WORLD,
                    ffi::RSMPI_STATUS_IGNORE
                ))
            }
            _ if count == 0 => Ok(()),
            Pattern::Broadcast { root } => {
                call!(MPI_Bcast(if root == self.rank { from } else { to }, count, kind, root as c_int, WORLD))
            }
            Pattern::Gather { root } => call!(MPI_Gather(from, count, kind, to, count, kind, root as c_int, WORLD)),
            Pattern::Scatter { root } => call!(MPI_Scatter(from, count, kind, to, count, kind, root as c_int, WORLD)),
            Pattern::AllGather => call!(MPI_Allgather(from, count, kind, to, count, kind, WORLD)),
            Pattern::AllToAll => call!(MPI_Alltoall(from, count, kind, to, count, kind, WORLD)),
        }
    }

    fn is_cuda_aware(&self) -> bool {
        self.is_cuda_aware
    }

    fn finalize(&self) {
        // Every rank has finished its work, and the process is about to end.
        let _: Result<()> = call!(MPI_Finalize());
    }

    fn abort(&self, status: i32) {
        // If this returns, the launcher still sees the process fail.
        let _: Result<()> = call!(MPI_Abort(WORLD, status));
    }
}
