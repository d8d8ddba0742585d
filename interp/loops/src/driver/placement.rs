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
use crate::specialise::Root;

/// A shorter run is over before its iterations could be proved independent.
const WORTH_PROVING: f64 = 3e5;
const DRIVER_START: f64 = 3e8;

/// What a further kernel must have saved, or be about to, for it to be compiled. It is far less than compiling takes,
/// since a loop that is hot will most likely run again.
const COMPILING: f64 = 1e6;

/// The least that the interpreter takes over an array operation, however small, if it needs the card.
const CARD_OPERATION: f64 = 2000.0;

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

pub struct Offered<'a> {
    pub site: &'a Site,
    pub root: &'a Root<'a>,
    pub given: &'a [Value],
    pub rest: Rest,
}

impl Offered<'_> {
    /// `variant` is the CPU's. `None` leaves the loop to the interpreter.
    pub fn place(&self, interp: &mut Interpreter, variant: Rc<Variant>, bound: Bound) -> Result<Option<Placed>> {
        let (settings, runtime, history) = (*interp.state::<Settings>(), interp.runtime().clone(), &self.site.hot);
        let Some((compiled, schedules)) = scheduled(&variant) else { return Ok(None) };
        let (cpu, left) = (runtime.open_device(DeviceId::Cpu)?, self.rest.left as f64);
        let (sizes, may_abort) = (self.sizes(schedules, &bound), !history.has_aborted.get());
        let mut way = schedules.plain(sizes, may_abort && schedules.prefers_to_abort);
        // Small writes to a large array are logged, so that it need not be copied.
        let logs = way.nanoseconds * left < entry_time(compiled, &bound, &cpu, &cpu, true) && !settings.is_eager();
        if logs {
            way = schedules.plain(sizes, false);
        }
        let is_long = way.nanoseconds * left > DRIVER_START || settings.team.is_some();
        let current = if runtime.is_starting() && !is_long { cpu.clone() } else { runtime.device()? };
        let lazy = if settings.is_eager() { f64::MAX } else { schedules.outline.interpreted(sizes, current.target()) };

        let entry = entry_time(compiled, &bound, &current, &cpu, way.plan.schedule.may_abort);
        let lazy = match self.site.probe.get() {
            Probe::Done(operations) if entry > 0.0 && current.target().has_warps() => {
                lazy.max(operations as f64 * CARD_OPERATION * left)
            }
            _ => lazy,
        };
        let is_worth_proving =
            may_abort && !logs && (lazy.min(entry + way.nanoseconds * left) > WORTH_PROVING || settings.is_eager());
        if is_worth_proving
            && let Some(proved) =
                schedules.proved((&compiled.nest, &variant.inputs), sizes, &self.rest, cpu.target(), settings.team)
            && (!compiled.has_program(&way.plan)
                || self.pays(compiled, &proved, (way.nanoseconds - proved.nanoseconds) * left)
                || settings.is_eager())
        {
            way = proved;
        }
        // Arrays move to the host once leaving them has cost as much, since they may then stay for many runs.
        let (run, rent) = (way.nanoseconds * left, history.rent.get().min(entry));
        let (on_host, saving) = (entry - rent + run, |way: &Way| lazy / left - way.nanoseconds);
        let pay = |time: f64| history.rent.set(rent + (time - run).max(0.0));
        // A card has none of the host's `math`, which the interpreter's results come from.
        if is_worth_proving
            && current.target().has_warps()
            && settings.team != Some(Team::Thread)
            && bound.copied == 0
            && !compiled.calls_host
        {
            let (variant, bound) = self.site.variant(interp, self.root, self.given, &current)?;
            if let Some((compiled, schedules)) = scheduled(&variant)
                && let sizes = self.sizes(schedules, &bound)
                && let Some(way) = schedules.proved(
                    (&compiled.nest, &variant.inputs),
                    sizes,
                    &self.rest,
                    current.target(),
                    settings.team,
                )
                && let entry = entry_time(compiled, &bound, &current, &current, true)
                && {
                    trace(format_args!(
                        "card {:.0} us {:?}",
                        (entry + way.nanoseconds * left) / 1e3,
                        way.plan.schedule
                    ));
                    true
                }
                && (self.pays(compiled, &way, lazy.min(on_host) - entry - way.nanoseconds * left)
                    || settings.team.is_some())
            {
                pay(entry + way.nanoseconds * left);
                return Ok(Some(Placed {
                    device: current,
                    saving: saving(&way),
                    way,
                    entry,
                    variant: variant.clone(),
                    bound,
                }));
            }
        }
        trace(format_args!(
            "left {left} lazy {:.0} us, host {:.0} us (entry {:.0}) {:?}",
            lazy / 1e3,
            on_host / 1e3,
            entry / 1e3,
            way.plan.schedule
        ));
        if on_host < lazy {
            history.rent.set(0.0);
        } else {
            pay(lazy);
        }
        Ok((on_host < lazy).then(|| Placed {
            device: cpu,
            saving: saving(&way),
            way,
            entry,
            variant: variant.clone(),
            bound,
        }))
    }

    fn sizes<'b>(&self, schedules: &Schedules, bound: &'b Bound) -> Sizes<'b> {
        Sizes { bound, root: (schedules.outline.id, self.rest.left as f64) }
    }

    /// Gains that are passed up are remembered, until together they pay for compiling.
    fn pays(&self, compiled: &Compiled, way: &Way, gain: f64) -> bool {
        let forgone = &self.site.hot.forgone;
        if gain <= 0.0 || compiled.has_program(&way.plan) {
            return gain > 0.0;
        }
        let total = forgone.take() + gain;
        forgone.set(if total < COMPILING { total } else { 0.0 });
        total >= COMPILING
    }
}

pub fn trace(text: std::fmt::Arguments<'_>) {
    thread_local!(static ON: bool = std::env::var_os("FRIT_TRACE_LOOPS").is_some());
    if ON.with(|on| *on) {
        eprintln!("{}", text.to_string().replace("CounterId", "").chars().take(600).collect::<String>());
    }
}

fn scheduled(variant: &Variant) -> Option<(&Compiled, &Schedules)> {
    variant.outcome.as_ref().ok().and_then(|compiled| Some((compiled, compiled.schedules.as_ref()?)))
}

/// Bringing the arrays to `device`, sending the written ones back to the `current` one, and backing those up.
fn entry_time(compiled: &Compiled, bound: &Bound, current: &Device, device: &Device, may_abort: bool) -> f64 {
    let (is_host, has_card) = (device.target().is_host(), !current.target().is_host());
    let may_fail = may_abort && compiled.schedules.as_ref().is_some_and(|own| own.outline.traits.has_logged_writes);
    let time = |(input, array): (usize, &Array)| {
        let (bytes, is_written) = (array.buffer_bytes() as f64, compiled.written.contains(&input));
        let is_elsewhere = has_card && if is_host { array.bytes_off_host() > 0 } else { array.bytes_off_host() == 0 };
        let trips = f64::from(u8::from(is_elsewhere) * (1 + u8::from(is_written && is_host)));
        trips * (TRANSFER + bytes * TRANSFER_BYTE)
            + if may_fail && is_written && is_host { bytes * COPY_BYTE } else { 0.0 }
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
