//! Finds the present values of a loop's inputs, and their patterns.
//!
//! Invariant: a list of numbers is copied into an array, and one that the loop writes is copied back.

use std::rc::Rc;

use frit_gpu::kernel::Const;
use frit_gpu::{Array, DType, Layout, Number, Scalar};

use rustc_hash::FxHashSet;

use super::patterns::{ArrayPattern, Input, MOST_ITEMS, NumType, Path, Pattern};
use crate::formula::{Field, Formula, INT32, Interval};
use crate::nest::Argument;
use frit_interp::arrays::Generator;
use frit_interp::{Instance, Interpreter, List, Result, Value};

/// The present values of a loop's inputs.
#[derive(Default)]
pub struct Bound {
    given: Vec<Value>,
    pub values: Vec<Value>,
    /// The array behind each input that is one, or that is a table.
    pub arrays: Vec<Option<Array>>,
    /// The innermost lists of each table, with the input that each belongs to.
    rows: Vec<(usize, Rc<List>)>,
    /// The fields that the loop assigns, each with the list that stands for it.
    boxes: Vec<(Rc<Instance>, Rc<str>, Value)>,
    /// How many numbers were copied into tables.
    pub copied: usize,
    /// Whether a derivative depends on any of them. Compiled code records nothing for it.
    pub is_traced: bool,
    /// The results of the nest's prologue.
    pub computed: Vec<Const>,
}

impl Bound {
    pub fn new(given: &[Value]) -> Bound {
        Bound { given: given.to_vec(), ..Bound::default() }
    }

    /// The inputs' values, if they all match.
    pub fn matching(interp: &mut Interpreter, given: &[Value], inputs: &[Input]) -> Result<Option<Bound>> {
        let mut bound = Bound::new(given);
        for input in inputs {
            let is_match = match input.pattern {
                Pattern::Appended => bound.add_list(interp, &input.path),
                _ => bound.add(interp, &input.path)? == input.pattern,
            };
            if !is_match {
                return Ok(None);
            }
        }
        Ok(Some(bound))
    }

    /// Says whether it is a list. Its items are not looked at.
    fn add_list(&mut self, interp: &mut Interpreter, path: &Path) -> bool {
        let found = self.follow(interp, path).unwrap_or_default();
        self.arrays.push(None);
        self.values.push(found);
        matches!(self.values.last(), Some(Value::List(_)))
    }

    /// Whether the loop could see a list that it appends to in some other way.
    pub fn reads_what_it_appends_to(&self, inputs: &[Input]) -> bool {
        let is_appended = |input: usize| inputs[input].pattern == Pattern::Appended;
        let read = (0..inputs.len()).filter(|&input| !is_appended(input)).map(|input| self.values[input].clone());
        let rows = self.rows.iter().filter(|(input, _)| !is_appended(*input)).map(|(_, row)| Value::List(row.clone()));
        let appended: Vec<&Value> =
            (0..inputs.len()).filter(|&input| is_appended(input)).map(|input| &self.values[input]).collect();
        // Only a table's outermost and innermost lists are known.
        let is_deep =
            |input: &Input| matches!(input.pattern, Pattern::Array(table) if table.is_table && table.rank > 2);
        !appended.is_empty()
            && (inputs.iter().any(is_deep) || read.chain(rows).any(|value| appended.iter().any(|list| list.is(&value))))
    }

    pub fn add(&mut self, interp: &mut Interpreter, path: &Path) -> Result<Pattern> {
        let found = self.follow(interp, path);
        if let (Path::Codes(_), Some(Value::Array(codes))) = (path, &found) {
            self.copied += codes.size();
        }
        let is_missing = found.is_none();
        self.is_traced |=
            matches!(&found, Some(Value::Array(a) | Value::LazyScalar(a)) if interp.runtime().is_traced(a));
        let value = match found {
            Some(Value::LazyScalar(array)) => Value::Scalar(interp.untraced(|interp| interp.runtime().item(&array))?),
            other => other.unwrap_or_default(),
        };
        self.arrays.push(None);
        let pattern =
            if is_missing { Pattern::Missing } else { interp.untraced(|interp| self.classify(interp, &value))? };
        self.values.push(value);
        Ok(pattern)
    }

