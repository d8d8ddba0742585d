//! Gives every name its slot, and checks that each statement is allowed where it stands.
//! Invariant: a variable of an enclosing function has a slot in every frame between its own and the one that uses it.

mod class;

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::ast::{Block, Capture, Clause, Expr, ExprKind, FormatPart, FunctionDef, Name, Scope, Slot, Stmt, StmtKind};
use super::syntax_error;
use crate::{Result, Source, Span, limits};

/// What top-level code stands in.
#[derive(Clone, Copy)]
pub(crate) struct Setting<'a> {
    pub source: &'a Source,
    /// After `from __future__ import annotations`.
    pub keeps_annotations_as_text: bool,
    /// The class that a saved method was written in.
    pub class_name: Option<&'a str>,
}

/// Resolves top-level code, and gives the layout of its frame. `global_slot` gives the slot of a global's name.
pub(crate) fn resolve(
    block: &mut Block,
    setting: Setting<'_>,
    global_slot: &mut dyn FnMut(&Rc<str>) -> u32,
) -> Result<Scope> {
    let mut resolver = Resolver { frames: Vec::new(), setting, global_slot };
    resolver.in_frame(|resolver| resolver.block(block))
}

struct Resolver<'a> {
    /// The top level, then each function or generator around the code being resolved.
    frames: Vec<Frame>,
    setting: Setting<'a>,
    global_slot: &'a mut dyn FnMut(&Rc<str>) -> u32,
}

#[derive(Default)]
struct Frame {
    scope: Scope,
    /// The frame's own names, those it captures, and those it declares global.
    slots: FxHashMap<Rc<str>, Slot>,
    /// The variables of the comprehensions now open, which hide the others.
    hiding: Vec<(Rc<str>, u32)>,
    loops: usize,
    class: Option<class::ClassScope>,
    /// What comes before the name of a class that is defined here: `f.<locals>.`
    prefix: String,
    first_parameter: Option<Rc<str>>,
}

impl Frame {
    fn new_slot(&mut self, name: &Rc<str>) -> u32 {
        self.scope.names.push(name.clone());
        self.scope.names.len() as u32 - 1
    }

    fn declare(&mut self, name: &Rc<str>) {
        if !self.slots.contains_key(name) {
            let slot = self.new_slot(name);
            self.slots.insert(name.clone(), Slot::Local(slot));
        }
    }
}

