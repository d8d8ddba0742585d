//! What programs written for IPython call: `display`, `input`, `get_ipython` and the module `IPython.display`.
//! Invariant: a value has the same forms whether it is passed to `display` or ends a cell.

mod arrays;
pub mod html;
mod rich;

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use frit_interp::{Args, Builtin, Command, Display, Interpreter, Registry, Result, Span, Value, error};
pub use rich::present;

use crate::plot;
use crate::tables::library;

const MODULE: &str = "IPython.display";

const LIBRARY: &[(&str, &str, &str)] = library! {
    in "ipython/";
    "IPython": "shell.gpu",
    "IPython.display": "display.gpu",
};

pub(crate) fn register(registry: &mut Registry) {
    for (module, file, text) in LIBRARY {
        registry.python_library(module, file, text);
    }
    registry.functions(MODULE, PRIMITIVES);
    registry.functions("IPython", &[Builtin::private("_command(name, argument, body)", command)]);
    registry.functions("builtins", &[INPUT]);
    registry.alias("builtins.display", "IPython.display.display");
    registry.alias("builtins.get_ipython", "IPython.get_ipython");
    registry.alias("IPython.core.display", MODULE);
}

const INPUT: Builtin = Builtin::new(
    "input(prompt='', /)",
    "Shows the prompt, and gives the line that the user types.",
    ("def ask(): return float(input('mass: '))", ""),
    |interp, args| {
        let (prompt, interrupt) = (interp.str(&args[0])?, interp.runtime().interrupt().clone());
        interp.settle()?;
        plot::catch_up(interp)?;
        let line = interp.output().read_line(&prompt, &interrupt)?;
        line.map(Value::from).ok_or_else(|| error!(EOFError, "EOF when reading a line"))
    },
);

const PRIMITIVES: &[Builtin] = &[
    Builtin::new(
        "clear_output(wait=False)",
        "Erases what the cell has shown: at once, or with `wait`, when there is something to show in its place.",
        ("from IPython.display import clear_output\nclear_output(wait=True)", ""),
        |interp, args| {
            let waits = args.bool(interp, 0)?;
            interp.settle()?;
            plot::forget_places(interp, waits)?;
            Ok(interp.output().clear(waits)?.into())
        },
    ),
    Builtin::private("_show(value, raw, metadata, id, is_update)", show),
    Builtin::private("_new_id()", |_, _| Ok(new_id().into())),
    Builtin::private("_escaped(text)", |_, args| Ok(html::escaped(args.str(0)?).into())),
];

/// A name for a display. A notebook keeps its outputs when the kernel restarts, so no other process may make the same.
pub fn new_id() -> String {
    static START: LazyLock<u128> = LazyLock::new(|| SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos());
    static COUNT: AtomicU64 = AtomicU64::new(0);
    format!("{:x}-{}", *START, COUNT.fetch_add(1, Ordering::Relaxed))
}

fn show(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let (is_raw, is_update) = (args.bool(interp, 1)?, args.bool(interp, 4)?);
    let Some(display) = rich::present_with(interp, &args[0], is_raw, &args[2])? else { return Ok(Value::None) };
    let display = Display { id: args.optional_str(3)?.map(str::to_owned), ..display };
    interp.settle()?;
    match interp.output().updater().filter(|_| is_update) {
        Some(update) => update(&display)?,
        None => interp.display(&display)?,
    }
    Ok(Value::None)
}

fn command(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let name = match args.str(0)? {
        "pinfo" | "pinfo2" => "help",
        name => name,
    };
    interp.run_command(&Command {
        name: name.to_owned(),
        argument: args.str(1)?.trim().to_owned(),
        body: args.optional_str(2)?.map(str::to_owned),
        target: None,
        argument_span: Span::default(),
        body_span: Span::default(),
    })
}
