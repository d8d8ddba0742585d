//! Checks that a nest keeps its rules, so that a mistake is named by the pass that made it. The types within a piece of
//! arithmetic are left to the kernel's verifier.

use frit_gpu::DType;
use frit_gpu::kernel::{Stmt, Ty, Value};
use rustc_hash::FxHashSet;

use super::{Access, Label, Nest, Node};

type Checked = Result<(), String>;

macro_rules! require {
    ($holds:expr, $($rule:tt)*) => {
        if !$holds {
            return Err(format!($($rule)*));
        }
    };
}

impl Nest {
    /// Fails with the first node that breaks a rule, and the rule.
    pub fn verify(&self) -> Checked {
        let mut verifier = Verifier::new(self);
        let given = self.arguments.iter().map(|(_, value)| *value);
        given
            .chain(self.parallel.iter().map(|counter| counter.position))
            .try_for_each(|value| verifier.define(value))?;
        verifier.piece(&self.declarations.stmts)?;
        verifier.scoped(|verifier| verifier.nodes(&self.body))
    }
}

struct Verifier<'n> {
    nest: &'n Nest,
    is_visible: Vec<bool>,
    /// The visible values, oldest first.
    defined: Vec<Value>,
    enclosing: Vec<Label>,
    accesses: FxHashSet<u32>,
    has_checkpoint: bool,
}

