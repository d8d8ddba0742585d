//! The emulator behind the driver's seam, for tests.
//!
//! Invariant: queued work runs only while the host polls for it. So the host's side is tested against a device that is
//! as late as a real one may be, and an endless kernel can be interrupted.

use std::collections::VecDeque;
use std::ffi::{CStr, c_void};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::slice;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use frit_emulator::{Fault, Launch, Memory, POISON};
use rustc_hash::FxHashMap;

use super::backend::Cuda;
use super::devices::{Choice, System};
use super::driver::{Attribute, Context, Driver, Event, Grid, Load, Module, Outcome, Status, Stream};
use super::machine::Machine;
use crate::{Interrupt, Resources, lock};

const MEMORY_BYTES: usize = 2 << 30;
const PROCESSORS: u32 = 4;

/// How long a kernel runs before the host gets to look at its interrupt.
const TURNS_PER_POLL: usize = 256;

/// A driver with alike cards. Tests change the fields to stage a set-up.
#[derive(Default)]
pub struct Emulated {
    pub count: u32,
    pub version: u32,
    pub capability: u32,
    /// As the driver numbers them.
    pub compute_mode: u32,
    pub uses_host_pages: bool,
    /// The clock of a card that has a watchdog. A slow one makes small work count as long.
    pub watchdog_kilohertz: Option<u32>,
    /// Whether a launch's blocks run from the last to the first.
    pub runs_backwards: bool,
    pub loads: Vec<Load>,
    pub failures: Vec<(Call, Status)>,
}

/// A call that a test can make fail.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Call {
    Start,
    Open(u32),
    Compile,
    /// Any compile but the first.
    LaterCompile,
    Launch,
    Pin {
        bytes: usize,
    },
    UploadUnpinned,
}

fn inject(failures: &[(Call, Status)], call: Call) -> Outcome<()> {
    failures.iter().find(|(failing, _)| *failing == call).map_or(Ok(()), |&(_, status)| Err(status))
}

impl Emulated {
    pub fn new(count: u32) -> Emulated {
        Emulated { count, version: 13000, capability: 90, ..Emulated::default() }
    }

    /// The devices that `FRIT_EMULATED_GPUS` asks for, in place of the real ones.
    pub fn from_environment() -> Option<Emulated> {
        let number = |name| std::env::var(name).ok()?.parse().ok();
        let watchdog_kilohertz = number("FRIT_EMULATED_WATCHDOG");
        number("FRIT_EMULATED_GPUS").map(|count| Emulated { watchdog_kilohertz, ..Emulated::new(count) })
    }

    /// Opens its `cuda:0`.
    pub fn first_card(self, interrupt: &Interrupt) -> Cuda {
        let system = System::over(Arc::new(self), Machine::default);
        system.and_then(|system| system.open(Choice::Auto, interrupt, |_| ())).expect("the emulator always opens")
    }
}

impl Driver for Emulated {
    fn version(&self) -> Outcome<u32> {
        Ok(self.version)
    }

    fn start(&self) -> Outcome<u32> {
        inject(&self.failures, Call::Start).map(|()| self.count)
    }

    fn name(&self, _: u32) -> Outcome<String> {
        Ok("Emulated GPU".to_owned())
    }

    fn attribute(&self, _: u32, attribute: Attribute) -> Outcome<u32> {
        match attribute {
            Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR => Ok(self.capability / 10),
            Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR => Ok(self.capability % 10),
            Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT => Ok(PROCESSORS),
            Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_MODE => Ok(self.compute_mode),
            Attribute::CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES => {
                Ok(self.uses_host_pages.into())
            }
            Attribute::CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT => Ok(self.watchdog_kilohertz.is_some().into()),
            Attribute::CU_DEVICE_ATTRIBUTE_CLOCK_RATE => self.watchdog_kilohertz.ok_or(Status::NOT_SUPPORTED),
            _ => Err(Status::NOT_SUPPORTED),
        }
    }

    fn memory_bytes(&self, _: u32) -> Outcome<u64> {
        Ok(MEMORY_BYTES as u64)
    }

