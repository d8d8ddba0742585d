//! What can be done with one of a hot nest's loops, as far as that does not depend on the inputs' values.

use frit_gpu::kernel::{Expr, Stmt, Value, Var};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::depend::Undo;
use crate::formula::Formula;
use crate::nest::{Kept, Loop, Nest, Node, Owner, Role, holds, walk, walk_arithmetic};

pub struct Traits {
    /// Why its iterations must run in order, wherever they reach in memory.
    pub obstacle: Option<&'static str>,
    /// Whether it may leave for the interpreter, and whether it makes writes that must then be taken back.
    pub has_exits: bool,
    pub has_logged_writes: bool,
    /// Whether it gives values to the interpreter's variables.
    pub keeps: bool,
    /// Whether neighbouring iterations take the same path, and so can be lanes of a vector.
    pub takes_lanes: bool,
    /// Whether it can be counted through together with its only inner loop, by running the rest of its body each time.
    pub joins_inner: bool,
    /// The size of each array that it makes, and the bytes of an element.
    pub scratch: Vec<(Formula, usize)>,
}

/// What is known of the whole nest.
pub struct Survey {
    uses: FxHashMap<Var, u32>,
    undo: Undo,
}

impl Survey {
    pub fn of(nest: &Nest) -> Survey {
        Survey { uses: uses(&nest.body), undo: Undo::of(nest) }
    }

    pub fn traits(&self, each: &Loop) -> Traits {
        let (body, mut scratch) = (&each.body, Vec::new());
        walk(body, &mut |node| {
            if let Node::Allocate(new) = node {
                scratch.push((new.size.clone(), new.dtype.size()));
            }
        });
        Traits {
            obstacle: self.obstacle(each),
            has_exits: holds(body, &|node| matches!(node, Node::Exit)),
            has_logged_writes: holds(body, &|node| {
                node.written().is_some_and(|access| self.undo.writes.contains(&access.id))
            }),
            keeps: holds(body, &|node| matches!(node, Node::Keep(Kept::Variable(_), ..))),
            takes_lanes: scratch.is_empty() && takes_lanes(each),
            joins_inner: joins_inner(each),
            scratch,
        }
    }

    fn obstacle(&self, each: &Loop) -> Option<&'static str> {
        let (body, inside) = (&each.body, uses(&each.body));
        let is_accumulator = |var: &Var| matches!(&each.role, Role::Terms(_, own) if own.contains(var));
        let (mut labels, mut made) = (FxHashSet::default(), FxHashSet::default());
        walk(body, &mut |node| match node {
            Node::Block(label, _) => _ = labels.insert(*label),
            Node::Allocate(new) => _ = made.insert(Owner::Scratch(new.key)),
            _ => {}
        });
        let is_escape = |node: &Node| matches!(node, Node::Break(label) if !labels.contains(label));
        let keeps_older_array = |node: &Node| {
            let (Node::Keep(_, recipe, _), mut is_older) = (node, false) else { return false };
            recipe.for_each_view(0, &mut |_, owners, _| {
                is_older |= owners.iter().any(|own| own.input().is_none() && !made.contains(own))
            });
            is_older
        };
        Some(match () {
            _ if each.test().is_none() => "their number is not known beforehand",
            _ if holds(body, &|node| matches!(node, Node::Draw(..))) => "they draw random numbers",
            _ if holds(body, &|node| matches!(node, Node::Append(..))) => "they append to a list",
            _ if has_planned_exit(body) => "one of them may end the loop, or need the interpreter",
            _ if body.iter().any(|node| !each.is_test(node) && holds(std::slice::from_ref(node), &is_escape)) => {
                "one of them may end the loop"
            }
            _ if assigned(body).iter().any(|var| inside[var] < self.uses[var] && !is_accumulator(var)) => {
                "a variable is carried from one to the next"
            }
            _ if holds(body, &keeps_older_array) => "they give a name to an array from before them",
            _ => return None,
        })
    }
}

