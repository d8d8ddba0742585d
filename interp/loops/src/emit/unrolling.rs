//! The counted loops of a kernel by hand. Their author expects what a C compiler does, and the assembler does little of it
//! once a loop holds a check or a poll.
//!
//! A short loop is unrolled whole. A long innermost one runs in strips, with a poll between them; and a strip in groups of
//! iterations, whose reads all start first. Invariant: a read moves only if nothing writes its array, and no check or branch
//! comes before it in its iteration.

use frit_gpu::kernel::{Expr, Sharing, Stmt, Ty, Val, Value};
use rustc_hash::FxHashSet;

use super::Emitter;
use super::polling::{FIRST_POLL_BY_HAND, most_work};
use crate::nest::{Loop, Node};
use crate::program::ITERATIONS_PER_POLL;

/// The most statements in a loop that has been unrolled whole, and in one iteration of a group.
const MOST_UNROLLED: u64 = 2048;
const MOST_GROUPED: u64 = 96;

/// With this many reads in flight for each thread, an H100 reaches its bandwidth.
const GROUP: i32 = 4;

impl<'n, 'b> Emitter<'n, 'b> {
    /// Writes a loop of `limit` iterations and says so, unless it is best left as it is.
    pub(super) fn unroll(&mut self, each: &'n Loop, limit: Val<'b>) -> bool {
        let (Some(counter), Some(test)) = (&each.counter, each.body.iter().position(|node| each.is_test(node))) else {
            return false;
        };
        let (b, limit) = (self.b, limit.to(self.nest.type_of(counter.position)));
        // The test's own branch hands the loop's variables to the code after it.
        let finish = |this: &mut Self| {
            this.replay.define(counter.position, limit);
            this.nodes(&each.body[..test]);
            this.nodes(each.body[test].inner());
        };
        let count = limit.constant().map(|count| count.bits).filter(|_| self.target.has_warps());
        if let Some(count) = count.filter(|count| count.saturating_mul(size(&each.body)) <= MOST_UNROLLED) {
            (0..count).for_each(|position| self.iteration_at(each, limit.lit(position)));
            self.end_iteration(each);
            finish(self);
            return true;
        }
        if most_work(each) <= ITERATIONS_PER_POLL.into() || !each.inner_loops().is_empty() {
            return false;
        }
        let position = b.variable(limit.lit(0));
        let is_grouped = self.target.has_warps() && size(&each.body) <= MOST_GROUPED && self.reads_first(each, None);
        b.repeat(|_| {
            // Not from the fuel, which may differ in a warp: its threads must run the same copy of a meeting.
            let most = position.get().eq(0).select(limit.lit(FIRST_POLL_BY_HAND), ITERATIONS_PER_POLL);
            let length = (limit - position.get()).min(most);
            let end = position.get() + length;
            for together in [GROUP, 1].into_iter().filter(|&together| together == 1 || is_grouped) {
                b.repeat(|done| {
                    let first = position.get();
                    b.leave_if(first.ge(end - (together - 1)), done);
                    (0..together).filter(|_| together > 1).for_each(|k| _ = self.reads_first(each, Some(first + k)));
                    (0..together).for_each(|k| self.iteration_at(each, first + k));
                    position.set(first + together);
                });
            }
            self.charge(length.to(Ty::U64));
            b.when(end.ge(limit), || finish(self));
            self.poll();
        });
        true
    }

    /// Whether an iteration starts with reads that may move. With its position, it makes them, and the builder then has
    /// their values at hand for the iteration itself.
    fn reads_first(&mut self, each: &'n Loop, position: Option<Val<'b>>) -> bool {
        each.counter.iter().zip(position).for_each(|(counter, at)| self.replay.define(counter.position, at));
        let (mut late, mut has_read) = (FxHashSet::<Value>::default(), false);
        let mut nodes = &each.body[..];
        while let [node, rest @ ..] = nodes {
            nodes = rest;
            match node {
                _ if each.is_test(node) => {}
                Node::Block(_, inner) => nodes = inner,
                Node::Load(access, parts) => {
                    let is_known = node.operands().iter().all(|operand| !late.contains(operand));
                    if !(is_known && self.sharing(access) == Sharing::ReadOnly) {
                        late.extend(parts);
                        continue;
                    }
                    has_read = true;
                    position.into_iter().for_each(|_| self.node(node));
                }
                Node::Compute(piece) => {
                    for stmt in piece {
                        let mut is_late = !matches!(stmt, Stmt::Let(_, expr) if !matches!(expr, Expr::Get(_)));
                        stmt.for_each_operand(|operand| is_late |= late.contains(&operand));
                        match stmt {
                            Stmt::Let(value, _) if is_late => _ = late.insert(*value),
                            Stmt::Let(..) if position.is_some() => self.replay.piece(std::slice::from_ref(stmt)),
                            Stmt::Call(call) => late.extend(&call.results),
                            _ => {}
                        }
                    }
                }
                _ => break,
            }
        }
        has_read
    }
}

/// About how many statements these nodes are, with the short loops among them unrolled.
fn size(nodes: &[Node]) -> u64 {
    let own = |node: &Node| match node {
        Node::Compute(piece) => piece.len() as u64,
        Node::Loop(each) => {
            let (once, count) = (size(&each.body), each.counter.as_ref().and_then(|own| own.count.as_constant()));
            let unrolled = count.map(|count| once.saturating_mul(count as u64)).filter(|&all| all <= MOST_UNROLLED);
            unrolled.unwrap_or(once.saturating_mul(GROUP as u64 + 1))
        }
        _ => 1 + size(node.inner()),
    };
    nodes.iter().map(own).fold(0, u64::saturating_add)
}
