//! The steps of the sort for any processor. Words that fit in cache take two counting passes over the leading bits in
//! which they differ, which leave few of them tied.

use super::quick::{Steps, Word};

/// With its spare, this many words fit the second-level cache.
const COUNTED: usize = 1 << 15;

/// Up to this many words, comparing is quicker than counting.
const COMPARED: usize = 256;

pub fn steps<W: Word>() -> Steps<W> {
    Steps { finish, short: COUNTED, partition }
}

/// Swaps every word, since a branch on the comparison would be mispredicted.
pub fn partition<W: Word>(words: &mut [W], pivot: W) -> usize {
    (0..words.len()).fold(0, |below, at| {
        let is_below = words[at] < pivot;
        words.swap(below, at);
        below + usize::from(is_below)
    })
}

fn finish<W: Word>(words: &mut [W]) {
    if words.len() <= COMPARED {
        return words.sort_unstable();
    }
    let (least, greatest) = words.iter().fold((W::MAX, W::zeroed()), |(low, high), &w| (low.min(w), high.max(w)));
    let Some(bits) = (greatest - least).into().checked_ilog2().map(|highest| highest + 1) else { return };
    let width = bits.div_ceil(2).min(words.len().ilog2() / 2 + 3);
    let shift = bits.saturating_sub(2 * width);
    let prefix = |word: W| ((word - least).into() >> shift) as usize;
    let (low, high) = (|word| prefix(word) & ((1 << width) - 1), |word| prefix(word) >> width);

    let (mut spare, mut counts) = (words.to_vec(), vec![0; 2 << width]);
    let (lows, highs) = counts.split_at_mut(1 << width);
    for &word in &*words {
        lows[low(word)] += 1;
        highs[high(word)] += 1;
    }
    deal(words, &mut spare, lows, low);
    deal(&spare, words, highs, high);
    if shift > 0 {
        words.chunk_by_mut(|&a, &b| prefix(a) == prefix(b)).filter(|tied| tied.len() > 1).for_each(finish);
    }
}

fn deal<W: Word>(from: &[W], to: &mut [W], counts: &mut [u32], digit: impl Fn(W) -> usize) {
    counts.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
    for &word in from {
        let next = &mut counts[digit(word)];
        to[*next as usize] = word;
        *next += 1;
    }
}
