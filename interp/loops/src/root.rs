//! The loop that is being compiled, whichever kind it is.

use super::usage::{Head, Liveness};
use frit_interp::Span;
use frit_interp::syntax::ast::{Expr, For, Stmt, While};

/// The loop to compile.
#[derive(Clone, Copy)]
pub(super) enum Root<'a> {
    Parallel(&'a For),
    /// The rest of a loop that the interpreter began.
    For {
        each: &'a For,
    },
    While(&'a While),
}

impl<'a> Root<'a> {
    pub fn body(self) -> &'a [Stmt] {
        match self {
            Root::Parallel(each) | Root::For { each, .. } => &each.body,
            Root::While(each) => &each.body,
        }
    }

    pub fn target(self) -> Option<&'a Expr> {
        if let Root::Parallel(each) | Root::For { each, .. } = self { Some(&each.target) } else { None }
    }

    pub fn is_parallel(self) -> bool {
        matches!(self, Root::Parallel(_))
    }

    pub fn kernel_name(self) -> &'static str {
        if self.is_parallel() { "prange" } else { "loop" }
    }

    /// A parallel loop carries nothing from one iteration to the next.
    pub fn liveness(self) -> Liveness {
        match self {
            Root::Parallel(each) => Liveness::of_block(&each.body),
            Root::For { each, .. } => Liveness::of_loop(self.span(), Head::Target(&each.target), &each.body),
            Root::While(each) => Liveness::of_loop(self.span(), Head::Test(&each.test), &each.body),
        }
    }

    pub fn span(self) -> Span {
        match self {
            Root::Parallel(each) | Root::For { each, .. } => each.iterable.span,
            Root::While(each) => each.test.span,
        }
    }
}
