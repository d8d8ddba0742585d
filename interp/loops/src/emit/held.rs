//! Holds an element in a register while an innermost loop keeps updating it, as in `c[i, j] += a[i, k] * b[k, j]`.
//!
//! The stores stay, and only the wait for each to be read back goes. Invariant: that store is the last write of every
//! iteration, and the load comes before the first, so it does not matter what else shares the element.

use frit_gpu::element::Num;
use frit_gpu::kernel::{Stmt, Val, Variable};

use super::Emitter;
use crate::map::Team;
use crate::nest::{Access, Loop, Node, holds};

pub struct Held<'b> {
    /// The numbers of the two accesses.
    load: u32,
    store: u32,
    registers: Vec<Variable<'b>>,
}

impl<'n, 'b> Emitter<'n, 'b> {
    /// Comes before a loop that will run `limit` times.
    pub(super) fn hold_for(&mut self, each: &'n Loop, limit: Val<'b>) {
        let is_alone = self.nest.parallel.is_none() && self.team() == Team::Thread && self.lanes.is_none();
        let Some((load, store)) = updated_element(each).filter(|_| is_alone) else { return };
        let registers: Vec<_> =
            (0..load.dtype.parts()).map(|_| self.b.variable(self.b.int(load.dtype.register(), 0))).collect();
        { self.b }.when(limit.gt(0), || {
            registers.iter().zip(self.load(load).parts()).for_each(|(register, part)| register.set(part));
        });
        self.held = Some(Held { load: load.id, store: store.id, registers });
    }

    pub(super) fn held_element(&self, access: &Access) -> Option<Num<'b>> {
        let held = self.held.as_ref().filter(|held| held.load == access.id)?;
        Some(Num::from_parts(access.dtype, |part| held.registers[part].get()))
    }

    pub(super) fn note_stored(&mut self, access: &Access, value: Num<'b>) {
        if let Some(held) = self.held.take_if(|held| held.store == access.id) {
            held.registers.iter().zip(value.parts()).for_each(|(register, part)| register.set(part));
        }
    }
}

fn updated_element(each: &Loop) -> Option<(&Access, &Access)> {
    let is_plain = |node: &Node| {
        matches!(node, Node::Compute(_) | Node::Load(..) | Node::Checkpoint(_) | Node::Keep(..)) || each.is_test(node)
    };
    let last = each.body.iter().rposition(|node| !is_plain(node))?;
    let (Node::Store(store, _) | Node::Update(store, _)) = &each.body[last] else { return None };
    let is_same = |own: &Access| (own.base, own.offset, own.dtype) == (store.base, store.offset, store.dtype);
    let first = each.body.iter().position(|node| !is_plain(node))?;
    let load = each.body[..=first].iter().find_map(|node| match node {
        Node::Load(own, _) | Node::Update(own, _) if is_same(own) => Some(&**own),
        _ => None,
    })?;
    let defines_place = |node: &Node| match node {
        Node::Compute(piece) => piece.iter().any(|stmt| match stmt {
            Stmt::Let(value, _) => [store.base, store.offset].contains(value),
            Stmt::Call(call) => call.results.contains(&store.offset),
            _ => false,
        }),
        _ => node.results().iter().any(|value| [store.base, store.offset].contains(value)),
    };
    let moves = each.counter.as_ref()?.position == store.offset || holds(&each.body, &defines_place);
    // A narrow number's register may hold more bits than its element does.
    let is_whole = store.dtype.size() >= 4;
    (is_whole && !moves && !holds(&each.body, &|node| matches!(node, Node::Loop(_)))).then_some((load, store))
}
