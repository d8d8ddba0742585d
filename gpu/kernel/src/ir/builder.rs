//! Builds IR: statements, control flow and calls. Arithmetic is on [`Val`].
//!
//! Invariant: a pure expression is defined once where an earlier twin is still visible.

use std::cell::RefCell;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::pointer::Pointer;
use super::val::{Like, Val};
use super::{Body, Call, Const, Expr, Function, Guard, Kernel, Label, Space, Special, Stmt, Ty, Type, Value, Var};
use super::{Comment, Format, Sharing};

/// Methods take `&self`, so that expressions nest and closures can hold values.
#[derive(Default)]
pub struct Builder {
    state: RefCell<State>,
    fast_math: bool,
}

#[derive(Default)]
struct State {
    values: Vec<Type>,
    constants: Vec<Option<Const>>,
    vars: Vec<Type>,
    labels: u32,
    /// Constants and parameters, which come first so that they are visible everywhere.
    prologue: Vec<Stmt>,
    /// The statement list being written.
    stmts: Vec<Stmt>,
    /// How many statement lists are open around it.
    depth: u32,
    visible: FxHashMap<Twin, Value>,
    /// The keys of `visible` that go when their statement list ends.
    scoped: Vec<Twin>,
    functions: FxHashMap<String, Arc<Function>>,
    params: u32,
    shared_bytes: u32,
    local_bytes: u32,
}

/// What two computations share if they are sure to give the same value.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Twin {
    Expr(Expr, Type),
    /// A function's name, with its arguments and guard. It stands for the first result, which the others follow.
    Call(String, Vec<Value>),
}

/// See [`Builder::open_scope`].
#[derive(Clone, Copy)]
pub struct Scope(usize);

/// A mutable register.
#[derive(Clone, Copy)]
pub struct Variable<'b> {
    builder: &'b Builder,
    var: Var,
    ty: Type,
}

impl<'b> Variable<'b> {
    pub fn id(self) -> Var {
        self.var
    }

    pub fn get(self) -> Val<'b> {
        self.builder.define(Expr::Get(self.var), self.ty)
    }

    pub fn set(self, value: impl Like<'b>) {
        let value = value.like(self.builder, self.ty.ty).widen(self.ty.lanes);
        debug_assert_eq!(value.ty(), self.ty.ty);
        self.builder.push(Stmt::Set(self.var, value.id()));
    }
}

impl Builder {
    /// With `fast_math`, the code built here may trade exact rounding for speed.
    pub fn new(fast_math: bool) -> Builder {
        Builder { fast_math, ..Builder::default() }
    }

    pub fn fast_math(&self) -> bool {
        self.fast_math
    }

