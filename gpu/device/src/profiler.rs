//! Shows a program's statements to NVIDIA's profilers, as NVTX ranges.
//!
//! NVTX has no library of its own. A profiler names one in the environment, and that fills in tables of functions which
//! the program hands to it. Invariant: with no profiler, nothing is loaded and nothing is called.

use std::ffi::{CString, c_char, c_int, c_uint, c_void};
use std::mem::transmute;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{LazyLock, OnceLock};

use frit_kernel::{Comment, Kernel, Stmt};
use libloading::Library;

const LIBRARY_VARIABLE: &str = "NVTX_INJECTION64_PATH";

/// How many functions each of NVTX's modules has, with the unused first one. The modules count from 1.
const MODULE_SIZES: [usize; 6] = [16, 9, 15, 7, 16, 7];
const LARGEST_MODULE: usize = 16;

/// The places of `nvtxRangePushA` and `nvtxRangePop` in the first module.
const PUSH: usize = 9;
const POP: usize = 11;

type Push = extern "C" fn(*const c_char) -> c_int;
type Pop = extern "C" fn() -> c_int;
type Slot = AtomicPtr<c_void>;

static FUNCTIONS: [[Slot; LARGEST_MODULE]; 6] = [const { [const { Slot::new(null_mut()) }; LARGEST_MODULE] }; 6];

/// For each module, the address of each of its slots, and then a null.
static TABLES: LazyLock<[[AtomicPtr<Slot>; LARGEST_MODULE + 1]; 6]> = LazyLock::new(|| {
    let slot = |module: usize, at: usize| FUNCTIONS[module].get(at).filter(|_| (1..MODULE_SIZES[module]).contains(&at));
    let address = |slot: Option<&Slot>| AtomicPtr::new(slot.map_or(null(), std::ptr::from_ref).cast_mut());
    std::array::from_fn(|module| std::array::from_fn(|at| address(slot(module, at))))
});

#[repr(C)]
struct Callbacks {
    bytes: usize,
    module_table: unsafe extern "C" fn(c_uint, *mut *const c_void, *mut c_uint) -> c_int,
}

#[repr(C)]
struct Version {
    bytes: usize,
    version: u32,
    reserved: u32,
    note_injection_version: extern "C" fn(u32),
}

extern "C" fn export_table(id: u32) -> *const c_void {
    extern "C" fn ignore(_: u32) {}
    static CALLBACKS: Callbacks = Callbacks { bytes: size_of::<Callbacks>(), module_table };
    static VERSION: Version =
        Version { bytes: size_of::<Version>(), version: 3, reserved: 0, note_injection_version: ignore };
    match id {
        1 => (&raw const CALLBACKS).cast(),
        3 => (&raw const VERSION).cast(),
        _ => null(),
    }
}

unsafe extern "C" fn module_table(module: c_uint, table: *mut *const c_void, size: *mut c_uint) -> c_int {
    let Some(module) = (module as usize).checked_sub(1).filter(|&module| module < MODULE_SIZES.len()) else { return 0 };
    // SAFETY: the profiler passes either null, or the place for each result.
    unsafe {
        table.as_mut().into_iter().for_each(|table| *table = TABLES[module].as_ptr().cast());
        size.as_mut().into_iter().for_each(|size| *size = MODULE_SIZES[module] as c_uint);
    }
    1
}

/// Whether this process runs under a profiler, such as Nsight Systems or Nsight Compute.
pub fn is_attached() -> bool {
    static IS_ATTACHED: LazyLock<bool> = LazyLock::new(|| std::env::var_os(LIBRARY_VARIABLE).is_some());
    *IS_ATTACHED
}

/// One of the first module's functions, if the profiler has it.
fn function(place: usize) -> Option<*mut c_void> {
    static LIBRARY: OnceLock<Option<Library>> = OnceLock::new();
    let attach = || {
        type Initialise = unsafe extern "C" fn(extern "C" fn(u32) -> *const c_void) -> c_int;
        // SAFETY: the library is the profiler's, and NVTX defines this function of it. It is never unloaded.
        unsafe {
            let library = Library::new(std::env::var_os(LIBRARY_VARIABLE)?).ok()?;
            let is_ready = library.get::<Initialise>("InitializeInjectionNvtx2").ok()?(export_table) != 0;
            is_ready.then_some(library)
        }
    };
    LIBRARY.get_or_init(attach).as_ref()?;
    Some(FUNCTIONS[0][place].load(Ordering::Relaxed)).filter(|function| !function.is_null())
}

/// The statement that some work belongs to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Statement {
    pub file: String,
    pub line: u32,
    pub text: String,
    /// The function that it is in, if any.
    pub function: Option<String>,
}

impl Statement {
    /// Does `work` inside a range that has this statement's name.
    pub(crate) fn around<T>(&self, work: impl FnOnce() -> T) -> T {
        let name = CString::new(format!("{}:{}: {}", self.file, self.line, self.text).replace('\0', " "));
        let (Some(push), Some(pop), Ok(name)) = (function(PUSH), function(POP), name) else { return work() };
        // SAFETY: these are the signatures that NVTX gives the two places.
        let (push, pop) = unsafe { (transmute::<*mut c_void, Push>(push), transmute::<*mut c_void, Pop>(pop)) };
        push(name.as_ptr());
        let result = work();
        pop();
        result
    }

    /// The kernel under this statement's function, and with its line. One by hand has its own.
    pub(crate) fn signed(&self, kernel: &Kernel) -> Kernel {
        let mut signed = kernel.clone();
        if !kernel.is_by_hand {
            let line = Some((self.file.clone(), self.line));
            signed.body.stmts.insert(0, Stmt::Comment(Comment { text: self.text.clone(), line }));
            signed.name = format!("{}_line{}_{}", self.function.as_deref().unwrap_or("main"), self.line, kernel.name);
        }
        signed
    }
}
