//! Routines that take another way for large or skewed work. The emulated card has so few multiprocessors that it takes
//! those ways early.

use super::cards::{apply, scrambled};
use crate::cuda::Emulated;
use crate::{
    Array, DType, DeviceId, Distribution, Func, Index, Number, Operation, RandomStream, Runtime, Scalar, Slice,
};

fn small(runtime: &Runtime, shape: &[usize], dtype: DType) -> Array {
    let numbers = apply(runtime, Func::Remainder, &scrambled(runtime, shape), 5);
    let numbers = runtime.cast(&apply(runtime, Func::Subtract, &numbers, 2), dtype).unwrap();
    runtime.sync(&[&numbers]).unwrap();
    numbers
}

/// Gives how many launches the card made after `work` had returned.
fn assert_as_on_the_cpu(capability: u32, case: &str, work: impl Fn(&Runtime) -> Array) -> u64 {
    let (card, cpu) = (Runtime::on(Emulated { capability, ..Emulated::new(1) }), Runtime::new(Some(DeviceId::Cpu)));
    let (pending, before) = (work(&card), card.stats().unwrap().launches);
    let (got, wanted) = (card.to_scalars(&pending).unwrap(), cpu.to_scalars(&work(&cpu)).unwrap());
    let real = |scalar: &Scalar| {
        if let Number::Float(value) = scalar.cast(DType::Float64).number() { value } else { f64::NAN }
    };
    let is_close = |(got, wanted): (&Scalar, &Scalar)| (real(got) - real(wanted)).abs() < 1e-9;
    assert!(got.len() == wanted.len() && got.iter().zip(&wanted).all(is_close), "{case} on {capability}");
    card.stats().unwrap().launches - before
}

#[test]
fn large_products_are_packed_for_each_engine() {
    for (capability, dtype) in
        [(90, DType::Float16), (90, DType::Float32), (90, DType::Float64), (80, DType::BFloat16), (80, DType::Float64)]
    {
        let plain = |runtime: &Runtime| {
            runtime.matmul(&small(runtime, &[200, 136], dtype), &small(runtime, &[136, 264], dtype)).unwrap()
        };
        assert_eq!(assert_as_on_the_cpu(capability, dtype.name(), plain), 3, "two packings and a product");
        let odd = |runtime: &Runtime| {
            let [a, b] = [[2, 75, 193], [1, 195, 75]].map(|shape| small(runtime, &shape, dtype));
            runtime.matmul(&a.permute(&[0, 2, 1]).unwrap(), &b.permute(&[0, 2, 1]).unwrap()).unwrap()
        };
        assert_eq!(assert_as_on_the_cpu(capability, dtype.name(), odd), 3);
    }
    let deep = |runtime: &Runtime| {
        runtime
            .matmul(&small(runtime, &[100, 700], DType::Float16), &small(runtime, &[700, 130], DType::Float16))
            .unwrap()
    };
    assert_eq!(assert_as_on_the_cpu(90, "in parts", deep), 4);
}

#[test]
fn long_sparse_rows_are_cut_into_pieces() {
    let starts = [0_i64, 3, 3, 2000, 2256, 2560, 2561, 4608, 4608, 4700, 9000].into_iter().chain(9000..=9600);
    let starts: Vec<Scalar> = starts.map(Scalar::from).collect();
    for k in [1, 3, 40] {
        let product = |runtime: &Runtime, longest| {
            let starts = runtime.array_from_scalars(&[starts.len()], DType::Int64, &starts).unwrap();
            let (columns, values) = (scrambled(runtime, &[9600]), small(runtime, &[9600], DType::Float64));
            let dense = small(runtime, &[1009, k], DType::Float64);
            runtime.sparse_product([&starts, &columns, &values, &dense], longest).unwrap()
        };
        let cut = |runtime: &Runtime| product(runtime, 4300);
        assert_eq!(assert_as_on_the_cpu(90, "a sparse product", cut), 2);
    }
}

