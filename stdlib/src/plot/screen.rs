//! A grid of characters, and marks drawn in it with Braille dots and block elements.
//! Invariant: the user's text is written with no control characters, so the only escapes are the colours made here.

use std::fmt::Write;

use unicode_width::UnicodeWidthChar;

use super::chart::{Arrow, Mark, Point, Raster, Stroke, visible_runs};
use super::colour::Colour;

const BRAILLE: u32 = 0x2800;
/// The bit of the dot in each column and row of a Braille character.
const DOTS: [[u32; 4]; 2] = [[0x01, 0x02, 0x04, 0x40], [0x08, 0x10, 0x20, 0x80]];
const EIGHTHS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const SHADES: [char; 5] = [' ', '░', '▒', '▓', '█'];
/// Holds the second column of a wide character.
const COVERED: char = '\0';

/// Readable on both dark and light terminals.
pub const GREY: Colour = Colour([128, 128, 128, 255]);

#[derive(Clone, Copy)]
struct Cell {
    character: char,
    /// A mark that combines with it, as the bar of x̄ does.
    accent: Option<char>,
    ink: Option<Colour>,
    paper: Option<Colour>,
}

/// In characters, from the upper left corner.
#[derive(Clone, Copy)]
pub struct Window {
    pub left: usize,
    pub top: usize,
    pub width: usize,
    pub height: usize,
}

pub struct Screen {
    rows: Vec<Vec<Cell>>,
    has_colour: bool,
}

pub fn width_of(text: &str) -> usize {
    text.chars().filter_map(char::width).sum()
}

/// Black and white would vanish on one kind of terminal or the other, so they become its own colour of text.
pub fn legible(colour: Colour) -> Option<Colour> {
    let is_grey = colour.0[0] == colour.0[1] && colour.0[1] == colour.0[2];
    (!is_grey || (0.25..0.85).contains(&colour.brightness())).then_some(colour)
}

impl Screen {
    pub fn new(width: usize, height: usize, has_colour: bool) -> Screen {
        Screen {
            rows: vec![vec![Cell { character: ' ', accent: None, ink: None, paper: None }; width]; height],
            has_colour,
        }
    }

    fn cell(&mut self, column: usize, row: usize) -> Option<&mut Cell> {
        self.rows.get_mut(row)?.get_mut(column)
    }

    pub fn put(&mut self, column: usize, row: usize, character: char, ink: Option<Colour>) {
        if let Some(cell) = self.cell(column, row) {
            *cell = Cell { character, accent: None, ink, paper: None };
        }
    }

    /// Writes as much of the text as fits before column `end`.
    pub fn write(&mut self, mut column: usize, row: usize, text: &str, end: usize, ink: Option<Colour>) {
        for character in text.chars().map(|c| if c.is_control() { ' ' } else { c }) {
            let width = character.width().unwrap_or(0);
            if column + width > end {
                break;
            }
            if let Some(cell) = self.cell(column.wrapping_sub(1), row).filter(|_| width == 0) {
                cell.accent = Some(character);
            }
            (0..width).for_each(|k| self.put(column + k, row, if k == 0 { character } else { COVERED }, ink));
            column += width;
        }
    }

    /// Colours the two halves of a character. With no colour, it is shaded by `level`, from 0 to 1.
    pub fn halves(&mut self, column: usize, row: usize, [upper, lower]: [Option<Colour>; 2], level: f64) {
        let shade = SHADES[((level * SHADES.len() as f64) as usize).min(SHADES.len() - 1)];
        let new = match (upper, lower) {
            (None, None) => return,
            _ if !self.has_colour => Cell { character: shade, accent: None, ink: None, paper: None },
            (None, _) => Cell { character: '▄', accent: None, ink: lower, paper: None },
            _ => Cell { character: '▀', accent: None, ink: upper, paper: lower },
        };
        self.cell(column, row).into_iter().for_each(|cell| *cell = new);
    }

    pub fn draw(&mut self, mark: &Mark, window: Window) {
        match mark {
            Mark::Line(runs, stroke) => runs.iter().for_each(|run| self.line(run, stroke, window)),
            Mark::Dots(_, dots) => {
                // One dot is easily missed, so where there are few markers each takes a character.
                let is_sparse = dots.len() * 16 <= window.width * window.height;
                for dot in dots {
                    let colour = dot.edge.filter(|_| dot.fill.opacity() == 0.0).unwrap_or(dot.fill);
                    match window.locate(dot.at, [1, 1]).filter(|_| is_sparse) {
                        Some([x, y]) => self.put(window.left + x, window.top + y, '•', legible(colour)),
                        None => self.dot(dot.at, colour, window),
                    }
                }
            }
            Mark::Polygons(polygons, _) => {
                polygons.iter().for_each(|(corners, fill)| self.polygon(corners, *fill, window))
            }
            Mark::Image(raster) => self.image(raster, window, false),
            Mark::Cloud(raster) => self.image(raster, window, true),
            Mark::Arrows(arrows, pen) => arrows.iter().for_each(|arrow| self.arrow(arrow, pen.has_heads, window)),
            Mark::Text(note) => {
                note.arrow.iter().for_each(|(arrow, pen)| self.arrow(arrow, pen.has_heads, window));
                if let Some([x, y]) = window.locate(note.at, [1, 1]) {
                    let text = note.label.text.to_unicode();
                    let start = x.saturating_sub((width_of(&text) as f64 * note.anchor[0]) as usize);
                    let start = start.min(window.width.saturating_sub(width_of(&text)));
                    let end = window.left + window.width;
                    self.write(window.left + start, window.top + y, &text, end, legible(note.label.font.colour));
                }
            }
        }
    }

