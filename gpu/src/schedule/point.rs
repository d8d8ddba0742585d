//! Where a thread is in a kernel's domain, and how it gets from a packet's number to coordinates and to memory.

use rustc_hash::FxHashMap;

use super::Notes;
use super::form::{Form, Param, Stride};
use super::fused::Role;
use super::lanes::Lanes;
use crate::array::DType;
use crate::element::{Elements, Num};
use crate::kernel::{Builder, Format, Pointer, Sharing, Special, Ty, Val};

/// A form's kernel while it is being built.
pub struct Context<'b> {
    pub b: &'b Builder,
    pub form: &'b Form,
    pub notes: &'b Notes,
    params: FxHashMap<Param, Val<'b>>,
}

#[derive(Clone)]
pub struct Point<'b> {
    /// On the lanes' axis, the first lane's.
    pub coordinates: Vec<Val<'b>>,
    /// A bit for each axis whose coordinate is set.
    pub bound: u64,
    pub packet: Option<Packet<'b>>,
    /// The terms computed so far, which stay valid further in.
    pub known: Vec<Option<Num<'b>>>,
}

#[derive(Clone)]
pub struct Packet<'b> {
    pub axis: usize,
    pub run: u8,
    /// Where each run starts. The constant is kept apart so that it can become an address's offset.
    pub starts: Vec<(Val<'b>, i64)>,
}

impl<'b> Point<'b> {
    pub fn lanes(&self) -> u8 {
        self.packet.as_ref().map_or(1, |packet| packet.run * packet.starts.len() as u8)
    }

    pub fn at(&self, axis: usize, coordinate: Val<'b>) -> Point<'b> {
        let mut point = self.clone();
        point.coordinates[axis] = coordinate;
        point.bound |= 1 << axis;
        point
    }

    /// The whole packet that starts at this point.
    pub fn widened(&self, lanes: &Lanes) -> Point<'b> {
        let starts =
            (0..lanes.count).step_by(lanes.run.into()).map(|lane| (self.coordinates[lanes.axis], lanes.offset(lane)));
        Point { packet: Some(Packet { axis: lanes.axis, run: lanes.run, starts: starts.collect() }), ..self.clone() }
    }

    /// Each lane's coordinate on an axis.
    pub fn coordinate(&self, axis: usize) -> Val<'b> {
        let (Some(packet), first) = (self.packet.as_ref().filter(|packet| packet.axis == axis), self.coordinates[axis])
        else {
            return self.coordinates[axis];
        };
        let lanes = || {
            packet
                .starts
                .iter()
                .flat_map(|&(start, offset)| (0..packet.run).map(move |lane| (start, offset + i64::from(lane))))
        };
        let pack = |values: Vec<Val<'b>>| first.builder().pack(&values);
        pack(lanes().map(|(start, _)| start).collect()) + pack(lanes().map(|(_, offset)| first.lit(offset)).collect())
    }
}

impl<'b> Context<'b> {
    /// Declares the launch arguments.
    pub fn new(b: &'b Builder, form: &'b Form, notes: &'b Notes) -> Context<'b> {
        Context { b, form, notes, params: form.params().into_iter().map(|(param, ty)| (param, b.param(ty))).collect() }
    }

    pub fn param(&self, param: Param) -> Val<'b> {
        self.params[&param]
    }

