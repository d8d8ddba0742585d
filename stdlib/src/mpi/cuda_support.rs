//! Whether the MPI library takes a card's memory. MPI has no standard way to ask.
//!
//! Invariant: in doubt the answer is no, which costs a copy, where a wrong yes would crash the job.

use std::ffi::{CStr, c_int, c_void};

/// Cray's GPU transport layer. Its MPICH aborts at the start if asked to support GPUs without it.
const CRAY_GTL: &CStr = c"libmpi_gtl_cuda.so";

/// Call it before MPI starts. Cray's compiler wrappers link the transport layer, but Cargo does not use them.
pub fn prepare(library: &str) {
    if wants_gtl(library) {
        // SAFETY: the library is the site's own, and stays loaded.
        unsafe { libc::dlopen(CRAY_GTL.as_ptr(), libc::RTLD_NOW | libc::RTLD_GLOBAL) };
    }
}

/// `library` is its version string. The answer is final only once MPI has started.
pub fn is_cuda_aware(library: &str) -> bool {
    if let Ok(forced) = std::env::var("FRIT_MPI_CUDA") {
        return forced == "1";
    }
    if is_cray(library) {
        // SAFETY: with this flag, nothing is loaded.
        let gtl = unsafe { libc::dlopen(CRAY_GTL.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        return wants_gtl(library) && !gtl.is_null();
    }
    // SAFETY: where the symbols exist, they are `int MPIX_Query_cuda_support(void)` and `bool opal_cuda_support`.
    unsafe {
        let query = symbol(c"MPIX_Query_cuda_support");
        let query = query.map(|query| std::mem::transmute::<*mut c_void, extern "C" fn() -> c_int>(query));
        // Open MPI 4 answers the query by how it was built. Whether the support is turned on is in its variable.
        query.is_some_and(|query| query() == 1)
            && symbol(c"opal_cuda_support").is_none_or(|flag| *flag.cast::<u8>() != 0)
    }
}

fn is_cray(library: &str) -> bool {
    library.contains("CRAY MPICH")
}

/// Sites set the variable for everyone, whichever MPI they go on to use.
fn wants_gtl(library: &str) -> bool {
    is_cray(library) && std::env::var_os("MPICH_GPU_SUPPORT_ENABLED").is_some_and(|value| value == "1")
}

fn symbol(name: &CStr) -> Option<*mut c_void> {
    // SAFETY: it only looks the name up.
    Some(unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }).filter(|address| !address.is_null())
}
