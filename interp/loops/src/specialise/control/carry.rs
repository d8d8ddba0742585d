//! Carries one value across a merge. This is where a variable's type is found: it is what covers every path.
//!
//! Paths whose heads differ make an `Either`. Invariant: a plan only ever grows, so the passes end.

use frit_gpu::kernel::{Builder, Ty, Val, Variable};

use super::parts::{Choice, Head, Leaf, LeafPlan, Plan};
use frit_interp::CompareOp;
use crate::specialise::symbols::{Facts, Int, Number, Owner, Sym, View, register};
use crate::specialise::{Specialiser, Step, hash, unsupported};
use crate::formula::{Formula, INT32, INT64, Interval, Op, hull, point};

const MOST_CHOICES: usize = 8;

/// The registers of one pass that go with a plan.
#[derive(Default)]
pub struct Holder<'b> {
    tag: Option<Variable<'b>>,
    choices: Vec<Held<'b>>,
}

#[derive(Default)]
struct Held<'b> {
    /// What the first path brought.
    first: Option<(Sym<'b>, Vec<Leaf<'b>>)>,
    variables: Vec<Option<Variable<'b>>>,
    /// For each integer, a formula that covers every path.
    formulas: Vec<Option<Formula>>,
    children: Vec<Holder<'b>>,
}

impl<'b> Held<'b> {
    fn variable(&mut self, b: &'b Builder, leaf: usize, ty: Ty) -> Variable<'b> {
        *self.variables[leaf].get_or_insert_with(|| register(b, ty))
    }
}

/// One path's arrival at a merge.
pub struct Sending<'s> {
    pub key: u64,
    pub first_value: u32,
    /// For a loop, the first scratch array made inside it.
    pub first_scratch: Option<usize>,
    pub is_back_edge: bool,
    /// False for the value of an expression or a call.
    pub is_variable: bool,
    pub facts: &'s Facts,
    /// The owner of every array that is still in use, once for each use.
    pub viewed: &'s [Owner],
    pub has_learned: bool,
}

