//! The loop that is being specialised, and what becomes of the variables that it assigns.

mod contests;
mod hot;
mod kept;
mod parallel;
mod running;

use std::rc::Rc;

use frit_interp::code::{Code, Instr, Loop, LoopId, Operand, Pc, Place};
use frit_interp::{Span, Value};

pub use self::hot::has_identity;
pub use self::kept::keep_only_what_is_needed;
use super::symbols::{Int, Sym, range_parts};
use super::{Specialiser, Staged};
use crate::formula::{Field, Formula};
use crate::inputs::{Path, Pattern};
use crate::nest::{Counter, Shape, Variable};

pub struct Root<'a> {
    pub code: &'a Rc<Code>,
    /// A kernel is a whole function, and has none.
    pub id: LoopId,
    pub kind: RootKind,
    /// Whether to leave to the interpreter each statement that works on more than a few elements.
    pub leaves_arrays: bool,
}

#[derive(Clone, PartialEq)]
pub enum RootKind {
    /// The first given value is its range.
    Parallel,
    /// The rest of a `for` loop that the interpreter began. The first given value is how many items are left.
    For(Source),
    While,
    /// A kernel by hand. The given values are its function, its blocks along each axis, and so many arguments.
    Kernel {
        shape: Shape,
        arguments: usize,
    },
}

/// Where a live iterator's remaining items come from. A number is the position of a given value.
#[derive(Clone, PartialEq)]
pub enum Source {
    /// The rest of a range, which is one too.
    Range(usize),
    /// A sequence; the next given value is the position of the next item; and the step from each to the next.
    Items(usize, i8),
    /// With the next count.
    Enumerate(Box<Source>, usize),
    Zip(Vec<Source>),
}

impl Source {
    /// Where each of its positions and counts will be after `left` more items. That stays the same as the loop runs.
    pub fn ends(&self, given: &[Value], left: i128) -> Vec<i128> {
        let int = |position: usize| given[position].as_int().unwrap_or_default();
        match self {
            &Source::Range(position) => match &given[position] {
                Value::Range(range) => vec![
                    i128::from(range.start) + left * i128::from(range.step),
                    range.step.into(),
                    range.stop.into(),
                    i128::from(range.len()) - left,
                ],
                _ => unreachable!("the driver gave a range"),
            },
            &Source::Items(sequence, step) => vec![int(sequence + 1) + left * i128::from(step)],
            Source::Enumerate(items, count) => [items.ends(given, left), vec![int(*count) + left]].concat(),
            Source::Zip(sources) => sources.iter().flat_map(|own| own.ends(given, left)).collect(),
        }
    }
}

impl Root<'_> {
    pub fn each(&self) -> &Loop {
        &self.code.loops[self.id as usize]
    }

    pub fn shape(&self) -> Option<Shape> {
        if let RootKind::Kernel { shape, .. } = self.kind { Some(shape) } else { None }
    }

    pub fn span(&self) -> Span {
        if self.shape().is_some() { self.code.span } else { self.each().span }
    }

    /// Each instruction of the loop that assigns this place.
    fn assignments(&self, place: Place) -> impl Iterator<Item = &Instr> {
        self.each()
            .range()
            .map(|pc| &self.code.instrs[pc as usize])
            .filter(move |instr| instr.writes().contains(&place))
    }
}

impl<'b> Specialiser<'_, 'b> {
    /// Gives the counter of a parallel loop.
    pub fn root_loop(&mut self) -> Staged<Option<Counter>> {
        if let RootKind::Kernel { arguments, .. } = self.root.kind {
            return self.kernel(arguments).map(Some);
        }
        self.find_variables()?;
        if self.is_parallel() {
            self.parallel().map(Some)
        } else {
            self.hot().and_then(|()| self.verify_copies()).map(|()| None)
        }
    }

    fn find_variables(&mut self) -> Staged<()> {
        let root = self.root;
        let mut places: Vec<Place> =
            root.each().range().flat_map(|pc| root.code.instrs[pc as usize].writes()).collect();
        places.sort_unstable();
        places.dedup();
        for (place, name) in places.into_iter().filter_map(|place| Some((place, root.code.name_of(place)?.clone()))) {
            // An array that is updated in place stays what it was.
            if root.assignments(place).all(|instr| matches!(instr, Instr::InPlace { .. })) {
                let input = self.input_number(Path::Variable(place))?;
                if matches!(self.inferred.inputs[input].pattern, Pattern::Array(_)) {
                    continue;
                }
            }
            self.variables.push(Variable { place, name, overwritten: None, is_lost: false, is_read_later: false });
        }
        Ok(())
    }

    pub(super) fn note_assignment(&mut self, variable: usize, sym: &Sym<'b>) -> Staged<()> {
        if self.is_parallel() { self.offer_last(variable, sym) } else { self.publish_later(variable, sym) }
    }

    /// The range that the driver gives. A start or a step that the text fixes is compiled in, since nearly every index
    /// is computed from them; but a hot loop starts wherever the interpreter has got to.
    fn given_range(&mut self, given: usize) -> Staged<[Int<'b>; 4]> {
        let input = self.input_number(Path::Given(given))?;
        let Sym::Record(_, parts) = self.input(Path::Given(given))? else { unreachable!("the driver gave a range") };
        let (mut parts, written) = (range_parts(&parts), self.range_arguments());
        let is_literal =
            |position: usize| written.as_ref().is_some_and(|own| own.get(position).is_none_or(|own| own.is_literal()));
        let has_fixed_start =
            self.is_parallel() && (is_literal(0) || written.as_ref().is_some_and(|own| own.len() == 1));
        for (part, field, is_fixed) in [(0, Field::Start, has_fixed_start), (2, Field::Step, is_literal(2))] {
            if is_fixed {
                let value = self.bound.field(input, field);
                self.assume(Formula::input(input, field), value, true);
                parts[part] = self.int(value);
            }
        }
        Ok(parts)
    }

    /// The arguments of the call that makes the loop's iterable, if one does.
    fn range_arguments(&self) -> Option<Vec<Operand>> {
        let before: Pc = self.root.each().head.checked_sub(3)?;
        match &self.root.code.instrs[before as usize..] {
            [
                Instr::Call { dst: Place::Temp(made), call },
                Instr::Iterate { iterable: Operand::Take(taken), .. },
                ..,
            ] if made == taken => call.positional.iter().map(|item| (!item.is_starred).then_some(item.value)).collect(),
            _ => None,
        }
    }
}
