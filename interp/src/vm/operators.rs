//! Runs operators and tests on anything but plain numbers.
//! Invariant: the array work of an instruction is blamed on its span.

use super::frame::Register;
use super::operands::Cursor;
use crate::code::{Comparison, Instr, Operand, Pc, Place};
use crate::number;
use crate::value::Moving;
use crate::{BinaryOp, CompareOp, Interpreter, Key, Result, Value, arrays, simple_order};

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
        if op == BinaryOp::Add && self.add_texts(at, dst, left, right)? {
            return Ok(());
        }
        self.blame(at.span());
        if let Some((a, b)) = self.peek_both(at, left, right)
            && let Some(result) = self.binary_at_hand(op, [(a, left.is_literal()), (b, right.is_literal())])
        {
            let result = Moving::of(result)?;
            self.spend(left);
            self.spend(right);
            self.put(dst, result);
            return Ok(());
        }
        let (a, b) = (self.side(at, left)?, self.side(at, right)?);
        let result = match self.binary_at_hand(op, [(&a.value, a.is_literal), (&b.value, b.is_literal)]) {
            Some(result) => Moving::of(result),
            None => Moving::of(self.binary(op, a, b)),
        };
        result.map(|result| self.put(dst, result))
    }

    /// Adds two strings, in place where the left one is about to be replaced by the sum. Says whether it did.
    #[inline(always)]
    fn add_texts(&mut self, at: Cursor<'_>, dst: Place, left: Operand, right: Operand) -> Result<bool> {
        let Some(Value::Str(more)) = self.peek(at, right) else { return Ok(false) };
        let more = more.clone();
        if left.place() == Some(dst) && self.append_text(dst, &more).transpose()?.is_some() {
            self.spend(right);
            return Ok(true);
        }
        let Some(Value::Str(first)) = self.peek(at, left) else { return Ok(false) };
        let sum = first.followed_by(&more)?;
        self.spend(left);
        self.spend(right);
        self.write(dst, sum.into());
        Ok(true)
    }

    /// An operator on numbers and arrays, which runs no code. Each value comes with whether it is a literal.
    #[inline(always)]
    fn binary_at_hand(&self, op: BinaryOp, sides: [(&Value, bool); 2]) -> Option<Result<Value>> {
        let [(a, _), (b, _)] = sides;
        let is_number = |side: &Value| matches!(side, Value::Int(_) | Value::BigInt(_) | Value::Float(_));
        if is_number(a) && is_number(b) {
            return number::quick(op, a, b).map(Ok).or_else(|| number::binary(op, a, b));
        }
        if let Some(result) = arrays::on_host_scalars(op, a, b) {
            return Some(Ok(result.into()));
        }
        // Errors of `^` get advice on the long way round.
        arrays::on_arrays(self, arrays::binary_func(op).filter(|_| op != BinaryOp::BitXor)?, sides)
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
        if op == BinaryOp::Add && self.add_texts(at, dst, left, right)? {
            return Ok(at.pc + 1);
        }
        let (current, right) = (self.value(at, left)?, self.side(at, right)?);
        if let Value::List(_) | Value::Dict(_) | Value::Object(_) = current.plain() {
            self.before_change()?;
        }
        let sides = [(&current, false), (&right.value, right.is_literal)];
        let updated = match (!matches!(current, Value::Array(_))).then(|| self.binary_at_hand(op, sides)).flatten() {
            Some(result) => Moving::of(result)?,
            None => Moving::of(self.in_place(op, current, right))?,
        };
        self.put(dst, updated);
        Ok(at.pc + 1)
    }

    /// Gives the answer if that is a `bool`, and writes any other.
    #[inline(never)]
    pub(super) fn run_comparison(
        &mut self,
        at: Cursor<'_>,
        dst: Place,
        op: Comparison,
        [left, right]: [Operand; 2],
        is_tested: bool,
    ) -> Result<Option<bool>> {
        if let Some(holds) = self.peek_both(at, left, right).and_then(|(a, b)| comparison_at_hand(op, a, b)) {
            self.spend(left);
            self.spend(right);
            return Ok(Some(holds));
        }
        self.compare_others(at, dst, op, [left, right], is_tested)
    }

    #[inline(never)]
    fn compare_others(
        &mut self,
        at: Cursor<'_>,
        dst: Place,
        op: Comparison,
        [left, right]: [Operand; 2],
        is_tested: bool,
    ) -> Result<Option<bool>> {
        let (mut left, mut right) = (self.side(at, left)?, self.side(at, right)?);
        self.blame(at.span());
        // When the host needs the answer, fetching a lazy scalar beats a kernel that compares it.
        if is_tested
            && [&left, &right].iter().any(|side| matches!(side.value, Value::LazyScalar(_)))
            && matches!(op, Comparison::Rich(_))
        {
            arrays::fetch_scalars(self, [&mut left.value, &mut right.value])?;
        }
        Ok(match self.apply_comparison(op, left, right)? {
            Value::Bool(holds) => Some(holds),
            other => {
                self.write(dst, other);
                None
            }
        })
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
    #[inline(always)]
    pub(super) fn test(&mut self, at: Cursor<'_>, operand: Operand) -> Result<bool> {
        match self.peek(at, operand) {
            Some(&Value::Bool(flag)) => Ok(flag),
            Some(&Value::Int(int)) => Ok(int != 0),
            Some(Value::None) => Ok(false),
            _ => self.test_other(at, operand),
        }
    }

    #[inline(never)]
    fn test_other(&mut self, at: Cursor<'_>, operand: Operand) -> Result<bool> {
        if let Some(count) = self.peek(at, operand).and_then(Value::item_count) {
            self.spend(operand);
            return Ok(count != 0);
        }
        let value = self.value(at, operand)?;
        self.blame(at.span());
        self.truth(&value)
    }
}

/// A comparison that runs no code and cannot fail.
#[inline(always)]
fn comparison_at_hand(comparison: Comparison, left: &Value, right: &Value) -> Option<bool> {
    match (comparison, left, right) {
        (Comparison::Is | Comparison::IsNot, _, Value::None) => Some(left.is_none() == (comparison == Comparison::Is)),
        (Comparison::Is, ..) => Some(left.is(right)),
        (Comparison::IsNot, ..) => Some(!left.is(right)),
        (Comparison::Rich(op @ (CompareOp::Eq | CompareOp::Ne)), Value::Str(a), Value::Str(b)) => {
            Some((a == b) == (op == CompareOp::Eq))
        }
        (Comparison::Rich(op @ (CompareOp::Eq | CompareOp::Ne)), Value::DType(a), Value::DType(b)) => {
            Some((a == b) == (op == CompareOp::Eq))
        }
        (Comparison::Rich(op), Value::Str(_) | Value::Tuple(_), _) => {
            Some(op.accepts(Some(simple_order(left, right)?)))
        }
        (Comparison::Rich(op), ..) => Some(op.accepts(number::order(left, right)?)),
        (Comparison::In | Comparison::NotIn, Value::Str(part), Value::Str(text)) => {
            Some(text.has(part) == (comparison == Comparison::In))
        }
        (Comparison::In | Comparison::NotIn, &Value::Int(key), Value::Dict(dict)) if !dict.has_opaque_keys() => {
            Some(dict.get(&Key::Int(key)).is_some() == (comparison == Comparison::In))
        }
        (Comparison::In | Comparison::NotIn, Value::Str(key), Value::Dict(dict)) if !dict.has_opaque_keys() => {
            Some(dict.get_text(key).map(Moving::into_value).is_some() == (comparison == Comparison::In))
        }
        (Comparison::In | Comparison::NotIn, ..) => None,
    }
}
