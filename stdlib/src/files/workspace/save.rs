//! Writes the user's variables.
//! Invariant: a value refers only to earlier ones, except that lists, dicts, sets and closures' variables are filled last.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use frit_gpu::{Array, DType, RandomStream, Runtime};
use frit_interp::arrays::text::{TextArray, TextDType};
use frit_interp::arrays::{Generator, host_scalar};
use frit_interp::{Bytes, ErrorKind, Function, Interpreter, Result, Set, Value, Variable, bail, error, float_repr};

use super::index::{self, Entry, Index, Number, SavedFunction, View};
use super::objects::check_keys;
use super::overwrite;
use crate::files::archive;
use crate::files::contents::Contents;
use crate::files::elements::bytes_of;

/// The most values that are not arrays' elements, counting each item of a list.
const MOST_VALUES: usize = 1_000_000;

/// An array is looked for among this many of its buffer's latest views, so that many views do not take quadratic time.
const VIEWS_COMPARED: usize = 64;

/// Gives how many variables were saved, and the name of each that could not be, with the reason.
/// Unless `is_forced`, it replaces nothing but a workspace whose variables are all saved again.
pub fn save(interp: &mut Interpreter, path: &str, is_forced: bool) -> Result<(usize, Vec<(String, String)>)> {
    // An error that has not been raised yet is the program's, and no reason to leave a variable out.
    interp.settle()?;
    let held = if is_forced { Vec::new() } else { overwrite::variables_in(interp, path)? };
    let (mut table, mut variables, mut left_out) = (Table::default(), Vec::new(), Vec::new());
    let own = interp.globals().into_iter().filter(|(name, _)| &**name != "_" && !name.starts_with("__"));
    let mut own: Vec<_> = own.enumerate().collect();
    // If the index has no room for all, the longest are left out.
    own.sort_by_key(|(_, (_, value))| length(value));
    for (order, (name, value)) in own {
        let before = table.values.len();
        match table.add_whole(interp, &value).and_then(|number| table.count_bytes(&name, before).map(|()| number)) {
            Ok(number) => variables.push((order, (name.to_string(), number))),
            Err(error) if error.kind() == ErrorKind::KeyboardInterrupt => return Err(error),
            Err(error) => {
                table.forget_from(before);
                left_out.push((name.to_string(), error.message().to_owned()));
            }
        }
    }
    overwrite::check_kept(path, &held, variables.iter().map(|(_, (name, _))| name), &left_out)?;
    let (buffers, count) = (table.lay_out_arrays()?, variables.len());
    variables.sort();
    let mut index = Index::new(variables.into_iter().map(|(_, variable)| variable).collect(), table.values);
    index.random = Generator::global_if_used(interp).map(|global| global.stream.get()).map(|own| [own.key, own.block]);
    index.imported_numpy = interp.has_python_functions();
    let json = index.to_json()?;
    archive::write(interp, path, Some((index::MEMBER, &json)), &buffers, false)?;
    Ok((count, left_out))
}

/// The items of a container, or the bytes of a string.
fn length(value: &Value) -> usize {
    let items = value.item_count().or(value.downcast().map(Set::len));
    items.or(value.as_str().map(str::len)).or(value.as_bytes().map(|bytes| bytes.len())).unwrap_or(0)
}

enum Unfilled {
    Container(Value),
    Variable(Variable),
}

#[derive(Default)]
pub(super) struct Table {
    values: Vec<Entry>,
    /// What has been made only to be saved, so that no other value takes its address.
    held: Vec<Value>,
    /// How long the index will be, at most.
    bytes: usize,
    /// The number of each value that has an identity, by its address.
    numbers: HashMap<usize, Number>,
    unfilled: Vec<(Number, Unfilled)>,
    /// The views of each buffer, by its identity, with their numbers.
    views: HashMap<usize, Vec<(Number, Array)>>,
}

