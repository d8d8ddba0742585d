//! How an interpreter treats loops.

/// How an interpreter treats loops. Only tests need to change it, through `Interpreter::state`.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub compiles_parallel: bool,
    /// Whether a CPU may run a parallel loop in order where that is quicker than checking it.
    pub may_skip_checks: bool,
    /// A checked loop of this many iterations is screened first. A shorter one's shadow words stay in the cache.
    pub screened_from: i128,
    /// How many iterations, those of the loops inside it included, make a plain loop hot.
    pub hot_after: u64,
}

impl Default for Settings {
    /// Compiling a small loop takes about as long as interpreting this many iterations of it.
    fn default() -> Settings {
        Settings { compiles_parallel: true, may_skip_checks: true, screened_from: 1 << 18, hot_after: 3000 }
    }
}
