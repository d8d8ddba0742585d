//! Arrays made inside a loop.
//!
//! One of a few elements lives in registers. Any other has its own place in an arena, sized by the host. A parallel loop
//! copies those that it carries; a hot loop carries their addresses, and makes the next one elsewhere.
//! Invariant: an array is never larger than its place, which the kernel checks if it must.

use std::rc::Rc;

use frit_gpu::DType;
use frit_gpu::element::Num;
use frit_gpu::kernel::{Ty, Val};

use crate::formula::{Formula, INT32, Op, point};
use crate::inputs::NumType;
use crate::nest::{Allocation, Argument, Node, Reuse, Zeroing};
use crate::recipe::Compound;
use crate::specialise::symbols::{Int, Owner, Placement, Sym, View, register, small_shape};
use crate::specialise::{Specialiser, Staged, Stop, unsupported};
use frit_interp::{CompareOp, ErrorKind};

/// The largest extent of an input that is compiled in: the components of a vector, not a problem's size.
const LARGEST_FIXED: i128 = 4;

/// With more combinations of types among its items than this, an array is not made in a loop.
const MOST_TYPINGS: usize = 16;

impl<'b> Specialiser<'_, 'b> {
    /// In a hot loop, infers that an array in registers needs an address. Says whether this is one.
    pub fn need_memory(&mut self, view: &View<'b>) -> bool {
        let is_needed = !self.is_parallel() && view.base.is_none() && !view.extents.is_empty();
        if is_needed {
            self.inferred.in_memory.extend(view.owners.iter());
            self.is_stale = true;
        }
        is_needed
    }

    /// The extents, after learning to compile in those that are very small.
    pub fn settled(&mut self, extents: &[Int<'b>]) -> Vec<Int<'b>> {
        let settle = |extent: &Int<'b>| {
            let Some((input, axis)) = extent.formula.as_extent().filter(|_| self.options.assumes) else {
                return extent.clone();
            };
            match point(self.bound.evaluate(&extent.formula)) {
                // A list that a hot loop meets is likely to grow.
                _ if !self.is_parallel() && self.array_pattern(input).is_table && axis == 0 => extent.clone(),
                Some(value @ 1..=LARGEST_FIXED) if axis > 0 || self.array_pattern(input).rank <= 2 => {
                    self.is_stale |= self.inferred.fixed.insert(extent.formula.clone(), value).is_none();
                    self.assume(extent.formula.clone(), value, true);
                    self.int(value)
                }
                _ => extent.clone(),
            }
        };
        extents.iter().map(settle).collect()
    }

    pub fn size(&mut self, extents: &[Int<'b>]) -> Int<'b> {
        extents.iter().fold(self.int(1), |size, extent| self.exact(Op::Mul, &size, extent))
    }

    fn dense_view(
        &mut self,
        owner: Owner,
        dtype: DType,
        base: Option<Val<'b>>,
        extents: Vec<Int<'b>>,
        unit: Val<'b>,
    ) -> Rc<View<'b>> {
        if !self.memory.made.contains(&owner) {
            self.memory.made.push(owner);
        }
        let (element, offset) = (NumType::numpy(dtype), self.b.int(self.offset_type(), 0));
        let strides = self.dense_strides(&extents, unit);
        let placement = base.map(|_| Placement::whole(extents.len()));
        Rc::new(View {
            element,
            is_table: false,
            is_mixed: false,
            is_read_only: false,
            is_derived: false,
            base,
            owners: [owner].into(),
            offset,
            extents,
            strides,
            placement,
        })
    }

    pub fn dense_strides(&self, extents: &[Int<'b>], unit: Val<'b>) -> Vec<Val<'b>> {
        let steps = extents
            .iter()
            .rev()
            .scan(unit, |stride, extent| Some(std::mem::replace(stride, *stride * extent.val.to(unit.ty()))));
        let mut strides: Vec<_> = steps.collect();
        strides.reverse();
        strides
    }

    /// Elements that are not given are zero.
    pub fn register_array(&mut self, key: u64, dtype: DType, shape: &[usize], elements: &[Num<'b>]) -> Rc<View<'b>> {
        let holding = |i: usize, part: usize| {
            let variable = register(self.b, dtype.register());
            variable.set(elements.get(i).map_or_else(|| self.b.int(dtype.register(), 0), |element| element.part(part)));
            variable
        };
        let count = shape.iter().product::<usize>().max(1);
        let registers = (0..count).map(|i| (0..dtype.parts()).map(|part| holding(i, part)).collect()).collect();
        self.memory.registers.insert(Owner::Scratch(key), registers);
        let extents = shape.iter().map(|&extent| self.int(extent as i128)).collect();
        self.dense_view(Owner::Scratch(key), dtype, None, extents, self.b.int(self.offset_type(), 1))
    }

    pub fn arena_array(&mut self, key: u64, dtype: DType, extents: Vec<Int<'b>>) -> Staged<Rc<View<'b>>> {
        let size = extents.iter().fold(Formula::constant(1), |size, extent| size.with(Op::Mul, &extent.formula));
        if !size.is_invariant && self.bound.evaluate(&size).1 >= INT32.1 {
            unsupported!(self, "the size of an array has no bound that is known before the loop");
        }
        let room = self.is_kernel().then(|| self.local_room(&size, dtype)).transpose()?;
        // A hot loop's checks cost it more, so it relies on the host's bound where that follows the counters.
        if !size.is_invariant && (self.is_parallel() || !size.is_exact()) {
            let most = match room {
                Some(room) => self.b.float(Ty::F64, room as f64),
                None => self.argument(Argument::Capacity(key), Ty::U64).to(Ty::F64),
            };
            let wanted = extents.iter().fold(self.b.float(Ty::F64, 1.0), |size, extent| size * extent.val.to(Ty::F64));
            self.check_that_not(
                wanted.gt(most),
                ErrorKind::MemoryError,
                "an array is larger than was foreseen before the loop",
            )?;
        }
        let (owner, base) = (Owner::Scratch(key), self.b.opaque(Ty::U64));
        let unit = self.is_parallel().then(|| self.b.opaque(self.offset_type()));
        let is_appended = self.inferred.appended.contains(&owner);
        if is_appended && !size.is_invariant {
            unsupported!(self, "an array that is appended to a list changes its size");
        }
        let carried = self.memory.carried.iter().filter(|(owners, _)| owners.contains(&owner)).map(|&(_, base)| base);
        let reuse = if is_appended { Reuse::Never } else { Reuse::Unless(carried.collect()) };
        let size = room.map_or(size, Formula::constant);
        let allocation = Allocation { key, dtype, size, reuse, base: base.id(), unit: unit.map(Val::id) };
        self.nest.push(Node::Allocate(Box::new(allocation)));
        if is_appended {
            self.interpret_if(base.eq(0))?;
        }
        Ok(self.dense_view(owner, dtype, Some(base), extents, unit.unwrap_or(self.b.int(self.offset_type(), 1))))
    }

    /// Fills a new array with zeros if it is in a parallel loop's memory, and says whether it is.
    pub fn zero_memory(&mut self, view: &View<'b>) -> bool {
        let base = view.base.filter(|_| self.is_parallel());
        let (Some(base), Owner::Scratch(key), Some(unit)) = (base, view.owners[0], view.strides.last()) else {
            return false;
        };
        let end = view.strides[0] * view.extents[0].val.to(unit.ty());
        let zeroing = Zeroing { key, dtype: view.element.dtype, base: base.id(), unit: unit.id(), end: end.id() };
        self.nest.push(Node::Zero(Box::new(zeroing)));
        true
    }

    /// A new array of unspecified values.
    pub fn allocate(&mut self, dtype: DType, extents: &[Int<'b>]) -> Staged<Rc<View<'b>>> {
        let key = self.key();
        self.allocate_as(key, dtype, extents)
    }

    pub(super) fn allocate_as(&mut self, key: u64, dtype: DType, extents: &[Int<'b>]) -> Staged<Rc<View<'b>>> {
        if extents.len() > frit_gpu::MAX_RANK {
            unsupported!(self, "an array has too many dimensions");
        }
        let extents = self.settled(extents);
        match small_shape(&extents).filter(|_| !self.inferred.in_memory.contains(&Owner::Scratch(key))) {
            Some(shape) => Ok(self.register_array(key, dtype, &shape, &[])),
            None => self.arena_array(key, dtype, extents),
        }
    }

    /// Notes that a merge copies `view` into the array called `key`. `viewed` are the arrays in use there.
    pub fn note_copy(&mut self, view: &View<'b>, key: u64, viewed: &[Owner]) {
        let is_shared = |&owner: &Owner| {
            !matches!(owner, Owner::Scratch(_)) || viewed.iter().filter(|&&other| other == owner).count() > 1
        };
        if view.owners.iter().any(is_shared) {
            let (span, owners) =
                (self.users_span(), view.owners.iter().map(|&owner| self.buffer_of(owner)).collect::<Vec<_>>());
            self.memory
                .shared_copies
                .extend(owners.into_iter().chain([Owner::Scratch(key)]).map(|owner| (owner, span)));
        }
    }

    pub fn verify_copies(&self) -> Staged<()> {
        let is_seen = |owner| self.memory.last_writes.contains_key(owner) || self.memory.handed_over.contains(owner);
        match self.memory.shared_copies.iter().find(|(owner, _)| is_seen(owner)) {
            Some(&(_, span)) => {
                Err(Stop::Unsupported("an array is written that may or may not share memory with another".into(), span))
            }
            None => Ok(()),
        }
    }

    /// The same value, with no lazy array left in it.
    pub fn stored(&mut self, sym: Sym<'b>) -> Staged<Sym<'b>> {
        let Sym::Lazy(lazy) = &sym else { return Ok(sym) };
        // A copy would not see what is written through the other name, nor that name what is written here.
        // And a view that a hot loop leaves behind must have its own strides.
        if self.is_named(lazy) || (lazy.is_view && !self.is_parallel() && !self.frame.code.is_library) {
            self.is_stale |= self.inferred.eager.insert(lazy.made.0);
        }
        let view = self.allocate(lazy.dtype, &lazy.extents)?;
        self.copy_elements(&view, &sym)?;
        self.inherit_order(&view, &sym);
        Ok(Sym::Array(view))
    }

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

    /// Gives a new array its first values.
    pub fn copy_elements(&mut self, target: &View<'b>, source: &Sym<'b>) -> Staged<()> {
        self.for_each_index(&target.extents, &mut |this, index| {
            let element = this.element(source, index)?;
            let (element, place) = (this.as_element(&element, target.element.dtype)?, this.element_view(target, index));
            this.initialise(&place, element.num());
            Ok(())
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
