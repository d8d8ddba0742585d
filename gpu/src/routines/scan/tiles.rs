//! The GPU's scan, in one pass: each block scans a tile, and gets what comes before it from earlier blocks' records.
//!
//! Records form a tree. One at level `l` totals `32^l` tiles, and the last of those writes it. A tile reads at most 31 on
//! each level, so no chain of waits is longer than the tree is deep. Blocks take tiles by ticket, so the earlier ones
//! have always started.
//!
//! Invariant: which records a tile merges depends on its number alone, never on timing.

use super::segments::Scan;
use crate::array::DType;
use crate::element::{Elements, Num, Scaled, Slot};
use crate::kernel::{Format, Like, Pointer, Sharing, Shuffle, Ty, Unary, Val, Variable};
use crate::routines::block::{Block, WARP};
use crate::routines::fold::Fold;

/// How many consecutive elements a thread takes. A tile waits in shared memory, and the more of them fit on the card at
/// once, the more of that wait is hidden.
pub fn items_for(dtype: DType) -> u32 {
    128 / dtype.size().max(4) as u32
}

/// The room for the records of this many tiles, which must start as zeros. Level `l` starts at `tiles >> l`.
pub fn record_bytes(tiles: usize, fold: Fold) -> usize {
    8 * words_for(fold) as usize * 2 * tiles
}

/// Each word of a record has 32 bits of the total, and above them a state, so that it needs no fence.
fn words_for(fold: Fold) -> u32 {
    fold.dtype.parts() as u32 * fold.dtype.register().bits().div_ceil(32) + 2 * u32::from(fold.needs_scaling())
}

const UNWRITTEN: u32 = 0;
const WITHOUT_HEAD: u32 = 1;
const WITH_HEAD: u32 = 2;

/// Some consecutive elements: the total of their last segment so far, and whether it starts among them.
#[derive(Clone, Copy)]
struct Span<'b> {
    total: Num<'b>,
    /// If the fold needs scaling, `total` is the fraction of a [`Scaled`] number with this exponent.
    exponent: Option<Val<'b>>,
    has_head: Val<'b>,
}

impl<'b> Span<'b> {
    fn shuffle(self, mode: Shuffle, source: impl Like<'b>) -> Span<'b> {
        let moved = |register: Val<'b>| register.shuffle(mode, source);
        Span { total: self.total.map(moved), exponent: self.exponent.map(moved), has_head: moved(self.has_head) }
    }

    fn or_else(self, condition: Val<'b>, other: Span<'b>) -> Span<'b> {
        let total = Num::select(condition, self.total, other.total);
        let exponent = self.exponent.zip(other.exponent).map(|(own, other)| condition.select(own, other));
        Span { total, exponent, has_head: condition.select(self.has_head, other.has_head) }
    }

    fn scaled(self) -> Option<Scaled<'b>> {
        self.exponent.map(|exponent| Scaled { fraction: self.total, exponent })
    }

    fn value(self) -> Num<'b> {
        self.scaled().map_or(self.total, Scaled::value)
    }
}

pub fn build<'b>(scan: &Scan<'_, 'b>) {
    let (feed, block, b) = (scan.feed, scan.feed.block, scan.feed.block.b);
    let records = b.pointer_param(Format::Full(Ty::U64), Sharing::Volatile);
    let (tiles, output) = (b.param(Ty::U32), Elements::param(b, scan.dtype, Sharing::Plain));
    let (tile, staged) = (Tile { block, fold: scan.fold, records, tiles }, Staged::load(scan));
    b.barrier();
    let before = tile.before(staged.scan_own(&tile, tile.nothing(), |_, _| ()));
    staged.scan_own(&tile, before, |place, span| staged.values.store(place, span.value()));
    b.barrier();
    staged.sweep(1, |within| {
        let (index, total) = (staged.index(within), staged.values.load(staged.place(within)));
        b.when(index.lt(feed.size), || output.store(index, total.cast(scan.dtype)));
    });
}

