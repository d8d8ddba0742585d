//! Copies pieces of one builder's code into another builder. A richer IR, such as a loop nest, keeps its arithmetic as
//! such pieces between its own operations, and is lowered by replaying them while it gives each opaque value a meaning.
//!
//! Invariant: a piece is arithmetic on one lane, though its opaque values may be given wide meanings. It touches no
//! memory, and its breaks stay inside it.

use rustc_hash::FxHashMap;

use super::{Body, Builder, Expr, Label, Stmt, Val, Value, Var, Variable};

pub struct Replay<'s, 'b> {
    b: &'b Builder,
    declarations: &'s Body,
    values: Vec<Option<Val<'b>>>,
    vars: Vec<Option<Variable<'b>>>,
    labels: FxHashMap<Label, Label>,
}

impl<'s, 'b> Replay<'s, 'b> {
    /// `declarations` come from [`Builder::declarations`].
    pub fn new(b: &'b Builder, declarations: &'s Body) -> Replay<'s, 'b> {
        let (values, vars) = (vec![None; declarations.values.len()], vec![None; declarations.vars.len()]);
        let mut replay = Replay { b, declarations, values, vars, labels: FxHashMap::default() };
        replay.piece(&declarations.stmts);
        replay
    }

    /// What a value of the pieces has become.
    pub fn value(&self, value: Value) -> Val<'b> {
        self.values[value.0 as usize].expect("a value is defined before it is used")
    }

    /// Says what an opaque value is.
    pub fn define(&mut self, value: Value, meaning: Val<'b>) {
        self.values[value.0 as usize] = Some(meaning.to(self.declarations.values[value.0 as usize].ty));
    }

    /// Has the pieces use another variable from here on, such as a wide one. Gives the one that it replaces.
    pub fn rebind(&mut self, var: Var, variable: Variable<'b>) -> Variable<'b> {
        let old = self.variable(var);
        self.vars[var.0 as usize] = Some(variable);
        old
    }

    pub fn piece(&mut self, stmts: &[Stmt]) {
        stmts.iter().for_each(|stmt| self.stmt(stmt));
    }

    fn stmt(&mut self, stmt: &Stmt) {
        let b = self.b;
        match stmt {
            Stmt::Let(value, expr) => self.values[value.0 as usize] = Some(self.expr(*value, expr)),
            &Stmt::Set(var, value) => self.variable(var).set(self.value(value)),
            Stmt::If(condition, then, otherwise) => {
                let [then, otherwise] = [then, otherwise].map(|stmts| b.nested(|| self.piece(stmts)).1);
                b.push(Stmt::If(self.value(*condition).id(), then, otherwise));
            }
            Stmt::Block(label, inner) | Stmt::Loop(label, inner) => {
                let own = b.label();
                self.labels.insert(*label, own);
                let inner = b.nested(|| self.piece(inner)).1;
                b.push(if let Stmt::Loop(..) = stmt { Stmt::Loop(own, inner) } else { Stmt::Block(own, inner) });
            }
            Stmt::Break(label) => b.leave(self.labels[label]),
            Stmt::Call(call) => {
                let all = |values: &[Value]| values.iter().map(|&value| self.value(value)).collect::<Vec<_>>();
                let guard = call.guard.as_ref().map(|guard| (self.value(guard.condition), all(&guard.otherwise)));
                let guard = guard.as_ref().map(|(condition, otherwise)| (*condition, &otherwise[..]));
                let results = b.call_function(call.function.clone(), &all(&call.args), guard);
                call.results.iter().zip(results).for_each(|(&value, result)| self.define(value, result));
            }
            Stmt::Comment(_) => b.push(stmt.clone()),
            Stmt::Store(..) | Stmt::Prefetch(_) | Stmt::Barrier | Stmt::WarpBarrier | Stmt::Fence | Stmt::Tile(_) => {
                unreachable!("a piece is arithmetic")
            }
        }
    }

    /// Goes through [`Val`]'s methods, so that what has become a constant is folded.
    fn expr(&mut self, value: Value, expr: &Expr) -> Val<'b> {
        let ty = self.declarations.values[value.0 as usize].ty;
        match *expr {
            Expr::Const(constant) => self.b.constant(constant),
            Expr::Get(var) => self.variable(var).get(),
            Expr::Unary(op, a) => self.value(a).unary(op),
            Expr::Binary(op, a, b) => self.value(a).binary(op, self.value(b)),
            Expr::Compare(op, a, b) => self.value(a).compare(op, self.value(b)),
            Expr::Fma(a, b, c) => self.value(a).fma(self.value(b), self.value(c)),
            Expr::Select(a, b, c) => self.value(a).select(self.value(b), self.value(c)),
            Expr::Convert(a) => self.value(a).to(ty),
            Expr::Bitcast(a) => self.value(a).bitcast(ty),
            Expr::Lookup(table, index) => self.value(index).look_up(table),
            Expr::Any(a) | Expr::Lane(a, _) => self.value(a),
            _ => unreachable!("a piece is arithmetic on one lane"),
        }
    }

    /// What a variable of the pieces has become.
    pub fn variable(&mut self, Var(var): Var) -> Variable<'b> {
        let (b, ty) = (self.b, self.declarations.vars[var as usize]);
        *self.vars[var as usize].get_or_insert_with(|| b.unset_variable(ty))
    }
}
