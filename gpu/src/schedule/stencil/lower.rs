//! What the GPU's sweeps and the CPU's share: where a tile lies, and how terms are computed.

use rustc_hash::FxHashMap;

use super::sweep::{Form, Param};
use super::{ALONG, DOWN, Kind, MIDDLE, Tap};
use crate::array::DType;
use crate::element::{Elements, Num};
use crate::kernel::{Builder, Pointer, Sharing, Special, Ty, Val};

/// A sweep's kernel while it is being built.
pub struct Context<'b> {
    pub b: &'b Builder,
    pub form: &'b Form,
    params: FxHashMap<Param, Val<'b>>,
    /// On each axis, the first point that is this block's own, and the one after its last.
    pub own: [(Val<'b>, Val<'b>); 3],
}

/// The terms computed so far.
pub type Known<'b> = Vec<Option<Num<'b>>>;

/// Some points of one stage of one step.
pub trait Site<'b> {
    fn context(&self) -> &Context<'b>;
    fn scalar(&self, scalar: usize, dtype: DType) -> Num<'b>;
    fn field(&self, field: usize, dtype: DType) -> Num<'b>;
    fn tap(&self, tap: Tap) -> Num<'b>;
    fn within(&self, known: &mut Known<'b>, zone: usize, inside: usize, outside: usize) -> Num<'b>;

    fn value(&self, known: &mut Known<'b>, term: usize) -> Num<'b> {
        if let Some(value) = known[term] {
            return value;
        }
        let (context, dtype) = (self.context(), self.context().form.stencil.terms[term].dtype);
        let value = match context.form.stencil.terms[term].kind {
            Kind::Literal(scalar) => Num::constant(context.b, scalar),
            Kind::Scalar(scalar) => self.scalar(scalar, dtype),
            Kind::Field(field) => self.field(field, dtype),
            Kind::Tap(tap) => self.tap(tap),
            Kind::Cast(operand) => self.value(known, operand).cast(dtype),
            Kind::Bitcast(operand) => self.value(known, operand).bitcast(dtype),
            Kind::Apply(signature, ref operands) => {
                signature.apply(&operands.iter().map(|&operand| self.value(known, operand)).collect::<Vec<_>>())
            }
            Kind::Within(zone, inside, outside) => self.within(known, zone, inside, outside),
        };
        *known[term].insert(value)
    }
}

impl<'b> Context<'b> {
    /// Declares the launch arguments.
    pub fn new(b: &'b Builder, form: &'b Form) -> Context<'b> {
        let params: FxHashMap<_, _> = form.params().into_iter().map(|(param, ty)| (param, b.param(ty))).collect();
        let mut rest = b.special(Special::Block).to(Ty::I32);
        let mut own = [ALONG, MIDDLE, DOWN].map(|axis| {
            let [count, span, extent] = [Param::Count, Param::Span, Param::Extent].map(|of| params[&of(axis)]);
            let first = rest % count * span;
            rest = rest / count;
            (first, (first + span).min(extent))
        });
        own.reverse();
        Context { b, form, params, own }
    }

    pub fn param(&self, param: Param) -> Val<'b> {
        self.params[&param]
    }

    pub fn int(&self, value: i64) -> Val<'b> {
        self.b.int(Ty::I32, value)
    }

    pub fn nothing_known(&self) -> Known<'b> {
        vec![None; self.form.stencil.terms.len()]
    }

    /// The tile's first coordinate, which may be negative. Downwards it is the block's first turn.
    pub fn start(&self, axis: usize) -> Val<'b> {
        self.own[axis].0 - self.param(Param::Before(axis))
    }

    /// The coordinate after the last that the tile needs.
    pub fn end(&self, axis: usize) -> Val<'b> {
        self.own[axis].1 + self.param(Param::After(axis))
    }

    /// Brings a coordinate back to the grid, which it has left by at most the grid's extent.
    pub fn wrap(&self, axis: usize, coordinate: Val<'b>) -> Val<'b> {
        let extent = self.param(Param::Extent(axis));
        coordinate.lt(0).select(coordinate + extent, coordinate.ge(extent).select(coordinate - extent, coordinate))
    }

    /// The row that is `time` behind a turn which has been wrapped.
    pub fn row(&self, turn: Val<'b>, time: Val<'b>) -> Val<'b> {
        let row = turn - time;
        row.to(Ty::U32).min((row + self.param(Param::Extent(DOWN))).to(Ty::U32)).to(Ty::I32)
    }

    pub fn side(&self, zone: usize, axis: usize) -> (Val<'b>, Val<'b>) {
        match self.form.stencil.zones[zone].is_bounded[axis] {
            true => (self.param(Param::Low(zone, axis)), self.param(Param::High(zone, axis))),
            false => (self.int(0), self.param(Param::Extent(axis))),
        }
    }

    /// Whether a coordinate on the grid is within a zone.
    pub fn holds(&self, zone: usize, axis: usize, coordinate: Val<'b>) -> Val<'b> {
        let is_bounded = self.form.stencil.zones[zone].is_bounded[axis];
        if is_bounded { is_between(coordinate, self.side(zone, axis)) } else { self.b.bool(true) }
    }

    /// Where a point is in the buffer of a stage.
    pub fn position(&self, stage: usize, point: [Val<'b>; 3]) -> Val<'b> {
        (0..3).fold(self.b.int(self.form.index, 0), |position, axis| {
            let (low, high) = self.side(stage, axis);
            position * (high - low).to(self.form.index) + (point[axis] - low).to(self.form.index)
        })
    }

    pub fn field_position(&self, field: usize, point: [Val<'b>; 3]) -> Val<'b> {
        let form = self.form.stencil.fields[field];
        (0..3).filter(|&axis| form.varies[axis]).fold(self.param(Param::Start(field)), |position, axis| {
            let coordinate = point[axis].to(self.form.index);
            let is_unit = axis == ALONG && form.is_contiguous;
            position + if is_unit { coordinate } else { coordinate * self.param(Param::Stride(field, axis)) }
        })
    }
}

pub fn is_between<'b>(coordinate: Val<'b>, (low, high): (Val<'b>, Val<'b>)) -> Val<'b> {
    coordinate.ge(low) & coordinate.lt(high)
}

pub fn in_memory(address: Val<'_>, dtype: DType, sharing: Sharing) -> Elements<'_> {
    Elements { dtype, pointer: Pointer::global(address, dtype.format(), sharing) }
}
