//! One launch of a stencil's kernel, for any number of steps up to the most that it was built for.

use std::fmt;
use std::rc::Rc;

use super::lower::Context;
use super::tile::Tile;
use super::timing::{Margins, Timing};
use super::{Geometry, Stencil, lines, registers};
use crate::array::Scalar;
use crate::device::{Device, Effort, Target};
use crate::error::Result;
use crate::kernel::{Builder, Kernel, Ty};
use crate::schedule::LastCompiled;

/// Blocking is used if it leaves no more than this share of the time.
const WORTHWHILE: f64 = 0.85;

/// A stencil that gains from being blocked in time, on a grid of some size.
pub struct Blocked {
    form: Form,
    geometry: Geometry,
    card_tile: Tile,
    /// Those of the form, which are the same for any device.
    params: Vec<Param>,
    kernel: LastCompiled,
}

/// All that the kernel's code depends on.
#[derive(Clone, Hash)]
pub struct Form {
    pub stencil: Stencil,
    pub timing: Timing,
    pub deepest: usize,
    pub tile: Tile,
    pub has_warps: bool,
    /// The type of a position in a buffer.
    pub index: Ty,
}

/// What one step reads besides its stages.
#[derive(Clone, Default)]
pub struct Operands {
    /// Which of the plan's scalars, and which of its slots.
    pub scalars: Vec<usize>,
    pub fields: Vec<usize>,
}

pub struct Sweep {
    pub blocked: Rc<Blocked>,
    pub steps: Vec<Operands>,
    /// The slots of [`Stencil::state`], before and after.
    pub inputs: Vec<usize>,
    pub outputs: Vec<usize>,
    margins: Margins,
    work: u64,
}

/// A launch argument.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Param {
    Depth,
    /// These are of an axis.
    Extent(usize),
    Count(usize),
    Span(usize),
    Before(usize),
    After(usize),
    /// Of a zone, on an axis.
    Low(usize, usize),
    High(usize, usize),
    /// Of a field: its position at the grid's origin, its stride on an axis, and the last position in its buffer.
    Start(usize),
    Stride(usize, usize),
    Last(usize),
    /// A step's field, and a part of a step's scalar.
    Field(usize, usize),
    Scalar(usize, usize, usize),
    /// Of the state.
    Input(usize),
    Output(usize),
}

impl Form {
    pub fn params(&self) -> Vec<(Param, Ty)> {
        let Stencil { zones, fields, scalars, .. } = &self.stencil;
        let mut coordinates = vec![Param::Depth];
        for axis in 0..3 {
            coordinates
                .extend([Param::Extent, Param::Count, Param::Span, Param::Before, Param::After].map(|of| of(axis)));
            let bounded = (0..zones.len()).filter(|&zone| zones[zone].is_bounded[axis]);
            coordinates.extend(bounded.flat_map(|zone| [Param::Low(zone, axis), Param::High(zone, axis)]));
        }
        let mut params: Vec<_> = coordinates.into_iter().map(|param| (param, Ty::I32)).collect();
        for (number, field) in fields.iter().enumerate() {
            let strides = (0..3).filter(|&axis| field.varies[axis]).map(|axis| Param::Stride(number, axis));
            params.extend(strides.chain([Param::Start(number), Param::Last(number)]).map(|param| (param, self.index)));
        }
        for step in 0..self.deepest {
            params.extend((0..fields.len()).map(|field| (Param::Field(step, field), Ty::U64)));
            for (scalar, dtype) in scalars.iter().enumerate() {
                params.extend((0..dtype.parts()).map(|part| (Param::Scalar(step, scalar, part), dtype.register())));
            }
        }
        let state = 0..self.stencil.state().count();
        params.extend(state.flat_map(|array| [(Param::Input(array), Ty::U64), (Param::Output(array), Ty::U64)]));
        params
    }

    fn build(&self, b: Builder) -> Kernel {
        let context = Context::new(&b, self);
        if self.has_warps {
            registers::build(&context)
        } else {
            lines::build(&context)
        }
        b.finish("fused_sweep", if self.has_warps { self.tile.threads() } else { 1 })
    }
}

impl Blocked {
    /// `None` if the steps are better run one by one.
    pub fn new(stencil: Stencil, geometry: Geometry, target: &Target) -> Option<Blocked> {
        let timing = Timing::of(&stencil)?;
        let (card_tile, deepest) = Tile::deepest(&stencil, &timing, &geometry)?;
        let largest =
            geometry.fields.iter().map(|&(_, size)| size as i64).fold(geometry.extents.iter().product(), i64::max);
        let index = if largest < i64::from(i32::MAX) { Ty::I32 } else { Ty::I64 };
        let form = Form { stencil, timing, deepest, tile: card_tile, has_warps: true, index };
        let params = form.params().into_iter().map(|(param, _)| param).collect();
        let mut blocked = Blocked { form, geometry, card_tile, params, kernel: LastCompiled::default() };
        blocked.form = blocked.form_for(target);
        let fits = blocked.params.len() + 2 <= Kernel::MAX_PARAMS as usize
            && blocked.geometry.extents.iter().all(|&extent| extent < 1 << 29);
        // The CPU waits for each array's rows as it copies them in and out. With several arrays, that took what was gained.
        let suits = target.has_warps() || blocked.stencil().state().count() == 1;
        (fits && suits && blocked.gains(deepest, target)).then_some(blocked)
    }

