//! Runs a kernel by hand.
//!
//! Invariant: a launch that can fail or print is waited for, so its error comes from the line that launched it.

use std::rc::Rc;

use frit_gpu::DeviceId;
use frit_gpu::device::{Device, size_text};
use frit_interp::code::Code;
use frit_interp::{Interpreter, Result, Value, bail, error};

use super::results::{Failure, Results};
use super::site::Site;
use crate::by_hand::Grid;
use crate::launch::Launch;
use crate::nest::Shape;
use crate::specialise::{Root, RootKind};
use crate::{Refusal, races};

/// How many functions stay compiled.
const MOST_SITES: usize = 256;

/// The most blocks that the CPU keeps waiting at a grid's barrier. No card holds more.
const MOST_RESIDENT_BLOCKS: u64 = 1 << 13;

/// What is kept for each function that has been launched, the latest first.
#[derive(Default)]
struct Sites(Vec<(Rc<Code>, Rc<Site>)>);

impl Sites {
    fn of(&mut self, code: &Rc<Code>) -> Rc<Site> {
        let known = self.0.iter().position(|(own, _)| Rc::ptr_eq(own, code)).map(|at| self.0.remove(at));
        self.0.insert(0, known.unwrap_or_else(|| (code.clone(), Rc::default())));
        self.0.truncate(MOST_SITES);
        self.0[0].1.clone()
    }
}

pub fn run(interp: &mut Interpreter, function: &Value, grid: Grid, mut shape: Shape, args: &[Value]) -> Result<()> {
    let code = match function {
        Value::Function(function) if !function.code.is_generator => &function.code,
        other => bail!(TypeError, "a kernel must be a plain function, not this {}", other.type_name()),
    };
    shape.is_watched = races::is_watching();
    let root = Root { code, id: 0, kind: RootKind::Kernel { shape, arguments: args.len() }, leaves_arrays: false };
    let blocks = grid.blocks.map(|blocks| Value::Int(blocks.into()));
    let (given, site) = ([std::slice::from_ref(function), &blocks, args].concat(), interp.state::<Sites>().of(code));
    let runtime = interp.runtime().clone();
    let mut device = if shape.is_watched { runtime.open_device(DeviceId::Cpu)? } else { runtime.device()? };
    let (variant, bound) = loop {
        check_shared_memory(&device, shape.dynamic_bytes)?;
        let (variant, bound) = site.variant(interp, &root, &given, &device)?;
        match runtime.device_for(bound.arrays.iter().flatten())? {
            placed if placed.id() != device.id() && !shape.is_watched => device = placed,
            _ => break (variant, bound),
        }
    };
    if bound.is_traced {
        bail!(
            ValueError,
            "cannot differentiate a kernel by hand. To treat a value as a constant, write stop_gradient(x)"
        );
    }
    let refused = |reason: &str| error!(TypeError, "the kernel {}() cannot be compiled, because {reason}", code.name);
    let compiled = variant.outcome.as_ref().map_err(|Refusal(reason, span)| match *span == code.span {
        true => refused(reason),
        false => refused(reason).at(*span).leaving(&code.name),
    })?;
    let plan = Rc::default();
    let program = compiled.program(&variant, &plan, &bound).map_err(refused)?;
    check_shared_memory(&device, program.kernel.shared_bytes)?;
    let launch = Launch {
        program: &program,
        inputs: &variant.inputs,
        variables: &[],
        bound: &bound,
        counts: &[grid.thread_count().into()],
        scheduled: None,
        grid: Some(grid),
        for_gpu: compiled.for_gpu(&variant, &plan),
        work: 0,
    };
    if program.kernel.is_resident {
        check_residence(&launch, &device, grid)?;
    }
    let outcome = races::during(&code.name, grid, &program.reports.watched, || launch.run(interp, &device))?;
    let results = Results { launch: &launch, outcome: &outcome, compiled };
    let failure = results.failure(interp)?;
    launch.commit(interp, &outcome, failure.is_some())?;
    results.print(interp, u64::MAX)?;
    match failure {
        Some(Failure::Error(_, error)) => Err(error),
        Some(Failure::Dependence(Refusal(reason, _))) => Err(refused(&reason)),
        None => Ok(()),
    }
}

fn check_shared_memory(device: &Device, bytes: u32) -> Result<()> {
    let limit = device.target().shared_limit();
    if bytes > limit {
        let [bytes, limit] = [bytes, limit].map(|bytes| size_text(bytes.into()));
        bail!(
            ValueError,
            "this launch needs {bytes} of shared memory, and a block on {} can have {limit}",
            device.id()
        );
    }
    Ok(())
}

fn check_residence(launch: &Launch<'_>, device: &Device, grid: Grid) -> Result<()> {
    let each = device.resources(&*launch.kernel(device)?).map(|resources| resources.resident_blocks);
    let most = each.map_or(MOST_RESIDENT_BLOCKS, |each| u64::from(each * device.target().processors));
    if grid.block_count() > most {
        let (blocks, id) = (grid.block_count(), device.id());
        let error = error!(
            ValueError,
            "a grid with a barrier must run all at once, and {id} holds {most} of its {blocks} blocks"
        );
        return Err(error.with_help("launch fewer blocks, and have each thread loop in steps of cuda.gridsize(1)"));
    }
    Ok(())
}
