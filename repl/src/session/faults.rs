//! What the session knows about a fault that the code which met it did not: the variables that it concerns.

use frit_interp::{Error, ErrorKind, Interpreter, Value};

use crate::{units, variables};

const LARGEST_VARIABLES: usize = 5;
/// A container this long may be what fills the host's memory.
const MANY_ITEMS: usize = 100_000;
const LOST_VARIABLES: usize = 30;

/// Gives up any card whose context is lost, and says once what went with it.
pub fn take_loss(interp: &Interpreter) -> Option<String> {
    let runtime = interp.runtime();
    let cards: Vec<String> = runtime.abandon_lost_devices().iter().map(ToString::to_string).collect();
    if cards.is_empty() {
        return None;
    }
    let is_lost = |value: &Value| variables::arrays_in(value).iter().any(|array| runtime.is_lost(array));
    let names: Vec<_> =
        interp.globals().into_iter().filter(|(_, value)| is_lost(value)).map(|(name, _)| name).collect();
    let lost = match names.len() {
        0 => "no variable went with it".to_owned(),
        1..=LOST_VARIABLES => format!("with it the arrays in {}", names.join(", ")),
        all => {
            format!("with it the arrays in {} and {} more", names[..LOST_VARIABLES].join(", "), all - LOST_VARIABLES)
        }
    };
    let next = match runtime.current_device() {
        Ok((id, _)) => format!("The rest are intact, and work goes on with {id}."),
        Err(_) => "The rest are intact: to go on with them, enter %device cpu".to_owned(),
    };
    Some(format!("{} is lost, and {lost}. {next}", cards.join(" and ")))
}

pub fn with_advice(interp: &Interpreter, error: Error, loss: Option<String>) -> Error {
    let advice = loss.or_else(|| largest_variables(interp).filter(|_| error.kind() == ErrorKind::MemoryError));
    match (advice, error.help().map(str::to_owned)) {
        (Some(advice), Some(help)) => error.with_help(format!("{help}\n      {advice}")),
        (Some(advice), None) => error.with_help(advice),
        (None, _) => error,
    }
}

fn largest_variables(interp: &Interpreter) -> Option<String> {
    let holdings = variables::largest(interp);
    let stored = holdings.iter().filter(|holding| holding.stored_bytes > 0).take(LARGEST_VARIABLES);
    let mut named: Vec<_> = stored.map(|each| format!("{} ({})", each.name, units::bytes(each.stored_bytes))).collect();
    let lengths = interp.globals().into_iter().filter_map(|(name, value)| Some((value.item_count()?, name)));
    if let Some((length, name)) = lengths.max().filter(|(length, _)| *length >= MANY_ITEMS) {
        named.push(format!("{name} ({})", units::count(length, "item")));
    }
    (!named.is_empty()).then(|| format!("`del` frees a variable's memory; the largest are {}", named.join(", ")))
}

#[cfg(test)]
mod tests {
    use frit_gpu::DeviceId;
    use frit_gpu::kernel::{Format, Sharing, Special, Ty};
    use frit_interp::Captured;

    use crate::session::{Options, Session};

    const EMULATED: &str = "FRIT_EMULATED_GPUS";

    /// A session whose card has just run a kernel that writes to nowhere.
    fn after_a_crash(device: Option<DeviceId>) -> Session {
        let mut session = Session::new(Options { device, ..Options::default() }, Box::new(Captured::default()));
        let setup = "stored = rand(5000); sync(stored); pending = [stored + 1]; typed = array([1, 2]); n = 4";
        session.run_script("setup", setup).unwrap();
        let card = session.interp.runtime().device().unwrap();
        let wild = card.kernel(&"wild", |b| {
            let thread = b.special(Special::Thread);
            b.pointer_param(Format::Full(Ty::U32), Sharing::Plain).store(thread, thread);
            b.finish("wild", 32)
        });
        _ = card.launch(&wild.unwrap(), 1, &[256]);
        session
    }

    #[test]
    fn a_lost_card_is_told_once_and_the_session_goes_on() {
        // Other tests share this process's environment, so this one runs again in its own.
        if std::env::var_os(EMULATED).is_none() {
            let mut again = std::process::Command::new(std::env::current_exe().unwrap());
            let output = again.arg("a_lost_card_is_told_once").env(EMULATED, "1").output().unwrap();
            let report = String::from_utf8_lossy(&output.stdout);
            return assert!(report.contains("1 passed"), "{report}");
        }
        for device in [None, Some(DeviceId::Cuda(0))] {
            let mut session = after_a_crash(device);
            let told = session.evaluate("sum(stored)").unwrap_err().plain;
            assert!(told.contains("cuda:0 is lost, and with it the arrays in stored, pending. "), "{told}");
            if device.is_some() {
                assert!(session.evaluate("sum(rand(5000))").unwrap_err().plain.contains("select another device"));
                session.run_script("next", "%device cpu").unwrap();
            }
            assert_eq!(session.evaluate("int(sum(typed * n + arange(5000)[:, None] * 0))").unwrap(), "60000");
            assert!(!session.evaluate("pending").unwrap_err().plain.contains("with it the arrays"));
        }
    }
}
