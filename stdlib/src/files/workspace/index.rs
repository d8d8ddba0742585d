//! The archive's member that lists the values. The names of these types' fields and variants are the file format.
//! Invariant: a released field keeps its name and meaning; any other change needs a new version.

use std::collections::BTreeMap;

use frit_interp::{Error, Result, bail, error};
use serde::{Deserialize, Serialize};

pub const MEMBER: &str = "workspace.json";
const LONGEST: u64 = 64 << 20;

const FORMAT: &str = "frit workspace";
const VERSION: u64 = 2;

/// A position in [`Index::values`].
pub type Number = usize;

#[derive(Serialize, Deserialize)]
pub struct Index {
    format: String,
    version: u64,
    pub variables: Vec<(String, Number)>,
    pub values: Vec<Entry>,
    /// The key and the block of the stream behind `numpy.random`'s functions, if it has been used.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub random: Option<[u64; 2]>,
    /// Whether the session had imported NumPy, which decides what a bare `sum` means in its functions.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub imported_numpy: bool,
}

/// What every version starts with.
#[derive(Deserialize)]
struct Heading {
    format: String,
    version: u64,
}

/// Numbers are text, since JSON has no infinity, no NaN and no long integers.
#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
#[rustfmt::skip]
pub enum Entry {
    None,
    Ellipsis,
    Bool { value: bool },
    Int { value: String },
    Float { value: String },
    Complex { real: String, imag: String },
    Str { value: String },
    Tuple {
        items: Vec<Number>,
        #[serde(skip_serializing_if = "Option::is_none")]
        name: Option<String>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        fields: Vec<String>,
    },
    List { items: Vec<Number> },
    /// Keys and values in turn.
    Dict { items: Vec<Number> },
    Slice { items: [Number; 3] },
    Range { bounds: [i64; 3], parallel: bool },
    DType { dtype: String },
    Scalar { dtype: String, bytes: Vec<u8> },
    Array {
        buffer: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        view: Option<Box<View>>,
    },
    Function(Box<SavedFunction>),
    /// One that closures share, with its value if it has one.
    Variable { items: Vec<Number> },
    Generator {
        key: u64,
        block: u64,
        #[serde(default)]
        children: u64,
    },
    Builtin { path: String },
    /// The table that arrays of text share.
    Strings { strings: Vec<String> },
    /// `codes` is an array of positions in `table`.
    Text { codes: Number, table: Number, width: usize },
    Set { items: Vec<Number>, frozen: bool },
    Bytes { base64: String, mutable: bool },
    Class(Box<SavedClass>),
    /// The class of `None`, which has no name among the built-ins.
    NoneType,
    /// A class of a file that the user imports.
    Imported { module: String, name: String },
    /// `fields` is a dict of its attributes, or of what `__getstate__` gave if its class is frit's own and has that.
    Instance { class: Number, payload: Option<Number>, fields: Number },
    /// A function and its first argument.
    Method { items: [Number; 2] },
    /// The getter, the setter, the deleter and the docstring.
    Property { items: [Number; 4] },
    ClassMethod { function: Number },
    StaticMethod { function: Number },
    /// What a named tuple's class has for one of its items.
    TupleField { position: usize },
}

#[derive(Serialize, Deserialize)]
pub struct SavedFunction {
    pub source: String,
    pub defaults: BTreeMap<String, Number>,
    pub captured: BTreeMap<String, Number>,
    /// The name of the class that it was written in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub class: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attributes: Option<Number>,
}

#[derive(Serialize, Deserialize)]
pub struct SavedClass {
    pub name: String,
    pub qualified_name: String,
    pub module: String,
    pub bases: Vec<Number>,
    /// What `__slots__` would have to be.
    pub slots: Vec<String>,
    /// A dict of the others.
    pub members: Number,
}

#[derive(Serialize, Deserialize)]
pub struct View {
    pub dtype: String,
    pub shape: Vec<usize>,
    pub strides: Vec<i64>,
    pub offset: i64,
    pub writable: bool,
}

impl Index {
    pub fn new(variables: Vec<(String, Number)>, values: Vec<Entry>) -> Index {
        Index { format: FORMAT.to_owned(), version: VERSION, variables, values, random: None, imported_numpy: false }
    }

    pub fn to_json(&self) -> Result<Vec<u8>> {
        let json = serde_json::to_vec(self).map_err(std::io::Error::from)?;
        check_length(json.len() as u64).map(|()| json)
    }

    pub fn from_json(json: &[u8]) -> Result<Index> {
        match serde_json::from_slice(json) {
            Ok(Heading { format, version: 1..=VERSION }) if format == FORMAT => {
                serde_json::from_slice(json).map_err(|_| damaged())
            }
            Ok(Heading { format, version }) if format == FORMAT && version > VERSION => {
                bail!(ValueError, "the workspace has version {version} of the format, which needs a newer frit")
            }
            _ => Err(damaged()),
        }
    }
}

/// The room that some part of an index takes.
pub fn bytes_of(part: &impl Serialize) -> Result<usize> {
    Ok(serde_json::to_vec(part).map_err(std::io::Error::from)?.len())
}

/// The most room that the entry for a view of this rank takes.
pub fn array_bytes(rank: usize) -> usize {
    160 + 42 * rank
}

pub fn check_length(bytes: u64) -> Result<()> {
    if bytes > LONGEST {
        bail!(ValueError, "apart from its arrays, a workspace holds at most {} MiB", LONGEST >> 20);
    }
    Ok(())
}

pub fn damaged() -> Error {
    error!(ValueError, "the workspace's index is damaged")
}