impl<'n> Verifier<'n> {
    fn new(nest: &'n Nest) -> Verifier<'n> {
        let (defined, enclosing, accesses) = Default::default();
        let is_visible = vec![false; nest.declarations.values.len()];
        Verifier { nest, is_visible, defined, enclosing, accesses, has_checkpoint: false }
    }

    fn define(&mut self, value: Value) -> Checked {
        let slot = self.is_visible.get_mut(value.0 as usize).ok_or_else(|| format!("{value} is not declared"))?;
        require!(!std::mem::replace(slot, true), "{value} is defined twice");
        self.defined.push(value);
        Ok(())
    }

    fn read(&self, value: Value) -> Checked {
        require!(self.is_visible.get(value.0 as usize) == Some(&true), "{value} is not visible");
        Ok(())
    }

    fn scoped(&mut self, check: impl FnOnce(&mut Self) -> Checked) -> Checked {
        let outer = self.defined.len();
        stacker::maybe_grow(1 << 16, 1 << 20, || check(self))?;
        self.defined.drain(outer..).for_each(|value| self.is_visible[value.0 as usize] = false);
        Ok(())
    }

    fn piece(&mut self, piece: &[Stmt]) -> Checked {
        for stmt in piece {
            let mut operands = Vec::new();
            stmt.for_each_operand(|operand| operands.push(operand));
            operands.into_iter().try_for_each(|operand| self.read(operand))?;
            match stmt {
                Stmt::Let(value, _) => self.define(*value)?,
                Stmt::Call(call) => call.results.iter().try_for_each(|&value| self.define(value))?,
                Stmt::If(_, then, otherwise) => {
                    [then, otherwise].into_iter().try_for_each(|inner| self.scoped(|this| this.piece(inner)))?
                }
                Stmt::Block(_, inner) | Stmt::Loop(_, inner) => self.scoped(|this| this.piece(inner))?,
                Stmt::Store(..) => return Err("a piece of arithmetic writes to memory".into()),
                _ => {}
            }
        }
        Ok(())
    }

    fn nodes(&mut self, nodes: &[Node]) -> Checked {
        for (position, node) in nodes.iter().enumerate() {
            let nest = self.nest;
            let blame = |rule| format!("`{}`: {rule}", nest.heading(node));
            self.heading(node, position + 1 == nodes.len()).map_err(blame)?;
            self.scoped(|this| this.contents(node))?;
            node.results().into_iter().try_for_each(|value| self.define(value)).map_err(blame)?;
        }
        Ok(())
    }

    fn heading(&mut self, node: &Node, is_last: bool) -> Checked {
        node.operands().into_iter().try_for_each(|operand| self.read(operand))?;
        let is_parallel = self.nest.parallel.is_some();
        match node {
            Node::Compute(piece) => self.piece(piece)?,
            Node::If(condition, _) => require!(self.nest.type_of(*condition) == Ty::Bool, "a condition is a boolean"),
            Node::Break(label) => require!(self.enclosing.contains(label), "no such block encloses it"),
            Node::Gap(_) => return Err("a gap is left".into()),
            Node::Load(access, parts) | Node::Store(access, parts) => self.access(access, parts)?,
            Node::Update(access, update) => self.access(access, &update.old)?,
            Node::Atomic(access, _, operand, _) => self.access(access, &[*operand])?,
            Node::Accumulate(into, parts) => self.number(into.ty.dtype, parts)?,
            Node::Offer(offer, key, _) => offer.rule.iter().try_for_each(|(_, ty)| self.number(ty.dtype, key))?,
            Node::Checkpoint(_) => self.has_checkpoint = true,
            Node::Exit => require!(self.has_checkpoint, "no checkpoint comes before it"),
            _ => {}
        }
        match node {
            Node::Fail(..) | Node::Print(..) | Node::Accumulate(..) | Node::Offer(..) | Node::Zero(_) => {
                require!(is_parallel, "only a parallel loop may hold it")
            }
            Node::Checkpoint(_) | Node::Exit | Node::Keep(..) | Node::Append(..) => {
                require!(!is_parallel, "only a hot loop may hold it")
            }
            Node::Atomic(..) | Node::Meet(_) | Node::Fence | Node::Leave => {
                require!(self.nest.threads.is_some(), "only a kernel by hand may hold it")
            }
            _ => {}
        }
        require!(
            is_last || !matches!(node, Node::Break(_) | Node::Fail(..) | Node::Exit | Node::Leave),
            "it must end its list"
        );
        Ok(())
    }

    fn contents(&mut self, node: &Node) -> Checked {
        match node {
            Node::Block(label, inner) => {
                self.enclosing.push(*label);
                self.nodes(inner)?;
                self.enclosing.pop();
            }
            Node::Loop(each) => {
                each.counter.iter().try_for_each(|counter| self.define(counter.position))?;
                self.nodes(&each.body)?;
            }
            Node::Update(access, update) => {
                update.old.iter().try_for_each(|&value| self.define(value))?;
                self.nodes(&update.body)?;
                update.new.iter().try_for_each(|&value| self.read(value))?;
                self.number(access.dtype, &update.new)?;
            }
            _ => self.nodes(node.inner())?,
        }
        Ok(())
    }

    fn access(&mut self, access: &Access, parts: &[Value]) -> Checked {
        require!(self.accesses.insert(access.id), "another access has its number");
        require!(self.nest.type_of(access.base) == Ty::U64, "an address is a u64");
        require!(self.nest.type_of(access.offset) == self.nest.offsets, "its offset has the wrong type");
        let is_shared = self.nest.parallel.is_some() && access.owners.len() > 1;
        require!(access.indices.is_none() || !is_shared, "in a parallel loop, indices need one owner");
        self.number(access.dtype, parts)
    }

    fn number(&self, dtype: DType, parts: &[Value]) -> Checked {
        let are_right = parts.iter().all(|&part| self.nest.type_of(part) == dtype.register());
        require!(are_right && parts.len() == dtype.parts(), "its registers do not hold a {dtype}");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use frit_gpu::kernel::{Builder, Val};

    use super::super::{Argument, Owner, Writer};
    use super::*;

    /// A hot loop's nest, in which `write` has a condition and an address from outside.
    fn nest(write: impl for<'b> FnOnce(&mut Writer<'b>, Val<'b>, Val<'b>)) -> Nest {
        let b = Builder::default();
        let (mut writer, flag, address) = (Writer::new(&b), b.opaque(Ty::Bool), b.opaque(Ty::U64));
        write(&mut writer, flag, address);
        Nest {
            parallel: None,
            threads: None,
            body: writer.finish(),
            declarations: b.declarations(),
            arguments: vec![(Argument::Word(0, 0), flag.id()), (Argument::Address(1), address.id())],
            variables: Vec::new(),
            assumptions: Vec::new(),
            prologue: None,
            interpreted: Vec::new(),
            offsets: Ty::I64,
            fast_math: false,
        }
    }

    fn store<'b>(address: Val<'b>, value: Val<'b>) -> Node {
        let access = Access {
            id: 0,
            dtype: DType::Int64,
            base: address.id(),
            offset: address.builder().int(Ty::I64, 0).id(),
            owners: [Owner::Input(1)].into(),
            indices: None,
            conditions: Vec::new(),
            span: Default::default(),
        };
        Node::Store(Box::new(access), [value.id()][..].into())
    }

    #[test]
    fn a_sound_nest_passes_and_prints() {
        let nest = nest(|writer, flag, address| writer.push(store(address, flag.to(Ty::I64))));
        assert_eq!(nest.verify(), Ok(()));
        assert!(nest.to_string().contains("\n    store int64 in1[?] at %1["), "{nest}");
    }

    #[test]
    fn each_broken_rule_is_named() {
        let out_of_sight = nest(|writer, flag, address| {
            let (mark, value) = (writer.mark(), flag.to(Ty::I64));
            let inner = writer.cut(mark);
            writer.push(Node::If(flag.id(), inner));
            writer.push(store(address, value));
        });
        for (nest, rule) in [
            (out_of_sight, "is not visible"),
            (nest(|writer, flag, address| writer.push(store(address, flag))), "do not hold a int64"),
            (nest(|writer, _, _| writer.push(Node::Break(Label(7)))), "no such block"),
            (nest(|writer, _, _| writer.push(Node::Exit)), "no checkpoint"),
            (nest(|writer, _, address| writer.push(Node::If(address.id(), Vec::new()))), "is a boolean"),
        ] {
            assert!(nest.verify().is_err_and(|problem| problem.contains(rule)), "{rule}:\n{nest}");
        }
    }
}
