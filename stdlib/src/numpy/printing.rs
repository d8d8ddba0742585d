//! The options that govern how arrays print.
//! Invariant: a call with a bad option changes none of them.

use frit_interp::arrays::print::{FloatMode, MOST_DIGITS, Options, array_text};
use frit_interp::arrays::to_array;
use frit_interp::{Args, Builtin, Interpreter, Registry, Result, Value, bail};

pub(super) fn register(registry: &mut Registry) {
    registry.functions("numpy", FUNCTIONS);
}

const FUNCTIONS: &[Builtin] = &[
    Builtin::new(
        "array_str(a, max_line_width=None, precision=None, suppress_small=None)",
        "`str` of an array, with options of its own.",
        ("array_str(array([pi]), precision=2)", "'[3.14]'"),
        |interp, args| with_options(interp, args, Interpreter::str),
    ),
    Builtin::new(
        "array_repr(arr, max_line_width=None, precision=None, suppress_small=None)",
        "`repr` of an array, with options of its own.",
        ("array_repr(array([pi]), precision=2)", "'array([3.14])'"),
        |interp, args| with_options(interp, args, Interpreter::repr),
    ),
    Builtin::new(
        "set_printoptions(precision=None, threshold=None, edgeitems=None, linewidth=None, suppress=None, nanstr=None, \
         infstr=None, formatter=None, sign=None, floatmode=None)",
        "Sets how arrays print: digits, when they are summarised, line width, and whether small numbers use exponents.",
        ("set_printoptions(precision=2)\nprint(array([pi]))\nset_printoptions(precision=8)", "[3.14]"),
        |interp, args| {
            let mut options = Options { formatter: Value::None, ..interp.state::<Options>().clone() };
            read_options(interp, args, &mut options)?;
            *interp.state::<Options>() = options;
            if interp.has_python() {
                let options = current(interp, args)?;
                interp.ask_python("set_print_options", [options])?;
            }
            Ok(Value::None)
        },
    ),
    Builtin::new(
        "get_printoptions()",
        "The print options, as a dict.",
        ("get_printoptions()['precision']", "8"),
        current,
    ),
    Builtin::new(
        "array2string(a, max_line_width=None, precision=None, suppress_small=None, separator=' ', prefix='', *, \
         formatter=None, threshold=None, edgeitems=None, sign=None, floatmode=None, suffix='')",
        "An array as text, with options of its own.",
        ("array2string(array([pi, 1]), precision=2, separator=', ')", "'[3.14, 1.  ]'"),
        |interp, args| {
            let (array, mut options) = (to_array(interp, &args[0])?, interp.state::<Options>().clone());
            read_options(interp, args, &mut options)?;
            let margins = (args.str(5)?.chars().count(), args.str(11)?.chars().count());
            short_text(args, 4).and(short_text(args, 5))?;
            Ok(array_text(interp, &array, &options, args.str(4)?, margins)?.into())
        },
    ),
];

const FLOAT_MODES: [(&str, FloatMode); 4] = [
    ("fixed", FloatMode::Fixed),
    ("unique", FloatMode::Unique),
    ("maxprec", FloatMode::MaxPrecision),
    ("maxprec_equal", FloatMode::MaxPrecisionEqual),
];

fn with_options(
    interp: &mut Interpreter,
    args: &Args,
    show: fn(&mut Interpreter, &Value) -> Result<String>,
) -> Result<Value> {
    let (array, mut options) = (to_array(interp, &args[0])?, interp.state::<Options>().clone());
    read_options(interp, args, &mut options)?;
    let usual = std::mem::replace(interp.state(), options);
    let text = show(interp, &array.into());
    *interp.state() = usual;
    text.map(Value::from)
}

/// Applies each argument that is given and whose name is an option's.
fn read_options(interp: &mut Interpreter, args: &Args, options: &mut Options) -> Result<()> {
    for position in (0..args.len()).filter(|&position| !args[position].is_none()) {
        let name = args.parameter_name(position);
        let mut count = |least: usize, most: usize| match args.float(interp, position)? {
            count if count >= least as f64 && (count as usize) <= most => Ok(count as usize),
            count => bail!(ValueError, "{name} cannot be {count}"),
        };
        match name {
            "precision" => options.precision = count(0, MOST_DIGITS)?,
            "threshold" => options.threshold = count(0, usize::MAX)?,
            "edgeitems" => options.edge_items = count(1, usize::MAX)?,
            "linewidth" | "max_line_width" => options.line_width = count(0, usize::MAX)?,
            "suppress" | "suppress_small" => options.suppress = args.bool(interp, position)?,
            "nanstr" => options.nan = short_text(args, position)?,
            "infstr" => options.infinity = short_text(args, position)?,
            "formatter" if matches!(args[position], Value::Dict(_)) => options.formatter = args[position].clone(),
            "formatter" => return Err(args.wrong_type(position, "a dict")),
            "sign" => match args.str(position)?.parse() {
                Ok(sign @ ('-' | '+' | ' ')) => options.sign = sign,
                _ => bail!(ValueError, "sign must be ' ', '+' or '-'"),
            },
            "floatmode" => match FLOAT_MODES.iter().find(|mode| args[position].as_str() == Some(mode.0)) {
                Some(mode) => options.float_mode = mode.1,
                None => bail!(ValueError, "floatmode must be 'fixed', 'unique', 'maxprec' or 'maxprec_equal'"),
            },
            _ => {}
        }
    }
    Ok(())
}

/// Text that may be repeated for every element.
fn short_text(args: &Args, position: usize) -> Result<String> {
    const LONGEST: usize = 100;
    match args.str(position)? {
        text if text.len() <= LONGEST => Ok(text.to_owned()),
        _ => bail!(ValueError, "{} holds at most {LONGEST} bytes", args.parameter_name(position)),
    }
}

fn current(interp: &mut Interpreter, _: &Args) -> Result<Value> {
    let options = interp.state::<Options>().clone();
    Ok(Value::dict([
        ("edgeitems", options.edge_items.into()),
        ("threshold", options.threshold.into()),
        ("floatmode", FLOAT_MODES.iter().find(|mode| mode.1 == options.float_mode).map(|mode| mode.0).into()),
        ("precision", options.precision.into()),
        ("suppress", options.suppress.into()),
        ("linewidth", options.line_width.into()),
        ("nanstr", options.nan.into()),
        ("infstr", options.infinity.into()),
        ("sign", options.sign.into()),
        ("formatter", options.formatter),
    ]))
}