    pub fn constant(&self, constant: Const) -> Val<'_> {
        self.define(Expr::Const(constant), Type { ty: constant.ty, lanes: 1 })
    }

    pub fn int(&self, ty: Ty, value: impl Into<i128>) -> Val<'_> {
        self.constant(Const::int(ty, value.into()))
    }

    pub fn float(&self, ty: Ty, value: f64) -> Val<'_> {
        self.constant(Const::float(ty, value))
    }

    pub fn bool(&self, value: bool) -> Val<'_> {
        self.constant(Const::bool(value))
    }

    /// Declares the next launch argument.
    pub fn param(&self, ty: Ty) -> Val<'_> {
        let slot = self.state.borrow().params;
        self.state.borrow_mut().params += 1;
        self.define(Expr::Param(slot), Type { ty, lanes: 1 })
    }

    /// Passes over the next launch argument.
    pub(super) fn skip_param(&self) {
        self.state.borrow_mut().params += 1;
    }

    /// Declares the next launch argument, as the address of an array.
    pub fn pointer_param(&self, format: Format, sharing: Sharing) -> Pointer<'_> {
        Pointer::global(self.param(Ty::U64), format, sharing)
    }

    pub fn special(&self, special: Special) -> Val<'_> {
        self.define(Expr::Special(special), Type { ty: Ty::U32, lanes: 1 })
    }

    /// Reserves `count` elements of the block's shared memory.
    pub fn shared(&self, format: Format, count: u32) -> Pointer<'_> {
        let offset = reserve(&mut self.state.borrow_mut().shared_bytes, format.bytes() * count);
        Pointer { space: Space::Shared, format, sharing: Sharing::Plain, base: self.int(Ty::U32, offset) }
    }

    /// Reserves `count` elements of the thread's local memory.
    pub fn local(&self, format: Format, count: u32) -> Pointer<'_> {
        let offset = reserve(&mut self.state.borrow_mut().local_bytes, format.bytes() * count);
        Pointer { space: Space::Local, format, sharing: Sharing::Plain, base: self.int(Ty::U32, offset) }
    }

    /// Joins one-lane values into a wide one.
    pub fn pack<'b>(&'b self, lanes: &[Val<'b>]) -> Val<'b> {
        if lanes.iter().all(|lane| lane.id() == lanes[0].id()) {
            return lanes[0].widen(lanes.len() as u8);
        }
        let ty = Type { ty: lanes[0].ty(), lanes: lanes.len() as u8 };
        self.define(Expr::Pack(lanes.iter().map(|lane| lane.id()).collect()), ty)
    }

    /// A variable as wide as its first value.
    pub fn variable<'b>(&'b self, initial: Val<'b>) -> Variable<'b> {
        let variable = self.unset_variable(initial.full_type());
        variable.set(initial);
        variable
    }

    /// A variable whose value means nothing until it is set.
    pub fn unset_variable(&self, ty: Type) -> Variable<'_> {
        let vars = &mut self.state.borrow_mut().vars;
        vars.push(ty);
        Variable { builder: self, var: Var(vars.len() as u32 - 1), ty }
    }

    pub fn when(&self, condition: Val<'_>, then: impl FnOnce()) {
        self.if_else(condition, then, || ());
    }

    /// Both closures run, so that neither's effects on the caller depend on what folds.
    pub fn if_else(&self, condition: Val<'_>, then: impl FnOnce(), otherwise: impl FnOnce()) {
        debug_assert_eq!(condition.full_type(), Type { ty: Ty::Bool, lanes: 1 });
        self.branch(condition, self.nested(then).1, self.nested(otherwise).1);
    }

    fn branch(&self, condition: Val<'_>, then: Vec<Stmt>, otherwise: Vec<Stmt>) {
        match condition.constant() {
            Some(known) => {
                (if known.bits != 0 { then } else { otherwise }).into_iter().for_each(|stmt| self.push(stmt))
            }
            None => self.push(Stmt::If(condition.id(), then, otherwise)),
        }
    }

    /// Code that [`Builder::leave`] can skip the rest of.
    pub fn block<R>(&self, body: impl FnOnce(Label) -> R) -> R {
        let label = self.label();
        let (result, stmts) = self.nested(|| body(label));
        self.push(Stmt::Block(label, stmts));
        result
    }

    /// Code that repeats until [`Builder::leave`].
    pub fn repeat<R>(&self, body: impl FnOnce(Label) -> R) -> R {
        let label = self.label();
        let (result, stmts) = self.nested(|| body(label));
        self.push(Stmt::Loop(label, stmts));
        result
    }

    pub fn leave(&self, label: Label) {
        self.push(Stmt::Break(label));
    }

    pub fn leave_if(&self, condition: Val<'_>, label: Label) {
        self.when(condition, || self.leave(label));
    }

    /// Counts from `start` while below `end`. The counter must have room for one step past `end`.
    pub fn range<'b>(&'b self, start: Val<'b>, end: impl Like<'b>, step: impl Like<'b>, body: impl FnOnce(Val<'b>)) {
        let counter = self.variable(start);
        self.repeat(|label| {
            let index = counter.get();
            self.leave_if(index.ge(end), label);
            body(index);
            counter.set(index + step);
        });
    }

    pub fn barrier(&self) {
        self.push(Stmt::Barrier);
    }

    pub fn warp_barrier(&self) {
        self.push(Stmt::WarpBarrier);
    }

    pub fn fence(&self) {
        self.push(Stmt::Fence);
    }

    pub fn comment(&self, text: impl Into<String>) {
        self.comment_at(text, None);
    }

    /// A comment that also says which file and line the code after it comes from.
    pub fn comment_at(&self, text: impl Into<String>, line: Option<(String, u32)>) {
        self.push(Stmt::Comment(Comment { text: text.into(), line }));
    }

    /// Calls the function `name`, out of line. `define` builds it, once for each list of argument types.
    pub fn call<'b>(&'b self, name: &str, args: &[Val<'b>], define: impl Definition) -> Vec<Val<'b>> {
        self.call_function(self.function(name, args, define), args, None)
    }

    /// A cold path: the function's results in the lanes where `condition` holds, and `otherwise` in the rest.
    pub fn call_if<'b>(
        &'b self,
        condition: Val<'b>,
        name: &str,
        args: &[Val<'b>],
        otherwise: &[Val<'b>],
        define: impl Definition,
    ) -> Vec<Val<'b>> {
        match condition.constant() {
            Some(known) if known.bits == 0 => otherwise.to_vec(),
            _ => self.call_function(self.function(name, args, define), args, Some((condition, otherwise))),
        }
    }

    /// CPU only: calls a function of this process on one-lane `F64`s.
    pub fn call_host<'b>(&'b self, name: &str, host: fn(f64, f64) -> f64, x: Val<'b>, y: Val<'b>) -> Val<'b> {
        let body = Body { values: vec![x.full_type()], ..Body::default() };
        let (name, params) = (format!("host_{name}"), vec![Ty::F64; 2]);
        let function = Function { name, params, body, results: vec![Value(0)], host: Some(host) };
        self.call_function(Arc::new(function), &[x, y], None)[0]
    }

    /// A value that no statement here defines: the result of an operation of a richer IR. See [`super::Replay`].
    pub fn opaque(&self, ty: Ty) -> Val<'_> {
        let ty = Type { ty, lanes: 1 };
        Val::new(self, self.state.borrow_mut().new_value(ty, None), ty)
    }

    /// Takes the statements written so far, for a richer IR to hold between its own operations.
    pub fn take_piece(&self) -> Vec<Stmt> {
        debug_assert_eq!(self.state.borrow().depth, 0, "a piece cannot end inside a branch or a loop");
        std::mem::take(&mut self.state.borrow_mut().stmts)
    }

    /// How many values there are. Later ones have that number or more.
    pub fn value_count(&self) -> u32 {
        self.state.borrow().values.len() as u32
    }

    /// Starts a stretch of code whose values [`Builder::close_scope`] will put out of sight.
    pub fn open_scope(&self) -> Scope {
        Scope(self.state.borrow().scoped.len())
    }

    pub fn close_scope(&self, scope: Scope) {
        let state = &mut *self.state.borrow_mut();
        for key in state.scoped.drain(scope.0..) {
            state.visible.remove(&key);
        }
    }

    /// What the pieces refer to: the type of each value and variable, and the statements that define the constants.
    pub fn declarations(&self) -> Body {
        let state = self.state.borrow();
        Body { values: state.values.clone(), vars: state.vars.clone(), stmts: state.prologue.clone() }
    }

    /// Ends a kernel whose blocks have this many threads.
    pub fn finish(self, name: &str, threads: u32) -> Kernel {
        let State { params, shared_bytes, local_bytes, .. } = *self.state.borrow();
        let (fast_math, body) = (self.fast_math, self.state.into_inner().into_body(&[]));
        let (name, is_brief, is_resident, is_by_hand) = (name.to_owned(), false, false, false);
        Kernel { name, params, threads, shared_bytes, local_bytes, fast_math, is_brief, is_resident, is_by_hand, body }
    }

    /// Builds a function on its own, to be run by [`Function::eval`].
    pub fn standalone(name: &str, params: &[Ty], define: impl Definition) -> Arc<Function> {
        let function = Builder::default().define_function(name.to_owned(), params, define);
        debug_assert_eq!(function.verify(), Ok(()), "\n{function}");
        function
    }

    fn function(&self, name: &str, args: &[Val<'_>], define: impl Definition) -> Arc<Function> {
        let params: Vec<Ty> = args.iter().map(|arg| arg.ty()).collect();
        let name = params.iter().fold(name.to_owned(), |name, ty| format!("{name}_{ty:?}")).to_lowercase();
        let known = self.state.borrow().functions.get(&name).cloned();
        known.unwrap_or_else(|| self.define_function(name, &params, define))
    }

    fn define_function(&self, name: String, params: &[Ty], define: impl Definition) -> Arc<Function> {
        let inner = Builder::new(self.fast_math);
        inner.state.borrow_mut().functions = std::mem::take(&mut self.state.borrow_mut().functions);
        let args: Vec<Val<'_>> = params.iter().map(|&ty| inner.param(ty)).collect();
        let results: Vec<Value> = define(&inner, &args).into_iter().map(Val::id).collect();
        let mut state = inner.state.into_inner();
        let mut functions = std::mem::take(&mut state.functions);
        let function =
            Arc::new(Function { name, params: params.to_vec(), body: state.into_body(&results), results, host: None });
        functions.insert(function.name.clone(), function.clone());
        self.state.borrow_mut().functions = functions;
        function
    }

    pub(super) fn call_function<'b>(
        &'b self,
        function: Arc<Function>,
        args: &[Val<'b>],
        guard: Option<(Val<'b>, &[Val<'b>])>,
    ) -> Vec<Val<'b>> {
        let guarded = guard.iter().flat_map(|(condition, otherwise)| otherwise.iter().chain([condition]));
        let lanes = args.iter().chain(guarded).map(|value| value.lanes()).max().unwrap_or(1);
        let widened = |values: &[Val<'b>]| values.iter().map(|value| value.widen(lanes).id()).collect();
        let guard = guard.map(|(condition, otherwise)| Guard {
            condition: condition.widen(lanes).id(),
            otherwise: widened(otherwise),
        });
        let args: Vec<Value> = widened(args);
        let guarded = guard.iter().flat_map(|guard| guard.otherwise.iter().chain([&guard.condition]));
        let key = Twin::Call(function.name.clone(), args.iter().chain(guarded).copied().collect());
        let types = function.results.iter().map(|result| Type { lanes, ..function.body.values[result.0 as usize] });
        let state = &mut *self.state.borrow_mut();
        if let Some(first) = state.visible.get(&key) {
            return (first.0..).zip(types).map(|(value, ty)| Val::new(self, Value(value), ty)).collect();
        }
        let results: Vec<Val<'b>> = types.map(|ty| Val::new(self, state.new_value(ty, None), ty)).collect();
        if let Some(first) = results.first() {
            state.scoped.push(key.clone());
            state.visible.insert(key, first.id());
        }
        let values = results.iter().map(|result| result.id()).collect();
        state.push(Stmt::Call(Call { function, args, results: values, guard }));
        results
    }

    pub(super) fn define(&self, expr: Expr, ty: Type) -> Val<'_> {
        let state = &mut *self.state.borrow_mut();
        let key = Twin::Expr(expr.clone(), ty);
        if let Some(&value) = state.visible.get(&key) {
            return Val::new(self, value, ty);
        }
        let constant = if let Expr::Const(constant) = expr { Some(constant) } else { None };
        let value = state.new_value(ty, constant);
        if matches!(expr, Expr::Const(_) | Expr::Param(_) | Expr::Special(_)) {
            state.prologue.push(Stmt::Let(value, expr));
            state.visible.insert(key, value);
        } else {
            if expr.is_pure() {
                state.scoped.push(key.clone());
                state.visible.insert(key, value);
            }
            state.push(Stmt::Let(value, expr));
        }
        Val::new(self, value, ty)
    }

    pub(super) fn constant_of(&self, value: Value) -> Option<Const> {
        self.state.borrow().constants[value.0 as usize]
    }

    pub(super) fn push(&self, stmt: Stmt) {
        self.state.borrow_mut().push(stmt);
    }

    pub(super) fn label(&self) -> Label {
        let labels = &mut self.state.borrow_mut().labels;
        *labels += 1;
        Label(*labels - 1)
    }

    pub(super) fn nested<R>(&self, body: impl FnOnce() -> R) -> (R, Vec<Stmt>) {
        let (mut body, mut result) = (Some(body), None);
        let stmts = self.statements_of(&mut || result = body.take().map(|body| body()));
        (result.expect("the body has run"), stmts)
    }

    /// Not generic, so that it is compiled once.
    fn statements_of(&self, body: &mut dyn FnMut()) -> Vec<Stmt> {
        let outer = std::mem::take(&mut self.state.borrow_mut().stmts);
        let scope = self.open_scope();
        self.state.borrow_mut().depth += 1;
        body();
        self.close_scope(scope);
        let state = &mut *self.state.borrow_mut();
        state.depth -= 1;
        std::mem::replace(&mut state.stmts, outer)
    }
}

/// The body of a function: from a builder and its arguments to its results.
pub trait Definition: for<'f> FnOnce(&'f Builder, &[Val<'f>]) -> Vec<Val<'f>> {}
impl<F: for<'f> FnOnce(&'f Builder, &[Val<'f>]) -> Vec<Val<'f>>> Definition for F {}

impl State {
    fn new_value(&mut self, ty: Type, constant: Option<Const>) -> Value {
        self.values.push(ty);
        self.constants.push(constant);
        Value(self.values.len() as u32 - 1)
    }

    /// Drops what follows a `Break`, which could never run.
    fn push(&mut self, stmt: Stmt) {
        if !matches!(self.stmts.last(), Some(Stmt::Break(_))) {
            self.stmts.push(stmt);
        }
    }

    fn into_body(mut self, results: &[Value]) -> Body {
        self.prologue.append(&mut self.stmts);
        let mut body = Body { values: self.values, vars: self.vars, stmts: self.prologue };
        body.remove_dead_code(results);
        body
    }
}

fn reserve(total: &mut u32, bytes: u32) -> u32 {
    let offset = *total;
    *total += bytes.next_multiple_of(16);
    offset
}
