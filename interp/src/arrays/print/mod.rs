//! `str`, `repr` and `format` of arrays and scalars, as NumPy 2 gives them.
//! Invariant: only the elements that are shown are computed and fetched.

mod elements;

use frit_gpu::{Array, DType, Interrupt, Number, Scalar, shape_text};

use super::{host_scalar, to_python};
use crate::{Error, Interpreter, Result, Value, bail, error};

/// No more elements than this are printed at once, whatever the threshold.
const MOST_SHOWN: usize = 10_000_000;

/// Nor more digits after the point, which is all that a `float64` has.
pub const MOST_DIGITS: usize = 1074;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FloatMode {
    Fixed,
    Unique,
    MaxPrecision,
    MaxPrecisionEqual,
}

/// What `set_printoptions` sets. The interpreter's state holds the current ones.
#[derive(Clone)]
pub struct Options {
    pub precision: usize,
    pub threshold: usize,
    pub edge_items: usize,
    pub line_width: usize,
    pub suppress: bool,
    pub nan: String,
    pub infinity: String,
    /// `-`, `+` or a space.
    pub sign: char,
    pub float_mode: FloatMode,
    /// A dict from a kind of element, such as `"float"`, to a function that gives its text; or `None`.
    pub formatter: Value,
}

impl Options {
    /// How many entries each end of the array's axes shows.
    pub fn edge_for(&self, array: &Array) -> usize {
        if array.size() > self.threshold { self.edge_items.max(1) } else { usize::MAX }
    }
}

impl Default for Options {
    fn default() -> Options {
        Options {
            precision: 8,
            threshold: 1000,
            edge_items: 3,
            line_width: 75,
            suppress: false,
            nan: "nan".into(),
            infinity: "inf".into(),
            sign: '-',
            float_mode: FloatMode::MaxPrecision,
            formatter: Value::None,
        }
    }
}

pub(crate) fn str(interp: &mut Interpreter, value: &Value) -> Result<String> {
    match (value, interp.untraced(|interp| host_scalar(interp, value))?) {
        (_, Some(scalar)) => Ok(shown(interp, value, scalar_text(scalar))),
        (Value::Array(array), _) => {
            let options = interp.state::<Options>().clone();
            array_text(interp, array, &options, " ", (0, 0))
        }
        _ => Ok(super::to_dtype(value)?.name().to_owned()),
    }
}

pub(crate) fn repr(interp: &mut Interpreter, value: &Value) -> Result<String> {
    if let Value::Array(array) = value {
        let is_usual = matches!(array.dtype(), DType::Bool | DType::Int64 | DType::Float64 | DType::Complex128);
        let options = interp.state::<Options>().clone();
        return array_repr(
            interp,
            array,
            &options,
            (array.size() == 0 || !is_usual).then(|| array.dtype().to_string()),
        );
    }
    let text = str(interp, value)?;
    Ok(match super::dtype_of(value) {
        Some(DType::Bool) => format!("np.{text}_"),
        Some(dtype) => format!("np.{dtype}({})", text.trim_matches(['(', ')'])),
        None => format!("dtype('{text}')"),
    })
}

/// `format(value, spec)`. A scalar is formatted as its Python number, even with no specification.
pub(crate) fn format(interp: &mut Interpreter, value: &Value, spec: &str) -> Result<String> {
    let is_scalar = value.is_numpy_scalar() || matches!(value, Value::Array(array) if array.rank() == 0);
    if is_scalar {
        let number = interp.untraced(|interp| to_python(interp, value))?;
        return interp.format(&number, spec).map(|text| shown(interp, value, text));
    }
    if !spec.is_empty() {
        let error = error!(TypeError, "unsupported format string passed to {}.__format__", value.type_name());
        return Err(error.with_help(match value {
            Value::Array(_) => "format one element, or write round(a, 3) or array2string(a, precision=3)",
            _ => "convert it to text first, as in f\"{value!s:>10}\"",
        }));
    }
    str(interp, value)
}

/// The text of a value, noted so that a derivative is not lost by reading it back.
pub(crate) fn shown(interp: &Interpreter, value: &Value, text: String) -> String {
    if let Value::Array(array) | Value::LazyScalar(array) = value {
        interp.runtime().note_shown(array, &text);
    }
    text
}

/// `str` of a scalar.
pub(crate) fn scalar_text(scalar: Scalar) -> String {
    let part = |value| elements::float_text(value, scalar.dtype().real(), "");
    match scalar.number() {
        Number::Bool(flag) => if flag { "True" } else { "False" }.to_owned(),
        Number::Int(int) => int.to_string(),
        Number::Float(float) => elements::float_text(float, scalar.dtype(), ".0"),
        Number::Complex(re, im) if re.to_bits() == 0 => format!("{}j", part(im)),
        Number::Complex(re, im) => {
            format!("({}{}{}j)", part(re), if part(im).starts_with('-') { "" } else { "+" }, part(im))
        }
    }
}

