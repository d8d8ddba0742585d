//! Runs a `prange` loop as one kernel, and hands its reductions, prints and errors to the interpreter.
//!
//! Invariant: output and errors are those of the same loop over `range`, up to its first failing iteration.

use super::dependence::{Action, Touch};
use super::inputs::Bound;
use super::launch::Outcome;
use super::patterns::NumType;
use super::program::{
    BUCKETS, Combine, LAST_REPORTED, MOST_PRINTS, OVERFLOW, PIECE_BITS, PIECES, Program, RECORDS_PER_BUCKET, Reduced,
};
use super::root::Root;
use super::settings::Settings;
use super::site::{Refusal, Site};
use super::{launch, recipe};
use frit_interp::syntax::ast::For;
use frit_interp::{BinaryOp, CallArgs, Error, Interpreter, Result, Value, bail, error};

/// One run of a program.
struct Run<'a> {
    program: &'a Program,
    bound: &'a Bound,
    counts: Vec<i128>,
}

/// Returns false if the interpreter must run the loop after all.
pub(super) fn run_parallel(interp: &mut Interpreter, site: &Site, each: &For, range: &Value) -> Result<bool> {
    if !interp.state::<Settings>().compiles_parallel {
        return Ok(false);
    }
    interp.blame(each.iterable.span);
    let (root, given, current) = (Root::Parallel(each), std::slice::from_ref(range), interp.runtime().device()?);
    let (mut variant, mut bound) = site.variant(interp, root, given, &current)?;
    if bound.is_traced {
        return Ok(decline(interp, site, &Refusal("a derivative is taken through it".into(), each.iterable.span)));
    }
    let device = interp.runtime().device_for(bound.arrays.iter().flatten())?;
    if device.id() != current.id() {
        (variant, bound) = site.variant(interp, root, given, &device)?;
    }
    let program = match &variant.outcome {
        Ok(program) => program,
        Err(refusal) => return Ok(decline(interp, site, refusal)),
    };
    let run = Run {
        program,
        bound: &bound,
        counts: program.axes.iter().map(|axis| bound.evaluate(&axis.count, &[]).0).collect(),
    };
    if !program.written.is_empty() && bound.has_shared_rows() {
        return Ok(decline(
            interp,
            site,
            &Refusal("it writes to a list that it reaches in two ways".into(), each.iterable.span),
        ));
    }
    if !run.counts.contains(&0) {
        if let Some([write, other]) = variant.cleared.find(&program.accesses, &bound, &run.counts) {
            let clash = run.clash_text(interp, &write, &other);
            if write.is_certain && other.is_certain {
                let error = error!(ValueError, "the iterations of this prange loop depend on each other: {clash}");
                return Err(error.with_help("write to a second array, or use range").at(other.access.span));
            }
            return Ok(decline(
                interp,
                site,
                &Refusal(format!("its iterations may depend on each other: {clash}"), other.access.span),
            ));
        }
        let outcome = launch::run(interp, &device, program, &bound, &run.counts, true)?;
        let failure = run.failure(interp, &outcome)?;
        outcome.finish_writes(interp, program, &variant.inputs, &bound)?;
        if failure.is_none() {
            outcome.publish_fresh(interp, &bound)?;
        }
        run.print(interp, &outcome, failure.as_ref().map_or(u64::MAX, |(iteration, _)| *iteration))?;
        if let Some((_, error)) = failure {
            return Err(error);
        }
        let results =
            program.reductions.iter().map(|reduced| combined(interp, reduced, &outcome.status[reduced.word..]));
        for (reduced, result) in program.reductions.iter().zip(results.collect::<Result<Vec<_>>>()?) {
            interp.write(reduced.name.slot.into(), result);
        }
    }
    program.gone.iter().for_each(|name| _ = interp.unbind(name.slot.into()));
    interp.gone_with_loop = program.gone.iter().map(|name| (name.slot.into(), name.text.clone())).collect();
    Ok(true)
}

fn decline(interp: &mut Interpreter, site: &Site, Refusal(reason, span): &Refusal) -> bool {
    if !site.has_given_notice.replace(true) {
        let place = interp
            .sources()
            .locate(*span)
            .map_or(String::new(), |place| format!("{}:{}: ", place.source.name, place.line));
        interp.notice(&format!("{place}this prange loop runs in the interpreter, because {reason}"));
    }
    false
}

