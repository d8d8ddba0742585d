//! Loads, stores, atomics and table look-ups.
//!
//! Invariant: an access touches exactly the bytes of its lanes, and assumes no alignment beyond an element's.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self, AtomicRmwOp, InstBuilder, MemFlagsData, types};
use frit_kernel::{Atomic, Format, Place, Sharing, Space, Table, Ty, Value};

use super::lanes::{Held, Registers, scalar_type, vector_count, vector_type};
use super::translate::Translator;

pub(super) const UNALIGNED: MemFlagsData = MemFlagsData::new().with_notrap();

/// The type of an element's bits in memory.
fn stored_type(format: Format) -> ir::Type {
    match format {
        Format::I8 | Format::U8 => types::I8,
        Format::I16 | Format::U16 => types::I16,
        Format::Full(ty) => scalar_type(ty),
    }
}

impl Translator<'_> {
    /// The address of the element that one lane of the index names.
    fn address(&mut self, place: Place, lane: u8) -> ir::Value {
        let base = self.long_lane(place.base, 0);
        let base = match place.space {
            Space::Global => base,
            Space::Shared => self.offset_in_frame(base, 0),
            Space::Local => self.offset_in_frame(base, self.local_start),
        };
        let index = self.long_lane(place.index, lane);
        let offset = self.b.ins().ishl_imm_u(index, i64::from(place.format.bytes().ilog2()));
        self.b.ins().iadd(base, offset)
    }

    fn offset_in_frame(&mut self, offset: ir::Value, start: u32) -> ir::Value {
        let frame = self.frame.expect("only kernels have shared and local memory");
        let start = self.b.ins().stack_addr(types::I64, frame, start as i32);
        self.b.ins().iadd(start, offset)
    }

    fn long_lane(&mut self, value: Value, lane: u8) -> ir::Value {
        let scalar = self.lane(value, lane);
        match self.type_of(value).ty {
            Ty::I32 => self.b.ins().sextend(types::I64, scalar),
            Ty::U32 => self.b.ins().uextend(types::I64, scalar),
            _ => scalar,
        }
    }

    pub(super) fn load(&mut self, place: Place, sharing: Sharing, lanes: u8) -> Held {
        let format = place.format;
        if !self.is_uniform(place.index) {
            let gathered = (0..lanes).map(|lane| {
                let address = self.address(place, lane);
                self.load_scalar(format, sharing, address, 0)
            });
            return Held::Scalars(gathered.collect());
        }
        let address = self.address(place, 0);
        if self.type_of(place.index).lanes == lanes {
            return Held::Uniform(self.load_scalar(format, sharing, address, 0));
        }
        let vector = vector_type(format.ty());
        if u32::from(lanes) < vector.lane_count() {
            let offsets = (0..lanes.into()).map(|lane: u32| (lane * format.bytes()) as i32);
            return Held::Scalars(offsets.map(|offset| self.load_scalar(format, sharing, address, offset)).collect());
        }
        let offsets =
            (0..vector_count(vector, lanes)).map(|i| (i as u32 * vector.lane_count() * format.bytes()) as i32);
        Held::Vectors(offsets.map(|offset| self.load_vector(format, address, offset)).collect())
    }

    fn load_scalar(&mut self, format: Format, sharing: Sharing, address: ir::Value, offset: i32) -> ir::Value {
        let stored = stored_type(format);
        let element = if sharing.is_volatile() {
            let bits = self.b.ins().atomic_load(stored.as_int(), MemFlagsData::trusted(), address);
            self.cast(stored, bits)
        } else {
            self.b.ins().load(stored, UNALIGNED, address, offset)
        };
        match format {
            Format::I8 | Format::I16 => self.b.ins().sextend(types::I32, element),
            Format::U8 | Format::U16 => self.b.ins().uextend(types::I32, element),
            Format::Full(_) => element,
        }
    }

    fn load_vector(&mut self, format: Format, address: ir::Value, offset: i32) -> ir::Value {
        match format {
            Format::Full(ty) => self.b.ins().load(vector_type(ty), UNALIGNED, address, offset),
            Format::I16 => self.b.ins().sload16x4(UNALIGNED, address, offset),
            Format::U16 => self.b.ins().uload16x4(UNALIGNED, address, offset),
            Format::I8 | Format::U8 => {
                let word = self.b.ins().load(types::I32, UNALIGNED, address, offset);
                let vector = self.b.ins().scalar_to_vector(types::I32X4, word);
                let bytes = self.cast(types::I8X16, vector);
                let shorts = self.extend_half(bytes, format.ty(), false);
                self.extend_half(shorts, format.ty(), false)
            }
        }
    }

    pub(super) fn store(&mut self, place: Place, sharing: Sharing, value: Value) {
        let (format, lanes) = (place.format, self.type_of(value).lanes);
        let is_run = self.type_of(place.index).lanes < lanes;
        let fills_vectors = u32::from(lanes) * format.ty().bits() >= 128;
        if is_run && fills_vectors && !matches!(self.held(value), Held::Scalars(_)) {
            let (address, vectors) = (self.address(place, 0), self.vectors(value));
            return self.store_run(format, address, vectors, u32::from(lanes) * format.bytes());
        }
        let stored = stored_type(format);
        for lane in 0..lanes {
            let (address, element) = (self.address(place, lane), self.lane(value, lane));
            let element = if format.bytes() < 4 { self.b.ins().ireduce(stored, element) } else { element };
            if sharing == Sharing::Volatile {
                let bits = self.cast(stored.as_int(), element);
                self.b.ins().atomic_store(MemFlagsData::trusted(), bits, address);
            } else {
                let offset = if is_run { u32::from(lane) * format.bytes() } else { 0 };
                self.b.ins().store(UNALIGNED, element, address, offset as i32);
            }
        }
    }

    fn store_run(&mut self, format: Format, address: ir::Value, mut vectors: Registers, bytes: u32) {
        if format.bytes() < 4 {
            // Narrowing saturates, so first drop the bits that do not fit.
            let kept = self.splat_bits(types::I32X4, (1 << (8 * format.bytes())) - 1);
            vectors = vectors.into_iter().map(|vector| self.b.ins().band(vector, kept)).collect();
            for _ in format.bytes().ilog2()..2 {
                vectors = vectors.chunks(2).map(|pair| self.b.ins().unarrow(pair[0], pair[pair.len() - 1])).collect();
            }
        }
        if bytes < 16 {
            let words = self.cast(if bytes == 8 { types::I64X2 } else { types::I32X4 }, vectors[0]);
            vectors[0] = self.b.ins().extractlane(words, 0);
        }
        for (i, vector) in vectors.into_iter().enumerate() {
            self.b.ins().store(UNALIGNED, vector, address, 16 * i as i32);
        }
    }

    pub(super) fn atomic(&mut self, op: Atomic, place: Place, value: Value) -> ir::Value {
        let (ty, flags) = (place.format.ty(), MemFlagsData::trusted());
        let (address, operand) = (self.address(place, 0), self.lane(value, 0));
        let bits = self.cast(scalar_type(ty).as_int(), operand);
        let op = match op {
            Atomic::Add if ty.is_float() => return self.atomic_float_add(address, operand),
            Atomic::ExchangeIf(expected) => {
                let expected = self.lane(expected, 0);
                let expected = self.cast(scalar_type(ty).as_int(), expected);
                let old = self.b.ins().atomic_cas(flags, address, expected, bits);
                return self.cast(scalar_type(ty), old);
            }
            Atomic::Add => AtomicRmwOp::Add,
            Atomic::Min if ty.is_signed() => AtomicRmwOp::Smin,
            Atomic::Min => AtomicRmwOp::Umin,
            Atomic::Max if ty.is_signed() => AtomicRmwOp::Smax,
            Atomic::Max => AtomicRmwOp::Umax,
            Atomic::And => AtomicRmwOp::And,
            Atomic::Or => AtomicRmwOp::Or,
            Atomic::Xor => AtomicRmwOp::Xor,
            Atomic::Exchange => AtomicRmwOp::Xchg,
        };
        let old = self.b.ins().atomic_rmw(scalar_type(ty).as_int(), flags, op, address, bits);
        self.cast(scalar_type(ty), old)
    }

    fn atomic_float_add(&mut self, address: ir::Value, addend: ir::Value) -> ir::Value {
        let (float, flags) = (self.register_type(addend), MemFlagsData::trusted());
        let (attempt, done) = (self.b.create_block(), self.b.create_block());
        self.b.ins().jump(attempt, &[]);
        self.b.switch_to_block(attempt);
        let expected = self.b.ins().atomic_load(float.as_int(), flags, address);
        let old = self.cast(float, expected);
        let sum = self.b.ins().fadd(old, addend);
        let sum = self.cast(float.as_int(), sum);
        let found = self.b.ins().atomic_cas(flags, address, expected, sum);
        let is_written = self.b.ins().icmp(IntCC::Equal, found, expected);
        self.b.ins().brif(is_written, done, &[], attempt, &[]);
        self.b.seal_block(attempt);
        self.enter(done);
        old
    }

    /// Reads the table where it lies: each entry is in the low bytes of its `u64`.
    pub(super) fn look_up(&mut self, table: &'static Table, index: Value) -> Held {
        let start = self.b.ins().iconst(types::I64, table.bits.as_ptr() as i64);
        self.by_lane([index], |this, [index]| {
            let index = this.b.ins().uextend(types::I64, index);
            let offset = this.b.ins().ishl_imm_u(index, 3);
            let address = this.b.ins().iadd(start, offset);
            this.b.ins().load(scalar_type(table.ty), MemFlagsData::trusted().with_readonly(), address, 0)
        })
    }
}
