//! A ZIP archive of `.npy` files, as `.npz` files and workspaces are.
//! Invariant: a member's name is only a key, never a path, and its checksum is checked before its array is given.

use std::collections::HashMap;
use std::io::{self, Read, Write};

use frit_interp::{Error, Interpreter, Result, bail, error};
use rawzip::path::{EntryPath, ZipFilePath};
use rawzip::{CompressionMethod, FileReader, ZipArchive, ZipArchiveEntryWayfinder, ZipArchiveWriter};

use super::contents::Contents;
use super::progress::Progress;
use super::stream::Stream;
use super::{npy, replace};

const MOST_MEMBERS: usize = 1_000_000;

/// Deflate cannot shrink data by more than this, which bounds what a member may claim to hold.
const BEST_RATIO: u64 = 1032;

/// Writes each array as `NAME.npy`, after one other member if that is given.
pub fn write(
    interp: &mut Interpreter,
    path: &str,
    other: Option<(&str, &[u8])>,
    arrays: &[(String, Contents)],
    is_compressed: bool,
) -> Result<()> {
    let runtime = interp.runtime().clone();
    let total = arrays.iter().fold(0, |total: u64, (_, array)| total.saturating_add(array.bytes()));
    replace(interp, path, |interp, file| {
        let mut progress = Progress::new(interp, "writing", path, total);
        let mut archive = ZipArchiveWriter::new(file);
        let mut add = |name: &str, fill: &mut dyn FnMut(&mut dyn Write) -> Result<()>| -> Result<()> {
            let method = if is_compressed { CompressionMethod::DEFLATE } else { CompressionMethod::STORE };
            let (mut entry, config) =
                archive.new_file(member_path(name)?).compression_method(method).start().map_err(failed)?;
            let descriptor = if is_compressed {
                let mut writer = config.wrap(flate2::write::DeflateEncoder::new(&mut entry, Default::default()));
                fill(&mut writer)?;
                let (encoder, descriptor) = writer.finish().map_err(failed)?;
                encoder.finish()?;
                descriptor
            } else {
                let mut writer = config.wrap(&mut entry);
                fill(&mut writer)?;
                writer.finish().map_err(failed)?.1
            };
            entry.finish(descriptor).map(drop).map_err(failed)
        };
        if let Some((name, bytes)) = other {
            add(name, &mut |sink| Ok(sink.write_all(bytes)?))?;
        }
        for (name, array) in arrays {
            add(&format!("{name}.npy"), &mut |sink| npy::write(&runtime, array, &mut progress.watch(sink)))?;
        }
        archive.finish().map(drop).map_err(failed)
    })
}

/// The writer tidies the names that it marks as UTF-8, and the array would come back under another.
fn member_path(name: &str) -> Result<EntryPath<'_>> {
    let is_tidy = ZipFilePath::from_str(name).as_str() == name;
    if name.contains('\0') || name.split(['/', '\\']).any(|part| part == "..") || !(is_tidy || name.is_ascii()) {
        bail!(ValueError, "{name:?} cannot name a member of an archive");
    }
    Ok(if is_tidy { EntryPath::conformant(name) } else { EntryPath::verbatim(name.as_bytes()) })
}

fn failed(error: rawzip::Error) -> Error {
    error!(OSError, "{error}")
}

fn damaged(error: impl std::fmt::Display) -> Error {
    error!(ValueError, "the archive is cut short or damaged ({error})")
}

fn key_of(path: &[u8]) -> String {
    String::from_utf8_lossy(path.strip_suffix(b".npy").unwrap_or(path)).into_owned()
}

struct Member {
    name: String,
    place: ZipArchiveEntryWayfinder,
    method: CompressionMethod,
}

pub struct Archive {
    pub path: String,
    zip: ZipArchive<FileReader>,
    length: u64,
    members: Vec<Member>,
    /// The position of the last member that has each name.
    positions: HashMap<String, usize>,
}

impl Archive {
    pub fn open(stream: Stream, path: &str) -> Result<Archive> {
        let file = stream.into_ordinary()?;
        let (length, mut buffer) = (file.metadata()?.len(), vec![0; rawzip::RECOMMENDED_BUFFER_SIZE]);
        let zip = ZipArchive::from_file(file, &mut buffer).map_err(damaged)?;
        let (mut entries, mut members) = (zip.entries(&mut buffer), Vec::new());
        while let Some(entry) = entries.next_entry().map_err(damaged)? {
            if members.len() == MOST_MEMBERS {
                bail!(ValueError, "the archive has more than {MOST_MEMBERS} members");
            }
            let name = key_of(entry.file_path().as_ref());
            members.push(Member { name, place: entry.wayfinder(), method: entry.compression_method() });
        }
        if members.len() as u64 != zip.entries_hint() {
            return Err(damaged("its directory is incomplete"));
        }
        let positions = members.iter().map(|member| member.name.clone()).zip(0..).collect();
        Ok(Archive { path: path.to_owned(), zip, length, members, positions })
    }

    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.members.iter().map(|member| member.name.as_str())
    }

    pub fn has(&self, name: &str) -> bool {
        self.member(name).is_some()
    }

    fn member(&self, name: &str) -> Option<&Member> {
        let named = |name: &str| self.positions.get(name).map(|&position| &self.members[position]);
        named(name).or_else(|| named(name.strip_suffix(".npy")?))
    }

    /// Hands `take` a member's bytes, and how many there are.
    pub fn read<T>(&self, name: &str, take: impl FnOnce(&mut dyn Read, u64) -> Result<T>) -> Result<T> {
        let member = self.member(name).ok_or_else(|| error!(ValueError, "the archive has no {name}"))?;
        let entry = self.zip.get_entry(member.place).map_err(damaged)?;
        // No checksum covers the directory, but each member repeats its name.
        let mut buffer = vec![0; 2 * usize::from(u16::MAX)];
        if key_of(entry.local_header(&mut buffer).map_err(damaged)?.file_path().as_ref()) != member.name {
            return Err(damaged("a member has another name than its directory gives"));
        }
        let (stored, ratio): (Box<dyn Read>, u64) = match member.method {
            CompressionMethod::STORE => (Box::new(entry.reader()), 1),
            CompressionMethod::DEFLATE => (Box::new(flate2::read::DeflateDecoder::new(entry.reader())), BEST_RATIO),
            _ => bail!(ValueError, "the archive is compressed by another method than deflate"),
        };
        let length = member.place.uncompressed_size_hint();
        if length > member.place.compressed_size_hint().min(self.length).saturating_mul(ratio) {
            return Err(damaged("a member claims more than it can hold"));
        }
        let mut source = entry.verifying_reader(stored);
        let result = take(&mut source, length).map_err(|error| match error.kind() {
            frit_interp::ErrorKind::OSError => damaged(error.message()),
            _ => error,
        })?;
        // The checksum is compared at the end.
        io::copy(&mut source, &mut io::sink()).map_err(damaged)?;
        Ok(result)
    }

    pub fn array(&self, interp: &mut Interpreter, name: &str) -> Result<Contents> {
        let runtime = interp.runtime().clone();
        self.read(name, |source, length| {
            npy::read(&runtime, &mut Progress::new(interp, "reading", &self.path, length).watch(source), Some(length))
        })
    }
}