    fn follow(&mut self, interp: &mut Interpreter, path: &Path) -> Option<Value> {
        let function =
            |input: usize| if let Value::Function(function) = &self.values[input] { Some(function) } else { None };
        match path {
            &Path::Variable(place) => interp.read(place),
            Path::Constant(value) => Some(value.clone()),
            &Path::Given(position) => self.given.get(position).cloned(),
            Path::Yielded => interp.early_items(),
            Path::Generator => Some(Value::Object(Generator::global(interp))),
            &Path::Captured(input, position) => function(input)?.captured[position].borrow().clone(),
            &Path::Default(input, position) => function(input)?.defaults[position].clone(),
            Path::Item(input, key) => interp.get_item(&self.values[*input], key).ok(),
            Path::Attribute(input, name) => interp.attribute(&self.values[*input], name).ok(),
            Path::Field(input, name) => self.values[*input].as_instance()?.field(name),
            Path::Boxed(input, name) => self.boxed(interp, *input, name),
            &Path::Payload(input) => self.values[input].as_instance()?.payload().cloned(),
            Path::Member(path) => {
                let member = path.find(interp).ok()?;
                let function = member.as_ref().map(|member| member.function().clone());
                (member.map(|member| member.kind) == path.kind).then(|| function.into())
            }
            &Path::Same(a, b) => Some(self.values[a].is(&self.values[b]).into()),
            &(Path::Function(input) | Path::Receiver(input)) => match &self.values[input] {
                Value::Method(method) => {
                    Some(if let Path::Function(_) = path { &method.function } else { &method.receiver }.clone())
                }
                _ => None,
            },
            &(Path::Keys(input) | Path::Values(input)) => match &self.values[input] {
                Value::Dict(dict) if dict.len() <= MOST_ITEMS => {
                    let (keys, values): (Vec<_>, Vec<_>) = dict.items().unzip();
                    Some(Value::tuple(if let Path::Keys(_) = path { keys } else { values }))
                }
                _ => None,
            },
            &Path::Codes(input) => {
                let Value::Str(text) = self.values[input].plain() else { return None };
                let mut codes = text.chars().map(|character| u32::from(character).to_ne_bytes());
                let fill = |piece: &mut [u8]| {
                    piece.as_chunks_mut().0.iter_mut().zip(&mut codes).for_each(|(place, code)| *place = code);
                    frit_gpu::Result::Ok(())
                };
                interp.runtime().array_from_pieces(&[text.characters()], DType::Int32, fill).ok().map(Value::Array)
            }
        }
    }

    /// Two ways to one instance give one list.
    fn boxed(&mut self, interp: &mut Interpreter, input: usize, name: &Rc<str>) -> Option<Value> {
        let instance = self.values[input].as_instance()?.clone();
        if let Some((.., list)) = self.boxes.iter().find(|(other, own, _)| Rc::ptr_eq(other, &instance) && own == name)
        {
            return Some(list.clone());
        }
        let list = Value::list([match instance.field(name)? {
            Value::LazyScalar(array) => Value::Scalar(interp.untraced(|interp| interp.runtime().item(&array)).ok()?),
            number => number,
        }]);
        self.boxes.push((instance, name.clone(), list.clone()));
        Some(list)
    }

    fn classify(&mut self, interp: &mut Interpreter, value: &Value) -> Result<Pattern> {
        if let Some((ty, _)) = NumType::of(value) {
            return Ok(Pattern::Number(ty));
        }
        Ok(match value {
            Value::Array(array) => {
                self.array_pattern(array.clone(), NumType::numpy(array.dtype()), false, array.is_writable())
            }
            Value::Range(range) => Pattern::Range { is_narrow: i128::from(range.len()) <= INT32.1 },
            Value::Tuple(tuple) if tuple.len() <= MOST_ITEMS => {
                Pattern::Sequence { is_list: false, length: tuple.len() }
            }
            Value::Tuple(_) | Value::List(_) => self.table(interp, value)?,
            Value::Dict(_) => Pattern::Dict,
            Value::Slice(_) => Pattern::Slice,
            Value::Function(function) if !function.code.is_library || !function.captured.is_empty() => {
                Pattern::Function(function.code.clone())
            }
            Value::Instance(instance) => Pattern::Instance(instance.class().clone()),
            Value::Method(method) if matches!(method.receiver, Value::Instance(_) | Value::Class(_)) => Pattern::Method,
            Value::Object(_) if value.downcast::<Generator>().is_some() => Pattern::Generator,
            Value::Object(_) | Value::Method(_) if interp.path_of(value).is_none() => {
                Pattern::Other(value.type_name().into())
            }
            Value::Iterator(_) => Pattern::Other(value.type_name().into()),
            _ => Pattern::Exactly(value.clone()),
        })
    }

