//! Translates a body's statements and control flow into Cranelift's IR.

use cranelift_codegen::ir::{self, AbiParam, InstBuilder, MemFlagsData, StackSlotData, StackSlotKind, types};
use cranelift_codegen::isa::{CallConv, TargetIsa};
use cranelift_frontend::{FunctionBuilder, Variable};
use frit_kernel::{Body, Const, Error, ErrorKind, Expr, Kernel, Label, Result, Special, Stmt, Ty, Type, Value, Var};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::lanes::{Held, Registers, scalar_type, vector_count, vector_type};

pub(super) struct Translator<'a> {
    pub(super) b: FunctionBuilder<'a>,
    pub(super) isa: &'a dyn TargetIsa,
    pub(super) body: &'a Body,
    pub(super) values: Vec<Held>,
    /// A kernel's shared memory, then its local memory.
    pub(super) frame: Option<ir::StackSlot>,
    pub(super) local_start: u32,
    pub(super) call_frame: Option<ir::StackSlot>,
    pub(super) callees: FxHashMap<&'a str, usize>,
    pub(super) source: Source,
    vars: Vec<(ir::Type, SmallVec<[Variable; 4]>)>,
    /// The block after each enclosing label, once something leaves for it.
    exits: Vec<(Label, Option<ir::Block>)>,
    /// Its place in `exits`.
    innermost_loop: usize,
}

/// Where parameters come from.
pub(super) enum Source {
    Launch { args: ir::Value, block: ir::Value, blocks: ir::Value },
    Call(Registers),
}

pub(super) fn gpu_only(what: &str) -> Error {
    Error::new(ErrorKind::Device, format!("a kernel for the CPU holds {what}, which only a GPU has"))
}

pub(super) fn signature(convention: CallConv, params: &[ir::Type]) -> ir::Signature {
    ir::Signature { params: params.iter().map(|&ty| AbiParam::new(ty)).collect(), ..ir::Signature::new(convention) }
}

