//! Runs the straight-line code that follows `a[mask]`, for as long as it needs no [`Selection`] packed.
//!
//! A selection is no value: it is kept here, beside the register that stands empty for it. Any instruction that has no
//! form for one finds the packed array in that register.
//!
//! Invariant: when the stretch ends, every register that can still be read holds what the evaluator would have put there.

use std::rc::Rc;

use frit_gpu::Func;
use smallvec::SmallVec;

use super::inlining::{Item, operator_of};
use super::operands::Cursor;
use crate::arrays::{self, Selection};
use crate::code::{Call, Code, Flow, Instr, Operand, Pc, Place, Subscript};
use crate::{BinaryOp, Interpreter, Result, Value};

/// A variable holds a selection only if its last use is within this many instructions.
const LONGEST_STRETCH: Pc = 256;
/// These see a frame's variables without naming them.
const READERS_OF_FRAMES: [&str; 5] = ["locals", "vars", "dir", "eval", "exec"];

struct Unpacked {
    place: Place,
    selection: Rc<Selection>,
    /// For a variable, the last instruction that names it.
    last_use: Option<Pc>,
}

struct Stretch<'a> {
    interp: &'a mut Interpreter,
    code: &'a Rc<Code>,
    pc: Pc,
    unpacked: SmallVec<[Unpacked; 4]>,
}

impl Interpreter {
    /// What an index selects, if it is a mask. The index is then taken.
    #[inline]
    pub(super) fn selection_by(&mut self, at: Cursor<'_>, container: &Value, index: &Subscript) -> Option<Selection> {
        let &Subscript::One(index) = index else { return None };
        let selection = match self.peek(at, index) {
            Some(index) => Selection::of(container, index)?,
            None => Selection::of(container, &self.read(index.place()?)?)?,
        };
        if let Operand::Take(register) = index {
            self.clear(Place::Temp(register));
        }
        Some(selection)
    }

    /// Runs the `GetItem` at `pc`, whose operands are taken and gave this selection. Returns where to go on.
    #[cold]
    pub(super) fn run_selecting(&mut self, pc: Pc, dst: Place, selection: Selection) -> Result<Pc> {
        let code = &self.running.clone().expect("an instruction is running");
        let mut stretch = Stretch { interp: self, code, pc, unpacked: SmallVec::new() };
        stretch.keep(dst, Rc::new(selection))?;
        stretch.pc += 1;
        stretch.run().map_err(|error| error.at(code.spans[stretch.pc as usize]))?;
        Ok(stretch.pc)
    }
}

