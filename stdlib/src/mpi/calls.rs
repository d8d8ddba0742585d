//! What a program calls in `mpi`.
//! Invariant: MPI only moves bytes. frit's own kernels reduce them, so every dtype works, and in a fixed order.

use frit_gpu::{Array, DType, Number, Reduction, Scalar, Slice};
use frit_interp::arrays::{fresh, to_array};
use frit_interp::{Args, Builtin, Doc, Interpreter, Registry, Result, Value, bail, error};

use super::header::{Call, Header, Holder, OPERATIONS};
use super::world::{Pattern, World};
use crate::tree;

/// If all the ranks' arrays together are larger than this, each rank reduces only its own share of them.
const REDUCED_WHOLE: usize = 256 << 10;

pub(crate) fn register(registry: &mut Registry) {
    registry.functions("mpi", FUNCTIONS);
    registry.bare_module("mpi");
    let doc = Doc::new("rank", "This process's number in the job, from 0.", ("mpi.rank", "0"));
    registry.value("mpi", doc, |_| Ok(World::get()?.rank.into()));
    let doc = Doc::new("size", "How many ranks the job has: 1 without a launcher.", ("mpi.size", "1"));
    registry.value("mpi", doc, |_| Ok(World::get()?.size.into()));
    let doc = Doc::new("local_rank", "This process's number among the ranks on its node.", ("mpi.local_rank", "0"));
    registry.value("mpi", doc, |_| Ok(World::get()?.local_rank.into()));
}

const FUNCTIONS: &[Builtin] = &[
    Builtin::new("barrier()", "Waits until every rank has called it.", ("mpi.barrier()", ""), |interp, _| {
        World::get()?.meet(interp, Header::new(Call::Barrier, 0)).map(|_| Value::None)
    }),
    Builtin::new(
        "allreduce(x, op='sum')",
        "Every rank's x combined element by element, by 'sum', 'prod', 'max', 'min', 'any' or 'all'. x may also be a \
         tuple, list or dict of arrays.",
        ("mpi.allreduce(arange(3))", "array([0, 1, 2])"),
        |interp, args| {
            let name = args.str(1)?;
            let Some(operation) = OPERATIONS.iter().position(|known| *known == name) else {
                bail!(ValueError, "op must be one of {}, not '{name}'", OPERATIONS.join(", "));
            };
            tree::map(interp, &args[0], &mut |interp, leaf| all_reduce(interp, leaf, operation))
        },
    ),
    Builtin::new(
        "bcast(x, root=0)",
        "The root's array or number, on every rank. The others' x is not looked at, and may be None.",
        ("mpi.bcast(2.5)", "2.5"),
        broadcast,
    ),
    Builtin::new(
        "gather(x, root=0)",
        "On the root, every rank's x, stacked along a new first axis. None on the others.",
        ("mpi.gather(arange(2))", "array([[0, 1]])"),
        |interp, args| {
            let world = World::get()?;
            let (array, root) = (payload(interp, args)?, rank_at(interp, args, 1, &world)?);
            world.meet_alike(interp, Header::new(Call::Gather, root).carrying(&array, Holder::Array))?;
            let shape = [&[world.size], array.shape()].concat();
            let wanted = (world.rank == root).then_some((&shape[..], array.dtype()));
            Ok(world.transfer(interp, Pattern::Gather { root }, Some(&array), wanted)?.into())
        },
    ),
    Builtin::new(
        "allgather(x)",
        "Every rank's x, stacked along a new first axis, on every rank.",
        ("mpi.allgather(mpi.rank)", "array([0])"),
        |interp, args| {
            let (world, array) = (World::get()?, payload(interp, args)?);
            world.meet_alike(interp, Header::new(Call::AllGather, 0).carrying(&array, Holder::Array))?;
            Ok(all_gather(interp, &world, &array)?.into())
        },
    ),
    Builtin::new(
        "scatter(x, root=0)",
        "The root's x[rank], where x has an item for each rank. The others' x is not looked at, and may be None.",
        ("mpi.scatter(array([[1, 2]]))", "array([1, 2])"),
        scatter,
    ),
    Builtin::new(
        "sendrecv(x, dest=None, source=None)",
        "Sends x to rank dest, and gives what rank source sends here. Either may be None, for no partner.",
        ("mpi.sendrecv(arange(2), dest=mpi.rank, source=mpi.rank)", "array([0, 1])"),
        send_receive,
    ),
];

/// The first argument, as an array.
fn payload(interp: &mut Interpreter, args: &Args) -> Result<Array> {
    let array = to_array(interp, &args[0])?;
    interp.runtime().refuse_traced(&array, &format!("mpi.{}", args.function_name()))?;
    Ok(array)
}

fn rank_at(interp: &mut Interpreter, args: &Args, position: usize, world: &World) -> Result<usize> {
    let given = args.int(interp, position)?;
    usize::try_from(given).ok().filter(|&rank| rank < world.size).ok_or_else(|| {
        error!(
            ValueError,
            "{} is {given}, but the ranks run from 0 to {}",
            args.parameter_name(position),
            world.size - 1
        )
    })
}

fn held_as(interp: &Interpreter, array: Array, holder: Holder) -> Result<Value> {
    Ok(match holder {
        Holder::Number if array.rank() == 0 => interp.runtime().item(&array)?.number().into(),
        Holder::Array => array.into(),
        _ => fresh(array),
    })
}

/// A transfer in which this rank receives.
fn receive(
    interp: &Interpreter,
    world: &World,
    pattern: Pattern,
    sent: Option<&Array>,
    wanted: (&[usize], DType),
) -> Result<Array> {
    Ok(world.transfer(interp, pattern, sent, Some(wanted))?.expect("an array was asked for, and some rank sends it"))
}

