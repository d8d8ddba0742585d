//! The interpreter: a machine that runs register code.
//! Invariant: it keeps no value that the program cannot name, so an array's memory goes with its last name.

mod attributes;
mod call;
mod containers;
mod dispatch;
mod draining;
mod effects;
mod evaluate;
mod frame;
mod generator;
mod globals;
mod handlers;
mod import;
mod inlining;
mod inspect;
mod items;
mod looping;
mod operands;
mod operators;
mod outline;
mod rebuild;
mod recall;
mod reload;
mod run;
mod selecting;
mod steady;
mod undo;

use std::any::{Any, TypeId};
use std::path::PathBuf;
use std::rc::Rc;

pub use evaluate::GlobalsView;
use frame::Register;
use frit_gpu::{Interrupt, Origin, Runtime};
pub use generator::{Frame, Resumed, Signal};
use globals::Globals;
pub use run::Program;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::class::{BuiltinClasses, Makers};
use crate::code::{Code, Place};
use crate::{
    Display, Error, ErrorKind, Host, Output, PythonLink, Registry, Result, Sources, Span, Value, bail, limits,
};

/// The stack is measured at one level of nested data in this many.
const LEVELS_PER_LOOK: usize = 4;
/// What must be left of it then.
const STACK_FOR_LEVELS: usize = 1 << 20;

pub struct Interpreter {
    /// The registers of all running calls; the innermost starts at `base`.
    registers: Vec<Register>,
    base: usize,
    pub(crate) globals: Globals,
    /// The namespace of the top-level code that is running.
    namespace: u32,
    /// The code of the innermost frame.
    running: Option<Rc<Code>>,
    call_depth: usize,
    pub call_limit: usize,
    /// Counts the errors that are being handled.
    handling: Rc<()>,
    abandoned: Rc<generator::Abandoned>,
    /// While `next` waits at this depth of calls: the value of the `StopIteration` that ended the items.
    awaited_stop: Option<(usize, Value)>,
    /// While a generator at this depth of calls is drained: the items that it has not stopped for.
    early_items: Option<(usize, Value)>,
    data_depth: usize,
    steps: u32,
    /// Whether the innermost frame is the library's.
    pub(crate) in_library: bool,
    runs_only_the_library: bool,
    /// Whether the library has defined its subclass of `ndarray` yet.
    pub(crate) has_array_subclass: bool,
    /// Whether the program has defined a class, so that any operator or attribute may run its code.
    pub(crate) has_user_class: bool,
    origin: Span,
    /// The iterations of all loops so far, by which a loop learns how much work goes on inside it.
    iterations: u64,
    /// The variables that `prange` loops have left with no value.
    lost: FxHashSet<(Place, Rc<str>)>,
    /// What a frame has returned or yielded, on its way out. Otherwise it holds no memory.
    result: Value,
    /// An empty dict for the `**keywords` of primitives.
    no_keywords: Option<Rc<crate::Dict>>,
    /// Counts the changes to classes that make routes to attributes stale.
    pub(crate) class_changes: u64,
    pub(crate) makers: Makers,
    pub python: PythonLink,

    registry: Rc<Registry>,
    pub(crate) classes: BuiltinClasses,
    /// The value of each registry entry that has been used.
    pub(crate) loaded: Vec<Option<Value>>,
    pub(crate) builtin_modules: FxHashMap<u32, Value>,
    user_modules: FxHashMap<PathBuf, Value>,
    states: FxHashMap<TypeId, Box<dyn Any>>,

    sources: Sources,
    output: Box<dyn Output>,
    host: Option<Rc<dyn Host>>,
    interrupt: Interrupt,
    runtime: Rc<Runtime>,
}

impl Interpreter {
    /// Ctrl-C is the runtime's `Interrupt`.
    pub fn new(runtime: Rc<Runtime>, registry: Registry, output: Box<dyn Output>) -> Interpreter {
        let (registry, sources) = (Rc::new(registry), Sources::default());
        let described = sources.clone();
        runtime.set_collector(crate::collect_cycles);
        let located = sources.clone();
        runtime.set_locator(move |origin| Some(located.locate(Span::from_bits(origin.0))?.statement()));
        runtime.set_describer(move |origin| described.describe(Span::from_bits(origin.0)));
        Interpreter {
            registers: Vec::new(),
            base: 0,
            globals: Globals::new(),
            namespace: globals::MAIN,
            running: None,
            call_depth: 0,
            call_limit: limits::CALL_DEPTH,
            handling: Rc::default(),
            abandoned: Rc::default(),
            awaited_stop: None,
            early_items: None,
            data_depth: 0,
            steps: 0,
            result: Value::None,
            no_keywords: None,
            class_changes: 0,
            makers: Makers::default(),
            python: PythonLink::default(),
            in_library: false,
            runs_only_the_library: false,
            has_array_subclass: false,
            has_user_class: false,
            origin: Span::default(),
            iterations: 0,
            lost: FxHashSet::default(),
            loaded: vec![None; registry.entry_count()],
            classes: BuiltinClasses::new(registry.clone()),
            registry,
            builtin_modules: FxHashMap::default(),
            user_modules: FxHashMap::default(),
            states: FxHashMap::default(),

            sources,
            output,
            host: None,
            interrupt: runtime.interrupt().clone(),
            runtime,
        }
    }

    #[inline]
    pub fn runtime(&self) -> &Rc<Runtime> {
        &self.runtime
    }

