//! The kernel around the rest of a hot `for` or `while` loop, which one CPU thread runs.
//!
//! Where compiled code cannot go on, it leaves, and the interpreter runs the same statement again. Invariant: at every
//! exit, memory and the published variables are as they were when that statement began.

use frit_gpu::element::Elements;
use frit_gpu::kernel::{Builder, Format, Pointer, Sharing, Ty, Val, Variable};
use rustc_hash::FxHashSet;

use super::words::to_word;
use crate::compile::symbols::{Frame, Sym, register};
use crate::compile::{Compiler, Step, Stop, unsupported};
use crate::formula::{Field, Formula, INT64};
use crate::patterns::Path;
use crate::program::{Exit, Kept, TURNS_PER_POLL};
use crate::recipe::Form;
use crate::root::Root;
use frit_interp::Span;
use frit_interp::syntax::ast::{Stmt, StmtKind};

/// The most writes of one statement that can be undone.
const LOG_ENTRIES: u32 = 4096;

/// The most words in a variable's value.
const VARIABLE_WORDS: usize = 24;

#[derive(Default)]
pub struct SequentialLessons {
    /// Statements that cannot be compiled.
    interpreted: FxHashSet<Span>,
    /// Statements that may leave after they have written to memory, and so log what they overwrite.
    logged: FxHashSet<Span>,
}

pub struct Progress<'b> {
    /// Where the interpreter would carry on, if the code left now.
    resume: Exit,
    /// How many compiled loops were open when that began, and whether it has written since.
    loop_depth: usize,
    has_written: bool,
    /// Assignments that wait for their statement to end.
    pending: Vec<(usize, Sym<'b>)>,
    /// For each write, its address, its size and the bits that were there.
    log: Option<Pointer<'b>>,
    logged: Variable<'b>,
    polls: Variable<'b>,
    has_back_edge: bool,
}

impl<'b> Progress<'b> {
    pub fn new(b: &'b Builder) -> Progress<'b> {
        let [logged, polls] = [Ty::U32, Ty::U64].map(|ty| register(b, ty));
        Progress {
            resume: Exit::Finished,
            loop_depth: 0,
            has_written: false,
            pending: Vec::new(),
            log: None,
            logged,
            polls,
            has_back_edge: false,
        }
    }
}

impl<'b> Compiler<'_, 'b> {
    /// Returns the threads in a block.
    pub fn sequential(&mut self) -> Step<u32> {
        let (b, span) = (self.b, self.root.span());
        self.sequential.log =
            (!self.lessons.sequential.logged.is_empty()).then(|| b.local(Format::Full(Ty::U64), 3 * LOG_ENTRIES));
        self.sequential.logged.set(0);
        self.sequential.polls.set(0);
        self.program.fault_word = self.program.status.reserve(2);
        self.program.exits = vec![Exit::Interrupted, Exit::Finished];
        self.start_variables(|_| Sym::Unbound)?;
        let live = self.frame.liveness.at_head(span);
        for (variable, assigned) in self.assigned.clone().into_iter().enumerate() {
            let cell = self.cell_of(variable);
            let is_live = live.contains(&assigned.name.slot) || self.lessons.always_live.contains(&cell);
            let first = if is_live { self.input(Path::Variable(assigned.name))? } else { Sym::Dropped(cell) };
            self.set_cell(cell, first);
        }

        let result = b.block(|failed| {
            let result = b.block(|cancelled| {
                (self.reporting.failed, self.reporting.cancelled) = (Some(failed), Some(cancelled));
                self.restart(Exit::Turn(span));
                let result = self.root_loop(span);
                self.sequential.logged.set(0);
                self.reporting.site.set(1);
                b.leave(failed);
                result
            });
            self.reporting.site.set(0);
            result
        });
        if !matches!(result, Ok(()) | Err(Stop::Unreachable)) {
            return result.map(|()| 1);
        }
        if !self.sequential.has_back_edge {
            unsupported!(self, "no turn can be compiled to its end");
        }
        self.undo_writes();
        let (status, fuel) = (self.status(Sharing::Plain), self.reporting.fuel.get());
        status.store(self.program.fault_word, self.reporting.site.get().to(Ty::U64));
        status.store(
            self.program.fault_word + 1,
            self.sequential.polls.get() * TURNS_PER_POLL + (fuel.lit(TURNS_PER_POLL) - fuel).to(Ty::U64),
        );
        Ok(1)
    }

