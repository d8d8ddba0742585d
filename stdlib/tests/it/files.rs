//! Archives, text files and workspaces: what they give, and that no damage to one is worse than an error.

use std::fs;
use std::path::PathBuf;

use frit_stdlib::workspace::{restore, save};
use tempfile::TempDir;

use crate::Prompt;

/// A prompt whose variable `path` names a file in a new directory.
pub fn workplace(name: &str) -> (Prompt, TempDir, PathBuf) {
    let (mut prompt, directory) = (Prompt::new(), tempfile::tempdir().unwrap());
    let path = directory.path().join(name);
    assert_eq!(prompt.enter(&format!("path = '{}'\nfrom safetensors.numpy import *", path.display())), "");
    (prompt, directory, path)
}

#[test]
fn loadtxt_names_the_line_and_column_of_a_bad_cell() {
    let (mut prompt, _directory, path) = workplace("rows.txt");
    fs::write(path, "# remark\n1 2\n\n3 x4\n").unwrap();
    for call in ["loadtxt(path)", "loadtxt(open(path))"] {
        let error = prompt.enter(call);
        assert!(error.contains("'x4' to float64 at line 4, column 2") && error.contains("rows.txt'"), "{error}");
    }
}

#[test]
fn loadtxt_and_genfromtxt_read_what_numpy_reads() {
    let (mut prompt, _directory, path) = workplace("rows.txt");
    for (text, call, expected) in [
        ("1\t2\n\t\n5\t6\n", "genfromtxt(path, delimiter='\\t')", "[[1.0, 2.0], [nan, nan], [5.0, 6.0]]"),
        ("1\t2\n\t\n5\t6\n", "loadtxt(path, delimiter='\\t')", "'' to float64 at line 2"),
        (" 1 2 \n 3 4\n", "genfromtxt(path, delimiter=' ')", "[[1.0, 2.0], [3.0, 4.0]]"),
        ("1 300\n", "genfromtxt(path, uint8)", "'300' to uint8 at line 1, column 2"),
        ("1 -2\n", "loadtxt(path, uint8)", "'-2' to uint8 at line 1, column 2"),
        ("1 x\n", "genfromtxt(path, uint8)", "filling_values="),
        ("1 x\n", "genfromtxt(path, int8, filling_values=300)", "filling_values="),
        ("1.5 1e3 x 1_0\n", "genfromtxt(path, int32)", "[1, 1000, -1, 10]"),
        (&"9".repeat(50), "genfromtxt(path, int)", "to int64 at line 1"),
        ("1 2 3\n4 5 6 7\n", "genfromtxt(path, usecols=-1)", "[3.0, 6.0]"),
        ("1 2 3\n4 5 6 7\n", "loadtxt(path, usecols=-1)", "[3.0, 7.0]"),
    ] {
        fs::write(&path, text).unwrap();
        let result = prompt.enter(&format!("{call}.tolist()"));
        assert!(result.contains(expected), "{call} of {text}: {result}");
    }
}

#[test]
fn an_open_file_of_text_is_decoded_once() {
    let (mut prompt, _directory, path) = workplace("rows.txt");
    fs::write(path, b"K\xf6ln x\n").unwrap();
    for file in ["open(path, encoding='latin-1')", "open(path, 'rb')"] {
        assert_eq!(prompt.enter(&format!("loadtxt({file}, str, encoding='latin-1').tolist()")), "['Köln', 'x']");
    }
}

#[test]
fn a_byte_order_mark_belongs_to_the_start_of_a_file() {
    let (mut prompt, _directory, path) = workplace("marked.txt");
    let read_twice = "f.read(), f.seek(0), f.read()";
    for (bytes, keywords, expected) in [
        (&b"\xef\xbb\xbfa"[..], "", "('a', 0, 'a')"),
        (b"\xef\xbb\xbfa", "encoding='utf-8-sig'", "('a', 0, 'a')"),
        (b"\xfe\xff\0a", "encoding='utf-16'", "('a', 0, 'a')"),
        (b"\xff\xfea\0", "encoding='utf-16-le'", r"('\ufeffa', 0, '\ufeffa')"),
    ] {
        fs::write(&path, bytes).unwrap();
        assert_eq!(prompt.enter(&format!("f = open(path, {keywords})\n{read_twice}")), expected, "{keywords}");
    }
    for (mode, writes, expected) in [
        ("w", "f.write('ab'); f.seek(0); f.write('c'); f.write('d')", "\u{feff}cd"),
        ("r+", "f.seek(0, 2); f.write('e')", "\u{feff}cde"),
        ("a", "f.write('f')", "\u{feff}cdef"),
    ] {
        prompt.run(&format!("with open(path, '{mode}', encoding='utf-8-sig') as f: {writes}"));
        assert_eq!(fs::read_to_string(&path).unwrap(), expected);
    }
}

