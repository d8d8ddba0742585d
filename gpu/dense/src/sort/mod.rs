//! Stable sorts of rows of numbers, in NumPy's order: -0.0 equals 0.0, and every NaN comes last.
//!
//! Each element becomes an unsigned word of the same order, and the words are sorted in the output, with no thought
//! for ties. Equal elements are told apart by an index in the word's low bits, or else are put back from the input.

#[cfg(target_arch = "x86_64")]
mod avx512;
mod portable;
mod quick;

use std::hint::select_unpredictable;
use std::sync::atomic::{AtomicBool, Ordering};

use bytemuck::{cast_slice, cast_slice_mut};
use quick::Word;

/// Fewer elements than this stay on one thread.
const SHARED: usize = 1 << 15;

/// Ties are looked for among this many elements at a time, which lets the search be vectorised.
const SEARCHED_TOGETHER: usize = 64;

/// What the bits of an element mean.
#[derive(Clone, Copy, Debug)]
pub enum Order {
    Unsigned,
    Signed,
    /// A sign and a magnitude, which is a NaN above these bits.
    Float {
        infinity: u64,
    },
}

#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub bytes: &'a [u8],
    /// Bytes in an element: 1, 2, 4 or 8.
    pub width: usize,
    pub order: Order,
    /// Elements in a row; not 0.
    pub length: usize,
    /// If given, only these places of a row need be right, with nothing greater before each and nothing less after it.
    pub places: Option<&'a [usize]>,
    pub threads: usize,
    /// Raising this abandons the work.
    pub stop: &'a AtomicBool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stopped;

type Outcome = Result<(), Stopped>;

/// Fills `sorted` with each row in order.
pub fn sort(rows: Rows<'_>, sorted: &mut [u8]) -> Outcome {
    match rows.width {
        1 => rows.for_each(sorted, sort_row::<u8>),
        2 => rows.for_each(sorted, sort_row::<u16>),
        4 => rows.for_each(sorted, sort_row::<u32>),
        _ => rows.for_each(sorted, sort_row::<u64>),
    }
}

/// Fills `indices` with the `i64` indices that put each row in order.
pub fn argsort(rows: Rows<'_>, indices: &mut [u8]) -> Outcome {
    match rows.width {
        1 => rows.for_each(indices, argsort_row::<u8>),
        2 => rows.for_each(indices, argsort_row::<u16>),
        4 => rows.for_each(indices, argsort_row::<u32>),
        _ => rows.for_each(indices, argsort_row::<u64>),
    }
}

/// Maps elements' bits to words of the same order and back, with no branches.
#[derive(Clone, Copy)]
struct Ranking<W> {
    /// The sign bit, if there is one.
    flip: W,
    is_float: bool,
    greatest_magnitude: W,
}

impl<W: Word> Ranking<W> {
    fn of(order: Order) -> Ranking<W> {
        match order {
            Order::Unsigned => Ranking { flip: W::zeroed(), is_float: false, greatest_magnitude: W::MAX },
            Order::Signed => Ranking { flip: W::SIGN, is_float: false, greatest_magnitude: W::MAX },
            Order::Float { infinity } => {
                Ranking { flip: W::SIGN, is_float: true, greatest_magnitude: W::narrow(infinity) }
            }
        }
    }

    #[inline]
    fn rank(self, bits: W) -> W {
        let magnitude = bits & !W::SIGN;
        let rank = select_unpredictable(self.is_float & (bits >= W::SIGN), W::SIGN - magnitude, bits ^ self.flip);
        select_unpredictable(magnitude > self.greatest_magnitude, W::MAX, rank)
    }

    /// One of the elements that have this rank.
    #[inline]
    fn bits(self, rank: W) -> W {
        select_unpredictable(self.is_float & (rank < W::SIGN), W::SIGN - (rank & !W::SIGN), rank) ^ self.flip
    }
}

