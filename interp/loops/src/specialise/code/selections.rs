//! `a[mask] = f(a[mask], b[mask])` in a hot loop, as one pass with no compaction.
//!
//! A temporary that stands for `b[mask]` holds the whole of `b`, for as long as it meets only numbers and selections by
//! the same mask. Invariant: any other instruction is given the selected elements, gathered just before it.

use frit_gpu::{DType, Func};
use frit_interp::arrays::Ufunc;
use frit_interp::code::{Comparison, Instr, Operand, Pc, Place, Subscript};
use frit_interp::{BinaryOp, CompareOp};

use crate::specialise::symbols::{Cell, Sym};
use crate::specialise::{Specialiser, Staged, unsupported};

/// A temporary that holds more than the selected elements.
pub struct Selection<'b> {
    cell: Cell,
    /// The instruction that will take it.
    user: Pc,
    mask: Sym<'b>,
    /// The count of writes before it was made.
    writes: u32,
}

impl<'b> Specialiser<'_, 'b> {
    /// Comes before each instruction. Gives the mask that it works under, if its operands may stay whole.
    pub(super) fn settle_selections(&mut self, pc: Pc) -> Staged<Option<Sym<'b>>> {
        if self.memory.selections.is_empty() {
            return Ok(None);
        }
        let (frame, result) = (self.frame.id, self.selection_made_at(pc));
        let is_taken = |own: &mut Selection<'b>| own.user == pc && matches!(own.cell, Cell::Temp(id, _) if id == frame);
        let taken: Vec<_> = self.memory.selections.extract_if(.., is_taken).collect();
        // A statement that could not be finished may have left one behind.
        self.memory.selections.retain(|own| Some((own.cell, own.user)) != result);
        let Some(first) = taken.first() else { return Ok(None) };
        let whole: Vec<_> = taken.iter().filter_map(|own| self.state.variables.get(&own.cell).cloned()).collect();
        if taken.iter().zip(&whole).any(|(own, values)| {
            self.is_written_since(values, own.writes) || self.is_written_since(&own.mask, own.writes)
        }) {
            unsupported!(self, "an array is written while some of its elements are selected");
        }
        if taken.iter().all(|own| is_same(&own.mask, &first.mask)) && self.is_elementwise(pc, &taken)? {
            return Ok(Some(first.mask.clone()));
        }
        for (own, values) in taken.into_iter().zip(whole) {
            let gathered = self.call_form("numpy._gather", &[Sym::clone(&values), own.mask])?;
            self.set_cell(own.cell, gathered);
        }
        Ok(None)
    }

    /// Where the result of this instruction goes, if a selection can wait there.
    fn selection_made_at(&self, pc: Pc) -> Option<(Cell, Pc)> {
        let (user, _) = self.user_of(pc)?;
        Some((Cell::of(self.frame.id, self.frame.code.instrs[pc as usize].writes()[0]), user))
    }

    pub(super) fn note_selection(&mut self, pc: Pc, mask: Sym<'b>) {
        let Some((cell, user)) = self.selection_made_at(pc) else { unreachable!("only a temporary is left whole") };
        self.memory.selections.push(Selection { cell, user, mask, writes: self.memory.writes });
    }

    /// Whether the result of `array[index]` at `pc` may be the whole array.
    pub(super) fn can_select(&mut self, pc: Pc, array: &Sym<'b>, index: &Sym<'b>) -> Staged<bool> {
        Ok(self.selection_made_at(pc).is_some() && self.is_mask_of(array, index)?)
    }

    /// Whether `index` has a boolean for each element. A parallel loop must not touch the elements that are left out.
    pub(super) fn is_mask_of(&mut self, array: &Sym<'b>, index: &Sym<'b>) -> Staged<bool> {
        let is_mask = index.is_array() && index.element_type().is_some_and(|element| element.dtype == DType::Bool);
        let rank = index.extents().len();
        if self.is_parallel() || !(is_mask && array.is_array() && rank > 0 && rank == array.extents().len()) {
            return Ok(false);
        }
        for (a, b) in array.extents().iter().zip(index.extents()) {
            let differs = self.compare_ints(CompareOp::Ne, a, b);
            self.interpret_if(differs.val)?;
        }
        Ok(true)
    }

    /// `array[mask] = value[mask]`, where the value may also be a number.
    pub(super) fn assign_where(&mut self, array: &Sym<'b>, mask: &Sym<'b>, value: &Sym<'b>) -> Staged<()> {
        let view = match array {
            Sym::Array(view) => view,
            Sym::Lazy(lazy) => return Err(self.need_stored(lazy)),
            _ => return Err(self.unexpected("assigning to an item of", array)),
        };
        let value = match value {
            Sym::Number(number) => self.as_element(number, view.element.dtype)?.into(),
            _ => self.lazy(view.element.dtype, value.extents().to_vec(), None, vec![value.clone()])?,
        };
        let merged = self.ufunc(Func::Where, &[mask.clone(), value, array.clone()])?;
        self.assign_view(view, &merged)
    }

    fn is_elementwise(&mut self, pc: Pc, taken: &[Selection<'b>]) -> Staged<bool> {
        let code = self.frame.code.clone();
        let operands = match &code.instrs[pc as usize] {
            &Instr::SetItem { value, container, index: Subscript::One(index) } => {
                let (array, index) = (self.peek(pc, container)?, self.peek(pc, index)?);
                let is_fit = taken.len() == 1 && self.is_among(value, taken);
                return Ok(is_fit && is_same(&index, &taken[0].mask) && self.is_mask_of(&array, &index)?);
            }
            _ if self.selection_made_at(pc).is_none() => return Ok(false),
            &Instr::Unary { value, .. } => vec![value],
            &Instr::Binary { op, left, right, .. } if op != BinaryOp::MatMul => vec![left, right],
            &Instr::InPlace { op, left, right, .. } if op != BinaryOp::MatMul && self.is_among(left, taken) => {
                vec![left, right]
            }
            &Instr::Compare { op: Comparison::Rich(_), left, right, is_tested: false, .. } => vec![left, right],
            Instr::Call { call, .. }
                if call.keywords.is_empty()
                    && let Sym::Known(callee) = self.peek(pc, call.callee)?
                    && let Some(Ufunc(func)) = callee.downcast::<Ufunc>()
                    && func.arity() == call.positional.len()
                    && call.positional.iter().all(|item| !item.is_starred) =>
            {
                call.positional.iter().map(|item| item.value).collect()
            }
            _ => return Ok(false),
        };
        for operand in operands {
            if !self.is_among(operand, taken) && !matches!(self.peek(pc, operand)?, Sym::Number(_)) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn is_among(&self, operand: Operand, taken: &[Selection<'b>]) -> bool {
        matches!(operand, Operand::Take(register) if taken.iter().any(|own| own.cell == Cell::Temp(self.frame.id, register)))
    }

    fn peek(&mut self, pc: Pc, operand: Operand) -> Staged<Sym<'b>> {
        self.operand_at(
            pc,
            if let Operand::Take(register) = operand { Operand::Read(Place::Temp(register)) } else { operand },
        )
    }
}

/// Whether two arrays have the same elements, if nothing is written between reading them.
fn is_same<'b>(a: &Sym<'b>, b: &Sym<'b>) -> bool {
    match (a, b) {
        (Sym::Array(a), Sym::Array(b)) => a.owners == b.owners && a.element == b.element && a.layout() == b.layout(),
        (Sym::Lazy(a), Sym::Lazy(b)) => {
            (a.dtype, a.func, a.has_literal) == (b.dtype, b.func, b.has_literal)
                && a.extents.len() == b.extents.len()
                && a.extents.iter().zip(&b.extents).all(|(a, b)| a.is(b))
                && a.operands.iter().zip(&b.operands).all(|(a, b)| is_same(a, b))
        }
        _ => a.is_same_number(b),
    }
}
