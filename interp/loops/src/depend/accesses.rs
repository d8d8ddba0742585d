//! Lists the accesses that a parallel nest makes to the buffers that it writes.

use std::collections::BTreeMap;

use frit_gpu::kernel::{Expr, Stmt};
use frit_gpu::{Kind, Reduction};

use crate::Refusal;
use crate::formula::{CounterId, Formula, Node as Term};
use crate::inputs::{Bound, Input};
use crate::nest::{Nest, Node, Owner, Parts, walk};

#[derive(Clone, PartialEq)]
pub enum Action {
    Read,
    Write,
    /// Writes this value, which is the same in every iteration.
    Fill(Parts),
    /// An update that commutes with others of its kind.
    Update(Reduction),
}

/// The accesses to one input that do the same thing in the same place.
pub struct Touch {
    pub ids: Vec<u32>,
    pub input: usize,
    pub action: Action,
    pub indices: Option<Vec<Formula>>,
    pub conditions: Vec<Formula>,
    /// Whether its terms can be added as exact sums.
    pub is_float_sum: bool,
}

/// For each written buffer, by its first input.
pub fn touches(nest: &Nest, inputs: &[Input]) -> Result<BTreeMap<usize, Vec<Touch>>, Refusal> {
    let mut buffers: BTreeMap<usize, Vec<Touch>> =
        nest.written_buffers(inputs).into_iter().map(|buffer| (buffer, Vec::new())).collect();
    let (is_uniform, mut refusal) = (uniform_values(nest), None);
    walk(&nest.body, &mut |node| {
        let Some(access) = node.access() else { return };
        let action = match node {
            Node::Store(_, parts) if parts.iter().all(|part| is_uniform[part.0 as usize]) => {
                Action::Fill(parts.clone())
            }
            Node::Store(..) => Action::Write,
            Node::Update(_, update) => update.reduction.map_or(Action::Write, Action::Update),
            _ => Action::Read,
        };
        let has_term = matches!(node, Node::Update(_, update) if update.term.is_some());
        let is_float_sum = has_term && access.dtype.kind() >= Kind::Float && access.owners.len() == 1;
        for input in access.owners.iter().filter_map(Owner::input) {
            let pattern = inputs[input].array();
            let Some(touches) = buffers.get_mut(&pattern.buffer) else { continue };
            if inputs[pattern.buffer].array().element.dtype.size() != access.dtype.size() {
                refusal = Some(Refusal("it writes to memory that it also views as another dtype".into(), access.span));
            }
            let (indices, conditions) = (access.indices.clone(), access.conditions.clone());
            let new = Touch { ids: vec![access.id], input, action: action.clone(), indices, conditions, is_float_sum };
            match touches.iter_mut().find(|known| known.is_like(&new)) {
                Some(known) => known.ids.push(access.id),
                None => touches.push(new),
            }
        }
    });
    refusal.map_or(Ok(buffers), Err)
}

/// Which values depend only on constants and arguments.
fn uniform_values(nest: &Nest) -> Vec<bool> {
    let mut is_uniform = vec![false; nest.declarations.values.len()];
    nest.arguments.iter().for_each(|(_, value)| is_uniform[value.0 as usize] = true);
    let mut follow = |piece: &[Stmt]| {
        for stmt in piece {
            let Stmt::Let(value, expr) = stmt else { continue };
            let mut holds = !matches!(expr, Expr::Get(_));
            expr.for_each_operand(|operand| holds &= is_uniform[operand.0 as usize]);
            is_uniform[value.0 as usize] = holds;
        }
    };
    follow(&nest.declarations.stmts);
    walk(&nest.body, &mut |node| {
        if let Node::Compute(piece) = node {
            follow(piece);
        }
    });
    is_uniform
}

impl Touch {
    fn is_like(&self, other: &Touch) -> bool {
        (self.input, &self.action, self.is_float_sum) == (other.input, &other.action, other.is_float_sum)
            && (&self.indices, &self.conditions) == (&other.indices, &other.conditions)
    }

    pub fn formulas(&self) -> impl Iterator<Item = &Formula> {
        self.indices.iter().flatten().chain(&self.conditions)
    }
}

/// Whether the indices of these accesses tell which iteration makes them, all in the same way, as in `a[i, j]` or
/// `a[i * m + k]`. That settles most loops with no system to solve.
pub fn are_owned(all: &[&Touch], grid: &[CounterId], bound: &Bound) -> bool {
    let Some((first, indices)) = all.first().and_then(|first| Some((first, first.indices.as_ref()?))) else {
        return all.is_empty();
    };
    let mut identified = 0;
    for (axis, index) in indices.iter().enumerate() {
        let (axes, key) = index.identifies(grid);
        let agrees = |touch: &&Touch| {
            touch.input == first.input
                && touch.indices.as_ref().is_some_and(|other| other[axis].identifies(grid).1 == key)
        };
        if axes != 0 && all.iter().all(agrees) && !has_zero_factor(key, bound) {
            identified |= axes;
        }
    }
    identified.count_ones() as usize == grid.len()
}

/// [`Formula::identifies`] takes invariant factors not to be zero.
fn has_zero_factor(formula: &Formula, bound: &Bound) -> bool {
    let Term::Binary(op, a, b) = formula.node() else { return false };
    [a, b].into_iter().any(|operand| match operand.is_invariant {
        true => *op == crate::formula::Op::Mul && bound.evaluate(operand) == (0, 0),
        false => has_zero_factor(operand, bound),
    })
}
