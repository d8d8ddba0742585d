//! The keys by which dicts know values, and their hashes.
//! Invariant: equal keys have equal hashes, which for numbers and tuples are CPython's.

use std::hash::{BuildHasher, Hash};
use std::rc::Rc;

use num_bigint::BigInt;
use num_traits::ToPrimitive;
use rustc_hash::FxBuildHasher;

use super::{Range, Text};

/// What a dict knows a key by: equal values, such as `1`, `1.0` and `np.int8(1)`, have one `Key`.
/// `Interpreter::key_in` makes them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Key {
    None,
    Ellipsis,
    Int(i64),
    BigInt(Rc<BigInt>),
    /// The bits of the real and imaginary parts of a number that is no integer.
    Number(u64, u64),
    Str(Text),
    Bytes(Rc<[u8]>),
    Tuple(Rc<[Key]>),
    Range(Rc<Range>),
    Address(usize),
    /// A value, at this address, that only its class can compare with others.
    Opaque {
        hash: i64,
        address: usize,
    },
    DType(frit_gpu::DType),
}

impl Key {
    #[inline]
    pub(crate) fn is_opaque(&self) -> bool {
        matches!(self, Key::Opaque { .. })
    }

    /// `==`, with no call for the commonest keys.
    #[inline(always)]
    pub(super) fn matches(&self, other: &Key) -> bool {
        match (self, other) {
            (Key::Int(a), Key::Int(b)) => a == b,
            (Key::Str(a), Key::Str(b)) => a == b,
            _ => self == other,
        }
    }

    /// What `hash` gives for its values. For numbers and tuples it is CPython's, since the order of a set follows from it.
    #[inline(always)]
    pub fn hash_value(&self) -> i64 {
        match self {
            Key::Int(int @ 0..MODULUS) => *int,
            Key::Str(text) => text.hash_value(),
            _ => self.computed_hash(),
        }
    }

    fn computed_hash(&self) -> i64 {
        let hash = match self {
            Key::None => 0xfca8_6420,
            Key::Ellipsis => 0xd075,
            Key::Int(int) => int % MODULUS,
            Key::BigInt(int) => (&**int % MODULUS).to_i64().unwrap_or(0),
            Key::Opaque { hash, .. } => *hash,
            &Key::Number(real, imaginary) => {
                float_hash(real).wrapping_add(float_hash(imaginary).wrapping_mul(1_000_003))
            }
            Key::Bytes(bytes) => mixed(bytes),
            Key::Str(text) => text.hash_value(),
            Key::Tuple(items) => tuple_hash(items),
            Key::Range(range) => mixed(range),
            Key::Address(place) => mixed(place),
            Key::DType(dtype) => mixed(dtype),
        };
        if hash == -1 { -2 } else { hash }
    }
}

/// CPython hashes a number to its remainder by this prime, and never to -1.
const MODULUS: i64 = (1 << 61) - 1;

fn float_hash(bits: u64) -> i64 {
    let (float, (mantissa, exponent, sign)) =
        (f64::from_bits(bits), num_traits::Float::integer_decode(f64::from_bits(bits)));
    // Doubling 61 times changes nothing, by this modulus.
    let size = if float.is_finite() {
        (i128::from(mantissa) << exponent.rem_euclid(61)) % i128::from(MODULUS)
    } else {
        314_159
    };
    match size as i64 * i64::from(sign) {
        -1 => -2,
        hash => hash,
    }
}

/// One lane of xxHash.
fn tuple_hash(items: &[Key]) -> i64 {
    const PRIMES: [u64; 3] = [11_400_714_785_074_694_791, 14_029_467_366_897_019_727, 2_870_177_450_012_600_261];
    let step = |state: u64, item: &Key| {
        state.wrapping_add((item.hash_value() as u64).wrapping_mul(PRIMES[1])).rotate_left(31).wrapping_mul(PRIMES[0])
    };
    items.iter().fold(PRIMES[2], step).wrapping_add(items.len() as u64 ^ PRIMES[2] ^ 3_527_539) as i64
}

/// Never negative.
#[inline]
pub(super) fn mixed(value: impl Hash) -> i64 {
    (FxBuildHasher.hash_one(value) >> 1) as i64
}
