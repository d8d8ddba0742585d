//! Places reductions: shared among a group's threads over its inner axes, or nested, as a short loop in each thread.

use super::Reason;
use super::fuse::{Planner, SINK_LIMIT};
use super::group::{Use, access_along, axes_in};
use super::items::Arg;
use crate::graph::Op;
use crate::schedule::{Ranges, Role, is_small, keeps_rows_whole};

/// A reduction of no more elements than this is never worth sharing among threads.
pub const ALWAYS_NESTED: usize = 4;

/// One of no more than this nests rather than being stored.
const MAY_NEST: usize = 64;

/// A nested reduction is unrolled if that takes no more instructions than this.
const UNROLLED_COST: usize = 128;

/// Each shared reduction holds registers for its accumulators.
const REDUCTION_LIMIT: usize = 8;

/// Axes are bits of a `u64`, and each takes launch arguments.
const AXIS_LIMIT: usize = 24;
/// The search for the array that a reduction reads looks at this many items, so that planning stays linear.
const SEARCHED_INPUTS: usize = 16;

impl<'a> Planner<'a> {
    /// Removes the uses that get the value without loading it.
    pub(super) fn place_reduction(&mut self, index: usize, uses: &mut Vec<Use>, stored: Option<Reason>) {
        let item = &self.items[index];
        let stored = stored.or((item.interest.live && !self.estimates[index].expands).then_some(Reason::Named));
        if stored.is_none() && self.is_short(index) && self.nest_all(index, uses) {
            return;
        }
        if self.arrange_rows(index, index, uses)
            && let Some(position) = self.home_use(index, uses)
            && let Ok(mut expansions) = self.expansions(index, &uses[position..=position])
        {
            let usage = uses.swap_remove(position);
            self.share(index, &usage, expansions.remove(0));
            if let Some(reason) = stored.or((!uses.is_empty()).then_some(Reason::Shared)) {
                self.store(index, &usage, reason);
            }
            return;
        }
        if stored.is_none() && self.length(index) <= MAY_NEST && self.nest_all(index, uses) {
            return;
        }
        let short = self.is_short(index);
        let usage =
            self.own_use(index, &item.layout.shape, uses, Some(if short { &[] } else { self.reduced_shape(index) }));
        let expansion = self.expansion(item, &usage).expect("an item is affine in its own axes");
        if short {
            let reduced = self.add_nested_axes(index, usage.group);
            self.expand(index, &usage, expansion, reduced);
        } else {
            self.share(index, &usage, expansion);
        }
        self.store(index, &usage, stored.unwrap_or(Reason::Reduction));
    }

    pub(super) fn is_short(&self, reduction: usize) -> bool {
        self.length(reduction) <= ALWAYS_NESTED
    }

    pub(super) fn has_room_to_reduce(&self, group: usize) -> bool {
        let group = &self.groups[group];
        group.reductions < REDUCTION_LIMIT
            && group.fused.sinks.len() < SINK_LIMIT
            && group.fused.axes.len() < AXIS_LIMIT
    }

    /// Whether a reduction would read memory the other way from those of a group, so that no schedule suits both.
    pub(super) fn crosses(&self, reduction: usize, group: usize) -> bool {
        let ways = self.groups[group].goes_down_columns.and_then(|way| Some((way, self.goes_down_columns(reduction)?)));
        ways.is_some_and(|(theirs, own)| theirs != own)
    }

    /// Whether neighbours in memory go to different results, in the nearest large array that a reduction reads whole.
    fn goes_down_columns(&self, reduction: usize) -> Option<bool> {
        let item = &self.items[reduction];
        let (Some(Op::Reduce(_)), Arg::View(input, view)) = (&item.op, item.args.first()?) else { return None };
        let long = |extent: &&usize| **extent > 1;
        let ranges: Ranges = view.shape.iter().filter(long).map(|&extent| (0, extent as i64)).collect();
        let mut open = vec![(*input, access_along(view, 0..))];
        for next in 0..if is_small(view.size() as f64) { 0 } else { SEARCHED_INPUTS } {
            let (input, access) = open.get(next)?.clone();
            if !matches!(self.items[input].op, Some(Op::Cast | Op::Apply(_))) && access.steps().count() == ranges.len()
            {
                let (fastest, _) = access.steps().min_by_key(|&(_, stride)| stride.abs())?;
                return Some(fastest < item.layout.shape.iter().filter(long).count());
            }
            for arg in self.items[input].args.iter().filter(|_| access.steps().count() == ranges.len()) {
                if let Arg::View(input, view) = arg {
                    open.extend(access.through(view, &ranges).map(|access| (*input, access)));
                }
            }
        }
        None
    }

