//! What compiled code assumes about each value from outside the loop, and how to find that value again.
//!
//! Invariant: compiled code serves any values that match its patterns. Everything else about them is an argument.

use std::rc::Rc;

use frit_gpu::{DType, Kind, Number, OperandType, Scalar};

use frit_interp::code::{Code, Place};
use frit_interp::{Class, ClassMember, Interpreter, MemberKind, Result, Value};

/// A longer tuple of numbers is a table in memory, not so many arguments.
pub const MOST_ITEMS: usize = 16;

/// The type of a scalar. Python's own numbers are weak, and held as `bool`, `int64`, `float64` or `complex128`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NumType {
    pub dtype: DType,
    pub weak: bool,
}

impl NumType {
    pub const BOOL: NumType = NumType::python(DType::Bool);
    pub const INT: NumType = NumType::python(DType::Int64);
    pub const FLOAT: NumType = NumType::python(DType::Float64);

    pub const fn python(dtype: DType) -> NumType {
        NumType { dtype, weak: true }
    }

    pub const fn numpy(dtype: DType) -> NumType {
        NumType { dtype, weak: false }
    }

    pub fn kind(self) -> Kind {
        self.dtype.kind()
    }

    pub fn operand(self) -> OperandType {
        if self.weak { OperandType::Weak(self.kind()) } else { OperandType::Strong(self.dtype) }
    }

    /// The type and the bits of a number that registers can hold.
    pub fn of(value: &Value) -> Option<(NumType, Scalar)> {
        let scalar = match *value {
            Value::Scalar(scalar) => return Some((NumType::numpy(scalar.dtype()), scalar)),
            Value::Bool(flag) => flag.into(),
            Value::Int(int) => int.into(),
            Value::Float(float) => float.into(),
            Value::Complex(z) => Scalar::converted(DType::Complex128, Number::Complex(z.re, z.im)),
            _ => return None,
        };
        Some((NumType::python(scalar.dtype()), scalar))
    }

    pub fn value(self, scalar: Scalar) -> Value {
        match scalar.number() {
            _ if !self.weak => Value::Scalar(scalar),
            Number::Bool(flag) => flag.into(),
            Number::Int(int) => int.into(),
            Number::Float(float) => float.into(),
            Number::Complex(re, im) => num_complex::Complex64::new(re, im).into(),
        }
    }
}

/// How to find an input. A number in a path is an earlier input.
#[derive(Clone)]
pub enum Path {
    Variable(Place),
    /// What the driver hands over: see [`crate::specialise::RootKind`].
    Given(usize),
    /// An object that the code names, whose contents may change.
    Constant(Value),
    /// The stream behind `rand` and `np.random`.
    Generator,
    /// The list that stands for `yield`, while the loop's own generator is drained.
    Yielded,
    Captured(usize, usize),
    Default(usize, usize),
    Item(usize, Value),
    Attribute(usize, Rc<str>),
    /// What an instance itself holds, and a list of just that number, which is written back.
    Field(usize, Rc<str>),
    Boxed(usize, Rc<str>),
    /// The built-in value inside an instance.
    Payload(usize),
    Member(MemberPath),
    /// Whether two inputs are one object.
    Same(usize, usize),
    /// The two parts of a bound method.
    Function(usize),
    Receiver(usize),
    /// An array of the code points of a string.
    Codes(usize),
    /// A tuple of the keys of a small dict, and one of its values.
    Keys(usize),
    Values(usize),
}

/// The function or the value of a class's member while that is of this kind, or with no kind `None` while there is none.
#[derive(Clone)]
pub struct MemberPath {
    pub class: Rc<Class>,
    /// Where `super` starts.
    pub after: Option<Rc<Class>>,
    pub name: Rc<str>,
    pub kind: Option<MemberKind>,
}

impl MemberPath {
    pub fn find(&self, interp: &mut Interpreter) -> Result<Option<ClassMember>> {
        match &self.after {
            Some(after) => interp.member_after(&self.class, after, &self.name),
            None => interp.class_member(&self.class, &self.name),
        }
    }
}

