//! The methods of dicts, and their views.
//! Invariant: a view holds the dict itself, so it sees later changes.

use std::rc::Rc;

use frit_interp::{
    Args, BinaryOp, Builtin, CompareOp, Dict, DictPart, Interpreter, Iter, Object, Registry, Result, Set, Value, error,
};

const METHODS: &[Builtin] = &[
    Builtin::new("keys(self)", "A view of the keys.", ("list({'a': 1}.keys())", "['a']"), |_, args| {
        view(args, DictPart::Keys)
    }),
    Builtin::new("values(self)", "A view of the values.", ("list({'a': 1}.values())", "[1]"), |_, args| {
        view(args, DictPart::Values)
    }),
    Builtin::new(
        "items(self)",
        "A view of the pairs of key and value.",
        ("list({'a': 1}.items())", "[('a', 1)]"),
        |_, args| view(args, DictPart::Items),
    ),
    Builtin::new(
        "get(self, key, default=None, /)",
        "The key's value, or `default`.",
        ("{'a': 1}.get('b', 0)", "0"),
        |interp, args| Ok(dict(args)?.get(&interp.key_in(dict(args)?, &args[1])?).unwrap_or_else(|| args[2].clone())),
    ),
    Builtin::new(
        "setdefault(self, key, default=None, /)",
        "The key's value, which is first set to `default` if there is none.",
        ("d = {}; d.setdefault('a', []).append(1); d", "{'a': [1]}"),
        |interp, args| {
            interp.before_change()?;
            let (dict, key) = (dict(args)?, interp.key_in(dict(args)?, &args[1])?);
            dict.get(&key)
                .map_or_else(|| dict.insert(key, args[1].clone(), args[2].clone()).map(|()| args[2].clone()), Ok)
        },
    ),
    Builtin::new(
        "pop(self, key, default=..., /)",
        "Removes a key, and gives its value or `default`.",
        ("{'a': 1}.pop('a')", "1"),
        |interp, args| {
            interp.before_change()?;
            let removed = dict(args)?.remove(&interp.key_in(dict(args)?, &args[1])?);
            removed.or_else(|| args.given(2).cloned()).ok_or_else(|| interp.missing_key(&args[0], &args[1]))
        },
    ),
    Builtin::new(
        "popitem(self)",
        "Removes the newest key, and gives it with its value.",
        ("{'a': 1}.popitem()", "('a', 1)"),
        |interp, args| {
            interp.before_change()?;
            let (key, value) =
                dict(args)?.pop_last().ok_or_else(|| error!(KeyError, "popitem(): dictionary is empty"))?;
            Ok(Value::tuple([key, value]))
        },
    ),
    Builtin::new(
        "update(self, pairs=(), /, **items)",
        "Sets keys from pairs, a dict or keywords.",
        ("d = {'a': 1}; d.update(b=2); d", "{'a': 1, 'b': 2}"),
        |interp, args| {
            interp.before_change()?;
            args[1..].iter().try_for_each(|source| interp.update_dict(dict(args)?, source)).map(Value::from)
        },
    ),
    Builtin::new("copy(self)", "A new dict of the same items.", ("{'a': 1}.copy()", "{'a': 1}"), |interp, args| {
        let copy = Dict::default();
        interp.update_dict(&copy, &args[0]).map(|()| copy.into())
    }),
    Builtin::new("clear(self)", "Removes all items.", ("d = {'a': 1}; d.clear(); d", "{}"), |interp, args| {
        interp.before_change()?;
        dict(args).map(|dict| dict.clear()).map(Value::from)
    }),
];

const FROM_KEYS: Builtin = Builtin::new(
    "fromkeys(keys, value=None, /)",
    "A new dict with one value for all keys.",
    ("dict.fromkeys('ab', 0)", "{'a': 0, 'b': 0}"),
    |interp, args| {
        let dict = Dict::default();
        for key in interp.collect(&args[0])? {
            dict.insert(interp.key_in(&dict, &key)?, key, args[1].clone())?;
        }
        Ok(dict.into())
    },
);

