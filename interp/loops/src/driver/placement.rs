//! Chooses where a hot loop runs: in the interpreter, on the CPU or on the card, whichever should end soonest.
//!
//! Times are guesses from sizes, in nanoseconds. Invariant: a short run asks for no proof, and does not start the driver.

use std::rc::Rc;

use frit_gpu::device::Device;
use frit_gpu::{Array, DeviceId};
use frit_interp::{Interpreter, Result, Value};

use super::schedules::{Rest, Schedules, Way};
use super::settings::Settings;
use super::site::{Compiled, Probe, Site, Variant};
use crate::inputs::Bound;
use crate::map::{Sizes, Team};
use crate::nest::Role;
use crate::specialise::Root;

/// A shorter run is over before its iterations could be proved independent.
const WORTH_PROVING: f64 = 3e5;
const DRIVER_START: f64 = 3e8;

/// What a further kernel must have saved, or be about to, for it to be compiled. It is far less than compiling takes,
/// since a loop that is hot will most likely run again.
const COMPILING: f64 = 1e6;
/// The same for one on the card, where nothing would be compiled for the card otherwise.
const CARD_COMPILING: f64 = 1e7;

/// The least that the interpreter takes over an array operation, however small, if it needs the card.
const CARD_OPERATION: f64 = 2000.0;

/// A replay's time, as a share of the compiled loop's.
const REPLAYED: f64 = 0.3;

const TRANSFER: f64 = 1e4;
const TRANSFER_BYTE: f64 = 0.12;
const COPY_BYTE: f64 = 0.1;

pub struct Placed {
    pub device: Rc<Device>,
    pub variant: Rc<Variant>,
    pub bound: Bound,
    pub way: Way,
    /// What entering takes, and what each iteration of the outermost loop saves.
    pub entry: f64,
    pub saving: f64,
}

impl Placed {
    /// A replay fuses element-wise steps across iterations, and keeps their values in registers.
    pub fn is_better_replayed(&self) -> bool {
        scheduled(&self.variant).is_some_and(|(compiled, schedules)| {
            self.device.target().has_warps()
                && schedules.outline.inner.iter().all(|inner| inner.role == Role::Elements)
                && compiled.written.is_empty()
                && self.way.plan.schedule.barriers.is_empty()
        })
    }
}

pub struct Offered<'a> {
    pub site: &'a Site,
    pub root: &'a Root<'a>,
    pub given: &'a [Value],
    pub rest: &'a Rest,
    pub may_replay: bool,
}

