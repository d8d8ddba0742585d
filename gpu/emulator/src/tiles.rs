//! Background copies, and the products that only frit's own matrix product uses.
//!
//! Invariant: a copy poisons its target when it starts, and lands only when it is awaited. A product is done at once.

use std::collections::VecDeque;

use half::{bf16, f16};

use crate::decode::{Access, Space};
use crate::launch::Block;
use crate::memory::POISON;
use crate::warp::Warp;
use crate::{Mask, WARP};

const CHUNK: usize = 16;
const SHARED_CHUNK: Access =
    Access { space: Space::Shared, is_strong: false, base: 0, offset: 0, element_bytes: CHUNK };

/// Every `usize` is a row, unless it is named otherwise.
pub enum Tile {
    Copy {
        to: Access,
        from: Access,
    },
    EndCopies,
    AwaitCopies {
        batches_left: usize,
    },
    /// `mma.m8n8k4` or `mma.m16n8k8`, with its results and then its three operands.
    Doubles {
        is_tall: bool,
        rows: Vec<usize>,
    },
    /// `wgmma.m64n256k16`, with its sums and then two descriptors.
    Shared {
        is_bfloat: bool,
        rows: Vec<usize>,
    },
}

/// A shared address, the bytes for it, and the thread that asked.
type Copy = (u64, [u8; CHUNK], usize);

#[derive(Default)]
pub struct Copies {
    open: Vec<Copy>,
    ended: VecDeque<Vec<Copy>>,
}

impl Warp {
    pub fn tile(&mut self, tile: &Tile, mask: Mask, block: &mut Block<'_>) -> Result<(), String> {
        if mask != Mask::MAX {
            return Err(format!("only threads {mask:#010x} of warp {} arrive", self.number));
        }
        match *tile {
            Tile::Copy { to, from } => {
                for (lane, thread) in (self.number * WARP..).take(WARP).enumerate() {
                    let (address, mut bytes) = (self.rows[to.base][lane].wrapping_add_signed(to.offset), [0; CHUNK]);
                    bytes.copy_from_slice(block.read(from, self.rows[from.base][lane], 1, thread)?);
                    block.write(SHARED_CHUNK, address, &[POISON; CHUNK], thread)?;
                    self.copies.open.push((address, bytes, thread));
                }
            }
            Tile::EndCopies => self.copies.ended.push_back(std::mem::take(&mut self.copies.open)),
            Tile::AwaitCopies { batches_left } => {
                let landed = self.copies.ended.len().saturating_sub(batches_left);
                for (address, bytes, thread) in self.copies.ended.drain(..landed).flatten() {
                    block.write(SHARED_CHUNK, address, &bytes, thread)?;
                }
            }
            Tile::Doubles { is_tall, ref rows } => self.multiply_doubles(rows, if is_tall { 2 } else { 1 }),
            Tile::Shared { is_bfloat, ref rows } => self.multiply_shared(rows, is_bfloat, block)?,
        }
        Ok(())
    }

    /// The product has `8 * scale` rows and `4 * scale` terms.
    fn multiply_doubles(&mut self, rows: &[usize], scale: usize) {
        let (results, operands) = rows.split_at(2 * scale);
        let operands: Vec<_> = operands.iter().map(|&row| self.rows[row].map(f64::from_bits)).collect();
        let (a, rest) = operands.split_at(scale * scale);
        let (b, c) = rest.split_at(scale);
        for (lane, i) in (0..WARP).flat_map(|lane| (0..2 * scale).map(move |i| (lane, i))) {
            let column = 2 * (lane % 4) + i % 2;
            let add = |sum, k: usize| {
                a[k / 4 * scale + i / 2][lane / 4 * 4 + k % 4].mul_add(b[k / 4][4 * column + k % 4], sum)
            };
            self.rows[results[i]][lane] = (0..4 * scale).fold(c[i][lane], add).to_bits();
        }
    }

    fn multiply_shared(&mut self, rows: &[usize], is_bfloat: bool, block: &mut Block<'_>) -> Result<(), String> {
        let (sums, descriptors) = rows.split_at(rows.len() - 2);
        let mut line = |side: usize, line: usize| {
            let field = |shift: u32| (self.rows[descriptors[side]][0] >> shift & 0x3FFF) << 4;
            let start = field(0) + (line / 8) as u64 * field(32) + (line % 8 * CHUNK) as u64;
            let mut terms = Vec::with_capacity(16);
            for address in [start, start + field(16)] {
                let halves = block.read(SHARED_CHUNK, address, 1, self.number * WARP)?.as_chunks().0.iter();
                let widened = |&bytes| match is_bfloat {
                    true => bf16::from_le_bytes(bytes).to_f32(),
                    false => f16::from_le_bytes(bytes).to_f32(),
                };
                terms.extend(halves.map(widened));
            }
            Ok(terms)
        };
        let a = (0..16).map(|row| line(0, self.number % 4 * 16 + row)).collect::<Result<Vec<_>, String>>()?;
        let b = (0..2 * sums.len()).map(|column| line(1, column)).collect::<Result<Vec<_>, String>>()?;
        for (i, &sums) in sums.iter().enumerate() {
            for (lane, sum) in self.rows[sums].iter_mut().enumerate() {
                let (row, column) = (&a[lane / 4 + i % 4 / 2 * 8], &b[i / 4 * 8 + 2 * (lane % 4) + i % 2]);
                let total = row.iter().zip(column).fold(f32::from_bits(*sum as u32), |sum, (x, y)| sum + x * y);
                *sum = total.to_bits().into();
            }
        }
        Ok(())
    }
}
