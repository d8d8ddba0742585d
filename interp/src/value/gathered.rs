//! The arguments of a short call by position, on the stack.
//! Invariant: it binds only calls that fit, so each error is worded by `bind` alone.

use std::mem::MaybeUninit;
use std::ops::Deref;
use std::rc::Rc;

use super::Moving;
use crate::{Dict, Function, Result, Tuple, Value};

pub(crate) struct Gathered {
    /// The first `count` are filled.
    values: [MaybeUninit<Value>; Gathered::MOST],
    count: usize,
}

impl Gathered {
    pub const MOST: usize = 10;

    #[inline(always)]
    pub fn push(&mut self, value: Moving) {
        self.values[self.count].write(value.into_value());
        self.count += 1;
    }

    /// Leaves one value for each parameter, or says that the call does not fit, with nothing changed.
    /// `no_keywords` is an empty dict from an earlier call, which serves again unless something has kept it.
    #[inline(always)]
    pub fn bind(&mut self, function: &Function, no_keywords: &mut Option<Rc<Dict>>) -> Result<bool> {
        if function.takes_exactly(self.count) { Ok(true) } else { self.complete(function, no_keywords) }
    }

    fn complete(&mut self, function: &Function, no_keywords: &mut Option<Rc<Dict>>) -> Result<bool> {
        let (parameters, defaults) = (&function.code.parameters, &function.defaults[..]);
        if defaults.len() > Gathered::MOST || (self.count > parameters.positional && !parameters.has_rest) {
            return Ok(false);
        }
        let given = self.count.min(parameters.positional);
        let optional = &defaults[given..parameters.positional];
        let named = &defaults[parameters.positional + usize::from(parameters.has_rest)..][..defaults.len()
            - parameters.positional
            - usize::from(parameters.has_rest)
            - usize::from(parameters.has_keywords)];
        if optional.iter().any(Option::is_none) || named.iter().any(Option::is_none) {
            return Ok(false);
        }
        for default in optional.iter().flatten() {
            self.push(Moving::cloned(default));
        }
        if parameters.has_rest {
            let rest = Moving::of(Tuple::taking(&mut self.filled()[parameters.positional..]))?;
            self.count = parameters.positional;
            self.push(rest);
        }
        for default in named.iter().flatten() {
            self.push(Moving::cloned(default));
        }
        if parameters.has_keywords {
            no_keywords.take_if(|dict| Rc::strong_count(dict) > 1 || !dict.is_empty());
            self.push(Moving::new(Value::Dict(no_keywords.get_or_insert_with(|| Dict::default().shared()).clone())));
        }
        Ok(true)
    }

    /// Gives each value with its position, and leaves none.
    #[inline(always)]
    pub fn move_out(&mut self, mut take: impl FnMut(usize, Moving)) {
        self.filled().iter_mut().enumerate().for_each(|(position, value)| take(position, Moving::taken(value)));
        self.count = 0;
    }

    #[inline(always)]
    fn filled(&mut self) -> &mut [Value] {
        // SAFETY: these are filled.
        unsafe { self.values[..self.count].assume_init_mut() }
    }
}

impl Default for Gathered {
    #[inline(always)]
    fn default() -> Gathered {
        Gathered { values: [const { MaybeUninit::uninit() }; Gathered::MOST], count: 0 }
    }
}

impl Deref for Gathered {
    type Target = [Value];

    #[inline(always)]
    fn deref(&self) -> &[Value] {
        // SAFETY: these are filled.
        unsafe { self.values[..self.count].assume_init_ref() }
    }
}

impl Drop for Gathered {
    #[inline(always)]
    fn drop(&mut self) {
        self.filled().iter_mut().for_each(Value::empty);
    }
}
