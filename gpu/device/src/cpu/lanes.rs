//! How a value of the IR is held, and the moves between those ways.
//!
//! A value stays as it was made until an instruction needs it otherwise; Cranelift merges repeated moves.
//! Invariant: a scalar boolean is 0 or 1, and a lane of a mask is all zeros or all ones.

use cranelift_codegen::ir::{self, ConstantData, Endianness, InstBuilder, MemFlagsData, types};
use frit_kernel::{Const, Ty, Type, Value};
use smallvec::{SmallVec, smallvec};

use super::translate::Translator;

pub(super) type Registers = SmallVec<[ir::Value; 4]>;

#[derive(Clone)]
pub(super) enum Held {
    Const(Const),
    /// One scalar for all the lanes.
    Uniform(ir::Value),
    /// A scalar for each lane.
    Scalars(Registers),
    /// 128-bit vectors. Two 32-bit lanes fill half of one, and the other half means nothing. Booleans are masks, with
    /// lanes as wide as whatever was compared.
    Vectors(Registers),
}

pub(super) fn scalar_type(ty: Ty) -> ir::Type {
    match ty {
        Ty::Bool => types::I8,
        Ty::I32 | Ty::U32 => types::I32,
        Ty::I64 | Ty::U64 => types::I64,
        Ty::F32 => types::F32,
        Ty::F64 => types::F64,
    }
}

/// Not for booleans, whose width varies.
pub(super) fn vector_type(ty: Ty) -> ir::Type {
    scalar_type(ty).by(128 / ty.bits()).expect("32-bit and 64-bit lanes fill a vector")
}

pub(super) fn vector_count(vector: ir::Type, lanes: u8) -> usize {
    u32::from(lanes).div_ceil(vector.lane_count()) as usize
}

