//! Runs imported files again once they have been edited, for `%autoreload`.
//! Invariant: a module keeps its namespace, and each version of its file is tried once.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustc_hash::FxHashMap;

use super::globals::MAIN;
use crate::{Interpreter, Result, Value};

/// A file's time of change and length.
type Version = Option<(SystemTime, u64)>;

#[derive(Default)]
struct Versions(FxHashMap<PathBuf, Version>);

fn version(path: &Path) -> Version {
    path.metadata().ok().filter(|facts| facts.is_file()).and_then(|facts| Some((facts.modified().ok()?, facts.len())))
}

impl Interpreter {
    pub(super) fn note_version(&mut self, path: &Path) {
        self.state::<Versions>().0.insert(path.to_owned(), version(path));
    }

    pub fn reload_edited_modules(&mut self) -> Result<()> {
        let namespace = |value: &Value| if let Value::Module(module) = value { Some(module.id) } else { None };
        let mut modules: Vec<_> =
            self.user_modules.iter().filter_map(|(path, module)| Some((namespace(module)?, path.clone()))).collect();
        // A file is listed before those that it imports, and must run after them.
        modules.sort_by(|a, b| b.cmp(a));
        let importers: Vec<u32> = modules.iter().map(|(id, _)| *id).chain([MAIN]).collect();
        for (id, path) in modules {
            let current = version(&path);
            if current.is_some() && self.state::<Versions>().0.get(&path) != Some(&current) {
                self.reload(&path, id, &importers)?;
            }
        }
        Ok(())
    }

    /// The functions and classes that others took with `from ... import` become the new ones.
    fn reload(&mut self, path: &Path, id: u32, importers: &[u32]) -> Result<()> {
        let definitions = |interp: &Interpreter, namespace| -> Vec<_> {
            let variables = interp.globals.variables(namespace).filter(|(_, value)| value.is_callable());
            variables.map(|(name, value)| (name.clone(), value.clone())).collect()
        };
        let before = definitions(self, id);
        self.run_file(path, id)?;
        for &importer in importers.iter().filter(|&&importer| importer != id) {
            for (name, value) in definitions(self, importer) {
                let original = before.iter().find(|(_, old)| old.is(&value));
                if let Some(new) = original.and_then(|(original, _)| self.globals.get(id, original)) {
                    self.globals.set(importer, &name, new);
                }
            }
        }
        Ok(())
    }
}