impl Stretch<'_> {
    fn run(&mut self) -> Result<()> {
        let code = self.code;
        loop {
            let pc = self.pc;
            self.unpacked.retain(|each| each.last_use.is_none_or(|last| pc <= last));
            let instr = &code.instrs[pc as usize];
            if self.unpacked.is_empty() || !is_straight(instr) {
                return self.pack(|_| true);
            }
            self.interp.blame(code.spans[pc as usize]);
            self.pc = match self.step(instr)? {
                Some(next) => next,
                None => self.evaluate(instr)?,
            };
        }
    }

    /// Leaves an instruction to the evaluator, and returns the position of the next.
    fn evaluate(&mut self, instr: &Instr) -> Result<Pc> {
        let (reads, writes) = (instr.reads(), instr.writes());
        self.pack(|place| reads.contains(&place))?;
        let Flow::At(next) = self.interp.run_until(self.code, self.pc, self.pc + 1)? else {
            unreachable!("straight-line code neither returns nor yields")
        };
        self.unpacked.retain(|each| !writes.contains(&each.place));
        Ok(next)
    }

    fn pack(&mut self, is_wanted: impl Fn(Place) -> bool) -> Result<()> {
        while let Some(position) = self.unpacked.iter().position(|each| is_wanted(each.place)) {
            let Unpacked { place, selection, .. } = self.unpacked.remove(position);
            let packed = selection.packed(self.interp.runtime())?;
            self.interp.write(place, packed.into());
        }
        Ok(())
    }

    /// Runs an instruction that makes or uses a selection. `None`, with nothing changed, if it has no form for one.
    fn step(&mut self, instr: &Instr) -> Result<Option<Pc>> {
        let operands = instr.operands();
        let is_selected = operands.iter().any(|&operand| self.selection(operand).is_some());
        let (dst, selection) = match *instr {
            Instr::GetItem { dst, container, index: Subscript::One(index), .. } if !is_selected => {
                let pair = self.look(container).zip(self.look(index));
                (dst, pair.and_then(|(container, index)| Selection::of(&container, &index)).map(Rc::new))
            }
            _ if !is_selected => return Ok(None),
            _ if let Some((dst, func)) = operator_of(instr) => (dst, self.apply(Some(func), &operands)?),
            Instr::InPlace { op, left: Operand::Take(item), right, .. } => return self.update(op, item, right),
            Instr::SetItem { value, container, ref index } => {
                let is_written = match (self.selection(value), index.operands()) {
                    (Some(selection), &[mask]) if self.selection(mask).is_none() => {
                        self.write_through(&selection, container, mask)?
                    }
                    (_, indices) => self.scatter(container, indices, value)?,
                };
                return Ok(is_written.then(|| self.finish(1)));
            }
            Instr::GetMethod { dst, object, ref name } => return self.call_method(dst, object, &name.text),
            Instr::Call { dst, ref call } => return self.call(dst, call),
            _ => return Ok(None),
        };
        self.finish_with(dst, selection)
    }

    /// The operator of `a[mask] op= right`, and the write after it.
    fn update(&mut self, op: BinaryOp, item: u32, right: Operand) -> Result<Option<Pc>> {
        let (left, write) = (Operand::Take(item), &self.code.instrs[self.pc as usize + 1]);
        let (Some(current), &Instr::SetItem { value, container, index: Subscript::One(index) }) =
            (self.selection(left), write)
        else {
            return Ok(None);
        };
        let updated = self.apply(arrays::binary_func(op).filter(|_| value == left), &[left, right])?;
        let fitting = updated.filter(|updated| updated.fits(&current));
        let is_written = fitting.map_or(Ok(false), |updated| self.write_through(&updated, container, index))?;
        Ok(is_written.then(|| self.finish(2)))
    }

    fn write_through(&mut self, selection: &Selection, container: Operand, index: Operand) -> Result<bool> {
        match (self.look(container), self.look(index)) {
            (Some(Value::Array(target)), Some(Value::Array(mask))) => {
                selection.write_to(self.interp.runtime(), &target, &mask)
            }
            _ => Ok(false),
        }
    }

    /// A write whose indices are all selections.
    fn scatter(&mut self, container: Operand, indices: &[Operand], value: Operand) -> Result<bool> {
        let indices: Option<SmallVec<[_; 3]>> = indices.iter().map(|&index| self.selection(index)).collect();
        match (self.look(container), indices, self.items(&[value]).and_then(|items| items[0].part())) {
            (Some(Value::Array(target)), Some(indices), Some(value)) => {
                Selection::scatter(self.interp.runtime(), &target, &indices, &value)
            }
            _ => Ok(false),
        }
    }

    /// A reduction, whose call is the next instruction unless its arguments take computing.
    fn call_method(&mut self, callee: u32, object: Operand, name: &str) -> Result<Option<Pc>> {
        match &self.code.instrs[self.pc as usize + 1] {
            Instr::Call { dst, call } if call.callee == Operand::Take(callee) => {
                self.reduce(*dst, name, object, (call, 0), 2)
            }
            _ => Ok(None),
        }
    }

    fn call(&mut self, dst: Place, call: &Call) -> Result<Option<Pc>> {
        let has_receiver = match call.callee {
            Operand::Take(register) if call.is_method => self.interp.read(Place::Temp(register + 1)).is_some(),
            _ => false,
        };
        let is_plain = !has_receiver && !call.positional.iter().any(|item| item.is_starred);
        let Some(callee) = self.look(call.callee).filter(|_| is_plain) else { return Ok(None) };
        let arguments: SmallVec<[Operand; 3]> = call.positional.iter().map(|item| item.value).collect();
        let items = self.items(&arguments).filter(|_| call.keywords.is_empty());
        if let Some(result) = items.map(|items| self.interp.call_unpacked(&callee, &items)).transpose()?.flatten() {
            return self.finish_with(dst, Some(result));
        }
        let Some(selection) = arguments.first().and_then(|&first| self.selection(first)) else { return Ok(None) };
        match self.interp.path_of(&callee) {
            Some(("builtins", "len")) if arguments.len() == 1 && call.keywords.is_empty() => {
                let length = selection.length(self.interp.runtime())?;
                Ok(Some(self.finish_giving(dst, length, 1)))
            }
            Some(("numpy", name)) if !self.interp.is_python_function(&callee) => {
                self.reduce(dst, name, arguments[0], (call, 1), 1)
            }
            _ => Ok(None),
        }
    }

    /// Takes `count` instructions. After its first `skipped` arguments, the call may have only an axis of 0.
    fn reduce(
        &mut self,
        dst: Place,
        name: &str,
        object: Operand,
        (call, skipped): (&Call, usize),
        count: Pc,
    ) -> Result<Option<Pc>> {
        let axis = match (&call.positional[skipped..], &call.keywords[..]) {
            ([], []) => None,
            ([axis], []) if !axis.is_starred => Some(axis.value),
            ([], [(Some(keyword), axis)]) if &**keyword == "axis" => Some(*axis),
            _ => return Ok(None),
        };
        let is_first_axis = axis.is_none_or(|axis| matches!(self.look(axis), Some(Value::Int(0))));
        let Some(selection) = self.selection(object).filter(|each| is_first_axis && each.can_reduce_by(name)) else {
            return Ok(None);
        };
        self.interp.blame(self.code.spans[(self.pc + count - 1) as usize]);
        let result = selection.reduce(self.interp, name, axis.is_some())?;
        Ok(Some(self.finish_giving(dst, result, count)))
    }

    fn apply(&mut self, func: Option<Func>, operands: &[Operand]) -> Result<Option<Rc<Selection>>> {
        func.zip(self.items(operands)).map_or(Ok(None), |(func, items)| self.interp.apply_unpacked(func, &items))
    }

    fn items(&mut self, operands: &[Operand]) -> Option<SmallVec<[Item; 3]>> {
        let item = |&operand: &Operand| match self.selection(operand) {
            Some(selection) => Some(Item::Selected(selection)),
            None => Some(Item::Plain(self.look(operand)?, operand.is_literal())),
        };
        operands.iter().map(item).collect()
    }

    fn selection(&self, operand: Operand) -> Option<Rc<Selection>> {
        self.unpacked.iter().find(|each| Some(each.place) == operand.place()).map(|each| each.selection.clone())
    }

    /// An operand's value, which stays where it is. A selection has none.
    fn look(&mut self, operand: Operand) -> Option<Value> {
        match operand.place() {
            Some(place) => self.selection(operand).is_none().then(|| self.interp.read(place))?,
            None => self.interp.peek(Cursor { code: self.code, pc: self.pc }, operand).cloned(),
        }
    }

    /// Empties the temporaries that `count` instructions take, and returns the position after them.
    fn finish(&mut self, count: Pc) -> Pc {
        let instrs = &self.code.instrs[self.pc as usize..][..count as usize];
        for operand in instrs.iter().flat_map(Instr::operands) {
            if let Operand::Take(register) = operand {
                self.unpacked.retain(|each| each.place != Place::Temp(register));
                self.interp.clear(Place::Temp(register));
            }
        }
        self.pc + count
    }

    fn finish_giving(&mut self, dst: Place, value: Value, count: Pc) -> Pc {
        let next = self.finish(count);
        self.unpacked.retain(|each| each.place != dst);
        self.interp.write(dst, value);
        next
    }

    fn finish_with(&mut self, dst: Place, selection: Option<Rc<Selection>>) -> Result<Option<Pc>> {
        let Some(selection) = selection else { return Ok(None) };
        let next = self.finish(1);
        self.keep(dst, selection).map(|()| Some(next))
    }

    /// Gives a place the selection that the running instruction has made: packed, if other code could read it there.
    fn keep(&mut self, place: Place, selection: Rc<Selection>) -> Result<()> {
        self.unpacked.retain(|each| each.place != place);
        let last_use = if let Place::Local(_) = place { last_use_in_stretch(self.code, self.pc, place) } else { None };
        if last_use.is_some() || matches!(place, Place::Temp(_)) {
            self.interp.clear(place);
            self.unpacked.push(Unpacked { place, selection, last_use });
        } else {
            let packed = selection.packed(self.interp.runtime())?;
            self.interp.write(place, packed.into());
        }
        Ok(())
    }
}

