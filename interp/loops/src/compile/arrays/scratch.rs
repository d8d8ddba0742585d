//! Arrays made inside a loop.
//!
//! One of a few elements lives in registers. Any other has its own place in each thread's share of an arena, sized by
//! the host. Invariant: an array is never larger than its place, which the kernel checks if it must.

use std::rc::Rc;

use frit_gpu::DType;
use frit_gpu::element::Num;
use frit_gpu::kernel::{Ty, Val, Variable};
use rustc_hash::FxHashMap;

use crate::compile::symbols::{Int, Owner, Sym, View, register, small_shape};
use crate::compile::{Compiler, Step, Stop, unsupported};
use crate::formula::{Formula, INT32, Op, point};
use crate::patterns::NumType;
use crate::program::{Argument, WARP};
use crate::recipe::Form;
use frit_interp::{CompareOp, ErrorKind};

/// The largest extent of an input that is compiled in: the components of a vector, not a problem's size.
const LARGEST_FIXED: i128 = 4;

#[derive(Default)]
pub struct Scratch<'b> {
    /// In the order that the code makes them.
    pub made: Vec<Owner>,
    registers: FxHashMap<Owner, Rc<[Vec<Variable<'b>>]>>,
    /// For each array whose zeroing is put off, the offset from which its memory holds nothing yet.
    pub marks: FxHashMap<Owner, Variable<'b>>,
    /// This thread's share of the arena.
    pub arena: Option<Val<'b>>,
    /// Arrays that a merge copied while another name viewed them, which is unseen unless one is written.
    shared_copies: Vec<(Owner, frit_interp::Span)>,
}

impl<'b> Scratch<'b> {
    pub fn registers_of(&self, view: &View<'b>) -> Rc<[Vec<Variable<'b>>]> {
        self.registers[&view.owners[0]].clone()
    }
}