    /// Whether the first group to use an item has a row for each of its elements, along which `reduction` could run.
    /// A group that broadcasts the item, and has no rows yet, is given them.
    pub(super) fn arrange_rows(&mut self, index: usize, reduction: usize, uses: &[Use]) -> bool {
        let Some(usage) = self.home_use(index, uses).map(|position| &uses[position]) else { return false };
        let (group, shape) = (&self.groups[usage.group], self.reduced_shape(reduction));
        let (outer, inner, rows) = (group.mask(Role::Outer), group.mask(Role::Inner), usage.access.axes());
        let along = (outer | inner) & !rows;
        let has_room = self.has_room_to_reduce(usage.group) && !self.crosses(reduction, usage.group);
        if self.is_short(reduction) || !has_room || rows & !outer != 0 {
            return false;
        }
        if along == 0 {
            return true;
        }
        let trailing = rows.checked_ilog2() < Some(along.trailing_zeros());
        let whole = keeps_rows_whole(self.items[index].size(), self.length(reduction), trailing, self.target);
        if !group.has_shape(along, shape) || (inner != 0 && inner != along) || (usage.looped & along != 0 && !whole) {
            return false;
        }
        axes_in(along).for_each(|axis| self.groups[usage.group].fused.axes[axis].role = Role::Inner);
        true
    }

    fn share(&mut self, index: usize, usage: &Use, expansion: super::expand::Expansion) {
        let (shape, goes_down_columns) = (self.reduced_shape(index), self.goes_down_columns(index));
        let group = &mut self.groups[usage.group];
        group.goes_down_columns = group.goes_down_columns.or(goes_down_columns);
        if group.mask(Role::Inner) == 0 {
            group.add_axes(shape, Role::Inner);
        }
        group.reductions += 1;
        group.words += shape.len();
        let inner = group.mask(Role::Inner);
        self.expand(index, usage, expansion, inner);
    }

    /// Nests a reduction in each of its uses, if that repeats little work.
    fn nest_all(&mut self, index: usize, uses: &mut Vec<Use>) -> bool {
        let evaluations: f64 = uses.iter().map(|usage| self.groups[usage.group].evaluations(usage)).sum();
        let allowed = self.items[index].size() as f64 * if self.is_short(index) { ALWAYS_NESTED as f64 } else { 1.0 };
        let rank = self.reduced_shape(index).iter().filter(|&&extent| extent > 1).count();
        let [usage] = &uses[..] else { return false };
        let group = &self.groups[usage.group];
        let fits = group.fused.axes.len() + rank <= AXIS_LIMIT
            && self.has_room(
                usage.group,
                group.copies(usage) * self.unrolled_cost(index).min(UNROLLED_COST) as u32,
                8 * rank,
            );
        let (true, Ok(mut expansions)) = (evaluations <= allowed && fits, self.expansions(index, uses)) else {
            return false;
        };
        let usage = uses.remove(0);
        let reduced = self.add_nested_axes(index, usage.group);
        self.expand(index, &usage, expansions.remove(0), reduced);
        true
    }

    fn add_nested_axes(&mut self, index: usize, group: usize) -> u64 {
        let role = if self.unrolled_cost(index) <= UNROLLED_COST { Role::Unrolled } else { Role::Looped };
        let shape = self.reduced_shape(index);
        self.groups[group].add_axes(shape, role).iter().fold(0, |mask, axis| mask | 1 << axis)
    }

    fn unrolled_cost(&self, index: usize) -> usize {
        self.length(index) * self.estimates[index].cost as usize
    }

    pub(super) fn reduced_shape(&self, index: usize) -> &'a [usize] {
        let item = &self.items[index];
        if let Arg::View(_, view) = &item.args[0] { &view.shape[item.layout.shape.len()..] } else { &[] }
    }

    fn length(&self, index: usize) -> usize {
        self.reduced_shape(index).iter().product()
    }
}
