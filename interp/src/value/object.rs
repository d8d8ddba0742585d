//! Values that are written in Rust: ufuncs, streams of random bits, views of dicts and the like.
//! Invariant: a method that gives `None` does not support the operation, and the interpreter words the error.

use std::any::Any;

use super::{CallArgs, Iter, Value};
use crate::operator::{BinaryOp, CompareOp};
use crate::{Interpreter, Result, bail};

/// Methods are best declared with `Registry::methods`, under the object's `type_name`; they get the object as their
/// first argument, and `Value::downcast` gives it back.
#[allow(unused_variables)]
pub trait Object: Any {
    fn type_name(&self) -> &str;

    /// Lists of the special methods that it implements, without their underscores: `["len iter"]`.
    fn special_methods(&self) -> &'static [&'static str] {
        &[]
    }

    /// The values that it holds, each once for each reference. A cycle through any other is never freed.
    fn references(&self) -> Vec<Value> {
        Vec::new()
    }

    fn repr(&self, interp: &mut Interpreter) -> Result<String> {
        Ok(format!("<{} object>", self.type_name()))
    }

    fn str(&self, interp: &mut Interpreter) -> Result<String> {
        self.repr(interp)
    }

    fn attribute(&self, interp: &mut Interpreter, name: &str) -> Result<Option<Value>> {
        Ok(None)
    }

    /// What `attribute` knows, for completion and suggestions.
    fn attribute_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn is_callable(&self) -> bool {
        false
    }

    fn call(&self, interp: &mut Interpreter, args: CallArgs) -> Result<Value> {
        bail!(TypeError, "'{}' object is not callable", self.type_name())
    }

    fn get_item(&self, interp: &mut Interpreter, index: &Value) -> Result<Value> {
        bail!(TypeError, "'{}' object is not subscriptable", self.type_name())
    }

    fn set_item(&self, interp: &mut Interpreter, index: &Value, value: Value) -> Result<()> {
        bail!(TypeError, "'{}' object does not support item assignment", self.type_name())
    }

    fn delete_item(&self, interp: &mut Interpreter, index: &Value) -> Result<()> {
        bail!(TypeError, "'{}' object does not support item deletion", self.type_name())
    }

    /// See `Interpreter::flush_later`.
    fn flush(&self) -> Result<()> {
        Ok(())
    }

    /// `self op other`, or `other op self` if `reflected`. Objects are asked before arrays.
    fn binary(&self, interp: &mut Interpreter, op: BinaryOp, other: &Value, reflected: bool) -> Result<Option<Value>> {
        Ok(None)
    }

    /// `self op= other`, if that changes the object itself. Otherwise it is `binary`.
    fn update(&self, interp: &mut Interpreter, op: BinaryOp, other: &Value) -> Result<bool> {
        Ok(false)
    }

    /// `self op other`.
    fn compare(&self, interp: &mut Interpreter, op: CompareOp, other: &Value) -> Result<Option<Value>> {
        Ok(None)
    }

    /// `item in self`; without it, the object is iterated.
    fn contains(&self, interp: &mut Interpreter, item: &Value) -> Result<Option<bool>> {
        Ok(None)
    }

    fn iterate(&self, interp: &mut Interpreter) -> Result<Option<Iter>> {
        Ok(None)
    }

    fn length(&self, interp: &mut Interpreter) -> Result<Option<usize>> {
        Ok(None)
    }

    fn truth(&self, interp: &mut Interpreter) -> Result<bool> {
        Ok(self.length(interp)? != Some(0))
    }
}
