//! The forms for one thread that are written in the language, in this crate's `library/`.
//!
//! A `def` there with the name of a primitive is that primitive's form, and takes all its parameters by position. Any
//! other is a helper. Names in these files mean what they do in NumPy's own, so a form calls the real library.
//! Invariant: only a primitive has a form. Whatever the library writes in the language is inlined from there.

use std::rc::Rc;

use frit_interp::code::Code;
use frit_interp::{Args, Builtin, Function, Interpreter, Registry, Result, Value, bail};

/// The private table of each module's forms, with the name and the text of each file.
macro_rules! forms {
    ($($module:literal: $($file:literal)*;)*) => {
        &[$((concat!("_one_thread.", $module), &[$((concat!("loops/", $file), include_str!(concat!("../library/", $file)))),*])),*]
    };
}

const FORMS: &[(&str, &[(&str, &str)])] = forms! {
    "builtins": "python.gpu" "operators.gpu";
    "numpy": "creation.gpu" "gathering.gpu" "linear.gpu" "ordering.gpu";
};

/// What only forms can call.
const INTRINSICS: &[Builtin] = &[
    // If compiled code can reach it, the loop is left to the interpreter.
    Builtin::private("_no_form()", only_compiled),
    Builtin::private("_is_constant(integer)", only_compiled),
    // `arange(count)`, which takes no memory.
    Builtin::private("_positions(count)", only_compiled),
    // The array, computed now if it is an expression.
    Builtin::private("_stored(a)", only_compiled),
    // The order of a sort.
    Builtin::private("_comes_before(x, y)", only_compiled),
];

fn only_compiled(_: &mut Interpreter, args: &Args) -> Result<Value> {
    bail!(SystemError, "{}() exists only in compiled loops", args.function_name())
}

pub fn register(registry: &mut Registry) {
    registry.functions("numpy", INTRINSICS);
    for &(table, files) in FORMS {
        // As in a class's table, a bare name comes before the table's own.
        registry.methods(table, &[]);
        files.iter().for_each(|(file, text)| registry.library(table, file, text));
    }
}

/// Whether this code stands for an array primitive, which the interpreter runs as one operation.
pub fn is_array_form(code: &Code) -> bool {
    code.is_library && FORMS[1].1.iter().any(|(file, _)| code.source.name.ends_with(file))
}

/// Whether that primitive may lay out its result as its arguments are.
pub fn follows_its_arguments(code: &Code) -> bool {
    is_array_form(code) && !is_tuned_form(code) && !code.source.name.ends_with("loops/creation.gpu")
}

/// Whether that primitive has routines which are tuned for large arrays.
pub fn is_tuned_form(code: &Code) -> bool {
    code.is_library && code.source.name.ends_with("loops/linear.gpu")
}

/// Whether this code is part of `numba.cuda`, and so may hold a barrier or call a function that does.
pub fn is_for_threads(code: &Code) -> bool {
    code.is_library && code.source.name.starts_with("cuda/")
}

/// The form of the primitive with this dotted name.
pub fn form_of(interp: &mut Interpreter, path: &str) -> Option<Rc<Function>> {
    match interp.builtin(&format!("_one_thread.{path}")) {
        Ok(Value::Function(form)) => Some(form),
        _ => None,
    }
}
