//! One of NVIDIA's libraries, loaded, and calls of its functions by name.

use std::ffi::c_int;
use std::path::{Path, PathBuf};

use frit_kernel::{DType, Error, ErrorKind};

use super::{Vendor, search};
use crate::cuda::native::loader_message;
use crate::cuda::{Cuda, Diagnosis};

/// A loaded library. It stays loaded, so its functions stay valid.
pub struct Library {
    pub vendor: Vendor,
    pub path: PathBuf,
    /// Major, minor and patch.
    pub version: [u32; 3],
    handle: libloading::Library,
}

impl Library {
    pub(super) fn open(vendor: Vendor, release: u32, path: &Path, folders: &[PathBuf]) -> Result<Library, Diagnosis> {
        // SAFETY: these are NVIDIA's libraries, by name, in folders that the user's environment chose.
        let load = |path: &Path| unsafe { libloading::Library::new(path) };
        // Its own folder comes first, so that the parts are of one version.
        let folders: Vec<PathBuf> =
            path.parent().map(Path::to_owned).into_iter().chain(folders.iter().cloned()).collect();
        let _needs: Vec<_> = vendor
            .needs(release)
            .iter()
            .filter_map(|file| search::find(&folders, file).find_map(|path| load(&path).ok()))
            .collect();
        let handle = load(path).map_err(|error| unusable(vendor, path, &loader_message(&error)))?;
        let library = Library { vendor, path: path.to_owned(), version: [0; 3], handle };
        type Property = unsafe extern "C" fn(c_int, *mut c_int) -> u32;
        // SAFETY: each of the libraries has this function, whose properties 0 to 2 are the parts of its version.
        let property = unsafe { library.function::<Property>(&format!("{}GetProperty", vendor.stem())) }?;
        let version = [0, 1, 2].map(|part| {
            let mut value = 0;
            // SAFETY: as above.
            unsafe { property(part, &raw mut value) };
            value as u32
        });
        Ok(Library { version, ..library })
    }

    pub fn version_text(&self) -> String {
        self.version.map(|part| part.to_string()).join(".")
    }

    /// # Safety
    /// `F` is a pointer to a function with the signature that the library gives this name.
    pub(super) unsafe fn function<F: Copy>(&self, name: &str) -> Result<F, Diagnosis> {
        // SAFETY: the caller's promise.
        let function = unsafe { self.handle.get::<F>(name) };
        function.map(|function| *function).map_err(|_| unusable(self.vendor, &self.path, &format!("it lacks {name}")))
    }

    /// Checks the status of a call that sets up a handle.
    pub(super) fn started(&self, status: u32) -> Result<(), Diagnosis> {
        match status {
            0 => Ok(()),
            _ => Err(unusable(self.vendor, &self.path, &format!("it fails to start, with status {status}"))),
        }
    }

    /// The error for a routine that failed. A lost context is the better explanation, if that is what happened.
    pub(super) fn failure(&self, cuda: &Cuda, routine: &str, status: u32) -> Error {
        let name = self.vendor.name();
        let message = format!("{routine} failed with status {status}; FRIT_NO_VENDOR_LIBS=1 does without {name}");
        cuda.queue.drain().err().unwrap_or_else(|| Error::new(ErrorKind::Device, message))
    }
}

/// Calls a library's function, and gives its status. The arguments' types must be exactly its parameters'. A name that
/// is made at run time comes with that of one function which is `like` it.
macro_rules! call {
    (@any $argument:expr) => { _ };
    ($library:expr, $name:ident $(, $argument:expr)*) => {
        call!($library, (stringify!($name)) like $name $(, $argument)*)
    };
    ($library:expr, ($name:expr) like $binding:ident $(, $argument:expr)*) => {{
        #[cfg(feature = "check-signatures")]
        if false {
            super::signatures::$binding($(super::signatures::as_wide($argument)),*);
        }
        $library
            .function::<unsafe extern "C" fn($(call!(@any $argument)),*) -> u32>($name)
            .map(|function| function($($argument),*))
    }};
}
pub(super) use call;

/// What the names of BLAS and LAPACK call a dtype, which is one of their four.
pub(super) fn type_letter(dtype: DType) -> char {
    match dtype {
        DType::Float32 => 'S',
        DType::Float64 => 'D',
        DType::Complex64 => 'C',
        DType::Complex128 => 'Z',
        _ => unreachable!("BLAS has no {}", dtype.name()),
    }
}

fn unusable(vendor: Vendor, path: &Path, reason: &str) -> Diagnosis {
    let cause = format!("{} cannot be used ({reason}).", path.display());
    Diagnosis::new("library-broken", cause, format!("Run `frit libs install` to get a whole {}.", vendor.name()))
}
