//! The kernel around a parallel loop's body: which thread runs which iteration, and what happens when one fails.
//!
//! Invariant: a thread takes its iterations in rising order and stops at its first failure, so the lowest failing
//! iteration of all is among those recorded.

use frit_gpu::kernel::{Atomic, Builder, Sharing, Shuffle, Special, Ty, Val, Variable};

use crate::compile::control::Jumps;
use crate::compile::symbols::{Cell, Frame, Int, Sym, range_parts, register};
use crate::compile::{Compiler, Step, Stop, unsupported};
use crate::formula::{Formula, INT32, INT64, Interval, Op};
use crate::program::{Argument, Axis, LAST_REPORTED, PIECE_BITS, PIECES, Spread, WARP};
use crate::recipe::Form;
use crate::usage;
use frit_interp::Span;
use frit_interp::syntax::ast::{ExprKind, For, Stmt, StmtKind};

const MOST_AXES: usize = 6;

/// What a block may use to merge its threads' partial results.
const SHARED_BYTES: usize = 47 << 10;

#[derive(Default)]
pub struct GridLessons {
    /// The number of iterations along each inner axis of the grid.
    inner_counts: Vec<Formula>,
    /// Inner loops that cannot be axes of the grid.
    sequential: Vec<Span>,
    has_scratch: bool,
    may_fail: bool,
    is_long: bool,
}

pub struct Grid<'b> {
    /// The iteration, counted through the whole grid.
    counter: Option<Variable<'b>>,
    positions: Vec<Val<'b>>,
    /// The draws so far in this iteration.
    pub draws: Variable<'b>,
    /// Whether the iteration has done anything that shows outside it.
    pub has_effects: bool,
    /// The assigned variables that are given a value of their own somewhere.
    overwritten: Vec<(Cell, Span)>,
}

impl<'b> Grid<'b> {
    pub fn new(b: &'b Builder) -> Grid<'b> {
        let draws = register(b, Ty::U64);
        Grid { counter: None, positions: Vec::new(), draws, has_effects: false, overwritten: Vec::new() }
    }

    pub fn iteration(&self) -> Val<'b> {
        self.counter.expect("only a parallel loop has iterations").get().to(Ty::U64)
    }

    pub fn note_overwritten(&mut self, cell: Cell, span: Span) {
        self.overwritten.push((cell, span));
    }
}

