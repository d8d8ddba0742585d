//! Float sums that any thread may add to, and whose result does not depend on the order of the additions.
//!
//! A double is a whole multiple of 2^-1074, which is cut into digits at fixed places, and integers add exactly. A cell
//! keeps the sums of a few places, each tagged with its place; a higher place takes over the slot of a lower one.
//! Invariant: each slot ends with the whole sum of the highest place that maps to it, so a cell holds at least 100 bits
//! below the leading digit of its largest term.

use crate::ir::{Atomic, Format, Pointer, Sharing, Ty, Val};

pub const DIGIT_BITS: u32 = 20;
/// A mantissa spans at most this many digits.
const DIGITS: u32 = 4;
pub const SLOTS: usize = 6;
/// Above this bit is a slot's place, counted from 1. Below is its sum, with room for 2^36 digits.
pub const TAG_SHIFT: u32 = 57;
pub const BIAS: u64 = 1 << (TAG_SHIFT - 1);
/// The slots, and a word with a bit for each infinity. A NaN sets both.
pub const CELL_WORDS: usize = SLOTS + 1;
pub const CELL_BYTES: usize = 8 * CELL_WORDS;

/// Adds a one-lane `F64` to the cell at `address`.
pub fn add<'b>(address: Val<'b>, value: Val<'b>) {
    let (b, bits) = (value.builder(), value.bitcast(Ty::U64));
    let cell = Pointer::global(address, Format::Full(Ty::U64), Sharing::Volatile);
    let exponent = (bits >> 52).to(Ty::U32) & 0x7ff;
    let infinities = (!value.lt(0.0)).to(Ty::U64) | ((!value.gt(0.0)).to(Ty::U64) << 1);
    let add_digits = || {
        let mantissa = (bits & ((1u64 << 52) - 1)) | (exponent.min(1).to(Ty::U64) << 52);
        let lowest_bit = exponent.max(1) - 1;
        let (first, shift) = (lowest_bit / DIGIT_BITS + 1, lowest_bit % DIGIT_BITS);
        b.range(first.lit(0), DIGITS, 1, |i| {
            let digit = i.eq(0).select(mantissa << shift, mantissa >> ((i * DIGIT_BITS - shift) & 63))
                & ((1u64 << DIGIT_BITS) - 1);
            let slot = cell.offset((first + i) % SLOTS);
            b.when(digit.ne(0), || add_digit(slot, (first + i).to(Ty::U64), value.lt(0.0).select(-digit, digit)));
        });
    };
    b.if_else(exponent.eq(0x7ff), || _ = cell.atomic(Atomic::Or, SLOTS, infinities), add_digits);
}

fn add_digit<'b>(slot: Pointer<'b>, place: Val<'b>, digit: Val<'b>) {
    let b = place.builder();
    let seen = b.variable(slot.load(0));
    b.repeat(|taken| {
        let expected = seen.get();
        b.leave_if((expected >> TAG_SHIFT).ge(place), taken);
        let fresh = (place << TAG_SHIFT) | BIAS;
        let found = slot.atomic(Atomic::ExchangeIf(expected.id()), 0, fresh);
        seen.set(found.eq(expected).select(fresh, found));
    });
    // If a higher place took the slot meanwhile, the addition is taken back; and that too, if it happened again.
    b.when((seen.get() >> TAG_SHIFT).eq(place), || {
        let (meant, change) = (b.variable(place), b.variable(digit));
        b.repeat(|landed| {
            let found = slot.atomic(Atomic::Add, 0, change.get()) >> TAG_SHIFT;
            b.leave_if(found.eq(meant.get()), landed);
            meant.set(found);
            change.set(-change.get());
        });
    });
}
