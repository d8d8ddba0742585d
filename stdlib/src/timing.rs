//! What a program needs to time itself honestly: frit's own functions, and the module `time`.
//! Invariant: `sync` and the clocks of `time` finish array work, `clock` never does, and a sleep can be interrupted.

use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

use frit_interp::{Args, Builtin, Interpreter, Registry, Result, Value, error, limits};

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

pub(crate) fn register(registry: &mut Registry) {
    registry.functions("builtins", FUNCTIONS);
    registry.functions("time", TIME);
    registry.alias("time.monotonic", "time.perf_counter");
    registry.alias("time.monotonic_ns", "time.perf_counter_ns");
}

const FUNCTIONS: &[Builtin] = &[
    Builtin::new(
        "sync(*values)",
        "Computes these arrays, also inside tuples, lists and dicts, and waits. Only timing needs it.",
        ("x = arange(4) * 2\nsync(x)\nx", "array([0, 2, 4, 6])"),
        sync,
    ),
    Builtin::new(
        "clock()",
        "Seconds on a monotonic clock. It forces no work.",
        ("clock() <= clock()", "True"),
        |_, _| Ok(START.elapsed().as_secs_f64().into()),
    ),
    Builtin::new(
        "stats()",
        "Running totals: launches, compiles, bytes_in_use, peak_bytes, bytes_to_host and bytes_to_device.",
        ("before = stats()['launches']\nsync(sin(arange(999.0)) + 1)\nstats()['launches'] - before", "1"),
        stats,
    ),
];

const TIME: &[Builtin] = &[
    Builtin::new(
        "time()",
        "Seconds since 1970, once pending arrays are computed.",
        ("import time\ntime.time() > 1e9", "True"),
        |interp, _| after_work(interp, || since_1970().as_secs_f64()),
    ),
    Builtin::new(
        "time_ns()",
        "`time` in nanoseconds.",
        ("import time\ntime.time_ns() > 10**18", "True"),
        |interp, _| after_work(interp, || since_1970().as_nanos() as i128),
    ),
    Builtin::new(
        "perf_counter()",
        "Seconds on a clock that never goes back, once pending arrays are computed.",
        ("import time\ntime.perf_counter() <= time.perf_counter()", "True"),
        |interp, _| after_work(interp, || START.elapsed().as_secs_f64()),
    ),
    Builtin::new(
        "perf_counter_ns()",
        "`perf_counter` in nanoseconds.",
        ("import time\ntime.perf_counter_ns() <= time.perf_counter_ns()", "True"),
        |interp, _| after_work(interp, || START.elapsed().as_nanos() as i128),
    ),
    Builtin::new(
        "process_time()",
        "The seconds of processor time that all threads have used, once pending arrays are computed.",
        ("import time\ntime.process_time() <= time.process_time()", "True"),
        |interp, _| after_work(interp, || processor_time().as_secs_f64()),
    ),
    Builtin::new(
        "process_time_ns()",
        "`process_time` in nanoseconds.",
        ("import time\ntime.process_time_ns() > 0", "True"),
        |interp, _| after_work(interp, || processor_time().as_nanos() as i128),
    ),
    Builtin::new("sleep(seconds, /)", "Waits.", ("import time\nprint(time.sleep(0.001))", "None"), sleep),
];

/// A program written for NumPy takes each statement to be done when the next begins.
fn after_work<T: Into<Value>>(interp: &mut Interpreter, read_clock: fn() -> T) -> Result<Value> {
    interp.runtime().finish()?;
    Ok(read_clock().into())
}

fn processor_time() -> Duration {
    let mut used = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call only fills in `used`.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &raw mut used) };
    Duration::new(used.tv_sec as u64, used.tv_nsec as u32)
}

fn sync(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    // A plan takes memory for each of its arrays.
    const PLANNED_TOGETHER: usize = 4096;
    let mut arrays = args[0].arrays_among(usize::MAX).peekable();
    loop {
        let some: Vec<_> = arrays.by_ref().take(PLANNED_TOGETHER).collect();
        interp.runtime().sync(&some.iter().collect::<Vec<_>>())?;
        if arrays.peek().is_none() {
            return Ok(Value::None);
        }
        limits::check_room(1 << 20)?;
    }
}

fn stats(interp: &mut Interpreter, _: &Args) -> Result<Value> {
    let stats = interp.runtime().stats()?;
    let totals = [
        ("launches", stats.launches),
        ("compiles", stats.compiles),
        ("bytes_in_use", stats.bytes_in_use),
        ("peak_bytes", stats.peak_bytes),
        ("bytes_to_host", stats.bytes_to_host),
        ("bytes_to_device", stats.bytes_to_device),
    ];
    Ok(Value::dict(totals.map(|(name, total)| (name, total.into()))))
}

fn since_1970() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

fn sleep(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let wanted = Duration::try_from_secs_f64(args.float(interp, 0)?);
    let wanted = wanted.map_err(|_| error!(ValueError, "sleep length must be finite and not negative"))?;
    sleep_for(interp, wanted).map(Value::from)
}

pub(crate) fn sleep_for(interp: &mut Interpreter, wanted: Duration) -> Result<()> {
    /// How long Ctrl-C may have to wait.
    const NAP: Duration = Duration::from_millis(20);
    let start = Instant::now();
    interp.output().flush()?;
    while let Some(left) = wanted.checked_sub(start.elapsed()) {
        interp.check_interrupt()?;
        std::thread::sleep(left.min(NAP));
    }
    Ok(())
}
