//! Where compiled kernels are kept between runs.
//!
//! The driver has a cache of its own, keyed by the text and its own version, bounded, locked against other processes,
//! and passed over when it cannot be read or written. frit only gives it a folder and a size.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use super::diagnosis::Diagnosis;
use super::folders::{Environment, user_folder};

const LIMIT_BYTES: u64 = 250_000_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KernelCache {
    pub folder: PathBuf,
    pub limit_bytes: u64,
}

impl KernelCache {
    /// `None` if the user has switched the driver's cache off, or has no home.
    pub fn locate() -> Option<KernelCache> {
        KernelCache::from(&|name| env::var_os(name))
    }

    fn from(environment: Environment<'_>) -> Option<KernelCache> {
        let set = |name| environment(name).filter(|value| !value.is_empty());
        let folder = (set("FRIT_CACHE_DIR").map(|folder| Path::new(&folder).join("kernels")))
            .or_else(|| set("CUDA_CACHE_PATH").map(PathBuf::from))
            .or_else(|| Some(user_folder(environment, "XDG_CACHE_HOME", ".cache")?.join("kernels")))?;
        let limit_bytes = set("CUDA_CACHE_MAXSIZE").and_then(|size| size.to_str()?.parse().ok()).unwrap_or(LIMIT_BYTES);
        set("CUDA_CACHE_DISABLE").is_none_or(|value| value != "1").then_some(KernelCache { folder, limit_bytes })
    }

    /// Tells the driver where its cache is, in the only way that it offers: through the environment.
    ///
    /// # Safety
    /// The process has no other thread yet.
    pub unsafe fn configure() {
        if let Some(cache) = KernelCache::locate() {
            // SAFETY: the caller's promise.
            unsafe {
                env::set_var("CUDA_CACHE_PATH", cache.folder);
                env::set_var("CUDA_CACHE_MAXSIZE", cache.limit_bytes.to_string());
            }
        }
    }

    /// Makes the folder ready, if the driver has been told of one. A failure costs only time.
    pub(super) fn prepare() -> Result<(), Diagnosis> {
        let configured = KernelCache::locate().filter(|_| env::var_os("CUDA_CACHE_PATH").is_some());
        configured.map_or(Ok(()), |cache| cache.try_writing())
    }

    /// The bytes in use, if the folder can be written.
    pub fn check(&self) -> Result<u64, Diagnosis> {
        self.try_writing().map(|()| size(&self.folder))
    }

    fn try_writing(&self) -> Result<(), Diagnosis> {
        let probe = self.folder.join(format!("probe-{}", std::process::id()));
        let written = fs::create_dir_all(&self.folder).and_then(|()| fs::write(&probe, [0; 4096]));
        let _ = fs::remove_file(probe);
        written.map_err(|error| self.explain(&error))
    }

    fn explain(&self, error: &io::Error) -> Diagnosis {
        let (folder, effect) = (self.folder.display(), "so kernels are compiled again in each run");
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Diagnosis::new(
                "cache-full",
                format!("There is no room in {folder}, {effect}."),
                "Free some space, or set FRIT_CACHE_DIR to a folder on another disk.",
            ),
            kind => Diagnosis::new(
                "cache-unwritable",
                format!("{folder} cannot be written ({kind}), {effect}."),
                "Set FRIT_CACHE_DIR to a folder that you may write.",
            ),
        }
    }
}

/// Links are not followed.
fn size(folder: &Path) -> u64 {
    let entry_size = |entry: fs::DirEntry| match entry.metadata() {
        Ok(metadata) if metadata.is_dir() => size(&entry.path()),
        metadata => metadata.map_or(0, |metadata| metadata.len()),
    };
    fs::read_dir(folder).into_iter().flatten().flatten().map(entry_size).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_specific_setting_chooses_the_folder() {
        let settings = [
            ("CUDA_CACHE_DISABLE", "1", None),
            ("FRIT_CACHE_DIR", "mine", Some("mine/kernels")),
            ("CUDA_CACHE_PATH", "/cuda", Some("/cuda")),
            ("XDG_CACHE_HOME", "/xdg", Some("/xdg/frit/kernels")),
            ("HOME", "/me", Some("/me/.cache/frit/kernels")),
            ("FRIT_CACHE_DIR", "", None),
        ];
        for (first, (_, _, folder)) in settings.into_iter().enumerate() {
            let cache = KernelCache::from(&|name| Some(settings[first..].iter().find(|it| it.0 == name)?.1.into()));
            assert_eq!(cache.map(|cache| cache.folder), folder.map(PathBuf::from));
        }
    }

    #[test]
    fn a_folder_that_cannot_be_written_is_explained() {
        let root = tempfile::tempdir().unwrap();
        let cache = |folder: &str| KernelCache { folder: root.path().join(folder), limit_bytes: LIMIT_BYTES };
        assert_eq!(cache("a/b").check(), Ok(0));
        fs::write(root.path().join("a/b/file"), "12345").unwrap();
        assert_eq!(cache("a").check(), Ok(5));
        assert_eq!(cache("a/b/file").check().unwrap_err().code, "cache-unwritable");
        assert_eq!(cache("a").explain(&io::ErrorKind::StorageFull.into()).code, "cache-full");
    }
}
