//! Tiny work on the host: that it gives what kernels give, and when it happens.

use super::each_backend;
use crate::{Array, DType, DeviceId, Distribution, ErrorKind, Func, Index, Number, Operand, RandomStream, Reduction};
use crate::{Operation, Result, Runtime, Scalar, Slice, Variate};

const VALUES: [f64; 12] =
    [0.0, -0.0, 1.0, -1.0, 0.3, -2.5, 7.0, 100.0, 3e9, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];

fn cpu() -> Runtime {
    Runtime::new(Some(DeviceId::Cpu))
}

fn array(runtime: &Runtime, values: &[f64], dtype: DType) -> Array {
    let scalar = |(&re, &im)| {
        Scalar::converted(dtype, if dtype.is_complex() { Number::Complex(re, im) } else { Number::Float(re) })
    };
    let scalars: Vec<Scalar> = values.iter().zip(values.iter().rev()).map(scalar).collect();
    runtime.array_from_scalars(&[values.len()], dtype, &scalars).unwrap()
}

/// Launches, compiles, and bytes moved either way.
fn counts(runtime: &Runtime) -> [u64; 3] {
    let stats = runtime.stats().unwrap();
    [stats.launches, stats.compiles, stats.bytes_to_device + stats.bytes_to_host]
}

/// The text of a number shows every bit but a NaN's sign and payload.
fn agree(runtime: &Runtime, what: impl std::fmt::Debug, work: impl Fn() -> Result<Array>) {
    let [on_host, by_kernel] = [true, false].map(|on| {
        runtime.set_tiny_work_on_host(on);
        let (before, result) = (counts(runtime)[0], work().ok()?);
        let numbers: Vec<Number> = runtime.to_scalars(&result).ok()?.into_iter().map(Scalar::number).collect();
        assert!(!on || counts(runtime)[0] == before, "{what:?} launched");
        Some(format!("{result:?} {numbers:?}"))
    });
    assert_eq!(on_host, by_kernel, "{what:?}");
}

fn apply_to_all_pairs(runtime: &Runtime, func: Func, dtype: DType) -> Result<Array> {
    let row = array(runtime, if func == Func::Power && dtype.is_integer() { &[0.0, 1.0, 7.0] } else { &VALUES }, dtype);
    let column = row.insert_axis(1)?;
    runtime.apply(func, &[(&column).into(), (&row).into(), (&column).into()][..func.arity()])
}

#[test]
fn every_function_gives_the_bits_of_its_kernel() {
    use DType::*;
    let runtime = cpu();
    for (&func, dtype) in Func::ALL
        .iter()
        .flat_map(|func| [Bool, Int8, Int64, UInt64, Float32, Float64, Complex64].map(|dtype| (func, dtype)))
    {
        agree(&runtime, (func, dtype), || apply_to_all_pairs(&runtime, func, dtype));
    }
}

#[test]
fn a_function_that_is_much_used_is_compiled_once_and_gives_the_same() {
    use DType::*;
    let runtime = cpu();
    let cases = [
        (Func::Arctan2, Float64),
        (Func::Power, Float16),
        (Func::Power, Complex64),
        (Func::Gcd, Int8),
        (Func::Remainder, Int32),
        (Func::Where, Float32),
        (Func::Less, Complex128),
    ];
    for (func, dtype) in cases {
        runtime.set_tiny_work_on_host(true);
        let [launches, compiles, _] = counts(&runtime);
        (0..400).for_each(|_| drop(apply_to_all_pairs(&runtime, func, dtype).unwrap()));
        assert_eq!(counts(&runtime)[..2], [launches, compiles + 1], "{func:?}");
        agree(&runtime, (func, dtype), || apply_to_all_pairs(&runtime, func, dtype));
    }
}

#[test]
fn casts_reductions_scans_and_products_agree_with_kernels() {
    use Reduction::*;
    let runtime = cpu();
    for dtype in DType::ALL {
        for to in DType::ALL {
            agree(&runtime, (dtype, to), || runtime.cast(&array(&runtime, &VALUES, dtype), to));
        }
        // These sum and multiply exactly in any order.
        let whole = [1.0, 2.0, 0.0, 2.0, 1.0, 1.0, 3.0, 1.0, 1.0, 0.0, 2.0, 1.0];
        let grid = |values| runtime.reshape(&array(&runtime, values, dtype), &[3, 4]).unwrap();
        for (reduction, values) in
            [(Sum, &whole), (Product, &whole), (Or, &whole), (Min, &whole), (ArgMax, &VALUES), (ArgMin, &VALUES)]
        {
            for axes in [&[0][..], &[1], &[0, 1]] {
                if !(dtype.is_complex() && reduction.needs_position()) {
                    agree(&runtime, (reduction, dtype, axes), || runtime.reduce(reduction, &grid(values), axes, dtype));
                }
            }
        }
        agree(&runtime, ("scan", dtype), || runtime.accumulate(Func::Add, &grid(&whole), 0, dtype));
        agree(&runtime, ("product", dtype), || runtime.matmul(&grid(&whole), &grid(&whole).transpose()));
    }
}

