//! The instructions that move data between lanes, threads and memory, and control flow.

use std::sync::Arc;

use frit_kernel::{Atomic, Binary, Const, Format, Pointer, Sharing, Shuffle, Special, Ty, Val, fold};

use super::{NUMBERS, ROWS, Sheet, rows};

/// Arbitrary bits that are not a NaN in either float type.
fn noise(row: usize) -> u64 {
    (row as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15) & !(1 << 62 | 1 << 30)
}

/// What a load of these bits gives.
fn loaded(format: Format, bits: u64) -> u64 {
    match format {
        Format::I8 => bits as i8 as u64,
        Format::I16 => bits as i16 as u64,
        _ => bits & (u64::MAX >> (64 - 8 * format.bytes())),
    }
}

pub(super) fn wide_code(sheet: &mut Sheet<'_>) {
    let (b, row, lanes) = (sheet.b, sheet.row, sheet.lanes);
    let offsets: Vec<Val<'_>> = (0..lanes).map(|lane| b.int(Ty::U32, lane)).collect();
    let own = row + b.pack(&offsets);
    let (width, mirror) = (usize::from(lanes), |row: usize| ROWS - 1 - row);
    sheet.output("Pack of constants", own, rows(|row| row as u64));
    sheet.output("BlockCount", b.special(Special::BlockCount) * sheet.threads * lanes, rows(|_| ROWS as u64));

    let formats = [Format::I8, Format::U8, Format::I16, Format::U16].into_iter().chain(NUMBERS.map(Format::Full));
    for (format, index_ty) in formats.zip(NUMBERS[..4].iter().cycle()) {
        let source = sheet.input(format, rows(noise));
        let (run, mirrored) = (source.load_run(row, lanes), (own ^ (ROWS - 1)).to(*index_ty));
        sheet.output(&format!("Load of {format:?}"), run, rows(|row| loaded(format, noise(row))));
        sheet.output(
            &format!("a gather of {format:?}"),
            source.load(mirrored),
            rows(|row| loaded(format, noise(mirror(row)))),
        );
        let wider = sheet.input(Format::Full(format.ty()), rows(noise)).load_run(row, lanes);
        sheet.column(&format!("Store of {format:?}"), format, None, rows(noise)).store(row, wider);
        sheet
            .column(&format!("a scatter of {format:?}"), format, None, rows(|row| noise(mirror(row))))
            .store(mirrored, wider);

        if matches!(format, Format::Full(Ty::F32 | Ty::I64)) {
            let reversed: Vec<Val<'_>> = (0..lanes).rev().map(|lane| run.lane(lane)).collect();
            sheet.output("Lane and Pack", b.pack(&reversed), rows(|row| loaded(format, noise(row ^ (width - 1)))));
            let last_lanes = (0..ROWS / width).map(|thread| noise(thread * width + width - 1)).collect();
            sheet.column("the order of a scatter", format, None, last_lanes).store(own / lanes, run);
            let before = source.offset(b.int(Ty::U32, ROWS as u32)).load(own.to(Ty::I32) - ROWS);
            sheet.output("a negative index", before, rows(|row| loaded(format, noise(row))));
            let local = b.local(format, lanes.into());
            local.store(0, run);
            sheet.output(
                "local memory",
                local.load(!own & (lanes - 1)),
                rows(|row| loaded(format, noise(row ^ (width - 1)))),
            );
        }
    }

    // Each lane counts the halvings of its row number, until no lane has any left.
    let (rest, count) = (b.variable(own.to(Ty::F64)), b.variable(b.int(Ty::I32, 0).widen(lanes)));
    let is_live = b.variable(own.gt(0));
    b.block(|outer| {
        b.repeat(|_| {
            b.leave_if(!is_live.get().any(), outer);
            count.set(count.get() + is_live.get().to(Ty::I32));
            rest.set(rest.get() * 0.5);
            is_live.set(rest.get().ge(1.0));
        });
        count.set(-1);
    });
    b.comment("*/ any text\n\"may\" stand here");
    b.if_else((row & 32).eq(0), || count.set(count.get() + 100), || count.set(count.get() * 2));
    let halvings = |row: usize| u64::from(usize::BITS - row.leading_zeros());
    sheet.output(
        "control flow",
        count.get(),
        rows(|row| if row & 32 == 0 { halvings(row) + 100 } else { halvings(row) * 2 }),
    );

    let is_rare = (own % 37).eq(0);
    sheet.output(
        "Any",
        is_rare.any(),
        rows(|row| (0..width).any(|lane| (row / width * width + lane).is_multiple_of(37)).into()),
    );
    let reversed: Vec<Val<'_>> = (0..lanes).rev().map(|lane| is_rare.lane(lane)).collect();
    sheet.output(
        "Lane and Pack of booleans",
        !b.pack(&reversed),
        rows(|row| (!(row ^ (width - 1)).is_multiple_of(37)).into()),
    );
}

