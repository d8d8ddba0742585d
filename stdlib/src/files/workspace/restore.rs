//! Reads saved variables.
//! Invariant: no variable is set until the whole file has been read, so a failure changes nothing.

use std::collections::HashMap;
use std::io::Read;

use frit_gpu::{Array, DType, RandomStream, Scalar};
use frit_interp::arrays::Generator;
use frit_interp::arrays::text::{CODE, Table, TextArray, text_dtype};
use frit_interp::{Bytes, Dict, ErrorKind, Interpreter, Range, Result, Set, Value, Variable, bail, error, limits};

use super::index::{self, Entry, Index, Number, SavedFunction, View, damaged};
use crate::files::archive::Archive;
use crate::files::contents::Contents;
use crate::files::stream::Stream;
use crate::files::{about_file, quoted};

/// Sets the variables that the file holds, leaves the others alone, and gives their number.
pub fn restore(interp: &mut Interpreter, path: &str) -> Result<usize> {
    let variables = about_file(interp, path, |interp| interp.running_only_the_library(|interp| read(interp, path)))?;
    variables.iter().for_each(|(name, value)| interp.set_global(name, value.clone()));
    Ok(variables.len())
}

pub(super) fn open(interp: &Interpreter, path: &str) -> Result<(Archive, Index)> {
    let archive = Archive::open(Stream::open(interp, path)?, path)?;
    if !archive.has(index::MEMBER) {
        return Err(error!(ValueError, "the archive is not a workspace").with_help("load() opens a .npz file"));
    }
    let index = Index::from_json(&archive.read(index::MEMBER, |source, length| {
        index::check_length(length)?;
        let mut json = Vec::new();
        source.take(length).read_to_end(&mut json)?;
        Ok(json)
    })?)?;
    Ok((archive, index))
}

fn read(interp: &mut Interpreter, path: &str) -> Result<Vec<(String, Value)>> {
    let (archive, index) = open(interp, path)?;
    let mut reader = Reader {
        archive,
        values: Vec::new(),
        variables: HashMap::new(),
        buffers: HashMap::new(),
        tables: HashMap::new(),
    };
    for entry in &index.values {
        interp.back_edge()?;
        let value = reader.value(interp, entry)?;
        reader.values.push(value);
    }
    let mut steps: Vec<_> = (0..)
        .zip(&index.values)
        .flat_map(|(number, entry)| reader.stages(entry).iter().map(move |stage| (stage, number)))
        .collect();
    steps.sort_unstable();
    for (_, number) in steps {
        interp.back_edge()?;
        reader.fill(interp, number, &index.values[number])?;
    }
    let variables = index.variables.into_iter().map(|(name, number)| Ok((name, reader.at(number)?)));
    let variables = variables.collect::<Result<_>>()?;
    // Nothing can fail after this.
    if let Some([key, block]) = index.random {
        Generator::global(interp).stream.set(RandomStream { key, block });
    }
    if index.imported_numpy {
        interp.use_python_functions();
    }
    Ok(variables)
}

fn parsed<T: std::str::FromStr>(text: &str) -> Result<T> {
    text.parse().map_err(|_| damaged())
}

fn dtype_named(name: &str) -> Result<DType> {
    DType::ALL.into_iter().find(|dtype| dtype.name() == name).ok_or_else(damaged)
}

/// The order in which entries are filled. A key is hashed only once all that it holds is whole.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    /// Lists, closures' variables, and dicts whose keys hold nothing.
    Plain,
    Classes,
    Instances,
    FrozenSets,
    /// Sets, and the other dicts.
    Hashed,
}

pub(super) struct Reader {
    archive: Archive,
    values: Vec<Value>,
    variables: HashMap<Number, Variable>,
    buffers: HashMap<String, Array>,
    tables: HashMap<Number, Table>,
}

impl Reader {
    pub(super) fn at(&self, number: Number) -> Result<Value> {
        self.values.get(number).cloned().ok_or_else(damaged)
    }

