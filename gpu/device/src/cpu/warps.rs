//! What the threads of a warp do together, for a kernel by hand on the CPU.

use std::array;

use frit_kernel::{Const, Meeting, Phases, Ty, Unary, WARP, fold};

use super::blocks::Warp;

const LANES: usize = WARP as usize;

fn lanes(mask: u32) -> impl Iterator<Item = usize> {
    (0..LANES).filter(move |lane| mask >> lane & 1 == 1)
}

fn mask_of(mut holds: impl FnMut(usize) -> bool) -> u32 {
    (0..LANES).fold(0, |mask, lane| mask | u32::from(holds(lane)) << lane)
}

/// Holds each meeting that all its threads have come to, and says whether any thread can go on.
pub(super) fn hold_meetings(warp: &mut Warp<'_>) -> bool {
    let (alive, mut has_moved) = (mask_of(|lane| warp.states[lane] != Phases::ENDED), false);
    for lane in 0..LANES {
        let (meeting, mask) = match warp.meeting(lane) {
            Some(meeting @ (Meeting::Warp | Meeting::Ballot | Meeting::Shuffle(_))) => (meeting, warp.mailbox(lane)[0]),
            Some(meeting @ Meeting::Product { .. }) => (meeting, u32::MAX.into()),
            _ => continue,
        };
        let (members, has_mask) = (mask as u32 & alive, !matches!(meeting, Meeting::Product { .. }));
        let is_there = |other| warp.meeting(other) == Some(meeting) && (!has_mask || warp.mailbox(other)[0] == mask);
        if members >> lane & 1 == 1 && lanes(members).all(is_there) {
            hold(warp, meeting, members);
            has_moved = true;
        }
    }
    // Threads ask who is with them only once no other can catch up.
    let may_ask = !has_moved;
    for lane in 0..LANES {
        if warp.meeting(lane) == Some(Meeting::Pause) || (may_ask && warp.meeting(lane) == Some(Meeting::Active)) {
            let together = mask_of(|other| warp.states[other] == warp.states[lane]);
            lanes(together).for_each(|other| warp.release(other, &[together.into()]));
            has_moved = true;
        }
    }
    has_moved
}

fn hold(warp: &mut Warp<'_>, meeting: Meeting, members: u32) {
    // A thread that takes no part gives zeros.
    let column = |warp: &mut Warp<'_>, word: usize| -> [u64; LANES] {
        array::from_fn(|lane| if members >> lane & 1 == 1 { warp.mailbox(lane)[word] } else { 0 })
    };
    match meeting {
        Meeting::Shuffle(mode) => {
            let (values, operands) = (column(warp, 1), column(warp, 2));
            for lane in lanes(members) {
                warp.release(lane, &[values[mode.source(lane as u32, operands[lane] as u32) as usize]]);
            }
        }
        Meeting::Product { is_bfloat } => {
            let results = product(&array::from_fn(|word| column(warp, word)), is_bfloat);
            lanes(members).for_each(|lane| warp.release(lane, &results[lane]));
        }
        _ => {
            let flags = column(warp, 1);
            let votes = mask_of(|lane| flags[lane] != 0);
            lanes(members).for_each(|lane| warp.release(lane, &[votes.into()]));
        }
    }
}

/// `words` has each register of `a`, `b` and `c`, in every thread.
fn product(words: &[[u64; LANES]; Phases::MAILBOX_WORDS], is_bfloat: bool) -> [[u64; 4]; LANES] {
    // Four neighbouring threads hold a row of `a` or a column of `b`, with two elements to a register.
    let element = |register: usize, line: usize, k: usize| {
        let bits = words[register][4 * (line % 8) + k % 8 / 2] >> (16 * (k % 2)) & 0xFFFF;
        let wide = Const { ty: Ty::F32, bits: bits << 16 };
        if is_bfloat { wide } else { fold::unary(Unary::FromHalf, Const { ty: Ty::U32, bits }) }.as_float()
    };
    let a: [[f64; 16]; 16] = array::from_fn(|row| array::from_fn(|k| element(row / 8 + 2 * (k / 8), row, k)));
    let b: [[f64; 16]; 8] = array::from_fn(|column| array::from_fn(|k| element(4 + k / 8, column, k)));
    array::from_fn(|lane| {
        array::from_fn(|own| {
            let (row, column) = (lane / 4 + 8 * (own / 2), 2 * (lane % 4) + own % 2);
            let sum: f64 = a[row].iter().zip(&b[column]).map(|(x, y)| x * y).sum();
            ((sum + f64::from(f32::from_bits(words[6 + own][lane] as u32))) as f32).to_bits().into()
        })
    })
}
