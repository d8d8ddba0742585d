//! The forms in which a value is shown: its text, a table, a figure, or what its `_repr_html_` and kin give.
//! Invariant: a form is made only if the output can show it, and a form that fails leaves the others.

use data_encoding::BASE64;
use frit_interp::{CallArgs, Display, ErrorKind, Interpreter, Result, Value, bail, error};
use serde_json::{Map, Value as Json};

use super::arrays;
use crate::plot;

const PNG: &str = "image/png";

const METHODS: [(&str, &str); 9] = [
    ("_repr_png_", PNG),
    ("_repr_html_", "text/html"),
    ("_repr_markdown_", "text/markdown"),
    ("_repr_latex_", "text/latex"),
    ("_repr_svg_", "image/svg+xml"),
    ("_repr_jpeg_", "image/jpeg"),
    ("_repr_pdf_", "application/pdf"),
    ("_repr_json_", "application/json"),
    ("_repr_javascript_", "application/javascript"),
];

/// `None` means that the value has shown itself.
pub fn present(interp: &mut Interpreter, value: &Value) -> Result<Option<Display>> {
    present_with(interp, value, false, &Value::None)
}

/// A raw value is a dict from media types to contents.
pub(super) fn present_with(
    interp: &mut Interpreter,
    value: &Value,
    is_raw: bool,
    metadata: &Value,
) -> Result<Option<Display>> {
    let mut bundle = Bundle::default();
    if is_raw {
        bundle.add_all(interp, value)?;
    } else if let Some(display) = plot::figure_display(interp, value)? {
        return Ok(Some(display));
    } else if ask(interp, value, "_ipython_display_", CallArgs::default())?.is_some() {
        return Ok(None);
    } else {
        bundle.add_own_forms(interp, value)?;
    }
    bundle.add_metadata(interp, metadata)?;
    let mut display = Display::text(match bundle.media.remove("text/plain") {
        Some(Json::String(text)) => text,
        _ => interp.repr(value)?,
    });
    if interp.output().is_notebook() && !is_raw {
        let sheet = match value {
            Value::Array(array) => arrays::of_array(interp, array)?,
            _ => arrays::of_columns(interp, value)?,
        };
        display.html = sheet.map(|sheet| sheet.to_html());
    } else if let Some(columns) = interp.output().columns() {
        let fits = |text: &String| text.lines().all(|line| line.chars().count() < columns);
        display.text =
            arrays::of_columns(interp, value)?.map(|sheet| sheet.to_text()).filter(fits).unwrap_or(display.text);
    }
    display.png = bundle.media.get(PNG).and_then(|text| BASE64.decode(text.as_str()?.as_bytes()).ok());
    let [media, metadata] = [bundle.media, bundle.metadata].map(|map| Some(Json::Object(map).to_string()));
    Ok(Some(Display { media, metadata, ..display }))
}

/// Calls a method, if the value's class defines it. A `__getattr__` that answers to any name does not count.
fn ask(interp: &mut Interpreter, value: &Value, method: &str, args: CallArgs) -> Result<Option<Value>> {
    if !value.as_instance().is_some_and(|instance| instance.class().defines(method)) {
        return Ok(None);
    }
    let bound = interp.attribute(value, method)?;
    match interp.call(&bound, args) {
        Err(error) if error.is(ErrorKind::NotImplementedError) || bound.is_none() => Ok(None),
        Err(error) if error.is(ErrorKind::Exception) => {
            interp.notice(&format!("{method} failed with {}", interp.render_error(&error, false)));
            Ok(None)
        }
        result => result.map(Some),
    }
}

#[derive(Default)]
struct Bundle {
    media: Map<String, Json>,
    metadata: Map<String, Json>,
}

/// A method gives its content, or that and its metadata.
fn with_metadata(given: Value) -> (Value, Value) {
    match &given {
        Value::Tuple(pair) if pair.len() == 2 => (pair[0].clone(), pair[1].clone()),
        _ => (given, Value::None),
    }
}

