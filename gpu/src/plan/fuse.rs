//! Decides, item by item, whether to fuse or to store, and in which group.
//!
//! Items are placed youngest first, so all of an item's uses are known by then. Groups are made in the reverse of
//! the order they run in: an item may join any group that runs no later than its readers.

use smallvec::SmallVec;

use super::Reason;
use super::estimate::{Estimate, estimates, is_elementwise, is_huge, own_cost};
use super::expand::Expansion;
use super::group::{Group, Region, Use, access_along, axes_in};
use super::items::{Arg, Item};
use super::sweeps::Swept;
use crate::array::Layout;
use crate::device::{Costs, Target};
use crate::graph::Op;
use crate::schedule::{OUTLINED_COST, Place, Role, is_small};

/// A kernel's text, in instructions for one element. Compile time grows with it, and registers run out.
const COST_LIMIT: u32 = 480;

/// A kernel over many points may go on to this, rather than end where so many arrays would go through memory.
const WIDE_COST_LIMIT: u32 = 2400;
const MANY_POINTS: f64 = 262_144.0;
const WIDE_FRONTIER: usize = 6;

/// Launch arguments for loads, stores and scalars. The rest of the 512 are for the schedule, or for a routine.
const WORD_LIMIT: usize = 380;

/// Of those, an axis takes at most this many: its extent, and the constants that divide by it.
const WORDS_PER_AXIS: usize = 4;

/// An operand takes at most this many, besides its strides.
const WORDS_PER_OPERAND: usize = 5;

/// The arrays that one kernel stores.
pub(super) const SINK_LIMIT: usize = 16;

/// A call's share of the text, where the function is compiled once and out of line.
const CALL_COST: u32 = 3;

/// A value that is larger than its inputs is computed again for up to this many uses.
const EXPANDED_USES: f64 = 16.0;

/// Any other is, if it is this cheap and has this few; or, in small work, while all its copies cost no more than that.
const REPEATED_COST: f64 = 4.0;
const REPEATED_USES: f64 = 4.0;
const REPEATED_TEXT: f64 = 40.0;

/// The search for a kernel to share looks at this many groups, and this many items, so that planning stays linear.
const SIBLING_GROUPS: usize = 8;
const SIBLING_INPUTS: usize = 32;

pub(super) struct Planner<'a> {
    pub items: &'a [Item],
    pub estimates: Vec<Estimate>,
    pub target: &'a Target,
    pub groups: Vec<Group>,
    pub uses: Vec<Vec<Use>>,
    /// For each item, the groups that need its buffer itself.
    pub gathered: Vec<Vec<usize>>,
}

/// Takes the sweeps oldest first, and returns the groups in the order they run.
pub fn fuse(items: &[Item], mut sweeps: Vec<Swept>, target: &Target) -> Vec<Group> {
    let mut planner = Planner {
        items,
        estimates: estimates(items, target),
        target,
        groups: Vec::new(),
        uses: vec![Vec::new(); items.len()],
        gathered: vec![Vec::new(); items.len()],
    };
    for index in (0..items.len()).rev() {
        if let Some(swept) = sweeps.pop_if(|swept| swept.items.last() == Some(&index)) {
            planner.place_sweep(index, swept);
        }
        planner.place(index);
    }
    planner.groups.reverse();
    planner.groups
}