    pub(super) fn all(&self, numbers: &[Number]) -> Result<Vec<Value>> {
        numbers.iter().map(|&number| self.at(number)).collect()
    }

    /// Whatever may hold itself starts empty.
    fn value(&mut self, interp: &mut Interpreter, entry: &Entry) -> Result<Value> {
        Ok(match entry {
            Entry::None => Value::None,
            Entry::Ellipsis => Value::Ellipsis,
            Entry::Bool { value } => (*value).into(),
            Entry::Int { value } => frit_interp::number::parse_int(value, 0).map_err(|_| damaged())?,
            Entry::Float { value } => parsed::<f64>(value)?.into(),
            Entry::Complex { real, imag } => num_complex::Complex64::new(parsed(real)?, parsed(imag)?).into(),
            Entry::Str { value } => value.as_str().into(),
            Entry::Tuple { items, name: None, .. } => Value::tuple(self.all(items)?),
            Entry::Tuple { items, name: Some(name), fields } if fields.len() == items.len() => {
                Value::named_tuple(name, fields.iter().map(String::as_str).zip(self.all(items)?))
            }
            Entry::List { .. } => Value::list([]),
            Entry::Dict { items } if items.len() % 2 == 0 => Dict::default().into(),
            &Entry::Slice { items: [start, stop, step] } => {
                Value::slice(self.at(start)?, self.at(stop)?, self.at(step)?)
            }
            &Entry::Range { bounds: [start, stop, step], parallel } if step != 0 => {
                Range { parallel, ..Range::new(start, stop, step) }.into()
            }
            Entry::Tuple { .. } | Entry::Dict { .. } | Entry::Range { .. } => return Err(damaged()),
            Entry::Strings { strings } => {
                let table = self.tables.entry(self.values.len()).or_default();
                strings.iter().try_for_each(|text| table.code(text).map(drop))?;
                Value::None
            }
            &Entry::Text { codes, table, width } => match (self.at(codes)?, self.tables.get(&table).cloned()) {
                (Value::Array(codes), Some(table))
                    if codes.dtype() == CODE && (1..=limits::STRING_BYTES).contains(&width) =>
                {
                    Value::object(TextArray { codes, table, width })
                }
                _ => return Err(damaged()),
            },
            Entry::DType { dtype } if let Some(dtype) = text_dtype(&dtype.as_str().into()) => Value::object(dtype),
            Entry::DType { dtype } => dtype_named(dtype)?.into(),
            Entry::Scalar { dtype, bytes } => {
                let dtype = dtype_named(dtype)?;
                let is_valid = bytes.len() == dtype.size() && (dtype != DType::Bool || bytes[0] < 2);
                is_valid.then(|| Scalar::read(dtype, bytes)).ok_or_else(damaged)?.into()
            }
            Entry::Array { buffer, view } => self.array(interp, buffer, view.as_deref())?.into(),
            Entry::Function(saved) => self.function(interp, saved)?,
            &Entry::Set { frozen, .. } => Value::object(Set::new(frozen)),
            Entry::Bytes { base64, mutable } => Value::object(Bytes::new(
                data_encoding::BASE64.decode(base64.as_bytes()).map_err(|_| damaged())?,
                *mutable,
            )),
            Entry::Variable { .. } => {
                self.variables.insert(self.values.len(), Variable::default());
                Value::None
            }
            &Entry::Generator { key, block, children } => {
                let stream = Generator::new(RandomStream { key, block });
                stream.children.set(children);
                let over = interp.builtin("numpy.random._generator_over")?;
                interp.call(&over, [Value::object(stream)])?
            }
            Entry::Builtin { path } => {
                let is_public = path.split('.').all(|name| !name.starts_with('_'));
                // Such modules put functions of their own into the user's classes.
                let is_pythons =
                    path.rsplit_once('.').is_some_and(|(owner, _)| interp.registry().names_python_module(owner));
                match (is_public || is_pythons).then(|| interp.builtin(path)) {
                    Some(Ok(found)) => found,
                    _ => bail!(ValueError, "the workspace names {}, which frit lacks", quoted(path)),
                }
            }
            _ => self.object(interp, entry)?,
        })
    }