#[test]
fn draws_agree_with_kernels() {
    let (runtime, stream) = (cpu(), RandomStream::seeded(&[5]));
    for (distribution, dtype) in [
        (Distribution::Bits, DType::UInt32),
        (Distribution::Uniform, DType::Float16),
        (Distribution::Normal, DType::Float64),
    ] {
        agree(&runtime, distribution, || runtime.random(&mut stream.clone(), distribution, &[7], dtype));
        let first = runtime.random(&mut stream.clone(), distribution, &[1], dtype).unwrap();
        assert_eq!(runtime.draw_one(&mut stream.clone(), distribution, dtype), runtime.item(&first));
    }
    for (variate, numbers) in
        [(Variate::Gamma, &[0.4][..]), (Variate::Poisson, &[50.0]), (Variate::Hypergeometric, &[30.0, 20.0, 9.0])]
    {
        let parameters: Vec<Array> = numbers.iter().map(|&number| array(&runtime, &[number], DType::Float64)).collect();
        let sample = |count| runtime.sample(&mut stream.clone(), variate, &parameters, &[count]);
        agree(&runtime, variate, || sample(9));
        assert_eq!(runtime.sample_one(&mut stream.clone(), variate, numbers), runtime.item(&sample(1).unwrap()));
    }
}

#[test]
fn tiny_work_launches_compiles_and_moves_nothing() -> Result<()> {
    for runtime in each_backend() {
        let x = runtime.apply(Func::Multiply, &[(&runtime.arange(4)?).into(), 2.0.into()])?;
        let (rows, order) = (runtime.full(&[100, 4], 1.0.into())?, runtime.argsort(&x, 0)?);
        runtime.assign(&rows.pick(0, 7)?, (&runtime.apply(Func::Square, &[(&x).into()])?).into())?;
        runtime.apply_at(Func::Add, &rows, &[Index::At(7), Index::Array(order.clone())], Some((&x).into()))?;
        let picked = runtime
            .index(&rows, &[Index::Slice(Slice::range(6, 8)), Index::Array(order.slice(0, Slice::range(2, 4))?)])?;
        let [solution, ..] = runtime.factor(Operation::Solve, &picked, Some(&runtime.matmul(&picked, &picked)?), 0)?;
        let joined = runtime.concatenate(&[runtime.reshape(&solution, &[4])?, runtime.compact(&x, &x)?], 0)?;
        let total = runtime.item(&runtime.reduce(Reduction::Sum, &joined, &[0], DType::Float64)?)?;
        assert!((total.number().parts().0 - 76.0).abs() < 1e-9, "{total:?}");
        runtime.finish()?;
        assert_eq!(counts(&runtime), [0; 3]);
    }
    Ok(())
}

fn large_sum(runtime: &Runtime, scale: Operand<'_>) -> Result<Array> {
    let scaled = runtime.apply(Func::Multiply, &[(&runtime.arange(1000)?).into(), scale])?;
    runtime.reduce(Reduction::Sum, &scaled, &[0], DType::Float64)
}

#[test]
fn tiny_work_comes_to_the_host_unless_large_work_feeds_it() -> Result<()> {
    for runtime in each_backend() {
        let add = |a: &Array, b: Operand<'_>| runtime.apply(Func::Add, &[a.into(), b]);
        let fed = (0..200).try_fold(large_sum(&runtime, 0.0.into())?, |total, _| {
            add(&total, (&large_sum(&runtime, 1.0.into())?).into())
        })?;
        assert_eq!(counts(&runtime), [0; 3]);
        let alone = (0..100).try_fold(fed, |total, _| add(&total, 1.0.into()))?;
        let settled = counts(&runtime);
        let later = (0..1000).try_fold(alone, |total, _| add(&total, 1.0.into()))?;
        assert_eq!(runtime.item(&later)?, Scalar::from(200.0 * 499_500.0 + 1100.0));
        assert_eq!(counts(&runtime), settled);
        // A single number goes back as a launch argument.
        let sent = runtime.stats()?.bytes_to_device;
        assert_eq!(runtime.item(&large_sum(&runtime, (&later).into())?)?, Scalar::from(99_901_100.0 * 499_500.0));
        assert_eq!(runtime.stats()?.bytes_to_device, sent);
    }
    Ok(())
}

#[test]
fn rows_of_an_array_on_a_card_are_written_on_the_host_and_seen_by_the_next_kernel() -> Result<()> {
    for runtime in each_backend() {
        let rows = runtime.full(&[5000, 3], 1.0.into())?;
        let earlier = runtime.reduce(Reduction::Sum, &rows, &[0, 1], DType::Float64)?;
        for row in 1..5000 {
            let next = runtime.apply(Func::Add, &[(&rows.pick(0, row - 1)?).into(), 1.0.into()])?;
            runtime.assign(&rows.pick(0, row)?, (&next).into())?;
        }
        assert!(counts(&runtime)[0] < 200, "{:?}", counts(&runtime));
        let total = runtime.reduce(Reduction::Sum, &rows, &[0, 1], DType::Float64)?;
        assert_eq!(
            [runtime.item(&earlier)?, runtime.item(&total)?],
            [15_000.0, 1.5 * 5000.0 * 5001.0].map(Scalar::from)
        );
    }
    Ok(())
}

#[test]
fn an_earlier_late_error_comes_before_one_that_the_host_finds() -> Result<()> {
    let runtime = cpu();
    let (x, tiny) = (runtime.arange(5)?, runtime.arange(6)?);
    let late =
        runtime.index(&x, &[Index::Array(runtime.apply(Func::Add, &[(&runtime.arange(1000)?).into(), 9.into()])?)]);
    assert!(late.is_ok());
    for index in [9, 5] {
        let error = runtime.index(&x, &[Index::Array(tiny.clone())]).unwrap_err();
        assert!(error.kind == ErrorKind::Index && error.message.starts_with(&format!("index {index} ")), "{error}");
    }
    Ok(())
}