/// Whether the next instruction always follows it, under the same handlers.
fn is_straight(instr: &Instr) -> bool {
    use Instr::*;
    matches!(
        instr,
        Move { .. }
            | Unary { .. }
            | Binary { .. }
            | InPlace { .. }
            | Compare { is_tested: false, .. }
            | Tuple { .. }
            | List { .. }
            | Slice { .. }
            | GetItem { .. }
            | SetItem { .. }
            | GetAttr { .. }
            | GetMethod { .. }
            | Call { .. }
    )
}

/// The last read of a variable that is assigned at `pc`, if its only reads follow with no way to them but through `pc`.
fn last_use_in_stretch(code: &Code, pc: Pc, place: Place) -> Option<Pc> {
    let instrs = || (0..).zip(&code.instrs);
    let mut reads = instrs().filter(|(_, instr)| instr.reads().contains(&place)).map(|(at, _)| at);
    let first = reads.next()?;
    let last = reads.last().unwrap_or(first);
    let is_entered = |(at, instr): (Pc, &Instr)| {
        instr.successors(at).into_iter().any(|target| target != at + 1 && (pc + 1..=last).contains(&target))
    };
    let is_private = first > pc
        && last - pc <= LONGEST_STRETCH
        && code.handlers.is_empty()
        && !instrs().any(is_entered)
        && !code.mentions.iter().any(|mention| READERS_OF_FRAMES.contains(&&*mention.name));
    is_private.then_some(last)
}