/// `dtype` is shown if it is given.
pub(super) fn array_repr(
    interp: &mut Interpreter,
    array: &Array,
    options: &Options,
    dtype: Option<String>,
) -> Result<String> {
    const PREFIX: &str = "array(";
    let text = PREFIX.to_owned() + &array_text(interp, array, options, ", ", (PREFIX.len(), 1))?;
    let mut extras = Vec::new();
    if (array.size() == 0 && array.rank() > 1) || array.size() > options.threshold {
        extras.push(format!("shape={}", shape_text(array.shape())));
    }
    extras.extend(dtype.map(|dtype| format!("dtype={dtype}")));
    if extras.is_empty() {
        return Ok(text + ")");
    }
    let (extras, last_line) =
        (extras.join(", ") + ")", text.lines().next_back().map_or(0, |line| line.chars().count()));
    Ok(match last_line + 2 + extras.len() > options.line_width {
        true => format!("{text},\n{}{extras}", " ".repeat(PREFIX.len())),
        false => format!("{text}, {extras}"),
    })
}

/// NumPy's `array2string`. `margins` are the lengths of the text that will stand before and after it.
pub fn array_text(
    interp: &mut Interpreter,
    array: &Array,
    options: &Options,
    separator: &str,
    margins: (usize, usize),
) -> Result<String> {
    if array.size() == 0 {
        return Ok("[]".to_owned());
    }
    let edge = options.edge_for(array);
    let shown = array.shape().iter().map(|&extent| extent.min(edge.saturating_mul(2))).product::<usize>();
    if shown > MOST_SHOWN {
        bail!(MemoryError, "cannot print {shown} elements at once: print a slice, or lower the threshold");
    }
    let elements = interp.runtime().corners(array, edge)?;
    let words = words(interp, array, &elements, options)?;
    let interrupt = interp.runtime().interrupt();
    let mut writer = Writer { words: words.into_iter(), edge, separator, text: String::new(), interrupt };
    writer.axis(array.shape(), margins.0 + 1, options.line_width.saturating_sub(margins.1))?;
    interp.runtime().note_shown(array, &writer.text);
    Ok(writer.text)
}

/// The text of each of the elements that are shown of an array, padded to line up.
pub fn words(interp: &mut Interpreter, array: &Array, elements: &[Scalar], options: &Options) -> Result<Vec<String>> {
    let Some(formatter) = formatter_for(array.dtype(), options) else {
        return elements::words(elements, array.dtype(), options, array.rank() == 0, interp.runtime().interrupt());
    };
    let word = |&element: &Scalar| match interp.call(&formatter, [element.into()])? {
        Value::Str(text) => Ok(text.to_string()),
        other => bail!(TypeError, "a formatter must give a str, not {}", other.type_name()),
    };
    elements.iter().map(word).collect()
}

fn formatter_for(dtype: DType, options: &Options) -> Option<Value> {
    let kinds = match dtype {
        DType::Bool => ["bool", "bool", "all"],
        _ if dtype.is_integer() => ["int", "int_kind", "all"],
        _ if dtype.is_float() => ["float", "float_kind", "all"],
        _ => ["complexfloat", "complex_kind", "all"],
    };
    formatter_among(&kinds, options)
}

pub(super) fn formatter_among(kinds: &[&str], options: &Options) -> Option<Value> {
    let Value::Dict(formatters) = &options.formatter else { return None };
    kinds.iter().find_map(|kind| formatters.get_str(kind).filter(|formatter| !formatter.is_none()))
}

/// Lays the elements' words out in brackets and lines.
struct Writer<'a> {
    words: std::vec::IntoIter<String>,
    /// How many entries each end of a long axis shows.
    edge: usize,
    separator: &'a str,
    text: String,
    interrupt: &'a Interrupt,
}

impl Writer<'_> {
    /// Writes one bracket, whose entries start at column `indent` and whose lines end by column `width`.
    fn axis(&mut self, shape: &[usize], indent: usize, width: usize) -> Result<()> {
        let Some((&extent, inner)) = shape.split_first() else {
            self.text.extend(self.words.next());
            return Ok(());
        };
        let gap = (extent > self.edge.saturating_mul(2)).then_some(self.edge);
        let (count, mark) = (gap.map_or(extent, |edge| 2 * edge + 1), self.separator.trim_end());
        let (mut column, room) = (indent, width.saturating_sub(mark.len().max(1)));
        self.text.push('[');
        for entry in 0..count {
            if self.interrupt.is_raised() {
                return Err(Error::interrupted());
            }
            let is_gap = gap == Some(entry);
            if inner.is_empty() {
                let word = if is_gap { "...".to_owned() } else { self.words.next().unwrap_or_default() };
                if column > indent && column + word.chars().count() > room {
                    self.text.truncate(self.text.trim_end_matches(' ').len());
                    self.new_lines(1, indent);
                    column = indent;
                }
                column += word.chars().count() + self.separator.len();
                self.text.extend([word.as_str(), if entry + 1 < count { self.separator } else { "" }]);
                continue;
            }
            match is_gap {
                true => self.text.push_str("..."),
                false => self.axis(inner, indent + 1, width.saturating_sub(1))?,
            }
            if entry + 1 < count {
                self.text.push_str(mark);
                self.new_lines(inner.len(), indent);
            }
        }
        self.text.push(']');
        Ok(())
    }

    fn new_lines(&mut self, count: usize, indent: usize) {
        self.text.extend(std::iter::repeat_n('\n', count).chain(std::iter::repeat_n(' ', indent)));
    }
}
