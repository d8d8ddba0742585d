//! Turns a panic into an error that owns up to it.
//! Invariant: a panic under `contain` prints nothing, and leaves the variables as they were.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Mutex, Once, PoisonError};

use frit_interp::{Interpreter, Result, error};

/// Where the latest panic was. It is shared, since one on a pool's thread is caught on the session's.
static PLACE: Mutex<String> = Mutex::new(String::new());

/// Silences panics on all threads but the main one, which runs no program.
fn install_hook() {
    let default = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        let mut place = info.location().map(|place| format!(" at {place}")).unwrap_or_default();
        let backtrace = Backtrace::capture();
        if backtrace.status() == BacktraceStatus::Captured {
            place += &format!("\n{backtrace}");
        }
        *PLACE.lock().unwrap_or_else(PoisonError::into_inner) = place;
        if std::thread::current().name() == Some("main") {
            default(info);
        }
    }));
}

pub fn contain<T>(interp: &mut Interpreter, work: impl FnOnce(&mut Interpreter) -> Result<T>) -> Result<T> {
    static HOOK: Once = Once::new();
    if !cfg!(test) {
        HOOK.call_once(install_hook);
    }
    panic::catch_unwind(AssertUnwindSafe(|| work(interp))).unwrap_or_else(|payload| {
        interp.recover();
        let message = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref().copied());
        let place = std::mem::take(&mut *PLACE.lock().unwrap_or_else(PoisonError::into_inner));
        Err(error!(SystemError, "this is a bug in frit, not in your program: {}{place}", message.unwrap_or("a panic"))
            .at(interp.origin())
            .with_help("your variables are intact; please report this, with the input that caused it"))
    })
}

#[cfg(test)]
mod tests {
    use frit_gpu::DeviceId;
    use frit_interp::{Builtin, Captured, ErrorKind};

    use crate::session::{Options, Session};

    #[test]
    fn a_panic_is_reported_and_the_variables_stay() {
        let mut registry = frit_stdlib::registry();
        registry.functions("builtins", &[Builtin::new("broken()", "", ("", ""), |_, _| panic!("a slip"))]);
        let runtime = Options { device: Some(DeviceId::Cpu), ..Options::default() }.runtime();
        let mut session = Session::over(runtime, registry, Box::new(Captured::default()));
        let failure = session.run_script("t.gpu", "kept = 7\ndef f(): broken()\nf()").unwrap_err();
        assert_eq!(failure.kind, ErrorKind::SystemError);
        assert!(failure.plain.contains("a bug in frit, not in your program: a slip"), "{}", failure.plain);
        assert!(failure.plain.contains("t.gpu:2"), "{}", failure.plain);
        assert_eq!(session.evaluate("[kept for _ in range(2)]").unwrap(), "[7, 7]");
    }
}