/// A tile in shared memory, where neighbouring threads move neighbouring elements, and each then scans a run of its own.
struct Staged<'s, 'b> {
    scan: &'s Scan<'s, 'b>,
    items: u32,
    values: Elements<'b>,
    /// Whether each element starts a segment, if keys decide that.
    heads: Option<Elements<'b>>,
}

impl<'s, 'b> Staged<'s, 'b> {
    /// Past the end of the array, the last element repeats.
    fn load(scan: &'s Scan<'s, 'b>) -> Staged<'s, 'b> {
        let (feed, block, items) = (scan.feed, scan.feed.block, items_for(scan.fold.dtype));
        let room = |dtype: DType| block.shared(dtype, block.threads * (items + 1));
        let staged =
            Staged { scan, items, values: room(scan.fold.dtype), heads: scan.is_keyed().then(|| room(DType::Bool)) };
        let take = |lanes: u8| {
            staged.sweep(lanes, |within| {
                let index = staged.index(within).min(feed.size - lanes);
                let (inputs, mut previous) = (feed.at(index, lanes), staged.heads.map(|_| scan.key_before(index)));
                for lane in 0..lanes {
                    let place = staged.place(within) + lane;
                    staged.values.store(place, scan.value(&inputs).lane(lane));
                    if let (Some(heads), Some(previous)) = (staged.heads, &mut previous) {
                        let key = inputs[1].re.lane(lane);
                        heads.store(place, Num::real(DType::Bool, std::mem::replace(previous, key).ne(key)));
                    }
                }
            })
        };
        let is_whole = (feed.end - feed.start).eq(block.threads * items);
        if feed.lanes == 1 {
            take(1)
        } else {
            block.b.if_else(is_whole, || take(feed.lanes), || take(1))
        }
        staged
    }

    /// Shares the tile among the threads, `lanes` elements at a time. The count is constant, so the driver unrolls it.
    fn sweep(&self, lanes: u8, visit: impl FnOnce(Val<'b>)) {
        let Block { b, thread, threads, .. } = self.scan.feed.block;
        b.range(thread.lit(0), self.items / u32::from(lanes), 1, |round| visit((round * threads + thread) * lanes));
    }

    fn index(&self, within: Val<'b>) -> Val<'b> {
        self.scan.feed.start + within.to(self.scan.feed.start.ty())
    }

    /// A gap after each run puts the threads' runs in different banks.
    fn place(&self, within: Val<'b>) -> Val<'b> {
        within + within / self.items
    }

    /// Goes through this thread's run from `before`, with each element's place and running total.
    fn scan_own(&self, tile: &Tile<'b>, before: Span<'b>, visit: impl FnOnce(Val<'b>, Span<'b>)) -> Span<'b> {
        let (Block { b, thread, .. }, length) = (tile.block, self.scan.row_length);
        let (total, has_head) = (Slot::new(before.total), b.variable(before.has_head));
        let column = self.heads.is_none().then(|| b.variable(self.index(thread * self.items) % length));
        let exponent = before.exponent.map(|exponent| b.variable(exponent));
        let so_far = || Span { total: total.get(), exponent: exponent.map(Variable::get), has_head: has_head.get() };
        b.range(thread.lit(0), self.items, 1, |item| {
            let place = thread * (self.items + 1) + item;
            let starts_row = column.map_or(b.bool(false), |column| {
                let this = column.get();
                column.set((this + 1).ne(length).select(this + 1, 0));
                this.eq(0)
            });
            let is_head = self.heads.map_or(starts_row, |heads| heads.load(place).re);
            let longer = tile.join(so_far(), tile.single(self.values.load(place), is_head));
            total.set(longer.total);
            has_head.set(longer.has_head);
            exponent.iter().zip(longer.exponent).for_each(|(variable, exponent)| variable.set(exponent));
            visit(place, longer);
        });
        so_far()
    }
}

struct Tile<'b> {
    block: Block<'b>,
    fold: Fold,
    records: Pointer<'b>,
    tiles: Val<'b>,
}

impl<'b> Tile<'b> {
    fn nothing(&self) -> Span<'b> {
        self.single(self.fold.start(self.block.b), self.block.b.bool(false))
    }

