//! NumPy's `.npz`, as a program sees it.

use std::rc::Rc;

use frit_interp::{Args, Builtin, Interpreter, Iter, Native, Object, Result, Value, bail, error};

use super::about_file;
use super::archive::{self, Archive};
use super::contents::Contents;

pub(super) const FUNCTIONS: &[Builtin] = &[
    Builtin::new(
        "savez(file, *args, allow_pickle=True, **kwds)",
        "Writes arrays to a .npz file, under their keywords, or as arr_0, arr_1 and so on.",
        ("savez('pair', [1, 2], y=[3.5])\nload('pair.npz')['y']", "array([3.5])"),
        |interp, args| savez(interp, args, false),
    ),
    Builtin::new(
        "savez_compressed(file, *args, allow_pickle=True, **kwds)",
        "Writes arrays to a compressed .npz file.",
        ("savez_compressed('small', x=zeros(1000))\nload('small.npz').files", "['x']"),
        |interp, args| savez(interp, args, true),
    ),
];

fn savez(interp: &mut Interpreter, args: &Args, is_compressed: bool) -> Result<Value> {
    let name = args.str(0)?;
    let path = if name.ends_with(".npz") { name.to_owned() } else { format!("{name}.npz") };
    let Value::Dict(named) = &args[3] else { return Err(args.wrong_type(3, "keywords")) };
    let mut arrays = Vec::new();
    for (key, value) in named.items() {
        arrays.push((interp.str(&key)?, Contents::of(interp, &value)?));
    }
    for (number, value) in args.rest(1).iter().enumerate() {
        let key = format!("arr_{number}");
        if named.get_str(&key).is_some() {
            bail!(ValueError, "Cannot use un-named variables and keyword {key}");
        }
        arrays.push((key, Contents::of(interp, value)?));
    }
    archive::write(interp, &path, None, &arrays, is_compressed).map(Value::from)
}

/// What `load` gives for an archive. It reads an array each time that it is asked for one.
#[derive(Clone)]
pub(super) struct NpzFile(pub Rc<Archive>);

impl NpzFile {
    fn names(&self) -> Vec<Value> {
        self.0.names().map(Value::from).collect()
    }

    fn each(&self, interp: &mut Interpreter, item: fn(Value, Value) -> Value) -> Result<Value> {
        let items = self.names().into_iter().map(|name| Ok(item(name.clone(), self.get_item(interp, &name)?)));
        Ok(Value::list(items.collect::<Result<Vec<_>>>()?))
    }

    fn has(&self, name: &Value) -> bool {
        name.as_str().is_some_and(|name| self.0.has(name))
    }
}

impl Object for NpzFile {
    fn type_name(&self) -> &str {
        "NpzFile"
    }

    fn special_methods(&self) -> &'static [&'static str] {
        &["len iter contains getitem"]
    }

    fn repr(&self, _: &mut Interpreter) -> Result<String> {
        let shown: Vec<&str> = self.0.names().take(5).collect();
        let more = if self.0.names().len() > shown.len() { "..." } else { "" };
        Ok(format!("NpzFile '{}' with keys: {}{more}", self.0.path, shown.join(", ")))
    }

    fn attribute(&self, _: &mut Interpreter, name: &str) -> Result<Option<Value>> {
        let file = self.clone();
        Ok(Some(match name {
            "files" => Value::list(self.names()),
            "keys" => Native::closure("keys()", move |_, _| Ok(Value::list(file.names()))),
            "values" => Native::closure("values()", move |interp, _| file.each(interp, |_, array| array)),
            "items" => Native::closure("items()", move |interp, _| file.each(interp, |k, v| Value::tuple([k, v]))),
            "get" => Native::closure("get(key, default=None)", move |interp, args| {
                if file.has(&args[0]) { file.get_item(interp, &args[0]) } else { Ok(args[1].clone()) }
            }),
            // The file closes with its last reference.
            "close" => Native::closure("close()", |_, _| Ok(Value::None)),
            _ => return Ok(None),
        }))
    }

    fn attribute_names(&self) -> Vec<String> {
        ["files", "keys", "values", "items", "get", "close"].map(String::from).into()
    }

    fn get_item(&self, interp: &mut Interpreter, index: &Value) -> Result<Value> {
        let name = interp.str(index)?;
        if !self.has(index) {
            let error = error!(KeyError, "{name} is not a file in the archive '{}'", self.0.path);
            return Err(error.suggesting(&name, self.0.names()));
        }
        about_file(interp, &self.0.path, |interp| self.0.array(interp, &name).map(Value::from))
    }

    fn contains(&self, _: &mut Interpreter, item: &Value) -> Result<Option<bool>> {
        Ok(Some(self.has(item)))
    }

    fn iterate(&self, interp: &mut Interpreter) -> Result<Option<Iter>> {
        interp.iterate(&Value::list(self.names())).map(Some)
    }

    fn length(&self, _: &mut Interpreter) -> Result<Option<usize>> {
        Ok(Some(self.0.names().len()))
    }
}