fn sort_row<W: Word>(rows: Rows<'_>, row: &[W], sorted: &mut [W]) -> Outcome {
    let ranking = Ranking::of(rows.order);
    rows.in_pieces(sorted, 0, 1, &move |first, piece| {
        piece.iter_mut().zip(&row[first..]).for_each(|(word, &bits)| *word = ranking.rank(bits));
        Ok(())
    })?;
    quick::sort(rows, sorted)?;
    let ranked = |rank: W| match rows.places {
        None => sorted.partition_point(|&word| word < rank)..sorted.partition_point(|&word| word <= rank),
        Some(_) => 0..sorted.len(),
    };
    // Zeros and NaNs are the only elements that tie with others unlike them.
    let ties = ranking.is_float.then(|| [W::SIGN, W::MAX].map(|rank| (rank, ranked(rank))));
    rows.in_pieces(sorted, 0, 1, &move |_, piece| {
        piece.iter_mut().for_each(|word| *word = ranking.bits(*word));
        Ok(())
    })?;
    for (rank, places) in ties.into_iter().flatten() {
        let is_tied = |bits: W| ranking.rank(bits) == rank;
        let has_tied = |few: &[W]| few.iter().fold(false, |any, &bits| any | is_tied(bits));
        let tied = row.chunks(SEARCHED_TOGETHER).filter(|few| has_tied(few)).flatten().filter(|bits| is_tied(**bits));
        let places = sorted[places].chunks_mut(SEARCHED_TOGETHER).filter(|few| has_tied(few)).flatten();
        places.filter(|bits| is_tied(**bits)).zip(tied).for_each(|(place, &bits)| *place = bits);
    }
    Ok(())
}

fn argsort_row<W: Word>(rows: Rows<'_>, row: &[W], indices: &mut [u64]) -> Outcome {
    indices.iter_mut().zip(0..).for_each(|(index, at)| *index = at);
    let places = rows.places.filter(|places| places.len() == 1);
    sort_indices(Rows { places, ..rows }, row, indices, 8 * size_of::<W>() as u32)
}

/// Sorts the indices of elements whose ranks differ only in the low `bits`. As many of those as fit go above each index,
/// and indices that they leave tied are sorted again by the rest.
fn sort_indices<W: Word>(rows: Rows<'_>, row: &[W], indices: &mut [u64], bits: u32) -> Outcome {
    let index_bits = row.len().ilog2() + 1;
    let (ranking, left) = (Ranking::of(rows.order), (bits + index_bits).saturating_sub(u64::BITS));
    rows.in_pieces(indices, 0, 1, &move |_, piece| {
        piece.iter_mut().for_each(|word| *word |= ranking.rank(row[*word as usize]).into() >> left << index_bits);
        Ok(())
    })?;
    quick::sort(rows, indices)?;
    if let Some(&[place]) = rows.places
        && left > 0
    {
        // Those that tie with the one place that is wanted must adjoin it.
        let least = indices[place] >> index_bits << index_bits;
        let (before, after) = indices.split_at_mut(place);
        portable::partition(before, least);
        if let Some(next) = least.checked_add(1 << index_bits) {
            portable::partition(after, next);
        }
    }
    for tied in indices.chunk_by_mut(|a, b| left == 0 || (a ^ b) >> index_bits == 0) {
        tied.iter_mut().for_each(|word| *word &= (1 << index_bits) - 1);
        if left > 0 && tied.len() > 1 {
            sort_indices(Rows { places: None, ..rows }, row, tied, left)?;
        }
    }
    Ok(())
}

/// Takes where a piece starts, and the piece.
type PieceWork<'a, T> = dyn Fn(usize, &mut [T]) -> Outcome + Sync + 'a;

