//! Chooses how each loop runs: as a parallel kernel, as sequential machine code, replayed, or interpreted.
//!
//! Invariant: the choice rests on counts and sizes, never on timings, so that runs repeat.

mod hot;
mod parallel;
mod results;
mod settings;
mod site;

use std::rc::Rc;

use frit_interp::code::{Code, Flow, LoopDriver, LoopId, LoopKind, Place};
use frit_interp::{Interpreter, Iter, Range, Result};
pub use settings::Settings;
use site::Site;

pub struct Driver;

impl LoopDriver for Driver {
    fn offer(&self, interp: &mut Interpreter, code: &Rc<Code>, id: LoopId, is_entry: bool) -> Result<Flow> {
        let each = &code.loops[id as usize];
        if each.kind == LoopKind::Clause {
            each.heat.due.set(u64::MAX);
            return Ok(Flow::At(each.head));
        }
        let site = each.state.get_or_init(|| {
            each.heat.due.set(interp.state::<Settings>().hot_after.max(2) - 1);
            Box::new(Site::default())
        });
        let site: &Site = site.downcast_ref().expect("only this driver keeps state in a loop");
        if let Some(range) = parallel_range(interp, code, id).filter(|_| is_entry)
            && parallel::run(interp, site, code, id, range)?
        {
            each.iterator.into_iter().for_each(|iterator| interp.clear(Place::Temp(iterator)));
            return Ok(Flow::At(each.exhausted));
        }
        if each.heat.iterations.get() >= each.heat.due.get()
            && let Some(pc) = hot::run(interp, site, code, id)?
        {
            return Ok(Flow::At(pc));
        }
        if is_entry { interp.replay(code, id) } else { Ok(Flow::At(each.head)) }
    }
}

fn parallel_range(interp: &Interpreter, code: &Code, id: LoopId) -> Option<Range> {
    match *interp.loop_iterator(&code.loops[id as usize])?.state()? {
        Iter::Range { range, position: 0, length: 1.. } if range.parallel => Some(range),
        _ => None,
    }
}
