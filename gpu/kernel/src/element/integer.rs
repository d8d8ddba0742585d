//! NumPy's rules for integers: floored division, exact powers and shifts of any length.

use crate::ir::{Builder, Ty, Val};

/// The floored quotient and its remainder. A zero divisor gives zeros, and `MIN // -1` wraps.
pub fn divmod<'b>(a: Val<'b>, b: Val<'b>) -> (Val<'b>, Val<'b>) {
    let signed = a.ty().is_signed();
    if let Some(divisor) = b.constant().filter(|divisor| divisor.as_int() > 0 && divisor.bits.is_power_of_two()) {
        return (a >> divisor.bits.trailing_zeros(), a & (divisor.bits - 1));
    }
    let (zero, minus_one) = (b.eq(0), b.eq(-1) & signed);
    let quotient = a / (zero | minus_one).select(b.lit(1), b);
    let quotient = minus_one.select(-a, quotient);
    let remainder = a - quotient * b;
    let overshot = if signed { remainder.ne(0) & (remainder ^ b).lt(0) } else { a.builder().bool(false) };
    (zero.select(a.lit(0), quotient - overshot.to(a.ty())), zero.select(a.lit(0), remainder + overshot.select(b, 0)))
}

/// The remainder with the sign of `a`.
pub fn fmod<'b>(a: Val<'b>, b: Val<'b>) -> Val<'b> {
    a % (b.eq(0) | (b.eq(-1) & a.ty().is_signed())).select(b.lit(1), b)
}

/// Wraps. A negative exponent, which the caller reports, gives some value.
pub fn power<'b>(base: Val<'b>, exponent: Val<'b>) -> Val<'b> {
    if let Some(known) = exponent.constant().filter(|known| known.bits < 64) {
        return (0..6).rev().fold(base.lit(1), |so_far, bit| {
            if known.bits >> bit & 1 == 1 { so_far * so_far * base } else { so_far * so_far }
        });
    }
    base.builder().call("integer_power", &[base, exponent], |b: &Builder, args: &[Val<'_>]| {
        let (result, square) = (b.variable(args[0].lit(1)), b.variable(args[0]));
        let left = b.variable(args[1].to(args[1].ty().unsigned()));
        b.repeat(|done| {
            b.leave_if(left.get().eq(0), done);
            result.set(result.get() * (left.get() & 1).ne(0).select(square.get(), 1));
            square.set(square.get() * square.get());
            left.set(left.get() >> 1);
        });
        vec![result.get()]
    })[0]
}

pub fn gcd<'b>(a: Val<'b>, b: Val<'b>) -> Val<'b> {
    a.builder().call("gcd", &[magnitude(a), magnitude(b)], |b: &Builder, args: &[Val<'_>]| {
        let (larger, smaller) = (b.variable(args[0]), b.variable(args[1]));
        b.repeat(|done| {
            let divisor = smaller.get();
            b.leave_if(divisor.eq(0), done);
            smaller.set(larger.get() % divisor);
            larger.set(divisor);
        });
        vec![larger.get()]
    })[0]
        .to(a.ty())
}

pub fn lcm<'b>(a: Val<'b>, b: Val<'b>) -> Val<'b> {
    let common = gcd(a, b).to(a.ty().unsigned());
    (magnitude(a) / common.max(1) * magnitude(b)).to(a.ty())
}

/// The absolute value, as an unsigned integer.
pub fn magnitude(a: Val<'_>) -> Val<'_> {
    if a.ty().is_signed() { a.abs().to(a.ty().unsigned()) } else { a }
}

/// A count that is negative, or the width or more, shifts every bit out.
pub fn shift<'b>(a: Val<'b>, count: Val<'b>, left: bool) -> Val<'b> {
    let (count, width) = (count.to(count.ty().unsigned()), a.ty().bits());
    let bounded = count.min(width - 1).to(Ty::U32);
    match left {
        true => count.lt(width).select(a << bounded, 0),
        false if a.ty().is_signed() => a >> bounded,
        false => count.lt(width).select(a >> bounded, 0),
    }
}
