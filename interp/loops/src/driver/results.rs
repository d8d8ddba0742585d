//! Reads what a parallel loop's kernel has reported: a clash, a failure, its prints, and the values of its variables.

use frit_gpu::Reduction;
use frit_interp::{BinaryOp, CallArgs, Error, Interpreter, Result, Value, bail};

use super::site::Compiled;
use crate::launch::{self, Launch, Outcome};
use crate::nest::{Accumulator, Cause, Offer, walk};
use crate::program::{BUCKETS, LAST_REPORTED, MOST_PRINTS, Merged, RECORDS_PER_BUCKET, read_ranked};
use crate::recipe::{self, Recipe};
use crate::{OVERFLOW, Refusal};

pub struct Results<'a> {
    pub launch: &'a Launch<'a>,
    pub outcome: &'a Outcome,
    pub compiled: &'a Compiled,
}

/// What stopped the lowest iteration that did not end.
pub enum Failure {
    Error(u64, Error),
    Dependence(Refusal),
}

impl Results<'_> {
    /// As `i = 3, j = 0`.
    fn iteration_text(&self, iteration: u64) -> String {
        let (mut rest, mut parts) = (i128::from(iteration), Vec::new());
        for (counter, count) in self.compiled.axes.iter().zip(self.launch.counts).rev() {
            let value = |formula| self.launch.bound.evaluate(formula).0;
            parts.extend(
                counter
                    .axis
                    .iter()
                    .map(|axis| format!("{} = {}", axis.name, value(&axis.start) + rest % count * value(&axis.step))),
            );
            rest /= count;
        }
        parts.reverse();
        parts.join(", ")
    }

    pub fn clash(&self, interp: &Interpreter) -> Option<Refusal> {
        let &[own @ (1..), other, id, ..] = &self.outcome.status[self.launch.program.reports.clash?..] else {
            return None;
        };
        let mut span = Default::default();
        walk(&self.compiled.nest.body, &mut |node| {
            node.access().filter(|own| u64::from(own.id) == id).into_iter().for_each(|own| span = own.span)
        });
        let code = interp.sources().text(span).unwrap_or_default();
        // The latest of an element's readers may be the very iteration that goes on to write it.
        let others = if other == own {
            "an earlier one".into()
        } else {
            format!("the one with {}", self.iteration_text(other - 1))
        };
        let (code, own) = (code.lines().next().unwrap_or_default(), self.iteration_text(own - 1));
        Some(Refusal(format!("the iteration with {own} and {others} clash at {code}"), span))
    }

    pub fn failure(&self, interp: &mut Interpreter) -> Result<Option<Failure>> {
        let reports = &self.launch.program.reports;
        let Some((first, width)) = reports.failure.filter(|&(first, _)| self.outcome.status[first] != 0) else {
            return Ok(None);
        };
        let (rank, number, words) = read_ranked(&self.outcome.status[first..], width);
        let (iteration, fault) = (LAST_REPORTED + 1 - rank, &reports.faults[number]);
        let message = self.outcome.reader(self.launch.bound, &words).value(interp, &fault.message)?;
        let place = match self.launch.grid {
            Some(grid) => format!("in {}", grid.thread_text(iteration & ((1 << grid.thread_bits()) - 1))),
            None => format!("in the iteration with {}", self.iteration_text(iteration)),
        };
        let error = match (fault.cause, message) {
            (Cause::Dependence, reason) => {
                let reason = format!("{} {place}", reason.as_str().unwrap_or_default());
                return Ok(Some(Failure::Dependence(Refusal(reason, fault.span))));
            }
            (Cause::Error(kind), Value::Str(message)) => Error::new(kind, &*message),
            (Cause::Error(_), exception) => interp.raised(&exception)?,
        };
        let error = error.with_detail(&place);
        let error = fault.trace.iter().fold(error, |error, (span, function)| error.at(*span).leaving(function));
        // A kernel may be launched from anywhere.
        Ok(Some(Failure::Error(iteration, if self.launch.grid.is_some() { error } else { error.at(fault.span) })))
    }

    /// Prints what the iterations up to `last` asked to, as far as no record is missing.
    pub fn print(&self, interp: &mut Interpreter, last: u64) -> Result<()> {
        let (reports, status) = (&self.launch.program.reports, &self.outcome.status);
        let (Some(memory), Some((counters, width))) = (&self.outcome.prints, reports.printing) else { return Ok(()) };
        let (print, mut printed) = (interp.builtin("print")?, 0);
        for (bucket, &count) in status[counters..][..BUCKETS].iter().enumerate().filter(|(_, count)| **count > 0) {
            let mut bytes = vec![0; (count as usize).min(RECORDS_PER_BUCKET) * width * 8];
            memory.read(bucket * RECORDS_PER_BUCKET * width * 8, &mut bytes)?;
            let (words, first_dropped) = (launch::words(&bytes), !status[counters + BUCKETS + bucket]);
            let mut records: Vec<&[u64]> =
                words.chunks(width).filter(|record| record[0] <= last.min(first_dropped)).collect();
            records.sort_by_key(|record| record[0]);
            for record in records.iter().take(MOST_PRINTS - printed) {
                let (call, mut reader) =
                    (&reports.prints[record[1] as usize], self.outcome.reader(self.launch.bound, &record[2..]));
                let mut args = CallArgs::new(reader.values(interp, &call.positional)?);
                for (name, recipe) in &call.keywords {
                    args.keywords.push((name.clone(), reader.value(interp, recipe)?));
                }
                interp.call(&print, args)?;
            }
            printed += records.len();
            if printed > MOST_PRINTS || (first_dropped <= last && first_dropped < u64::MAX) {
                let what = if self.launch.grid.is_some() { "kernel" } else { "prange loop" };
                interp.notice(&format!(
                    "a {what} shows at most {MOST_PRINTS} calls of print, and later ones were left out"
                ));
                break;
            }
        }
        Ok(())
    }

    pub fn assign_variables(&self, interp: &mut Interpreter) -> Result<()> {
        let mut winners: Vec<(u64, &Offer, &[u64])> = Vec::new();
        for (merged, first) in &self.launch.program.reports.results {
            match (merged, &self.outcome.status[*first..]) {
                (Merged::Total(total), words) => self.add_total(interp, total, words)?,
                (Merged::Winner(offers), &[iteration @ (1..), site, ref rest @ ..]) => {
                    winners.push((iteration, &offers[site as usize], rest))
                }
                _ => {}
            }
        }
        // Each type of key has a winner of its own. They meet the variable's old value in the order in which they came.
        winners.sort_by_key(|(iteration, ..)| *iteration);
        for (_, offer, words) in winners {
            let mut reader = self.outcome.reader(self.launch.bound, words);
            if let Some((op, ty)) = offer.rule {
                let (key, best) = (reader.value(interp, &Recipe::Number(ty))?, self.read(interp, offer.variable)?);
                let beats = interp.compare(op, key, best)?;
                if !interp.truth(&beats)? {
                    continue;
                }
            }
            for (variable, recipe) in &offer.values {
                let value = reader.value(interp, recipe)?;
                interp.write(self.launch.variables[*variable].place, value);
            }
        }
        Ok(())
    }

    fn read(&self, interp: &mut Interpreter, variable: usize) -> Result<Value> {
        let variable = &self.launch.variables[variable];
        interp.read(variable.place).ok_or_else(|| interp.unbound(variable.place, &variable.name))
    }

    /// Combines a variable's value from before the loop with what the iterations gave.
    fn add_total(&self, interp: &mut Interpreter, total: &Accumulator, words: &[u64]) -> Result<()> {
        let variable = &self.launch.variables[total.variable];
        if words[total.ty.dtype.parts()] == 0 {
            return Ok(());
        }
        if total.may_overflow && (f64::from_bits(words[2]) - words[0] as i64 as f64).abs() > 2f64.powi(62) {
            bail!(OverflowError, "{OVERFLOW}: '{}'", variable.name);
        }
        let (before, sum) =
            (self.read(interp, total.variable)?, total.ty.value(recipe::accumulated(total.ty.dtype, words)));
        let after = match total.reduction {
            Reduction::Sum => interp.binary(BinaryOp::Add, before, sum),
            Reduction::Product => interp.binary(BinaryOp::Mul, before, sum),
            Reduction::And => interp.binary(BinaryOp::BitAnd, before, sum),
            Reduction::Or => interp.binary(BinaryOp::BitOr, before, sum),
            Reduction::Xor => interp.binary(BinaryOp::BitXor, before, sum),
            extreme => {
                let function =
                    interp.builtin(if extreme == Reduction::Max { "numpy.maximum" } else { "numpy.minimum" })?;
                interp.call(&function, [before, sum])
            }
        }?;
        interp.write(variable.place, after);
        Ok(())
    }
}
