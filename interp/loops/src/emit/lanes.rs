//! Runs several iterations of a loop at once on the CPU, as the lanes of vectors, and the few that are left one by one.
//!
//! The body is replayed with a wide position. An offset that moves evenly with it is followed as its first lane and its
//! step, so that neighbouring elements move as one run. Invariant: the iterations are independent, and take one path.

use frit_gpu::element::{Elements, Num};
use frit_gpu::kernel::{Binary, Expr, Stmt, Ty, Type, Unary, Val, Value};
use rustc_hash::FxHashMap;

use super::Emitter;
use crate::map::assigned;
use crate::nest::{Loop, Role};

pub struct Lanes<'b> {
    count: u8,
    /// The first lane and the step of each 64-bit integer that has them.
    even: FxHashMap<Value, (Val<'b>, Val<'b>)>,
    /// The loop's position, in its first lane.
    first: Val<'b>,
}

/// Emits the iteration at a position. With lanes open, that is the first of them.
pub type Body<'t, 'n, 'b> = dyn FnMut(&mut Emitter<'n, 'b>, Val<'b>) + 't;

impl<'n, 'b> Emitter<'n, 'b> {
    pub(super) fn lanes_for(&self, each: &Loop) -> Option<u8> {
        self.plan.schedule.lanes.get(&each.id).copied().filter(|_| self.lanes.is_none())
    }

    /// Goes through the positions from `start` and below `end`.
    pub(super) fn in_lanes(&mut self, each: &'n Loop, start: Val<'b>, end: Val<'b>, body: &mut Body<'_, 'n, 'b>) {
        let (b, Some(count)) = (self.b, self.lanes_for(each)) else {
            return { self.b }.range(start, end, 1, |position| body(self, position));
        };
        let middle = start + ((end.max(start) - start) & -i64::from(count));
        b.when(middle.gt(start), || {
            let (vars, reducer) = (
                assigned(&each.body),
                if let Role::Terms(reducer, own) = &each.role { Some((reducer, own)) } else { None },
            );
            let widen = |&var: &frit_gpu::kernel::Var| {
                let ty = self.nest.declarations.vars[var.0 as usize].ty;
                self.replay.rebind(var, b.unset_variable(Type { ty, lanes: count }))
            };
            let narrow: Vec<_> = vars.iter().map(widen).collect();
            for (reducer, own) in reducer.iter() {
                own.iter()
                    .zip(reducer.identity(b, Ty::I64))
                    .for_each(|(&var, none)| self.replay.variable(var).set(none));
            }
            b.range(start, middle, count, |first| {
                self.lanes = Some(Lanes { count, even: FxHashMap::default(), first });
                body(self, first);
                self.lanes = None;
            });
            let wide = reducer.map(|(_, own)| Vec::from_iter(own.iter().map(|&var| self.replay.variable(var).get())));
            vars.iter().zip(narrow).for_each(|(&var, variable)| _ = self.replay.rebind(var, variable));
            if let (Some((reducer, own)), Some(wide)) = (reducer, wide) {
                let totals: Vec<_> = own.iter().map(|&var| self.replay.variable(var)).collect();
                let so_far: Vec<_> = totals.iter().map(|total| total.get()).collect();
                let merged = reducer.merge(&so_far, &reducer.merge_lanes(&wide, 0, count));
                totals.iter().zip(merged).for_each(|(total, merged)| total.set(merged));
            }
        });
        b.range(middle, end, 1, |position| body(self, position));
    }

    /// Gives a loop's position its meaning, which is wide if that loop has lanes open.
    pub(super) fn define_position(&mut self, position: Value, mut meaning: Val<'b>) {
        if let Some(lanes) = self.lanes.as_mut().filter(|lanes| lanes.first.id() == meaning.id()) {
            let first = meaning.to(Ty::I64);
            lanes.even.insert(position, (first, first.lit(1)));
            meaning = self.b.pack(&(0..lanes.count).map(|lane| first + lane).collect::<Vec<_>>());
        }
        self.replay.define(position, meaning);
    }

    /// Comes after a piece of arithmetic.
    pub(super) fn follow_lanes(&mut self, piece: &[Stmt]) {
        let Some(lanes) = &mut self.lanes else { return };
        for stmt in piece {
            let Stmt::Let(value, expr) = stmt else { continue };
            let (replay, zero) = (&self.replay, self.b.int(Ty::I64, 0));
            let is_word = |value: Value| matches!(replay.value(value).ty(), Ty::I64 | Ty::U64);
            let even = |value: Value| match replay.value(value) {
                _ if !is_word(value) => None,
                same if same.lanes() == 1 => Some((same.to(Ty::I64), zero)),
                _ => lanes.even.get(&value).copied(),
            };
            let followed = match *expr {
                _ if replay.value(*value).lanes() == 1 || !is_word(*value) => None,
                Expr::Bitcast(a) => even(a),
                Expr::Unary(Unary::Neg, a) => even(a).map(|(first, step)| (-first, -step)),
                Expr::Binary(op, a, b) => even(a).zip(even(b)).and_then(|(a, b)| match op {
                    Binary::Add | Binary::Sub => Some((a.0.binary(op, b.0), a.1.binary(op, b.1))),
                    Binary::Mul if a.1.id() == zero.id() || b.1.id() == zero.id() => {
                        Some((a.0 * b.0, a.0 * b.1 + a.1 * b.0))
                    }
                    _ => None,
                }),
                _ => None,
            };
            lanes.even.extend(followed.map(|followed| (*value, followed)));
        }
    }

    /// The offset of each lane, or of the first if they are a run. Also says whether that run goes backwards.
    fn offsets(&self, offset: Value, count: u8) -> (Val<'b>, bool) {
        match self.lanes.as_ref().and_then(|lanes| lanes.even.get(&offset)) {
            Some(&(first, step)) => match step.constant().map(|known| known.as_int()) {
                Some(1) => (first, false),
                Some(-1) => (first - (count - 1), true),
                _ => (self.b.pack(&(0..count).map(|lane| first + step * lane).collect::<Vec<_>>()), false),
            },
            None => (self.value(offset).widen(count), false),
        }
    }

    pub(super) fn load_lanes(&self, memory: Elements<'b>, offset: Value) -> Num<'b> {
        let count = self.value(offset).lanes();
        match self.offsets(offset, count) {
            (first, is_backwards) if first.lanes() < count => reversed_if(is_backwards, memory.load_run(first, count)),
            (each, _) => memory.load(each),
        }
    }

    pub(super) fn store_lanes(&self, memory: Elements<'b>, offset: Value, value: Num<'b>) {
        let count = self.value(offset).lanes().max(value.parts().map(Val::lanes).max().unwrap_or(1));
        let (offsets, is_backwards) = self.offsets(offset, count);
        memory.store(offsets, reversed_if(is_backwards, value.map(|part| part.widen(count))));
    }
}

fn reversed_if(is_wanted: bool, value: Num<'_>) -> Num<'_> {
    match is_wanted {
        true => value
            .map(|part| part.builder().pack(&(0..part.lanes()).rev().map(|lane| part.lane(lane)).collect::<Vec<_>>())),
        false => value,
    }
}
