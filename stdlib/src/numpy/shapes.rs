//! Reshaping, transposing, broadcasting and joining.
//! Invariant: whatever NumPy gives as a view is a view here, and shares its writes.

use frit_gpu::{Array, AxisOrder, Order, Shape, Slice, broadcast_shapes, check_shape};
use frit_interp::arrays::{store, to_array};
use frit_interp::{Args, Builtin, Interpreter, Registry, Result, Value, bail, error};

use super::args::{self, like};
use super::dtypes::check_cast;

pub(super) fn register(registry: &mut Registry) {
    registry.functions("numpy", FUNCTIONS);
    registry.methods("ndarray", METHODS);
    registry.alias("numpy.concat", "numpy.concatenate");
    registry.alias("numpy.permute_dims", "numpy.transpose");
}

const FUNCTIONS: &[Builtin] = &[
    Builtin::new(
        "reshape(a, shape, order='C')",
        "The same elements in another shape, as a view if that is possible. One extent may be -1.",
        ("reshape(arange(4), (2, -1))", "array([[0, 1],\n       [2, 3]])"),
        |interp, args| reshape(interp, args, &args[1]),
    ),
    Builtin::new(
        "ravel(a, order='C')",
        "The elements on one axis: a view if they are contiguous, and otherwise a copy.",
        ("ravel([[1, 2], [3, 4]])", "array([1, 2, 3, 4])"),
        |interp, args| {
            let array = to_array(interp, &args[0])?;
            let array = match args::order(args, 1, Order::C)? {
                Order::Keep => args::memory_order(&array).map_or(array.clone(), |order| order.sorted(&array)),
                order if is_fortran(&array, order) => array.transpose(),
                _ => array,
            };
            let packed = if array.layout().is_contiguous() { array } else { interp.runtime().copy(&array)? };
            Ok(interp.runtime().reshape(&packed, &[packed.size()])?.into())
        },
    ),
    Builtin::new(
        "transpose(a, axes=None)",
        "A view with the axes reversed, or in the order given.",
        ("transpose(zeros((2, 3, 4)), (1, 0, 2)).shape", "(3, 2, 4)"),
        |interp, args| transpose(interp, &args[0], &args[1]),
    ),
    Builtin::new(
        "roll(a, shift, axis=None)",
        "The elements moved along axes, those that leave one end coming in at the other.",
        ("roll(arange(5), 2)", "array([3, 4, 0, 1, 2])"),
        roll,
    ),
    Builtin::new(
        "broadcast_to(array, shape)",
        "A read-only view that repeats the elements to fill a shape.",
        ("broadcast_to([1, 2], (2, 2))", "array([[1, 2],\n       [1, 2]])"),
        |interp, args| Ok(to_array(interp, &args[0])?.broadcast_to(&args::shape(interp, &args[1])?)?.into()),
    ),
    Builtin::new(
        "broadcast_shapes(*args)",
        "The shape to which these shapes broadcast.",
        ("broadcast_shapes((3, 1), (4,))", "(3, 4)"),
        |interp, args| {
            let shapes: Vec<Shape> =
                args.rest(0).iter().map(|shape| args::shape(interp, shape)).collect::<Result<_>>()?;
            Ok(args::tuple_of(&broadcast_shapes(&shapes.iter().map(|shape| &shape[..]).collect::<Vec<_>>())?))
        },
    ),
    Builtin::new(
        "concatenate(arrays, axis=0, out=None, *, dtype=None, casting='same_kind')",
        "Joins arrays along an axis that they all have; with axis=None, flattened.",
        ("concatenate([[1, 2], [3.5]])", "array([1. , 2. , 3.5])"),
        concatenate,
    ),
    Builtin::new(
        "stack(arrays, axis=0, out=None, *, dtype=None, casting='same_kind')",
        "Joins arrays of one shape along a new axis.",
        ("stack([[1, 2], [3, 4]], axis=1)", "array([[1, 3],\n       [2, 4]])"),
        stack,
    ),
    Builtin::new(
        "may_share_memory(a, b)",
        "Whether two arrays view overlapping stretches of one buffer.",
        ("a = arange(4)\nmay_share_memory(a, a[2:]), may_share_memory(a, a.copy())", "(True, False)"),
        |interp, args| {
            let (a, b) = (to_array(interp, &args[0])?, to_array(interp, &args[1])?);
            Ok(bytes_in_common(&a, &b).into())
        },
    ),
    Builtin::new(
        "shares_memory(a, b)",
        "Whether two arrays have an element's memory in common.",
        ("a = arange(4)\nshares_memory(a, a[2:]), shares_memory(a[::2], a[1::2])", "(True, False)"),
        shares_memory,
    ),
];

