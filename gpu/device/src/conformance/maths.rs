//! Checks that the maths functions, compiled for wide values, give the bits that they give on the host.
//!
//! Invariant: neighbouring lanes hold unrelated arguments, so hot and cold paths meet within one value.

use frit_kernel::maths::catalogue::{SUBJECTS, Samples, Subject};
use frit_kernel::{Const, Format, Kernel, Ty, Val};

use super::{ROWS, Sheet, Trial, rows};

const LANES: u8 = 4;
/// Few enough that the driver compiles the kernels quickly, side by side.
const SUBJECTS_PER_KERNEL: usize = 6;

pub(super) fn trials(threads: u32) -> impl Iterator<Item = (Kernel, Trial)> {
    [Ty::F32, Ty::F64].into_iter().flat_map(move |ty| {
        SUBJECTS.chunks(SUBJECTS_PER_KERNEL).enumerate().map(move |(part, subjects)| {
            Trial::new(&format!("maths{part}_{ty:?}"), threads, LANES, |sheet| fill(sheet, ty, subjects))
        })
    })
}

fn fill(sheet: &mut Sheet<'_>, ty: Ty, subjects: &[Subject]) {
    let mut samples = Samples::default();
    let lists: Vec<[Const; 4]> = (0..ROWS).map(|_| std::array::from_fn(|_| samples.draw(ty))).collect();
    let args: [Val<'_>; 4] = std::array::from_fn(|place| {
        sheet.input(Format::Full(ty), rows(|row| lists[row][place].bits)).load_run(sheet.row, LANES)
    });
    for subject in subjects {
        let function = subject.function(ty);
        let expected: Vec<_> = lists.iter().map(|list| function.eval(list)).collect();
        for (place, result) in (subject.define)(&args).into_iter().enumerate() {
            sheet.output(subject.name, result, rows(|row| expected[row][place].bits));
        }
    }
}
