//! A scan by threads that each take a chunk in order, as on the CPU.
//!
//! One pass totals what each chunk passes on, and a second scans each chunk from the totals before it.

use super::segments::Scan;
use crate::element::{Elements, Num, Slot};
use crate::kernel::{Format, Pointer, Sharing, Ty};

pub struct Chunk<'f, 'b> {
    scan: Scan<'f, 'b>,
    /// For each chunk, the total of its last segment so far, and that segment's key.
    totals: Elements<'b>,
    keys: Pointer<'b>,
}

impl<'f, 'b> Chunk<'f, 'b> {
    pub fn declare(scan: Scan<'f, 'b>) -> Chunk<'f, 'b> {
        let b = scan.feed.block.b;
        let totals = Elements::param(b, scan.fold.dtype, Sharing::Plain);
        Chunk { scan, totals, keys: b.pointer_param(Format::Full(Ty::I64), Sharing::Plain) }
    }

    pub fn total(&self) {
        let (scan, Scan { feed, fold, .. }) = (&self.scan, self.scan);
        let (block, key, identity) = (feed.block, scan.key_at(feed.end - 1), fold.start(feed.block.b));
        let first = if scan.is_keyed() { feed.start } else { (key * scan.row_length).max(feed.start) };
        let (wide, single) = (Slot::wide(identity, feed.lanes), Slot::new(identity));
        let offsets = block.b.pack(&(0..feed.lanes).map(|lane| first.lit(lane)).collect::<Vec<_>>());
        feed.sweep(first - first % feed.lanes, |index, inputs| {
            let (total, index) = if inputs[0].re.lanes() > 1 { (&wide, index + offsets) } else { (&single, index) };
            let belongs = if scan.is_keyed() { inputs[1].re.eq(key) } else { index.ge(first) };
            total.set(fold.merge(total.get(), Num::select(belongs, scan.value(inputs), identity)));
        });
        let total = (0..feed.lanes).fold(single.get(), |total, lane| fold.merge(total, wide.get().lane(lane)));
        self.totals.store(block.number, total);
        self.keys.store(block.number, key.to(Ty::I64));
    }

    pub fn scan(&self) {
        let (scan, Scan { feed, fold, dtype, row_length }) = (&self.scan, self.scan);
        let (b, running) = (feed.block.b, self.carry());
        let output = Elements::param(b, dtype, Sharing::Plain);
        // The last key seen, or else where the next row starts.
        let mark = b.variable(match scan.is_keyed() {
            true => scan.key_before(feed.start),
            false => (feed.start + row_length - 1) / row_length * row_length,
        });
        feed.each(|index, inputs| {
            let (value, key) = (scan.value(inputs), inputs.get(1).map(|key| key.re));
            let start = || {
                running.set(value);
                mark.set(key.unwrap_or_else(|| index + row_length));
            };
            let is_head = key.map_or_else(|| index.eq(mark.get()), |key| key.ne(mark.get()));
            b.if_else(!is_head, || running.set(fold.merge(running.get(), value)), start);
            output.store(index, running.get().cast(dtype));
        });
    }

    /// What the earlier chunks pass on to this one.
    fn carry(&self) -> Slot<'b> {
        let Scan { feed, fold, .. } = self.scan;
        let (carry, key) = (Slot::new(fold.start(feed.block.b)), self.scan.key_at(feed.start).to(Ty::I64));
        feed.block.spread(feed.block.number, |chunk| {
            let merged = fold.merge(carry.get(), self.totals.load(chunk));
            carry.set(Num::select(self.keys.load(chunk).eq(key), merged, carry.get()));
        });
        carry
    }
}
