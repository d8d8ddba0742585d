//! The numerical routines that frit runs on the host, on plain bytes.
//!
//! Invariant: nothing public is generic, so all of it is compiled here, once, and optimised in every profile.

mod few_rows;
mod fourier;
mod linalg;
mod product;
mod sort;

pub use fourier::{Transform, fourier};
pub use linalg::{Operation, Problem, factor};
pub use product::{Matrices, matmul};
pub use sort::{Order, Rows, Stopped, argsort, sort};

/// The element types of linear algebra. Their bytes are aligned as their real parts need.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    F32,
    F64,
    C32,
    C64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    NoMemory,
    Stopped,
}

impl Field {
    fn size(self) -> usize {
        match self {
            Field::F32 => 4,
            Field::F64 | Field::C32 => 8,
            Field::C64 => 16,
        }
    }

    fn is_complex(self) -> bool {
        matches!(self, Field::C32 | Field::C64)
    }

    /// The complex field of the same precision.
    fn complex(self) -> Field {
        if matches!(self, Field::F32 | Field::C32) { Field::C32 } else { Field::C64 }
    }
}

fn zeroed<T: bytemuck::Pod>(count: usize) -> Result<Vec<T>, Failure> {
    bytemuck::allocation::try_zeroed_vec(count).map_err(|()| Failure::NoMemory)
}
