//! Random draws as IR: Philox 4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).
//!
//! Invariant: an element depends only on the key and on its position in the stream, never on the schedule. A block of
//! four words serves four elements of 32 bits or fewer, or two of 64.

use super::num::Num;
use crate::DType;
use crate::ir::{Ty, Val};
use crate::maths;

/// What `Runtime::random` draws from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Distribution {
    /// Every `uint32` or `uint64` alike.
    Bits,
    /// Floats in [0, 1).
    Uniform,
    /// The standard normal distribution.
    Normal,
}

impl Distribution {
    /// About how many instructions one draw takes.
    pub fn cost(self, dtype: DType) -> u32 {
        100 / u32::from(draws_per_block(dtype)) + if self == Distribution::Normal { 35 } else { 0 }
    }
}

/// A position in an endless sequence of random bits, the same on every device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RandomStream {
    pub key: u64,
    /// The next unused Philox block.
    pub block: u64,
}

impl RandomStream {
    /// The start of the stream for these seed words. Streams for different words are unrelated.
    pub fn seeded(seed: &[u64]) -> RandomStream {
        let mix = |key: u64, word: &u64| {
            let z = (key ^ word).wrapping_add(0x9E37_79B9_7F4A_7C15);
            let z = (z ^ z >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
            let z = (z ^ z >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
            z ^ z >> 31
        };
        RandomStream { key: seed.iter().fold(seed.len() as u64, mix), block: 0 }
    }
}

/// The four `U32` words for a `U64` key and a counter of two `U64` halves.
fn philox<'b>(key: Val<'b>, low: Val<'b>, high: Val<'b>) -> [Val<'b>; 4] {
    let split = |word: Val<'b>| (word.to(Ty::U32), (word >> 32).to(Ty::U32));
    let ((mut k0, mut k1), (c0, c1), (c2, c3)) = (split(key), split(low), split(high));
    let mut counter = [c0, c1, c2, c3];
    for _ in 0..10 {
        let (low0, high0) = split(counter[0].to(Ty::U64) * 0xD251_1F53_u32);
        let (low1, high1) = split(counter[2].to(Ty::U64) * 0xCD9E_8D57_u32);
        counter = [high1 ^ counter[1] ^ k0, low1, high0 ^ counter[3] ^ k1, low0];
        (k0, k1) = (k0 + 0x9E37_79B9_u32, k1 + 0xBB67_AE85_u32);
    }
    counter
}

/// Draws from one stream, starting at one block.
#[derive(Clone, Copy)]
pub struct Draws<'b> {
    pub distribution: Distribution,
    pub dtype: DType,
    /// All three are `U64`.
    pub key: Val<'b>,
    pub first_block: Val<'b>,
    /// The counter's upper half: 0 for arrays, and free to tell a loop's iterations apart.
    pub substream: Val<'b>,
}

/// How many elements of this dtype one block serves.
pub fn draws_per_block(dtype: DType) -> u8 {
    if dtype.size() == 8 { 2 } else { 4 }
}

impl<'b> Draws<'b> {
    /// The element at a one-lane position. The rest of its block is wasted.
    pub fn at(self, position: Val<'b>) -> Num<'b> {
        let block = self.block(position);
        let odd = (position & 1).ne(0);
        let upper = (position & 2).ne(0);
        let pair = |k: usize| block.get(2 + k).map_or(block[k], |&later| upper.select(later, block[k]));
        match self.distribution {
            Distribution::Normal => {
                let (even_value, odd_value) = self.normal_pair(pair(0), pair(1));
                Num::select(odd, odd_value, even_value)
            }
            _ => self.plain(odd.select(pair(1), pair(0))),
        }
    }

    /// The elements of whole blocks, side by side. Each position is the first of its block.
    pub fn blocks_at(self, positions: &[Val<'b>]) -> Num<'b> {
        let b = self.key.builder();
        let bits: Vec<Val<'b>> = positions.iter().flat_map(|&position| self.block(position)).collect();
        if self.distribution != Distribution::Normal {
            return self.plain(b.pack(&bits));
        }
        let every_other = |start: usize| b.pack(&bits[start..].iter().step_by(2).copied().collect::<Vec<_>>());
        let (even, odd) = self.normal_pair(every_other(0), every_other(1));
        let lanes = (0..bits.len() as u8 / 2).flat_map(|lane| [even.re.lane(lane), odd.re.lane(lane)]);
        Num::real(self.dtype, b.pack(&lanes.collect::<Vec<_>>()))
    }

    /// The bits of each element of the block that holds `position`.
    fn block(self, position: Val<'b>) -> Vec<Val<'b>> {
        let index = position.to(position.ty().unsigned()) / draws_per_block(self.dtype);
        let words = philox(self.key, self.first_block + index.to(Ty::U64), self.substream);
        match self.dtype.size() {
            8 => words.chunks(2).map(|pair| pair[0].to(Ty::U64) | (pair[1].to(Ty::U64) << 32)).collect(),
            _ => words.to_vec(),
        }
    }

    fn plain(self, bits: Val<'b>) -> Num<'b> {
        let digits = match self.dtype {
            DType::Float16 => 11,
            DType::BFloat16 => 8,
            DType::Float32 => 24,
            DType::Float64 => 53,
            _ => return Num::real(self.dtype, bits),
        };
        Num::real(self.dtype, self.fraction(bits, digits))
    }

    /// The top `digits` bits as a number in [0, 1).
    fn fraction(self, bits: Val<'b>, digits: u32) -> Val<'b> {
        let whole = (bits >> (bits.ty().bits() - digits)).to(bits.ty().signed());
        whole.to(self.dtype.register()) * 0.5_f64.powi(digits as i32)
    }

    /// The Box-Muller transform.
    fn normal_pair(self, first: Val<'b>, second: Val<'b>) -> (Num<'b>, Num<'b>) {
        let width = first.ty().bits();
        // Never zero, and as fine near zero as the bits allow, since that is where the tails come from.
        let positive = self.fraction(first | 2, width - 1);
        let radius = (-2.0 * maths::log(positive)).abs().sqrt();
        let (sin, cos) = maths::sin_cos_turns(self.fraction(second, if width == 64 { 53 } else { 24 }));
        (Num::real(self.dtype, radius * cos).rounded(), Num::real(self.dtype, radius * sin).rounded())
    }
}