    /// A line of dots, whose head is a character that points the nearest of eight ways.
    fn arrow(&mut self, arrow: &Arrow, has_heads: [bool; 2], window: Window) {
        const HEADS: [char; 8] = ['→', '↗', '↑', '↖', '←', '↙', '↓', '↘'];
        visible_runs(&arrow.ends).iter().for_each(|run| self.line(run, &Stroke::solid(arrow.colour, 1.0), window));
        for end in (0..2).filter(|&end| has_heads[end] && arrow.ends[0] != arrow.ends[1]) {
            let (tip, tail) = (arrow.ends[end], arrow.ends[1 - end]);
            let angle =
                ((tip[1] - tail[1]) * 2.0 * window.height as f64).atan2((tip[0] - tail[0]) * window.width as f64);
            let head = HEADS[(angle.to_degrees() / 45.0).round().rem_euclid(8.0) as usize % HEADS.len()];
            if let Some([x, y]) = window.locate(tip, [1, 1]) {
                self.put(window.left + x, window.top + y, head, legible(arrow.colour));
            }
        }
    }

    fn dot(&mut self, at: Point, colour: Colour, window: Window) {
        let Some([x, y]) = window.locate(at, [2, 4]) else { return };
        let Some(cell) = self.cell(window.left + x / 2, window.top + y / 4) else { return };
        let mut dots = u32::from(cell.character).wrapping_sub(BRAILLE);
        if dots > 0xff {
            // What the cell showed stays behind the dots, if it filled most of it.
            cell.paper = cell.paper.or(cell.ink.filter(|_| EIGHTHS[5..].contains(&cell.character)));
            dots = 0;
        }
        cell.character = char::from_u32(BRAILLE + (dots | DOTS[x % 2][y % 4])).unwrap_or(' ');
        cell.ink = legible(colour);
    }

    fn line(&mut self, points: &[Point], stroke: &Stroke, window: Window) {
        let (drawn, period) = match stroke.dashes {
            [] => (1.0, 1.0),
            [length, ..] if *length < 2.0 => (1.0, 3.0),
            _ => (4.0, 6.0),
        };
        let (mut travelled, size) = (0.0, [window.width * 2, window.height * 4]);
        for pair in points.windows(2) {
            let step = [0, 1].map(|k| pair[1][k] - pair[0][k]);
            let length = (step[0].abs() * size[0] as f64).max(step[1].abs() * size[1] as f64);
            let steps = length.ceil().max(1.0);
            for t in (0..=steps as u32).map(|count| f64::from(count) / steps) {
                if (travelled + t * length) % period < drawn {
                    self.dot([0, 1].map(|k| pair[0][k] + t * step[k]), stroke.colour, window);
                }
            }
            travelled += length;
        }
    }

    /// Fills what the polygon covers of the middle of each column, to an eighth of a row.
    fn polygon(&mut self, corners: &[Point], fill: Colour, window: Window) {
        let (left, right) = corners.iter().fold((f64::MAX, f64::MIN), |(low, high), p| (low.min(p[0]), high.max(p[0])));
        let (width, is_faint) = (window.width as f64, fill.opacity() < 0.45);
        for column in 0..window.width {
            let middle = (column as f64 + 0.5) / width;
            // A bar that is narrower than a column, and passes its middle by, still shows in it.
            let is_thin = (right - left) * width < 1.0 && ((left + right) / 2.0 * width).floor() == column as f64;
            let x = if is_thin { (left + right) / 2.0 } else { middle };
            if x < left || x > right || fill.opacity() == 0.0 {
                continue;
            }
            let edges = corners.iter().zip(corners.iter().cycle().skip(1)).filter(|(a, b)| (a[0] <= x) != (b[0] <= x));
            let crossings = edges.map(|(a, b)| a[1] + (b[1] - a[1]) * (x - a[0]) / (b[0] - a[0]));
            let (low, high) = crossings.fold((f64::MAX, f64::MIN), |(low, high), y| (low.min(y), high.max(y)));
            for row in 0..window.height {
                let eighths = |y: f64| ((y * window.height as f64 - row as f64) * 8.0).round().clamp(0.0, 8.0) as usize;
                let character = match (eighths(low), eighths(high)) {
                    (from, to) if from >= to => continue,
                    // Ragged edges of solid blocks would hide the line that a faint band belongs to.
                    (from, to) if is_faint && to - from < 4 => continue,
                    _ if is_faint => SHADES[1],
                    (0..=2, to) => EIGHTHS[to],
                    (3..=6, 6..) => '▀',
                    (7.., _) => '▔',
                    _ => '━',
                };
                let Some(cell) = self.cell(window.left + column, window.top + window.height - 1 - row) else {
                    continue;
                };
                let is_full = cell.character == '█';
                let is_lower =
                    EIGHTHS.contains(&character) && EIGHTHS.contains(&cell.character) && character < cell.character;
                if !(is_lower && cell.ink == legible(fill)) {
                    *cell = Cell { character, accent: None, ink: legible(fill), paper: cell.ink.filter(|_| is_full) };
                }
            }
        }
    }

