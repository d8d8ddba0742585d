//! What an array says about itself, and the methods that bring its values to the host.
//! Invariant: only `item` and `tolist` compute anything.

use frit_gpu::{Array, DType, Index, Number, Scalar};
use frit_interp::arrays::{Flat, dtype_of, to_array, to_dtype};
use frit_interp::{Args, Builtin, Interpreter, Registry, Result, Value, bail, limits};

use super::args::{like, tuple_of};
use crate::traced::{self, is_traced};

pub(super) fn register(registry: &mut Registry) {
    registry.functions("numpy", FUNCTIONS);
    registry.properties("ndarray", PROPERTIES);
    registry.methods("ndarray", METHODS);
    registry.property_alias("ndarray.shape", "numpy.shape");
    registry.property_alias("ndarray.ndim", "numpy.ndim");
    registry.property_alias("ndarray.real", "numpy.real");
    registry.property_alias("ndarray.imag", "numpy.imag");
}

const FUNCTIONS: &[Builtin] = &[
    Builtin::new(
        "iterable(y)",
        "Whether a for loop can go through y.",
        ("iterable([1]), iterable(array(1))", "(True, False)"),
        |interp, args| Ok(interp.iterate(&args[0]).is_ok().into()),
    ),
    Builtin::new("shape(a)", "The extent of each axis.", ("shape(zeros((2, 3)))", "(2, 3)"), |interp, args| {
        Ok(tuple_of(this(interp, args)?.shape()))
    }),
    Builtin::new("ndim(a)", "The number of axes.", ("ndim([[1, 2]])", "2"), |interp, args| {
        Ok(this(interp, args)?.rank().into())
    }),
    Builtin::new(
        "real(val)",
        "The real parts, as a view.",
        ("real(array([1 + 2j]))", "array([1.])"),
        |interp, args| part(interp, &args[0], false),
    ),
    Builtin::new(
        "imag(val)",
        "The imaginary parts, as a view.",
        ("imag(array([1 + 2j]))", "array([2.])"),
        |interp, args| part(interp, &args[0], true),
    ),
];

const PROPERTIES: &[Builtin] = &[
    Builtin::new("dtype(self)", "The type of the elements.", ("arange(3).dtype", "dtype('int64')"), |interp, args| {
        dtype_of(&args[0]).map_or_else(|| this(interp, args).map(|array| array.dtype()), Ok).map(Value::from)
    }),
    Builtin::new(
        "base(self)",
        "The array that this is a view of, or `None`.",
        ("a = zeros(3); a[1:].base is a", "True"),
        |_, args| Ok(if let Value::Array(array) = &args[0] { array.base() } else { None }.into()),
    ),
    Builtin::new("size(self)", "The number of elements.", ("zeros((2, 3)).size", "6"), |interp, args| {
        Ok(this(interp, args)?.size().into())
    }),
    Builtin::new("itemsize(self)", "The bytes in one element.", ("zeros(3).itemsize", "8"), |interp, args| {
        Ok(this(interp, args)?.dtype().size().into())
    }),
    Builtin::new("nbytes(self)", "The bytes in all the elements.", ("zeros(3).nbytes", "24"), |interp, args| {
        this(interp, args).map(|array| (array.size() * array.dtype().size()).into())
    }),
    Builtin::new(
        "strides(self)",
        "The bytes from an element to the next, on each axis.",
        ("zeros((2, 3)).strides", "(24, 8)"),
        |interp, args| {
            let array = this(interp, args)?;
            Ok(Value::tuple(array.layout().strides.iter().map(|stride| (stride * array.dtype().size() as i64).into())))
        },
    ),
    Builtin::new("T(self)", "A view with the axes reversed.", ("zeros((2, 3)).T.shape", "(3, 2)"), |interp, args| {
        Ok(like(&args[0], this(interp, args)?.transpose()))
    }),
    Builtin::new(
        "flat(self)",
        "The elements in C order, to index, assign or iterate.",
        ("eye(2).flat[::3]", "array([1., 1.])"),
        |interp, args| Ok(Value::object(Flat(this(interp, args)?))),
    ),
    Builtin::new(
        "flags(self)",
        "Whether the array is contiguous, and may be written.",
        ("eye(2).T.flags.c_contiguous", "False"),
        flags,
    ),
    Builtin::new(
        "device(self)",
        "The device that works on the array: 'cpu' or 'cuda:N'.",
        ("type(zeros(3).device)", "<class 'str'>"),
        |interp, args| {
            let array = to_array(interp, &args[0])?;
            Ok(interp.runtime().device_for([&array])?.id().to_string().into())
        },
    ),
];

const METHODS: &[Builtin] = &[
    Builtin::new(
        "to_device(self, device)",
        "A copy that stays on 'cpu' or 'cuda:N', as does everything computed from it.",
        ("(arange(3).to_device('cpu') + 1).device", "'cpu'"),
        |interp, args| {
            let (array, device) = (to_array(interp, &args[0])?, interp.str(&args[1])?.parse()?);
            let moved = interp.runtime().to_device(&array, device)?;
            Ok(if args[0].is_numpy_scalar() { Value::LazyScalar(moved) } else { moved.into() })
        },
    ),
    Builtin::new("item(self, *args)", "One element, as a Python number.", ("arange(5).item(3)", "3"), item),
    Builtin::new(
        "tolist(self)",
        "The elements as nested lists of Python numbers.",
        ("eye(2, dtype=int).tolist()", "[[1, 0], [0, 1]]"),
        to_list,
    ),
    Builtin::new(
        "view(self, dtype=None)",
        "The same bytes, as another dtype.",
        ("ones(1, float32).view(uint32)", "array([1065353216], dtype=uint32)"),
        view,
    ),
];

