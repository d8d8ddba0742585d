//! IPython's habits, outside a notebook.

use std::fs;

use crate::{Run, assert_has, frit, run, session};

/// Runs a script in a folder of its own, which it gives back.
fn script(name: &str, text: &str) -> (Run, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(name), text).unwrap();
    (run(frit(&[name]).current_dir(folder.path()), ""), folder)
}

#[test]
fn a_shell_command_shows_or_gives_its_output() {
    let code = "print(1)\n!echo two; echo aside >&2; exit 4\nprint(_exit_code)\nlines = !printf 'a\\nb'\nprint(lines)";
    let run = run(&mut frit(&["-c", code]), "");
    assert_eq!((run.status, &*run.stdout, &*run.stderr), (0, "1\ntwo\n4\n['a', 'b']\n", "aside\n"));
}

#[test]
fn a_value_in_a_shell_command_stays_text() {
    let code = r#"name, n = "a'; touch bad; \"$(touch bad)", 2
!echo {name} "$name" '{name}' {n + 1:02}
%env GREETING=hello {n}
!echo $GREETING ${GREETING} {a,b} {{n}} $$n | awk '{print}' | awk '{print $0}'"#;
    let (run, folder) = script("a.gpu", code);
    let name = "a'; touch bad; \"$(touch bad)";
    assert_eq!(run.stdout, format!("{name} {name} {name} 03\nenv: GREETING=hello 2\nhello 2 hello 2 a b {{n}}\n"));
    assert!(!folder.path().join("bad").exists());
}

#[test]
fn folders_and_files_are_reached_by_commands() {
    let code = "!mkdir \"it's here\"\nname = \"it's here\"\n%cd -q {name}\nplace = %pwd\n%%writefile a.txt\none\n# %%\n\
                %%writefile -a a.txt\n  two\n# %%\n%ls\n%cd -q -\nprint(place.split('/')[-1])\n%who str";
    let (run, folder) = script("a.gpu", code);
    assert_eq!(run.stdout, "Writing a.txt\nAppending to a.txt\na.txt\nit's here\nname\tplace\n", "{run:?}");
    assert_eq!(fs::read_to_string(folder.path().join("it's here/a.txt")).unwrap(), "one\n  two\n");
    let (_, folder) = script("a.gpu", "%%writefile cells.py\n# %%\nx = 1\n");
    assert_eq!(fs::read_to_string(folder.path().join("cells.py")).unwrap(), "# %%\nx = 1\n");
}

#[test]
fn a_cell_command_ends_at_the_next_marker() {
    for marker in ["# In[2]:", "# In[ ]:", "# %%", "#%% [markdown]"] {
        let (run, _) = script("a.gpu", &format!("n = 0\n%%timeit -n 3 -r 1\nn += 1\n\n{marker}\nprint('after', n)"));
        assert!(run.stdout.ends_with(")\nafter 4\n") && run.stdout.lines().count() == 2, "{marker}: {run:?}");
    }
}

#[test]
fn capture_keeps_output_and_gives_it_back_after_an_error() {
    let shown =
        session("import sys\n%%capture kept\nprint(1); print(2, file=sys.stderr)\n3\n\nkept.stdout, kept.stderr");
    assert_eq!(shown, "('1\\n', '2\\n')\n");
    let run = run(&mut frit(&["-i"]), "%%capture kept\nprint(1); display(5); 1 / 0\n\nprint(2)\nkept.show()");
    assert!(run.stdout == "2\n1\n5\n" && run.stderr.starts_with("ZeroDivisionError"), "{run:?}");
}

#[test]
fn autoreload_follows_an_edited_module() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("model.py"), "def f(): return 1").unwrap();
    let code = "%matplotlib inline\n%config a.b = 1\n%load_ext autoreload\n%autoreload 2\nimport model\n\
                from model import f as g\n!echo 'def f(): return 22' > model.py\nmodel.f(), g()\n\
                !echo 'def f(:' > model.py\ng()\n%autoreload 0\n!echo 'def f(): return 333' > model.py\ng()";
    let run = run(frit(&["-i"]).current_dir(folder.path()), code);
    assert_eq!(run.stdout, "(22, 22)\n22\n22\n");
    assert_has(&run.stderr, &["failed to reload", "SyntaxError"]);
}

#[test]
fn input_reads_the_next_line() {
    assert_eq!(run(&mut frit(&["-c", "print([input('? '), input()])"]), " a\r\nb").stdout, "? [' a', 'b']\n");
    assert_eq!(session("x = input()\nnot code\nx"), "'not code'\n");
}

#[test]
fn a_file_gets_only_the_last_frame() {
    let code = "plt.ion(); plt.plot([1, 2]); plt.show()\nfor k in range(99): plt.title(f'frame {k}'); plt.pause(0.001)";
    for ending in ["", "\nplt.close()", "\nplt.ioff(); plt.show()"] {
        let shown = run(&mut frit(&["-c", &format!("{code}{ending}")]), "").stdout;
        assert!(shown.matches("frame").count() == 1 && shown.contains("frame 98"), "{shown}");
    }
}

#[test]
fn help_follows_items_and_commands() {
    assert_has(&session("fig, axs = plt.subplots(2)\naxs[0].hlines?\n%time?"), &["Axes.hlines(", "%time STATEMENT"]);
}
