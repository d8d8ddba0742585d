//! Branches and loops, and what crosses the places where paths meet.

mod branches;
mod carry;
mod iterate;
mod merges;
mod parts;

pub use merges::{Jumps, Live, Merge, MergePlan, Target};
