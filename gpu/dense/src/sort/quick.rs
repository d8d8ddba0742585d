//! A parallel quicksort of unsigned words, around the two steps that each kind of processor does in its own way.

use std::ops::{BitAnd, BitXor, Not, Sub};

use bytemuck::Pod;

use super::{Outcome, Rows, SHARED, portable};

/// How many words a pivot is the median of. Long slices can afford to split more evenly.
const SAMPLES: [usize; 2] = [8, 64];
/// From this many words on, a slice takes the larger sample.
const LONG: usize = 1 << 12;

/// Fewer words than this are sorted as soon as one of them is selected.
const WORTH_SELECTING: usize = 256;

pub trait Word:
    Pod
    + Ord
    + Send
    + Sync
    + Into<u64>
    + Not<Output = Self>
    + Sub<Output = Self>
    + BitAnd<Output = Self>
    + BitXor<Output = Self>
{
    const SIGN: Self;
    const MAX: Self;

    fn narrow(wide: u64) -> Self;

    /// The quickest that this processor can run.
    fn steps() -> Steps<Self>;
}

#[derive(Clone, Copy)]
pub struct Steps<W> {
    /// Sorts at most `short` words.
    pub finish: fn(&mut [W]),
    pub short: usize,
    /// Moves the words below the pivot to the front of more than `short` words, and says how many they are.
    pub partition: fn(&mut [W], W) -> usize,
}

macro_rules! words {
    ($($word:ident $(by $vectors:ident)?),*) => {$(
        impl Word for $word {
            const SIGN: $word = 1 << ($word::BITS - 1);
            const MAX: $word = $word::MAX;

            #[inline]
            fn narrow(wide: u64) -> $word {
                wide as $word
            }

            fn steps() -> Steps<$word> {
                $(
                    #[cfg(target_arch = "x86_64")]
                    if let Some(steps) = super::avx512::$vectors::steps() {
                        return steps;
                    }
                )?
                portable::steps()
            }
        }
    )*};
}
words!(u8, u16, u32 by narrow, u64 by wide);

pub fn sort<W: Word>(rows: Rows<'_>, words: &mut [W]) -> Outcome {
    Sorter { rows, steps: W::steps(), share: words.len() / rows.threads }.sort(words, 0, 2 * words.len().ilog2())
}

struct Sorter<'a, W> {
    rows: Rows<'a>,
    steps: Steps<W>,
    /// One thread's share of all the words.
    share: usize,
}

impl<W: Word> Sorter<'_, W> {
    /// Sorts the words from place `first` on. When `patience` runs out the pivots have been bad, and a sort that has no
    /// bad cases takes over.
    fn sort(&self, words: &mut [W], first: usize, patience: u32) -> Outcome {
        let count = words.len();
        let wanted = self.rows.places.map(|places| places.iter().find(|place| (first..first + count).contains(place)));
        if wanted == Some(None) {
            return Ok(());
        } else if let Some(Some(&place)) = wanted
            && (WORTH_SELECTING..=self.steps.short).contains(&count)
        {
            let (low, _, high) = words.select_nth_unstable(place - first);
            return self.sort(low, first, patience).and(self.sort(high, place + 1, patience));
        } else if count <= self.steps.short {
            (self.steps.finish)(words);
            return Ok(());
        } else if patience == 0 {
            words.sort_unstable();
            return Ok(());
        }
        let pivot =
            if count < LONG { self.pivot::<{ SAMPLES[0] }>(words) } else { self.pivot::<{ SAMPLES[1] }>(words) };
        match self.partition(words, pivot) {
            0 if pivot == W::MAX => Ok(()),
            // The pivot is the least word, so its equals can be set aside, however many they are.
            0 => {
                let equal = self.partition(words, W::narrow(pivot.into() + 1));
                self.sort(&mut words[equal..], first + equal, patience - 1)
            }
            below => {
                let (low, high) = words.split_at_mut(below);
                let mut sort_low = || self.sort(low, first, patience - 1);
                self.rows.both(count, &mut sort_low, &mut || self.sort(high, first + below, patience - 1))
            }
        }
    }

    fn pivot<const COUNT: usize>(&self, words: &[W]) -> W {
        let mut sample: [W; COUNT] = std::array::from_fn(|at| words[(2 * at + 1) * words.len() / (2 * COUNT)]);
        (self.steps.finish)(&mut sample);
        sample[COUNT / 2]
    }

    /// While there are fewer slices than threads, each half is partitioned apart, and what is between changes places.
    fn partition(&self, words: &mut [W], pivot: W) -> usize {
        if words.len() < (self.share + self.share / 2).max(4 * SHARED) {
            return (self.steps.partition)(words, pivot);
        }
        let (low, high) = words.split_at_mut(words.len() / 2);
        let (in_low, in_high) = rayon::join(|| self.partition(low, pivot), || self.partition(high, pivot));
        let moved = in_high.min(low.len() - in_low);
        low[in_low..][..moved].swap_with_slice(&mut high[in_high - moved..in_high]);
        in_low + in_high
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicBool;

    use super::*;
    use crate::Order;

    fn check<W: Word>() {
        let stop = &AtomicBool::new(false);
        let rows = Rows {
            bytes: &[],
            width: size_of::<W>(),
            order: Order::Unsigned,
            length: 1,
            places: None,
            threads: 3,
            stop,
        };
        for (steps, count) in
            [W::steps(), portable::steps()].iter().flat_map(|&s| (0..600).chain([5 * SHARED]).map(move |n| (s, n)))
        {
            for kept in [u64::MAX, 3, 0] {
                let word = |at: usize| {
                    W::narrow(!((at as u64).pow(2).wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(23) & kept))
                };
                let mut words: Vec<W> = (0..count).map(word).collect();
                let mut expected = words.clone();
                expected.sort();
                assert_eq!(Sorter { rows, steps, share: count / 3 }.sort(&mut words, 0, 40), Ok(()));
                assert!(words == expected, "{count} words");
            }
        }
    }

    #[test]
    fn both_kinds_of_steps_sort_every_width() {
        check::<u8>();
        check::<u16>();
        check::<u32>();
        check::<u64>();
    }
}
