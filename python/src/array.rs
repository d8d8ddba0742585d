//! The operators of `frit.numpy`'s arrays and scalars. `frit/_array.py` adds the protocols.
//! Invariant: each is the interpreter's own operation, so it is as lazy from Python as it is in frit.

#![allow(unsafe_op_in_unsafe_fn, reason = "PyO3 leaves out its own blocks for methods that a macro declares")]

use std::sync::OnceLock;

use frit_interp::{BinaryOp, CompareOp, Interpreter, Operand, Result, UnaryOp, Value};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::border::Way;
use crate::frames::is_constant;
use crate::handle::Object;
use crate::inward::Hold;
use crate::shares::Lease;
use crate::tied::Tied;

/// An array or a scalar.
#[pyclass(extends = Object, subclass, frozen, module = "frit")]
pub struct Array {
    /// Once its address has been given out.
    pub lease: OnceLock<Tied<Lease>>,
}

type This<'py> = Bound<'py, Array>;
type Any<'py> = Bound<'py, PyAny>;

/// Runs an operation on the array and some operands.
fn operate<'py, const N: usize>(
    this: &This<'py>,
    others: [&Any<'py>; N],
    work: impl FnOnce(&mut Interpreter, Value, [Value; N]) -> Result<Value>,
) -> PyResult<Any<'py>> {
    this.as_super().get().with(this.py(), |cx, value, _| {
        cx.note_operation()?;
        let mut operands = std::array::from_fn(|_| Value::None);
        for (operand, other) in operands.iter_mut().zip(others) {
            *operand = cx.inward(other, Hold::Caller)?;
        }
        match work(cx.interp, value.clone(), operands)? {
            same @ Value::Array(_) if same.is(value) => Ok(this.clone().into_any()),
            result => cx.outward(&result, &Way::Own),
        }
    })
}

/// Whether the other operand is of a kind that wraps arrays, as xarray's and pandas' are, and so takes the operation.
fn wraps_arrays(other: &Value) -> bool {
    other.foreign().is_some() && other.as_instance().is_some_and(|other| other.class().defines("__wraps_arrays__"))
}

fn binary<'py>(this: &This<'py>, op: BinaryOp, other: &Any<'py>) -> PyResult<Any<'py>> {
    operate(this, [other], |interp, own, [value]| {
        let other = beside(&own, other, value);
        if wraps_arrays(&other.value) { Ok(Value::NotImplemented) } else { interp.binary(op, own, other) }
    })
}

fn reflected<'py>(this: &This<'py>, op: BinaryOp, other: &Any<'py>) -> PyResult<Any<'py>> {
    operate(this, [other], |interp, own, [value]| interp.binary(op, beside(&own, other, value), own))
}

/// A number that is written in the caller's source may be compiled in, as in frit's own language.
fn beside(array: &Value, object: &Any<'_>, value: Value) -> Operand {
    /// With fewer elements, looking takes longer than it saves.
    const WORTH_LOOKING: usize = 1 << 16;
    let is_large = matches!(array, Value::Array(array) if array.size() >= WORTH_LOOKING);
    let is_literal =
        is_large && matches!(value, Value::Int(_) | Value::Float(_)) && is_constant(object).unwrap_or(false);
    Operand { value, is_literal }
}

fn unary<'py>(this: &This<'py>, op: UnaryOp) -> PyResult<Any<'py>> {
    operate(this, [], |interp, own, []| interp.unary(op, own))
}

