//! The types that each instruction takes and gives, and where it may stand.

use super::{Checked, Owner, Verifier, require};
use crate::ir::{
    Atomic, Binary, Call, Expr, Factor, Format, Kernel, Place, Sharing, Space, Stmt, Tile, Ty, Type, Unary, Value,
};

const MAX_LANES: u8 = 32;

fn one(ty: Ty) -> Type {
    Type { ty, lanes: 1 }
}

impl Verifier<'_> {
    /// Every value that the statement names is known to be defined.
    pub(super) fn check_types(&self, stmt: &Stmt) -> Checked {
        match stmt {
            Stmt::Let(value, expr) => self.expect(*value, self.result(expr, self.type_of(*value))?),
            Stmt::Set(var, value) => self.expect(*value, self.type_of_var(*var)?),
            Stmt::Store(place, sharing, value) => {
                require!(*sharing != Sharing::ReadOnly, "it writes to read-only memory");
                self.expect(*value, self.access(place, *sharing, self.type_of(*value).lanes)?)
            }
            Stmt::Prefetch(place) => {
                require!(place.space == Space::Global, "only global memory has a cache");
                self.access(place, Sharing::Plain, 1).map(drop)
            }
            Stmt::If(condition, ..) => self.expect(*condition, one(Ty::Bool)),
            Stmt::Call(call) => self.call(call),
            Stmt::Barrier | Stmt::Fence => self.kernel().map(drop),
            Stmt::WarpBarrier => self.warps(),
            Stmt::Tile(tile) => self.warps().and_then(|()| self.tile(tile)),
            Stmt::Block(..) | Stmt::Loop(..) | Stmt::Break(_) | Stmt::Comment(_) => Ok(()),
        }
    }

    fn tile(&self, tile: &Tile) -> Checked {
        let lies_in = |place: &Place, space| {
            require!(place.space == space, "it needs {space:?} memory");
            self.access(place, Sharing::Plain, 1).map(drop)
        };
        let holds_sums = |sums, factor: Factor| {
            require!(self.type_of_var(sums)? == Type { ty: factor.sum(), lanes: 4 }, "it needs four sums");
            Ok(())
        };
        match *tile {
            Tile::Copy { to, from } => lies_in(&to, Space::Shared).and(lies_in(&from, Space::Global)),
            Tile::Multiply { factor, a, b, sums } => {
                self.expect(a, Type { ty: factor.register(), lanes: 4 })?;
                self.expect(b, Type { ty: factor.register(), lanes: 2 })?;
                holds_sums(sums, factor)
            }
            Tile::MultiplyShared { factor, operands, chunks, ref sums, .. } => {
                require!(factor != Factor::Double && chunks % 2 == 0 && sums.len() == 32, "there is no such product");
                operands.iter().try_for_each(|place| lies_in(place, Space::Shared))?;
                sums.iter().try_for_each(|&sums| holds_sums(sums, factor))
            }
            Tile::EndCopies | Tile::AwaitCopies { .. } | Tile::AwaitProducts { .. } => Ok(()),
        }
    }

    pub(super) fn check_width(&self, Type { lanes, .. }: Type) -> Checked {
        let fits = match self.owner {
            Owner::Function(_) => lanes == 1,
            Owner::Kernel(kernel) => {
                (1..=MAX_LANES).contains(&lanes) && (kernel.threads > 1 || lanes.is_power_of_two())
            }
        };
        require!(fits, "no value here can have {lanes} lanes");
        Ok(())
    }

    /// The type that an expression gives. What its operands leave open is taken from the `declared` one.
    fn result(&self, expr: &Expr, declared: Type) -> Checked<Type> {
        let lanes = declared.lanes;
        Ok(match *expr {
            Expr::Const(constant) => {
                require!(constant.bits <= u64::MAX >> (64 - constant.ty.bits()), "it has more bits than its type");
                Type { ty: constant.ty, lanes }
            }
            Expr::Param(slot) => {
                let ty = match self.owner {
                    Owner::Kernel(kernel) => (slot < kernel.params).then_some(declared.ty),
                    Owner::Function(function) => function.params.get(slot as usize).copied(),
                };
                one(ty.ok_or("there is no such parameter")?)
            }
            Expr::Special(_) => self.kernel().map(|_| one(Ty::U32))?,
            Expr::Get(var) => self.type_of_var(var)?,
            Expr::Unary(op, a) => self.unary(op, a)?,
            Expr::Binary(op, a, b) => self.binary(op, a, b)?,
            Expr::Compare(_, a, b) => {
                self.expect(b, self.operand(a, |ty| ty != Ty::Bool)?)?;
                Type { ty: Ty::Bool, ..self.type_of(a) }
            }
            Expr::Fma(a, b, c) => {
                let ty = self.operand(a, Ty::is_float)?;
                self.expect(b, ty).and(self.expect(c, ty)).map(|()| ty)?
            }
            Expr::Select(condition, then, otherwise) => {
                let ty = self.type_of(then);
                self.expect(condition, Type { ty: Ty::Bool, ..ty }).and(self.expect(otherwise, ty)).map(|()| ty)?
            }
            Expr::Convert(a) => {
                Type { ty: declared.ty, ..self.operand(a, |ty| ty != Ty::Bool && declared.ty != Ty::Bool)? }
            }
            Expr::Bitcast(a) => Type { ty: declared.ty, ..self.operand(a, |ty| ty.bits() == declared.ty.bits())? },
            Expr::Splat(a) => self.expect(a, one(declared.ty)).map(|()| declared)?,
            Expr::Pack(ref values) => {
                require!(values.len() == usize::from(lanes), "it needs an operand for each lane");
                values.iter().try_for_each(|&value| self.expect(value, one(declared.ty))).map(|()| declared)?
            }
            Expr::Lane(a, lane) => {
                require!(lane < self.type_of(a).lanes, "{a} has no such lane");
                one(self.type_of(a).ty)
            }
            Expr::Any(a) => self.operand(a, |ty| ty == Ty::Bool).map(|_| one(Ty::Bool))?,
            Expr::Lookup(table, index) => Type { ty: table.ty, ..self.operand(index, |ty| ty == Ty::U32)? },
            Expr::Load(place, sharing) => self.access(&place, sharing, lanes)?,
            Expr::Atomic(op, place, value) => self.atomic(op, &place, value)?,
            Expr::Shuffle(_, a, source) => {
                let ty = one(self.operand(a, |ty| ty != Ty::Bool)?.ty);
                self.warps().and(self.expect(a, ty)).and(self.expect(source, one(Ty::U32))).map(|()| ty)?
            }
            Expr::Ballot(a) => self.warps().and(self.expect(a, one(Ty::Bool))).map(|()| one(Ty::U32))?,
            Expr::Meet(meeting, ref operands, _) => {
                require!(self.kernel()?.is_by_hand, "only the threads of a kernel by hand meet");
                require!(declared.ty != Ty::Bool, "no meeting gives a boolean");
                let (wanted, result) = meeting.signature(declared.ty);
                require!(operands.len() == wanted.len(), "it needs {} operands", wanted.len());
                operands.iter().zip(wanted).try_for_each(|(&operand, ty)| self.expect(operand, ty)).map(|()| result)?
            }
        })
    }

    fn unary(&self, op: Unary, a: Value) -> Checked<Type> {
        match op {
            Unary::Neg => self.operand(a, |ty| ty != Ty::Bool),
            Unary::Abs => self.operand(a, |ty| ty.is_float() || ty.is_signed()),
            Unary::Not => self.operand(a, |ty| !ty.is_float()),
            Unary::Sqrt | Unary::Floor | Unary::Ceil | Unary::Trunc | Unary::Rint => self.operand(a, Ty::is_float),
            Unary::LeadingZeros | Unary::CountOnes => self.operand(a, Ty::is_integer),
            Unary::FromHalf => Ok(Type { ty: Ty::F32, ..self.operand(a, |ty| ty == Ty::U32)? }),
            Unary::ToHalf => Ok(Type { ty: Ty::U32, ..self.operand(a, |ty| ty == Ty::F32)? }),
            Unary::Approx(_) => {
                require!(!matches!(self.owner, Owner::Kernel(kernel) if !kernel.fast_math), "it needs fast maths");
                self.operand(a, |ty| ty == Ty::F32)
            }
        }
    }

    fn binary(&self, op: Binary, a: Value, b: Value) -> Checked<Type> {
        let ty = self.operand(a, |ty| match op {
            Binary::Add | Binary::Sub | Binary::Mul | Binary::Div => ty != Ty::Bool,
            Binary::Rem | Binary::MulHigh | Binary::Min | Binary::Max | Binary::Shl | Binary::Shr => ty.is_integer(),
            Binary::And | Binary::Or | Binary::Xor => !ty.is_float(),
            Binary::CopySign => ty.is_float(),
        })?;
        self.expect(b, if matches!(op, Binary::Shl | Binary::Shr) { Type { ty: Ty::U32, ..ty } } else { ty })?;
        Ok(ty)
    }

    /// The type of a value that moves to or from this place.
    fn access(&self, place: &Place, sharing: Sharing, lanes: u8) -> Checked<Type> {
        let kernel = self.kernel()?;
        let (base, is_reserved) = match place.space {
            Space::Global => (Ty::U64, true),
            Space::Shared => (Ty::U32, kernel.shared_bytes > 0),
            Space::Local => (Ty::U32, kernel.local_bytes > 0),
        };
        require!(is_reserved, "the kernel has none of that memory");
        require!(place.format != Format::Full(Ty::Bool), "memory holds no booleans");
        self.expect(place.base, one(base))?;
        let index = self.operand(place.index, Ty::is_integer)?;
        require!(index.lanes == 1 || index.lanes == lanes, "the index must have one lane, or {lanes}");
        require!(!sharing.is_volatile() || lanes == 1, "a volatile access has one lane");
        Ok(Type { ty: place.format.ty(), lanes })
    }

    fn atomic(&self, op: Atomic, place: &Place, value: Value) -> Checked<Type> {
        let ty = self.access(place, Sharing::Volatile, 1)?;
        require!(place.space != Space::Local, "local memory has no atomics");
        let is_supported = matches!(place.format, Format::Full(ty) if ty.is_integer() || op == Atomic::Add);
        require!(is_supported, "there is no such atomic for this format");
        if let Atomic::ExchangeIf(expected) = op {
            self.expect(expected, ty)?;
        }
        self.expect(value, ty).map(|()| ty)
    }

    fn call(&self, Call { function, args, results, guard }: &Call) -> Checked {
        let lanes = results.first().map_or(1, |&result| self.type_of(result).lanes);
        let returned = function.results.iter().filter_map(|result| function.body.values.get(result.0 as usize));
        let returned: Vec<Ty> = returned.map(|ty| ty.ty).collect();
        let expect_all = |values: &[Value], types: &[Ty]| {
            require!(values.len() == types.len(), "it has {} values where {} are wanted", values.len(), types.len());
            values.iter().zip(types).try_for_each(|(&value, &ty)| self.expect(value, Type { ty, lanes }))
        };
        require!(function.host.is_none() || (lanes == 1 && guard.is_none()), "the host takes one lane, unguarded");
        expect_all(args, &function.params)?;
        expect_all(results, &returned)?;
        guard.iter().try_for_each(|guard| {
            self.expect(guard.condition, Type { ty: Ty::Bool, lanes })?;
            expect_all(&guard.otherwise, &returned)
        })
    }

    fn expect(&self, value: Value, wanted: Type) -> Checked {
        require!(self.type_of(value) == wanted, "{value} is {}, not {wanted}", self.type_of(value));
        Ok(())
    }

    fn operand(&self, value: Value, accepts: impl Fn(Ty) -> bool) -> Checked<Type> {
        let ty = self.type_of(value);
        require!(accepts(ty.ty), "it does not take {ty}");
        Ok(ty)
    }

    fn kernel(&self) -> Checked<&Kernel> {
        match self.owner {
            Owner::Kernel(kernel) => Ok(kernel),
            Owner::Function(_) => Err("a function must be pure".to_owned()),
        }
    }

    fn warps(&self) -> Checked {
        require!(self.kernel()?.threads > 1, "a block of one thread has no warp");
        Ok(())
    }
}
