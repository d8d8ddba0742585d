//! Typed access to the dicts in which the library records a figure.
//! Invariant: an item of the wrong type is an error, and an absent one is `None`.

use std::rc::Rc;

use frit_gpu::Array;
use frit_interp::{Dict, Error, Result, Value, error};

use super::chart::Stroke;
use super::colour::Colour;
use super::text::{Family, Font, Label, Style, Text};

#[derive(Clone)]
pub struct Fields(Rc<Dict>);

pub fn malformed(what: &str) -> Error {
    error!(ValueError, "the figure's {what} is not valid")
}

impl Fields {
    pub fn of(value: &Value) -> Result<Fields> {
        if let Value::Dict(dict) = value { Ok(Fields(dict.clone())) } else { Err(malformed("record")) }
    }

    pub fn is(&self, other: &Fields) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }

    pub fn value(&self) -> Value {
        Value::Dict(self.0.clone())
    }

    pub fn get(&self, name: &str) -> Value {
        self.0.get_str(name).unwrap_or_default()
    }

    pub fn has(&self, name: &str) -> bool {
        !self.get(name).is_none()
    }

    pub fn flag(&self, name: &str) -> bool {
        matches!(self.get(name), Value::Bool(true))
    }

    pub fn flags(&self, name: &str) -> [bool; 2] {
        let items = self.items(name);
        [0, 1].map(|k| matches!(items.get(k), Some(Value::Bool(true))))
    }

    pub fn text(&self, name: &str) -> String {
        self.get(name).as_str().unwrap_or_default().to_owned()
    }

    pub fn number(&self, name: &str) -> Result<f64> {
        self.get(name).as_float().ok_or_else(|| malformed(name))
    }

    pub fn array(&self, name: &str) -> Result<Array> {
        if let Value::Array(array) = self.get(name) { Ok(array) } else { Err(malformed(name)) }
    }

    pub fn part(&self, name: &str) -> Result<Fields> {
        Fields::of(&self.get(name))
    }

    pub fn items(&self, name: &str) -> Vec<Value> {
        self.get(name).sequence_items().unwrap_or_default()
    }

    pub fn parts(&self, name: &str) -> Result<Vec<Fields>> {
        self.items(name).iter().map(Fields::of).collect()
    }

    pub fn numbers<const N: usize>(&self, name: &str) -> Result<[f64; N]> {
        numbers(&self.get(name)).ok_or_else(|| malformed(name))
    }

    /// Two numbers, either of which may be left open.
    pub fn range(&self, name: &str) -> [Option<f64>; 2] {
        let items = self.items(name);
        [0, 1].map(|end| items.get(end).and_then(Value::as_float))
    }

    pub fn colour(&self, name: &str) -> Option<Colour> {
        numbers(&self.get(name)).map(Colour::from_fractions)
    }

    pub fn colours(&self, name: &str) -> Vec<Colour> {
        self.items(name).iter().filter_map(numbers).map(Colour::from_fractions).collect()
    }

    pub fn opacity(&self) -> f64 {
        self.number("alpha").unwrap_or(1.0)
    }

    pub fn stroke(&self) -> Option<Stroke> {
        let dashes: &[f64] = match &*self.text("linestyle") {
            "-" => &[],
            "--" => &[3.7, 1.6],
            "-." => &[6.4, 1.6, 1.0, 1.6],
            ":" => &[1.0, 1.65],
            _ => return None,
        };
        let width = self.number("linewidth").ok().filter(|&width| width > 0.0)?;
        Some(Stroke { colour: self.colour("color")?.faded(self.opacity()), width, dashes })
    }

    pub fn font(&self) -> Font {
        let family = match &*self.text("family") {
            "serif" => Family::Serif,
            "monospace" => Family::Mono,
            _ => Family::Sans,
        };
        Font {
            size: self.number("size").unwrap_or(Font::default().size),
            style: Style { family, is_bold: self.flag("bold"), is_italic: self.flag("italic") },
            colour: self.colour("color").unwrap_or(Colour::BLACK).faded(self.opacity()),
        }
    }

    pub fn as_label(&self) -> Result<Label> {
        let text = if self.flag("hidden") { Text::default() } else { Text::parse(&self.text("text"))? };
        Ok(Label::new(text, self.part("font")?.font()))
    }

    /// An absent label is an empty one.
    pub fn label(&self, name: &str) -> Result<Label> {
        self.part(name).map_or(Ok(Label::default()), |label| label.as_label())
    }
}

fn numbers<const N: usize>(value: &Value) -> Option<[f64; N]> {
    value.sequence_items()?.iter().map(Value::as_float).collect::<Option<Vec<_>>>()?.try_into().ok()
}