    fn array_pattern(&mut self, array: Array, element: NumType, is_table: bool, is_writable: bool) -> Pattern {
        let (layout, own) = (array.layout(), self.values.len());
        let is_same = |other: &Option<Array>| other.as_ref().is_some_and(|other| other.shares_buffer(&array));
        let reach: i128 = layout.axes().map(|(extent, stride)| extent as i128 * i128::from(stride.abs().max(1))).sum();
        let pattern = ArrayPattern {
            element,
            rank: array.rank(),
            is_table,
            is_writable,
            may_overlap: may_overlap(layout),
            has_unit_stride: layout.strides.last() == Some(&1),
            is_in_c_order: layout
                .axes()
                .filter(|&(extent, stride)| extent > 1 && stride != 0)
                .is_sorted_by_key(|(_, stride)| -stride.abs()),
            is_narrow: reach.max(array.size() as i128) <= INT32.1,
            buffer: self.arrays.iter().position(is_same).unwrap_or(own),
        };
        self.arrays[own] = Some(array);
        Pattern::Array(pattern)
    }

    /// Copies a rectangular nest of numbers of one type into an array.
    fn table(&mut self, interp: &mut Interpreter, value: &Value) -> Result<Pattern> {
        let mut table = Table::default();
        if !table.read(value, 0) {
            let length = interp.length(value)?;
            return Ok(Pattern::Sequence { is_list: matches!(value, Value::List(_)), length });
        }
        let (own, element) = (self.values.len(), table.element.unwrap_or(NumType::INT));
        let twin =
            self.values.iter().zip(&self.arrays).find_map(|(other, array)| array.clone().filter(|_| other.is(value)));
        let array = match twin {
            Some(array) => array,
            None => {
                self.copied += table.scalars.len();
                self.rows.extend(table.rows.into_iter().map(|row| (own, row)));
                interp.runtime().array_from_scalars(&table.shape, element.dtype, &table.scalars)?
            }
        };
        Ok(self.array_pattern(array, element, true, !table.has_tuples))
    }

    /// Whether a write to a table could miss another way to its numbers: a list that is a row twice, or a `__dict__`.
    pub fn has_shared_rows(&self) -> bool {
        let mut seen = FxHashSet::default();
        let dicts = self.boxes.iter().filter_map(|(instance, ..)| instance.dict().cloned().map(Value::Dict));
        !self.rows.iter().all(|(_, row)| seen.insert(Rc::as_ptr(row)))
            || dicts.into_iter().any(|dict| self.values.iter().any(|value| value.is(&dict)))
    }

    /// Puts a table's numbers back into the lists that they came from.
    pub fn copy_back(&self, interp: &mut Interpreter, pattern: &ArrayPattern) -> Result<()> {
        let Some(array) = self.arrays[pattern.buffer].as_ref().filter(|_| pattern.is_table) else { return Ok(()) };
        let mut scalars = interp.runtime().to_scalars(array)?.into_iter();
        for (_, row) in self.rows.iter().filter(|(input, _)| *input == pattern.buffer) {
            row.borrow_mut()
                .iter_mut()
                .zip(&mut scalars)
                .for_each(|(item, scalar)| *item = pattern.element.value(scalar));
        }
        for (instance, name, list) in self.boxes.iter().filter(|(.., list)| list.is(&self.values[pattern.buffer])) {
            instance.set_field(name, interp.get_item(list, &0.into())?)?;
        }
        Ok(())
    }

    /// The array behind an input that has an array's pattern.
    pub fn array(&self, input: usize) -> &Array {
        self.arrays[input].as_ref().expect("the input matched an array's pattern")
    }

