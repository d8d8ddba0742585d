//! NumPy's universal functions as objects. Their methods, such as `reduce`, are declared in the library.
//! Invariant: a call with no keywords is exactly the operator's path.

use frit_gpu::{Array, DType, Func, Layout, Number, Operand, OperandType, Order, Runtime, Scalar};

use super::convert::{as_number, destination, to_operand, write_result};
use super::operators::apply;
use super::{dtype_of, fresh, is_same_kind, to_array, to_dtype};
use crate::{CallArgs, Interpreter, Object, Result, Value, bail, error};

pub struct Ufunc(pub Func);

const KEYWORDS: [&str; 5] = ["out", "where", "dtype", "casting", "order"];

#[derive(Default)]
struct Keywords {
    out: Value,
    mask: Option<Value>,
    dtype: Option<DType>,
    is_unsafe: bool,
    order: Option<Order>,
}

impl Ufunc {
    /// The value that a reduction of nothing gives.
    pub fn identity(&self) -> Option<Number> {
        Some(match self.0 {
            Func::Add | Func::BitwiseOr | Func::BitwiseXor | Func::Gcd | Func::Hypot => Number::Int(0),
            Func::Multiply => Number::Int(1),
            Func::BitwiseAnd => Number::Int(-1),
            Func::LogicalAnd => Number::Bool(true),
            Func::LogicalOr | Func::LogicalXor => Number::Bool(false),
            Func::LogAddExp | Func::LogAddExp2 => Number::Float(f64::NEG_INFINITY),
            _ => return None,
        })
    }

    /// Takes the keywords, and an `out` given by position, off the arguments.
    fn keywords(&self, args: &mut CallArgs) -> Result<Keywords> {
        let (name, arity, mut keywords) = (self.0.name(), self.0.arity(), Keywords::default());
        match args.positional.len() {
            given if given == arity + 1 => keywords.out = args.positional.remove(arity),
            given if given == arity => {}
            given => bail!(TypeError, "{name}() takes {arity} operands and an optional out, but {given} were given"),
        }
        for (keyword, value) in args.keywords.drain(..) {
            match (&*keyword, value) {
                ("out", _) if !keywords.out.is_none() => bail!(TypeError, "{name}() got multiple values for 'out'"),
                ("out", out) => keywords.out = out,
                ("where", Value::Bool(true)) | ("dtype" | "order", Value::None) => {}
                ("where", mask) => keywords.mask = Some(mask),
                ("dtype", dtype) => keywords.dtype = Some(to_dtype(&dtype)?),
                ("order", Value::Str(order)) => keywords.order = Some(order.parse()?),
                ("order", other) => bail!(TypeError, "order must be str, not {}", other.type_name()),
                ("casting", rule) => match rule.as_str() {
                    Some(rule @ ("unsafe" | "same_kind")) => keywords.is_unsafe = rule == "unsafe",
                    _ => bail!(ValueError, "frit's {name}() takes casting='same_kind' or 'unsafe'"),
                },
                _ => {
                    return Err(error!(TypeError, "{name}() got an unexpected keyword argument '{keyword}'")
                        .with_help(format!("frit's {name}() takes {}", KEYWORDS.join(", ")))
                        .suggesting(&keyword, KEYWORDS));
                }
            }
        }
        Ok(keywords)
    }

    /// The function computed in `dtype`.
    fn apply_in(&self, interp: &mut Interpreter, operands: &[Value], dtype: DType, is_unsafe: bool) -> Result<Value> {
        let name = self.0.name();
        let real_input = [OperandType::Strong(DType::Float32); 3];
        let is_test = self.0.resolve(&real_input[..self.0.arity()]).is_ok_and(|found| found.output == DType::Bool);
        let mut cast = operands.to_vec();
        for operand in cast.iter_mut().filter(|_| !is_test) {
            let from = DType::common(&[to_operand(interp, operand)?.operand_type(), OperandType::Weak(dtype.kind())]);
            let is_weak_int = as_number(operand).is_some() && from.is_integer() && dtype.is_integer();
            if !is_unsafe && !is_weak_int && !is_same_kind(from, dtype) {
                bail!(TypeError, "cannot cast {name}()'s input from {from} to {dtype} with casting rule 'same_kind'");
            }
            *operand = match as_number(operand) {
                Some(number) => Scalar::new(dtype, number)?.into(),
                None => {
                    let array = to_array(interp, operand)?;
                    fresh(cast_operand(interp.runtime(), &array, dtype)?)
                }
            };
        }
        let result = apply(interp, self.0, &cast)?;
        if dtype_of(&result) != Some(dtype) {
            bail!(TypeError, "{name}() cannot give a result of dtype {dtype}");
        }
        Ok(result)
    }
}

