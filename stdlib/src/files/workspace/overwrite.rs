//! What `%save` may replace without `--force`.
//! Invariant: no file of another kind is lost, and no variable that only the old workspace has.

use std::collections::HashSet;
use std::fs;

use frit_interp::{Interpreter, Result, error};

use super::restore;

const MOST_NAMES_SHOWN: usize = 8;

/// The variables of the workspace that is at `path` now. It is an error if anything else is.
pub fn variables_in(interp: &Interpreter, path: &str) -> Result<Vec<String>> {
    if !fs::metadata(path).is_ok_and(|facts| facts.is_file() && facts.len() > 0) {
        return Ok(Vec::new());
    }
    let (_, index) = restore::open(interp, path).map_err(|_| {
        error!(FileExistsError, "'{path}' exists, and is not a workspace that frit can read")
            .with_help("give another name, or replace it with %save --force")
    })?;
    Ok(index.variables.into_iter().map(|(name, _)| name).collect())
}

/// Fails unless all that the old workspace `held` are among those `saved`. `left_out` has names and reasons.
pub fn check_kept<'a>(
    path: &str,
    held: &[String],
    saved: impl Iterator<Item = &'a String>,
    left_out: &[(String, String)],
) -> Result<()> {
    let saved: HashSet<_> = saved.collect();
    let lost: Vec<_> = held.iter().filter(|name| !saved.contains(name)).collect();
    if lost.is_empty() {
        return Ok(());
    }
    let describe = |name: &&String| match left_out.iter().find(|(other, _)| other == *name) {
        Some((_, reason)) => format!("{} ({reason})", name.escape_debug()),
        None => name.escape_debug().to_string(),
    };
    let shown: Vec<_> = lost.iter().take(MOST_NAMES_SHOWN).map(describe).collect();
    let more = if lost.len() > shown.len() { format!(" and {} more", lost.len() - shown.len()) } else { String::new() };
    Err(error!(FileExistsError, "'{path}' holds variables that this save would lose: {}{more}", shown.join(", "))
        .with_help("give another name, or replace it with %save --force"))
}