    fn root_loop(&mut self, span: Span) -> Step<()> {
        let live = self.live_at_head(span);
        let end_of_turn = |this: &mut Self| {
            this.turn(span, this.root.body(), None)?;
            this.sequential.has_back_edge = true;
            this.sequential.logged.set(0);
            Ok(())
        };
        match self.root {
            Root::While(each) => self.repeat(live, i128::MAX, |this| {
                this.restart(Exit::Turn(span));
                this.rejoin(None, |this, holds| {
                    this.require(&each.test, false, holds)?;
                    Err(this.exit_to_interpreter())
                })?;
                end_of_turn(this)
            }),
            Root::For { each } => {
                let taken = self.input_number(Path::Given(1))?;
                let first = self.invariant(Formula::input(taken, Field::Value), (0, INT64.1));
                self.keep_position(span, first.val.to(Ty::U64));
                let iterable = match self.input(Path::Given(0))? {
                    Sym::Record(form @ Form::Range { .. }, _) => {
                        Sym::record(form, self.root_range(&each.iterable)?.map(Sym::from))
                    }
                    other => other,
                };
                let length = self.length(&iterable)?;
                self.count(&first, &length, live, &mut |this, position| {
                    this.begin_turn(span, position.val.to(Ty::U64), |this| {
                        this.nth(&iterable, position).and_then(|item| this.assign(&each.target, &item))
                    })?;
                    end_of_turn(this)
                })
            }
            Root::Parallel(_) => unreachable!("a parallel loop has its own kernel"),
        }
    }

    /// Whether the code is the loop's own, as opposed to that of a function or a generator inside it.
    fn is_resumable(&self) -> bool {
        !self.is_parallel() && self.frame.id == Frame::ROOT
    }

    fn restart(&mut self, resume: Exit) {
        let loop_depth = self.loop_depth();
        let progress = &mut self.sequential;
        (progress.resume, progress.loop_depth, progress.has_written) = (resume, loop_depth, false);
        if progress.log.is_some() {
            progress.logged.set(0);
        }
    }

    /// Marks where a `while` test starts. Running the whole statement again does the same from here.
    pub fn restart_from(&mut self, stmt: Span) {
        if self.is_resumable() {
            self.restart(Exit::Statement(stmt));
        }
    }

    /// Compiles a branch's body, after which the tests that follow belong to the `if` statement again.
    pub fn aside(&mut self, body: impl FnOnce(&mut Self) -> Step<()>) -> Step<()> {
        let Progress { resume, loop_depth, has_written, .. } = self.sequential;
        let result = body(self);
        if self.is_resumable() {
            (self.sequential.resume, self.sequential.loop_depth, self.sequential.has_written) =
                (resume, loop_depth, has_written);
        }
        result
    }

    pub fn resumable(&mut self, stmt: &Stmt, compile: impl FnOnce(&mut Self) -> Step<()>) -> Step<()> {
        if !self.is_resumable() {
            return compile(self);
        }
        self.restart(Exit::Statement(stmt.span));
        if self.lessons.sequential.interpreted.contains(&stmt.span) || matches!(stmt.kind, StmtKind::Return(_)) {
            return Err(self.exit_to_interpreter());
        }
        // A pass that is out of date may fail only for that reason.
        let result = compile(self).and_then(|()| self.publish());
        self.sequential.pending.clear();
        match result {
            Err(Stop::Unsupported(..)) => {
                if !self.is_stale {
                    self.lessons.sequential.interpreted.insert(stmt.span);
                    self.is_stale = true;
                }
                Err(Stop::Unreachable)
            }
            other => other,
        }
    }

    /// Starts a turn of a `for` loop by assigning its target.
    pub fn begin_turn(
        &mut self,
        span: Span,
        position: Val<'b>,
        assign: impl FnOnce(&mut Self) -> Step<()>,
    ) -> Step<()> {
        if !self.is_resumable() {
            return assign(self);
        }
        self.keep_position(span, position);
        self.restart(Exit::Turn(span));
        assign(self)?;
        self.publish()
    }

    fn keep_position(&mut self, span: Span, position: Val<'b>) {
        let word = self.program.word_for(Kept::Position(span), 1);
        self.status(Sharing::Plain).store(word, position);
    }

    pub fn keep_iterable(&mut self, span: Span, iterable: &Sym<'b>) -> Step<()> {
        if self.is_resumable() { self.keep(Kept::Iterable(span), iterable) } else { Ok(()) }
    }

