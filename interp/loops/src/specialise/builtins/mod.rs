//! The built-in functions inside a loop. One that the library writes in the language is inlined from there. A primitive,
//! which the interpreter runs as Rust, has a form for one thread: a row of a table here, or a `def` of its name in this
//! crate's `library/`.
//!
//! Invariant: a form gets one argument for each parameter of the primitive's own signature, with the defaults filled in,
//! a tuple for `*args` and a dict for `**kwargs`.

mod arguments;
mod creation;
mod dispatch;
mod folding;
mod maths;
mod numbers;
mod printing;
mod python;
mod random;
mod reductions;
mod ufuncs;
mod views;

use super::symbols::Sym;
use super::{Specialiser, Staged};

pub type Primitive = for<'a, 'b> fn(&mut Specialiser<'a, 'b>, &[Sym<'b>]) -> Staged<Sym<'b>>;
/// Forms, by the dotted names of their primitives.
pub type Primitives = &'static [(&'static str, Primitive)];

/// These are specialised once for each combination of their arguments' types.
const BY_TYPE: &[Primitives] = &[
    arguments::PRIMITIVES,
    creation::PRIMITIVES,
    numbers::PRIMITIVES,
    python::PRIMITIVES,
    random::PRIMITIVES,
    reductions::PRIMITIVES,
    ufuncs::PRIMITIVES,
    views::PRIMITIVES,
];
/// These take numbers whose type varies as they are, which saves a branch.
const FOR_ANY_TYPE: &[Primitives] = &[maths::PRIMITIVES, numbers::FOR_ANY_TYPE, super::threads::PRIMITIVES];

fn find(tables: &[Primitives], path: &str) -> Option<Primitive> {
    tables.iter().copied().flatten().find(|(own, _)| *own == path).map(|&(_, primitive)| primitive)
}

/// The items of a `*args` parameter.
fn rest<'s, 'b>(sym: &'s Sym<'b>) -> &'s [Sym<'b>] {
    sym.items().map_or(&[], |items| items)
}

/// An argument, unless it was left at a default of `...`.
fn given<'s, 'b>(sym: &'s Sym<'b>) -> Option<&'s Sym<'b>> {
    Some(sym).filter(|sym| !matches!(sym, Sym::Known(frit_interp::Value::Ellipsis)))
}

pub fn text_of<'s>(sym: &'s Sym<'_>) -> Option<&'s str> {
    if let Sym::Known(value) = sym { value.as_str() } else { None }
}
