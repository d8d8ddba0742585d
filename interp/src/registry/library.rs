//! Finds the definitions in a library file, without parsing it.
//! Invariant: the scan looks only at the first column, so start-up stays cheap; each definition is parsed on first use.
//!
//! A file holds top-level `def`s, `class`es and `name = expression`s, in any order. The docstring of a `def`, a class or a
//! method, or a docstring on the line after an assignment, is its help: a summary, then `>>> input` lines and their
//! output. A class's help also lists the methods of its private bases, so that one class can fill several files.
//!
//! Library code sees its module's names, whichever file declares them, and then the bare names with the private ones
//! of `builtins` and `numpy`, and then the top-level modules (`math`, `scipy`), so `import` lines are not needed. In
//! `numpy` and `ndarray` the bare names come first: `max(a, b)` is Python's there too, and NumPy's is `np.max`.
//!
//! `_named_tuple("Name", first=a, second=b)` makes a tuple with named items.

use super::Help;

pub(super) struct Item {
    pub name: &'static str,
    pub file: &'static str,
    /// Counted from 0.
    pub line: usize,
    pub text: &'static str,
}

pub(super) fn scan(file: &'static str, text: &'static str) -> Vec<Item> {
    let mut items: Vec<Item> = Vec::new();
    let (mut offset, mut start) = (0, 0);
    let mut in_docstring = false;
    for (number, line) in text.split_inclusive('\n').enumerate() {
        if in_docstring || line.starts_with("\"\"\"") {
            in_docstring ^= line.matches("\"\"\"").count() % 2 == 1;
        } else if let Some(name) = declared_name(line) {
            if let Some(previous) = items.last_mut() {
                previous.text = &text[start..offset];
            }
            start = offset;
            items.push(Item { name, file, line: number, text: &text[start..] });
        }
        offset += line.len();
    }
    items
}

fn declared_name(line: &'static str) -> Option<&'static str> {
    let definition = line.strip_prefix("def ").or_else(|| line.strip_prefix("class "));
    let rest = definition.unwrap_or(line);
    let (name, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_')?);
    (!name.is_empty() && (definition.is_some() || after.starts_with(" = "))).then_some(name)
}

/// A method or a property of a class.
#[derive(Clone, Copy)]
pub(super) struct Method {
    pub name: &'static str,
    /// From its `def` on.
    text: &'static str,
    is_property: bool,
}

impl Item {
    pub fn is_class(&self) -> bool {
        self.text.starts_with("class ")
    }

    pub fn help(&self) -> Help {
        let signature = format!("{}{}", self.name, self.text.strip_prefix("def ").map(parameters).unwrap_or_default());
        Help::from_docstring(signature, docstring(self.text))
    }

    /// The names of a class's bases.
    pub fn bases(&self) -> impl Iterator<Item = &'static str> {
        let header = self.text.split(':').next().unwrap_or_default();
        header.split(['(', ',', ')']).skip(1).map(str::trim).filter(|base| !base.is_empty())
    }

    /// What a class's body defines with `def`, and the other names that it gives them, as in `clear = cla`.
    pub fn methods(&self) -> Vec<Method> {
        let (mut methods, mut offset, mut previous) = (Vec::<Method>::new(), 0, "");
        for line in self.text.split_inclusive('\n') {
            if let Some(name) = line.strip_prefix("    ").and_then(declared_name) {
                let is_property = previous.trim() == "@property";
                let original = |other: &str| methods.iter().copied().find(|method| method.name == other.trim());
                let method = match line.split_once(" = ") {
                    _ if original(name).is_some() => None,
                    _ if line.starts_with("    def ") => Some(Method { name, text: &self.text[offset..], is_property }),
                    assigned => assigned.and_then(|(_, other)| original(other)).map(|method| Method { name, ..method }),
                };
                methods.extend(method);
            }
            (offset, previous) = (offset + line.len(), line);
        }
        methods
    }
}

impl Method {
    pub fn help(&self) -> Help {
        let own = self.text.split("\n    def ").next().unwrap_or_default();
        let parameters = if self.is_property { String::new() } else { parameters(own) };
        Help::from_docstring(format!("{}{parameters}", self.name), docstring(own))
    }
}

/// The brackets of the `def` that `text` starts with, on one line.
fn parameters(text: &str) -> String {
    let header = text.split_once("):").map_or(text, |(header, _)| header);
    let list = header.split_once('(').map_or("", |(_, list)| list).split_whitespace().collect::<Vec<_>>().join(" ");
    format!("({})", list.trim_end_matches(','))
}

fn docstring(text: &str) -> &str {
    text.split("\"\"\"").nth(1).unwrap_or_default()
}
