//! Writes through index arrays: assignment, `ufunc.at` and `bincount`.
//!
//! Invariant: updates of one place take effect as if in order, except that those of an associative function may be
//! grouped, in a way that timing has no part in.

mod bins;
mod buckets;
mod kernels;
mod marks;
mod slabs;
mod table;

use bins::Bins;
use buckets::Buckets;
use kernels::{Method, Scatter, Update};

use super::compose::{literal, with_trailing_axes};
use super::feed::{CHUNK_UNIT, CPU_CHUNK};
use super::fold::Fold;
use super::index::{Access, Index, Selection, select};
use crate::array::{Array, DType, Kind, Operand, OperandType, Slice, shape_text};
use crate::derive::Rule;
use crate::element::{Argument, Func, NEGATIVE_POWER, Reduction, Signature};
use crate::error::{Error, ErrorKind, Result, bail};
use crate::runtime::Runtime;

/// One GPU thread makes this many updates in about the time that a second launch takes.
const FEW_UPDATES: usize = 24;

/// A table of claims, one for each place, is cheaper than a sort if it has this many for each update, or this few.
const CLAIMS_PER_UPDATE: usize = 16;
const FEW_CLAIMS: usize = 1 << 22;

impl Runtime {
    /// `target[indices] = value`. Of repeated indices the last wins. With a bad index, nothing is written.
    pub fn assign_index(&self, target: &Array, indices: &[Index], value: Operand<'_>) -> Result<()> {
        let selection = select(target, indices)?;
        if selection.pickers.is_empty() {
            return self.assign(&selection.view, value);
        }
        let value = self.as_dtype(&self.as_array(value, target.dtype())?, target.dtype())?;
        if let Some(picker) = selection.lone_mask() {
            let trailing = selection.view.rank() - picker.view_axis - picker.array.rank();
            if value.rank() <= trailing && (value.rank() == 0 || selection.leading == picker.view_axis) {
                let (view, mask) = (&selection.view, with_trailing_axes(&picker.array, trailing));
                let value = fitted(&value, &view.shape()[view.rank() - trailing..])?;
                return self.assign(view, (&self.choose(&mask, &value, view)?).into());
            }
        }
        self.update_selection(&selection, Update::Assign, &value, None)
    }

    /// `target[i[mask], j[mask]] = value[mask]` with nothing packed, for one index array of the mask's shape on each
    /// axis. False, with nothing done, where packing is the better way: it leaves the CPU less to do, and a sort too.
    pub fn assign_selected(&self, target: &Array, indices: &[Array], value: Operand<'_>, mask: &Array) -> Result<bool> {
        let may_claim = places_in(target) <= most_claims(mask.size());
        if !self.has_warps()? || self.is_tracing() || target.size() == 0 || !(may_claim || value.shape().is_empty()) {
            return Ok(false);
        }
        // An index that is left out must pass its check.
        let harmless = |index: &Array| self.choose(mask, index, literal(0)).map(Index::Array);
        let selection = select(target, &indices.iter().map(harmless).collect::<Result<Vec<_>>>()?)?;
        let value = self.as_dtype(&self.as_array(value, target.dtype())?, target.dtype())?;
        self.update_selection(&selection, Update::Assign, &value, Some(mask)).map(|()| true)
    }

    /// `func.at(target, indices, value)`: each repeat of an index counts.
    pub fn apply_at(&self, func: Func, target: &Array, indices: &[Index], value: Option<Operand<'_>>) -> Result<()> {
        let types = [OperandType::Strong(target.dtype())].into_iter().chain(value.map(|value| value.operand_type()));
        let signature = func.resolve(&types.collect::<Vec<_>>())?;
        let selection = select(target, indices)?;
        if selection.pickers.is_empty() {
            let operands: Vec<Operand<'_>> = [(&selection.view).into()].into_iter().chain(value).collect();
            return self.assign(&selection.view, (&self.apply(func, &operands)?).into());
        }
        let value = self.as_array(value.unwrap_or(literal(0)), signature.inputs[1])?;
        if func == Func::Power && signature.output.is_integer() && value.dtype().kind() == Kind::Signed {
            let negative = self.binary(Func::Minimum, &value, literal(0))?;
            self.check(&negative, |_| Error::new(ErrorKind::Value, NEGATIVE_POWER))?;
        }
        if func == Func::Subtract {
            // Adding the negatives has the same effect, and sums can be regrouped.
            let negated = self.apply(Func::Negative, &[(&self.as_dtype(&value, signature.inputs[1])?).into()])?;
            return self.update_selection(
                &selection,
                Update::Apply(Signature { func: Func::Add, ..signature }),
                &negated,
                None,
            );
        }
        self.update_selection(&selection, Update::Apply(signature), &value, None)
    }

