//! The steps of those iterators of `itertools` whose items would take several generators each.
//! Invariant: the library has checked the arguments, and each takes from its sources only what CPython would.

use frit_interp::{Args, Builtin, Interpreter, Iter, Result, Value, limits};

pub(super) const FUNCTIONS: &[Builtin] = &[
    Builtin::private("_chain(iterables)", chain),
    Builtin::private("_islice(iterable, start, stop, step)", islice),
    Builtin::private("_product(pools)", product),
    Builtin::private("_combinations(pool, length, may_repeat)", combinations),
    Builtin::private("_permutations(pool, length)", permutations),
];

fn chain(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let (mut sources, mut items) = (interp.iterate(&args[0])?, Iter::Done);
    let step = move |interp: &mut Interpreter| {
        loop {
            match items.next(interp) {
                Ok(None) => interp.check_interrupt()?,
                item => return item,
            }
            let Some(source) = sources.next(interp)? else { return Ok(None) };
            items = interp.iterate(&source)?;
        }
    };
    Ok(Value::iterator("itertools.chain", Iter::from_fn(step)))
}

fn islice(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let (mut items, mut position) = (interp.iterate(&args[0])?, 0);
    let (mut wanted, step) = (args.int(interp, 1)?, args.int(interp, 3)?);
    let end = args.optional(2).map_or(Ok(i64::MAX), |_| args.int(interp, 2))?.max(wanted);
    let step = move |interp: &mut Interpreter| {
        while position < end {
            let item = items.next(interp)?;
            position += 1;
            if item.is_none() || position > wanted {
                wanted = wanted.saturating_add(step);
                return Ok(item);
            }
            interp.back_edge()?;
        }
        Ok(None)
    };
    Ok(Value::iterator("itertools.islice", Iter::from_fn(step)))
}

/// A tuple for each setting of some positions. `advance` makes the next setting, and says whether there is one.
fn tuples(
    name: &'static str,
    first: Option<Vec<usize>>,
    tuple: impl Fn(&[usize]) -> Value + 'static,
    mut advance: impl FnMut(&mut [usize]) -> bool + 'static,
) -> Value {
    let Some(mut positions) = first else { return Value::iterator(name, Iter::Done) };
    let mut is_first = true;
    let step = move |_: &mut Interpreter| {
        Ok((std::mem::take(&mut is_first) || advance(&mut positions)).then(|| tuple(&positions)))
    };
    Value::iterator(name, Iter::from_fn(step))
}

fn items_of(pool: &Value) -> &[Value] {
    if let Value::Tuple(items) = pool { items } else { &[] }
}

fn product(_: &mut Interpreter, args: &Args) -> Result<Value> {
    let (pools, lengths) = (args[0].clone(), Vec::from_iter(args.rest(0).iter().map(|pool| items_of(pool).len())));
    let first = (!lengths.contains(&0)).then(|| vec![0; lengths.len()]);
    let tuple = move |positions: &[usize]| {
        let pools = items_of(&pools);
        Value::tuple_from_fn(positions.len(), |which| &items_of(&pools[which])[positions[which]])
    };
    let advance = move |positions: &mut [usize]| {
        positions.iter_mut().zip(&lengths).rev().any(|(position, &length)| {
            *position = if *position + 1 < length { *position + 1 } else { 0 };
            *position > 0
        })
    };
    Ok(tuples("itertools.product", first, tuple, advance))
}

/// The pool's items at the first `length` positions.
fn chosen_from(pool: &Value, length: usize) -> impl Fn(&[usize]) -> Value + use<> {
    let pool = pool.clone();
    move |positions| Value::tuple_from_fn(length, |which| &items_of(&pool)[positions[which]])
}

fn combinations(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let (size, length, may_repeat) = (args.rest(0).len(), args.int(interp, 1)? as usize, args.bool(interp, 2)?);
    let (name, gap) =
        if may_repeat { ("itertools.combinations_with_replacement", 0) } else { ("itertools.combinations", 1) };
    let mut first = None;
    if length == 0 || gap * (length - 1) < size {
        limits::reserve_items(first.insert(Vec::new()), length)?;
        first.iter_mut().for_each(|first| first.extend((0..length).map(|which| gap * which)));
    }
    let advance = move |positions: &mut [usize]| {
        let can_grow = |&which: &usize| positions[which] + gap * (length - 1 - which) + 1 < size;
        let Some(which) = (0..length).rfind(can_grow) else { return false };
        let start = positions[which] + 1;
        positions[which..].iter_mut().zip(0..).for_each(|(position, later)| *position = start + gap * later);
        true
    };
    Ok(tuples(name, first, chosen_from(&args[0], length), advance))
}

fn permutations(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let (size, length) = (args.rest(0).len(), args.int(interp, 1)? as usize);
    // The positions that are not chosen ascend. Reversed, they come last among the orders with this beginning.
    let advance = move |positions: &mut [usize]| {
        positions[length..].reverse();
        let Some(rise) = positions.windows(2).rposition(|pair| pair[0] < pair[1]) else { return false };
        let greater = positions.iter().rposition(|&other| other > positions[rise]).unwrap_or(rise);
        positions.swap(rise, greater);
        positions[rise + 1..].reverse();
        true
    };
    let first = (length <= size).then(|| (0..size).collect());
    Ok(tuples("itertools.permutations", first, chosen_from(&args[0], length), advance))
}