    pub fn stencil(&self) -> &Stencil {
        &self.form.stencil
    }

    /// The most steps in a sweep.
    pub fn deepest(&self) -> usize {
        self.form.deepest
    }

    /// Whether a sweep of this many steps beats taking them one by one.
    pub fn gains(&self, depth: usize, target: &Target) -> bool {
        let Form { stencil, tile, .. } = &self.form;
        let cover = tile.cover(self.margins(depth), self.geometry.extents, target, None);
        tile.time_share(stencil, &self.geometry, &cover, depth, target) <= WORTHWHILE
    }

    fn form_for(&self, target: &Target) -> Form {
        let (form, has_warps) = (&self.form, target.has_warps());
        let for_cpu = || Tile::for_cpu(&form.stencil, &form.timing, form.deepest, &self.geometry);
        Form { tile: if has_warps { self.card_tile } else { for_cpu() }, has_warps, ..form.clone() }
    }

    fn margins(&self, depth: usize) -> Margins {
        self.form.timing.margins(&self.form.stencil, depth)
    }
}

impl Sweep {
    pub fn new(blocked: Rc<Blocked>, steps: Vec<Operands>, inputs: Vec<usize>, outputs: Vec<usize>) -> Sweep {
        let points: i64 = blocked.geometry.extents.iter().product();
        let work = (points as u64).saturating_mul(2 * blocked.stencil().cost(false) as u64 * steps.len() as u64);
        Sweep { margins: blocked.margins(steps.len()), work, blocked, steps, inputs, outputs }
    }

    /// The slots that it reads, with repeats.
    pub fn reads(&self) -> impl Iterator<Item = usize> {
        self.inputs.iter().chain(self.steps.iter().flat_map(|step| &step.fields)).copied()
    }

    /// About how many instructions it takes.
    pub fn work(&self) -> u64 {
        self.work
    }

    pub fn launch(&self, device: &Device, scalars: &[Scalar], address: impl Fn(usize) -> Result<u64>) -> Result<()> {
        let (blocked, target) = (&*self.blocked, device.target());
        // A plan may be shown as another kind of device would run it.
        let shown = device.is_recording().then(|| blocked.form_for(&target));
        let form = shown.as_ref().unwrap_or(&blocked.form);
        let compile = || device.kernel(form, |b| form.build(b));
        let kernel = if shown.is_some() { compile()? } else { blocked.kernel.or_compile(device, compile)? };
        let (geometry, step) = (&blocked.geometry, |step: usize| &self.steps[step.min(self.steps.len() - 1)]);
        let resident_blocks = device.resources(&kernel).map(|resources| resources.resident_blocks);
        let cover = form.tile.cover(self.margins, geometry.extents, &target, resident_blocks);
        let word = |&param: &Param| {
            let number = match param {
                Param::Depth => self.steps.len() as i64,
                Param::Extent(axis) => geometry.extents[axis],
                Param::Count(axis) => cover.counts[axis],
                Param::Span(axis) => cover.spans[axis],
                Param::Before(axis) => cover.margins.before[axis],
                Param::After(axis) => cover.margins.after[axis],
                Param::Low(zone, axis) => geometry.zones[zone][axis].0,
                Param::High(zone, axis) => geometry.zones[zone][axis].1,
                Param::Start(field) => geometry.fields[field].0.offset,
                Param::Stride(field, axis) => geometry.fields[field].0.stride(axis),
                Param::Last(field) => geometry.fields[field].1 as i64 - 1,
                Param::Field(number, field) => return address(step(number).fields[field]),
                Param::Scalar(number, scalar, part) => return Ok(scalars[step(number).scalars[scalar]].words()[part]),
                Param::Input(array) => return address(self.inputs[array]),
                Param::Output(array) => return address(self.outputs[array]),
            };
            Ok(number as u64)
        };
        let args: Vec<u64> = blocked.params.iter().map(word).collect::<Result<_>>()?;
        let blocks: i64 = cover.counts.iter().product();
        device.launch_long(&kernel, blocks as usize, &args, Effort { work: self.work, may_stop: true })
    }
}

impl fmt::Display for Sweep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = if self.blocked.form.has_warps { "registers" } else { "the cache" };
        write!(f, "{} steps of a stencil in one pass, with the rows between them in {place}", self.steps.len())
    }
}
