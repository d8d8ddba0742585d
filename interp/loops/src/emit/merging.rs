//! Keeps each thread's share of a parallel loop's totals and winning offers, and merges the threads.
//!
//! Invariant: partial results are merged in an order that depends only on the number of iterations and the device.

use std::rc::Rc;

use frit_gpu::Reduction;
use frit_gpu::element::{Num, Reducer, compare};
use frit_gpu::kernel::{Atomic, Builder, Compare, Format, Pointer, Sharing, Special, Ty, Val, Value, Variable};
use frit_interp::CompareOp;

use super::{Emitter, from_word, to_word};
use crate::nest::{Accumulator, Node, Offer, walk};
use crate::program::{Merged, Parameter};

/// One thread's registers for one result, as [`Merged`] lays them out.
pub struct Partial<'b> {
    pub merged: Merged,
    /// The most words in the values of an offer.
    words: usize,
    registers: Vec<Variable<'b>>,
}

impl<'b> Partial<'b> {
    fn get(&self) -> Vec<Val<'b>> {
        self.registers.iter().map(|variable| variable.get()).collect()
    }

    fn set(&self, values: Vec<Val<'b>>) {
        self.registers.iter().zip(values).for_each(|(variable, value)| variable.set(value));
    }

    fn identity(&self, b: &'b Builder) -> Vec<Val<'b>> {
        match &self.merged {
            Merged::Total(total) => {
                term(total, Num::constant(b, total.reduction.identity(total.ty.dtype)), b.bool(false))
            }
            Merged::Winner(offers) => {
                let key = offers[0].rule.map(|(_, ty)| ty.dtype.register());
                let types = [Ty::U64, Ty::U32].into_iter().chain(key).chain(vec![Ty::U64; self.words]);
                types.map(|ty| b.int(ty, 0)).collect()
            }
        }
    }

    fn merge(&self, own: &[Val<'b>], other: &[Val<'b>]) -> Vec<Val<'b>> {
        match &self.merged {
            Merged::Total(total) => {
                let (reducer, parts) =
                    (Reducer { reduction: total.reduction, dtype: total.ty.dtype }, total.ty.dtype.parts());
                let is_sum = total.reduction == Reduction::Sum;
                let as_float = total.may_overflow.then(|| if is_sum { own[2] + other[2] } else { own[2] * other[2] });
                let has_term = own[parts] | other[parts];
                reducer.merge(&own[..parts], &other[..parts]).into_iter().chain([has_term]).chain(as_float).collect()
            }
            Merged::Winner(offers) => {
                // Each holds its own best, so the later one would have been compared with the earlier.
                let is_later = other[0].gt(own[0]);
                let wins = is_later
                    .select(replaces(&offers[0], other, own), other[0].ne(0) & !replaces(&offers[0], own, other));
                own.iter().zip(other).map(|(&own, &other)| wins.select(other, own)).collect()
            }
        }
    }
}

fn term<'b>(total: &Accumulator, value: Num<'b>, has_term: Val<'b>) -> Vec<Val<'b>> {
    let reducer = Reducer { reduction: total.reduction, dtype: total.ty.dtype };
    let as_float = total.may_overflow.then(|| value.re.to(Ty::F64));
    reducer.single(value, None).into_iter().chain([has_term]).chain(as_float).collect()
}

