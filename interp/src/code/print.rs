//! Prints code as text, one instruction to a line.
//!
//! A variable has its name, and a temporary is `%3`, or `%3!` at its last use. `>` marks where a statement begins.

use std::fmt;

use super::{Code, Comparison, Handler, Imported, Instr, Item, Operand, Place, Subscript};

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parameters = joined(self.parameters.list.iter().map(|parameter| parameter.name.to_string()));
        writeln!(f, "code {}({parameters})", self.name)?;
        for (pc, instr) in (0..).zip(&self.instrs) {
            let mark = if self.begins_statement(pc) { '>' } else { ' ' };
            let indent = 2 * self.loops_around(pc).count();
            writeln!(f, "{pc:4} {mark} {:indent$}{}", "", self.instr_text(instr))?;
        }
        for Handler { range, target, caught } in &self.handlers {
            writeln!(f, "an error in {range:?} goes to {target} in %{caught}")?;
        }
        self.instrs.iter().try_for_each(|instr| match instr {
            Instr::Function { code, .. } => write!(f, "\n{code}"),
            _ => Ok(()),
        })
    }
}

impl Code {
    pub fn instr_text(&self, instr: &Instr) -> String {
        let action = self.action_text(instr);
        match &instr.writes()[..] {
            places if places.is_empty() || matches!(instr, Instr::Clear(_) | Instr::Delete(_)) => action,
            places => format!("{} = {action}", joined(places.iter().map(|&place| self.place_text(place)))),
        }
    }

    fn action_text(&self, instr: &Instr) -> String {
        let text = |operand: &Operand| self.operand_text(*operand);
        let all = || joined(instr.operands().iter().map(text));
        let item = |item: &Item| format!("{}{}", if item.is_starred { "*" } else { "" }, text(&item.value));
        let indexed = |container, index: &Subscript| {
            format!("{}[{}]", text(container), joined(index.operands().iter().map(text)))
        };
        match instr {
            Instr::Move { value, .. } => text(value),
            Instr::Clear(place) => format!("clear {}", self.place_text(*place)),
            Instr::Delete(place) => format!("del {}", self.place_text(*place)),
            Instr::Unary { op, value, .. } => format!("{}{}", op.symbol(), text(value)),
            Instr::Not { value, .. } => format!("not {}", text(value)),
            Instr::Binary { op, left, right, .. } => format!("{} {} {}", text(left), op.symbol(), text(right)),
            Instr::InPlace { op, left, right, .. } => format!("{} {}= {}", text(left), op.symbol(), text(right)),
            Instr::Compare { op, left, right, .. } => format!("{} {} {}", text(left), symbol(*op), text(right)),
            Instr::Tuple { items, .. } => format!("tuple({})", joined(items.iter().map(item))),
            Instr::List { items, .. } => format!("[{}]", joined(items.iter().map(item))),
            Instr::Set { items, .. } => format!("set({})", joined(items.iter().map(item))),
            Instr::Dict { items, .. } => {
                let key = |key: &Option<Operand>| key.as_ref().map_or("**".to_owned(), |key| text(key) + ": ");
                format!("{{{}}}", joined(items.iter().map(|(name, value)| key(name) + &text(value))))
            }
            Instr::Slice { .. } => format!("slice({})", all()),
            Instr::Append { .. } => format!("append {}", all()),
            Instr::Insert { .. } => format!("insert {}", all()),
            Instr::Unpack { star: Some(star), value, .. } => format!("unpack {} with a star at {star}", text(value)),
            Instr::Unpack { value, .. } => format!("unpack {}", text(value)),
            Instr::Format { conversion: Some(how), .. } => format!("format!{how} {}", all()),
            Instr::Format { .. } => format!("format {}", all()),
            Instr::Concat { .. } => format!("concat {}", all()),
            Instr::GetItem { container, index, .. } => indexed(container, index),
            Instr::SetItem { value, container, index } => format!("{} = {}", indexed(container, index), text(value)),
            Instr::DeleteItem { container, index } => format!("del {}[{}]", text(container), text(index)),
            Instr::GetAttr { object, name, .. } => format!("{}.{}", text(object), name.text),
            Instr::GetMethod { object, name, .. } => format!("method {}.{}", text(object), name.text),
            Instr::SetAttr { value, object, name } => format!("{}.{} = {}", text(object), name.text, text(value)),
            Instr::DeleteAttr { object, name } => format!("del {}.{name}", text(object)),
            Instr::Function { code, .. } => format!("function {}({})", code.name, all()),
            Instr::Call { call, .. } => {
                let keywords = call.keywords.iter().map(|(name, value)| match name {
                    Some(name) => format!("{name}={}", text(value)),
                    None => format!("**{}", text(value)),
                });
                format!("{}({})", text(&call.callee), joined(call.positional.iter().map(item).chain(keywords)))
            }
            Instr::Return(_) => format!("return {}", all()),
            Instr::Yield { .. } => format!("yield {}", all()),
            Instr::YieldFrom { .. } => format!("yield from {}", all()),
            Instr::Raise(_) | Instr::RaiseFrom { .. } | Instr::RaiseAgain => format!("raise {}", all()),
            Instr::Guard => "guard".into(),
            Instr::Settle => "settle".into(),
            Instr::Matches { .. } => format!("matches {}", all()),
            Instr::Exception { .. } => format!("exception of {}", all()),
            Instr::Rethrow(_) => format!("rethrow {}", all()),
            Instr::EnterContext { .. } => format!("enter {}", all()),
            Instr::ExitContext { .. } => format!("exit {}", all()),
            Instr::FailAssertion(_) => format!("raise AssertionError({})", all()),
            Instr::Jump(target) => format!("jump {target}"),
            Instr::Branch { test, when, target } => {
                format!("jump {target} {} {}", if *when { "if" } else { "unless" }, text(test))
            }
            Instr::Iterate { .. } => format!("iterate {}", all()),
            Instr::Enter(id) => format!("enter loop {id}"),
            Instr::Next { exhausted, .. } => format!("next {} else {exhausted}", all()),
            Instr::Repeat { head, .. } => format!("repeat {head}"),
            Instr::Import { module, what, .. } => match &**what {
                Imported::Root => format!("import the root of {module}"),
                Imported::Module => format!("import {module}"),
                Imported::Member(name) => format!("from {module} import {name}"),
            },
            Instr::ImportAll(module) => format!("from {module} import *"),
            Instr::Command { command, .. } => format!("command {} {}", command.name, command.argument),
        }
    }

    fn operand_text(&self, operand: Operand) -> String {
        match operand {
            Operand::Read(place) => self.place_text(place),
            Operand::Take(register) => format!("%{register}!"),
            Operand::Const(number) => constant_text(&self.constants[number as usize]),
        }
    }

    fn place_text(&self, place: Place) -> String {
        self.name_of(place).map_or_else(|| format!("%{}", place.number()), |name| name.to_string())
    }
}

fn constant_text(value: &crate::Value) -> String {
    if value.is_none() { "None".to_owned() } else { format!("{value:?}") }
}

fn symbol(op: Comparison) -> &'static str {
    match op {
        Comparison::Rich(op) => op.symbol(),
        Comparison::Is => "is",
        Comparison::IsNot => "is not",
        Comparison::In => "in",
        Comparison::NotIn => "not in",
    }
}

fn joined(parts: impl Iterator<Item = String>) -> String {
    parts.collect::<Vec<_>>().join(", ")
}
