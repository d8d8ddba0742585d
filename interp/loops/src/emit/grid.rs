//! The kernel around a parallel loop's body: which thread runs which iteration.
//!
//! Invariant: a thread takes its iterations in rising order and stops at its first failure, so the lowest failing
//! iteration of all is among those recorded.

use frit_gpu::Kind;
use frit_gpu::kernel::{Atomic, Shuffle, Special, Ty, Val, Value, Variable};

use super::Emitter;
use super::merging::Partial;
use crate::formula::CounterId;
use crate::map;
use crate::nest::{Argument, Counter, Node, walk};
use crate::program::{Merged, Parameter, Spread, WARP};

/// What a block may use to merge its threads' partial results.
const SHARED_BYTES: usize = 47 << 10;

/// With more words than this to merge for each thread, a block is one warp.
const MANY_WORDS: usize = 32;

#[derive(Default)]
pub struct Grid<'b> {
    /// The iteration, counted through the whole grid.
    counter: Option<Variable<'b>>,
    /// In a kernel by hand, what stands for it is made from these: the block, its size and the thread.
    pub thread: Option<[Val<'b>; 3]>,
    positions: Vec<(CounterId, Val<'b>)>,
    /// The draws so far in this iteration.
    pub draws: Option<Variable<'b>>,
    pub partials: Vec<Partial<'b>>,
    /// The words of a failure's message.
    pub message: Vec<Variable<'b>>,
}

impl<'b> Grid<'b> {
    pub fn iteration(&self) -> Val<'b> {
        match self.thread {
            Some([block, threads, thread]) => block.to(Ty::U64) * threads.to(Ty::U64) + thread.to(Ty::U64),
            None => self.counter.expect("only a parallel loop has iterations").get().to(Ty::U64),
        }
    }

    /// The position along an axis of the grid, if this loop is one.
    pub fn position(&self, id: CounterId) -> Option<Val<'b>> {
        self.positions.iter().find(|(axis, _)| *axis == id).map(|&(_, position)| position)
    }
}

impl<'b> Emitter<'_, 'b> {
    /// Returns the threads in a block.
    pub(super) fn parallel(&mut self, axes: &[Counter]) -> Result<u32, &'static str> {
        let b = self.b;
        self.start_partials();
        self.start_reports();
        let (threads, spread) = self.spread();
        if self.partial_words() * 8 * threads as usize > SHARED_BYTES {
            return Err("it has too many reductions");
        }
        (self.needs.spread, self.needs.filled) = (spread, map::filled(self.nest, self.inputs, axes));

        let ty = if self.target.prefers_32_bit_integers() && !self.plan.is_long { Ty::U32 } else { Ty::U64 };
        let (block, thread) = (b.special(Special::Block).to(ty), b.special(Special::Thread).to(ty));
        let (own, count) = (block * threads + thread, self.parameter(Parameter::Iterations, ty));
        self.start_scratch(own / self.target.warp_threads());
        let (first, end, stride) = match spread {
            Spread::InOrder | Spread::Chunks => {
                let chunk = self.parameter(Parameter::Chunk, ty);
                (block * chunk, (block * chunk + chunk).min(count), block.lit(1))
            }
            _ => (own, count, b.special(Special::BlockCount).to(ty) * threads),
        };
        let (counter, is_stopped) = (b.variable(first), b.variable(b.bool(false)));
        (self.grid.counter, self.grid.draws) = (Some(counter), Some(self.register(Ty::U64)));

        b.repeat(|done| {
            if spread == Spread::Tickets {
                // Whichever warps are resident share the work, however many that turns out to be.
                let (tickets, taken, status) = (self.reports.reserve(1), b.variable(own.lit(0)), self.status());
                b.leave_if(is_stopped.get().ballot().ne(0), done);
                b.when((thread % WARP).eq(0), || taken.set(status.atomic(Atomic::Add, tickets, WARP).to(ty)));
                let first = taken.get().shuffle(Shuffle::Index, 0);
                b.leave_if(first.ge(end), done);
                counter.set(first + thread % WARP);
            } else {
                b.leave_if(counter.get().ge(end), done);
            }
            b.block(|next| {
                b.block(|cancelled| {
                    b.block(|failed| {
                        self.stops = Some([failed, cancelled]);
                        if spread == Spread::Tickets {
                            b.leave_if(counter.get().ge(end), next);
                        }
                        self.iteration(axes, counter.get());
                        counter.set(counter.get() + stride);
                        b.leave(next);
                    });
                    self.record_failure();
                });
                if spread == Spread::Tickets { is_stopped.set(true) } else { b.leave(done) }
            })
        });
        self.merge_partials(threads);
        Ok(threads)
    }

    fn spread(&self) -> (u32, Spread) {
        let mut has_scratch = false;
        walk(&self.nest.body, &mut |node| has_scratch |= matches!(node, Node::Allocate(_)));
        let depends_on_order =
            |partial: &Partial<'b>| matches!(&partial.merged, Merged::Total(total) if total.ty.kind() >= Kind::Float);
        let few = if self.partial_words() > MANY_WORDS { 32 } else { 128 };
        match has_scratch {
            _ if self.plan.is_in_order => (1, Spread::InOrder),
            _ if !self.target.has_warps() => (1, Spread::Chunks),
            // With tickets, the first slice of a launch would take all the work.
            true if self.target.launch_limit.is_some() || self.grid.partials.iter().any(depends_on_order) => {
                (few.min(64), Spread::Strides)
            }
            true => (few.min(64), Spread::Tickets),
            false => (few, Spread::Strides),
        }
    }

    fn iteration(&mut self, axes: &[Counter], mut rest: Val<'b>) {
        self.grid.draws.into_iter().for_each(|draws| draws.set(0));
        self.start_screening();
        for axis in axes[1..].iter().rev() {
            let count = self.parameter(Parameter::Nest(Argument::Formula(axis.count.clone(), rest.ty())), rest.ty());
            self.grid.positions.push((axis.id, rest - rest / count * count));
            rest = rest / count;
        }
        self.replay.define(axes[0].position, rest);
        let nest = self.nest;
        self.b.block(|_| self.nodes(&nest.body));
        self.needs.most_iterations = self.polling.most_iterations().map(|inner| 1 + inner);
        self.poll();
    }

    /// A number that neighbouring iterations share, and that does not depend on timing.
    pub(super) fn neighbourhood(&self) -> Val<'b> {
        if self.target.has_warps() { self.grid.iteration() / WARP } else { self.b.special(Special::Block).to(Ty::U64) }
    }

    /// In a parallel loop a draw depends only on the stream, the iteration and the draws before it in that iteration.
    /// A hot loop takes the very draws that the interpreter would.
    pub(super) fn draw(&mut self, input: usize, count: Value, results: &[Value; 3]) {
        let (key, count) = (self.parameter(Parameter::RandomKey(input), Ty::U64), self.value(count));
        let (block, substream) = match self.grid.draws {
            Some(draws) => {
                let block = draws.get();
                draws.set(block + count);
                if self.reports.streams.iter().all(|(known, _)| *known != input) {
                    self.reports.streams.push((input, 0));
                }
                (block, self.grid.iteration())
            }
            None => {
                (self.parameter(Parameter::RandomBlock(input), Ty::U64) + self.tally(Some(input), count), key.lit(0))
            }
        };
        results.iter().zip([key, block, substream]).for_each(|(&value, meaning)| self.replay.define(value, meaning));
    }
}
