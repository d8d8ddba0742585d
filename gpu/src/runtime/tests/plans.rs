//! Counts of launches, compiles and bytes, which catch a lost fusion with no timing.

use super::each_backend;
use crate::{Array, DType, Distribution, ErrorKind, Func, Operand, RandomStream, Reduction, Runtime, Slice};

struct Bench(Runtime);

/// What some work took.
#[derive(Debug, PartialEq)]
struct Cost {
    launches: u64,
    /// In whole MiB.
    allocated: u64,
}

impl Bench {
    /// These are tests of plans, so even tiny work is planned.
    fn each() -> [Bench; 2] {
        each_backend().map(|runtime| {
            runtime.set_tiny_work_on_host(false);
            Bench(runtime)
        })
    }

    fn stored(&self, shape: &[usize]) -> Array {
        let array =
            self.0.random(&mut RandomStream::seeded(&[1]), Distribution::Uniform, shape, DType::Float32).unwrap();
        self.0.sync(&[&array]).unwrap();
        array
    }

    fn op<'a>(&self, func: Func, a: impl Into<Operand<'a>>, b: impl Into<Operand<'a>>) -> Array {
        self.0.apply(func, &[a.into(), b.into()][..func.arity()]).unwrap()
    }

    /// Keeps the axis.
    fn reduce(&self, reduction: Reduction, a: &Array, axis: usize) -> Array {
        self.0.reduce(reduction, a, &[axis], a.dtype()).unwrap().insert_axis(axis).unwrap()
    }

    fn cost(&self, work: impl FnOnce() -> Array) -> Cost {
        let before = self.0.stats().unwrap();
        let result = work();
        self.0.sync(&[&result]).unwrap();
        let after = self.0.stats().unwrap();
        Cost {
            launches: after.launches - before.launches,
            allocated: (after.bytes_allocated - before.bytes_allocated) >> 20,
        }
    }
}

fn window(array: &Array, starts: [usize; 2], extent: usize) -> Array {
    let slice = |axis: usize| Slice::range(starts[axis], starts[axis] + extent);
    array.slice(0, slice(0)).unwrap().slice(1, slice(1)).unwrap()
}

#[test]
fn named_random_draws_fuse_into_a_sum_and_never_reach_memory() {
    for bench in Bench::each() {
        let mut stream = RandomStream::seeded(&[7]);
        let [x, y] =
            [(); 2].map(|()| bench.0.random(&mut stream, Distribution::Uniform, &[400_000], DType::Float64).unwrap());
        let inside = bench.op(
            Func::Less,
            &bench.op(Func::Add, &bench.op(Func::Square, &x, 0), &bench.op(Func::Square, &y, 0)),
            1,
        );
        let count = bench.0.reduce(Reduction::Sum, &inside, &[0], DType::Int64).unwrap();
        assert_eq!(bench.cost(|| count.clone()), Cost { launches: 1, allocated: 0 });
        assert!((bench.0.to_vec::<f64>(&count).unwrap()[0] / 100_000.0 - std::f64::consts::PI).abs() < 0.02);
    }
}

#[test]
fn softmax_is_one_kernel() {
    for bench in Bench::each() {
        let x = bench.stored(&[256, 1024]);
        let softmax = || {
            let e = bench.op(Func::Exp, &bench.op(Func::Subtract, &x, &bench.reduce(Reduction::Max, &x, 1)), 0);
            bench.op(Func::Divide, &e, &bench.reduce(Reduction::Sum, &e, 1))
        };
        assert_eq!(bench.cost(softmax), Cost { launches: 1, allocated: 1 });
    }
}

#[test]
fn a_short_sum_nests_in_an_argmin() {
    for bench in Bench::each() {
        let (points, centres) = (bench.stored(&[8192, 1, 8]), bench.stored(&[1, 64, 8]));
        let nearest = || {
            let squares = bench.op(Func::Square, &bench.op(Func::Subtract, &points, &centres), 0);
            bench.reduce(Reduction::ArgMin, &bench.reduce(Reduction::Sum, &squares, 2), 1)
        };
        assert_eq!(bench.cost(nearest), Cost { launches: 1, allocated: 0 });
    }
}

