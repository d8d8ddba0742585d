//! Branches of a parallel loop that keep the best so far: `if v > best: best, place = v, i`, and `if v > a[k]: a[k] = v`.
//! Taken as written, each would depend on all the iterations before it.
//!
//! The branch is specialised as if it were always taken, and what it assigns becomes an offer or an update. Invariant:
//! it does nothing else, so running it when it would not have run shows nowhere. If it fails, the loop is interpreted.

use std::rc::Rc;

use frit_gpu::Kind;
use frit_interp::CompareOp;
use frit_interp::code::{Instr, Pc};

use super::parallel::is_plain;
use crate::nest::{Node, Offer, walk};
use crate::specialise::arrays::Update;
use crate::specialise::symbols::{Number, Sym};
use crate::specialise::{Specialiser, Staged, Stop};

impl<'b> Specialiser<'_, 'b> {
    /// Specialises the comparison at `pc` with its branch, if they are of such a form, and gives the place after them.
    pub fn contest(&mut self, pc: Pc, op: CompareOp, [left, right]: [&Sym<'b>; 2]) -> Staged<Option<Pc>> {
        let Instr::Branch { when: false, target, .. } = self.frame.code.instrs[pc as usize + 1] else {
            return Ok(None);
        };
        if !self.is_parallel() || self.control.contest.is_some() || matches!(op, CompareOp::Eq | CompareOp::Ne) {
            return Ok(None);
        }
        for (term, op, best) in [(left, op, right), (right, op.mirrored(), left)] {
            match best {
                _ if term.numbers().is_none() => {}
                Sym::Running(running) if running.terms.is_empty() => {
                    let contest = |this: &mut Self| this.variable_contest(running.variable, op, term, pc + 2..target);
                    return self
                        .rejoin(None, |this, skip| this.with_target(target, skip, contest))
                        .map(|()| Some(target));
                }
                Sym::Number(old) if self.element_contest(old, op, term, pc + 2..target)? => return Ok(Some(target)),
                _ => {}
            }
        }
        Ok(None)
    }

    fn variable_contest(
        &mut self,
        variable: usize,
        op: CompareOp,
        term: &Sym<'b>,
        branch: std::ops::Range<Pc>,
    ) -> Staged<()> {
        self.initial_type(variable)?;
        let (before, mark) = (self.state.variables.clone(), self.nest.mark());
        self.control.contest = Some(Vec::new());
        let is_straight = self.run_straight(branch, true);
        let mut assigned = self.control.contest.take().unwrap_or_default();
        assigned.sort_unstable();
        assigned.dedup();
        let mut is_pure = is_straight?;
        walk(self.nest.since(mark), &mut |node| is_pure &= is_harmless(node));

        let values: Vec<_> =
            assigned.iter().map(|&own| (own, Sym::clone(&self.state.variables[&self.cell_of(own)]))).collect();
        let is_kept = values.iter().any(|(own, value)| *own == variable && self.is_same_value(value, term));
        // Another frame's variables, or a list, may not change either.
        let is_assigned = |cell| self.variable_at(cell).is_some_and(|own| assigned.contains(&own));
        let is_same = |(cell, sym): (&_, &Rc<Sym<'b>>)| {
            is_assigned(*cell) || self.state.variables.get(cell).is_some_and(|now| Rc::ptr_eq(now, sym))
        };
        // What the iteration has assigned itself would depend on who had won.
        let is_unseen = |&own: &usize| {
            matches!(before.get(&self.cell_of(own)).map(|sym| &**sym), Some(Sym::Running(_) | Sym::Dropped(_)))
        };
        if !(is_pure
            && is_kept
            && before.iter().all(is_same)
            && assigned.iter().all(is_unseen)
            && values.iter().all(|(_, value)| is_plain(value)))
        {
            return Err(self.carried(variable));
        }
        self.state.variables = before;
        self.control.versions.insert(variable, self.version_of(variable) + 1);
        self.split(term, &mut |this, key| {
            let Sym::Number(key) = key else { unreachable!("a term is a number") };
            this.offer(variable, op, key, &values).map(|()| Sym::NONE)
        })
        .map(drop)
    }

    /// Whether `value` is `term`, or `float(term)` or `int(term)` where that is exact.
    fn is_same_value(&self, value: &Sym<'b>, term: &Sym<'b>) -> bool {
        let is_exact = |wide: &Number<'b>, narrow: &Number<'b>| {
            wide.ty().weak && wide.ty().kind() == narrow.ty().kind() && wide.is(&narrow.cast(wide.ty()))
        };
        value.is_same_number(term) || matches!((value, term), (Sym::Number(a), Sym::Number(b)) if is_exact(a, b))
    }

    /// Puts forward these values, which win if `key op variable`.
    pub(super) fn offer(
        &mut self,
        variable: usize,
        op: CompareOp,
        key: &Number<'b>,
        values: &[(usize, Sym<'b>)],
    ) -> Staged<()> {
        if key.ty().kind() == Kind::Complex {
            return Err(self.carried(variable));
        }
        let mut words = Vec::new();
        let values =
            values.iter().map(|(own, value)| Ok((*own, self.describe(value, &mut words)?))).collect::<Staged<_>>()?;
        let offer = Offer { variable, rule: Some((op, key.ty())), values, span: self.users_span() };
        let key = key.num().parts().map(|part| part.id()).collect();
        self.nest.push(Node::Offer(Rc::new(offer), key, words));
        Ok(())
    }

    /// Says whether it is one. If not, nothing has been written.
    fn element_contest(
        &mut self,
        old: &Number<'b>,
        op: CompareOp,
        term: &Sym<'b>,
        branch: std::ops::Range<Pc>,
    ) -> Staged<bool> {
        let ends_with_store = matches!(self.frame.code.instrs[branch.end as usize - 1], Instr::SetItem { .. });
        if !ends_with_store || self.frame.code.is_library || !self.is_loaded(old) {
            return Ok(false);
        }
        let (saved, before, mark) = (self.save(), self.state.variables.clone(), self.nest.mark());
        let update = Update::Extreme { is_max: matches!(op, CompareOp::Gt | CompareOp::Ge), is_old_first: true };
        self.control.contest = Some(Vec::new());
        let (is_straight, is_stored) = self.with_update(old, update, term, |this| this.run_straight(branch, false));
        let has_assigned = self.control.contest.take().is_some_and(|assigned| !assigned.is_empty());
        let mut effects = Vec::new();
        self.nest.since(mark).iter().for_each(|node| match node {
            Node::Update(..) => effects.push(true),
            _ => walk(std::slice::from_ref(node), &mut |inner| effects.extend((!is_harmless(inner)).then_some(false))),
        });
        let is_same =
            |(cell, sym): (&_, &Rc<Sym<'b>>)| self.state.variables.get(cell).is_some_and(|now| Rc::ptr_eq(now, sym));
        let is_update = matches!(is_straight, Ok(true)) && effects == [true] && !has_assigned && is_stored;
        if is_update && before.len() == self.state.variables.len() && before.iter().all(is_same) {
            return Ok(true);
        }
        self.restore(saved);
        if let Err(stop @ Stop::Failed(_)) = is_straight { Err(stop) } else { Ok(false) }
    }

    /// Specialises code with no control flow, but for further tests that skip all of it. False if it is any other.
    fn run_straight(&mut self, branch: std::ops::Range<Pc>, allows_tests: bool) -> Staged<bool> {
        let (code, mut pc) = (self.frame.code.clone(), branch.start);
        while pc < branch.end {
            let is_unassigned = self.control.contest.as_ref().is_some_and(Vec::is_empty);
            match code.instrs[pc as usize] {
                Instr::Branch { target, .. } if target == branch.end && allows_tests && is_unassigned => {}
                Instr::Branch { .. } | Instr::Jump(_) | Instr::Enter(_) | Instr::Return(_) | Instr::Yield { .. } => {
                    return Ok(false);
                }
                _ => {}
            }
            // An earlier test may jump into the branch, as in `if first or v > best`.
            let is_entered = code.instrs[..branch.start as usize].iter().enumerate().any(|(from, instr)| {
                matches!(instr, Instr::Jump(_) | Instr::Branch { .. })
                    && instr.successors(from as Pc).last() == Some(&pc)
            });
            if is_entered {
                return Ok(false);
            }
            pc = self.as_part(pc, |this| this.at(code.spans[pc as usize], |this| this.instruction(pc)))?;
        }
        Ok(true)
    }
}

fn is_harmless(node: &Node) -> bool {
    use Node::{Block, Break, Compute, Fail, Gap, If, Load};
    matches!(node, Compute(_) | Load(..) | If(..) | Block(..) | Break(_) | Gap(_) | Fail(..))
}
