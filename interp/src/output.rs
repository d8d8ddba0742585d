//! How output leaves the evaluator, and how commands reach the program around it.
//! Invariant: nothing here knows a terminal or a socket; a front end picks the richest form that it can show.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;

use frit_gpu::Interrupt;

use crate::{Interpreter, Result, Span, Value};

pub trait Output {
    /// What the program prints, with its own line endings.
    fn stdout(&mut self, text: &str) -> io::Result<()>;

    /// What the program prints with `file=sys.stderr`.
    fn stderr(&mut self, text: &str) -> io::Result<()>;

    /// One remark from frit itself, with no line ending.
    fn notice(&mut self, text: &str) {
        // There is nowhere left to report that standard error has gone.
        let _ = self.stderr(&format!("note: {text}\n"));
    }

    fn display(&mut self, display: &Display) -> io::Result<()> {
        self.stdout(&format!("{}\n", display.text))
    }

    /// A way to show a display in place of the one that had its `id`, if this output can go back.
    fn updater(&self) -> Option<Updater> {
        None
    }

    /// Erases what this input has shown: at once, or when there is something to show in its place.
    fn clear(&mut self, _waits: bool) -> io::Result<()> {
        Ok(())
    }

    /// Asks the user for a line, and gives it without its ending. `None` is the end of input.
    fn read_line(&mut self, prompt: &str, _: &Interrupt) -> Result<Option<String>> {
        self.stdout(prompt)?;
        Ok(None)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// The width of the terminal, if this is one.
    fn columns(&self) -> Option<usize> {
        None
    }

    /// Whether it shows HTML and the other forms of a display.
    fn is_notebook(&self) -> bool {
        false
    }

    /// The room for a picture, on a terminal that has pixels.
    fn picture_room(&self) -> Option<PictureRoom> {
        None
    }
}

/// See `Output::updater`. Any thread may call it.
pub type Updater = Box<dyn FnOnce(&Display) -> io::Result<()> + Send>;

/// In pixels.
#[derive(Clone, Copy)]
pub struct PictureRoom {
    pub size: [f64; 2],
    /// The height of a line of text.
    pub line: f64,
}

/// Something to show, in plain text and in any richer forms that it has.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Display {
    /// With no final line ending.
    pub text: String,
    /// For a terminal with colour.
    pub ansi: Option<String>,
    pub html: Option<String>,
    pub png: Option<Vec<u8>>,
    pub table: Option<Table>,
    /// Any other forms, and the details of all, such as a picture's width: JSON objects with media types as keys.
    pub media: Option<String>,
    pub metadata: Option<String>,
    /// The name by which a later display takes its place.
    pub id: Option<String>,
}

impl Display {
    pub fn text(text: impl Into<String>) -> Display {
        Display { text: text.into(), ..Display::default() }
    }

    pub fn table(table: Table) -> Display {
        Display { text: table.to_text(), table: Some(table), ..Display::default() }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table {
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

impl Table {
    /// Whether the column holds numbers, which read best aligned to the right.
    pub fn is_numeric(&self, column: usize) -> bool {
        let mut cells = self.rows.iter().filter_map(|row| row.get(column)).filter(|cell| !cell.is_empty());
        cells.all(|cell| cell.starts_with(|c: char| c.is_ascii_digit() || c == '-'))
    }

    pub fn to_text(&self) -> String {
        use unicode_width::UnicodeWidthStr;
        let rows = || std::iter::once(&self.header).chain(&self.rows).filter(|row| !row.is_empty());
        let layout: Vec<(usize, bool)> = (0..rows().map(Vec::len).max().unwrap_or(0))
            .map(|column| {
                let width = rows().filter_map(|row| row.get(column)).map(|cell| cell.width()).max();
                (width.unwrap_or(0), self.is_numeric(column))
            })
            .collect();
        let line = |row: &Vec<String>| {
            let cells = row.iter().zip(&layout).map(|(cell, &(width, numeric))| {
                let padding = " ".repeat(width - cell.width());
                if numeric { padding + cell } else { format!("{cell}{padding}") }
            });
            cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
        };
        rows().map(line).collect::<Vec<_>>().join("\n")
    }
}

/// An output that keeps what it is given. Clones share the text.
#[derive(Clone, Debug, Default)]
pub struct Captured {
    stdout: Rc<RefCell<String>>,
    stderr: Rc<RefCell<String>>,
}

impl Captured {
    pub fn take_stdout(&self) -> String {
        self.stdout.take()
    }

    pub fn take_stderr(&self) -> String {
        self.stderr.take()
    }
}

impl Output for Captured {
    fn stdout(&mut self, text: &str) -> io::Result<()> {
        self.stdout.borrow_mut().push_str(text);
        Ok(())
    }

    fn stderr(&mut self, text: &str) -> io::Result<()> {
        self.stderr.borrow_mut().push_str(text);
        Ok(())
    }
}

/// A `%name argument` or `:name argument` line, or a `%%name argument` cell. `name?` is `%help name`, and
/// `!line` is `%system line`.
#[derive(Clone, Debug, PartialEq)]
pub struct Command {
    pub name: String,
    /// The rest of the line, trimmed.
    pub argument: String,
    /// The rest of the cell, for `%%name`.
    pub body: Option<String>,
    /// The variable in `files = !ls` or `folder = %pwd`.
    pub target: Option<String>,
    pub argument_span: Span,
    pub body_span: Span,
}

/// The program around the interpreter, which carries out commands.
pub trait Host {
    /// The result echoes as an expression's would; most commands give `Value::None`.
    fn command(&self, interp: &mut Interpreter, command: &Command) -> Result<Value>;
}
