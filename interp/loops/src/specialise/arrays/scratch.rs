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
use crate::specialise::symbols::{Int, Owner, Placement, Sym, View, register, small_shape};
use crate::specialise::{Specialiser, Staged, Stop, unsupported};
use frit_interp::ErrorKind;

/// The largest extent of an input that is compiled in: the components of a vector, not a problem's size.
const LARGEST_FIXED: i128 = 4;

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
