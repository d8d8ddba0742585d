//! The help for a name, from its declaration or its docstring.

use super::library::{Item, Method};
use super::{Binding, Builtin, Definition, Registry, is_private};

/// What `name?`, completion and the reference say of a name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Help {
    /// The module or type; empty for a user's function.
    pub owner: String,
    pub signature: String,
    pub summary: String,
    pub example_input: String,
    pub example_output: String,
}

impl Registry {
    /// Help for a public member of a module or type. A module has none.
    pub fn help(&self, owner: &str, name: &str) -> Option<Help> {
        match self.table_numbers.get(owner) {
            _ if is_private(name) => None,
            Some(&table) => self.entry_help(self.member(table, name)?),
            None => {
                let method = self.library_methods(owner, false).into_iter().find(|method| method.name == name)?;
                Some(Help { owner: owner.to_owned(), ..method.help() })
            }
        }
    }

    fn library_class(&self, name: &str) -> Option<&Item> {
        match &self.entries[*self.library_classes.get(name)? as usize].definition {
            Definition::Library(item) => Some(item),
            _ => None,
        }
    }

    /// The methods of a class in the library, and then those of its private bases, or of all its bases.
    pub(super) fn library_methods(&self, class: &str, of_all_bases: bool) -> Vec<Method> {
        let Some(item) = self.library_class(class) else { return Vec::new() };
        let bases = item.bases().filter(|base| of_all_bases || is_private(base));
        item.methods().into_iter().chain(bases.flat_map(|base| self.library_methods(base, of_all_bases))).collect()
    }

    pub(crate) fn bare_help(&self, name: &str) -> Option<Help> {
        self.entry_help(self.bare(name, None)?)
    }

    pub(crate) fn entry_help(&self, entry: u32) -> Option<Help> {
        let entry = &self.entries[entry as usize];
        let mut help = match &entry.definition {
            Definition::Native(Builtin { doc, .. }) | Definition::Class(doc) | Definition::Computed(doc, _) => Help {
                owner: String::new(),
                signature: doc.signature.to_owned(),
                summary: doc.summary.to_owned(),
                example_input: doc.example.0.to_owned(),
                example_output: doc.example.1.to_owned(),
            },
            Definition::Library(item) if item.is_class() => {
                let mut methods = self.library_methods(item.name, true).into_iter();
                let maker = methods.find(|method| matches!(method.name, "__init__" | "__new__"));
                Help { signature: maker.map_or("()".into(), |maker| maker.help().bound().signature), ..item.help() }
            }
            Definition::Library(item) => item.help(),
            Definition::Alias(target) => self.entry_help(self.at_path(target)?)?,
            Definition::Bound { method, .. } | Definition::Forwarded { method, .. } => {
                method.split_once('.').and_then(|(class, name)| self.help(class, name))?.bound()
            }
            Definition::Module(_) => return None,
        };
        let is_called = entry.binding != Binding::Property;
        let parameters = help.signature.find('(').filter(|_| is_called).map_or("", |at| &help.signature[at..]);
        help.signature = format!("{}{parameters}", entry.name);
        help.owner = self.tables[entry.table as usize].name.to_owned();
        Some(help)
    }
}

impl Help {
    /// The help for a method once it has its first argument.
    pub(crate) fn bound(mut self) -> Help {
        if let Some((name, parameters)) = self.signature.split_once('(').filter(|(_, rest)| !rest.starts_with('*')) {
            let rest = parameters.split_once(", ").map_or(")", |(_, rest)| rest);
            self.signature = format!("{name}({}", rest.trim_start_matches("/, ").trim_start_matches('/'));
        }
        self
    }

    /// Splits a docstring into its summary and its example.
    pub(crate) fn from_docstring(signature: String, docstring: &str) -> Help {
        let indented = docstring.lines().skip(1).filter(|line| !line.trim().is_empty());
        let margin = indented.map(|line| line.len() - line.trim_start_matches([' ', '\t']).len()).min().unwrap_or(0);
        let (mut summary, mut input, mut output) = (Vec::new(), Vec::new(), Vec::new());
        for (number, line) in docstring.lines().enumerate() {
            let line = if number == 0 { line } else { line.get(margin..).unwrap_or_default() };
            match line.strip_prefix(">>> ").or(line.strip_prefix("... ").filter(|_| !input.is_empty())) {
                Some(code) => input.push(code),
                None if input.is_empty() => summary.push(line),
                None => output.push(line),
            }
        }
        Help {
            owner: String::new(),
            signature,
            summary: summary.join("\n").trim().to_owned(),
            example_input: input.join("\n"),
            example_output: output.join("\n").trim_end().to_owned(),
        }
    }
}

impl std::fmt::Display for Help {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if !matches!(&*self.owner, "" | "builtins") {
            write!(f, "{}.", self.owner)?;
        }
        f.write_str(&self.signature)?;
        if !self.summary.is_empty() {
            write!(f, "\n\n{}", self.summary)?;
        }
        if !self.example_input.is_empty() {
            f.write_str("\n")?;
        }
        for line in self.example_input.lines() {
            write!(f, "\n{} {line}", if line.starts_with(' ') { "..." } else { ">>>" })?;
        }
        self.example_output.lines().try_for_each(|line| write!(f, "\n{line}"))
    }
}
