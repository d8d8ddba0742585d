//! Finds every variable that a loop's body can reach, if the body can do nothing but compute.
//! Invariant: whatever is not known to be free of effects is refused, be it a statement, a value or an attribute.

use std::ops::Range;
use std::rc::Rc;

use frit_gpu::Func;

use crate::arrays::Ufunc;
use crate::code::{Code, Instr, LoopKind, Pc, Place};
use crate::value::Variable;
use crate::{Function, Interpreter, Value};

/// Code and data past this many pieces are not worth going through.
const BUDGET: u32 = 2000;

const MODULES: [&str; 3] = ["numpy", "numpy.linalg", "math"];

/// Beside the ufuncs: the built-ins and attributes whose results depend on their arguments alone.
#[rustfmt::skip]
const PLAIN_NAMES: &[&str] = &[
    "abs", "min", "max", "len", "zip", "enumerate", "pi", "e", "newaxis", "float32", "float64",
    "T", "shape", "size", "dtype", "copy", "astype", "reshape", "clip", "roll", "diff", "pad",
    "sum", "mean", "dot", "cross", "linalg", "norm",
    "array", "stack", "concatenate", "zeros_like", "ones_like", "empty_like",
];

pub(super) struct Reach {
    /// Of the running frame, and global.
    places: Vec<Place>,
    /// What the functions have captured, and their defaults.
    variables: Vec<Variable>,
    functions: Vec<Rc<Function>>,
    budget: u32,
}

/// Whose frame a local name is in.
#[derive(Clone, Copy, PartialEq)]
enum Frame {
    Running,
    Called,
}

impl Reach {
    pub fn of(interp: &mut Interpreter, code: &Code, body: Range<Pc>) -> Option<Reach> {
        let mut reach = Reach { places: Vec::new(), variables: Vec::new(), functions: Vec::new(), budget: BUDGET };
        reach.code(interp, code, body, Frame::Running).map(|()| reach)
    }

    pub fn has(&self, interp: &Interpreter, place: Place) -> bool {
        self.places.contains(&place) || self.variables.iter().any(|variable| interp.is_held_in(place, variable))
    }

    /// The variables' present values, each container followed by its items. A tuple is only its length.
    pub fn values(&self, interp: &mut Interpreter) -> Option<Vec<Option<Value>>> {
        let mut open: Vec<_> = self.places.iter().map(|&place| interp.read(place)).collect();
        open.extend(self.variables.iter().map(|variable| variable.borrow().clone()));
        let mut values = Vec::new();
        while let Some(value) = open.pop() {
            let items = value.as_ref().map_or(Some(Vec::new()), items_of)?;
            values.push(Some(items.len().into()));
            values.push(value.filter(|value| !matches!(value, Value::Tuple(_))));
            open.extend(items.into_iter().map(Some));
            if values.len() > BUDGET as usize {
                return None;
            }
        }
        Some(values)
    }

    fn code(&mut self, interp: &mut Interpreter, code: &Code, range: Range<Pc>, frame: Frame) -> Option<()> {
        for instr in &code.instrs[range.start as usize..range.end as usize] {
            self.spend()?;
            match instr {
                Instr::GetAttr { name, .. } | Instr::GetMethod { name, .. } => {
                    (is_plain(&name.text) || Func::named(&name.text).is_some()).then_some(())?;
                }
                &Instr::Enter(id) if code.loops[id as usize].kind == LoopKind::While => return None,
                Instr::Function { .. }
                | Instr::Yield { .. }
                | Instr::Raise(_)
                | Instr::FailAssertion(_)
                | Instr::Delete(_)
                | Instr::DeleteItem { .. }
                | Instr::DeleteAttr { .. }
                | Instr::SetAttr { .. }
                | Instr::Import { .. }
                | Instr::ImportAll(_)
                | Instr::Command { .. } => return None,
                _ => {}
            }
            for place in instr.reads().into_iter().chain(instr.writes()) {
                let is_outside = matches!(
                    (place, frame),
                    (Place::Global(_), _) | (Place::Local(_) | Place::Cell(_), Frame::Running)
                );
                if is_outside && !self.places.contains(&place) {
                    self.places.push(place);
                    interp.read(place).map_or(Some(()), |value| self.value(interp, &value))?;
                }
            }
        }
        Some(())
    }

    fn value(&mut self, interp: &mut Interpreter, value: &Value) -> Option<()> {
        self.spend()?;
        let is_harmless = match value {
            Value::Function(function) if function.code.is_library => is_plain(&function.code.name),
            Value::Function(function) => return self.function(interp, function),
            Value::Native(native) => is_plain(native.name()),
            Value::Module(module) => module.is_builtin && MODULES.contains(&&*module.name),
            Value::Object(_) => value.downcast::<Ufunc>().is_some(),
            Value::Class(class) => class.builtin_path().is_some(),
            Value::Range(range) => !range.parallel,
            _ => true,
        };
        items_of(value).filter(|_| is_harmless)?.iter().try_for_each(|item| self.value(interp, item))
    }

    fn function(&mut self, interp: &mut Interpreter, function: &Rc<Function>) -> Option<()> {
        if self.functions.iter().any(|known| Rc::ptr_eq(known, function)) {
            return Some(());
        }
        self.functions.push(function.clone());
        let defaults = function.defaults.iter().map(|default| Variable::new(default.clone().into()));
        for variable in function.captured.iter().cloned().chain(defaults) {
            let value = variable.borrow().clone();
            self.variables.push(variable);
            value.map_or(Some(()), |value| self.value(interp, &value))?;
        }
        self.code(interp, &function.code, 0..function.code.instrs.len() as Pc, Frame::Called)
    }

    fn spend(&mut self) -> Option<()> {
        self.budget.checked_sub(1).map(|left| self.budget = left)
    }
}

fn is_plain(name: &str) -> bool {
    PLAIN_NAMES.contains(&name)
}

/// What a value holds, unless that is hidden or too much.
fn items_of(value: &Value) -> Option<Vec<Value>> {
    let fits = |length: usize| length <= BUDGET as usize;
    match value {
        Value::Tuple(tuple) => fits(tuple.len()).then(|| tuple.to_vec()),
        Value::List(list) => fits(list.borrow().len()).then(|| list.borrow().clone()),
        Value::Dict(dict) => fits(dict.len()).then(|| dict.items().flat_map(<[Value; 2]>::from).collect()),
        Value::Slice(slice) => Some(vec![slice.start.clone(), slice.stop.clone(), slice.step.clone()]),
        Value::Method(_) | Value::Iterator(_) | Value::Instance(_) => None,
        _ => Some(Vec::new()),
    }
}
