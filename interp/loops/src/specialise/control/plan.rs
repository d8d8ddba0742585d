//! Plans how one value crosses a merge. This is where a variable's type is found: it is what covers every path.
//!
//! Paths whose heads differ make an `Either`. Numbers that need the same registers share them, so that a Python `float`
//! and a `float64`, say, cost no more than one of them. Invariant: a plan only ever grows.

use frit_gpu::kernel::{Builder, Ty, Value, Variable};
use frit_gpu::{DType, Kind};
use frit_interp::CompareOp;

use super::parts::{Head, Leaf, leaves_of};
use crate::formula::{Formula, INT32, INT64, Interval, Op, hull, point};
use crate::inputs::NumType;
use crate::specialise::symbols::{Facts, Owner, Placement, Sym, View, register};
use crate::specialise::{Specialiser, Staged, unsupported};

const MOST_CHOICES: usize = 8;

#[derive(Clone, Default)]
pub struct Plan<'b> {
    pub choices: Vec<Choice<'b>>,
    /// The registers of the choices that are numbers, by [`class_of`] their types.
    pub numbers: Vec<(DType, Vec<LeafPlan<'b>>)>,
    pub tag: Option<Variable<'b>>,
    /// Whether arrays cross by value: those in registers have no address, and a parallel loop reuses the memory of its own.
    copies_arrays: bool,
    /// Whether a list or an iterator that crosses has another name, which would not see the copy change.
    pub is_shared: bool,
}

#[derive(Clone)]
pub struct Choice<'b> {
    pub head: Head,
    /// What the first path brought.
    pub first: Option<Sym<'b>>,
    pub leaves: Vec<LeafPlan<'b>>,
    pub children: Vec<Plan<'b>>,
    pub owners: Vec<Owner>,
    /// Whether every path brings a view whose indices are those of its owner.
    pub is_whole: bool,
    pub is_derived: bool,
}

#[derive(Clone)]
pub struct LeafPlan<'b> {
    pub first: Option<Leaf<'b>>,
    /// Whether it needs a register. If not, all paths bring one value, defined before the merge.
    is_carried: bool,
    pub ty: Ty,
    pub register: Option<Variable<'b>>,
    pub bounds: Option<Interval>,
    /// What the host computes it from, if every path brings that one value.
    pub invariant: Option<Formula>,
    /// A formula that covers every path.
    pub formula: Option<Formula>,
}

/// What one path brings to a merge.
#[derive(Default)]
pub struct Arrival {
    /// Values from here on are not visible after the merge.
    pub first_value: u32,
    /// On a loop's back edge, the first scratch array made inside it.
    pub first_scratch: Option<usize>,
    pub facts: Facts,
    /// The owner of every array that is still in use, and the identity of every list and iterator, once for each use.
    pub viewed: Vec<Owner>,
    pub named: Vec<usize>,
}

/// The numbers of one class are held in the same registers.
pub fn class_of(ty: NumType) -> DType {
    if ty.dtype.is_integer() && ty.dtype != DType::UInt64 { DType::Int64 } else { ty.dtype }
}

impl<'b> Plan<'b> {
    pub fn number_types(&self) -> impl Iterator<Item = NumType> {
        self.choices.iter().filter_map(|choice| if let Head::Number(ty) = choice.head { Some(ty) } else { None })
    }

    /// The dtype to which a Python number of this type is converted as it crosses, besides being kept as it is. That is
    /// what `s += x[i]` does to it after `s = 0`, so the sum's loop needs no test of the tag.
    pub fn promotion(&self, ty: NumType) -> Option<DType> {
        let mut inexact = self.number_types().filter(|other| !other.weak && other.kind() >= Kind::Float);
        let (Some(only), None) = (inexact.next(), inexact.next()) else { return None };
        let is_alone = self.number_types().filter(|&other| class_of(other) == class_of(ty)).count() == 1;
        (ty.weak && is_alone && ty != NumType::BOOL && ty.kind() <= only.kind()).then_some(only.dtype)
    }

    /// Drops what belongs to an earlier attempt at a loop.
    pub fn forget_values(&mut self) {
        self.leaves().for_each(|leaf| (leaf.first, leaf.formula) = (None, None));
        for choice in &mut self.choices {
            choice.first = None;
            choice.children.iter_mut().for_each(Plan::forget_values);
        }
    }

