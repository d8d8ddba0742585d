//! What a program's output cannot show: when values are dropped, and how the library, files and commands are joined in.

use std::cell::Cell;
use std::rc::Rc;

use frit_interp::{Builtin, Command, ErrorKind, Host, Interpreter, Native, Object, Result, Value};

use crate::Prompt;

/// Stands for an array: `alive()` counts those that `make()` made and that have not been dropped.
struct Tracked(Rc<Cell<i64>>);

impl Object for Tracked {
    fn type_name(&self) -> &str {
        "Tracked"
    }
}

impl Drop for Tracked {
    fn drop(&mut self) {
        self.0.set(self.0.get() - 1);
    }
}

#[test]
fn a_value_goes_with_its_last_name() {
    let (mut prompt, count) = (Prompt::new(), Rc::new(Cell::new(0)));
    let made = count.clone();
    let make = Native::closure("make()", move |_, _| {
        made.set(made.get() + 1);
        Ok(Value::object(Tracked(made.clone())))
    });
    prompt.interp.set_global("make", make);
    prompt.interp.set_global("alive", Native::closure("alive()", move |_, _| Ok(count.get().into())));
    for (program, alive) in [
        ("a = make()", "1"),
        ("a = make(); a = make()", "1"),
        ("del a; make()", "0"),
        ("def f(x):\n  y = make()\n  return 1 / x\nf(1)", "0"),
        ("f(0)", "0"),
        ("[1 for x in [make()]]", "0"),
        ("g = (1 for x in [make()]); list(g)", "0"),
        (
            "def f():\n  x = make()\n  def down(n): return n and up(n - 1) and x\n  def up(n): return down(n)\n  down(3)\nf()",
            "0",
        ),
        (
            "def f():\n  x = make()\n  def down(n): return down(n - 1) if n else x\n  return lambda: down(2)\ng = f(); g()",
            "1",
        ),
    ] {
        match program {
            "f(0)" => assert!(prompt.enter(program).starts_with("ZeroDivisionError")),
            _ => prompt.run(program),
        }
        assert_eq!(prompt.enter("alive()"), alive, "after {program}");
    }
    assert_eq!(prompt.enter("g()"), "<Tracked object>");
}

const LIBRARY: &str = r#"# A library file.
import math

def area(r, *, scale=1):
    """The area of a circle.

    >>> area(0)
    0.0
    """
    return _twice(math.pi * r**2 * scale) / 2

def _twice(x):
    return _add(x, x) * len(unit)

unit = [1]
"""A list.
not = a definition
"""

