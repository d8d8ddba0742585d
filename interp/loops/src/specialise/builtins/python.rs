//! Python's built-in functions on sequences, strings, dicts and types. Those that are loops are in `library/python.gpu`.

use frit_gpu::DType;
use frit_interp::Value;

use super::folding::zero_of;
use super::{Primitives, given, rest};
use crate::recipe::Compound;
use crate::specialise::code::Args;
use crate::specialise::symbols::Sym;
use crate::specialise::{Specialiser, Staged};

pub(super) const PRIMITIVES: Primitives = &[
    ("builtins.range", |this, args| this.range_from(args, false)),
    ("builtins.prange", |this, args| this.range_from(args, true)),
    ("builtins.slice", |this, args| match given(&args[1]) {
        Some(_) => this.record(Compound::Slice, args.to_vec()),
        None => this.record(Compound::Slice, [Sym::NONE, args[0].clone(), Sym::NONE]),
    }),
    ("builtins.len", |this, args| match &args[0] {
        Sym::Record(Compound::Zip | Compound::Enumerate | Compound::Reversed, _) => Err(this.no_form("len")),
        sized if let Some(length) = this.special_length(sized)? => Ok(length),
        dict if this.is_dict(dict) => this.entries(dict).and_then(|[keys, _]| this.length(&keys)).map(Sym::from),
        sized => this.length(sized).map(Sym::from),
    }),
    ("builtins.enumerate", |this, args| {
        let start = this.index_number(&args[1])?;
        this.iterator(Compound::Enumerate, &args[..1], Some(start.into()))
    }),
    ("builtins.zip", |this, args| match rest(&args[0]) {
        parts @ [_, ..] if !this.option(&args[1])? => this.iterator(Compound::Zip, parts, None),
        _ => Err(this.no_form("zip")),
    }),
    ("builtins.reversed", |this, args| match &args[0] {
        Sym::Record(Compound::Zip | Compound::Enumerate | Compound::Reversed, _) => Err(this.no_form("reversed")),
        _ => this.iterator(Compound::Reversed, args, None),
    }),
    ("builtins.tuple", |this, args| this.fixed_items(&args[0]).map(Sym::tuple)),
    ("builtins.list", |this, args| match this.has_long_length(&args[0])? {
        true => this.list_of(&args[0]),
        false => Ok(Sym::record(Compound::List, this.fixed_items(&args[0])?)),
    }),
    ("builtins.sum", |this, args| this.numpy_or_python("sum", args, given(&args[1]).is_none())),
    ("builtins.any", |this, args| this.numpy_or_python("any", args, true)),
    ("builtins.all", |this, args| this.numpy_or_python("all", args, true)),
    ("builtins.next", |this, args| match args[0] {
        Sym::Generator(_) | Sym::Record(Compound::Zip | Compound::Enumerate | Compound::Reversed, _) => {
            this.call_form("builtins.next", args)
        }
        _ => Err(this.no_form("next")),
    }),
    ("builtins.str", |this, args| match args[1..].iter().all(Sym::is_none) {
        true => this.record(Compound::Text, [args[0].clone()]),
        false => Err(this.no_form("str")),
    }),
    ("builtins.ord", |this, args| match &args[0] {
        Sym::Record(Compound::Characters, codes) => this.ordinal(&codes[0]).map(Sym::from),
        _ => Err(this.no_form("ord")),
    }),
    ("builtins.isinstance", |this, args| this.is_instance(&args[0], &args[1]).map(|holds| this.flag(holds))),
    ("builtins.type", |this, args| match &this.samples(&args[0])?[..] {
        [sample] if given(&args[1]).is_none() => Ok(Sym::Known(this.interp.class_of(sample).into())),
        _ => Err(this.no_form("type")),
    }),
    ("str.format", |this, args| match this.keywords_of(&args[2])?[..] {
        [] => this.record(Compound::Format, args[..1].iter().chain(rest(&args[1])).cloned()),
        _ => Err(this.no_form("format")),
    }),
    ("dict.keys", |this, args| this.entries(&args[0]).map(|[keys, _]| keys)),
    ("dict.values", |this, args| this.entries(&args[0]).map(|[_, values]| values)),
    ("dict.items", |this, args| Ok(Sym::record(Compound::Zip, this.entries(&args[0])?))),
    ("dict.get", |this, args| this.call_form("builtins._get", args)),
];

