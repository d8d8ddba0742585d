//! Finds how the iterations of a parallel nest may meet in memory, and what makes that safe.
//!
//! Two accesses are proved apart, by their form (`accesses`) or by an exact test on the inputs' present values (`affine`);
//! or they commute; or the kernel checks them as it runs, by stamping a shadow word for each element (`emit::shadow`).
//! A hot loop relies on proofs alone (`iterations`), which also say where its threads must wait for each other (`barriers`).
//! Invariant: a loop that passes all three gives the result of the same loop over `range`.

mod accesses;
mod affine;
mod barriers;
mod divergence;
mod iterations;
mod solve;
mod undo;
mod variables;

use std::collections::{BTreeMap, BTreeSet};

use accesses::{Action, Touch, are_owned};
use affine::{Element, Tie};
pub use divergence::doubtful_meetings;
use frit_gpu::Reduction;
use frit_interp::Span;
pub use iterations::Iterations;
pub use undo::Undo;

use crate::Refusal;
use crate::formula::{CounterId, Field, Formula};
use crate::inputs::{Bound, Input};
use crate::nest::{Nest, Owner};

/// Past this many systems for one buffer, the remaining pairs are left to be checked as the loop runs.
const MOST_SYSTEMS: usize = 200;

/// How many values that iterations may all write to one element a shadow word tells apart.
pub const MOST_FILLS: u8 = 4;

/// What does not depend on the inputs' values.
pub struct Analysis {
    buffers: BTreeMap<usize, Vec<Touch>>,
    /// The inputs that the accesses touch, and the fields that their formulas hold.
    arrays: BTreeSet<usize>,
    fields: Vec<(usize, Field)>,
    /// The variables that have no value after the loop.
    pub lost: Vec<usize>,
}

/// How the updates of one buffer are made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Strategy {
    Plain,
    Atomic,
    /// Floats are added as integers, so that the result does not depend on the order.
    ExactSum,
}

/// What an access claims of its element. Several iterations may make the same claim, unless it is `Exclusive`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Claim {
    Read,
    Exclusive,
    Update,
    Fill(u8),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Safeguards {
    /// For the buffers whose updates are not plain.
    pub strategies: BTreeMap<usize, Strategy>,
    /// The accesses that are checked, each by its number and its buffer.
    pub claims: BTreeMap<(u32, usize), Claim>,
}

#[derive(Clone, Copy)]
pub struct Trust {
    /// `prange(..., checked=False)`
    pub is_unchecked: bool,
    pub fast_math: bool,
}

impl Analysis {
    pub fn of(nest: &Nest, inputs: &[Input], span: Span) -> Result<Analysis, Refusal> {
        let (buffers, lost) = (accesses::touches(nest, inputs)?, variables::check(nest, span)?);
        let mut fields = Vec::new();
        for formula in buffers.values().flatten().flat_map(Touch::formulas) {
            formula.for_each_field(&mut |input, field| {
                if !fields.contains(&(input, field)) {
                    fields.push((input, field));
                }
            });
        }
        let arrays = buffers.values().flatten().map(|touch| touch.input).collect();
        Ok(Analysis { buffers, arrays, fields, lost })
    }

    /// Whether the loop uses what a buffer that it writes held before. If not, it can simply be run again.
    pub fn reads_what_it_writes(&self, nest: &Nest) -> bool {
        let mut has_update = false;
        crate::nest::walk(&nest.body, &mut |node| {
            has_update |= matches!(node, crate::nest::Node::Update(access, _) if access.owners.iter().any(|owner| owner.input().is_some()));
        });
        has_update || self.buffers.values().flatten().any(|touch| touch.action == Action::Read)
    }

    /// Everything but the grid that [`Analysis::safeguards`] depends on.
    pub fn fingerprint(&self, bound: &Bound) -> Vec<i128> {
        bound.fingerprint(&self.fields, self.arrays.iter().map(|&input| bound.array(input)))
    }

