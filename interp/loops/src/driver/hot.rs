//! Hands a plain loop to compiled code once it is hot, and takes it back wherever that code stops.
//!
//! Invariant: nothing that a program can see changes, but its speed and the rounding of its arrays' float reductions. A
//! loop that gains too little is left alone for twice as long each time.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use frit_gpu::DeviceId;
use frit_interp::code::{Code, Loop, LoopId, Pc};
use frit_interp::{Error, ErrorKind, Interpreter, Result, Value};

use super::backups::Backups;
use super::placement::{Offered, Placed};
use super::resume::{source_of, take_back};
use super::schedules::Rest;
use super::settings::Settings;
use super::site::Site;
use super::verdict::Verdict;
use crate::Refusal;
use crate::launch::Launch;
use crate::program::exit;
use crate::specialise::{Root, RootKind};

// Costs, in iterations of an interpreted loop.
const ENTRY_COST: f64 = 12.0;
const CARD_ENTRY_COST: f64 = 300.0;
const COPIED_NUMBER_COST: f64 = 0.125;
const ITERATION_NANOSECONDS: f64 = 100.0;

/// Types that keep changing double the heat that is needed for each further nest, after this many.
const FREE_COMPILATIONS: u32 = 8;

/// A `while` loop is taken to have this many iterations left.
const WHILE_ITERATIONS: i128 = 1000;

/// A loop this short in the library is over axes or operands. Even trying to compile it takes longer than it does.
const FEW_ITERATIONS: i128 = 8;

/// How deep iterators may nest, as in `enumerate(zip(a, reversed(b)))`.
const DEEPEST_SOURCE: u32 = 8;

/// How a plain loop has fared.
#[derive(Default)]
pub struct History {
    /// The iterations that compiled code has saved, less what entering it has cost.
    credit: Cell<f64>,
    /// The loop's heat when it was last specialised.
    specialised_at: Cell<u64>,
    /// Whether a run has been given up, so that no other should risk that.
    pub has_aborted: Cell<bool>,
    /// The nanoseconds that kernels which were not compiled would have saved.
    pub forgone: Cell<f64>,
    /// The nanoseconds that have been lost by not bringing its arrays to the host.
    pub rent: Cell<f64>,
    pub verdict: RefCell<Verdict>,
}

/// Gives the position to go on from, if compiled code ran. With `may_replay`, it declines a loop that is better replayed.
#[cold]
pub fn run(interp: &mut Interpreter, site: &Site, code: &Rc<Code>, id: LoopId, may_replay: bool) -> Result<Option<Pc>> {
    let (each, mut given) = (&code.loops[id as usize], Vec::new());
    let (heat, iterator) = (&each.heat, interp.loop_iterator(each).and_then(|live| live.state()));
    let kind = match iterator.as_deref().map(|iterator| (iterator, iterator.remaining())) {
        Some((_, Some(0))) => return Ok(None),
        Some((iterator, left)) => left.filter(|&left| left < 1 << 62).and_then(|left| {
            given.push(left.into());
            let source = source_of(iterator, &mut given, DEEPEST_SOURCE)?;
            Some((Rest { left: left.into(), ends: source.ends(&given, left.into()) }, RootKind::For(source)))
        }),
        None => Some((Rest { left: WHILE_ITERATIONS, ends: Vec::new() }, RootKind::While)),
    };
    drop(iterator);
    // Unless the run goes well, the loop must earn its next try.
    let due = heat.due.replace(heat.iterations.get().saturating_mul(2));
    let decline = |reason: &str| {
        site.hot.verdict.replace(Verdict::Refused(Refusal(reason.into(), each.span)));
        Ok(None)
    };
    let Some((rest, kind)) = kind else { return decline("its iterator is not over a range, a sequence or an array") };

    if code.is_library && rest.left <= FEW_ITERATIONS && !interp.state::<Settings>().is_eager() {
        return decline("it has few iterations");
    }

    interp.blame(each.span);
    let (root, cpu) = (Root { code, id, kind, leaves_arrays: false }, interp.runtime().open_device(DeviceId::Cpu)?);
    let (variant, bound) = match site.known_variant(interp, &root, &given, &cpu)? {
        Some(known) => known,
        None if !has_earned_a_nest(interp, site, each, rest.left) => {
            return decline("the types that it meets keep changing");
        }
        None => site.new_variant(interp, &root, &given, &cpu)?,
    };
    let has_arrays = match &variant.outcome {
        Ok(compiled) => compiled.has_arrays,
        Err(refusal) => {
            site.hot.verdict.replace(Verdict::Refused(refusal.clone()));
            return Ok(None);
        }
    };
    match () {
        _ if bound.is_traced => return decline("a derivative is taken through it"),
        _ if bound.reads_what_it_appends_to(&variant.inputs) => return decline("it reads a list that it appends to"),
        _ if has_arrays && bound.arrays.iter().flatten().any(|array| array.placement().is_some()) => {
            return decline("its arrays are tied to a device");
        }
        _ => {}
    }
    let (rent, left) = (site.hot.rent.get(), rest.left as u64);
    let placed = Offered { site, root: &root, given: &given, rest: &rest, may_replay }.place(interp, variant, bound)?;
    let placed = match placed {
        None if has_arrays && rest.left >= WHILE_ITERATIONS => without_arrays(interp, site, &root, &given, &rest)?,
        placed => placed,
    };
    let Some(placed) = placed else {
        let is_entry_costly = site.hot.rent.get() > rent;
        site.hot.verdict.replace(if is_entry_costly { Verdict::CostlyToEnter } else { Verdict::BetterInterpreted });
        if is_entry_costly {
            heat.due.set(heat.iterations.get().saturating_add(left));
        }
        return Ok(None);
    };
    if may_replay && placed.is_better_replayed() && !interp.state::<Settings>().is_eager() {
        heat.due.set(due);
        return Ok(None);
    }
    launch(interp, site, &root, placed)
}

