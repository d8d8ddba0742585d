//! Lazy, fused arrays on NVIDIA GPUs and on the CPU.
//!
//! Operations on a [`Runtime`] build a graph. When a value is needed, the graph is fused into kernels, which are
//! generated and compiled on the spot. Meanings are NumPy 2's.
//!
//! ```
//! use frit_gpu::{DType, Func, Reduction, Runtime};
//!
//! let runtime = Runtime::new(None);
//! let x = runtime.array_from_ndarray(&ndarray::array![3.0, 4.0])?;
//! let squares = runtime.apply(Func::Square, &[(&x).into()])?;
//! let total = runtime.reduce(Reduction::Sum, &squares, &[0], DType::Float64)?;
//! assert_eq!(runtime.to_vec::<f64>(&total)?, [25.0]);
//! # Ok::<(), frit_gpu::Error>(())
//! ```
//!
//! Kernels are written in [`kernel`] and run by [`device`], which are crates of their own.

#![warn(missing_docs)]

mod array;
mod derive;
pub mod exact_sum;
mod graph;
mod plan;
mod routines;
mod runtime;
mod schedule;

use frit_kernel::error;

pub use frit_device::{self as device, cpu, cuda};
pub use frit_kernel::{self as kernel, element, maths};

pub use array::{
    Array, AxisOrder, DType, Kind, Layout, MAX_RANK, Number, Operand, OperandType, Order, Scalar, Shape, Slice,
    Strides, WeakView, broadcast_shapes, check_shape, normalize_axis, shape_text,
};
pub use derive::{Map, Trace, Transpose};
pub use device::{DeviceId, Interrupt, Stats};
pub use element::{Distribution, Func, RandomStream, Reduction, Variate};
pub use error::{Error, ErrorKind, Origin, Result};
pub use frit_dense::{Operation, Transform};
pub use graph::Strided;
pub use routines::Index;
pub use runtime::{Element, Primitive, Recording, Runtime, Share, TINY, Template};
