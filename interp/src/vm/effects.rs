//! Infers whether code can do anything but compute, and finds every variable that it can reach.
//!
//! A primitive declares its effects in the registry. Code has those of whatever it can name: its variables' values, and
//! the members of that name in any built-in class, or in any module that it reaches.
//!
//! Invariant: whatever is not known to be free of effects is refused, be it an instruction, a value or an attribute.

use std::ops::Range;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::code::{Code, Instr, Pc, Place};
use crate::{Class, Function, Interpreter, Value, Variable, limits};

/// A program's code and data past this many pieces are not worth going through.
const BUDGET: u32 = 4000;

/// The same for one function of the library and all that it calls, which is gone through only once.
const LIBRARY_BUDGET: u32 = 100_000;

/// Whether each function of the library is pure, by its address. The function is held, so that the address stays its own.
#[derive(Default)]
struct Verdicts(FxHashMap<usize, (Value, bool)>);

#[derive(Default)]
pub(super) struct Reach {
    /// Of the running frame, and global.
    places: Vec<Place>,
    /// What the program's functions have captured, their defaults, and what it finds in modules.
    variables: Vec<Variable>,
    /// The functions and classes of the library that are still to be judged.
    library: Vec<Value>,
    /// The registry's tables of the modules reached, and the names of the attributes read.
    modules: Vec<u32>,
    attributes: FxHashSet<Rc<str>>,
    /// The addresses of the functions and classes seen.
    seen: FxHashSet<usize>,
    /// Whether this is the reach of a function of the library, which has no variables to watch.
    is_library: bool,
    has_mutable_member: bool,
    budget: u32,
}

/// Whose frame a local variable is in.
#[derive(Clone, Copy, PartialEq)]
enum Frame {
    Running,
    Called,
}

impl Interpreter {
    /// Whether a call of `callee` depends on nothing but its arguments, and changes and calls nothing but them.
    pub fn is_pure(&mut self, callee: &Value) -> bool {
        let mut reach = Reach { budget: BUDGET, ..Reach::default() };
        reach.value(self, callee).is_some()
            && reach.is_library_pure(self)
            && reach.variables.is_empty()
            && reach.places.is_empty()
    }

    fn is_pure_in_library(&mut self, callee: &Value) -> bool {
        let Some(address) = callee.address() else { return false };
        if let Some(&(_, verdict)) = self.state::<Verdicts>().0.get(&address) {
            return verdict;
        }
        let mut reach = Reach { budget: LIBRARY_BUDGET, is_library: true, ..Reach::default() };
        let mut outcome = reach.value(self, callee);
        while let Some(next) = outcome.and_then(|()| reach.library.pop()) {
            let known = next.address().and_then(|address| self.state::<Verdicts>().0.get(&address));
            outcome = match (known.map(|&(_, verdict)| verdict), &next) {
                (Some(verdict), _) => verdict.then_some(()),
                (None, Value::Function(function)) => reach.function(self, function),
                (None, Value::Class(class)) => reach.class(self, class),
                (None, _) => None,
            };
        }
        self.state::<Verdicts>().0.insert(address, (callee.clone(), outcome.is_some()));
        outcome.is_some()
    }
}

impl Reach {
    /// The reach of some of the running frame's code. What it calls in the library is left to `is_library_pure`.
    pub fn of(interp: &mut Interpreter, code: &Code, range: Range<Pc>) -> Option<Reach> {
        let mut reach = Reach { budget: BUDGET, ..Reach::default() };
        reach.code(interp, code, range, Frame::Running).map(|()| reach)
    }

    /// The reach of calling the functions in a value with the rest of it. `None` also if what the call does could depend
    /// on more than that value and its `places`: on a module's list, or on where in its buffer a view lies.
    pub fn of_call(interp: &mut Interpreter, given: &Value) -> Option<Reach> {
        let mut reach = Reach { budget: BUDGET, ..Reach::default() };
        reach.value(interp, given)?;
        (!reach.has_mutable_member && !reach.attributes.contains("base")).then_some(reach)
    }

    pub fn places(&self) -> &[Place] {
        &self.places
    }

