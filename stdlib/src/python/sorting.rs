//! Sorts Python values.
//! Invariant: the sort is stable, and ends cleanly when a comparison fails or is no total order, as with NaN. The
//! standard library's sorts promise neither.

use frit_interp::limits::reserve_items;
use frit_interp::{CompareOp, Interpreter, Result, Value};

pub(super) fn sort(interp: &mut Interpreter, items: &[Value], key: &Value, reverse: bool) -> Result<Vec<Value>> {
    let mut ranks = Vec::new();
    reserve_items(&mut ranks, items.len())?;
    for item in items {
        let rank = if key.is_none() { item.clone() } else { interp.call(key, [item.clone()])? };
        ranks.push(interp.untraced(|interp| interp.to_python(&rank))?);
    }
    let mut order: Vec<u32> = (0..items.len() as u32).collect();
    merge_sort(&mut order, &mut Vec::new(), &mut |a, b| {
        interp.check_interrupt()?;
        let (a, b) = if reverse { (b, a) } else { (a, b) };
        interp.holds(CompareOp::Lt, &ranks[a as usize], &ranks[b as usize])
    })?;
    ranks.clear();
    ranks.extend(order.into_iter().map(|position| items[position as usize].clone()));
    Ok(ranks)
}

fn merge_sort(
    order: &mut [u32],
    scratch: &mut Vec<u32>,
    precedes: &mut impl FnMut(u32, u32) -> Result<bool>,
) -> Result<()> {
    if order.len() < 2 {
        return Ok(());
    }
    let middle = order.len() / 2;
    merge_sort(&mut order[..middle], scratch, precedes)?;
    merge_sort(&mut order[middle..], scratch, precedes)?;
    if !precedes(order[middle], order[middle - 1])? {
        return Ok(());
    }
    scratch.clear();
    scratch.extend_from_slice(&order[..middle]);
    let (mut left, mut right) = (0, middle);
    while left < middle {
        let next = left + right - middle;
        if right < order.len() && precedes(order[right], scratch[left])? {
            order[next] = order[right];
            right += 1;
        } else {
            order[next] = scratch[left];
            left += 1;
        }
    }
    Ok(())
}
