//! Nests of tuples, lists, dicts and dataclasses with arrays and numbers at their leaves, such as a model's parameters.
//! Invariant: leaves are visited in the nest's own order, and `None` is an empty nest.

use std::rc::Rc;

use frit_gpu::{Array, Kind};
use frit_interp::arrays::{as_number, dtype_of, fresh, to_array};
use frit_interp::{Dict, Instance, Interpreter, Result, Value, bail};

type Change<'a> = dyn FnMut(&mut Interpreter, &Value) -> Result<Value> + 'a;

/// A nest of the same form, with each leaf changed.
pub fn map(interp: &mut Interpreter, nest: &Value, change: &mut Change<'_>) -> Result<Value> {
    interp.check_interrupt()?;
    let mut inner =
        |interp: &mut Interpreter, item: &Value| interp.nested("walking a nest", |interp| map(interp, item, change));
    if let Some(items) = nest.sequence_items() {
        let items = items.iter().map(|item| inner(interp, item)).collect::<Result<Vec<_>>>()?;
        return like_sequence(nest, items);
    }
    if let (Value::Instance(instance), Some(names)) = (nest, field_names(nest)) {
        let changed = copy_of(instance, None)?;
        for (name, item) in names.iter().filter_map(|name| Some((name.as_str()?, instance.field(name.as_str()?)?))) {
            let storage = changed.slots().filter(|slots| slots.get_str(name).is_some()).or(changed.dict());
            let item = if is_setting(&item) { item } else { inner(interp, &item)? };
            storage.inspect(|storage| storage.insert_str(name, item));
        }
        return Ok(Value::Instance(changed));
    }
    match nest.plain() {
        Value::Dict(dict) => {
            let changed = Dict::default();
            for (key, item) in dict.items() {
                changed.insert(interp.key_in(&changed, &key)?, key, inner(interp, &item)?)?;
            }
            like(nest, changed.into())
        }
        Value::None => Ok(Value::None),
        _ => change(interp, nest),
    }
}

/// A list if the model is one, and otherwise a tuple with the model's names.
pub fn like_sequence(model: &Value, items: Vec<Value>) -> Result<Value> {
    let plain = match model.plain() {
        Value::Tuple(tuple) => match &tuple.names {
            Some(names) => Value::named_tuple(&names.type_name, names.fields.iter().map(Rc::as_ref).zip(items)),
            None => Value::tuple(items),
        },
        _ => Value::list(items),
    };
    like(model, plain)
}

/// `plain`, in the model's class if that is a subclass of a built-in one.
fn like(model: &Value, plain: Value) -> Result<Value> {
    match model.as_instance().filter(|instance| instance.payload().is_some()) {
        Some(instance) => copy_of(instance, Some(plain)).map(Value::Instance),
        None => Ok(plain),
    }
}

/// It runs no `__init__`, which might check or derive what a gradient does not have. A `cached_property` is left behind,
/// since it would still hold what the old fields gave.
fn copy_of(instance: &Instance, payload: Option<Value>) -> Result<Rc<Instance>> {
    let (class, copy) = (instance.class(), Instance::holding(instance.class().clone(), payload)?);
    let is_cached = |name: &str| class.defined(name).is_some_and(|member| member.type_name() == "cached_property");
    for (from, to) in instance.slots().zip(copy.slots()).into_iter().chain(instance.dict().zip(copy.dict())) {
        for (name, item) in from.items() {
            name.as_str().filter(|name| !is_cached(name)).inspect(|name| to.insert_str(name, item));
        }
    }
    Ok(copy)
}

/// Those of a dataclass's instance.
fn field_names(value: &Value) -> Option<Vec<Value>> {
    let Value::Dict(fields) = value.as_instance()?.class().defined("__dataclass_fields__")? else { return None };
    Some(fields.items().map(|(name, _)| name).collect())
}

/// A field that holds no floats, such as a count, a name or a function. It passes through a derivative as it is.
fn is_setting(field: &Value) -> bool {
    match field.plain() {
        Value::Float(_) | Value::Complex(_) | Value::Dict(_) => false,
        Value::Tuple(items) => {
            items.iter().all(|item| !matches!(item, Value::Tuple(_) | Value::List(_)) && is_setting(item))
        }
        Value::List(_) => false,
        other => field_names(other).is_none() && dtype_of(other).is_none_or(|dtype| dtype.kind() < Kind::Float),
    }
}

pub fn leaves(interp: &mut Interpreter, nest: &Value) -> Result<Vec<Array>> {
    let mut found = Vec::new();
    map(interp, nest, &mut |interp, leaf| {
        found.push(leaf_array(interp, leaf)?);
        Ok(Value::None)
    })?;
    Ok(found)
}

/// A nest of the same form with these leaves, one for each of its own. Where it had a number, it has a scalar.
pub fn with_leaves(interp: &mut Interpreter, nest: &Value, leaves: Vec<Array>) -> Result<Value> {
    let mut leaves = leaves.into_iter();
    map(interp, nest, &mut |_, old| match leaves.next() {
        Some(new) => Ok(if matches!(old, Value::Array(_)) { new.into() } else { fresh(new) }),
        None => bail!(RuntimeError, "a list or dict of arguments grew during the call"),
    })
}

/// The leaves of `nest`, in the order of those of `model`, whose form it must have.
pub fn leaves_like(interp: &mut Interpreter, model: &Value, nest: &Value) -> Result<Vec<Array>> {
    let pairs: Option<Vec<(Value, Value)>> = match (model.plain(), nest.plain()) {
        (Value::Instance(own), other) if let Some(names) = field_names(model) => {
            let fields = names.iter().filter_map(|name| Some((name.as_str()?, own.field(name.as_str()?)?)));
            fields
                .filter(|(_, item)| !is_setting(item))
                .map(|(name, item)| Some((item, other.as_instance()?.field(name)?)))
                .collect()
        }
        (Value::None, Value::None) => Some(Vec::new()),
        (Value::Dict(model), Value::Dict(dict)) if model.len() == dict.len() => {
            let pair =
                |(key, item): (Value, Value)| Ok(dict.get(&interp.key_in(dict, &key)?).map(|other| (item, other)));
            model.items().map(pair).collect::<Result<_>>()?
        }
        (Value::None | Value::Dict(_), _) => None,
        _ => match (model.sequence_items(), nest.sequence_items()) {
            (None, _) => return Ok(vec![to_array(interp, nest)?]),
            (Some(models), items) => {
                items.filter(|items| items.len() == models.len()).map(|items| models.into_iter().zip(items).collect())
            }
        },
    };
    let Some(pairs) = pairs else {
        bail!(TypeError, "the tangents must have the form of the arguments, with the same lengths and keys");
    };
    let mut found = Vec::new();
    for (model, nest) in pairs {
        found.extend(interp.nested("walking a nest", |interp| leaves_like(interp, &model, &nest))?);
    }
    Ok(found)
}

pub fn leaf_array(interp: &mut Interpreter, leaf: &Value) -> Result<Array> {
    if !(matches!(leaf, Value::Array(_)) || leaf.is_numpy_scalar() || as_number(leaf).is_some()) {
        bail!(TypeError, "expected an array or a number, not {}", leaf.type_name());
    }
    to_array(interp, leaf)
}
