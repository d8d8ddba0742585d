//! Finds the races of kernels by hand, for `%racecheck`. A watched kernel runs on one CPU thread, a block at a time, and
//! calls [`note`] at each access, barrier and fence.
//!
//! Two accesses to one element race if they are by two threads, one writes, not both are atomic, and nothing orders them.
//! They are ordered by a barrier that both threads pass between them. They are also ordered, as under a lock, if the first
//! thread then makes a fence and the second has since made an atomic operation. A thread may do either for its block.

use std::cell::RefCell;
use std::rc::Rc;

use frit_gpu::kernel::{Space, WARP};
use frit_interp::{Result, Span, bail};
use rustc_hash::FxHashMap;

use crate::by_hand::Grid;

/// A call of [`note`] has the number of its place in these low bits, and that of its thread above.
pub const SITE_BITS: u32 = 22;

/// How many pairs of places are reported.
const MOST_RACES: usize = 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Event {
    Read,
    Write,
    Atomic,
    Fence,
    WarpBarrier,
    BlockBarrier,
    GridBarrier,
}

/// A place that calls [`note`].
#[derive(Clone, Copy)]
pub struct Watched {
    pub event: Event,
    pub space: Space,
    pub span: Span,
}

#[derive(Default)]
pub struct Report {
    pub launches: usize,
    /// The first found for each pair of places.
    pub races: Vec<Race>,
}

pub struct Race {
    pub kernel: Rc<str>,
    pub is_shared: bool,
    pub accesses: [Party; 2],
}

pub struct Party {
    /// As `block 3, thread 7`.
    pub thread: String,
    /// `reads`, `writes` or `updates`.
    pub verb: &'static str,
    pub span: Span,
}

thread_local! {
    static REPORT: RefCell<Option<Report>> = const { RefCell::new(None) };
    static CHECKER: RefCell<Checker> = RefCell::default();
}

/// Runs `work`, in which kernels by hand run on the CPU and are checked.
pub fn check_races<T>(work: impl FnOnce() -> T) -> (T, Report) {
    /// Ends the watch even after a panic, which the session outlives.
    struct Watch(Option<Report>);
    impl Drop for Watch {
        fn drop(&mut self) {
            REPORT.set(self.0.take());
        }
    }
    let _watch = Watch(REPORT.replace(Some(Report::default())));
    let result = work();
    (result, REPORT.take().unwrap_or_default())
}

pub fn is_watching() -> bool {
    REPORT.with_borrow(Option::is_some)
}

/// Makes one launch, and adds its races to the report if there is one.
pub fn during<T>(kernel: &Rc<str>, grid: Grid, sites: &[Watched], launch: impl FnOnce() -> Result<T>) -> Result<T> {
    if !is_watching() {
        return launch();
    }
    CHECKER.set(Checker { sites: sites.to_vec(), block_threads: grid.block_threads(), ..Checker::default() });
    let (result, checker) = (launch(), CHECKER.take());
    let party = |touch: Touch| {
        let Watched { event, span, .. } = sites[touch.site as usize];
        let verb = [(Event::Read, "reads"), (Event::Write, "writes")].into_iter().find(|(own, _)| *own == event);
        Party { thread: grid.thread_text(touch.thread), verb: verb.map_or("updates", |(_, verb)| verb), span }
    };
    REPORT.with_borrow_mut(|report| {
        let Some(Report { launches, races }) = report else { return };
        *launches += 1;
        for pair in checker.races {
            let (accesses, is_shared) = (pair.map(party), sites[pair[0].site as usize].space == Space::Shared);
            let [first, second] = accesses.each_ref().map(|access| access.span);
            let is_known = |race: &Race| {
                [[first, second], [second, first]].contains(&race.accesses.each_ref().map(|own| own.span))
            };
            if races.len() < MOST_RACES && !races.iter().any(is_known) {
                races.push(Race { kernel: kernel.clone(), is_shared, accesses });
            }
        }
    });
    if checker.is_full {
        bail!(MemoryError, "there is no memory to check so many elements for races: try a smaller launch");
    }
    result
}

/// Both arguments are the bits of words. Gives 1 if the thread should stop.
pub fn note(address: f64, who: f64) -> f64 {
    let (thread, site) = (who.to_bits() >> SITE_BITS, who.to_bits() as u32 & ((1 << SITE_BITS) - 1));
    CHECKER.with_borrow_mut(|checker| {
        checker.note(address.to_bits(), thread, site);
        f64::from(checker.is_full)
    })
}

/// How many barriers of its block a thread has passed, and how many of its warp since.
type Epoch = (u32, u32);

#[derive(Clone, Copy, Default)]
struct Touch {
    /// It is 0 for no access at all.
    time: u64,
    thread: u64,
    epoch: Epoch,
    site: u32,
}

#[derive(Clone, Copy, Default)]
struct Element {
    write: Touch,
    /// The latest read, and an earlier one by a thread that is as far from that one as any.
    reads: [Touch; 2],
}

