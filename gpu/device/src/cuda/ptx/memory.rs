//! Loads, stores and atomics. A run of elements moves 16 bytes at a time, with narrow ones packed into words.

use std::fmt::{self, Write};

use frit_kernel::{Atomic, Format, Kernel, Place, Sharing, Space, Table, Ty, Type, Value};

use super::emitter::{Emitter, Lanes, Operand, bit_type, emit, int, list, type_name};
use super::{ACQUIRES, DOUBLE_ATOMICS, launch_shared_bytes, symbol};

/// The most that one instruction moves.
const VECTOR_BYTES: u32 = 16;

#[derive(Clone, Copy)]
pub struct Address {
    pub register: Operand,
    pub offset: i64,
}

impl Address {
    fn plus(self, bytes: u32) -> Address {
        Address { offset: self.offset + i64::from(bytes), ..self }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.offset {
            0 => write!(f, "[{}]", self.register),
            offset => write!(f, "[{}+{offset}]", self.register),
        }
    }
}

impl Emitter<'_> {
    /// Declares shared and local memory, with a register that holds the start of each.
    pub fn declare_memory(&mut self, text: &mut String, kernel: &Kernel) {
        for (space, bytes) in [("shared", kernel.shared_bytes), ("local", kernel.local_bytes)] {
            if bytes > 0 {
                if space == "local" || launch_shared_bytes(kernel) == 0 {
                    let _ = writeln!(text, "\t.{space} .align 16 .b8 {space}_memory[{bytes}];");
                }
                let _ = writeln!(text, "\t.reg .b32 %{space};");
                emit!(self, "mov.u32 %{space}, {space}_memory");
            }
        }
    }

    pub fn load(&mut self, place: &Place, sharing: Sharing, ty: Type) -> Lanes {
        if sharing == Sharing::Acquire && self.target < ACQUIRES {
            let loaded = self.load(place, Sharing::Volatile, ty);
            self.fence();
            return loaded;
        }
        let opcode = format!("ld{}", qualifiers(place.space, sharing));
        if self.type_of(place.index).lanes == ty.lanes {
            let load_lane = |lane| {
                let (address, result) = (self.address(place, lane), self.register(ty.ty));
                emit!(self, "{opcode}.{} {result}, {address}", format_name(place.format));
                result
            };
            return (0..ty.lanes.into()).map(load_lane).collect();
        }
        let (address, unit) = (self.address(place, 0), unit(place.format, ty.lanes));
        let per_unit = unit.bytes() / place.format.bytes();
        let units = self.registers(Type { ty: unit.ty(), lanes: ty.lanes / per_unit as u8 });
        for (address, shape, vector) in vectors(address, unit, &units) {
            emit!(self, "{opcode}{shape}.{} {vector}, {address}", format_name(unit));
        }
        if per_unit == 1 {
            return units;
        }
        let bits = 8 * place.format.bytes();
        let extract = |lane: u32| {
            let operands =
                [units[(lane / per_unit) as usize], int(Ty::U32, lane % per_unit * bits), int(Ty::U32, bits)];
            self.compute(ty.ty, format_args!("bfe.{}", type_name(ty.ty)), &operands)
        };
        (0..ty.lanes.into()).map(extract).collect()
    }

    pub fn fence(&mut self) {
        let fence = if self.target < ACQUIRES { "membar.gl" } else { "fence.acq_rel.gpu" };
        emit!(self, "{fence}");
    }

    pub fn prefetch(&mut self, place: &Place) {
        let address = self.address(place, 0);
        emit!(self, "prefetch.global.L2 {address}");
    }

    pub fn store(&mut self, place: &Place, sharing: Sharing, value: Value) {
        let opcode = format!("st{}", qualifiers(place.space, sharing));
        let (ty, mut units) = (self.type_of(value), self.lanes(value));
        if self.type_of(place.index).lanes == ty.lanes {
            for (lane, &operand) in units.iter().enumerate() {
                let (address, operand) = (self.address(place, lane), self.in_register(ty.ty, operand));
                emit!(self, "{opcode}.{} {address}, {operand}", format_name(place.format));
            }
            return;
        }
        let (address, unit) = (self.address(place, 0), unit(place.format, ty.lanes));
        let mut bytes = place.format.bytes();
        while bytes < unit.bytes() {
            // Each digit picks a byte of the result: 0 to 3 from the first operand, 4 to 7 from the second.
            let selector = Operand::Named(if bytes == 1 { "0x0040" } else { "0x5410" });
            units =
                units.chunks(2).map(|pair| self.compute(Ty::U32, "prmt.b32", &[pair[0], pair[1], selector])).collect();
            bytes *= 2;
        }
        for (address, shape, vector) in vectors(address, unit, &units) {
            emit!(self, "{opcode}{shape}.{} {address}, {vector}", format_name(unit));
        }
    }

    pub fn look_up(&mut self, table: &Table, index: Value) -> Lanes {
        let base = self.register(Ty::U64);
        emit!(self, "mov.u64 {base}, {}", symbol("table", table.name));
        let indices = self.lanes(index);
        let entry = |&index: &Operand| {
            let address = self.compute(Ty::U64, "mad.wide.u32", &[index, int(Ty::U32, table.ty.bits() / 8), base]);
            let result = self.register(table.ty);
            emit!(self, "ld.global.nc.{} {result}, [{address}]", type_name(table.ty));
            result
        };
        indices.iter().map(entry).collect()
    }

    pub fn atomic(&mut self, op: Atomic, place: &Place, value: Operand) -> Operand {
        let (ty, address, space) = (place.format.ty(), self.address(place, 0), qualifiers(place.space, Sharing::Plain));
        let (old, bits) = (self.register(ty), bit_type(ty));
        let value = self.in_register(ty, value);
        let (opcode, suffix) = match op {
            Atomic::Add if ty == Ty::F64 && self.target < DOUBLE_ATOMICS => {
                let (retry, seen, sum) = (self.mark("retry"), self.register(ty), self.register(ty));
                emit!(self, "ld.volatile{space}.f64 {old}, {address}");
                self.label(retry);
                emit!(self, "mov.f64 {seen}, {old}");
                emit!(self, "add.rn.f64 {sum}, {seen}, {value}");
                emit!(self, "atom{space}.cas.b64 {old}, {address}, {seen}, {sum}");
                let raced = self.compute(Ty::Bool, "setp.ne.u64", &[old, seen]);
                emit!(self, "@{raced} bra {retry}");
                return old;
            }
            Atomic::Add => ("add", type_name(if ty.is_float() { ty } else { ty.unsigned() })),
            Atomic::Min => ("min", type_name(ty)),
            Atomic::Max => ("max", type_name(ty)),
            Atomic::And => ("and", bits),
            Atomic::Or => ("or", bits),
            Atomic::Xor => ("xor", bits),
            Atomic::Exchange => ("exch", bits),
            Atomic::ExchangeIf(expected) => {
                let expected = self.in_register(ty, self.lane(expected, 0));
                emit!(self, "atom{space}.cas.{bits} {old}, {address}, {expected}, {value}");
                return old;
            }
        };
        emit!(self, "atom{space}.{opcode}.{suffix} {old}, {address}, {value}");
        old
    }

    /// Whatever is constant goes into the instruction's own offset.
    pub fn address(&mut self, place: &Place, lane: usize) -> Address {
        let (base, index) = (self.lane(place.base, 0), self.lane(place.index, lane));
        let (index_ty, bytes) = (self.type_of(place.index).ty, place.format.bytes());
        let start = match place.space {
            Space::Global => None,
            Space::Shared => Some(Operand::Named("%shared")),
            Space::Local => Some(Operand::Named("%local")),
        };
        let (register, offset) = match (start, base) {
            (None, _) => (self.in_register(Ty::U64, base), 0),
            (Some(start), Operand::Immediate(base)) => (start, (base.bits as i32).into()),
            (Some(start), _) => (self.compute(Ty::U32, "add.u32", &[start, base]), 0),
        };
        if let Operand::Immediate(index) = index
            && index.as_int().abs() < 1 << 24
        {
            return Address { register, offset: offset + index.as_int() as i64 * i64::from(bytes) };
        }
        let (name, step) = (type_name(index_ty), int(Ty::U32, bytes));
        let register = match (place.space, index_ty.bits()) {
            (Space::Global, 32) => self.compute(Ty::U64, format_args!("mad.wide.{name}"), &[index, step, register]),
            (Space::Global, _) => self.compute(Ty::U64, format_args!("mad.lo.{name}"), &[index, step, register]),
            _ => {
                let index = self.convert(index, index_ty, Ty::U32);
                self.compute(Ty::U32, "mad.lo.u32", &[index, step, register])
            }
        };
        Address { register, offset }
    }
}

