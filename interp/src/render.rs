//! Turns an error into text: its name and message, each place with its source underlined, and the advice.
//! Invariant: the text is short whatever the program, and points at the user's code and never into the library.

use std::fmt::Write;
use std::rc::Rc;

use unicode_width::UnicodeWidthStr;

use crate::{Error, ErrorKind, ForeignFrame, Interpreter, Location, Span};

/// Set this variable to see the library's own frames too.
const LIBRARY_TRACE: &str = "FRIT_LIBRARY_TRACE";
/// Of a longer call stack, this many frames are shown at each end.
const FRAMES_AT_EACH_END: usize = 5;
/// Characters shown of a long line, before the span and from its start.
const CONTEXT: (usize, usize) = (60, 140);
const EARLIER_ERRORS: usize = 3;
const MESSAGE_CHARACTERS: usize = 4000;

struct Frame {
    span: Span,
    function: Rc<str>,
    repeats: usize,
    /// In place of the span, for one of Python's.
    foreign: Option<ForeignFrame>,
}

impl Frame {
    fn new(span: Span, function: Rc<str>) -> Frame {
        Frame { span, function, repeats: 0, foreign: None }
    }
}

/// The parameters of the escape that colours each part of a report. An empty one leaves it plain.
#[derive(Clone, Copy)]
pub struct Palette {
    pub alarm: &'static str,
    pub place: &'static str,
    pub advice: &'static str,
}

impl Palette {
    const PLAIN: Palette = Palette { alarm: "", place: "", advice: "" };
    pub const TERMINAL: Palette = Palette { alarm: "1;31", place: "34", advice: "1;36" };
}

fn paint(code: &str, text: &str) -> String {
    if code.is_empty() { text.to_owned() } else { format!("\x1b[{code}m{text}\x1b[0m") }
}

impl Interpreter {
    /// The error with its source lines and call stack, with no final line ending.
    pub fn render_error(&self, error: &Error, colour: bool) -> String {
        self.render_error_in(error, if colour { Palette::TERMINAL } else { Palette::PLAIN })
    }

    pub fn render_error_in(&self, error: &Error, palette: Palette) -> String {
        let mut out = self.render_alone(error, palette);
        let chain = std::iter::successors(error.earlier(), |(error, _)| error.earlier());
        for (earlier, is_cause) in chain.take(EARLIER_ERRORS) {
            let link = if is_cause { "caused by" } else { "while handling" };
            _ = write!(out, "\n{link} {}", self.render_alone(&earlier, palette));
        }
        out
    }

    fn render_alone(&self, error: &Error, palette: Palette) -> String {
        let mut out = paint(palette.alarm, error.name());
        if !error.message().is_empty() {
            _ = write!(out, ": {:.MESSAGE_CHARACTERS$}", error.message());
        }
        out + &self.trace_in(error, palette)
    }

    /// The places and the advice alone, each after a line ending.
    pub fn render_trace(&self, error: &Error) -> String {
        self.trace_in(error, Palette::PLAIN)
    }

    fn trace_in(&self, error: &Error, palette: Palette) -> String {
        let (mut out, mut frames) = (String::new(), self.visible_frames(error));
        let mut leads = ["at", "called from"];
        let is_elsewhere = |origin: &Span| frames.first().is_none_or(|frame| frame.span != *origin);
        if let Some(span) =
            error.0.origin.filter(is_elsewhere).filter(|span| self.sources().containing(*span).is_some())
        {
            frames.truncate(1);
            frames.insert(0, Frame::new(span, "".into()));
            leads[1] = "noticed at";
        }
        let left_out = FRAMES_AT_EACH_END..frames.len().saturating_sub(FRAMES_AT_EACH_END);
        for (position, frame) in frames.iter().enumerate() {
            if !left_out.contains(&position) {
                self.write_frame(&mut out, leads[position.min(1)], frame, palette);
            } else if position == left_out.start {
                _ = write!(out, "\n  ... {} more calls ...", left_out.len());
            }
        }
        if let Some(help) = error.help() {
            _ = write!(out, "\n{}: {help}", paint(palette.advice, "help"));
        }
        out
    }

