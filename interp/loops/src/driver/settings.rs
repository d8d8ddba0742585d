//! How an interpreter treats loops.

use crate::map::Team;

/// How an interpreter treats loops. Only tests need to change it, through `Interpreter::state`.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub compiles_parallel: bool,
    /// Whether a CPU may run a parallel loop in order where that is quicker than checking it.
    pub may_skip_checks: bool,
    /// A checked loop of this many iterations is screened first. A shorter one's shadow words stay in the cache.
    pub screened_from: i128,
    /// How many iterations, those of the loops inside it included, make a plain loop hot. With 1, every loop that can be
    /// compiled is, however little that gains.
    pub hot_after: u64,
    /// The only team that hot loops may have, if the current device offers it.
    pub team: Option<Team>,
}

impl Default for Settings {
    /// Compiling a small loop takes about as long as interpreting this many iterations of it.
    fn default() -> Settings {
        Settings { compiles_parallel: true, may_skip_checks: true, screened_from: 1 << 18, hot_after: 3000, team: None }
    }
}

impl Settings {
    pub(super) fn is_eager(&self) -> bool {
        self.hot_after <= 1
    }
}
