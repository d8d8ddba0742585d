//! Functions in Cranelift's IR, and calls of them.
//!
//! A function takes the address of a frame, and a bit for each lane to compute. The frame has a row for each argument
//! and then for each result. Invariant: a function preserves every register, so that a cold call costs the loop around
//! it no spills.

use cranelift_codegen::ir::{self, AbiParam, InstBuilder, types};
use cranelift_codegen::isa::CallConv;
use frit_kernel::{Call, Function, Result, Ty, Type, Value};

use super::access::UNALIGNED;
use super::lanes::{Held, Registers, scalar_type, vector_count, vector_type};
use super::translate::{Source, Translator, signature};

/// The bytes in a row of a call's frame: 32 lanes of 64 bits.
const ROW: i32 = 256;

fn function_signature() -> ir::Signature {
    signature(CallConv::PreserveAll, &[types::I64, types::I32])
}

/// In a call's frame, a boolean is a 32-bit mask.
fn framed(ty: Ty) -> Ty {
    if ty == Ty::Bool { Ty::U32 } else { ty }
}

impl Translator<'_> {
    pub(super) fn function(&mut self, function: &Function) -> Result<()> {
        let params = self.begin(function_signature());
        let (next, done) = (self.b.create_block(), self.b.create_block());
        let pending = self.b.append_block_param(next, types::I32);
        self.b.ins().jump(next, &[params[1].into()]);
        self.b.switch_to_block(next);
        let lane = self.b.ins().ctz(pending);
        let lane = self.b.ins().uextend(types::I64, lane);
        let column = |this: &mut Self, ty: Ty| {
            let offset = this.b.ins().imul_imm_u(lane, i64::from(framed(ty).bits() / 8));
            this.b.ins().iadd(params[0], offset)
        };

        let args = (0..).zip(&function.params).map(|(row, &ty)| {
            let address = column(self, ty);
            let arg = self.b.ins().load(scalar_type(ty), UNALIGNED, address, row * ROW);
            if ty == Ty::Bool { self.b.ins().band_imm_u(arg, 1) } else { arg }
        });
        self.source = Source::Call(args.collect());
        self.stmts(&self.body.stmts)?;
        for (row, &result) in (function.params.len() as i32..).zip(&function.results) {
            let ty = self.type_of(result).ty;
            let (address, scalar) = (column(self, ty), self.lane(result, 0));
            let scalar = if ty == Ty::Bool { self.b.ins().bmask(types::I32, scalar) } else { scalar };
            self.b.ins().store(UNALIGNED, scalar, address, row * ROW);
        }

        let lowered = self.b.ins().iadd_imm_s(pending, -1);
        let rest = self.b.ins().band(pending, lowered);
        self.b.ins().brif(rest, next, &[rest.into()], done, &[]);
        self.b.seal_block(next);
        self.enter(done);
        self.b.ins().return_(&[]);
        Ok(())
    }

    pub(super) fn call(&mut self, call: &Call) {
        let Some(&first) = call.results.first() else { return };
        if let Some(host) = call.function.host {
            self.values[first.0 as usize] = Held::Uniform(self.call_host(host, &call.args));
            return;
        }
        let lanes = self.type_of(first).lanes;
        let Some(guard) = &call.guard else {
            let all = self.b.ins().iconst(types::I32, (1i64 << lanes) - 1);
            let results = self.call_lanes(call, &[], all);
            return self.define_results(call, results);
        };
        let (cold, join) = (self.b.create_block(), self.b.create_block());
        let skipped: Vec<Registers> = guard.otherwise.iter().map(|&value| self.framed_registers(value)).collect();
        let as_args = |results: &[Registers]| results.iter().flatten().map(|&each| each.into()).collect::<Vec<_>>();
        let is_needed = self.any(guard.condition);
        self.b.ins().brif(is_needed, cold, &[], join, &as_args(&skipped));

        self.b.set_cold_block(cold);
        self.enter(cold);
        let chosen = if lanes == 1 { self.b.ins().iconst(types::I32, 1) } else { self.lane_bits(guard.condition) };
        let computed = self.call_lanes(call, &skipped, chosen);
        self.b.ins().jump(join, &as_args(&computed));

        let mut merge = |each: &ir::Value| self.b.append_block_param(join, self.register_type(*each));
        let merged = skipped.iter().map(|registers| registers.iter().map(&mut merge).collect()).collect();
        self.enter(join);
        self.define_results(call, merged);
    }

    fn call_host(&mut self, host: fn(f64, f64) -> f64, args: &[Value]) -> ir::Value {
        #[expect(improper_ctypes_definitions, reason = "generated code only passes the pointer along")]
        extern "C" fn through(host: fn(f64, f64) -> f64, x: f64, y: f64) -> f64 {
            host(x, y)
        }
        let mut signature = signature(self.isa.default_call_conv(), &[types::I64, types::F64, types::F64]);
        signature.returns.push(AbiParam::new(types::F64));
        let signature = self.b.import_signature(signature);
        let [callee, host] =
            [through as *const (), host as *const ()].map(|code| self.b.ins().iconst(types::I64, code as i64));
        let args = [host, self.lane(args[0], 0), self.lane(args[1], 0)];
        let call = self.b.ins().call_indirect(signature, callee, &args);
        self.b.inst_results(call)[0]
    }

    /// A value as it lies in a row of a call's frame.
    fn framed_registers(&mut self, value: Value) -> Registers {
        let Type { ty, lanes } = self.type_of(value);
        if lanes > 1 {
            return self.vectors_as(value, vector_type(framed(ty)));
        }
        let scalar = self.lane(value, 0);
        [if ty == Ty::Bool { self.b.ins().bmask(types::I32, scalar) } else { scalar }][..].into()
    }

    /// Calls the function on the `chosen` lanes; the others keep their `defaults`.
    fn call_lanes(&mut self, call: &Call, defaults: &[Registers], chosen: ir::Value) -> Vec<Registers> {
        let slot = self.call_frame.unwrap_or_else(|| self.stack_slot(0));
        self.call_frame = Some(slot);
        let size = &mut self.b.func.sized_stack_slots[slot].size;
        *size = (*size).max((call.args.len() + call.results.len()) as u32 * ROW as u32);
        let frame = self.b.ins().stack_addr(types::I64, slot, 0);

        let args: Vec<Registers> = call.args.iter().map(|&arg| self.framed_registers(arg)).collect();
        for (row, registers) in (0..).zip(args.iter().chain(defaults)) {
            for (i, &register) in (0..).zip(registers) {
                self.b.ins().store(UNALIGNED, register, frame, row * ROW + 16 * i);
            }
        }
        let callee = self.b.ins().iconst(types::I64, self.callees[call.function.name.as_str()] as i64);
        let signature = self.b.import_signature(function_signature());
        self.b.ins().call_indirect(signature, callee, &[frame, chosen]);

        let results = (args.len() as i32..).zip(&call.results).map(|(row, &result)| {
            let Type { ty, lanes } = self.type_of(result);
            let register = if lanes == 1 { scalar_type(framed(ty)) } else { vector_type(framed(ty)) };
            let offsets = (0..vector_count(register, lanes) as i32).map(|i| row * ROW + 16 * i);
            offsets.map(|offset| self.b.ins().load(register, UNALIGNED, frame, offset)).collect()
        });
        results.collect()
    }

    fn define_results(&mut self, call: &Call, results: Vec<Registers>) {
        for (&result, registers) in call.results.iter().zip(results) {
            self.values[result.0 as usize] = match self.type_of(result) {
                Type { lanes: 2.., .. } => Held::Vectors(registers),
                Type { ty: Ty::Bool, .. } => {
                    Held::Uniform(self.b.ins().icmp_imm_u(ir::condcodes::IntCC::NotEqual, registers[0], 0))
                }
                _ => Held::Uniform(registers[0]),
            };
        }
    }
}