#[test]
fn many_small_systems_are_solved_by_rows() {
    for (n, k) in [(2, 1), (5, 3), (12, 1), (17, 2)] {
        let solve = |runtime: &Runtime| {
            let mut stream = RandomStream::seeded(&[1]);
            let [a, b] = [n, k]
                .map(|columns| runtime.random(&mut stream, Distribution::Normal, &[65, n, columns], DType::Float64));
            let [solution, ..] = runtime.factor(Operation::Solve, &a.unwrap(), Some(&b.unwrap()), k).unwrap();
            solution
        };
        assert_as_on_the_cpu(90, "a solve", solve);
        for part in [0, 2] {
            let factors = |runtime: &Runtime| {
                let a =
                    runtime.random(&mut RandomStream::seeded(&[2]), Distribution::Normal, &[65, n, n], DType::Float64);
                runtime.factor(Operation::Lu, &a.unwrap(), None, 0).unwrap()[part].clone()
            };
            assert_as_on_the_cpu(90, "the factors and pivots", factors);
        }
    }
}

#[test]
fn a_large_scatter_claims_only_where_updates_meet() {
    const PLACES: usize = 4 << 16;
    for distinct in [PLACES as i64, 700] {
        let scatter = |runtime: &Runtime| {
            let (target, values) = (runtime.full(&[PLACES], 0_i64.into()).unwrap(), runtime.arange(3000).unwrap());
            let places = apply(runtime, Func::Remainder, &apply(runtime, Func::Multiply, &values, 7919), distinct);
            runtime.assign_index(&target, &[Index::Array(places)], (&values).into()).unwrap();
            target
        };
        assert_as_on_the_cpu(90, "a scatter", scatter);
    }
}

#[test]
fn many_scattered_sums_need_no_wait() {
    let runtime = Runtime::on(Emulated::new(1));
    let places = apply(&runtime, Func::Multiply, &scrambled(&runtime, &[5000]), 19);
    let weights = small(&runtime, &[5000], DType::Float64);
    let before = runtime.stats().unwrap();
    runtime.sync(&[&runtime.bincount_within(&places, Some(&weights), 20_000).unwrap()]).unwrap();
    let after = runtime.stats().unwrap();
    assert_eq!(after.bytes_to_host, before.bytes_to_host);
    assert!(after.launches - before.launches <= 8);
}

#[test]
fn a_selection_takes_one_launch_and_no_room() {
    for shape in [[60, 300], [4100, 5]] {
        let runtime = Runtime::on(Emulated::new(1));
        let (lines, ranks) =
            (scrambled(&runtime, &shape), runtime.array_from_scalars(&[1], DType::Int64, &[2_i64.into()]));
        let (before, ranks) = (runtime.stats().unwrap(), ranks.unwrap());
        let found = runtime.elements_of_ranks(&lines, &ranks).unwrap().unwrap();
        runtime.sync(&[&found]).unwrap();
        let after = runtime.stats().unwrap();
        assert_eq!(after.launches - before.launches, 1);
        assert!(after.peak_bytes - before.peak_bytes < lines.buffer_bytes() as u64 / 2);
        let wanted = runtime.sort(&lines, 1).unwrap().slice(1, Slice::range(2, 3)).unwrap();
        assert!(runtime.to_scalars(&found).unwrap() == runtime.to_scalars(&wanted).unwrap());
    }
}

#[test]
fn a_rank_of_short_lines_is_that_of_a_sort() {
    for runtime in super::each_backend() {
        for (dtype, rank) in [(DType::Float32, 4), (DType::Int8, 0), (DType::Float16, 8), (DType::Int64, 3)] {
            let lines = small(&runtime, &[3, 3, 4100], dtype).permute(&[2, 0, 1]).unwrap();
            let sorted = runtime.sort(&runtime.reshape(&lines, &[4100, 9]).unwrap(), 1).unwrap();
            let wanted = runtime.to_scalars(&sorted.slice(1, Slice::range(rank, rank + 1)).unwrap()).unwrap();
            let before = runtime.stats().unwrap().launches;
            assert!(
                runtime.to_scalars(&runtime.element_of_rank(&lines, 2, rank).unwrap()).unwrap() == wanted,
                "{dtype}"
            );
            assert_eq!(runtime.stats().unwrap().launches - before, 1);
        }
    }
}
