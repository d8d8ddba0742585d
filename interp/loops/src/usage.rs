//! Which variables a piece of code assigns, and which it may still read.
//!
//! Invariant: liveness sees only the code's own frame. The compiler learns of reads from other frames as it meets them.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use frit_interp::syntax::ast::{Expr, ExprKind, Name, Slot, Stmt, StmtKind};
use frit_interp::{Span, Value};

pub(super) type Slots = Rc<FxHashSet<Slot>>;

/// The variables that may be read again, from the places where paths meet. Statements are known by their spans.
#[derive(Default)]
pub(super) struct Liveness {
    after: FxHashMap<Span, Slots>,
    at_head: FxHashMap<Span, Slots>,
    /// The variables through which an item is assigned, anywhere in the code.
    indexed: FxHashSet<Slot>,
}

/// What is live where `continue` and `break` lead.
#[derive(Default)]
struct Exits {
    head: Slots,
    after: Slots,
}

impl Liveness {
    pub fn of_block(body: &[Stmt]) -> Liveness {
        let mut liveness = Liveness::default();
        liveness.block(body, Slots::default(), &Exits::default());
        liveness
    }

    /// For a loop on its own, whose statement has this span.
    pub fn of_loop(span: Span, head: Head<'_>, body: &[Stmt]) -> Liveness {
        let mut liveness = Liveness::default();
        liveness.repeated(span, head, body, Slots::default(), Slots::default());
        liveness
    }

    pub fn after(&self, stmt: Span) -> Slots {
        self.after.get(&stmt).cloned().unwrap_or_default()
    }

    pub fn at_head(&self, stmt: Span) -> Slots {
        self.at_head.get(&stmt).cloned().unwrap_or_default()
    }

    pub fn has_item_assigned(&self, slot: Slot) -> bool {
        self.indexed.contains(&slot)
    }

    fn note_indexed(&mut self, target: &Expr) {
        match &target.kind {
            ExprKind::Index(container, _) if let ExprKind::Name(name) = &container.kind => {
                _ = self.indexed.insert(name.slot)
            }
            ExprKind::Tuple(items) | ExprKind::List(items) => items.iter().for_each(|item| self.note_indexed(item)),
            _ => {}
        }
    }

    fn block(&mut self, block: &[Stmt], after: Slots, exits: &Exits) -> Slots {
        block.iter().rfold(after, |live, stmt| stacker::maybe_grow(1 << 16, 1 << 20, || self.stmt(stmt, live, exits)))
    }

    fn stmt(&mut self, stmt: &Stmt, mut live: Slots, exits: &Exits) -> Slots {
        if matches!(stmt.kind, StmtKind::If { .. } | StmtKind::While(_) | StmtKind::For(_)) {
            self.after.insert(stmt.span, live.clone());
        }
        match &stmt.kind {
            StmtKind::Expr(expr) => read(expr, &mut live),
            StmtKind::Assign { targets, value } => {
                targets.iter().for_each(|target| self.note_indexed(target));
                targets.iter().rev().for_each(|target| overwrite(target, &mut live));
                read(value, &mut live);
            }
            StmtKind::AugAssign { target, value, .. } => {
                self.note_indexed(target);
                [target, value].into_iter().for_each(|e| read(e, &mut live));
            }
            StmtKind::If { branches, otherwise } => {
                let after = live.clone();
                live = self.block(otherwise, live, exits);
                for (test, body) in branches {
                    Rc::make_mut(&mut live).extend(self.block(body, after.clone(), exits).iter());
                    read(test, &mut live);
                }
            }
            StmtKind::While(each) => {
                let ended = self.block(&each.otherwise, live.clone(), exits);
                live = self.repeated(stmt.span, Head::Test(&each.test), &each.body, ended, live);
            }
            StmtKind::For(each) => {
                let ended = self.block(&each.otherwise, live.clone(), exits);
                live = self.repeated(stmt.span, Head::Target(&each.target), &each.body, ended, live);
                read(&each.iterable, &mut live);
            }
            StmtKind::Break => live = exits.after.clone(),
            StmtKind::Continue => live = exits.head.clone(),
            StmtKind::Return(None) => live = Slots::default(),
            StmtKind::Return(Some(value)) | StmtKind::Raise(value) => {
                live = Slots::default();
                read(value, &mut live);
            }
            StmtKind::Assert { test, message } => message.iter().chain([test]).for_each(|e| read(e, &mut live)),
            _ => {}
        }
        live
    }