#[test]
fn sibling_reductions_share_a_kernel_and_equal_ones_are_one() {
    for bench in Bench::each() {
        let x = bench.stored(&[20_000, 16]);
        let scaled = || {
            let range =
                bench.op(Func::Subtract, &bench.reduce(Reduction::Max, &x, 0), &bench.reduce(Reduction::Min, &x, 0));
            bench.op(Func::Divide, &bench.op(Func::Subtract, &x, &bench.reduce(Reduction::Min, &x, 0)), &range)
        };
        assert_eq!(bench.cost(scaled).launches, 2);
    }
}

#[test]
fn means_of_one_array_share_a_pass() {
    for bench in Bench::each() {
        let x = bench.stored(&[100_000, 64]);
        let mean = |terms: &Array| bench.op(Func::Divide, &bench.reduce(Reduction::Sum, terms, 0), 100_000);
        let scaled = || {
            let centred = bench.op(Func::Subtract, &x, &mean(&x));
            bench.op(Func::Divide, &centred, &bench.op(Func::Sqrt, &mean(&bench.op(Func::Square, &x, 0)), 0))
        };
        assert_eq!(bench.cost(scaled).launches, 2);
    }
}

#[test]
fn a_result_that_the_host_awaits_takes_no_memory_on_a_gpu() {
    let [_, bench] = Bench::each();
    let x = bench.0.arange(100).unwrap();
    // The last has the bits of an empty mailbox.
    for (dtype, last) in [(DType::Int8, -7), (DType::Float16, 300), (DType::Int64, 0xA5F1_96E7_C3D2_B48D_u64 as i64)] {
        let least = bench.0.reduce(Reduction::Min, &bench.op(Func::Add, &x, last), &[0], dtype).unwrap();
        assert_eq!(bench.0.item(&least).unwrap(), crate::Scalar::from(last).cast(dtype));
        assert_eq!(bench.0.stats().unwrap().bytes_in_use, 0);
        let again = bench.op(Func::Equal, &bench.0.cast(&least, DType::Int64).unwrap(), last);
        assert_eq!(bench.0.item(&again).unwrap(), true.into());
    }
}

#[test]
fn a_long_scan_takes_one_pass_on_a_gpu() {
    let [_, bench] = Bench::each();
    // Enough tiles for three levels of records.
    let count = 1030 * 4096 + 5;
    let odd = bench.op(Func::BitwiseAnd, &bench.0.arange(count).unwrap(), 1);
    let sums = bench.0.accumulate(Func::Add, &odd, 0, DType::Int64).unwrap();
    assert_eq!(bench.cost(|| sums.clone()), Cost { launches: 1, allocated: 32 });
    let found = bench.0.to_vec::<i64>(&sums).unwrap();
    assert!(found.iter().zip(1..).all(|(&sum, seen)| sum == seen / 2));
}

#[test]
fn a_stencil_takes_one_pass_for_eight_steps_and_one_more_grid() {
    for bench in Bench::each() {
        let u = bench.stored(&[512, 512]);
        let steps = || {
            for _ in 0..40 {
                let sum = bench.op(Func::Add, &window(&u, [0, 1], 510), &window(&u, [1, 2], 510));
                bench.0.assign(&window(&u, [1, 1], 510), (&bench.op(Func::Multiply, &sum, 0.5)).into()).unwrap();
                drop(sum);
                bench.0.back_edge().unwrap();
            }
            u.clone()
        };
        assert_eq!(bench.cost(steps).launches, 5);
        assert_eq!(bench.0.stats().unwrap().peak_bytes >> 20, 2);
        assert_eq!(bench.0.stats().unwrap().compiles, 2);
    }
}

