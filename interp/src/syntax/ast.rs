//! The syntax tree.
//! Invariant: once resolved, every name carries its slot, and the tree never changes.

use std::rc::Rc;

pub use crate::operator::{BinaryOp, CompareOp, Comparison, UnaryOp};
use crate::{Command, Span, Value};

pub type Block = Vec<Stmt>;

#[derive(Debug)]
pub struct Stmt {
    pub kind: StmtKind,
    pub span: Span,
}

#[derive(Debug)]
pub enum StmtKind {
    Expr(Expr),
    /// `a = b = value`. A target is a name, an index, an attribute, or a tuple or list of (starred) targets.
    Assign {
        targets: Vec<Expr>,
        value: Expr,
    },
    Annotated(Box<Annotated>),
    AugAssign {
        target: Expr,
        op: BinaryOp,
        value: Expr,
    },
    /// `if` and each `elif`, then `else`. With no branch, it is just a block.
    If {
        branches: Vec<(Expr, Block)>,
        otherwise: Block,
    },
    While(Box<While>),
    For(Box<For>),
    Try(Box<Try>),
    With(Box<With>),
    Break,
    Continue,
    Pass,
    Def {
        name: Name,
        function: Box<FunctionDef>,
    },
    Return(Option<Expr>),
    Global(Vec<Rc<str>>),
    Nonlocal(Vec<Rc<str>>),
    Assert {
        test: Expr,
        message: Option<Expr>,
    },
    /// The exception and its cause. With neither, it is the one that is being handled.
    Raise(Option<Expr>, Option<Expr>),
    Delete(Vec<Expr>),
    Import(Vec<Import>),
    /// `from module import *`
    ImportAll(Rc<str>),
    Command(Box<Command>),
}

#[derive(Debug)]
pub struct While {
    pub test: Expr,
    pub body: Block,
    pub otherwise: Block,
}

#[derive(Debug)]
pub struct For {
    pub target: Expr,
    pub iterable: Expr,
    pub body: Block,
    pub otherwise: Block,
}

/// `name: annotation = value`, which the resolver replaces.
#[derive(Debug)]
pub struct Annotated {
    pub name: Rc<str>,
    pub annotation: Expr,
    pub assignment: Option<Stmt>,
}

#[derive(Debug, Default)]
pub struct Try {
    pub body: Block,
    /// Each `except`, with its classes if it names any.
    pub handlers: Vec<(Option<Expr>, Block)>,
    pub otherwise: Block,
    pub finally: Block,
}

/// One manager. A statement with several is several of these, each inside the last.
#[derive(Debug)]
pub struct With {
    pub manager: Expr,
    pub target: Option<Expr>,
    pub body: Block,
}

/// One name that an import statement binds.
#[derive(Debug)]
pub struct Import {
    pub module: Rc<str>,
    pub what: Imported,
    pub name: Name,
}

#[derive(Clone, Debug)]
pub enum Imported {
    /// `import a.b` binds `a`.
    Root,
    /// `import a.b as name`
    Module,
    /// `from a.b import member`
    Member(Rc<str>),
}

#[derive(Debug)]
pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
    /// The longest path to a leaf, within `limits::EXPRESSION_DEPTH`, so that a walk of the tree may recurse.
    pub(super) height: u32,
}

#[derive(Debug)]
pub enum ExprKind {
    /// A literal, or arithmetic, a tuple or a slice made of literals alone.
    Constant(Value),
    Name(Name),
    Format(Vec<FormatPart>),
    Tuple(Vec<Expr>),
    List(Vec<Expr>),
    Set(Vec<Expr>),
    /// A missing key is `**value`.
    Dict(Vec<(Option<Expr>, Expr)>),
    /// `*value`, in a tuple, a list, a call or a target.
    Starred(Box<Expr>),
    /// Start, stop and step; one left out is the constant `None`.
    Slice(Box<[Expr; 3]>),
    Unary(UnaryOp, Box<Expr>),
    Not(Box<Expr>),
    Binary(BinaryOp, Box<Expr>, Box<Expr>),
    And(Box<Expr>, Box<Expr>),
    Or(Box<Expr>, Box<Expr>),
    /// `first < a <= b`
    Compare(Box<Expr>, Vec<(Comparison, Expr)>),
    Conditional {
        test: Box<Expr>,
        then: Box<Expr>,
        otherwise: Box<Expr>,
    },
    Attribute(Box<Attribute>),
    Index(Box<Expr>, Box<Expr>),
    Call(Box<Call>),
    Lambda(Box<FunctionDef>),
    /// A list, set or dict comprehension, which runs in the frame around it.
    Comprehension(Box<Comprehension>),
    Generator(Box<Generator>),
    /// A bare `yield` has the constant `None`.
    Yield(Box<Expr>),
    YieldFrom(Box<Expr>),
    /// `target := value`
    Named(Box<Expr>, Box<Expr>),
    /// The exception that the innermost `except` has caught.
    Caught,
}

