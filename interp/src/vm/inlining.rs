//! Applies a function to selections without packing them, if it is element-wise: a ufunc, or a formula of the program's.
//!
//! Invariant: only instructions that have no effect are followed, so the function can still be called if this gives up.

use std::rc::Rc;

use frit_gpu::Func;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::arrays::{self, Part, Selection, Ufunc};
use crate::code::{Code, Comparison, Instr, Operand, Place};
use crate::{Function, Interpreter, Result, Value, number};

/// How many of the program's functions are followed for one call, which also ends a recursion.
const MOST_CALLS: u32 = 16;

/// What a register would hold.
#[derive(Clone)]
pub(super) enum Item {
    Selected(Rc<Selection>),
    /// With whether it is a literal.
    Plain(Value, bool),
}

impl Item {
    pub fn part(&self) -> Option<Part> {
        match self {
            Item::Selected(selection) => Some(Part::Selected(selection.clone())),
            Item::Plain(value, is_literal) => Part::plain(value, *is_literal),
        }
    }
}

/// Why there is no result: an error, or else that the function must be called on packed arrays.
type Attempt<T> = std::result::Result<T, Option<crate::Error>>;

impl Interpreter {
    /// `func` of items, of which one at least is a selection. `None` if they must be packed.
    pub(super) fn apply_unpacked(&self, func: Func, items: &[Item]) -> Result<Option<Rc<Selection>>> {
        let parts = items.iter().map(Item::part).collect::<Option<_>>().filter(|_| items.len() == func.arity());
        Ok(parts.map(|parts| Selection::apply(self.runtime(), func, parts)).transpose()?.flatten().map(Rc::new))
    }

    /// The same for any callee.
    pub(super) fn call_unpacked(&mut self, callee: &Value, arguments: &[Item]) -> Result<Option<Rc<Selection>>> {
        match (Inlining { interp: self, calls_left: MOST_CALLS }).call(callee, arguments) {
            // An argument that came back would have two names, which a write through either would tell apart.
            Ok(Item::Selected(result)) if Rc::strong_count(&result) == 1 => Ok(Some(result)),
            Ok(_) | Err(None) => Ok(None),
            Err(Some(error)) => Err(error),
        }
    }
}

/// The element-wise function of an operator's instruction, and where its result goes.
pub(super) fn operator_of(instr: &Instr) -> Option<(Place, Func)> {
    match *instr {
        Instr::Unary { dst, op, .. } => Some((dst, arrays::unary_func(op))),
        Instr::Binary { dst, op, .. } => Some((dst, arrays::binary_func(op)?)),
        Instr::Compare { dst, op: Comparison::Rich(op), is_tested: false, .. } => Some((dst, arrays::compare_func(op))),
        _ => None,
    }
}

struct Inlining<'a> {
    interp: &'a mut Interpreter,
    calls_left: u32,
}

type Registers = FxHashMap<Place, Item>;

impl Inlining<'_> {
    fn call(&mut self, callee: &Value, arguments: &[Item]) -> Attempt<Item> {
        let func = match (callee, callee.downcast::<Ufunc>()) {
            (Value::Function(function), _) if !function.code.is_library => return self.follow(function, arguments),
            (_, Some(ufunc)) => ufunc.0,
            _ => match self.interp.path_of(callee) {
                Some(("builtins", "abs")) => Func::Absolute,
                Some(("numpy", "where")) => Func::Where,
                _ => return Err(None),
            },
        };
        self.apply(func, arguments)
    }

    fn apply(&self, func: Func, items: &[Item]) -> Attempt<Item> {
        self.interp.apply_unpacked(func, items)?.map(Item::Selected).ok_or(None)
    }

    fn follow(&mut self, function: &Function, arguments: &[Item]) -> Attempt<Item> {
        let (code, parameters) = (&function.code, &function.code.parameters);
        self.calls_left = self.calls_left.checked_sub(1).ok_or(None)?;
        if code.is_generator
            || parameters.has_rest
            || parameters.has_keywords
            || arguments.len() > parameters.positional
        {
            return Err(None);
        }
        let defaults =
            function.defaults[arguments.len()..].iter().map(|default| Some(Item::Plain(default.clone()?, false)));
        let given: Vec<Item> =
            arguments.iter().map(|item| Some(copied(item))).chain(defaults).collect::<Option<_>>().ok_or(None)?;
        let mut registers: Registers = (0..).map(Place::Local).zip(given).collect();
        for (capture, variable) in code.captures.iter().zip(&function.captured) {
            registers
                .extend(variable.borrow().clone().map(|value| (Place::Cell(capture.inner), Item::Plain(value, false))));
        }
        for instr in &code.instrs {
            let read = |operand: Operand| self.read(code, &registers, operand);
            let items: SmallVec<[Item; 3]> =
                instr.operands().into_iter().map(read).collect::<Option<_>>().ok_or(None)?;
            if let Instr::Return(_) = instr {
                return Ok(copied(&items[0]));
            }
            let [dst @ (Place::Local(_) | Place::Temp(_))] = instr.writes()[..] else { return Err(None) };
            registers.insert(dst, self.compute(instr, &items)?);
        }
        Err(None)
    }

    fn read(&mut self, code: &Code, registers: &Registers, operand: Operand) -> Option<Item> {
        match operand {
            Operand::Const(number) => Some(Item::Plain(code.constants[number as usize].clone(), true)),
            Operand::Read(global @ Place::Global(_)) => Some(Item::Plain(self.interp.read(global)?, false)),
            _ => registers.get(&operand.place()?).cloned(),
        }
    }

    fn compute(&mut self, instr: &Instr, items: &[Item]) -> Attempt<Item> {
        match (instr, items) {
            (Instr::Move { .. }, [item]) => Ok(copied(item)),
            (
                Instr::GetAttr { name, .. } | Instr::GetMethod { name, .. },
                [Item::Plain(object @ Value::Module(module), _)],
            ) if module.is_builtin => {
                Ok(Item::Plain(self.interp.attribute(object, &name.text).map_err(|_| None)?, false))
            }
            (Instr::Call { call, .. }, [Item::Plain(callee, _), arguments @ ..])
                if call.keywords.is_empty() && !call.positional.iter().any(|item| item.is_starred) =>
            {
                self.call(callee, arguments)
            }
            (Instr::Binary { op, .. }, [Item::Plain(a, _), Item::Plain(b, _)]) => {
                number::quick(*op, a, b).map(|result| Item::Plain(result, false)).ok_or(None)
            }
            _ => self.apply(operator_of(instr).ok_or(None)?.1, items),
        }
    }
}

/// A copy of a literal is no literal.
fn copied(item: &Item) -> Item {
    if let Item::Plain(value, _) = item { Item::Plain(value.clone(), false) } else { item.clone() }
}
