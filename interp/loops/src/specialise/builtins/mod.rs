//! The compiled forms of built-in functions.

mod dispatch;
mod maths;
mod numpy;
mod printing;
mod python;
mod random;