fn all_gather(interp: &Interpreter, world: &World, array: &Array) -> Result<Array> {
    receive(interp, world, Pattern::AllGather, Some(array), (&[&[world.size], array.shape()].concat(), array.dtype()))
}

fn all_reduce(interp: &mut Interpreter, value: &Value, operation: usize) -> Result<Value> {
    use Reduction::{And, Max, Min, Or, Product, Sum};
    let (world, runtime, array) = (World::get()?, interp.runtime().clone(), tree::leaf_array(interp, value)?);
    runtime.refuse_traced(&array, "mpi.allreduce")?;
    world.meet_alike(interp, Header::new(Call::AllReduce, operation).carrying(&array, Holder::Array))?;
    let reduction = [Sum, Product, Max, Min, Or, And][operation];
    let dtype = match (reduction, array.dtype()) {
        (Or | And, _) => DType::Bool,
        (Sum | Product, DType::Bool) => DType::Int64,
        (_, dtype) => dtype,
    };
    let count = array.size();
    if count <= 1 || (count * array.dtype().size()).saturating_mul(world.size) <= REDUCED_WHOLE {
        let all = all_gather(interp, &world, &array)?;
        if value.as_int().is_some() && matches!(reduction, Sum | Product) {
            return exactly(&runtime.to_scalars(&all)?, reduction);
        }
        return held_as(interp, runtime.reduce(reduction, &all, &[0], dtype)?, Holder::of(value));
    }
    let shape = [world.size, count.div_ceil(world.size)];
    let padding = runtime.full(&[shape[0] * shape[1] - count], Scalar::from(false).cast(array.dtype()))?;
    let line = runtime.reshape(&array, &[count])?;
    let padded = if padding.size() == 0 { line } else { runtime.concatenate(&[line, padding], 0)? };
    let shares = receive(interp, &world, Pattern::AllToAll, Some(&padded), (&shape, array.dtype()))?;
    let totals = all_gather(interp, &world, &runtime.reduce(reduction, &shares, &[0], dtype)?)?;
    let line = runtime.reshape(&totals, &[totals.size()])?.slice(0, Slice::range(0, count))?;
    Ok(runtime.reshape(&line, array.shape())?.into())
}

/// Python's integers do not wrap.
fn exactly(integers: &[Scalar], reduction: Reduction) -> Result<Value> {
    let combine = if reduction == Reduction::Sum { i128::checked_add } else { i128::checked_mul };
    let total =
        integers.iter().try_fold(i128::from(reduction == Reduction::Product), |total, next| match next.number() {
            Number::Int(int) => combine(total, int),
            other => combine(total, other.parts().0 as i128),
        });
    total.map(Value::from).ok_or_else(|| error!(OverflowError, "the result of mpi.allreduce needs more than 128 bits"))
}

/// Meets the other ranks in a call to which only the root brings an array. Gives the root, its header, and on it the array.
fn from_root(
    interp: &mut Interpreter,
    args: &Args,
    world: &World,
    call: Call,
) -> Result<(usize, Header, Option<Array>)> {
    let root = rank_at(interp, args, 1, world)?;
    let array = (world.rank == root).then(|| payload(interp, args)).transpose()?;
    let own = Header::new(call, root);
    let own = array.as_ref().map_or(own, |array| own.carrying(array, Holder::of(&args[0])));
    Ok((root, world.meet(interp, own)?[root], array))
}

fn broadcast(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let world = World::get()?;
    let (root, header, own) = from_root(interp, args, &world, Call::Broadcast)?;
    let array = match own {
        Some(array) => {
            world.transfer(interp, Pattern::Broadcast { root }, Some(&array), None)?;
            interp.runtime().copy(&array)?
        }
        None => receive(interp, &world, Pattern::Broadcast { root }, None, (&header.shape(), header.dtype()))?,
    };
    held_as(interp, array, header.holder())
}

fn scatter(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let world = World::get()?;
    let (root, header, own) = from_root(interp, args, &world, Call::Scatter)?;
    let shape = header.shape();
    if shape.first() != Some(&world.size) {
        let error = error!(
            ValueError,
            "mpi.scatter needs an item for each of {} ranks, not {}",
            world.size,
            header.form_text()
        );
        return Err(error.with_help("to split a first axis evenly, write x.reshape(mpi.size, -1, *x.shape[1:])"));
    }
    receive(interp, &world, Pattern::Scatter { root }, own.as_ref(), (&shape[1..], header.dtype())).map(fresh)
}

fn send_receive(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let world = World::get()?;
    let mut partner = |position| args.optional(position).map(|_| rank_at(interp, args, position, &world)).transpose();
    let (dest, source) = (partner(1)?, partner(2)?);
    if (dest == Some(world.rank)) != (source == Some(world.rank)) {
        bail!(ValueError, "a rank that sends to itself must receive from itself in the same call");
    }
    let sent = dest.map(|_| payload(interp, args)).transpose()?;
    let own = Header::new(Call::SendReceive, 0);
    let own = sent.as_ref().map_or(own, |array| own.carrying(array, Holder::of(&args[0])));
    let header =
        world.link.as_ref().map_or(Ok(own), |link| link.greet(own, dest, source, interp.runtime().interrupt()))?;
    let shape = header.shape();
    let wanted = source.map(|_| (&shape[..], header.dtype()));
    let received = world.transfer(interp, Pattern::Exchange { dest, source }, sent.as_ref(), wanted)?;
    received.map_or(Ok(Value::None), |array| held_as(interp, array, header.holder()))
}
