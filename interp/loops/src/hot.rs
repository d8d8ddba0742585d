//! Hands a plain loop to compiled code once it is hot, and takes it back wherever that code stops.
//!
//! Invariant: nothing that a program can see changes, but its speed. A loop that gains too little is left alone for
//! twice as long each time.

use frit_gpu::{DeviceId, RandomStream};

use super::inputs::Bound;
use super::launch;
use super::launch::Outcome;
use super::program::{Exit, Kept, Program};
use super::root::Root;
use super::settings::Settings;
use super::site::Site;
use frit_interp::arrays::Generator;
use frit_interp::code::{Code, Heat, Loop, Pc, Place};
use frit_interp::syntax::ast::StmtKind;
use frit_interp::{Error, ErrorKind, Interpreter, Iter, Result, Span, Value};

// Costs, in turns of an interpreted loop.
const ENTRY_COST: u64 = 12;

const COPIED_NUMBERS_PER_TURN: u64 = 8;

const MOVED_BYTES_PER_TURN: u64 = 4096;

/// Types that keep changing make a loop not worth compiling again.
const MOST_COMPILATIONS: u32 = 8;

/// What a compiled run leaves for the interpreter to carry on with.
struct Resumption {
    exit: Exit,
    /// Each `for` loop's iterable, and the position of its present item.
    loops: Vec<(Span, Option<Value>, u64)>,
}

impl Resumption {
    fn of(&self, span: Span) -> (Value, u64) {
        let found = self.loops.iter().find(|(known, ..)| *known == span);
        found.map_or((Value::None, 0), |(_, iterable, position)| (iterable.clone().unwrap_or_default(), *position))
    }
}

/// Gives the position to go on from, if compiled code ran.
#[cold]
pub(super) fn run_hot(
    interp: &mut Interpreter,
    code: &Code,
    each: &Loop,
    site: &Site,
    stmt: &StmtKind,
) -> Result<Option<Pc>> {
    let mut first = 0;
    let (root, given) = match stmt {
        StmtKind::While(tree) => (Root::While(tree), Vec::new()),
        StmtKind::For(tree) => {
            let iterator = interp.loop_iterator(each).and_then(|live| live.state());
            let Some((sequence, position)) = iterator.as_deref().and_then(sequence_of) else {
                each.heat.due.set(u64::MAX);
                return Ok(None);
            };
            if iterator.and_then(|iterator| iterator.remaining()) == Some(0) {
                return Ok(None);
            }
            first = position as u64;
            (Root::For { each: tree }, vec![sequence, position.into()])
        }
        _ => return Ok(None),
    };
    let Some(resumption) = run_compiled(interp, site, &each.heat, root, &given)? else { return Ok(None) };
    let is_at = |inner: &Loop| matches!(resumption.exit, Exit::Turn(span) if span == inner.span || inner.tree.as_ref().is_some_and(|tree| tree.1 == span));
    let pc = match resumption.exit {
        Exit::Statement(span) => {
            code.statements.iter().find(|statement| statement.span == span).map(|statement| statement.pc)
        }
        Exit::Turn(_) => code.loops.iter().find(|inner| inner.tree.is_some() && is_at(inner)).map(|inner| inner.head),
        _ => Some(each.head),
    };
    let pc = pc.expect("an exit is inside its loop");
    if let Some(mut iterator) = interp.loop_iterator(each).and_then(|live| live.state()) {
        let taken = match resumption.exit {
            Exit::Finished => iterator.remaining().unwrap_or(0),
            _ => resumption.of(each.span).1 + u64::from(!is_at(each)) - first,
        };
        iterator.advance(taken);
    }
    for inner in code.loops_around(pc).filter(|inner| inner.head > each.head) {
        if let (Some(register), Some((_, span))) = (inner.iterator, &inner.tree) {
            let (iterable, position) = resumption.of(*span);
            let mut iterator = interp.iterate(&iterable)?;
            iterator.advance(position + u64::from(!is_at(inner)));
            interp.write(Place::Temp(register), Value::iterator("iterator", iterator));
        }
    }
    Ok(Some(pc))
}

