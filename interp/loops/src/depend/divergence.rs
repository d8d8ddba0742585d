//! Finds the meetings of a kernel by hand that only some threads of a block, or of a warp, may reach. The others need no
//! check.
//!
//! A value *varies* if two threads of that team may differ in it. Control *diverges* under a condition that varies, and
//! after a break from there, until the end of the block that it leaves. A thread that fails or leaves is waited for by
//! nobody, so it makes nothing diverge.

use frit_gpu::kernel::{Binary, Compare, Expr, Meeting, Stmt, Value, WARP};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::inputs::Input;
use crate::map::Team;
use crate::nest::{Argument, Coordinate, Label, Meet, Nest, Node, Owner};

/// How an integer differs among the threads. The middle two tell that `threadIdx.x // 32` is the same in a warp.
#[derive(Clone, Copy, PartialEq)]
enum Spread {
    Same,
    /// The same multiple of 32.
    Aligned,
    /// That, plus the thread's lane.
    Consecutive,
    Varied,
}

/// `team` is a block or a warp.
pub fn doubtful_meetings<'n>(nest: &'n Nest, inputs: &[Input], team: Team) -> Vec<&'n Meet> {
    let written = nest.written_buffers(inputs);
    let is_constant =
        |owner: &Owner| owner.input().is_some_and(|input| !written.contains(&inputs[input].array().buffer));
    let mut variance = Variance {
        nest,
        is_constant: &is_constant,
        integers: FxHashMap::default(),
        values: vec![Spread::Same; nest.declarations.values.len()],
        vars: vec![false; nest.declarations.vars.len()],
        uneven_loops: FxHashSet::default(),
        has_grown: true,
        doubtful: Vec::new(),
    };
    variance.start(team);
    // What one pass finds at the end of a loop bears on its start.
    while std::mem::take(&mut variance.has_grown) {
        variance.doubtful.clear();
        variance.nodes(&nest.body, false);
    }
    variance.doubtful.retain(|meet| meet.is_barrier() == (team == Team::Block));
    variance.doubtful
}

struct Variance<'a, 'n> {
    nest: &'n Nest,
    is_constant: &'a dyn Fn(&Owner) -> bool,
    /// The constants among the values.
    integers: FxHashMap<Value, i128>,
    values: Vec<Spread>,
    /// Whether each register varies.
    vars: Vec<bool>,
    /// The loops that some threads leave before others.
    uneven_loops: FxHashSet<*const Node>,
    has_grown: bool,
    doubtful: Vec<&'n Meet>,
}