/// Large array operations that only some iterations reach are left to the interpreter, and the rest is compiled.
fn without_arrays(
    interp: &mut Interpreter,
    site: &Site,
    whole: &Root<'_>,
    given: &[Value],
    rest: &Rest,
) -> Result<Option<Placed>> {
    let (root, cpu) = (
        Root { leaves_arrays: true, kind: whole.kind.clone(), ..*whole },
        interp.runtime().open_device(DeviceId::Cpu)?,
    );
    let (variant, bound) = site.variant(interp, &root, given, &cpu)?;
    Offered { site, root: &root, given, rest, may_replay: false }.place(interp, variant, bound)
}

fn has_earned_a_nest(interp: &mut Interpreter, site: &Site, each: &Loop, left: i128) -> bool {
    let Some(excess) = site.compilations.get().checked_sub(FREE_COMPILATIONS) else { return true };
    let earned = i128::from(each.heat.iterations.get() - site.hot.specialised_at.get()) + left;
    let has_earned = earned >= i128::from(interp.state::<Settings>().hot_after) << (excess / 4).min(60);
    if has_earned {
        site.hot.specialised_at.set(each.heat.iterations.get());
    }
    has_earned
}

fn launch(interp: &mut Interpreter, site: &Site, root: &Root<'_>, placed: Placed) -> Result<Option<Pc>> {
    let (Placed { device, variant, bound, way, .. }, history, each) = (&placed, &site.hot, root.each());
    let Ok(compiled) = &variant.outcome else { return Ok(None) };
    let program = match compiled.program(variant, &way.plan, bound) {
        Ok(program) => program,
        Err(reason) => {
            history.verdict.replace(Verdict::Refused(Refusal(reason.into(), each.span)));
            return Ok(None);
        }
    };
    let verdict = Verdict::Compiled { variant: variant.clone(), way: way.clone(), device: device.id() };
    if device.target().is_host() {
        interp.runtime().compute_small_on_host(bound.arrays.iter().flatten())?;
    }
    let at_risk = program
        .needs
        .written
        .iter()
        .filter(|&&input| program.reports.aborts && !variant.inputs[input].array().is_table);
    let backups = Backups::of(interp.runtime(), at_risk.map(|&input| bound.array(input)))?;
    let launch = Launch {
        program: &program,
        inputs: &variant.inputs,
        variables: &compiled.nest.variables,
        bound,
        counts: &[],
        scheduled: Some((way.blocks, &|| verdict.schedule())),
        grid: None,
        for_gpu: None,
        work: 0,
    };
    let outcome = match launch.run(interp, device) {
        Err(error) if error.kind() == ErrorKind::MemoryError => {
            history
                .verdict
                .replace(Verdict::Refused(Refusal("its arrays might need too much memory".into(), each.span)));
            return Ok(None);
        }
        other => other?,
    };
    let ended = &outcome.status[program.reports.exit..];
    if ended[exit::TROUBLE] == exit::ABORTED {
        backups.restore(interp.runtime())?;
        history.has_aborted.set(true);
        each.heat.due.set(each.heat.iterations.get());
        return Ok(None);
    }
    drop(backups);
    let pc = take_back(interp, root.code, root.id, &launch, &outcome)?;
    launch.commit(interp, &outcome, false)?;
    history.verdict.replace(verdict.clone());
    settle_accounts(interp, history, each, &placed, ended);
    pc.map(Some).ok_or_else(Error::interrupted)
}

/// Keeps the loop due for as long as its runs pay for their entries.
fn settle_accounts(interp: &mut Interpreter, history: &History, each: &Loop, placed: &Placed, ended: &[u64]) {
    let settings = *interp.state::<Settings>();
    let fixed = if placed.device.target().is_host() { ENTRY_COST } else { CARD_ENTRY_COST };
    let cost = fixed + placed.bound.copied as f64 * COPIED_NUMBER_COST + placed.entry / ITERATION_NANOSECONDS;
    let by_guess = ended[exit::ROOT_ITERATIONS] as f64 * placed.saving / ITERATION_NANOSECONDS;
    let (gain, most) = (by_guess.max(ended[exit::ITERATIONS] as f64), settings.hot_after as f64);
    let credit = (history.credit.get() + gain - cost).clamp(-1.0, most);
    // One loss proves nothing: the loop may have been about to end.
    let is_losing = credit < 0.0 && history.credit.get() < 0.0;
    history.credit.set(if is_losing { 0.0 } else { credit });
    if is_losing && !settings.is_eager() {
        history.verdict.replace(Verdict::Losing(Box::new(history.verdict.take())));
    } else {
        each.heat.due.set(each.heat.iterations.get());
    }
    interp.add_iterations((cost + gain.min(most) / 16.0) as u64);
}
