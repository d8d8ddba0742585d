//! The scope of a class's body, private names, and `super()`.
//!
//! A name that the body binds is an item of its namespace, and no variable, so the methods do not see it:
//!
//! ```text
//! x = 1           namespace["x"] = 1
//! print(x)        print(namespace["x"] if "x" in namespace else <the global x>)
//! super()         super(__class__, <the method's first parameter>)
//! ```
//!
//! Invariant: the body's one variable of its own is `__class__`. It returns a closure over that, through which
//! `__build_class__` sets it.

use std::rc::Rc;

use rustc_hash::FxHashSet;

use super::Resolver;
use crate::syntax::ast::{
    Annotated, Block, Call, Comparison, Expr, ExprKind, FunctionDef, Name, Parameters, Scope, Slot, Stmt, StmtKind,
};
use crate::syntax::class::{NAMESPACE, variable};
use crate::syntax::{mangled, syntax_error};
use crate::{Result, Span, Value};

const CLASS: &str = "__class__";
const ANNOTATIONS: &str = "__annotations__";
const IMPORTED: &str = "<imported>";

/// What the frame of a class's body has beyond that of a function.
pub(super) struct ClassScope {
    name: Rc<str>,
    members: FxHashSet<Rc<str>>,
}

impl Resolver<'_> {
    pub(super) fn class_body(&mut self, def: &mut FunctionDef) -> Result<()> {
        let span = Span { end: def.span.start, ..def.span };
        let qualified_name = self.qualified(&def.name);
        let implied = [
            ("__module__", variable("__name__", span)?),
            ("__qualname__", Expr::constant(qualified_name.as_str().into(), span)),
            ("__doc__", Expr::constant(def.docstring.clone().into(), span)),
        ];
        for (name, value) in implied.into_iter().rev() {
            def.body.insert(0, Stmt { kind: StmtKind::Assign { targets: vec![variable(name, span)?], value }, span });
        }
        if has_annotations(&def.body) {
            let empty = Expr::new(ExprKind::Dict(Vec::new()), span)?;
            def.body.insert(0, StmtKind::assignment(variable(ANNOTATIONS, span)?, empty).at(span));
        }
        def.scope = self.in_frame(|this| {
            this.frame().prefix = qualified_name + ".";
            [NAMESPACE, CLASS].into_iter().for_each(|name| this.frame().declare(&name.into()));
            this.frame().class = Some(ClassScope { name: def.name.clone(), members: FxHashSet::default() });
            let mut assigned = Vec::new();
            this.declarations(&def.body, &mut assigned)?;
            let mut members: FxHashSet<_> = assigned.iter().map(|name| this.private(name)).collect();
            members.retain(|name| &**name == CLASS || !this.frame().slots.contains_key(name));
            this.frame().class = Some(ClassScope { name: def.name.clone(), members });
            this.block(&mut def.body)?;
            let mut closure = closure_over(CLASS, span)?;
            this.expr(&mut closure)?;
            def.body.push(Stmt { kind: StmtKind::Return(Some(closure)), span });
            Ok(())
        })?;
        def.scope.is_class = true;
        Ok(())
    }

    /// A function's or a class's name, with those of the functions and classes around it.
    pub(super) fn qualified(&mut self, name: &str) -> String {
        format!("{}{name}", self.frame().prefix)
    }

    /// What a name stands for here: `__x` is private to the innermost class.
    pub(super) fn private(&self, name: &Rc<str>) -> Rc<str> {
        let class_name = name.starts_with("__").then(|| self.class_name()).flatten();
        class_name.and_then(|class_name| mangled(class_name, name)).unwrap_or_else(|| name.clone())
    }

    fn class_name(&self) -> Option<&str> {
        self.frames.iter().rev().find_map(|frame| Some(&*frame.class.as_ref()?.name)).or(self.setting.class_name)
    }

    /// The key of a name in the namespace, if the body of a class binds it. A comprehension does not see those.
    fn member(&mut self, name: &Rc<str>) -> Option<Rc<str>> {
        self.frame().class.as_ref()?;
        let (name, frame) = (self.private(name), self.frame());
        (frame.hiding.is_empty() && frame.class.as_ref()?.members.contains(&name)).then_some(name)
    }

    /// Makes a statement of a class's body bind its names in the namespace.
    pub(super) fn bind_in_namespace(&mut self, stmt: &mut Stmt) -> Result<()> {
        match &mut stmt.kind {
            StmtKind::Assign { targets, .. } | StmtKind::Delete(targets) => {
                targets.iter_mut().try_for_each(|target| self.retarget(target))
            }
            // The name may have only a global value so far, which `x = x` brings into the namespace.
            StmtKind::AugAssign { target, .. } => {
                let ExprKind::Name(name) = &target.kind else { return Ok(()) };
                let (name, span) = (name.text.clone(), target.span);
                if self.member(&name).is_some() {
                    self.retarget(target)?;
                    let copy = StmtKind::assignment(variable(&name, span)?, variable(&name, span)?).at(span);
                    let update = std::mem::replace(&mut stmt.kind, StmtKind::Pass).at(stmt.span);
                    stmt.kind = StmtKind::block(vec![copy, update]);
                }
                Ok(())
            }
            StmtKind::For(each) => self.retarget(&mut each.target),
            StmtKind::With(with) => with.target.iter_mut().try_for_each(|target| self.retarget(target)),
            StmtKind::Annotated(_) => {
                if let StmtKind::Annotated(annotated) = std::mem::replace(&mut stmt.kind, StmtKind::Pass) {
                    stmt.kind = self.with_annotation_kept(*annotated)?;
                }
                Ok(())
            }
            StmtKind::Def { name, .. } if let Some(key) = self.member(&name.text) => {
                if let StmtKind::Def { function, .. } = std::mem::replace(&mut stmt.kind, StmtKind::Pass) {
                    let value = Expr::new(ExprKind::Lambda(function), stmt.span)?;
                    stmt.kind = StmtKind::Assign { targets: vec![item(&key, stmt.span)?], value };
                }
                Ok(())
            }
            StmtKind::Import(imports) if imports.iter().any(|import| &*import.name.text != IMPORTED) => {
                let (span, mut block) = (stmt.span, Vec::new());
                for mut import in imports.drain(..) {
                    let name = std::mem::replace(&mut import.name, Name::unresolved(IMPORTED));
                    let binding = StmtKind::assignment(variable(&name.text, span)?, variable(IMPORTED, span)?);
                    block.extend([StmtKind::Import(vec![import]).at(span), binding.at(span)]);
                }
                stmt.kind = StmtKind::block(block);
                Ok(())
            }
            StmtKind::Return(_) => Err(syntax_error(stmt.span, "'return' outside function")),
            _ => Ok(()),
        }
    }

    /// Dataclasses and named tuples find their fields among these. No other annotation is evaluated.
    fn with_annotation_kept(&self, Annotated { name, annotation, assignment }: Annotated) -> Result<StmtKind> {
        let span = annotation.span;
        let value = match self.setting.keeps_annotations_as_text {
            true => Expr::constant(self.setting.source.slice(span).into(), span),
            false => annotation,
        };
        let key = Expr::constant(self.private(&name).into(), span);
        let target = Expr::new(ExprKind::Index(variable(ANNOTATIONS, span)?.into(), key.into()), span)?;
        Ok(StmtKind::block(assignment.into_iter().chain([StmtKind::assignment(target, value).at(span)]).collect()))
    }

    pub(super) fn retarget(&mut self, target: &mut Expr) -> Result<()> {
        match &mut target.kind {
            ExprKind::Name(name) if let Some(key) = self.member(&name.text) => *target = item(&key, target.span)?,
            ExprKind::Tuple(items) | ExprKind::List(items) => {
                items.iter_mut().try_for_each(|item| self.retarget(item))?
            }
            ExprKind::Starred(inner) => self.retarget(inner)?,
            _ => {}
        }
        Ok(())
    }

    /// The resolved expression that reads a name, if it is one of those that a class's body binds.
    pub(super) fn read_from_namespace(&mut self, name: &Rc<str>, span: Span) -> Result<Option<Expr>> {
        let Some(key) = self.member(name) else { return Ok(None) };
        let membership = vec![(Comparison::In, variable(NAMESPACE, span)?)];
        let mut test = Expr::new(ExprKind::Compare(Expr::constant(key.clone().into(), span).into(), membership), span)?;
        let mut then = item(&key, span)?;
        self.exprs([&mut test, &mut then])?;
        let otherwise =
            Expr::new(ExprKind::Name(Name { slot: Slot::Global((self.global_slot)(&key)), text: key }), span)?;
        Expr::new(ExprKind::Conditional { test: test.into(), then: then.into(), otherwise: otherwise.into() }, span)
            .map(Some)
    }

    /// Gives a method's `super()`, whose callee has been resolved, the arguments that it implies.
    pub(super) fn complete_super(&mut self, call: &mut Call) -> Result<()> {
        let is_super =
            matches!(&call.callee.kind, ExprKind::Name(Name { text, slot: Slot::Global(_) }) if &**text == "super");
        if is_super
            && call.positional.is_empty()
            && self.class_name().is_some()
            && let Some(first) = self.frame().first_parameter.clone()
        {
            call.positional = vec![variable(CLASS, call.callee.span)?, variable(&first, call.callee.span)?];
        }
        Ok(())
    }
}

fn has_annotations(block: &Block) -> bool {
    block
        .iter()
        .any(|stmt| matches!(stmt.kind, StmtKind::Annotated(_)) || stmt.inner_blocks().into_iter().any(has_annotations))
}

/// `namespace[key]`
fn item(key: &Rc<str>, span: Span) -> Result<Expr> {
    let key = Expr::constant(Value::from(key.clone()), span);
    Expr::new(ExprKind::Index(variable(NAMESPACE, span)?.into(), key.into()), span)
}

/// `lambda: name`
fn closure_over(name: &str, span: Span) -> Result<Expr> {
    let body = vec![Stmt { kind: StmtKind::Return(Some(variable(name, span)?)), span }];
    let (parameters, scope) = (Parameters::default(), Scope::default());
    let def = FunctionDef { name: "<lambda>".into(), parameters, body, docstring: None, scope, span };
    Expr::new(ExprKind::Lambda(Box::new(def)), span)
}