    pub fn field(&self, input: usize, field: Field) -> i128 {
        match (field, &self.values[input]) {
            (Field::Extent(axis), _) => {
                self.arrays[input].as_ref().map_or(0, |array| array.shape()[usize::from(axis)] as i128)
            }
            (Field::Start, Value::Range(range)) => range.start.into(),
            (Field::Stop, Value::Range(range)) => range.stop.into(),
            (Field::Step, Value::Range(range)) => range.step.into(),
            (Field::Count, Value::Range(range)) => range.len().into(),
            (_, Value::Scalar(scalar)) => match scalar.number() {
                Number::Int(int) => int,
                other => other.parts().0 as i128,
            },
            (_, value) => value.as_int().unwrap_or_default(),
        }
    }

    /// The numbers that a proof about these fields and arrays rests on.
    pub fn fingerprint<'a>(&self, fields: &[(usize, Field)], arrays: impl Iterator<Item = &'a Array>) -> Vec<i128> {
        let mut numbers: Vec<i128> = fields.iter().map(|&(input, field)| self.field(input, field)).collect();
        for layout in arrays.map(Array::layout) {
            numbers.push(layout.offset.into());
            numbers.extend(layout.axes().flat_map(|(extent, stride)| [extent as i128, stride.into()]));
        }
        numbers
    }

    /// The bits of an argument that is a number.
    pub fn word(&self, argument: &Argument) -> u64 {
        match *argument {
            Argument::Formula(ref formula, _) => self.evaluate(formula).0 as u64,
            Argument::Word(input, part) => {
                NumType::of(&self.values[input]).map_or(0, |(_, scalar)| scalar.words()[part])
            }
            Argument::Stride(input, axis) => self.array(input).layout().strides[axis] as u64,
            Argument::Computed(result) => self.computed[result].bits,
            Argument::Address(_) | Argument::Capacity(_) => unreachable!("only a launch knows its memory"),
            Argument::Coordinate(_) => unreachable!("each thread has its own"),
        }
    }

    /// The bounds of a formula over all iterations.
    pub fn evaluate(&self, formula: &Formula) -> Interval {
        formula.evaluate(&|input, field| self.field(input, field))
    }
}

/// False if each axis steps over all that the axes of smaller strides reach.
fn may_overlap(layout: &Layout) -> bool {
    let mut axes: smallvec::SmallVec<[_; 4]> = layout.axes().filter(|(extent, _)| *extent > 1).collect();
    axes.sort_unstable_by_key(|(_, stride)| stride.abs());
    let reach = |reach: i128, (extent, stride): (usize, i64)| {
        Some(reach + (extent as i128 - 1) * i128::from(stride.abs())).filter(|_| i128::from(stride.abs()) > reach)
    };
    axes.into_iter().try_fold(0, reach).is_none()
}

#[derive(Default)]
struct Table {
    shape: Vec<usize>,
    element: Option<NumType>,
    scalars: Vec<Scalar>,
    rows: Vec<Rc<List>>,
    has_tuples: bool,
}

impl Table {
    const MOST_AXES: usize = 4;

    fn read(&mut self, value: &Value, axis: usize) -> bool {
        let mut read_items = |items: &[Value]| {
            if self.shape.len() == axis && self.element.is_none() && axis < Table::MOST_AXES {
                self.shape.push(items.len());
            }
            // A nest too large to copy is left to the interpreter.
            !items.is_empty()
                && self.shape.get(axis) == Some(&items.len())
                && frit_interp::limits::reserve_items(&mut self.scalars, items.len()).is_ok()
                && frit_interp::limits::reserve_items(&mut self.rows, 1).is_ok()
                && items.iter().all(|item| self.read(item, axis + 1))
        };
        match value {
            Value::Tuple(tuple) => {
                let is_read = read_items(tuple);
                self.has_tuples = true;
                is_read
            }
            Value::List(list) => {
                let is_read = read_items(&list.borrow());
                self.rows.extend((axis + 1 == self.shape.len()).then(|| list.clone()));
                is_read
            }
            _ => NumType::of(value).is_some_and(|(ty, scalar)| {
                self.scalars.push(scalar);
                axis == self.shape.len() && *self.element.get_or_insert(ty) == ty
            }),
        }
    }
}
