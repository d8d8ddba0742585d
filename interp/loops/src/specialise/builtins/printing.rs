//! `print` in a parallel loop. The host makes the calls afterwards, in the order of their iterations.

use std::rc::Rc;

use crate::nest::{Node, Print};
use crate::specialise::code::Args;
use crate::specialise::symbols::Sym;
use crate::specialise::{Outcome, Specialiser, unsupported};

impl<'b> Specialiser<'_, 'b> {
    pub(super) fn print(&mut self, args: Args<'b>) -> Outcome<Sym<'b>> {
        if !self.is_parallel() {
            unsupported!(self, "it prints");
        }
        let mut words = Vec::new();
        let positional = args.positional.iter().map(|arg| self.describe(arg, &mut words)).collect::<Outcome<_>>()?;
        let keywords = args
            .keywords
            .iter()
            .map(|(name, arg)| Ok((name.clone(), self.describe(arg, &mut words)?)))
            .collect::<Outcome<_>>()?;
        self.nest.push(Node::Print(Rc::new(Print { positional, keywords }), words));
        Ok(Sym::NONE)
    }
}
