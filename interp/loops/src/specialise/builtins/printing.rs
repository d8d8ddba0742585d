//! `print` in a parallel loop. The host makes the calls afterwards, in the order of their iterations.

use std::rc::Rc;

use crate::nest::{Node, Print};
use crate::specialise::code::Args;
use crate::specialise::symbols::Sym;
use crate::specialise::{Specialiser, Staged, unsupported};

impl<'b> Specialiser<'_, 'b> {
    pub(super) fn print(&mut self, args: Args<'b>) -> Staged<Sym<'b>> {
        if !self.is_parallel() {
            unsupported!(self, "it prints");
        }
        let mut words = Vec::new();
        let positional = args.positional.iter().map(|arg| self.describe(arg, &mut words)).collect::<Staged<_>>()?;
        let keywords = args
            .keywords
            .iter()
            .map(|(name, arg)| Ok((name.clone(), self.describe(arg, &mut words)?)))
            .collect::<Staged<_>>()?;
        self.nest.push(Node::Print(Rc::new(Print { positional, keywords }), words));
        Ok(Sym::NONE)
    }
}