impl Table {
    fn forget_from(&mut self, first: Number) {
        self.values.truncate(first);
        self.numbers.retain(|_, number| *number < first);
        self.views.values_mut().for_each(|views| views.retain(|(number, _)| *number < first));
        self.unfilled.clear();
    }

    /// Makes room in the index for a variable, whose new values start at `first`.
    fn count_bytes(&mut self, name: &str, first: Number) -> Result<()> {
        let views = self.views.values().flatten().filter(|(number, _)| *number >= first);
        let later: usize = views.map(|(_, array)| index::array_bytes(array.rank())).sum();
        let bytes = self.bytes + index::bytes_of(&(name, Number::MAX, &self.values[first..]))? + later;
        index::check_length(bytes as u64).map(|()| self.bytes = bytes)
    }

    fn add_whole(&mut self, interp: &mut Interpreter, value: &Value) -> Result<Number> {
        let number = self.add(interp, value)?;
        while let Some((number, unfilled)) = self.unfilled.pop() {
            self.values[number] = match unfilled {
                Unfilled::Container(Value::Dict(dict)) => {
                    check_keys(interp, dict.items().map(|(key, _)| key))?;
                    Entry::Dict { items: self.add_all(interp, dict.items().flat_map(<[Value; 2]>::from))? }
                }
                Unfilled::Container(ref set) if let Some(set) = set.downcast() => self.set(interp, set)?,
                Unfilled::Container(list) => {
                    Entry::List { items: self.add_all(interp, list.sequence_items().unwrap_or_default())? }
                }
                Unfilled::Variable(variable) => {
                    let value = variable.borrow().clone();
                    Entry::Variable { items: self.add_all(interp, value)? }
                }
            };
        }
        Ok(number)
    }

    fn set(&mut self, interp: &mut Interpreter, set: &Set) -> Result<Entry> {
        check_keys(interp, set.items().into_iter())?;
        Ok(Entry::Set { items: self.add_all(interp, set.items())?, frozen: set.is_frozen })
    }

    pub(super) fn add_all(
        &mut self,
        interp: &mut Interpreter,
        items: impl IntoIterator<Item = Value>,
    ) -> Result<Vec<Number>> {
        items.into_iter().map(|item| self.add_nested(interp, &item)).collect()
    }

    pub(super) fn add_nested(&mut self, interp: &mut Interpreter, item: &Value) -> Result<Number> {
        interp.nested("saving", |interp| self.add(interp, item))
    }

    fn push(&mut self, entry: Entry, address: Option<usize>) -> Number {
        self.numbers.extend(address.map(|address| (address, self.values.len())));
        self.values.push(entry);
        self.values.len() - 1
    }

