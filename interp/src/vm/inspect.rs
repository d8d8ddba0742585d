//! Answers a front end's questions about names and functions.
//! Invariant: none of it runs the user's code.

use std::rc::Rc;

use crate::{Class, Function, Help, Interpreter, MemberKind, Value};

impl Interpreter {
    /// The value of a dotted name (`np.linalg`, `x.sum`) as the prompt would see it.
    pub fn lookup(&mut self, path: &str) -> Option<Value> {
        let path = crate::syntax::normalized(path);
        let mut parts = path.split('.');
        let first = parts.next()?;
        let root = match (self.global(first), self.registry.bare(first, None)) {
            (Some(value), _) => value,
            (None, Some(entry)) => self.entry_value(entry).ok()?,
            (None, None) => self.registry.module(first).map(|table| self.builtin_module(table))?,
        };
        parts.try_fold(root, |object, name| self.peek_attribute(&object, name))
    }

    /// An attribute, unless reading it would run the user's code.
    pub fn peek_attribute(&mut self, object: &Value, name: &str) -> Option<Value> {
        let class = match object {
            _ if object.foreign().is_some() => return self.ask_python("peek", [object.clone(), name.into()]).ok()?,
            Value::Class(class) => class,
            Value::Instance(instance) => instance.class(),
            _ if object.downcast::<crate::Super>().is_some() => return None,
            _ => return self.attribute(object, name).ok(),
        };
        let own = object.as_instance().and_then(|instance| instance.field(name));
        let Some(member) = self.class_member(class, name).ok()? else { return own };
        let is_library = matches!(member.function(), Value::Function(getter) if getter.code.is_library);
        match member.kind {
            MemberKind::Descriptor => None,
            MemberKind::Property if !is_library && class.defines(name) => None,
            _ => self.attribute_by_default(object, name).ok(),
        }
    }

    /// Help for what a `class` statement has bound: a method, a property or a class.
    fn member_help(&mut self, object: &Value, name: &str) -> Option<Help> {
        let class = object.as_class().cloned().unwrap_or_else(|| self.class_of(object));
        let is_hidden = object.as_instance().is_some_and(|instance| instance.field(name).is_some());
        let member = self.class_member(&class, name).ok()?.filter(|_| class.defines(name) && !is_hidden)?;
        let mut help = self.help_for(member.function())?;
        let parameters = help.signature.find('(').filter(|_| member.kind != MemberKind::Property);
        help.signature = format!("{name}{}", parameters.map_or("", |at| &help.signature[at..]));
        Some(Help { owner: class.name.to_string(), ..help })
    }

    /// Its docstring, the parameters of its constructor, and the names of its members.
    fn class_help(&self, class: &Rc<Class>) -> Help {
        let maker = class.defined("__init__").and_then(|function| self.help_for(&function)).map(Help::bound);
        let parameters = maker.as_ref().and_then(|help| help.signature.strip_prefix("__init__")).unwrap_or("()");
        let docstring = class.defined("__doc__").unwrap_or_default();
        let mut help =
            Help::from_docstring(format!("{}{parameters}", class.name), docstring.as_str().unwrap_or_default());
        let members = self.attribute_names(&class.clone().into());
        if !members.is_empty() {
            help.summary = format!("{}\n\nMembers: {}", help.summary, members.join(", ")).trim_start().to_owned();
        }
        help
    }

    /// Help for an attribute that its class or module declares.
    pub fn attribute_help(&mut self, owner: &Value, name: &str) -> Option<Help> {
        if owner.foreign().is_some() {
            return self.peek_attribute(owner, name)?.foreign()?.help();
        }
        self.member_help(owner, name).or_else(|| self.registry.entry_help(self.declared_entry(owner, name)?))
    }

    /// Help for a dotted name as the prompt would see it. `Help` prints itself.
    pub fn help(&mut self, path: &str) -> Option<Help> {
        let declared = match path.rsplit_once('.') {
            Some((owner, name)) => match self.lookup(owner) {
                Some(owner) => self.attribute_help(&owner, name),
                None => self.registry.help(owner, name),
            },
            None => self.registry.bare_help(path).filter(|_| self.global(path).is_none()),
        };
        declared.or_else(|| self.lookup(path).and_then(|value| self.help_for(&value)))
    }

    /// Help for a function, a built-in or a module, under whatever name.
    pub fn help_for(&self, value: &Value) -> Option<Help> {
        let entry =
            self.loaded.iter().position(|loaded| value.is_callable() && loaded.as_ref().is_some_and(|v| v.is(value)));
        match (value, entry) {
            _ if let Some(foreign) = value.foreign() => foreign.help(),
            _ if self.is_python_function(value) => self.registry.bare_help(self.path_of(value)?.1),
            (_, Some(entry)) => self.registry.entry_help(entry as u32),
            (Value::Class(class), _) if class.builtin_path().is_none() => Some(self.class_help(class)),
            (Value::Method(method), _) => self.help_for(&method.function),
            (Value::Function(function), _) => {
                let docstring = function.code.docstring.as_deref().unwrap_or_default();
                Some(Help::from_docstring(self.function_signature(function), docstring))
            }
            (Value::Module(module), _) => {
                let summary = self.attribute_names(value).join(", ");
                Some(Help { signature: module.name.to_string(), summary, ..Help::default() })
            }
            _ => None,
        }
    }

    fn function_signature(&self, function: &Function) -> String {
        let parameters = &function.code.parameters;
        let mut written = Vec::new();
        for (position, parameter) in parameters.list.iter().enumerate() {
            let is_keywords = parameters.has_keywords && position + 1 == parameters.list.len();
            let stars = match position == parameters.positional {
                _ if is_keywords => "**",
                true if parameters.has_rest => "*",
                true => "*, ",
                false => "",
            };
            let default = parameter.default.and_then(|default| self.sources.text(default));
            let default = default.map_or(String::new(), |text| format!("={text}"));
            let slash = if position + 1 == parameters.positional_only { ", /" } else { "" };
            written.push(format!("{stars}{}{default}{slash}", parameter.name));
        }
        format!("{}({})", function.code.name, written.join(", "))
    }

    pub fn function_source(&self, function: &Function) -> String {
        self.sources.text(function.code.span).unwrap_or_default()
    }
}