impl<'b> Compiler<'_, 'b> {
    /// Returns the threads in a block.
    pub fn parallel(&mut self, each: &For) -> Step<u32> {
        let (b, is_gpu) = (self.b, self.options.target.is_gpu);
        let range = self.root_range(&each.iterable)?;
        self.start_variables(Sym::running)?;
        let has_float_sums = self.lessons.reductions.iter().any(|reduced| reduced.depends_on_order());
        let (threads, spread) = match self.lessons.grid.has_scratch {
            _ if !is_gpu => (1, Spread::Chunks),
            true => (64, if has_float_sums { Spread::Strides } else { Spread::Claims }),
            false if self.lessons.reductions.len() > 8 => (32, Spread::Strides),
            false => (128, Spread::Strides),
        };
        self.program.spread = spread;
        self.program.fault_words = self.lessons.fault_words;
        if self.lessons.grid.may_fail {
            self.program.fault_word = self.program.status.reserve(1 + PIECES * self.lessons.fault_words);
        }
        self.reporting.words = (0..self.lessons.fault_words).map(|_| register(b, Ty::U64)).collect();
        self.start_reductions();

        let ty = if is_gpu && !self.lessons.grid.is_long { Ty::U32 } else { Ty::U64 };
        let (block, thread) = (b.special(Special::Block).to(ty), b.special(Special::Thread).to(ty));
        let (own, count) = (block * threads + thread, self.argument(Argument::Iterations, ty));
        let sharer = if is_gpu { own / WARP } else { block };
        self.scratch.arena = Some(
            self.argument(Argument::Arena, Ty::U64) + sharer.to(Ty::U64) * self.argument(Argument::ArenaShare, Ty::U64),
        );
        let (first, end, stride) = match spread {
            Spread::Chunks => {
                let chunk = self.argument(Argument::Chunk, ty);
                (block * chunk, (block * chunk + chunk).min(count), block.lit(1))
            }
            _ => (own, count, b.special(Special::BlockCount).to(ty) * threads),
        };
        let (counter, is_stopped) = (b.variable(first), b.variable(b.bool(false)));
        self.grid.counter = Some(counter);

        let result = b.repeat(|done| {
            if spread == Spread::Claims {
                // Whichever warps are resident share the work, however many that turns out to be.
                let (claims, claimed) = (self.program.status.reserve(1), b.variable(own.lit(0)));
                b.leave_if(is_stopped.get().ballot().ne(0), done);
                let status = self.status(Sharing::Plain);
                b.when((thread % WARP).eq(0), || claimed.set(status.atomic(Atomic::Add, claims, WARP).to(ty)));
                let first = claimed.get().shuffle(Shuffle::Index, 0);
                b.leave_if(first.ge(end), done);
                counter.set(first + thread % WARP);
            } else {
                b.leave_if(counter.get().ge(end), done);
            }
            b.block(|next| {
                let result = b.block(|cancelled| {
                    let result = b.block(|failed| {
                        (self.reporting.failed, self.reporting.cancelled) = (Some(failed), Some(cancelled));
                        if spread == Spread::Claims {
                            b.leave_if(counter.get().ge(end), next);
                        }
                        let result = self.iteration(each, &range);
                        counter.set(counter.get() + stride);
                        b.leave(next);
                        result
                    });
                    self.record_failure();
                    result
                });
                if spread == Spread::Claims {
                    is_stopped.set(true)
                } else {
                    b.leave(done)
                }
                result
            })
        });
        if !matches!(result, Ok(()) | Err(Stop::Unreachable)) {
            return result.map(|()| threads);
        }
        if self.lessons.reductions.iter().map(|reduced| reduced.words()).sum::<usize>() * 8 * threads as usize
            > SHARED_BYTES
        {
            unsupported!(self, "it has too many reductions");
        }
        self.finish_reductions(threads);
        self.finish_grid().map(|()| threads)
    }

    fn iteration(&mut self, each: &For, range: &[Int<'b>; 4]) -> Step<()> {
        self.grid.draws.set(0);
        let Some(mut rest) = self.grid.counter.map(Variable::get) else { unreachable!("the grid has a counter") };
        for count in self.lessons.grid.inner_counts.clone().into_iter().rev() {
            let count = self.argument(Argument::Formula(count, rest.ty()), rest.ty());
            self.grid.positions.insert(0, rest - rest / count * count);
            rest = rest / count;
        }
        self.grid.positions.insert(0, rest);
        match self.rejoin(Some((Frame::ROOT, Default::default())), |this, end| {
            this.jumps = Jumps { next_turn: Some(end), ..Jumps::default() };
            this.axis(each, range)
        }) {
            Ok(()) => {
                self.program.most_turns = (!self.reporting.has_poll).then_some(1 + self.reporting.owed as u64);
                self.end_turn(false)
            }
            other => other,
        }
    }

    fn axis(&mut self, each: &For, [start, stop, step, count]: &[Int<'b>; 4]) -> Step<()> {
        let axis = self.program.axes.len();
        let name = self.interp.sources().text(each.target.span).unwrap_or_default();
        self.program.axes.push(Axis {
            name,
            start: start.formula.clone(),
            step: step.formula.clone(),
            count: count.formula.clone(),
        });
        let most = self.bounds(count).1.min(if self.lessons.grid.is_long { INT64.1 } else { INT32.1 });
        let val = self.grid.positions.get(axis).copied().unwrap_or_else(|| self.clock.get());
        let position = Int::new(val.to(self.register_for((0, most))), (0, (most - 1).max(1)), Formula::grid(axis));
        let item = self.range_item(start, stop, step, &position);
        self.assign(&each.target, &item.into())?;

        let Some((prefix, span, inner)) =
            nested(&each.body).filter(|(_, span, _)| !self.lessons.grid.sequential.contains(span))
        else {
            return self.block(&each.body);
        };
        self.block(prefix)?;
        let iterable = self.at(span, |this| this.eval(&inner.iterable))?;
        let range = match &iterable {
            Sym::Record(Form::Range { is_parallel: true }, parts) => Some(range_parts(parts)),
            _ => None,
        };
        // What comes before the inner loop runs again in each of its iterations, so it must do nothing else.
        let inner_names = usage::assigned(Some(&inner.target), &inner.body);
        let is_shared = usage::assigned(Some(&each.target), prefix)
            .iter()
            .any(|own| inner_names.iter().any(|other| other.name.slot == own.name.slot));
        let is_pure = !self.grid.has_effects && !is_shared && axis + 1 < MOST_AXES;
        let Some(range) = range.filter(|range| is_pure && range.iter().all(|part| part.formula.is_invariant)) else {
            return self.keep_sequential(span, axis);
        };
        if self.lessons.grid.inner_counts.get(axis) != Some(&range[3].formula) {
            self.lessons.grid.inner_counts.truncate(axis);
            self.lessons.grid.inner_counts.push(range[3].formula.clone());
            self.is_stale = true;
        }
        let (made, effects) = (self.scratch.made.clone(), self.effects);
        let result = self.at(span, |this| this.axis(inner, &range));
        let is_written = made.iter().any(|owner| self.last_writes.get(owner).is_some_and(|&last| last > effects));
        if is_written || matches!(result, Err(Stop::Unsupported(..))) {
            self.keep_sequential(span, axis)
        } else {
            result
        }
    }

    fn keep_sequential(&mut self, span: Span, axis: usize) -> Step<()> {
        self.lessons.grid.sequential.push(span);
        self.lessons.grid.inner_counts.truncate(axis);
        self.is_stale = true;
        Err(Stop::Unsupported(String::new(), span))
    }

    /// The positions that each axis met so far can take.
    pub fn grid_bounds(&self) -> Vec<Interval> {
        self.program.axes.iter().map(|axis| (0, (self.bound.evaluate(&axis.count, &[]).1 - 1).max(0))).collect()
    }

    /// A number that neighbouring iterations share, and that does not depend on timing.
    pub fn neighbourhood(&self) -> Val<'b> {
        if self.options.target.is_gpu {
            self.grid.iteration() / WARP
        } else {
            self.b.special(Special::Block).to(Ty::U64)
        }
    }

    /// Larger for earlier iterations, above room for one piece of a word.
    fn rank(&self) -> Val<'b> {
        (self.b.int(Ty::U64, LAST_REPORTED + 1) - self.grid.iteration().min(LAST_REPORTED)) << PIECE_BITS
    }

    /// Each word of the record keeps its greatest offer, so all of them come from one iteration with no lock.
    fn record_failure(&mut self) {
        if self.program.faults.is_empty() {
            return;
        }
        let (status, rank, first) = (self.status(Sharing::Plain), self.rank(), self.program.fault_word);
        status.atomic(Atomic::Max, first, rank | self.reporting.site.get().to(Ty::U64));
        for (i, word) in self.reporting.words.iter().enumerate() {
            for piece in 0..PIECES {
                let bits = (word.get() >> (PIECE_BITS * piece as u32)) & ((1u64 << PIECE_BITS) - 1);
                status.atomic(Atomic::Max, first + 1 + PIECES * i + piece, rank | bits);
            }
        }
    }

    pub(super) fn has_earlier_failure(&mut self) -> Val<'b> {
        if !self.lessons.grid.may_fail {
            return self.b.bool(false);
        }
        (self.status(Sharing::Volatile).load(self.program.fault_word) >> PIECE_BITS).gt(self.rank() >> PIECE_BITS)
    }

    fn finish_grid(&mut self) -> Step<()> {
        for reduced in &self.lessons.reductions {
            let Some(variable) = self.assigned.iter().position(|assigned| assigned.name.slot == reduced.name.slot)
            else {
                continue;
            };
            if let Some(&(_, span)) = self.grid.overwritten.iter().find(|(cell, _)| *cell == self.cell_of(variable)) {
                self.span = span;
                return Err(self.unexpected("", &Sym::running(variable)));
            }
        }
        let is_reduced = |slot| self.lessons.reductions.iter().any(|reduced| reduced.name.slot == slot);
        let is_overwritten = |variable| self.grid.overwritten.iter().any(|(cell, _)| *cell == self.cell_of(variable));
        let gone = self
            .assigned
            .iter()
            .enumerate()
            .filter(|(variable, assigned)| !is_reduced(assigned.name.slot) && is_overwritten(*variable));
        self.program.gone = gone.map(|(_, assigned)| assigned.name.clone()).collect();

        let total = self.program.axes.iter().fold(Formula::constant(1), |total, axis| total.with(Op::Mul, &axis.count));
        let is_long = total.with(Op::Compare(frit_interp::CompareOp::Gt), &Formula::constant(INT32.1));
        let (has_scratch, is_long_now) = (!self.program.scratch.is_empty(), self.bound.evaluate(&is_long, &[]).1 > 0);
        let (lessons, may_fail) = (&mut self.lessons.grid, !self.program.faults.is_empty());
        self.is_stale |= std::mem::replace(&mut lessons.may_fail, may_fail) != may_fail;
        self.is_stale |= (has_scratch && !lessons.has_scratch) || (is_long_now && !lessons.is_long);
        (lessons.has_scratch, lessons.is_long) = (lessons.has_scratch || has_scratch, lessons.is_long || is_long_now);
        if lessons.inner_counts.len() + 1 > self.program.axes.len().max(1) {
            lessons.inner_counts.truncate(self.program.axes.len().saturating_sub(1));
            self.is_stale = true;
        }
        if !lessons.is_long {
            self.program.assume(is_long, 0, true);
        }
        self.program.has_wide_offsets = self.lessons.is_wide;
        self.verify_copies()?;
        self.settle_accesses()
    }
}

/// The loop that ends a body, if only assignments to variables come before it.
fn nested(body: &[Stmt]) -> Option<(&[Stmt], Span, &For)> {
    let (last, prefix) = body.split_last()?;
    let StmtKind::For(inner) = &last.kind else { return None };
    let may_be_parallel = matches!(&inner.iterable.kind, ExprKind::Call(call) if !matches!(&call.callee.kind, ExprKind::Name(name) if &*name.text == "range"));
    let is_plain = may_be_parallel
        && inner.otherwise.is_empty()
        && prefix.iter().all(|stmt| matches!(stmt.kind, StmtKind::Assign { .. }));
    is_plain.then_some((prefix, last.span, inner))
}
