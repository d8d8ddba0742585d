//! Shared and local arrays, and atomic updates.

use std::rc::Rc;

use frit_gpu::device::size_text;
use frit_gpu::element::Num;
use frit_gpu::kernel::Ty;
use frit_gpu::{DType, Kind};
use frit_interp::{CompareOp, ErrorKind};

use super::SHARED_ALIGNMENT;
use crate::formula::{Formula, Op};
use crate::inputs::NumType;
use crate::nest::{AtomicOp, Node};
use crate::program::MOST_LOCAL_BYTES;
use crate::specialise::builtins::text_of;
use crate::specialise::symbols::{Int, Number, Owner, Placement, Sym, View};
use crate::specialise::{Specialiser, Staged};

impl<'b> Specialiser<'_, 'b> {
    /// A shape of 0 asks for all the dynamic shared memory. Each declaration is one array, however often it runs.
    pub(super) fn shared_array(&mut self, shape: &Sym<'b>, dtype: &Sym<'b>) -> Staged<Sym<'b>> {
        let (dynamic_bytes, dtype) =
            (self.launch_shape()?.dynamic_bytes, self.dtype_from(dtype)?.unwrap_or(DType::Float64));
        let mut extents = self.extents_from(shape)?;
        if !extents.iter().all(|extent| extent.formula.is_invariant) || extents.len() > frit_gpu::MAX_RANK {
            return Err(self.refusal("the shape of a shared array must be known before the launch"));
        }
        extents.iter_mut().for_each(|extent| *extent = self.present_value(&extent.formula));
        let sizes: Vec<i128> = extents.iter().filter_map(Int::constant).collect();
        if sizes == [0] {
            return Ok(self.shared_view(0, dtype, &[self.int((dynamic_bytes as usize / dtype.size()) as i128)]));
        }
        let key = (self.users_span(), dtype, sizes);
        let offset = match self.memory.shared.get(&key) {
            Some(&offset) => offset,
            None => {
                let bytes = key.2.iter().fold(dtype.size() as i128, |bytes, &extent| bytes.saturating_mul(extent));
                let offset = dynamic_bytes.next_multiple_of(SHARED_ALIGNMENT) + self.memory.shared_bytes;
                let (end, limit) = (bytes.saturating_add(offset.into()), self.options.target.shared_limit());
                if end > limit.into() {
                    let [end, limit] = [end.min(u64::MAX.into()) as u64, limit.into()].map(size_text);
                    return Err(self.refusal(format!("it needs {end} of shared memory, and a block can have {limit}")));
                }
                self.memory.shared_bytes += (bytes as u32).max(1).next_multiple_of(SHARED_ALIGNMENT);
                *self.memory.shared.entry(key).or_insert(offset)
            }
        };
        Ok(self.shared_view(offset, dtype, &extents))
    }

    fn shared_view(&self, offset: u32, dtype: DType, extents: &[Int<'b>]) -> Sym<'b> {
        Sym::Array(Rc::new(View {
            element: NumType::numpy(dtype),
            is_read_only: false,
            is_derived: false,
            base: Some(self.b.int(Ty::U64, offset)),
            owners: [Owner::Shared(offset)].into(),
            placement: Some(Placement::whole(extents.len())),
            ..self.positions(extents)
        }))
    }

    /// How many elements to set aside in each thread for a scratch array. Other sizes up to that compile nothing.
    pub fn local_room(&mut self, size: &Formula, dtype: DType) -> Staged<i128> {
        let (most, limit) = (self.bound.evaluate(size).1, i128::from(MOST_LOCAL_BYTES) / dtype.size() as i128);
        if most > limit {
            let limit = size_text(MOST_LOCAL_BYTES.into());
            return Err(self.refusal(format!("a thread may need an array of {most} elements, and can have {limit}")));
        }
        let room = size.as_constant().unwrap_or((most.max(1) as u128).next_power_of_two() as i128);
        self.assume(size.with(Op::Compare(CompareOp::Gt), &Formula::constant(room)), 0, true);
        Ok(room)
    }

    /// From `op`, `array`, `index`, `operand` and `expected`.
    pub(super) fn atomic(&mut self, args: &[Sym<'b>]) -> Staged<Sym<'b>> {
        self.launch_shape()?;
        self.with_indices(&args[1], &args[2], &mut |this, array, indices| {
            let Sym::Array(view) = array else { return Err(this.refusal("an atomic operation takes an array first")) };
            // Numba lets through an index that may be `None`, for a program that has ruled it out.
            if indices.iter().any(Sym::is_none) {
                return Err(this.fail(ErrorKind::TypeError, "the index of an atomic operation is None"));
            }
            let (place, is_element) = this.select(view, indices)?;
            let is_own = place.owners.iter().any(|owner| matches!(owner, Owner::Scratch(_)));
            let Some(base) = place.base.filter(|_| !is_own && !place.is_table) else {
                return Err(this.refusal("an atomic operation needs an array in global or shared memory"));
            };
            if !is_element {
                return Err(this.refusal("an atomic operation needs an index for each axis of its array"));
            }
            let (dtype, name) = (place.element.dtype, text_of(&args[0]).unwrap_or_default());
            let mut element = |sym: &Sym<'b>| {
                let sym = this.unboxed(sym)?;
                this.as_one(&sym, &mut |this, number| this.packed(number, dtype)).map(|number| number.num().re)
            };
            let (mut operand, expected) = (element(&args[3])?, element(&args[4])?);
            let op = match (name, dtype.kind()) {
                (_, Kind::Bool | Kind::Complex) => None,
                ("add" | "sub", _) => Some(AtomicOp::Add),
                ("max", _) => Some(AtomicOp::Max),
                ("min", _) => Some(AtomicOp::Min),
                ("nanmax", _) => Some(AtomicOp::NanMax),
                ("nanmin", _) => Some(AtomicOp::NanMin),
                ("exch", _) => Some(AtomicOp::Exchange),
                (_, Kind::Float) => None,
                ("and_", _) => Some(AtomicOp::And),
                ("or_", _) => Some(AtomicOp::Or),
                ("xor", _) => Some(AtomicOp::Xor),
                ("inc", _) => Some(AtomicOp::Increment),
                ("dec", _) => Some(AtomicOp::Decrement),
                _ => Some(AtomicOp::ExchangeIf(expected.id())),
            };
            let op = op.ok_or_else(|| this.refusal(format!("cuda.atomic.{name} does not take an array of {dtype}")))?;
            if name == "sub" {
                operand = -operand;
            }
            this.begin_write(&place)?;
            let (access, old) = (this.access(&place, base), this.b.opaque(dtype.register()));
            this.nest.push(Node::Atomic(access, op, operand.id(), old.id()));
            Ok(Number::new(Num::real(dtype, old), false).into())
        })
    }
}
