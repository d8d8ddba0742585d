//! The registers, labels and text of one kernel or function.
//!
//! Invariant: a register that stands for an IR value is never written again while the value is visible, so constants,
//! splats, packs, lanes and bit casts cost no instruction.

use std::fmt::{self, Write};

use frit_kernel::{Body, Const, Ty, Type, Value};
use smallvec::SmallVec;

/// Appends one instruction.
macro_rules! emit {
    ($emitter:expr, $($instruction:tt)*) => {
        $emitter.instruction(format_args!($($instruction)*))
    };
}
pub(super) use emit;

/// Float registers differ only in name, for the reader: all are declared as plain bits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Predicate,
    Half,
    Word,
    Long,
    Float,
    Double,
}

/// The prefix and declared type of each [`Class`].
const CLASSES: [(&str, &str); 6] =
    [("%p", "pred"), ("%h", "b16"), ("%r", "b32"), ("%rd", "b64"), ("%f", "b32"), ("%fd", "b64")];

impl From<Ty> for Class {
    fn from(ty: Ty) -> Class {
        match ty {
            Ty::Bool => Class::Predicate,
            Ty::I32 | Ty::U32 => Class::Word,
            Ty::I64 | Ty::U64 => Class::Long,
            Ty::F32 => Class::Float,
            Ty::F64 => Class::Double,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operand {
    Register(Class, u32),
    /// Never a boolean.
    Immediate(Const),
    /// A register that has a name of its own.
    Named(&'static str),
    /// A function's argument.
    Argument(u32),
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Operand::Register(class, number) => write!(f, "{}{number}", CLASSES[class as usize].0),
            Operand::Immediate(Const { ty: Ty::F32, bits }) => write!(f, "0f{bits:08X}"),
            Operand::Immediate(Const { ty: Ty::F64, bits }) => write!(f, "0d{bits:016X}"),
            Operand::Immediate(Const { bits, .. }) if bits == 1 << 63 => write!(f, "{bits:#x}"),
            Operand::Immediate(Const { ty: Ty::U64, bits }) if bits >> 63 != 0 => write!(f, "{bits:#x}"),
            Operand::Immediate(constant) => write!(f, "{}", constant.as_int()),
            Operand::Named(name) => f.write_str(name),
            Operand::Argument(slot) => write!(f, "%arg{slot}"),
        }
    }
}

pub type Lanes = SmallVec<[Operand; 4]>;

/// A place in the code that only the emitter knows of.
#[derive(Clone, Copy)]
pub struct Mark(&'static str, u32);

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "${}{}", self.0, self.1)
    }
}

pub fn type_name(ty: Ty) -> &'static str {
    match ty {
        Ty::Bool => "pred",
        Ty::I32 => "s32",
        Ty::U32 => "u32",
        Ty::I64 => "s64",
        Ty::U64 => "u64",
        Ty::F32 => "f32",
        Ty::F64 => "f64",
    }
}

pub fn bit_type(ty: Ty) -> &'static str {
    CLASSES[Class::from(ty) as usize].1
}

/// Operands with commas between them.
pub fn list(operands: &[Operand]) -> impl fmt::Display {
    fmt::from_fn(move |f| {
        operands
            .iter()
            .enumerate()
            .try_for_each(|(at, operand)| write!(f, "{}{operand}", if at > 0 { ", " } else { "" }))
    })
}

pub struct Emitter<'a> {
    pub body: &'a Body,
    pub target: u32,
    pub fast_math: bool,
    /// A function's arguments; a kernel loads its own.
    pub arguments: Option<Vec<Operand>>,
    pub values: Vec<Lanes>,
    pub vars: Vec<Lanes>,
    /// Floats that were made from halves, each with its half, so that storing one needs no second rounding.
    pub widened: Vec<(Operand, Operand)>,
    code: String,
    /// Rarely taken paths, which follow the `ret`.
    cold_code: String,
    registers: [u32; CLASSES.len()],
    marks: u32,
}

impl<'a> Emitter<'a> {
    pub fn new(body: &'a Body, target: u32, fast_math: bool) -> Emitter<'a> {
        let mut emitter = Emitter {
            body,
            target,
            fast_math,
            arguments: None,
            values: vec![Lanes::new(); body.values.len()],
            vars: Vec::new(),
            widened: Vec::new(),
            code: String::new(),
            cold_code: String::new(),
            registers: [0; CLASSES.len()],
            marks: 0,
        };
        emitter.vars = body.vars.iter().map(|&ty| emitter.registers(ty)).collect();
        emitter
    }

    pub fn type_of(&self, value: Value) -> Type {
        self.body.values[value.0 as usize]
    }

    pub fn lanes(&self, value: Value) -> Lanes {
        self.values[value.0 as usize].clone()
    }

    pub fn lane(&self, value: Value, lane: usize) -> Operand {
        self.values[value.0 as usize][lane]
    }

    pub fn register(&mut self, class: impl Into<Class>) -> Operand {
        let class = class.into();
        self.registers[class as usize] += 1;
        Operand::Register(class, self.registers[class as usize] - 1)
    }

    pub fn registers(&mut self, ty: Type) -> Lanes {
        (0..ty.lanes).map(|_| self.register(ty.ty)).collect()
    }

    /// Runs `opcode` into a new register.
    pub fn compute(&mut self, class: impl Into<Class>, opcode: impl fmt::Display, operands: &[Operand]) -> Operand {
        let result = self.register(class);
        emit!(self, "{opcode} {result}, {}", list(operands));
        result
    }

    pub fn assign(&mut self, ty: Ty, targets: &[Operand], sources: &[Operand]) {
        for (target, source) in targets.iter().zip(sources) {
            emit!(self, "mov.{} {target}, {source}", type_name(ty));
        }
    }

    pub fn mark(&mut self, name: &'static str) -> Mark {
        self.marks += 1;
        Mark(name, self.marks)
    }

    pub fn label(&mut self, label: impl fmt::Display) {
        let _ = writeln!(self.code, "{label}:");
    }

    pub fn line(&mut self, line: impl fmt::Display) {
        let _ = writeln!(self.code, "\t{line}");
    }

    pub fn instruction(&mut self, instruction: fmt::Arguments<'_>) {
        let _ = writeln!(self.code, "\t{instruction};");
    }

    /// Where `condition` holds, runs what `path` writes, away from the straight line of the code.
    pub fn cold_path(&mut self, condition: Operand, path: impl FnOnce(&mut Self)) {
        let (cold, resume) = (self.mark("cold"), self.mark("resume"));
        emit!(self, "@{condition} bra {cold}");
        self.label(resume);
        let hot_code = std::mem::take(&mut self.code);
        self.label(cold);
        path(self);
        emit!(self, "bra {resume}");
        self.cold_code += &std::mem::replace(&mut self.code, hot_code);
    }

    /// Appends the declarations, the code and the closing brace.
    pub fn finish(self, text: &mut String) {
        for ((prefix, ty), count) in CLASSES.into_iter().zip(self.registers).filter(|&(_, count)| count > 0) {
            let _ = writeln!(text, "\t.reg .{ty} {prefix}<{count}>;");
        }
        let _ = write!(text, "\n{}\tret;\n{}}}\n", self.code, self.cold_code);
    }
}

pub fn int(ty: Ty, value: impl Into<i128>) -> Operand {
    Operand::Immediate(Const::int(ty, value.into()))
}