fn by_builtin<'py, const N: usize>(this: &This<'py>, path: &str, others: [&Any<'py>; N]) -> PyResult<Any<'py>> {
    operate(this, others, |interp, own, others| {
        let function = interp.builtin(path)?;
        interp.call(&function, frit_interp::CallArgs::new([own].into_iter().chain(others)))
    })
}

macro_rules! methods {
    ($($op:ident $name:ident $reflected:ident;)*) => {
        #[pymethods]
        impl Array {
            #[new]
            fn new() -> PyResult<PyClassInitializer<Array>> {
                Ok(PyClassInitializer::from(Object::new()?).add_subclass(Array { lease: OnceLock::new() }))
            }

            $(
                fn $name<'py>(this: &Bound<'py, Self>, other: &Any<'py>) -> PyResult<Any<'py>> {
                    binary(this, BinaryOp::$op, other)
                }

                fn $reflected<'py>(this: &Bound<'py, Self>, other: &Any<'py>) -> PyResult<Any<'py>> {
                    reflected(this, BinaryOp::$op, other)
                }
            )*

            fn __pow__<'py>(this: &Bound<'py, Self>, other: &Any<'py>, modulus: &Any<'py>) -> PyResult<Any<'py>> {
                if modulus.is_none() { binary(this, BinaryOp::Pow, other) } else { by_builtin(this, "pow", [other, modulus]) }
            }

            fn __rpow__<'py>(this: &Bound<'py, Self>, other: &Any<'py>, _modulus: &Any<'py>) -> PyResult<Any<'py>> {
                reflected(this, BinaryOp::Pow, other)
            }

            /// `self op= other`, by the name of that method. A scalar gives a new one.
            fn _update<'py>(this: &Bound<'py, Self>, name: &str, other: &Any<'py>) -> PyResult<Any<'py>> {
                let op = [$(BinaryOp::$op,)* BinaryOp::Pow].into_iter().find(|op| op.special_methods()[2] == name);
                let op = op.ok_or_else(|| PyValueError::new_err(name.to_owned()))?;
                operate(this, [other], |interp, own, [other]| interp.in_place(op, own, other.into()))
            }

            fn __richcmp__<'py>(this: &Bound<'py, Self>, other: &Any<'py>, op: pyo3::basic::CompareOp) -> PyResult<Any<'py>> {
                use pyo3::basic::CompareOp::*;
                let op = match op {
                    Lt => CompareOp::Lt,
                    Le => CompareOp::Le,
                    Eq => CompareOp::Eq,
                    Ne => CompareOp::Ne,
                    Gt => CompareOp::Gt,
                    Ge => CompareOp::Ge,
                };
                operate(this, [other], |interp, own, [other]| {
                    if wraps_arrays(&other) { Ok(Value::NotImplemented) } else { interp.compare(op, own, other) }
                })
            }

            fn __neg__<'py>(this: &Bound<'py, Self>) -> PyResult<Any<'py>> {
                unary(this, UnaryOp::Neg)
            }

            fn __pos__<'py>(this: &Bound<'py, Self>) -> PyResult<Any<'py>> {
                unary(this, UnaryOp::Pos)
            }

            fn __invert__<'py>(this: &Bound<'py, Self>) -> PyResult<Any<'py>> {
                unary(this, UnaryOp::Invert)
            }

            fn __abs__<'py>(this: &Bound<'py, Self>) -> PyResult<Any<'py>> {
                by_builtin(this, "numpy.absolute", [])
            }

            fn __int__<'py>(this: &Bound<'py, Self>) -> PyResult<Any<'py>> {
                by_builtin(this, "int", [])
            }

            fn __float__<'py>(this: &Bound<'py, Self>) -> PyResult<Any<'py>> {
                by_builtin(this, "float", [])
            }

            fn __complex__<'py>(this: &Bound<'py, Self>) -> PyResult<Any<'py>> {
                by_builtin(this, "complex", [])
            }

            fn __index__<'py>(this: &Bound<'py, Self>) -> PyResult<Any<'py>> {
                operate(this, [], |interp, own, []| interp.to_integer(&own))
            }

            fn __getitem__<'py>(this: &Bound<'py, Self>, index: &Any<'py>) -> PyResult<Any<'py>> {
                operate(this, [index], |interp, own, [index]| interp.get_item(&own, &index))
            }

            fn __setitem__<'py>(this: &Bound<'py, Self>, index: &Any<'py>, new: &Any<'py>) -> PyResult<()> {
                operate(this, [index, new], |interp, own, [index, new]| interp.set_item(&own, &index, new).map(Value::from)).map(drop)
            }

            fn __iter__<'py>(this: &Bound<'py, Self>) -> PyResult<Any<'py>> {
                operate(this, [], |interp, own, []| interp.iterator(own))
            }

            fn __contains__<'py>(this: &Bound<'py, Self>, item: &Any<'py>) -> PyResult<bool> {
                operate(this, [item], |interp, own, [item]| interp.contains(&own, &item).map(Value::from))?.is_truthy()
            }

            fn __bool__(this: &Bound<'_, Self>) -> PyResult<bool> {
                this.as_super().get().with(this.py(), |cx, value, _| Ok(cx.interp.truth(value)?))
            }

            fn __len__(this: &Bound<'_, Self>) -> PyResult<usize> {
                this.as_super().get().with(this.py(), |cx, value, _| Ok(cx.interp.length(value)?))
            }

            fn __hash__(this: &Bound<'_, Self>) -> PyResult<isize> {
                let number = operate(this, [], |interp, own, []| interp.hash(&own).and_then(|_| interp.to_python(&own)));
                number?.hash()
            }
        }
    };
}

methods! {
    Add __add__ __radd__;
    Sub __sub__ __rsub__;
    Mul __mul__ __rmul__;
    Div __truediv__ __rtruediv__;
    FloorDiv __floordiv__ __rfloordiv__;
    Mod __mod__ __rmod__;
    MatMul __matmul__ __rmatmul__;
    BitAnd __and__ __rand__;
    BitOr __or__ __ror__;
    BitXor __xor__ __rxor__;
    Shl __lshift__ __rlshift__;
    Shr __rshift__ __rrshift__;
}