impl Rows<'_> {
    fn for_each<W: Word, O: Word>(self, output: &mut [u8], work: fn(Rows<'_>, &[W], &mut [O]) -> Outcome) -> Outcome {
        let input: &[W] = cast_slice(self.bytes);
        let each = Rows { threads: self.threads.div_ceil(input.len() / self.length), ..self };
        self.in_pieces(cast_slice_mut(output), 0, self.length, &|first, piece: &mut [O]| {
            let mut rows = input[first..].chunks(self.length).zip(piece.chunks_mut(self.length));
            rows.try_for_each(|(row, output)| work(each, row, output))
        })
    }

    /// Works on pieces that are multiples of `unit` long.
    fn in_pieces<T: Send>(self, all: &mut [T], first: usize, unit: usize, work: &PieceWork<'_, T>) -> Outcome {
        if all.len() < SHARED.max(2 * unit) {
            return work(first, all);
        }
        let (size, half) = (all.len(), all.len() / unit / 2 * unit);
        let (low, high) = all.split_at_mut(half);
        let (mut low, mut high) =
            (|| self.in_pieces(low, first, unit, work), || self.in_pieces(high, first + half, unit, work));
        self.both(size, &mut low, &mut high)
    }

    /// Does two tasks, side by side if they have enough elements between them.
    fn both(self, elements: usize, first: &mut Task<'_>, second: &mut Task<'_>) -> Outcome {
        if self.stop.load(Ordering::Relaxed) {
            return Err(Stopped);
        }
        let (first, second) =
            if self.threads > 1 && elements >= SHARED { rayon::join(first, second) } else { (first(), second()) };
        first.and(second)
    }
}

type Task<'a> = dyn FnMut() -> Outcome + Send + 'a;

#[cfg(test)]
mod tests {
    use super::*;

    /// Scrambled bits, so that floats of every kind occur; `shape` then makes them crowd or repeat.
    fn check(count: usize, length: usize, shape: impl Fn(u64) -> f64) {
        let scramble = |i: u64| (i.wrapping_mul(0x9E37_79B9_7F4A_7C15) ^ i >> 3).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let values: Vec<f64> = (0..count as u64).map(|i| shape(scramble(i))).collect();
        let (order, stop) = (Order::Float { infinity: f64::INFINITY.to_bits() }, &AtomicBool::new(false));
        let rows = Rows { bytes: cast_slice(&values), width: 8, order, length, places: None, threads: 3, stop };
        let (mut sorted, mut indices) = (vec![0_u64; count], vec![0_u64; count]);
        assert_eq!(sort(rows, cast_slice_mut(&mut sorted)).and(argsort(rows, cast_slice_mut(&mut indices))), Ok(()));
        for (row, (sorted, indices)) in values.chunks(length).zip(sorted.chunks(length).zip(indices.chunks(length))) {
            let mut expected: Vec<usize> = (0..length).collect();
            expected.sort_by(|&a, &b| row[a].partial_cmp(&row[b]).unwrap_or(row[a].is_nan().cmp(&row[b].is_nan())));
            assert!(expected.iter().map(|&at| at as u64).eq(indices.iter().copied()));
            assert!(expected.iter().map(|&at| row[at].to_bits()).eq(sorted.iter().copied()));
        }

        let (place, rank) = (length / 3, |bits| Ranking::of(order).rank(bits));
        let (partly, mut split) = (Rows { places: Some(&[place]), ..rows }, vec![0_u64; count]);
        assert_eq!(sort(partly, cast_slice_mut(&mut split)).and(argsort(partly, cast_slice_mut(&mut indices))), Ok(()));
        let picked = (0..count).map(|at| values[at - at % length + indices[at] as usize].to_bits()).collect();
        for mut all in [split, picked] {
            for (row, sorted) in all.chunks_mut(length).zip(sorted.chunks_mut(length)) {
                let pivot = rank(row[place]);
                assert!(row[..place].iter().all(|&bits| rank(bits) <= pivot));
                assert!(row[place..].iter().all(|&bits| rank(bits) >= pivot));
                row.sort();
                sorted.sort();
                assert!(row == sorted);
            }
        }
    }

    #[test]
    fn rows_of_every_length_and_spread_sort_stably() {
        for (rows, length) in [(5, 1), (7, 31), (400, 401), (3, 5003), (1, 9 * SHARED + 1)] {
            check(rows * length, length, f64::from_bits);
            check(rows * length, length, |bits| (bits >> 11) as f64);
            check(rows * length, length, |bits| [0.0, -0.0, f64::NAN, -f64::NAN, 1.0][(bits >> 32) as usize % 5]);
            check(rows * length, length, |bits| if bits % 97 == 0 { -1e300 } else { 1e9 + (bits >> 44) as f64 });
        }
    }
}
