//! Indexing, slicing and reshaping.
//!
//! Invariant: every offset that reaches memory has been checked, or proved, to lie within its array.

use frit_gpu::Kind;

use crate::formula::{Formula, Op, hull};
use crate::recipe::Compound;
use crate::specialise::symbols::{Int, Sym, Truth, View};
use crate::specialise::{Specialiser, Staged, unsupported};
use frit_interp::{CompareOp, ErrorKind, Value};

impl<'b> Specialiser<'_, 'b> {
    /// Checks an index that may count from the end, and gives the position from the start.
    pub fn wrapped(&mut self, index: &Int<'b>, extent: &Int<'b>, message: &str, values: &[Sym<'b>]) -> Staged<Int<'b>> {
        let (zero, is_negative) = (self.int(0), self.compare_ints(CompareOp::Lt, index, &self.int(0)));
        self.rules_out(&is_negative);
        let (low, high) = self.bounds(index);
        let position = if low >= 0 {
            index.clone()
        } else if high < 0 {
            self.exact(Op::Add, extent, index)
        } else {
            let ty = self.register_for(hull((low, high), self.bounds(extent)));
            let (x, n) = (index.val.to(ty), extent.val.to(ty));
            Int::new(x + (n & (x >> (ty.bits() - 1))), (low, high.max(self.bounds(extent).1)), index.formula.clone())
        };
        self.assume_below(&position, 1, extent);
        let is_before = self.compare_ints(CompareOp::Lt, &position, &zero);
        let is_after = self.compare_ints(CompareOp::Ge, &position, extent);
        let is_outside = match (is_before.constant(), is_after.constant()) {
            (Some(false), _) => is_after.clone(),
            (_, Some(false)) => is_before.clone(),
            _ => {
                let ty = self.register_for(hull(self.bounds(&position), self.bounds(extent)));
                Truth::new(position.val.to(ty).to(ty.unsigned()).ge(extent.val.to(ty.unsigned())))
            }
        };
        self.check(&is_outside, ErrorKind::IndexError, message, values)?;
        if is_outside.comparison.is_none() {
            [is_before, is_after].iter().for_each(|truth| self.state.facts.rely_on(&truth.negated()));
        }
        let may_wrap = low < 0 && high >= 0;
        Ok(if may_wrap { Int { formula: index.formula.with(Op::Mod, &extent.formula), ..position } } else { position })
    }

    /// Moves a bounds check to the host, where a limit that is known before the loop keeps `position + room <= extent`.
    fn assume_below(&mut self, position: &Int<'b>, room: i128, extent: &Int<'b>) {
        if !self.options.assumes || !extent.formula.is_invariant || self.state.facts.proves(position, room, extent) {
            return;
        }
        let constant = (position.constant().map(|_| position.clone())).into_iter().map(|limit| (limit, 0));
        let limits = self.integers.invariants.iter().flat_map(|limit| [1, 0, -1].map(|gap| (limit.clone(), gap)));
        for (limit, gap) in constant.chain(limits).filter(|(limit, gap)| self.state.facts.proves(position, *gap, limit))
        {
            let highest = limit.formula.with(Op::Sub, &Formula::constant(gap + 1 - room));
            let is_within = highest.with(Op::Compare(CompareOp::Lt), &extent.formula);
            if self.bound.evaluate(&is_within) == (1, 1) {
                self.assume(is_within, 1, true);
                return self.state.facts.order(position, room, extent);
            }
        }
    }

    /// `min(a, b)`. In a hot loop it is just `a` if the host can tell that this is never the greater.
    fn clamped_to(&mut self, a: &Int<'b>, b: &Int<'b>) -> Int<'b> {
        if !self.is_parallel() {
            let is_beyond = self.compare_ints(CompareOp::Gt, a, b);
            if self.rules_out(&is_beyond) {
                return a.clone();
            }
            self.assume_below(a, 0, b);
        }
        self.exact(Op::Min, a, b)
    }

    /// The first position, the step and the number of positions that a slice takes from an axis.
    pub fn slice_range(&mut self, parts: &[Sym<'b>], extent: &Int<'b>) -> Staged<(Int<'b>, Int<'b>, Int<'b>)> {
        let mut given = |part: usize| (!parts[part].is_none()).then(|| self.index_number(&parts[part])).transpose();
        let (start, stop, step) = (given(0)?, given(1)?, given(2)?);
        let (zero, step) = (self.int(0), step.unwrap_or_else(|| self.int(1)));
        let is_zero = self.compare_ints(CompareOp::Eq, &step, &zero);
        self.check(&is_zero, ErrorKind::ValueError, "slice step cannot be zero", &[])?;

        let is_backward = self.compare_ints(CompareOp::Lt, &step, &zero);
        let before = self.select_int(&is_backward, &self.int(-1), &zero);
        let end = self.exact(Op::Add, extent, &before);
        let mut place = |index: &Option<Int<'b>>, backward: &Int<'b>, forward: &Int<'b>| {
            let Some(index) = index else { return self.select_int(&is_backward, backward, forward) };
            let is_negative = self.compare_ints(CompareOp::Lt, index, &zero);
            if self.rules_out(&is_negative) || self.assume_never(&is_negative.formula) {
                return self.clamped_to(index, &end);
            }
            let from_start = self.exact(Op::Min, index, &end);
            let negative = self.exact(Op::Min, index, &zero);
            let from_end = self.exact(Op::Add, extent, &negative);
            let is_before = self.compare_ints(CompareOp::Lt, &from_end, &before);
            let from_end = if self.rules_out(&is_before) { from_end } else { self.exact(Op::Max, &from_end, &before) };
            self.select_int(&is_negative, &from_end, &from_start)
        };
        let (first, last) = (place(&start, &end, &before), place(&stop, &before, &end));
        let mut count = self.range_length(&first, &last, &step, true)?;
        if count.constant().is_none() && !count.is(extent) {
            self.state.facts.order(&count, 0, extent);
            count.bounds = self.bounds(&count);
            // What bounds the length matters, since it sizes scratch arrays: x[i : i + 3] has at most 3 elements.
            let width = start.zip(stop).filter(|_| step.constant() == Some(1)).and_then(|(start, stop)| {
                match start.root == stop.root {
                    true => Some(Formula::constant(stop.shift - start.shift)).filter(|_| stop.shift > start.shift),
                    false => stop.formula.beyond(&start.formula).filter(|width| width.is_invariant).cloned(),
                }
            });
            if !count.formula.is_invariant && (self.is_parallel() || !count.formula.is_exact() || width.is_some()) {
                let most = width.map_or(extent.formula.clone(), |width| {
                    width.with(Op::Max, &Formula::constant(0)).with(Op::Min, &extent.formula)
                });
                count.formula = match count.formula.is_short() {
                    true => Formula::within(Op::Min, &count.formula, &most, count.bounds),
                    false => Formula::constant(0).with(Op::Either, &most),
                };
            }
        }
        Ok((first, step, count))
    }

    /// Basic indexing. Also says whether the indices name one element, as opposed to a view.
    pub fn select(&mut self, view: &View<'b>, indices: &[Sym<'b>]) -> Staged<(View<'b>, bool)> {
        let is_ellipsis = |index: &&Sym<'b>| matches!(index, Sym::Known(Value::Ellipsis));
        let taken = indices.iter().filter(|index| !index.is_none() && !is_ellipsis(index)).count();
        let Some(spare) =
            view.extents.len().checked_sub(taken).filter(|_| indices.iter().filter(is_ellipsis).count() <= 1)
        else {
            let rank = view.extents.len();
            let message = format!("too many indices for array: array is {rank}-dimensional, but {taken} were indexed");
            return Err(self.fail(ErrorKind::IndexError, &message));
        };
        let (mut result, mut axis, mut original) = (View { is_derived: true, ..view.clone() }, 0, 0);
        for index in indices {
            match index {
                Sym::Number(number) if number.ty().dtype.is_integer() => {
                    let (index, extent) = (self.index_number(index)?, result.extents[axis].clone());
                    let position = match view.is_table {
                        true => self.wrapped(&index, &extent, "list index out of range", &[])?,
                        false => {
                            let message = format!("index {{}} is out of bounds for axis {original} with size {{}}");
                            self.wrapped(&index, &extent, &message, &[index.clone().into(), extent.clone().into()])?
                        }
                    };
                    result = self.pick(&result, axis, &position);
                    original += 1;
                }
                Sym::Number(number) if number.ty().kind() >= Kind::Float => {
                    return Err(self.fail(ErrorKind::IndexError, "an index must be an integer, not a float"));
                }
                _ if view.is_table => unsupported!(self, "a list can only be indexed by an integer"),
                Sym::Known(Value::Ellipsis) => (axis, original) = (axis + spare, original + spare),
                Sym::Known(Value::None) => {
                    self.insert_axis(&mut result, axis);
                    axis += 1;
                }
                Sym::Record(Compound::Slice, parts) => {
                    let (first, step, count) = self.slice_range(parts, &result.extents[axis].clone())?;
                    self.advance(&mut result, axis, &first);
                    result.strides[axis] = result.strides[axis] * step.val.to(self.offset_type());
                    result.extents[axis] = count;
                    if let Some((_, along)) =
                        result.placement.as_mut().and_then(|placement| placement.directions[axis].as_mut())
                    {
                        *along = along.with(Op::Mul, &step.formula);
                    }
                    (axis, original) = (axis + 1, original + 1);
                }
                _ => return Err(self.unexpected("indexing with", index)),
            }
        }
        let is_element = result.extents.is_empty() && !indices.iter().any(|index| is_ellipsis(&index));
        Ok((result, is_element))
    }

    pub fn insert_axis(&self, view: &mut View<'b>, axis: usize) {
        view.extents.insert(axis, self.int(1));
        view.strides.insert(axis, self.b.int(self.offset_type(), 0));
        view.placement.iter_mut().for_each(|placement| placement.directions.insert(axis, None));
    }

    fn advance(&mut self, view: &mut View<'b>, axis: usize, position: &Int<'b>) {
        if view.base.is_none() && !view.owners.is_empty() {
            self.unroll_for(position);
        }
        view.offset = view.offset + position.val.to(self.offset_type()) * view.strides[axis];
        if let Some(placement) = &mut view.placement
            && let Some((along, step)) = &placement.directions[axis]
        {
            placement.corner[*along] = placement.corner[*along].with(Op::Add, &position.formula.with(Op::Mul, step));
        }
    }

    /// Drops an axis, at a position that is within it.
    pub(super) fn pick(&mut self, view: &View<'b>, axis: usize, position: &Int<'b>) -> View<'b> {
        let mut result = view.clone();
        self.advance(&mut result, axis, position);
        result.extents.remove(axis);
        result.strides.remove(axis);
        result.placement.iter_mut().for_each(|placement| drop(placement.directions.remove(axis)));
        result
    }

    /// The view of one element, with broadcasting: the positions may be more, and go beyond an extent of 1.
    pub fn element_view(&mut self, view: &View<'b>, index: &[Int<'b>]) -> View<'b> {
        index[index.len() - view.extents.len()..].iter().fold(view.clone(), |view, position| {
            let position = match self.state.facts.proves(position, 1, &view.extents[0]) {
                true => position.clone(),
                false if view.extents[0].constant() == Some(1) => self.int(0),
                // A hot loop's extents are equal, unless one is known to be 1.
                false if !self.is_parallel() => {
                    let is_one = self.is_one(&view.extents[0]);
                    self.select_int(&is_one, &self.int(0), position)
                }
                false => {
                    let last = self.exact(Op::Sub, &view.extents[0], &self.int(1));
                    self.exact(Op::Min, position, &last)
                }
            };
            self.pick(&view, 0, &position)
        })
    }
}
