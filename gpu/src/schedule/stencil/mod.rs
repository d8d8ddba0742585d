//! Several steps of a stencil in one pass over memory.
//!
//! A step is a list of *stages*, each an array that is computed from near neighbours in earlier ones. All lie on one grid,
//! which wraps around, so `roll` and periodic boundaries are near neighbours too. A block takes a tile of the grid, with
//! margins, and goes down its rows. Each stage of each step trails the one before, and holds only its last few rows.
//!
//! Invariant: every element comes from the same operations, in the same order, as it would step by step.

mod lines;
mod lower;
mod registers;
mod sweep;
mod tile;
mod timing;

use smallvec::{SmallVec, smallvec};

use super::Access;
use crate::array::{DType, Scalar};
use crate::element::Signature;
pub use sweep::{Blocked, Operands, Sweep};

/// A grid's axes: the one that a block goes down, the one that only a solid has, and the one along memory.
pub const DOWN: usize = 0;
pub const MIDDLE: usize = 1;
pub const ALONG: usize = 2;

/// For each axis, the first coordinate and the one after the last.
pub type Zone = [(i64, i64); 3];

/// One step, with no size or value in it.
#[derive(Clone, Default, Hash)]
pub struct Stencil {
    /// In an order in which they can be computed. Each fills the zone that has its number.
    pub stages: Vec<Stage>,
    /// Operands come before their users.
    pub terms: Vec<Term>,
    pub zones: Vec<ZoneForm>,
    pub fields: Vec<FieldForm>,
    pub scalars: Vec<DType>,
}

/// The sizes that go with a [`Stencil`].
#[derive(Default)]
pub struct Geometry {
    pub extents: [i64; 3],
    pub zones: Vec<Zone>,
    /// Where each field's elements are, and how many its buffer has.
    pub fields: Vec<(Access, usize)>,
    /// What a step would read and write for each point, if it ran alone.
    pub bytes_alone: usize,
}

#[derive(Clone, Copy, Hash)]
pub struct Stage {
    pub dtype: DType,
    pub term: usize,
    /// How many steps back it is read. That many of its values go from one sweep to the next.
    pub carried: usize,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Term {
    pub dtype: DType,
    pub kind: Kind,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Kind {
    Literal(Scalar),
    Scalar(usize),
    /// An element of an array that no step changes, such as a coefficient.
    Field(usize),
    Tap(Tap),
    Cast(usize),
    Bitcast(usize),
    Apply(Signature, SmallVec<[usize; 3]>),
    /// The first term in this zone, and the second elsewhere.
    Within(usize, usize, usize),
}

/// A neighbour in a stage of this step, or of the one `lag` steps before.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Tap {
    pub stage: usize,
    pub lag: usize,
    pub offset: [i64; 3],
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ZoneForm {
    /// The axes along which it has ends to test.
    pub is_bounded: [bool; 3],
    /// Whether most tiles never meet it.
    pub is_thin: bool,
}

#[derive(Clone, Copy, Hash)]
pub struct FieldForm {
    pub varies: [bool; 3],
    pub is_contiguous: bool,
}

impl Kind {
    fn operands(&self) -> SmallVec<[usize; 3]> {
        match *self {
            Kind::Literal(_) | Kind::Scalar(_) | Kind::Field(_) | Kind::Tap(_) => smallvec![],
            Kind::Cast(operand) | Kind::Bitcast(operand) => smallvec![operand],
            Kind::Apply(_, ref operands) => operands.clone(),
            Kind::Within(_, inside, outside) => smallvec![inside, outside],
        }
    }
}

impl Stencil {
    /// How many steps back it reads.
    pub fn history(&self) -> usize {
        self.stages.iter().map(|stage| stage.carried).max().unwrap_or(0)
    }

    /// Each array that goes from sweep to sweep: its stage, and how many steps before the next sweep it was computed.
    pub fn state(&self) -> impl Iterator<Item = (usize, usize)> {
        self.stages.iter().enumerate().flat_map(|(number, stage)| (1..=stage.carried).map(move |lag| (number, lag)))
    }

    /// A term and all that it needs, leaving out what only thin zones do unless `with_thin`.
    fn reach(&self, root: usize, with_thin: bool) -> impl Iterator<Item = &Term> {
        let mut is_needed = vec![false; root + 1];
        is_needed[root] = true;
        for term in (0..=root).rev() {
            match self.terms[term].kind {
                _ if !is_needed[term] => {}
                Kind::Within(zone, _, outside) if self.zones[zone].is_thin && !with_thin => is_needed[outside] = true,
                ref kind => kind.operands().into_iter().for_each(|operand| is_needed[operand] = true),
            }
        }
        self.terms.iter().zip(is_needed).filter_map(|(term, is_needed)| is_needed.then_some(term))
    }

    fn taps(&self, root: usize, with_thin: bool) -> impl Iterator<Item = Tap> {
        self.reach(root, with_thin).filter_map(|term| if let Kind::Tap(tap) = term.kind { Some(tap) } else { None })
    }

    /// About how many instructions a step takes for one point.
    fn cost(&self, with_thin: bool) -> i64 {
        let own = |term: &Term| match &term.kind {
            Kind::Literal(_) | Kind::Scalar(_) => 0,
            Kind::Apply(signature, _) => signature.cost().into(),
            _ => 1,
        };
        self.stages.iter().flat_map(|stage| self.reach(stage.term, with_thin)).map(own).sum()
    }
}