    fn load(&self, device: u32) -> Option<Load> {
        self.loads.get(device as usize).copied()
    }

    fn open(&self, device: u32) -> Outcome<Arc<dyn Context>> {
        inject(&self.failures, Call::Open(device))?;
        Ok(Arc::new(Card {
            state: Mutex::new(State { runs_backwards: self.runs_backwards, ..State::default() }),
            failures: self.failures.clone(),
        }))
    }
}

struct Card {
    state: Mutex<State>,
    failures: Vec<(Call, Status)>,
}

#[derive(Default)]
struct State {
    memory: Memory,
    /// Pinned memory, by its address.
    pinned: FxHashMap<usize, Vec<u8>>,
    /// Pinned memory that kernels reach, each with the allocation that stands in for it while they run.
    mapped: Vec<(usize, u64)>,
    modules: FxHashMap<usize, Arc<frit_emulator::Module>>,
    loaded_modules: usize,
    /// When each event was last reached.
    events: Vec<Option<Instant>>,
    queue: VecDeque<Work>,
    runs_backwards: bool,
    fault: Option<Fault>,
}

enum Work {
    Write { address: u64, bytes: Vec<u8> },
    Upload { address: u64, pinned: usize, bytes: usize },
    Download { pinned: usize, address: u64, bytes: usize },
    Copy { destination: u64, source: u64, bytes: usize },
    Zero { address: u64, bytes: usize },
    Launch { module: Arc<frit_emulator::Module>, grid: Grid, args: Vec<u64> },
    Running(Box<Launch>),
    Record(usize),
}

fn pinned_range(pinned: &mut FxHashMap<usize, Vec<u8>>, address: usize, bytes: usize) -> Option<&mut [u8]> {
    pinned.iter_mut().find_map(|(&start, all)| all.get_mut(address.checked_sub(start)?..)?.get_mut(..bytes))
}

impl State {
    /// Runs queued work until `is_done`, or until a kernel has had its share of time.
    fn advance(&mut self, is_done: impl Fn(&State) -> bool) -> Outcome<bool> {
        while !is_done(self)
            && let Some(work) = self.queue.pop_front()
        {
            match self.perform(work) {
                Ok(None) => {}
                Ok(Some(launch)) => {
                    self.queue.push_front(Work::Running(launch));
                    return Ok(false);
                }
                Err(fault) => {
                    self.fault = Some(fault);
                    return Err(Status::LAUNCH_FAILED);
                }
            }
        }
        Ok(true)
    }

    /// Returns a kernel that has yet to finish.
    fn perform(&mut self, work: Work) -> Result<Option<Box<Launch>>, Fault> {
        let State { memory, pinned, mapped, .. } = self;
        let outside = || Fault("a copy reaches outside its allocation".to_owned());
        match work {
            Work::Write { address, bytes } => {
                memory.range(address, bytes.len()).ok_or_else(outside)?.copy_from_slice(&bytes)
            }
            Work::Upload { address, pinned: host, bytes } => {
                let (device, host) =
                    memory.range(address, bytes).zip(pinned_range(pinned, host, bytes)).ok_or_else(outside)?;
                device.copy_from_slice(host);
            }
            Work::Download { pinned: host, address, bytes } => {
                let (device, host) =
                    memory.range(address, bytes).zip(pinned_range(pinned, host, bytes)).ok_or_else(outside)?;
                host.copy_from_slice(device);
            }
            Work::Copy { destination, source, bytes } => {
                let bytes = memory.range(source, bytes).ok_or_else(outside)?.to_vec();
                return self.perform(Work::Write { address: destination, bytes });
            }
            Work::Zero { address, bytes } => memory.range(address, bytes).ok_or_else(outside)?.fill(0),
            Work::Launch { module, grid: Grid { blocks, threads, shared_bytes, is_resident }, args } => {
                let refused = Fault(format!("{} cannot run as {blocks} blocks of {threads} threads", module.entry()));
                let launch =
                    Launch::new(module, blocks, threads, &args).map(|launch| launch.with_shared(shared_bytes as usize));
                let mut launch = launch.filter(|_| !is_resident || blocks <= PROCESSORS).ok_or(refused)?;
                (launch.runs_backwards, launch.is_resident) = (self.runs_backwards, is_resident);
                return self.perform(Work::Running(Box::new(launch)));
            }
            Work::Running(mut launch) => {
                let mut exchange = |memory: &mut Memory| {
                    for (host, address) in mapped.iter() {
                        let host = pinned.get_mut(host).map_or(&mut [][..], Vec::as_mut_slice);
                        memory.range(*address, host.len()).into_iter().for_each(|device| device.swap_with_slice(host));
                    }
                };
                exchange(memory);
                let is_done = launch.run(memory, TURNS_PER_POLL);
                exchange(memory);
                return Ok((!is_done?).then_some(launch));
            }
            Work::Record(event) => self.events[event] = Some(Instant::now()),
        }
        Ok(None)
    }
}