#[test]
fn a_seek_to_before_the_start_is_an_error() {
    let (mut prompt, _directory, _) = workplace("a.bin");
    let error = prompt.enter("open(path, 'wb').seek(-1, 1)");
    assert!(error.starts_with("OSError"), "{error}");
}

#[test]
fn safetensors_takes_a_path_object() {
    let (mut prompt, _directory, _) = workplace("a.safetensors");
    prompt.run("class Path:\n    def __fspath__(self): return path");
    assert_eq!(prompt.enter("save_file({'a': arange(2)}, Path())\nload_file(Path())"), "{'a': array([0, 1])}");
}

#[test]
fn text_is_packed_as_its_name_asks() {
    for (name, start) in [("a.gz", &b"\x1f\x8b"[..]), ("a.bz2", b"BZh"), ("a.xz", b"\xfd7zXZ")] {
        let (mut prompt, _directory, path) = workplace(name);
        prompt.run("savetxt(path, [[1, 2]])");
        let packed = fs::read(&path).unwrap();
        assert!(packed.starts_with(start), "{name}");
        let padding = if name == "a.gz" { &[0; 700][..] } else { &[] };
        fs::write(&path, [&packed, padding, &packed, padding].concat()).unwrap();
        assert_eq!(prompt.enter("loadtxt(path).tolist()"), "[[1.0, 2.0], [1.0, 2.0]]", "{name}");
    }
}

#[test]
fn an_archive_keeps_its_keys_as_they_are() {
    let (mut prompt, _directory, _) = workplace("a.npz");
    let keys = r"['t:0', 'a/b', '/c', 'd\\e', 'Δ', '']";
    assert_eq!(prompt.enter(&format!("savez(path, **dict.fromkeys({keys}, 1))\nload(path).files")), keys);
}

#[test]
fn a_save_loses_no_other_file_or_variable_unless_forced() {
    let (mut prompt, _directory, path) = workplace("all.frit");
    let attempt = |prompt: &mut Prompt, is_forced| save(&mut prompt.interp, path.to_str().unwrap(), is_forced);
    fs::write(&path, "a,b\n").unwrap();
    assert!(attempt(&mut prompt, false).unwrap_err().help().unwrap().contains("--force"));
    assert_eq!(fs::read(&path).unwrap(), b"a,b\n");
    prompt.run("x = y = 1");
    attempt(&mut prompt, true).unwrap();
    prompt.run("x = z = 2");
    attempt(&mut prompt, false).unwrap();
    let before = fs::read(&path).unwrap();
    prompt.run("del x\ny = zip([1])");
    assert!(attempt(&mut prompt, false).unwrap_err().message().ends_with("x, y (this zip cannot be saved)"));
    assert_eq!(fs::read(&path).unwrap(), before);
}

#[test]
fn a_write_into_a_missing_folder_says_so() {
    let (mut prompt, _directory, _) = workplace("missing/a.npy");
    let error = prompt.enter("save(path, [1])");
    assert!(error.starts_with("FileNotFoundError: No such file or directory") && error.contains("a.npy'"), "{error}");
}

/// What `fixtures/version1.frit` was saved from. That file is never written again.
const WORKSPACE: &str = include_str!("fixtures/workspace.gpu");
const WORKSPACE_CHECKS: &str = include_str!("fixtures/workspace_checks.gpu");

/// The same for `fixtures/version2.frit`. It names functions and fields of the library's Python modules, which must stay.
const OBJECTS: &str = include_str!("fixtures/objects.gpu");
const OBJECTS_CHECKS: &str = include_str!("fixtures/objects_checks.gpu");

#[test]
fn a_workspace_keeps_classes_and_their_instances() {
    let (mut prompt, _directory, path) = workplace("all.frit");
    assert_eq!(prompt.enter(OBJECTS), "");
    prompt.run("class Loud:\n    def __hash__(self): return print('hashed') or 1\nkeyed = {Loud()}");
    let (_, left_out) = save(&mut prompt.interp, path.to_str().unwrap(), false).unwrap();
    assert_eq!(left_out, [("keyed".into(), "it cannot be read back without running its __hash__()".into())]);
    let mut later = Prompt::new();
    restore(&mut later.interp, path.to_str().unwrap()).unwrap();
    assert_eq!(later.enter(OBJECTS_CHECKS), "");
}