#[test]
fn writes_reuse_the_buffer_unless_the_old_value_is_still_wanted() {
    for bench in Bench::each() {
        let a = bench.stored(&[1024, 1024]);
        let row = |index| a.pick(0, index).unwrap();
        let swap_rows = || {
            let kept = bench.0.copy(&row(1)).unwrap();
            bench.0.assign(&row(1), (&row(2)).into()).unwrap();
            bench.0.assign(&row(2), (&kept).into()).unwrap();
            a.clone()
        };
        let launches = if bench.0.device().unwrap().target().has_warps() { 2 } else { 3 };
        assert_eq!(bench.cost(swap_rows), Cost { launches, allocated: 0 });
        let add_one = || bench.0.assign(&a, (&bench.op(Func::Add, &a, 1)).into()).map(|()| a.clone()).unwrap();
        assert_eq!(bench.cost(add_one), Cost { launches: 1, allocated: 0 });
        let old = bench.0.copy(&a).unwrap();
        assert_eq!(bench.cost(add_one), Cost { launches: 1, allocated: 4 });
        assert!(bench.0.to_vec::<f32>(&old).unwrap().iter().all(|&value| value <= 2.0));
    }
}

#[test]
fn other_sizes_offsets_and_scalars_compile_nothing() {
    for bench in Bench::each() {
        let x = bench.stored(&[2000]);
        let total = |k: usize| {
            let part = bench.op(Func::Multiply, &x.slice(0, Slice::range(k, 1000 + 2 * k)).unwrap(), k as f64 + 0.5);
            bench.0.sync(&[&bench.0.reduce(Reduction::Sum, &part, &[0], DType::Float32).unwrap()]).unwrap();
            bench.0.stats().unwrap().compiles
        };
        assert_eq!(total(0), (1..30).map(total).last().unwrap());
    }
}

#[test]
fn a_loop_on_small_arrays_takes_many_steps_to_a_launch() {
    for bench in Bench::each() {
        let start = bench.stored(&[64]);
        let step = |x: Array, _| {
            let next = bench.op(Func::Add, &bench.op(Func::Multiply, &x, 0.5), 1.0);
            drop(x);
            bench.0.back_edge().map(|()| next).unwrap()
        };
        assert!(bench.cost(|| (0..1000).fold(start.clone(), step)).launches <= 21);
        let compiles = bench.0.stats().unwrap().compiles;
        bench.cost(|| (0..1000).fold(start.clone(), step));
        assert_eq!(bench.0.stats().unwrap().compiles, compiles);
    }
}

#[test]
fn an_array_too_large_to_store_can_be_read_in_part_and_fails_cleanly() {
    for bench in Bench::each() {
        let huge = bench.op(Func::Multiply, &bench.0.arange(10_usize.pow(14)).unwrap(), 2);
        let corners: Vec<_> = [0_i64, 199_999_999_999_998].map(Into::into).to_vec();
        assert_eq!(bench.0.sync(&[&huge]).unwrap_err().kind, ErrorKind::Memory);
        assert_eq!(bench.0.corners(&huge, 1).unwrap(), corners);
    }
}

#[test]
fn a_failed_check_is_raised_though_dropped_and_again_when_its_value_is_read() {
    for bench in Bench::each() {
        let powers = || bench.op(Func::Power, 2, &bench.op(Func::Subtract, &bench.0.arange(5).unwrap(), 2));
        drop(powers());
        assert_eq!(bench.0.settle().unwrap_err().kind, ErrorKind::Value);
        assert_eq!(bench.0.settle(), Ok(()));
        let derived = bench.op(Func::Add, &powers(), 1);
        (0..2).for_each(|_| assert_eq!(bench.0.to_scalars(&derived).unwrap_err().kind, ErrorKind::Value));
    }
}

#[test]
fn a_failed_write_leaves_its_target_as_it_was() {
    for (bench, length) in Bench::each().iter().flat_map(|bench| [(bench, 2), (bench, 4)]) {
        let target = bench.0.arange(4).unwrap();
        let bad = bench.op(Func::Power, 2, &bench.op(Func::Subtract, &bench.0.arange(length).unwrap(), 1));
        bench.0.assign(&target.slice(0, Slice::range(0, length)).unwrap(), (&bad).into()).unwrap();
        assert_eq!(bench.0.to_vec::<i64>(&target).unwrap_err().kind, ErrorKind::Value);
        assert_eq!(bench.0.to_vec::<i64>(&target), Ok(vec![0, 1, 2, 3]));
    }
}

