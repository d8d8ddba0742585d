//! How an interpreter treats loops.

/// How an interpreter treats loops. Only tests need to change it, through `Interpreter::state`.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub compiles_parallel: bool,
    /// How many turns, those of the loops inside it included, make a plain loop hot.
    pub hot_after: u64,
}

impl Default for Settings {
    /// Compiling a small loop takes about as long as interpreting this many turns of it.
    fn default() -> Settings {
        Settings { compiles_parallel: true, hot_after: 3000 }
    }
}