    /// `Entry::None` also holds the place of an entry that is written later.
    fn add(&mut self, interp: &mut Interpreter, value: &Value) -> Result<Number> {
        interp.check_interrupt()?;
        let value = &stream_of(value).unwrap_or_else(|| value.clone());
        if let Some(&number) = value.address().and_then(|address| self.numbers.get(&address)) {
            return Ok(number);
        }
        let (items, bytes) = value.item_count().map_or((0, length(value)), |count| (count, 0));
        index::check_length(bytes as u64)?;
        if self.values.len().max(items) >= MOST_VALUES {
            bail!(ValueError, "a workspace holds at most {MOST_VALUES} values, and an array counts as one");
        }
        let entry = match value {
            Value::None => Entry::None,
            Value::Ellipsis => Entry::Ellipsis,
            Value::Bool(flag) => Entry::Bool { value: *flag },
            Value::NotImplemented => Entry::Builtin { path: "builtins.NotImplemented".into() },
            Value::Int(int) => Entry::Int { value: int.to_string() },
            // Decimal digits take quadratic time.
            Value::BigInt(int) => Entry::Int { value: format!("{:#x}", **int) },
            Value::Float(float) => Entry::Float { value: float_repr(*float) },
            Value::Complex(z) => Entry::Complex { real: float_repr(z.re), imag: float_repr(z.im) },
            Value::Str(text) => Entry::Str { value: text.to_string() },
            Value::DType(dtype) => Entry::DType { dtype: dtype.name().to_owned() },
            Value::Range(range) => {
                Entry::Range { bounds: [range.start, range.stop, range.step], parallel: range.parallel }
            }
            Value::Slice(slice) => {
                let mut add = |item| self.add_nested(interp, item);
                Entry::Slice { items: [add(&slice.start)?, add(&slice.stop)?, add(&slice.step)?] }
            }
            Value::Tuple(tuple) => Entry::Tuple {
                items: self.add_all(interp, tuple.iter().cloned())?,
                name: tuple.names.as_ref().map(|names| names.type_name.to_string()),
                fields: tuple.names.iter().flat_map(|names| &names.fields).map(ToString::to_string).collect(),
            },
            _ if let Some(set) = value.downcast::<Set>().filter(|set| set.is_frozen) => self.set(interp, set)?,
            _ if let Some(bytes) = value.downcast::<Bytes>() => {
                Entry::Bytes { base64: data_encoding::BASE64.encode(&bytes.data.borrow()), mutable: bytes.is_mutable }
            }
            _ if matches!(value, Value::List(_) | Value::Dict(_)) || value.downcast::<Set>().is_some() => {
                self.held.push(value.clone());
                self.unfilled.push((self.values.len(), Unfilled::Container(value.clone())));
                Entry::None
            }
            Value::Scalar(_) | Value::LazyScalar(_) => {
                let scalar = host_scalar(interp, value)?.ok_or_else(|| error!(SystemError, "a scalar has no value"))?;
                let mut bytes = vec![0; scalar.dtype().size()];
                scalar.write(&mut bytes);
                Entry::Scalar { dtype: scalar.dtype().name().to_owned(), bytes }
            }
            Value::Array(array) => {
                let views = self.views.entry(array.buffer_identity()).or_default();
                if let Some((number, _)) = views.iter().rev().take(VIEWS_COMPARED).find(|(_, view)| view.is(array)) {
                    return Ok(*number);
                }
                check_readable(interp.runtime(), array)?;
                views.push((self.values.len(), array.clone()));
                Entry::None
            }
            Value::Function(function) if interp.is_users_own(function) => self.function(interp, function)?,
            _ if let Some(text) = value.downcast::<TextArray>() => self.text(interp, text)?,
            _ if let Some(dtype) = value.downcast::<TextDType>() => Entry::DType { dtype: dtype.code() },
            _ => match (value.downcast::<Generator>(), builtin_path(interp, value)) {
                (Some(generator), _) => {
                    let RandomStream { key, block } = generator.stream.get();
                    Entry::Generator { key, block, children: generator.children.get() }
                }
                (None, Some(path)) => Entry::Builtin { path },
                (None, None) if let Some(entry) = self.object(interp, value)? => entry,
                (None, None) => bail!(TypeError, "this {} cannot be saved", value.type_name()),
            },
        };
        Ok(self.push(entry, value.address()))
    }

    fn text(&mut self, interp: &mut Interpreter, text: &TextArray) -> Result<Entry> {
        let table = self.numbers.get(&text.table.address()).copied().unwrap_or_else(|| {
            let strings = text.table.strings().iter().map(ToString::to_string).collect();
            self.push(Entry::Strings { strings }, Some(text.table.address()))
        });
        Ok(Entry::Text { codes: self.add(interp, &text.codes.clone().into())?, table, width: text.width })
    }

