//! Judges a program's output, or its error.
//! Invariant: text must match exactly, but a float of four or more digits may be off by one in its last.

use crate::failure::Failure;

/// What is wrong, if anything.
pub type Verdict = Result<(), String>;

pub fn outputs(got: &str, wanted: &str) -> Verdict {
    let (mut got, mut wanted) = (got.lines(), wanted.lines());
    for number in 1.. {
        match (got.next(), wanted.next()) {
            (None, None) => break,
            (Some(got), Some(wanted)) if same_line(got, wanted) => {}
            (got, wanted) => {
                let [got, wanted] =
                    [got, wanted].map(|line| line.map_or("nothing".to_owned(), |line| format!("`{line:.120}`")));
                return Err(format!("output line {number}: got {got}, wanted {wanted}"));
            }
        }
    }
    Ok(())
}

fn same_line(mut got: &str, mut wanted: &str) -> bool {
    while !got.is_empty() && !wanted.is_empty() {
        let (ours, theirs) = (take_piece(&mut got), take_piece(&mut wanted));
        if ours != theirs && are_neighbours(ours, theirs) != Some(true) {
            return false;
        }
    }
    got == wanted
}

/// Takes a number, or else one character.
fn take_piece<'a>(rest: &mut &'a str) -> &'a str {
    fn after_digits(text: &str) -> Option<&str> {
        Some(text.trim_start_matches(|c: char| c.is_ascii_digit())).filter(|after| after.len() < text.len())
    }
    let after = match after_digits(rest.strip_prefix('-').unwrap_or(rest)) {
        Some(after) => {
            let after = after.strip_prefix('.').map_or(after, |fraction| after_digits(fraction).unwrap_or(fraction));
            let exponent = after.strip_prefix('e').map(|signed| signed.strip_prefix(['-', '+']).unwrap_or(signed));
            exponent.and_then(after_digits).unwrap_or(after)
        }
        None => &rest[rest.ceil_char_boundary(1)..],
    };
    let piece = &rest[..rest.len() - after.len()];
    *rest = after;
    piece
}

/// Whether two decimals differ by one in the last digit of the finer, which has at least four.
fn are_neighbours(a: &str, b: &str) -> Option<bool> {
    fn decimal(text: &str) -> Option<(i128, i64)> {
        let (mantissa, exponent) = text.split_once('e').unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        Some((
            format!("{whole}{fraction}").parse().ok()?,
            i64::from(exponent.parse::<i32>().ok()?) - fraction.len() as i64,
        ))
    }
    let mut both = [decimal(a)?, decimal(b)?];
    both.sort_by_key(|&(_, exponent)| exponent);
    let [(fine, low), (coarse, high)] = both;
    let scaled = coarse.checked_mul(10_i128.checked_pow(u32::try_from(high - low).ok()?)?)?;
    let is_float = [a, b].iter().any(|text| text.contains(['.', 'e']));
    Some(is_float && fine.unsigned_abs() >= 1000 && fine.abs_diff(scaled) == 1)
}

/// A failure's name, message and first place.
pub fn gist(failure: &Failure) -> String {
    failure.plain.lines().take(2).map(str::trim).collect::<Vec<_>>().join(" ")
}

/// A program's first line of the form `# expect: ErrorName line N [mentions WORD]`. `A|B` allows either name.
pub struct ExpectedError<'a>(&'a str);

impl ExpectedError<'_> {
    pub fn declared_in(program: &str) -> Option<ExpectedError<'_>> {
        program.lines().next()?.strip_prefix("# expect: ").map(ExpectedError)
    }

    pub fn check(&self, file: &str, program: &str, failure: Option<&Failure>) -> Verdict {
        let (names, line, word) = match self.0.split_whitespace().collect::<Vec<_>>()[..] {
            [names, "line", line] => (names, line, ""),
            [names, "line", line, "mentions", word, ..] => (names, line, word),
            _ => return Err("its `# expect:` line is malformed".to_owned()),
        };
        let Some(failure) = failure else { return Err(format!("wanted {}, got no error", self.0)) };
        let place = format!("{file}:{line}");
        let is_placed =
            failure.plain.split(&place).skip(1).any(|after| !after.starts_with(|c: char| c.is_ascii_digit()));
        // The word must be frit's own, not part of the source that it quotes.
        let quoted = [file].into_iter().chain(program.lines().map(str::trim));
        let own_words = quoted.fold(failure.plain.clone(), |text, quoted| text.replace(quoted, ""));
        match is_placed && names.split('|').any(|name| name == failure.name) && own_words.contains(word) {
            true => Ok(()),
            false => Err(format!("wanted {}, got {}", self.0, gist(failure))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::session::Session;

    #[test]
    fn only_a_long_floats_last_digit_may_differ() {
        for (a, b) in [("x 1.234 é", "x 1.235 é"), ("-1.0", "-0.9999"), ("[1.000e-05]", "[9.9999e-06]")] {
            assert!(outputs(a, b).is_ok() && outputs(b, a).is_ok(), "{a} {b}");
        }
        let unlike = [("1.23", "1.24"), ("1234", "1235"), ("1.234", "1.236"), ("1.234", "1.2340"), ("1.234", "-1.234")];
        for (a, b) in unlike.into_iter().chain([("a", "a\nb"), ("a", "a "), ("0.001", "0.002")]) {
            assert!(outputs(a, b).is_err() && outputs(b, a).is_err(), "{a} {b}");
        }
    }

    #[test]
    fn an_error_must_have_the_name_the_line_and_the_word() {
        let judge = |expectation: &str, code: &str| {
            let program = format!("# expect: {expectation}\n{code}");
            let failure = Session::captured().0.run_script("t.gpu", &program).err();
            ExpectedError::declared_in(&program).unwrap().check("t.gpu", &program, failure.as_ref()).is_ok()
        };
        assert!(judge("KeyError|ZeroDivisionError line 2 mentions zero", "quoted = 1 / 0"));
        for wrong in ["KeyError line 2", "ZeroDivisionError line 1", "ZeroDivisionError line 2 mentions quoted", "x"] {
            assert!(!judge(wrong, "quoted = 1 / 0"), "{wrong}");
        }
        assert!(!judge("ZeroDivisionError line 2", "pass"));
    }
}