/// Combines a variable's value from before the loop with what the iterations gave.
fn combined(interp: &mut Interpreter, reduced: &Reduced, words: &[u64]) -> Result<Value> {
    let (place, parts) = (reduced.name.slot.into(), reduced.ty.dtype.parts());
    let before = interp.read(place).ok_or_else(|| interp.unbound(place, &reduced.name.text))?;
    if words[parts] == 0 {
        return Ok(before);
    }
    if reduced.has_shadow && (f64::from_bits(words[2]) - words[0] as i64 as f64).abs() > 2f64.powi(62) {
        bail!(OverflowError, "{OVERFLOW}: '{}'", reduced.name.text);
    }
    let total = NumType::value(reduced.ty, recipe::accumulated(reduced.ty.dtype, words));
    let function = match reduced.combine {
        Combine::Add => return interp.binary(BinaryOp::Add, before, total),
        Combine::Mul => return interp.binary(BinaryOp::Mul, before, total),
        Combine::And => return interp.binary(BinaryOp::BitAnd, before, total),
        Combine::Or => return interp.binary(BinaryOp::BitOr, before, total),
        Combine::Xor => return interp.binary(BinaryOp::BitXor, before, total),
        Combine::Max => interp.builtin("max")?,
        Combine::Min => interp.builtin("min")?,
        Combine::Maximum => interp.builtin("numpy.maximum")?,
        Combine::Minimum => interp.builtin("numpy.minimum")?,
    };
    interp.call(&function, [before, total])
}

impl Run<'_> {
    /// As `i = 3, j = 0`.
    fn iteration_text(&self, positions: &[i128]) -> String {
        let value = |formula| self.bound.evaluate(formula, &[]).0;
        let axes = self.program.axes.iter().zip(positions);
        axes.map(|(axis, position)| format!("{} = {}", axis.name, value(&axis.start) + position * value(&axis.step)))
            .collect::<Vec<_>>()
            .join(", ")
    }

    fn clash_text(&self, interp: &Interpreter, write: &Touch<'_>, other: &Touch<'_>) -> String {
        let text = |touch: &Touch<'_>| {
            let code = interp.sources().text(touch.access.span).unwrap_or_default();
            format!("{} (with {})", code.lines().next().unwrap_or_default(), self.iteration_text(&touch.iteration))
        };
        let verb = if other.access.action == Action::Read { "reads" } else { "writes" };
        format!("{} {verb} an element that {} writes", text(other), text(write))
    }

    /// The lowest failing iteration, and its error.
    fn failure(&self, interp: &mut Interpreter, outcome: &Outcome) -> Result<Option<(u64, Error)>> {
        if self.program.faults.is_empty() {
            return Ok(None);
        }
        let piece = |word: u64| word & ((1 << PIECE_BITS) - 1);
        let (&head @ 1.., pieces) =
            outcome.status[self.program.fault_word..].split_first().expect("the status has a fault record")
        else {
            return Ok(None);
        };
        let words = pieces.chunks(PIECES).take(self.program.fault_words);
        let words: Vec<u64> =
            words.map(|pieces| pieces.iter().rfold(0, |word, &next| word << PIECE_BITS | piece(next))).collect();
        let (iteration, fault) = (LAST_REPORTED + 1 - (head >> PIECE_BITS), &self.program.faults[piece(head) as usize]);
        let message = outcome
            .reader(self.bound, &words)
            .value(interp, &fault.message)
            .and_then(|message| interp.str(&message))?;

        let (mut positions, mut rest) = (self.counts.clone(), i128::from(iteration));
        for (position, count) in positions.iter_mut().zip(&self.counts).rev() {
            (*position, rest) = (rest % count, rest / count);
        }
        let place = format!("in the iteration with {}", self.iteration_text(&positions));
        let error = Error::new(fault.kind, if message.is_empty() { place } else { format!("{message} ({place})") });
        let error = fault.trace.iter().fold(error, |error, (span, function)| error.at(*span).leaving(function));
        Ok(Some((iteration, error.at(fault.span))))
    }

    /// Prints what the iterations up to `last` asked to, as far as no record is missing.
    fn print(&self, interp: &mut Interpreter, outcome: &Outcome, last: u64) -> Result<()> {
        let (Some(memory), Some(counters)) = (&outcome.prints, self.program.print_counters) else { return Ok(()) };
        let (print, width, mut printed) = (interp.builtin("print")?, self.program.print_words, 0);
        for (bucket, &count) in
            outcome.status[counters..][..BUCKETS].iter().enumerate().filter(|(_, count)| **count > 0)
        {
            let mut bytes = vec![0; (count as usize).min(RECORDS_PER_BUCKET) * width * 8];
            memory.read(bucket * RECORDS_PER_BUCKET * width * 8, &mut bytes)?;
            let (words, first_dropped) = (launch::words(&bytes), !outcome.status[counters + BUCKETS + bucket]);
            let mut records: Vec<&[u64]> =
                words.chunks(width).filter(|record| record[0] <= last.min(first_dropped)).collect();
            records.sort_by_key(|record| record[0]);
            for record in records.iter().take(MOST_PRINTS - printed) {
                let (call, mut reader) =
                    (&self.program.prints[record[1] as usize], outcome.reader(self.bound, &record[2..]));
                let mut args = CallArgs::new(reader.values(interp, &call.positional)?);
                for (name, recipe) in &call.keywords {
                    args.keywords.push((name.clone(), reader.value(interp, recipe)?));
                }
                interp.call(&print, args)?;
            }
            printed += records.len();
            if printed > MOST_PRINTS || (first_dropped <= last && first_dropped < u64::MAX) {
                interp.notice(&format!(
                    "a prange loop shows at most {MOST_PRINTS} calls of print, and later ones were left out"
                ));
                break;
            }
        }
        Ok(())
    }
}
