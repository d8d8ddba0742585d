//! The element-wise functions, and the dtypes that NumPy computes each one in.

use crate::error::{Result, bail};
use crate::{DType, Kind, OperandType};

/// How a function picks its dtypes, starting from the common dtype of its operands.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Rule {
    /// Any dtype, kept.
    Any,
    /// Any but `bool`.
    Numeric,
    /// Booleans count as `int8`.
    Arithmetic,
    /// `Arithmetic`, without complex numbers.
    RealArithmetic,
    /// Any dtype but complex, kept.
    Real,
    /// Integers divide as `float64`.
    Divide,
    /// Integers become the smallest float that holds them.
    Inexact,
    /// `Inexact`, without complex numbers.
    Float,
    /// `Float`, in at least single precision, as a few of SciPy's are.
    Single,
    /// `Float`, in double precision unless the operand is in single, as most of SciPy's are.
    Special,
    /// The result is the real dtype.
    Part,
    /// Any dtype; the result is `bool`.
    Test,
    /// Operands count as booleans.
    Logical,
    /// Booleans and integers.
    Bitwise,
    /// Integers; booleans count as `int8`.
    Integer,
}

macro_rules! functions {
    ($($variant:ident $name:literal $arity:literal $rule:ident $cost:literal;)*) => {
        /// An element-wise function: a ufunc of NumPy, or one of `scipy.special`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Func {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
        }

        impl Func {
            pub const ALL: &[Func] = &[$(Func::$variant,)*];

            #[inline]
            fn facts(self) -> &'static (&'static str, usize, Rule, u32) {
                &[$(($name, $arity, Rule::$rule, $cost),)*][self as usize]
            }
        }
    };
}

// Name, operands, rule, and about how many instructions it takes.
functions! {
    Add "add" 2 Any 1;
    Subtract "subtract" 2 Numeric 1;
    Multiply "multiply" 2 Any 1;
    Divide "divide" 2 Divide 10;
    FloorDivide "floor_divide" 2 RealArithmetic 25;
    Remainder "remainder" 2 RealArithmetic 25;
    Fmod "fmod" 2 RealArithmetic 20;
    Power "power" 2 Arithmetic 60;
    Negative "negative" 1 Numeric 1;
    Positive "positive" 1 Numeric 0;
    Absolute "absolute" 1 Part 1;
    Sign "sign" 1 Numeric 3;
    Square "square" 1 Arithmetic 1;
    Reciprocal "reciprocal" 1 Arithmetic 10;
    Conjugate "conjugate" 1 Arithmetic 1;
    Real "real" 1 Part 0;
    Imag "imag" 1 Part 0;
    Complex "complex" 2 Float 0;
    Maximum "maximum" 2 Any 2;
    Minimum "minimum" 2 Any 2;
    Fmax "fmax" 2 Any 2;
    Fmin "fmin" 2 Any 2;
    Where "where" 3 Any 1;
    Equal "equal" 2 Test 1;
    NotEqual "not_equal" 2 Test 1;
    Less "less" 2 Test 1;
    LessEqual "less_equal" 2 Test 1;
    Greater "greater" 2 Test 1;
    GreaterEqual "greater_equal" 2 Test 1;
    IsNan "isnan" 1 Test 1;
    IsInf "isinf" 1 Test 1;
    IsFinite "isfinite" 1 Test 1;
    Signbit "signbit" 1 Float 1;
    LogicalAnd "logical_and" 2 Logical 1;
    LogicalOr "logical_or" 2 Logical 1;
    LogicalXor "logical_xor" 2 Logical 1;
    LogicalNot "logical_not" 1 Logical 1;
    BitwiseAnd "bitwise_and" 2 Bitwise 1;
    BitwiseOr "bitwise_or" 2 Bitwise 1;
    BitwiseXor "bitwise_xor" 2 Bitwise 1;
    Invert "invert" 1 Bitwise 1;
    LeftShift "left_shift" 2 Integer 2;
    RightShift "right_shift" 2 Integer 2;
    BitwiseCount "bitwise_count" 1 Integer 2;
    Gcd "gcd" 2 Integer 100;
    Lcm "lcm" 2 Integer 120;
    Floor "floor" 1 Real 1;
    Ceil "ceil" 1 Real 1;
    Trunc "trunc" 1 Real 1;
    Rint "rint" 1 Inexact 1;
    CopySign "copysign" 2 Float 1;
    NextAfter "nextafter" 2 Float 10;
    Ldexp "ldexp" 2 Float 10;
    Sqrt "sqrt" 1 Inexact 10;
    Cbrt "cbrt" 1 Float 30;
    Hypot "hypot" 2 Float 25;
    Exp "exp" 1 Inexact 16;
    Exp2 "exp2" 1 Inexact 16;
    Expm1 "expm1" 1 Inexact 25;
    Log "log" 1 Inexact 25;
    Log2 "log2" 1 Inexact 25;
    Log10 "log10" 1 Inexact 25;
    Log1p "log1p" 1 Inexact 30;
    LogAddExp "logaddexp" 2 Float 50;
    LogAddExp2 "logaddexp2" 2 Float 50;
    Sin "sin" 1 Inexact 25;
    Cos "cos" 1 Inexact 25;
    Tan "tan" 1 Inexact 35;
    Arcsin "arcsin" 1 Inexact 30;
    Arccos "arccos" 1 Inexact 30;
    Arctan "arctan" 1 Inexact 30;
    Arctan2 "arctan2" 2 Float 45;
    Sinh "sinh" 1 Inexact 40;
    Cosh "cosh" 1 Inexact 30;
    Tanh "tanh" 1 Inexact 35;
    Arcsinh "arcsinh" 1 Inexact 55;
    Arccosh "arccosh" 1 Inexact 55;
    Arctanh "arctanh" 1 Inexact 45;
    Erf "erf" 1 Special 40;
    Erfc "erfc" 1 Special 60;
    Erfinv "erfinv" 1 Single 60;
    Ndtri "ndtri" 1 Single 60;
    Gamma "gamma" 1 Special 100;
    Gammaln "gammaln" 1 Special 100;
    Digamma "digamma" 1 Special 100;
}

