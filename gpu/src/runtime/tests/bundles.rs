//! Small steps that share a launch on a GPU give what the CPU gives, which launches each alone.

use super::each_backend;
use crate::{Array, DType, Func, Reduction, Result, Runtime, Slice};

/// The results on both back ends, which must be equal, and the launches of the last of `runs` on the GPU.
fn launches_of(runs: usize, work: impl Fn(&Runtime, &Array) -> Result<Vec<Array>>) -> u64 {
    let outcomes = each_backend().map(|runtime| {
        let run = |_| -> Result<_> {
            let grid = runtime.cast(&runtime.reshape(&runtime.arange(120 * 300)?, &[120, 300])?, DType::Float64)?;
            runtime.sync(&[&grid])?;
            let before = runtime.stats()?.launches;
            let results = work(&runtime, &grid)?;
            runtime.sync(&results.iter().collect::<Vec<_>>())?;
            let launches = runtime.stats()?.launches - before;
            Ok((results.iter().map(|array| runtime.to_vec::<f64>(array)).collect::<Result<Vec<_>>>()?, launches))
        };
        let (values, launches) = (0..runs).map(run).collect::<Result<Vec<_>>>().unwrap().pop().unwrap();
        (values, runtime.device().unwrap().target().has_warps().then_some(launches))
    });
    assert!(outcomes[0].0 == outcomes[1].0);
    outcomes[0].1.or(outcomes[1].1).unwrap()
}

#[test]
fn boundary_rows_that_meet_at_the_corners_are_one_launch() {
    let launches = launches_of(1, |runtime, grid| {
        for (axis, edge, inner) in [(1, -1, -2), (0, 0, 1), (1, 0, 1), (0, -1, -2)] {
            let value = runtime.apply(Func::Multiply, &[(&grid.pick(axis, inner)?).into(), 3.0.into()])?;
            runtime.assign(&grid.pick(axis, edge)?, (&value).into())?;
        }
        Ok(vec![grid.clone()])
    });
    assert_eq!(launches, 1);
}

#[test]
fn slices_share_a_launch_unless_one_reads_another() {
    // Together they are too little of the grid to fuse as its components.
    let every_tenth = |grid: &Array, start| grid.slice(1, Slice { start: Some(start), stop: None, step: Some(10) });
    for (sources, expected) in [([0, 1, 2], 1), ([0, 0, 2], 2), ([1, 2, 0], 3)] {
        let launches = launches_of(1, |runtime, grid| {
            for (target, source) in (0..).zip(sources) {
                let value = runtime.apply(Func::Add, &[(&every_tenth(grid, source)?).into(), (target + 1).into()])?;
                runtime.assign(&every_tenth(grid, target)?, (&value).into())?;
            }
            Ok(vec![grid.clone()])
        });
        assert_eq!(launches, expected, "{sources:?}");
    }
}

#[test]
fn unrelated_steps_share_a_launch_once_their_plan_is_hot() {
    let work = |runtime: &Runtime, grid: &Array| {
        let (tall, flat) = (runtime.reshape(grid, &[1200, 30])?, runtime.reshape(grid, &[grid.size()])?);
        Ok(vec![
            runtime.reduce(Reduction::Sum, &tall, &[0], DType::Float64)?,
            runtime.apply(Func::Negative, &[(&grid.slice(0, Slice::range(1, 116))?).into()])?,
            runtime.reduce(Reduction::Max, &flat, &[0], DType::Float64)?,
            runtime.reduce(Reduction::Sum, grid, &[1], DType::Float64)?,
        ])
    };
    assert_eq!((launches_of(1, work), launches_of(18, work)), (4, 1));
}