impl Bundle {
    fn add_own_forms(&mut self, interp: &mut Interpreter, value: &Value) -> Result<()> {
        let is_notebook = interp.output().is_notebook();
        let Some(instance) = value.as_instance() else { return Ok(()) };
        let filters = Value::dict([("include", Value::None), ("exclude", Value::None)]);
        if let Some(given) = ask(interp, value, "_repr_mimebundle_", CallArgs::default().with_keywords(&filters))? {
            let (media, metadata) = with_metadata(given);
            self.add_all(interp, &media)?;
            self.add_metadata(interp, &metadata)?;
        }
        for (method, kind) in METHODS {
            // Asking a terminal whether it has pixels takes time, so that comes last.
            if instance.class().defines(method)
                && (is_notebook || (kind == PNG && interp.output().picture_room().is_some()))
                && !self.media.contains_key(kind)
                && let Some(given) = ask(interp, value, method, CallArgs::default())?
            {
                let (content, metadata) = with_metadata(given);
                self.add(interp, kind, &content)?;
                if !metadata.is_none() {
                    self.metadata.insert(kind.to_owned(), to_json(interp, &metadata)?);
                }
            }
        }
        Ok(())
    }

    fn add_all(&mut self, interp: &mut Interpreter, media: &Value) -> Result<()> {
        let dict = match media.plain() {
            Value::Dict(dict) => dict,
            Value::None => return Ok(()),
            _ => bail!(TypeError, "expected a dict from media types to contents, not {}", media.type_name()),
        };
        dict.items()
            .try_for_each(|(kind, content)| interp.str(&kind).and_then(|kind| self.add(interp, &kind, &content)))
    }

    fn add(&mut self, interp: &mut Interpreter, kind: &str, content: &Value) -> Result<()> {
        let content = match to_json(interp, content)? {
            Json::Null => return Ok(()),
            content if content.is_string() || kind.ends_with("json") => content,
            _ => bail!(TypeError, "{kind} must be given as str or bytes, not {}", content.type_name()),
        };
        self.media.insert(kind.to_owned(), content);
        Ok(())
    }

    fn add_metadata(&mut self, interp: &mut Interpreter, metadata: &Value) -> Result<()> {
        match to_json(interp, metadata)? {
            Json::Object(items) => self.metadata.extend(items),
            Json::Null => {}
            _ => bail!(TypeError, "metadata must be a dict, not {}", metadata.type_name()),
        }
        Ok(())
    }
}

/// Bytes become Base64, as Jupyter takes them.
fn to_json(interp: &mut Interpreter, value: &Value) -> Result<Json> {
    /// Deeper than this, JSON's readers give up.
    const DEEPEST: usize = 100;

    fn convert(interp: &mut Interpreter, value: &Value, depth: usize) -> Result<Json> {
        if depth > DEEPEST {
            bail!(ValueError, "a value to be shown as JSON nests more than {DEEPEST} deep");
        }
        interp.check_interrupt()?;
        let value = if value.is_numpy() { interp.to_python(value)? } else { value.plain().clone() };
        let mut inner = |item: &Value| convert(interp, item, depth + 1);
        Ok(match &value {
            Value::None => Json::Null,
            Value::Bool(flag) => (*flag).into(),
            Value::Str(text) => text.to_string().into(),
            Value::Dict(dict) => {
                let key = |key: Json| key.as_str().map_or_else(|| key.to_string(), str::to_owned);
                dict.items().map(|(name, item)| Ok((key(inner(&name)?), inner(&item)?))).collect::<Result<_>>()?
            }
            _ if let Some(bytes) = value.as_bytes() => BASE64.encode(&bytes).into(),
            _ if let Some(items) = value.sequence_items() => items.iter().map(inner).collect::<Result<_>>()?,
            _ if let Some(int) = value.as_int().and_then(|int| i64::try_from(int).ok()) => int.into(),
            _ => value.as_float().ok_or_else(|| error!(TypeError, "JSON cannot hold a {}", value.type_name()))?.into(),
        })
    }
    convert(interp, value, 0)
}
