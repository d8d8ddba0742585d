//! Checks that code keeps the rules of the IR, so that a mistake is named where it was made, and not by a back end that
//! miscompiles it. This file checks structure, [`types`] each instruction, and [`barriers`] who reaches a barrier.

mod barriers;
#[cfg(test)]
mod tests;
mod types;

use rustc_hash::FxHashSet;

use super::{Body, Expr, Function, Kernel, Label, Stmt, Type, Value, Var, WARP};

/// Most checks fail with the broken rule alone, and the statement is added on the way out.
type Checked<T = ()> = Result<T, String>;

macro_rules! require {
    ($holds:expr, $($rule:tt)*) => {
        if !$holds {
            return Err(format!($($rule)*));
        }
    };
}
use require;

const MAX_THREADS: u32 = 1024;

impl Kernel {
    /// Fails with the first statement that breaks a rule, here or in a function that this calls, and the rule.
    pub fn verify(&self) -> Result<(), String> {
        let Kernel { params, threads, shared_bytes, .. } = *self;
        require!(params <= Kernel::MAX_PARAMS, "{params} parameters are too many");
        if threads != 1 {
            require!(
                threads.is_multiple_of(WARP) && (WARP..=MAX_THREADS).contains(&threads),
                "no block has {threads} threads"
            );
            require!(shared_bytes <= Kernel::MAX_SHARED_BYTES, "{shared_bytes} bytes of shared memory are too many");
        }
        for function in self.body.functions() {
            require!(function.host.is_none() || threads == 1, "only the CPU can call `{}`", function.name);
            function.verify()?;
        }
        Verifier::new(Owner::Kernel(self), &self.body).run(&[])?;
        if threads > 1 { barriers::check(&self.body) } else { Ok(()) }
    }
}

impl Function {
    /// As [`Kernel::verify`], but for this function alone.
    pub fn verify(&self) -> Result<(), String> {
        if self.host.is_some() {
            return Ok(());
        }
        let checked = Verifier::new(Owner::Function(self), &self.body).run(&self.results);
        checked.map_err(|problem| format!("in `{}`, {problem}", self.name))
    }
}

#[derive(Clone, Copy)]
enum Owner<'a> {
    Kernel(&'a Kernel),
    Function(&'a Function),
}

#[derive(Clone, Copy, PartialEq)]
enum Visibility {
    Undefined,
    Visible,
    /// The statement list that defined it has ended.
    Gone,
}

/// For each variable, whether every path to some point has set it. `None` if no path leads there.
type Assigned = Option<Vec<bool>>;

struct Verifier<'a> {
    owner: Owner<'a>,
    body: &'a Body,
    visibility: Vec<Visibility>,
    /// The visible values, oldest first.
    defined: Vec<Value>,
    assigned: Assigned,
    /// The enclosing blocks and loops, each with what its breaks so far have set.
    enclosing: Vec<(Label, Assigned)>,
    labels: FxHashSet<Label>,
}

