//! Scalars from outside that a parallel loop only adds to, or multiplies, masks, minimises or maximises.
//!
//! Every variable that the loop assigns starts as a `Running`, which stands for its value from earlier iterations.
//! Invariant: that may collect terms and go back into the same variable; any other use is a dependence.

use std::rc::Rc;

use frit_gpu::Func;

use crate::compile::symbols::{Cell, Frame, Number, Running, Sym};
use crate::compile::{Compiler, Step, Stop, unsupported};
use crate::patterns::Path;
use crate::program::Combine;
use crate::usage::Assigned;
use frit_interp::{BinaryOp, Value, error};

impl<'b> Compiler<'_, 'b> {
    pub fn carried_text(&self, running: &Running<'b>) -> String {
        format!(
            "the iterations of this prange loop depend on each other: '{}' is carried from one to the next",
            self.assigned[running.variable].name.text
        )
    }

    pub fn carried(&self, running: &Running<'b>) -> Stop {
        let help = "assign it in each iteration before it is read, update it only with += *= &= |= ^= min or max, or use range";
        Stop::Dependence(error!(ValueError, "{}", self.carried_text(running)).with_help(help).at(self.users_span()))
    }

    fn with_term(
        &mut self,
        running: &Sym<'b>,
        combine: Option<Combine>,
        term: &Sym<'b>,
        is_subtracted: bool,
    ) -> Step<Sym<'b>> {
        let Sym::Running(running) = running else { unreachable!("the caller matched it") };
        match term {
            Sym::Number(term) if combine.is_some() && running.combine.is_none_or(|known| Some(known) == combine) => {
                let terms = running.terms.iter().cloned().chain([(term.clone(), is_subtracted)]).collect();
                Ok(Sym::Running(Rc::new(Running { variable: running.variable, combine, terms })))
            }
            Sym::Array(_) | Sym::Lazy(_) if combine.is_some() => {
                unsupported!(self, "a variable that sums arrays must be an array, updated with +=")
            }
            _ => Err(self.carried(running)),
        }
    }

    pub fn running_binary(&mut self, op: BinaryOp, a: &Sym<'b>, b: &Sym<'b>) -> Step<Sym<'b>> {
        let is_first = matches!(a, Sym::Running(_));
        let combine = match op {
            BinaryOp::Add => Some(Combine::Add),
            BinaryOp::Sub if is_first => Some(Combine::Add),
            BinaryOp::Mul => Some(Combine::Mul),
            BinaryOp::BitAnd => Some(Combine::And),
            BinaryOp::BitOr => Some(Combine::Or),
            BinaryOp::BitXor => Some(Combine::Xor),
            _ => None,
        };
        let (running, term) = if is_first { (a, b) } else { (b, a) };
        self.with_term(running, combine, term, op == BinaryOp::Sub)
    }

    pub fn running_extreme(&mut self, is_max: bool, running: &Sym<'b>, term: &Sym<'b>) -> Step<Sym<'b>> {
        self.with_term(running, Some(if is_max { Combine::Max } else { Combine::Min }), term, false)
    }

    pub fn running_ufunc(&mut self, func: Func, running: &Sym<'b>, term: &Sym<'b>) -> Step<Sym<'b>> {
        let combine = [(Func::Maximum, Combine::Maximum), (Func::Minimum, Combine::Minimum)]
            .into_iter()
            .find(|(known, _)| *known == func);
        self.with_term(running, combine.map(|(_, combine)| combine), term, false)
    }

    /// Takes `found = True` as `found |= True` too, if the loop gives a boolean from outside no other value.
    pub fn raise_flag(&mut self, variable: usize, sym: &Sym<'b>) -> Step<bool> {
        let Assigned { name, only_flag: Some(flag), .. } = self.assigned[variable].clone() else { return Ok(false) };
        let (Sym::Number(term), Some(Value::Bool(given))) = (sym, self.known_value(sym)) else { return Ok(false) };
        let before = self.input(Path::Variable(name))?;
        if given != flag || !matches!(before, Sym::Number(Number::Bool(..))) {
            return Ok(false);
        }
        let combine = Some(if flag { Combine::Or } else { Combine::And });
        self.accumulate(&Running { variable, combine, terms: vec![(term.clone(), false)] }).map(|()| true)
    }

    /// Puts a variable's own running value back into it, or says that the value is something else.
    pub fn take_reduction(&mut self, cell: Cell, sym: &Sym<'b>) -> Step<bool> {
        let is_own = |sym: &Sym<'b>| matches!(sym, Sym::Running(running) if self.cell_of(running.variable) == cell);
        match sym {
            Sym::Running(running) if is_own(sym) => self.accumulate(running).map(|()| true),
            Sym::Running(running) if self.frame.id == Frame::ROOT => Err(self.carried(running)),
            _ => Ok(false),
        }
    }
}