impl<'b> Compiler<'_, 'b> {
    /// Whole arrays belong on the device, so a sequential loop leaves them to the interpreter.
    pub fn need_arrays(&self) -> Step<()> {
        if self.is_parallel() { Ok(()) } else { Err(self.unsupported("it works on whole arrays".into())) }
    }

    /// The extents, after learning to compile in those that are very small.
    pub fn settled(&mut self, extents: &[Int<'b>]) -> Vec<Int<'b>> {
        let settle = |extent: &Int<'b>| {
            let Some((input, axis)) =
                extent.formula.as_extent().filter(|_| self.options.specialises && self.is_parallel())
            else {
                return extent.clone();
            };
            match point(self.bound.evaluate(&extent.formula, &[])) {
                Some(value @ 1..=LARGEST_FIXED) if axis > 0 || self.array_pattern(input).rank <= 2 => {
                    self.is_stale |= self.lessons.fixed.insert(extent.formula.clone(), value).is_none();
                    self.program.assume(extent.formula.clone(), value, true);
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
        unit: u64,
    ) -> Rc<View<'b>> {
        if !self.scratch.made.contains(&owner) {
            self.scratch.made.push(owner);
        }
        let (element, offset) = (NumType::numpy(dtype), self.b.int(self.offset_type(), 0));
        let strides = self.dense_strides(&extents, offset.lit(unit));
        Rc::new(View {
            element,
            is_table: false,
            base,
            owners: [owner].into(),
            offset,
            extents,
            strides,
            placement: None,
        })
    }

    pub(super) fn dense_strides(&self, extents: &[Int<'b>], unit: Val<'b>) -> Vec<Val<'b>> {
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
        self.scratch.registers.insert(Owner::Scratch(key), registers);
        let extents = shape.iter().map(|&extent| self.int(extent as i128)).collect();
        self.dense_view(Owner::Scratch(key), dtype, None, extents, 1)
    }

    /// On a GPU the elements of a warp's threads alternate, so that the warp reads and writes whole lines.
    pub fn arena_array(&mut self, key: u64, dtype: DType, extents: Vec<Int<'b>>) -> Step<Rc<View<'b>>> {
        self.need_arrays()?;
        let size = extents.iter().fold(Formula::constant(1), |size, extent| size.with(Op::Mul, &extent.formula));
        if !size.is_invariant && self.bound.evaluate(&size, &self.grid_bounds()).1 >= INT32.1 {
            unsupported!(self, "the size of an array has no bound that is known before the loop");
        }
        if !size.is_invariant {
            let most = self.argument(Argument::ScratchElements(key), Ty::U64).to(Ty::F64);
            let wanted = extents.iter().fold(self.b.float(Ty::F64, 1.0), |size, extent| size * extent.val.to(Ty::F64));
            self.check_that_not(
                wanted.gt(most),
                ErrorKind::MemoryError,
                "an array is larger than was foreseen before the loop",
            )?;
        }
        self.program.reserve(key, dtype.size(), size);
        let Some(arena) = self.scratch.arena else { unreachable!("a parallel loop has an arena") };
        let start = arena + self.argument(Argument::ScratchOffset(key), Ty::U64);
        let (base, unit) = match self.options.target.is_gpu {
            true => {
                (start + (self.b.special(frit_gpu::kernel::Special::Thread) % WARP * dtype.size()).to(Ty::U64), WARP)
            }
            false => (start, 1),
        };
        Ok(self.dense_view(Owner::Scratch(key), dtype, Some(base), extents, unit))
    }

    /// A new array of unspecified values.
    pub fn allocate(&mut self, dtype: DType, extents: &[Int<'b>]) -> Step<Rc<View<'b>>> {
        let key = self.key();
        self.allocate_as(key, dtype, extents)
    }

    pub(super) fn allocate_as(&mut self, key: u64, dtype: DType, extents: &[Int<'b>]) -> Step<Rc<View<'b>>> {
        self.need_arrays()?;
        if extents.len() > frit_gpu::MAX_RANK {
            unsupported!(self, "an array has too many dimensions");
        }
        let extents = self.settled(extents);
        match small_shape(&extents) {
            Some(shape) => Ok(self.register_array(key, dtype, &shape, &[])),
            None => self.arena_array(key, dtype, extents),
        }
    }

    /// Notes that a merge copies `view` into the array called `key`. `viewed` are the arrays in use there.
    pub fn note_copy(&mut self, view: &View<'b>, key: u64, viewed: &[Owner]) {
        let is_shared = |&owner: &Owner| {
            matches!(owner, Owner::Input(_)) || viewed.iter().filter(|&&other| other == owner).count() > 1
        };
        if view.owners.iter().any(is_shared) {
            let (span, owners) =
                (self.users_span(), view.owners.iter().map(|&owner| self.buffer_of(owner)).collect::<Vec<_>>());
            self.scratch
                .shared_copies
                .extend(owners.into_iter().chain([Owner::Scratch(key)]).map(|owner| (owner, span)));
        }
    }

    pub fn verify_copies(&self) -> Step<()> {
        match self.scratch.shared_copies.iter().find(|(owner, _)| self.last_writes.contains_key(owner)) {
            Some(&(_, span)) => Err(Stop::Unsupported(
                "a variable names different arrays on different paths, and one of them is both shared and written"
                    .into(),
                span,
            )),
            None => Ok(()),
        }
    }

    /// The same value, with no lazy array left in it.
    pub fn stored(&mut self, sym: Sym<'b>) -> Step<Sym<'b>> {
        let Sym::Lazy(lazy) = &sym else { return Ok(sym) };
        let view = self.allocate(lazy.dtype, &lazy.extents)?;
        self.copy_elements(&view, &sym)?;
        Ok(Sym::Array(view))
    }

    /// An array, a number or a nest of tuples and lists, as a view.
    pub fn view_of(&mut self, sym: &Sym<'b>) -> Step<Rc<View<'b>>> {
        match self.stored(sym.clone())? {
            Sym::Array(view) if !view.is_table => Ok(view),
            other => self.array_from(&other, None),
        }
    }

    /// `np.array(sym, dtype)`
    pub fn array_from(&mut self, sym: &Sym<'b>, dtype: Option<DType>) -> Step<Rc<View<'b>>> {
        let mut types = Vec::new();
        let extents = self.nest_extents(sym, &mut types)?;
        let common = types.into_iter().reduce(DType::promote).unwrap_or(DType::Float64);
        let view = self.allocate(dtype.unwrap_or(common), &extents)?;
        self.fill_from(&view, sym)?;
        Ok(view)
    }

    fn nest_extents(&mut self, sym: &Sym<'b>, types: &mut Vec<DType>) -> Step<Vec<Int<'b>>> {
        match (sym, sym.element_type()) {
            (_, Some(element)) => types.push(element.dtype),
            (Sym::Either(_, choices), _) => {
                return choices.iter().try_fold(Vec::new(), |_, (_, choice)| self.nest_extents(choice, types));
            }
            (Sym::Record(Form::Tuple | Form::List, items), _) => {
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

    fn fill_from(&mut self, view: &View<'b>, sym: &Sym<'b>) -> Step<()> {
        let Some(items) = sym.items() else {
            return self.split(sym, &mut |this, sym| this.copy_elements(view, sym).map(|()| Sym::NONE)).map(drop);
        };
        items.iter().enumerate().try_for_each(|(i, item)| {
            let row = self.pick(view, 0, &self.int(i as i128));
            self.fill_from(&row, item)
        })
    }

    /// Gives a new array its first values.
    pub fn copy_elements(&mut self, target: &View<'b>, source: &Sym<'b>) -> Step<()> {
        self.for_each_index(&target.extents, &mut |this, index| {
            let element = this.element(source, index)?;
            let (element, place) = (this.as_element(&element, target.element.dtype)?, this.element_view(target, index));
            this.store_unnoted(&place, element.num());
            Ok(())
        })
    }
}