    /// How often each integer occurs in `bins`, or else the `float64` sum of its weights. Waits for the length.
    pub fn bincount(&self, bins: &Array, weights: Option<&Array>, min_length: usize) -> Result<Array> {
        check_bincount(bins, weights)?;
        let bins = if bins.dtype().is_integer() { bins.clone() } else { self.cast(bins, DType::UInt8)? };
        // Whoever gives a length usually knows it. Strays go to one more bin, and only if there are any is it found.
        if weights.is_none() && (1..i32::MAX as usize).contains(&min_length) {
            let unsigned = self.cast(&bins, if bins.dtype().size() > 4 { DType::UInt64 } else { DType::UInt32 })?;
            let counts =
                self.count_bins(&self.binary(Func::Minimum, &unsigned, min_length as i64)?, None, min_length + 1)?;
            if self.count_in(&counts.pick(0, -1)?)? == 0 {
                return counts.slice(0, Slice::range(0, min_length));
            }
        }
        let mut length = min_length;
        if bins.size() > 0 {
            // Seen as unsigned, a negative number is greater than any other.
            let greatest = self.count_in(&self.reduce(Reduction::Max, &bins, &[0], DType::UInt64)?)?;
            if greatest > i64::MAX as usize {
                bail!(Value, "'list' argument must have no negative elements");
            }
            length = length.max(greatest + 1);
        }
        self.count_bins(&bins, weights, length)
    }

    /// `bincount` of a known length, which needs no wait. A bin outside that length is left out.
    pub fn bincount_within(&self, bins: &Array, weights: Option<&Array>, length: usize) -> Result<Array> {
        check_bincount(bins, weights)?;
        let unsigned = self.cast(bins, if bins.dtype().size() == 4 { DType::UInt32 } else { DType::UInt64 })?;
        let bins = self.binary(Func::Minimum, &unsigned, length as i64)?;
        self.count_bins(&bins, weights, length + 1)?.slice(0, Slice::range(0, length))
    }

    fn count_bins(&self, bins: &Array, weights: Option<&Array>, length: usize) -> Result<Array> {
        let Some(weights) = weights else {
            let (counts, ones) = (self.full(&[length], 0_i64.into())?, self.full(bins.shape(), 1_i64.into())?);
            if self.tiny_scatter(
                &counts,
                Some(Func::Add.resolve(&[OperandType::Strong(DType::Int64); 2])?),
                bins,
                &ones,
            )? {
                return Ok(counts);
            }
            self.update_by(Scatter { update: Update::Count, method: Method::Atomic }, &counts, &[bins])?;
            return self.compute(&[&counts]).map(|()| counts);
        };
        let add = Update::Apply(Func::Add.resolve(&[OperandType::Strong(DType::Float64); 2])?);
        let sums = self.full(&[length], 0.0_f64.into())?;
        self.scatter(&sums, add, bins, weights, None)?;
        Ok(sums)
    }

    /// Makes `only` the updates at which that holds, or else all.
    fn update_selection(
        &self,
        selection: &Selection,
        update: Update,
        value: &Array,
        only: Option<&Array>,
    ) -> Result<()> {
        let (target, positions) = (&selection.view, self.positions(selection, Access::Checked)?);
        let mut values = fitted(value, positions.array.shape())?;
        positions.checks.iter().try_for_each(|check| self.check(&check.faults, check.describe()))?;
        let is_traced = self.is_traced(target) || self.is_traced(value);
        let mut is_any_order = selection.pickers.iter().all(|picker| picker.array.dtype() == DType::Bool)
            || (update == Update::Assign && value.size() == 1);
        let mut only = only.cloned();
        if !(is_traced || is_any_order || only.is_some())
            && let Some(slabs) = self.slabs(selection, values.shape())?
        {
            match update {
                Update::Assign => (only, is_any_order) = (Some(self.last_updates(&slabs)?), true),
                Update::Apply(signature @ Signature { func: Func::Add, .. })
                    if let Some(fold) = grouped(signature, target.dtype())?
                        && fold.dtype.is_float()
                        && bins::table_bytes(fold, places_in(target)).is_none() =>
                {
                    return self.add_slabs(&slabs, signature, &values, fold.dtype);
                }
                _ => {}
            }
        }
        // A position outside the buffer is skipped.
        let positions =
            only.map_or(Ok(positions.array.clone()), |only| self.choose(&only, &positions.array, literal(-1)))?;
        let failure = self.failure_before_write(target)?;
        if failure.is_some() {
            values = fitted(&self.without_guard(value)?, positions.shape())?;
        }
        if is_traced || !is_any_order {
            return self.scatter(target, update, &positions, &values, failure.as_ref());
        }
        let positions = self.skipped_after(failure.as_ref(), &positions)?;
        if self.tiny_scatter(target, update.signature(), &positions, &values)? {
            return Ok(());
        }
        self.update_by(Scatter { update, method: Method::AnyOrder }, target, &[&positions, &values])
    }

