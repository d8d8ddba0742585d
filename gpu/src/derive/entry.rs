//! What a tape keeps of one node: how it was made, and no more values than its rule will read.
//!
//! Invariant: a value that is kept is held by its node, so it is never overwritten. The others are free to fuse or go.

use std::rc::Rc;

use frit_dense::{Operation, Transform};
use smallvec::SmallVec;

use super::{Map, elements};
use crate::array::{DType, Layout};
use crate::device::DeviceId;
use crate::element::{Func, Reduction};
use crate::error::Origin;
use crate::graph::{Input, Node, Op};

/// How a node was made. A primitive that takes several nodes of its own is recorded as one step.
#[derive(Clone)]
pub enum Rule {
    Node(Op),
    /// A copy from this placement.
    Move(Option<DeviceId>),
    /// Takes two stacks of as many matrices.
    Product,
    /// Takes row starts, columns, values and a dense matrix.
    SparseProduct,
    Scan(Func, usize),
    /// Takes values and keys.
    ScanRuns(Func),
    /// Along the last axis.
    Sort,
    /// Takes values and a mask.
    Compact,
    /// Takes a whole node, positions in it, and values. No function means assignment.
    Scatter(Option<Func>),
    /// One part of a factorisation or a solve, from its matrices and any right sides.
    Factor {
        operation: Operation,
        k: usize,
        part: usize,
    },
    /// Over this many axes.
    Fourier(Transform, usize),
    /// A linear map that the caller applies, and its transpose.
    Linear(Rc<[Map; 2]>),
}

/// The values that a rule reads.
#[derive(Clone, Copy)]
pub(super) struct Reads {
    /// The first two inputs, and then all the others.
    pub inputs: [bool; 3],
    pub result: bool,
}

impl Reads {
    pub const NOTHING: Reads = Reads { inputs: [false; 3], result: false };
    pub const RESULT: Reads = Reads { inputs: [false; 3], result: true };
    pub const INPUTS: Reads = Reads { inputs: [true; 3], result: false };
    pub const ALL: Reads = Reads { inputs: [true; 3], result: true };

    pub fn input(which: usize) -> Reads {
        Reads { inputs: [0, 1, 2].map(|other| other == which), result: false }
    }

    pub fn and(self, other: Reads) -> Reads {
        Reads { inputs: [0, 1, 2].map(|at| self.inputs[at] | other.inputs[at]), result: self.result | other.result }
    }

    pub fn has_input(self, which: usize) -> bool {
        self.inputs[which.min(2)]
    }
}

impl Rule {
    /// What it takes to find the cotangent of one input.
    pub(super) fn reads(&self, which: usize) -> Reads {
        match self {
            Rule::Node(Op::Apply(signature)) => elements::reads(signature.func, which),
            Rule::Node(Op::Reduce(reducer)) if reducer.reduction != Reduction::Sum => Reads::ALL,
            Rule::Node(Op::Gather) | Rule::Compact | Rule::Scatter(None | Some(Func::Add)) => Reads::input(1),
            Rule::Node(_) | Rule::Move(_) | Rule::Scan(Func::Add, _) | Rule::Fourier(..) => Reads::NOTHING,
            Rule::Linear(_) => Reads::NOTHING,
            Rule::Product => Reads::input(1 - which),
            Rule::SparseProduct | Rule::Sort => Reads::INPUTS,
            Rule::Scan(..) | Rule::ScanRuns(_) | Rule::Scatter(_) | Rule::Factor { .. } => Reads::ALL,
        }
    }

    /// Whether the node is a later version of its first input.
    pub(super) fn is_write(&self) -> bool {
        matches!(self, Rule::Node(Op::Update(_)) | Rule::Scatter(_))
    }
}

/// A node without its value.
#[derive(Clone)]
pub(super) struct Outline {
    pub age: u64,
    pub dtype: DType,
    pub layout: Rc<Layout>,
}

impl Outline {
    pub fn of(node: &Node) -> Outline {
        Outline { age: node.age, dtype: node.dtype, layout: node.layout.clone() }
    }
}

#[derive(Clone)]
pub(super) struct Entry {
    pub rule: Rule,
    pub origin: Origin,
    pub age: u64,
    pub result: Option<Rc<Node>>,
    pub inputs: SmallVec<[Given; 2]>,
}

impl Entry {
    /// The element-wise function that made the node, if one did.
    pub fn func(&self) -> Option<Func> {
        if let Rule::Node(Op::Apply(signature)) = &self.rule { Some(signature.func) } else { None }
    }
}

#[derive(Clone)]
pub(super) struct Given {
    /// Where an array's elements came from, and so where their cotangents go.
    pub source: Option<(Outline, Rc<Layout>)>,
    pub value: Option<Input>,
}

impl Given {
    /// Its value, if it is a real number on the host.
    pub fn number(&self) -> Option<f64> {
        let Some(Input::Scalar(scalar) | Input::Literal(scalar)) = &self.value else { return None };
        let (real, imaginary) = scalar.number().parts();
        (imaginary == 0.0).then_some(real)
    }
}