impl<'b> Specialiser<'_, 'b> {
    pub(super) fn send_value(
        &mut self,
        sending: &mut Sending<'_>,
        plan: &mut Plan,
        holder: &mut Holder<'b>,
        sym: &Sym<'b>,
    ) -> Step<()> {
        if let Sym::Either(tag, choices) = sym {
            let mut result = Ok(());
            for (number, choice) in choices.iter() {
                { self.b }.when(tag.eq(*number), || {
                    if result.is_ok() {
                        result = self.send_value(sending, plan, holder, choice);
                    }
                });
            }
            return result;
        }
        if let Sym::Array(view) = sym
            && !plan.copies_arrays
            && self.must_copy(sending, plan, view)
        {
            plan.choices.retain(|choice| !matches!(choice.head, Head::View { .. }));
            (plan.copies_arrays, sending.has_learned, *holder) = (true, true, Holder::default());
        }
        let sym = self.adapted(sending, plan, holder, sym);
        let (head, leaves, children) = self.take_apart(&sym, plan.copies_arrays)?;
        let position = plan.choices.iter().position(|choice| choice.head == head).unwrap_or_else(|| {
            sending.has_learned = true;
            let children = vec![Plan::default(); children.len()];
            plan.choices.push(Choice { head, leaves: Vec::new(), children, owners: Vec::new() });
            plan.choices.len() - 1
        });
        if plan.choices.len() > MOST_CHOICES {
            unsupported!(self, "a variable takes too many different types or constants");
        }
        if plan.choices.len() > 1 {
            holder.tag.get_or_insert_with(|| register(self.b, Ty::U32)).set(position);
        }
        holder.choices.resize_with(plan.choices.len(), Held::default);
        let (choice, held) = (&mut plan.choices[position], &mut holder.choices[position]);
        self.send_leaves(sending, choice, held, &leaves);
        held.first.get_or_insert_with(|| (sym.clone(), leaves));

        let key = hash(&(sending.key, position));
        if let Sym::Array(view) = &sym {
            if let Head::Copy { shape, .. } = &choice.head {
                self.note_copy(view, key, sending.viewed);
                if shape.is_none() {
                    let staging = self.arena_array(hash(&key), view.element.dtype, view.extents.clone())?;
                    self.copy_elements(&staging, &sym)?;
                }
            } else if !view.owners.iter().all(|owner| choice.owners.contains(owner)) {
                choice
                    .owners
                    .extend(view.owners.iter().filter(|owner| !choice.owners.contains(owner)).collect::<Vec<_>>());
                sending.has_learned = true;
            }
        }
        held.children.resize_with(children.len(), Holder::default);
        let outer = sending.key;
        for (i, child) in children.iter().enumerate() {
            sending.key = hash(&(key, i));
            self.send_value(sending, &mut choice.children[i], &mut held.children[i], child)?;
        }
        sending.key = outer;
        Ok(())
    }

    fn must_copy(&self, sending: &Sending<'_>, plan: &Plan, view: &View<'b>) -> bool {
        let own = view.base.is_none().then(|| view.owners[0]);
        let made_in_loop = sending.first_scratch.map_or(&[][..], |first| &self.memory.made[first..]);
        view.owners.iter().any(|owner| made_in_loop.contains(owner))
            || plan.choices.iter().any(|choice| matches!(choice.head, Head::View { registers, .. } if registers != own))
    }

    /// In a parallel loop, a Python number takes the type of the NumPy number that it meets. One that is in no variable
    /// does so only if that changes little.
    fn adapted(&self, sending: &mut Sending<'_>, plan: &mut Plan, holder: &mut Holder<'b>, sym: &Sym<'b>) -> Sym<'b> {
        let Sym::Number(number) = sym else { return sym.clone() };
        if plan.choices.iter().any(|choice| choice.head == Head::Number(number.ty())) {
            return sym.clone();
        }
        let bounds = number.as_int().map(|int| sending.facts.bounds(&int));
        for (position, choice) in plan.choices.iter_mut().enumerate() {
            let Head::Number(ty) = choice.head else { continue };
            let Some(common) = self.common_type((ty, choice.leaves[0].bounds), (number.ty(), bounds)) else { continue };
            let earlier = holder.choices.get(position).and_then(|held| held.first.as_ref());
            let is_lost = |sym: &Sym<'b>| matches!(sym, Sym::Number(number) if !number.survives_as(common));
            if !sending.is_variable && (is_lost(sym) || earlier.is_some_and(|(earlier, _)| is_lost(earlier))) {
                continue;
            }
            if common != ty {
                (choice.head, choice.leaves, sending.has_learned) = (Head::Number(common), Vec::new(), true);
                *holder = Holder::default();
            }
            let narrowed = match (number, bounds) {
                (Number::Int(ty, int), Some(bounds)) => Number::Int(*ty, Int { bounds, ..int.clone() }),
                _ => number.clone(),
            };
            return narrowed.cast(common).into();
        }
        sym.clone()
    }

    fn send_leaves(
        &mut self,
        sending: &mut Sending<'_>,
        choice: &mut Choice,
        held: &mut Held<'b>,
        leaves: &[Leaf<'b>],
    ) {
        held.variables.resize(leaves.len(), None);
        held.formulas.resize(leaves.len(), None);
        for (i, leaf) in leaves.iter().enumerate() {
            let (val, old) = (leaf.val(), choice.leaves.get(i).cloned());
            let is_same = match &held.first {
                Some((_, first)) => first[i].val().id() == val.id(),
                None => !sending.is_back_edge && (val.id().0 < sending.first_value || self.is_in_prologue(val)),
            };
            let is_carried = !is_same || old.as_ref().is_some_and(|old| old.is_carried);
            let mut new = LeafPlan { is_carried, ty: val.ty(), bounds: None, invariant: None };
            if let Leaf::Int(int) = leaf {
                let (bounds, known) = (sending.facts.bounds(int), old.as_ref().and_then(|old| old.bounds));
                let known_formula = old.as_ref().map_or(Some(&int.formula), |old| old.invariant.as_ref());
                let is_extent = !matches!(choice.head, Head::Number(_));
                new.invariant =
                    known_formula.filter(|known| self.is_same_invariant(known, &int.formula, is_extent)).cloned();
                let room = if let Head::Number(ty) = choice.head { ty.dtype.integer_range() } else { None };
                let bounds = match known {
                    Some(known) if sending.is_back_edge => widened(known, bounds, room.unwrap_or(INT64)),
                    _ => hull(known.unwrap_or(bounds), bounds),
                };
                new.bounds = Some(bounds);
                new.ty = self.holder_for(bounds);
                let formula =
                    held.formulas[i].as_ref().map(|so_far| Formula::within(Op::Either, so_far, &int.formula, bounds));
                held.formulas[i] = formula.or_else(|| Some(int.formula.clone()));
            }
            if old.as_ref() != Some(&new) {
                sending.has_learned = true;
                choice.leaves.resize(choice.leaves.len().max(i + 1), new.clone());
                (choice.leaves[i], held.variables[i]) = (new.clone(), None);
            }
            if new.is_carried {
                held.variable(self.b, i, new.ty).set(val.to(new.ty));
            }
        }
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

    fn is_in_prologue(&self, val: Val<'b>) -> bool {
        val.constant().is_some() || self.arguments.values().any(|argument| argument.id() == val.id())
    }

    /// At the head of a loop only the first path has been sent, so the plan must speak for the others.
    pub(super) fn receive_value(
        &mut self,
        key: u64,
        plan: &Plan,
        holder: &mut Holder<'b>,
        is_loop: bool,
    ) -> Step<Sym<'b>> {
        holder.choices.resize_with(plan.choices.len(), Held::default);
        let mut choices = Vec::new();
        for (position, (choice, held)) in plan.choices.iter().zip(&mut holder.choices).enumerate() {
            if held.first.is_none() && !is_loop {
                continue;
            }
            held.variables.resize(choice.leaves.len(), None);
            let mut leaves = Vec::new();
            for (i, leaf) in choice.leaves.iter().enumerate() {
                leaves.push(match (&held.first, leaf.bounds) {
                    (Some((_, first)), None) if !leaf.is_carried => first[i].clone(),
                    (Some((_, first)), Some(bounds)) if !leaf.is_carried => Leaf::Int(Int { bounds, ..first[i].int() }),
                    (_, Some(bounds))
                        if let Some(formula) = leaf.invariant.clone().filter(|_| point(bounds).is_none()) =>
                    {
                        Leaf::Int(self.invariant(formula, bounds))
                    }
                    (_, None) => Leaf::Plain(held.variable(self.b, i, leaf.ty).get()),
                    (_, Some(bounds)) => {
                        let formula = held.formulas.get(i).cloned().flatten().filter(|_| !is_loop);
                        let val = held.variable(self.b, i, leaf.ty).get();
                        Leaf::Int(Int::new(val, bounds, formula.unwrap_or_else(|| Formula::between(bounds))))
                    }
                });
            }
            let key = hash(&(key, position));
            held.children.resize_with(choice.children.len(), Holder::default);
            let children = choice.children.iter().zip(&mut held.children).enumerate();
            let children =
                children.map(|(i, (plan, holder))| self.receive_value(hash(&(key, i)), plan, holder, is_loop));
            let children = children.collect::<Step<Vec<_>>>()?;
            let first = held.first.as_ref().map(|(sym, _)| sym);
            choices.push((position as u32, self.assemble(key, choice, first, &leaves, children)?));
        }
        Ok(match choices.len() {
            0 | 1 => choices.pop().map_or(Sym::Unbound, |(_, only)| only),
            _ => Sym::Either(holder.tag.get_or_insert_with(|| register(self.b, Ty::U32)).get(), choices.into()),
        })
    }
}

/// Moves a bound that a loop has pushed on to the next that matters for the choice of register or of checks.
fn widened(known: Interval, new: Interval, room: Interval) -> Interval {
    let low = [known.0, 0, -1, INT32.0, INT64.0].into_iter().find(|&low| low <= new.0.min(known.0)).unwrap_or(new.0);
    let highs = [known.1, INT32.1, u32::MAX.into(), INT64.1, u64::MAX.into()];
    let high = highs.into_iter().find(|&high| high >= new.1.max(known.1)).unwrap_or(new.1);
    (low.max(room.0), high.min(room.1.max(new.1).max(known.1)))
}
