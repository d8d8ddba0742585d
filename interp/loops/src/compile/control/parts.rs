//! Takes a value apart into a head, which is fixed when compiling, and leaves, which are registers; and puts it together
//! again from what a merge has planned for them.

use std::rc::Rc;

use frit_gpu::element::Num;
use frit_gpu::kernel::{Ty, Val};
use frit_gpu::{DType, Kind};

use crate::compile::symbols::{Cell, Closure, Int, Number, Owner, Sym, Truth, View, small_shape};
use crate::compile::{Compiler, Step, hash, unsupported};
use crate::formula::{Formula, INT64, Interval};
use crate::patterns::NumType;
use crate::recipe::Form;
use frit_interp::Value;

#[derive(Clone, Default)]
pub struct Plan {
    pub(super) choices: Vec<Choice>,
    /// Whether arrays cross by value: those in registers have no address, and a loop reuses the memory of its own.
    pub(super) copies_arrays: bool,
}

#[derive(Clone)]
pub(super) struct Choice {
    pub head: Head,
    pub leaves: Vec<LeafPlan>,
    pub children: Vec<Plan>,
    pub owners: Vec<Owner>,
}

#[derive(Clone, PartialEq)]
pub(super) struct LeafPlan {
    /// Whether it needs a variable. If not, all paths bring one value, defined before the merge.
    pub is_carried: bool,
    pub ty: Ty,
    pub bounds: Option<Interval>,
    /// What the host computes it from, if every path brings that one value.
    pub invariant: Option<Formula>,
}

#[derive(Clone)]
pub(super) struct Constant(Value);

impl PartialEq for Constant {
    fn eq(&self, other: &Constant) -> bool {
        self.0.is(&other.0)
    }
}

#[derive(Clone, PartialEq)]
pub(super) enum Head {
    Unbound,
    Dropped(Cell),
    Known(Constant),
    Outer(usize),
    Number(NumType),
    Record(Form, usize),
    /// A function, by its text and the frame that made it.
    Closure(frit_interp::Span, u64),
    Running(usize),
    View {
        element: NumType,
        is_table: bool,
        rank: usize,
        registers: Option<Owner>,
    },
    /// An array by value. A small one's elements are the leaves; another's extents are.
    Copy {
        element: NumType,
        is_table: bool,
        rank: usize,
        shape: Option<Vec<usize>>,
    },
}

#[derive(Clone)]
pub(super) enum Leaf<'b> {
    Plain(Val<'b>),
    Int(Int<'b>),
}

impl<'b> Leaf<'b> {
    pub fn val(&self) -> Val<'b> {
        match self {
            Leaf::Plain(val) => *val,
            Leaf::Int(int) => int.val,
        }
    }

    pub fn int(&self) -> Int<'b> {
        match self {
            Leaf::Plain(val) => Int::between(*val, INT64),
            Leaf::Int(int) => int.clone(),
        }
    }
}