#[test]
fn an_interrupted_check_runs_when_its_value_is_read() {
    for bench in Bench::each() {
        let powers = |first: i64| bench.op(Func::Power, 2, &bench.op(Func::Add, &bench.0.arange(3).unwrap(), first));
        let (good, bad) = (powers(0), powers(-1));
        bench.0.interrupt().raise();
        assert_eq!(bench.0.settle().unwrap_err().kind, ErrorKind::Interrupted);
        bench.0.interrupt().clear();
        assert_eq!(bench.0.to_vec::<i64>(&good), Ok(vec![1, 2, 4]));
        assert_eq!(bench.0.to_vec::<i64>(&bench.op(Func::Add, &good, &bad)).unwrap_err().kind, ErrorKind::Value);
    }
}

#[test]
fn an_interrupt_stops_a_long_reduction_and_leaves_it_pending() {
    for bench in Bench::each() {
        let endless =
            bench.0.reduce(Reduction::Max, &bench.0.arange(10_usize.pow(15)).unwrap(), &[0], DType::Int64).unwrap();
        let interrupt = bench.0.interrupt().clone();
        let raiser = std::thread::spawn(move || {
            std::thread::sleep(std::time::Duration::from_millis(200));
            interrupt.raise();
        });
        assert_eq!(bench.0.item(&endless).unwrap_err().kind, ErrorKind::Interrupted);
        raiser.join().unwrap();
        bench.0.interrupt().clear();
        assert!(endless.is_pending());
        let total = bench.0.reduce(Reduction::Sum, &bench.0.arange(1_000_000).unwrap(), &[0], DType::Int64).unwrap();
        assert_eq!(bench.0.item(&total).unwrap(), 499_999_500_000_i64.into());
    }
}

#[test]
fn an_interrupted_update_in_place_is_undone_and_can_run_again() {
    let (runtime, count) = (Runtime::new(Some(crate::DeviceId::Cpu)), (1 << 27) + 1);
    let target = runtime.full(&[1], 2.0_f64.into()).unwrap();
    runtime.sync(&[&target]).unwrap();
    let places = runtime.full(&[count], 0_i64.into()).unwrap();
    runtime.apply_at(Func::NextAfter, &target, &[crate::Index::Array(places)], Some(3.0.into())).unwrap();
    let interrupt = runtime.interrupt().clone();
    let raiser = std::thread::spawn(move || {
        std::thread::sleep(std::time::Duration::from_millis(400));
        interrupt.raise();
    });
    // Wherever the interrupt lands, each update must count once.
    _ = runtime.sync(&[&target]);
    raiser.join().unwrap();
    runtime.interrupt().clear();
    assert_eq!(runtime.to_vec::<f64>(&target), Ok(vec![f64::from_bits(2.0_f64.to_bits() + count as u64)]));
}

#[test]
fn work_in_fortran_order_fuses_as_work_in_c_order_does() {
    for bench in Bench::each() {
        let a = bench.stored(&[512, 1024]).transpose();
        let cost = bench.cost(|| {
            let b = bench.op(Func::Multiply, &a, 2.0);
            bench.0.assign(&b, (&bench.op(Func::Add, &b, &a)).into()).unwrap();
            assert!(b.layout().is_fortran_contiguous());
            b
        });
        assert_eq!(cost, Cost { launches: 1, allocated: 2 });
    }
}

#[test]
fn products_that_read_one_matrix_crosswise_have_a_kernel_each() {
    for bench in Bench::each() {
        let (matrix, x, y) = (bench.stored(&[300, 300]), bench.stored(&[300]), bench.stored(&[300]));
        let sum = |a: Array, b: Array| bench.op(Func::Add, &a, &b);
        let product = |a, b| bench.0.matmul(a, b).unwrap();
        assert_eq!(bench.cost(|| sum(product(&matrix, &x), product(&matrix, &y))).launches, 1);
        assert_eq!(bench.cost(|| sum(product(&matrix, &x), product(&y, &matrix))).launches, 2);
    }
}

