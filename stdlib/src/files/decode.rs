//! Reads a text file.
//! Invariant: the text has no byte order mark and no NUL, and its lines end in `\n`.

use std::io::Read;

use encoding_rs::{Encoding, UTF_8};
use frit_interp::{Args, Interpreter, Result, bail, error, limits};

use super::compression::unpacked;
use super::progress::Progress;
use super::quoted;
use super::stream::Stream;

const LONGEST_TEXT: u64 = 1 << 30;

/// A byte order mark overrules `encoding`.
pub(super) fn read_text(interp: &mut Interpreter, path: &str, encoding: &'static Encoding) -> Result<String> {
    let (stream, mut bytes) = (Stream::open(interp, path)?, Vec::new());
    let length = stream.length().unwrap_or(0);
    if length <= LONGEST_TEXT {
        let mut progress = Progress::new(interp, "reading", path, length);
        unpacked(progress.watch(stream))?.take(LONGEST_TEXT + 1).read_to_end(&mut bytes)?;
    }
    if length.max(bytes.len() as u64) > LONGEST_TEXT {
        bail!(ValueError, "the file is over the limit of {LONGEST_TEXT} bytes of text");
    }
    if bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(&[0xd0, 0xcf, 0x11, 0xe0]) {
        bail!(ValueError, "the file is a spreadsheet or an archive, not text (save it as CSV)");
    }
    // For the decoded text, and its copies with other line endings.
    limits::check_room(2 * bytes.len())?;
    let (text, used, has_errors) = encoding.decode(&bytes);
    // DOS ends a file with Ctrl-Z.
    let mut text = text.trim_start_matches('\u{feff}').trim_end_matches('\x1a').replace("\r\n", "\n");
    if text.contains('\r') {
        text = text.replace('\r', "\n");
    }
    if let Some(stray) = text.find(|c| c == '\0' || (has_errors && c == char::REPLACEMENT_CHARACTER)) {
        let line = 1 + text[..stray].matches('\n').count();
        return Err(error!(ValueError, "line {line} is not text in {}", used.name()).with_help(
            "give encoding=, such as 'cp1252' (Western Windows), 'cp1250', 'cp1251', 'shift_jis' or 'utf-16'",
        ));
    }
    Ok(text)
}

/// The encoding that an argument names, as Python or the web spells it, or else UTF-8.
pub(super) fn encoding_of(args: &Args, position: usize) -> Result<&'static Encoding> {
    let Some(name) = args.optional_str(position)? else { return Ok(UTF_8) };
    encoding_named(name).ok_or_else(|| {
        error!(ValueError, "frit does not know the encoding {}", quoted(name))
            .with_help("convert the file to UTF-8 first, as iconv does")
    })
}

pub(crate) fn encoding_named(name: &str) -> Option<&'static Encoding> {
    let dashed = name.to_lowercase().replace('_', "-");
    let label = match dashed.trim_end_matches("-sig") {
        "cp932" => "shift-jis",
        "cp936" => "gbk",
        "cp949" => "euc-kr",
        "mac-roman" => "macintosh",
        "utf-16-le" => "utf-16le",
        "utf-16-be" => "utf-16be",
        other => other,
    };
    let find = |label: &str| Encoding::for_label_no_replacement(label.as_bytes());
    find(label).or_else(|| find(&label.replace('-', "")))
}
