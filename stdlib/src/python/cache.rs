//! What a call of a function does under `functools.lru_cache`.
//! Invariant: with a greatest size, the results are in the order of their last use.

use frit_interp::{Args, Builtin, CallArgs, Interpreter, List, Result, Value};

/// The cache is a tuple: the function, a dict of its results, a list that counts hits and misses, the greatest size,
/// whether types count, and the function that makes a key if they do or there are keywords.
pub(super) const FUNCTIONS: &[Builtin] = &[Builtin::private("_call_cached(cache, args, keywords)", call_cached)];

fn call_cached(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let [function, Value::Dict(results), Value::List(counts), most, Value::Bool(is_typed), full_key] = args.rest(0)
    else {
        return Err(args.wrong_type(0, "a cache"));
    };
    let call = |interp: &mut Interpreter| {
        count(counts, 1);
        interp.call(function, CallArgs::new(args.rest(1).iter().cloned()).with_keywords(&args[2]))
    };
    if let Value::Int(0) = most {
        return call(interp);
    }
    let original = match args.rest(1) {
        _ if *is_typed || args[2].item_count() != Some(0) => {
            interp.call(full_key, [args[1].clone(), args[2].clone()])?
        }
        // As in CPython, a lone integer is never mistaken for its float.
        [only @ (Value::Int(_) | Value::BigInt(_) | Value::Str(_))] => only.clone(),
        _ => args[1].clone(),
    };
    interp.before_change()?;
    let key = interp.key_in(results, &original)?;
    if let Some(result) = results.get(&key) {
        count(counts, 0);
        if !most.is_none() {
            results.remove(&key);
            results.insert(key, original, result.clone())?;
        }
        return Ok(result);
    }
    let result = call(interp)?;
    // A result whose check then fails must not be remembered. The call may have changed the keys, too.
    interp.before_change()?;
    results.insert(interp.key_in(results, &original)?, original, result.clone())?;
    if most.as_int().is_some_and(|most| results.len() as i128 > most) {
        results.remove_first();
    }
    Ok(result)
}

fn count(counts: &List, which: usize) {
    if let Some(Value::Int(count)) = counts.borrow_mut().get_mut(which) {
        *count += 1;
    }
}
