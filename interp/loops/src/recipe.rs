//! Makes the interpreter's values from the words that a kernel leaves.
//!
//! Invariant: a recipe takes the same number of words whatever they hold.

use std::rc::Rc;

use frit_gpu::kernel::Const;
use frit_gpu::{DType, Layout, Scalar};

use crate::inputs::{Bound, NumType};
use crate::launch::Arena;
use crate::nest::Owner;
use frit_interp::{BinaryOp, CallArgs, Class, Instance, Interpreter, Result, Value};

/// What a record's items are.
#[derive(Clone, PartialEq)]
pub enum Compound {
    Tuple,
    List,
    /// Start, stop, step and length.
    Range {
        is_parallel: bool,
    },
    Slice,
    /// A tuple of keys, and one of values. It cannot be changed.
    Dict,
    Zip,
    /// The iterable and the first number.
    Enumerate,
    Reversed,
    /// Part of a sequence: the sequence, the first position, the step and the count.
    Rest,
    /// A built-in method of the one item.
    Method(Rc<str>),
    /// A function and its first argument.
    Bound,
    /// A string whose characters are looked at. The one item is their code points, as a tuple or an array.
    Characters,
    /// The items' texts, joined.
    Text,
    /// A field of an f-string: the value and its format.
    Field(Option<char>),
    /// `format.format(*values)`
    Format,
    /// `format % values`
    Percent,
    /// A class of exceptions and its arguments.
    Exception,
    /// The tuple inside it or `None`, and then its fields.
    Instance(Fields),
    /// The two arguments of `super`.
    Super,
}

/// An instance's class, and the attributes that it has been given so far.
#[derive(Clone)]
pub struct Fields {
    pub class: Rc<Class>,
    pub names: Vec<Rc<str>>,
}

impl PartialEq for Fields {
    fn eq(&self, other: &Fields) -> bool {
        Rc::ptr_eq(&self.class, &other.class) && self.names == other.names
    }
}

pub enum Recipe {
    Known(Value),
    Input(usize),
    Number(NumType),
    Record(Compound, Vec<Recipe>),
    /// A tag, and then the words of every choice.
    Either(Vec<(u32, Recipe)>),
    /// The address of one of these arrays, an offset from there, the extents and the strides.
    View {
        owners: Rc<[Owner]>,
        rank: usize,
        /// Whether the interpreter might have laid out its elements in another order.
        has_doubtful_order: bool,
        /// Whether it is another object than its owner, even with the same layout.
        is_derived: bool,
    },
    /// The elements themselves.
    Small(DType, Vec<usize>),
}

pub struct Reader<'a> {
    pub words: &'a [u64],
    pub bound: &'a Bound,
    /// The address of each input that is an array.
    pub addresses: &'a [u64],
    pub arena: &'a Arena,
}

impl<'a> Reader<'a> {
    fn take(&mut self, count: usize) -> &'a [u64] {
        let (taken, rest) = self.words.split_at(count);
        self.words = rest;
        taken
    }

    fn scalar(&mut self, dtype: DType) -> Scalar {
        Scalar::from_words(dtype, self.take(dtype.parts()))
    }

    pub fn values<'r>(
        &mut self,
        interp: &mut Interpreter,
        recipes: impl IntoIterator<Item = &'r Recipe>,
    ) -> Result<Vec<Value>> {
        recipes.into_iter().map(|recipe| self.value(interp, recipe)).collect()
    }

    pub fn value(&mut self, interp: &mut Interpreter, recipe: &Recipe) -> Result<Value> {
        Ok(match recipe {
            Recipe::Known(value) => value.clone(),
            &Recipe::Input(input) => self.bound.values[input].clone(),
            Recipe::Number(ty) => ty.value(self.scalar(ty.dtype)),
            Recipe::Record(form, items) => self.values(interp, items).and_then(|items| record(interp, form, items))?,
            Recipe::Either(choices) => {
                let (tag, mut chosen) = (self.take(1)[0], Value::None);
                for (number, choice) in choices {
                    match u64::from(*number) == tag {
                        true => chosen = self.value(interp, choice)?,
                        false => drop(self.take(choice.words())),
                    }
                }
                chosen
            }
            &Recipe::View { ref owners, rank, is_derived, .. } => {
                let (address, layout) = view_in(self.take(words_of_view(rank)), rank);
                let arrays = owners.iter().filter_map(Owner::input).filter(|&input| self.addresses[input] == address);
                let mut views = arrays.filter_map(|input| {
                    let array = self.bound.arrays[input].as_ref()?;
                    Some((input, array, Layout { offset: array.layout().offset + layout.offset, ..layout.clone() }))
                });
                let itself = views.clone().find(|(_, array, layout)| **array.layout() == *layout && !is_derived);
                match (itself, views.next()) {
                    (Some((input, ..)), _) => self.bound.values[input].clone(),
                    (None, Some((_, array, layout))) => array.with_layout(layout).into(),
                    (None, None) => self.arena.array_at(interp.runtime(), address, layout, is_derived)?.into(),
                }
            }
            Recipe::Small(dtype, shape) => {
                let scalars: Vec<Scalar> = (0..shape.iter().product()).map(|_| self.scalar(*dtype)).collect();
                interp.runtime().array_from_scalars(shape, *dtype, &scalars)?.into()
            }
        })
    }
}

