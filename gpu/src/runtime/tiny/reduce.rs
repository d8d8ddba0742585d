//! Reductions, running totals and products of tiny arrays.
//!
//! Invariant: elements are taken in NumPy's order, which is from left to right but for a long sum along memory.

use std::ops::Add;
use std::rc::Rc;

use super::TINY;
use super::column::{Column, Part, pair_of};
use super::native::Word;
use crate::array::{Array, DType, Layout, Number, OperandType, Scalar, Shape};
use crate::element::{Func, Reducer, Reduction, Signature};
use crate::error::Result;
use crate::graph::Node;
use crate::routines::at_least_single;
use crate::runtime::Runtime;

/// NumPy adds a run of memory in this many interleaved sums, and halves one longer than that.
const SUM_LANES: usize = 8;
const SUM_BLOCK: usize = 128;

impl Runtime {
    /// `view` has the result's axes first. `None` for what only a kernel does.
    pub(super) fn reduce_on_host(
        &self,
        Reducer { reduction, dtype }: Reducer,
        node: &Rc<Node>,
        view: &Layout,
        result: &Layout,
    ) -> Result<Option<Column>> {
        let (count, working) = (result.size(), at_least_single(dtype));
        let (elements, length) = (Part::view(node, view).load()?.cast(dtype).cast(working), view.size() / count);
        let func = match reduction {
            Reduction::Sum => Func::Add,
            Reduction::Product | Reduction::ScaledProduct => Func::Multiply,
            Reduction::Max => Func::Maximum,
            Reduction::Min => Func::Minimum,
            Reduction::And => Func::BitwiseAnd,
            Reduction::Or => Func::BitwiseOr,
            Reduction::Xor => Func::BitwiseXor,
            _ if dtype.is_complex() => return Ok(None),
            _ => return Ok(Some(chosen(reduction, &elements, length).cast(reduction.output(dtype)))),
        };
        let mut totals = Column::zeroed(working, count);
        if func == Func::Add && working.is_float() && runs_along_memory(view, result.shape.len()) {
            let sum = if working == DType::Float64 { sum_of::<f64> } else { sum_of::<f32> };
            totals.words.iter_mut().zip(elements.words.chunks(length)).for_each(|(total, row)| *total = sum(row));
            return Ok(Some(totals.cast(dtype)));
        }
        let (merge, identity) = (self.callable(same_dtype(func, working)), pair_of(reduction.identity(working)));
        for row in 0..count {
            let step = |total, at| merge.call(self, [total, elements.pair(at)]);
            totals.set_pair(row, (row * length..(row + 1) * length).try_fold(identity, step)?);
        }
        Ok(Some(totals.cast(dtype)))
    }

    /// [`Runtime::accumulate`], if it is tiny. `signature` merges two totals, which are held as `working`.
    pub(crate) fn tiny_scan(
        &self,
        signature: Signature,
        working: DType,
        array: &Array,
        axis: usize,
        dtype: DType,
    ) -> Result<Option<Array>> {
        let is_closed = signature.inputs[..2] == [working; 2] && signature.output == working;
        let Some(mut operands) = self.tiny_operands(&[array])?.filter(|_| is_closed) else { return Ok(None) };
        let (mut totals, merge) = (operands.swap_remove(0).cast(dtype).cast(working), self.callable(signature));
        let (length, columns) = (array.shape()[axis], array.shape()[axis + 1..].iter().product::<usize>());
        for at in (0..totals.len()).filter(|at| at / columns % length != 0) {
            totals.set_pair(at, merge.call(self, [totals.pair(at - columns), totals.pair(at)])?);
        }
        Ok(Some(self.tiny_array(array.shape(), totals.cast(dtype))))
    }