impl<'a> Translator<'a> {
    pub(super) fn new(
        mut b: FunctionBuilder<'a>,
        isa: &'a dyn TargetIsa,
        body: &'a Body,
        callees: FxHashMap<&'a str, usize>,
    ) -> Translator<'a> {
        let mask = commonest_mask(body);
        let declare = |&Type { ty, lanes }: &Type| {
            let register = match ty {
                _ if lanes == 1 => scalar_type(ty),
                Ty::Bool => mask,
                _ => vector_type(ty),
            };
            (register, (0..vector_count(register, lanes)).map(|_| b.declare_var(register)).collect())
        };
        let vars = body.vars.iter().map(declare).collect();
        let values = vec![Held::Const(Const::bool(false)); body.values.len()];
        let (source, exits) = (Source::Call(Registers::new()), Vec::new());
        Translator {
            b,
            isa,
            body,
            values,
            frame: None,
            local_start: 0,
            call_frame: None,
            callees,
            source,
            vars,
            exits,
            innermost_loop: 0,
        }
    }

    pub(super) fn kernel(&mut self, kernel: &Kernel) -> Result<()> {
        let params = self.begin(signature(self.isa.default_call_conv(), &[types::I64, types::I32, types::I32]));
        self.source = Source::Launch { args: params[0], block: params[1], blocks: params[2] };
        self.local_start = kernel.shared_bytes.next_multiple_of(16);
        self.frame = Some(self.stack_slot(self.local_start + kernel.local_bytes));
        self.stmts(&self.body.stmts)?;
        self.b.ins().return_(&[]);
        Ok(())
    }

    pub(super) fn finish(self) {
        self.b.finalize(self.isa.frontend_config());
    }

    pub(super) fn begin(&mut self, signature: ir::Signature) -> Registers {
        self.b.func.signature = signature;
        let entry = self.b.create_block();
        self.b.append_block_params_for_function_params(entry);
        self.enter(entry);
        self.b.block_params(entry).into()
    }

    /// Carries on in a block that nothing else will jump to.
    pub(super) fn enter(&mut self, block: ir::Block) {
        self.b.switch_to_block(block);
        self.b.seal_block(block);
    }

    pub(super) fn stack_slot(&mut self, bytes: u32) -> ir::StackSlot {
        self.b.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, bytes, 4))
    }

    /// Always leaves a block open, which is unreachable after a `Break`.
    pub(super) fn stmts(&mut self, stmts: &[Stmt]) -> Result<()> {
        for stmt in stmts {
            match stmt {
                Stmt::Let(value, expr) => self.values[value.0 as usize] = self.expr(expr, self.type_of(*value))?,
                Stmt::Set(var, value) => self.set(*var, *value),
                Stmt::Store(place, sharing, value) => self.store(*place, *sharing, *value),
                Stmt::If(condition, then, otherwise) => self.branch(*condition, then, otherwise)?,
                Stmt::Block(label, inner) => {
                    self.exits.push((*label, None));
                    self.stmts(inner)?;
                    if let Some((_, Some(exit))) = self.exits.pop() {
                        self.b.ins().jump(exit, &[]);
                        self.enter(exit);
                    }
                }
                Stmt::Loop(label, inner) => {
                    let (head, exit) = (self.b.create_block(), self.b.create_block());
                    let outer_loop = std::mem::replace(&mut self.innermost_loop, self.exits.len());
                    self.exits.push((*label, Some(exit)));
                    self.b.ins().jump(head, &[]);
                    self.b.switch_to_block(head);
                    self.stmts(inner)?;
                    self.b.ins().jump(head, &[]);
                    self.b.seal_block(head);
                    self.exits.pop();
                    self.innermost_loop = outer_loop;
                    self.enter(exit);
                }
                Stmt::Break(label) => {
                    let (exit, unreachable) = (self.exit(*label), self.b.create_block());
                    self.b.ins().jump(exit, &[]);
                    self.enter(unreachable);
                }
                Stmt::Call(call) => self.call(call),
                Stmt::Prefetch(_) => {}
                Stmt::Fence => drop(self.b.ins().fence()),
                Stmt::Barrier | Stmt::Comment(_) => {}
                Stmt::WarpBarrier => return Err(gpu_only("a warp barrier")),
                Stmt::Tile(_) => return Err(gpu_only("a pipelined product")),
            }
        }
        Ok(())
    }

    fn exit(&mut self, label: Label) -> ir::Block {
        let (_, exit) = self.exits.iter_mut().rfind(|(known, _)| *known == label).expect("a break is inside its label");
        *exit.get_or_insert_with(|| self.b.create_block())
    }

    fn branch(&mut self, condition: Value, then: &[Stmt], otherwise: &[Stmt]) -> Result<()> {
        let (condition, join) = (self.lane(condition, 0), self.b.create_block());
        let mut arms = SmallVec::<[_; 2]>::new();
        let [yes, no] = [then, otherwise].map(|arm| match arm {
            [] => join,
            [Stmt::Break(label)] => self.exit(*label),
            _ => {
                arms.push((self.b.create_block(), arm));
                arms[arms.len() - 1].0
            }
        });
        self.b.ins().brif(condition, yes, &[], no, &[]);
        for (block, arm) in arms {
            self.enter(block);
            // A check that fails leaves the loops around it.
            if let Some(Stmt::Break(label)) = arm.last()
                && self
                    .exits
                    .iter()
                    .position(|(known, _)| known == label)
                    .is_some_and(|depth| depth < self.innermost_loop)
            {
                self.b.set_cold_block(block);
            }
            self.stmts(arm)?;
            self.b.ins().jump(join, &[]);
        }
        self.enter(join);
        Ok(())
    }

    fn set(&mut self, var: Var, value: Value) {
        let (register, variables) = self.vars[var.0 as usize].clone();
        let registers =
            if register.is_vector() { self.vectors_as(value, register) } else { [self.lane(value, 0)][..].into() };
        variables.into_iter().zip(registers).for_each(|(variable, register)| self.b.def_var(variable, register));
    }

    fn expr(&mut self, expr: &Expr, Type { ty, lanes }: Type) -> Result<Held> {
        Ok(match *expr {
            Expr::Const(constant) => Held::Const(constant),
            Expr::Param(slot) => Held::Uniform(match self.source {
                Source::Launch { args, .. } => {
                    let flags = MemFlagsData::trusted().with_readonly().with_can_move();
                    self.b.ins().load(scalar_type(ty), flags, args, 8 * slot as i32)
                }
                Source::Call(ref args) => args[slot as usize],
            }),
            Expr::Special(special) => match (special, &self.source) {
                (Special::Block, &Source::Launch { block, .. }) => Held::Uniform(block),
                (Special::BlockCount, &Source::Launch { blocks, .. }) => Held::Uniform(blocks),
                _ => Held::Const(Const::int(Ty::U32, 0)),
            },
            Expr::Get(var) => {
                let registers: Registers =
                    self.vars[var.0 as usize].1.iter().map(|&each| self.b.use_var(each)).collect();
                if lanes == 1 { Held::Uniform(registers[0]) } else { Held::Vectors(registers) }
            }
            Expr::Unary(op, a) => self.unary(op, a)?,
            Expr::Binary(op, a, b) => self.binary(op, a, b),
            Expr::Compare(op, a, b) => self.compare(op, a, b),
            Expr::Fma(a, b, c) => self.by_either([a, b, c], |this, [a, b, c]| this.b.ins().fma(a, b, c)),
            Expr::Select(condition, then, otherwise) => self.select(condition, then, otherwise),
            Expr::Convert(a) => self.convert(a, ty),
            Expr::Bitcast(a) if self.held_as(a).is_some() => {
                self.by_vector([a], |this, [a]| this.cast(vector_type(ty), a))
            }
            Expr::Bitcast(a) => self.by_lane([a], |this, [a]| this.cast(scalar_type(ty), a)),
            Expr::Splat(a) => self.held(a).clone(),
            Expr::Pack(ref values) => self.pack(values, ty),
            Expr::Lane(a, lane) => Held::Uniform(self.lane(a, lane)),
            Expr::Any(a) => Held::Uniform(self.any(a)),
            Expr::Lookup(table, index) => self.look_up(table, index),
            Expr::Load(place, sharing) => self.load(place, sharing, lanes),
            Expr::Atomic(op, place, value) => Held::Uniform(self.atomic(op, place, value)),
            Expr::Shuffle(..) | Expr::Ballot(_) | Expr::Meet(..) => {
                return Err(gpu_only("an exchange between threads"));
            }
        })
    }

    fn pack(&mut self, values: &[Value], ty: Ty) -> Held {
        let bits =
            |&value: &Value| if let Held::Const(constant) = self.held(value) { Some(constant.bits) } else { None };
        match values.iter().map(bits).collect::<Option<Vec<u64>>>() {
            Some(bits) if ty != Ty::Bool => {
                let chunks = bits.chunks(vector_type(ty).lane_count() as usize);
                Held::Vectors(chunks.map(|chunk| self.vector_constant(vector_type(ty), chunk)).collect())
            }
            _ => {
                let scalars: Registers = values.iter().map(|&value| self.lane(value, 0)).collect();
                self.shuffled(&scalars, ty).map_or(Held::Scalars(scalars), Held::Vectors)
            }
        }
    }
}

/// The type for boolean variables: that of most of the body's wide comparisons.
fn commonest_mask(body: &Body) -> ir::Type {
    let mut lead_of_64 = 0;
    body.for_each_stmt(|stmt| {
        if let Stmt::Let(_, Expr::Compare(_, a, _)) = stmt
            && let Type { ty, lanes: 2.. } = body.values[a.0 as usize]
        {
            lead_of_64 += if ty.bits() == 64 { 1 } else { -1 };
        }
    });
    if lead_of_64 > 0 { types::I64X2 } else { types::I32X4 }
}