impl Card {
    /// After a fault, every call fails, as it does on a card.
    fn state(&self) -> Outcome<MutexGuard<'_, State>> {
        let state = lock(&self.state);
        if state.fault.is_some() { Err(Status::LAUNCH_FAILED) } else { Ok(state) }
    }

    fn push(&self, work: Work) -> Outcome<()> {
        self.state().map(|mut state| state.queue.push_back(work))
    }
}

impl Context for Card {
    fn allocate(&self, bytes: usize) -> Outcome<u64> {
        match bytes {
            0 => Err(Status::INVALID_VALUE),
            _ if bytes as u64 > self.free_bytes()? => Err(Status::OUT_OF_MEMORY),
            _ => Ok(self.state()?.memory.allocate(bytes)),
        }
    }

    unsafe fn free(&self, address: u64) -> Outcome<()> {
        self.state()?.memory.free(address).then_some(()).ok_or(Status::INVALID_VALUE)
    }

    fn free_bytes(&self) -> Outcome<u64> {
        Ok(MEMORY_BYTES.saturating_sub(self.state()?.memory.used_bytes()) as u64)
    }

    fn allocate_pinned(&self, bytes: usize) -> Outcome<*mut u8> {
        inject(&self.failures, Call::Pin { bytes })?;
        let mut memory = vec![POISON; bytes];
        let pointer = memory.as_mut_ptr();
        self.state()?.pinned.insert(pointer as usize, memory);
        Ok(pointer)
    }

    unsafe fn free_pinned(&self, pointer: *mut u8) -> Outcome<()> {
        self.state()?.pinned.remove(&(pointer as usize)).map(drop).ok_or(Status::INVALID_VALUE)
    }

    unsafe fn map(&self, pinned: *mut u8) -> Outcome<u64> {
        let mut state = self.state()?;
        let bytes = state.pinned.get(&(pinned as usize)).ok_or(Status::INVALID_VALUE)?.len();
        let address = state.memory.allocate(bytes);
        state.mapped.push((pinned as usize, address));
        Ok(address)
    }

    unsafe fn upload(&self, stream: Stream, address: u64, source: *const u8, bytes: usize) -> Outcome<()> {
        let mut state = self.state()?;
        let work = match pinned_range(&mut state.pinned, source as usize, bytes) {
            Some(_) => Work::Upload { address, pinned: source as usize, bytes },
            None => {
                inject(&self.failures, Call::UploadUnpinned)?;
                // SAFETY: the caller's promise.
                Work::Write { address, bytes: unsafe { slice::from_raw_parts(source, bytes) }.to_vec() }
            }
        };
        match stream {
            Stream::Main => state.queue.push_back(work),
            Stream::Urgent => state.queue.push_front(work),
        }
        Ok(())
    }

    unsafe fn download(&self, destination: *mut u8, address: u64, bytes: usize) -> Outcome<()> {
        self.push(Work::Download { pinned: destination as usize, address, bytes })
    }

    unsafe fn copy(&self, destination: u64, source: u64, bytes: usize) -> Outcome<()> {
        self.push(Work::Copy { destination, source, bytes })
    }

    unsafe fn zero(&self, address: u64, bytes: usize) -> Outcome<()> {
        self.push(Work::Zero { address, bytes })
    }

