//! `np.array(items)`: the shape and the dtype of nested tuples and lists, and a new array that holds their numbers.

use std::rc::Rc;

use frit_gpu::DType;
use frit_interp::{CompareOp, ErrorKind};

use crate::recipe::Compound;
use crate::specialise::symbols::{Int, Sym, View};
use crate::specialise::{Specialiser, Staged, unsupported};

/// With more combinations of types among its items than this, an array is not made in a loop.
const MOST_TYPINGS: usize = 16;

impl<'b> Specialiser<'_, 'b> {
    /// An array, a number or a nest of tuples and lists, as a view.
    pub fn view_of(&mut self, sym: &Sym<'b>) -> Staged<Rc<View<'b>>> {
        match self.stored(sym.clone())? {
            Sym::Array(view) if !view.is_table => Ok(view),
            other => self.array_from(&other, None),
        }
    }

    /// `np.array(sym, dtype)`, whose dtype may depend on the types that the items turn out to have.
    pub fn array_of(&mut self, sym: &Sym<'b>, dtype: Option<DType>) -> Staged<Sym<'b>> {
        if let (Sym::Array(list), None) = (sym, dtype)
            && list.is_mixed
        {
            return self.array_of_mixed(list);
        }
        let (sym, mut types, mut typings) = (&self.with_items_unboxed(sym)?, Vec::new(), 1);
        sym.visit(&mut |part| {
            if let Sym::Either(_, choices) = part {
                typings = choices.len().saturating_mul(typings);
            }
        });
        self.nest_extents(sym, &mut types)?;
        match first_choice(sym).filter(|_| dtype.is_none() && common_dtype(&types).is_none() && typings <= MOST_TYPINGS)
        {
            Some(varying) => {
                self.split(&varying, &mut |this, choice| this.array_of(&with_choice(sym, choice, &mut true), None))
            }
            None => self.array_from(sym, dtype).map(Sym::Array),
        }
    }

    /// The same where that dtype is certain.
    pub fn array_from(&mut self, sym: &Sym<'b>, dtype: Option<DType>) -> Staged<Rc<View<'b>>> {
        let (sym, mut types) = (&self.with_items_unboxed(sym)?, Vec::new());
        let extents = self.nest_extents(sym, &mut types)?;
        let Some(dtype) = dtype.or_else(|| common_dtype(&types)) else {
            unsupported!(self, "the dtype of an array would depend on the types that its items turn out to have");
        };
        let view = self.allocate(dtype, &extents)?;
        self.fill_from(&view, sym)?;
        if sym.is_array() {
            self.inherit_order(&view, sym);
        }
        Ok(view)
    }

    /// A nest in which no item is a number on one path and an array of no dimensions on another.
    fn with_items_unboxed(&mut self, sym: &Sym<'b>) -> Staged<Sym<'b>> {
        match sym.items() {
            Some(items) => {
                items.iter().map(|item| self.with_items_unboxed(item)).collect::<Staged<Vec<_>>>().map(Sym::tuple)
            }
            None if matches!(sym, Sym::Either(..)) => self.unboxed(sym),
            None => Ok(sym.clone()),
        }
    }

    /// Adds the dtypes that each item may have to `types`.
    pub fn nest_extents(&mut self, sym: &Sym<'b>, types: &mut Vec<Vec<DType>>) -> Staged<Vec<Int<'b>>> {
        match (sym, sym.element_type()) {
            (_, Some(element)) => types.push(vec![element.dtype]),
            (Sym::Array(_), None) => types.push(self.inferred.mixed_types.iter().map(|ty| ty.dtype).collect()),
            (Sym::Either(..), _) if let Some(numbers) = sym.numbers() => {
                types.push(numbers.iter().map(|(_, number)| number.ty().dtype).collect())
            }
            (Sym::Record(Compound::Tuple | Compound::List, items), _) => {
                let mut inner: Option<Vec<Int<'b>>> = None;
                for item in items.iter() {
                    let extents = self.nest_extents(item, types)?;
                    let first = inner.get_or_insert_with(|| extents.clone()).clone();
                    if first.len() != extents.len() {
                        return Err(self.fail(ErrorKind::ValueError, "the items of an array must have one shape"));
                    }
                    for (a, b) in first.iter().zip(&extents) {
                        let differs = self.compare_ints(CompareOp::Ne, a, b);
                        self.check(&differs, ErrorKind::ValueError, "the items of an array must have one shape", &[])?;
                    }
                }
                return Ok([self.int(items.len() as i128)].into_iter().chain(inner.unwrap_or_default()).collect());
            }
            _ => return Err(self.unexpected("making an array of", sym)),
        }
        Ok(sym.extents().to_vec())
    }

    fn fill_from(&mut self, view: &View<'b>, sym: &Sym<'b>) -> Staged<()> {
        let Some(items) = sym.items() else {
            if sym.is_array() {
                return self.copy_elements(view, sym);
            }
            return self.for_each_index(&view.extents, &mut |this, index| {
                let item = match sym {
                    Sym::Array(table) => {
                        let place = this.element_view(table, index);
                        this.item_of(&place)?
                    }
                    number => number.clone(),
                };
                let (item, place) = (this.as_item_of(view, &item)?, this.element_view(view, index));
                this.initialise(&place, item);
                Ok(())
            });
        };
        items.iter().enumerate().try_for_each(|(i, item)| {
            let row = self.pick(view, 0, &self.int(i as i128));
            self.fill_from(&row, item)
        })
    }
}

/// The dtype of an array of items that may each have these, if it is the same whichever they have.
fn common_dtype(items: &[Vec<DType>]) -> Option<DType> {
    let widest = items.iter().flatten().copied().reduce(DType::promote).unwrap_or(DType::Float64);
    let certain = items.iter().filter(|own| own.len() == 1).map(|own| own[0]).reduce(DType::promote);
    let is_reached =
        |own: &Vec<DType>| own.iter().all(|&dtype| certain.map_or(dtype, |other| other.promote(dtype)) == widest);
    (items.is_empty() || items.iter().any(is_reached)).then_some(widest)
}

/// The first value of several types among the items of a nest.
fn first_choice<'b>(sym: &Sym<'b>) -> Option<Sym<'b>> {
    if let Sym::Either(..) = sym { Some(sym.clone()) } else { sym.items()?.iter().find_map(first_choice) }
}

/// The nest with `choice` in the place of that value.
fn with_choice<'b>(sym: &Sym<'b>, choice: &Sym<'b>, is_pending: &mut bool) -> Sym<'b> {
    match (sym, sym.items()) {
        (Sym::Either(..), _) if std::mem::take(is_pending) => choice.clone(),
        (_, Some(items)) => Sym::tuple(items.iter().map(|item| with_choice(item, choice, is_pending))),
        _ => sym.clone(),
    }
}
