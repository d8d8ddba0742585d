//! Calls across the border.
//! Invariant: the arguments of a call out are alive until Python has returned, and no longer.

use std::rc::Rc;
use std::time::Instant;

use frit_interp::{CallArgs, Value};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use smallvec::SmallVec;

use crate::border::{Crossing, Fallible, Fault, Way};
use crate::helper;
use crate::inward::Hold;

/// A shorter list is copied, even for a function that could do without.
const LONG_LIST: usize = 64;

/// Whom a call out is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Manner {
    /// The package's own helper, which takes NumPy's arrays.
    Helper,
    /// One of the program's operators, or its like.
    Operator,
    /// The program's callee, which may look at who is calling.
    Call,
}

fn is_frits_function(value: &Value) -> bool {
    value.is_callable() && value.foreign().is_none() && value.as_class().is_none()
}

fn has_array(value: &Value) -> bool {
    let is_array = |value: &Value| matches!(value, Value::Array(_));
    match value {
        Value::Tuple(items) => items.iter().any(is_array),
        Value::List(items) => items.borrow().first().is_some_and(is_array),
        _ => is_array(value),
    }
}

fn is_long_list(value: &Value) -> bool {
    matches!(value, Value::List(items) if items.borrow().len() >= LONG_LIST)
}

impl<'py> Crossing<'_, 'py> {
    pub fn call_python(&mut self, callee: &Bound<'py, PyAny>, args: &CallArgs, manner: Manner) -> Fallible<Value> {
        if self.interp.python.costs.is_none() {
            return self.call_unmeasured(callee, args, manner);
        }
        let copied = |cx: &Self| cx.interp.runtime().stats().map(|stats| stats.bytes_to_host + stats.bytes_to_device);
        // The arguments' own kernels are no part of Python's time.
        self.interp
            .runtime()
            .sync(&args.values().flat_map(Value::arrays).collect::<Vec<_>>().iter().collect::<Vec<_>>())?;
        let (origin, bytes, in_frit, start) =
            (self.interp.origin(), copied(self)?, self.border.time_in_frit.get(), Instant::now());
        let result = self.call_unmeasured(callee, args, manner);
        let time = start.elapsed().saturating_sub(self.border.time_in_frit.get().saturating_sub(in_frit));
        let bytes = copied(self)? - bytes;
        if let Some(cost) = self.interp.python.costs.as_mut().map(|costs| costs.entry(origin).or_default()) {
            cost.calls += 1;
            cost.seconds += time.as_secs_f64();
            cost.bytes_copied += bytes;
        }
        result
    }

    fn call_unmeasured(&mut self, callee: &Bound<'py, PyAny>, args: &CallArgs, manner: Manner) -> Fallible<Value> {
        let is_program = manner != Manner::Helper;
        let way = if is_program { self.way_for(callee, args)? } else { Way::Numpy };
        let takes_any_sequence = is_program
            && args.values().any(is_long_list)
            && self.consult(helper!(self.py, "frit._inspection", "takes_any_sequence")?, (callee,))?.is_truthy()?;
        if matches!(way, Way::Numpy) && !takes_any_sequence {
            self.compute_together(args)?;
        }
        // SciPy and its like only pass `args` on to the function, so those arrays may stay on the card.
        let is_passed_on = |name: &str| name == "args" && args.values().any(is_frits_function);
        let convert = |cx: &mut Self, name: &str, value: &Value| match cx.border.namesakes.given_as(name, value, cx.py)
        {
            Some(given) => Ok(given),
            None if is_passed_on(name) || (takes_any_sequence && is_long_list(value)) => cx.by_reference(value),
            None => cx.outward(value, &way),
        };
        // As in `setattr`, an argument may be named by the one before it.
        let names = std::iter::once("").chain(args.positional.iter().map(|value| value.as_str().unwrap_or_default()));
        let names = names.map(|name| if is_passed_on(name) { "" } else { name });
        let positional = names.zip(&args.positional).map(|(name, value)| convert(self, name, value));
        let positional = positional.collect::<Fallible<SmallVec<[_; 4]>>>()?;
        let positional = PyTuple::new(self.py, positional)?;
        let keywords = (!args.keywords.is_empty()).then(|| PyDict::new(self.py));
        for ((name, value), keywords) in args.keywords.iter().zip(keywords.iter().cycle()) {
            keywords.set_item(&**name, convert(self, name, value)?)?;
        }
        let (caller, handling) =
            if manner == Manner::Call { (self.caller()?, self.show_handled()?) } else { (None, None) };
        let result = self.pythons_turn(|| match caller {
            Some(caller) => caller.call1((callee, &positional, &keywords)),
            None => callee.call(&positional, keywords.as_ref()),
        })?;
        positional.iter().try_for_each(|argument| self.border.proxies.watch(&argument))?;
        drop((positional, keywords, handling));
        self.inward(&result, Hold::Result)
    }

    /// Arrays that come from one pending expression are best computed by one plan.
    fn compute_together(&self, args: &CallArgs) -> Fallible<()> {
        const LOOKED_AT: usize = 256;
        let may_hold_arrays =
            |value: &&Value| matches!(value, Value::Array(_) | Value::LazyScalar(_) | Value::List(_) | Value::Tuple(_));
        let arrays = args.values().filter(may_hold_arrays).flat_map(|value| value.arrays_among(LOOKED_AT));
        let is_whole = |array: &frit_gpu::Array| array.size() * array.dtype().size() >= array.buffer_bytes();
        let pending: Vec<_> = arrays.filter(|array| array.is_pending() && is_whole(array)).collect();
        if pending.len() > 1 {
            self.interp.runtime().compute(&pending.iter().collect::<Vec<_>>())?;
        }
        Ok(())
    }

    fn way_for(&mut self, callee: &Bound<'py, PyAny>, args: &CallArgs) -> Fallible<Way> {
        let is_own = matches!(*self.border.way.borrow(), Way::Own);
        if is_own && self.consult(helper!(self.py, "frit._inspection", "takes_own_arrays")?, (callee,))?.is_truthy()? {
            return Ok(Way::Own);
        }
        if !(self.border.mirrors.knows_tensors() && args.values().any(has_array))
            || self.interp.runtime().device()?.target().is_host()
        {
            return Ok(Way::Numpy);
        }
        let others = args.values().filter(|value| value.foreign().is_some() || value.as_str().is_some());
        let others = others.map(|value| self.outward(value, &Way::Numpy)).collect::<Fallible<Vec<_>>>()?;
        let converter = self.consult(helper!(self.py, "frit._tensors", "converter_for")?, (callee, others))?;
        Ok(if converter.is_none() { Way::Numpy } else { Way::Through(Rc::new(converter.unbind())) })
    }

    /// Calls one of frit's functions for Python.
    pub fn call_with_objects(
        &mut self,
        callee: &Value,
        positional: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
        way: &Way,
    ) -> Fallible<Bound<'py, PyAny>> {
        self.note_operation()?;
        let given = &self.border.namesakes.given;
        let outer = given.borrow().len();
        let result = self.in_way(way, |cx| {
            let args = cx.arguments(positional, keywords, way.hold())?;
            let objects = keywords.filter(|_| !matches!(way, Way::Own)).into_iter().flatten();
            let named = args.keywords.iter().zip(objects);
            given
                .borrow_mut()
                .extend(named.map(|((name, value), (_, object))| (name.clone(), value.clone(), object.unbind())));
            // One operation of `frit.numpy` is over too soon for that to pay.
            let result = if let Way::Own = way {
                cx.interp.call(callee, args)
            } else {
                cx.detached(|interp| interp.call(callee, args))
            };
            result.map_err(Fault::from)
        });
        let spent = given.borrow_mut().split_off(outer);
        drop(spent);
        let result = self.outward(&result?, way)?;
        // NumPy's `+=` keeps what is returned, and frit's own view of an argument is parted from it after the call.
        let out = keywords.filter(|_| matches!(way, Way::Own)).map(|keywords| keywords.get_item("out")).transpose()?;
        Ok(match out.flatten() {
            Some(out) => helper!(self.py, "frit._array", "given_outputs")?.call1((result, out))?,
            None => result,
        })
    }

    /// Does `work` for a call that has come in this way.
    pub fn in_way<T>(&mut self, way: &Way, work: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.border.way.replace(way.clone());
        let result = work(self);
        self.border.way.replace(outer);
        result
    }

    pub fn arguments(
        &mut self,
        positional: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
        hold: Hold,
    ) -> Fallible<CallArgs> {
        let mut args = CallArgs::default();
        for item in positional {
            args.positional.push(self.inward(&item, hold)?);
        }
        for (name, item) in keywords.into_iter().flatten() {
            args.keywords.push((name.extract::<&str>()?.into(), self.inward(&item, hold)?));
        }
        Ok(args)
    }
}