fn words_of_view(rank: usize) -> usize {
    2 + 2 * rank
}

/// The owner's address, and the layout from there.
fn view_in(words: &[u64], rank: usize) -> (u64, Layout) {
    let axes =
        words[2..2 + rank].iter().zip(&words[2 + rank..]).map(|(&extent, &stride)| (extent as usize, stride as i64));
    (words[0], Layout::from_axes(axes, words[1] as i64))
}

impl Recipe {
    /// Tells the arena how much of its places these words show. That must be known before any of them is copied out.
    pub fn claim(&self, words: &[u64], arena: &Arena) {
        self.for_each_view(0, &mut |view, _, first| {
            if let &Recipe::View { rank, .. } = view {
                let (address, layout) = view_in(&words[first..], rank);
                arena.claim(address, &layout);
            }
        });
    }

    /// Visits each view that it makes, with the position of that view's first word.
    pub fn for_each_view(&self, first: usize, visit: &mut impl FnMut(&Recipe, &[Owner], usize)) {
        let mut in_turn = |first: usize, parts: &mut dyn Iterator<Item = &Recipe>| {
            parts.fold(first, |first, part| {
                part.for_each_view(first, visit);
                first + part.words()
            });
        };
        match self {
            Recipe::Record(_, items) => in_turn(first, &mut items.iter()),
            Recipe::Either(choices) => in_turn(first + 1, &mut choices.iter().map(|(_, choice)| choice)),
            Recipe::View { owners, .. } => visit(self, owners, first),
            _ => {}
        }
    }

    fn words(&self) -> usize {
        match self {
            Recipe::Known(_) | Recipe::Input(_) => 0,
            Recipe::Number(ty) => ty.dtype.parts(),
            Recipe::Record(_, items) => items.iter().map(Recipe::words).sum(),
            Recipe::Either(choices) => 1 + choices.iter().map(|(_, choice)| choice.words()).sum::<usize>(),
            &Recipe::View { rank, .. } => words_of_view(rank),
            Recipe::Small(dtype, shape) => dtype.parts() * shape.iter().product::<usize>(),
        }
    }
}

fn record(interp: &mut Interpreter, form: &Compound, items: Vec<Value>) -> Result<Value> {
    let mut call = |name: &str, args: &[Value]| {
        interp.builtin(name).and_then(|function| interp.call(&function, CallArgs::new(args.to_vec())))
    };
    match form {
        Compound::Tuple => Ok(Value::tuple(items)),
        Compound::List => Ok(Value::list(items)),
        Compound::Range { is_parallel } => call(if *is_parallel { "prange" } else { "range" }, &items[..3]),
        Compound::Slice => call("slice", &items),
        Compound::Dict => call("zip", &items).and_then(|pairs| call("dict", &[pairs])),
        Compound::Zip => call("zip", &items),
        Compound::Enumerate => call("enumerate", &items),
        Compound::Reversed => call("reversed", &items),
        Compound::Format => call("str.format", &items),
        Compound::Characters => {
            let codes = match &items[0] {
                Value::Array(codes) => interp.runtime().to_scalars(codes)?.into_iter().map(Value::Scalar).collect(),
                codes => interp.collect(codes)?,
            };
            let character = |code: &Value| Ok(char::from_u32(interp.to_int(code)? as u32).unwrap_or_default());
            Ok(codes.iter().map(character).collect::<Result<String>>()?.into())
        }
        Compound::Method(name) => interp.attribute(&items[0], name),
        Compound::Text => Ok(items.iter().map(|item| interp.str(item)).collect::<Result<String>>()?.into()),
        Compound::Field(conversion) => {
            let shown =
                conversion.map_or(Ok(items[0].clone()), |how| interp.converted(&items[0], how).map(Value::from))?;
            interp.format(&shown, items[1].as_str().unwrap_or_default()).map(Value::from)
        }
        Compound::Percent => interp.binary(BinaryOp::Mod, items[0].clone(), items[1].clone()),
        Compound::Exception => interp.call(&items[0], CallArgs::new(items[1..].to_vec())),
        Compound::Bound => Ok(Value::method(items[1].clone(), items[0].clone())),
        Compound::Instance(Fields { class, names }) => {
            let instance =
                Instance::holding(class.clone(), Some(items[0].clone()).filter(|payload| !payload.is_none()))?;
            names.iter().zip(&items[1..]).try_for_each(|(name, item)| instance.set_field(name, item.clone()))?;
            Ok(Value::Instance(instance))
        }
        Compound::Super => call("super", &items),
        Compound::Rest => unreachable!("only the loop's own iterator has this form, and the interpreter has that"),
    }
}

/// A reduction's result, whose register may be wider than its dtype.
pub fn accumulated(dtype: DType, words: &[u64]) -> Scalar {
    match dtype {
        DType::Float16 | DType::BFloat16 => {
            Scalar::from(Const { ty: dtype.register(), bits: words[0] }.as_float()).cast(dtype)
        }
        _ => Scalar::from_words(dtype, words),
    }
}