/// A function with its dtypes settled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Signature {
    pub func: Func,
    /// What each operand is cast to first. Entries past the function's arity mean nothing.
    pub inputs: [DType; 3],
    pub output: DType,
}

impl Signature {
    /// About how many instructions it takes.
    pub fn cost(&self) -> u32 {
        self.func.cost() * if self.inputs[0].is_complex() { 4 } else { 1 }
    }
}

impl Func {
    /// About how many instructions it takes on real numbers.
    pub fn cost(self) -> u32 {
        self.facts().3
    }

    /// NumPy's name for it.
    pub fn name(self) -> &'static str {
        self.facts().0
    }

    /// The number of operands.
    #[inline]
    pub fn arity(self) -> usize {
        self.facts().1
    }

    #[inline]
    pub fn is_comparison(self) -> bool {
        self.facts().2 == Rule::Test && self.arity() == 2
    }

    pub fn resolve(self, operands: &[OperandType]) -> Result<Signature> {
        if operands.len() != self.arity() {
            bail!(Type, "{}() takes {} operands, not {}", self.name(), self.arity(), operands.len());
        }
        let promoted = match self {
            Func::Where => &operands[1..],
            Func::Ldexp => &operands[..1],
            _ => operands,
        };
        let dtype = self.working_dtype(promoted)?;
        let mut inputs = [dtype; 3];
        match (self, operands) {
            (Func::Where, _) => inputs[0] = DType::Bool,
            (Func::Ldexp, [_, exponent]) if DType::common(&[*exponent]).kind() >= Kind::Float => {
                bail!(Type, "ldexp needs an integer exponent")
            }
            (Func::Ldexp, _) => inputs[1] = DType::Int64,
            (Func::Complex, _) => inputs = [dtype.promote(DType::Float32); 3],
            // Only float64 holds both kinds of integer, and it would round them.
            (_, &[OperandType::Strong(a), OperandType::Strong(b)])
                if self.is_comparison() && a.is_integer() && b.is_integer() && dtype.is_float() =>
            {
                inputs = [a, b, b].map(|operand| operand.kind().default_dtype());
            }
            _ => {}
        }
        let output = match (self, self.facts().2) {
            (Func::Signbit, _) | (_, Rule::Test) => DType::Bool,
            (Func::BitwiseCount, _) => DType::UInt8,
            (Func::Complex, _) => dtype.promote(DType::Complex64),
            (_, Rule::Part) => dtype.real(),
            _ => dtype,
        };
        Ok(Signature { func: self, inputs, output })
    }

    fn working_dtype(self, operands: &[OperandType]) -> Result<DType> {
        let common = DType::common(operands);
        let (rule, kind) = (self.facts().2, common.kind());
        let supported = match rule {
            Rule::Numeric => kind != Kind::Bool,
            Rule::RealArithmetic | Rule::Real | Rule::Float | Rule::Single | Rule::Special => kind != Kind::Complex,
            Rule::Bitwise | Rule::Integer => kind < Kind::Float,
            _ => true,
        };
        if !supported {
            let advice = match self {
                Func::Subtract => "; for booleans, write ^",
                Func::Negative => "; for booleans, write ~",
                Func::BitwiseAnd | Func::BitwiseOr => "; comparisons need brackets, as in (a < x) & (x < b)",
                _ => "",
            };
            bail!(Type, "ufunc '{}' is not supported for {common}{advice}", self.name());
        }
        // NumPy takes the first loop that each operand fits in, which for int8 with uint8 is float16.
        let smallest_float = |floor: DType| {
            operands.iter().fold(floor, |float, operand| match *operand {
                OperandType::Strong(dtype) => float.promote(dtype),
                OperandType::Weak(_) => float.promote(common),
            })
        };
        Ok(match rule {
            Rule::Arithmetic | Rule::RealArithmetic | Rule::Integer if kind == Kind::Bool => DType::Int8,
            Rule::Divide | Rule::Special if kind < Kind::Float => DType::Float64,
            Rule::Inexact | Rule::Float if kind < Kind::Float => smallest_float(DType::Float16),
            Rule::Special if common == DType::Float16 => DType::Float64,
            Rule::Single | Rule::Special => common.promote(DType::Float32),
            Rule::Logical => DType::Bool,
            _ => common,
        })
    }
}