    /// Does `work`, which may read values that a derivative depends on, because it only shows or compares them.
    #[inline]
    pub fn untraced<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        self.runtime.clone().untraced(|| work(self))
    }

    #[inline]
    pub fn registry(&self) -> &Rc<Registry> {
        &self.registry
    }

    pub fn sources(&self) -> &Sources {
        &self.sources
    }

    pub fn set_host(&mut self, host: Rc<dyn Host>) {
        self.host = Some(host);
    }

    /// Sets `sys.argv`, and gives what it was.
    pub fn set_arguments(&mut self, arguments: Value) -> Value {
        let entry = self.registry.at_path("sys.argv");
        let outer = entry.and_then(|entry| self.loaded[entry as usize].replace(arguments));
        outer.unwrap_or_else(|| Value::list(["".into()]))
    }

    /// The output itself. `print` and `display` first raise any array error that is due.
    pub fn output(&mut self) -> &mut dyn Output {
        &mut *self.output
    }

    /// Sends output elsewhere, and gives where it went before.
    pub fn replace_output(&mut self, output: Box<dyn Output>) -> Box<dyn Output> {
        std::mem::replace(&mut self.output, output)
    }

    /// Something that holds what the program has written, and passes it on at the end of each input.
    pub fn flush_later(&mut self, file: std::rc::Weak<dyn crate::Object>) {
        let files = &mut self.state::<run::OpenFiles>().0;
        if files.len() == files.capacity() {
            files.retain(|file| file.strong_count() > 0);
        }
        files.push(file);
    }

    pub fn print(&mut self, text: &str) -> Result<()> {
        self.settle()?;
        Ok(self.output.stdout(text)?)
    }

    /// Raises any array error that is outstanding, and passes on the runtime's notices.
    #[inline]
    pub fn settle(&mut self) -> Result<()> {
        if self.runtime.has_nothing_to_report() { Ok(()) } else { self.settle_and_report() }
    }

    #[inline(never)]
    fn settle_and_report(&mut self) -> Result<()> {
        let settled = self.runtime.settle();
        self.runtime.take_notices().iter().for_each(|notice| self.output.notice(notice));
        Ok(settled?)
    }

    pub fn display(&mut self, display: &Display) -> Result<()> {
        self.settle()?;
        Ok(self.output.display(display)?)
    }

    pub fn notice(&mut self, text: &str) {
        self.output.notice(text);
    }

    /// The library's state of one type (print options, the random stream, the figure), made on first use.
    pub fn state<T: Default + 'static>(&mut self) -> &mut T {
        let state = self.states.entry(TypeId::of::<T>()).or_insert_with(|| Box::new(T::default()));
        state.downcast_mut().expect("a state is filed under its own type")
    }

    /// Whether the code that is running is the library's.
    pub fn in_library(&self) -> bool {
        self.in_library
    }

    /// An attribute as the library's code would see it, or as the user's would.
    pub fn attribute_seen_from(&mut self, in_library: bool, object: &Value, name: &str) -> Result<Value> {
        let outer = std::mem::replace(&mut self.in_library, in_library);
        let found = self.attribute(object, name);
        self.in_library = outer;
        found
    }

    /// The place of [`Interpreter::origin`], for Python to show.
    pub fn place_of_origin(&self) -> Option<crate::ForeignFrame> {
        let function = self.running.as_ref().filter(|code| !code.is_library).map_or("", |code| &code.name);
        self.place_of(self.origin, function)
    }

    /// The user's operation that is running now.
    pub fn origin(&self) -> Span {
        self.origin
    }

    /// Blames the array work that follows on `span`, unless the user's call into the library is blamed already.
    #[inline]
    pub fn blame(&mut self, span: Span) {
        if !self.in_library {
            self.set_origin(span);
        }
    }

    #[inline]
    fn set_origin(&mut self, span: Span) {
        self.origin = span;
        self.runtime.set_origin(Origin(span.to_bits()));
    }

    /// Any work whose length the program chooses calls this at each step. It also stops one that is using up memory.
    #[inline(always)]
    pub fn check_interrupt(&mut self) -> Result<()> {
        if self.interrupt.is_raised() {
            return Err(Error::interrupted());
        }
        self.steps = self.steps.wrapping_add(1);
        if self.steps.is_multiple_of(limits::STEPS_PER_LOOK) { limits::check_headroom(0) } else { Ok(()) }
    }

    /// Ends one iteration of a loop: Ctrl-C acts here, and pending array work may run.
    #[inline(always)]
    pub fn back_edge(&mut self) -> Result<()> {
        self.check_interrupt()?;
        Ok(self.runtime.back_edge_of(self.in_library)?)
    }

    /// Runs `work` one level deeper inside a container, within `limits::DATA_DEPTH`.
    #[inline]
    pub fn nested<T>(&mut self, doing: &str, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.data_depth >= limits::DATA_DEPTH {
            bail!(RecursionError, "values nest more than {} deep while {doing}", limits::DATA_DEPTH);
        }
        self.data_depth += 1;
        let is_due = self.data_depth.is_multiple_of(LEVELS_PER_LOOK);
        let is_low = is_due && stacker::remaining_stack().is_none_or(|left| left < STACK_FOR_LEVELS);
        let result = if is_low { stacker::grow(limits::STACK_BYTES, || work(self)) } else { work(self) };
        self.data_depth -= 1;
        result
    }
}

impl From<frit_gpu::Error> for Error {
    #[cold]
    fn from(error: frit_gpu::Error) -> Error {
        let kind = ErrorKind::from_name(error.kind.python_name()).unwrap_or(ErrorKind::RuntimeError);
        let mut converted = Error::new(kind, error.message);
        converted.0.traced_read = (error.kind == frit_gpu::ErrorKind::TracedRead).then(|| converted.0.message.clone());
        converted.0.origin = error.origin.map(|origin| Span::from_bits(origin.0));
        converted
    }
}
