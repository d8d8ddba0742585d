//! Pictures in real pixels, by kitty's protocol, by iTerm2's, or as sixels.
//! Invariant: a picture takes whole rows, fits the window, and leaves the cursor at the start of the row below it.

use std::fs::File;
use std::io::{self, Cursor, IsTerminal, Read, Write};
use std::os::fd::AsRawFd;
use std::sync::LazyLock;

use data_encoding::BASE64;
use frit_interp::PictureRoom;

use super::{STDOUT, is_in_foreground, is_readable, sixel, window};

/// The width and height of a character, where the terminal does not tell.
const USUAL_CELL: [f64; 2] = [10.0, 20.0];
/// Left free under a picture, for a line of progress and the prompt.
const SPARE_ROWS: u16 = 3;
/// Every terminal answers the question, so this only bounds the wait for one that is far away, in milliseconds.
const PATIENCE: u16 = 1000;

#[derive(Clone, Copy, PartialEq)]
enum Protocol {
    Kitty,
    Iterm,
    Sixel,
}

#[derive(Clone, Copy)]
struct Terminal {
    protocol: Protocol,
    /// The size of a character, as it answered.
    cell: Option<[f64; 2]>,
}

static TERMINAL: LazyLock<Option<Terminal>> = LazyLock::new(detect);

fn detect() -> Option<Terminal> {
    let variable = |name| std::env::var(name).unwrap_or_default();
    let (kind, program) = (variable("TERM"), variable("TERM_PROGRAM"));
    // A multiplexer inherits the variables of the terminal around it, but passes on no pictures.
    let is_direct = variable("TMUX").is_empty() && !kind.starts_with("screen") && !kind.starts_with("tmux");
    let protocol = match &*variable("FRIT_GRAPHICS") {
        _ if !STDOUT.moves_cursor => return None,
        "kitty" => Protocol::Kitty,
        "iterm" => Protocol::Iterm,
        "sixel" => Protocol::Sixel,
        "text" => return None,
        _ if !STDOUT.has_colour => return None,
        _ if is_direct && (kind.contains("kitty") || kind.contains("ghostty")) => Protocol::Kitty,
        _ if is_direct && (matches!(&*program, "iTerm.app" | "WezTerm") || variable("LC_TERMINAL") == "iTerm2") => {
            Protocol::Iterm
        }
        // The size of a character, and then the device's attributes.
        _ => return with_sixels(&answer_to("\x1b[16t\x1b[c")?),
    };
    Some(Terminal { protocol, cell: None })
}

fn with_sixels(answer: &str) -> Option<Terminal> {
    let numbers = |start: &str, end: char| -> Option<Vec<f64>> {
        answer.split_once(start)?.1.split_once(end)?.0.split_terminator(';').map(|number| number.parse().ok()).collect()
    };
    let cell = match numbers("\x1b[6;", 't').as_deref() {
        Some(&[height, width]) if height >= 1.0 && width >= 1.0 => Some([width, height]),
        _ => None,
    };
    numbers("\x1b[?", 'c')?.get(1..)?.contains(&4.0).then_some(Terminal { protocol: Protocol::Sixel, cell })
}

/// What the terminal answers, up to a `c`. It is not asked while typed text waits, which would be lost.
fn answer_to(question: &str) -> Option<String> {
    if !io::stdin().is_terminal() || !is_in_foreground() {
        return None;
    }
    let mut terminal = File::options().read(true).write(true).open("/dev/tty").ok()?;
    let descriptor = terminal.as_raw_fd();
    // SAFETY: a `termios` is plain numbers, and the call fills it in or fails.
    let usual = unsafe {
        let mut settings: libc::termios = std::mem::zeroed();
        (libc::tcgetattr(descriptor, &mut settings) == 0).then_some(settings)?
    };
    // SAFETY: the descriptor is open, and the call only reads the settings.
    let set = |settings: &libc::termios| unsafe { libc::tcsetattr(descriptor, libc::TCSANOW, settings) };
    let mut unbuffered = libc::termios { c_lflag: usual.c_lflag & !(libc::ICANON | libc::ECHO), ..usual };
    (unbuffered.c_cc[libc::VMIN], unbuffered.c_cc[libc::VTIME]) = (1, 0);
    set(&unbuffered);
    let (mut answer, mut byte) = (Vec::new(), [0]);
    if !is_readable(&io::stdin(), 0) && terminal.write_all(question.as_bytes()).is_ok() {
        while byte != *b"c" && is_readable(&io::stdin(), PATIENCE) && terminal.read_exact(&mut byte).is_ok() {
            answer.extend(byte);
        }
    }
    set(&usual);
    String::from_utf8(answer).ok()
}