    /// The positions, which are all skipped if `failure` is not zero.
    fn skipped_after(&self, failure: Option<&Array>, positions: &Array) -> Result<Array> {
        match failure {
            Some(failure) => self.without_guard(&self.choose(failure, literal(-1), positions)?),
            None => Ok(positions.clone()),
        }
    }

    /// [`Runtime::scatter`] by `func`, or else by assignment, for values of the target's dtype.
    pub(crate) fn scatter_at(
        &self,
        target: &Array,
        func: Option<Func>,
        positions: &Array,
        values: &Array,
    ) -> Result<()> {
        let signature = func.map(|func| func.resolve(&[OperandType::Strong(target.dtype()); 2])).transpose()?;
        self.scatter(target, signature.map_or(Update::Assign, Update::Apply), positions, values, None)
    }

    /// Updates `target`'s buffer at these positions, but for those outside it, and unless `failure` is not zero.
    fn scatter(
        &self,
        target: &Array,
        update: Update,
        given: &Array,
        values: &Array,
        failure: Option<&Array>,
    ) -> Result<()> {
        let positions = &self.skipped_after(failure, given)?;
        if self.is_traced(target) || self.is_traced(values) {
            let rule = Rule::Scatter(update.signature().map(|signature| signature.func));
            return self.update_by_rule(rule, target, &[positions, values], || {
                self.scatter(target, update, positions, values, None)
            });
        }
        if self.tiny_scatter(target, update.signature(), positions, values)? {
            return Ok(());
        }
        let (count, places) = (positions.size(), places_in(target));
        let device = self.device_for([target, positions, values])?;
        let has_warps = device.target().has_warps();
        let method = match update {
            _ if update.atomic(target.dtype(), device.fast_math()).is_some() => Method::Atomic,
            _ if count <= if has_warps { FEW_UPDATES } else { CPU_CHUNK } => Method::InOrder,
            Update::Apply(signature)
                if let Some(fold) = grouped(signature, target.dtype())?
                    && let operands = self.as_dtype(values, signature.inputs[1])?
                    && let Some(totals) = self.totals(fold, places, given, &operands, has_warps)? =>
            {
                // Only this last step waits for a check, which can then share a pass over the indices with the first.
                let totals = if failure.is_some() { self.without_guard(&totals)? } else { totals };
                let all = self.skipped_after(failure, &self.arange(places)?)?;
                return self.update_by(Scatter { update, method: Method::AnyOrder }, target, &[&all, &totals]);
            }
            _ if !has_warps => Method::InOrder,
            Update::Assign if places <= most_claims(count) => Method::Claim,
            _ => return self.scatter_sorted(target, update, positions, values, places),
        };
        self.update_by(Scatter { update, method }, target, &[positions, values])
    }

    /// What the values come to at each of `places`, if there are enough of them to repay a total for every one.
    fn totals(
        &self,
        fold: Fold,
        places: usize,
        positions: &Array,
        values: &Array,
        has_warps: bool,
    ) -> Result<Option<Array>> {
        let (count, func) = (positions.size(), fold.func());
        // Places with no update get the identity, which these would not leave as they are.
        if matches!(func, Func::Gcd | Func::Hypot) || (func == Func::Multiply && fold.dtype.is_complex()) {
            return Ok(None);
        }
        if let Some(bins) = Bins::new(fold, places, count, if has_warps { CHUNK_UNIT } else { CPU_CHUNK }) {
            let by_block = self.routine(bins, &[positions, values], &[bins.blocks(count), places], fold.dtype)?;
            return self.accumulate(func, &by_block, 0, fold.dtype)?.pick(0, -1).map(Some);
        }
        let is_by_parts = values.dtype() == DType::Complex128;
        if !has_warps || !buckets::suit(places, count) || (is_by_parts && func != Func::Add) {
            return Ok(None);
        }
        let keys = self.binary(Func::Minimum, &self.cast(positions, DType::UInt64)?, places as i64)?;
        let keys = self.reshape(&self.cast(&keys, DType::UInt32)?, &[count])?;
        let total = |fold: Fold, values: &Array| {
            let values = self.contiguous(&self.reshape(values, &[count])?)?;
            self.routine(Buckets { fold, dtype: values.dtype() }, &[&keys, &values], &[places], fold.dtype)
        };
        if !is_by_parts {
            return total(fold, values).map(Some);
        }
        let part = |func| total(Fold::new(Func::Add, DType::Float64)?, &self.apply(func, &[values.into()])?);
        self.binary(Func::Complex, &part(Func::Real)?, &part(Func::Imag)?).map(Some)
    }