impl<'b> Specialiser<'_, 'b> {
    /// From `start`, `stop` and `step`.
    fn range_from(&mut self, args: &[Sym<'b>], is_parallel: bool) -> Staged<Sym<'b>> {
        let (start, stop) = match given(&args[1]) {
            Some(stop) => (self.index_number(&args[0])?, self.index_number(stop)?),
            None => (self.int(0), self.index_number(&args[0])?),
        };
        self.index_number(&args[2]).and_then(|step| self.range(start, stop, step, is_parallel))
    }

    fn iterator(&mut self, form: Compound, sources: &[Sym<'b>], option: Option<Sym<'b>>) -> Staged<Sym<'b>> {
        match sources
            .iter()
            .find(|source| matches!(source, Sym::Number(_)) || (source.is_array() && source.extents().is_empty()))
        {
            Some(single) => Err(self.unexpected("iterating", single)),
            None => self.record(form, sources.iter().cloned().chain(option)),
        }
    }

    /// One of the built-ins that are NumPy's for an array, if it `is_alone`. The last argument has NumPy's keywords.
    pub(super) fn numpy_or_python(&mut self, name: &str, args: &[Sym<'b>], is_alone: bool) -> Staged<Sym<'b>> {
        let (keywords, own) = (self.keywords_of(&args[args.len() - 1])?, &args[..args.len() - 1]);
        let is_numpy = args[0].is_array() || matches!(&args[0], Sym::Number(number) if !number.ty().weak);
        match (is_numpy, is_alone, keywords.is_empty()) {
            (true, true, _) => {
                self.call_by_path(&format!("numpy.{name}"), Args { positional: own[..1].to_vec(), keywords })
            }
            (false, _, true) => self.call_form(&format!("builtins.{name}"), own),
            (true, false, true) if name != "sum" => self.call_form(&format!("builtins.{name}"), own),
            _ => Err(self.no_form(name)),
        }
    }

    /// A value of each class that this may have. A table from outside stands for a list or a tuple.
    fn samples(&mut self, sym: &Sym<'b>) -> Staged<Vec<Value>> {
        Ok(vec![match sym {
            Sym::Known(value) => value.clone(),
            _ if let Some(class) = self.class_of(sym) => Value::Instance(frit_interp::Instance::holding(class, None)?),
            Sym::Number(number) => zero_of(number.ty()),
            Sym::Array(view) if view.is_outer_table() => return Ok(vec![Value::list([]), Value::tuple([])]),
            Sym::Record(Compound::Tuple, _) => Value::tuple([]),
            _ if sym.is_table() || matches!(sym, Sym::Record(Compound::List, _)) => Value::list([]),
            Sym::Record(Compound::Characters | Compound::Text | Compound::Percent | Compound::Format, _) => "".into(),
            Sym::Record(Compound::Slice, _) => Value::slice(Value::None, Value::None, Value::None),
            Sym::Generator(_) => Value::iterator("generator", frit_interp::Iter::Done),
            _ if sym.is_array() => self.interp.runtime().empty(&[0], DType::Bool)?.into(),
            _ => return Err(self.unexpected("the type of", sym)),
        }])
    }

    fn is_instance(&mut self, value: &Sym<'b>, classes: &Sym<'b>) -> Staged<bool> {
        let classes = self.known_value(classes).ok_or_else(|| self.no_form("isinstance"))?;
        let listed = classes.sequence_items().unwrap_or_else(|| vec![classes.clone()]);
        let is_structural = |class: &Value| {
            class
                .as_class()
                .is_none_or(|class| class.defines("__subclasshook__") || class.defines("_is_runtime_protocol"))
        };
        // A sample has no fields, so it serves only where the class alone decides.
        if self.class_of(value).is_some_and(|class| class.may_be_proxy() || listed.iter().any(is_structural)) {
            return Err(self.no_form("isinstance"));
        }
        let mut answers = Vec::new();
        for sample in self.samples(value)? {
            answers.push(matches!(self.ask("isinstance", vec![sample, classes.clone()])?, Value::Bool(true)));
        }
        answers.dedup();
        if let [answer] = answers[..] { Ok(answer) } else { Err(self.no_form("isinstance")) }
    }
}