    fn array(&mut self, interp: &mut Interpreter, name: &str, view: Option<&View>) -> Result<Array> {
        if !self.buffers.contains_key(name) {
            let Contents::Numbers(buffer) = self.archive.array(interp, name)? else { return Err(damaged()) };
            self.buffers.insert(name.to_owned(), buffer);
        }
        let buffer = &self.buffers[name];
        let Some(View { dtype, shape, strides, offset, writable }) = view else { return Ok(buffer.clone()) };
        buffer.view_of_buffer(dtype_named(dtype)?, shape, strides, *offset, *writable).map_err(|_| damaged())
    }

    fn function(&self, interp: &mut Interpreter, saved: &SavedFunction) -> Result<Value> {
        let SavedFunction { source, defaults, captured, class, attributes } = saved;
        let defaults = defaults.iter().map(|(name, &number)| Ok((name.as_str(), self.at(number)?)));
        let captured = captured.iter().map(|(name, number)| Some((name.as_str(), self.variables.get(number)?.clone())));
        let defaults: Vec<_> = defaults.collect::<Result<_>>()?;
        let captured: Vec<_> = captured.collect::<Option<_>>().ok_or_else(damaged)?;
        let function = interp.rebuild_function(source, class.as_deref(), &defaults, &captured).map_err(|error| {
            match error.kind() {
                ErrorKind::MemoryError | ErrorKind::KeyboardInterrupt => error,
                _ => error!(ValueError, "a function in the workspace cannot be read ({error})"),
            }
        })?;
        if let (Value::Function(function), Some(Value::Dict(attributes))) =
            (&function, attributes.map(|own| self.at(own)).transpose()?)
        {
            function.attributes.get_or_init(|| attributes);
        }
        Ok(function)
    }

    /// When an entry is filled. A class takes note of its members again once its set of abstract methods is whole.
    fn stages(&self, entry: &Entry) -> &'static [Stage] {
        let is_simple = |&key: &Number| self.values.get(key).is_some_and(|key| key.address().is_none());
        match entry {
            Entry::List { .. } | Entry::Variable { .. } => &[Stage::Plain],
            Entry::Dict { items } if items.iter().step_by(2).all(is_simple) => &[Stage::Plain],
            Entry::Class(_) => &[Stage::Classes, Stage::Hashed],
            Entry::Instance { .. } => &[Stage::Instances],
            Entry::Set { frozen: true, .. } => &[Stage::FrozenSets],
            Entry::Set { .. } | Entry::Dict { .. } => &[Stage::Hashed],
            _ => &[],
        }
    }

    fn fill(&self, interp: &mut Interpreter, number: Number, entry: &Entry) -> Result<()> {
        match (entry, &self.values[number]) {
            (Entry::List { items }, Value::List(list)) => items.iter().try_for_each(|&at| list.push(self.at(at)?))?,
            (Entry::Dict { items }, Value::Dict(dict)) => {
                for &[key, value] in items.as_chunks().0 {
                    let key = self.at(key)?;
                    dict.insert(interp.key_in(dict, &key).map_err(|_| damaged())?, key, self.at(value)?)?;
                }
            }
            (Entry::Variable { items }, _) => *self.variables[&number].borrow_mut() = self.all(items)?.pop(),
            (Entry::Set { items, .. }, set) if let Some(set) = set.downcast::<Set>() => {
                items.iter().try_for_each(|&at| set.add(interp, self.at(at)?).map_err(|_| damaged()))?
            }
            (_, value) => self.fill_object(interp, value, entry)?,
        }
        Ok(())
    }
}