impl PartialEq for Path {
    fn eq(&self, other: &Path) -> bool {
        match (self, other) {
            (Path::Variable(a), Path::Variable(b)) => a == b,
            (Path::Constant(a), Path::Constant(b)) => a.is(b),
            (Path::Generator, Path::Generator) | (Path::Yielded, Path::Yielded) => true,
            (Path::Given(a), Path::Given(b))
            | (Path::Function(a), Path::Function(b))
            | (Path::Receiver(a), Path::Receiver(b))
            | (Path::Payload(a), Path::Payload(b))
            | (Path::Codes(a), Path::Codes(b))
            | (Path::Keys(a), Path::Keys(b))
            | (Path::Values(a), Path::Values(b)) => a == b,
            (Path::Captured(a, i), Path::Captured(b, j))
            | (Path::Default(a, i), Path::Default(b, j))
            | (Path::Same(a, i), Path::Same(b, j)) => (a, i) == (b, j),
            (Path::Item(a, i), Path::Item(b, j)) => a == b && i.is(j),
            (Path::Attribute(a, i), Path::Attribute(b, j))
            | (Path::Field(a, i), Path::Field(b, j))
            | (Path::Boxed(a, i), Path::Boxed(b, j)) => (a, i) == (b, j),
            (Path::Member(a), Path::Member(b)) => {
                let start = |path: &MemberPath| path.after.as_ref().map(Rc::as_ptr);
                Rc::ptr_eq(&a.class, &b.class) && start(a) == start(b) && a.name == b.name
            }
            _ => false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ArrayPattern {
    pub element: NumType,
    pub rank: usize,
    /// Whether this is a copy of a list or a tuple.
    pub is_table: bool,
    pub is_writable: bool,
    /// Whether two of its elements may lie in one place.
    pub may_overlap: bool,
    pub has_unit_stride: bool,
    /// Whether no axis steps further than an earlier one, but for those that do not step at all.
    pub is_in_c_order: bool,
    /// Whether every extent and offset fits in 32 bits.
    pub is_narrow: bool,
    /// The first input that views the same buffer, which may be this one.
    pub buffer: usize,
}

#[derive(Clone)]
pub enum Pattern {
    Missing,
    /// A value that holds no array, and never changes.
    Exactly(Value),
    /// Any string. One is compiled in until the loop looks at its characters.
    Text,
    Number(NumType),
    Array(ArrayPattern),
    Range {
        is_narrow: bool,
    },
    Sequence {
        is_list: bool,
        length: usize,
    },
    Dict,
    Slice,
    Function(Rc<Code>),
    Method,
    Instance(Rc<Class>),
    /// A list that the loop only appends to, whatever it holds.
    Appended,
    /// A stream of random bits.
    Generator,
    /// Anything else, by the name of its type.
    Other(String),
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Pattern) -> bool {
        match (self, other) {
            (Pattern::Exactly(a), Pattern::Exactly(b)) => a.is(b),
            (Pattern::Exactly(value), Pattern::Text) | (Pattern::Text, Pattern::Exactly(value)) => {
                value.as_str().is_some()
            }
            (Pattern::Number(a), Pattern::Number(b)) => a == b,
            (Pattern::Array(a), Pattern::Array(b)) => a == b,
            (Pattern::Range { is_narrow: a }, Pattern::Range { is_narrow: b }) => a == b,
            (Pattern::Sequence { is_list: a, length: m }, Pattern::Sequence { is_list: b, length: n }) => {
                (a, m) == (b, n)
            }
            (Pattern::Function(a), Pattern::Function(b)) => Rc::ptr_eq(a, b),
            (Pattern::Instance(a), Pattern::Instance(b)) => Rc::ptr_eq(a, b),
            (Pattern::Other(a), Pattern::Other(b)) => a == b,
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }
}

#[derive(Clone)]
pub struct Input {
    pub path: Path,
    pub pattern: Pattern,
}

impl Input {
    /// Its pattern, which is that of an array.
    pub fn array(&self) -> ArrayPattern {
        let Pattern::Array(pattern) = self.pattern else { unreachable!("only arrays own views") };
        pattern
    }
}
