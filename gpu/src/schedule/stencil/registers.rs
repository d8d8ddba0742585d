//! A sweep on a GPU. Each thread has one column of the tile, and computes a few rows of it in a turn, one in each lane.
//! It holds the rows before those in registers, for every stage of every step, and trades with its neighbours through
//! shared memory.
//!
//! Threads compute every term at every point, and choose afterwards. What they get outside a zone, in the margins or in
//! the first turns is never stored, and each load is kept within its buffer.

use super::lower::{Context, Known, Site, in_memory, is_between};
use super::sweep::Param;
use super::tile::{Tile, register_bytes};
use super::{ALONG, DOWN, Kind, MIDDLE, Stage, Stencil, Tap};
use crate::array::{DType, Scalar};
use crate::element::{Elements, Num, Slot};
use crate::kernel::{Format, Pointer, Sharing, Special, Ty, Val};

/// A zone's last so many rows are bits of a word.
pub const REMEMBERED_ROWS: i64 = 31;

/// Rows are traded in two places by turns, which takes one barrier each. Thin zones, which few blocks meet, have a third.
const THIN: usize = 2;

/// A row that is traded: its stage, its lag, and how far down it is from the first lane's.
type Row = (usize, usize, i64);

struct Block<'a, 'b> {
    context: &'a Context<'b>,
    /// The thread's line and column, in the tile and on the grid.
    local: [Val<'b>; 2],
    point: [Val<'b>; 2],
    /// For each zone, whether that column passes through it, and whether any of the tile's does.
    zones: Vec<(Val<'b>, Val<'b>)>,
    /// For each step and stage, the rows of earlier turns that it holds, oldest first.
    held: Vec<Vec<Vec<Slot<'b>>>>,
    places: [Pointer<'b>; 3],
}

struct Turn<'a, 'b> {
    block: &'a Block<'a, 'b>,
    /// The last lane's row, for a stage that trails no other.
    newest: Val<'b>,
    /// For each zone, bit `k` says whether it has row `newest - k`.
    zone_rows: Vec<Val<'b>>,
    /// For each step and stage so far, the rows that it held and then those of this turn.
    rows: Vec<Vec<Vec<Num<'b>>>>,
    trades: std::cell::Cell<usize>,
}

struct Points<'a, 'b> {
    turn: &'a Turn<'a, 'b>,
    step: usize,
    stage: usize,
}

pub fn build(context: &Context<'_>) {
    let (b, form, block) = (context.b, context.form, Block::new(context));
    let (stencil, history, lanes) = (&form.stencil, form.stencil.history(), form.tile.lanes);
    let slot = |(stage, _): (usize, usize)| Slot::unset(b, stencil.stages[stage].dtype, lanes);
    let results: Vec<Slot<'_>> = stencil.state().map(slot).collect();
    // Rows are loaded a turn before they are used, so that the turn's arithmetic hides the wait.
    let loaded: Vec<Slot<'_>> = stencil.state().map(slot).collect();
    let load_for = |first| {
        for (array, (stage, lag)) in stencil.state().enumerate() {
            loaded[array].set(block.load(array, stage, block.rows(block.newest(first), history - lag, stage)));
        }
    };
    load_for(context.start(DOWN));
    b.range(context.start(DOWN), context.end(DOWN), lanes, |first| {
        let mut turn = Turn::new(&block, first);
        stencil.state().zip(&loaded).for_each(|((stage, lag), loaded)| turn.add(history - lag, stage, loaded.get()));
        load_for(first + lanes);
        block.prefetch(first + 2 * lanes);
        b.block(|done| {
            for depth in 1..=form.deepest {
                turn.compute(history + depth - 1);
                let is_last = if depth < form.deepest { context.param(Param::Depth).eq(depth) } else { b.bool(true) };
                b.when(is_last, || {
                    for ((stage, lag), result) in stencil.state().zip(&results) {
                        result.set(turn.packet(history + depth - lag, stage, 0));
                    }
                    b.leave(done);
                });
            }
        });
        for ((array, (stage, lag)), result) in stencil.state().enumerate().zip(&results) {
            let time = context.param(Param::Depth) * form.timing.period + form.timing.time(history - lag, stage);
            block.store(array, stage, first - time, result.get());
        }
        // The next turn may trade in the same place as this one last did.
        b.barrier();
    });
}

/// The bytes of each place for trading.
pub fn trading_bytes(stencil: &Stencil, tile: &Tile) -> [u32; 3] {
    let bytes = |root: usize| {
        let stages = traded(stencil, root, tile.lanes).into_iter().map(|(stage, ..)| stencil.stages[stage]);
        stages.map(|stage| register_bytes(stage.dtype) as u32).sum::<u32>() * tile.threads()
    };
    let thin = stencil.terms.iter().filter_map(|term| match term.kind {
        Kind::Within(zone, inside, _) if stencil.zones[zone].is_thin => Some(bytes(inside)),
        _ => None,
    });
    let wide = stencil.stages.iter().map(|stage| bytes(stage.term)).max().unwrap_or(0);
    [wide, wide, thin.max().unwrap_or(0)]
}

fn is_sideways(tap: &Tap) -> bool {
    tap.offset[MIDDLE..] != [0, 0]
}

fn rows_of(tap: Tap, lanes: u8) -> impl Iterator<Item = Row> {
    (0..lanes).map(move |lane| (tap.stage, tap.lag, tap.offset[DOWN] + i64::from(lane)))
}

fn traded(stencil: &Stencil, root: usize, lanes: u8) -> Vec<Row> {
    let mut rows: Vec<Row> =
        stencil.taps(root, false).filter(is_sideways).flat_map(|tap| rows_of(tap, lanes)).collect();
    rows.sort_unstable();
    rows.dedup();
    rows
}

impl<'a, 'b> Block<'a, 'b> {
    fn new(context: &'a Context<'b>) -> Block<'a, 'b> {
        let (b, form) = (context.b, context.form);
        let (Tile { lines, width, .. }, thread) = (form.tile, b.special(Special::Thread));
        let local =
            if lines > 1 { [thread / width, thread % width] } else { [thread.lit(0), thread] }.map(|at| at.to(Ty::I32));
        let on_grid = |axis: usize, coordinate: Val<'b>| {
            let extent = context.param(Param::Extent(axis));
            (coordinate + extent) % extent
        };
        let point = [MIDDLE, ALONG].map(|axis| on_grid(axis, context.start(axis) + local[axis - 1]));
        let zone = |zone: usize| {
            let meets = |axis: usize, side: usize| {
                let ((low, high), extent) = (context.side(zone, axis), context.param(Param::Extent(axis)));
                let distance = on_grid(axis, low - context.start(axis));
                distance.lt(side) | (distance + high - low).gt(extent)
            };
            let holds = context.holds(zone, MIDDLE, point[0]) & context.holds(zone, ALONG, point[1]);
            (holds, meets(MIDDLE, lines) & meets(ALONG, width))
        };
        let rows = |(stage, &held): (&Stage, &usize)| {
            let slots: Vec<Slot<'b>> = (1..held).map(|_| Slot::unset(b, stage.dtype, 1)).collect();
            slots.iter().for_each(|slot| slot.set(Num::constant(b, Scalar::from(true).cast(stage.dtype))));
            slots
        };
        let step = |_| form.stencil.stages.iter().zip(&form.timing.held).map(rows).collect();
        Block {
            context,
            local,
            point,
            zones: (0..form.stencil.zones.len()).map(zone).collect(),
            held: (0..form.stencil.history() + form.deepest).map(step).collect(),
            places: trading_bytes(&form.stencil, &form.tile).map(|bytes| b.shared(Format::U8, bytes)),
        }
    }

    fn newest(&self, first: Val<'b>) -> Val<'b> {
        self.context.wrap(DOWN, first + (self.context.form.tile.lanes - 1))
    }

    /// For each lane of a stage, how far its row is behind the newest.
    fn lags(&self, step: usize, stage: usize) -> impl Iterator<Item = i64> + Clone + use<> {
        let time = self.context.form.timing.time(step, stage);
        (0..self.context.form.tile.lanes).rev().map(move |before| time + i64::from(before))
    }

    fn rows(&self, newest: Val<'b>, step: usize, stage: usize) -> Val<'b> {
        let rows = self.lags(step, stage).map(|lag| self.context.row(newest, self.context.int(lag)));
        self.context.b.pack(&rows.collect::<Vec<_>>())
    }

    fn clamped(&self, position: Val<'b>, last: Val<'b>) -> Val<'b> {
        position.to(position.ty().unsigned()).min(last.to(position.ty().unsigned()))
    }

    fn input(&self, array: usize, stage: usize, rows: Val<'b>) -> (Elements<'b>, Val<'b>) {
        let (context, dtype) = (self.context, self.context.form.stencil.stages[stage].dtype);
        let last = context.position(stage, [0, 1, 2].map(|axis| context.side(stage, axis).1 - 1));
        let positions = self.clamped(context.position(stage, [rows, self.point[0], self.point[1]]), last);
        (in_memory(context.param(Param::Input(array)), dtype, Sharing::ReadOnly), positions)
    }

    fn load(&self, array: usize, stage: usize, rows: Val<'b>) -> Num<'b> {
        let (input, positions) = self.input(array, stage, rows);
        input.load(positions)
    }

    fn field(&self, step: usize, field: usize, dtype: DType, rows: Val<'b>) -> (Elements<'b>, Val<'b>) {
        let context = self.context;
        let positions = context.field_position(field, [rows, self.point[0], self.point[1]]);
        let elements = in_memory(context.param(Param::Field(step, field)), dtype, Sharing::ReadOnly);
        (elements, self.clamped(positions, context.param(Param::Last(field))))
    }

    /// Asks the cache for the rows of the turn that starts at `first`. Threads side by side ask for different ones.
    fn prefetch(&self, first: Val<'b>) {
        let (context, form) = (self.context, self.context.form);
        let row = first + (context.b.special(Special::Thread) % form.tile.lanes).to(Ty::I32);
        let ask = |(elements, position): (Elements<'b>, Val<'b>)| elements.offset(position).pointer.prefetch(0);
        let history = form.stencil.history();
        for (array, (stage, lag)) in form.stencil.state().enumerate() {
            ask(self.input(array, stage, row - form.timing.time(history - lag, stage)));
        }
        for (number, stage) in form.stencil.stages.iter().enumerate() {
            for term in form.stencil.reach(stage.term, false) {
                if let Kind::Field(field) = term.kind
                    && form.stencil.fields[field].varies[DOWN]
                    && form.stencil.fields[field].is_contiguous
                {
                    ask(self.field(0, field, term.dtype, row - form.timing.time(history, number)));
                }
            }
        }
    }

    /// `first` is not wrapped, so that only one block has it as its own.
    fn store(&self, array: usize, stage: usize, first: Val<'b>, value: Num<'b>) {
        let context = self.context;
        let is_own = |axis: usize, coordinate: Val<'b>| {
            let ((low, high), (start, end)) = (context.side(stage, axis), context.own[axis]);
            is_between(coordinate, (low.max(start), high.min(end)))
        };
        let [line, column] = [MIDDLE, ALONG].map(|axis| context.start(axis) + self.local[axis - 1]);
        let output = in_memory(context.param(Param::Output(array)), value.dtype, Sharing::Plain);
        for lane in 0..context.form.tile.lanes {
            let (row, element) = (first + lane, value.lane(lane));
            let position = context.position(stage, [row, line, column]);
            context.b.when(is_own(DOWN, row) & (is_own(MIDDLE, line) & is_own(ALONG, column)), || {
                output.store(position, element)
            });
        }
    }

    /// The thread whose column is at an offset from this one's. Past the tile's edge, any other stands in.
    fn neighbour(&self, offset: [i64; 3]) -> Val<'b> {
        let (tile, thread) = (self.context.form.tile, self.context.b.special(Special::Thread).to(Ty::I32));
        match offset[MIDDLE] * tile.width as i64 + offset[ALONG] {
            0 => thread,
            shift @ ..0 => (thread + shift).max(0),
            shift => (thread + shift).min(tile.threads() - 1),
        }
    }
}

impl<'a, 'b> Turn<'a, 'b> {
    fn new(block: &'a Block<'a, 'b>, first: Val<'b>) -> Turn<'a, 'b> {
        let (context, newest) = (block.context, block.newest(first));
        let zone_rows = |zone: usize| {
            let ((low, high), one) = (context.side(zone, DOWN), context.b.int(Ty::U32, 1));
            let below = |bit: Val<'b>| one << bit.max(0).min(REMEMBERED_ROWS);
            let bits = |row: Val<'b>| below(row + 1 - low) - below(row + 1 - high);
            match context.form.stencil.zones[zone].is_bounded[DOWN] {
                true => bits(newest) | bits(newest + context.param(Param::Extent(DOWN))),
                false => one.lit(u32::MAX),
            }
        };
        let rows = block.held.iter().map(|stages| vec![Vec::new(); stages.len()]).collect();
        Turn { block, newest, zone_rows: (0..block.zones.len()).map(zone_rows).collect(), rows, trades: 0.into() }
    }

    fn add(&mut self, step: usize, stage: usize, packet: Num<'b>) {
        let (held, lanes) = (&self.block.held[step][stage], self.block.context.form.tile.lanes);
        let rows: Vec<Num<'b>> = held.iter().map(Slot::get).chain((0..lanes).map(|lane| packet.lane(lane))).collect();
        held.iter().zip(&rows[lanes.into()..]).for_each(|(slot, &row)| slot.set(row));
        self.rows[step][stage] = rows;
    }

    /// A stage's rows, as they were `age` rows before this turn's.
    fn packet(&self, step: usize, stage: usize, age: i64) -> Num<'b> {
        let rows = &self.rows[step][stage];
        Num::join(&rows[self.block.held[step][stage].len() - age as usize..rows.len() - age as usize])
    }

    fn compute(&mut self, step: usize) {
        let context = self.block.context;
        for (stage, Stage { term, .. }) in context.form.stencil.stages.iter().enumerate() {
            let packet = Points { turn: self, step, stage }.traded_value(context.nothing_known(), *term, false);
            self.add(step, stage, packet);
        }
    }
}

impl<'b> Points<'_, 'b> {
    /// A term's value, once the rows that it needs have been traded. The whole block must come here.
    fn traded_value(&self, mut known: Known<'b>, root: usize, is_thin: bool) -> Num<'b> {
        let (Turn { block, trades, .. }, form) = (self.turn, self.context().form);
        let rows = traded(&form.stencil, root, form.tile.lanes);
        if rows.is_empty() {
            return self.value(&mut known, root);
        }
        let mut free = block.places[if is_thin { THIN } else { trades.replace(1 - trades.get()) }];
        let mut put = |part: Val<'b>| {
            let ty = if part.ty() == Ty::Bool { Ty::U32 } else { part.ty() };
            let home = Pointer { format: Format::Full(ty), ..free };
            home.store(block.neighbour([0; 3]), part.to(ty));
            free = home.offset(block.context.int(form.tile.threads().into()));
            home
        };
        let homes: Vec<Vec<Pointer<'b>>> =
            rows.iter().map(|&row| self.own_row(row).parts().map(&mut put).collect()).collect();
        block.context.b.barrier();
        let sideways: Vec<Tap> = form.stencil.taps(root, false).filter(is_sideways).collect();
        for (number, term) in form.stencil.terms.iter().enumerate() {
            if let Kind::Tap(tap) = term.kind
                && sideways.contains(&tap)
            {
                let take = |row: Row| {
                    let home = &homes[rows.partition_point(|&other| other < row)];
                    Num::from_parts(term.dtype, |part| {
                        home[part].load(block.neighbour(tap.offset)).to(term.dtype.register())
                    })
                };
                known[number] = Some(Num::join(&rows_of(tap, form.tile.lanes).map(take).collect::<Vec<_>>()));
            }
        }
        if is_thin {
            block.context.b.barrier();
        }
        self.value(&mut known, root)
    }

