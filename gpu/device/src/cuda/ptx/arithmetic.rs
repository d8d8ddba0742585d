//! Expressions, one lane at a time.
//!
//! Invariant: outside fast maths every float operation names its rounding, which forbids the driver to contract it.

use frit_kernel::{Approx, Binary, Compare, Const, Expr, Special, Ty, Type, Unary};

use super::emitter::{Class, Emitter, Lanes, Operand, bit_type, int, type_name};

impl Emitter<'_> {
    pub fn expr(&mut self, expr: &Expr, result: Type) -> Lanes {
        let (ty, lanes) = (result.ty, usize::from(result.lanes));
        let name = type_name(ty);
        if ty == Ty::F32 && lanes > 1 && !self.fast_math {
            match *expr {
                Expr::Unary(Unary::Sqrt, a) => return self.roots(&self.lanes(a)),
                // The driver turns some constant divisors into one multiplication.
                Expr::Binary(Binary::Div, a, b) if !is_power_of_two(self.lane(b, 0)) => {
                    return self.quotients(&self.lanes(a), &self.lanes(b));
                }
                _ => {}
            }
        }
        let mut each = |lane: &dyn Fn(&mut Self, usize) -> Operand| (0..lanes).map(|at| lane(self, at)).collect();
        match *expr {
            Expr::Const(constant) => Lanes::from_elem(self.constant(constant), lanes),
            Expr::Param(slot) => Lanes::from_elem(self.param(slot, ty), lanes),
            Expr::Special(special) => each(&|r, _| r.compute(ty, "mov.u32", &[special_register(special)])),
            Expr::Get(var) => each(&|r, at| r.compute(ty, format_args!("mov.{name}"), &[r.vars[var.0 as usize][at]])),
            Expr::Unary(op, a) => each(&|r, at| r.unary(op, ty, r.lane(a, at))),
            Expr::Binary(op, a, b) => each(&|r, at| r.binary(op, ty, r.lane(a, at), r.lane(b, at))),
            Expr::Compare(op, a, b) => each(&|r, at| r.compare(op, r.type_of(a).ty, r.lane(a, at), r.lane(b, at))),
            Expr::Fma(a, b, c) => {
                each(&|r, at| r.compute(ty, format_args!("fma.rn.{name}"), &[a, b, c].map(|value| r.lane(value, at))))
            }
            Expr::Select(a, b, c) => each(&|r, at| r.select(ty, r.lane(a, at), r.lane(b, at), r.lane(c, at))),
            Expr::Convert(a) => each(&|r, at| r.convert(r.lane(a, at), r.type_of(a).ty, ty)),
            Expr::Bitcast(a) => each(&|r, at| match r.lane(a, at) {
                Operand::Immediate(constant) => Operand::Immediate(Const { ty, ..constant }),
                register => register,
            }),
            Expr::Splat(a) => each(&|r, _| r.lane(a, 0)),
            Expr::Pack(ref parts) => each(&|r, at| r.lane(parts[at], 0)),
            Expr::Lane(a, lane) => each(&|r, _| r.lane(a, lane.into())),
            Expr::Any(a) => each(&|r, _| r.any(&r.lanes(a))),
            Expr::Lookup(table, index) => self.look_up(table, index),
            Expr::Load(ref place, sharing) => self.load(place, sharing, result),
            Expr::Atomic(op, ref place, value) => each(&|r, _| r.atomic(op, place, r.lane(value, 0))),
            Expr::Shuffle(mode, a, source) => {
                each(&|r, _| r.shuffle(mode, ty, r.lane(a, 0), r.lane(source, 0), int(Ty::I32, -1)))
            }
            Expr::Meet(meeting, ref operands, _) => self.meet(meeting, operands, result),
            Expr::Ballot(a) => each(&|r, _| r.compute(ty, "vote.sync.ballot.b32", &[r.lane(a, 0), int(Ty::I32, -1)])),
        }
    }

    fn constant(&mut self, constant: Const) -> Operand {
        match constant.ty {
            Ty::Bool => self.compute(Ty::Bool, "mov.pred", &[int(Ty::U32, constant.bits)]),
            _ => Operand::Immediate(constant),
        }
    }

    fn param(&mut self, slot: u32, ty: Ty) -> Operand {
        if let Some(arguments) = &self.arguments {
            return arguments[slot as usize];
        }
        let value = self.register(ty);
        self.load_param(value, ty, "args", slot);
        value
    }

    pub fn any(&mut self, flags: &[Operand]) -> Operand {
        flags[1..].iter().fold(flags[0], |any, &flag| self.compute(Ty::Bool, "or.pred", &[any, flag]))
    }

    fn unary(&mut self, op: Unary, ty: Ty, a: Operand) -> Operand {
        let (name, bits) = (type_name(ty), bit_type(ty));
        let signed = if ty.is_float() { name } else { type_name(ty.signed()) };
        let mut run = |opcode: std::fmt::Arguments<'_>| self.compute(ty, opcode, &[a]);
        match op {
            Unary::Neg => run(format_args!("neg.{signed}")),
            Unary::Abs if ty.is_integer() && !ty.is_signed() => a,
            Unary::Abs => run(format_args!("abs.{signed}")),
            Unary::Not => run(format_args!("not.{bits}")),
            Unary::Sqrt => {
                let rounding = if self.fast_math && ty == Ty::F32 { "approx" } else { "rn" };
                self.compute(ty, format_args!("sqrt.{rounding}.{name}"), &[a])
            }
            Unary::Floor => run(format_args!("cvt.rmi.{name}.{name}")),
            Unary::Ceil => run(format_args!("cvt.rpi.{name}.{name}")),
            Unary::Trunc => run(format_args!("cvt.rzi.{name}.{name}")),
            Unary::Rint => run(format_args!("cvt.rni.{name}.{name}")),
            Unary::LeadingZeros | Unary::CountOnes => {
                let opcode = if op == Unary::CountOnes { "popc" } else { "clz" };
                let count = self.compute(Ty::U32, format_args!("{opcode}.{bits}"), &[a]);
                self.convert(count, Ty::U32, ty)
            }
            Unary::FromHalf => {
                let half = self.compute(Class::Half, "cvt.u16.u32", &[a]);
                let single = self.compute(ty, "cvt.f32.f16", &[half]);
                self.widened.push((single, half));
                single
            }
            Unary::ToHalf => {
                let known = self.widened.iter().rfind(|(single, _)| *single == a).map(|&(_, half)| half);
                let half = known.unwrap_or_else(|| self.compute(Class::Half, "cvt.rn.f16.f32", &[a]));
                self.compute(ty, "cvt.u32.u16", &[half])
            }
            Unary::Approx(Approx::Exp2) => run(format_args!("ex2.approx.ftz.f32")),
            Unary::Approx(Approx::Log2) => run(format_args!("lg2.approx.f32")),
            Unary::Approx(Approx::Sin) => run(format_args!("sin.approx.f32")),
            Unary::Approx(Approx::Cos) => run(format_args!("cos.approx.f32")),
        }
    }

    pub fn binary(&mut self, op: Binary, ty: Ty, a: Operand, b: Operand) -> Operand {
        let (name, bits) = (type_name(ty), bit_type(ty));
        let rounding = if ty.is_float() && !self.fast_math { ".rn" } else { "" };
        let (opcode, modifier, suffix) = match op {
            Binary::Add => ("add", rounding, name),
            Binary::Sub => ("sub", rounding, name),
            Binary::Mul => ("mul", if ty.is_float() { rounding } else { ".lo" }, name),
            Binary::Div if ty == Ty::F32 && self.fast_math => ("div", ".full", name),
            Binary::Div if ty.is_float() => ("div", ".rn", name),
            Binary::Div | Binary::Rem => return self.divide(op, ty, a, b),
            Binary::MulHigh => ("mul", ".hi", name),
            Binary::Min => ("min", "", name),
            Binary::Max => ("max", "", name),
            Binary::And => ("and", "", bits),
            Binary::Or => ("or", "", bits),
            Binary::Xor => ("xor", "", bits),
            Binary::Shl => ("shl", "", bits),
            Binary::Shr => ("shr", "", name),
            Binary::CopySign => return self.compute(ty, format_args!("copysign.{name}"), &[b, a]),
        };
        self.compute(ty, format_args!("{opcode}{modifier}.{suffix}"), &[a, b])
    }

    pub fn compare(&mut self, op: Compare, ty: Ty, a: Operand, b: Operand) -> Operand {
        let test = match op {
            Compare::Eq => "eq",
            Compare::Ne if ty.is_float() => "neu",
            Compare::Ne => "ne",
            Compare::Lt => "lt",
            Compare::Le => "le",
            Compare::Gt => "gt",
            Compare::Ge => "ge",
        };
        self.compute(Ty::Bool, format_args!("setp.{test}.{}", type_name(ty)), &[a, b])
    }

    fn select(&mut self, ty: Ty, condition: Operand, then: Operand, otherwise: Operand) -> Operand {
        if ty != Ty::Bool {
            return self.compute(ty, format_args!("selp.{}", type_name(ty)), &[then, otherwise, condition]);
        }
        let differ = self.compute(ty, "xor.pred", &[then, otherwise]);
        let flip = self.compute(ty, "and.pred", &[differ, condition]);
        self.compute(ty, "xor.pred", &[otherwise, flip])
    }

    pub fn convert(&mut self, a: Operand, from: Ty, to: Ty) -> Operand {
        if let Operand::Immediate(constant) = a {
            return Operand::Immediate(frit_kernel::fold::convert(Const { ty: from, ..constant }, to));
        }
        let rounding = match (from.is_float(), to.is_float()) {
            (false, false) | (true, true) if from.bits() == to.bits() => return a,
            (false, false) => "",
            (true, true) if to == Ty::F64 => "",
            (_, true) => ".rn",
            (true, false) => ".rzi",
        };
        let result = self.compute(to, format_args!("cvt{rounding}.{}.{}", type_name(to), type_name(from)), &[a]);
        // `cvt` saturates, but it turns a NaN into 0 only when both sides have 32 bits.
        if from.is_float() && to.is_integer() && from.bits().max(to.bits()) == 64 {
            let is_nan = self.compare(Compare::Ne, from, a, a);
            return self.select(to, is_nan, int(to, 0), result);
        }
        result
    }
}

fn is_power_of_two(single: Operand) -> bool {
    matches!(single, Operand::Immediate(constant) if constant.bits.trailing_zeros() >= 23)
}

fn special_register(special: Special) -> Operand {
    Operand::Named(match special {
        Special::Thread => "%tid.x",
        Special::Block => "%ctaid.x",
        Special::BlockCount => "%nctaid.x",
    })
}