    /// `a @ b`, if these are tiny vectors or matrices that fit each other.
    pub(crate) fn tiny_product(&self, a: &Array, b: &Array) -> Result<Option<Array>> {
        let (Some((&k, rows)), Some((&inner, columns))) = (a.shape().split_last(), b.shape().split_first()) else {
            return Ok(None);
        };
        let (m, n) = (rows.first().copied().unwrap_or(1), columns.first().copied().unwrap_or(1));
        if rows.len() > 1 || columns.len() > 1 || k != inner || k == 0 || !(1..=TINY).contains(&m.saturating_mul(n)) {
            return Ok(None);
        }
        let Some(mut operands) = self.tiny_operands(&[a, b])? else { return Ok(None) };
        let dtype = DType::common(&[a, b].map(|array| OperandType::Strong(array.dtype())));
        let working = at_least_single(dtype);
        let (right, left) = (operands.swap_remove(1).cast(working), operands.swap_remove(0).cast(working));
        let mut product = Column::zeroed(working, m * n);
        match working {
            DType::Float64 => multiply::<f64>(&left.words, &right.words, &mut product.words, [k, n]),
            DType::Float32 => multiply::<f32>(&left.words, &right.words, &mut product.words, [k, n]),
            _ => {
                let [times, plus] = [Func::Multiply, Func::Add].map(|func| self.callable(same_dtype(func, working)));
                for at in 0..m * n {
                    let step = |sum, term| {
                        let factors = [left.pair(at / n * k + term), right.pair(term * n + at % n)];
                        plus.call(self, [sum, times.call(self, factors)?])
                    };
                    product.set_pair(at, (0..k).try_fold([0; 2], step)?);
                }
            }
        }
        let shape: Shape = rows.iter().chain(columns).copied().collect();
        Ok(Some(self.tiny_array(&shape, product.cast(dtype))))
    }
}

fn same_dtype(func: Func, dtype: DType) -> Signature {
    Signature { func, inputs: [dtype; 3], output: dtype }
}

/// Whether no kept axis has a shorter stride than every reduced one.
fn runs_along_memory(view: &Layout, kept: usize) -> bool {
    let step = |(extent, stride): (usize, i64)| if extent > 1 { stride.unsigned_abs() } else { u64::MAX };
    view.axes().take(kept).map(step).min().is_none_or(|outer| view.axes().skip(kept).any(|axis| step(axis) <= outer))
}

fn sum_of<T: Word + Default + Add<Output = T>>(words: &[u64]) -> u64 {
    fn pairwise<T: Word + Default + Add<Output = T>>(words: &[u64]) -> T {
        if words.len() > SUM_BLOCK {
            let (first, second) = words.split_at(words.len() / 2 / SUM_LANES * SUM_LANES);
            return pairwise::<T>(first) + pairwise(second);
        }
        let ((packets, rest), mut sums) = (words.as_chunks::<SUM_LANES>(), [T::default(); SUM_LANES]);
        for packet in packets {
            sums.iter_mut().zip(packet).for_each(|(sum, &word)| *sum = *sum + T::from_word(word));
        }
        let [a, b, c, d, e, f, g, h] = sums;
        rest.iter().fold(((a + b) + (c + d)) + ((e + f) + (g + h)), |sum, &word| sum + T::from_word(word))
    }
    pairwise::<T>(words).word()
}

/// `product` starts as zeros. Each of its elements takes its terms in order.
fn multiply<T>(left: &[u64], right: &[u64], product: &mut [u64], [k, n]: [usize; 2])
where
    T: Word + Add<Output = T> + std::ops::Mul<Output = T>,
{
    for (sums, row) in product.chunks_mut(n).zip(left.chunks(k)) {
        for (&factor, others) in row.iter().zip(right.chunks(n)) {
            for (sum, &other) in sums.iter_mut().zip(others) {
                *sum = (T::from_word(*sum) + T::from_word(factor) * T::from_word(other)).word();
            }
        }
    }
}

/// For each row of real elements, the position of its greatest or least, or else its first that is not zero.
fn chosen(reduction: Reduction, elements: &Column, length: usize) -> Column {
    let dtype = if reduction == Reduction::FirstNonzero { elements.dtype } else { DType::Int64 };
    let mut result = Column::zeroed(dtype, elements.len() / length);
    for row in 0..result.len() {
        let mut all = (0..length).map(|at| (at, elements.get(row * length + at)));
        if reduction == Reduction::FirstNonzero {
            let found = all.find(|(_, element)| element.number().parts().0 != 0.0);
            found.inspect(|&(_, element)| result.set(row, element));
            continue;
        }
        let beats = |new: Scalar, best: Scalar| match reduction {
            _ if is_nan(new) || is_nan(best) => !is_nan(best),
            Reduction::ArgMax => comes_before(best, new),
            _ => comes_before(new, best),
        };
        let best = all.reduce(|best, new| if beats(new.1, best.1) { new } else { best });
        result.words[row] = best.map_or(0, |(at, _)| at as u64);
    }
    result
}

fn is_nan(value: Scalar) -> bool {
    matches!(value.number(), Number::Float(float) if float.is_nan())
}

/// The order of a sort, for real elements of one dtype.
pub fn comes_before(a: Scalar, b: Scalar) -> bool {
    match (a.number(), b.number()) {
        (Number::Int(a), Number::Int(b)) => a < b,
        (a, b) => {
            let (a, b) = (a.parts().0, b.parts().0);
            a < b || (b.is_nan() && !a.is_nan())
        }
    }
}
