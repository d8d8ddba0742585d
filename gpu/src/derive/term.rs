//! Lazy arithmetic with operators, so that a rule reads as its formula.
//!
//! Invariant: an error becomes the value of every term made from the one that failed.

use std::cell::RefCell;
use std::ops::{Add, Div, Mul, Neg, Sub};

use smallvec::SmallVec;

use crate::array::{Array, DType, Layout, Number, Operand, Slice};
use crate::element::Func;
use crate::error::Result;
use crate::graph::Input;
use crate::runtime::Runtime;

/// Holds the values of terms, so that those can be `Copy`.
pub struct Algebra<'r> {
    runtime: &'r Runtime,
    values: RefCell<Vec<Result<Value>>>,
}

#[derive(Clone)]
enum Value {
    Array(Array),
    Host(Operand<'static>),
    Forgotten,
}

#[derive(Clone, Copy)]
pub struct Term<'a> {
    algebra: &'a Algebra<'a>,
    index: usize,
}

impl<'a> Algebra<'a> {
    pub fn new(runtime: &'a Runtime) -> Algebra<'a> {
        Algebra { runtime, values: RefCell::default() }
    }

    pub fn array(&'a self, array: Array) -> Term<'a> {
        self.term(Ok(Value::Array(array)))
    }

    /// A node's input, as its operation sees it. `None` stands for one that no formula uses.
    pub fn input(&'a self, input: Option<&Input>, dtype: DType) -> Term<'a> {
        let Some(input) = input else { return self.term(Ok(Value::Forgotten)) };
        self.term(match input {
            Input::View(node, layout) => self
                .runtime
                .as_dtype(&Array::new(node.clone()).with_layout(Layout::clone(layout)), dtype)
                .map(Value::Array),
            Input::Scalar(scalar) => Ok(Value::Host(Operand::Scalar(*scalar))),
            Input::Literal(scalar) => Ok(Value::Host(Operand::Literal(scalar.number()))),
        })
    }

    fn term(&'a self, value: Result<Value>) -> Term<'a> {
        let mut values = self.values.borrow_mut();
        values.push(value);
        Term { algebra: self, index: values.len() - 1 }
    }

    fn apply(&self, func: Func, terms: &[Term<'_>]) -> Result<Value> {
        let values = terms.iter().map(|term| term.value()).collect::<Result<SmallVec<[Value; 3]>>>()?;
        let operands: SmallVec<[Operand<'_>; 3]> = values.iter().map(Value::operand).collect();
        if operands.iter().any(|operand| matches!(operand, Operand::Array(_))) {
            return self.runtime.apply(func, &operands).map(Value::Array);
        }
        let scalar = func.eval(&operands)?;
        let is_literal = operands.iter().all(|operand| matches!(operand, Operand::Literal(_)));
        Ok(Value::Host(if is_literal { Operand::Literal(scalar.number()) } else { Operand::Scalar(scalar) }))
    }
}

impl Value {
    fn operand(&self) -> Operand<'_> {
        match self {
            Value::Array(array) => Operand::Array(array),
            Value::Host(operand) => *operand,
            Value::Forgotten => unreachable!("a rule uses only what it reads"),
        }
    }
}

/// A term, or a constant that takes its partner's dtype.
pub trait Partner<'a> {
    fn beside(self, term: Term<'a>) -> Term<'a>;
}

impl<'a> Partner<'a> for Term<'a> {
    fn beside(self, _: Term<'a>) -> Term<'a> {
        self
    }
}

impl<'a> Partner<'a> for Number {
    fn beside(self, term: Term<'a>) -> Term<'a> {
        term.algebra.term(Ok(Value::Host(Operand::Literal(self))))
    }
}

impl<'a> Partner<'a> for f64 {
    fn beside(self, term: Term<'a>) -> Term<'a> {
        Number::Float(self).beside(term)
    }
}

impl<'a> Partner<'a> for i64 {
    fn beside(self, term: Term<'a>) -> Term<'a> {
        Number::Int(self.into()).beside(term)
    }
}

impl<'a> Term<'a> {
    pub fn map(self, func: Func) -> Term<'a> {
        self.algebra.term(self.algebra.apply(func, &[self]))
    }

    pub fn with(self, func: Func, other: impl Partner<'a>) -> Term<'a> {
        self.algebra.term(self.algebra.apply(func, &[self, other.beside(self)]))
    }

    pub fn equals(self, other: impl Partner<'a>) -> Term<'a> {
        self.with(Func::Equal, other)
    }

    /// `where(self, then, otherwise)`.
    pub fn choose(self, then: impl Partner<'a>, otherwise: impl Partner<'a>) -> Term<'a> {
        self.algebra.term(self.algebra.apply(Func::Where, &[self, then.beside(self), otherwise.beside(self)]))
    }

    pub fn is_array(self) -> bool {
        matches!(self.value(), Ok(Value::Array(_)))
    }

    /// What `work` makes of a term that was made from an array.
    pub fn then(self, work: impl FnOnce(Array) -> Result<Array>) -> Term<'a> {
        self.algebra.term(self.array().and_then(work).map(Value::Array))
    }

    /// The matrix product. This and the next three act on the last axes of a stack.
    pub fn times(self, other: Term<'a>) -> Term<'a> {
        self.then(|matrices| self.algebra.runtime.matmul(&matrices, &other.array()?))
    }

    pub fn transposed(self) -> Term<'a> {
        self.then(|matrices| Ok(matrices.matrices_transposed()))
    }

    pub fn first_rows(self, count: usize) -> Term<'a> {
        self.then(|matrices| matrices.slice(matrices.rank() - 2, Slice::range(0, count)))
    }

    pub fn to_row(self) -> Term<'a> {
        self.then(|vectors| vectors.insert_axis(vectors.rank() - 1))
    }

    /// The value of a term that was made from an array.
    pub fn array(self) -> Result<Array> {
        match self.value()? {
            Value::Array(array) => Ok(array),
            _ => unreachable!("a share is a multiple of the cotangent, which is an array"),
        }
    }

    fn value(self) -> Result<Value> {
        self.algebra.values.borrow()[self.index].clone()
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident $func:ident;)*) => {$(
        impl<'a, P: Partner<'a>> $operator<P> for Term<'a> {
            type Output = Term<'a>;

            fn $method(self, other: P) -> Term<'a> {
                self.with(Func::$func, other)
            }
        }

        impl<'a> $operator<Term<'a>> for f64 {
            type Output = Term<'a>;

            fn $method(self, term: Term<'a>) -> Term<'a> {
                self.beside(term).with(Func::$func, term)
            }
        }
    )*};
}

operators! {
    Add add Add;
    Sub sub Subtract;
    Mul mul Multiply;
    Div div Divide;
}

impl<'a> Neg for Term<'a> {
    type Output = Term<'a>;

    fn neg(self) -> Term<'a> {
        self.map(Func::Negative)
    }
}
