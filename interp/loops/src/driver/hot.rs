//! Hands a plain loop to compiled code once it is hot, and takes it back wherever that code stops.
//!
//! Invariant: nothing that a program can see changes, but its speed. A loop that gains too little is left alone for
//! twice as long each time.

use std::rc::Rc;

use frit_gpu::DeviceId;
use frit_interp::code::{Code, LoopId, Pc, Place};
use frit_interp::{Error, ErrorKind, Interpreter, Iter, Range, Result, Value};

use super::settings::Settings;
use super::site::Site;
use crate::launch::{Launch, Outcome};
use crate::nest::Kept;
use crate::specialise::{Root, RootKind, Source};

// Costs, in iterations of an interpreted loop.
const ENTRY_COST: u64 = 12;
const COPIED_NUMBERS_PER_ITERATION: u64 = 8;
const MOVED_BYTES_PER_ITERATION: u64 = 4096;

/// Types that keep changing make a loop not worth compiling again.
const MOST_COMPILATIONS: u32 = 8;

/// How deep iterators may nest, as in `enumerate(zip(a, reversed(b)))`.
const DEEPEST_SOURCE: u32 = 8;

/// Gives the position to go on from, if compiled code ran.
#[cold]
pub fn run(interp: &mut Interpreter, site: &Site, code: &Rc<Code>, id: LoopId) -> Result<Option<Pc>> {
    let (each, mut given) = (&code.loops[id as usize], Vec::new());
    let (heat, iterator) = (&each.heat, interp.loop_iterator(each).and_then(|live| live.state()));
    let kind = match iterator.as_deref().map(|iterator| (iterator, iterator.remaining())) {
        Some((_, Some(0))) => return Ok(None),
        Some((iterator, left)) => left.filter(|&left| left < 1 << 62).and_then(|left| {
            given.push(left.into());
            source_of(iterator, &mut given, DEEPEST_SOURCE).map(RootKind::For)
        }),
        None => Some(RootKind::While),
    };
    drop(iterator);
    // Unless the run goes well, the loop must earn its next try.
    heat.due.set(if site.compilations.get() < MOST_COMPILATIONS {
        heat.iterations.get().saturating_mul(2)
    } else {
        u64::MAX
    });
    let Some(kind) = kind.filter(|_| site.compilations.get() < MOST_COMPILATIONS) else { return Ok(None) };

    interp.blame(each.span);
    let device = interp.runtime().open_device(DeviceId::Cpu)?;
    let (variant, bound) = site.variant(interp, &Root { code, id, kind }, &given, &device)?;
    let Some(compiled) = variant.outcome.as_ref().ok().filter(|_| !bound.is_traced) else { return Ok(None) };
    let Ok(program) = compiled.program(&variant, &Rc::default()) else { return Ok(None) };
    let moved = bound.arrays.iter().flatten().map(|array| array.bytes_off_host() as u64).sum::<u64>()
        / MOVED_BYTES_PER_ITERATION;
    if moved > heat.iterations.get() || (!program.needs.written.is_empty() && bound.has_shared_rows()) {
        return Ok(None);
    }
    interp.runtime().compute_small_on_host(bound.arrays.iter().flatten())?;
    let launch = Launch {
        program: &program,
        inputs: &variant.inputs,
        variables: &compiled.nest.variables,
        bound: &bound,
        counts: &[],
        for_gpu: None,
        work: 0,
    };
    let outcome = match launch.run(interp, &device) {
        Err(error) if error.kind() == ErrorKind::MemoryError => return Ok(None),
        other => other?,
    };
    let pc = take_back(interp, code, id, &launch, &outcome)?;
    launch.commit(interp, &outcome, false)?;

    let (iterations, hot_after) = (outcome.status[program.reports.exit + 1], interp.state::<Settings>().hot_after);
    let cost = ENTRY_COST + bound.copied as u64 / COPIED_NUMBERS_PER_ITERATION + moved;
    let credit = (site.credit.get() + iterations.min(1 << 40) as i64 - cost as i64).clamp(-1, hot_after as i64);
    // One loss proves nothing: the loop may have been about to end.
    let is_losing = credit < 0 && site.credit.get() < 0;
    site.credit.set(if is_losing { 0 } else { credit });
    // A test asks for compiled code at every iteration.
    if !is_losing || hot_after <= 1 {
        heat.due.set(heat.iterations.get());
    }
    interp.add_iterations(cost + iterations.min(hot_after) / 16);
    pc.map(Some).ok_or_else(Error::interrupted)
}

