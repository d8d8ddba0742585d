//! Checks that code keeps the rules of the IR, so that a mistake is named where it was made, and not by a back end that
//! miscompiles it. This file checks structure, [`types`] each instruction, and [`barriers`] who reaches a barrier.

mod barriers;
#[cfg(test)]
mod tests;
mod types;

use rustc_hash::FxHashSet;

use super::{Body, Function, Kernel, Label, Stmt, Type, Value, Var, WARP};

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

impl Kernel {
    /// In a debug build, panics with the broken rule and the kernel's text unless it verifies.
    pub fn debug_verify(&self) {
        if cfg!(debug_assertions)
            && let Err(problem) = self.verify()
        {
            panic!("{problem}, in\n{self}");
        }
    }

    /// Fails with the first statement that breaks a rule, here or in a function that this calls, and the rule.
    pub fn verify(&self) -> Result<(), String> {
        let Kernel { params, threads, shared_bytes, .. } = *self;
        require!(params <= Kernel::MAX_PARAMS, "{params} parameters are too many");
        if threads != 1 {
            require!(
                threads.is_multiple_of(WARP) && (WARP..=Kernel::MAX_THREADS).contains(&threads),
                "no block has {threads} threads"
            );
            let fits = shared_bytes <= Kernel::MAX_SHARED_BYTES || self.is_by_hand || self.body.has_tile(|_| true);
            require!(fits, "{shared_bytes} bytes of shared memory are too many");
        }
        for function in self.body.functions() {
            let may_be_for_cpu = threads == 1 || self.is_by_hand;
            require!(function.host.is_none() || may_be_for_cpu, "only the CPU can call `{}`", function.name);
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

struct Verifier<'a> {
    owner: Owner<'a>,
    body: &'a Body,
    visibility: Vec<Visibility>,
    /// The visible values, oldest first.
    defined: Vec<Value>,
    /// The blocks and loops around the present statement, and all those met so far.
    enclosing: Vec<Label>,
    labels: FxHashSet<Label>,
}

impl<'a> Verifier<'a> {
    fn new(owner: Owner<'a>, body: &'a Body) -> Verifier<'a> {
        let visibility = vec![Visibility::Undefined; body.values.len()];
        let (defined, enclosing, labels) = Default::default();
        Verifier { owner, body, visibility, defined, enclosing, labels }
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
            Stmt::Let(value, _) => self.define(*value)?,
            Stmt::Call(call) => call.results.iter().try_for_each(|&result| self.define(result))?,
            Stmt::Block(label, _) | Stmt::Loop(label, _) => require!(self.labels.insert(*label), "{label} is taken"),
            Stmt::Break(label) => {
                require!(is_last, "a break must end its list");
                require!(self.enclosing.contains(label), "{label} does not enclose it");
            }
            _ => {}
        }
        self.check_types(stmt)
    }

    fn contents(&mut self, stmt: &Stmt) -> Checked {
        match stmt {
            Stmt::If(_, then, otherwise) => [then, otherwise].into_iter().try_for_each(|arm| self.scope(arm))?,
            Stmt::Block(label, inner) | Stmt::Loop(label, inner) => {
                self.enclosing.push(*label);
                self.scope(inner)?;
                self.enclosing.pop();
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

fn blame(body: &Body, stmt: &Stmt, rule: &str) -> String {
    format!("`{}`: {rule}", body.heading(stmt))
}