#[test]
fn an_instance_of_an_imported_class_comes_back_once_that_is_imported() {
    let (mut prompt, directory, path) = workplace("all.frit");
    fs::write(directory.path().join("shapes.py"), "class Box:\n    def area(self): return self.side**2").unwrap();
    let import = format!("import sys\nsys.path.append({:?})\nfrom shapes import Box", directory.path());
    assert_eq!(prompt.enter(&format!("{import}\nbox = Box(); box.side = 3")), "");
    save(&mut prompt.interp, path.to_str().unwrap(), false).unwrap();
    let mut later = Prompt::new();
    assert!(restore(&mut later.interp, path.to_str().unwrap()).unwrap_err().message().contains("imported first"));
    later.run(&import);
    restore(&mut later.interp, path.to_str().unwrap()).unwrap();
    assert_eq!(later.enter("box.area()"), "9");
}

#[test]
fn a_workspace_comes_back_without_what_cannot_be_saved() {
    let (mut prompt, _directory, path) = workplace("all.frit");
    assert_eq!(prompt.enter(&format!("{WORKSPACE}\nstuck = [a, zip([1])]")), "");
    let (_, left_out) = save(&mut prompt.interp, path.to_str().unwrap(), false).unwrap();
    assert_eq!(left_out.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>(), ["stuck"]);
    let mut later = Prompt::new();
    restore(&mut later.interp, path.to_str().unwrap()).unwrap();
    assert_eq!(later.enter(WORKSPACE_CHECKS), "");
}

#[test]
fn an_array_that_cannot_be_computed_does_not_keep_the_others_from_being_saved() {
    let (mut prompt, _directory, path) = workplace("some.frit");
    prompt.run("vast = arange(10**15); part = vast[3:5]; rows = broadcast_to(arange(2), (10**12, 2))");
    prompt.run("flags = zeros(2, bool); raw = flags.view(uint8); raw[:] = 7");
    let (_, left_out) = save(&mut prompt.interp, path.to_str().unwrap(), false).unwrap();
    assert_eq!(left_out.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>(), ["vast"]);
    let mut later = Prompt::new();
    restore(&mut later.interp, path.to_str().unwrap()).unwrap();
    assert_eq!(later.enter("print(part, rows.shape, rows[-1], raw)"), "[3 4] (1000000000000, 2) [0 1] [7 7]");
    assert!(later.enter("rows[0] = 1").contains("read-only"));
}

#[test]
fn a_workspace_keeps_text_and_its_views() {
    let (mut prompt, _directory, path) = workplace("text.frit");
    prompt.run("a = array([['x', 'yz'], ['é', 'x']])\nrow, kind = a[1], a.dtype");
    save(&mut prompt.interp, path.to_str().unwrap(), false).unwrap();
    let mut later = Prompt::new();
    restore(&mut later.interp, path.to_str().unwrap()).unwrap();
    assert_eq!(later.enter("row[1] = 'new'\nprint(a.tolist(), kind)"), "[['x', 'yz'], ['é', 'ne']] <U2");
}

#[test]
fn a_workspace_keeps_the_random_state_once_it_has_been_used() {
    for (setup, is_kept) in [("", false), ("np.random.seed(1)", true), ("x = rand()", true)] {
        let ((mut prompt, _directory, path), mut later) = (workplace("random.frit"), Prompt::new());
        prompt.run(setup);
        save(&mut prompt.interp, path.to_str().unwrap(), false).unwrap();
        restore(&mut later.interp, path.to_str().unwrap()).unwrap();
        let draws = "rand(), np.random.normal(size=2)";
        assert_eq!(later.enter(draws) == prompt.enter(draws), is_kept, "{setup}");
    }
}

#[test]
fn a_restored_function_keeps_the_meaning_of_its_bare_sum() {
    for (setup, total) in [("", "6.0"), ("import numpy", "[2. 2. 2.]")] {
        let ((mut prompt, _directory, path), mut later) = (workplace("sum.frit"), Prompt::new());
        prompt.run(&format!("{setup}\ndef total(rows): return sum(rows)"));
        save(&mut prompt.interp, path.to_str().unwrap(), false).unwrap();
        restore(&mut later.interp, path.to_str().unwrap()).unwrap();
        assert_eq!(later.enter("print(total(ones((2, 3))))"), total);
    }
}

#[test]
fn a_restored_generator_does_not_spawn_the_same_children_again() {
    let ((mut prompt, _directory, path), mut later) = (workplace("random.frit"), Prompt::new());
    prompt.run("rng = np.random.default_rng(1)\nfirst = rng.spawn(1)[0].random()");
    save(&mut prompt.interp, path.to_str().unwrap(), false).unwrap();
    restore(&mut later.interp, path.to_str().unwrap()).unwrap();
    assert_eq!(later.enter("rng.spawn(1)[0].random()"), prompt.enter("rng.spawn(1)[0].random()"));
}

