//! The steps of the sort in 512-bit vectors: partitions by compressing, and a bitonic network held in registers.
//!
//! Invariant: memory is reached only through `load` and `store`, which keep within the slice they are given.

/// Vectors that a partition reads at a time.
const BATCH: usize = 8;

/// How many batches before it is read one is asked for.
const AHEAD: isize = 4;

/// The most vectors that the network sorts: half of the registers.
const HELD: usize = 16;

macro_rules! steps_for {
    ($module:ident, $word:ty, $mask:ty, $splat:ident, $load:ident, $store:ident, $less:ident, $compress:ident,
        $permute:ident, $min:ident, $max:ident, $max_where:ident) => {
        pub mod $module {
            use std::arch::x86_64::*;

            use super::{AHEAD, BATCH, HELD};
            use crate::sort::quick::Steps;

            const LANES: usize = 64 / size_of::<$word>();

            pub fn steps() -> Option<Steps<$word>> {
                (is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("bmi2")).then_some(Steps {
                    // SAFETY: the processor has the features, as was just checked.
                    finish: |words| unsafe { finish(words) },
                    short: HELD * LANES,
                    // SAFETY: as above.
                    partition: |words, pivot| unsafe { partition(words, pivot) },
                })
            }

            fn first_lanes(count: usize) -> $mask {
                ((1_u32 << count.min(LANES)) - 1) as $mask
            }

            /// The first words of the slice, and then the greatest word if there are too few.
            #[inline]
            #[target_feature(enable = "avx512f,bmi2,popcnt")]
            fn load(words: &[$word]) -> __m512i {
                // SAFETY: the mask keeps to the slice.
                unsafe { $load($splat(-1), first_lanes(words.len()), words.as_ptr().cast()) }
            }

            #[inline]
            #[target_feature(enable = "avx512f,bmi2,popcnt")]
            fn store(words: &mut [$word], vector: __m512i) {
                // SAFETY: the mask keeps to the slice.
                unsafe { $store(words.as_mut_ptr().cast(), first_lanes(words.len()), vector) }
            }

            #[inline]
            #[target_feature(enable = "avx512f,bmi2,popcnt")]
            fn load_all<const COUNT: usize>(words: &[$word]) -> [__m512i; COUNT] {
                let mut vectors = [$splat(0); COUNT];
                for (at, vector) in vectors.iter_mut().enumerate() {
                    *vector = load(&words[words.len().min(at * LANES)..]);
                }
                vectors
            }

            /// A batch from each end is held back, so that there is always room to write on the side last read.
            #[target_feature(enable = "avx512f,bmi2,popcnt")]
            fn partition(words: &mut [$word], pivot: $word) -> usize {
                let (count, batch, pivot) = (words.len(), BATCH * LANES, $splat(pivot as _));
                let held = [load_all::<BATCH>(&words[..batch]), load_all(&words[count - batch..][..batch])];
                let (mut written, mut unread) = ([0, count], batch..count - batch);
                while unread.len() >= batch {
                    let is_left = unread.start - written[0] <= written[1] - unread.end;
                    let at = if is_left { unread.start } else { unread.end - batch };
                    unread = if is_left { at + batch..unread.end } else { unread.start..at };
                    // Turning from end to end defeats the processor's own prefetching.
                    let ahead = words
                        .as_ptr()
                        .wrapping_add(at)
                        .wrapping_offset(if is_left { AHEAD } else { -AHEAD } * batch as isize);
                    for line in 0..BATCH {
                        _mm_prefetch::<_MM_HINT_T0>(ahead.wrapping_add(line * LANES).cast());
                    }
                    for vector in load_all::<BATCH>(&words[at..][..batch]) {
                        deal_with_room(words, &mut written, vector, pivot);
                    }
                }
                for (at, vector) in load_all::<BATCH>(&words[unread.clone()]).into_iter().enumerate() {
                    deal(words, &mut written, vector, unread.len().saturating_sub(at * LANES).min(LANES), pivot);
                }
                held.as_flattened().iter().for_each(|&vector| deal(words, &mut written, vector, LANES, pivot));
                written[0]
            }

            /// Writes each of the vector's first `count` words at one end or the other of what is still to write.
            #[inline]
            #[target_feature(enable = "avx512f,bmi2,popcnt")]
            fn deal(words: &mut [$word], [low, high]: &mut [usize; 2], vector: __m512i, count: usize, pivot: __m512i) {
                let is_below = $less(vector, pivot);
                let below = is_below.count_ones() as usize;
                store(&mut words[*low..*low + below], $compress(is_below, vector));
                store(&mut words[*high - (count - below)..*high], $compress(!is_below, vector));
                (*low, *high) = (*low + below, *high - (count - below));
            }

            /// The same for a whole vector, when both ends have room for one: stores with no mask are quicker.
            #[inline]
            #[target_feature(enable = "avx512f,bmi2,popcnt")]
            fn deal_with_room(words: &mut [$word], [low, high]: &mut [usize; 2], vector: __m512i, pivot: __m512i) {
                let backwards: [$word; LANES] = std::array::from_fn(|lane| (LANES - 1 - lane) as $word);
                let is_below = $less(vector, pivot);
                let below = is_below.count_ones() as usize;
                store(&mut words[*low..*low + LANES], $compress(is_below, vector));
                store(&mut words[*high - LANES..*high], $permute(load(&backwards), $compress(!is_below, vector)));
                (*low, *high) = (*low + below, *high - (LANES - below));
            }

            #[target_feature(enable = "avx512f,bmi2,popcnt")]
            fn finish(words: &mut [$word]) {
                match words.len().div_ceil(LANES) {
                    0..=1 => network::<1>(words),
                    2 => network::<2>(words),
                    3..=4 => network::<4>(words),
                    5..=8 => network::<8>(words),
                    _ => network::<HELD>(words),
                }
            }

            #[target_feature(enable = "avx512f,bmi2,popcnt")]
            fn network<const COUNT: usize>(words: &mut [$word]) {
                let mut vectors = load_all::<COUNT>(words);
                merge::<COUNT, 2>(&mut vectors);
                merge::<COUNT, 4>(&mut vectors);
                merge::<COUNT, 8>(&mut vectors);
                merge::<COUNT, 16>(&mut vectors);
                merge::<COUNT, 32>(&mut vectors);
                merge::<COUNT, 64>(&mut vectors);
                merge::<COUNT, 128>(&mut vectors);
                merge::<COUNT, 256>(&mut vectors);
                words.chunks_mut(LANES).zip(vectors).for_each(|(words, vector)| store(words, vector));
            }

            /// Makes sorted runs of `SIZE` words from runs of half that: the second is read backwards, and each step
            /// after that halves the distance.
            #[inline]
            #[target_feature(enable = "avx512f,bmi2,popcnt")]
            fn merge<const COUNT: usize, const SIZE: usize>(vectors: &mut [__m512i; COUNT]) {
                exchange::<COUNT, SIZE, 0>(vectors);
                exchange::<COUNT, SIZE, 64>(vectors);
                exchange::<COUNT, SIZE, 32>(vectors);
                exchange::<COUNT, SIZE, 16>(vectors);
                exchange::<COUNT, SIZE, 8>(vectors);
                exchange::<COUNT, SIZE, 4>(vectors);
                exchange::<COUNT, SIZE, 2>(vectors);
                exchange::<COUNT, SIZE, 1>(vectors);
            }

            /// Orders each pair of words that are `DISTANCE` apart, or with 0, that mirror each other in their run.
            /// All three numbers are constants, so that the loop unrolls and the vectors stay in registers.
            #[inline]
            #[target_feature(enable = "avx512f,bmi2,popcnt")]
            fn exchange<const COUNT: usize, const SIZE: usize, const DISTANCE: usize>(vectors: &mut [__m512i; COUNT]) {
                if const { SIZE > COUNT * LANES || 4 * DISTANCE > SIZE } {
                    return;
                }
                let flip = if DISTANCE == 0 { SIZE - 1 } else { DISTANCE };
                let partners: [$word; LANES] = std::array::from_fn(|lane| ((lane ^ flip) % LANES) as $word);
                let is_later = (0..LANES).fold(0, |mask, lane| mask | <$mask>::from(lane ^ flip < lane) << lane);
                let flipped = |vector| if flip % LANES == 0 { vector } else { $permute(load(&partners), vector) };
                for at in 0..COUNT {
                    let other = (at ^ (flip / LANES)) % COUNT;
                    let (own, partner) = (vectors[at], flipped(vectors[other]));
                    if other == at {
                        vectors[at] = $max_where($min(own, partner), is_later, own, partner);
                    } else if other > at {
                        (vectors[at], vectors[other]) = ($min(own, partner), flipped($max(own, partner)));
                    }
                }
            }
        }
    };
}

steps_for! {
    narrow, u32, u16, _mm512_set1_epi32, _mm512_mask_loadu_epi32, _mm512_mask_storeu_epi32, _mm512_cmplt_epu32_mask,
    _mm512_maskz_compress_epi32, _mm512_permutexvar_epi32, _mm512_min_epu32, _mm512_max_epu32, _mm512_mask_max_epu32
}
steps_for! {
    wide, u64, u8, _mm512_set1_epi64, _mm512_mask_loadu_epi64, _mm512_mask_storeu_epi64, _mm512_cmplt_epu64_mask,
    _mm512_maskz_compress_epi64, _mm512_permutexvar_epi64, _mm512_min_epu64, _mm512_max_epu64, _mm512_mask_max_epu64
}