    /// A stable sort brings each place's updates together, in order.
    fn scatter_sorted(
        &self,
        target: &Array,
        update: Update,
        positions: &Array,
        values: &Array,
        places: usize,
    ) -> Result<()> {
        let count = positions.size();
        // A skipped update's -1 becomes the greatest key, which is no place.
        let dtype = if places < u32::MAX as usize { DType::UInt32 } else { DType::UInt64 };
        let keys = self.reshape(&self.cast(positions, dtype)?, &[count])?;
        let order = self.argsort(&keys, 0)?;
        let (keys, mut values) = (self.take(&keys, &order)?, self.take(&self.reshape(values, &[count])?, &order)?);
        match update {
            Update::Apply(signature) => match grouped(signature, target.dtype())? {
                Some(fold) => {
                    let operands = self.cast(&values, signature.inputs[1])?;
                    values = self.scan_runs(fold, &operands, &keys, fold.dtype)?;
                }
                None => return self.update_by(Scatter { update, method: Method::Runs }, target, &[&keys, &values]),
            },
            Update::Assign | Update::Count => {}
        }
        self.update_by(Scatter { update, method: Method::LastOfRun }, target, &[&keys, &values])
    }

    /// An array as it is, or a host operand as one of `dtype`.
    fn as_array(&self, value: Operand<'_>, dtype: DType) -> Result<Array> {
        if let Operand::Array(array) = value { Ok(array.clone()) } else { self.full(&[], value.scalar_as(dtype)?) }
    }
}

/// How many elements the buffer of `target` has room for.
fn places_in(target: &Array) -> usize {
    target.buffer_bytes() / target.dtype().size()
}

fn most_claims(updates: usize) -> usize {
    FEW_CLAIMS.max(updates.saturating_mul(CLAIMS_PER_UPDATE))
}

/// How several operands of `signature` merge into one with the same effect on an element of `dtype`, if they do.
fn grouped(signature: Signature, dtype: DType) -> Result<Option<Fold>> {
    let func = signature.func;
    let wraps_alike = dtype.is_integer() && signature.output.is_integer() && kernels::wraps(func);
    let rounds_alike = dtype.kind() >= Kind::Float && dtype.kind() == signature.output.kind();
    if func.arity() != 2 || !(signature.output == dtype || wraps_alike || rounds_alike) {
        return Ok(None);
    }
    Ok(Some(Fold::new(func, signature.inputs[1])?).filter(|fold| fold.identity.is_some() && !fold.needs_scaling()))
}

/// Broadcasts a value as assignment does, which may drop leading axes of extent 1.
fn fitted(value: &Array, shape: &[usize]) -> Result<Array> {
    if value.rank() > shape.len() && value.shape()[0] == 1 {
        return fitted(&value.pick(0, 0)?, shape);
    }
    value.broadcast_to(shape).or_else(|_| {
        let (from, to) = (shape_text(value.shape()), shape_text(shape));
        bail!(
            Value,
            "shape mismatch: value array of shape {from} could not be broadcast to indexing result of shape {to}"
        )
    })
}

fn check_bincount(bins: &Array, weights: Option<&Array>) -> Result<()> {
    if bins.rank() != 1 {
        bail!(Value, "bincount needs a 1-dimensional array, not one of shape {}", shape_text(bins.shape()));
    }
    if bins.dtype().kind() >= Kind::Float && bins.size() > 0 {
        bail!(
            Type,
            "Cannot cast array data from dtype('{}') to dtype('int64') according to the rule 'safe'",
            bins.dtype()
        );
    }
    match weights {
        Some(weights) if weights.shape() != bins.shape() => {
            bail!(Value, "The weights and list don't have the same length.")
        }
        Some(weights) if weights.dtype().is_complex() => {
            bail!(Type, "bincount's weights cannot be {}", weights.dtype())
        }
        _ => Ok(()),
    }
}