    fn repeated(&mut self, span: Span, head: Head<'_>, body: &[Stmt], ended: Slots, after: Slots) -> Slots {
        let mut exits = Exits { head: ended, after };
        Rc::make_mut(&mut exits.head).extend(self.at_head(span).iter());
        loop {
            let mut live = self.block(body, exits.head.clone(), &exits);
            match head {
                Head::Test(test) => read(test, &mut live),
                Head::Target(target) => overwrite(target, &mut live),
            }
            if live.is_subset(&exits.head) {
                self.at_head.insert(span, exits.head.clone());
                return exits.head;
            }
            Rc::make_mut(&mut exits.head).extend(live.iter());
        }
    }
}

/// What starts each turn of a loop.
#[derive(Clone, Copy)]
pub(super) enum Head<'a> {
    Test(&'a Expr),
    Target(&'a Expr),
}

fn read(expr: &Expr, live: &mut Slots) {
    match &expr.kind {
        ExprKind::Name(name) if !live.contains(&name.slot) => drop(Rc::make_mut(live).insert(name.slot)),
        ExprKind::Lambda(def) => {
            Rc::make_mut(live).extend(def.scope.captures.iter().map(|each| Slot::Local(each.outer)))
        }
        ExprKind::Generator(inner) => {
            Rc::make_mut(live).extend(inner.scope.captures.iter().map(|each| Slot::Local(each.outer)));
            read(&inner.clauses[0].iterable, live);
        }
        _ => stacker::maybe_grow(1 << 16, 1 << 20, || expr.for_each_child(&mut |child| read(child, live))),
    }
}

fn overwrite(target: &Expr, live: &mut Slots) {
    match &target.kind {
        ExprKind::Name(name) => drop(Rc::make_mut(live).remove(&name.slot)),
        ExprKind::Tuple(items) | ExprKind::List(items) => items.iter().rev().for_each(|item| overwrite(item, live)),
        ExprKind::Starred(inner) => overwrite(inner, live),
        _ => read(target, live),
    }
}

/// A variable that a loop assigns.
#[derive(Clone)]
pub(super) struct Assigned {
    pub name: Name,
    /// Whether only by `+=` and its like, which change an array in place.
    pub is_only_updated: bool,
    /// The constant, if it is only ever given `True`, or only `False`.
    pub only_flag: Option<bool>,
}

#[derive(Clone, Copy, PartialEq)]
enum How {
    Update,
    Flag(bool),
    Otherwise,
}

pub(super) fn assigned(target: Option<&Expr>, body: &[Stmt]) -> Vec<Assigned> {
    let mut found = Vec::new();
    target.into_iter().for_each(|target| note_target(target, How::Otherwise, &mut found));
    note_block(body, &mut found);
    found
}

fn note_block(block: &[Stmt], found: &mut Vec<Assigned>) {
    for stmt in block {
        match &stmt.kind {
            StmtKind::Assign { targets, value } => {
                let how = if let ExprKind::Constant(Value::Bool(flag)) = value.kind {
                    How::Flag(flag)
                } else {
                    How::Otherwise
                };
                targets.iter().for_each(|target| note_target(target, how, found));
            }
            StmtKind::AugAssign { target, .. } => note_target(target, How::Update, found),
            StmtKind::For(each) => note_target(&each.target, How::Otherwise, found),
            StmtKind::Def { name, .. } => note(name, How::Otherwise, found),
            _ => {}
        }
        stmt.inner_blocks().into_iter().for_each(|inner| note_block(inner, found));
    }
}

fn note_target(target: &Expr, how: How, found: &mut Vec<Assigned>) {
    match &target.kind {
        ExprKind::Name(name) => note(name, how, found),
        ExprKind::Tuple(items) | ExprKind::List(items) => {
            items.iter().for_each(|item| note_target(item, How::Otherwise, found))
        }
        ExprKind::Starred(inner) => note_target(inner, How::Otherwise, found),
        _ => {}
    }
}

fn note(name: &Name, how: How, found: &mut Vec<Assigned>) {
    let (is_only_updated, only_flag) = (how == How::Update, if let How::Flag(flag) = how { Some(flag) } else { None });
    match found.iter_mut().find(|known| known.name.slot == name.slot) {
        Some(known) => {
            known.is_only_updated &= is_only_updated;
            known.only_flag = known.only_flag.filter(|_| known.only_flag == only_flag);
        }
        None => found.push(Assigned { name: name.clone(), is_only_updated, only_flag }),
    }
}
