//! `grad`, `value_and_grad`, `jvp` and `stop_gradient`: takes nests of arguments apart for the runtime, and back.

use std::rc::Rc;

use frit_gpu::{Array, Map, Scalar, shape_text};
use frit_interp::arrays::{as_number, to_array};
use frit_interp::{Args, Builtin, CallArgs, Error, Interpreter, Native, Registry, Result, Value, bail, error};

use crate::traced::is_traced;
use crate::tree;

pub(crate) fn register(registry: &mut Registry) {
    registry.functions("builtins", FUNCTIONS);
    registry.pure(|registry| registry.functions("numpy", FOR_THE_LIBRARY));
}

const FUNCTIONS: &[Builtin] = &[
    Builtin::new(
        "grad(fun, argnums=0, has_aux=False)",
        "The function that gives the gradient of fun's scalar result, for the argument or the tuple of them that \
         argnums names. With has_aux, fun returns (result, extra), and the gradient comes as (gradient, extra).",
        ("grad(lambda x: sum(x**3))(array([1.0, 2.0]))", "array([ 3., 12.])"),
        |interp, args| gradient_function(interp, args, false),
    ),
    Builtin::new(
        "value_and_grad(fun, argnums=0, has_aux=False)",
        "As grad, but the function gives (value, gradient), from one run of fun.",
        ("print(*value_and_grad(lambda x: x * x)(3.0))", "9.0 6.0"),
        |interp, args| gradient_function(interp, args, true),
    ),
    Builtin::new(
        "jvp(fun, primals, tangents)",
        "fun(*primals), and how fast that changes as the arguments move along the tangents.",
        ("print(*jvp(lambda x, y: x * y, (2.0, 3.0), (1.0, 0.0)))", "6.0 3.0"),
        jvp,
    ),
    Builtin::new(
        "stop_gradient(x)",
        "A copy of x that derivatives take for a constant.",
        ("print(grad(lambda x: x * stop_gradient(x))(3.0))", "3.0"),
        |interp, args| {
            tree::map(interp, &args[0], &mut |interp, leaf| match leaf {
                Value::Array(array) => Ok(interp.runtime().stop_gradient(array)?.into()),
                Value::LazyScalar(array) => Ok(Value::LazyScalar(interp.runtime().stop_gradient(array)?)),
                other => Ok(other.clone()),
            })
        },
    ),
];

const FOR_THE_LIBRARY: &[Builtin] = &[
    Builtin::private("_is_traced(x)", |interp, args| Ok(is_traced(interp, &args[0]).into())),
    Builtin::private("_derivative_order()", |interp, _| Ok(interp.runtime().derivative_order().into())),
    Builtin::private("_untraced(function)", |interp, args| {
        interp.untraced(|interp| interp.call(&args[0], CallArgs::new([])))
    }),
    // `value`, which changes with `x` as `function(x)` does.
    Builtin::private("_linear_map(value, x, function, transpose)", |interp, args| {
        let (value, x) = (to_array(interp, &args[0])?, to_array(interp, &args[1])?);
        let maps = [2, 3].map(|at| Rc::new(args[at].clone()) as Map);
        Ok(interp.runtime().linear_map(&value, &x, maps)?.into())
    }),
    // The transpose of a linear function that takes arrays like this one.
    Builtin::private("_transposed(function, like)", |interp, args| {
        let (runtime, like) = (interp.runtime().clone(), to_array(interp, &args[1])?);
        let transpose = runtime.transpose_of(&like, |vector| applied(interp, &args[0], vector))?;
        Ok(Native::closure("transposed(vector)", move |interp, args| {
            let (runtime, vector) = (interp.runtime().clone(), to_array(interp, &args[0])?);
            Ok(with_maps(interp, |maps| transpose.apply(&runtime, &vector, maps))?.into())
        }))
    }),
];

fn applied(interp: &mut Interpreter, function: &Value, vector: Array) -> Result<Array> {
    let result = interp.call(function, CallArgs::new([vector.into()]))?;
    to_array(interp, &result)
}

/// Lets a walk call the functions given to `_linear_map`. What one of them raises is the walk's error.
fn with_maps<T>(
    interp: &mut Interpreter,
    walk: impl FnOnce(&mut dyn FnMut(&Map, Array) -> frit_gpu::Result<Array>) -> frit_gpu::Result<T>,
) -> Result<T> {
    let mut raised = None;
    let walked = walk(&mut |map, vector| {
        applied(interp, map.downcast_ref().expect("`_linear_map` records functions"), vector).map_err(|error| {
            raised = Some(error);
            frit_gpu::Error::new(frit_gpu::ErrorKind::Value, "a linear map failed")
        })
    });
    raised.map_or_else(|| Ok(walked?), Err)
}

struct Gradient {
    function: Value,
    positions: Vec<i64>,
    /// Whether `argnums` was a sequence, so that the gradient is a tuple.
    is_several: bool,
    has_aux: bool,
    with_value: bool,
}