    /// Best asked last, since it loads all of the library that the code could come to call.
    pub fn is_library_pure(&self, interp: &mut Interpreter) -> bool {
        self.library.iter().all(|callee| interp.is_pure_in_library(callee))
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
                Instr::GetAttr { name, .. } | Instr::GetMethod { name, .. } => self.attribute(interp, &name.text)?,
                Instr::Function { code, .. } => self.called(interp, code)?,
                Instr::Yield { .. } | Instr::YieldFrom { .. } if frame == Frame::Running => return None,
                Instr::Guard | Instr::RaiseAgain => return None,
                // The library sets attributes only on objects that it has made or been given.
                Instr::SetAttr { .. } | Instr::DeleteAttr { .. } if !code.is_library => return None,
                Instr::Import { .. } | Instr::ImportAll(_) | Instr::Command { .. } => return None,
                _ => {}
            }
            let is_outside = |place: &Place| match place {
                Place::Global(_) => true,
                Place::Local(_) | Place::Cell(_) => frame == Frame::Running,
                Place::Temp(_) => false,
            };
            if self.is_library && instr.writes().iter().any(is_outside) {
                return None;
            }
            for place in instr.reads().into_iter().chain(instr.writes()).filter(is_outside) {
                if !self.places.contains(&place) {
                    self.places.push(place);
                    interp.read(place).map_or(Some(()), |value| self.value(interp, &value))?;
                }
            }
        }
        Some(())
    }

    fn called(&mut self, interp: &mut Interpreter, code: &Code) -> Option<()> {
        self.code(interp, code, 0..code.instrs.len() as Pc, Frame::Called)
    }

    fn attribute(&mut self, interp: &mut Interpreter, name: &Rc<str>) -> Option<()> {
        if !self.attributes.insert(name.clone()) {
            return Some(());
        }
        let tables: Vec<u32> = interp.registry().pure_class_tables().chain(self.modules.iter().copied()).collect();
        tables.into_iter().try_for_each(|table| self.member(interp, table, name))
    }

    fn module(&mut self, interp: &mut Interpreter, table: u32) -> Option<()> {
        if self.modules.contains(&table) {
            return Some(());
        }
        self.modules.push(table);
        self.attributes.clone().iter().try_for_each(|name| self.member(interp, table, name))
    }

    fn member(&mut self, interp: &mut Interpreter, table: u32, name: &str) -> Option<()> {
        let Some(entry) = interp.registry().member(table, name) else { return Some(()) };
        let value = interp.entry_value(entry).ok()?;
        self.has_mutable_member |= is_mutable(&value);
        self.held(interp, &value)
    }

    /// A value that no variable of the code names, but that may change all the same.
    fn held(&mut self, interp: &mut Interpreter, value: &Value) -> Option<()> {
        if is_mutable(value) {
            self.variables.push(Variable::new(Some(value.clone()).into()));
        }
        self.value(interp, value)
    }

    fn value(&mut self, interp: &mut Interpreter, value: &Value) -> Option<()> {
        self.spend()?;
        let items = items_of(value)?;
        // The library's tables of constants are full from the start, and hold nothing that can change.
        if self.is_library && is_mutable(value) && (items.is_empty() || items.iter().any(is_mutable)) {
            return None;
        }
        match value {
            Value::Function(_) | Value::Class(_) | Value::Native(_) | Value::Object(_) => self.callee(interp, value),
            Value::Module(module) if module.is_builtin => self.module(interp, module.id),
            Value::Module(_) => None,
            _ => limits::with_stack(|| items.iter().try_for_each(|item| self.value(interp, item))),
        }
    }

    fn callee(&mut self, interp: &mut Interpreter, value: &Value) -> Option<()> {
        if !self.seen.insert(value.address()?) {
            return Some(());
        }
        match value {
            Value::Function(function) if !function.code.is_library => {
                return limits::with_stack(|| self.function(interp, function));
            }
            // A closure that the library has handed out may hold anything.
            Value::Function(function) if !function.captured.is_empty() => return None,
            Value::Function(_) => {}
            Value::Class(class) if class.builtin_path().is_none() => _ = interp.entry_of(value)?,
            _ => return interp.entry_of(value).filter(|&entry| interp.registry().is_pure(entry)).map(drop),
        }
        self.library.push(value.clone());
        Some(())
    }

    fn function(&mut self, interp: &mut Interpreter, function: &Function) -> Option<()> {
        for variable in &function.captured {
            let value = variable.borrow().clone();
            self.variables.push(variable.clone());
            value.map_or(Some(()), |value| self.value(interp, &value))?;
        }
        function.defaults.iter().flatten().try_for_each(|default| self.held(interp, default))?;
        self.called(interp, &function.code)
    }

    /// A class of the library, whose new instances may be asked for any of its members.
    fn class(&mut self, interp: &mut Interpreter, class: &Rc<Class>) -> Option<()> {
        for (name, _) in class.mro().filter_map(|class| class.namespace()).flat_map(|namespace| namespace.items()) {
            match interp.class_member(class, name.as_str()?).ok()??.function() {
                Value::Function(function) => self.called(interp, &function.code)?,
                other => self.value(interp, other)?,
            }
        }
        Some(())
    }

    fn spend(&mut self) -> Option<()> {
        self.budget.checked_sub(1).map(|left| self.budget = left)
    }
}

/// Whether it, or something in it, can change. Tuples inside tuples are taken to.
fn is_mutable(value: &Value) -> bool {
    let can_change =
        |value: &Value| matches!(value, Value::List(_) | Value::Dict(_) | Value::Array(_) | Value::LazyScalar(_));
    match value {
        Value::Tuple(items) => items.iter().any(|item| can_change(item) || matches!(item, Value::Tuple(_))),
        _ => can_change(value),
    }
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
