//! Complex products, quotients, magnitudes, roots and powers.
//!
//! Invariant: products, quotients and small whole powers take NumPy's steps in NumPy's order, none of them fused.

use super::{Complex, exp, log, sign_source};
use crate::ir::{Ty, Val};
use crate::maths::float::{Float, INF, NAN};
use crate::maths::hypot;
use crate::maths::power::{is_unsafe_square, rescaling};

pub fn mul<'b>(a: Complex<'b>, b: Complex<'b>) -> Complex<'b> {
    Complex::new(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re)
}

/// Smith's method, which divides through by the divisor's larger part.
pub fn div<'b>(a: Complex<'b>, b: Complex<'b>) -> Complex<'b> {
    let mostly_real = b.re.abs().ge(b.im.abs());
    let Complex { re: large, im: small } = b.swapped().or(mostly_real, b);
    let ratio = small / large;
    let tilted = a.scaled(ratio);
    let sum = Complex::new(tilted.re + a.im, tilted.im - a.re);
    let sum = sum.or(mostly_real, Complex::new(a.re + tilted.im, a.im - tilted.re));
    sum.scaled(1.0 / (large + small * ratio)).or(b.is_zero(), a.scaled(INF))
}

pub fn abs(z: Complex<'_>) -> Val<'_> {
    hypot(z.re, z.im)
}

/// Smith's method again, for a dividend of 1. Zero has no reciprocal, and gives NaN.
pub fn reciprocal(z: Complex<'_>) -> Complex<'_> {
    let mostly_real = z.re.abs().ge(z.im.abs());
    let Complex { re: large, im: small } = z.swapped().or(mostly_real, z);
    let ratio = small / large;
    let size = large + small * ratio;
    let (major, minor) = (1.0 / size, ratio / size);
    Complex::new(minor, -major).or(mostly_real, Complex::new(major, -minor))
}

/// `z / |z|`: zero at zero, and along the axis if just one part is infinite.
pub fn sign(z: Complex<'_>) -> Complex<'_> {
    let (length, zero) = (abs(z), z.re.lit(0.0));
    let one = z.re.lit(1.0);
    Complex::new(z.re / length, z.im / length)
        .or(length.eq(0.0), Complex::new(zero, zero))
        .or(z.im.is_infinite(), Complex::new(zero, one.copysign(z.im)))
        .or(z.re.is_infinite(), Complex::new(one.copysign(z.re), zero))
        .or(z.re.is_infinite() & z.im.is_infinite(), z.lit(NAN, NAN))
}

pub fn sqrt(z: Complex<'_>) -> Complex<'_> {
    let hot = sqrt_from_larger_part(z, larger_part_of_sqrt(z));
    hot.or_call(is_unsafe_square(norm(z)), "csqrt_edge", [z], |[z]| {
        let Complex { re, im } = z;
        let scale = rescaling(norm(z));
        let larger = re.is_infinite().select(re.lit(INF), larger_part_of_sqrt(z.scaled(scale)) / scale.sqrt());
        sqrt_from_larger_part(Complex::new(re, im.copysign(sign_source(im))), larger)
            .or(z.is_zero(), Complex::new(re.lit(0.0), im))
            .or(im.is_infinite(), Complex::new(re.lit(INF), im))
    })
}

/// `|z|^2`.
pub(super) fn norm(z: Complex<'_>) -> Val<'_> {
    z.re.fma(z.re, z.im * z.im)
}

fn larger_part_of_sqrt(z: Complex<'_>) -> Val<'_> {
    ((z.re.abs() + norm(z).sqrt()) * 0.5).sqrt()
}

fn sqrt_from_larger_part<'b>(z: Complex<'b>, larger: Val<'b>) -> Complex<'b> {
    let smaller = z.im / (larger + larger);
    Complex::new(larger, smaller).or(z.re.lt(0.0), Complex::new(smaller.abs(), larger.copysign(z.im)))
}

/// Squares stay in line. Other whole powers below 100 multiply too, and the rest are `exp(b log(a))`.
pub fn pow<'b>(a: Complex<'b>, b: Complex<'b>) -> Complex<'b> {
    let square = b.re.eq(2.0) & b.im.eq(0.0);
    mul(a, a).or(a.is_zero(), a.lit(0.0, 0.0)).or_call(!square, "cpow", [a, b], |[a, b]| {
        let builder = a.re.builder();
        let (re, im) = (builder.variable(a.re), builder.variable(a.im));
        let set = |z| {
            let Complex { re: new_re, im: new_im } = z;
            re.set(new_re);
            im.set(new_im);
        };
        let whole = b.im.eq(0.0) & b.re.rint().eq(b.re) & b.re.abs().lt(100.0);
        builder.if_else(whole, || set(whole_power(a, b.re.to(Ty::I32))), || set(exp(mul(b, log(a)))));
        let of_zero = a.lit(NAN, NAN).or(b.re.gt(0.0), a.lit(0.0, 0.0));
        Complex::new(re.get(), im.get()).or(a.is_zero(), of_zero).or(b.is_zero(), a.lit(1.0, 0.0))
    })
}

/// By repeated squaring, in one lane.
fn whole_power<'b>(a: Complex<'b>, n: Val<'b>) -> Complex<'b> {
    let (builder, one) = (a.re.builder(), a.lit(1.0, 0.0));
    let parts = [one.re, one.im, a.re, a.im].map(|part| builder.variable(part));
    let bits = builder.variable(n.abs());
    builder.repeat(|done| {
        builder.leave_if(bits.get().eq(0), done);
        let [re, im, base_re, base_im] = parts.map(|part| part.get());
        let (product, base) = (Complex::new(re, im), Complex::new(base_re, base_im));
        let (product, base) = (product.or((bits.get() & 1).ne(0), mul(product, base)), mul(base, base));
        parts.iter().zip([product.re, product.im, base.re, base.im]).for_each(|(part, value)| part.set(value));
        bits.set(bits.get() >> 1);
    });
    let product = Complex::new(parts[0].get(), parts[1].get());
    // The first and third powers skip the product with 1, which would turn an infinite part into NaN.
    product.or(n.lt(0), div(one, product)).or(n.eq(1), a).or(n.eq(3), mul(a, mul(a, a)))
}