    fn function(&mut self, interp: &mut Interpreter, function: &Function) -> Result<Entry> {
        let (mut defaults, mut captured) = (BTreeMap::new(), BTreeMap::new());
        for (name, default) in function.defaults() {
            defaults.insert(name.to_owned(), self.add_nested(interp, default)?);
        }
        for (name, variable) in function.variables() {
            let address = Rc::as_ptr(variable).addr();
            let number = self.numbers.get(&address).copied().unwrap_or_else(|| {
                self.unfilled.push((self.values.len(), Unfilled::Variable(variable.clone())));
                self.push(Entry::None, Some(address))
            });
            captured.insert(name.to_owned(), number);
        }
        let attributes = function.attributes.get().filter(|own| !own.is_empty());
        let attributes = attributes.map(|own| self.add_nested(interp, &Value::Dict(own.clone()))).transpose()?;
        let (source, class) = (interp.function_source(function), function.code.class_name().map(String::from));
        Ok(Entry::Function(SavedFunction { source, defaults, captured, class, attributes }.into()))
    }

    /// Writes the arrays' entries, and gives the buffers.
    fn lay_out_arrays(&mut self) -> Result<Vec<(String, Contents)>> {
        let mut groups: Vec<_> = self.views.values().filter(|views| !views.is_empty()).collect();
        groups.sort_by_key(|views| views[0].0);
        let mut buffers = Vec::new();
        for views in groups {
            let (name, first) = (buffers.len().to_string(), &views[0].1);
            // A view that is read-only, or repeats its elements, would not come back as it was from those alone.
            let stands_alone =
                views.len() == 1 && first.is_writable() && bytes_of(first) <= first.buffer_bytes() as u64;
            for (number, array) in views {
                let view = (!stands_alone).then(|| Box::new(view_of(array)));
                self.values[*number] = Entry::Array { buffer: name.clone(), view };
            }
            buffers.push((name, Contents::Numbers(if stands_alone { first.clone() } else { whole_buffer(views)? })));
        }
        Ok(buffers)
    }
}

/// Computes the array now, so that one that has failed, or has no room, does not cost the user the others.
fn check_readable(runtime: &Runtime, array: &Array) -> Result<()> {
    if runtime.is_lost(array) {
        bail!(RuntimeError, "it was lost with its device");
    }
    let is_part_of_a_formula = array.is_pending() && bytes_of(array) < array.buffer_bytes() as u64;
    Ok(runtime.sync(&[&if is_part_of_a_formula { runtime.copy(array)? } else { array.clone() }])?)
}

/// The stream of a `Generator`, which is all that needs saving of it.
fn stream_of(value: &Value) -> Option<Value> {
    let generator = value.as_instance().filter(|instance| instance.class().full_name() == "numpy.random.Generator")?;
    generator.field("_stream")
}

fn view_of(array: &Array) -> View {
    let (layout, dtype) = (array.layout(), array.dtype().name().to_owned());
    let (shape, strides) = (layout.shape.to_vec(), layout.strides.to_vec());
    View { dtype, shape, strides, offset: layout.offset, writable: array.is_writable() }
}

/// As a vector of the narrowest dtype among its views. Never as `bool`, whose bytes are read back as 0 or 1.
fn whole_buffer(views: &[(Number, Array)]) -> Result<Array> {
    let narrowest = views.iter().map(|(_, view)| view.dtype()).min_by_key(|dtype| dtype.size());
    let (dtype, any) = (narrowest.filter(|&dtype| dtype != DType::Bool).unwrap_or(DType::UInt8), &views[0].1);
    Ok(any.view_of_buffer(dtype, &[any.buffer_bytes() / dtype.size()], &[1], 0, false)?)
}

/// The dotted name under which frit itself has this value.
fn builtin_path(interp: &mut Interpreter, value: &Value) -> Option<String> {
    let path = match value {
        Value::Module(module) => module.name.to_string(),
        Value::Class(class) if class.namespace().is_none() => class.full_name(),
        Value::Class(_) | Value::Instance(_) | Value::Function(_)
            if let Some((owner, name)) = interp.path_of(value) =>
        {
            format!("{owner}.{name}")
        }
        _ => interp
            .help_for(value)
            .and_then(|help| Some(format!("{}.{}", help.owner, help.signature.split('(').next()?)))?,
    };
    interp.builtin(&path).is_ok_and(|found| found.is(value)).then_some(path)
}
