//! The schedules that have been found for one hot nest.
//!
//! Invariant: what was proved of a loop's remaining iterations holds of fewer, so coming back to a run proves nothing anew.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use frit_gpu::device::Target;
use frit_interp::Span;

use crate::depend::{Iterations, Undo};
use crate::formula::{Field, Formula};
use crate::inputs::{Input, Path};
use crate::map::{Mapping, Outline, Plan, Sizes, Team};
use crate::nest::{Nest, Node, walk};

/// A solver calls its inner loops with a few sets of sizes, as a multigrid cycle does.
const MOST_PROVED: usize = 16;

/// Nanoseconds added to the guess for one thread, so that it loses when the settings ask for all of them.
const HANDICAP: f64 = 1e9;

pub struct Schedules {
    pub outline: Outline,
    /// Whether a statement may write too much to be taken back.
    pub prefers_to_abort: bool,
    /// The fields that proofs depend on, but for those of the loop's own iterator.
    fields: Vec<(usize, Field)>,
    /// For one CPU thread, with nothing proved: without aborting, and with.
    plain: [OnceCell<Rc<Plan>>; 2],
    proved: RefCell<Vec<Proved>>,
}

struct Proved {
    fingerprint: Vec<i128>,
    left: i128,
    way: Option<Way>,
}

/// One way to run a nest.
#[derive(Clone)]
pub struct Way {
    pub plan: Rc<Plan>,
    pub blocks: u64,
    /// For each iteration of the outermost loop.
    pub nanoseconds: f64,
    /// What keeps that loop in order, if it is memory and that has been looked into.
    pub dependence: Option<Span>,
}

/// How far the outermost loop has to go.
pub struct Rest {
    pub left: i128,
    /// See [`crate::specialise::Source::ends`].
    pub ends: Vec<i128>,
}

impl Schedules {
    pub fn of(nest: &Nest, inputs: &[Input]) -> Option<Schedules> {
        let mut fields = Vec::new();
        let mut note = |formula: &Formula| {
            formula.for_each_field(&mut |input, field| {
                let is_given = matches!(inputs[input].path, Path::Given(_)) || matches!(field, Field::Extent(_));
                fields.extend((!is_given && !fields.contains(&(input, field))).then_some((input, field)));
            })
        };
        walk(&nest.body, &mut |node| match node {
            Node::Loop(each) => each.counter.iter().for_each(|counter| note(&counter.count)),
            Node::Allocate(new) => note(&new.size),
            _ => node
                .access()
                .iter()
                .flat_map(|access| access.indices.iter().flatten().chain(&access.conditions))
                .for_each(&mut note),
        });
        let (outline, prefers_to_abort) = (Outline::of(nest, inputs)?, Undo::of(nest).has_loops);
        Some(Schedules { outline, prefers_to_abort, fields, plain: Default::default(), proved: RefCell::default() })
    }

    pub fn plain(&self, sizes: Sizes<'_>, may_abort: bool) -> Way {
        let Mapping { schedule, blocks, nanoseconds } = self.outline.on_one_thread(sizes, None, may_abort);
        let plan = self.plain[usize::from(may_abort)].get_or_init(|| Rc::new(Plan { schedule, ..Plan::default() }));
        Way { plan: plan.clone(), blocks, nanoseconds: nanoseconds / sizes.root.1, dependence: None }
    }

    /// The best way for the nest's own target. It may abort.
    pub fn proved(
        &self,
        (nest, inputs): (&Nest, &[Input]),
        sizes: Sizes<'_>,
        rest: &Rest,
        target: Target,
        only: Option<Team>,
    ) -> Option<Way> {
        let mut fingerprint = sizes.bound.fingerprint(&self.fields, sizes.bound.arrays.iter().flatten());
        fingerprint.extend(&rest.ends);
        let covers = |known: &&Proved| known.fingerprint == fingerprint && known.left >= rest.left;
        if let Some(known) = self.proved.borrow().iter().find(covers) {
            return known.way.clone();
        }
        let proofs = Iterations::of(nest, inputs, sizes.bound);
        let mapping = if target.has_warps() {
            self.outline.on_card(nest, sizes, &proofs, target, only)
        } else {
            let mut alone = self.outline.on_one_thread(sizes, Some(&proofs), self.prefers_to_abort);
            if only == Some(Team::Grid) {
                alone.nanoseconds += HANDICAP;
            }
            Some(if only == Some(Team::Thread) { alone } else { self.outline.on_host(sizes, &proofs, alone, target) })
        };
        let way = mapping.map(|Mapping { schedule, blocks, nanoseconds }| Way {
            plan: Rc::new(Plan { schedule, ..Plan::default() }),
            blocks,
            nanoseconds: nanoseconds / sizes.root.1,
            dependence: self.outline.traits.obstacle.map_or_else(|| proofs.dependence(self.outline.id), |_| None),
        });
        let proved = &mut *self.proved.borrow_mut();
        proved.insert(0, Proved { fingerprint, left: rest.left, way: way.clone() });
        proved.truncate(MOST_PROVED);
        way
    }
}