impl Offered<'_> {
    /// `variant` is the CPU's. `None` leaves the loop to the interpreter.
    pub fn place(&self, interp: &mut Interpreter, variant: Rc<Variant>, bound: Bound) -> Result<Option<Placed>> {
        let (settings, runtime, history) = (*interp.state::<Settings>(), interp.runtime().clone(), &self.site.hot);
        let Some((compiled, schedules)) = scheduled(&variant) else { return Ok(None) };
        let (cpu, left) = (runtime.open_device(DeviceId::Cpu)?, self.rest.left as f64);
        let sizes = self.sizes(schedules, &bound);
        let mut way = schedules.plain(sizes, !history.has_aborted.get() && schedules.prefers_to_abort);
        // Small writes to a large array are logged, so that it need not be copied.
        let copying = entry_time(compiled, &bound, &cpu, &cpu, schedules.outline.traits.has_logged_writes);
        let logs = way.nanoseconds * left < copying && !settings.is_eager();
        if logs {
            way = schedules.plain(sizes, false);
        }
        let is_long = way.nanoseconds * left > DRIVER_START || settings.team.is_some();
        let current = if runtime.is_starting() && !is_long { cpu.clone() } else { runtime.device()? };
        let mut entry = entry_time(compiled, &bound, &current, &cpu, backs_up(schedules, &way));
        let lazy = if settings.is_eager() { f64::MAX } else { self.interpreted(schedules, sizes, &current, entry) };

        let is_short = lazy.min(entry + way.nanoseconds * left) <= WORTH_PROVING && !settings.is_eager();
        let is_worth_proving = !(history.has_aborted.get() || logs || is_short);
        if is_worth_proving && let Some(proved) = self.proved(&variant, &bound, &cpu, settings.team) {
            let proved_entry = entry_time(compiled, &bound, &current, &cpu, backs_up(schedules, &proved));
            let gain = (way.nanoseconds - proved.nanoseconds) * left + entry - proved_entry;
            let price = if compiled.has_program(&way.plan) { COMPILING } else { 0.0 };
            if settings.is_eager()
                || (gain == 0.0 && proved.plan == way.plan)
                || self.pays(compiled, &proved, gain, price)
            {
                (way, entry) = (proved, proved_entry);
            } else {
                way.dependence = proved.dependence;
            }
        }
        // Arrays move to the host once leaving them has cost as much, since they may then stay for many runs.
        let (run, rent) = (way.nanoseconds * left, history.rent.get().min(entry));
        let on_host = entry - rent + run;
        // A card has none of the host's `math`, which the interpreter's results come from.
        let suits_card = current.target().has_warps() && bound.copied == 0 && !compiled.calls_host;
        let on_card = match is_worth_proving && suits_card && settings.team != Some(Team::Thread) {
            true => self.on_card(interp, current, lazy, on_host)?,
            false => None,
        };
        let elsewhere = on_card.as_ref().map_or(lazy, |card| card.entry + card.way.nanoseconds * left);
        let stays = on_card.is_some() || lazy <= on_host;
        history.rent.set(if stays { rent + (elsewhere - run).max(0.0) } else { 0.0 });
        let saving = lazy / left - way.nanoseconds;
        Ok(if stays { on_card } else { Some(Placed { device: cpu, saving, way, entry, variant, bound }) })
    }

    /// If that beats both of these times.
    fn on_card(&self, interp: &mut Interpreter, card: Rc<Device>, lazy: f64, on_host: f64) -> Result<Option<Placed>> {
        let (team, left) = (interp.state::<Settings>().team, self.rest.left as f64);
        let (variant, bound) = self.site.variant(interp, self.root, self.given, &card)?;
        let (Ok(compiled), Some(way)) = (&variant.outcome, self.proved(&variant, &bound, &card, team)) else {
            return Ok(None);
        };
        let entry = entry_time(compiled, &bound, &card, &card, false);
        let price = if on_host < lazy { CARD_COMPILING } else { COMPILING };
        let (time, saving) = (entry + way.nanoseconds * left, lazy / left - way.nanoseconds);
        let placed = Placed { device: card, saving, way, entry, variant: variant.clone(), bound };
        let wins = match self.may_replay && placed.is_better_replayed() {
            true => time * REPLAYED < on_host,
            false => self.pays(compiled, &placed.way, lazy.min(on_host) - time, price),
        };
        Ok((wins || team.is_some()).then_some(placed))
    }

    fn proved(&self, variant: &Variant, bound: &Bound, device: &Device, only: Option<Team>) -> Option<Way> {
        let (compiled, schedules) = scheduled(variant)?;
        let sizes = self.sizes(schedules, bound);
        schedules.proved((&compiled.nest, &variant.inputs), sizes, self.rest, device.target(), only)
    }

    /// The nest does not show the operations on arrays of a few elements, which are slow if those are on a card.
    fn interpreted(&self, schedules: &Schedules, sizes: Sizes<'_>, current: &Device, entry: f64) -> f64 {
        let least = match self.site.probe.get() {
            Probe::Done(operations) if entry > 0.0 && current.target().has_warps() => {
                operations as f64 * CARD_OPERATION
            }
            _ => 0.0,
        };
        schedules.outline.interpreted(sizes, current.target()).max(least * self.rest.left as f64)
    }

    fn sizes<'b>(&self, schedules: &Schedules, bound: &'b Bound) -> Sizes<'b> {
        Sizes { bound, root: (schedules.outline.id, self.rest.left as f64) }
    }

    /// Gains that are passed up are remembered, until together they pay for compiling.
    fn pays(&self, compiled: &Compiled, way: &Way, gain: f64, price: f64) -> bool {
        let forgone = &self.site.hot.forgone;
        if gain <= 0.0 || compiled.has_program(&way.plan) {
            return gain > 0.0;
        }
        let total = forgone.take() + gain;
        forgone.set(if total < price { total } else { 0.0 });
        total >= price
    }
}

fn scheduled(variant: &Variant) -> Option<(&Compiled, &Schedules)> {
    variant.outcome.as_ref().ok().and_then(|compiled| Some((compiled, compiled.schedules.as_ref()?)))
}

/// Whether it may give up after writing, so that the arrays must be copied first.
fn backs_up(schedules: &Schedules, way: &Way) -> bool {
    let (traits, schedule) = (&schedules.outline.traits, &way.plan.schedule);
    if schedule.shares.is_empty() { schedule.may_abort && traits.has_logged_writes } else { traits.has_exits }
}

/// Bringing the arrays to `device`, sending the written ones back to the `current` one, and backing those up.
fn entry_time(compiled: &Compiled, bound: &Bound, current: &Device, device: &Device, backs_up: bool) -> f64 {
    let (is_host, has_card) = (device.target().is_host(), !current.target().is_host());
    let time = |(input, array): (usize, &Array)| {
        let (bytes, is_written) = (array.buffer_bytes() as f64, compiled.written.contains(&input));
        let is_elsewhere = has_card && if is_host { array.bytes_off_host() > 0 } else { array.bytes_off_host() == 0 };
        let trips = f64::from(u8::from(is_elsewhere) * (1 + u8::from(is_written && is_host)));
        trips * (TRANSFER + bytes * TRANSFER_BYTE) + if backs_up && is_written { bytes * COPY_BYTE } else { 0.0 }
    };
    let is_first = |&(input, array): &(usize, &Array)| {
        !bound.arrays[..input].iter().flatten().any(|other| other.shares_buffer(array))
    };
    bound
        .arrays
        .iter()
        .enumerate()
        .filter_map(|(input, array)| Some((input, array.as_ref()?)))
        .filter(is_first)
        .map(time)
        .sum()
}