/// How often each register is read or set.
fn uses(nodes: &[Node]) -> FxHashMap<Var, u32> {
    let mut uses = FxHashMap::default();
    walk_arithmetic(nodes, &mut |stmt| {
        if let Stmt::Set(var, _) | Stmt::Let(_, Expr::Get(var)) = stmt {
            *uses.entry(*var).or_default() += 1;
        }
    });
    uses
}

/// The registers that these nodes set, in the order in which they first do.
pub fn assigned(nodes: &[Node]) -> Vec<Var> {
    let mut vars = Vec::new();
    walk_arithmetic(nodes, &mut |stmt| match stmt {
        Stmt::Set(var, _) if !vars.contains(var) => vars.push(*var),
        _ => {}
    });
    vars
}

/// Whether some statement is an exit, and not just a check that may lead to one.
fn has_planned_exit(nodes: &[Node]) -> bool {
    let mut significant = nodes.iter().rev().filter(|node| !matches!(node, Node::Compute(_)));
    matches!((significant.next(), significant.next()), (Some(Node::Exit), Some(Node::Checkpoint(_))))
        || nodes.iter().any(|node| has_planned_exit(node.inner()))
}

fn takes_lanes(each: &Loop) -> bool {
    let (vars, mut can) = (assigned(&each.body), true);
    let mut varying: FxHashSet<Value> = each.counter.iter().map(|counter| counter.position).collect();
    walk(&each.body, &mut |node| match node {
        Node::Compute(piece) => {
            for stmt in piece {
                let mut varies = matches!(stmt, Stmt::Let(_, Expr::Get(var)) if vars.contains(var));
                stmt.for_each_operand(|operand| varies |= varying.contains(&operand));
                match stmt {
                    Stmt::Let(value, _) => varying.extend(varies.then_some(*value)),
                    Stmt::Call(call) if call.function.host.is_none() => {
                        varying.extend(call.results.iter().filter(|_| varies))
                    }
                    Stmt::Set(..) | Stmt::Comment(_) => {}
                    _ => can = false,
                }
            }
        }
        Node::If(condition, inner) if varying.contains(condition) && !each.is_test(node) => {
            can &= Node::are_checks(inner)
        }
        _ if let Some(access) = node.access() => {
            can &= !varying.contains(&access.base);
            varying.extend(node.results().into_iter().filter(|_| varying.contains(&access.offset)).collect::<Vec<_>>());
        }
        _ => {}
    });
    can
}

fn joins_inner(each: &Loop) -> bool {
    let &[inner] = &each.inner_loops()[..] else { return false };
    let (Some(counter), Some(test)) = (&inner.counter, inner.test()) else { return false };
    let (mut kept_inside, mut has_writes) = (Vec::new(), false);
    walk(&inner.body, &mut |node| match node {
        Node::Keep(what, ..) => kept_inside.push(*what),
        _ => has_writes |= node.written().is_some(),
    });
    let (mut can_repeat, mut is_limit_outside) = (true, true);
    around(&each.body, &mut |node| match node {
        Node::Compute(piece) => {
            is_limit_outside &= !piece.iter().any(|stmt| matches!(stmt, Stmt::Let(value, _) if *value == test.limit))
        }
        Node::Keep(what, ..) => can_repeat &= !kept_inside.contains(what),
        Node::Load(_, parts) => can_repeat &= !has_writes && !parts.contains(&test.limit),
        Node::Store(..) | Node::Update(..) | Node::Allocate(_) => can_repeat = false,
        _ => {}
    });
    is_limit_outside &= each.counter.as_ref().is_some_and(|own| own.position != test.limit);
    let is_reduction = |each: &Loop| matches!(each.role, Role::Terms(..));
    can_repeat
        && is_reduction(each) == is_reduction(inner)
        && (counter.count.is_invariant || (is_limit_outside && each.role != Role::Written))
}

/// Visits the nodes that are in no inner loop.
fn around(nodes: &[Node], visit: &mut impl FnMut(&Node)) {
    for node in nodes.iter().filter(|node| !matches!(node, Node::Loop(_))) {
        visit(node);
        around(node.inner(), visit);
    }
}
