//! Follows the cursor down the terminal, so that a display can be drawn again where it stands.
//! Invariant: the cursor goes back only over rows that this input has written and that are still on the screen.

use std::fmt::Write;

use unicode_width::UnicodeWidthChar;

use super::graphics::{self, Picture};
use super::{USUAL_COLUMNS, window};

/// Only the latest displays can still be on the screen.
const MOST_PLACES: usize = 100;
/// For a terminal that does not tell its height.
const USUAL_ROWS: usize = 24;

#[derive(Clone, Copy)]
pub enum Block<'a> {
    Text(&'a str),
    Picture(&'a Picture<'a>),
}

struct Place {
    id: Option<String>,
    top: usize,
    height: usize,
    /// Tells its picture from all others that this process has shown.
    number: u32,
}

pub struct Rows {
    /// Of the cursor, from where the input's output began.
    row: usize,
    column: usize,
    places: Vec<Place>,
    places_made: u32,
    is_erasure_due: bool,
}

fn up(rows: usize) -> String {
    if rows == 0 { "\r".to_owned() } else { format!("\r\x1b[{rows}A") }
}

/// The rows and columns of the terminal.
fn size() -> (usize, usize) {
    let (window, known) = (window(), |count: u16, usual| if count == 0 { usual } else { usize::from(count) });
    (known(window.ws_row, USUAL_ROWS), known(window.ws_col, USUAL_COLUMNS))
}

/// The row and column after some text, unless it moves the cursor by escapes of its own.
fn after(text: &str, (mut row, mut column): (usize, usize)) -> Option<(usize, usize)> {
    let (mut characters, (_, columns)) = (text.chars(), size());
    while let Some(character) = characters.next() {
        match (character, character.width().unwrap_or(0)) {
            ('\n', _) => (row, column) = (row + 1, 0),
            ('\r', _) => column = 0,
            ('\t', _) => column = (column / 8 * 8 + 8).min(columns - 1),
            ('\x1b', _) => _ = characters.find(char::is_ascii_alphabetic).filter(|last| matches!(last, 'm' | 'K'))?,
            (_, width) if column + width > columns => (row, column) = (row + 1, width),
            (_, width) => column += width,
        }
    }
    Some((row, column))
}

impl Rows {
    pub const fn new() -> Rows {
        Rows { row: 0, column: 0, places: Vec::new(), places_made: 0, is_erasure_due: false }
    }

    pub fn forget(&mut self) {
        *self = Rows { places_made: self.places_made, ..Rows::new() };
    }

    pub fn is_mid_line(&self) -> bool {
        self.column > 0
    }

    /// Gives the escapes that erase this input's output, or none if that is to wait.
    pub fn clear(&mut self, waits: bool) -> String {
        self.is_erasure_due = waits;
        if waits {
            return String::new();
        }
        let pictures: String = self.places.iter().map(|place| graphics::erasure(place.number)).collect();
        let erasure = format!("{}{pictures}\x1b[J", up(self.row.min(size().0)));
        self.forget();
        erasure
    }

    /// Takes note of some text, and gives the escapes that must come before it.
    pub fn follow(&mut self, text: &str) -> String {
        let erasure = if self.is_erasure_due && !text.is_empty() { self.clear(false) } else { String::new() };
        match after(text, (self.row, self.column)) {
            Some(position) => (self.row, self.column) = position,
            None => self.forget(),
        }
        erasure
    }

    /// What to write for a block. An update that no longer fits its place is drawn at the bottom.
    pub fn draw(&mut self, block: Block, id: Option<&str>, is_update: bool) -> String {
        let height = match block {
            Block::Text(text) => after(text, (0, 0)).map_or(usize::MAX, |(row, _)| row + 1),
            Block::Picture(picture) => picture.rows,
        };
        if let Some(text) = id.filter(|_| is_update).and_then(|id| self.replace(block, id, height)) {
            return text;
        }
        let mut text = if self.is_erasure_due { self.clear(false) } else { String::new() };
        if self.is_mid_line() {
            text.push('\n');
            (self.row, self.column) = (self.row + 1, 0);
        }
        self.places_made = self.places_made.wrapping_add(1);
        let place = Place { id: id.map(str::to_owned), top: self.row, height, number: self.places_made };
        text += &match block {
            Block::Text(text) => format!("{text}\n"),
            Block::Picture(picture) => picture.escapes(place.number),
        };
        self.places.drain(..self.places.len().saturating_sub(MOST_PLACES));
        self.places.push(place);
        match self.row.checked_add(height).filter(|_| height < usize::MAX) {
            Some(row) => self.row = row,
            None => self.forget(),
        }
        text
    }

    fn replace(&mut self, block: Block, id: &str, height: usize) -> Option<String> {
        let place = self.places.iter_mut().rfind(|place| place.id.as_deref() == Some(id))?;
        let (below, rows) = (self.row - place.top - place.height, size().0);
        let is_last = below == 0 && self.column == 0;
        if self.row - place.top >= rows || height >= rows || (height != place.height && !is_last) {
            return None;
        }
        let mut text = up(self.row - place.top);
        if height != place.height {
            text += "\x1b[J";
            (self.row, place.height) = (place.top + height, height);
        }
        text += &match block {
            // Erasing each row's end after it is written, and not the whole block before, keeps it from flickering.
            Block::Text(text) => text.split('\n').flat_map(|line| [line, "\x1b[K\n"]).collect(),
            Block::Picture(picture) => picture.escapes(place.number),
        };
        for (count, direction) in [(below, 'B'), (self.column, 'C')].into_iter().filter(|(count, _)| *count > 0) {
            _ = write!(text, "\x1b[{count}{direction}");
        }
        Some(text)
    }
}
