//! Numbers, with what is known of them: an integer's bounds, and the comparison behind a boolean.

use std::rc::Rc;

use frit_gpu::element::Num;
use frit_gpu::kernel::{Builder, Ty, Type, Val, Variable};
use frit_gpu::{DType, Kind};

use crate::formula::{Formula, Interval, Op, point, within};
use crate::inputs::NumType;
use frit_interp::CompareOp;

#[derive(Clone)]
pub enum Number<'b> {
    Bool(NumType, Truth<'b>),
    Int(NumType, Int<'b>),
    Inexact(NumType, Num<'b>),
}

impl<'b> Number<'b> {
    /// A number of which nothing is known but its type, unless it is a constant.
    pub fn new(num: Num<'b>, weak: bool) -> Number<'b> {
        let ty = NumType { dtype: num.dtype, weak };
        match (ty.kind(), num.dtype.integer_range()) {
            (Kind::Bool, _) => Number::Bool(ty, Truth::new(num.re)),
            (_, Some(bounds)) => Number::Int(ty, Int::between(num.re, bounds)),
            (_, None) => Number::Inexact(ty, num),
        }
    }

    pub fn float(value: Val<'b>) -> Number<'b> {
        Number::new(Num::real(DType::Float64, value), true)
    }

    pub fn ty(&self) -> NumType {
        let (Number::Bool(ty, _) | Number::Int(ty, _) | Number::Inexact(ty, _)) = self;
        *ty
    }

    pub fn num(&self) -> Num<'b> {
        match self {
            Number::Bool(_, truth) => Num::real(DType::Bool, truth.val),
            Number::Int(ty, int) => Num::real(ty.dtype, int.val.to(ty.dtype.register())),
            Number::Inexact(_, num) => *num,
        }
    }

    /// Which value of the kernel holds it, or its real part.
    pub fn register(&self) -> frit_gpu::kernel::Value {
        if let Number::Int(_, int) = self { int.val.id() } else { self.num().re.id() }
    }

    /// Converts as `astype` does.
    pub fn cast(&self, ty: NumType) -> Number<'b> {
        let fits = |int: &Int<'b>| ty.dtype.integer_range().is_some_and(|room| within(int.bounds, room));
        match (self, self.as_int()) {
            (Number::Bool(_, truth), _) if ty.kind() == Kind::Bool => Number::Bool(ty, truth.clone()),
            (_, Some(int)) if ty.dtype.is_integer() && fits(&int) => Number::Int(ty, int),
            // The register may be narrower than the dtype, and is then cheaper to convert.
            (_, Some(int)) => {
                let held = match int.val.ty() {
                    Ty::I32 => DType::Int32,
                    Ty::U32 => DType::UInt32,
                    Ty::U64 => DType::UInt64,
                    _ => DType::Int64,
                };
                Number::new(Num::real(held, int.val).cast(ty.dtype), ty.weak)
            }
            _ => Number::new(self.num().cast(ty.dtype), ty.weak),
        }
    }

    /// Whether the two are sure to be equal, and of one type.
    pub fn is(&self, other: &Number<'b>) -> bool {
        self.ty() == other.ty()
            && match (self, other) {
                (Number::Int(_, a), Number::Int(_, b)) => a.is(b),
                _ => self.num().parts().zip(other.num().parts()).all(|(a, b)| a.id() == b.id()),
            }
    }

    /// An integer, or a boolean as 0 or 1.
    pub fn as_int(&self) -> Option<Int<'b>> {
        match self {
            Number::Int(_, int) => Some(int.clone()),
            Number::Bool(_, truth) => Some(Int::new(truth.val.to(Ty::I32), (0, 1), truth.formula.clone())),
            Number::Inexact(..) => None,
        }
    }

    /// The value of a real constant.
    pub fn constant(&self) -> Option<f64> {
        match self {
            Number::Inexact(_, num) => num.re.constant().filter(|_| num.im.is_none()).map(|known| known.as_float()),
            _ => self.as_int()?.constant().map(|int| int as f64),
        }
    }
}

/// An exact integer, in a register of any type that holds its bounds.
#[derive(Clone)]
pub struct Int<'b> {
    pub val: Val<'b>,
    pub bounds: Interval,
    /// It equals `shift` plus the value called `root`, so what is known of `i` is known of `i + 1`.
    pub root: u32,
    pub shift: i128,
    pub formula: Formula,
}

