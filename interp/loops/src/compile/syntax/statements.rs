//! Statements.
//!
//! Invariant: a statement that never ends normally gives `Stop::Unreachable`, and the rest of its block is skipped.

use frit_gpu::kernel::Ty;

use crate::compile::control::{Jumps, Live, Target};
use crate::compile::symbols::Sym;
use crate::compile::{Compiler, Step, Stop, unsupported};
use crate::recipe::Form;
use frit_interp::syntax::ast::{Expr, ExprKind, For, Stmt, StmtKind, While};
use frit_interp::{BinaryOp, CompareOp, ErrorKind, Span, Value};

impl<'b> Compiler<'_, 'b> {
    pub fn block(&mut self, block: &[Stmt]) -> Step<()> {
        block.iter().try_for_each(|stmt| {
            self.at(stmt.span, |this| {
                this.comment(stmt.span);
                this.resumable(stmt, |this| this.stmt(stmt))
            })
        })
    }

    fn comment(&mut self, span: Span) {
        if let Some(place) =
            self.interp.sources().locate(span).filter(|_| self.options.target.is_gpu && !self.frame.is_library)
        {
            self.b.comment(format!("line {}: {}", place.line, place.line_text().trim()));
        }
    }

    fn live_after(&self, span: Span) -> Live {
        Some((self.frame.id, self.frame.liveness.after(span)))
    }

    pub fn live_at_head(&self, span: Span) -> Live {
        Some((self.frame.id, self.frame.liveness.at_head(span)))
    }

    fn stmt(&mut self, stmt: &Stmt) -> Step<()> {
        match &stmt.kind {
            StmtKind::Expr(expr) => self.eval(expr).map(drop),
            StmtKind::If { .. } | StmtKind::Assign { .. } if self.rewrite(stmt)? => Ok(()),
            StmtKind::Assign { targets, value: source } => {
                let mut value = self.eval(source)?;
                if let [target] = &targets[..] {
                    value = self.changeable(target, source, value)?;
                }
                if targets.len() > 1 || may_call(&targets[0]) {
                    value = self.stored(value)?;
                }
                targets.iter().try_for_each(|target| self.assign(target, &value))
            }
            StmtKind::AugAssign { target, op, value } => self.update(target, *op, value),
            StmtKind::If { branches, otherwise } => self.rejoin(self.live_after(stmt.span), |this, end| {
                for (test, body) in branches {
                    this.rejoin(None, |this, skip| {
                        this.require(test, true, skip)?;
                        this.aside(|this| this.block(body))?;
                        this.jump(end, Sym::NONE)
                    })?;
                }
                this.block(otherwise)
            }),
            StmtKind::While(each) => self.while_loop(stmt.span, each),
            StmtKind::For(each) => self.for_loop(stmt.span, each),
            StmtKind::Break => self.leave_for(self.jumps.after_loop, "break", Sym::NONE),
            StmtKind::Continue => self.leave_for(self.jumps.next_turn, "continue", Sym::NONE),
            StmtKind::Return(_) if self.jumps.caller.is_none() => self.leave_for(None, "return", Sym::NONE),
            StmtKind::Return(value) => {
                let value = value.as_ref().map_or(Ok(Sym::NONE), |value| self.eval(value))?;
                self.leave_for(self.jumps.caller, "return", value)
            }
            StmtKind::Pass | StmtKind::Global(_) | StmtKind::Nonlocal(_) => Ok(()),
            StmtKind::Def { name, function } => self.closure(function).and_then(|closure| self.write(name, closure)),
            StmtKind::Assert { test, message } => self.rejoin(None, |this, holds| {
                this.require(test, false, holds)?;
                if !this.is_parallel() {
                    return Err(this.exit_to_interpreter());
                }
                let message = message.as_ref().map_or(Ok(Sym::text("")), |message| this.eval(message))?;
                this.at(test.span, |this| Err(this.fail_with(ErrorKind::AssertionError, &message)))
            }),
            StmtKind::Raise(_) if !self.is_parallel() => Err(self.exit_to_interpreter()),
            StmtKind::Raise(exception) => match self.eval(exception)? {
                Sym::Known(Value::Class(ref class))
                    if let Some(kind) = class.error_kind()
                        && kind != ErrorKind::SystemExit =>
                {
                    Err(self.fail(kind, ""))
                }
                exception @ Sym::Record(Form::Exception(kind), _) if kind != ErrorKind::SystemExit => {
                    Err(self.fail_with(kind, &exception))
                }
                other => Err(self.unexpected("raising", &other)),
            },
            StmtKind::Delete(_) => unsupported!(self, "'del' has no compiled form"),
            StmtKind::Import(_) | StmtKind::ImportAll(_) => unsupported!(self, "'import' has no compiled form"),
            StmtKind::Command(_) => unsupported!(self, "a command has no compiled form"),
        }
    }

    fn leave_for(&mut self, target: Option<Target>, word: &str, value: Sym<'b>) -> Step<()> {
        match target {
            Some(target) => self.jump(target, value),
            None => unsupported!(self, "'{word}' would end the loop, which needs its iterations to run in order"),
        }
    }

    fn while_loop(&mut self, span: Span, each: &While) -> Step<()> {
        self.rejoin(self.live_after(span), |this, after| {
            this.rejoin(this.live_at_head(span), |this, ended| {
                this.repeat(this.live_at_head(span), i128::MAX, |this| {
                    this.restart_from(span);
                    this.require(&each.test, true, ended)?;
                    this.turn(span, &each.body, Some(after))
                })
            })?;
            this.block(&each.otherwise)
        })
    }

    fn for_loop(&mut self, span: Span, each: &For) -> Step<()> {
        let iterable = self.eval(&each.iterable).and_then(|iterable| self.stored(iterable))?;
        if matches!(iterable, Sym::Record(Form::Range { is_parallel: true }, _)) && !self.is_parallel() {
            unsupported!(self, "a parallel loop has a kernel of its own");
        }
        self.for_over(span, each, &iterable)
    }

    fn for_over(&mut self, span: Span, each: &For, iterable: &Sym<'b>) -> Step<()> {
        self.keep_iterable(span, iterable)?;
        self.rejoin(self.live_after(span), |this, after| {
            this.iterate(iterable, this.live_at_head(span), &mut |this, position, item| {
                this.begin_turn(span, position.val.to(Ty::U64), |this| {
                    item(this).and_then(|item| this.assign(&each.target, &item))
                })?;
                this.turn(span, &each.body, Some(after))
            })?;
            this.block(&each.otherwise)
        })
    }

    /// One run of a loop's body.
    pub fn turn(&mut self, span: Span, body: &[Stmt], after_loop: Option<Target>) -> Step<()> {
        self.rejoin(self.live_at_head(span), |this, next_turn| {
            let outer = this.jumps;
            this.jumps = Jumps { after_loop, next_turn: Some(next_turn), ..outer };
            let result = this.block(body);
            this.jumps = outer;
            result
        })
    }

    pub fn assign(&mut self, target: &Expr, value: &Sym<'b>) -> Step<()> {
        self.at(target.span, |this| match &target.kind {
            ExprKind::Name(name) => this.write(name, value.clone()),
            ExprKind::Index(container, index) => {
                let operands = this.operands([&**container, &**index])?;
                this.set_item(&operands[0], &operands[1], value)
            }
            ExprKind::Tuple(targets) | ExprKind::List(targets) => {
                let items = this.unpacked(targets, value)?;
                targets.iter().zip(&items).try_for_each(|(target, item)| match &target.kind {
                    ExprKind::Starred(rest) => this.assign(rest, item),
                    _ => this.assign(target, item),
                })
            }
            _ => unsupported!(this, "assigning to an attribute has no compiled form"),
        })
    }

    fn unpacked(&mut self, targets: &[Expr], value: &Sym<'b>) -> Step<Vec<Sym<'b>>> {
        if let Some(star) = targets.iter().position(|target| matches!(target.kind, ExprKind::Starred(_))) {
            let mut items = self.fixed_items(value)?;
            let Some(spare) = (items.len() + 1).checked_sub(targets.len()) else {
                return Err(self.fail(ErrorKind::ValueError, "not enough values to unpack"));
            };
            let rest = Sym::record(Form::List, items.drain(star..star + spare));
            items.insert(star, rest);
            return Ok(items);
        }
        let items = self.split(value, &mut |this, value| {
            if let Sym::Known(Value::None) | Sym::Number(_) = value {
                return Err(this.fail(ErrorKind::TypeError, &format!("cannot unpack {}", value.description())));
            }
            let value = this.stored(value.clone())?;
            let (length, wanted) = (this.length(&value)?, this.int(targets.len() as i128));
            let is_wrong = this.compare_ints(CompareOp::Ne, &length, &wanted);
            this.check(
                &is_wrong,
                ErrorKind::ValueError,
                "expected {} values to unpack, but got {}",
                &[wanted.into(), length.into()],
            )?;
            let items = (0..targets.len()).map(|i| this.nth(&value, &this.int(i as i128)));
            Ok(Sym::Record(Form::Tuple, items.collect::<Step<_>>()?))
        })?;
        items.items().map(|items| items.to_vec()).ok_or(Stop::Unreachable)
    }

    fn update(&mut self, target: &Expr, op: BinaryOp, value: &Expr) -> Step<()> {
        match &target.kind {
            ExprKind::Name(name) => {
                let operands = self.operands([target, value])?;
                let result = self.split(&operands[0], &mut |this, current| match current {
                    Sym::Array(view) if view.is_table => {
                        unsupported!(this, "changing a list's length has no compiled form")
                    }
                    Sym::Record(Form::List, _) => unsupported!(this, "changing a list has no compiled form"),
                    Sym::Array(view) => {
                        this.update_view(view, this.func_of(op)?, &operands[1]).map(|()| current.clone())
                    }
                    _ => this.binary(op, current, &operands[1]),
                })?;
                // An array that is only ever updated in place is not one of the loop's own variables.
                let is_in_place = matches!(operands[0], Sym::Array(_));
                if is_in_place { Ok(()) } else { self.write(name, result) }
            }
            ExprKind::Index(container, index) => {
                let effects = self.effects;
                let operands = self.operands([&**container, &**index, value])?;
                // Python reads the element before the right side runs.
                if self.is_written_since(&operands[0], effects) {
                    unsupported!(self, "the right side of an update writes to the same array");
                }
                self.update_item(&operands[0], &operands[1], op, &operands[2])
            }
            _ => unsupported!(self, "assigning to an attribute has no compiled form"),
        }
    }
}

pub fn may_call(expr: &Expr) -> bool {
    let mut found = matches!(expr.kind, ExprKind::Call(_));
    stacker::maybe_grow(1 << 16, 1 << 20, || expr.for_each_child(&mut |child| found = found || may_call(child)));
    found
}