    fn single(&self, value: Num<'b>, has_head: Val<'b>) -> Span<'b> {
        match self.fold.needs_scaling().then(|| Scaled::new(value)) {
            Some(Scaled { fraction, exponent }) => Span { total: fraction, exponent: Some(exponent), has_head },
            None => Span { total: value, exponent: None, has_head },
        }
    }

    /// `later`, with the total of `earlier` merged into its own.
    fn merge(&self, earlier: Span<'b>, later: Span<'b>) -> Span<'b> {
        match earlier.scaled().zip(later.scaled()).map(|(earlier, later)| earlier.times(later)) {
            Some(Scaled { fraction, exponent }) => Span { total: fraction, exponent: Some(exponent), ..later },
            None => Span { total: self.fold.merge(earlier.total, later.total), ..later },
        }
    }

    fn join(&self, earlier: Span<'b>, later: Span<'b>) -> Span<'b> {
        Span {
            has_head: earlier.has_head | later.has_head,
            ..later.or_else(later.has_head, self.merge(earlier, later))
        }
    }

    /// All that comes before this thread's span, in any tile.
    fn before(&self, own: Span<'b>) -> Span<'b> {
        let (Block { b, warp, lane, number, .. }, warps) = (self.block, self.block.warps());
        // In order: what each level has before this tile, from the highest, and then each warp's own span.
        let (totals, heads) =
            (self.block.shared(self.fold.dtype, 2 * warps), self.block.shared(DType::Bool, 2 * warps));
        let exponents = self.fold.needs_scaling().then(|| b.shared(Format::Full(Ty::I64), 2 * warps));
        let part = |at: Val<'b>| {
            let exponent = exponents.map(|exponents| exponents.load(at));
            Span { total: totals.load(at), exponent, has_head: heads.load(at).re }
        };
        let set_part = |at: Val<'b>, span: Span<'b>| {
            totals.store(at, span.total);
            exponents.iter().zip(span.exponent).for_each(|(exponents, exponent)| exponents.store(at, exponent));
            heads.store(at, Num::real(DType::Bool, span.has_head));
        };
        let is_last = lane.eq(WARP - 1);
        let in_warp = self.scan_warp(own, WARP);
        b.when(is_last, || set_part(warp + warps, in_warp));
        b.barrier();
        // Warp `l` reads level `l`, so that the waits overlap. Later tiles need the two lowest records at once.
        let tile = self.scan_warp(part(lane % warps + warps), warps).shuffle(Shuffle::Index, warps - 1);
        b.when(is_last & warp.eq(0), || self.publish(number.lit(0), tile));
        let siblings = self.scan_warp(self.read_siblings(warp), WARP);
        b.when(is_last, || {
            b.when(warp.eq(0), || self.publish(number.lit(1), self.join(siblings, tile)));
            set_part(warp.lit(warps - 1) - warp, siblings);
        });
        b.barrier();
        let own_part = part(lane % (2 * warps));
        b.when(warp.ge(2) & self.ends_record(warp), || {
            let record = self.scan_warp(own_part.or_else((lane + warp).ge(warps), self.nothing()), 2 * warps);
            b.when(lane.eq(2 * warps - 1), || self.publish(warp, record));
        });
        let earlier_warps = self.scan_warp(own_part, 2 * warps).shuffle(Shuffle::Index, warp + (warps - 1));
        self.join(earlier_warps, in_warp.shuffle(Shuffle::Up, 1).or_else(lane.ne(0), self.nothing()))
    }

    /// Each of the first `count` threads of a warp gets the span from the first one's through its own.
    fn scan_warp(&self, own: Span<'b>, count: u32) -> Span<'b> {
        let heads = own.has_head.ballot() << (self.block.lane ^ (WARP - 1));
        let reach = heads.unary(Unary::LeadingZeros).min(self.block.lane);
        let span = (0..count.ilog2()).map(|step| 1_u32 << step).fold(own, |span, distance| {
            let moved = |register: Val<'b>| register.shuffle(Shuffle::Up, distance);
            let earlier = Span { total: span.total.map(moved), exponent: span.exponent.map(moved), ..span };
            self.merge(earlier, span).or_else(reach.ge(distance), span)
        });
        Span { has_head: heads.ne(0), ..span }
    }

    /// Which of a level's records a tile belongs to.
    fn index_on(level: Val<'b>, tile: Val<'b>) -> Val<'b> {
        tile >> (level * WARP.ilog2()).min(31)
    }

    /// Whether this tile is the last of its record on a level, and another follows.
    fn ends_record(&self, level: Val<'b>) -> Val<'b> {
        let (this, next) = (self.block.number, self.block.number + 1);
        Tile::index_on(level, this).ne(Tile::index_on(level, next)) & next.lt(self.tiles)
    }

    fn publish(&self, level: Val<'b>, span: Span<'b>) {
        let record = (self.tiles >> level) + Tile::index_on(level, self.block.number);
        self.block.b.when(self.ends_record(level), || self.write(record, span));
    }

    /// The records of a level that come before this tile's and share its parent, one to each thread of a warp.
    fn read_siblings(&self, level: Val<'b>) -> Span<'b> {
        let (index, lane) = (Tile::index_on(level, self.block.number), self.block.lane);
        self.read((self.tiles >> level) + (index - index % WARP) + lane, lane.lt(index % WARP))
    }

    fn write(&self, record: Val<'b>, span: Span<'b>) {
        let state = span.has_head.select(record.lit(WITH_HEAD), WITHOUT_HEAD).to(Ty::U64) << 32;
        let halves = span.total.parts().chain(span.exponent).flat_map(|part| match part.ty() {
            Ty::Bool => vec![part.to(Ty::U32)],
            ty if ty.bits() == 32 => vec![part.bitcast(Ty::U32)],
            _ => vec![part.bitcast(Ty::U64).to(Ty::U32), (part.bitcast(Ty::U64) >> 32).to(Ty::U32)],
        });
        let words = self.words_of(record);
        halves.enumerate().for_each(|(word, half)| words.store(word, state | half.to(Ty::U64)));
    }

    /// Waits for the record in each thread of the warp that wants it. The others get nothing.
    fn read(&self, record: Val<'b>, is_wanted: Val<'b>) -> Span<'b> {
        let (b, dtype, place) = (self.block.b, self.fold.dtype, self.words_of(record));
        let words: Vec<_> = (0..words_for(self.fold)).map(|_| b.variable(b.int(Ty::U64, 0))).collect();
        let state = |word: Val<'b>| (word >> 32).to(Ty::U32);
        let is_missing =
            || is_wanted & words.iter().fold(b.bool(false), |any, word| any | state(word.get()).eq(UNWRITTEN));
        b.repeat(|done| {
            b.leave_if(is_missing().ballot().eq(0), done);
            b.when(is_missing(), || words.iter().enumerate().for_each(|(at, word)| word.set(place.load(at))));
        });
        let long = |first: usize, ty| ((words[first].get() & u32::MAX) | (words[first + 1].get() << 32)).bitcast(ty);
        let exponent = self.fold.needs_scaling().then(|| long(words.len() - 2, Ty::I64));
        let total = Num::from_parts(dtype, |part| match dtype.register() {
            Ty::Bool => words[part].get().to(Ty::U32).ne(0),
            ty if ty.bits() == 32 => words[part].get().to(Ty::U32).bitcast(ty),
            ty => long(2 * part, ty),
        });
        Span { total, exponent, has_head: state(words[0].get()).eq(WITH_HEAD) }.or_else(is_wanted, self.nothing())
    }

    fn words_of(&self, record: Val<'b>) -> Pointer<'b> {
        self.records.offset(record.to(Ty::U64) * words_for(self.fold))
    }
}