    fn image(&mut self, raster: &Raster, window: Window, is_cloud: bool) {
        // A cloud is drawn in dots, which its opacity thins out by an ordered dither.
        const DITHER: [[f64; 2]; 4] = [[0.0, 4.0], [6.0, 2.0], [1.0, 5.0], [7.0, 3.0]];
        let [across, down] =
            if is_cloud { [window.width * 2, window.height * 4] } else { [window.width, window.height * 2] };
        let corner = |x: usize, y: usize| [x as f64 / across as f64, 1.0 - y as f64 / down as f64];
        let colour = |x, y| average(raster, corner(x, y), corner(x + 1, y + 1));
        for (x, y) in (0..down).flat_map(|y| (0..across).map(move |x| (x, y))) {
            if is_cloud {
                if let Some(colour) = colour(x, y).filter(|colour| colour.opacity() * 8.0 > DITHER[y % 4][x % 2]) {
                    let [x, y] = corner(x, y);
                    self.dot([x + 0.5 / across as f64, y - 0.5 / down as f64], colour, window);
                }
            } else if y % 2 == 0 {
                let halves = [colour(x, y), colour(x, y + 1)];
                let level = halves.iter().flatten().map(|half| half.brightness()).sum::<f64>() / 2.0;
                self.halves(window.left + x, window.top + y / 2, halves, level);
            }
        }
    }

    /// The rows, without the blank ones at either end.
    pub fn finish(self) -> String {
        let mut text = String::new();
        for row in &self.rows {
            let used = row.iter().rposition(|cell| cell.character != ' ').map_or(0, |last| last + 1);
            let mut current = (None, None);
            for cell in row[..used].iter().filter(|cell| cell.character != COVERED) {
                if self.has_colour && (cell.ink, cell.paper) != current {
                    current = (cell.ink, cell.paper);
                    text += "\x1b[0";
                    for (role, colour) in [(38, cell.ink), (48, cell.paper)] {
                        colour.into_iter().for_each(|Colour([r, g, b, _])| _ = write!(text, ";{role};2;{r};{g};{b}"));
                    }
                    text.push('m');
                }
                text.extend([cell.character].into_iter().chain(cell.accent));
            }
            text += if current == (None, None) { "\n" } else { "\x1b[0m\n" };
        }
        text.trim_matches('\n').to_owned()
    }
}

impl Window {
    /// The column and row of a point, when each character is divided into so many parts across and down.
    pub fn locate(self, [x, y]: Point, parts: [usize; 2]) -> Option<[usize; 2]> {
        let index = |fraction: f64, count: usize| {
            (-1e-9..=1.0 + 1e-9).contains(&fraction).then(|| ((fraction * count as f64) as usize).min(count.max(1) - 1))
        };
        Some([index(x, self.width * parts[0])?, index(1.0 - y, self.height * parts[1])?])
    }
}

/// The mean colour of the pixels between two corners, unless they are all clear.
fn average(raster: &Raster, from: Point, to: Point) -> Option<Colour> {
    let (from, to) = (raster.locate(from), raster.locate(to));
    let range = |k: usize, count: usize| {
        let (low, high) = (from[k].min(to[k]), from[k].max(to[k]));
        let middle = ((low + high) / 2.0).floor();
        let (low, high) = if high - low < 1.0 { (middle, middle + 1.0) } else { (low.round(), high.round()) };
        (low as usize).min(count)..(high as usize).min(count)
    };
    let (columns, rows) = (range(0, raster.width), range(1, raster.height));
    let (count, mut sums) = ((columns.len() * rows.len()) as f64, [0.0; 4]);
    for pixel in rows.filter_map(|row| raster.pixels.get(row * raster.width..)?.get(columns.clone())).flatten() {
        (0..3).for_each(|k| sums[k] += f64::from(pixel.0[k]) / 255.0 * pixel.opacity());
        sums[3] += pixel.opacity();
    }
    let [red, green, blue, weight] = sums;
    (weight > 0.0).then(|| Colour::from_fractions([red / weight, green / weight, blue / weight, weight / count]))
}
