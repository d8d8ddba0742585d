//! The folders in which NVIDIA's libraries may lie.
//!
//! Invariant: only absolute folders are searched, so the working directory never supplies a library.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::cuda::folders::{Environment, user_folder};

/// Where `frit libs install` puts the wheels for one release of CUDA.
pub fn install_folder(release: u32) -> Option<PathBuf> {
    Some(data_folder(&|name| std::env::var_os(name))?.join(format!("cuda{release}")))
}

fn data_folder(environment: Environment<'_>) -> Option<PathBuf> {
    Some(user_folder(environment, "XDG_DATA_HOME", ".local/share")?.join("libs"))
}

static OWN_PREFIX: OnceLock<PathBuf> = OnceLock::new();

/// Names the environment of the Python that frit runs in, which need not have been activated.
pub fn set_own_prefix(prefix: PathBuf) {
    OWN_PREFIX.get_or_init(|| prefix);
}

/// Those that the user chose most deliberately come first.
pub fn folders(environment: Environment<'_>) -> Vec<PathBuf> {
    let paths = |name| environment(name).map_or(Vec::new(), |list| std::env::split_paths(&list).collect());
    let python = |folder: &PathBuf| ["python3", "python"].iter().any(|name| folder.join(name).is_file());

    let mut folders: Vec<PathBuf> = Vec::new();
    folders
        .extend(data_folder(environment).iter().flat_map(|data| children(data, "cuda")).flat_map(|site| wheels(&site)));
    folders.extend(paths("LD_LIBRARY_PATH"));
    folders.extend(OWN_PREFIX.get().cloned().into_iter().flat_map(prefix));
    folders
        .extend(["CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().flat_map(paths).flat_map(prefix));
    folders.extend(
        paths("PATH").into_iter().find(python).and_then(|bin| Some(prefix(bin.parent()?.into()))).unwrap_or_default(),
    );
    folders.extend(paths("HOME").into_iter().flat_map(|home| prefix(home.join(".local"))));
    folders.extend(loader_folders());
    folders.extend(children(Path::new("/usr/local"), "cuda").into_iter().flat_map(prefix));
    folders.extend(["/opt/cuda", "/usr/local", "/usr"].into_iter().flat_map(|path| prefix(path.into())));

    let mut seen = rustc_hash::FxHashSet::default();
    folders.retain(|folder| folder.is_absolute() && folder.is_dir() && seen.insert(folder.clone()));
    folders
}

pub fn find(folders: &[PathBuf], file: &str) -> impl Iterator<Item = PathBuf> {
    folders.iter().map(move |folder| folder.join(file)).filter(|path| path.is_file())
}

/// The library folders of a toolkit, a conda environment or a Python installation.
fn prefix(root: PathBuf) -> Vec<PathBuf> {
    let pythons = children(&root.join("lib"), "python3");
    let sites = pythons.iter().flat_map(|python| ["site-packages", "dist-packages"].map(|site| python.join(site)));
    let targets = children(&root.join("targets"), "").into_iter().map(|target| target.join("lib"));
    [root.join("lib64"), root.join("lib")]
        .into_iter()
        .chain(targets)
        .chain(sites.flat_map(|site| wheels(&site)))
        .collect()
}

/// Up to CUDA 12 each wheel has a folder of its own under `nvidia`; later ones share one.
pub fn wheels(site: &Path) -> Vec<PathBuf> {
    children(&site.join("nvidia"), "").into_iter().map(|wheel| wheel.join("lib")).collect()
}

/// The folders that the system's loader is configured with. Comments and `include` lines are not absolute paths.
fn loader_folders() -> Vec<PathBuf> {
    let files = children(Path::new("/etc/ld.so.conf.d"), "").into_iter().chain(["/etc/ld.so.conf".into()]);
    let texts: Vec<String> = files.filter_map(|file| fs::read_to_string(file).ok()).collect();
    texts.iter().flat_map(|text| text.lines()).map(|line| line.trim().into()).collect()
}

fn children(folder: &Path, name_start: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let named = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(name_start));
    let mut paths: Vec<PathBuf> = named.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_installation_is_found_in_order() {
        let root = tempfile::tempdir().unwrap();
        let expected = [
            "home/.local/share/frit/libs/cuda13/nvidia/cu13/lib",
            "loader",
            "toolkit/lib64",
            "venv/lib/python3.12/site-packages/nvidia/cublas/lib",
            "conda/targets/x86_64-linux/lib",
            "python/lib/python3.11/dist-packages/nvidia/cu13/lib",
            "home/.local/lib/python3.11/site-packages/nvidia/cublas/lib",
        ]
        .map(|folder| root.path().join(folder).join("libprobe.so.1"));
        for file in expected.iter().chain([&root.path().join("python/bin/python3")]) {
            fs::create_dir_all(file.parent().unwrap()).and_then(|()| fs::write(file, "")).unwrap();
        }
        let variables = [
            ("HOME", "home"),
            ("CUDA_HOME", "toolkit"),
            ("VIRTUAL_ENV", "venv"),
            ("CONDA_PREFIX", "conda"),
            ("PATH", "python/bin"),
            ("LD_LIBRARY_PATH", "loader:.:"),
        ];
        let folders = folders(&|name| Some(root.path().join(variables.iter().find(|it| it.0 == name)?.1).into()));
        assert!(folders.iter().all(|folder| folder.is_absolute()));
        assert_eq!(find(&folders, "libprobe.so.1").collect::<Vec<_>>(), expected);
    }
}
