//! Derivatives of operations that take another form in the graph as they grow.

use super::each_backend;
use crate::{DType, Reduction, Result};

/// A product of more than four elements is a [`Reduction::ScaledProduct`].
#[test]
fn an_infinity_in_an_unused_product_leaves_the_gradient_zero() -> Result<()> {
    for runtime in each_backend() {
        for length in [4, 5] {
            let mut rows = ndarray::Array2::<f64>::ones((2, length));
            rows[[1, 0]] = f64::INFINITY;
            let (first, trace) = runtime.trace(&[runtime.array_from_ndarray(&rows)?], |arguments| {
                runtime.reduce(Reduction::Product, &arguments[0], &[1], DType::Float64)?.pick(0, 0)
            })?;
            let gradients = trace.pull_back(&[first], &[runtime.full(&[], 1.0.into())?])?;
            assert_eq!(runtime.to_vec::<f64>(&gradients[0])?, [vec![1.0; length], vec![0.0; length]].concat());
        }
    }
    Ok(())
}