    fn keep(&mut self, what: Kept, sym: &Sym<'b>) -> Step<()> {
        let mut words = Vec::new();
        let recipe = self.describe(sym, &mut words)?;
        if words.len() > VARIABLE_WORDS {
            unsupported!(self, "a variable holds too many numbers");
        }
        self.program.recipes.push(recipe);
        let (first, status) = (self.program.word_for(what, 1 + VARIABLE_WORDS), self.status(Sharing::Plain));
        status.store(first, self.program.recipes.len());
        words.into_iter().enumerate().for_each(|(i, word)| status.store(first + 1 + i, word));
        Ok(())
    }

    /// Hands the interpreter a variable's new value, once the statement has ended.
    pub fn publish_later(&mut self, variable: usize, sym: &Sym<'b>) -> Step<()> {
        if has_identity(sym) {
            unsupported!(self, "a variable is given a list or a function");
        }
        self.sequential.pending.push((variable, sym.clone()));
        Ok(())
    }

    fn publish(&mut self) -> Step<()> {
        std::mem::take(&mut self.sequential.pending)
            .into_iter()
            .try_for_each(|(variable, sym)| self.keep(Kept::Variable(self.assigned[variable].name.slot), &sym))
    }

    pub fn exit_to_interpreter(&mut self) -> Stop {
        if self.sequential.has_written {
            self.need_log();
        }
        let exits = &mut self.program.exits;
        let exit = exits.iter().position(|exit| *exit == self.sequential.resume).unwrap_or_else(|| {
            exits.push(self.sequential.resume);
            exits.len() - 1
        });
        self.reporting.site.set(exit);
        self.reporting.failed.into_iter().for_each(|label| self.b.leave(label));
        Stop::Unreachable
    }

    fn need_log(&mut self) {
        self.is_stale |= self.sequential.resume.span().is_some_and(|span| self.lessons.sequential.logged.insert(span));
    }

    /// Comes before each write to memory.
    pub fn log_write(&mut self, place: Elements<'b>) {
        if self.is_parallel() {
            return;
        }
        if self.loop_depth() > self.sequential.loop_depth {
            self.need_log();
        }
        let is_logged =
            self.sequential.resume.span().is_some_and(|span| self.lessons.sequential.logged.contains(&span));
        if let Some(log) = self.sequential.log.filter(|_| is_logged) {
            let (count, size) = (self.sequential.logged.get(), place.pointer.format.bytes());
            { self.b }.when(count.ge(LOG_ENTRIES - 1), || drop(self.exit_to_interpreter()));
            for part in 0..place.dtype.parts() {
                let (entry, old) = (log.offset((count + part) * 3), to_word(place.pointer.load(part)));
                [place.pointer.base + part as u32 * size, old.lit(size), old]
                    .into_iter()
                    .enumerate()
                    .for_each(|(i, word)| entry.store(i, word));
            }
            self.sequential.logged.set(count + place.dtype.parts());
        }
        self.sequential.has_written = true;
    }

    fn undo_writes(&mut self) {
        let (b, logged) = (self.b, self.sequential.logged);
        let Some(log) = self.sequential.log else { return };
        b.repeat(|done| {
            b.leave_if(logged.get().eq(0), done);
            logged.set(logged.get() - 1);
            let [address, size, old] = [0, 1, 2].map(|i| log.offset(logged.get() * 3).load(i));
            let bytes = Pointer::global(address, Format::U8, Sharing::Plain);
            b.range(size.lit(0), size, 1, |i| bytes.store(i, (old >> (i * 8)).to(Ty::U32)));
        });
    }

    /// Never a reason to stop.
    pub(super) fn count_poll(&mut self) -> Val<'b> {
        self.sequential.polls.set(self.sequential.polls.get() + 1);
        self.b.bool(false)
    }
}

/// Whether rebuilding the value from its parts would make a different object, in a way that shows.
fn has_identity(sym: &Sym<'_>) -> bool {
    match sym {
        Sym::Record(Form::Tuple | Form::Slice | Form::Range { .. } | Form::Characters, items) => {
            items.iter().any(has_identity)
        }
        Sym::Either(_, choices) => choices.iter().any(|(_, choice)| has_identity(choice)),
        _ => matches!(sym, Sym::Record(..) | Sym::Closure(_)),
    }
}
