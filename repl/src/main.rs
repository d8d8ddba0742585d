//! The binary that needs no Python.

fn main() {
    // SAFETY: no other thread exists yet.
    unsafe { frit::main() }
}
