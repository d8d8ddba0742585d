//! Lowers loops and comprehensions, and fills in the table of loops.
//! Invariant: every iteration ends at the loop's one `Repeat`, with no temporary of that iteration still alive.

use super::{Label, Lowering};
use crate::Span;
use crate::code::{Instr, Loop, LoopId, LoopKind, Operand, Place, Reg};
use crate::syntax::ast::{Clause, Comprehension, Expr, ExprKind, For, Stmt, While};

pub(super) struct OpenLoop {
    id: LoopId,
    /// The first temporary of its body.
    pub top: Reg,
    exhausted: Label,
    continues: Label,
    breaks: Label,
}

impl Lowering {
    pub(super) fn while_loop(&mut self, each: &While) {
        self.conditionally(|this| {
            let mut open = this.enter(LoopKind::While, None, each.test.span);
            this.test(&each.test, false, &mut open.exhausted);
            this.body(open, |this| this.block(&each.body))
        })
        .finish(self, &each.otherwise)
    }

    pub(super) fn for_loop(&mut self, each: &For) {
        let iterable = self.scoped(|this| this.operand(&each.iterable));
        let body = |this: &mut Self| this.block(&each.body);
        self.iteration(LoopKind::For, &each.target, iterable, each.iterable.span, body).finish(self, &each.otherwise)
    }

    pub(super) fn continue_loop(&mut self, span: Span) {
        let jump = self.emit(Instr::Jump(0), span);
        self.innermost_loop().continues.0.push(jump);
    }

    pub(super) fn break_loop(&mut self, span: Span) {
        let id = self.innermost_loop().id;
        if let Some(iterator) = self.code.loops[id as usize].iterator {
            self.emit(Instr::Clear(Place::Temp(iterator)), span);
        }
        let jump = self.emit(Instr::Jump(0), span);
        self.innermost_loop().breaks.0.push(jump);
    }

    fn innermost_loop(&mut self) -> &mut OpenLoop {
        self.open_loops.last_mut().expect("the resolver allows `break` and `continue` only in loops")
    }

    /// A list, set or dict comprehension, in a new temporary.
    pub(super) fn comprehension(&mut self, comprehension: &Comprehension, span: Span) -> Reg {
        let Comprehension { key, is_set, element, clauses, slots } = comprehension;
        let result = self.temporary();
        let dst = Place::Temp(result);
        let empty = match (key, is_set) {
            (Some(_), _) => Instr::Dict { dst, items: [].into() },
            (None, true) => Instr::Set { dst, items: [].into() },
            (None, false) => Instr::List { dst, items: [].into() },
        };
        self.emit(empty, span);
        let fills =
            matches!(&clauses[..], [only] if only.conditions.is_empty() && key.is_none() && !is_set).then_some(result);
        let first = self.scoped(|this| this.operand(&clauses[0].iterable));
        self.clauses(clauses, first, fills, &mut |this| {
            let instr = match this.operands(key.iter().chain([element]))[..] {
                [key, value] => Instr::Insert { dict: result, key, value },
                ref only => Instr::Append { list: result, value: only[0] },
            };
            this.emit(instr, span);
        });
        slots.clone().for_each(|register| _ = self.emit(Instr::Clear(self.local(register)), span));
        result
    }

    /// Nests a loop for each clause around `innermost`. The first one's iterable has been evaluated.
    pub(super) fn clauses(
        &mut self,
        clauses: &[Clause],
        iterable: Operand,
        fills: Option<Reg>,
        innermost: &mut dyn FnMut(&mut Self),
    ) {
        let Some((clause, rest)) = clauses.split_first() else { return };
        let body = |this: &mut Self| {
            let mut skip = Label::default();
            clause.conditions.iter().for_each(|condition| this.test(condition, false, &mut skip));
            if let Some(next) = rest.first() {
                let iterable = this.scoped(|this| this.operand(&next.iterable));
                this.clauses(rest, iterable, None, innermost);
            } else {
                innermost(this);
            }
            this.bind(skip);
        };
        let open = self.iteration(LoopKind::Clause, &clause.target, iterable, clause.iterable.span, body);
        self.code.loops[open.id as usize].fills = fills;
        open.finish(self, &[]);
    }

    /// A loop over an iterable, up to its back edge.
    fn iteration(
        &mut self,
        kind: LoopKind,
        target: &Expr,
        iterable: Operand,
        span: Span,
        body: impl FnOnce(&mut Self),
    ) -> OpenLoop {
        self.scoped(|this| {
            let iterator = this.temporary();
            this.emit(Instr::Iterate { dst: iterator, iterable }, span);
            this.conditionally(|this| {
                let mut open = this.enter(kind, Some(iterator), span);
                let mut next = |this: &mut Self, dst| {
                    open.exhausted.0.push(this.emit(Instr::Next { dst, iterator, exhausted: 0 }, span));
                };
                if let ExprKind::Name(name) = &target.kind {
                    let dst = this.variable(name, target.span);
                    next(this, dst);
                } else {
                    this.scoped(|this| {
                        let item = this.computed(next);
                        this.assign(target, item, target.span);
                    });
                }
                this.body(open, body)
            })
        })
    }

    fn enter(&mut self, kind: LoopKind, iterator: Option<Reg>, span: Span) -> OpenLoop {
        let id = self.code.loops.len() as LoopId;
        let head = self.emit(Instr::Enter(id), span) + 1;
        self.code.loops.push(Loop {
            kind,
            parent: self.innermost,
            head,
            body: head,
            back_edge: head,
            exhausted: head,
            exit: head,
            iterator,
            span,
            fills: None,
            heat: Default::default(),
            state: Default::default(),
        });
        self.innermost = Some(id);
        OpenLoop {
            id,
            top: self.top,
            exhausted: Label::default(),
            continues: Label::default(),
            breaks: Label::default(),
        }
    }

    /// The body and the back edge.
    fn body(&mut self, open: OpenLoop, lower: impl FnOnce(&mut Self)) -> OpenLoop {
        let (id, body) = (open.id, self.pc());
        self.open_loops.push(open);
        self.scoped(lower);
        let mut open = self.open_loops.pop().expect("the body closes the loops that it opens");
        self.bind(std::mem::take(&mut open.continues));
        let Loop { head, span, parent, .. } = self.code.loops[id as usize];
        let back_edge = self.emit(Instr::Repeat { id, head }, span);
        let each = &mut self.code.loops[id as usize];
        (each.body, each.back_edge, each.exhausted, self.innermost) = (body, back_edge, back_edge + 1, parent);
        open
    }
}

impl OpenLoop {
    fn finish(self, lowering: &mut Lowering, otherwise: &[Stmt]) {
        lowering.bind(self.exhausted);
        lowering.conditionally(|this| this.block(otherwise));
        lowering.bind(self.breaks);
        lowering.code.loops[self.id as usize].exit = lowering.pc();
    }
}
