//! Checks that a back end gives every instruction of the IR its meaning, at every type and width, on edge values.
//!
//! Each kernel works on a sheet: columns of [`ROWS`] elements in one allocation, a row to a lane. Invariant: every byte
//! of the sheet is compared afterwards, so a stray store is a failure too.

mod arithmetic;
mod maths;
mod structure;

use std::sync::Arc;

use frit_kernel::{Builder, Const, Format, Kernel, Pointer, Result, Sharing, Special, Ty, Val, bail};

use super::Backend;

/// Every pair of 32 edge values.
const ROWS: usize = 1024;
const COLUMN_BYTES: usize = 8 * ROWS;
const UNWRITTEN: u8 = 0xa5;
const WIDTHS: [u8; 6] = [1, 2, 4, 8, 16, 32];
const NUMBERS: [Ty; 6] = [Ty::I32, Ty::U32, Ty::I64, Ty::U64, Ty::F32, Ty::F64];

/// Returns a line for each instruction that gave a wrong result.
pub fn check(backend: &dyn Backend) -> Result<Vec<String>> {
    let threads = backend.target().warp_threads();
    let mut trials = Vec::new();
    for ty in NUMBERS {
        let cases = arithmetic::Cases::new(ty);
        // On a GPU a wider value is only more of the same registers, and the driver takes seconds over them.
        for lanes in WIDTHS.into_iter().filter(|&lanes| threads == 1 || lanes <= 4) {
            trials.push(Trial::new(&format!("{ty:?}"), threads, lanes, |sheet| cases.fill(sheet)));
        }
    }
    trials.extend(WIDTHS.map(|lanes| Trial::new("structure", threads, lanes, structure::wide_code)));
    trials.push(Trial::new("cooperation", threads, 1, structure::cooperation));
    trials.extend(maths::trials(threads));

    let (kernels, trials): (Vec<Kernel>, Vec<Trial>) = trials.into_iter().unzip();
    kernels.iter().for_each(Kernel::debug_verify);
    let mut failures = Vec::new();
    for ((program, kernel), trial) in backend.compile(&kernels)?.iter().zip(&kernels).zip(&trials) {
        let mut bytes = trial.image(|column| column.before.as_deref());
        let Some(address) = backend.allocate(bytes.len())? else { bail!(Memory, "no room to check the device") };
        // SAFETY: the kernel stays within its sheet, which is this allocation, and nothing uses it after `release`.
        unsafe {
            let ran = (backend.upload(address, &bytes))
                .and_then(|()| backend.launch(program, trial.blocks, &[address]))
                .and_then(|()| backend.download(address, &mut bytes));
            backend.release(address, bytes.len());
            ran?;
        }
        failures.extend(trial.differences(&bytes).map(|difference| format!("{}: {difference}", kernel.name)));
    }
    Ok(failures)
}

struct Column {
    name: String,
    format: Format,
    /// The bits of its leading elements, before and after the kernel.
    before: Option<Arc<[u64]>>,
    after: Arc<[u64]>,
}

/// A kernel under construction, and what it should leave in memory.
struct Sheet<'b> {
    b: &'b Builder,
    base: Val<'b>,
    /// The row of this thread's first lane.
    row: Val<'b>,
    threads: u32,
    lanes: u8,
    columns: Vec<Column>,
}

impl<'b> Sheet<'b> {
    fn column(&mut self, name: &str, format: Format, before: Option<Arc<[u64]>>, after: Arc<[u64]>) -> Pointer<'b> {
        let address = self.base + self.columns.len() * COLUMN_BYTES;
        self.columns.push(Column { name: name.to_owned(), format, before, after });
        Pointer::global(address, format, Sharing::Plain)
    }

    fn input(&mut self, format: Format, bits: Arc<[u64]>) -> Pointer<'b> {
        Pointer { sharing: Sharing::ReadOnly, ..self.column("an input", format, Some(bits.clone()), bits) }
    }

    fn output(&mut self, name: &str, value: Val<'b>, expected: Arc<[u64]>) {
        let value = if value.ty() == Ty::Bool { value.to(Ty::U32) } else { value };
        self.column(name, Format::Full(value.ty()), None, expected).store(self.row, value.widen(self.lanes));
    }
}

fn rows(bits: impl Fn(usize) -> u64) -> Arc<[u64]> {
    (0..ROWS).map(bits).collect()
}

struct Trial {
    blocks: u32,
    columns: Vec<Column>,
}

impl Trial {
    fn new(name: &str, threads: u32, lanes: u8, fill: impl FnOnce(&mut Sheet<'_>)) -> (Kernel, Trial) {
        let b = Builder::new(false);
        let row = (b.special(Special::Block) * threads + b.special(Special::Thread)) * lanes;
        let mut sheet = Sheet { b: &b, base: b.param(Ty::U64), row, threads, lanes, columns: Vec::new() };
        fill(&mut sheet);
        let trial = Trial { blocks: ROWS as u32 / threads / u32::from(lanes), columns: sheet.columns };
        (b.finish(&format!("check_{name}_x{lanes}").to_lowercase(), threads), trial)
    }

    fn image(&self, contents: impl Fn(&Column) -> Option<&[u64]>) -> Vec<u8> {
        let mut image = vec![UNWRITTEN; self.columns.len() * COLUMN_BYTES];
        for (column, bytes) in self.columns.iter().zip(image.chunks_mut(COLUMN_BYTES)) {
            let width = column.format.bytes() as usize;
            for (bits, element) in contents(column).unwrap_or_default().iter().zip(bytes.chunks_mut(width)) {
                element.copy_from_slice(&bits.to_le_bytes()[..width]);
            }
        }
        image
    }

    /// The first wrong element of each column.
    fn differences(&self, found: &[u8]) -> impl Iterator<Item = String> {
        let expected = self.image(|column| Some(&column.after));
        self.columns.iter().zip(found.chunks(COLUMN_BYTES)).enumerate().filter_map(move |(i, (column, found))| {
            let (expected, width) = (&expected[i * COLUMN_BYTES..][..COLUMN_BYTES], column.format.bytes() as usize);
            if found == expected {
                return None;
            }
            let bits = |element: &[u8]| element.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
            let ty = column.format.ty();
            let is_nan = |bits| ty.is_float() && Const { ty, bits }.as_float().is_nan();
            let mut pairs = found.chunks(width).map(bits).zip(expected.chunks(width).map(bits)).enumerate();
            let (row, (found, expected)) = pairs.find(|&(_, (a, b))| a != b && !(is_nan(a) && is_nan(b)))?;
            let inputs = self.columns.iter().filter_map(|column| column.before.as_ref()?.get(row)).take(3);
            let inputs: Vec<_> = inputs.collect();
            Some(format!("{} gave {found:#x}, not {expected:#x}, in row {row} (inputs {inputs:x?})", column.name))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_or_a_stray_byte_is_reported() {
        let (_, trial) = Trial::new("rows", 1, 1, |sheet| sheet.output("Row", sheet.row, rows(|row| row as u64)));
        let right = trial.image(|column| Some(&column.after));
        assert_eq!(trial.differences(&right).count(), 0);
        for (byte, report) in [(20, "Row gave 0x4, not 0x5, in row 5"), (4 * ROWS, "Row gave 0xa5a5a5a4")] {
            let mut wrong = right.clone();
            wrong[byte] ^= 1;
            assert!(trial.differences(&wrong).next().is_some_and(|line| line.starts_with(report)));
        }
    }
}