fn qualifiers(space: Space, sharing: Sharing) -> &'static str {
    match (space, sharing) {
        (Space::Global, Sharing::ReadOnly) => ".global.nc",
        (Space::Global, Sharing::Plain) => ".global",
        (Space::Global, Sharing::Volatile) => ".volatile.global",
        (Space::Global, Sharing::Acquire) => ".acquire.gpu.global",
        (Space::Shared, Sharing::Volatile) => ".volatile.shared",
        (Space::Shared, _) => ".shared",
        (Space::Local, _) => ".local",
    }
}

fn format_name(format: Format) -> &'static str {
    match format {
        Format::I8 => "s8",
        Format::U8 => "u8",
        Format::I16 => "s16",
        Format::U16 => "u16",
        Format::Full(ty) => type_name(ty),
    }
}

/// What one register holds when a run of `lanes` elements moves.
fn unit(format: Format, lanes: u8) -> Format {
    match format {
        Format::Full(_) => format,
        _ if format.bytes() * u32::from(lanes) == 2 => Format::U16,
        _ => Format::Full(Ty::U32),
    }
}

/// The address, the `.vN` suffix and the operand of each instruction that moves a run of units.
fn vectors(address: Address, unit: Format, units: &[Operand]) -> impl Iterator<Item = (Address, &str, String)> {
    units.chunks((VECTOR_BYTES / unit.bytes()) as usize).zip(0..).map(move |(vector, at)| {
        let address = address.plus(at * VECTOR_BYTES);
        match vector {
            [single] => (address, "", single.to_string()),
            _ => (address, if vector.len() == 2 { ".v2" } else { ".v4" }, format!("{{{}}}", list(vector))),
        }
    })
}
