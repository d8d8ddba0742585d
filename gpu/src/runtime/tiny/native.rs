//! The commonest element-wise functions as the processor's own instructions, which need no IR and no compiling.
//!
//! Invariant: each gives the bits that [`Signature::apply`] does, which a test checks.

use crate::array::DType;
use crate::element::{Func, Signature};

/// Takes the words of two elements. A function of one ignores the second.
#[derive(Clone, Copy)]
pub struct Native {
    pub one: fn(u64, u64) -> u64,
    /// Leaves the results in the first.
    pub all: fn(&mut [u64], &[u64]),
}

/// A value that a word holds.
pub trait Word: Copy {
    fn from_word(word: u64) -> Self;
    fn word(self) -> u64;
}

macro_rules! words {
    ($($type:ty: $word:ident => $from:expr, $value:ident => $to:expr;)*) => {$(
        impl Word for $type {
            #[inline]
            fn from_word($word: u64) -> $type { $from }
            #[inline]
            fn word(self) -> u64 { let $value = self; $to }
        }
    )*};
}

words! {
    f64: word => f64::from_bits(word), value => value.to_bits();
    f32: word => f32::from_bits(word as u32), value => value.to_bits().into();
    i64: word => word as i64, value => value as u64;
    u64: word => word, value => value;
    bool: word => word != 0, value => value.into();
}

macro_rules! native {
    ($type:ty, |$a:pat_param, $b:pat_param| $result:expr) => {{
        #[inline]
        fn one(a: u64, b: u64) -> u64 {
            let ($a, $b) = (<$type>::from_word(a), <$type>::from_word(b));
            $result.word()
        }
        Native { one, all: |first, second| first.iter_mut().zip(second).for_each(|(a, &b)| *a = one(*a, b)) }
    }};
}

macro_rules! comparison {
    ($type:ty, $func:expr) => {
        match $func {
            Func::Equal => native!($type, |a, b| a == b),
            Func::NotEqual => native!($type, |a, b| a != b),
            Func::Less => native!($type, |a, b| a < b),
            Func::LessEqual => native!($type, |a, b| a <= b),
            Func::Greater => native!($type, |a, b| a > b),
            Func::GreaterEqual => native!($type, |a, b| a >= b),
            _ => return None,
        }
    };
}

macro_rules! on_floats {
    ($type:ty, $func:expr) => {
        match $func {
            Func::Add => native!($type, |a, b| a + b),
            Func::Subtract => native!($type, |a, b| a - b),
            Func::Multiply => native!($type, |a, b| a * b),
            Func::Divide => native!($type, |a, b| a / b),
            Func::Square => native!($type, |a, _| a * a),
            Func::Negative => native!($type, |a, _| -a),
            Func::Absolute => native!($type, |a, _| a.abs()),
            Func::Sqrt => native!($type, |a, _| a.sqrt()),
            Func::Maximum => native!($type, |a, b| if a > b || a.is_nan() { a } else { b }),
            Func::Minimum => native!($type, |a, b| if a < b || a.is_nan() { a } else { b }),
            func => comparison!($type, func),
        }
    };
}

macro_rules! on_integers {
    ($type:ty, $func:expr) => {
        match $func {
            Func::Add => native!($type, |a, b| a.wrapping_add(b)),
            Func::Subtract => native!($type, |a, b| a.wrapping_sub(b)),
            Func::Multiply => native!($type, |a, b| a.wrapping_mul(b)),
            Func::Maximum => native!($type, |a, b| a.max(b)),
            Func::Minimum => native!($type, |a, b| a.min(b)),
            Func::BitwiseAnd => native!($type, |a, b| a & b),
            Func::BitwiseOr => native!($type, |a, b| a | b),
            func => comparison!($type, func),
        }
    };
}

#[inline]
pub fn native(signature: Signature) -> Option<Native> {
    let Signature { func, inputs: [first, second, _], .. } = signature;
    Some(match first {
        _ if first != second => return None,
        DType::Float64 => on_floats!(f64, func),
        DType::Float32 => on_floats!(f32, func),
        DType::Int64 => on_integers!(i64, func),
        DType::UInt64 => on_integers!(u64, func),
        DType::Bool => match func {
            Func::BitwiseAnd | Func::LogicalAnd => native!(bool, |a, b| a & b),
            Func::BitwiseOr | Func::LogicalOr => native!(bool, |a, b| a | b),
            Func::Invert | Func::LogicalNot => native!(bool, |a, _| !a),
            _ => return None,
        },
        _ => return None,
    })
}
