//! A nest as text, a node to a line. `in2` is an input, `i1` a loop's position, `%3` a value and `$0` a register.
//!
//! Invariant: anything prints, valid or not, since the text is what explains a nest that fails to verify.

use std::fmt::{self, Display, Formatter};

use super::{Access, Cause, Counter, Nest, Node, Owner};

impl Display for Nest {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (formula, value, is_equal) in &self.assumptions {
            writeln!(f, "assume {formula} {} {value}", if *is_equal { "==" } else { "!=" })?;
        }
        for (argument, value) in &self.arguments {
            match argument {
                super::Argument::Formula(formula, ty) => writeln!(f, "{value}: {ty} = {formula}")?,
                other => writeln!(f, "{value} = {other:?}")?,
            }
        }
        self.declarations.write_stmts(f, &self.declarations.stmts, 0)?;
        match &self.parallel {
            _ if let Some(threads) = &self.threads => writeln!(f, "kernel {} {{", threads.name)?,
            Some(counter) => writeln!(f, "parallel {counter} {{")?,
            None => writeln!(f, "hot {{")?,
        }
        self.write_nodes(f, &self.body, 4)?;
        f.write_str("}")
    }
}

impl Nest {
    fn write_nodes(&self, f: &mut Formatter<'_>, nodes: &[Node], indent: usize) -> fmt::Result {
        for node in nodes {
            if let Node::Compute(piece) = node {
                self.declarations.write_stmts(f, piece, indent)?;
            } else if node.inner().is_empty() {
                writeln!(f, "{:indent$}{}", "", self.heading(node))?;
            } else {
                writeln!(f, "{:indent$}{} {{", "", self.heading(node))?;
                self.write_nodes(f, node.inner(), indent + 4)?;
                writeln!(f, "{:indent$}}}", "")?;
            }
        }
        Ok(())
    }

    /// A node, without those that it holds.
    pub(super) fn heading(&self, node: &Node) -> String {
        let name = |variable: usize| self.variables.get(variable).map_or("?", |variable| &variable.name);
        match node {
            Node::Compute(_) => "compute".into(),
            Node::If(condition, _) => format!("if {condition}"),
            Node::Block(label, _) => format!("block ^{}", label.0),
            Node::Break(label) => format!("break ^{}", label.0),
            Node::Loop(each) => each.counter.as_ref().map_or("loop".into(), |counter| format!("loop {counter}")),
            Node::Gap(_) => "gap".into(),
            Node::Allocate(new) => {
                let results = joined(&node.results());
                format!("{results} = allocate {} {} x {}", Owner::Scratch(new.key), new.dtype, new.size)
            }
            Node::Zero(zeroing) => format!("zero {} up to {}", Owner::Scratch(zeroing.key), zeroing.end),
            Node::Load(access, parts) => format!("{} = load {access}", joined(parts)),
            Node::Store(access, parts) => format!("store {access}, {}", joined(parts)),
            Node::Update(access, update) => {
                let how = update.reduction.map_or(String::new(), |reduction| format!(" by {reduction:?}"));
                format!("update {access} from {} to {}{how}", joined(&update.old), joined(&update.new))
            }
            Node::Draw(input, count, block) => format!("{} = draw {count} from in{input}", joined(block)),
            Node::Fail(fault, words) => match fault.cause {
                Cause::Error(kind) => format!("fail {}({})", kind.name(), joined(words)),
                Cause::Dependence => "give up".into(),
            },
            Node::Print(_, words) => format!("print({})", joined(words)),
            Node::Accumulate(into, parts) => {
                format!("accumulate {} by {:?}, {}", name(into.variable), into.reduction, joined(parts))
            }
            Node::Offer(offer, key, words) => {
                let rule = offer.rule.map_or("last".into(), |(op, _)| format!("if {} {} it", joined(key), op.symbol()));
                format!("offer {} {rule}: {}", name(offer.variable), joined(words))
            }
            Node::Checkpoint(pc) => format!("checkpoint {pc}"),
            Node::Append(list, _, words, is_full) => format!("{is_full} = append to in{list}: {}", joined(words)),
            Node::Exit => "exit".into(),
            Node::Atomic(access, op, operand, old) => format!("{old} = atomic {op:?} {access}, {operand}"),
            Node::Meet(meet) => {
                format!("{} = meet {:?}({})", joined(&meet.results), meet.meeting, joined(&meet.operands))
            }
            Node::Fence => "fence".into(),
            Node::Leave => "leave".into(),
            Node::Keep(what, _, words) => format!("keep {what:?}: {}", joined(words)),
        }
    }
}

impl Display for Counter {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "i{} = {} below {}", self.id.0, self.position, self.count)
    }
}

impl Display for Owner {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Owner::Input(input) => write!(f, "in{input}"),
            Owner::Shared(offset) => write!(f, "shared{offset}"),
            Owner::Scratch(key) => write!(f, "scratch{:04x}", key & 0xffff),
        }
    }
}

impl Display for Access {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let owners: Vec<String> = self.owners.iter().map(Owner::to_string).collect();
        let indices = self.indices.as_ref().map_or("?".into(), |indices| joined(indices));
        write!(f, "{} {}[{indices}] at {}[{}]", self.dtype, owners.join("|"), self.base, self.offset)
    }
}

fn joined(items: &[impl Display]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}
