//! Background copies, and products on tensor cores.

use frit_kernel::{Body, Factor, Place, Tile, Ty, Var};

use super::emitter::{Emitter, Lanes, Operand, emit, int, list};

/// From this capability on, `float64` has tiles of 16 rows, at twice the rate of those of 8.
pub const TALL_DOUBLES: u32 = 90;

/// The eight lines of a shared operand that a tensor core reads at once.
const CORE_BYTES: u64 = 8 * Tile::CHUNK_BYTES as u64;

pub fn has_shared_products(body: &Body) -> bool {
    body.has_tile(|tile| matches!(tile, Tile::MultiplyShared { .. }))
}

fn half_name(factor: Factor) -> &'static str {
    if factor == Factor::BFloat { "bf16" } else { "f16" }
}

impl Emitter<'_> {
    pub fn tile(&mut self, tile: &Tile) {
        match *tile {
            Tile::Copy { ref to, ref from } => {
                let (to, from) = (self.address(to, 0), self.address(from, 0));
                emit!(self, "cp.async.cg.shared.global {to}, {from}, {}", Tile::CHUNK_BYTES);
            }
            Tile::EndCopies => emit!(self, "cp.async.commit_group"),
            Tile::AwaitCopies { but } => {
                emit!(self, "cp.async.wait_group {but}");
                // Shared products read by a path of their own.
                if has_shared_products(self.body) {
                    emit!(self, "fence.proxy.async.shared::cta");
                }
            }
            Tile::Multiply { factor, a, b, sums } => {
                let ([a, b], sums) = ([a, b].map(|value| self.in_registers(value)), self.sums(&[sums]));
                self.multiply(factor, [&sums, &a, &b, &sums]);
            }
            Tile::MultiplyShared { factor, operands, pitches, chunks, ref sums } => {
                let (sums, half) = (self.sums(sums), half_name(factor));
                let starts = [0, 1].map(|side| self.descriptor(&operands[side], pitches[side]));
                emit!(self, "wgmma.fence.sync.aligned");
                for chunk in (0..chunks).step_by(2) {
                    let [a, b] = [0, 1].map(|side| {
                        self.compute(Ty::U64, "add.u64", &[starts[side], int(Ty::U64, (chunk * pitches[side]) >> 4)])
                    });
                    let opcode = format!("wgmma.mma_async.sync.aligned.m64n256k16.f32.{half}.{half}");
                    // The sums are kept, and neither operand is negated or transposed.
                    emit!(self, "{opcode} {{{}}}, {a}, {b}, 1, 1, 1, 0, 0", list(&sums));
                }
                emit!(self, "wgmma.commit_group.sync.aligned");
            }
            Tile::AwaitProducts { but } => emit!(self, "wgmma.wait_group.sync.aligned {but}"),
        }
    }

    /// `d = a @ b + c`, laid out as [`Tile::Multiply`] says.
    pub fn multiply(&mut self, factor: Factor, [d, a, b, c]: [&[Operand]; 4]) {
        let is_short = factor == Factor::Double && self.target < TALL_DOUBLES;
        let mut mma = |shape: &str, sum: &str, factor: &str, operands: [&[Operand]; 4]| {
            let [d, a, b, c] = operands.map(list);
            emit!(
                self,
                "mma.sync.aligned.{shape}.row.col.{sum}.{factor}.{factor}.{sum} {{{d}}}, {{{a}}}, {{{b}}}, {{{c}}}"
            );
        };
        match factor {
            Factor::Half | Factor::BFloat => mma("m16n8k16", "f32", half_name(factor), [d, a, b, c]),
            Factor::Double if !is_short => mma("m16n8k8", "f64", "f64", [d, a, b, c]),
            Factor::Double => {
                for (at, a) in a.chunks(1).enumerate() {
                    let (step, row) = (at / 2, 2 * (at % 2));
                    let so_far = if step == 0 { c } else { d };
                    mma("m8n8k4", "f64", "f64", [&d[row..row + 2], a, &b[step..=step], &so_far[row..row + 2]]);
                }
            }
        }
    }

    fn sums(&self, vars: &[Var]) -> Lanes {
        vars.iter().flat_map(|var| self.vars[var.0 as usize].iter().copied()).collect()
    }

    /// Packs the address, the distance from chunk to chunk and that from eight lines to the next, in units of 16 bytes.
    fn descriptor(&mut self, place: &Place, pitch: u32) -> Operand {
        let address = self.address(place, 0);
        let start = self.compute(Ty::U32, "add.u32", &[address.register, int(Ty::U32, address.offset)]);
        let units = self.compute(Ty::U32, "bfe.u32", &[start, int(Ty::U32, 4), int(Ty::U32, 14)]);
        let units = self.convert(units, Ty::U32, Ty::U64);
        let distances = (u64::from(pitch) >> 4 << 16) | (CORE_BYTES >> 4 << 32);
        self.compute(Ty::U64, "add.u64", &[units, int(Ty::U64, distances)])
    }
}
