//! `print` in a parallel loop: each call leaves a record, and the host prints them in the order of their iterations.
//!
//! Records go to a bucket for each power of two of the iteration, so the first iterations always find room.

use frit_gpu::kernel::{Atomic, Format, Pointer, Sharing, Ty, Unary};

use crate::compile::symbols::Sym;
use crate::compile::syntax::Args;
use crate::compile::{Compiler, Step, unsupported};
use crate::program::{Argument, BUCKETS, Print, RECORDS_PER_BUCKET};

impl<'b> Compiler<'_, 'b> {
    pub(super) fn print(&mut self, args: Args<'b>) -> Step<Sym<'b>> {
        if !self.is_parallel() {
            unsupported!(self, "it prints");
        }
        let mut words = Vec::new();
        let positional = args.positional.iter().map(|arg| self.describe(arg, &mut words)).collect::<Step<_>>()?;
        let keywords = args
            .keywords
            .iter()
            .map(|(name, arg)| Ok((name.clone(), self.describe(arg, &mut words)?)))
            .collect::<Step<_>>()?;
        if words.len() > self.lessons.print_words {
            (self.lessons.print_words, self.is_stale) = (words.len(), true);
        }
        self.grid.has_effects = true;
        self.program.print_words = self.lessons.print_words + 2;
        let counters = *self.program.print_counters.get_or_insert_with(|| self.program.status.reserve(2 * BUCKETS));
        let (b, iteration, status) = (self.b, self.grid.iteration(), self.status(Sharing::Plain));
        let records = Pointer::global(self.argument(Argument::Prints, Ty::U64), Format::Full(Ty::U64), Sharing::Plain);

        let bucket = iteration.lit(64) - iteration.unary(Unary::LeadingZeros);
        let ticket = status.atomic(Atomic::Add, bucket + counters, 1);
        let record = records.offset((bucket * RECORDS_PER_BUCKET + ticket) * self.program.print_words);
        let header = [iteration, iteration.lit(self.program.prints.len())];
        b.if_else(
            ticket.lt(RECORDS_PER_BUCKET),
            || header.iter().chain(&words).enumerate().for_each(|(i, &word)| record.store(i, word)),
            || _ = status.atomic(Atomic::Max, bucket + (counters + BUCKETS), !iteration),
        );
        self.program.prints.push(Print { positional, keywords });
        Ok(Sym::NONE)
    }
}
