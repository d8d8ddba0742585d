//! Source text to tokens to a resolved tree.
//! Invariant: any text gives a tree or a `SyntaxError`, in time linear in its length and on a bounded stack.

mod advice;
pub(crate) mod ast;
mod atom;
mod class;
mod command;
mod expr;
#[cfg(test)]
mod fuzz;
mod guarded;
mod input;
mod interactive;
mod layout;
mod literal;
mod pattern;
mod resolve;
mod scanner;
mod stmt;
mod walk;

pub use interactive::{Completeness, Highlight, completeness, highlight};
pub(crate) use resolve::{Setting, resolve};
pub use scanner::{KEYWORDS, normalized};

use crate::{Error, ErrorKind, Result, Span};

/// Parses `text`, whose first byte is at offset `base` among all sources.
pub(crate) fn parse(text: &str, base: u32) -> Result<ast::Block> {
    input::run(stmt::program, layout::tokenize(text, base)?, 0)
}

/// Parses one expression, as `eval` takes it, into code that gives its value.
pub(crate) fn parse_expression(text: &str, base: u32) -> Result<ast::Block> {
    let value = input::run(expr::expressions, layout::tokenize_field(text, base)?, 0)?;
    Ok(vec![ast::Stmt { span: value.span, kind: ast::StmtKind::Expr(value) }])
}

/// The name by which code in a class knows a private name: `__x` in `Point` is `_Point__x`.
pub(crate) fn mangled(class_name: &str, name: &str) -> Option<std::rc::Rc<str>> {
    let stem = class_name.trim_start_matches('_');
    (name.starts_with("__") && !name.ends_with("__") && !stem.is_empty()).then(|| format!("_{stem}{name}").into())
}

fn syntax_error(span: Span, message: impl Into<String>) -> Error {
    Error::new(ErrorKind::SyntaxError, message).at(span)
}
