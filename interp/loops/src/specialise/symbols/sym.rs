//! What the specialiser holds in place of a value: whatever is known of it now, and the registers with the rest.
//!
//! Invariant: a `Sym` is used only where its registers are visible. Merges carry it anywhere else.

use std::rc::Rc;

use frit_gpu::kernel::Val;
use frit_gpu::{DType, Func, Reduction};
use frit_interp::code::{Code, Reg};
use frit_interp::{CompareOp, Value};

use super::frame::{Binding, Cell, Frame};
use super::number::{Int, Number, Truth};
use super::{Owner, View};
use crate::inputs::NumType;
use crate::recipe::Compound;

#[derive(Clone)]
pub enum Sym<'b> {
    /// A variable with no value.
    Unbound,
    /// A variable that a merge let go, since nothing seemed to read it.
    Dropped(Cell),
    /// A value that never changes, and that is not a number or a tuple.
    Known(Value),
    /// An input that is looked into only as far as needed: a function, a dict, an instance or a random stream.
    Outer(usize),
    Number(Number<'b>),
    Record(Compound, Rc<[Sym<'b>]>),
    Array(Rc<View<'b>>),
    /// No variable of the loop's own frame holds one. It is good until something writes to its operands.
    Lazy(Rc<Lazy<'b>>),
    Closure(Rc<Closure<'b>>),
    /// A generator that has not started.
    Generator(Rc<Generator>),
    /// An iterator whose items have been taken.
    Spent,
    /// The old value in `a[i] op= v`, which is read with the update. It has the count of writes before it.
    Item(u32),
    /// On its way to a mask, an `int` of which only the low 64 bits are right where the boolean holds.
    Wrapped(Int<'b>, Val<'b>),
    /// The value that a variable has from earlier iterations of a parallel loop.
    Running(Rc<Running<'b>>),
    /// The choice whose number is in the register.
    Either(Val<'b>, Rc<[(u32, Sym<'b>)]>),
}

impl<'b> Sym<'b> {
    pub const NONE: Sym<'b> = Sym::Known(Value::None);
    /// The most values in a nest of tuples and lists.
    pub const MOST_PARTS: usize = 1024;

    pub fn record(form: Compound, items: impl IntoIterator<Item = Sym<'b>>) -> Sym<'b> {
        Sym::Record(form, items.into_iter().collect())
    }

    pub fn tuple(items: impl IntoIterator<Item = Sym<'b>>) -> Sym<'b> {
        Sym::record(Compound::Tuple, items)
    }

    pub fn shape(extents: &[Int<'b>]) -> Sym<'b> {
        Sym::tuple(extents.iter().cloned().map(Sym::from))
    }

    pub fn text(text: &str) -> Sym<'b> {
        Sym::Known(text.into())
    }

    /// What this one of the assigned variables holds when an iteration starts.
    pub fn running(variable: usize) -> Sym<'b> {
        Sym::Running(Rc::new(Running { variable, version: 0, terms: Vec::new() }))
    }

    pub fn is_none(&self) -> bool {
        matches!(self, Sym::Known(Value::None))
    }

    /// The items of a tuple or a list.
    pub fn items(&self) -> Option<&Rc<[Sym<'b>]>> {
        if let Sym::Record(Compound::Tuple | Compound::List, items) = self { Some(items) } else { None }
    }

    /// Whether this is one of NumPy's arrays, which a table is not.
    pub fn is_array(&self) -> bool {
        matches!(self, Sym::Array(view) if !view.is_table) || matches!(self, Sym::Lazy(_))
    }

    pub fn is_table(&self) -> bool {
        matches!(self, Sym::Array(view) if view.is_table)
    }

    /// Whether this is a string whose characters can be looked at.
    pub fn has_characters(&self) -> bool {
        matches!(self, Sym::Known(Value::Str(_)) | Sym::Record(Compound::Characters, _))
    }

    pub fn extents(&self) -> &[Int<'b>] {
        match self {
            Sym::Array(view) => &view.extents,
            Sym::Lazy(lazy) => &lazy.extents,
            _ => &[],
        }
    }

    /// The type of a number, or of an array's elements.
    pub fn element_type(&self) -> Option<NumType> {
        match self {
            Sym::Number(number) => Some(number.ty()),
            Sym::Array(view) if !view.is_mixed => Some(NumType::numpy(view.element.dtype)),
            Sym::Lazy(lazy) => Some(NumType::numpy(lazy.dtype)),
            _ => None,
        }
    }

    /// The value, or each of its choices, if they are all numbers. Each comes with the tag that says so.
    pub fn numbers(&self) -> Option<Vec<(Option<u32>, Number<'b>)>> {
        let number = |sym: &Sym<'b>| if let Sym::Number(number) = sym { Some(number.clone()) } else { None };
        match self {
            Sym::Either(_, choices) => {
                choices.iter().map(|(tag, choice)| Some((Some(*tag), number(choice)?))).collect()
            }
            _ => Some(vec![(None, number(self)?)]),
        }
    }

    /// Whether both are numbers, sure to be equal and of one type.
    pub fn is_same_number(&self, other: &Sym<'b>) -> bool {
        match (self, other) {
            (Sym::Number(a), Sym::Number(b)) => a.is(b),
            (Sym::Either(own, a), Sym::Either(tag, b)) if own.id() == tag.id() && a.len() == b.len() => {
                a.iter().zip(b.iter()).all(|((m, a), (n, b))| m == n && a.is_same_number(b))
            }
            _ => false,
        }
    }

    /// What tells apart the objects that can change: lists, instances and iterators.
    pub fn identity(&self) -> Option<usize> {
        match self {
            Sym::Record(
                Compound::List | Compound::Instance(_) | Compound::Zip | Compound::Enumerate | Compound::Reversed,
                items,
            ) => Some(items.as_ptr().addr()),
            Sym::Generator(generator) => Some(Rc::as_ptr(generator).addr()),
            _ => None,
        }
    }

    /// Visits it, and then the values that it holds.
    pub fn visit(&self, visit: &mut impl FnMut(&Sym<'b>)) {
        visit(self);
        match self {
            Sym::Lazy(lazy) => lazy.operands.iter().for_each(|operand| operand.visit(visit)),
            Sym::Record(_, items) => items.iter().for_each(|item| item.visit(visit)),
            Sym::Either(_, choices) => choices.iter().for_each(|(_, choice)| choice.visit(visit)),
            Sym::Closure(closure) => closure.defaults.iter().flatten().for_each(|default| default.visit(visit)),
            _ => {}
        }
    }

    /// The owner of each array that it views, once for each view.
    pub fn owners(&self) -> Vec<Owner> {
        let mut owners = Vec::new();
        self.visit(&mut |sym| {
            if let Sym::Array(view) = sym {
                owners.extend(view.owners.iter());
            }
        });
        owners
    }

    pub fn as_constant_int(&self) -> Option<i128> {
        if let Sym::Number(Number::Int(_, int)) = self { int.constant() } else { None }
    }

    /// Whether it is made of at most `budget` values, which it takes from the budget. Parts may be shared, so a few lines
    /// can make a value that no walk would finish.
    pub fn fits(&self, budget: &mut usize) -> bool {
        let Some(left) = budget.checked_sub(1) else { return false };
        *budget = left;
        match self {
            Sym::Record(_, items) => items.iter().all(|item| item.fits(budget)),
            Sym::Either(_, choices) => choices.iter().all(|(_, choice)| choice.fits(budget)),
            _ => true,
        }
    }

    /// What to call it in a message.
    pub fn description(&self) -> String {
        match self {
            Sym::Known(Value::BigInt(_)) => "an int of more than 64 bits".into(),
            Sym::Known(value) => format!("a value of type {}", value.type_name()),
            Sym::Number(number) => format!("a number of type {}", number.ty().dtype),
            Sym::Record(Compound::Tuple, _) => "a tuple".into(),
            Sym::Record(Compound::List, _) => "a list".into(),
            Sym::Record(Compound::Dict, _) => "a dict".into(),
            Sym::Record(Compound::Instance(fields), _) => format!("a {}", fields.class.name),
            Sym::Record(Compound::Range { .. }, _) => "a range".into(),
            Sym::Record(Compound::Text | Compound::Percent | Compound::Format | Compound::Characters, _) => {
                "a string".into()
            }
            Sym::Array(view) if view.is_table => "a list".into(),
            Sym::Array(_) | Sym::Lazy(_) => "an array".into(),
            Sym::Generator(_) => "a generator".into(),
            Sym::Spent => "an iterator that has been used".into(),
            Sym::Either(..) => "a value whose type varies".into(),
            _ => "this value".into(),
        }
    }
}

impl<'b> From<Number<'b>> for Sym<'b> {
    fn from(number: Number<'b>) -> Sym<'b> {
        Sym::Number(number)
    }
}

/// As a Python `int`.
impl<'b> From<Int<'b>> for Sym<'b> {
    fn from(int: Int<'b>) -> Sym<'b> {
        Sym::Number(Number::Int(NumType::INT, int))
    }
}

/// As a Python `bool`.
impl<'b> From<Truth<'b>> for Sym<'b> {
    fn from(truth: Truth<'b>) -> Sym<'b> {
        Sym::Number(Number::Bool(NumType::BOOL, truth))
    }
}

/// An array expression whose elements are computed where they are used.
pub struct Lazy<'b> {
    pub dtype: DType,
    pub extents: Vec<Int<'b>>,
    /// With none, the one operand is cast.
    pub func: Option<Func>,
    pub operands: Vec<Sym<'b>>,
    /// The key of the place that made it, and the count of writes before that.
    pub made: (u64, u32),
    /// Whether the interpreter would compile in its constant operand.
    pub has_literal: bool,
    /// Whether it is a view of the expression that `made` names.
    pub is_view: bool,
}

/// A function defined inside the loop.
pub struct Closure<'b> {
    pub code: Rc<Code>,
    pub defaults: Vec<Option<Sym<'b>>>,
    pub maker: Rc<Frame>,
}

/// A call of a generator function. Its arguments are in the cells of the frame called `id`.
pub struct Generator {
    pub id: u64,
    pub code: Rc<Code>,
    pub captures: Vec<(Reg, Binding)>,
}

/// The start, the stop, the step and the length in a range's record.
pub fn range_parts<'b>(parts: &[Sym<'b>]) -> [Int<'b>; 4] {
    std::array::from_fn(|part| match &parts[part] {
        Sym::Number(Number::Int(_, int)) => int.clone(),
        _ => unreachable!("a range holds integers"),
    })
}

pub struct Running<'b> {
    /// Which of the assigned variables.
    pub variable: usize,
    /// How often the specialiser had updated that variable when it was read.
    pub version: u32,
    pub terms: Vec<(Term, Sym<'b>)>,
}

/// How a number is combined with a running value.
#[derive(Clone, Copy, PartialEq)]
pub enum Term {
    Reduced(Reduction),
    Subtracted,
    /// It takes the running value's place if it compares so with it, as in Python's `max`.
    Beats(CompareOp),
}
