//! The parser and evaluator of frit's language.
//!
//! Source text becomes tokens and then a tree (`syntax`), which is lowered to register code (`code`). The
//! `Interpreter` runs that (`vm`), applying Python's rules to values (`ops`) and NumPy's to arrays (`arrays`). What
//! a program can call is declared in a `Registry`; output leaves through an `Output`.
//!
//! This crate serves the `frit` program. Its items change without notice; `frit-gpu` is the library for other programs.

#![doc(hidden)]

mod advice;
pub mod arrays;
mod class;
pub mod code;
mod decimal;
mod error;
pub mod limits;
pub mod math;
pub mod number;
mod operator;
mod ops;
mod output;
mod python;
mod registry;
mod render;
pub mod script;
mod source;
pub mod syntax;
mod tag;
mod value;
mod vm;

pub use class::{
    Class, ClassMember, ClassMethod, Instance, MemberKind, Mirror, Property, Slot, StaticMethod, Super, TupleField,
};
pub use error::{Error, ErrorKind, Result};
pub use operator::{BinaryOp, CompareOp, UnaryOp};
pub use ops::{Operand, SliceRange, float_repr, simple_order};
pub use output::{Captured, Command, Display, Host, Output, PictureRoom, Table, Updater};
pub use python::{Foreign, ForeignFrame, ForeignFrames, PythonCost, PythonLink};
pub use registry::{Args, Builtin, Doc, Help, Native, Overload, Primitive, Registry};
pub use render::Palette;
pub use source::{Location, Source, Sources, Span};
pub use value::{
    BoundMethod, Bytes, CallArgs, Dict, DictPart, Function, Iter, Key, LazyIter, List, Module, Name, Object, Range,
    Set, Slice, Text, Tuple, TupleNames, Value, Variable, collect_cycles,
};
pub use vm::{GlobalsView, Interpreter, Program, Resumed, Signal};
