//! Lowers a resolved syntax tree to register code.
//!
//! Temporaries form a stack: a statement or an expression takes those it needs from `top`, and gives them back.
//! Invariant: lowering cannot fail, and takes time linear in the size of the tree.

mod assign;
mod conditions;
mod expr;
mod guarded;
mod loops;
mod stmt;

use std::rc::Rc;

use super::{Code, Instr, LoopId, Mention, Operand, Parameter, Parameters, Pc, Place, Reg, Statement};
use crate::syntax::ast::{FunctionDef, Generator, Name, Scope, Slot, Stmt, StmtKind};
use crate::{Source, Span, Value, limits};

/// Lowers top-level code. It returns the value of its last statement, if that is an expression or a command. The
/// library's code is one `def` or assignment, and returns the value that it defines.
pub(crate) fn lower(block: &[Stmt], scope: &Scope, source: &Rc<Source>, home: Home) -> Rc<Code> {
    let mut lowering = Lowering::new("", scope, source, home, source.span());
    match block {
        [first, ..] if source.is_library => lowering.definition(first),
        [before @ .., last] => {
            lowering.block(before);
            lowering.last_statement(last);
        }
        [] => {}
    }
    lowering.finish()
}

/// What all the code of one source has in common: see the fields of `Code`.
#[derive(Clone, Copy)]
pub(crate) struct Home {
    pub namespace: u32,
    pub is_undone: bool,
}

/// The jumps that wait for a position further on.
#[derive(Default)]
#[must_use]
struct Label(Vec<Pc>);

struct Lowering {
    code: Code,
    /// The first free temporary.
    top: Reg,
    is_cell: Vec<bool>,
    is_walrus_target: Vec<bool>,
    /// The locals that are sure to have a value here, and the order in which that became so.
    is_assigned: Vec<bool>,
    assigned: Vec<Reg>,
    /// Names that have been lowered to operands, but that no instruction has used yet.
    unused_names: Vec<Mention>,
    /// The loops whose bodies are being lowered, innermost last.
    open_loops: Vec<loops::OpenLoop>,
    /// The loop whose head or body is being lowered.
    innermost: Option<LoopId>,
    /// The handlers whose ranges are being lowered, innermost last.
    guards: Vec<guarded::Guard>,
    /// The error of the `except` that is being lowered.
    caught: Reg,
}

impl Lowering {
    fn new(name: &str, scope: &Scope, source: &Rc<Source>, home: Home, span: Span) -> Lowering {
        let count = scope.names.len();
        let mut is_cell = vec![false; count];
        let captured = scope.captures.iter().map(|capture| capture.inner);
        captured.chain(scope.shared.iter().copied()).for_each(|register| is_cell[register as usize] = true);
        let mut is_walrus_target = vec![false; count];
        scope.walrus_targets.iter().for_each(|&register| is_walrus_target[register as usize] = true);
        let code = Code {
            name: name.into(),
            qualified_name: format!("{}{name}", scope.prefix).into(),
            handlers: Vec::new(),
            instrs: Vec::new(),
            spans: Vec::new(),
            constants: Vec::new(),
            loops: Vec::new(),
            statements: Vec::new(),
            mentions: Vec::new(),
            variables: scope.names.clone(),
            registers: count as u32,
            parameters: Parameters::default(),
            captures: scope.captures.clone(),
            is_generator: scope.is_generator,
            is_library: source.is_library,
            is_undone: home.is_undone,
            namespace: home.namespace,
            docstring: None,
            span,
            source: source.clone(),
        };
        Lowering {
            code,
            top: count as Reg,
            is_cell,
            is_walrus_target,
            guards: Vec::new(),
            caught: 0,
            is_assigned: vec![false; count],
            assigned: Vec::new(),
            unused_names: Vec::new(),
            open_loops: Vec::new(),
            innermost: None,
        }
    }

    fn finish(mut self) -> Rc<Code> {
        let none = self.constant(Value::None);
        self.emit(Instr::Return(none), self.code.span);
        Rc::new(self.code)
    }

    fn definition(&mut self, stmt: &Stmt) {
        let value = match &stmt.kind {
            StmtKind::Def { function, .. } => self.computed(|this, dst| this.function(function, dst)),
            StmtKind::Assign { value, .. } => self.operand(value),
            _ => return,
        };
        self.emit(Instr::Return(value), stmt.span);
    }

    fn function(&mut self, def: &FunctionDef, dst: Place) {
        let written = &def.parameters;
        let mut inner = Lowering::new(&def.name, &def.scope, &self.code.source, self.home(), def.span);
        let list = written.list.iter().map(|parameter| Parameter {
            name: parameter.name.clone(),
            default: parameter.default.as_ref().map(|default| default.span),
        });
        inner.code.parameters = Parameters {
            annotations: written.annotations.clone(),
            list: list.collect(),
            positional_only: written.positional_only,
            positional: written.positional,
            has_rest: written.has_rest,
            has_keywords: written.has_keywords,
        };
        inner.code.docstring = def.docstring.clone();
        inner.is_assigned[..written.list.len()].fill(true);
        inner.block(&def.body);
        let defaults = self.operands(written.defaults());
        self.emit(Instr::Function { dst, code: inner.finish(), defaults: defaults.into() }, def.span);
    }

