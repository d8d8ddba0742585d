//! Lowers expressions.
//! Invariant: the destination is written last, so it may be a variable that the expression reads.

use super::{Label, Lowering};
use crate::code::{AttributeName, Call, Instr, Item, Operand, Place, Subscript};
use crate::syntax::ast::{self, Expr, ExprKind, FormatPart};
use crate::{Span, Value};

impl Lowering {
    /// An operand for the very next instruction. A temporary stays taken until the scope ends.
    pub(super) fn operand(&mut self, expr: &Expr) -> Operand {
        match &expr.kind {
            ExprKind::Constant(value) => self.constant(value.clone()),
            ExprKind::Name(name) => Operand::Read(self.variable(name, expr.span)),
            // The instruction spreads the items, from a list if others are evaluated first: see `operands`.
            ExprKind::Starred(inner) => self.operand(inner),
            _ => self.computed(|this, dst| this.compute(expr, dst)),
        }
    }

    /// The operand's present value, whatever is assigned later.
    pub(super) fn copied(&mut self, value: Operand, span: Span) -> Operand {
        match value {
            Operand::Read(Place::Temp(_)) | Operand::Take(_) | Operand::Const(_) => value,
            Operand::Read(_) => self.computed(|this, dst| _ = this.emit(Instr::Move { dst, value }, span)),
        }
    }

    /// The operand's present value, whatever expressions are evaluated before it is used.
    pub(super) fn pinned(&mut self, value: Operand, span: Span) -> Operand {
        match value {
            Operand::Read(Place::Local(register))
                if self.is_assigned[register as usize] && !self.is_walrus_target[register as usize] =>
            {
                value
            }
            _ => self.copied(value, span),
        }
    }

    /// An operand that other expressions are evaluated after.
    pub(super) fn held(&mut self, expr: &Expr) -> Operand {
        let value = self.operand(expr);
        self.pinned(value, expr.span)
    }

    /// Evaluates the operands of one instruction, from left to right.
    pub(super) fn operands<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> Vec<Operand> {
        let exprs: Vec<&Expr> = exprs.into_iter().collect();
        let last_computed = exprs.iter().rposition(|expr| is_computed(expr)).unwrap_or(0);
        let lower = |(position, &expr): (usize, &&Expr)| match expr.kind {
            _ if position >= last_computed => self.operand(expr),
            ExprKind::Starred(_) => self.computed(|this, dst| {
                let items = this.items([expr]);
                this.emit(Instr::List { dst, items }, expr.span);
            }),
            _ => self.held(expr),
        };
        exprs.iter().enumerate().map(lower).collect()
    }

