//! What each instruction does.
//!
//! Invariant: operands are read once each, in the evaluator's order.

use frit_interp::code::{Comparison, Instr, Item, Operand, Pc, Place, Subscript};
use frit_interp::{BinaryOp, ErrorKind, Value};

use super::flow::RETURN;
use crate::recipe::Compound;
use crate::specialise::symbols::{Frame, Sym};
use crate::specialise::{Specialiser, Staged, Stop, unsupported};

impl<'b> Specialiser<'_, 'b> {
    /// Gives the position to go on from.
    pub fn instruction(&mut self, pc: Pc) -> Staged<Pc> {
        let code = self.frame.code.clone();
        let mut mask = self.settle_selections(pc)?;
        self.memory.has_literal = matches!(code.instrs[pc as usize], Instr::Binary { right, .. } | Instr::InPlace { right, .. } if right.is_literal());
        let (dst, value) = match &code.instrs[pc as usize] {
            &Instr::Move { dst, value } => (dst, self.operand_at(pc, value)?),
            &Instr::Clear(place) => {
                self.clear(place);
                return Ok(pc + 1);
            }

            &Instr::Unary { dst, op, value } => {
                (dst, self.operand_at(pc, value).and_then(|value| self.unary(op, &value))?)
            }
            &Instr::Not { dst, value } => {
                (dst, self.operand_at(pc, value).and_then(|value| self.truth(&value))?.negated().into())
            }
            &Instr::Binary { dst, op, left, right } => {
                let [left, right] = self.operands_at(pc, [left, right])?;
                let result = self.maybe_masked(pc, op, &left, &right)?;
                self.note_operation(op, [&left, &right], &result);
                (dst, result)
            }
            &Instr::InPlace { dst, op, left, right } if mask.is_some() => {
                let [left, right] = self.operands_at(pc, [left, right])?;
                let result = self.binary(op, &left, &right)?;
                (dst, self.call_form("numpy._updated", &[left, result])?)
            }
            &Instr::InPlace { dst, op, left, right } => return self.in_place(pc, dst, op, [left, right]),
            &Instr::Compare { dst, op, left, right, is_tested } => {
                let [left, right] = self.operands_at(pc, [left, right])?;
                if let (Comparison::Rich(op), true) = (op, is_tested)
                    && let Some(next) = self.contest(pc, op, [&left, &right])?
                {
                    return Ok(next);
                }
                (dst, self.comparison(op, &left, &right)?)
            }

            Instr::Tuple { dst, items } => {
                (*dst, self.items_at(pc, items).and_then(|items| self.record(Compound::Tuple, items))?)
            }
            Instr::List { dst, items } => {
                (*dst, self.items_at(pc, items).and_then(|items| self.record(Compound::List, items))?)
            }
            Instr::Dict { dst, items } => (*dst, self.new_dict(pc, items)?),
            &Instr::Slice { dst, parts } => {
                (dst, self.operands_at(pc, parts).and_then(|parts| self.record(Compound::Slice, parts))?)
            }
            &Instr::Append { list, value } => {
                return self
                    .operand_at(pc, value)
                    .and_then(|item| self.append_to_temporary(list, item))
                    .map(|()| pc + 1);
            }
            Instr::Unpack { dsts, star, value } => {
                let items = self.operand_at(pc, *value).and_then(|value| self.unpacked(&value, dsts.len(), *star))?;
                return dsts.iter().zip(items).try_for_each(|(&dst, item)| self.write(dst, item)).map(|()| pc + 1);
            }
            &Instr::Format { dst, value, conversion, spec } => {
                let value = self.operand_at(pc, value)?;
                let spec = spec.map_or(Ok(Sym::text("")), |spec| self.operand_at(pc, spec))?;
                (dst, self.record(Compound::Field(conversion), [value, spec])?)
            }
            Instr::Concat { dst, parts } => {
                (*dst, self.all_at(pc, parts).and_then(|parts| self.record(Compound::Text, parts))?)
            }

            Instr::GetItem { dst, container, index, update } => {
                let (container, index) = self.subscript_at(pc, *container, index)?;
                let is_updated = update.is_some() && matches!(container, Sym::Array(_));
                match self.can_select(pc, &container, &index)? {
                    true => {
                        mask = Some(index);
                        (*dst, container)
                    }
                    false if is_updated => (*dst, Sym::Item(self.memory.writes)),
                    false => (*dst, self.get_item(&container, &index)?),
                }
            }
            Instr::SetItem { value, container, index } => {
                let value = self.operand_at(pc, *value)?;
                let (container, index) = self.subscript_at(pc, *container, index)?;
                if mask.is_some() || (matches!(value, Sym::Number(_)) && self.is_mask_of(&container, &index)?) {
                    return self.assign_where(&container, &index, &value).map(|()| pc + 1);
                }
                return self.set_item(&container, &index, &value).map(|()| pc + 1);
            }
            Instr::GetAttr { dst, object, name } => (*dst, self.attribute_at(pc, *object, &name.text)?),
            Instr::SetAttr { value, object, name } => {
                let [value, object] = self.operands_at(pc, [*value, *object])?;
                let assign = &mut |this: &mut Self, object: &Sym<'b>| {
                    this.set_attribute(object, &name.text, &value).map(|()| Sym::NONE)
                };
                return self.split(&object, assign).map(|_| pc + 1);
            }
            Instr::GetMethod { dst, object, name } => (Place::Temp(*dst), self.attribute_at(pc, *object, &name.text)?),

            Instr::Function { dst, code, defaults } => {
                (*dst, self.all_at(pc, defaults).and_then(|own| self.closure(code, own))?)
            }
            Instr::Call { dst, call } => (*dst, self.call_at(pc, call)?),
            &Instr::Return(value) if self.is_in_kernels_own_frame() => {
                return self.operand_at(pc, value).and_then(|value| self.end_thread(pc, &value));
            }
            &Instr::Return(value) => return self.operand_at(pc, value).and_then(|value| self.go(RETURN, value)),
            &Instr::Yield { dst, value } => {
                let item = self.operand_at(pc, value)?;
                if self.frame.id == Frame::ROOT { self.yield_outside(&item) } else { self.give(item) }?;
                let Some(dst) = dst else { return Ok(pc + 1) };
                (dst, Sym::NONE)
            }
            Instr::Raise(_) | Instr::FailAssertion(_) if !self.is_parallel() => return Err(self.exit_to_interpreter()),
            &Instr::Raise(exception) => {
                return self.operand_at(pc, exception).and_then(|exception| Err(self.raise(&exception)));
            }
            &Instr::FailAssertion(message) => {
                let message = message.map_or(Ok(Sym::text("")), |message| self.operand_at(pc, message))?;
                return Err(self.fail_with(ErrorKind::AssertionError, &Sym::record(Compound::Text, [message])));
            }

            &Instr::Jump(target) => return self.go(target, Sym::NONE),
            &Instr::Branch { test, when, target } => {
                let truth = self.operand_at(pc, test).and_then(|test| self.truth(&test))?;
                let truth = self.decided_on_host(truth);
                return self.go_if(&if when { truth } else { truth.negated() }, target).map(|()| pc + 1);
            }
            &Instr::Iterate { dst, iterable } => {
                let items = self.operand_at(pc, iterable).and_then(|items| self.iterable(&items))?;
                (Place::Temp(dst), self.stored(items)?)
            }
            &Instr::Enter(id) => return self.inner_loop(id),
            Instr::Next { .. } | Instr::Repeat { .. } => unreachable!("a loop is specialised from its `Enter`"),

            Instr::Insert { .. } => unsupported!(self, "a dict comprehension has no compiled form"),
            Instr::Delete(_) | Instr::DeleteItem { .. } | Instr::DeleteAttr { .. } => {
                unsupported!(self, "'del' has no compiled form")
            }
            Instr::Import { .. } | Instr::ImportAll(_) => unsupported!(self, "'import' has no compiled form"),
            Instr::Set { .. } => unsupported!(self, "a set has no compiled form"),
            Instr::YieldFrom { .. } => unsupported!(self, "'yield from' has no compiled form"),
            Instr::RaiseFrom { .. } | Instr::RaiseAgain => unsupported!(self, "this form of 'raise' is not compiled"),
            Instr::Guard
            | Instr::Settle
            | Instr::Matches { .. }
            | Instr::Exception { .. }
            | Instr::Rethrow(_)
            | Instr::EnterContext { .. }
            | Instr::ExitContext { .. } => {
                unsupported!(self, "'try' and 'with' have no compiled form")
            }
            Instr::Command { .. } => unsupported!(self, "a command has no compiled form"),
        };
        mask.into_iter().for_each(|mask| self.note_selection(pc, mask));
        self.write(dst, value).map(|()| pc + 1)
    }

    pub(super) fn operands_at<const N: usize>(&mut self, pc: Pc, operands: [Operand; N]) -> Staged<[Sym<'b>; N]> {
        let mut read = self.all_at(pc, &operands)?.into_iter();
        Ok(std::array::from_fn(|_| read.next().unwrap_or(Sym::Unbound)))
    }

    pub(super) fn all_at(&mut self, pc: Pc, operands: &[Operand]) -> Staged<Vec<Sym<'b>>> {
        operands.iter().map(|&operand| self.operand_at(pc, operand)).collect()
    }

    /// Spreads those that are starred.
    pub(super) fn items_at(&mut self, pc: Pc, items: &[Item]) -> Staged<Vec<Sym<'b>>> {
        let mut all = Vec::new();
        for item in items {
            match self.operand_at(pc, item.value)? {
                several if item.is_starred => all.extend(self.fixed_items(&several)?),
                one => all.push(one),
            }
        }
        Ok(all)
    }

    fn subscript_at(&mut self, pc: Pc, container: Operand, index: &Subscript) -> Staged<(Sym<'b>, Sym<'b>)> {
        let (container, mut indices) = (self.operand_at(pc, container)?, self.all_at(pc, index.operands())?);
        Ok((
            container,
            if let Subscript::One(_) = index { indices.remove(0) } else { self.record(Compound::Tuple, indices)? },
        ))
    }

    fn attribute_at(&mut self, pc: Pc, object: Operand, name: &std::rc::Rc<str>) -> Staged<Sym<'b>> {
        let object = self.operand_at(pc, object)?;
        self.split(&object, &mut |this, object| this.attribute(object, name))
    }

    /// A record of these items, with no lazy array among them.
    pub fn record(&mut self, form: Compound, items: impl IntoIterator<Item = Sym<'b>>) -> Staged<Sym<'b>> {
        let items = items.into_iter().map(|item| self.stored(item)).collect::<Staged<_>>()?;
        self.bounded(Sym::Record(form, items))
    }

    pub fn bounded(&self, sym: Sym<'b>) -> Staged<Sym<'b>> {
        if !sym.fits(&mut { Sym::MOST_PARTS }) {
            unsupported!(self, "a tuple or a list holds more than {} values", Sym::MOST_PARTS);
        }
        Ok(sym)
    }

    fn in_place(&mut self, pc: Pc, dst: Place, op: BinaryOp, operands: [Operand; 2]) -> Staged<Pc> {
        let ([left, right], code) = (self.operands_at(pc, operands)?, self.frame.code.clone());
        if let (&Sym::Item(writes), Instr::SetItem { container, index, .. }) = (&left, &code.instrs[pc as usize + 1]) {
            let (container, index) = self.subscript_at(pc + 1, *container, index)?;
            // Python reads the element before the right side runs.
            if self.is_written_here_since(&container, writes) {
                unsupported!(self, "the right side of an update writes to the same array");
            }
            let right = self.unboxed(&right)?;
            return self.update_item(&container, &index, op, &right).map(|()| pc + 2);
        }
        let update = &mut |this: &mut Self, current: &Sym<'b>| match current {
            Sym::Lazy(lazy) => Err(this.need_stored(lazy)),
            Sym::Array(view) if view.is_table => unsupported!(this, "changing a list's length has no compiled form"),
            Sym::Array(view) => this.update_view(view, this.func_of(op)?, &right).map(|()| current.clone()),
            Sym::Record(Compound::List, _) if op == BinaryOp::Add => this.extend_list(current, &right),
            Sym::Record(Compound::List, _) => unsupported!(this, "'{}=' on a list has no compiled form", op.symbol()),
            _ if let Some(result) = this.answer(current, op.special_methods()[2], &right)? => Ok(result),
            _ if this
                .class_of(current)
                .is_some_and(|class| class.wrapped().is_some_and(|base| &*base.name == "list")) =>
            {
                Err(this.unexpected("updating", current))
            }
            _ => this.binary(op, current, &right),
        };
        let result = if left.numbers().is_some() { update(self, &left) } else { self.split(&left, update) }?;
        // An array that is only ever updated in place is not one of the loop's own variables.
        let stays = operands[0] == Operand::Read(dst) || self.assignable_cell(dst).is_none();
        if !(matches!(left, Sym::Array(_)) && stays) {
            self.write(dst, result)?;
        }
        Ok(pc + 1)
    }

    fn unpacked(&mut self, value: &Sym<'b>, count: usize, star: Option<u32>) -> Staged<Vec<Sym<'b>>> {
        if let Some(star) = star.map(|star| star as usize) {
            let mut items = self.fixed_items(value)?;
            let Some(spare) = (items.len() + 1).checked_sub(count) else {
                return Err(self.fail(ErrorKind::ValueError, "not enough values to unpack"));
            };
            let rest = Sym::record(Compound::List, items.drain(star..star + spare));
            items.insert(star, rest);
            return Ok(items);
        }
        let items = self.split(value, &mut |this, value| {
            let value = &this.iterable(value)?;
            let value = match value {
                Sym::Known(Value::None) | Sym::Number(_) => {
                    return Err(this.fail(ErrorKind::TypeError, &format!("cannot unpack {}", value.description())));
                }
                Sym::Generator(_) => Sym::tuple(this.fixed_items(value)?),
                _ => this.spend(value).and_then(|()| this.stored(value.clone()))?,
            };
            let (length, wanted) = (this.length(&value)?, this.int(count as i128));
            let is_wrong = this.compare_ints(frit_interp::CompareOp::Ne, &length, &wanted);
            let message = "expected {} values to unpack, but got {}";
            this.check(&is_wrong, ErrorKind::ValueError, message, &[wanted.into(), length.into()])?;
            let items = (0..count).map(|i| this.nth(&value, &this.int(i as i128)));
            Ok(Sym::Record(Compound::Tuple, items.collect::<Staged<_>>()?))
        })?;
        items.items().map(|items| items.to_vec()).ok_or(Stop::Unreachable)
    }

    fn raise(&mut self, exception: &Sym<'b>) -> Stop {
        let class = if let Sym::Record(Compound::Exception, parts) = exception { &parts[0] } else { exception };
        match class {
            Sym::Known(Value::Class(class)) if class.is_exception() => self.fail_with(ErrorKind::Exception, exception),
            _ => self.unexpected("raising", exception),
        }
    }
}
