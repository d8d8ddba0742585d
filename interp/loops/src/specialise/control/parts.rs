//! Takes a value apart into a head, which is fixed when compiling, and leaves, which are registers; and puts it together
//! again from what a merge has planned for them.

use std::rc::Rc;

use frit_gpu::Kind;
use frit_gpu::element::Num;
use frit_gpu::kernel::{Space, Ty, Val};
use frit_interp::Value;

use super::plan::Choice;
use crate::formula::INT64;
use crate::inputs::NumType;
use crate::recipe::Compound;
use crate::specialise::symbols::{
    Cell, Closure, Int, Number, Owner, Placement, Running, Sym, Truth, View, small_shape,
};
use crate::specialise::{Specialiser, Staged, hash, unsupported};

#[derive(Clone)]
pub struct Constant(Value);

impl PartialEq for Constant {
    fn eq(&self, other: &Constant) -> bool {
        self.0.is(&other.0)
    }
}

#[derive(Clone, PartialEq)]
pub enum Head {
    Unbound,
    Dropped(Cell),
    Spent,
    Known(Constant),
    Outer(usize),
    Number(NumType),
    Record(Compound, usize),
    /// A function, by its text and the frame that made it.
    Closure(frit_interp::Span, u64),
    Running(usize, u32),
    View {
        element: NumType,
        is_table: bool,
        is_mixed: bool,
        is_read_only: bool,
        rank: usize,
        registers: Option<Owner>,
        space: Option<Space>,
    },
    /// An array by value. A small one's elements are the leaves; another's extents are.
    Copy {
        element: NumType,
        is_table: bool,
        is_mixed: bool,
        rank: usize,
        shape: Option<Vec<usize>>,
    },
}

impl Head {
    /// The registers of a small array that crosses by value.
    pub fn elements(&self) -> impl Iterator<Item = Ty> + use<> {
        match self {
            Head::Copy { element, shape: Some(shape), .. } => {
                std::iter::repeat_n(element.dtype.register(), shape.iter().product::<usize>() * element.dtype.parts())
            }
            _ => std::iter::repeat_n(Ty::Bool, 0),
        }
    }
}

#[derive(Clone)]
pub enum Leaf<'b> {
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

pub fn leaves_of<'b>(number: &Number<'b>) -> Vec<Leaf<'b>> {
    match number {
        Number::Int(_, int) => vec![Leaf::Int(int.clone())],
        _ => number.num().parts().map(Leaf::Plain).collect(),
    }
}

pub fn number_from<'b>(ty: NumType, leaves: &[Leaf<'b>]) -> Number<'b> {
    match (ty.kind(), ty.dtype.integer_range()) {
        (Kind::Bool, _) => Number::Bool(ty, Truth::new(leaves[0].val())),
        (_, Some(_)) if ty.weak => Number::Int(ty, leaves[0].int()),
        (_, Some(room)) => Number::Int(ty, leaves[0].int().within(room)),
        (_, None) => Number::Inexact(ty, Num::from_parts(ty.dtype, |part| leaves[part].val())),
    }
}