/// One lane wide: atomics, volatile accesses, shared memory and a GPU's warps.
pub(super) fn cooperation(sheet: &mut Sheet<'_>) {
    let (b, row, threads) = (sheet.b, sheet.row, sheet.threads as usize);
    let thread = b.special(Special::Thread);
    for ty in NUMBERS {
        let format = Format::Full(ty);
        let constant = |row| Const { ty, bits: loaded(format, noise(row)) };
        let source = Pointer { sharing: Sharing::Volatile, ..sheet.input(format, rows(noise)) };
        let value = source.load(row);
        b.fence();
        Pointer { sharing: Sharing::Volatile, ..sheet.column("a volatile copy", format, None, rows(noise)) }
            .store(row, value);

        let shared = b.shared(format, sheet.threads);
        shared.store(thread, value);
        b.barrier();
        sheet.output("shared memory", shared.load(thread ^ (threads - 1)), rows(|row| noise(row ^ (threads - 1))));
        b.barrier();
        shared.store(thread, 2);
        shared.atomic(Atomic::Add, thread, 3);
        sheet.output("Atomic in shared memory", shared.load(thread), rows(|_| Const::int(ty, 5).bits));

        let total = |value: i128| Arc::from([Const::int(ty, value).bits]);
        sheet.column("a contended Atomic", format, Some(total(0)), total(ROWS as i128)).atomic(Atomic::Add, 0, 1);
        if ty.is_integer() {
            let other = sheet.input(format, rows(|row| noise(row + 1))).load(row);
            let mut check = |op: Atomic, after: &dyn Fn(usize) -> Const| {
                let name = format!("Atomic {op:?} of {ty:?}");
                let old =
                    sheet.column(&name, format, Some(rows(noise)), rows(|row| after(row).bits)).atomic(op, row, other);
                sheet.output(&format!("the result of {name}"), old, rows(noise));
            };
            let twins = [Binary::Add, Binary::Min, Binary::Max, Binary::And, Binary::Or, Binary::Xor];
            for (op, twin) in
                [Atomic::Add, Atomic::Min, Atomic::Max, Atomic::And, Atomic::Or, Atomic::Xor].into_iter().zip(twins)
            {
                check(op, &|row| fold::binary(twin, constant(row), constant(row + 1)));
            }
            check(Atomic::Exchange, &|row| constant(row + 1));
            check(Atomic::ExchangeIf((value + (row & 1).to(ty)).id()), &|row| constant(row + 1 - row % 2));
        }
        if threads > 1 {
            b.warp_barrier();
            let from = |source: fn(usize) -> usize| rows(|row| noise(row / 32 * 32 + source(row % 32)));
            sheet.output("Shuffle Up", value.shuffle(Shuffle::Up, 3), from(|lane| lane.checked_sub(3).unwrap_or(lane)));
            sheet.output(
                "Shuffle Down",
                value.shuffle(Shuffle::Down, 5),
                from(|lane| if lane < 27 { lane + 5 } else { lane }),
            );
            sheet.output("Shuffle Xor", value.shuffle(Shuffle::Xor, 9), from(|lane| lane ^ 9));
            sheet.output("Shuffle Index", value.shuffle(Shuffle::Index, thread / 2), from(|lane| lane / 2));
        }
    }
    if threads > 1 {
        let votes =
            |row: usize| (0..32).filter(|lane| (row / 32 * 32 + lane).is_multiple_of(3)).map(|lane| 1 << lane).sum();
        sheet.output("Ballot", (row % 3).eq(0).ballot(), rows(votes));
    }
}