impl Object for Ufunc {
    fn type_name(&self) -> &str {
        "ufunc"
    }

    fn special_methods(&self) -> &'static [&'static str] {
        &["call"]
    }

    fn repr(&self, _: &mut Interpreter) -> Result<String> {
        Ok(format!("<ufunc '{}'>", self.0.name()))
    }

    fn attribute(&self, _: &mut Interpreter, name: &str) -> Result<Option<Value>> {
        Ok(Some(match name {
            "__name__" => self.0.name().into(),
            "nin" => self.0.arity().into(),
            "nout" => 1.into(),
            "identity" => self.identity().into(),
            _ => return Ok(None),
        }))
    }

    fn attribute_names(&self) -> Vec<String> {
        ["nin", "nout", "identity"].map(String::from).into()
    }

    fn is_callable(&self) -> bool {
        true
    }

    fn call(&self, interp: &mut Interpreter, mut args: CallArgs) -> Result<Value> {
        if args.keywords.is_empty() && args.positional.len() == self.0.arity() {
            return apply(interp, self.0, &args.positional);
        }
        let keywords = self.keywords(&mut args)?;
        let mask = keywords.mask.map(|mask| to_array(interp, &mask)).transpose()?;
        if mask.as_ref().is_some_and(|mask| mask.dtype() != DType::Bool) {
            bail!(TypeError, "where= takes an array of booleans");
        }
        if let Some(mask) = mask.as_ref().filter(|_| self.0 == Func::Power) {
            // An exponent that is masked out must not fail as a negative integer power.
            args.positional[1] = masked_exponent(interp, mask.clone().into(), &args.positional[1])?;
        }
        let mut result = match keywords.dtype {
            Some(dtype) => self.apply_in(interp, &args.positional, dtype, keywords.is_unsafe)?,
            None => apply(interp, self.0, &args.positional)?,
        };
        let (target, dtype) = (destination(&keywords.out)?, dtype_of(&result).unwrap_or(DType::Bool));
        if let Some(target) = target.filter(|target| keywords.is_unsafe || is_same_kind(dtype, target.dtype())) {
            let array = to_array(interp, &result)?;
            result = interp.runtime().astype(&array, target.dtype(), Order::Keep)?.into();
        }
        if let Some(mask) = mask {
            let zero = Scalar::converted(dtype, Number::Int(0));
            let elsewhere = target.map_or(zero.into(), |target| target.clone().into());
            result = apply(interp, Func::Where, &[mask.into(), result, elsewhere])?;
        }
        let Some(target) = target else { return laid_out(interp, result, keywords.order, &args.positional) };
        let result = to_array(interp, &result)?;
        write_result(interp, Operand::Array(&result), target)?;
        Ok(target.clone().into())
    }
}

/// A cast that leaves an operand the say that it has in the order of a result: none along an axis that it repeats.
fn cast_operand(runtime: &Runtime, array: &Array, dtype: DType) -> Result<Array> {
    let distinct =
        array.layout().axes().map(|(extent, stride)| (if stride == 0 { extent.min(1) } else { extent }, stride));
    let distinct = array.with_layout(Layout::from_axes(distinct, array.layout().offset));
    Ok(runtime.astype(&distinct, dtype, Order::Keep)?.broadcast_to(array.shape())?)
}

/// The result in the order that the `order` keyword asks for.
fn laid_out(interp: &Interpreter, result: Value, order: Option<Order>, operands: &[Value]) -> Result<Value> {
    let is_fortran = |operand: &Value| match operand {
        Value::Array(array) => array.layout().is_fortran_contiguous(),
        _ => true,
    };
    let (array, order) = match (&result, order) {
        (Value::Array(array), Some(Order::Any)) if operands.iter().all(is_fortran) => (array, Order::Fortran),
        (Value::Array(array), Some(Order::Any | Order::C)) => (array, Order::C),
        (Value::Array(array), Some(Order::Fortran)) => (array, Order::Fortran),
        _ => return Ok(result),
    };
    Ok(interp.runtime().astype(array, array.dtype(), order)?.into())
}

fn masked_exponent(interp: &mut Interpreter, mask: Value, exponent: &Value) -> Result<Value> {
    match to_operand(interp, exponent)?.operand() {
        Operand::Array(array) if array.dtype().is_integer() => {
            apply(interp, Func::Where, &[mask, array.clone().into(), 1.into()])
        }
        _ => Ok(exponent.clone()),
    }
}
