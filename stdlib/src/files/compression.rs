//! Text files packed with gzip, bzip2 or xz.
//! Invariant: a file is read by what it starts with, and written by what its name ends with.

use std::io::{self, BufRead, BufReader, Cursor, Read, Write};

use frit_interp::Result;
use lzma_rust2::{XzOptions, XzReader, XzWriter};

/// Four times what `xz -9` needs. A file states its own need, which may be anything.
const XZ_KIBIBYTES: u32 = 256 << 10;

pub fn unpacked<'a>(mut source: impl Read + 'a) -> Result<Box<dyn Read + 'a>> {
    let mut start = Vec::new();
    source.by_ref().take(10).read_to_end(&mut start)?;
    let source = BufReader::new(Cursor::new(start.clone()).chain(source));
    Ok(match start[..] {
        [0x1f, 0x8b, ..] => Box::new(Gzip(Some(flate2::bufread::GzDecoder::new(source)))),
        // The first block's mark, or the last one's if there is no text.
        [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] | [b'B', b'Z', b'h', _, 0x17, ..] => {
            Box::new(bzip2::bufread::MultiBzDecoder::new(source))
        }
        [0xfd, b'7', b'z', b'X', b'Z', ..] => Box::new(XzReader::new_mem_limit(source, true, XZ_KIBIBYTES)),
        _ => Box::new(source),
    })
}

/// Members end to end, each of which may be padded with zeros, as on a tape.
struct Gzip<R>(Option<flate2::bufread::GzDecoder<R>>);

impl<R: BufRead> Read for Gzip<R> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        while let Some(mut member) = self.0.take() {
            let count = member.read(bytes)?;
            if count > 0 || bytes.is_empty() {
                self.0 = Some(member);
                return Ok(count);
            }
            let mut rest = member.into_inner();
            while let zeros @ 1.. = rest.fill_buf()?.iter().take_while(|&&byte| byte == 0).count() {
                rest.consume(zeros);
            }
            self.0 = (!rest.fill_buf()?.is_empty()).then(|| flate2::bufread::GzDecoder::new(rest));
        }
        Ok(0)
    }
}

/// Packs what `fill` writes, as the ending of `path` asks.
pub fn pack(path: &str, sink: &mut dyn Write, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    match path.rsplit_once('.') {
        Some((_, "gz")) => {
            let mut packer = flate2::write::GzEncoder::new(sink, Default::default());
            fill(&mut packer)?;
            packer.finish()?;
        }
        Some((_, "bz2")) => {
            let mut packer = bzip2::write::BzEncoder::new(sink, bzip2::Compression::best());
            fill(&mut packer)?;
            packer.finish()?;
        }
        Some((_, "xz" | "lzma")) => {
            let mut packer = XzWriter::new(sink, XzOptions::with_preset(6))?;
            fill(&mut packer)?;
            packer.finish()?;
        }
        _ => fill(sink)?,
    }
    Ok(())
}