#[test]
fn a_gpu_packs_small_arrays_by_one_mask_together() {
    for bench in Bench::each() {
        let arrays = [0; 4].map(|_| bench.stored(&[40, 100]));
        let mask = bench.op(Func::Less, &arrays[0], 0.5);
        bench.0.sync(&[&mask]).unwrap();
        let kept: Vec<f32> = bench.0.to_vec::<f32>(&arrays[0]).unwrap().into_iter().filter(|&x| x < 0.5).collect();
        let before = bench.0.stats().unwrap().launches;
        let packed = arrays.map(|array| bench.0.compact(&array, &mask).unwrap());
        bench.0.sync(&packed.each_ref()).unwrap();
        let launches = bench.0.stats().unwrap().launches - before;
        // The count, the positions, and all the gathers.
        assert!(launches == 3 || bench.0.is_on_cpu(), "{launches} launches");
        assert_eq!(bench.0.to_vec::<f32>(&packed[0]).unwrap(), kept);
    }
}

#[test]
fn steps_of_a_stencil_share_a_pass_until_something_wants_one() {
    for bench in Bench::each() {
        let start = bench.stored(&[520, 520]);
        let run = |kept_step: usize| {
            let (grid, mut kept) = (bench.0.copy(&start).unwrap(), Vec::new());
            for step in 1..=16 {
                let sum = bench.op(Func::Add, &window(&grid, [0, 1], 518), &window(&grid, [1, 2], 518));
                bench.0.assign(&window(&grid, [1, 1], 518), (&sum).into()).unwrap();
                kept.extend((step == kept_step).then(|| bench.0.copy(&grid).unwrap()));
            }
            bench.cost(|| grid).launches
        };
        assert_eq!([run(0), run(10)], [2, 3]);
    }
}

#[test]
fn writes_to_each_component_in_turn_are_one_pass() {
    for bench in Bench::each() {
        let cells = bench.stored(&[20_000, 4]);
        let write_all = || {
            for component in (0..4).chain(0..4) {
                let reversed = cells.pick(1, component).unwrap().slice(0, Slice { step: Some(-1), ..Slice::default() });
                let value = bench.op(Func::Add, &reversed.unwrap(), 1.0);
                bench.0.assign(&cells.pick(1, component).unwrap(), (&value).into()).unwrap();
            }
            cells.clone()
        };
        assert_eq!(bench.cost(write_all).launches, 1);
    }
}

#[test]
fn a_long_formula_is_not_cut_where_many_terms_are_open() {
    let [bench, _] = Bench::each();
    let x = bench.stored(&[1 << 18]);
    let formula = || {
        let terms: Vec<Array> = (2..22).map(|k| bench.op(Func::Exp, &bench.op(Func::Divide, &x, k), 0)).collect();
        let product = terms.iter().fold(x.clone(), |product, term| bench.op(Func::Multiply, &product, term));
        terms.iter().fold(product, |sum, term| bench.op(Func::Tanh, &bench.op(Func::Add, &sum, term), 0))
    };
    assert!(bench.cost(formula).allocated <= 8);
}

#[test]
fn a_formula_needs_no_new_kernel_after_the_use_that_stores_it() {
    let [_, bench] = Bench::each();
    let counts = bench.0.cast(&bench.0.arange(300_000).unwrap(), DType::Float32).unwrap();
    let formula = bench.op(Func::Sin, &counts, 0);
    drop(counts);
    let [first, second, third] = [(); 3].map(|()| {
        let cost = bench.cost(|| bench.reduce(Reduction::Sum, &formula, 0));
        (cost.allocated, bench.0.stats().unwrap().compiles)
    });
    assert_eq!([first.0, second.0, third.0], [0, 1, 0]);
    assert_eq!(third.1, second.1);
}