    /// The places of an error's trace, for Python to show. The innermost comes first.
    pub fn places_of(&self, error: &Error) -> Vec<ForeignFrame> {
        let place = |frame: Frame| frame.foreign.or_else(|| self.place_of(frame.span, &frame.function));
        self.visible_frames(error).into_iter().filter_map(place).collect()
    }

    pub(crate) fn place_of(&self, span: Span, function: &str) -> Option<ForeignFrame> {
        let location = self.sources().locate(span)?;
        let (file, text) = (location.source.name.clone(), location.line_text().to_owned());
        Some(ForeignFrame { file, line: location.line, function: function.to_owned(), text })
    }

    /// Innermost first, with repeats folded.
    fn visible_frames(&self, error: &Error) -> Vec<Frame> {
        // A library file that does not parse is frit's own fault, and its line is the only useful one.
        let shows_library = error.kind() == ErrorKind::SyntaxError || std::env::var_os(LIBRARY_TRACE).is_some();
        let mut frames: Vec<Frame> = Vec::new();
        let own = error.0.trace.iter().cloned().chain([(error.0.span.unwrap_or_default(), "".into())]);
        for (position, (span, function)) in own.enumerate() {
            let foreign = error.0.foreign_frames.iter().filter(|(inside, _)| *inside == position);
            frames.extend(foreign.flat_map(|(_, read)| read.0()).map(|foreign| {
                let frame = Frame::new(Span::default(), foreign.function.as_str().into());
                Frame { foreign: Some(foreign), ..frame }
            }));
            if self.sources().containing(span).is_none_or(|source| source.is_library && !shows_library) {
                continue;
            }
            let encloses = |inner: Span| span.start <= inner.start && inner.end <= span.end;
            match frames.last_mut().filter(|last| last.foreign.is_none()) {
                Some(last) if last.span == span => last.repeats += 1,
                // A generator in a call, or the code in a command: the line has been shown.
                Some(last) if encloses(last.span) && matches!(&*last.function, "" | "<generator>") => {
                    last.function = function
                }
                _ => frames.push(Frame::new(span, function)),
            }
        }
        frames
    }

    fn write_frame(&self, out: &mut String, lead: &str, frame: &Frame, palette: Palette) {
        let (place, line, [before, marked, after]) = match (&frame.foreign, self.sources().locate(frame.span)) {
            (Some(ForeignFrame { file, line, text, .. }), _) => {
                (format!("{file}:{line}"), *line, [printable(text), String::new(), String::new()])
            }
            (None, Some(location)) => (location.to_string(), location.line, excerpt(&location, frame.span)),
            (None, None) => return,
        };
        _ = write!(out, "\n  {lead} {}", paint(palette.place, &place));
        if !frame.function.is_empty() {
            _ = write!(out, ", in {}", frame.function);
        }
        if frame.repeats > 0 {
            _ = write!(out, " ({} times)", frame.repeats + 1);
        }
        let number = line.to_string();
        let gutter = |label: &str| paint(palette.place, &format!("    {label:>0$} |", number.len()));
        if frame.foreign.is_none() || !before.is_empty() {
            _ = write!(out, "\n{} {before}{marked}{after}", gutter(&number));
        }
        if frame.foreign.is_none() {
            let underline = paint(palette.alarm, &"^".repeat(marked.width().max(1)));
            _ = write!(out, "\n{} {}{underline}", gutter(""), " ".repeat(before.width()));
        }
    }
}

fn printable(text: &str) -> String {
    text.replace('\t', "    ").replace(char::is_control, "\u{fffd}")
}

/// The span's first line, fit to print: what comes before the span, the span, and what follows.
fn excerpt(location: &Location, span: Span) -> [String; 3] {
    let line = location.line_text();
    let start = location.column();
    let (left, right) =
        (line.floor_char_boundary(start.saturating_sub(CONTEXT.0)), line.floor_char_boundary(start + CONTEXT.1));
    let end = line.floor_char_boundary(start + (span.end - span.start) as usize).min(right);
    let ellipsis = |is_cut| if is_cut { "..." } else { "" };
    [
        format!("{}{}", ellipsis(left > 0), printable(line[left..start].trim_start())),
        printable(&line[start..end]),
        format!("{}{}", printable(&line[end..right]), ellipsis(right < line.len())),
    ]
}