impl Expr {
    /// Whether the value is written in the source, so that a kernel may bake it in.
    pub fn is_literal(&self) -> bool {
        matches!(self.kind, ExprKind::Constant(_))
    }
}

/// One that starts with `<` is the parser's own, and always belongs to the frame that uses it.
#[derive(Clone, Debug)]
pub struct Name {
    pub text: Rc<str>,
    pub slot: Slot,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Slot {
    /// In the running frame. Variables of enclosing functions have slots there too: see `Scope::captures`.
    Local(u32),
    /// In the interpreter's table of globals, falling back to a built-in.
    Global(u32),
}

#[derive(Debug)]
pub enum FormatPart {
    Text(Rc<str>),
    /// `{value!conversion:spec}`
    Field {
        value: Expr,
        conversion: Option<char>,
        spec: Vec<FormatPart>,
    },
}

#[derive(Debug)]
pub struct Attribute {
    pub object: Expr,
    pub name: Rc<str>,
}

#[derive(Debug)]
pub struct Call {
    pub callee: Expr,
    pub positional: Vec<Expr>,
    /// A missing name is `**value`.
    pub keywords: Vec<(Option<Rc<str>>, Expr)>,
}

#[derive(Debug)]
pub struct Comprehension {
    /// For a dict comprehension.
    pub key: Option<Expr>,
    pub is_set: bool,
    pub element: Expr,
    pub clauses: Vec<Clause>,
    /// The local slots of its variables, which are emptied when it ends.
    pub slots: std::ops::Range<u32>,
}

/// `for target in iterable if condition...`
#[derive(Debug)]
pub struct Clause {
    pub target: Expr,
    pub iterable: Expr,
    pub conditions: Vec<Expr>,
}

/// A generator expression. It has a frame of its own, but its first iterable belongs to the frame around it.
#[derive(Debug)]
pub struct Generator {
    pub element: Expr,
    pub clauses: Vec<Clause>,
    pub scope: Scope,
}

/// A `def`, or a `lambda`, whose body is one `return`.
#[derive(Debug)]
pub struct FunctionDef {
    pub name: Rc<str>,
    pub parameters: Parameters,
    pub body: Block,
    pub docstring: Option<Rc<str>>,
    pub scope: Scope,
    pub span: Span,
}

/// The layout of a frame.
#[derive(Debug, Default)]
pub struct Scope {
    /// The name in each local slot. Parameters come first, in the order written.
    pub names: Vec<Rc<str>>,
    /// Whether the code is the body of a class.
    pub is_class: bool,
    /// What comes before the name of the code, from the classes and functions around it: `Outer.`
    pub prefix: String,
    pub captures: Vec<Capture>,
    /// The slots that inner frames capture.
    pub shared: Vec<u32>,
    /// The slots that `:=` assigns, which may change in the middle of an expression.
    pub walrus_targets: Vec<u32>,
    /// Whether the code yields. A generator expression's first slot is the iterator of its first clause.
    pub is_generator: bool,
}

/// A variable shared with the enclosing frame: its slot there, and its slot here.
#[derive(Clone, Copy, Debug)]
pub struct Capture {
    pub outer: u32,
    pub inner: u32,
}

/// In the order written: positional, `*args`, keyword-only, `**kwargs`.
#[derive(Debug, Default)]
pub struct Parameters {
    pub list: Vec<Parameter>,
    /// How many come before a `/`.
    pub positional_only: usize,
    /// How many may be given by position.
    pub positional: usize,
    /// Whether `list[positional]` is `*args`.
    pub has_rest: bool,
    /// Whether the last is `**kwargs`.
    pub has_keywords: bool,
    /// Where the annotation of each that has one is written, and under `return` that of the result.
    pub annotations: Vec<(Rc<str>, Span)>,
}

#[derive(Debug)]
pub struct Parameter {
    pub name: Rc<str>,
    pub default: Option<Expr>,
}
