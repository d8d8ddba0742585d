//! Drives Cranelift, and owns the executable memory.
//!
//! Invariant: a kernel's code is freed with it. The functions that kernels call are compiled once and kept.

use std::cell::RefCell;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, Mutex, OnceLock};

use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::{Context, ir};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, ModuleError};
use frit_kernel::{Body, Error, ErrorKind, Function, Kernel, Result};
use rustc_hash::FxHashMap;

use super::translate::Translator;
use crate::lock;

/// Machine code, with one entry point.
pub(super) struct Code {
    module: Option<JITModule>,
    address: usize,
    callees: Vec<Arc<Code>>,
}

// SAFETY: a shared `Code` gives out only its address; the module is touched again only by `drop`.
unsafe impl Sync for Code {}

impl Code {
    /// Runs one block.
    ///
    /// # Safety
    /// This is a kernel's code, and with these arguments it stays within live allocations.
    #[inline]
    pub(super) unsafe fn run(&self, args: &[u64], block: u32, blocks: u32) {
        // SAFETY: `Compiler::kernel` gave the code this signature, and `self` keeps it alive.
        let entry: unsafe extern "C" fn(*const u64, u32, u32) = unsafe { std::mem::transmute(self.address) };
        // SAFETY: the caller's promise.
        unsafe { entry(args.as_ptr(), block, blocks) }
    }
}

impl Drop for Code {
    fn drop(&mut self) {
        if let Some(module) = self.module.take() {
            // SAFETY: a launch borrows its code, and callers hold their callees, so none of this code is running.
            unsafe { module.free_memory() };
        }
    }
}

pub(super) struct Compiler {
    uses_extensions: bool,
    isa: OnceLock<Result<OwnedTargetIsa>>,
    functions: Mutex<FxHashMap<(String, u64), Arc<Code>>>,
}

thread_local! {
    /// Kept for their allocations.
    static CONTEXTS: RefCell<Option<(Context, FunctionBuilderContext)>> = const { RefCell::new(None) };
}

impl Compiler {
    /// Without `uses_extensions`, the code is for the oldest processor of this architecture.
    pub(super) fn new(uses_extensions: bool) -> Compiler {
        Compiler { uses_extensions, isa: OnceLock::new(), functions: Mutex::default() }
    }

    /// The entry point is `extern "C" fn(args: *const u64, block: u32, blocks: u32)`.
    pub(super) fn kernel(&self, kernel: &Kernel) -> Result<Code> {
        self.build(&kernel.body, |translator| translator.kernel(kernel))
    }

    fn function(&self, function: &Function) -> Result<Arc<Code>> {
        let functions = || lock(&self.functions);
        // The exact and the fast form of a function share a name.
        let key = (function.name.clone(), BuildHasherDefault::<DefaultHasher>::default().hash_one(function));
        if let Some(code) = functions().get(&key) {
            return Ok(code.clone());
        }
        let code = Arc::new(self.build(&function.body, |translator| translator.function(function))?);
        functions().insert(key, code.clone());
        Ok(code)
    }

    fn build(&self, body: &Body, translate: impl FnOnce(&mut Translator<'_>) -> Result<()>) -> Result<Code> {
        let isa = self.isa.get_or_init(|| host_isa(self.uses_extensions)).clone()?;
        let mut builder = JITBuilder::with_isa(isa.clone(), cranelift_module::default_libcall_names());
        builder.symbol_lookup_fn(Box::new(missing_instruction));
        let mut code = Code { module: None, address: 0, callees: Vec::new() };
        let mut addresses = FxHashMap::default();
        for function in body.functions().into_iter().filter(|function| function.host.is_none()) {
            let callee = self.function(function)?;
            addresses.insert(function.name.as_str(), callee.address);
            code.callees.push(callee);
        }

        let (mut context, mut scratch) = CONTEXTS.take().unwrap_or_else(|| (Context::new(), Default::default()));
        let mut translator =
            Translator::new(FunctionBuilder::new(&mut context.func, &mut scratch), &*isa, body, addresses);
        translate(&mut translator)?;
        translator.finish();

        let module = code.module.insert(JITModule::new(builder));
        code.address = load(module, &mut context).map_err(|error| explain(*error))?;
        context.clear();
        CONTEXTS.set(Some((context, scratch)));
        Ok(code)
    }
}

fn load(module: &mut JITModule, context: &mut Context) -> std::result::Result<usize, Box<ModuleError>> {
    let signature: &ir::Signature = &context.func.signature;
    let id = module.declare_anonymous_function(signature)?;
    module.define_function(id, context)?;
    module.finalize_definitions()?;
    Ok(module.get_finalized_function(id) as usize)
}

fn explain(error: ModuleError) -> Error {
    match error {
        ModuleError::Allocation { err, .. } => {
            Error::new(ErrorKind::Memory, format!("there is no room for a kernel's machine code ({err})"))
        }
        ModuleError::Backend(cause) => Error::new(
            ErrorKind::Device,
            format!(
                "the system would not make a kernel's machine code executable ({cause:#}). A security policy may forbid \
                 generated code: see SELinux's execmem and systemd's MemoryDenyWriteExecute"
            ),
        ),
        other => Error::new(ErrorKind::Device, format!("a kernel could not be compiled for the CPU: {other:?}")),
    }
}

fn host_isa(uses_extensions: bool) -> Result<OwnedTargetIsa> {
    let unsupported = |reason: &dyn ToString| {
        Error::new(ErrorKind::Device, format!("this CPU is not supported: {}", reason.to_string()))
    };
    let mut flags = settings::builder();
    for (name, value) in [
        ("opt_level", "speed"),
        ("enable_verifier", if cfg!(test) { "true" } else { "false" }),
        ("unwind_info", "false"),
        ("enable_probestack", "true"),
        ("probestack_strategy", "inline"),
    ] {
        flags.set(name, value).map_err(|error| unsupported(&error))?;
    }
    let isa = cranelift_native::builder_with_options(uses_extensions).map_err(|error| unsupported(&error))?;
    isa.finish(settings::Flags::new(flags)).map_err(|error| unsupported(&error))
}

/// What Cranelift calls on a processor that has no FMA or no rounding instructions.
fn missing_instruction(name: &str) -> Option<*const u8> {
    macro_rules! stand_ins {
        ($($name:literal => $float:ident::$method:ident($($arg:ident),*)),*) => {
            match name {
                $($name => {
                    extern "C" fn stand_in($($arg: $float),*) -> $float {
                        $float::$method($($arg),*)
                    }
                    Some(stand_in as *const u8)
                })*
                _ => None,
            }
        };
    }
    stand_ins!("fmaf" => f32::mul_add(a, b, c), "fma" => f64::mul_add(a, b, c), "floorf" => f32::floor(a),
        "floor" => f64::floor(a), "ceilf" => f32::ceil(a), "ceil" => f64::ceil(a), "truncf" => f32::trunc(a),
        "trunc" => f64::trunc(a), "nearbyintf" => f32::round_ties_even(a), "nearbyint" => f64::round_ties_even(a))
}