impl Planner<'_> {
    fn place(&mut self, index: usize) {
        let (item, mut uses) = (&self.items[index], std::mem::take(&mut self.uses[index]));
        if self.may_fuse(index) {
            uses.iter().for_each(|usage| self.groups[usage.group].frontier -= 1);
        }
        let stored =
            self.estimates[index].stored.or((!self.gathered[index].is_empty()).then_some(Reason::BufferNeeded));
        match &item.op {
            None => {}
            Some(_) if item.is_swept || (stored.is_none() && uses.is_empty()) => {}
            Some(Op::Reduce(_)) => self.place_reduction(index, &mut uses, stored),
            Some(Op::Empty) if stored.is_some() => self.place_solo(index, stored),
            Some(Op::Update(region)) if item.rebuilt.is_none() => self.place_update(index, region),
            Some(_) if is_elementwise(item) => self.place_elementwise(index, &mut uses, stored),
            Some(_) => self.place_solo(index, stored),
        }
        uses.into_iter().for_each(|usage| self.load(index, usage));
    }

    pub(super) fn may_fuse(&self, index: usize) -> bool {
        is_elementwise(&self.items[index]) && self.estimates[index].stored.is_none()
    }

    /// Removes the uses that get the value without loading it.
    fn place_elementwise(&mut self, index: usize, uses: &mut Vec<Use>, stored: Option<Reason>) {
        let (item, estimate) = (&self.items[index], self.estimates[index]);
        // What finishes a reduction, and is then broadcast over the same rows, brings the reduction into that kernel.
        let in_rows = estimate.finishes.is_some_and(|reduction| self.arrange_rows(index, reduction, uses));
        let reason = match stored.or_else(|| self.reason_to_cut(index, uses, in_rows)) {
            Some(reason) => reason,
            None if item.interest.live
                && !estimate.expands
                && estimate.cost > 1
                && self.store_beside_use(index, uses, Reason::Named) =>
            {
                return;
            }
            None => match self.fuse_all(index, uses) {
                Ok(()) => return,
                Err(reason) => reason,
            },
        };
        // A formula gets a kernel to itself, so that its readers' kernels are already those of every later use.
        let alone = reason == Reason::SecondUse && estimate.expands && self.target.compiles_slowly();
        if alone || !self.store_beside_use(index, uses, reason) {
            let shape = item.rebuilt.as_ref().map_or(&item.layout.shape, |patch| &patch.frame);
            let usage = self.own_use(index, shape, uses, None);
            let expansion = self.expansion(item, &usage).expect("an item is affine in its own axes");
            self.expand(index, &usage, expansion, 0);
            self.store(index, &usage, reason);
        }
    }

    /// Why storing an item beats computing it again for each use, if it does.
    fn reason_to_cut(&self, index: usize, uses: &[Use], in_rows: bool) -> Option<Reason> {
        let (item, estimate) = (&self.items[index], self.estimates[index]);
        let evaluations: f64 = uses.iter().map(|usage| self.groups[usage.group].evaluations(usage)).sum();
        let (size, cost, count) = (item.size() as f64, f64::from(estimate.cost), uses.len() as f64);
        let reason = if uses.len() > 1 { Reason::Shared } else { Reason::Broadcast };
        let Costs { launch, byte, .. } = self.target.costs();
        let slower = (evaluations - size) * cost > launch + (size + evaluations) * item.dtype.size() as f64 * byte;
        let cut = if item.args.iter().all(|arg| arg.item().is_none()) && cost <= 1.0 {
            false
        } else if estimate.expands {
            (slower && !is_huge(item, self.target)) || count > EXPANDED_USES
        } else if estimate.finishes.is_some() && (uses.len() > 1 || evaluations > size) {
            // The reduction's kernel has to store something, and may as well store this.
            uses.len() > 1 || !(in_rows || estimate.finishes.is_some_and(|reduction| self.is_short(reduction)))
        } else {
            let long_text = if is_small(evaluations) {
                count * cost > REPEATED_TEXT
            } else {
                cost > REPEATED_COST || count > REPEATED_USES
            };
            slower || (uses.len() > 1 && long_text)
        };
        (cut || (item.interest.live && !estimate.expands && uses.len() > 1 && cost > 1.0)).then_some(reason)
    }

    fn fuse_all(&mut self, index: usize, uses: &mut Vec<Use>) -> Result<(), Reason> {
        let expansions = self.expansions(index, uses)?;
        uses.drain(..).zip(expansions).for_each(|(usage, expansion)| self.expand(index, &usage, expansion, 0));
        Ok(())
    }

    /// What each use would read, if every group has room for that.
    pub(super) fn expansions(&self, index: usize, uses: &[Use]) -> Result<Vec<Expansion>, Reason> {
        let item = &self.items[index];
        let all: Vec<Expansion> =
            uses.iter().map(|usage| self.expansion(item, usage)).collect::<Option<_>>().ok_or(Reason::Layout)?;
        for usage in uses {
            let same_group = || uses.iter().zip(&all).filter(|(other, _)| other.group == usage.group);
            let cost: u32 = same_group().map(|(usage, _)| self.text_cost(index, usage)).sum();
            if !self.has_room(usage.group, cost, same_group().map(|(_, expansion)| expansion.words()).sum()) {
                return Err(Reason::OverBudget);
            }
        }
        Ok(all)
    }

    pub(super) fn has_room(&self, group: usize, cost: u32, words: usize) -> bool {
        let group = &self.groups[group];
        let is_wide = group.frontier >= WIDE_FRONTIER && group.points() >= MANY_POINTS;
        group.cost + cost <= if is_wide { WIDE_COST_LIMIT } else { COST_LIMIT }
            && group.words + words + WORDS_PER_AXIS * group.fused.axes.len() <= WORD_LIMIT
    }

    pub(super) fn text_cost(&self, index: usize, usage: &Use) -> u32 {
        let (group, cost) = (&self.groups[usage.group], own_cost(&self.items[index]));
        let outlined = self.target.compiles_slowly() && is_small(group.points()) && cost >= OUTLINED_COST;
        group.copies(usage) * if outlined { CALL_COST } else { cost }
    }

    /// Stores an item from the first group that uses it, if that computes each of its elements just once anyway.
    fn store_beside_use(&mut self, index: usize, uses: &mut Vec<Use>, reason: Reason) -> bool {
        let Some(position) = self.home_use(index, uses) else { return false };
        let group = &self.groups[uses[position].group];
        let (axes, outer) = (uses[position].access.axes(), group.mask(Role::Outer));
        if (axes != outer && axes != outer | group.mask(Role::Inner)) || group.fused.sinks.len() >= SINK_LIMIT {
            return false;
        }
        let Ok(mut expansions) = self.expansions(index, &uses[position..=position]) else { return false };
        let usage = uses.swap_remove(position);
        self.expand(index, &usage, expansions.remove(0), 0);
        self.store(index, &usage, reason);
        true
    }

    /// The item's only use in the first group that needs it, if that reads every element, outside any branch.
    pub(super) fn home_use(&self, index: usize, uses: &[Use]) -> Option<usize> {
        let (position, usage) = uses.iter().enumerate().max_by_key(|(_, usage)| usage.group)?;
        let (item, group) = (&self.items[index], &self.groups[usage.group]);
        let alone = uses.iter().filter(|other| other.group == usage.group).count() == 1
            && self.gathered[index].iter().all(|&reader| reader < usage.group);
        let whole = usage.region.is_empty() && usage.access.covers(&group.ranges(&[]), item.size());
        (alone && whole && group.solo.is_none() && !item.early).then_some(position)
    }

    /// A use of a whole item, in a sibling's group or else a new one. A reduction brings the shape that it reduces.
    pub(super) fn own_use(&mut self, index: usize, shape: &[usize], uses: &[Use], reduced: Option<&[usize]>) -> Use {
        // What finishes a reduction, as a mean does a sum, takes that reduction along to a sibling of its own.
        let finished =
            self.estimates[index].finishes.filter(|&reduction| reduction != index && !self.is_short(reduction));
        let by_reduction = finished
            .and_then(|reduction| self.sibling(index, shape, uses, Some(self.reduced_shape(reduction)), reduction));
        let sibling = by_reduction.or_else(|| self.sibling(index, shape, uses, reduced, index));
        let (group, axes) = sibling.unwrap_or_else(|| {
            let mut group = Group::new();
            group.add_axes(shape, Role::Outer);
            let axes = group.mask(Role::Outer);
            self.groups.push(group);
            (self.groups.len() - 1, axes)
        });
        let access = access_along(&Layout::dense(shape), axes_in(axes));
        self.open_use(self.items[index].dtype, group, access, Region::new(), axes)
    }

    /// A group over the same domain that reads something that `reader` does, and the axes of it that are the item's.
    fn sibling(
        &self,
        index: usize,
        shape: &[usize],
        uses: &[Use],
        reduced: Option<&[usize]>,
        reader: usize,
    ) -> Option<(usize, u64)> {
        let readers = uses.iter().map(|usage| usage.group).chain(self.gathered[index].iter().copied());
        let first = readers.map(|group| group + 1).max().unwrap_or(0);
        let words =
            self.items[index].args.len() * (WORDS_PER_OPERAND + shape.len() + reduced.map_or(0, <[usize]>::len));
        // An item that ran after a write which it came before would stop that write from being in place.
        let candidates =
            (first..self.groups.len()).rev().take(SIBLING_GROUPS).take_while(|&group| !self.groups[group].in_place);
        let fitting = candidates.filter(|_| !self.items[index].early).filter_map(|number| {
            let group = &self.groups[number];
            let (outer, inner) = (group.mask(Role::Outer), group.mask(Role::Inner));
            let axes = match reduced {
                Some(reduced) => {
                    (group.has_shape(inner, reduced) && self.has_room_to_reduce(number)).then_some(outer)?
                }
                None => outer | inner,
            };
            let in_order = reduced.is_some() || inner == 0 || outer.checked_ilog2() < Some(inner.trailing_zeros());
            let room = group.fused.sinks.len() < SINK_LIMIT
                && self.has_room(number, self.estimates[index].cost.min(COST_LIMIT / 4), words);
            (group.solo.is_none() && group.has_shape(axes, shape) && in_order && room).then_some((number, axes))
        });
        let mut fitting = fitting.filter(|&(group, _)| !self.crosses(reader, group));
        // The checks of one index's axes share nothing that has been placed yet, but are always wanted together.
        let is_check = self.estimates[index].stored == Some(Reason::Check);
        let only_checks = |group: usize| self.groups[group].outputs.iter().all(|&(_, reason)| reason == Reason::Check);
        let sharing = fitting.clone().find(|&(group, _)| self.shares_input(reader, group));
        sharing.or_else(|| fitting.find(|&(group, _)| is_check && only_checks(group)))
    }

    fn shares_input(&self, index: usize, group: usize) -> bool {
        let mut nearby: SmallVec<[usize; SIBLING_INPUTS]> = self.items[index].inputs().collect();
        for next in 0..SIBLING_INPUTS {
            let Some(&input) = nearby.get(next) else { break };
            if self.uses[input].iter().any(|usage| usage.group == group) {
                return true;
            } else if self.may_fuse(input) {
                nearby.extend(self.items[input].inputs());
            }
        }
        false
    }

    pub(super) fn store(&mut self, index: usize, usage: &Use, reason: Reason) {
        let group = &mut self.groups[usage.group];
        group.add_sink(Place { item: Some(index), access: usage.access.clone(), region: Vec::new() }, usage.term);
        group.outputs.push((index, reason));
    }

    /// A kernel over the region alone, which writes into the buffer of the update's base.
    fn place_update(&mut self, index: usize, region: &Layout) {
        let item = &self.items[index];
        let number = self.open_group(index, &region.shape);
        let term = self.whole_argument(&item.args[1], number);
        let group = &mut self.groups[number];
        let term = group.add_term(item.dtype, crate::schedule::TermKind::Cast(term));
        group.fused.sources[term] = Some(item.source);
        group.add_sink(Place { item: Some(index), access: access_along(region, 0..), region: Vec::new() }, term);
        group.outputs.push((index, Reason::Write));
    }

    /// A step of its own, for a routine or for an item that needs no kernel.
    fn place_solo(&mut self, index: usize, stored: Option<Reason>) {
        let item = &self.items[index];
        let fused = if let Some(Op::Routine(routine)) = &item.op { routine.fused_inputs() } else { 0 };
        let (whole, fused) = item.args.split_at(item.args.len() - fused);
        let shape = if let Some(Arg::View(_, view)) = fused.first() { &view.shape[..] } else { &[] };
        let number = self.open_group(index, shape);
        whole.iter().filter_map(Arg::item).for_each(|input| self.gathered[input].push(number));
        for arg in fused {
            let term = match arg {
                Arg::View(input, _) if shape.contains(&0) => {
                    let zero = crate::Scalar::from(false).cast(self.items[*input].dtype);
                    self.whole_argument(&Arg::Literal(zero), number)
                }
                _ => self.whole_argument(arg, number),
            };
            self.groups[number].fused.results.push(term);
        }
        self.groups[number].solo = Some(index);
        self.groups[number].outputs.push((index, stored.unwrap_or(Reason::Routine)));
    }

    fn place_sweep(&mut self, last: usize, swept: Swept) {
        let number = self.groups.len();
        swept.sweep.reads().for_each(|input| self.gathered[input].push(number));
        let outputs = swept.sweep.outputs.iter().map(|&item| (item, Reason::Sweep)).collect();
        self.groups.push(Group { outputs, solo: Some(last), swept: Some(swept), ..Group::new() });
    }

    fn open_group(&mut self, index: usize, shape: &[usize]) -> usize {
        let (mut group, number) = (Group::new(), self.groups.len());
        group.add_axes(shape, Role::Outer);
        if let Some(base) = self.items[index].base() {
            group.in_place = true;
            self.gathered[base].push(number);
        }
        self.groups.push(group);
        number
    }

    /// The term for an argument whose shape is the group's.
    fn whole_argument(&mut self, arg: &Arg, group: usize) -> usize {
        let access = if let Arg::View(_, view) = arg { access_along(view, 0..) } else { Default::default() };
        self.term_for(arg, group, access, Region::new(), self.groups[group].mask(Role::Outer))
    }
}