#[derive(Clone, Copy, Default)]
struct Thread {
    epoch: Epoch,
    last_atomic: u64,
}

#[derive(Default)]
struct Checker {
    sites: Vec<Watched>,
    block_threads: u64,
    time: u64,
    grid_barriers: u64,
    /// The block that is running, its threads, and when one of them last made an atomic operation.
    block: Option<u64>,
    threads: Vec<Thread>,
    /// That is known to all of them once they have passed a barrier.
    block_atomics: FxHashMap<u32, u64>,
    shared: FxHashMap<u64, Element>,
    global: FxHashMap<u64, Element>,
    /// When each thread last made a fence, and how many barriers each block had passed at its last.
    thread_fences: FxHashMap<u64, u64>,
    block_fences: FxHashMap<u64, u32>,
    races: Vec<[Touch; 2]>,
    is_full: bool,
}

impl Checker {
    fn note(&mut self, address: u64, thread: u64, site: u32) {
        let (block, own) = (thread / self.block_threads, (thread % self.block_threads) as usize);
        if self.block.replace(block) != Some(block) {
            self.threads = vec![Thread::default(); self.block_threads as usize];
            self.block_atomics.clear();
            self.shared.clear();
        }
        self.time += 1;
        let (Watched { event, space, .. }, state) = (self.sites[site as usize], &mut self.threads[own]);
        match event {
            Event::WarpBarrier => state.epoch.1 += 1,
            Event::BlockBarrier => {
                state.last_atomic = state.last_atomic.max(self.block_atomics.get(&state.epoch.0).copied().unwrap_or(0));
                self.block_atomics.remove(&state.epoch.0.wrapping_sub(1));
                state.epoch = (state.epoch.0 + 1, 0);
            }
            // The address is how many of these the thread has passed.
            Event::GridBarrier if address > self.grid_barriers => {
                self.grid_barriers = address;
                [&mut self.shared, &mut self.global].into_iter().for_each(FxHashMap::clear);
                self.block_fences.clear();
            }
            Event::GridBarrier => {}
            Event::Fence => {
                self.thread_fences.insert(thread, self.time);
                self.block_fences.insert(block, state.epoch.0);
            }
            Event::Read | Event::Write | Event::Atomic => {
                let touch = Touch { time: self.time, thread, epoch: state.epoch, site };
                if event == Event::Atomic {
                    state.last_atomic = self.time;
                    self.block_atomics.insert(state.epoch.0, self.time);
                }
                self.access(space, address, touch);
            }
        }
    }

    fn access(&mut self, space: Space, address: u64, now: Touch) {
        let (is_read, distance) = (self.sites[now.site as usize].event == Event::Read, self.distance_from(now));
        let elements = if space == Space::Shared { &mut self.shared } else { &mut self.global };
        let is_growing = elements.len() == elements.capacity();
        let more_bytes = 4 * elements.len() * size_of::<(u64, Element)>();
        if is_growing && (frit_interp::limits::check_room(more_bytes).is_err() || elements.try_reserve(1).is_err()) {
            self.is_full = true;
            return;
        }
        let element = elements.entry(address).or_default();
        let before @ Element { write, reads: [last, other] } = *element;
        if is_read {
            element.reads = [now, if distance(last) >= distance(other) { last } else { other }];
        } else {
            element.write = now;
        }
        for earlier in [write].into_iter().chain(before.reads.into_iter().filter(|_| !is_read)) {
            let is_new = |known: &[Touch; 2]| known.map(|touch| touch.site) != [earlier.site, now.site];
            if self.are_racing(earlier, now) && self.races.len() < MOST_RACES.pow(2) && self.races.iter().all(is_new) {
                self.races.push([earlier, now]);
            }
        }
    }

    /// What it takes to order an earlier access before this one: nothing more, or a barrier of a warp, a block or a grid.
    fn distance_from(&self, now: Touch) -> impl Fn(Touch) -> u8 + use<> {
        let threads = self.block_threads;
        move |earlier| match () {
            _ if earlier.time == 0 || earlier.thread == now.thread => 0,
            _ if earlier.thread / threads != now.thread / threads => 3,
            _ if earlier.epoch.0 < now.epoch.0 => 0,
            _ if earlier.thread % threads / u64::from(WARP) != now.thread % threads / u64::from(WARP) => 2,
            _ => u8::from(earlier.epoch >= now.epoch),
        }
    }

    fn are_racing(&self, earlier: Touch, now: Touch) -> bool {
        let are_atomic = [earlier, now].iter().all(|touch| self.sites[touch.site as usize].event == Event::Atomic);
        if are_atomic || self.distance_from(now)(earlier) == 0 {
            return false;
        }
        let is_released = self.thread_fences.get(&earlier.thread).is_some_and(|&time| time > earlier.time)
            || self.block_fences.get(&(earlier.thread / self.block_threads)).is_some_and(|&at| at > earlier.epoch.0);
        !(is_released && self.threads[(now.thread % self.block_threads) as usize].last_atomic > earlier.time)
    }
}
