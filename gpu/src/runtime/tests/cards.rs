//! What a card does not promise: time enough for a long launch, an order of blocks, or two stores arriving together.

use crate::cuda::Emulated;
use crate::{Array, DType, DeviceId, Func, Operand, Reduction, Runtime, Scalar};

/// Four multiprocessors at this many kHz make a launch long at 400,000 instructions.
const SLOW_CLOCK: u32 = 100;

pub fn apply<'a>(runtime: &Runtime, func: Func, a: &'a Array, b: impl Into<Operand<'a>>) -> Array {
    runtime.apply(func, &[a.into(), b.into()]).unwrap()
}

/// Stored integers in no order.
pub fn scrambled(runtime: &Runtime, shape: &[usize]) -> Array {
    let numbers = runtime.arange(shape.iter().product()).unwrap();
    let numbers = apply(runtime, Func::Remainder, &apply(runtime, Func::Multiply, &numbers, 7919), 1009);
    let numbers = runtime.reshape(&numbers, shape).unwrap();
    runtime.sync(&[&numbers]).unwrap();
    numbers
}

fn values(runtime: &Runtime, array: &Array) -> Vec<i64> {
    runtime.to_vec(array).unwrap()
}

#[test]
fn a_card_with_a_watchdog_runs_long_work_in_many_launches() {
    /// The sum of `maximum` over all pairs, which is never stored.
    fn pairs(runtime: &Runtime, shape: [usize; 2], axes: &[usize]) -> Array {
        let (column, row) = (scrambled(runtime, &[shape[0], 1]), scrambled(runtime, &[shape[1]]));
        runtime.reduce(Reduction::Sum, &apply(runtime, Func::Maximum, &column, &row), axes, DType::Int64).unwrap()
    }
    type Work = fn(&Runtime) -> Array;
    let works: [(&str, Work); 7] = [
        ("map", |runtime| apply(runtime, Func::Maximum, &scrambled(runtime, &[400, 1]), &scrambled(runtime, &[400]))),
        ("total", |runtime| pairs(runtime, [700, 700], &[0, 1])),
        ("rows", |runtime| pairs(runtime, [9, 30_000], &[1])),
        ("columns", |runtime| pairs(runtime, [5000, 70], &[0])),
        ("more split rows than counters", |runtime| pairs(runtime, [4100, 1100], &[1])),
        ("scan", |runtime| runtime.accumulate(Func::Add, &scrambled(runtime, &[60_000]), 0, DType::Int64).unwrap()),
        ("product", |runtime| {
            runtime.matmul(&scrambled(runtime, &[300, 40]), &scrambled(runtime, &[40, 300])).unwrap()
        }),
    ];
    let cpu = Runtime::new(Some(DeviceId::Cpu));
    let card = Runtime::on(Emulated { watchdog_kilohertz: Some(SLOW_CLOCK), ..Emulated::new(1) });
    for (name, work) in works {
        let (pending, before) = (work(&card), card.stats().unwrap().launches);
        assert!(values(&card, &pending) == values(&cpu, &work(&cpu)), "{name}");
        assert!(card.stats().unwrap().launches - before >= 3, "{name}");
    }
    let (brief, before) = (pairs(&card, [20, 20], &[0, 1]), card.stats().unwrap().launches);
    card.sync(&[&brief]).unwrap();
    assert_eq!(card.stats().unwrap().launches - before, 1);
}

#[test]
fn a_card_with_a_watchdog_leaves_long_serial_work_to_the_cpu() {
    let card = Runtime::on(Emulated { watchdog_kilohertz: Some(SLOW_CLOCK), ..Emulated::new(1) });
    let [got, wanted] = [&card, &Runtime::new(Some(DeviceId::Cpu))].map(|runtime| {
        let (numbers, start) = (scrambled(runtime, &[5000]), runtime.arange(1).unwrap());
        let running = runtime.accumulate(Func::Subtract, &numbers, 0, DType::Int64).unwrap();
        let last = runtime.reduce_at(Func::Subtract, &numbers, &start, 0, DType::Int64).unwrap();
        assert_eq!((running.placement(), last.placement()), (None, None));
        [running, last].map(|array| values(runtime, &array))
    });
    assert!(got == wanted && card.stats().unwrap().bytes_to_device >= 2 * 5000 * 8);
}

#[test]
fn scans_and_sorts_need_no_order_of_blocks() {
    let card = Runtime::on(Emulated { runs_backwards: true, ..Emulated::new(1) });
    let [got, wanted] = [card, Runtime::new(Some(DeviceId::Cpu))].map(|runtime| {
        let (long, rows) = (scrambled(&runtime, &[150_000]), scrambled(&runtime, &[2, 9000]));
        let results = [runtime.accumulate(Func::Add, &long, 0, DType::Int64), runtime.argsort(&rows, 1)];
        results.map(|result| values(&runtime, &result.unwrap()))
    });
    assert!(got == wanted);
}

/// A complex number is two stores, of which the host might see only one.
#[test]
fn the_host_reads_a_complex_result_only_after_its_kernel() {
    let card = Runtime::on(Emulated::new(1));
    for (dtype, is_copied) in [(DType::Float64, false), (DType::Complex64, true)] {
        let total = card.reduce(Reduction::Sum, &card.arange(1000).unwrap(), &[0], dtype).unwrap();
        assert_eq!(card.item(&total).unwrap(), Scalar::from(499_500.0).cast(dtype));
        assert_eq!(card.stats().unwrap().bytes_in_use > 0, is_copied, "{dtype}");
    }
}