fn gradient_function(interp: &mut Interpreter, args: &Args, with_value: bool) -> Result<Value> {
    if !args[0].is_callable() {
        return Err(args.wrong_type(0, "a function"));
    }
    let listed = args[1].sequence_items();
    let gradient = Gradient {
        function: args[0].clone(),
        is_several: listed.is_some(),
        positions: listed
            .unwrap_or(vec![args[1].clone()])
            .iter()
            .map(|item| interp.to_index(item))
            .collect::<Result<_>>()?,
        has_aux: args.bool(interp, 2)?,
        with_value,
    };
    Ok(Native::closure("gradient(*args, **kwargs)", move |interp, args| {
        interp.nested("differentiating", |interp| gradient.at(interp, args.rest(0), &args[1]))
    }))
}

impl Gradient {
    fn at(&self, interp: &mut Interpreter, arguments: &[Value], keywords: &Value) -> Result<Value> {
        let positions = self.positions_among(arguments.len())?;
        let varied = Value::tuple(positions.iter().map(|&position| arguments[position].clone()));
        let leaves = tree::leaves(interp, &varied)?;
        interp.runtime().store_arguments(&leaves)?;
        drop(leaves);
        let options = [self.is_several, self.has_aux, self.with_value].map(Value::from);
        let options = Value::tuple(positions.iter().map(|&position| position.into()).chain(options));
        let given = Value::tuple([self.function.clone(), options, Value::tuple(arguments.to_vec()), keywords.clone()]);
        interp.recalling(&given, |interp| self.derive(interp, (arguments, keywords), &positions, &varied))
    }

    /// `varied` holds the arguments at these positions.
    fn derive(
        &self,
        interp: &mut Interpreter,
        (arguments, keywords): (&[Value], &Value),
        positions: &[usize],
        varied: &Value,
    ) -> Result<Value> {
        let runtime = interp.runtime().clone();
        let ((returned, aux, output), trace) = runtime.trace(&tree::leaves(interp, varied)?, |copies| {
            let (mut arguments, copies) = (arguments.to_vec(), tree::with_leaves(interp, varied, copies)?);
            positions
                .iter()
                .zip(copies.sequence_items().into_iter().flatten())
                .for_each(|(&at, copy)| arguments[at] = copy);
            let returned = interp.call(&self.function, CallArgs::new(arguments).with_keywords(keywords))?;
            let (value, aux) = match returned.sequence_items().as_deref() {
                Some([value, aux]) if self.has_aux => (value.clone(), Some(aux.clone())),
                _ if self.has_aux => bail!(TypeError, "with has_aux, the function must return a pair (result, extra)"),
                _ => (returned.clone(), None),
            };
            Ok::<_, Error>((returned, aux, scalar_output(interp, &value)?))
        })?;
        let one = runtime.full(&[], Scalar::from(true).cast(output.dtype()))?;
        let gradients = with_maps(interp, |maps| trace.applying(maps).pull_back(&[output], &[one]))?;
        let gradients = tree::with_leaves(interp, varied, gradients)?;
        let gradient = if self.is_several { gradients } else { interp.get_item(&gradients, &Value::Int(0))? };
        Ok(match aux {
            _ if self.with_value => Value::tuple([returned, gradient]),
            Some(aux) => Value::tuple([gradient, aux]),
            None => gradient,
        })
    }

    fn positions_among(&self, count: usize) -> Result<Vec<usize>> {
        let mut positions = Vec::new();
        for &given in &self.positions {
            if !(-(count as i64)..count as i64).contains(&given) {
                bail!(TypeError, "argnums names argument {given}, but the call has {count} positional arguments");
            }
            let position = given.rem_euclid(count as i64) as usize;
            if positions.contains(&position) {
                bail!(ValueError, "argnums names argument {position} twice");
            }
            positions.push(position);
        }
        Ok(positions)
    }
}

fn scalar_output(interp: &mut Interpreter, value: &Value) -> Result<Array> {
    let refuse = |found: &str| error!(TypeError, "grad needs a function that returns one real float, not {found}");
    let output = tree::leaf_array(interp, value).map_err(|_| refuse(value.type_name()))?;
    if output.rank() > 0 {
        let error = refuse(&format!("an array of shape {}", shape_text(output.shape())));
        return Err(error.with_help("for the derivative of each element, sum the result or use jvp"));
    }
    // A branch may well return a plain 0.
    let is_constant = as_number(value).is_some() && !output.dtype().is_complex();
    if output.dtype().is_float() || is_constant { Ok(output) } else { Err(refuse(output.dtype().name())) }
}

fn jvp(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    if let Some(position) = (1..3).find(|&position| args[position].sequence_items().is_none()) {
        return Err(args.wrong_type(position, "a tuple, with an item for each argument"));
    }
    let (primals, tangents) = (tree::leaves(interp, &args[1])?, tree::leaves_like(interp, &args[1], &args[2])?);
    if tangents.iter().any(|tangent| tangent.dtype().is_complex()) {
        bail!(TypeError, "the tangent of a real argument cannot be complex");
    }
    let runtime = interp.runtime().clone();
    let ((returned, outputs), trace) = runtime.trace(&primals, |copies| {
        let arguments = tree::with_leaves(interp, &args[1], copies)?.sequence_items().into_iter().flatten();
        let returned = interp.call(&args[0], CallArgs::new(arguments))?;
        let outputs = tree::leaves(interp, &returned)?;
        Ok::<_, Error>((returned, outputs))
    })?;
    let changes = with_maps(interp, |maps| trace.applying(maps).push_forward(&outputs, &tangents))?;
    let changes = tree::with_leaves(interp, &returned, changes)?;
    Ok(Value::tuple([returned, changes]))
}