    fn own_row(&self, (stage, lag, down): Row) -> Num<'b> {
        let (step, age) =
            (self.step - lag, self.context().form.timing.age(self.stage, Tap { stage, lag, offset: [down, 0, 0] }));
        self.turn.rows[step][stage][(self.turn.block.held[step][stage].len() as i64 - age) as usize]
    }

    /// Of the steps that the sweep computes.
    fn step_number(&self) -> usize {
        self.step - self.context().form.stencil.history()
    }
}

impl<'b> Site<'b> for Points<'_, 'b> {
    fn context(&self) -> &Context<'b> {
        self.turn.block.context
    }

    fn scalar(&self, scalar: usize, dtype: DType) -> Num<'b> {
        Num::from_parts(dtype, |part| self.context().param(Param::Scalar(self.step_number(), scalar, part)))
    }

    fn field(&self, field: usize, dtype: DType) -> Num<'b> {
        let rows = self.turn.block.rows(self.turn.newest, self.step, self.stage);
        let (elements, positions) = self.turn.block.field(self.step_number(), field, dtype, rows);
        elements.load(positions)
    }

    /// Only in this thread's own column: the others are known from a trade.
    fn tap(&self, tap: Tap) -> Num<'b> {
        debug_assert!(!is_sideways(&tap));
        self.turn.packet(self.step - tap.lag, tap.stage, self.context().form.timing.age(self.stage, tap))
    }

    fn within(&self, known: &mut Known<'b>, zone: usize, inside: usize, outside: usize) -> Num<'b> {
        let (context, (has_column, meets), rows) =
            (self.context(), self.turn.block.zones[zone], self.turn.zone_rows[zone]);
        let (bits, form) =
            (self.turn.block.lags(self.step, self.stage).map(|lag| 1_u32 << lag), context.form.stencil.zones[zone]);
        let has = |column: Val<'b>, bits: u32| {
            if form.is_bounded[DOWN] { (column.select(rows, 0) & bits).ne(0) } else { column }
        };
        let holds = || context.b.pack(&bits.clone().map(|bit| has(has_column, bit)).collect::<Vec<_>>());
        let otherwise = self.value(known, outside);
        if !form.is_thin {
            return Num::select(holds(), self.value(known, inside), otherwise);
        }
        let result = Slot::unset(context.b, otherwise.dtype, context.form.tile.lanes);
        result.set(otherwise);
        let choose = || result.set(Num::select(holds(), self.traded_value(known.clone(), inside, true), otherwise));
        context.b.when(has(meets, bits.clone().sum()), choose);
        result.get()
    }
}
