//! Lowers assignment, augmented assignment and `del`.
//! Invariant: the whole right side is evaluated, and counted if it is unpacked, before any target changes.

use super::Lowering;
use super::expr::{has_star, is_computed, is_starred};
use crate::code::{AttributeName, Instr, Operand, Place, Subscript, Update};
use crate::syntax::ast::{Expr, ExprKind};
use crate::{BinaryOp, Span};

impl Lowering {
    pub(super) fn assignment(&mut self, targets: &[Expr], value: &Expr, span: Span) {
        let [others @ .., last] = targets else { return };
        match (others, &last.kind, &value.kind) {
            ([], ExprKind::Name(name), _) => {
                let dst = self.variable(name, last.span);
                self.compute(value, dst);
            }
            // `a, b = b, a + b`, with no tuple made.
            ([], ExprKind::Tuple(names), ExprKind::Tuple(items))
                if names.len() == items.len() && !has_star(names) && !has_star(items) =>
            {
                let values: Vec<Operand> = items.iter().map(|item| self.snapshot(item)).collect();
                names.iter().zip(values).for_each(|(name, value)| self.assign(name, value, span));
            }
            _ => {
                let value = if others.is_empty() { self.operand(value) } else { self.snapshot(value) };
                others.iter().for_each(|target| self.assign(target, value.kept(), span));
                self.assign(last, value, span);
            }
        }
    }

    pub(super) fn snapshot(&mut self, expr: &Expr) -> Operand {
        let value = self.operand(expr);
        self.copied(value, expr.span)
    }

    /// A write to an array is placed at `span`.
    pub(super) fn assign(&mut self, target: &Expr, value: Operand, span: Span) {
        self.scoped(|this| {
            let instr = match &target.kind {
                ExprKind::Name(name) => Instr::Move { dst: this.variable(name, target.span), value },
                ExprKind::Index(container, index) => {
                    let has_code = is_computed(container) || index_parts(index).iter().any(is_computed);
                    let value = if has_code { this.pinned(value, span) } else { value };
                    let (container, index) = this.subscript(container, index);
                    Instr::SetItem { value, container, index }
                }
                ExprKind::Attribute(attribute) => {
                    let value = if is_computed(&attribute.object) { this.pinned(value, span) } else { value };
                    Instr::SetAttr {
                        value,
                        object: this.operand(&attribute.object),
                        name: AttributeName::new(&attribute.name),
                    }
                }
                ExprKind::Tuple(targets) | ExprKind::List(targets) => {
                    return this.unpack(targets, value, target.span, span);
                }
                _ => unreachable!("the parser checks targets"),
            };
            this.emit(instr, span);
        });
    }

    fn unpack(&mut self, targets: &[Expr], value: Operand, own_span: Span, span: Span) {
        let star = targets.iter().position(is_starred).map(|position| position as u32);
        let targets =
            targets.iter().map(|target| if let ExprKind::Starred(inner) = &target.kind { &**inner } else { target });
        let are_names = !targets.clone().any(is_computed);
        let place = |target: &Expr| match &target.kind {
            ExprKind::Name(name) if are_names => self.variable(name, target.span),
            _ => Place::Temp(self.temporary()),
        };
        let dsts: Box<[Place]> = targets.clone().map(place).collect();
        self.emit(Instr::Unpack { dsts: dsts.clone(), star, value }, own_span);
        for (target, dst) in targets.zip(dsts) {
            if let Place::Temp(register) = dst {
                self.assign(target, Operand::Take(register), span);
            }
        }
    }

    pub(super) fn update(&mut self, target: &Expr, op: BinaryOp, value: &Expr, span: Span) {
        match &target.kind {
            ExprKind::Name(name) => {
                let (dst, operands) = (self.variable(name, target.span), self.operands([target, value]));
                self.emit(Instr::InPlace { dst, op, left: operands[0], right: operands[1] }, span);
            }
            ExprKind::Index(container, index) => self.update_item(container, index, op, value, span),
            ExprKind::Attribute(attribute) => {
                let (object, item) = (self.held(&attribute.object), self.temporary());
                let (dst, name) = (Place::Temp(item), AttributeName::new(&attribute.name));
                self.emit(Instr::GetAttr { dst, object: object.kept(), name }, span);
                let right = self.operand(value);
                self.emit(Instr::InPlace { dst, op, left: Operand::Take(item), right }, span);
                self.emit(
                    Instr::SetAttr { value: Operand::Take(item), object, name: AttributeName::new(&attribute.name) },
                    span,
                );
            }
            _ => unreachable!("the parser checks targets"),
        }
    }

    fn update_item(&mut self, container: &Expr, index: &Expr, op: BinaryOp, value: &Expr, span: Span) {
        let (container, parts) = (self.held(container), index_parts(index));
        let operands: Vec<Operand> = parts.iter().map(|part| self.held(part)).collect();
        let subscript = |using: fn(Operand) -> Operand| match &index.kind {
            ExprKind::Tuple(items) if !has_star(items) => {
                Subscript::Tuple(operands.iter().copied().map(using).collect())
            }
            _ => Subscript::One(using(operands[0])),
        };
        let item = self.temporary();
        let dst = Place::Temp(item);
        let get = Instr::GetItem { dst, container: container.kept(), index: subscript(Operand::kept), update: None };
        let get = self.emit(get, span) as usize;
        let right = self.operand(value);
        let may_wait = !self.code.instrs[get..].iter().any(may_write_arrays);
        let operator = self.emit(Instr::InPlace { dst, op, left: Operand::Take(item), right }, span);
        self.emit(Instr::SetItem { value: Operand::Take(item), container, index: subscript(|last| last) }, span);
        if let Instr::GetItem { update, .. } = &mut self.code.instrs[get] {
            *update = Some(Update { operator, may_wait });
        }
    }

    pub(super) fn delete(&mut self, target: &Expr, span: Span) {
        self.scoped(|this| match &target.kind {
            ExprKind::Name(name) => {
                let place = this.variable(name, target.span);
                this.emit(Instr::Delete(place), target.span);
            }
            ExprKind::Index(container, index) => {
                let operands = this.operands([&**container, index]);
                this.emit(Instr::DeleteItem { container: operands[0], index: operands[1] }, span);
            }
            ExprKind::Tuple(targets) | ExprKind::List(targets) => {
                targets.iter().for_each(|inner| this.delete(inner, span))
            }
            ExprKind::Starred(inner) => this.delete(inner, span),
            ExprKind::Attribute(attribute) => {
                let object = this.operand(&attribute.object);
                this.emit(Instr::DeleteAttr { object, name: attribute.name.clone() }, span);
            }
            _ => unreachable!("the parser checks targets"),
        });
    }
}

/// The expressions that become a subscript's operands.
fn index_parts(index: &Expr) -> &[Expr] {
    match &index.kind {
        ExprKind::Tuple(items) if !has_star(items) => items,
        _ => std::slice::from_ref(index),
    }
}

/// In `a[i] += f()`, Python reads `a[i]` before it calls `f`.
fn may_write_arrays(instr: &Instr) -> bool {
    matches!(instr, Instr::Call { .. } | Instr::Next { .. } | Instr::Yield { .. } | Instr::YieldFrom { .. })
}
