//! One iteration of a parallel loop, and the values that its variables have after the loop.
//!
//! Invariant: afterwards a variable has the value that the same loop over `range` would leave, or none.

use std::rc::Rc;

use frit_interp::Value;
use frit_interp::code::{Instr, Liveness, Operand};

use crate::formula::{CounterId, Formula};
use crate::nest::{Axis, Counter, Node, Offer, Parts};
use crate::recipe::Compound;
use crate::specialise::symbols::{Int, Sym};
use crate::specialise::{Specialiser, Staged, Stop};

/// The most values in a tuple that a variable may keep after the loop. Each thread holds them in registers.
const MOST_OFFERED_PARTS: usize = 32;

impl<'b> Specialiser<'_, 'b> {
    pub(super) fn parallel(&mut self) -> Staged<Counter> {
        let (root, [start, stop, step, count]) = (self.root, self.given_range(0)?);
        let (each, afterwards) = (root.each(), Liveness::of(root.code));
        for variable in 0..self.variables.len() {
            self.variables[variable].is_read_later = afterwards.is_live(each.exhausted, self.variables[variable].place);
            self.set_cell(self.cell_of(variable), Sym::running(variable));
        }
        let most = self.bounds(&count).1;
        let value = self.b.opaque(self.register_for((0, most)));
        let position = Int::new(value, (0, (most - 1).max(1)), Formula::position(CounterId::ROOT, &count.formula));
        let item = self.range_item(&start, &stop, &step, &position);
        match self.iteration(root.id, None, &|_| Ok(item.clone().into())) {
            Ok(()) | Err(Stop::Unreachable) => self.verify_copies()?,
            Err(stop) => return Err(stop),
        }
        let axis = Some(Axis { name: self.target_name(each), start: start.formula, step: step.formula });
        Ok(Counter { id: CounterId::ROOT, position: value.id(), count: count.formula, test: None, axis })
    }

    /// Finding a variable's last value costs a merge and a wait. It is done if later code reads it, or if it is a flag.
    pub(super) fn offer_last(&mut self, variable: usize, sym: &Sym<'b>) -> Staged<()> {
        if let Some(assigned) = &mut self.control.contest {
            assigned.push(variable);
            return Ok(());
        }
        let span = self.users_span();
        self.variables[variable].overwritten.get_or_insert(span);
        if !(is_plain(sym) && (self.variables[variable].is_read_later || self.is_flag(variable))) {
            self.variables[variable].is_lost = true;
            return Ok(());
        }
        let mut words = Vec::new();
        let values = vec![(variable, self.describe(sym, &mut words)?)];
        self.nest.push(Node::Offer(Rc::new(Offer { variable, rule: None, values, span }), Parts::new(), words));
        Ok(())
    }

    /// Whether the loop only ever sets it to `True`, or only to `False`.
    fn is_flag(&self, variable: usize) -> bool {
        let flag = |instr: &Instr| match *instr {
            Instr::Move { value: Operand::Const(number), .. }
                if let Value::Bool(flag) = self.root.code.constants[number as usize] =>
            {
                Some(flag)
            }
            _ => None,
        };
        let mut given = self.root.assignments(self.variables[variable].place).map(flag);
        given.next().flatten().is_some_and(|first| given.all(|other| other == Some(first)))
    }
}

/// Whether the host can make the value again from a few words, and nothing could tell the difference.
pub(super) fn is_plain(sym: &Sym<'_>) -> bool {
    let mut is_plain = sym.fits(&mut { MOST_OFFERED_PARTS });
    sym.visit(&mut |part| {
        is_plain &= matches!(
            part,
            Sym::Known(_) | Sym::Outer(_) | Sym::Number(_) | Sym::Either(..) | Sym::Record(Compound::Tuple, _)
        ) || matches!(part, Sym::Record(Compound::Instance(fields), _) if !fields.class.has_fields());
    });
    is_plain
}