impl<'a> Verifier<'a> {
    fn new(owner: Owner<'a>, body: &'a Body) -> Verifier<'a> {
        let (visibility, assigned) =
            (vec![Visibility::Undefined; body.values.len()], Some(vec![false; body.vars.len()]));
        let (defined, enclosing, labels) = Default::default();
        Verifier { owner, body, visibility, defined, assigned, enclosing, labels }
    }

    fn run(mut self, results: &[Value]) -> Checked {
        self.stmts(&self.body.stmts)?;
        results.iter().try_for_each(|&result| self.read(result)).map_err(|rule| format!("`return`: {rule}"))
    }

    fn stmts(&mut self, stmts: &[Stmt]) -> Checked {
        for (position, stmt) in stmts.iter().enumerate() {
            let checked = self.heading(stmt, position + 1 == stmts.len());
            checked.map_err(|rule| blame(self.body, stmt, &rule))?;
            self.contents(stmt)?;
        }
        Ok(())
    }

    /// Checks a statement, but not those that it holds.
    fn heading(&mut self, stmt: &Stmt, is_last: bool) -> Checked {
        let mut read = Ok(());
        stmt.for_each_operand(|operand| read = std::mem::replace(&mut read, Ok(())).and_then(|()| self.read(operand)));
        read?;
        match stmt {
            Stmt::Let(value, expr) => {
                self.define(*value)?;
                if let Expr::Get(var) = *expr {
                    self.type_of_var(var)?;
                    let is_set = self.assigned.as_ref().is_none_or(|assigned| assigned[var.0 as usize]);
                    require!(is_set, "some path reads {var} before it is set");
                }
            }
            Stmt::Call(call) => call.results.iter().try_for_each(|&result| self.define(result))?,
            Stmt::Set(var, _) => {
                self.type_of_var(*var)?;
                self.assigned.iter_mut().for_each(|assigned| assigned[var.0 as usize] = true);
            }
            Stmt::Block(label, _) | Stmt::Loop(label, _) => require!(self.labels.insert(*label), "{label} is taken"),
            Stmt::Break(label) => {
                require!(is_last, "a break must end its list");
                let target = self.enclosing.iter_mut().find(|(known, _)| known == label);
                let (_, at_exit) = target.ok_or_else(|| format!("{label} does not enclose it"))?;
                *at_exit = meet(at_exit.take(), self.assigned.take());
            }
            _ => {}
        }
        self.check_types(stmt)
    }

    fn contents(&mut self, stmt: &Stmt) -> Checked {
        match stmt {
            Stmt::If(_, then, otherwise) => {
                let before = self.assigned.clone();
                self.scope(then)?;
                let after_then = std::mem::replace(&mut self.assigned, before);
                self.scope(otherwise)?;
                self.assigned = meet(after_then, self.assigned.take());
            }
            // One pass over a loop is enough, since later iterations have set no less than the first.
            Stmt::Block(label, inner) | Stmt::Loop(label, inner) => {
                self.enclosing.push((*label, None));
                self.scope(inner)?;
                let at_end = self.assigned.take().filter(|_| matches!(stmt, Stmt::Block(..)));
                self.assigned = meet(at_end, self.enclosing.pop().and_then(|(_, at_exit)| at_exit));
            }
            _ => {}
        }
        Ok(())
    }

    fn scope(&mut self, stmts: &[Stmt]) -> Checked {
        let outer = self.defined.len();
        self.stmts(stmts)?;
        self.defined.drain(outer..).for_each(|value| self.visibility[value.0 as usize] = Visibility::Gone);
        Ok(())
    }

    fn define(&mut self, value: Value) -> Checked {
        let visibility = self.visibility.get_mut(value.0 as usize).ok_or_else(|| format!("{value} has no type"))?;
        require!(
            std::mem::replace(visibility, Visibility::Visible) == Visibility::Undefined,
            "{value} is defined twice"
        );
        self.defined.push(value);
        self.check_width(self.type_of(value))
    }

    fn read(&self, value: Value) -> Checked {
        match self.visibility.get(value.0 as usize) {
            Some(Visibility::Visible) => Ok(()),
            Some(Visibility::Gone) => Err(format!("{value} belongs to a statement list that has ended")),
            _ => Err(format!("{value} is not defined yet")),
        }
    }

    /// The value has been found to be defined.
    fn type_of(&self, value: Value) -> Type {
        self.body.values[value.0 as usize]
    }

    fn type_of_var(&self, var: Var) -> Checked<Type> {
        self.body.vars.get(var.0 as usize).copied().ok_or_else(|| format!("{var} has no type"))
    }
}

/// What is set where two paths join.
fn meet(one: Assigned, other: Assigned) -> Assigned {
    match (one, other) {
        (Some(one), Some(other)) => Some(one.into_iter().zip(other).map(|(one, other)| one && other).collect()),
        (one, other) => one.or(other),
    }
}

fn blame(body: &Body, stmt: &Stmt, rule: &str) -> String {
    format!("`{}`: {rule}", body.heading(stmt))
}