    pub fn index(&self, value: i64) -> Val<'b> {
        self.b.int(self.form.index, value)
    }

    /// The point at which no axis is set.
    pub fn origin(&self) -> Point<'b> {
        Point {
            coordinates: vec![self.index(0); self.form.axes.len()],
            bound: 0,
            packet: None,
            known: vec![None; self.form.terms.len()],
        }
    }

    /// Goes through this block's units of work.
    pub fn for_each_unit(&self, body: impl FnOnce(Val<'b>)) {
        if !self.form.has_warps {
            let (first, end) = self.units_of_block();
            return self.b.range(first, end, 1, body);
        }
        let mut block = self.b.special(Special::Block);
        if self.form.tiling.is_reversible {
            block = self.param(Param::Backwards).ne(0).select(self.b.special(Special::BlockCount) - 1 - block, block);
        }
        body(block.to(self.form.index));
    }

    /// The first of a CPU block's units, and the one after its last.
    pub fn units_of_block(&self) -> (Val<'b>, Val<'b>) {
        let (count, all) = (self.param(Param::UnitsPerBlock), self.param(Param::Tiles) * self.param(Param::Splits));
        let first = self.b.special(Special::Block).to(self.form.index) * count;
        (first, (first + count).min(all))
    }

    pub fn is_cancelled(&self) -> Val<'b> {
        match self.form.tiling.polls {
            true => Pointer::global(self.param(Param::CancelFlag), Format::U8, Sharing::Volatile).load(0).ne(0),
            false => self.b.bool(false),
        }
    }

    /// Sets the coordinates of a role's axes from a number that counts their steps in C order.
    pub fn decode(&self, from: &Point<'b>, role: Role, mut number: Val<'b>) -> Point<'b> {
        let (mut point, unsigned) = (from.clone(), self.form.index.unsigned());
        point.bound |= self.form.mask(role);
        let axes: Vec<usize> = self.form.axes_of(role).collect();
        for (position, &axis) in axes.iter().enumerate().rev() {
            let mut rest = self.index(0);
            if position > 0 {
                let scaled = (number.to(unsigned) << 1).mul_high(self.param(Param::Multiplier(axis)).to(unsigned));
                rest = (scaled >> self.param(Param::Shift(axis))).to(self.form.index);
                number = number - rest * self.param(Param::Steps(axis));
            }
            (point.coordinates[axis], number) = (number, rest);
        }
        point
    }

    /// The first element of the packet with this number, and the lanes if they run along one of the role's axes.
    pub fn packet_start(&self, from: &Point<'b>, role: Role, number: Val<'b>) -> (Point<'b>, Option<Lanes>) {
        let mut point = match self.form.tiling.weave {
            Some(weave) => weave.decode(self, from, number),
            None => self.decode(from, role, number),
        };
        let lanes = self.form.tiling.lanes.filter(|lanes| self.form.axes[lanes.axis].0 == role);
        if let Some(Lanes { axis, count, run, spread, .. }) = lanes {
            let packet = point.coordinates[axis].to(self.form.index.unsigned());
            point.coordinates[axis] =
                (packet / spread * (spread * u32::from(count)) + packet % spread * run).to(self.form.index);
        }
        (point, lanes)
    }

    /// Runs `body` on a packet: on all of it at once, or else on each of its elements, if it is cut short by the end
    /// of its axis or straddles a bound.
    pub fn visit_packet(&self, from: &Point<'b>, role: Role, number: Val<'b>, body: &dyn Fn(Point<'b>)) {
        let (point, lanes) = self.packet_start(from, role, number);
        let exists = self.form.tiling.weave.map_or(self.b.bool(true), |weave| weave.contains(self, &point));
        self.b.when(exists, || match lanes {
            Some(lanes) => self.visit_lanes(&point, lanes, body),
            None => body(point.clone()),
        });
    }

    pub fn visit_lanes(&self, point: &Point<'b>, lanes: Lanes, body: &dyn Fn(Point<'b>)) {
        let (first, extent) = (point.coordinates[lanes.axis], self.param(Param::Extent(lanes.axis)));
        if self.form.tiling.overlaps {
            return body(point.at(lanes.axis, first.min(extent - lanes.count)).widened(&lanes));
        }
        let last = first + lanes.offset(lanes.count - 1);
        let bounds =
            (0..self.form.bounds.len()).filter(|&bound| self.form.bounds[bound] == lanes.axis && !lanes.speculates);
        let edges = bounds.flat_map(|bound| [Param::Low(bound), Param::High(bound)]).map(|edge| self.param(edge));
        let whole = edges.fold(last.lt(extent), |whole, edge| whole & (last.lt(edge) | first.ge(edge)));
        let one_by_one = || {
            self.b.comment("an edge, one element at a time");
            self.b.range(self.b.int(Ty::U32, 0), lanes.count, 1, |lane| {
                let offset = lane / lanes.run * (lanes.spread * u32::from(lanes.run)) + lane % lanes.run;
                let coordinate = first + offset.to(self.form.index);
                self.b.when(coordinate.lt(extent), || body(point.at(lanes.axis, coordinate)));
            });
        };
        self.b.if_else(whole, || body(point.widened(&lanes)), one_by_one);
    }

    pub fn stride(&self, place: usize, axis: usize) -> Val<'b> {
        let pattern = self.form.places[place].pattern;
        match self.form.patterns[pattern][axis] {
            Stride::Zero => self.index(0),
            Stride::One => self.index(1),
            Stride::Any => self.param(Param::Stride(pattern, axis)),
        }
    }

    /// A place's position from its start, leaving out the lanes' axis, as a value plus a constant.
    pub fn position(&self, point: &Point<'b>, place: usize) -> (Val<'b>, i64) {
        let (mut position, mut constant) = (self.index(0), 0);
        for axis in
            (0..self.form.axes.len()).filter(|&axis| point.packet.as_ref().is_none_or(|packet| packet.axis != axis))
        {
            let step = point.coordinates[axis] * self.stride(place, axis);
            match step.constant() {
                Some(known) => constant += known.as_int() as i64,
                None => position = position + step,
            }
        }
        (position, constant)
    }

    /// The position of each piece of a packet that can be reached at once, with the number of lanes in it.
    pub fn pieces(&self, point: &Point<'b>, place: usize) -> (Vec<(Val<'b>, i64)>, u8) {
        let (position, constant) = self.position(point, place);
        let Some(packet) = &point.packet else { return (vec![(position, constant)], 1) };
        let stride = self.stride(place, packet.axis);
        let length =
            if self.form.places[place].runs.is_some_and(|(axis, _)| axis == packet.axis) { packet.run } else { 1 };
        let lanes = packet.starts.iter().flat_map(|&(start, offset)| {
            (0..packet.run).step_by(length.into()).map(move |lane| (start, offset + i64::from(lane)))
        });
        let piece = |(start, offset): (Val<'b>, i64)| match stride.constant() {
            Some(known) => (position + start * stride, constant + offset * known.as_int() as i64),
            None => (position + start * stride + stride * offset, constant),
        };
        match stride.constant() {
            Some(known) if known.bits == 0 => (vec![(position, constant)], 1),
            _ => (lanes.map(piece).collect(), length),
        }
    }

    pub fn elements(&self, place: usize, dtype: DType) -> Elements<'b> {
        let sharing = if self.form.places[place].written { Sharing::Plain } else { Sharing::ReadOnly };
        Elements { dtype, pointer: Pointer::global(self.param(Param::Start(place)), dtype.format(), sharing) }
    }

    pub fn load(&self, point: &Point<'b>, place: usize, dtype: DType) -> Num<'b> {
        let (pieces, length) = self.pieces(point, place);
        let unrolled = self.form.places[place].runs.filter(|&(axis, _)| self.form.axes[axis].0 == Role::Unrolled);
        let load = |&(position, constant): &(Val<'b>, i64)| {
            let elements = self.elements(place, dtype).offset(position);
            match unrolled {
                // The other steps of the unrolled axis find this load already made.
                Some((_, run)) => {
                    let lane = constant.rem_euclid(run.into());
                    elements.load_run(self.index(constant - lane), run).map(|part| part.lane(lane as u8))
                }
                None => elements.load_run(self.index(constant), length),
            }
        };
        Num::join(&pieces.iter().map(load).collect::<Vec<_>>())
    }

    /// Stores each run for which `wanted` holds.
    pub fn store(&self, point: &Point<'b>, place: usize, value: Num<'b>, wanted: &dyn Fn(usize) -> Val<'b>) {
        let (pieces, length) = self.pieces(point, place);
        let run = point.packet.as_ref().map_or(1, |packet| packet.run);
        for (first, &(position, constant)) in (0..).step_by(length.into()).zip(&pieces) {
            let lanes = |part: Val<'b>| match pieces.len() {
                1 => part.widen(length),
                _ => self.b.pack(&(first..first + length).map(|lane| part.lane(lane)).collect::<Vec<_>>()),
            };
            let (elements, piece) = (self.elements(place, value.dtype).offset(position), value.map(lanes));
            self.b.when(wanted(usize::from(first / run)), || elements.store(self.index(constant), piece));
        }
    }
}