#[test]
fn a_workspace_of_each_version_still_opens() {
    let version_2 = &include_bytes!("fixtures/version2.frit")[..];
    for (file, checks) in
        [(&include_bytes!("fixtures/version1.frit")[..], WORKSPACE_CHECKS), (version_2, OBJECTS_CHECKS)]
    {
        let (mut prompt, _directory, path) = workplace("old.frit");
        fs::write(&path, file).unwrap();
        restore(&mut prompt.interp, path.to_str().unwrap()).unwrap();
        assert_eq!(prompt.enter(checks), "");
    }
}

/// Seeded copies of a file, each cut or with a few bytes changed, added or removed.
fn damaged_copies(whole: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let mut state = 0x9e37_79b9_7f4a_7c15_u64;
    let mut below = move |limit: usize| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) as usize % limit
    };
    (0..400).map(move |_| {
        let mut bytes = whole.to_vec();
        for _ in 0..1 + below(3) {
            let (at, telling) = (below(bytes.len()), b"0199\xff\0\"\n,;.-([ #e");
            match below(8) {
                0 => bytes.truncate(at + 1),
                1 => bytes.insert(at, telling[below(telling.len())]),
                2 if bytes.len() > 1 => drop(bytes.remove(at)),
                3 | 4 => bytes[at] = below(256) as u8,
                _ => bytes[at] = telling[below(telling.len())],
            }
        }
        bytes
    })
}

#[test]
fn a_damaged_file_is_read_or_is_an_error_that_names_it() {
    let members = "[v.tolist() for v in load(path).values()]";
    let csv = "savetxt(path, eye(3), '%d;\"%.1f\";%.3f', header='Title\\na;b;c', comments='')";
    // An archive has checksums, so what is read from it must also be right.
    for (name, write, read, is_checked) in [
        ("a.npy", "save(path, eye(2))", "load(path).shape", false),
        ("b.npy", "save(path, ['a', 'bc'])", "load(path).shape", false),
        ("a.npz", "savez(path, [1, 2], b=[0.5])", members, true),
        ("b.npz", "savez_compressed(path, [1, 2], b=[0.5])", members, true),
        ("a.safetensors", "save_file({'a': [1, 2], 'b': [[True]]}, path, {'k': 'v'})", "len(load_file(path))", false),
        ("a.txt", "savetxt(path, eye(3), '%g')", "loadtxt(path).shape, genfromtxt(path, int8).shape", false),
        ("a.txt.gz", "savetxt(path, eye(3), '%g')", "loadtxt(path).tolist()", false),
        ("a.txt.bz2", "savetxt(path, eye(3), '%g')", "loadtxt(path).tolist()", false),
        ("a.txt.xz", "savetxt(path, eye(3), '%g')", "loadtxt(path).tolist()", false),
        ("a.csv", csv, "len(read_csv(path))", false),
    ] {
        let (mut prompt, _directory, path) = workplace(name);
        assert_eq!(prompt.enter(write), "");
        let (right, mut errors) = (prompt.enter(read), 0);
        for bytes in damaged_copies(&fs::read(&path).unwrap()) {
            fs::write(&path, &bytes).unwrap();
            let result = prompt.enter(read);
            let is_error = result.contains("Error: ");
            errors += usize::from(is_error);
            let is_sound = if is_error { result.contains(&format!("{name}'")) } else { !is_checked || result == right };
            assert!(is_sound, "{name} as {}: {result}", bytes.escape_ascii());
        }
        assert!(errors > 40 && !right.contains("Error"), "{name}: {errors} errors, {right}");
    }
}

#[test]
fn a_failed_restore_changes_nothing() {
    let (mut prompt, _directory, path) = workplace("old.frit");
    for bytes in damaged_copies(include_bytes!("fixtures/version1.frit")).take(150) {
        fs::write(&path, bytes).unwrap();
        prompt.interp.clear_globals();
        prompt.run("a = 'mine'");
        match restore(&mut prompt.interp, path.to_str().unwrap()) {
            Ok(_) => assert_eq!(prompt.enter(WORKSPACE_CHECKS), ""),
            Err(error) => {
                assert!(error.message().contains("old.frit'"), "{error}");
                assert_eq!(prompt.enter("a"), "'mine'");
                assert!(prompt.interp.global("plain").is_none());
            }
        }
    }
}