    fn leaves(&mut self) -> impl Iterator<Item = &mut LeafPlan<'b>> {
        let of_numbers = self.numbers.iter_mut().flat_map(|(_, leaves)| leaves);
        of_numbers.chain(self.choices.iter_mut().flat_map(|choice| &mut choice.leaves))
    }

    /// Gives it its registers, once it has stopped growing.
    pub fn allocate(&mut self, b: &'b Builder) {
        self.tag = (self.choices.len() > 1).then(|| register(b, Ty::U32));
        if self.number_types().count() > 1 {
            for leaf in self.numbers.iter_mut().flat_map(|(_, leaves)| leaves) {
                // A constant would not tell that its promotion is at hand.
                let bounds =
                    leaf.bounds.map(|bounds| if point(bounds).is_some() { hull(bounds, (0, 1)) } else { bounds });
                (leaf.is_carried, leaf.invariant, leaf.bounds) = (true, None, bounds);
            }
        }
        for leaf in self.leaves() {
            leaf.is_carried |= leaf.first.is_none();
            leaf.register = leaf.is_carried.then(|| register(b, leaf.ty));
        }
        self.choices.iter_mut().flat_map(|choice| &mut choice.children).for_each(|child| child.allocate(b));
    }

    pub fn copies_arrays(&self) -> bool {
        self.copies_arrays
    }
}

impl<'b> LeafPlan<'b> {
    fn new(ty: Ty, is_carried: bool) -> LeafPlan<'b> {
        LeafPlan { first: None, is_carried, ty, register: None, bounds: None, invariant: None, formula: None }
    }
}

