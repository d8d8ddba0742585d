//! Writes the moves that take a value across a merge, as its plan says: into registers on each edge, and out of them after.
//!
//! Invariant: every edge sets every register of the plan.

use frit_gpu::kernel::Val;

use super::parts::{Head, Leaf, leaves_of, number_from};
use super::plan::{Arrival, LeafPlan, Plan, class_of};
use crate::formula::{Formula, point};
use crate::inputs::NumType;
use crate::specialise::symbols::{Int, Sym};
use crate::specialise::{Specialiser, Staged, hash};

impl<'b> Specialiser<'_, 'b> {
    pub(super) fn send(&mut self, key: u64, plan: &Plan<'b>, arrival: &Arrival, sym: &Sym<'b>) -> Staged<()> {
        let cases: Vec<(Val<'b>, &Sym<'b>)> = match sym {
            Sym::Either(tag, choices) => choices.iter().map(|(number, choice)| (tag.eq(*number), choice)).collect(),
            _ => vec![(self.b.bool(true), sym)],
        };
        if plan.tag.is_some() {
            clear(self.b.bool(false), plan);
        }
        let mut tags = Vec::new();
        for &(is_chosen, choice) in &cases {
            let (head, leaves, children) = self.take_apart(choice, plan.copies_arrays())?;
            let position =
                plan.choices.iter().position(|known| known.head == head).expect("the plan covers every path");
            tags.push((is_chosen, self.b.int(frit_gpu::kernel::Ty::U32, position as u32)));
            let send = |this: &mut Self| {
                let (planned, key) = (&plan.choices[position], hash(&(key, position)));
                set(&planned.leaves, leaves.iter().map(Leaf::val));
                if let (Sym::Array(view), Head::Copy { shape, .. }) = (choice, &head) {
                    this.note_copy(view, key, &arrival.viewed);
                    match shape {
                        Some(_) => {
                            set(&planned.leaves, this.elements(choice)?.iter().flat_map(|each| each.num().parts()))
                        }
                        None => {
                            let staging = this.arena_array(hash(&key), view.element.dtype, view.extents.clone())?;
                            this.copy_elements(&staging, choice)?;
                        }
                    }
                }
                let mut children = planned.children.iter().zip(&children).enumerate();
                children.try_for_each(|(i, (plan, child))| this.send(hash(&(key, i)), plan, arrival, child))
            };
            if cases.len() == 1 { send(self) } else { self.when(is_chosen, send) }?;
        }
        plan.tag.iter().zip(chosen(tags)).for_each(|(register, tag)| register.set(tag));
        self.send_numbers(plan, &cases);
        Ok(())
    }

    /// Numbers need no branch: each class's registers take whichever choice belongs in them.
    fn send_numbers(&mut self, plan: &Plan<'b>, cases: &[(Val<'b>, &Sym<'b>)]) {
        for (class, planned) in &plan.numbers {
            let mut candidates = Vec::new();
            for &(is_chosen, choice) in cases {
                match choice {
                    Sym::Number(own) if class_of(own.ty()) == *class => candidates.push((is_chosen, leaves_of(own))),
                    Sym::Number(own) if plan.promotion(own.ty()) == Some(*class) => {
                        candidates.push((is_chosen, leaves_of(&self.cast(own, NumType::numpy(*class)))))
                    }
                    _ => {}
                }
            }
            let part = |(i, leaf): (usize, &LeafPlan<'b>)| {
                chosen(candidates.iter().map(|(is_chosen, leaves)| (*is_chosen, leaves[i].val().to(leaf.ty))).collect())
            };
            set(planned, planned.iter().enumerate().filter_map(part));
        }
    }

    /// At the head of a loop only the first path has been seen, so the plan must speak for the others.
    pub(super) fn receive(&mut self, key: u64, plan: &Plan<'b>, is_loop: bool) -> Staged<Sym<'b>> {
        let numbers: Vec<_> =
            plan.numbers.iter().map(|(class, planned)| (*class, self.received(planned, is_loop))).collect();
        let number = |ty: NumType| {
            let (_, leaves) =
                numbers.iter().find(|(class, _)| *class == class_of(ty)).expect("each number has a class");
            number_from(ty, leaves)
        };
        let mut choices = Vec::new();
        for (position, choice) in plan.choices.iter().enumerate() {
            let sym = if let Head::Number(ty) = choice.head {
                if let Some(dtype) = plan.promotion(ty) {
                    self.integers
                        .promotions
                        .insert((number(ty).register(), dtype), number(NumType::numpy(dtype)).num());
                }
                number(ty).into()
            } else {
                let (leaves, key) = (self.received(&choice.leaves, is_loop), hash(&(key, position)));
                let children =
                    choice.children.iter().enumerate().map(|(i, plan)| self.receive(hash(&(key, i)), plan, is_loop));
                let children = children.collect::<Staged<Vec<_>>>()?;
                self.assemble(key, choice, &leaves, children)?
            };
            if let Some(identity) = sym.identity().filter(|_| plan.is_shared) {
                self.control.frozen.insert(identity, sym.clone());
            }
            choices.push((position as u32, sym));
        }
        Ok(match plan.tag {
            Some(tag) => Sym::Either(tag.get(), choices.into()),
            None => choices.pop().map_or(Sym::Unbound, |(_, only)| only),
        })
    }

    fn received(&mut self, planned: &[LeafPlan<'b>], is_loop: bool) -> Vec<Leaf<'b>> {
        let leaf = |leaf: &LeafPlan<'b>| match (leaf.register, &leaf.first, leaf.bounds) {
            (None, Some(first), Some(bounds)) => Leaf::Int(Int { bounds, ..first.int() }),
            (None, Some(first), None) => first.clone(),
            (Some(_), _, Some(bounds))
                if let Some(formula) = leaf.invariant.clone().filter(|_| point(bounds).is_none()) =>
            {
                Leaf::Int(self.invariant(formula, bounds))
            }
            (Some(register), _, Some(bounds)) => {
                let formula = leaf.formula.clone().filter(|_| !is_loop);
                Leaf::Int(Int::new(register.get(), bounds, formula.unwrap_or_else(|| Formula::between(bounds))))
            }
            (Some(register), _, None) => Leaf::Plain(register.get()),
            (None, None, _) => unreachable!("what no path has brought yet is carried"),
        };
        planned.iter().map(leaf).collect()
    }
}

/// The value whose condition holds. The last needs none.
fn chosen<'b>(mut cases: Vec<(Val<'b>, Val<'b>)>) -> Option<Val<'b>> {
    let (_, last) = cases.pop()?;
    Some(cases.into_iter().rfold(last, |otherwise, (holds, value)| holds.select(value, otherwise)))
}

fn set<'b>(planned: &[LeafPlan<'b>], values: impl Iterator<Item = Val<'b>>) {
    for (leaf, value) in planned.iter().zip(values) {
        leaf.register.iter().for_each(|register| register.set(value.to(leaf.ty)));
    }
}

/// Sets the registers of the choices that a path does not bring, so that none stays live from further back.
fn clear<'b>(zero: Val<'b>, plan: &Plan<'b>) {
    plan.tag.iter().for_each(|tag| tag.set(0));
    let of_numbers = plan.numbers.iter().map(|(_, leaves)| leaves);
    of_numbers
        .chain(plan.choices.iter().map(|choice| &choice.leaves))
        .for_each(|leaves| set(leaves, std::iter::repeat(zero)));
    plan.choices.iter().flat_map(|choice| &choice.children).for_each(|child| clear(zero, child));
}
