//! The names of dtypes, their families, their attributes, and the rules that combine them.
//! Invariant: promotion and casting are `frit_gpu`'s rules, only asked for by name.

use std::rc::Rc;

use frit_gpu::DType::{self, *};
use frit_gpu::OperandType;
use frit_interp::arrays::text::text_dtype;
use frit_interp::arrays::{as_number, dtype_of, is_same_kind, to_dtype, type_code};
use frit_interp::{Args, Builtin, Class, Doc, Interpreter, Registry, Result, Value, bail};

const SCALAR_TYPES: &[(DType, Doc)] = &[
    (Bool, Doc::new("bool_", "True or False, in a byte.", ("bool_(2)", "np.True_"))),
    (Int8, Doc::new("int8", "A signed integer of 8 bits.", ("int8(-3)", "np.int8(-3)"))),
    (Int16, Doc::new("int16", "A signed integer of 16 bits.", ("int16(-3)", "np.int16(-3)"))),
    (Int32, Doc::new("int32", "A signed integer of 32 bits.", ("int32(-3)", "np.int32(-3)"))),
    (Int64, Doc::new("int64", "A signed integer of 64 bits.", ("int64(-3)", "np.int64(-3)"))),
    (UInt8, Doc::new("uint8", "An unsigned integer of 8 bits.", ("uint8(3)", "np.uint8(3)"))),
    (UInt16, Doc::new("uint16", "An unsigned integer of 16 bits.", ("uint16(3)", "np.uint16(3)"))),
    (UInt32, Doc::new("uint32", "An unsigned integer of 32 bits.", ("uint32(3)", "np.uint32(3)"))),
    (UInt64, Doc::new("uint64", "An unsigned integer of 64 bits.", ("uint64(3)", "np.uint64(3)"))),
    (Float16, Doc::new("float16", "A half-precision float.", ("float16(1 / 3)", "np.float16(0.3333)"))),
    (
        BFloat16,
        Doc::new(
            "bfloat16",
            "A float of 16 bits, with the range of float32.",
            ("float(bfloat16(1 / 3))", "0.333984375"),
        ),
    ),
    (Float32, Doc::new("float32", "A single-precision float.", ("float32(1 / 3)", "np.float32(0.33333334)"))),
    (Float64, Doc::new("float64", "A double-precision float.", ("float64(1 / 4)", "np.float64(0.25)"))),
    (Complex64, Doc::new("complex64", "A complex number of two float32.", ("complex64(1 + 2j)", "np.complex64(1+2j)"))),
    (Complex128, Doc::new("complex128", "A complex number of two float64.", ("complex128(2j)", "np.complex128(2j)"))),
];

const ALIASES: &[(&str, &str)] = &[
    ("numpy.bool", "numpy.bool_"),
    ("numpy.byte", "numpy.int8"),
    ("numpy.ubyte", "numpy.uint8"),
    ("numpy.short", "numpy.int16"),
    ("numpy.ushort", "numpy.uint16"),
    ("numpy.intc", "numpy.int32"),
    ("numpy.uintc", "numpy.uint32"),
    ("numpy.int_", "numpy.int64"),
    ("numpy.intp", "numpy.int64"),
    ("numpy.longlong", "numpy.int64"),
    ("numpy.uint", "numpy.uint64"),
    ("numpy.uintp", "numpy.uint64"),
    ("numpy.ulonglong", "numpy.uint64"),
    ("numpy.half", "numpy.float16"),
    ("numpy.single", "numpy.float32"),
    ("numpy.double", "numpy.float64"),
    ("numpy.csingle", "numpy.complex64"),
    ("numpy.cdouble", "numpy.complex128"),
];

/// The abstract classes of scalars.
const FAMILIES: &[Doc] = &[
    Doc::new("generic", "Any NumPy scalar.", ("isinstance(int8(1), generic)", "True")),
    Doc::new("number", "Any dtype but bool.", ("issubdtype(bool, number)", "False")),
    Doc::new("integer", "The integer dtypes.", ("issubdtype(uint8, integer)", "True")),
    Doc::new("signedinteger", "The signed integer dtypes.", ("issubdtype(uint8, signedinteger)", "False")),
    Doc::new("unsignedinteger", "The unsigned integer dtypes.", ("issubdtype(uint8, unsignedinteger)", "True")),
    Doc::new("inexact", "The float and complex dtypes.", ("issubdtype(complex, inexact)", "True")),
    Doc::new("floating", "The float dtypes.", ("issubdtype(float32, floating)", "True")),
    Doc::new("complexfloating", "The complex dtypes.", ("issubdtype(float, complexfloating)", "False")),
];