pub(super) fn register(registry: &mut Registry) {
    registry.methods("dict", METHODS);
    registry.static_methods("dict", &[FROM_KEYS]);
}

fn dict<'a>(args: &'a Args) -> Result<&'a Rc<Dict>> {
    if let Value::Dict(dict) = &args[0] { Ok(dict) } else { Err(args.wrong_type(0, "a dict")) }
}

struct View {
    dict: Rc<Dict>,
    part: DictPart,
}

fn view(args: &Args, part: DictPart) -> Result<Value> {
    Ok(Value::object(View { dict: dict(args)?.clone(), part }))
}

impl View {
    /// Views of keys and of items act as sets do.
    fn is_like_a_set(&self) -> bool {
        self.part != DictPart::Values
    }

    fn list(&self) -> Value {
        Value::list(self.dict.items().map(|(key, value)| self.part.of(key, value)))
    }
}

impl Object for View {
    fn type_name(&self) -> &str {
        match self.part {
            DictPart::Keys => "dict_keys",
            DictPart::Values => "dict_values",
            DictPart::Items => "dict_items",
        }
    }

    fn special_methods(&self) -> &'static [&'static str] {
        if self.part == DictPart::Values {
            &["len iter reversed"]
        } else {
            &["len iter reversed contains and rand or ror xor rxor sub rsub unhashable"]
        }
    }

    fn references(&self) -> Vec<Value> {
        vec![Value::Dict(self.dict.clone())]
    }

    fn repr(&self, interp: &mut Interpreter) -> Result<String> {
        Ok(format!("{}({})", self.type_name(), interp.repr(&self.list())?))
    }

    fn binary(&self, interp: &mut Interpreter, op: BinaryOp, other: &Value, reflected: bool) -> Result<Option<Value>> {
        if !self.is_like_a_set() || !matches!(op, BinaryOp::BitAnd | BinaryOp::BitOr | BinaryOp::BitXor | BinaryOp::Sub)
        {
            return Ok(None);
        }
        let own = self.list();
        let (left, right) = if reflected { (other, &own) } else { (&own, other) };
        Set::of(interp, left, false)?.combined(interp, op, right).map(|set| Some(Value::object(set)))
    }

    fn compare(&self, interp: &mut Interpreter, op: CompareOp, other: &Value) -> Result<Option<Value>> {
        let is_set = other.downcast::<View>().is_some_and(View::is_like_a_set) || other.downcast::<Set>().is_some();
        if !self.is_like_a_set() || !is_set {
            return Ok(None);
        }
        let test = if op == CompareOp::Ne { CompareOp::Eq } else { op };
        let mut holds = test.accepts(Some(self.dict.len().cmp(&interp.length(other)?)));
        let is_larger = matches!(op, CompareOp::Gt | CompareOp::Ge);
        for item in interp.collect(&if is_larger { other.clone() } else { self.list() })? {
            holds = holds
                && if is_larger {
                    self.contains(interp, &item)? == Some(true)
                } else {
                    interp.contains(other, &item)?
                };
        }
        Ok(Some((holds != (op == CompareOp::Ne)).into()))
    }

    fn contains(&self, interp: &mut Interpreter, item: &Value) -> Result<Option<bool>> {
        let (key, value) = match (self.part, item) {
            (DictPart::Keys, _) => (item, None),
            (DictPart::Items, Value::Tuple(pair)) if pair.len() == 2 => (&pair[0], Some(&pair[1])),
            _ => return Ok((self.part == DictPart::Items).then_some(false)),
        };
        match (self.dict.get(&interp.key_in(&self.dict, key)?), value) {
            (Some(found), Some(value)) => interp.equals(&found, value).map(Some),
            (found, _) => Ok(Some(found.is_some())),
        }
    }

    fn iterate(&self, _: &mut Interpreter) -> Result<Option<Iter>> {
        Ok(Some(Iter::from_dict(self.dict.clone(), self.part)))
    }

    fn length(&self, _: &mut Interpreter) -> Result<Option<usize>> {
        Ok(Some(self.dict.len()))
    }
}
