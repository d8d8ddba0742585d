//! Programs past each stated limit get a short error, and the prompt goes on. These run on a test thread's small stack.

use std::cell::Cell;
use std::rc::Rc;

use frit_interp::{Native, Span};

use crate::Prompt;

#[track_caller]
fn refuses(program: &str, start: &str) {
    let mut prompt = Prompt::new();
    prompt.run("kept = 7");
    let shown = prompt.enter(program);
    assert!(shown.starts_with(start) && shown.len() < 3000, "{shown:.3000}");
    assert_eq!(prompt.enter("kept"), "7");
}

#[test]
fn deep_source_is_refused() {
    let deep = 20_000;
    refuses(&format!("{}1{}", "(".repeat(201), ")".repeat(201)), "SyntaxError: brackets nest more than 200");
    for link in [" + kept", " ** kept", " and kept", " if kept else kept", ".real", "[0]", "()"] {
        refuses(&format!("kept{}", link.repeat(deep)), "SyntaxError: the expression nests");
    }
    for prefix in ["-", "not ", "lambda: "] {
        refuses(&format!("{}kept", prefix.repeat(deep)), "SyntaxError: the expression nests");
    }
    let chain = " + kept".repeat(2000);
    refuses(&format!("((kept{chain}){chain}){chain}"), "SyntaxError: the expression nests");
    refuses(&format!("{}1{}", "f'{".repeat(500), "}'".repeat(500)), "SyntaxError");
    refuses(
        &(0..102).map(|depth| format!("{}if 1:\n", " ".repeat(depth))).collect::<String>(),
        "IndentationError: blocks",
    );
    refuses(&" ".repeat(17 << 20), "SyntaxError: input is longer than the limit");
}

#[test]
fn source_within_the_limits_runs() {
    let mut prompt = Prompt::new();
    prompt.run("x = 1");
    assert_eq!(prompt.enter(&format!("len({}x{})", "[".repeat(199), "]".repeat(199))), "1");
    assert_eq!(prompt.enter(&format!("x{}", " + x".repeat(2900))), "2901");
    assert_eq!(prompt.enter(&format!("{}x", "-".repeat(2900))), "1");
    assert_eq!(prompt.enter(&format!("if x == 0: pass\n{}else: print(2)", "elif x == 0: pass\n".repeat(5000))), "2");
    assert_eq!(prompt.enter(&format!("[1 {}]", "for a in [1] ".repeat(2000))), "[1]");
    assert_eq!(prompt.enter("def down(n): return n and 1 + down(n - 1)\ndown(990)"), "990");
}

#[test]
fn old_inputs_are_forgotten_unless_their_code_can_still_run() {
    let mut prompt = Prompt::new();
    prompt.run("def kept(x): return 1 // x");
    let noted = Rc::new(Cell::new(Span::default()));
    let origin = noted.clone();
    let note = Native::closure("note(value)", move |interp, args| {
        origin.set(interp.origin());
        Ok(args[0].clone())
    });
    prompt.interp.set_global("note", note);
    let mut span_of = |text: &str| {
        prompt.interp.run_input("old", text).unwrap();
        noted.get()
    };
    let old = span_of("pending = note(arange(5000) + 1)");
    let recent = (0..10_000).map(|number| span_of(&format!("last = note(pending + {number})"))).last().unwrap();
    let sources = prompt.interp.sources();
    assert_eq!((sources.text(old), sources.text(recent).as_deref()), (None, Some("note(pending + 9999)")));
    let error = prompt.interp.run_input("new", "kept(0)").unwrap_err();
    assert!(prompt.interp.render_error(&error, false).contains("def kept(x): return 1 // x"));
    assert_eq!(prompt.enter("int(pending[7])"), "8");
}

#[test]
fn runaway_calls_are_refused() {
    refuses("def f(): f()\nf()", "RecursionError");
    refuses("def f(): g()\ndef g(): f()\nf()", "RecursionError");
    refuses("def f(x): return sorted([x], key=f)\nf(1)", "RecursionError");
    refuses("def f(): return sum(f() for _ in [1])\nf()", "RecursionError");
    refuses(&format!("def f(): return f(){}\nf()", " + 1".repeat(2900)), "RecursionError");
}

#[test]
fn deep_values_are_refused_when_walked_and_dropped_quietly() {
    let nest = |wrap: &str| {
        format!(
            "a = b = ()\nfor _ in range(30000):\n    a, b = {}, {}\n",
            wrap.replace('@', "a"),
            wrap.replace('@', "b")
        )
    };
    for (wrap, walk) in [
        ("[@]", "print(a)"),
        ("[@]", "a < b"),
        ("{1: @}", "a == b"),
        ("(@,)", "{a: 1}"),
        ("(@,)", "isinstance(1, a)"),
        ("slice(@)", "repr(a)"),
        ("ValueError(@)", "str(a)"),
        ("{1: @}.values()", "print(a)"),
        ("map(abs, @)", "list(a)"),
        ("(k for k in @)", "list(a)"),
        ("(lambda f: lambda: f())(@)", "a()"),
    ] {
        refuses(&(nest(wrap) + walk), "RecursionError");
    }
    assert_eq!(Prompt::new().enter(&(nest("[@].append") + "del a, b\n1")), "1");
}

#[test]
fn cyclic_values_print_and_do_not_compare() {
    assert_eq!(Prompt::new().enter("a = [1]; d = {'a': a}; a += [a, d]; a"), "[1, [...], {'a': [...]}]");
    refuses("a = []; a.append(a); b = []; b.append(b); a == b", "RecursionError");
}

#[test]
fn huge_values_are_refused() {
    for program in
        ["[0] * 10**10", "(0,) * 10**18", "list(range(10**12))", "[k for k in range(10**12)]", "print(*range(10**9))"]
    {
        refuses(program, "MemoryError: a list or tuple holds at most");
    }
    refuses("array([[[0] * 10**5] * 10**5] * 10**5)", "MemoryError");
    let wide = "savetxt('never.txt', zeros((1, 1000)), delimiter=' ' * 10**7)";
    for program in [wide, "'ab' * 10**10", "'a'.center(10**12)", "'1'.zfill(10**12)"] {
        refuses(program, "MemoryError: a string holds at most");
    }
    for program in [
        "2**4_000_000",
        "10**10**10",
        "1 << 10**9",
        "int('9' * 10**8)",
        "int.from_bytes(b'1' * 10**7)",
        "(1 << 3_000_000) * (1 << 3_000_000)",
        "import math; math.factorial(10**18)",
        "import math; math.comb(10**18, 10**17)",
    ] {
        refuses(program, "OverflowError: an int holds at most");
    }
    for program in ["bytes(10**12)", "b'ab' * 10**10", "bytearray(1).center(10**12)", "(1).to_bytes(10**12)"] {
        refuses(program, "MemoryError");
    }
    refuses(&format!("with {}: pass", ["a"; 21].join(", ")), "SyntaxError");
    for program in ["f'{1:1000000000}'", "'%.1000000000f' % 1", "'%*d' % (10**9, 1)"] {
        refuses(program, "ValueError: a format's width or precision");
    }
}
