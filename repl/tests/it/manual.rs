//! The `python` blocks of the README and the manual print what the page shows, and the scripts in `examples/` run.
//! Their links lead somewhere, and the function reference is what the registry says.

use std::fs;
use std::path::{Path, PathBuf};

use crate::{frit, run};

fn files(folder: &str, extension: &str) -> Vec<PathBuf> {
    let entries = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(folder).read_dir().unwrap();
    entries.map(|entry| entry.unwrap().path()).filter(|path| path.extension() == Some(extension.as_ref())).collect()
}

/// Each `python` block of a page, with the `text` block that follows it at once, or else with "".
fn examples(page: &str) -> Vec<(&str, &str)> {
    let mut examples = Vec::new();
    for rest in page.split("```python\n").skip(1) {
        let (code, after) = rest.split_once("```\n").unwrap();
        let shown = after.strip_prefix("\n```text\n").map_or("", |text| text.split_once("```").unwrap().0);
        examples.push((code, shown));
    }
    examples
}

/// Whether an output is the one shown, in which `…` stands for any text. Spaces at the ends of its lines do not count.
fn is_shown(output: &str, shown: &str) -> bool {
    let output = output.lines().flat_map(|line| [line.trim_end(), "\n"]).collect::<String>();
    let mut pieces = shown.split('…');
    let Some(rest) = output.strip_prefix(pieces.next().unwrap()) else { return false };
    let Some(last) = pieces.next_back() else { return rest.is_empty() };
    let rest = pieces.try_fold(rest, |rest, piece| rest.split_once(piece).map(|(_, after)| after));
    rest.is_some_and(|rest| rest.ends_with(last))
}

#[test]
fn only_an_ellipsis_stands_for_other_output() {
    assert!(is_shown("", "") && is_shown("a \n", "a\n") && is_shown("in 3 ms\nof 4\n", "in … ms…\n"));
    for (output, shown) in [("a\n", ""), ("", "a\n"), ("a\nb\n", "a\n"), ("b a\n", "…a…b…"), ("a b\n", "…a\n")]
    {
        assert!(!is_shown(output, shown), "{output:?} {shown:?}");
    }
}

#[test]
fn every_block_prints_what_its_page_shows() {
    let (folder, mut faults, mut count) = (tempfile::tempdir().unwrap(), Vec::new(), 0);
    for page in [files(".", "md"), files("docs", "md")].concat() {
        let text = fs::read_to_string(&page).unwrap();
        for (code, shown) in examples(&text) {
            let run = run(frit(&["-"]).current_dir(folder.path()), code);
            if run.status != 0 || !is_shown(&run.stdout, shown) {
                faults.push(format!(
                    "{}:\n{code}shows:\n{shown}but gives:\n{}{}",
                    page.display(),
                    run.stdout,
                    run.stderr
                ));
            }
            count += 1;
        }
    }
    assert!(count > 0 && faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn every_example_runs() {
    let (folder, scripts) = (tempfile::tempdir().unwrap(), files("examples", "gpu"));
    assert!(!scripts.is_empty());
    for script in scripts {
        let run = run(frit(&[script.to_str().unwrap()]).current_dir(folder.path()), "");
        assert!(run.status == 0, "{}: {}", script.display(), run.stderr);
    }
}

/// The fragment that a Markdown viewer gives a heading.
fn anchor(heading: &str) -> String {
    let kept = heading.chars().filter(|&c| c.is_alphanumeric() || " -_".contains(c));
    kept.collect::<String>().trim().replace(' ', "-").to_lowercase()
}

#[test]
fn every_link_leads_somewhere() {
    let mut count = 0;
    for page in [files(".", "md"), files("docs", "md")].concat() {
        let text = fs::read_to_string(&page).unwrap();
        let prose: String = text.split('`').step_by(2).collect();
        let links = prose.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, fragment) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_fragment =
                |text: String| text.lines().any(|line| line.starts_with('#') && anchor(line) == fragment);
            let is_found =
                target.exists() && (fragment.is_empty() || fs::read_to_string(&target).is_ok_and(has_fragment));
            assert!(is_found, "{}: {link}", page.display());
            count += 1;
        }
    }
    assert!(count > 0);
}

#[test]
fn the_reference_is_current() {
    let page = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/reference.md");
    let generated = run(&mut frit(&["reference"]), "").stdout;
    assert!(generated.contains("\n## numpy.linalg\n"), "{generated}");
    let is_current = fs::read_to_string(page).is_ok_and(|text| text == generated);
    assert!(is_current, "docs/reference.md is stale: run `cargo run -p frit -- reference > docs/reference.md`");
}