impl Resolver<'_> {
    fn frame(&mut self) -> &mut Frame {
        self.frames.last_mut().expect("the top level has a frame")
    }

    fn in_frame(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<Scope> {
        self.frames.push(Frame::default());
        work(self)?;
        Ok(self.frames.pop().map(|frame| frame.scope).unwrap_or_default())
    }

    /// The slot of `name` in the frame at `level`, capturing it from the frames around if need be.
    fn find(&mut self, name: &Rc<str>, level: usize) -> Slot {
        let frame = &self.frames[level];
        let hiding = frame.hiding.iter().rev().find(|(hider, _)| hider == name).map(|&(_, slot)| Slot::Local(slot));
        let known = frame.slots.get(name).copied();
        // A class's `global` does not reach its methods.
        let is_passed =
            frame.class.is_some() && level + 1 < self.frames.len() && matches!(known, Some(Slot::Global(_)));
        if let Some(slot) = hiding.or(known.filter(|_| !is_passed)) {
            return slot;
        }
        if level == 0 {
            return Slot::Global((self.global_slot)(name));
        }
        let slot = match self.find(name, level - 1) {
            Slot::Local(outer) => {
                self.frames[level - 1].scope.shared.push(outer);
                let inner = self.frames[level].new_slot(name);
                self.frames[level].scope.captures.push(Capture { outer, inner });
                Slot::Local(inner)
            }
            global => global,
        };
        self.frames[level].slots.entry(name.clone()).or_insert(slot);
        slot
    }

    fn name(&mut self, name: &mut Name) {
        name.text = self.private(&name.text);
        if name.text.starts_with('<') {
            self.frame().declare(&name.text);
        }
        name.slot = self.find(&name.text, self.frames.len() - 1);
    }

    fn function(&mut self, def: &mut FunctionDef) -> Result<()> {
        self.exprs(def.parameters.list.iter_mut().filter_map(|parameter| parameter.default.as_mut()))?;
        if def.scope.is_class {
            return self.class_body(def);
        }
        def.parameters.list.iter_mut().for_each(|parameter| parameter.name = self.private(&parameter.name));
        let prefix = self.qualified(&def.name) + ".<locals>.";
        def.scope = self.in_frame(|resolver| {
            let first = def.parameters.list[..def.parameters.positional].first();
            (resolver.frame().prefix, resolver.frame().first_parameter) =
                (prefix, first.map(|first| first.name.clone()));
            def.parameters.list.iter().for_each(|parameter| resolver.frame().declare(&parameter.name));
            let mut assigned = Vec::new();
            resolver.declarations(&def.body, &mut assigned)?;
            for name in &assigned {
                let name = resolver.private(name);
                resolver.frame().declare(&name);
            }
            resolver.block(&mut def.body)
        })?;
        def.scope.prefix = self.qualified("");
        Ok(())
    }

    /// Applies a function's `global` and `nonlocal` statements, and lists the names that it assigns.
    fn declarations(&mut self, block: &Block, assigned: &mut Vec<Rc<str>>) -> Result<()> {
        for stmt in block {
            match &stmt.kind {
                StmtKind::Assign { targets, .. } | StmtKind::Delete(targets) => {
                    targets.iter().for_each(|target| target_names(target, assigned));
                }
                StmtKind::AugAssign { target, .. } => target_names(target, assigned),
                StmtKind::For(each) => target_names(&each.target, assigned),
                StmtKind::With(with) => with.target.iter().for_each(|target| target_names(target, assigned)),
                StmtKind::Annotated(annotated) => assigned.push(annotated.name.clone()),
                StmtKind::Def { name, .. } => assigned.push(name.text.clone()),
                StmtKind::Import(imports) => assigned.extend(imports.iter().map(|import| import.name.text.clone())),
                StmtKind::Global(names) => {
                    names.iter().try_for_each(|name| self.redirect(name, "global", stmt.span))?
                }
                StmtKind::Nonlocal(names) => names.iter().try_for_each(|n| self.redirect(n, "nonlocal", stmt.span))?,
                _ => {}
            }
            stmt.exprs().into_iter().for_each(|expr| named_targets(expr, assigned));
            stmt.inner_blocks().into_iter().try_for_each(|block| self.declarations(block, assigned))?;
        }
        Ok(())
    }

    fn redirect(&mut self, name: &Rc<str>, keyword: &str, span: Span) -> Result<()> {
        let (name, frame) = (&self.private(name), self.frame());
        if let Some(&Slot::Local(slot)) = frame.slots.get(name)
            && (keyword == "global" || frame.scope.captures.iter().all(|capture| capture.inner != slot))
        {
            return Err(syntax_error(span, format!("name '{name}' is a parameter, and cannot be {keyword}")));
        }
        if keyword == "global" {
            let slot = Slot::Global((self.global_slot)(name));
            self.frame().slots.insert(name.clone(), slot);
        } else if let Slot::Global(_) = self.find(name, self.frames.len() - 1) {
            return Err(syntax_error(span, format!("no binding for nonlocal '{name}' found"))
                .with_help("for a variable at the top level, write 'global'"));
        }
        Ok(())
    }

    fn block(&mut self, block: &mut Block) -> Result<()> {
        block.iter_mut().try_for_each(|stmt| self.stmt(stmt))
    }

    fn loop_blocks(&mut self, body: &mut Block, otherwise: &mut Block) -> Result<()> {
        self.frame().loops += 1;
        self.block(body)?;
        self.frame().loops -= 1;
        self.block(otherwise)
    }

    fn stmt(&mut self, stmt: &mut Stmt) -> Result<()> {
        if self.frame().class.is_some() {
            self.bind_in_namespace(stmt)?;
        } else if let StmtKind::Annotated(annotated) = &mut stmt.kind {
            stmt.kind = annotated.assignment.take().map_or(StmtKind::Pass, |assignment| assignment.kind);
        }
        let in_function = self.frames.len() > 1;
        let span = stmt.span;
        let misplaced = |message| Err(syntax_error(span, message));
        match &mut stmt.kind {
            StmtKind::Break if self.frame().loops == 0 => misplaced("'break' outside loop"),
            StmtKind::Continue if self.frame().loops == 0 => misplaced("'continue' outside loop"),
            StmtKind::Return(_) if !in_function => misplaced("'return' outside function"),
            StmtKind::Nonlocal(_) if !in_function => misplaced("'nonlocal' outside function"),
            StmtKind::ImportAll(_) if in_function => misplaced("'import *' is only allowed at the top level"),
            StmtKind::Command(_) if in_function => {
                misplaced("a command cannot stand in a function; put it around the call")
            }
            StmtKind::Expr(value) => self.expr(value),
            StmtKind::Raise(exception, cause) => self.exprs(exception.iter_mut().chain(cause)),
            StmtKind::Try(guarded) => {
                self.block(&mut guarded.body)?;
                guarded
                    .handlers
                    .iter_mut()
                    .try_for_each(|(classes, body)| self.exprs(classes).and_then(|()| self.block(body)))?;
                self.block(&mut guarded.otherwise)?;
                self.block(&mut guarded.finally)
            }
            StmtKind::With(with) => {
                self.exprs([&mut with.manager].into_iter().chain(&mut with.target))?;
                limits::with_stack(|| self.block(&mut with.body))
            }
            StmtKind::Assign { targets, value } => {
                self.expr(value)?;
                targets.iter_mut().try_for_each(|target| self.item(target))
            }
            StmtKind::AugAssign { target, value, .. } => self.exprs([target, value]),
            StmtKind::If { branches, otherwise } => {
                branches.iter_mut().try_for_each(|(test, body)| self.expr(test).and_then(|()| self.block(body)))?;
                self.block(otherwise)
            }
            StmtKind::While(each) => {
                self.expr(&mut each.test)?;
                self.loop_blocks(&mut each.body, &mut each.otherwise)
            }
            StmtKind::For(each) => {
                self.exprs([&mut each.iterable, &mut each.target])?;
                self.loop_blocks(&mut each.body, &mut each.otherwise)
            }
            StmtKind::Def { name, function } => {
                self.name(name);
                self.function(function)
            }
            StmtKind::Return(value) => self.exprs(value),
            StmtKind::Assert { test, message } => self.exprs([test].into_iter().chain(message)),
            StmtKind::Delete(targets) => self.exprs(targets),
            StmtKind::Import(imports) => {
                imports.iter_mut().for_each(|import| self.name(&mut import.name));
                Ok(())
            }
            StmtKind::Break | StmtKind::Continue | StmtKind::Pass | StmtKind::Global(_) | StmtKind::Nonlocal(_) => {
                Ok(())
            }
            StmtKind::ImportAll(_) | StmtKind::Command(_) | StmtKind::Annotated(_) => Ok(()),
        }
    }

    fn exprs<'e>(&mut self, exprs: impl IntoIterator<Item = &'e mut Expr>) -> Result<()> {
        exprs.into_iter().try_for_each(|expr| self.expr(expr))
    }

    /// An item of a tuple, a list or a call, where a star is allowed.
    fn item(&mut self, item: &mut Expr) -> Result<()> {
        if let ExprKind::Starred(inner) = &mut item.kind { self.expr(inner) } else { self.expr(item) }
    }

    fn expr(&mut self, expr: &mut Expr) -> Result<()> {
        match &mut expr.kind {
            ExprKind::Constant(_) | ExprKind::Caught => Ok(()),
            ExprKind::Named(target, value) => {
                self.expr(value)?;
                self.named_target(target)
            }
            ExprKind::Name(name) => {
                match self.read_from_namespace(&name.text, expr.span)? {
                    Some(read) => *expr = read,
                    None => self.name(name),
                }
                Ok(())
            }
            ExprKind::Format(parts) => self.fields(parts),
            ExprKind::Tuple(items) | ExprKind::List(items) | ExprKind::Set(items) => {
                items.iter_mut().try_for_each(|item| self.item(item))
            }
            ExprKind::Dict(items) => {
                self.exprs(items.iter_mut().flat_map(|(key, value)| key.iter_mut().chain([value])))
            }
            ExprKind::Starred(_) => Err(syntax_error(expr.span, "cannot use a starred expression here")),
            ExprKind::Slice(parts) => self.exprs(parts.iter_mut()),
            ExprKind::Unary(_, inner) | ExprKind::Not(inner) => self.expr(inner),
            ExprKind::Binary(_, a, b) | ExprKind::And(a, b) | ExprKind::Or(a, b) | ExprKind::Index(a, b) => {
                self.expr(a)?;
                self.expr(b)
            }
            ExprKind::Compare(first, rest) => {
                self.expr(first)?;
                self.exprs(rest.iter_mut().map(|(_, next)| next))
            }
            ExprKind::Conditional { test, then, otherwise } => self.exprs([&mut **test, then, otherwise]),
            ExprKind::Attribute(attribute) => {
                attribute.name = self.private(&attribute.name);
                self.expr(&mut attribute.object)
            }
            ExprKind::Call(call) => {
                self.expr(&mut call.callee)?;
                self.complete_super(call)?;
                call.positional.iter_mut().try_for_each(|item| self.item(item))?;
                self.exprs(call.keywords.iter_mut().map(|(_, value)| value))
            }
            ExprKind::Lambda(def) => self.function(def),
            ExprKind::Comprehension(inner) => {
                self.expr(&mut inner.clauses[0].iterable)?;
                inner.slots = self.clauses(&mut inner.clauses, inner.key.iter_mut().chain([&mut inner.element]))?;
                Ok(())
            }
            ExprKind::Generator(inner) => {
                self.expr(&mut inner.clauses[0].iterable)?;
                inner.scope = self.in_frame(|this| {
                    this.frame().new_slot(&"<iterator>".into());
                    this.frame().scope.is_generator = true;
                    this.clauses(&mut inner.clauses, [&mut inner.element]).map(drop)
                })?;
                Ok(())
            }
            ExprKind::Yield(_) | ExprKind::YieldFrom(_) if !self.frame().hiding.is_empty() => {
                Err(syntax_error(expr.span, "'yield' inside a comprehension"))
            }
            ExprKind::Yield(_) | ExprKind::YieldFrom(_) if self.frames.len() == 1 || self.frame().class.is_some() => {
                Err(syntax_error(expr.span, "'yield' outside function"))
            }
            ExprKind::Yield(value) | ExprKind::YieldFrom(value) => {
                self.frame().scope.is_generator = true;
                self.expr(value)
            }
        }
    }

    fn named_target(&mut self, target: &mut Expr) -> Result<()> {
        if let ExprKind::Name(name) = &target.kind
            && self.frame().hiding.iter().any(|(hider, _)| *hider == name.text)
        {
            return Err(syntax_error(target.span, "':=' cannot assign to the variable of a comprehension"));
        }
        self.retarget(target)?;
        self.expr(target)?;
        if let ExprKind::Name(Name { slot: Slot::Local(slot), .. }) = target.kind {
            self.frame().scope.walrus_targets.push(slot);
        }
        Ok(())
    }

    /// Resolves all of a comprehension but its first iterable, and gives the slots of its variables.
    fn clauses<'e>(
        &mut self,
        clauses: &mut [Clause],
        results: impl IntoIterator<Item = &'e mut Expr>,
    ) -> Result<std::ops::Range<u32>> {
        let mut names = Vec::new();
        clauses.iter().for_each(|clause| target_names(&clause.target, &mut names));
        names.iter_mut().for_each(|name| *name = self.private(name));
        let frame = self.frame();
        let (hidden_before, first) = (frame.hiding.len(), frame.scope.names.len() as u32);
        for name in &names {
            let slot = frame.new_slot(name);
            frame.hiding.push((name.clone(), slot));
        }
        for (position, clause) in clauses.iter_mut().enumerate() {
            let iterable = (position > 0).then_some(&mut clause.iterable);
            self.exprs(iterable.into_iter().chain([&mut clause.target]).chain(&mut clause.conditions))?;
        }
        self.exprs(results)?;
        self.frame().hiding.truncate(hidden_before);
        Ok(first..first + names.len() as u32)
    }

    fn fields(&mut self, parts: &mut [FormatPart]) -> Result<()> {
        for part in parts {
            if let FormatPart::Field { value, spec, .. } = part {
                self.expr(value)?;
                self.fields(spec)?;
            }
        }
        Ok(())
    }
}

/// What `:=` assigns. Inside a comprehension or a generator expression, that belongs to the function around it.
fn named_targets(expr: &Expr, names: &mut Vec<Rc<str>>) {
    match &expr.kind {
        ExprKind::Lambda(def) => return def.parameters.defaults().for_each(|default| named_targets(default, names)),
        ExprKind::Named(target, _) => target_names(target, names),
        _ => {}
    }
    expr.for_each_child(&mut |child| named_targets(child, names));
}

fn target_names(target: &Expr, names: &mut Vec<Rc<str>>) {
    match &target.kind {
        ExprKind::Name(name) => names.push(name.text.clone()),
        ExprKind::Tuple(_) | ExprKind::List(_) | ExprKind::Starred(_) => {
            target.for_each_child(&mut |item| target_names(item, names));
        }
        _ => {}
    }
}
