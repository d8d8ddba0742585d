//! NVIDIA's optional libraries: which version suits this driver and card, and loading it on first use.
//!
//! Invariant: a library that is missing or unusable is a [`Diagnosis`], and whoever asked has another way to go on.

mod cublas;
mod cufft;
mod cusolver;
mod gemm;
mod library;
mod search;
#[cfg(feature = "check-signatures")]
mod signatures;
mod vendor;

use std::path::PathBuf;
use std::sync::Mutex;

pub use cublas::Cublas;
pub use cufft::Cufft;
pub use cusolver::{Cusolver, Solver};
pub use gemm::{Gemm, Matrices};
pub use library::Library;
pub use search::{install_folder, set_own_prefix};
pub use vendor::{Vendor, wheels};

use super::diagnosis::{Diagnosis, UPDATE_DRIVER, cuda_version};
use crate::lock;

/// The major versions of CUDA whose libraries frit can call, newest first, each with the cards that it runs on.
const RELEASES: [(u32, std::ops::Range<u32>); 3] = [(13, 75..u32::MAX), (12, 50..130), (11, 35..100)];

/// What decides which libraries can run.
#[derive(Clone, Copy, Debug)]
pub struct Platform {
    /// The CUDA version that the driver supports: 12040 for 12.4.
    pub driver_version: u32,
    pub capability: u32,
}

impl Platform {
    /// The major versions of CUDA that run here, newest first.
    pub fn releases(self) -> impl Iterator<Item = u32> {
        (RELEASES.into_iter())
            .filter(move |(release, cards)| *release <= self.driver_version / 1000 && cards.contains(&self.capability))
            .map(|(release, _)| release)
    }

    /// Finds and loads a library, unless it is loaded already. A failure is not remembered, since an installation in
    /// another terminal can cure it.
    pub fn load(self, vendor: Vendor) -> Result<&'static Library, Diagnosis> {
        static LOADED: Mutex<Vec<&'static Library>> = Mutex::new(Vec::new());
        if std::env::var_os("FRIT_NO_VENDOR_LIBS").is_some_and(|value| !value.is_empty() && value != "0") {
            let cause = format!("FRIT_NO_VENDOR_LIBS hides {}.", vendor.name());
            return Err(Diagnosis::new("library-hidden", cause, "Unset it to use the library."));
        }
        let mut loaded = lock(&LOADED);
        if let Some(library) = loaded.iter().find(|library| library.vendor == vendor && self.runs(library)) {
            return Ok(library);
        }
        let library = Box::leak(Box::new(self.load_from(vendor, &search::folders(&|name| std::env::var_os(name)))?));
        loaded.push(library);
        Ok(library)
    }

    fn runs(self, library: &Library) -> bool {
        self.releases().any(|release| release == library.vendor.release(library.version))
    }

    fn load_from(self, vendor: Vendor, folders: &[PathBuf]) -> Result<Library, Diagnosis> {
        let mut first_failure = None;
        for release in self.releases() {
            for path in search::find(folders, &vendor.file(release)) {
                match Library::open(vendor, release, &path, folders) {
                    Ok(library) if self.runs(&library) => return Ok(library),
                    Ok(_) => {}
                    Err(failure) => _ = first_failure.get_or_insert(failure),
                }
            }
        }
        Err(first_failure.unwrap_or_else(|| self.absent(vendor, folders)))
    }

    fn absent(self, vendor: Vendor, folders: &[PathBuf]) -> Diagnosis {
        let (name, driver) = (vendor.name(), cuda_version(self.driver_version));
        let Some(release) = self.releases().next() else {
            let cause = format!("No {name} that frit can call runs on this card with a driver for CUDA {driver}.");
            return Diagnosis::new("old-driver", cause, UPDATE_DRIVER);
        };
        let other_version = |major| search::find(folders, &format!("lib{}.so.{major}", vendor.stem())).next();
        match (8..20).find_map(other_version) {
            Some(path) => Diagnosis::new(
                "library-version",
                format!("{} is the wrong version for this card and a driver for CUDA {driver}.", path.display()),
                format!("Run `frit libs install` to get the {name} of CUDA {release}."),
            ),
            None => Diagnosis::new("library-missing", format!("{name} was not found."), "Run `frit libs install`."),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn platform(driver_version: u32, capability: u32) -> Platform {
        Platform { driver_version, capability }
    }

    #[test]
    fn the_release_suits_both_the_driver_and_the_card() {
        let releases = |driver, card| platform(driver, card).releases().collect::<Vec<_>>();
        assert_eq!(releases(13000, 90), [13, 12, 11]);
        assert_eq!(releases(13000, 61), [12, 11]);
        assert_eq!(releases(12080, 120), [12]);
        assert_eq!(releases(11040, 37), [11]);
        assert_eq!(releases(10020, 70), []);
    }

    #[test]
    fn a_missing_a_mismatched_and_a_broken_library_are_told_apart() {
        let folder = tempfile::tempdir().unwrap();
        let failure = |driver| platform(driver, 80).load_from(Vendor::Cublas, &[folder.path().into()]).err().unwrap();
        assert_eq!(failure(12040).code, "library-missing");
        std::fs::write(folder.path().join("libcublas.so.13"), "cut short").unwrap();
        assert_eq!(
            [10020, 12040, 13000].map(|driver| failure(driver).code),
            ["old-driver", "library-version", "library-broken"]
        );
        assert!(failure(12040).to_string().contains("libcublas.so.13 is the wrong version"));
    }
}
