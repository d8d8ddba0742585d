//! Writes a file whole or not at all.
//! Invariant: the old contents stay until the new ones are complete, and all else about the file stays for good.

use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use frit_interp::{Interpreter, Result};

use super::about_file;
use super::draft::{Draft, without_termination};
use super::stream::Stream;

/// As many as Linux follows.
const MOST_LINKS: usize = 40;

/// Gives the file at `path` what `write` writes, once any error of the program's pending work has been raised.
pub fn replace(
    interp: &mut Interpreter,
    path: &str,
    write: impl FnOnce(&mut Interpreter, &mut dyn Write) -> Result<()>,
) -> Result<()> {
    interp.settle()?;
    about_file(interp, path, |interp| {
        let fill = |interp: &mut Interpreter, stream: Stream| -> Result<()> {
            let mut writer = BufWriter::new(stream);
            write(interp, &mut writer)?;
            Ok(writer.flush()?)
        };
        let (folder, name) = followed(Path::new(path))?;
        let target = folder.join(&name);
        if is_of_descriptors(&folder) || fs::metadata(&target).is_ok_and(|facts| !facts.is_file()) {
            // It may be where the program prints, and may hold other output too.
            interp.output().flush()?;
            let stream = match name.to_str().and_then(|name| name.parse().ok()).filter(|_| is_of_descriptors(&folder)) {
                Some(descriptor) => Stream::new(interp, duplicate(descriptor)?),
                None => Stream::open_with(interp, &target, File::options().write(true)),
            };
            return fill(interp, stream?);
        }
        // Opening it refuses a file that may not be written, which a rename would replace all the same.
        let old = match File::options().write(true).open(&target) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            opened => Some(opened?),
        };
        let (draft, file) = match (Draft::create_in(&folder), &old) {
            (Ok((draft, file)), _) => (Some(draft), file),
            // The folder is read-only, but the file is not.
            (Err(_), Some(_)) => (None, tempfile::tempfile()?),
            (Err(error), None) => return Err(error.into()),
        };
        let is_alike = old.as_ref().map_or(Ok(true), |old| make_alike(&file, old))?;
        let stream = Stream::new(interp, file.try_clone()?)?;
        fill(interp, stream)?;
        file.sync_data()?;
        // A file that is mounted on its own, as in a container, cannot be renamed over.
        match (draft.filter(|_| is_alike).map(|draft| draft.rename(&target)), old) {
            (Some(Err(_)) | None, Some(old)) => Ok(overwrite(&old, &file)?),
            (renamed, _) => Ok(renamed.unwrap_or(Ok(()))?),
        }
    })
}

/// The folder and the name that links lead to, even if nothing is there yet. It stops at a descriptor's link.
fn followed(path: &Path) -> io::Result<(PathBuf, PathBuf)> {
    let mut path = Path::new(".").join(path);
    for _ in 0..MOST_LINKS {
        let is_folder = path.as_os_str().as_encoded_bytes().ends_with(b"/");
        let Some((folder, name)) = path.parent().zip(path.file_name()).filter(|_| !is_folder) else {
            return Err(io::Error::from_raw_os_error(libc::EISDIR));
        };
        let folder = fs::canonicalize(folder)?;
        match fs::read_link(folder.join(name)) {
            Ok(next) if !is_of_descriptors(&folder) => path = folder.join(next),
            _ => return Ok((folder, name.into())),
        }
    }
    Err(io::Error::from_raw_os_error(libc::ELOOP))
}

/// Whether this is the folder that `/dev/stdout` and `/dev/fd` lead to.
fn is_of_descriptors(folder: &Path) -> bool {
    folder.ends_with("fd") && fs::canonicalize("/proc/self").is_ok_and(|own| folder.starts_with(own))
}

/// Opening its link would start at another position in the file than the descriptor's own.
fn duplicate(descriptor: RawFd) -> io::Result<File> {
    // SAFETY: the call fails if the descriptor is not open, and otherwise gives a new one that nothing else owns.
    unsafe {
        let copy = libc::fcntl(descriptor, libc::F_DUPFD_CLOEXEC, 0);
        if copy < 0 { Err(io::Error::last_os_error()) } else { Ok(File::from_raw_fd(copy)) }
    }
}

/// Gives a draft the old file's owner and permissions, and says whether it could then take that file's place unseen.
fn make_alike(draft: &File, old: &File) -> io::Result<bool> {
    let (facts, owner) = (old.metadata()?, |facts: &Metadata| (facts.uid(), facts.gid()));
    let is_owned =
        owner(&draft.metadata()?) == owner(&facts) || fchown(draft, Some(facts.uid()), Some(facts.gid())).is_ok();
    Ok(draft.set_permissions(facts.permissions()).is_ok() && is_owned && facts.nlink() == 1 && !has_attributes(old))
}

/// Whether it has an access list, or attributes that a user gave it.
fn has_attributes(file: &File) -> bool {
    let mut names = vec![0_u8; 1 << 16];
    // SAFETY: the call writes at most `names.len()` bytes.
    unsafe { libc::flistxattr(file.as_raw_fd(), names.as_mut_ptr().cast(), names.len()) };
    names.split(|&byte| byte == 0).any(|name| name.starts_with(b"user.") || name == b"system.posix_acl_access")
}

/// Copies a draft into the old file. The part past the old end goes first, so a full disk leaves the old contents.
fn overwrite(old: &File, draft: &File) -> io::Result<()> {
    let (old_length, length) = (old.metadata()?.len(), draft.metadata()?.len());
    let copy = |start: u64, end: u64| {
        let (mut source, mut sink) = (draft, old);
        source.seek(SeekFrom::Start(start))?;
        sink.seek(SeekFrom::Start(start))?;
        io::copy(&mut source.take(end - start), &mut sink)
    };
    without_termination(|| {
        let shared = old_length.min(length);
        copy(shared, length).inspect_err(|_| drop(old.set_len(old_length)))?;
        copy(0, shared)?;
        old.set_len(length)?;
        old.sync_data()
    })
}
