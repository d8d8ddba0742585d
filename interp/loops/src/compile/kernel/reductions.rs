//! Accumulates a parallel loop's reductions in each thread, and merges the threads.
//!
//! Invariant: partial results are merged in an order that depends only on the number of iterations and the device.

use frit_gpu::element::{Num, Reducer};
use frit_gpu::kernel::{Atomic, Format, Pointer, Sharing, Special, Ty, Val, Variable};
use frit_gpu::{Func, Kind};

use super::words::{from_word, to_word};
use crate::compile::scalars::uniform_signature;
use crate::compile::symbols::{Running, Sym};
use crate::compile::{Compiler, Step, unsupported};
use crate::patterns::{NumType, Path};
use crate::program::{Argument, Combine, Reduced};
use frit_interp::ErrorKind;

/// Terms smaller than this cannot overflow a sum before the loop has run for hours.
const SMALL_TERM: i128 = 1 << 16;

/// The value's parts, whether any term came, and for a Python `int` the same result in a float, which shows overflow.
pub struct Accumulator<'b>(Vec<Variable<'b>>);

impl Reduced {
    fn reducer(&self) -> Reducer {
        Reducer { reduction: self.combine.reduction(), dtype: self.ty.dtype }
    }

    fn registers<'b>(&self, value: Num<'b>, has_term: Val<'b>) -> Vec<Val<'b>> {
        let shadow = self.has_shadow.then(|| value.re.to(Ty::F64));
        self.reducer().single(value, None).into_iter().chain([has_term]).chain(shadow).collect()
    }

    fn identity<'b>(&self, b: &'b frit_gpu::kernel::Builder) -> Vec<Val<'b>> {
        self.registers(Num::constant(b, self.combine.reduction().identity(self.ty.dtype)), b.bool(false))
    }

    fn merge<'b>(&self, a: &[Val<'b>], b: &[Val<'b>]) -> Vec<Val<'b>> {
        let parts = self.ty.dtype.parts();
        let shadow = self.has_shadow.then(|| if self.combine == Combine::Add { a[2] + b[2] } else { a[2] * b[2] });
        self.reducer().merge(&a[..parts], &b[..parts]).into_iter().chain([a[parts] | b[parts]]).chain(shadow).collect()
    }
}

impl<'b> Accumulator<'b> {
    fn get(&self) -> Vec<Val<'b>> {
        self.0.iter().map(|variable| variable.get()).collect()
    }

    fn set(&self, values: Vec<Val<'b>>) {
        self.0.iter().zip(values).for_each(|(variable, value)| variable.set(value));
    }
}