/// `None` if nothing ran.
fn run_compiled(
    interp: &mut Interpreter,
    site: &Site,
    heat: &Heat,
    root: Root<'_>,
    given: &[Value],
) -> Result<Option<Resumption>> {
    // Unless the run goes well, the loop must earn its next try.
    heat.due.set(heat.iterations.get().saturating_mul(2));
    if site.compilations.get() >= MOST_COMPILATIONS {
        heat.due.set(u64::MAX);
        return Ok(None);
    }
    interp.blame(root.span());
    let device = interp.runtime().open_device(DeviceId::Cpu)?;
    let (variant, bound) = site.variant(interp, root, given, &device)?;
    let Ok(program) = &variant.outcome else { return Ok(None) };
    if bound.is_traced {
        return Ok(None);
    }
    let moved: u64 = bound.arrays.iter().flatten().map(|array| array.bytes_off_host() as u64).sum();
    let cost = ENTRY_COST + bound.copied as u64 / COPIED_NUMBERS_PER_TURN + moved / MOVED_BYTES_PER_TURN;
    if moved / MOVED_BYTES_PER_TURN > heat.iterations.get() || (!program.written.is_empty() && bound.has_shared_rows())
    {
        return Ok(None);
    }
    interp.runtime().compute_small_on_host(bound.arrays.iter().flatten())?;
    let outcome = match launch::run(interp, &device, program, &bound, &[], false) {
        Err(error) if error.kind() == ErrorKind::MemoryError => return Ok(None),
        other => other?,
    };
    let resumption = take_back(interp, program, &bound, &outcome)?;
    outcome.finish_writes(interp, program, &variant.inputs, &bound)?;

    let turns = outcome.status[program.fault_word + 1];
    let hot_after = interp.state::<Settings>().hot_after;
    let credit = (site.credit.get() + turns.min(1 << 40) as i64 - cost as i64).clamp(-1, hot_after as i64);
    // One loss proves nothing: the loop may have been about to end.
    let is_losing = credit < 0 && site.credit.get() < 0;
    site.credit.set(if is_losing { 0 } else { credit });
    // A test asks for compiled code at every turn.
    if !is_losing || hot_after <= 1 {
        heat.due.set(heat.iterations.get());
    }
    interp.add_iterations(cost + turns.min(hot_after) / 16);
    match resumption.exit {
        Exit::Interrupted => Err(Error::interrupted()),
        _ => Ok(Some(resumption)),
    }
}

/// Writes back the variables that the code assigned, and moves the random generators on.
fn take_back(interp: &mut Interpreter, program: &Program, bound: &Bound, outcome: &Outcome) -> Result<Resumption> {
    let (status, mut loops) = (&outcome.status, Vec::new());
    let value = |interp: &mut Interpreter, word: usize| {
        let recipe = (status[word] as usize).checked_sub(1).map(|number| &program.recipes[number]);
        recipe.map(|recipe| outcome.reader(bound, &status[word + 1..]).value(interp, recipe)).transpose()
    };
    let exit = program.exits[status[program.fault_word] as usize];
    for &(kept, word) in &program.kept {
        match kept {
            Kept::Variable(slot) => value(interp, word)?.into_iter().for_each(|value| interp.write(slot.into(), value)),
            Kept::Position(span) if exit != Exit::Finished => {
                let iterable = program.kept.iter().find(|(other, _)| *other == Kept::Iterable(span));
                loops.push((span, iterable.map_or(Ok(None), |&(_, word)| value(interp, word))?, status[word]));
            }
            _ => {}
        }
    }
    for &(input, word) in &program.generators {
        if let Some(Generator { stream, .. }) = bound.values[input].downcast() {
            stream.set(RandomStream { block: stream.get().block.wrapping_add(status[word]), ..stream.get() });
        }
    }
    Ok(Resumption { exit, loops })
}

/// What an iterator goes through, and its position there.
fn sequence_of(iterator: &Iter) -> Option<(Value, usize)> {
    Some(match iterator {
        &Iter::Range { range, position, .. } => (range.into(), position as usize),
        Iter::List(list, position) => (Value::List(list.clone()), *position),
        Iter::Tuple(tuple, position) => (Value::Tuple(tuple.clone()), *position),
        Iter::Rows(array, position) => (array.clone().into(), *position),
        _ => return None,
    })
}