/// Describes what an iterator really holds, whatever has become of the names that it was made from.
fn source_of(iterator: &Iter, given: &mut Vec<Value>, depth: u32) -> Option<Source> {
    let (first, inner) = (given.len(), depth.checked_sub(1)?);
    let (sequence, position, step) = match iterator {
        &Iter::Range { range, position, length } if position < length => {
            given.push(Range { start: range.at(position), ..range }.into());
            return Some(Source::Range(first));
        }
        Iter::Enumerate { items, count } => {
            given.push((*count)?.into());
            return Some(Source::Enumerate(Box::new(source_of(items, given, inner)?), first));
        }
        Iter::Zip { sources, .. } => {
            return sources.iter().map(|own| source_of(own, given, inner)).collect::<Option<_>>().map(Source::Zip);
        }
        Iter::Shared(shared) => return source_of(&*shared.state()?, given, inner),
        Iter::List(list, position) => (Value::List(list.clone()), *position, 1),
        Iter::ReversedList(list, left) => (Value::List(list.clone()), left.checked_sub(1)?, -1),
        Iter::Tuple(tuple, position) => (Value::Tuple(tuple.clone()), *position, 1),
        Iter::Rows(array, position) => (array.clone().into(), *position, 1),
        Iter::Characters(text, offset) => (Value::Str(text.clone()), text[..*offset].chars().count(), 1),
        _ => return None,
    };
    given.extend([sequence, position.into()]);
    Some(Source::Items(first, step))
}

/// Writes back the variables that the code assigned, and sets the iterators for the place where it stopped. After Ctrl-C
/// there is none.
fn take_back(
    interp: &mut Interpreter,
    code: &Code,
    root: LoopId,
    launch: &Launch<'_>,
    outcome: &Outcome,
) -> Result<Option<Pc>> {
    let (reports, status) = (&launch.program.reports, &outcome.status);
    let kept = |interp: &mut Interpreter, what: Kept| {
        let word = reports.kept.iter().find(|(own, _)| *own == what).map(|&(_, word)| word);
        let found = word.and_then(|word| Some((&reports.recipes[(status[word] as usize).checked_sub(1)?], word)));
        found.map(|(recipe, word)| outcome.reader(launch.bound, &status[word + 1..]).value(interp, recipe)).transpose()
    };
    for (number, variable) in launch.variables.iter().enumerate() {
        kept(interp, Kept::Variable(number))?.into_iter().for_each(|value| interp.write(variable.place, value));
    }
    let Some(pc) = (status[reports.exit] as usize).checked_sub(1).map(|number| reports.checkpoints[number]) else {
        return Ok(None);
    };
    for (id, each) in (0..).zip(&code.loops).skip(root as usize).filter(|(_, each)| each.range().contains(&pc)) {
        let Some(register) = each.iterator else { continue };
        if let Some(iterable) = kept(interp, Kept::Iterable(id))? {
            let iterator = interp.iterate(&iterable)?;
            interp.write(Place::Temp(register), Value::iterator("iterator", iterator));
        }
        let position = kept(interp, Kept::Position(id))?.and_then(|position| position.as_int()).unwrap_or(0);
        if let Some(mut iterator) = interp.loop_iterator(each).and_then(|live| live.state()) {
            iterator.advance(position as u64 + u64::from(pc != each.head));
        }
    }
    Ok(Some(pc))
}