def broken(:

class box:
    """A box."""

    def __init__(self, n):
        self.n = n

    def __add__(self, k):
        return box(self.n + k)

    def pair(self, low=0):
        """Both ends."""
        return _named_tuple("Pair", low=low, high=self.n)
"#;

fn with_library() -> Prompt {
    let mut registry = frit_stdlib::registry();
    registry.library("shapes.round", "round.gpu", LIBRARY);
    registry.functions(
        "builtins",
        &[Builtin::private("_add(a, b)", |interp, args| Ok((args.float(interp, 0)? + args.float(interp, 1)?).into()))],
    );
    let mut prompt = Prompt::with(registry);
    prompt.run("import shapes.round as r");
    prompt
}

#[test]
fn library_code_is_lazy_and_private() {
    let mut prompt = with_library();
    assert_eq!(prompt.enter("len = unit = _twice = None\nr.area(1, scale=2)"), "6.283185307179586");
    assert_eq!(prompt.enter("dir(r)"), "['area', 'box', 'broken', 'unit']");
    assert!(prompt.enter("r._twice").starts_with("AttributeError"));
    assert_eq!(prompt.interp.help("r._twice"), None);
    assert!(prompt.enter("_add").starts_with("NameError"));
    assert!(prompt.enter("r.broken").contains("round.gpu:20"));
    let help = prompt.interp.help("r.area").unwrap().to_string();
    assert_eq!(help, "shapes.round.area(r, *, scale=1)\n\nThe area of a circle.\n\n>>> area(0)\n0.0");
}

#[test]
fn an_error_in_the_library_points_at_the_users_line() {
    let shown = with_library().enter("\nr.area('a')");
    assert!(shown.contains("at input:2") && !shown.contains("round.gpu"), "{shown}");
}

#[test]
fn library_code_defines_classes() {
    let mut prompt = with_library();
    assert_eq!(
        prompt.interp.registry().help("box", "pair").unwrap().to_string(),
        "box.pair(self, low=0)\n\nBoth ends."
    );
    assert_eq!(prompt.interp.help("r.box").unwrap().to_string(), "shapes.round.box(n)\n\nA box.");
    let shown = prompt.enter("b = r.box(2) + 1\ntype(b), b.n, b.pair(), b.pair().high");
    assert_eq!(shown, "(<class 'shapes.round.box'>, 3, Pair(low=0, high=3), 3)");
}

#[test]
fn a_file_beside_the_script_is_imported_once() {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("helpers.gpu"), "print(__name__)\nk = 2\ndef scale(x):\n    return k * x\n")
        .unwrap();
    let script = directory.path().join("main.gpu");
    let mut prompt = Prompt::new();
    let text = "import helpers\nfrom helpers import scale\nk = 100\nprint(scale(3), helpers.k, __name__)\nscale(None)";
    let error = prompt.interp.run_script(script.to_str().unwrap(), text).unwrap_err();
    assert_eq!(prompt.output.take_stdout(), "helpers\n6 2 __main__\n");
    let shown = prompt.interp.render_error(&error, false);
    assert!(shown.contains("helpers.gpu:4, in scale") && shown.contains("main.gpu:5"), "{shown}");
}

#[test]
fn python_files_and_packages_are_imported() {
    let directory = tempfile::tempdir().unwrap();
    std::fs::create_dir_all(directory.path().join("model/parts")).unwrap();
    for (file, text) in [
        ("helpers.py", "def total(points): return sum(points)"),
        ("model/__init__.py", "from .grid import *\nfrom . import grid"),
        ("model/grid.gpu", "from .parts.edge import WIDTH\n__all__ = ['CELLS']\nCELLS, hidden = 8 * WIDTH, 1"),
        ("model/parts/edge.py", "WIDTH = 2\nNAME = __name__, __file__[-7:]"),
    ] {
        std::fs::write(directory.path().join(file), text).unwrap();
    }
    let text = "import helpers, model.parts.edge\nprint(helpers.total(eye(2)), model.CELLS, hasattr(model, 'hidden'), *model.parts.edge.NAME)";
    let mut prompt = Prompt::new();
    prompt.interp.run_script(directory.path().join("main.gpu").to_str().unwrap(), text).unwrap();
    assert_eq!(prompt.output.take_stdout(), "[1. 1.] 16 False model.parts.edge edge.py\n");
}

#[test]
fn scripts_from_other_editors_run() {
    assert_eq!(
        Prompt::new().enter("\u{feff}#!/usr/bin/env frit\r\nif 1:\r\n\tx = '''a\r\nb''' \\\r\n 'c'\r\n\x0c\r\nx"),
        "'a\\nbc'"
    );
}

struct Echo;

impl Host for Echo {
    fn command(&self, interp: &mut Interpreter, command: &Command) -> Result<Value> {
        if command.name != "time" {
            return Ok(
                format!("{}|{}|{}", command.name, command.argument, command.body.as_deref().unwrap_or("-")).into()
            );
        }
        let program = interp.compile_argument(command, &command.argument)?;
        interp.execute(&program)
    }
}

