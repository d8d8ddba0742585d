//! `%racecheck`: runs a statement with its kernels by hand on the CPU, and names the accesses that race.

use frit_interp::{Command, Interpreter, Result, Value};

use super::say;
use super::statement::Statement;
use crate::units;

pub fn racecheck(interp: &mut Interpreter, command: &Command) -> Result<Value> {
    let mut statement = Statement::required(interp, command, &command.argument)?;
    let (result, report) = frit_loops::check_races(|| statement.complete(interp));
    // A race may be the very cause of an error.
    for race in &report.races {
        let memory = if race.is_shared { "shared" } else { "global" };
        let mut text = format!("Race in {memory} memory, in {}():", race.kernel);
        for access in &race.accesses {
            let place = interp.sources().locate(access.span);
            let place = place.map_or(String::new(), |place| format!(" at {place}: {}", place.line_text().trim()));
            text += &format!("\n  {} {}{place}", access.thread, access.verb);
        }
        say(interp, text)?;
    }
    let value = result?;
    match report.launches {
        0 => say(interp, "This launches no kernel by hand.")?,
        launches if report.races.is_empty() => {
            say(interp, format!("No race in {}.", units::count(launches, "launch")))?
        }
        _ => Value::None,
    };
    Ok(value)
}
