//! Where a user's files go, as the environment says.

use std::ffi::OsString;
use std::path::PathBuf;

/// Looks up a variable. Tests give their own.
pub type Environment<'a> = &'a dyn Fn(&str) -> Option<OsString>;

/// frit's folder within one of the user's XDG base directories.
pub fn user_folder(environment: Environment<'_>, variable: &str, under_home: &str) -> Option<PathBuf> {
    let folder = |name| environment(name).map(PathBuf::from).filter(|folder| folder.is_absolute());
    Some(folder(variable).or_else(|| Some(folder("HOME")?.join(under_home)))?.join("frit"))
}