    fn compile(&self, ptx: &CStr, entry: &CStr, _: super::driver::Polish) -> Result<Module, (Status, String)> {
        let state = inject(&self.failures, Call::Compile).and_then(|()| self.state());
        let (text, mut state) = (ptx.to_string_lossy(), state.map_err(|status| (status, String::new()))?);
        if state.loaded_modules > 0 {
            inject(&self.failures, Call::LaterCompile).map_err(|status| (status, String::new()))?;
        }
        keep(&text, &entry.to_string_lossy());
        let module = frit_emulator::Module::load(&text, &mut state.memory).map_err(|log| (Status::INVALID_PTX, log))?;
        if module.entry().as_bytes() != entry.to_bytes() {
            return Err((Status::NOT_FOUND, String::new()));
        }
        state.loaded_modules += 1;
        let handle = state.loaded_modules;
        state.modules.insert(handle, Arc::new(module));
        Ok(Module { handle, function: handle, is_library: false })
    }

    fn compiles_in_parallel(&self) -> bool {
        true
    }

    unsafe fn unload(&self, module: Module) -> Outcome<()> {
        let mut state = self.state()?;
        let module = state.modules.remove(&module.handle).ok_or(Status::INVALID_VALUE)?;
        module.tables().for_each(|table| _ = state.memory.free(table));
        Ok(())
    }

    unsafe fn allow_shared(&self, _: Module, _: u32) -> Outcome<()> {
        Ok(())
    }

    /// A multiprocessor here runs one block at a time, and keeps each of its values in a register of its own.
    unsafe fn resources(&self, module: Module, grid: Grid) -> Outcome<Resources> {
        let module = self.state()?.modules.get(&module.function).ok_or(Status::INVALID_VALUE)?.clone();
        let (registers, local_bytes) = (module.registers() as u32, module.local_bytes as u32);
        let occupancy = f64::from(grid.threads) / f64::from(frit_kernel::Kernel::MAX_THREADS);
        Ok(Resources { registers, local_bytes, resident_blocks: 1, occupancy })
    }

    unsafe fn launch(&self, module: Module, grid: Grid, args: &[u64]) -> Outcome<()> {
        inject(&self.failures, Call::Launch)?;
        let module = self.state()?.modules.get(&module.function).ok_or(Status::INVALID_VALUE)?.clone();
        self.push(Work::Launch { module, grid, args: args.to_vec() })
    }

    fn is_idle(&self, stream: Stream) -> Outcome<bool> {
        self.state()?.advance(|_| stream == Stream::Urgent)
    }

    fn event(&self, _: bool) -> Outcome<Event> {
        let mut state = self.state()?;
        state.events.push(None);
        Ok(Event(state.events.len() - 1))
    }

    unsafe fn record(&self, event: Event) -> Outcome<()> {
        self.push(Work::Record(event.0))
    }

    unsafe fn is_reached(&self, event: Event) -> Outcome<bool> {
        self.state()?
            .advance(|state| !state.queue.iter().any(|work| matches!(work, Work::Record(it) if *it == event.0)))
    }

    unsafe fn seconds_between(&self, start: Event, end: Event) -> Outcome<f64> {
        let events = &self.state()?.events;
        let (start, end) = events[start.0].zip(events[end.0]).ok_or(Status::NOT_READY)?;
        Ok((end - start).as_secs_f64())
    }

    fn native_stream(&self) -> Option<*mut c_void> {
        None
    }

    fn fault_detail(&self) -> Option<String> {
        lock(&self.state).fault.clone().map(|fault| fault.0)
    }
}

/// Writes a module into the folder that `FRIT_DUMP_PTX` names, for `ptxas` to check.
fn keep(text: &str, entry: &str) {
    if let Some(folder) = std::env::var_os("FRIT_DUMP_PTX") {
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(text);
        let path = std::path::Path::new(&folder).join(format!("{entry}_{hash:016x}.ptx"));
        std::fs::create_dir_all(&folder)
            .and_then(|()| std::fs::write(path, text))
            .expect("FRIT_DUMP_PTX can be written");
    }
}
