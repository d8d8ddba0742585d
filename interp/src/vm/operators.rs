//! Runs operators, tests and indexing on anything but plain numbers.
//! Invariant: the array work of an instruction is blamed on its span.

use smallvec::SmallVec;

use super::frame::Register;
use super::operands::Cursor;
use crate::code::{Comparison, Instr, Operand, Pc, Place, Subscript, Update};
use crate::number;
use crate::{BinaryOp, Interpreter, Result, Value, arrays};

impl Interpreter {
    #[inline(never)]
    pub(super) fn run_binary(
        &mut self,
        at: Cursor<'_>,
        dst: Place,
        op: BinaryOp,
        left: Operand,
        right: Operand,
    ) -> Result<()> {
        let (a, b) = (self.side(at, left)?, self.side(at, right)?);
        let result = number::quick(op, &a.value, &b.value).map_or_else(|| self.apply_binary(at, op, a, b), Ok)?;
        self.write(dst, result);
        Ok(())
    }

    #[inline]
    fn apply_binary(&mut self, at: Cursor<'_>, op: BinaryOp, a: crate::Operand, b: crate::Operand) -> Result<Value> {
        self.blame(at.span());
        // Errors of `^` get advice on the long way round.
        if let Some(func) = arrays::binary_func(op).filter(|_| op != BinaryOp::BitXor)
            && let Some(result) = arrays::on_arrays(self, func, [(&a.value, a.is_literal), (&b.value, b.is_literal)])
        {
            return result;
        }
        self.binary(op, a, b)
    }

    /// Gives the position to go on from. An empty left side is an array's item that `run_get_item` left for now.
    #[inline(never)]
    pub(super) fn run_in_place(
        &mut self,
        at: Cursor<'_>,
        dst: Place,
        op: BinaryOp,
        left: Operand,
        right: Operand,
    ) -> Result<Pc> {
        self.blame(at.span());
        if let Operand::Take(item) = left
            && let Register::Empty = self.register(item)
            && let Instr::SetItem { container, ref index, .. } = at.code.instrs[at.pc as usize + 1]
        {
            let (array, indices) = (self.value(at, container)?, self.array_index(at, index)?);
            let right = self.side(at, right)?;
            return arrays::update_item(self, &array, &indices, op, right).map(|()| at.pc + 2);
        }
        let (current, right) = (self.value(at, left)?, self.side(at, right)?);
        if let Value::List(_) | Value::Dict(_) | Value::Object(_) = current.plain() {
            self.before_change()?;
        }
        let updated =
            number::quick(op, &current, &right.value).map_or_else(|| self.in_place(op, current, right), Ok)?;
        self.write(dst, updated);
        Ok(at.pc + 1)
    }

    #[inline(never)]
    pub(super) fn run_comparison(
        &mut self,
        at: Cursor<'_>,
        dst: Place,
        op: Comparison,
        [left, right]: [Operand; 2],
        is_tested: bool,
    ) -> Result<()> {
        let (mut left, mut right) = (self.side(at, left)?, self.side(at, right)?);
        self.blame(at.span());
        // When the host needs the answer, fetching a lazy scalar beats a kernel that compares it.
        if is_tested
            && [&left, &right].iter().any(|side| matches!(side.value, Value::LazyScalar(_)))
            && matches!(op, Comparison::Rich(_))
        {
            arrays::fetch_scalars(self, [&mut left.value, &mut right.value])?;
        }
        let result = self.apply_comparison(op, left, right)?;
        self.write(dst, result);
        Ok(())
    }

    #[inline]
    pub fn apply_comparison(
        &mut self,
        comparison: Comparison,
        left: crate::Operand,
        right: crate::Operand,
    ) -> Result<Value> {
        Ok(Value::Bool(match comparison {
            Comparison::Rich(op) => match number::order(&left.value, &right.value) {
                Some(order) => op.accepts(order),
                None => return self.compare(op, left, right),
            },
            Comparison::Is => left.value.is(&right.value),
            Comparison::IsNot => !left.value.is(&right.value),
            Comparison::In => self.contains(&right.value, &left.value)?,
            Comparison::NotIn => !self.contains(&right.value, &left.value)?,
        }))
    }

    /// The truth of an operand.
    #[inline]
    pub(super) fn test(&mut self, at: Cursor<'_>, operand: Operand) -> Result<bool> {
        if let Some(&Value::Bool(flag)) = self.peek(at, operand) {
            return Ok(flag);
        }
        let value = self.value(at, operand)?;
        self.blame(at.span());
        self.truth(&value)
    }

    /// Gives the position to go on from.
    #[inline(never)]
    pub(super) fn run_get_item(
        &mut self,
        at: Cursor<'_>,
        dst: Place,
        container: Operand,
        index: &Subscript,
        update: Option<Update>,
    ) -> Result<Pc> {
        let container = self.value(at, container)?;
        self.blame(at.span());
        let item = if !container.is_numpy() {
            let index = self.index(at, index)?;
            self.get_item(&container, &index)?
        } else if let Some(selection) = self.selection_by(at, &container, index) {
            drop(container);
            return self.run_selecting(at.pc, dst, selection);
        } else if update.is_some_and(|update| update.may_wait) && !self.has_user_class {
            self.clear(dst);
            return Ok(at.pc + 1);
        } else {
            let indices = self.array_index(at, index)?;
            arrays::get_item(self, &container, &indices)?
        };
        self.write(dst, item);
        Ok(at.pc + 1)
    }

    #[inline(never)]
    pub(super) fn run_set_item(
        &mut self,
        at: Cursor<'_>,
        value: Operand,
        container: Operand,
        index: &Subscript,
    ) -> Result<()> {
        let (value, container) = (self.side(at, value)?, self.value(at, container)?);
        self.blame(at.span());
        if container.is_numpy() {
            let indices = self.array_index(at, index)?;
            return arrays::set_item(self, &container, &indices, value);
        }
        let index = self.index(at, index)?;
        match self.is_provisional() {
            true => self.change_item(&container, &index, value),
            false => self.set_item(&container, &index, value),
        }
    }

    #[inline]
    fn index(&mut self, at: Cursor<'_>, index: &Subscript) -> Result<Value> {
        match index {
            &Subscript::One(only) => self.value(at, only),
            Subscript::Tuple(_) => self.array_index(at, index).map(Value::tuple),
        }
    }

    /// The items of `i, j` in `array[i, j]`, with no tuple made for them.
    #[inline]
    fn array_index(&mut self, at: Cursor<'_>, index: &Subscript) -> Result<SmallVec<[Value; 4]>> {
        let mut indices = SmallVec::new();
        for &operand in index.operands() {
            let item = self.value(at, operand)?;
            match (item.plain(), index) {
                (Value::Tuple(items), Subscript::One(_)) => indices.extend(items.iter().cloned()),
                _ => indices.push(item),
            }
        }
        Ok(indices)
    }
}
