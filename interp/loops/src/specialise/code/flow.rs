//! Follows the order of the instructions: blocks, jumps and returns.
//!
//! Invariant: code that never ends normally gives `Stop::Unreachable`, and the rest of its block is skipped.

use frit_gpu::device::profiler;
use frit_interp::code::{Instr, Operand, Pc};

use crate::specialise::control::{Live, Target};
use crate::specialise::symbols::{Sym, Truth};
use crate::specialise::{Specialiser, Staged, unsupported};

/// Where `return` leads, among the targets of a frame.
pub const RETURN: Pc = Pc::MAX;

impl<'b> Specialiser<'_, 'b> {
    /// Specialises the running frame's instructions from `from` up to `to`.
    pub fn run(&mut self, from: Pc, to: Pc) -> Staged<()> {
        self.run_inside(from, to, to + 1)
    }

    /// The blocks that start at `from` and end at `limit` or later are open already.
    fn run_inside(&mut self, from: Pc, to: Pc, limit: Pc) -> Staged<()> {
        let (frame, mut pc) = (self.frame.clone(), from);
        while pc < to {
            let block = frame.outline.block_at(pc, if pc == from { limit } else { to + 1 });
            let next = self.as_part((pc, block), |this| {
                this.at(frame.code.spans[pc as usize], |this| match block {
                    Some(end) => this.block(pc, end).map(|()| end),
                    None => this.begin_statement(pc).and_then(|()| this.instruction(pc)),
                })
            });
            pc = self.or_interpreted(next, pc)?;
        }
        Ok(())
    }

    fn block(&mut self, start: Pc, end: Pc) -> Staged<()> {
        self.rejoin(self.live_at(end), |this, merge| {
            this.with_target(end, merge, |this| this.run_inside(start, end, end).and_then(|()| this.publish_at(end)))
        })
    }

    pub fn with_target<T>(&mut self, pc: Pc, merge: Target, work: impl FnOnce(&mut Self) -> T) -> T {
        self.control.targets.push((self.frame.id, pc, merge));
        let result = work(self);
        self.control.targets.pop();
        result
    }

    pub fn live_at(&self, pc: Pc) -> Live {
        Some((self.frame.clone(), pc))
    }

    fn begin_statement(&mut self, pc: Pc) -> Staged<()> {
        let code = &self.frame.code;
        if self.options.target.has_warps()
            && !code.is_library
            && let Ok(statement) = code.statements.binary_search_by_key(&pc, |statement| statement.pc)
            && let Some(place) = self.interp.sources().locate(code.statements[statement].span)
        {
            // With its file's name in it, the same text in another input would be another kernel.
            let line = profiler::is_attached().then(|| (place.source.name.clone(), place.line as u32));
            self.b.comment_at(format!("line {}: {}", place.line, place.line_text().trim()), line);
        }
        self.checkpoint(pc)
    }

    /// Jumps to a place in the running frame, with the value that it returns.
    pub fn go<T>(&mut self, pc: Pc, value: Sym<'b>) -> Staged<T> {
        let target = self.control.targets.iter().rfind(|&&(frame, own, _)| (frame, own) == (self.frame.id, pc));
        match target {
            Some(&(.., target)) => self.publish_at(pc).and_then(|()| self.jump(target, value)),
            None if self.is_parallel() => {
                let word = if pc == RETURN { "return" } else { "break" };
                unsupported!(self, "'{word}' would end the loop, which needs its iterations to run in order")
            }
            None => Err(self.exit_to_interpreter()),
        }
    }

    /// The library chooses its methods by its arguments' sizes. Where the host can tell which, only that is compiled.
    pub(super) fn decided_on_host(&mut self, truth: Truth<'b>) -> Truth<'b> {
        if !(self.frame.code.is_library && self.frame.caller.is_some() && self.options.assumes)
            || truth.constant().is_some()
        {
            return truth;
        }
        for (holds, opposite) in [(false, truth.clone()), (true, truth.negated())] {
            if self.assume_false(&opposite.formula) {
                self.state.facts.rely_on(&opposite.negated());
                return Truth::new(self.b.bool(holds));
            }
        }
        truth
    }

    pub fn go_if(&mut self, truth: &Truth<'b>, pc: Pc) -> Staged<()> {
        self.leave_if(truth, |this| this.go(pc, Sym::NONE))
    }

    /// The position of the instruction that uses up the temporary which the one at `pc` writes.
    pub(super) fn user_of(&self, pc: Pc) -> Option<(Pc, &Instr)> {
        let instrs = &self.frame.code.instrs;
        let &[frit_interp::code::Place::Temp(register)] = &instrs[pc as usize].writes()[..] else { return None };
        let later = (pc + 1..).zip(&instrs[pc as usize + 1..]);
        let is_straight = |instr: &Instr| !matches!(instr, Instr::Jump(_) | Instr::Branch { .. } | Instr::Enter(_));
        later
            .take_while(|(_, instr)| is_straight(instr))
            .find(|(_, instr)| instr.operands().contains(&Operand::Take(register)))
    }
}
