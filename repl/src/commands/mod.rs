//! The `%commands`, which work alike in a script, the terminal and a notebook.
//! Invariant: each is declared once, in `COMMANDS`, which help and completion read too.

mod arguments;
mod capture;
mod child;
mod devices;
mod expansion;
mod explain;
mod folders;
mod help;
mod ptx;
mod racecheck;
pub mod rust;
mod sass;
mod settings;
mod shell;
mod statement;
mod table;
mod timing;
mod workspace;

pub use arguments::with_home;
use frit_interp::{Command, Error, Host, Interpreter, Result, Value, error};
pub use help::describe;
pub use settings::reload_if_asked;
use table::show_table;

pub struct Spec {
    /// As typed, then its arguments: `%mem [trim]`.
    pub usage: &'static str,
    pub summary: &'static str,
    pub takes: Takes,
    run: fn(&mut Interpreter, &Command) -> Result<Value>,
}

/// What follows a command's name.
#[derive(Clone, Copy, PartialEq)]
pub enum Takes {
    /// Nothing, or one of these.
    Word(&'static [&'static str]),
    /// Words that the command reads itself; these are offered as completions.
    Text(&'static [&'static str]),
    Path,
    /// Code, which may also be the rest of a `%%` cell.
    Code,
}

pub const COMMANDS: &[Spec] = &[
    Spec {
        usage: "%device [cpu | cuda:N]",
        summary: "List the devices, or select one. Arrays follow when next used.",
        takes: Takes::Text(&["cpu", "cuda:"]),
        run: devices::device,
    },
    Spec {
        usage: "%mem [trim]",
        summary: "Show memory and the largest variables; trim frees cached memory.",
        takes: Takes::Word(&["trim"]),
        run: devices::memory,
    },
    Spec {
        usage: "%ptx [--arch sm_NN] [EXPR]",
        summary: "Show the PTX that EXPR needs, or that ran last. Needs no GPU.",
        takes: Takes::Code,
        run: ptx::ptx,
    },
    Spec {
        usage: "%sass [--arch sm_NN] [EXPR]",
        summary: "Show the same kernels as machine code, with NVIDIA's tools.",
        takes: Takes::Code,
        run: sass::sass,
    },
    Spec {
        usage: "%explain EXPR",
        summary: "Say what each kernel fuses and moves, and why it ends there.",
        takes: Takes::Code,
        run: explain::explain,
    },
    Spec {
        usage: "%time STATEMENT",
        summary: "Time one run to the end of its work, and compiling separately.",
        takes: Takes::Code,
        run: timing::time,
    },
    Spec {
        usage: "%timeit [-n LOOPS] [-r RUNS] STATEMENT",
        summary: "Time many runs, after one that compiles.",
        takes: Takes::Code,
        run: timing::timeit,
    },
    Spec {
        usage: "%profile STATEMENT",
        summary: "Time each kernel, with its source line and bandwidth.",
        takes: Takes::Code,
        run: timing::profile,
    },
    Spec {
        usage: "%racecheck STATEMENT",
        summary: "Run its kernels by hand on the CPU, and name the threads that race.",
        takes: Takes::Code,
        run: racecheck::racecheck,
    },
    Spec { usage: "%vars", summary: "List the variables.", takes: Takes::Word(&[]), run: workspace::variables },
    Spec {
        usage: "%who [TYPE...]",
        summary: "List the variables' names.",
        takes: Takes::Text(&[]),
        run: workspace::who,
    },
    Spec { usage: "%reset", summary: "Delete every variable.", takes: Takes::Word(&["-f"]), run: workspace::reset },
    Spec {
        usage: "%run FILE [ARGS]",
        summary: "Run a script with these variables, and keep what it defines.",
        takes: Takes::Path,
        run: workspace::run,
    },
    Spec {
        usage: "%save [--force] FILE",
        summary: "Write the variables to a file: arrays, plain values and functions.",
        takes: Takes::Path,
        run: workspace::save,
    },
    Spec {
        usage: "%restore FILE",
        summary: "Set the variables that %save wrote, and keep the others.",
        takes: Takes::Path,
        run: workspace::restore,
    },
    Spec {
        usage: "%fastmath [on | off]",
        summary: "Trade exact, repeatable results for speed on a GPU.",
        takes: Takes::Word(&["on", "off"]),
        run: devices::fast_math,
    },
    Spec {
        usage: "%doctor",
        summary: "Check the driver, the devices and the optional libraries.",
        takes: Takes::Word(&[]),
        run: |interp, _| say(interp, crate::doctor::Report::gather().to_string().trim_end()),
    },
    Spec {
        usage: "%%rust [-i NAME] [-o NAME]",
        summary: "Run a Rust cell, with arrays in and out as ndarray values.",
        takes: Takes::Text(&[]),
        run: rust::run,
    },
    Spec {
        usage: "%system COMMAND",
        summary: "Run a shell command, as !COMMAND does. x = !COMMAND keeps its lines.",
        takes: Takes::Path,
        run: shell::system,
    },
    Spec { usage: "%%bash", summary: "Run the cell as a shell script.", takes: Takes::Word(&[]), run: shell::script },
    Spec { usage: "%ls [ARGS]", summary: "List files.", takes: Takes::Path, run: shell::list },
    Spec {
        usage: "%pip ARGS",
        summary: "Run pip, in the environment that holds frit, or else in that of python3.",
        takes: Takes::Text(&["install", "list"]),
        run: shell::pip,
    },
    Spec {
        usage: "%env [NAME[=VALUE]]",
        summary: "Show or set the environment of shell commands.",
        takes: Takes::Text(&[]),
        run: shell::environment,
    },
    Spec { usage: "%pwd", summary: "Give the working folder.", takes: Takes::Word(&[]), run: folders::working },
    Spec {
        usage: "%cd [-q] [FOLDER | -]",
        summary: "Change the working folder.",
        takes: Takes::Path,
        run: folders::change,
    },
    Spec {
        usage: "%%writefile [-a] FILE",
        summary: "Write the cell to a file, or with -a add it to the end.",
        takes: Takes::Path,
        run: folders::write_file,
    },
    Spec {
        usage: "%%capture [NAME]",
        summary: "Run the cell, and keep its output in NAME or drop it.",
        takes: Takes::Text(&["--no-stdout", "--no-stderr", "--no-display"]),
        run: capture::capture,
    },
    Spec {
        usage: "%load_ext autoreload",
        summary: "Accepted, as %autoreload needs no loading.",
        takes: Takes::Text(&["autoreload"]),
        run: settings::load_extension,
    },
    Spec {
        usage: "%autoreload [2 | 0]",
        summary: "Run edited modules again: now, before each input, or no longer.",
        takes: Takes::Text(&["2", "0"]),
        run: settings::autoreload,
    },
    Spec {
        usage: "%matplotlib [NAME]",
        summary: "Accepted, as figures show with no setting up.",
        takes: Takes::Text(&["inline"]),
        run: settings::accept,
    },
    Spec {
        usage: "%config SETTING",
        summary: "Accepted, and changes nothing.",
        takes: Takes::Text(&[]),
        run: settings::accept,
    },
    Spec {
        usage: "%help [NAME]",
        summary: "Show this table, or help for a name, as NAME? does.",
        takes: Takes::Code,
        run: help::help,
    },
];