const METHODS: &[Builtin] = &[
    Builtin::new(
        "reshape(self, *shape, order='C')",
        "The same elements in another shape, as a view if that is possible. One extent may be -1.",
        ("arange(6).reshape(3, -1).shape", "(3, 2)"),
        |interp, args| match args.rest(1) {
            [] => bail!(TypeError, "reshape() needs a shape"),
            [shape] => reshape(interp, args, shape),
            _ => reshape(interp, args, &args[1]),
        },
    ),
    Builtin::new(
        "transpose(self, *axes)",
        "A view with the axes reversed, or in the order given.",
        ("zeros((2, 3, 4)).transpose(2, 0, 1).shape", "(4, 2, 3)"),
        |interp, args| match args.rest(1) {
            [] => transpose(interp, &args[0], &Value::None),
            [axes] => transpose(interp, &args[0], axes),
            _ => transpose(interp, &args[0], &args[1]),
        },
    ),
];

/// Whether `order` counts the elements of `array` with the first axis varying fastest.
fn is_fortran(array: &Array, order: Order) -> bool {
    let layout = array.layout();
    order == Order::Fortran || (order == Order::Any && !layout.is_contiguous() && layout.is_fortran_contiguous())
}

fn reshape(interp: &mut Interpreter, args: &Args, shape: &Value) -> Result<Value> {
    let (value, order) = (&args[0], args::order(args, 2, Order::C)?);
    if order == Order::Keep {
        bail!(ValueError, "order 'K' is not permitted for reshaping");
    }
    let (array, wanted) = (to_array(interp, value)?, args::integers(interp, shape)?);
    let mut shape: Shape = wanted.iter().map(|&extent| usize::try_from(extent).unwrap_or(1)).collect();
    check_shape(&shape)?;
    let mut unknown = (0..wanted.len()).filter(|&axis| wanted[axis] < 0);
    if let Some(axis) = unknown.next() {
        if unknown.next().is_some() {
            bail!(ValueError, "can only specify one unknown dimension");
        }
        let (size, known) = (array.size(), shape.iter().product::<usize>());
        shape[axis] = size.checked_div(known).filter(|extent| extent * known == size).ok_or_else(|| {
            let wanted: Vec<String> = wanted.iter().map(i64::to_string).collect();
            error!(ValueError, "cannot reshape array of size {size} into shape ({})", wanted.join(", "))
        })?;
    }
    if is_fortran(&array, order) {
        shape.reverse();
        return Ok(like(value, interp.runtime().reshape(&array.transpose(), &shape)?.transpose()));
    }
    Ok(like(value, interp.runtime().reshape(&array, &shape)?))
}

fn transpose(interp: &mut Interpreter, value: &Value, axes: &Value) -> Result<Value> {
    let array = to_array(interp, value)?;
    Ok(like(
        value,
        if axes.is_none() { array.transpose() } else { array.permute(&args::axes(interp, axes, array.rank())?)? },
    ))
}

fn concatenate(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let mut pieces = args::arrays(interp, args, 0)?;
    if args[1].is_none() {
        for piece in &mut pieces {
            *piece = interp.runtime().reshape(piece, &[piece.size()])?;
        }
        return join(interp, args, pieces, 0);
    }
    if matches!(args[1], Value::Array(_) | Value::List(_)) {
        return Err(args.wrong_type(1, "an integer").with_help("the arrays go in one list: concatenate([a, b])"));
    }
    let axis = args::axis(interp, &args[1], pieces.first().map_or(1, |first| first.rank().max(1)))?;
    join(interp, args, pieces, axis)
}

