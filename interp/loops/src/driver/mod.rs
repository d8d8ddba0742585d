//! Chooses how each loop runs: as a parallel kernel, as sequential machine code, replayed, or interpreted.
//!
//! Invariant: the choice rests on counts and sizes, never on timings, so that runs repeat.

mod backups;
mod hot;
pub mod kernel;
mod parallel;
mod placement;
mod results;
mod resume;
mod schedules;
mod settings;
mod site;
mod verdict;

use std::cell::RefCell;
use std::rc::Rc;

use frit_interp::code::{Code, Flow, Loop, LoopDriver, LoopId, LoopKind, Place};
use frit_interp::{Interpreter, Iter, Range, Result, Span};
pub use settings::Settings;
use site::{Probe, Site};
use verdict::Verdict;

/// An array operation takes the interpreter as long as this many iterations of a loop on numbers.
const OPERATION_HEAT: u64 = 10;

/// A loop over arrays is compiled after one iteration if it is set to grow this many times hotter than it need.
const FORESEEN_HEAT: u64 = 4;

#[derive(Default)]
pub struct Driver {
    /// While someone is looking: the plain loops that have been entered.
    watched: RefCell<Option<Vec<Entered>>>,
}

type Entered = (Rc<Code>, LoopId);

impl LoopDriver for Driver {
    fn offer(&self, interp: &mut Interpreter, code: &Rc<Code>, id: LoopId, is_entry: bool) -> Result<Flow> {
        let each = &code.loops[id as usize];
        let site = site_of(each);
        if let Some(range) = parallel_range(interp, code, id).filter(|_| is_entry && each.kind != LoopKind::Clause)
            && parallel::run(interp, site, code, id, range)?
        {
            each.iterator.into_iter().for_each(|iterator| interp.clear(Place::Temp(iterator)));
            return Ok(Flow::At(each.exhausted));
        }
        if let Some(watched) = self.watched.borrow_mut().as_mut().filter(|_| is_entry && !code.is_library)
            && !watched.iter().any(|(known, own)| Rc::ptr_eq(known, code) && *own == id)
        {
            watched.push((code.clone(), id));
        }
        // The first iteration shows how much array work there is in each.
        let may_replay = match (is_entry, site.probe.get()) {
            (true, Probe::Unseen | Probe::Since(_)) => {
                site.probe.set(Probe::Since(interp.runtime().moment()));
                return Ok(Flow::At(each.head));
            }
            (false, Probe::Since(moment)) => {
                site.probe.set(Probe::Done(interp.runtime().moment() - moment));
                each.heat.due.set(first_due(interp, each, moment));
                true
            }
            _ => is_entry,
        };
        if each.heat.iterations.get() >= each.heat.due.get()
            && let Some(pc) = hot::run(interp, site, code, id, may_replay)?
        {
            return Ok(Flow::At(pc));
        }
        if may_replay { interp.replay(code, id) } else { Ok(Flow::At(each.head)) }
    }

    fn watch(&self) {
        self.watched.replace(Some(Vec::new()));
    }

    fn verdicts(&self, interp: &Interpreter) -> Vec<(Span, String)> {
        let verdict = |(code, id): Entered| {
            let each = &code.loops[id as usize];
            // A loop that compiled code has taken over from the one around it is no longer entered.
            let is_compiled = |id: LoopId| {
                matches!(*site_of(&code.loops[id as usize]).hot.verdict.borrow(), Verdict::Compiled { .. })
            };
            let is_inside = std::iter::successors(each.parent, |&own| code.loops[own as usize].parent).any(is_compiled);
            (!is_inside).then(|| (each.span, site_of(each).hot.verdict.borrow().text(interp)))
        };
        self.watched.take().into_iter().flatten().filter_map(verdict).collect()
    }
}

fn site_of(each: &Loop) -> &Site {
    each.state.get_or_init(|| Box::new(Site::default())).downcast_ref().expect("only this driver keeps state in a loop")
}

/// The heat at which a loop is first compiled. Its first iteration began at this moment of the runtime's, and has ended.
fn first_due(interp: &mut Interpreter, each: &Loop, moment: u64) -> u64 {
    let (hot_after, iterations) = (interp.state::<Settings>().hot_after, each.heat.iterations.get().max(1));
    let work = (interp.runtime().moment() - moment) * OPERATION_HEAT;
    let left = interp.loop_iterator(each).and_then(|live| live.state()?.remaining()).unwrap_or(0);
    match hot_after {
        u64::MAX => u64::MAX,
        _ if work > 0 && (iterations + work).saturating_mul(left) >= FORESEEN_HEAT * hot_after => 0,
        _ => (hot_after.max(2) - 1) * iterations / (iterations + work),
    }
}

fn parallel_range(interp: &Interpreter, code: &Code, id: LoopId) -> Option<Range> {
    match *interp.loop_iterator(&code.loops[id as usize])?.state()? {
        Iter::Range { range, position: 0, length: 1.. } if range.parallel => Some(range),
        _ => None,
    }
}
