//! A hot nest as its loops alone, each with the work of one iteration. Guesses at its time are made from this.

use frit_gpu::kernel::{Binary, Expr, Stmt, Unary};
use smallvec::SmallVec;

use super::traits::{Survey, Traits};
use crate::formula::{CounterId, Formula};
use crate::inputs::{Bound, Input};
use crate::nest::{Access, Loop, Nest, Node, Role};

/// How many iterations a loop is taken to have if the data decide that.
const UNKNOWN_COUNT: i128 = 16;

/// In simple instructions.
const DIVISION: f64 = 12.0;
const CALL: f64 = 60.0;

pub struct Outline {
    pub id: CounterId,
    pub count: Option<Formula>,
    most_iterations: i128,
    pub role: Role,
    pub has_tuned_rival: bool,
    pub traits: Traits,
    /// Those outside its inner loops, as are the accesses.
    pub instructions: f64,
    pub accesses: Vec<Reach>,
    pub inner: Vec<Outline>,
}

/// How an access moves with the counters of the loops around it.
pub struct Reach {
    pub is_write: bool,
    pub bytes: usize,
    /// Those that move it to a neighbouring element, and those that move it further.
    along: SmallVec<[CounterId; 2]>,
    across: SmallVec<[CounterId; 4]>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    None,
    Near,
    Far,
}

impl Reach {
    pub fn step(&self, counter: CounterId) -> Step {
        match () {
            _ if self.across.contains(&counter) => Step::Far,
            _ if self.along.contains(&counter) => Step::Near,
            _ => Step::None,
        }
    }
}

/// What the guesses depend on.
#[derive(Clone, Copy)]
pub struct Sizes<'a> {
    pub bound: &'a Bound,
    /// The outermost loop, and how many iterations it is expected to have left.
    pub root: (CounterId, f64),
}

impl Sizes<'_> {
    pub fn count(&self, each: &Outline) -> f64 {
        match &each.count {
            _ if each.id == self.root.0 => self.root.1,
            Some(count) => count.typical(&|input, field| self.bound.field(input, field), UNKNOWN_COUNT).max(0) as f64,
            None => each.most_iterations.min(UNKNOWN_COUNT) as f64,
        }
    }

    /// The bytes of the arrays that one iteration makes, and at least 1.
    pub fn scratch_bytes(&self, each: &Outline) -> f64 {
        let sizes = each.traits.scratch.iter().map(|(size, bytes)| self.bound.evaluate(size).1 as f64 * *bytes as f64);
        sizes.sum::<f64>().max(1.0)
    }
}

impl Outline {
    /// That of the outermost loop.
    pub fn of(nest: &Nest, inputs: &[Input]) -> Option<Outline> {
        let mut root = None;
        crate::nest::walk(&nest.body, &mut |node| {
            if let Node::Loop(each) = node {
                root.get_or_insert(&**each);
            }
        });
        Some(Outline::of_loop(root?, &Survey::of(nest), inputs, &mut Vec::new()))
    }

    fn of_loop(each: &Loop, survey: &Survey, inputs: &[Input], around: &mut Vec<CounterId>) -> Outline {
        let mut outline = Outline {
            id: each.id,
            count: each.counter.as_ref().map(|counter| counter.count.clone()),
            most_iterations: each.most_iterations,
            role: each.role.clone(),
            has_tuned_rival: each.has_tuned_rival,
            traits: survey.traits(each),
            instructions: 0.0,
            accesses: Vec::new(),
            inner: Vec::new(),
        };
        around.push(each.id);
        outline.add(&each.body, survey, inputs, around);
        around.pop();
        outline
    }

    fn add(&mut self, nodes: &[Node], survey: &Survey, inputs: &[Input], around: &mut Vec<CounterId>) {
        for node in nodes {
            match node {
                Node::Compute(piece) => {
                    piece.iter().for_each(|stmt| stmt.walk(&mut |stmt| self.instructions += weight(stmt)))
                }
                Node::Loop(each) => self.inner.push(Outline::of_loop(each, survey, inputs, around)),
                Node::If(_, inner) if matches!(inner.last(), Some(Node::Exit)) => self.instructions += 1.0,
                _ if let Some(access) = node.access() => {
                    self.accesses.push(reach(access, node.written().is_some(), inputs, around))
                }
                _ => self.add(node.inner(), survey, inputs, around),
            }
        }
    }

    /// Visits this loop, and then those inside it.
    pub fn walk<'o>(&'o self, visit: &mut impl FnMut(&'o Outline)) {
        visit(self);
        self.inner.iter().for_each(|inner| inner.walk(visit));
    }

    /// Whether no proof is needed to take its iterations in any order.
    pub fn is_axis(&self) -> bool {
        matches!(self.role, Role::Elements | Role::Terms(..)) && self.traits.obstacle.is_none()
    }
}

fn weight(stmt: &Stmt) -> f64 {
    match stmt {
        Stmt::Let(_, Expr::Binary(Binary::Div | Binary::Rem, ..) | Expr::Unary(Unary::Sqrt, _)) => DIVISION,
        Stmt::Call(call) if call.guard.is_none() => CALL,
        Stmt::Let(_, Expr::Get(_) | Expr::Bitcast(_)) | Stmt::Set(..) | Stmt::Comment(_) => 0.0,
        _ => 1.0,
    }
}

fn reach(access: &Access, is_write: bool, inputs: &[Input], around: &[CounterId]) -> Reach {
    let mut reach = Reach { is_write, bytes: access.dtype.size(), along: SmallVec::new(), across: SmallVec::new() };
    let Some(indices) = access.indices.as_ref().filter(|indices| indices.iter().all(Formula::is_exact)) else {
        reach.along.extend(around.last().copied());
        return reach;
    };
    let is_in_c_order = access.owners[0].input().is_none_or(|input| inputs[input].array().is_in_c_order);
    let densest = if is_in_c_order { indices.len().saturating_sub(1) } else { 0 };
    for (axis, index) in indices.iter().enumerate() {
        let moving = around.iter().copied().filter(|&counter| index.follows(&|own| own == counter));
        if axis == densest { reach.along.extend(moving) } else { reach.across.extend(moving) }
    }
    reach
}