impl<'b> Compiler<'_, 'b> {
    pub(super) fn accumulate(&mut self, running: &Running<'b>) -> Step<()> {
        let (Some(combine), name) = (running.combine, self.assigned[running.variable].name.clone()) else {
            return Ok(());
        };
        let initial = match self.input(Path::Variable(name.clone()))? {
            Sym::Number(initial) => initial.ty(),
            other => unsupported!(
                self,
                "'{}' is updated, but before the loop it is {}",
                name.text,
                if let Sym::Unbound = other { "not set".into() } else { other.description() }
            ),
        };
        self.grid.has_effects = true;
        for (term, is_subtracted) in &running.terms {
            let position = self.lessons.reductions.iter().position(|known| known.name.slot == name.slot);
            let known = position.map(|position| self.lessons.reductions[position].clone());
            if known.as_ref().is_some_and(|known| known.combine != combine) {
                return Err(self.carried(running));
            }
            let so_far = known.as_ref().map_or(if combine.is_choice() { term.ty() } else { initial }, |known| known.ty);
            let ty = self.combined_type(combine, so_far, term.ty())?;
            let is_large = term.as_int().is_some_and(|int| self.bounds(&int).1.max(-self.bounds(&int).0) >= SMALL_TERM);
            let may_overflow = combine == Combine::Mul
                || (combine == Combine::Add && is_large)
                || known.as_ref().is_some_and(|known| known.has_shadow);
            let reduced =
                Reduced { name: name.clone(), combine, ty, has_shadow: ty == NumType::INT && may_overflow, word: 0 };
            if known.is_none_or(|known| (known.ty, known.has_shadow) != (ty, reduced.has_shadow)) {
                self.lessons.reductions.retain(|known| known.name.slot != name.slot);
                self.lessons.reductions.push(reduced);
                self.is_stale = true;
                self.start_reductions();
                continue;
            }
            let mut value = self.as_element(term, ty.dtype)?.num();
            if *is_subtracted {
                value = uniform_signature(Func::Negative, ty.dtype).apply(&[value]);
            }
            let mut has_term = self.b.bool(true);
            if matches!(combine, Combine::Max | Combine::Min) {
                has_term = !value.is_nan();
                value = Num::select(has_term, value, Num::constant(self.b, combine.reduction().identity(ty.dtype)));
            }
            let accumulator = &self.accumulators[position.unwrap_or_default()];
            accumulator.set(reduced.merge(&accumulator.get(), &reduced.registers(value, has_term)));
        }
        Ok(())
    }

    fn combined_type(&mut self, combine: Combine, a: NumType, b: NumType) -> Step<NumType> {
        let func = match combine {
            Combine::And | Combine::Or | Combine::Xor => Func::BitwiseAnd,
            _ => Func::Add,
        };
        let dtype = self.or_fail(func.resolve(&[a.operand(), b.operand()]))?.output;
        let weak = a.weak && b.weak && !matches!(combine, Combine::Maximum | Combine::Minimum);
        match (dtype.kind(), combine) {
            (Kind::Complex, Combine::Max | Combine::Min) => {
                Err(self.fail(ErrorKind::TypeError, "complex numbers have no order"))
            }
            (Kind::Bool, Combine::Add | Combine::Mul) if weak => Ok(NumType::INT),
            (Kind::Bool, Combine::Add) => unsupported!(self, "a NumPy boolean is added to"),
            _ => Ok(NumType { dtype, weak }),
        }
    }

    pub(super) fn start_reductions(&mut self) {
        let start = |reduced: &Reduced| {
            Accumulator(reduced.identity(self.b).into_iter().map(|val| self.b.variable(val)).collect())
        };
        self.accumulators = self.lessons.reductions.iter().map(start).collect();
    }

    /// Merges the threads of each block, and then the last block to finish merges the blocks.
    pub(super) fn finish_reductions(&mut self, threads: u32) {
        if self.accumulators.is_empty() {
            return;
        }
        let (b, mut reductions) = (self.b, self.lessons.reductions.clone());
        let accumulators = std::mem::take(&mut self.accumulators);
        let (thread, words) = (b.special(Special::Thread), accumulators.iter().map(|each| each.0.len()).sum::<usize>());
        let save = |place: Pointer<'b>| {
            accumulators
                .iter()
                .flat_map(Accumulator::get)
                .enumerate()
                .for_each(|(i, val)| place.store(i, to_word(val)));
        };
        let absorb = |place: Pointer<'b>| {
            let mut words = (0..words).map(|i| place.load(i));
            for (accumulator, reduced) in accumulators.iter().zip(&reductions) {
                let own = accumulator.get();
                let other: Vec<_> = own.iter().zip(&mut words).map(|(val, word)| from_word(word, val.ty())).collect();
                accumulator.set(reduced.merge(&own, &other));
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
        let partials =
            Pointer::global(self.argument(Argument::Partials, Ty::U64), Format::Full(Ty::U64), Sharing::Plain);
        let (status, ticket, results) =
            (self.status(Sharing::Plain), self.program.status.reserve(1), self.program.status.reserve(words));
        let blocks = b.special(Special::BlockCount);
        across_block(shared);
        b.when(thread.eq(0), || {
            save(partials.offset(b.special(Special::Block) * words));
            b.fence();
            is_last.store(0, status.atomic(Atomic::Add, ticket, 1).to(Ty::U32).eq(blocks - 1).to(Ty::U32));
        });
        b.barrier();
        b.when(is_last.load(0).ne(0), || {
            b.fence();
            accumulators
                .iter()
                .zip(&reductions)
                .for_each(|(accumulator, reduced)| accumulator.set(reduced.identity(b)));
            b.range(thread, blocks, threads, |block| {
                absorb(Pointer { sharing: Sharing::Volatile, ..partials }.offset(block * words))
            });
            across_block(shared);
            b.when(thread.eq(0), || save(status.offset(b.int(Ty::U32, results as u32))));
        });
        let mut word = results;
        for (reduced, accumulator) in reductions.iter_mut().zip(&accumulators) {
            reduced.word = word;
            word += accumulator.0.len();
        }
        (self.program.reductions, self.program.partial_words) = (reductions, words);
    }
}
