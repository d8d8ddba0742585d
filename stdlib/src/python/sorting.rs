//! Sorts Python values.
//! Invariant: the sort is stable, and ends cleanly when a comparison fails or is no total order, as with NaN. The
//! standard library's sorts promise neither.

use frit_interp::limits::reserve_items;
use frit_interp::{CompareOp, Interpreter, Result, Value};

/// Numbers sort as plain words, which hears no interrupt. This many take a few tenths of a second.
const SORTED_UNINTERRUPTED: usize = 1 << 22;

pub(super) fn sort(interp: &mut Interpreter, items: &[Value], key: &Value, reverse: bool) -> Result<Vec<Value>> {
    let mut ranks = Vec::new();
    reserve_items(&mut ranks, items.len())?;
    for item in items {
        let rank = if key.is_none() { item.clone() } else { interp.call(key, [item.clone()])? };
        ranks.push(if rank.is_numpy() { interp.untraced(|interp| interp.to_python(&rank))? } else { rank });
    }
    let mut order: Vec<u32> = (0..items.len() as u32).collect();
    let numbered = ranks.iter().zip(0..).map(|(rank, position)| Some((ordered_bits(rank, &ranks[0])?, position)));
    let numbers = (ranks.len() <= SORTED_UNINTERRUPTED).then(|| numbered.collect::<Option<Vec<(u64, u32)>>>());
    if let Some(mut numbers) = numbers.flatten() {
        numbers.iter_mut().filter(|_| reverse).for_each(|(bits, _)| *bits = !*bits);
        numbers.sort_unstable();
        order.iter_mut().zip(numbers).for_each(|(place, (_, position))| *place = position);
    } else {
        merge_sort(&mut order, &mut Vec::new(), &mut |a, b| {
            interp.check_interrupt()?;
            let (a, b) = if reverse { (b, a) } else { (a, b) };
            interp.holds(CompareOp::Lt, &ranks[a as usize], &ranks[b as usize])
        })?;
    }
    ranks.clear();
    ranks.extend(order.into_iter().map(|position| items[position as usize].clone()));
    Ok(ranks)
}

/// A word that orders as the number does among others of the type of `first`.
fn ordered_bits(number: &Value, first: &Value) -> Option<u64> {
    const SIGN: u64 = 1 << 63;
    match (number, first) {
        (Value::Int(int), Value::Int(_)) => Some(*int as u64 ^ SIGN),
        (Value::Float(float), Value::Float(_)) if !float.is_nan() => {
            // Adding zero turns -0.0 into 0.0.
            let bits = (float + 0.0).to_bits();
            Some(if bits & SIGN == 0 { bits | SIGN } else { !bits })
        }
        _ => None,
    }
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
