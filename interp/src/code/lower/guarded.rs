//! Lowers `try` and `with`, and the jumps that leave them.
//!
//! A `finally` block is lowered once. Whatever leads to it leaves a reason in a temporary: `None` from the end of the body,
//! an error, or the number of a `break`, `continue` or `return` that is carried out afterwards.
//!
//! Invariant: control enters a handler's range after a `Guard`, and leaves it, other than by an error, after a `Settle`.

use super::{Label, Lowering};
use crate::code::{Comparison, Handler, Instr, Operand, Pc, Place, Reg};
use crate::syntax::ast::{Expr, Try, With};
use crate::{CompareOp, Span, Value};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Escape {
    Break,
    Continue,
    Return(Operand),
}

pub(super) struct Guard {
    /// How many loops are open around it.
    loops: usize,
    finally: Option<Finally>,
}

struct Finally {
    /// The value that is being returned is in the next temporary.
    reason: Reg,
    start: Label,
    /// What each number means as a reason.
    escapes: Vec<Escape>,
}

impl Lowering {
    pub(super) fn try_statement(&mut self, guarded: &Try, span: Span) {
        if guarded.finally.is_empty() {
            return self.with_handlers(guarded, span);
        }
        let body = |this: &mut Self| match guarded.handlers.is_empty() {
            true => this.block(&guarded.body),
            false => this.with_handlers(guarded, span),
        };
        self.with_finally(span, body, |this, _| this.block(&guarded.finally));
    }

    pub(super) fn with_statement(&mut self, With { manager, target, body }: &With) {
        let (span, manager) = (manager.span, self.scoped(|this| this.operand(manager)));
        let (exit, entered) = (self.temporary(), self.temporary());
        self.emit(Instr::EnterContext { dst: Place::Temp(entered), exit, manager }, span);
        let body = |this: &mut Self| {
            match target {
                Some(target) => this.assign(target, Operand::Take(entered), span),
                None => _ = this.emit(Instr::Clear(Place::Temp(entered)), span),
            }
            this.block(body);
        };
        self.with_finally(span, body, |this, reason| _ = this.emit(Instr::ExitContext { exit, reason }, span));
    }

    /// The operand of a `yield`, which leaves any handler's range for a while.
    pub(super) fn yielded(&mut self, value: &Expr) -> Operand {
        let operand = self.operand(value);
        if !self.guards.is_empty() {
            self.emit(Instr::Settle, value.span);
        }
        operand
    }

    /// A `break`, `continue` or `return`, by way of each `finally` that it passes.
    pub(super) fn escape(&mut self, escape: Escape, span: Span) {
        let innermost_loop = self.open_loops.last().filter(|_| !matches!(escape, Escape::Return(_)));
        let (loops, floor) = innermost_loop.map_or((0, self.top), |open| (self.open_loops.len(), open.top));
        let passed = self.guards.partition_point(|guard| guard.loops < loops)..self.guards.len();
        if !passed.is_empty() {
            self.emit(Instr::Settle, span);
        }
        let Some((guard, reason)) =
            passed.rev().find_map(|guard| Some((guard, self.guards[guard].finally.as_ref()?.reason)))
        else {
            self.clear_from(floor, span);
            return match escape {
                Escape::Break => self.break_loop(span),
                Escape::Continue => self.continue_loop(span),
                Escape::Return(value) => _ = self.emit(Instr::Return(value), span),
            };
        };
        let mut later = escape;
        if let Escape::Return(value) = escape {
            self.emit(Instr::Move { dst: Place::Temp(reason + 1), value }, span);
            later = Escape::Return(Operand::Take(reason + 1));
        }
        self.clear_from(reason + 2, span);
        let Some(mut finally) = self.guards[guard].finally.take() else { return };
        let number = finally.escapes.iter().position(|known| *known == later).unwrap_or_else(|| {
            finally.escapes.push(later);
            finally.escapes.len() - 1
        });
        let value = self.constant(number.into());
        self.emit(Instr::Move { dst: Place::Temp(reason), value }, span);
        self.jump(&mut finally.start, span);
        self.guards[guard].finally = Some(finally);
    }

    fn clear_from(&mut self, first: Reg, span: Span) {
        (first..self.top).rev().for_each(|register| _ = self.emit(Instr::Clear(Place::Temp(register)), span));
    }

    /// Lowers a handler's range. The handler is listed, but for its target.
    fn guard(
        &mut self,
        caught: Reg,
        finally: Option<Finally>,
        span: Span,
        body: impl FnOnce(&mut Self),
    ) -> (usize, Option<Finally>) {
        let start = self.emit(Instr::Guard, span) + 1;
        self.guards.push(Guard { loops: self.open_loops.len(), finally });
        self.conditionally(|this| this.scoped(body));
        let end: Pc = self.emit(Instr::Settle, span) + 1;
        self.code.handlers.push(Handler { range: start..end, target: end, caught });
        (self.code.handlers.len() - 1, self.guards.pop().and_then(|guard| guard.finally))
    }

    fn with_handlers(&mut self, guarded: &Try, span: Span) {
        let (caught, mut end) = (self.temporary(), Label::default());
        let (handler, _) = self.guard(caught, None, span, |this| this.block(&guarded.body));
        self.conditionally(|this| this.block(&guarded.otherwise));
        self.jump(&mut end, span);
        self.code.handlers[handler].target = self.pc();
        for (classes, body) in &guarded.handlers {
            let mut next = Label::default();
            if let Some(expr) = classes {
                let matches = self.scoped(|this| {
                    this.computed(|this, dst| {
                        let classes = this.operand(expr);
                        this.emit(Instr::Matches { dst, caught, classes }, expr.span);
                    })
                });
                self.branch(matches, false, &mut next, expr.span);
            }
            self.caught = caught;
            self.conditionally(|this| this.block(body));
            self.emit(Instr::Clear(Place::Temp(caught)), span);
            self.jump(&mut end, span);
            self.bind(next);
        }
        self.emit(Instr::Rethrow(caught), span);
        self.bind(end);
    }

    fn with_finally(&mut self, span: Span, body: impl FnOnce(&mut Self), last: impl FnOnce(&mut Self, Reg)) {
        let (reason, _returned) = (self.temporary(), self.temporary());
        let finally = Finally { reason, start: Label::default(), escapes: Vec::new() };
        let (handler, Some(Finally { start, escapes, .. })) = self.guard(reason, Some(finally), span, body) else {
            return;
        };
        let value = self.constant(Value::None);
        self.emit(Instr::Move { dst: Place::Temp(reason), value }, span);
        self.code.handlers[handler].target = self.pc();
        self.bind(start);
        last(self, reason);
        self.emit(Instr::Rethrow(reason), span);
        for (number, escape) in escapes.into_iter().enumerate() {
            let (mut next, left, right) =
                (Label::default(), Operand::Read(Place::Temp(reason)), self.constant(number.into()));
            let op = Comparison::Rich(CompareOp::Eq);
            let is_this = self.scoped(|this| {
                this.computed(|this, dst| _ = this.emit(Instr::Compare { dst, op, left, right, is_tested: true }, span))
            });
            self.branch(is_this, false, &mut next, span);
            self.escape(escape, span);
            self.bind(next);
        }
        self.emit(Instr::Clear(Place::Temp(reason)), span);
    }
}