fn this(interp: &mut Interpreter, args: &Args) -> Result<Array> {
    to_array(interp, &args[0])
}

fn part(interp: &mut Interpreter, value: &Value, imaginary: bool) -> Result<Value> {
    if let Value::Scalar(scalar) = value {
        let part = if imaginary { Number::Float(scalar.number().parts().1) } else { scalar.number() };
        return Ok(Scalar::converted(scalar.dtype().real(), part).into());
    }
    if value.as_complex().is_some() {
        return interp.attribute(value, if imaginary { "imag" } else { "real" });
    }
    let (array, runtime) = (to_array(interp, value)?, interp.runtime());
    let part = match imaginary && !array.dtype().is_complex() {
        true => runtime.full(&[], Scalar::from(false).cast(array.dtype()))?.broadcast_to(array.shape())?,
        false => array.complex_part(imaginary),
    };
    Ok(if value.is_numpy_scalar() { Value::LazyScalar(runtime.copy(&part)?) } else { part.into() })
}

fn flags(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let array = this(interp, args)?;
    Ok(Value::object(Flags([
        array.layout().is_contiguous(),
        array.layout().is_fortran_contiguous(),
        array.is_writable(),
    ])))
}

struct Flags([bool; 3]);

const FLAG_NAMES: [&str; 3] = ["c_contiguous", "f_contiguous", "writeable"];

impl frit_interp::Object for Flags {
    fn type_name(&self) -> &str {
        "numpy.flagsobj"
    }

    fn special_methods(&self) -> &'static [&'static str] {
        &["getitem"]
    }

    fn repr(&self, _: &mut Interpreter) -> Result<String> {
        let line = |(name, flag): (&str, bool)| {
            format!("  {} : {}\n", name.to_uppercase(), if flag { "True" } else { "False" })
        };
        Ok(FLAG_NAMES.into_iter().zip(self.0).map(line).collect())
    }

    fn attribute(&self, _: &mut Interpreter, name: &str) -> Result<Option<Value>> {
        let [c, fortran, writeable] = self.0;
        Ok(Some(Value::from(match name {
            "c_contiguous" | "contiguous" => c,
            "f_contiguous" | "fortran" => fortran,
            "writeable" => writeable,
            "forc" => fortran || c,
            "fnc" => fortran && !c,
            _ => return Ok(None),
        })))
    }

    fn attribute_names(&self) -> Vec<String> {
        FLAG_NAMES.map(String::from).into()
    }

    fn get_item(&self, interp: &mut Interpreter, index: &Value) -> Result<Value> {
        let name = match index.as_str().unwrap_or_default() {
            "C" => "c_contiguous",
            "F" => "f_contiguous",
            "W" => "writeable",
            name => name,
        };
        let flag = self.attribute(interp, &name.to_lowercase())?;
        flag.ok_or_else(|| frit_interp::error!(KeyError, "the flags are C_CONTIGUOUS, F_CONTIGUOUS and WRITEABLE"))
    }
}

fn item(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    if let (Value::Scalar(scalar), []) = (&args[0], args.rest(1)) {
        return Ok(scalar.number().into());
    }
    let array = this(interp, args)?;
    let one = match args.rest(1) {
        [] => array,
        [Value::Tuple(index)] => element_view(interp, &array, index)?,
        index @ [_] => element_view(interp, &interp.runtime().reshape(&array, &[array.size()])?, index)?,
        index => element_view(interp, &array, index)?,
    };
    if one.size() == 1 && interp.runtime().is_traced(&one) {
        return traced::number(interp, &one);
    }
    Ok(interp.runtime().item(&one)?.number().into())
}

fn element_view(interp: &mut Interpreter, array: &Array, index: &[Value]) -> Result<Array> {
    if index.len() != array.rank() {
        bail!(ValueError, "an element of this array takes {} integer indices", array.rank());
    }
    let indices = index.iter().map(|item| interp.to_index(item).map(Index::At)).collect::<Result<Vec<_>>>()?;
    Ok(interp.runtime().index(array, &indices)?)
}

fn to_list(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    fn nest(interp: &mut Interpreter, shape: &[usize], items: &mut impl Iterator<Item = Value>) -> Result<Value> {
        let Some((&extent, inner)) = shape.split_first() else { return Ok(items.next().unwrap_or_default()) };
        let mut list = Vec::new();
        interp.check_interrupt()?;
        limits::reserve_items(&mut list, extent)?;
        for _ in 0..extent {
            list.push(nest(interp, inner, items)?);
        }
        Ok(Value::list(list))
    }
    if let Value::Scalar(scalar) = &args[0] {
        return Ok(scalar.number().into());
    }
    let array = this(interp, args)?;
    let count: usize = array.shape().iter().take_while(|&&extent| extent > 0).product();
    if count > limits::LIST_ITEMS {
        bail!(MemoryError, "a list holds at most {} items, and this array would need {count}", limits::LIST_ITEMS);
    }
    if is_traced(interp, &args[0]) {
        let flat = interp.runtime().reshape(&array, &[array.size()])?;
        let numbers = (0..flat.size() as i64).map(|at| traced::number(interp, &flat.pick(0, at)?));
        let mut numbers = numbers.collect::<Result<Vec<_>>>()?.into_iter();
        return nest(interp, array.shape(), &mut numbers);
    }
    let scalars = interp.runtime().to_scalars(&array)?;
    nest(interp, array.shape(), &mut scalars.into_iter().map(|scalar| scalar.number().into()))
}

fn view(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let array = this(interp, args)?;
    let dtype: DType = args.optional(1).map_or(Ok(array.dtype()), to_dtype)?;
    let seen = array.view_as(dtype)?;
    Ok(if args[0].is_numpy_scalar() { Value::LazyScalar(interp.runtime().copy(&seen)?) } else { seen.into() })
}