    fn items<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr> + Clone) -> Box<[Item]> {
        as_items(exprs.clone(), &self.operands(exprs))
    }

    /// The container and the index of `container[index]`.
    pub(super) fn subscript(&mut self, container: &Expr, index: &Expr) -> (Operand, Subscript) {
        match &index.kind {
            ExprKind::Tuple(items) if !has_star(items) => {
                let operands = self.operands([container].into_iter().chain(items));
                (operands[0], Subscript::Tuple(operands[1..].into()))
            }
            _ => {
                let operands = self.operands([container, index]);
                (operands[0], Subscript::One(operands[1]))
            }
        }
    }

    /// Evaluates `expr` into `dst`.
    pub(super) fn compute(&mut self, expr: &Expr, dst: Place) {
        self.scoped(|this| {
            if let Some(last) = this.up_to_last(expr, dst) {
                this.emit(last, expr.span);
            }
        });
    }

    /// Emits the code of an expression, but for a last instruction that belongs to the whole of it.
    fn up_to_last(&mut self, expr: &Expr, dst: Place) -> Option<Instr> {
        let moved =
            |register| (dst != Place::Temp(register)).then_some(Instr::Move { dst, value: Operand::Take(register) });
        Some(match &expr.kind {
            ExprKind::Constant(_) | ExprKind::Name(_) | ExprKind::Starred(_) => {
                Instr::Move { dst, value: self.operand(expr) }
            }
            ExprKind::Format(parts) => self.concatenation(parts, dst),
            ExprKind::Tuple(items) => Instr::Tuple { dst, items: self.items(items) },
            ExprKind::List(items) => Instr::List { dst, items: self.items(items) },
            ExprKind::Set(items) => Instr::Set { dst, items: self.items(items) },
            ExprKind::Dict(items) => {
                let mut operands =
                    self.operands(items.iter().flat_map(|(key, value)| key.iter().chain([value]))).into_iter();
                let pair = |(key, _): &(Option<Expr>, Expr)| {
                    Some((key.as_ref().and_then(|_| operands.next()), operands.next()?))
                };
                Instr::Dict { dst, items: items.iter().filter_map(pair).collect() }
            }
            ExprKind::Slice(parts) => {
                let operands = self.operands(parts.iter());
                Instr::Slice { dst, parts: [operands[0], operands[1], operands[2]] }
            }
            ExprKind::Unary(op, value) => Instr::Unary { dst, op: *op, value: self.operand(value) },
            ExprKind::Not(value) => {
                let instr = Instr::Not { dst, value: self.operand(value) };
                self.emit(instr, value.span);
                return None;
            }
            ExprKind::Binary(op, left, right) => {
                let operands = self.operands([&**left, right]);
                Instr::Binary { dst, op: *op, left: operands[0], right: operands[1] }
            }
            ExprKind::And(left, right) => return moved(self.short_circuit(left, false, right, expr.span)),
            ExprKind::Or(left, right) => return moved(self.short_circuit(left, true, right, expr.span)),
            ExprKind::Compare(left, rest) => match &rest[..] {
                [(op, right)] => {
                    let operands = self.operands([&**left, right]);
                    Instr::Compare { dst, op: *op, left: operands[0], right: operands[1], is_tested: false }
                }
                _ => return moved(self.chained_comparison(left, rest, expr.span)),
            },
            ExprKind::Conditional { test, then, otherwise } => {
                let (mut fails, mut end) = (Label::default(), Label::default());
                self.test(test, false, &mut fails);
                self.conditionally(|this| this.compute(then, dst));
                self.jump(&mut end, expr.span);
                self.bind(fails);
                self.compute(otherwise, dst);
                self.bind(end);
                return None;
            }
            ExprKind::Attribute(attribute) => Instr::GetAttr {
                dst,
                object: self.operand(&attribute.object),
                name: AttributeName::new(&attribute.name),
            },
            ExprKind::Index(container, index) => {
                let (container, index) = self.subscript(container, index);
                Instr::GetItem { dst, container, index, update: None }
            }
            ExprKind::Call(call) => Instr::Call { dst, call: self.call(call).into() },
            ExprKind::Lambda(def) => {
                self.function(def, dst);
                return None;
            }
            ExprKind::Comprehension(comprehension) => return moved(self.comprehension(comprehension, expr.span)),
            ExprKind::Generator(generator) => {
                let first = &generator.clauses[0].iterable;
                let iterable = self.scoped(|this| this.operand(first));
                let iterator = self.temporary();
                self.emit(Instr::Iterate { dst: iterator, iterable }, first.span);
                let code = self.generator_code(generator, expr.span);
                let callee = self
                    .computed(|this, dst| _ = this.emit(Instr::Function { dst, code, defaults: [].into() }, expr.span));
                let positional = [Item { value: Operand::Take(iterator), is_starred: false }].into();
                Instr::Call {
                    dst,
                    call: Call { is_by_position: true, callee, is_method: false, positional, keywords: [].into() }
                        .into(),
                }
            }
            ExprKind::Yield(value) => Instr::Yield { dst: Some(dst), value: self.yielded(value) },
            ExprKind::YieldFrom(source) => {
                let iterable = self.scoped(|this| this.yielded(source));
                let iterator = self.temporary();
                self.emit(Instr::Move { dst: Place::Temp(iterator), value: iterable }, source.span);
                Instr::YieldFrom { dst, iterator }
            }
            ExprKind::Named(target, value) => {
                let value = self.snapshot(value);
                self.assign(target, value.kept(), expr.span);
                Instr::Move { dst, value }
            }
            ExprKind::Caught => Instr::Exception { dst, caught: self.caught },
        })
    }

    fn call(&mut self, call: &ast::Call) -> Call {
        let arguments = call.positional.iter().chain(call.keywords.iter().map(|(_, value)| value));
        let (callee, values) = if let ExprKind::Attribute(attribute) = &call.callee.kind {
            let object = self.scoped(|this| this.operand(&attribute.object));
            let (dst, _receiver) = (self.temporary(), self.temporary());
            self.emit(Instr::GetMethod { dst, object, name: AttributeName::new(&attribute.name) }, call.callee.span);
            (Operand::Take(dst), self.operands(arguments))
        } else {
            let mut operands = self.operands([&call.callee].into_iter().chain(arguments));
            (operands.remove(0), operands)
        };
        let names = call.keywords.iter().map(|(name, _)| name.clone());
        let positional = as_items(&call.positional, &values);
        Call {
            callee,
            is_by_position: call.keywords.is_empty() && !positional.iter().any(|item| item.is_starred),
            is_method: matches!(call.callee.kind, ExprKind::Attribute(_)),
            positional,
            keywords: names.zip(values[call.positional.len()..].iter().copied()).collect(),
        }
    }

    fn concatenation(&mut self, parts: &[FormatPart], dst: Place) -> Instr {
        Instr::Concat { dst, parts: parts.iter().map(|part| self.text(part)).collect() }
    }

    fn text(&mut self, part: &FormatPart) -> Operand {
        let (expr, conversion, spec) = match part {
            FormatPart::Text(text) => return self.constant(Value::from(text.clone())),
            FormatPart::Field { value, conversion, spec } => (value, *conversion, spec),
        };
        self.computed(|this, dst| {
            let mut value = this.operand(expr);
            let spec = match &spec[..] {
                [] => None,
                [only @ FormatPart::Text(_)] => Some(this.text(only)),
                parts => {
                    value = this.pinned(value, expr.span);
                    Some(this.computed(|this, dst| {
                        let joined = this.concatenation(parts, dst);
                        this.emit(joined, expr.span);
                    }))
                }
            };
            this.emit(Instr::Format { dst, value, conversion, spec }, expr.span);
        })
    }
}

fn as_items<'e>(exprs: impl IntoIterator<Item = &'e Expr>, values: &[Operand]) -> Box<[Item]> {
    exprs.into_iter().zip(values).map(|(expr, &value)| Item { value, is_starred: is_starred(expr) }).collect()
}

/// Whether evaluating it runs code, as opposed to naming an operand.
pub(super) fn is_computed(expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::Constant(_) | ExprKind::Name(_) => false,
        ExprKind::Starred(inner) => is_computed(inner),
        _ => true,
    }
}

pub(super) fn is_starred(expr: &Expr) -> bool {
    matches!(expr.kind, ExprKind::Starred(_))
}

pub(super) fn has_star(items: &[Expr]) -> bool {
    items.iter().any(is_starred)
}
