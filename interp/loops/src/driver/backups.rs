//! Copies of the arrays that a loop writes, for a run that may have to be given up.

use frit_gpu::{Array, Runtime};
use frit_interp::Result;

/// Each array, and its copy.
pub struct Backups<'a>(Vec<(&'a Array, Array)>);

impl<'a> Backups<'a> {
    /// A copy is lazy: it keeps the array's present buffer, and the loop then gets one of its own.
    pub fn of(runtime: &Runtime, arrays: impl Iterator<Item = &'a Array>) -> Result<Backups<'a>> {
        arrays.map(|array| Ok((array, runtime.cast(array, array.dtype())?))).collect::<Result<_>>().map(Backups)
    }

    pub fn restore(&self, runtime: &Runtime) -> Result<()> {
        Ok(self.0.iter().try_for_each(|(array, backup)| runtime.assign(array, backup.into()))?)
    }
}
