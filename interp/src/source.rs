//! Source texts, and spans of them.
//! Invariant: all texts share one space of offsets, so a span fits in 64 bits and still names its file.

use std::cell::RefCell;
use std::rc::Rc;

use frit_gpu::device::profiler::Statement;

use crate::{Error, ErrorKind, Result, limits};

/// A range of bytes in some source. The default is in none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    /// From the start of this span to the end of `last`.
    pub fn to(self, last: Span) -> Span {
        Span { start: self.start, end: last.end }
    }

    pub fn to_bits(self) -> u64 {
        u64::from(self.start) << 32 | u64::from(self.end)
    }

    pub fn from_bits(bits: u64) -> Span {
        Span { start: (bits >> 32) as u32, end: bits as u32 }
    }
}

/// One script, input or library definition.
#[derive(Debug)]
pub struct Source {
    pub name: String,
    pub text: String,
    /// Part of frit's own library, which errors never point into.
    pub is_library: bool,
    pub(crate) base: u32,
}

impl Source {
    pub(crate) fn span(&self) -> Span {
        Span { start: self.base, end: self.base + self.text.len() as u32 }
    }

    pub fn slice(&self, span: Span) -> &str {
        self.text.get((span.start - self.base) as usize..(span.end - self.base) as usize).unwrap_or_default()
    }
}

/// Where a span starts, as a person would say it.
#[derive(Clone, Debug)]
pub struct Location {
    pub source: Rc<Source>,
    /// Counted from 1.
    pub line: usize,
    /// The byte offsets in the source of that line, and of the span's start.
    line_range: std::ops::Range<usize>,
    offset: usize,
}

impl Location {
    pub fn line_text(&self) -> &str {
        &self.source.text[self.line_range.clone()]
    }

    /// The line as a profiler shows it. Its function is the nearest `def` that it is indented under.
    pub(crate) fn statement(&self) -> Statement {
        let indentation = |line: &str| line.len() - line.trim_start().len();
        let mut least = indentation(self.line_text());
        let earlier = self.source.text[..self.line_range.start].lines().rev();
        let code = earlier.filter(|line| !matches!(line.trim_start().chars().next(), None | Some('#' | ')')));
        let mut headers = code.filter(|line| {
            let is_outer = indentation(line) < least;
            least = least.min(indentation(line));
            is_outer
        });
        let function =
            headers.find_map(|line| Some(line.trim_start().strip_prefix("def ")?.split('(').next()?.to_owned()));
        Statement {
            file: self.source.name.clone(),
            line: self.line as u32,
            text: self.line_text().trim().into(),
            function,
        }
    }

    /// Bytes from the start of the line.
    pub fn column(&self) -> usize {
        self.offset - self.line_range.start
    }
}

impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.source.name, self.line)
    }
}

/// The recent sources, and older ones whose code can still run. Clones share the list.
#[derive(Clone, Debug, Default)]
pub struct Sources(Rc<RefCell<Vec<Rc<Source>>>>);

impl Sources {
    /// Keeps `text`, without its byte-order mark and with `\n` for every line ending.
    pub(crate) fn add(&self, name: &str, text: &str, is_library: bool) -> Result<Rc<Source>> {
        if text.len() > limits::SOURCE_BYTES {
            let message = format!("{name} is longer than the limit of {} MiB", limits::SOURCE_BYTES >> 20);
            return Err(Error::new(ErrorKind::SyntaxError, message).with_help("keep data in a file, and load it"));
        }
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let text = if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text.to_owned() };
        let mut sources = self.0.borrow_mut();
        let base = sources.last().map_or(1, |last| last.span().end + 1);
        if base.checked_add(text.len() as u32 + 1).is_none() {
            return Err(Error::new(ErrorKind::MemoryError, "this session has read its limit of 4 GiB of source"));
        }
        let source = Rc::new(Source { name: name.to_owned(), text, is_library, base });
        if sources.len() == sources.capacity() {
            let old = sources.len().saturating_sub(limits::RECENT_SOURCES);
            sources.extract_if(..old, |source| Rc::strong_count(source) == 1 && !source.is_library).for_each(drop);
            sources.reserve(limits::RECENT_SOURCES);
        }
        sources.push(source.clone());
        Ok(source)
    }

    pub fn containing(&self, span: Span) -> Option<Rc<Source>> {
        let sources = self.0.borrow();
        let source = &sources[sources.partition_point(|source| source.base <= span.start).checked_sub(1)?];
        (span.start <= span.end && span.end <= source.span().end).then(|| source.clone())
    }

    pub fn text(&self, span: Span) -> Option<String> {
        self.containing(span).map(|source| source.slice(span).to_owned())
    }

    /// `file:line: code`, on one short line; empty for a span in no source.
    pub fn describe(&self, span: Span) -> String {
        let Some(location) = self.locate(span) else { return String::new() };
        let words: Vec<&str> = location.source.slice(span).split_whitespace().take(60).collect();
        format!("{location}: {:.120}", words.join(" "))
    }

    pub fn locate(&self, span: Span) -> Option<Location> {
        let source = self.containing(span)?;
        let offset = (span.start - source.base) as usize;
        let (before, after) = source.text.split_at_checked(offset)?;
        let line_range = before.rfind('\n').map_or(0, |at| at + 1)..offset + after.find('\n').unwrap_or(after.len());
        let line = before.bytes().filter(|&byte| byte == b'\n').count() + 1;
        Some(Location { source, line, line_range, offset })
    }
}