impl<'b> Specialiser<'_, 'b> {
    /// Makes a plan cover this value, and says whether it had to grow. It writes no code.
    pub(super) fn widen(&mut self, plan: &mut Plan<'b>, arrival: &Arrival, sym: &Sym<'b>) -> Staged<bool> {
        if let Sym::Either(_, choices) = sym {
            return choices
                .iter()
                .try_fold(false, |has_grown, (_, choice)| Ok(self.widen(plan, arrival, choice)? | has_grown));
        }
        let mut has_grown = false;
        if let Sym::Array(view) = sym
            && !plan.copies_arrays
            && self.must_copy(plan, arrival, view)
        {
            for choice in &plan.choices {
                if let Some(Sym::Array(earlier)) = &choice.first {
                    self.need_memory(earlier);
                }
            }
            plan.choices.retain(|choice| !matches!(choice.head, Head::View { .. }));
            (plan.copies_arrays, has_grown) = (true, true);
        }
        if let (Sym::Array(view), true) = (sym, plan.copies_arrays) {
            self.need_memory(view);
        }
        if let Some(identity) = sym.identity()
            && (arrival.named.iter().filter(|&&other| other == identity).count() > 1
                || self.control.frozen.contains_key(&identity))
        {
            self.control.frozen.insert(identity, sym.clone());
            has_grown |= !std::mem::replace(&mut plan.is_shared, true);
        }
        let (head, leaves, children) = self.take_apart(sym, plan.copies_arrays)?;
        let position = plan.choices.iter().position(|choice| choice.head == head).unwrap_or_else(|| {
            let (leaves, children) =
                (head.elements().map(|ty| LeafPlan::new(ty, true)).collect(), vec![Plan::default(); children.len()]);
            plan.choices.push(Choice {
                head,
                first: None,
                leaves,
                children,
                owners: Vec::new(),
                is_whole: !self.is_parallel(),
                is_derived: !self.is_parallel(),
            });
            has_grown = true;
            plan.choices.len() - 1
        });
        if plan.choices.len() > MOST_CHOICES {
            unsupported!(self, "a variable takes too many different types or constants");
        }
        let choice = &mut plan.choices[position];
        choice.first.get_or_insert_with(|| sym.clone());
        if let Sym::Number(number) = sym {
            let class = class_of(number.ty());
            if plan.numbers.iter().all(|(known, _)| *known != class) {
                plan.numbers.push((class, Vec::new()));
            }
            for (_, planned) in plan.numbers.iter_mut().filter(|(known, _)| *known == class) {
                has_grown |= self.widen_leaves(planned, arrival, &leaves_of(number), false)?;
            }
            return Ok(has_grown);
        }
        has_grown |= self.widen_leaves(&mut choice.leaves, arrival, &leaves, true)?;
        if let (Sym::Array(view), Head::View { .. }) = (sym, &choice.head) {
            let new: Vec<Owner> = view.owners.iter().copied().filter(|owner| !choice.owners.contains(owner)).collect();
            has_grown |= !new.is_empty();
            choice.owners.extend(new);
            has_grown |= !view.is_derived && std::mem::take(&mut choice.is_derived);
            if !view.placement.as_ref().is_some_and(|placement| *placement == Placement::whole(view.extents.len())) {
                has_grown |= std::mem::take(&mut choice.is_whole);
            }
        }
        for (plan, child) in choice.children.iter_mut().zip(&children) {
            has_grown |= self.widen(plan, arrival, child)?;
        }
        Ok(has_grown)
    }

    fn must_copy(&self, plan: &Plan<'b>, arrival: &Arrival, view: &View<'b>) -> bool {
        let own = view.base.is_none().then(|| view.owners[0]);
        let made_in_loop = arrival.first_scratch.map_or(&[][..], |first| &self.memory.made[first..]);
        let differs = |choice: &Choice<'b>| match choice.head {
            Head::View { registers, .. } => registers != own,
            _ => own.is_some(),
        };
        let is_reused = own.is_some() || self.is_parallel();
        (is_reused && view.owners.iter().any(|owner| made_in_loop.contains(owner))) || plan.choices.iter().any(differs)
    }

    fn widen_leaves(
        &mut self,
        plans: &mut Vec<LeafPlan<'b>>,
        arrival: &Arrival,
        leaves: &[Leaf<'b>],
        are_extents: bool,
    ) -> Staged<bool> {
        let mut has_grown = false;
        for (i, leaf) in leaves.iter().enumerate() {
            let (val, is_new) = (leaf.val(), plans.len() <= i);
            plans.extend(is_new.then(|| LeafPlan::new(val.ty(), false)));
            let plan = &mut plans[i];
            let old = (plan.is_carried, plan.bounds, plan.invariant.is_some());
            plan.is_carried |= match &plan.first {
                Some(first) => first.val().id() != val.id(),
                None => {
                    arrival.first_scratch.is_some()
                        || !(val.constant().is_some() || self.is_visible_before(arrival, val.id()))
                }
            };
            plan.first.get_or_insert_with(|| leaf.clone());
            if let Leaf::Int(int) = leaf {
                let known = if is_new { Some(int.formula.clone()) } else { plan.invariant.take() };
                plan.invariant = known.filter(|known| self.is_same_invariant(known, &int.formula, are_extents));
                let new = arrival.facts.bounds(int);
                let bounds = match plan.bounds {
                    Some(known) if arrival.first_scratch.is_some() => widened(known, new),
                    known => hull(known.unwrap_or(new), new),
                };
                if bounds.0 < 0 && bounds.1 > INT64.1 {
                    unsupported!(self, "an int has more than 64 bits");
                }
                let either = |so_far: &Formula| Formula::within(Op::Either, so_far, &int.formula, bounds);
                plan.formula = Some(plan.formula.as_ref().map_or_else(|| int.formula.clone(), either));
                (plan.bounds, plan.ty) = (Some(bounds), self.holder_for(bounds));
            }
            has_grown |= is_new || old != (plan.is_carried, plan.bounds, plan.invariant.is_some());
        }
        Ok(has_grown)
    }

    fn is_visible_before(&self, arrival: &Arrival, value: Value) -> bool {
        value.0 < arrival.first_value || self.arguments.iter().any(|(_, argument)| argument.id() == value)
    }

    /// Extents that are equal now are taken to stay so, since a scratch array's size must be known to the host.
    fn is_same_invariant(&mut self, a: &Formula, b: &Formula, is_extent: bool) -> bool {
        let is_equal = a.with(Op::Compare(CompareOp::Eq), b);
        if is_equal.is_invariant && a != b && is_extent && self.bound.evaluate(&is_equal) == (1, 1) {
            self.assume(is_equal, 1, true);
            return true;
        }
        is_equal.is_invariant && a == b
    }
}

/// Moves a bound that a loop has pushed on to the next that matters for the choice of register or of checks.
fn widened(known: Interval, new: Interval) -> Interval {
    let low = [known.0, 0, -1, INT32.0, INT64.0].into_iter().find(|&low| low <= new.0.min(known.0)).unwrap_or(new.0);
    let highs = [known.1, INT32.1, u32::MAX.into(), INT64.1, u64::MAX.into()];
    (low, highs.into_iter().find(|&high| high >= new.1.max(known.1)).unwrap_or(new.1))
}
