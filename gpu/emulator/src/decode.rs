//! Turns the text of an instruction into something that runs without looking at text again.

use crate::arithmetic::{self, Arithmetic, Combine};
use crate::parse::{Module, Scope, words};
use crate::tiles::Tile;

pub struct Instruction {
    /// A predicate's row, and the value that it must have.
    pub guard: Option<(usize, bool)>,
    pub op: Op,
}

/// Every `usize` is a row, unless it is named otherwise.
pub enum Op {
    /// The result, then up to three operands.
    Arithmetic(Arithmetic, [usize; 4]),
    Split {
        low: usize,
        high: usize,
        whole: usize,
    },
    Param {
        result: usize,
        slot: usize,
    },
    Load {
        access: Access,
        signed: bool,
        results: Vec<usize>,
    },
    Store {
        access: Access,
        values: Vec<usize>,
    },
    Atomic {
        access: Access,
        combine: Combine,
        result: usize,
        operands: [usize; 2],
    },
    Branch {
        to: usize,
    },
    Call {
        routine: usize,
        args: Vec<usize>,
        results: Vec<usize>,
    },
    Return,
    /// A fence or a prefetch, neither of which matters where memory has no cache.
    Nothing,
    Tile(Tile),
    /// The threads of a warp wait for each other first.
    /// The operand is a mask of the threads that take part.
    Together(Together, usize),
    /// Gives the threads that run it at once.
    Active {
        result: usize,
    },
}

