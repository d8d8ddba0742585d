//! `%device`, `%mem` and `%fastmath`.

use frit_gpu::DeviceId;
use frit_gpu::cuda::{self, DeviceInfo};
use frit_interp::{Command, Interpreter, Result, Value};

use super::{misuse, say, show_table};
use crate::{units, variables};

const LARGEST_VARIABLES: usize = 10;

pub fn device(interp: &mut Interpreter, command: &Command) -> Result<Value> {
    if command.argument.is_empty() {
        return list(interp);
    }
    let id =
        command.argument.parse().map_err(|_| misuse(command, format!("'{}' is not a device", command.argument)))?;
    interp.settle()?;
    interp.runtime().select_device(id)?;
    Ok(Value::None)
}

fn list(interp: &mut Interpreter) -> Result<Value> {
    let runtime = interp.runtime().clone();
    let current = runtime.current_device().ok().map(|(id, _)| id);
    let label = |id| format!("{} {id}", if current == Some(id) { '*' } else { ' ' });
    let card_row = |card: &DeviceInfo| {
        let load = card.load.map(|load| format!("{}% busy, {} used", load.busy_percent, units::bytes(load.used_bytes)));
        let capability = format!("{}.{}", card.capability / 10, card.capability % 10);
        let (id, memory) = (DeviceId::Cuda(card.ordinal), units::bytes(card.memory_bytes));
        vec![label(id), card.name.clone(), capability, memory, load.unwrap_or_default()]
    };
    let (cards, cpu) = (cuda::devices(), runtime.open_device(DeviceId::Cpu)?);
    let mut rows: Vec<_> = cards.iter().flatten().map(card_row).collect();
    let memory = units::bytes(cpu.target().memory_bytes);
    rows.push(vec![label(DeviceId::Cpu), cpu.backend().name(), String::new(), memory, String::new()]);
    show_table(interp, &["  device", "name", "capability", "memory", "load"], rows)?;
    match cards {
        Ok(_) => Ok(Value::None),
        Err(diagnosis) if diagnosis.is_no_gpu() => say(interp, format!("\n{}", diagnosis.cause)),
        Err(diagnosis) => say(interp, format!("\n{diagnosis}")),
    }
}

pub fn memory(interp: &mut Interpreter, command: &Command) -> Result<Value> {
    let runtime = interp.runtime().clone();
    frit_interp::collect_cycles();
    if command.argument == "trim" {
        runtime.trim();
    }
    let ((id, _), stats, (free, total)) = (runtime.current_device()?, runtime.stats()?, runtime.device_memory()?);
    let figures = [stats.bytes_in_use, stats.bytes_cached, stats.peak_bytes, free, total].map(units::bytes);
    let row = [id.to_string()].into_iter().chain(figures).collect();
    show_table(interp, &["device", "in use", "cached", "peak", "free", "total"], [row])?;

    let holdings = variables::largest(interp);
    if holdings.is_empty() {
        return Ok(Value::None);
    }
    let rows = holdings.iter().take(LARGEST_VARIABLES);
    let rows = rows.map(|each| vec![each.name.to_string(), each.kind.clone(), each.size(), each.state()]);
    say(interp, "")?;
    show_table(interp, &["variable", "type", "size", "state"], rows)?;
    match holdings.len().saturating_sub(LARGEST_VARIABLES) {
        0 => Ok(Value::None),
        more => say(interp, format!("and {more} more, which %vars lists")),
    }
}

pub fn fast_math(interp: &mut Interpreter, command: &Command) -> Result<Value> {
    if command.argument.is_empty() {
        let state = if interp.runtime().fast_math() { "on" } else { "off" };
        return say(interp, format!("fast math is {state}"));
    }
    interp.runtime().set_fast_math(command.argument == "on");
    Ok(Value::None)
}