impl<'b> Specialiser<'_, 'b> {
    /// Gives no leaves for a number, nor for the elements of an array that crosses by value.
    pub(super) fn take_apart(
        &mut self,
        sym: &Sym<'b>,
        copies_arrays: bool,
    ) -> Staged<(Head, Vec<Leaf<'b>>, Vec<Sym<'b>>)> {
        let (mut leaves, mut children) = (Vec::new(), Vec::new());
        let head = match sym {
            Sym::Unbound => Head::Unbound,
            &Sym::Dropped(cell) => Head::Dropped(cell),
            Sym::Spent => Head::Spent,
            Sym::Known(value) => Head::Known(Constant(value.clone())),
            &Sym::Outer(input) => Head::Outer(input),
            Sym::Number(number) => Head::Number(number.ty()),
            Sym::Record(form, items) => {
                children = items.to_vec();
                Head::Record(form.clone(), items.len())
            }
            Sym::Closure(closure) => {
                children = closure.defaults.iter().flatten().cloned().collect();
                Head::Closure(closure.code.span, closure.maker.id)
            }
            Sym::Running(running) if running.terms.is_empty() => Head::Running(running.variable, running.version),
            Sym::Array(view) => {
                let (&View { element, is_table, is_mixed, is_read_only, .. }, rank) = (&**view, view.extents.len());
                let is_copied = copies_arrays && !view.is_outer_table();
                let shape = small_shape(&view.extents).filter(|_| is_copied);
                leaves.extend(view.extents.iter().cloned().map(Leaf::Int).filter(|_| shape.is_none()));
                if is_copied {
                    Head::Copy { element, is_table, is_mixed, rank, shape }
                } else {
                    leaves
                        .extend(view.strides.iter().chain([&view.offset]).chain(&view.base).copied().map(Leaf::Plain));
                    Head::View {
                        element,
                        is_table,
                        is_mixed,
                        is_read_only,
                        rank,
                        registers: view.base.is_none().then(|| view.owners[0]),
                        space: view.base.map(|_| view.owners[0].space(self.is_kernel())),
                    }
                }
            }
            Sym::Lazy(lazy) => return Err(self.need_stored(lazy)),
            _ => return Err(self.unexpected("keeping", sym)),
        };
        Ok((head, leaves, children))
    }

    pub(super) fn assemble(
        &mut self,
        key: u64,
        choice: &Choice<'b>,
        leaves: &[Leaf<'b>],
        children: Vec<Sym<'b>>,
    ) -> Staged<Sym<'b>> {
        let is_unchanged = choice.leaves.iter().all(|leaf| leaf.register.is_none());
        Ok(match (&choice.head, &choice.first) {
            (Head::Unbound, _) => Sym::Unbound,
            (&Head::Dropped(cell), _) => Sym::Dropped(cell),
            (Head::Spent, _) => Sym::Spent,
            (Head::Known(Constant(value)), _) => Sym::Known(value.clone()),
            (&Head::Outer(input), _) => Sym::Outer(input),
            (&Head::Number(ty), _) => number_from(ty, leaves).into(),
            (Head::Record(form, _), _) => Sym::record(form.clone(), children),
            (Head::Closure(..), Some(Sym::Closure(closure))) => {
                let mut children = children.into_iter();
                let defaults =
                    closure.defaults.iter().map(|default| default.as_ref().and_then(|_| children.next())).collect();
                Sym::Closure(Rc::new(Closure { code: closure.code.clone(), defaults, maker: closure.maker.clone() }))
            }
            (Head::Closure(..), _) => {
                unsupported!(self, "a function made in one iteration of a loop is used in the next")
            }
            (&Head::Running(variable, version), _) => {
                Sym::Running(Rc::new(Running { variable, version, terms: Vec::new() }))
            }
            (Head::View { .. }, Some(first @ Sym::Array(_))) if is_unchanged && choice.owners.len() == 1 => {
                first.clone()
            }
            (&Head::View { element, is_table, is_mixed, is_read_only, rank, .. }, _) => Sym::Array(Rc::new(View {
                is_read_only,
                is_derived: choice.is_derived,
                element,
                is_table,
                is_mixed,
                base: leaves.get(2 * rank + 1).map(Leaf::val),
                owners: choice.owners[..].into(),
                offset: leaves[2 * rank].val(),
                extents: leaves[..rank].iter().map(Leaf::int).collect(),
                strides: leaves[rank..2 * rank].iter().map(Leaf::val).collect(),
                placement: choice.is_whole.then(|| Placement::whole(rank)),
            })),
            (&Head::Copy { element, is_table, is_mixed, ref shape, .. }, _) => {
                let dtype = element.dtype;
                let copy = if let Some(shape) = shape {
                    let elements =
                        leaves.chunks(dtype.parts()).map(|parts| Num::from_parts(dtype, |part| parts[part].val()));
                    self.register_array(key, dtype, shape, &elements.collect::<Vec<_>>())
                } else {
                    // Two copies, since one variable's new value may be another's old one.
                    let extents: Vec<_> = leaves.iter().map(Leaf::int).collect();
                    let staging = self.arena_array(hash(&key), dtype, extents.clone())?;
                    let copy = self.arena_array(key, dtype, extents)?;
                    self.copy_elements(&copy, &Sym::Array(staging)).map(|()| copy)?
                };
                Sym::Array(Rc::new(View { element, is_table, is_mixed, ..View::clone(&copy) }))
            }
        })
    }
}