/// Whether an offer beats the best of those before it. A NaN beats nothing.
fn replaces<'b>(offer: &Offer, later: &[Val<'b>], earlier: &[Val<'b>]) -> Val<'b> {
    let Some((op, ty)) = offer.rule else { return later[0].builder().bool(true) };
    let op = match op {
        CompareOp::Lt => Compare::Lt,
        CompareOp::Le => Compare::Le,
        CompareOp::Gt => Compare::Gt,
        _ => Compare::Ge,
    };
    let [new, old] = [later, earlier].map(|registers| Num::real(ty.dtype, registers[2]));
    earlier[0].eq(0).select(!new.is_nan(), compare(op, new, old))
}

fn is_same_total(a: &Accumulator, b: &Accumulator) -> bool {
    (a.variable, a.ty) == (b.variable, b.ty)
}

fn is_same_contest(a: &Offer, b: &Offer) -> bool {
    (a.variable, a.rule) == (b.variable, b.rule)
}

impl<'b> Emitter<'_, 'b> {
    pub(super) fn start_partials(&mut self) {
        let mut partials: Vec<Partial<'b>> = Vec::new();
        walk(&self.nest.body, &mut |node| {
            let (merged, words) = match node {
                Node::Accumulate(into, _) => (Merged::Total(*into), 0),
                Node::Offer(offer, _, words) => (Merged::Winner(vec![offer.clone()]), words.len()),
                _ => return,
            };
            for known in &mut partials {
                match (&mut known.merged, &merged) {
                    (Merged::Total(a), Merged::Total(b)) if is_same_total(a, b) => a.may_overflow |= b.may_overflow,
                    (Merged::Winner(a), Merged::Winner(b)) if is_same_contest(&a[0], &b[0]) => a.push(b[0].clone()),
                    _ => continue,
                }
                known.words = known.words.max(words);
                return;
            }
            partials.push(Partial { merged, words, registers: Vec::new() });
        });
        for partial in &mut partials {
            partial.registers = partial.identity(self.b).into_iter().map(|value| self.b.variable(value)).collect();
        }
        self.grid.partials = partials;
    }

    pub(super) fn partial_words(&self) -> usize {
        self.grid.partials.iter().map(|partial| partial.registers.len()).sum()
    }

    pub(super) fn accumulate(&mut self, into: &Accumulator, parts: &[Value]) {
        for partial in &self.grid.partials {
            if let Merged::Total(total) = &partial.merged
                && is_same_total(total, into)
            {
                let term = term(total, self.number(total.ty.dtype, parts), self.b.bool(true));
                partial.set(partial.merge(&partial.get(), &term));
            }
        }
    }

    pub(super) fn offer(&mut self, offer: &Rc<Offer>, key: &[Value], words: &[Value]) {
        for partial in &self.grid.partials {
            let Merged::Winner(offers) = &partial.merged else { continue };
            let Some(site) = offers.iter().position(|known| Rc::ptr_eq(known, offer)) else { continue };
            let head = [self.grid.iteration() + 1, self.b.int(Ty::U32, site as u32)];
            let own: Vec<_> = head.into_iter().chain(self.values(key)).chain(self.values(words)).collect();
            self.b.when(replaces(offer, &own, &partial.get()), || partial.set(own));
        }
    }

    /// Merges the threads of each block, and then the last block to finish merges the blocks.
    pub(super) fn merge_partials(&mut self, threads: u32) {
        let (b, words, partials) = (self.b, self.partial_words(), std::mem::take(&mut self.grid.partials));
        if partials.is_empty() {
            return;
        }
        let thread = b.special(Special::Thread);
        let save = |place: Pointer<'b>| {
            partials.iter().flat_map(Partial::get).enumerate().for_each(|(i, val)| place.store(i, to_word(val)));
        };
        let absorb = |place: Pointer<'b>| {
            let mut words = (0..words).map(|i| place.load(i));
            for partial in &partials {
                let own = partial.get();
                let other: Vec<_> = own.iter().zip(&mut words).map(|(val, word)| from_word(word, val.ty())).collect();
                partial.set(partial.merge(&own, &other));
            }
        };
        let across_block = |shared: Pointer<'b>| {
            let distance = b.variable(b.int(Ty::U32, threads / 2));
            b.repeat(|done| {
                b.leave_if(distance.get().eq(0), done);
                save(shared.offset(thread * words));
                b.barrier();
                b.when(thread.lt(distance.get()), || absorb(shared.offset((thread + distance.get()) * words)));
                b.barrier();
                distance.set(distance.get() / 2);
            });
        };

        let (shared, is_last) =
            (b.shared(Format::Full(Ty::U64), threads * words as u32), b.shared(Format::Full(Ty::U32), 1));
        let (of_blocks, status) = (self.words_at(Parameter::Partials, Sharing::Plain), self.status());
        let (ticket, results, blocks) =
            (self.reports.reserve(1), self.reports.reserve(words), b.special(Special::BlockCount));
        across_block(shared);
        b.when(thread.eq(0), || {
            save(of_blocks.offset(b.special(Special::Block) * words));
            b.fence();
            is_last.store(0, status.atomic(Atomic::Add, ticket, 1).to(Ty::U32).eq(blocks - 1).to(Ty::U32));
        });
        b.barrier();
        b.when(is_last.load(0).ne(0), || {
            b.fence();
            partials.iter().for_each(|partial| partial.set(partial.identity(b)));
            let of_blocks = Pointer { sharing: Sharing::Volatile, ..of_blocks };
            b.range(thread, blocks, threads, |block| absorb(of_blocks.offset(block * words)));
            across_block(shared);
            b.when(thread.eq(0), || save(status.offset(b.int(Ty::U32, results as u32))));
        });
        let mut word = results;
        for partial in &partials {
            self.reports.results.push((partial.merged.clone(), word));
            word += partial.registers.len();
        }
        self.needs.partial_words = words;
    }
}