/// In Rust because periodic stencils call it several times in every step.
fn roll(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let (array, shifts) = (to_array(interp, &args[0])?, args::integers(interp, &args[1])?);
    let order = (!args[2].is_none()).then(|| AxisOrder::like(array.layout(), Order::Keep, array.rank()));
    let order = order.and_then(AxisOrder::unless_c);
    let (mut rolled, axes) = match &args[2] {
        Value::None => (interp.runtime().reshape(&array, &[array.size()])?, vec![0]),
        axes => (order.as_ref().map_or(array.clone(), |order| order.sorted(&array)), args::integers(interp, axes)?),
    };
    let count = if shifts.len() == 1 { axes.len() } else { shifts.len() };
    if axes.len() != count && axes.len() != 1 {
        bail!(ValueError, "roll() has {} shifts for {} axes", shifts.len(), axes.len());
    }
    if count == 0 {
        rolled = interp.runtime().copy(&rolled)?;
    }
    for (&shift, &axis) in shifts.iter().cycle().zip(axes.iter().cycle()).take(count) {
        let axis = frit_gpu::normalize_axis(axis, rolled.rank())?;
        let axis = order.as_ref().map_or(axis, |order| order.position(axis));
        let extent = rolled.shape()[axis];
        let cut = extent - shift.rem_euclid(extent.max(1) as i64) as usize;
        let pieces = [rolled.slice(axis, Slice::range(cut, extent))?, rolled.slice(axis, Slice::range(0, cut))?];
        rolled = interp.runtime().concatenate(&pieces, axis)?;
    }
    Ok(order
        .map_or_else(|| interp.runtime().reshape(&rolled, array.shape()), |order| Ok(order.restored(&rolled)))?
        .into())
}

fn stack(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let pieces = args::arrays(interp, args, 0)?;
    let Some(first) = pieces.first() else { bail!(ValueError, "need at least one array to stack") };
    if let Some(other) = pieces.iter().find(|piece| piece.shape() != first.shape()) {
        let (first, other) = (frit_gpu::shape_text(first.shape()), frit_gpu::shape_text(other.shape()));
        bail!(ValueError, "all input arrays must have the same shape, but there are {first} and {other}");
    }
    let axis = args::axis(interp, &args[1], first.rank() + 1)?;
    let pieces = pieces.iter().map(|piece| piece.insert_axis(axis)).collect::<Result<_, _>>()?;
    join(interp, args, pieces, axis)
}

fn join(interp: &mut Interpreter, args: &Args, mut pieces: Vec<Array>, axis: usize) -> Result<Value> {
    if let Some(dtype) = args::dtype(&args[3])? {
        for piece in &mut pieces {
            check_cast(piece.dtype(), dtype, args.str(4)?)?;
            *piece = interp.runtime().astype(piece, dtype, Order::Keep)?;
        }
    }
    let joined = interp.runtime().concatenate_keeping_order(&pieces, axis)?;
    pieces.iter().try_for_each(|piece| check_cast(piece.dtype(), joined.dtype(), args.str(4)?))?;
    store(interp, joined.into(), &args[2])
}

/// Whether the stretches of bytes from each array's first element to its last overlap.
fn bytes_in_common(a: &Array, b: &Array) -> bool {
    let stretch = |array: &Array| {
        let ((first, last), size) = (array.layout().span(), array.dtype().size() as i64);
        first * size..(last + 1) * size
    };
    a.shares_buffer(b)
        && a.size() > 0
        && b.size() > 0
        && stretch(a).start < stretch(b).end
        && stretch(b).start < stretch(a).end
}

fn shares_memory(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    const MOST_COMPARED: usize = 1 << 24;
    let (a, b) = (to_array(interp, &args[0])?, to_array(interp, &args[1])?);
    let common = bytes_in_common(&a, &b);
    let within = |inner: &Array, outer: &Array| {
        let (first, last) = outer.layout().span();
        inner.dtype() == outer.dtype()
            && outer.layout().is_contiguous()
            && (first..=last).contains(&inner.layout().offset)
    };
    if !common || within(&a, &b) || within(&b, &a) {
        return Ok(common.into());
    }
    if a.size().max(b.size()) > MOST_COMPARED {
        bail!(ValueError, "these views are too large to compare element by element: use may_share_memory");
    }
    // Sizes are powers of two and elements are aligned, so two overlap if they lie in one unit of the larger size.
    let unit = a.dtype().size().max(b.dtype().size());
    let (mut units, mut shared) = (std::collections::HashSet::new(), false);
    a.layout().for_each_position(|position| _ = units.insert(position as usize * a.dtype().size() / unit));
    b.layout().for_each_position(|position| shared |= units.contains(&(position as usize * b.dtype().size() / unit)));
    Ok(shared.into())
}
