//! Describes a live loop's iterator to compiled code, and sets the interpreter's frame to where that code stopped.

use std::borrow::Cow;

use frit_interp::code::{Code, LoopId, Pc, Place};
use frit_interp::{Interpreter, Iter, Range, Result, Value};

use crate::launch::{Launch, Outcome};
use crate::nest::Kept;
use crate::program::{KeptWords, exit, read_ranked};
use crate::specialise::Source;

/// Describes what an iterator really holds, whatever has become of the names that it was made from.
pub fn source_of(iterator: &Iter, given: &mut Vec<Value>, depth: u32) -> Option<Source> {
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
pub fn take_back(
    interp: &mut Interpreter,
    code: &Code,
    root: LoopId,
    launch: &Launch<'_>,
    outcome: &Outcome,
) -> Result<Option<Pc>> {
    let (reports, status) = (&launch.program.reports, &outcome.status);
    let latest = |place: &KeptWords| {
        let ranked = place.ranked.map(|(rank, record)| (status[rank], read_ranked(&status[record..], place.count)));
        let (number, words) = match ranked {
            Some((own, (rank, number, words))) if rank > own => (number, Cow::from(words)),
            _ => (status[place.first] as usize, Cow::from(&status[place.first + 1..])),
        };
        Some((&reports.recipes[number.checked_sub(1)?], words))
    };
    if outcome.arena.share_bytes > 0 {
        reports.kept.iter().filter_map(latest).for_each(|(recipe, words)| recipe.claim(&words, &outcome.arena));
        launch.appends(outcome).for_each(|(_, recipe, words)| recipe.claim(words, &outcome.arena));
    }
    let kept = |interp: &mut Interpreter, what: Kept| {
        let found = reports.kept.iter().find(|own| own.what == what).and_then(latest);
        found.map(|(recipe, words)| outcome.reader(launch.bound, &words).value(interp, recipe)).transpose()
    };
    for (number, variable) in launch.variables.iter().enumerate() {
        kept(interp, Kept::Variable(number))?.into_iter().for_each(|value| interp.write(variable.place, value));
    }
    let number = (status[reports.exit + exit::CHECKPOINT] as usize).checked_sub(1);
    let Some(pc) =
        number.filter(|_| status[reports.exit + exit::TROUBLE] == 0).map(|number| reports.checkpoints[number])
    else {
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