pub(super) fn register(registry: &mut Registry) {
    for &(dtype, doc) in SCALAR_TYPES {
        registry.value("numpy", doc, move |interp| Ok(interp.scalar_class(dtype).into()));
    }
    for &doc in FAMILIES {
        registry
            .value("numpy", doc, move |interp| Ok(interp.builtin_class(&format!("numpy.{}", doc.signature)).into()));
    }
    for (path, target) in ALIASES {
        registry.alias(path, target);
    }
    let example = ("dtype('f4')", "dtype('float32')");
    let constructor = Builtin::new("dtype(dtype)", "The dtype that a name or a type means.", example, |_, args| {
        text_dtype(&args[0]).map_or_else(|| this(args).map(Value::from), |dtype| Ok(Value::object(dtype)))
    });
    registry.class("numpy", constructor);
    registry.functions("numpy", FUNCTIONS);
    registry.properties("dtype", PROPERTIES);
}

const FUNCTIONS: &[Builtin] = &[
    Builtin::new(
        "result_type(*arrays_and_dtypes)",
        "The dtype in which these arrays, dtypes and Python numbers combine.",
        ("result_type(float32, 1.5, int8)", "dtype('float32')"),
        result_type,
    ),
    Builtin::new(
        "promote_types(type1, type2)",
        "The smallest dtype that holds both.",
        ("promote_types(int8, uint8)", "dtype('int16')"),
        |_, args| Ok(this(args)?.promote(to_dtype(&args[1])?).into()),
    ),
    Builtin::new(
        "can_cast(from_, to, casting='safe')",
        "Whether a casting rule allows a conversion.",
        ("can_cast(int32, float32)", "False"),
        |_, args| {
            Ok(can_cast(dtype_of(&args[0]).map_or_else(|| this(args), Ok)?, to_dtype(&args[1])?, args.str(2)?)?.into())
        },
    ),
    Builtin::new(
        "issubdtype(arg1, arg2)",
        "Whether a dtype is another, or is of a family.",
        ("issubdtype(int32, integer)", "True"),
        |interp, args| Ok(scalar_class(interp, &args[0])?.derives_from(&scalar_class(interp, &args[1])?).into()),
    ),
];

const PROPERTIES: &[Builtin] = &[
    Builtin::new("char(self)", "The one letter that names it.", ("dtype(float32).char", "'f'"), |_, args| {
        // In the order of `DType::ALL`.
        let (dtype, letters) = (this(args)?, "?bBhHiIlLeEfdFD".chars());
        Ok(DType::ALL.into_iter().zip(letters).find(|row| row.0 == dtype).map(|row| row.1).into())
    }),
    Builtin::new("name(self)", "The dtype's name.", ("dtype(float).name", "'float64'"), |_, args| {
        Ok(this(args)?.name().into())
    }),
    Builtin::new("itemsize(self)", "The bytes in one element.", ("dtype(float).itemsize", "8"), |_, args| {
        Ok(this(args)?.size().into())
    }),
    Builtin::new(
        "type(self)",
        "The class of its scalars.",
        ("dtype(float).type(2)", "np.float64(2.0)"),
        |interp, args| Ok(interp.scalar_class(this(args)?).into()),
    ),
    Builtin::new("kind(self)", "A letter for its family: b, i, u, f or c.", ("dtype(float).kind", "'f'"), |_, args| {
        Ok(type_code(this(args)?.kind().default_dtype())[..1].into())
    }),
    Builtin::new("str(self)", "Its byte order, kind and size.", ("dtype(float).str", "'<f8'"), |_, args| {
        this(args).map(|dtype| format!("{}{}", if dtype.size() == 1 { '|' } else { '<' }, type_code(dtype)).into())
    }),
];

fn this(args: &Args) -> Result<DType> {
    to_dtype(&args[0])
}

/// A family, or the class of the scalars of the dtype that a value names.
fn scalar_class(interp: &Interpreter, value: &Value) -> Result<Rc<Class>> {
    match value {
        Value::Class(class) if class.derives_from(&interp.builtin_class("numpy.generic")) => Ok(class.clone()),
        _ => Ok(interp.scalar_class(to_dtype(value)?)),
    }
}

fn result_type(_: &mut Interpreter, args: &Args) -> Result<Value> {
    if args.rest(0).is_empty() {
        bail!(ValueError, "at least one array or dtype is required");
    }
    let operand_type = |value: &Value| match as_number(value) {
        Some(number) => Ok(OperandType::Weak(number.kind())),
        None => dtype_of(value).map_or_else(|| to_dtype(value), Ok).map(OperandType::Strong),
    };
    Ok(DType::common(&args.rest(0).iter().map(operand_type).collect::<Result<Vec<_>>>()?).into())
}

/// NumPy's `can_cast`.
fn can_cast(from: DType, to: DType, rule: &str) -> Result<bool> {
    Ok(match rule {
        "no" | "equiv" => from == to,
        "safe" => from.fits_in(to),
        "same_kind" => is_same_kind(from, to),
        "unsafe" => true,
        _ => bail!(ValueError, "casting must be 'no', 'equiv', 'safe', 'same_kind' or 'unsafe', not '{rule}'"),
    })
}

pub(super) fn check_cast(from: DType, to: DType, rule: &str) -> Result<()> {
    if !can_cast(from, to, rule)? {
        bail!(TypeError, "cannot cast array data from {from} to {to} according to the rule '{rule}'");
    }
    Ok(())
}
