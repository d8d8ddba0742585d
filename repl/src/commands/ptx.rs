//! `%ptx`: the code of kernels, as a GPU would be given it.
//! Invariant: the plain text is whole modules and nothing else, so that each assembles as it stands.

use colored::{Color, Colorize};
use frit_gpu::cuda::OLDEST_CAPABILITY;
use frit_gpu::device::StepReport;
use frit_interp::{Command, Display, Interpreter, Result, Value};
use indexmap::IndexSet;

use super::arguments::take_option;
use super::misuse;
use super::statement::Statement;
use crate::html;

pub fn ptx(interp: &mut Interpreter, command: &Command) -> Result<Value> {
    let (modules, _) = modules(interp, command)?;
    show_assembly(interp, &modules.into_iter().collect::<Vec<_>>().join("\n"))
}

/// The distinct modules that the command asks for, and the capability that they are written for.
pub fn modules(interp: &mut Interpreter, command: &Command) -> Result<(IndexSet<String>, u32)> {
    let mut rest = command.argument.as_str();
    let capability = match take_option(&mut rest, "--arch") {
        Some(name) => (name.strip_prefix("sm_").and_then(|number| number.trim_end_matches(['a', 'f']).parse().ok()))
            .filter(|capability| (OLDEST_CAPABILITY..1000).contains(capability))
            .ok_or_else(|| misuse(command, format!("'{name}' is not an architecture from sm_35 on, such as sm_90")))?,
        None => interp.runtime().gpu_capability()?,
    };
    let (steps, nothing) = match Statement::optional(interp, command, rest)? {
        Some(mut statement) => {
            // A small example is the natural way to ask for a kernel's code.
            let was_on = interp.runtime().set_tiny_work_on_host(false);
            let steps = statement.steps(interp, true);
            interp.runtime().set_tiny_work_on_host(was_on);
            let (ran, pending) = steps?;
            ([ran, pending].concat(), "this needs no kernel: it is stored already, or holds no array")
        }
        None => {
            (interp.runtime().last_steps(true)?, "no kernel has run yet; give an expression, such as sqrt(rand(9))")
        }
    };
    let launches = || steps.iter().flat_map(|step| &step.launches);
    let modules_of = |step: &StepReport| {
        // PTX is ASCII, and a function's name may not be.
        let resources = step.resources.replace(|c: char| !c.is_ascii(), "?");
        let heading = if resources.is_empty() { resources } else { format!("// {resources}.\n") };
        step.launches.iter().filter_map(|launch| Some(heading.clone() + &launch.ptx(capability)?)).collect::<Vec<_>>()
    };
    let modules: IndexSet<String> = steps.iter().flat_map(modules_of).collect();
    if modules.is_empty() {
        let others: IndexSet<&str> = launches().map(|launch| launch.name.as_str()).collect();
        match Vec::from_iter(others).join(", ").as_str() {
            "" => interp.notice(nothing),
            others => interp.notice(&format!("this runs no generated kernel, only: {others}")),
        }
    }
    Ok((modules, capability))
}

/// Shows PTX or SASS, in colour where there is any.
pub fn show_assembly(interp: &mut Interpreter, code: &str) -> Result<Value> {
    let code = code.trim_end();
    if code.is_empty() {
        return Ok(Value::None);
    }
    let pieces = || code.split_inclusive('\n').flat_map(pieces);
    let ansi = pieces().map(|(text, colour)| colour.map_or(text.normal(), |colour| text.color(colour)).to_string());
    let (ansi, html) = (Some(ansi.collect()), Some(html::listing(pieces())));
    interp.display(&Display { ansi, html, ..Display::text(code) }).map(Value::from)
}

/// Splits a line into pieces that each have one colour.
fn pieces(line: &str) -> Vec<(&str, Option<Color>)> {
    let is_word = |c: char| c.is_ascii_alphanumeric() || "_.%$@!".contains(c);
    let (mut rest, mut pieces, mut has_opcode) = (line, Vec::new(), false);
    while let Some(first) = rest.chars().next() {
        let (length, colour) = if rest.starts_with("//") {
            (rest.trim_end().len(), Some(Color::Green))
        } else if let Some(end) = rest.strip_prefix("/*").and_then(|after| after.find("*/")) {
            (end + 4, Some(Color::BrightBlack))
        } else if is_word(first) {
            let length = rest.find(|c| !is_word(c)).unwrap_or(rest.len());
            let colour = match first {
                _ if rest[length..].starts_with(':') => Some(Color::Yellow),
                '@' | '$' => Some(Color::Yellow),
                '.' => Some(Color::Magenta),
                '0'..='9' => Some(Color::Cyan),
                'a'..='z' | 'A'..='Z' if !has_opcode => Some(Color::Blue),
                _ => None,
            };
            has_opcode |= first != '@';
            (length, colour)
        } else {
            (first.len_utf8(), None)
        };
        pieces.push((&rest[..length], colour));
        rest = &rest[length..];
    }
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn colouring_keeps_the_text() {
        let line = "  @%p1 add.rn.f32 %f1, %f2, 0f3F800000; // é + 1\n";
        assert_eq!(pieces(line).iter().map(|piece| piece.0).collect::<String>(), line);
        let coloured: Vec<_> = pieces(line).into_iter().filter_map(|(text, colour)| colour.map(|_| text)).collect();
        assert_eq!(coloured, ["@%p1", "add.rn.f32", "0f3F800000", "// é + 1"]);
    }
}