impl Translator<'_> {
    pub(super) fn held(&self, value: Value) -> &Held {
        &self.values[value.0 as usize]
    }

    pub(super) fn type_of(&self, value: Value) -> Type {
        self.body.values[value.0 as usize]
    }

    pub(super) fn register_type(&self, register: ir::Value) -> ir::Type {
        self.b.func.dfg.value_type(register)
    }

    pub(super) fn is_uniform(&self, value: Value) -> bool {
        matches!(self.held(value), Held::Const(_) | Held::Uniform(_))
    }

    /// The type of a value's vectors, if it is held in vectors.
    pub(super) fn held_as(&self, value: Value) -> Option<ir::Type> {
        if let Held::Vectors(vectors) = self.held(value) { Some(self.register_type(vectors[0])) } else { None }
    }

    pub(super) fn lane(&mut self, value: Value, lane: u8) -> ir::Value {
        match &self.values[value.0 as usize] {
            &Held::Const(constant) => self.scalar_constant(constant),
            &Held::Uniform(scalar) => scalar,
            Held::Scalars(scalars) => scalars[usize::from(lane)],
            Held::Vectors(vectors) => {
                let width = self.register_type(vectors[0]).lane_count() as u8;
                let scalar = self.b.ins().extractlane(vectors[usize::from(lane / width)], lane % width);
                if self.type_of(value).ty != Ty::Bool {
                    return scalar;
                }
                let byte = self.b.ins().ireduce(types::I8, scalar);
                self.b.ins().band_imm_u(byte, 1)
            }
        }
    }

    /// A value that is not a boolean, as vectors.
    pub(super) fn vectors(&mut self, value: Value) -> Registers {
        self.vectors_as(value, vector_type(self.type_of(value).ty))
    }

    /// The type is the value's own, or for a boolean that of the mask that is wanted.
    pub(super) fn vectors_as(&mut self, value: Value, vector: ir::Type) -> Registers {
        let Type { ty, lanes } = self.type_of(value);
        let count = vector_count(vector, lanes);
        let fill_lane = |this: &mut Self, scalar| {
            if ty == Ty::Bool { this.b.ins().bmask(vector.lane_type(), scalar) } else { scalar }
        };
        match self.held(value).clone() {
            Held::Const(Const { bits, .. }) => {
                smallvec![self.splat_bits(vector, if ty == Ty::Bool { bits.wrapping_neg() } else { bits }); count]
            }
            Held::Uniform(scalar) => {
                let scalar = fill_lane(self, scalar);
                smallvec![self.b.ins().splat(vector, scalar); count]
            }
            Held::Scalars(scalars) => {
                let scalars: Registers = scalars.into_iter().map(|scalar| fill_lane(self, scalar)).collect();
                scalars.chunks(vector.lane_count() as usize).map(|chunk| self.join(vector, chunk)).collect()
            }
            Held::Vectors(vectors) if self.register_type(vectors[0]) == vector => vectors,
            Held::Vectors(masks) if vector == types::I32X4 => self.pick_words(&masks, 0),
            Held::Vectors(masks) => self.widen_each(&masks, lanes, |this, mask, high| {
                let first = if high { 2 } else { 0 };
                this.shuffle_words(types::I64X2, mask, mask, [first, first, first + 1, first + 1])
            }),
        }
    }

    fn join(&mut self, vector: ir::Type, scalars: &[ir::Value]) -> ir::Value {
        let first = self.b.ins().scalar_to_vector(vector, scalars[0]);
        (1..scalars.len()).fold(first, |joined, lane| self.b.ins().insertlane(joined, scalars[lane], lane as u8))
    }

    /// Floats side by side, if each vector of them can be shuffled out of two others, as complex numbers' parts can.
    pub(super) fn shuffled(&mut self, scalars: &[ir::Value], ty: Ty) -> Option<Registers> {
        let (vector, dfg) = (ty.is_float().then(|| vector_type(ty))?, &self.b.func.dfg);
        let (lanes, width) = (vector.lane_count() as usize, ty.bits() as u8 / 32);
        let source = |scalar: &ir::Value| match dfg.insts[dfg.value_def(*scalar).inst()?] {
            ir::InstructionData::BinaryImm8 { opcode: ir::Opcode::Extractlane, arg, imm } => Some((arg, imm)),
            _ => None,
        };
        let shuffle = |sources: &[(ir::Value, u8)]| {
            let (a, b) = (sources[0].0, sources.last()?.0);
            let word = |word: u8| {
                let (from, lane) = sources[usize::from(word / width)];
                lane * width + word % width + if from == a { 0 } else { 4 }
            };
            let fits = sources.len() == lanes && sources.iter().all(|&(from, _)| from == a || from == b);
            fits.then(|| (a, b, [0, 1, 2, 3].map(word)))
        };
        let sources: Vec<_> = scalars.iter().map(source).collect::<Option<_>>()?;
        let shuffles: Vec<_> = sources.chunks(lanes).map(shuffle).collect::<Option<_>>()?;
        Some(shuffles.into_iter().map(|(a, b, words)| self.shuffle_words(vector, a, b, words)).collect())
    }

    pub(super) fn scalar_constant(&mut self, Const { ty, bits }: Const) -> ir::Value {
        match ty {
            Ty::F32 => self.b.ins().f32const(ir::immediates::Ieee32::with_bits(bits as u32)),
            Ty::F64 => self.b.ins().f64const(ir::immediates::Ieee64::with_bits(bits)),
            _ => self.b.ins().iconst(scalar_type(ty), bits as i64),
        }
    }

    pub(super) fn splat_bits(&mut self, vector: ir::Type, bits: u64) -> ir::Value {
        self.vector_constant(vector, &[bits])
    }

    /// The lanes' bits repeat to fill the vector.
    pub(super) fn vector_constant(&mut self, vector: ir::Type, lanes: &[u64]) -> ir::Value {
        let width = vector.lane_bits() as usize / 8;
        let bytes = lanes.iter().cycle().flat_map(|bits| bits.to_le_bytes().into_iter().take(width)).take(16);
        let constant = self.b.func.dfg.constants.insert(bytes.collect());
        self.b.ins().vconst(vector, constant)
    }

    /// The same bits as another type.
    pub(super) fn cast(&mut self, to: ir::Type, register: ir::Value) -> ir::Value {
        let from = self.register_type(register);
        if from == to {
            return register;
        }
        let flags = MemFlagsData::new();
        let flags =
            if from.lane_count() == to.lane_count() { flags } else { flags.with_endianness(Endianness::Little) };
        self.b.ins().bitcast(to, flags, register)
    }

    /// Chooses four of the eight 32-bit words of `a` and `b`.
    pub(super) fn shuffle_words(&mut self, to: ir::Type, a: ir::Value, b: ir::Value, words: [u8; 4]) -> ir::Value {
        let bytes: ConstantData = words.into_iter().flat_map(|word| 4 * word..4 * word + 4).collect();
        let pattern = self.b.func.dfg.immediates.push(bytes);
        let (a, b) = (self.cast(types::I8X16, a), self.cast(types::I8X16, b));
        let shuffled = self.b.ins().shuffle(a, b, pattern);
        self.cast(to, shuffled)
    }

    /// The low (0) or the high (1) word of each 64-bit lane, in half as many vectors.
    pub(super) fn pick_words(&mut self, vectors: &[ir::Value], word: u8) -> Registers {
        let words = [word, word + 2, word + 4, word + 6];
        vectors.chunks(2).map(|pair| self.shuffle_words(types::I32X4, pair[0], pair[pair.len() - 1], words)).collect()
    }

    /// Vectors of 64-bit lanes, each made by `widen` from the low or the high half of a vector of 32-bit lanes.
    pub(super) fn widen_each(
        &mut self,
        vectors: &[ir::Value],
        lanes: u8,
        mut widen: impl FnMut(&mut Self, ir::Value, bool) -> ir::Value,
    ) -> Registers {
        (0..usize::from(lanes / 2)).map(|half| widen(self, vectors[half / 2], half % 2 == 1)).collect()
    }

    /// `then` where the mask holds, and `otherwise` elsewhere.
    pub(super) fn blend(&mut self, mask: ir::Value, then: ir::Value, otherwise: ir::Value) -> ir::Value {
        let (vector, dfg) = (self.register_type(then), &self.b.func.dfg);
        let maker = dfg.value_def(mask).inst().map(|inst| dfg.insts[inst].opcode());
        // Cranelift finds the best instruction by itself only when it sees the comparison.
        if matches!(maker, Some(ir::Opcode::Fcmp | ir::Opcode::Icmp)) || !self.isa.has_blendv_lowering(vector.as_int())
        {
            let mask = self.cast(vector, mask);
            return self.b.ins().bitselect(mask, then, otherwise);
        }
        let [mask, then, otherwise] = [mask, then, otherwise].map(|register| self.cast(vector.as_int(), register));
        let blended = self.b.ins().blendv(mask, then, otherwise);
        self.cast(vector, blended)
    }

    /// Whether any lane of a boolean holds, as a scalar.
    pub(super) fn any(&mut self, value: Value) -> ir::Value {
        let (Held::Scalars(registers) | Held::Vectors(registers)) = self.held(value).clone() else {
            return self.lane(value, 0);
        };
        let mut union = registers[1..].iter().fold(registers[0], |union, &next| self.b.ins().bor(union, next));
        let Some(vector) = self.held_as(value) else { return union };
        if vector.lane_count() > self.type_of(value).lanes.into() {
            union = self.shuffle_words(vector, union, union, [0, 1, 0, 1]);
        }
        self.b.ins().vany_true(union)
    }

    /// Applies a scalar operation to each lane, or just once if all the lanes are alike.
    pub(super) fn by_lane<const N: usize>(
        &mut self,
        operands: [Value; N],
        mut apply: impl FnMut(&mut Self, [ir::Value; N]) -> ir::Value,
    ) -> Held {
        let mut at = |this: &mut Self, lane| {
            let scalars = operands.map(|operand| this.lane(operand, lane));
            apply(this, scalars)
        };
        if operands.iter().all(|&operand| self.is_uniform(operand)) {
            return Held::Uniform(at(self, 0));
        }
        Held::Scalars((0..self.type_of(operands[0]).lanes).map(|lane| at(self, lane)).collect())
    }

    /// Applies a vector operation to operands of one type.
    pub(super) fn by_vector<const N: usize>(
        &mut self,
        operands: [Value; N],
        mut apply: impl FnMut(&mut Self, [ir::Value; N]) -> ir::Value,
    ) -> Held {
        let vector = self.common_vector_type(&operands);
        let vectors = operands.map(|operand| self.vectors_as(operand, vector));
        Held::Vectors((0..vectors[0].len()).map(|i| apply(self, vectors.each_ref().map(|each| each[i]))).collect())
    }

    /// Of masks that differ in width, the narrower takes fewer instructions.
    pub(super) fn common_vector_type(&self, operands: &[Value]) -> ir::Type {
        match self.type_of(operands[0]).ty {
            Ty::Bool => {
                let held = operands.iter().filter_map(|&operand| self.held_as(operand));
                held.min_by_key(|mask| mask.lane_bits()).unwrap_or(types::I32X4)
            }
            ty => vector_type(ty),
        }
    }

    /// Applies an operation that serves scalars and vectors alike.
    pub(super) fn by_either<const N: usize>(
        &mut self,
        operands: [Value; N],
        apply: impl FnMut(&mut Self, [ir::Value; N]) -> ir::Value,
    ) -> Held {
        if self.prefers_scalars(&operands) { self.by_lane(operands, apply) } else { self.by_vector(operands, apply) }
    }

    /// 64-bit integers that are scalars already stay so: they are mostly addresses, and a vector holds only two.
    pub(super) fn prefers_scalars(&self, operands: &[Value]) -> bool {
        operands.iter().all(|&operand| match self.held(operand) {
            Held::Const(_) | Held::Uniform(_) => true,
            Held::Scalars(_) => matches!(self.type_of(operand).ty, Ty::I64 | Ty::U64),
            Held::Vectors(_) => false,
        })
    }
}
