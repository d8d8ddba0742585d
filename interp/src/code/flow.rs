//! What each instruction reads, writes and may run next.
//! Invariant: analyses of code are built on these, so that a new instruction is described in one place.

use smallvec::{SmallVec, smallvec};

use super::{Instr, Item, Operand, Pc, Place};

impl Instr {
    /// Its operands, in the order in which they are read.
    pub fn operands(&self) -> SmallVec<[Operand; 4]> {
        let value_of = |item: &Item| item.value;
        let kept = |register: &u32| Operand::Read(Place::Temp(*register));
        match self {
            Instr::Move { value, .. }
            | Instr::Unary { value, .. }
            | Instr::Not { value, .. }
            | Instr::Unpack { value, .. }
            | Instr::GetAttr { object: value, .. }
            | Instr::GetMethod { object: value, .. }
            | Instr::DeleteAttr { object: value, .. }
            | Instr::Return(value)
            | Instr::Yield { value, .. }
            | Instr::Raise(value)
            | Instr::EnterContext { manager: value, .. }
            | Instr::Branch { test: value, .. }
            | Instr::Iterate { iterable: value, .. } => smallvec![*value],
            Instr::Binary { left, right, .. }
            | Instr::InPlace { left, right, .. }
            | Instr::Compare { left, right, .. }
            | Instr::DeleteItem { container: left, index: right }
            | Instr::RaiseFrom { exception: left, cause: right }
            | Instr::SetAttr { value: left, object: right, .. } => smallvec![*left, *right],
            Instr::Tuple { items, .. } | Instr::List { items, .. } | Instr::Set { items, .. } => {
                items.iter().map(value_of).collect()
            }
            Instr::Dict { items, .. } => {
                items.iter().flat_map(|&(key, value)| key.into_iter().chain([value])).collect()
            }
            Instr::Slice { parts, .. } => SmallVec::from_slice(parts),
            Instr::Concat { parts, .. } | Instr::Function { defaults: parts, .. } => SmallVec::from_slice(parts),
            Instr::Append { list, value } => smallvec![kept(list), *value],
            Instr::Insert { dict, key, value } => smallvec![kept(dict), *key, *value],
            Instr::Format { value, spec, .. } => [*value].into_iter().chain(*spec).collect(),
            Instr::GetItem { container, index, .. } => {
                [container].into_iter().chain(index.operands()).copied().collect()
            }
            Instr::SetItem { value, container, index } => {
                [value, container].into_iter().chain(index.operands()).copied().collect()
            }
            Instr::Call { call, .. } => ([call.callee].into_iter().chain(call.positional.iter().map(value_of)))
                .chain(call.keywords.iter().map(|&(_, value)| value))
                .collect(),
            Instr::FailAssertion(message) => message.iter().copied().collect(),
            Instr::Next { iterator: held, .. } | Instr::Exception { caught: held, .. } | Instr::Rethrow(held) => {
                smallvec![kept(held)]
            }
            Instr::YieldFrom { iterator, .. } => smallvec![Operand::Take(*iterator)],
            Instr::Matches { caught, classes, .. } => smallvec![kept(caught), *classes],
            Instr::ExitContext { exit, reason } => smallvec![Operand::Take(*exit), kept(reason)],
            Instr::Clear(_)
            | Instr::Delete(_)
            | Instr::RaiseAgain
            | Instr::Guard
            | Instr::Settle
            | Instr::Jump(_)
            | Instr::Enter(_)
            | Instr::Repeat { .. }
            | Instr::Import { .. }
            | Instr::ImportAll(_)
            | Instr::Command { .. } => SmallVec::new(),
        }
    }

    /// The places whose values it needs: its operands, what it deletes, and the cells that a closure captures.
    /// What a callee, a command or `import *` does to globals and cells is in neither this nor `writes`.
    pub fn reads(&self) -> SmallVec<[Place; 4]> {
        let mut places: SmallVec<_> = self.operands().into_iter().filter_map(Operand::place).collect();
        match self {
            Instr::Delete(place) => places.push(*place),
            Instr::Function { code, .. } => {
                places.extend(code.captures.iter().map(|capture| Place::Cell(capture.outer)))
            }
            _ => {}
        }
        places
    }

    /// The places that it gives a value to, or that `Clear` and `Delete` empty. `Next` writes only if it does not jump.
    pub fn writes(&self) -> SmallVec<[Place; 2]> {
        match self {
            Instr::Move { dst, .. }
            | Instr::Clear(dst)
            | Instr::Delete(dst)
            | Instr::Unary { dst, .. }
            | Instr::Not { dst, .. }
            | Instr::Binary { dst, .. }
            | Instr::InPlace { dst, .. }
            | Instr::Compare { dst, .. }
            | Instr::Tuple { dst, .. }
            | Instr::List { dst, .. }
            | Instr::Set { dst, .. }
            | Instr::YieldFrom { dst, .. }
            | Instr::Matches { dst, .. }
            | Instr::Exception { dst, .. }
            | Instr::Dict { dst, .. }
            | Instr::Slice { dst, .. }
            | Instr::Format { dst, .. }
            | Instr::Concat { dst, .. }
            | Instr::GetItem { dst, .. }
            | Instr::GetAttr { dst, .. }
            | Instr::Function { dst, .. }
            | Instr::Call { dst, .. }
            | Instr::Next { dst, .. }
            | Instr::Import { dst, .. }
            | Instr::Command { dst, .. } => smallvec![*dst],
            Instr::GetMethod { dst, .. } | Instr::Iterate { dst, .. } => smallvec![Place::Temp(*dst)],
            Instr::EnterContext { dst, exit, .. } => smallvec![*dst, Place::Temp(*exit)],
            Instr::Unpack { dsts, .. } => SmallVec::from_slice(dsts),
            Instr::Yield { dst, .. } => dst.iter().copied().collect(),
            Instr::Append { .. }
            | Instr::Insert { .. }
            | Instr::SetItem { .. }
            | Instr::DeleteItem { .. }
            | Instr::SetAttr { .. }
            | Instr::DeleteAttr { .. }
            | Instr::Return(_)
            | Instr::Raise(_)
            | Instr::RaiseFrom { .. }
            | Instr::RaiseAgain
            | Instr::Guard
            | Instr::Settle
            | Instr::Rethrow(_)
            | Instr::ExitContext { .. }
            | Instr::FailAssertion(_)
            | Instr::Jump(_)
            | Instr::Branch { .. }
            | Instr::Enter(_)
            | Instr::Repeat { .. }
            | Instr::ImportAll(_) => SmallVec::new(),
        }
    }

    /// What may run after it, if it is at `pc`: first the next instruction, then a jump's target. Handlers are apart.
    pub fn successors(&self, pc: Pc) -> SmallVec<[Pc; 2]> {
        match *self {
            Instr::Return(_)
            | Instr::Raise(_)
            | Instr::RaiseFrom { .. }
            | Instr::RaiseAgain
            | Instr::FailAssertion(_) => SmallVec::new(),
            Instr::Jump(target) | Instr::Repeat { head: target, .. } => smallvec![target],
            Instr::Branch { target, .. } | Instr::Next { exhausted: target, .. } => smallvec![pc + 1, target],
            _ => smallvec![pc + 1],
        }
    }
}
