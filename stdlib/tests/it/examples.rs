//! Every public name has a summary and an example, and the example gives its stated output.
//! Set `FRIT_EXAMPLES` to part of a dotted name to run only the examples of those that contain it.

use std::collections::HashSet;

use crate::Prompt;

#[test]
fn every_example_gives_its_output() {
    let registry = frit_stdlib::registry();
    // Some examples write files. No other test depends on the working directory.
    let scratch = tempfile::tempdir().unwrap();
    std::env::set_current_dir(&scratch).unwrap();
    let wanted = std::env::var("FRIT_EXAMPLES").unwrap_or_default();
    let (mut seen, mut faults) = (HashSet::new(), Vec::new());
    for owner in registry.modules().into_iter().chain(registry.types()) {
        for name in registry.members(owner) {
            let path = format!("{owner}.{name}");
            if !path.contains(&wanted) {
                continue;
            }
            let Some(help) = registry.help(owner, name) else {
                // Only a module has no help of its own; anything else here is an alias of nothing.
                if !matches!(Prompt::new().interp.builtin(&path), Ok(frit_interp::Value::Module(_))) {
                    faults.push(format!("{path} names nothing"));
                }
                continue;
            };
            if help.summary.is_empty() || help.example_input.is_empty() {
                faults.push(format!("{path} lacks a summary or an example"));
            } else if seen.insert((help.example_input.clone(), help.example_output.clone())) {
                let output = Prompt::new().enter(&help.example_input);
                if output != help.example_output.trim_end() {
                    faults.push(format!(
                        "{path}: {}\ngave:\n{output}\nnot:\n{}",
                        help.example_input, help.example_output
                    ));
                }
            }
        }
    }
    std::env::set_current_dir(env!("CARGO_MANIFEST_DIR")).unwrap();
    assert!(!seen.is_empty(), "no name contains {wanted:?}");
    assert!(faults.is_empty(), "{} faults:\n\n{}", faults.len(), faults.join("\n\n"));
}