impl<'b> Compiler<'_, 'b> {
    pub(super) fn take_apart(
        &mut self,
        sym: &Sym<'b>,
        copies_arrays: bool,
    ) -> Step<(Head, Vec<Leaf<'b>>, Vec<Sym<'b>>)> {
        let (mut leaves, mut children) = (Vec::new(), Vec::new());
        let head = match sym {
            Sym::Unbound => Head::Unbound,
            &Sym::Dropped(cell) => Head::Dropped(cell),
            Sym::Known(value) => Head::Known(Constant(value.clone())),
            &Sym::Outer(input) => Head::Outer(input),
            Sym::Number(number) => {
                match number {
                    Number::Int(_, int) => leaves.push(Leaf::Int(int.clone())),
                    _ => leaves.extend(number.num().parts().map(Leaf::Plain)),
                }
                Head::Number(number.ty())
            }
            Sym::Record(form, items) => {
                children = items.to_vec();
                Head::Record(form.clone(), items.len())
            }
            Sym::Closure(closure) => {
                children = closure.defaults.iter().flatten().cloned().collect();
                Head::Closure(closure.def.span, closure.maker.id)
            }
            Sym::Running(running) if running.terms.is_empty() => Head::Running(running.variable),
            Sym::Array(view) if copies_arrays && !view.is_outer_table() => {
                let shape = small_shape(&view.extents);
                match shape {
                    Some(_) => {
                        leaves.extend(self.elements(sym)?.iter().flat_map(|each| each.num().parts()).map(Leaf::Plain))
                    }
                    None => leaves.extend(view.extents.iter().cloned().map(Leaf::Int)),
                }
                Head::Copy { element: view.element, is_table: view.is_table, rank: view.extents.len(), shape }
            }
            Sym::Array(view) => {
                leaves.extend(view.extents.iter().cloned().map(Leaf::Int));
                leaves.extend(view.strides.iter().chain([&view.offset]).chain(&view.base).copied().map(Leaf::Plain));
                let registers = view.base.is_none().then(|| view.owners[0]);
                Head::View { element: view.element, is_table: view.is_table, rank: view.extents.len(), registers }
            }
            Sym::Running(_) | Sym::Lazy(_) | Sym::Either(..) => return Err(self.unexpected("keeping", sym)),
        };
        Ok((head, leaves, children))
    }

    pub(super) fn assemble(
        &mut self,
        key: u64,
        choice: &Choice,
        first: Option<&Sym<'b>>,
        leaves: &[Leaf<'b>],
        children: Vec<Sym<'b>>,
    ) -> Step<Sym<'b>> {
        let is_unchanged = choice.leaves.iter().all(|leaf| !leaf.is_carried);
        let num = |dtype: DType, i: usize| Num::from_parts(dtype, |part| leaves[i * dtype.parts() + part].val());
        Ok(match (&choice.head, first) {
            (Head::Unbound, _) => Sym::Unbound,
            (&Head::Dropped(cell), _) => Sym::Dropped(cell),
            (Head::Known(Constant(value)), _) => Sym::Known(value.clone()),
            (&Head::Outer(input), _) => Sym::Outer(input),
            (&Head::Number(ty), _) => Sym::Number(match ty.kind() {
                Kind::Bool => Number::Bool(ty, Truth::new(leaves[0].val())),
                Kind::Signed | Kind::Unsigned => Number::Int(ty, leaves[0].int()),
                _ => Number::Inexact(ty, num(ty.dtype, 0)),
            }),
            (Head::Record(form, _), _) => Sym::record(form.clone(), children),
            (Head::Closure(..), Some(Sym::Closure(closure))) => {
                let mut children = children.into_iter();
                let defaults =
                    closure.defaults.iter().map(|default| default.as_ref().and_then(|_| children.next())).collect();
                Sym::Closure(Rc::new(Closure { def: closure.def.clone(), defaults, maker: closure.maker.clone() }))
            }
            (Head::Closure(..), _) => unsupported!(self, "a function made in one turn of a loop is used in the next"),
            (&Head::Running(variable), _) => Sym::running(variable),
            (Head::View { .. }, Some(first @ Sym::Array(_))) if is_unchanged && choice.owners.len() == 1 => {
                first.clone()
            }
            (&Head::View { element, is_table, rank, .. }, _) => Sym::Array(Rc::new(View {
                element,
                is_table,
                base: leaves.get(2 * rank + 1).map(Leaf::val),
                owners: choice.owners[..].into(),
                offset: leaves[2 * rank].val(),
                extents: leaves[..rank].iter().map(Leaf::int).collect(),
                strides: leaves[rank..2 * rank].iter().map(Leaf::val).collect(),
                placement: None,
            })),
            (&Head::Copy { element, is_table, shape: Some(ref shape), .. }, _) => {
                let dtype = element.dtype;
                let elements: Vec<_> = (0..leaves.len() / dtype.parts()).map(|i| num(dtype, i)).collect();
                Sym::Array(Rc::new(View {
                    element,
                    is_table,
                    ..View::clone(&self.register_array(key, dtype, shape, &elements))
                }))
            }
            // Two copies, since one variable's new value may be another's old one.
            (&Head::Copy { element, is_table, shape: None, .. }, _) => {
                let (dtype, extents) = (element.dtype, leaves.iter().map(Leaf::int).collect::<Vec<_>>());
                let staging = self.arena_array(hash(&key), dtype, extents.clone())?;
                let copy = self.arena_array(key, dtype, extents)?;
                self.copy_elements(&copy, &Sym::Array(staging))?;
                Sym::Array(Rc::new(View { element, is_table, ..View::clone(&copy) }))
            }
        })
    }
}
