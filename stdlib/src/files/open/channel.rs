//! The bytes and the lines of an open file.
//! Invariant: what has been read ahead and what waits to be written never exist together, so there is one position.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};

use frit_interp::{Bytes, Result, limits};

use crate::files::stream::Stream;
use crate::python::codecs::Codec;

const BUFFER_BYTES: usize = 64 << 10;

pub struct Channel {
    reader: BufReader<Stream>,
    unwritten: Vec<u8>,
    /// `None` in binary mode.
    pub text: Option<Text>,
}

pub struct Text {
    pub codec: Codec,
    /// Whether a byte order mark at the start of the file chooses the codec, and whether a write there starts with one.
    reads_mark: bool,
    writes_mark: bool,
    /// Whether the next read looks for that mark.
    expects_mark: bool,
    /// The argument `newline`.
    newline: Option<String>,
    /// What has been decoded, and how many of its bytes have been given out.
    decoded: (String, usize),
}

impl Text {
    /// `is_named` says whether the program gave an encoding.
    pub fn new(codec: Codec, is_named: bool, newline: Option<&str>) -> Text {
        let (reads_mark, newline) = (codec.has_mark || !is_named, newline.map(str::to_owned));
        Text {
            codec,
            reads_mark,
            writes_mark: codec.has_mark,
            expects_mark: reads_mark,
            newline,
            decoded: Default::default(),
        }
    }
}

impl Channel {
    pub fn new(stream: Stream, text: Option<Text>) -> Channel {
        Channel { reader: BufReader::with_capacity(BUFFER_BYTES, stream), unwritten: Vec::new(), text }
    }

    pub fn flush(&mut self) -> Result<()> {
        let unwritten = std::mem::take(&mut self.unwritten);
        Ok(self.reader.get_mut().write_all(&unwritten)?)
    }

    pub fn stream(&self) -> &Stream {
        self.reader.get_ref()
    }

    pub fn position(&mut self) -> Result<u64> {
        self.flush()?;
        let ahead = self.text.as_ref().map(|Text { codec, decoded: (text, given), .. }| codec.encode(&text[*given..]));
        let ahead = ahead.transpose()?.filter(|_| self.has_decoded()).map_or(0, |bytes| bytes.len());
        Ok(self.reader.stream_position()?.saturating_sub(ahead as u64))
    }

    fn has_decoded(&self) -> bool {
        self.text.as_ref().is_some_and(|Text { decoded: (text, given), .. }| *given < text.len())
    }

    pub fn seek(&mut self, to: SeekFrom) -> Result<u64> {
        let to = if let SeekFrom::Current(by) = to {
            let position = self.position()?.checked_add_signed(by);
            SeekFrom::Start(position.ok_or_else(|| io::Error::from_raw_os_error(libc::EINVAL))?)
        } else {
            to
        };
        self.flush()?;
        let position = self.reader.seek(to)?;
        if let Some(text) = &mut self.text {
            text.decoded = Default::default();
            text.expects_mark = text.reads_mark && position == 0;
            text.codec.has_mark = text.writes_mark && position == 0;
        }
        Ok(position)
    }

    pub fn truncate(&mut self, length: u64) -> Result<()> {
        self.seek(SeekFrom::Current(0))?;
        Ok(self.reader.get_ref().set_length(length)?)
    }

    pub fn write_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        if !self.reader.buffer().is_empty() || self.has_decoded() {
            self.seek(SeekFrom::Current(0))?;
        }
        if self.unwritten.len() + bytes.len() <= BUFFER_BYTES {
            self.unwritten.extend(bytes);
            return Ok(());
        }
        self.flush()?;
        Ok(self.reader.get_mut().write_all(bytes)?)
    }

    pub fn write_text(&mut self, written: &str) -> Result<()> {
        let Some(text) = &mut self.text else { return self.write_bytes(written.as_bytes()) };
        let bytes = match text.newline.as_deref() {
            Some(ending @ ("\r" | "\r\n")) => text.codec.encode(&written.replace('\n', ending)),
            _ => text.codec.encode(written),
        }?;
        self.write_bytes(&bytes)?;
        self.text.iter_mut().for_each(|text| text.codec.has_mark = false);
        Ok(())
    }

    /// At most this many, and with `is_line` only up to a line feed.
    pub fn read_bytes(&mut self, most: Option<usize>, is_line: bool) -> Result<Vec<u8>> {
        self.flush()?;
        let (mut bytes, most) = (Vec::new(), most.unwrap_or(usize::MAX).min(limits::STRING_BYTES + 1));
        let mut source = (&mut self.reader).take(most as u64);
        if is_line { source.read_until(b'\n', &mut bytes) } else { source.read_to_end(&mut bytes) }?;
        Bytes::check_length(bytes.len()).map(|()| bytes)
    }

    /// Decodes a line more, or for UTF-16 all the rest. Says whether there was any.
    fn decode_more(&mut self) -> Result<bool> {
        self.flush()?;
        let Some(text) = &mut self.text else { return Ok(false) };
        if std::mem::take(&mut text.expects_mark) {
            let length;
            (text.codec, length) = text.codec.after_mark(self.reader.fill_buf()?);
            self.reader.consume(length);
        }
        let codec = text.codec;
        let more = codec.decode(&self.read_bytes(None, !codec.is_wide())?)?;
        let is_empty = more.is_empty();
        if let Some(text) = &mut self.text {
            text.decoded = (more, 0);
        }
        Ok(!is_empty || !self.reader.fill_buf()?.is_empty())
    }

    /// At most this many characters, and with `is_line` only up to the end of a line.
    pub fn read_text(&mut self, most: Option<usize>, is_line: bool) -> Result<String> {
        let (mut read, mut left) = (String::new(), most.unwrap_or(usize::MAX));
        while left > 0 && (self.has_decoded() || self.decode_more()?) {
            let Some(Text { newline, decoded: (text, given), .. }) = &mut self.text else { break };
            let rest = &text[*given..];
            let is_end = |at: usize, character: char| match newline.as_deref() {
                None | Some("") => matches!(character, '\r' | '\n'),
                Some(ending) => rest[at..].starts_with(ending),
            };
            let mut characters = rest.char_indices().enumerate();
            let stop = characters.find(|&(count, (at, character))| count == left || is_end(at, character));
            let (count, end) = stop.map_or_else(|| (rest.chars().count(), rest.len()), |(count, (at, _))| (count, at));
            let has_ended = stop.is_some() && count < left;
            let is_pair = rest[end..].starts_with("\r\n") && newline.as_deref() != Some("\r");
            let ending = &rest[end..end + usize::from(has_ended) * (1 + usize::from(is_pair))];
            let shown = if has_ended && newline.is_none() { "\n" } else { ending };
            limits::push_text(&mut read, &rest[..end])?;
            limits::push_text(&mut read, shown)?;
            (*given, left) = (*given + end + ending.len(), left.saturating_sub(count + shown.len()));
            if has_ended && is_line {
                break;
            }
        }
        Ok(read)
    }
}
