//! Long lists of numbers that a parallel loop makes, such as `row = [0] * n`. Each is a scratch array.
//!
//! Invariant: an item keeps the type that it was given. In a list that holds several types, each item has a tag.

use std::rc::Rc;

use frit_gpu::element::Num;
use frit_gpu::kernel::Ty;
use frit_gpu::{DType, Kind};

use crate::emit::{from_word, to_word};
use crate::formula::{INT64, Op};
use crate::inputs::{MOST_ITEMS, NumType};
use crate::specialise::symbols::{Int, Number, Owner, Sym, View};
use crate::specialise::{Specialiser, Staged, unsupported};

/// What a list in memory has been given.
#[derive(Clone, Copy, PartialEq)]
pub enum Items {
    Nothing,
    Only(NumType),
    Mixed,
}

/// Any dtype of two words would do for an item and its tag. Only moves are made with it.
const PAIR: NumType = NumType::numpy(DType::Complex128);

/// Making an array of a list tests for each subset of the types that it may hold.
const MOST_TYPES: usize = 6;

impl<'b> Specialiser<'_, 'b> {
    /// Whether a list of these items needs memory.
    pub fn has_long_length(&mut self, items: &Sym<'b>) -> Staged<bool> {
        if let Sym::Generator(_) = items {
            return Ok(false);
        }
        let length = self.length(items)?;
        Ok(self.settled(&[length])[0].constant().is_none_or(|count| count > 4 * MOST_ITEMS as i128))
    }

    /// `list(items)`
    pub fn list_of(&mut self, items: &Sym<'b>) -> Staged<Sym<'b>> {
        self.spend(items)?;
        let items = self.stored(items.clone())?;
        let list = self.length(&items).and_then(|length| self.new_list(length, None))?;
        self.fill_list(list, &mut |this, position| this.nth(&items, position))
    }

    /// `[item] * times`
    pub fn repeated(&mut self, item: &Sym<'b>, times: &Sym<'b>) -> Staged<Sym<'b>> {
        let times = self.index_number(times)?;
        let length = self.exact(Op::Max, &times, &self.int(0));
        let list = self.new_list(length, if let Sym::Number(number) = item { Some(number.ty()) } else { None })?;
        self.fill_list(list, &mut |_, _| Ok(item.clone()))
    }

    /// A list whose items are not set yet. `first` is the type that they will have, if that is known.
    pub fn new_list(&mut self, length: Int<'b>, first: Option<NumType>) -> Staged<Rc<View<'b>>> {
        let key = self.key();
        let items =
            *self.inferred.lists.entry(Owner::Scratch(key)).or_insert(first.map_or(Items::Nothing, Items::Only));
        let element = match items {
            Items::Nothing => NumType::FLOAT,
            Items::Only(ty) => ty,
            Items::Mixed => PAIR,
        };
        let array = self.allocate_as(key, element.dtype, &[length])?;
        Ok(Rc::new(View { element, is_table: true, is_mixed: items == Items::Mixed, ..View::clone(&array) }))
    }

    fn fill_list(
        &mut self,
        list: Rc<View<'b>>,
        item: &mut dyn FnMut(&mut Self, &Int<'b>) -> Staged<Sym<'b>>,
    ) -> Staged<Sym<'b>> {
        self.for_each_index(&list.extents, &mut |this, index| {
            let item = item(this, &index[0])?;
            let (item, place) = (this.as_list_item(&list, &item)?, this.element_view(&list, index));
            this.initialise(&place, item);
            Ok(())
        })?;
        Ok(Sym::Array(list))
    }

    /// Reads an element of an array, or an item of a list.
    pub fn item_of(&mut self, place: &View<'b>) -> Staged<Sym<'b>> {
        let held = self.load(place)?;
        if !place.is_mixed {
            return Ok(held.into());
        }
        let (word, tag) = (to_word(held.num().re), to_word(held.num().part(1)).to(Ty::U32));
        let number = |ty: NumType| match ty.dtype.integer_range().filter(|_| ty.dtype.is_integer()) {
            Some(room) if room.1 <= INT64.1 => {
                Number::Int(ty, Int::between(from_word(word, Ty::I64), INT64).within(room))
            }
            _ => Number::new(Num::real(ty.dtype, from_word(word, ty.dtype.register())), ty.weak),
        };
        let cases =
            (0..).zip(self.inferred.mixed_types.clone()).map(|(i, ty): (u32, _)| (tag.eq(i), number(ty))).collect();
        Ok(self.one_of(cases))
    }

    /// `array(list)` for a list of several types. Its dtype depends on which of them it turns out to hold.
    pub(super) fn array_of_mixed(&mut self, list: &Rc<View<'b>>) -> Staged<Sym<'b>> {
        let (types, found) = (self.inferred.mixed_types.clone(), self.b.variable(self.b.int(Ty::U32, 0)));
        if types.len() > MOST_TYPES {
            unsupported!(self, "an array is made of a list that may hold too many types");
        }
        self.for_each_index(&list.extents, &mut |this, index| {
            let place = this.element_view(list, index);
            let tag = to_word(this.load(&place)?.num().part(1)).to(Ty::U32);
            found.set(found.get() | (tag.lit(1) << tag));
            Ok(())
        })?;
        let (found, mut dtypes, mut tag) = (found.get(), Vec::new(), self.b.int(Ty::U32, 0));
        for subset in 0..1_u32 << types.len() {
            let held = types.iter().enumerate().filter(|(i, _)| (subset >> i) & 1 == 1);
            let dtype = held.map(|(_, ty)| ty.dtype).reduce(DType::promote).unwrap_or(DType::Float64);
            if !dtypes.contains(&dtype) {
                dtypes.push(dtype);
            }
            tag = found.eq(subset).select(tag.lit(dtypes.iter().take_while(|own| **own != dtype).count()), tag);
        }
        let choices = (0..).zip(dtypes).map(|(number, dtype)| (number, Sym::Known(dtype.into()))).collect();
        self.split(&Sym::Either(tag, choices), &mut |this, dtype| {
            let dtype = this.dtype_from(dtype)?;
            this.array_from(&Sym::Array(list.clone()), dtype).map(Sym::Array)
        })
    }

    /// What a list holds in memory for this value.
    pub(super) fn as_list_item(&mut self, list: &View<'b>, value: &Sym<'b>) -> Staged<Num<'b>> {
        let Some(numbers) = value.numbers() else { unsupported!(self, "a long list can only hold numbers") };
        for (_, number) in &numbers {
            self.admit(list, number.ty())?;
        }
        let held = self.split_numbers(std::slice::from_ref(value), &mut |this, value| {
            let Sym::Number(number) = &value[0] else { unreachable!("they are all numbers") };
            if number.as_int().is_some_and(|int| number.ty().weak && !this.state.facts.fits_64_bits(&int)) {
                unsupported!(this, "an int has more than 64 bits");
            }
            if !list.is_mixed {
                return Ok(number.cast(list.element).into());
            }
            let tag = this.inferred.mixed_types.iter().position(|&ty| ty == number.ty()).unwrap_or_default();
            let bits =
                number.as_int().map_or_else(|| to_word(number.num().re), |int| int.val.to(Ty::I64).bitcast(Ty::U64));
            let [re, im] = [bits, bits.lit(tag)].map(|word| from_word(word, Ty::F64));
            Ok(Number::Inexact(PAIR, Num { dtype: PAIR.dtype, re, im: Some(im) }).into())
        })?;
        let Sym::Number(held) = held else { unreachable!("every case has one type") };
        Ok(held.num())
    }

    /// Infers that a list may hold this type.
    fn admit(&mut self, list: &View<'b>, ty: NumType) -> Staged<()> {
        for owner in list.owners.iter() {
            let known = self.inferred.lists.get(owner).copied();
            let (items, added) = match known {
                Some(Items::Nothing) => (Items::Only(ty), None),
                Some(Items::Only(own)) if own == ty => continue,
                Some(Items::Only(own)) => (Items::Mixed, Some([own, ty])),
                Some(Items::Mixed) => (Items::Mixed, Some([ty; 2])),
                None if list.is_mixed => (Items::Mixed, Some([ty; 2])),
                None if list.element == ty => continue,
                None => unsupported!(self, "a list would hold numbers of several types"),
            };
            for ty in added.into_iter().flatten() {
                if ty.kind() == Kind::Complex {
                    unsupported!(self, "a long list would hold complex numbers among others");
                }
                if !self.inferred.mixed_types.contains(&ty) {
                    self.inferred.mixed_types.push(ty);
                    self.is_stale = true;
                }
            }
            if known.is_some_and(|known| known != items) {
                self.inferred.lists.insert(*owner, items);
                self.is_stale |= items != Items::Only(list.element);
            }
        }
        Ok(())
    }
}