/// Other names that IPython has for them.
const ALIASES: [(&str, &str); 6] = [
    ("whos", "vars"),
    ("sx", "system"),
    ("sh", "bash"),
    ("file", "writefile"),
    ("set_env", "env"),
    ("reload_ext", "load_ext"),
];

impl Spec {
    pub fn named(name: &str) -> Option<&'static Spec> {
        let name = ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, name)| name);
        COMMANDS.iter().find(|spec| spec.name() == name)
    }

    /// `%mem`, `%%rust`.
    pub fn as_typed(&self) -> &'static str {
        self.usage.split(' ').next().unwrap_or_default()
    }

    fn name(&self) -> &'static str {
        self.as_typed().trim_start_matches('%')
    }

    /// `%%time`, if it can take the rest of a cell.
    pub fn as_cell(&self) -> Option<String> {
        let is_cell = self.usage.starts_with("%%") || (self.takes == Takes::Code && self.name() != "help");
        is_cell.then(|| format!("%%{}", self.name()))
    }

    pub fn help(&self) -> String {
        format!("{}\n\n{}", self.usage, self.summary)
    }
}

pub struct Commands;

impl Host for Commands {
    fn command(&self, interp: &mut Interpreter, command: &Command) -> Result<Value> {
        let spec = Spec::named(&command.name).ok_or_else(|| unknown(&command.name))?;
        if matches!(&*command.argument, "?" | "??") {
            return say(interp, spec.help());
        }
        let is_cell_only = spec.usage.starts_with("%%");
        if spec.takes != Takes::Code && command.body.is_some() != is_cell_only {
            return Err(misuse(command, format!("this command is written {}", spec.as_typed())));
        }
        if let Takes::Word(words) = spec.takes
            && !command.argument.is_empty()
            && !words.contains(&command.argument.as_str())
        {
            return Err(misuse(command, format!("%{} does not take '{}'", command.name, command.argument)));
        }
        let value = (spec.run)(interp, command)?;
        let Some(target) = &command.target else { return Ok(value) };
        interp.set_global(target, value);
        Ok(Value::None)
    }
}

/// Knows the commands that IPython's users type from habit.
fn unknown(name: &str) -> Error {
    let error = error!(UsageError, "there is no command %{name}");
    match name {
        "conda" => error.with_help("write !conda, or %pip"),
        "exit" | "quit" => error.with_help("write exit, with no %"),
        _ => error
            .with_help("%help lists the commands")
            .suggesting(&format!("%{name}"), COMMANDS.iter().map(Spec::as_typed)),
    }
}

fn misuse(command: &Command, problem: String) -> Error {
    let usage = Spec::named(&command.name).map_or("", |spec| spec.usage);
    error!(UsageError, "{problem}").with_help(format!("usage: {usage}"))
}

fn say(interp: &mut Interpreter, line: impl std::fmt::Display) -> Result<Value> {
    interp.print(&format!("{line}\n")).map(Value::from)
}