    /// The code of a generator expression, whose one parameter is the iterator of its first clause.
    fn generator_code(&self, generator: &Generator, span: Span) -> Rc<Code> {
        let mut inner = Lowering::new("<generator>", &generator.scope, &self.code.source, self.home(), span);
        let list = vec![Parameter { name: generator.scope.names[0].clone(), default: None }];
        inner.code.parameters = Parameters { list, positional: 1, ..Parameters::default() };
        inner.clauses(&generator.clauses, Operand::Read(Place::Local(0)), None, &mut |this| {
            let value = this.operand(&generator.element);
            this.emit(Instr::Yield { dst: None, value }, generator.element.span);
        });
        inner.finish()
    }

    fn home(&self) -> Home {
        Home { namespace: self.code.namespace, is_undone: self.code.is_undone }
    }

    fn pc(&self) -> Pc {
        self.code.instrs.len() as Pc
    }

    fn emit(&mut self, instr: Instr, span: Span) -> Pc {
        let (pc, first) = (self.pc(), self.code.mentions.len());
        // The latest names are at the end of the list, so looking backwards finds each at once.
        instr.operands().into_iter().rev().filter_map(Operand::place).for_each(|place| self.use_name(place));
        self.code.mentions[first..].reverse();
        for place in instr.writes().into_iter().rev() {
            self.use_name(place);
            if let Place::Local(register) = place {
                let has_value = !matches!(instr, Instr::Clear(_) | Instr::Delete(_));
                let had_value = std::mem::replace(&mut self.is_assigned[register as usize], has_value);
                self.assigned.extend((!had_value).then_some(register));
            }
        }
        self.code.instrs.push(instr);
        self.code.spans.push(span);
        pc
    }

    fn use_name(&mut self, place: Place) {
        if !matches!(place, Place::Temp(_))
            && let Some(position) = self.unused_names.iter().rposition(|mention| mention.place == place)
        {
            let mention = Mention { pc: self.pc(), ..self.unused_names.remove(position) };
            self.code.mentions.push(mention);
        }
    }

    fn begin_statement(&mut self, span: Span) {
        self.code.statements.push(Statement { pc: self.pc(), span });
    }

    fn constant(&mut self, value: Value) -> Operand {
        self.code.constants.push(value);
        Operand::Const(self.code.constants.len() as u32 - 1)
    }

    fn local(&self, register: Reg) -> Place {
        if self.is_cell[register as usize] { Place::Cell(register) } else { Place::Local(register) }
    }

    /// The place of a variable, for the next instruction that uses it.
    fn variable(&mut self, name: &Name, span: Span) -> Place {
        let place = match name.slot {
            Slot::Local(register) => self.local(register),
            Slot::Global(slot) => Place::Global(slot),
        };
        self.unused_names.push(Mention { pc: 0, place, name: name.text.clone(), span });
        place
    }

    fn temporary(&mut self) -> Reg {
        self.top += 1;
        self.code.registers = self.code.registers.max(self.top);
        self.top - 1
    }

    /// Gives back the temporaries that `lower` takes.
    fn scoped<T>(&mut self, lower: impl FnOnce(&mut Self) -> T) -> T {
        let top = self.top;
        let result = limits::with_stack(|| lower(self));
        self.top = top;
        result
    }

    /// A new temporary, which `compute` writes last and may use for its own operands meanwhile.
    fn computed(&mut self, compute: impl FnOnce(&mut Self, Place)) -> Operand {
        self.scoped(|this| compute(this, Place::Temp(this.top)));
        Operand::Take(self.temporary())
    }

    /// Lowers code that may not run, so that what it assigns is not sure to have a value afterwards.
    fn conditionally<T>(&mut self, lower: impl FnOnce(&mut Self) -> T) -> T {
        let (before, result) = (self.assigned.len(), lower(self));
        self.assigned.drain(before..).for_each(|register| self.is_assigned[register as usize] = false);
        result
    }

    fn jump(&mut self, label: &mut Label, span: Span) {
        label.0.push(self.emit(Instr::Jump(0), span));
    }

    fn branch(&mut self, test: Operand, when: bool, label: &mut Label, span: Span) {
        label.0.push(self.emit(Instr::Branch { test, when, target: 0 }, span));
    }

    /// Makes the label's jumps lead to the next instruction.
    fn bind(&mut self, label: Label) {
        let here = self.pc();
        for pc in label.0 {
            if let Instr::Jump(target) | Instr::Branch { target, .. } | Instr::Next { exhausted: target, .. } =
                &mut self.code.instrs[pc as usize]
            {
                *target = here;
            }
        }
    }
}