impl<'b> Int<'b> {
    /// The root of constants.
    pub const ZERO: u32 = u32::MAX;

    pub fn new(val: Val<'b>, bounds: Interval, formula: Formula) -> Int<'b> {
        match val.constant().map(|known| known.as_int()).or(point(bounds)) {
            Some(value) => {
                let val = val.builder().int(if value > i64::MAX.into() { Ty::U64 } else { Ty::I64 }, value);
                Int { val, bounds: (value, value), root: Int::ZERO, shift: value, formula: Formula::constant(value) }
            }
            None => Int { val, bounds, root: val.id().0, shift: 0, formula },
        }
    }

    pub fn between(val: Val<'b>, bounds: Interval) -> Int<'b> {
        Int::new(val, bounds, Formula::between(bounds))
    }

    /// The same where it is known to be within `room`.
    pub fn within(&self, room: Interval) -> Int<'b> {
        Int { bounds: (self.bounds.0.clamp(room.0, room.1), self.bounds.1.clamp(room.0, room.1)), ..self.clone() }
    }

    pub fn constant(&self) -> Option<i128> {
        (self.root == Int::ZERO).then_some(self.shift)
    }

    pub fn is(&self, other: &Int<'b>) -> bool {
        (self.root, self.shift) == (other.root, other.shift)
    }
}

/// A boolean, with the comparison of integers that it stands for, if it does.
#[derive(Clone)]
pub struct Truth<'b> {
    pub val: Val<'b>,
    pub formula: Formula,
    pub comparison: Option<Rc<(CompareOp, Int<'b>, Int<'b>)>>,
    /// For a test of which choice a value is: its tag, that choice's number, and whether they are equal if this holds.
    pub choice: Option<(frit_gpu::kernel::Value, u32, bool)>,
}

impl<'b> Truth<'b> {
    pub fn new(val: Val<'b>) -> Truth<'b> {
        let bounds = val.constant().map_or((0, 1), |known| (known.as_int(), known.as_int()));
        Truth { val, formula: Formula::between(bounds), comparison: None, choice: None }
    }

    pub fn constant(&self) -> Option<bool> {
        self.val.constant().map(|known| known.bits != 0)
    }

    pub fn negated(&self) -> Truth<'b> {
        let opposite = |(op, a, b): &(CompareOp, Int<'b>, Int<'b>)| {
            let op = match op {
                CompareOp::Eq => CompareOp::Ne,
                CompareOp::Ne => CompareOp::Eq,
                CompareOp::Lt => CompareOp::Ge,
                CompareOp::Le => CompareOp::Gt,
                CompareOp::Gt => CompareOp::Le,
                CompareOp::Ge => CompareOp::Lt,
            };
            Rc::new((op, a.clone(), b.clone()))
        };
        let formula = Formula::constant(1).with(Op::Sub, &self.formula);
        let choice = self.choice.map(|(tag, number, is_equal)| (tag, number, !is_equal));
        Truth { val: !self.val, formula, comparison: self.comparison.as_deref().map(opposite), choice }
    }
}

/// A variable of one lane, which every path sets before it is read.
pub fn register(b: &Builder, ty: Ty) -> Variable<'_> {
    b.unset_variable(Type { ty, lanes: 1 })
}

impl<'b> From<Int<'b>> for Number<'b> {
    fn from(int: Int<'b>) -> Number<'b> {
        Number::Int(NumType::INT, int)
    }
}