impl<'n> Variance<'_, 'n> {
    fn start(&mut self, team: Team) {
        let is_whole = |[x, y, z]: [u32; 3]| x % WARP == 0 || y * z == 1;
        let is_in_row = team == Team::Warp && self.nest.threads.as_ref().is_some_and(|own| is_whole(own.shape.block));
        for (argument, value) in &self.nest.arguments {
            self.values[value.0 as usize] = match argument {
                Argument::Coordinate(Coordinate::Thread(0) | Coordinate::Lane) if is_in_row => Spread::Consecutive,
                Argument::Coordinate(Coordinate::Thread(_) | Coordinate::Lane) if !is_in_row => Spread::Varied,
                _ => Spread::Same,
            };
        }
        for stmt in &self.nest.declarations.stmts {
            if let Stmt::Let(value, Expr::Const(constant)) = stmt
                && constant.ty.is_integer()
            {
                self.integers.insert(*value, constant.as_int());
                self.values[value.0 as usize] =
                    if constant.bits % u64::from(WARP) == 0 { Spread::Aligned } else { Spread::Same };
            }
        }
    }

    /// Returns the labels outside these nodes for which only some threads leave.
    fn nodes(&mut self, nodes: &'n [Node], is_divergent: bool) -> Vec<Label> {
        let mut escapes = Vec::new();
        for node in nodes {
            let is_divergent = is_divergent || !escapes.is_empty();
            let mut varies = node.operands().into_iter().any(|operand| self.varies(operand));
            let mut inside =
                |is_divergent| stacker::maybe_grow(1 << 16, 1 << 20, || self.nodes(node.inner(), is_divergent));
            match node {
                Node::If(..) => escapes.extend(inside(is_divergent || varies)),
                Node::Block(label, _) => escapes.extend(inside(is_divergent).into_iter().filter(|left| left != label)),
                Node::Loop(each) => {
                    let left =
                        self.nodes(&each.body, is_divergent || self.uneven_loops.contains(&std::ptr::from_ref(node)));
                    self.has_grown |= !left.is_empty() && self.uneven_loops.insert(node);
                    escapes.extend(left);
                }
                Node::Break(label) if is_divergent => escapes.push(*label),
                Node::Compute(piece) => piece.iter().for_each(|stmt| self.stmt(stmt, is_divergent)),
                // Where threads race, two may read different values from one element.
                Node::Load(access, _) => varies |= !access.owners.iter().all(self.is_constant),
                Node::Meet(meet) => {
                    self.doubtful.extend(is_divergent.then_some(&**meet));
                    varies = meet.meeting != Meeting::Block;
                }
                Node::Atomic(..) | Node::Draw(..) => varies = true,
                _ => {}
            }
            node.results().into_iter().for_each(|result| self.set(result, varies));
        }
        escapes
    }

    /// A branch or a loop of arithmetic is taken as a whole.
    fn stmt(&mut self, stmt: &Stmt, is_divergent: bool) {
        if let Stmt::Let(value, expr) = stmt
            && let Some(spread) = self.spread_of(*value, expr)
        {
            self.values[value.0 as usize] = spread;
            return;
        }
        let mut varies = false;
        stmt.walk(&mut |part| {
            part.for_each_operand(|operand| varies |= self.varies(operand));
            varies |= matches!(part, Stmt::Let(_, Expr::Get(var)) if self.vars[var.0 as usize]);
        });
        stmt.walk(&mut |part| match part {
            Stmt::Let(value, _) => self.set(*value, varies),
            Stmt::Call(call) => call.results.iter().for_each(|&result| self.set(result, varies)),
            Stmt::Set(var, _) if varies || is_divergent => {
                self.has_grown |= !std::mem::replace(&mut self.vars[var.0 as usize], true)
            }
            _ => {}
        });
    }

    /// What the arithmetic of lanes can tell.
    fn spread_of(&self, value: Value, expr: &Expr) -> Option<Spread> {
        use Spread::{Aligned, Consecutive, Same};
        let (of, ty) = (|operand: Value| self.values[operand.0 as usize], self.nest.type_of(value));
        Some(match *expr {
            Expr::Convert(a) | Expr::Bitcast(a) if ty.is_integer() => of(a),
            Expr::Compare(Compare::Lt | Compare::Ge, a, b) if [of(a), of(b)] == [Consecutive, Aligned] => Same,
            Expr::Binary(op, a, b) => match (op, of(a), of(b)) {
                (Binary::Add, Aligned, other) | (Binary::Add, other, Aligned) => other,
                (Binary::Mul, Aligned, Same | Aligned) | (Binary::Mul, Same, Aligned) => Aligned,
                (Binary::Div, Consecutive, Aligned) if !ty.is_signed() => Same,
                (Binary::Shr, Consecutive, _) if *self.integers.get(&b)? >= WARP.ilog2().into() => Same,
                _ => return None,
            },
            _ => return None,
        })
    }

    fn set(&mut self, value: Value, varies: bool) {
        self.values[value.0 as usize] = if varies { Spread::Varied } else { Spread::Same };
    }

    fn varies(&self, value: Value) -> bool {
        matches!(self.values[value.0 as usize], Spread::Consecutive | Spread::Varied)
    }
}
