//! Lowers statements.
//! Invariant: an instruction that belongs to no one expression has the span of its statement.

use super::guarded::Escape;
use super::{Label, Lowering};
use crate::Value;
use crate::code::{Instr, Operand, Place};
use crate::syntax::ast::{Block, Expr, ExprKind, Stmt, StmtKind};

impl Lowering {
    pub(super) fn block(&mut self, block: &[Stmt]) {
        for stmt in block {
            self.begin_statement(stmt.span);
            self.scoped(|this| this.statement(stmt));
        }
    }

    /// The last statement of top-level code, whose value the prompt shows.
    pub(super) fn last_statement(&mut self, stmt: &Stmt) {
        self.begin_statement(stmt.span);
        match self.value_of(stmt) {
            Some(value) => _ = self.emit(Instr::Return(value), stmt.span),
            None => self.statement(stmt),
        }
    }

    fn value_of(&mut self, stmt: &Stmt) -> Option<Operand> {
        match &stmt.kind {
            StmtKind::Expr(expr) => Some(self.operand(expr)),
            StmtKind::Command(command) => Some(
                self.computed(|this, dst| _ = this.emit(Instr::Command { dst, command: command.clone() }, stmt.span)),
            ),
            _ => None,
        }
    }

    fn statement(&mut self, stmt: &Stmt) {
        let span = stmt.span;
        match &stmt.kind {
            StmtKind::Expr(Expr { kind: ExprKind::Yield(value), .. }) => {
                let value = self.yielded(value);
                self.emit(Instr::Yield { dst: None, value }, span);
            }
            StmtKind::Expr(_) | StmtKind::Command(_) => {
                // A name on its own is still read, since it may be undefined.
                if let Some(Operand::Take(unused)) = self.value_of(stmt).map(|value| self.copied(value, span)) {
                    self.emit(Instr::Clear(Place::Temp(unused)), span);
                }
            }
            StmtKind::Assign { targets, value } => self.assignment(targets, value, span),
            StmtKind::AugAssign { target, op, value } => self.update(target, *op, value, span),
            StmtKind::If { branches, otherwise } => self.branches(branches, otherwise),
            StmtKind::While(each) => self.while_loop(each),
            StmtKind::For(each) => self.for_loop(each),
            StmtKind::Try(guarded) => self.try_statement(guarded, span),
            StmtKind::With(with) => self.with_statement(with),
            StmtKind::Break => self.escape(Escape::Break, span),
            StmtKind::Continue => self.escape(Escape::Continue, span),
            StmtKind::Pass | StmtKind::Annotated(_) | StmtKind::Global(_) | StmtKind::Nonlocal(_) => {}
            StmtKind::Def { name, function } => {
                let dst = self.variable(name, span);
                self.function(function, dst);
            }
            StmtKind::Return(value) => {
                let value = match value {
                    Some(value) => self.operand(value),
                    None => self.constant(Value::None),
                };
                self.escape(Escape::Return(value), span);
            }
            StmtKind::Assert { test, message } => {
                let mut holds = Label::default();
                self.test(test, true, &mut holds);
                let message = message.as_ref().map(|message| self.operand(message));
                self.emit(Instr::FailAssertion(message), test.span);
                self.bind(holds);
            }
            StmtKind::Raise(exception, cause) => {
                let instr = match self.operands(exception.iter().chain(cause))[..] {
                    [exception, cause] => Instr::RaiseFrom { exception, cause },
                    [exception] => Instr::Raise(exception),
                    _ => Instr::RaiseAgain,
                };
                self.emit(instr, span);
            }
            StmtKind::Delete(targets) => targets.iter().for_each(|target| self.delete(target, span)),
            StmtKind::Import(imports) => {
                for import in imports {
                    let (dst, what) = (self.variable(&import.name, span), import.what.clone().into());
                    self.emit(Instr::Import { dst, module: import.module.clone(), what }, span);
                }
            }
            StmtKind::ImportAll(module) => _ = self.emit(Instr::ImportAll(module.clone()), span),
        }
    }

    fn branches(&mut self, branches: &[(Expr, Block)], otherwise: &Block) {
        let mut end = Label::default();
        for (position, (test, body)) in branches.iter().enumerate() {
            if position > 0 {
                self.begin_statement(test.span);
            }
            let mut fails = Label::default();
            self.test(test, false, &mut fails);
            self.conditionally(|this| this.block(body));
            if position + 1 < branches.len() || !otherwise.is_empty() {
                self.jump(&mut end, test.span);
            }
            self.bind(fails);
        }
        self.conditionally(|this| this.block(otherwise));
        self.bind(end);
    }
}
