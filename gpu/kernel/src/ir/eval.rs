//! Runs a [`Function`] on the host without compiling it, so that NumPy scalars get the very bits that kernels give.

use smallvec::{SmallVec, smallvec};

use super::fold;
use super::{Const, Expr, Function, Label, Stmt, Ty, Value};

impl Function {
    pub fn eval(&self, args: &[Const]) -> SmallVec<[Const; 2]> {
        if let Some(host) = self.host {
            return smallvec![Const::float(Ty::F64, host(args[0].as_float(), args[1].as_float()))];
        }
        let unset = Const::bool(false);
        let (values, vars) = (smallvec![unset; self.body.values.len()], smallvec![unset; self.body.vars.len()]);
        let mut frame = Frame { function: self, args, values, vars };
        frame.run(&self.body.stmts);
        self.results.iter().map(|&value| frame.get(value)).collect()
    }
}

struct Frame<'a> {
    function: &'a Function,
    args: &'a [Const],
    values: SmallVec<[Const; 32]>,
    vars: SmallVec<[Const; 4]>,
}

impl Frame<'_> {
    fn get(&self, value: Value) -> Const {
        self.values[value.0 as usize]
    }

    /// Returns the label of a `Break` that leaves these statements.
    fn run(&mut self, stmts: &[Stmt]) -> Option<Label> {
        for stmt in stmts {
            let leaving = match stmt {
                Stmt::Let(value, expr) => {
                    self.values[value.0 as usize] = self.expr(*value, expr);
                    None
                }
                Stmt::Set(var, value) => {
                    self.vars[var.0 as usize] = self.get(*value);
                    None
                }
                Stmt::If(condition, then, otherwise) => {
                    self.run(if self.get(*condition).bits != 0 { then } else { otherwise })
                }
                Stmt::Block(label, inner) => self.run(inner).filter(|target| target != label),
                Stmt::Loop(label, inner) => loop {
                    if let Some(target) = self.run(inner) {
                        break (target != *label).then_some(target);
                    }
                },
                Stmt::Break(label) => Some(*label),
                Stmt::Call(call) => {
                    let read = |values: &[Value]| values.iter().map(|&value| self.get(value)).collect::<SmallVec<_>>();
                    let results: SmallVec<[Const; 2]> = match &call.guard {
                        Some(guard) if self.get(guard.condition).bits == 0 => read(&guard.otherwise),
                        _ => call.function.eval(&read(&call.args)),
                    };
                    for (value, result) in call.results.iter().zip(results) {
                        self.values[value.0 as usize] = result;
                    }
                    None
                }
                Stmt::Comment(_) => None,
                Stmt::Store(..)
                | Stmt::Prefetch(_)
                | Stmt::Barrier
                | Stmt::WarpBarrier
                | Stmt::Fence
                | Stmt::Tile(_) => {
                    unreachable!("functions are pure")
                }
            };
            if leaving.is_some() {
                return leaving;
            }
        }
        None
    }

    fn expr(&self, result: Value, expr: &Expr) -> Const {
        let ty = self.function.body.values[result.0 as usize].ty;
        match *expr {
            Expr::Const(constant) => constant,
            Expr::Param(slot) => self.args[slot as usize],
            Expr::Get(var) => self.vars[var.0 as usize],
            Expr::Unary(op, a) => fold::unary(op, self.get(a)),
            Expr::Binary(op, a, b) => fold::binary(op, self.get(a), self.get(b)),
            Expr::Compare(op, a, b) => fold::compare(op, self.get(a), self.get(b)),
            Expr::Fma(a, b, c) => fold::fma(self.get(a), self.get(b), self.get(c)),
            Expr::Select(condition, a, b) => self.get(if self.get(condition).bits != 0 { a } else { b }),
            Expr::Convert(a) => fold::convert(self.get(a), ty),
            Expr::Bitcast(a) => Const { ty, ..self.get(a) },
            Expr::Lookup(table, index) => Const { ty, bits: table.bits[self.get(index).bits as usize] },
            _ => unreachable!("functions are pure, and one lane wide"),
        }
    }
}
