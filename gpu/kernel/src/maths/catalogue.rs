//! The maths functions as data, with arguments to try them on, for the tests and for checking a back end.
//!
//! Invariant: every function of floats alone is listed, with the error that the tests allow it.

use std::sync::Arc;

use super::complex::{self, Complex};
use crate::ir::{Builder, Const, Function, Ty, Val};
use crate::maths;

pub struct Subject {
    pub name: &'static str,
    pub arity: usize,
    /// The largest error allowed, in ULPs.
    pub bound: f64,
    pub define: for<'b> fn(&[Val<'b>]) -> Vec<Val<'b>>,
}

impl Subject {
    pub fn function(&self, ty: Ty) -> Arc<Function> {
        Builder::standalone("subject", &vec![ty; self.arity], |_, args| (self.define)(args))
    }
}

macro_rules! subjects {
    ($($kind:ident { $($name:ident $bound:literal),* })*) => { &[$($(subjects!($kind $name $bound)),*),*] };
    (unary $name:ident $bound:literal) => {
        Subject { name: stringify!($name), arity: 1, bound: $bound, define: |x| vec![maths::$name(x[0])] }
    };
    (binary $name:ident $bound:literal) => {
        Subject { name: stringify!($name), arity: 2, bound: $bound, define: |x| vec![maths::$name(x[0], x[1])] }
    };
    (pair $name:ident $bound:literal) => {
        Subject { name: stringify!($name), arity: 1, bound: $bound, define: |x| <[_; 2]>::from(maths::$name(x[0])).into() }
    };
    (complex $name:ident $bound:literal) => {
        Subject { name: concat!("complex::", stringify!($name)), arity: 2, bound: $bound, define: |x| {
            parts(complex::$name(Complex { re: x[0], im: x[1] }))
        } }
    };
    (complex_binary $name:ident $bound:literal) => {
        Subject { name: concat!("complex::", stringify!($name)), arity: 4, bound: $bound, define: |x| {
            parts(complex::$name(Complex { re: x[0], im: x[1] }, Complex { re: x[2], im: x[3] }))
        } }
    };
}

pub const SUBJECTS: &[Subject] = subjects! {
    unary {
        exp 1.5, exp2 1.5, expm1 2.0, log 1.5, log2 2.0, log10 2.0, log1p 2.0, sin 2.0, cos 2.0, tan 2.0, asin 2.0,
        acos 2.0, atan 2.0, sinh 2.0, cosh 2.0, tanh 3.0, asinh 3.0, acosh 3.0, atanh 3.0, cbrt 1.0, erf 2.0, erfc 4.0,
        erfinv 4.0, ndtri 4.0, gamma 4.0, gammaln 4.0, digamma 4.0
    }
    binary { atan2 2.0, hypot 1.5, pow 1.5, fmod 0.0, nextafter 0.0, logaddexp 3.0, logaddexp2 3.0 }
    pair { sin_cos_turns 2.0 }
    complex {
        sqrt 4.0, exp 4.0, log 4.0, sin 4.0, cos 4.0, tan 8.0, sinh 4.0, cosh 4.0, tanh 8.0, asin 8.0, acos 8.0,
        atan 8.0, asinh 8.0, acosh 8.0, atanh 8.0, exp2 8.0, expm1 8.0, log2 8.0, log10 8.0, log1p 8.0
    }
    complex_binary { mul 0.0, div 0.0, pow 8.0 }
};

fn parts(z: Complex<'_>) -> Vec<Val<'_>> {
    vec![z.re, z.im]
}

/// Seeded arguments of every kind (SplitMix64).
#[derive(Default)]
pub struct Samples(u64);

impl Samples {
    pub const SPECIAL: [f64; 17] = [
        0.0,
        0.5,
        1.0,
        2.0,
        2.5,
        3.0,
        88.5,
        709.5,
        1e-45,
        f32::MIN_POSITIVE as f64,
        f32::MAX as f64,
        5e-324,
        f64::MIN_POSITIVE,
        f64::MAX,
        9007199254740991.0,
        f64::INFINITY,
        f64::NAN,
    ];

    fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e3779b97f4a7c15);
        let z = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58476d1ce4e5b9);
        let z = (z ^ z >> 27).wrapping_mul(0x94d049bb133111eb);
        z ^ z >> 31
    }

    pub fn draw(&mut self, ty: Ty) -> Const {
        let (choice, bits) = (self.bits(), self.bits());
        let unit = bits as i64 as f64 / 2f64.powi(63);
        let x = match choice % 9 {
            0 if ty == Ty::F32 => f32::from_bits(bits as u32).into(),
            0 => f64::from_bits(bits),
            1 => unit * 2f64.powi(((choice >> 8) % 50) as i32),
            2 => 1.0 + unit / 2f64.powi(((choice >> 8) % 50) as i32),
            3 => unit * if ty == Ty::F32 { 150.0 } else { 1100.0 },
            4 => (unit * 40.0).round() / 2.0,
            5 => unit * 8.0,
            6 => unit * 2.0,
            7 => Samples::SPECIAL[(choice >> 8) as usize % Samples::SPECIAL.len()].copysign(unit),
            _ => unit,
        };
        Const::float(ty, x)
    }
}
