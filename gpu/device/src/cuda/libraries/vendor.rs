//! The names, version numbers and wheels of NVIDIA's libraries, in each release of CUDA.

use std::path::Path;

use super::search;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vendor {
    Cublas,
    Cusolver,
    Cufft,
    Cusparse,
}

impl Vendor {
    pub const ALL: [Vendor; 4] = [Vendor::Cublas, Vendor::Cusolver, Vendor::Cufft, Vendor::Cusparse];

    pub fn name(self) -> &'static str {
        match self {
            Vendor::Cublas => "cuBLAS",
            Vendor::Cusolver => "cuSOLVER",
            Vendor::Cufft => "cuFFT",
            Vendor::Cusparse => "cuSPARSE",
        }
    }

    /// What its file, its functions and its wheel are named after.
    pub(super) fn stem(self) -> String {
        self.name().to_lowercase()
    }

    /// The library's own major version in a release of CUDA.
    fn major(self, release: u32) -> u32 {
        match self {
            Vendor::Cublas => release,
            Vendor::Cusolver => (release - 1).max(11),
            Vendor::Cufft => release - 1,
            Vendor::Cusparse => release.min(12),
        }
    }

    /// The release of CUDA that a version is from. Two libraries kept their major version across a release.
    pub(super) fn release(self, version: [u32; 3]) -> u32 {
        match self {
            Vendor::Cublas => version[0],
            Vendor::Cusolver => version[0] + u32::from(version >= [11, 4, 2]),
            Vendor::Cufft => version[0] + 1,
            Vendor::Cusparse => version[0] + u32::from(version >= [12, 6, 0]),
        }
    }

    pub(super) fn file(self, release: u32) -> String {
        format!("lib{}.so.{}", self.stem(), self.major(release))
    }

    /// The files that it links to, in the order to load them. Wheels put them where the loader does not look.
    pub(super) fn needs(self, release: u32) -> Vec<String> {
        let (light, linker) = (format!("libcublasLt.so.{release}"), format!("libnvJitLink.so.{release}"));
        match self {
            Vendor::Cublas => vec![light],
            Vendor::Cufft | Vendor::Cusparse => vec![linker],
            Vendor::Cusolver => vec![light, linker, Vendor::Cublas.file(release), Vendor::Cusparse.file(release)],
        }
    }

    /// Whether the wheels unpacked in `site` hold this library.
    pub fn is_installed_in(self, site: &Path, release: u32) -> bool {
        search::find(&search::wheels(site), &self.file(release)).next().is_some()
    }
}

/// NVIDIA's wheels for a release of CUDA, as requirements for pip. From 13 on, their names leave the release out.
pub fn wheels(release: u32) -> Vec<String> {
    let wheel = |vendor: Vendor| match release {
        ..13 => format!("nvidia-{}-cu{release}", vendor.stem()),
        _ => format!("nvidia-{}=={}.*", vendor.stem(), vendor.major(release)),
    };
    let linker = (release >= 13).then(|| format!("nvidia-nvjitlink=={release}.*"));
    Vendor::ALL.into_iter().map(wheel).chain(linker).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_library_has_its_own_numbering() {
        let majors = |release| Vendor::ALL.map(|vendor| vendor.major(release));
        assert_eq!([11, 12, 13].map(majors), [[11, 11, 10, 11], [12, 11, 11, 12], [13, 12, 12, 12]]);
        assert_eq!([[11, 4, 1], [11, 7, 5], [12, 0, 3]].map(|version| Vendor::Cusolver.release(version)), [11, 12, 13]);
        assert_eq!(
            [[11, 7, 5], [12, 5, 10], [12, 9, 8]].map(|version| Vendor::Cusparse.release(version)),
            [11, 12, 13]
        );
    }
}