#[test]
fn commands_reach_the_host() {
    let mut prompt = Prompt::new();
    prompt.interp.set_host(Rc::new(Echo));
    assert_eq!(prompt.enter(":device cuda:0  # the first"), "'device|cuda:0|-'");
    assert_eq!(prompt.enter("np.sum?"), "'help|np.sum|-'");
    assert_eq!(prompt.enter("%%rust -i x\nlet y = 'a;\n"), "\"rust|-i x|let y = 'a;\\n\"");
    assert_eq!(prompt.enter("for k in range(2):\n    %time x = k + 1; print(x, '#')\n(7\n%x)"), "1 #\n2 #\n1");
    let expected =
        "ZeroDivisionError: division by zero\n  at input:1\n    1 | %time 1 + x / 0\n      |           ^^^^^";
    assert_eq!(prompt.enter("%time 1 + x / 0"), expected);
}

#[test]
fn an_interrupt_stops_any_endless_work() {
    for work in [
        "while True: pass",
        "sum(range(10**18))",
        "any(k < 0 for k in range(10**18))",
        "-1 in iter(range(10**18))",
        "max(range(10**18))",
    ] {
        let mut prompt = Prompt::new();
        let interrupt = Native::closure("interrupt()", |interp, _| {
            interp.runtime().interrupt().raise();
            Ok(Value::None)
        });
        prompt.interp.set_global("interrupt", interrupt);
        let error = prompt.interp.run_input("input", &format!("kept = 7\ninterrupt()\n{work}")).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::KeyboardInterrupt, "{work}");
        assert_eq!(prompt.enter("[kept for _ in 'a']"), "[7]");
    }
}

#[test]
fn imports_decide_what_a_bare_sum_makes_of_an_array() {
    const TOTAL: &str = "np.float64(6.0)";
    const ROWS: &str = "array([3., 3.])";
    for (import, expected) in [
        ("import math", TOTAL),
        ("from numpy import *", TOTAL),
        ("import numpy as np\nfrom numpy import *", TOTAL),
        ("import numpy", ROWS),
        ("import cupy as np", ROWS),
        ("from numpy.linalg import norm", ROWS),
        ("def load():\n  import numpy\nload()", ROWS),
    ] {
        let mut prompt = Prompt::new();
        assert_eq!(prompt.enter("def added(): return sum(ones((3, 2)))\nadded()"), TOTAL);
        assert_eq!(prompt.enter(&format!("{import}\nadded()")), expected, "{import}");
        assert_eq!(
            prompt.enter("sum(ones((3, 2)), axis=None), np.mean(ones((3, 2))) * 6"),
            format!("({TOTAL}, {TOTAL})")
        );
        prompt.interp.clear_globals();
        assert_eq!(prompt.enter("sum(ones((3, 2)))"), TOTAL);
    }
    let mut prompt = Prompt::new();
    prompt.interp.run_script("program.py", "rows = sum(np.ones((3, 2)))").unwrap();
    assert_eq!(prompt.enter("rows"), ROWS);
    for call in ["max(ones((3, 2)))", "any(ones((3, 2)))", "round(ones(2))"] {
        assert!(prompt.enter(call).contains("write np."), "{call}");
    }
}

#[test]
fn the_clocks_of_time_finish_what_variables_hold() {
    let mut prompt = Prompt::new();
    prompt.run("import time\nx = rand(1000)\nsync(x)\ndef launches(): return stats()['launches']");
    for work in ["y = sin(x)", "y = [{'outer': x[:, None] * x}]", "y = x[:, None] + x\nfor i in range(300): x = x + i"]
    {
        let program = format!("{work}\ntime.time()\nbefore = launches()\nsync(x, y)\nlaunches() - before");
        assert_eq!(prompt.enter(&program), "0", "{work}");
    }
    assert_eq!(prompt.enter("before = launches()\ny = cos(x)\nclock()\nlaunches() - before"), "0");
    let vast = "i = arange(1e7)\ny = i[:, None] * i\ndel i\ntime.perf_counter()\nstats()['peak_bytes'] < 1e9";
    assert_eq!(prompt.enter(vast), "True");
}