pub enum Together {
    Barrier,
    WarpBarrier,
    /// `mma.m16n8k16`, with the rows of its 4 results, and of its 4, 2 and 4 operands.
    Product {
        is_bfloat: bool,
        rows: Vec<usize>,
    },
    Ballot {
        result: usize,
        flag: usize,
    },
    /// `source` gives the lane to read, from this lane and the operand; `None` past the end.
    Shuffle {
        source: fn(u32, u32) -> Option<u32>,
        result: usize,
        value: usize,
        operand: usize,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Global,
    Shared,
    Local,
}

#[derive(Clone, Copy)]
pub struct Access {
    pub space: Space,
    /// Volatile or atomic, and so free to race.
    pub is_strong: bool,
    pub base: usize,
    pub offset: i64,
    pub element_bytes: usize,
}

pub fn decode(line: &str, scope: &mut Scope<'_>, module: &Module) -> Option<Instruction> {
    let words = words(line.strip_suffix(';')?);
    let (guard, words) = match words.first()?.strip_prefix('@') {
        Some(guard) => (Some((scope.register(guard.trim_start_matches('!'))?, !guard.starts_with('!'))), &words[1..]),
        None => (None, &words[..]),
    };
    let (opcode, operands) = words.split_first()?;
    let parts: Vec<&str> = opcode.split('.').collect();
    let op = match (&parts[..], operands) {
        (["bra"], [label]) => Op::Branch { to: *scope.labels.get(label)? },
        (["ret"], []) => Op::Return,
        (["fence", "acq_rel", "gpu"], []) if module.target >= 70 => Op::Nothing,
        (["membar", "gl"], []) | (["prefetch", "global", "L2"], [_]) => Op::Nothing,
        (["bar" | "barrier", "sync"], ["0"]) => Op::Together(Together::Barrier, scope.operand("-1", module)?),
        (["bar", "warp", "sync"], [mask]) => Op::Together(Together::WarpBarrier, scope.operand(mask, module)?),
        (["vote", "sync", "ballot", "b32"], [result, flag, mask]) => {
            let ballot = Together::Ballot { result: scope.register(result)?, flag: scope.register(flag)? };
            Op::Together(ballot, scope.operand(mask, module)?)
        }
        (["activemask", "b32"], [result]) => Op::Active { result: scope.register(result)? },
        (["mma", "sync", "aligned", "m16n8k16", "row", "col", "f32", half @ ("f16" | "bf16"), _, "f32"], names)
            if module.target >= 80 && names.len() == 14 =>
        {
            let rows = names.iter().map(|name| scope.register(name)).collect::<Option<_>>()?;
            Op::Together(Together::Product { is_bfloat: *half == "bf16", rows }, scope.operand("-1", module)?)
        }
        (["mma", "sync", "aligned", shape, "row", "col", "f64", "f64", "f64", "f64"], names)
            if matches!((*shape, names.len(), module.target), ("m8n8k4", 6, 80..) | ("m16n8k8", 14, 90..)) =>
        {
            let rows = names.iter().map(|name| scope.register(name)).collect::<Option<_>>()?;
            Op::Tile(Tile::Doubles { is_tall: *shape == "m16n8k8", rows })
        }
        (
            ["wgmma", "mma_async", "sync", "aligned", "m64n256k16", "f32", half @ ("f16" | "bf16"), _],
            [names @ .., "1", "1", "1", "0", "0"],
        ) if names.len() == 130 => {
            let rows = names.iter().map(|name| scope.register(name)).collect::<Option<_>>()?;
            Op::Tile(Tile::Shared { is_bfloat: *half == "bf16", rows })
        }
        (["wgmma", "fence" | "commit_group" | "wait_group", "sync", "aligned"], _) => Op::Nothing,
        (["fence", "proxy", "async", "shared::cta"], []) => Op::Nothing,
        (["cp", "async", "cg", "shared", "global"], [to, from, "16"]) if module.target >= 80 => {
            let chunk = |space, place| access(&[space], "b128", 1, place, scope);
            Op::Tile(Tile::Copy { to: chunk("shared", to)?, from: chunk("global", from)? })
        }
        (["cp", "async", "commit_group"], []) => Op::Tile(Tile::EndCopies),
        (["cp", "async", "wait_group"], [left]) => Op::Tile(Tile::AwaitCopies { batches_left: left.parse().ok()? }),
        (["shfl", "sync", mode, "b32"], [result, value, operand, last_lane, mask]) => {
            let source = match (*mode, *last_lane) {
                ("up", "0") => |lane: u32, by: u32| lane.checked_sub(by),
                ("down", "31") => |lane, by| Some(lane + by).filter(|&source| source < 32),
                ("bfly", "31") => |lane, bits| Some(lane ^ bits),
                ("idx", "31") => |_, source| Some(source),
                _ => return None,
            };
            let (result, value) = (scope.register(result)?, scope.register(value)?);
            let shuffle = Together::Shuffle { source, result, value, operand: scope.operand(operand, module)? };
            Op::Together(shuffle, scope.operand(mask, module)?)
        }
        (["call"], ["returned", name, args @ ..]) => {
            let routine = module.routines.iter().position(|routine| routine.name == *name)?;
            let callee = Some(&module.routines[routine]).filter(|callee| callee.params.len() == args.len())?;
            let results = (0..callee.results.len()).map(|slot| scope.returned(slot)).collect();
            Op::Call { routine, args: args.iter().map(|arg| scope.register(arg)).collect::<Option<_>>()?, results }
        }
        (["ld", "param", _], [result, place]) => match (scope.register(result)?, param(place)?) {
            (result, ("args", slot)) if 8 * slot < module.param_bytes => Op::Param { result, slot },
            (result, ("returned", slot)) => Op::Arithmetic(arithmetic::MOVE, [result, scope.returned(slot), 0, 0]),
            _ => return None,
        },
        (["st", "param", _], [place, value]) => {
            let ("results", slot) = param(place)? else { return None };
            Op::Arithmetic(arithmetic::MOVE, [scope.result(slot), scope.register(value)?, 0, 0])
        }
        (["ld", qualifiers @ .., ty], [results @ .., place]) => Op::Load {
            access: access(qualifiers, ty, results.len(), place, scope)?,
            signed: ty.starts_with('s'),
            results: results.iter().map(|result| scope.register(result)).collect::<Option<_>>()?,
        },
        (["st", qualifiers @ .., ty], [place, values @ ..]) => Op::Store {
            access: access(qualifiers, ty, values.len(), place, scope)?,
            values: values.iter().map(|value| scope.operand(value, module)).collect::<Option<_>>()?,
        },
        (["atom", _, "add", "f64"], _) if module.target < 60 => return None,
        (["atom", space @ ("global" | "shared"), op, ty], [result, place, operands @ ..]) => Op::Atomic {
            access: access(&["volatile", space], ty, 1, place, scope)?,
            combine: arithmetic::atomic(op, ty)?,
            result: scope.register(result)?,
            operands: [scope.register(operands.first()?)?, scope.register(operands.last()?)?],
        },
        (["mov", "b64"], [first, second, third]) => {
            let [first, second, third] = [scope.register(first)?, scope.register(second)?, scope.register(third)?];
            if line.ends_with("};") {
                Op::Arithmetic(arithmetic::JOIN, [first, second, third, 0])
            } else {
                Op::Split { low: first, high: second, whole: third }
            }
        }
        (_, [result, sources @ ..]) => {
            let (run, arity) = arithmetic::select(&parts)?;
            let mut rows = [scope.register(result).filter(|_| sources.len() == arity)?, 0, 0, 0];
            for (row, source) in rows[1..].iter_mut().zip(sources) {
                *row = scope.operand(source, module)?;
            }
            Op::Arithmetic(run, rows)
        }
        _ => return None,
    };
    Some(Instruction { guard, op })
}

/// A parameter array's name, and the number of an 8-byte slot.
fn param(place: &str) -> Option<(&str, usize)> {
    let (name, offset) = place.split_once('+')?;
    offset.parse::<usize>().ok().filter(|offset| offset % 8 == 0).map(|offset| (name, offset / 8))
}

fn access(qualifiers: &[&str], ty: &str, count: usize, place: &str, scope: &Scope<'_>) -> Option<Access> {
    let qualifiers = match (qualifiers, count) {
        ([rest @ .., "v2"], 2) | ([rest @ .., "v4"], 4) | (rest, 1) => rest,
        _ => return None,
    };
    let (space, is_strong) = match qualifiers {
        ["global"] | ["global", "nc"] => (Space::Global, false),
        ["shared"] => (Space::Shared, false),
        ["local"] => (Space::Local, false),
        ["volatile", "global"] | ["acquire", "gpu", "global"] => (Space::Global, true),
        ["volatile", "shared"] => (Space::Shared, true),
        _ => return None,
    };
    let element_bytes = ty.get(1..)?.parse::<usize>().ok().filter(|bits| bits * count <= 128)? / 8;
    let (base, offset) = place.split_once('+').unwrap_or((place, "0"));
    let offset = offset.parse::<i32>().ok()?.into();
    Some(Access { space, is_strong, base: scope.register(base)?, offset, element_bytes })
}