    /// `grid` has the counter and the count of each loop whose iterations run at once.
    pub fn safeguards(&self, grid: &[(CounterId, Formula)], bound: &Bound, trust: Trust) -> Safeguards {
        let mut safeguards = Safeguards::default();
        let counters: Vec<CounterId> = grid.iter().map(|(counter, _)| *counter).collect();
        for (&buffer, touches) in &self.buffers {
            let all: Vec<&Touch> = touches.iter().collect();
            if are_owned(&all, &counters, bound) {
                continue;
            }
            let mut pairs = Pairs { grid, counters: &counters, bound, systems: 0 };
            let strategy = pairs.strategy(&all, trust);
            if strategy != Strategy::Plain {
                safeguards.strategies.insert(buffer, strategy);
            }
            let claims = claims(&all, strategy);
            let mut is_checked = vec![false; all.len()];
            for (i, j) in (0..all.len()).flat_map(|i| (0..=i).map(move |j| (i, j))).filter(|_| !trust.is_unchecked) {
                let is_shared = claims[i] == claims[j] && claims[i] != Claim::Exclusive;
                if !(is_shared || (is_checked[i] && is_checked[j])) && pairs.may_clash(all[i], all[j]) {
                    (is_checked[i], is_checked[j]) = (true, true);
                }
            }
            for i in (0..all.len()).filter(|&i| is_checked[i]) {
                safeguards.claims.extend(all[i].ids.iter().map(|&id| ((id, buffer), claims[i])));
            }
        }
        safeguards
    }
}

fn claims(all: &[&Touch], strategy: Strategy) -> Vec<Claim> {
    let mut fills = Vec::new();
    let claim = |touch: &&Touch| match &touch.action {
        Action::Read => Claim::Read,
        Action::Update(_) if strategy != Strategy::Plain => Claim::Update,
        Action::Fill(value) => {
            if !fills.contains(value) && fills.len() < MOST_FILLS.into() {
                fills.push(value.clone());
            }
            fills.iter().position(|known| known == value).map_or(Claim::Exclusive, |fill| Claim::Fill(fill as u8))
        }
        _ => Claim::Exclusive,
    };
    all.iter().map(claim).collect()
}

/// Tests pairs of one buffer's accesses.
struct Pairs<'p> {
    grid: &'p [(CounterId, Formula)],
    counters: &'p [CounterId],
    bound: &'p Bound,
    systems: usize,
}

impl Pairs<'_> {
    /// Whether two iterations may touch one element by these accesses.
    fn may_clash(&mut self, a: &Touch, b: &Touch) -> bool {
        !are_owned(&[a, b], self.counters, self.bound) && self.may_meet(a, b, true)
    }

    fn may_meet(&mut self, a: &Touch, b: &Touch, in_two_iterations: bool) -> bool {
        self.systems += 1;
        let axes = self.grid.iter().filter(|_| in_two_iterations);
        let ties: Vec<_> = axes.map(|(counter, count)| (Tie::Different, [(*counter, count); 2])).collect();
        let pair = [a, b].map(|touch| Element {
            owner: Owner::Input(touch.input),
            indices: touch.indices.as_deref(),
            conditions: &touch.conditions,
        });
        self.systems > MOST_SYSTEMS || affine::may_meet(pair, &ties, self.bound)
    }

    /// `Plain` also stands for updates that cannot be made safe, which then count as writes.
    fn strategy(&mut self, all: &[&Touch], trust: Trust) -> Strategy {
        let (updates, others): (Vec<&Touch>, Vec<&Touch>) =
            all.iter().partition(|touch| matches!(touch.action, Action::Update(_)));
        let are_alike = updates.iter().all(|touch| touch.action == updates[0].action);
        let mut pairs = updates.iter().enumerate().flat_map(|(i, a)| updates[..=i].iter().map(move |b| (a, b)));
        if !are_alike || !pairs.any(|(a, b)| self.may_clash(a, b)) {
            return Strategy::Plain;
        }
        let dtype = self.bound.array(updates[0].input).dtype();
        if dtype.kind() < frit_gpu::Kind::Float || updates[0].action != Action::Update(Reduction::Sum) {
            return if dtype.is_complex() { Strategy::Plain } else { Strategy::Atomic };
        }
        // The exact sums are added in after the loop, so nothing else may touch their elements during it.
        let is_alone = updates
            .iter()
            .all(|update| update.is_float_sum && others.iter().all(|other| !self.may_meet(update, other, false)));
        match () {
            _ if !dtype.is_complex() && (trust.fast_math || (trust.is_unchecked && !is_alone)) => Strategy::Atomic,
            _ if is_alone => Strategy::ExactSum,
            _ => Strategy::Plain,
        }
    }
}