impl Terminal {
    fn cell(self) -> Option<[f64; 2]> {
        let window = window();
        let cell = [(window.ws_xpixel, window.ws_col), (window.ws_ypixel, window.ws_row)];
        let cell = cell.map(|(pixels, characters)| f64::from(pixels.checked_div(characters).unwrap_or(0)));
        Some(cell).filter(|cell| !cell.contains(&0.0)).or(self.cell)
    }
}

pub fn room() -> Option<PictureRoom> {
    let ([width, line], window) = ((*TERMINAL)?.cell().unwrap_or(USUAL_CELL), window());
    let size = [f64::from(window.ws_col) * width, f64::from(window.ws_row.saturating_sub(SPARE_ROWS)) * line];
    (!size.contains(&0.0)).then_some(PictureRoom { size, line })
}

/// kitty's pictures belong to the terminal, so their numbers must differ from those of other processes.
fn kitty_id(number: u32) -> u32 {
    (std::process::id() << 16).wrapping_add(number).max(1)
}

/// What removes a picture, where erasing the text does not. The terminal has been detected if there was one.
pub fn erasure(number: u32) -> String {
    match LazyLock::get(&TERMINAL) {
        Some(Some(Terminal { protocol: Protocol::Kitty, .. })) => {
            format!("\x1b_Ga=d,d=I,q=2,i={}\x1b\\", kitty_id(number))
        }
        _ => String::new(),
    }
}

pub struct Picture<'a> {
    pub rows: usize,
    form: Form<'a>,
}

enum Form<'a> {
    /// A PNG, and whether the terminal must scale it to its rows.
    Kitty(&'a [u8], bool),
    Iterm(&'a [u8]),
    Sixel(String),
}

impl Picture<'_> {
    /// `None` if the terminal has no pixels, or the PNG is damaged.
    pub fn of(png: &[u8]) -> Option<Picture<'_>> {
        let (room, terminal) = (room()?, (*TERMINAL)?);
        let mut decoder = png::Decoder::new(Cursor::new(png));
        decoder.set_transformations(png::Transformations::normalize_to_color8());
        let reader = decoder.read_info().ok()?;
        let size = [reader.info().width, reader.info().height].map(f64::from);
        let scale = (room.size[0] / size[0]).min(room.size[1] / size[1]).min(1.0);
        let size = size.map(|side| (side * scale).floor().max(1.0));
        let form = match terminal.protocol {
            Protocol::Kitty => Form::Kitty(png, scale < 1.0 || terminal.cell().is_none()),
            Protocol::Iterm => Form::Iterm(png),
            Protocol::Sixel => Form::Sixel(sixel::encode(reader, size.map(|side| side as usize))?),
        };
        // Sixels come in bands of six rows of pixels, and a terminal that is at its last row scrolls after the last.
        let height = if terminal.protocol == Protocol::Sixel { size[1] + 5.0 } else { size[1] };
        Some(Picture { rows: (height / room.line).ceil() as usize, form })
    }

    /// Drawn again with the same number, it replaces itself.
    pub fn escapes(&self, number: u32) -> String {
        const KITTY_PIECE: usize = 3072;
        let rows = self.rows;
        let picture = match &self.form {
            Form::Kitty(png, is_scaled) => {
                let scaling = if *is_scaled { format!("r={rows},") } else { String::new() };
                let mut keys = format!("a=T,f=100,i={},p=1,C=1,{scaling}", kitty_id(number));
                let piece = |(index, piece): (usize, &[u8])| {
                    let has_more = u8::from((index + 1) * KITTY_PIECE < png.len());
                    format!("\x1b_G{}q=2,m={has_more};{}\x1b\\", std::mem::take(&mut keys), BASE64.encode(piece))
                };
                png.chunks(KITTY_PIECE).enumerate().map(piece).collect()
            }
            Form::Iterm(png) => {
                format!("\x1b]1337;File=inline=1;size={};height={rows}:{}\x07", png.len(), BASE64.encode(png))
            }
            Form::Sixel(sixels) => sixels.clone(),
        };
        // Terminals differ in where a picture leaves the cursor, so its rows are made first and the cursor is put back.
        format!("{}\x1b[{rows}A\x1b7{picture}\x1b8\x1b[{rows}B", "\n".repeat(rows))
    }
}
