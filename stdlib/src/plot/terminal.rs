//! Lays a chart out in text.
//! Invariant: no line is wider than the terminal.

use super::chart::{Axis, Cell, Chart, ColourBar, Entry, Panel};
use super::screen::{GREY, Screen, Window, legible, width_of};
use super::text::Text;
use super::ticks::Tick;

const WIDEST: usize = 110;
/// A character is about this many times as high as it is wide.
const CELL_SHAPE: f64 = 2.0;
/// The rows that a figure of one row of panels may take, and the least for each row of many.
const MOST_ROWS: f64 = 26.0;
const FEWEST_ROWS: f64 = 12.0;
/// Narrower than this, panels are listed one under another.
const NARROWEST_PANEL: f64 = 26.0;

pub fn draw(chart: &Chart, columns: usize, has_colour: bool) -> String {
    let width = columns.saturating_sub(1).clamp(1, WIDEST);
    let hosts: Vec<usize> = (0..chart.panels.len()).filter(|&number| chart.panels[number].host == number).collect();
    let mut cells: Vec<Cell> = chart.panels.iter().map(|panel| panel.cell).collect();
    let least = |cells: &[Cell], k: usize| cells.iter().map(|cell| cell[k + 2] - cell[k]).fold(1.0, f64::min);
    if least(&cells, 0) * (width as f64) < NARROWEST_PANEL {
        let edge = |row: usize| row as f64 / hosts.len() as f64;
        hosts.iter().enumerate().for_each(|(row, &host)| cells[host] = [0.0, edge(row), 1.0, edge(row + 1)]);
    }
    let natural = width as f64 * chart.size[1] / chart.size[0] / CELL_SHAPE;
    let height = natural.min(MOST_ROWS).max(FEWEST_ROWS / least(&cells, 1).max(1e-3)).round();
    let bar_width = |bar: &ColourBar| {
        let ticks = widest(&row_ticks(&bar.axis, height as usize).0).max(widest(&row_ticks(&bar.axis, 8).0));
        (ticks + 4).max(1 + width_of(&heading(&bar.axis, &bar.axis.ticks(9.0).common)).min(width / 4))
    };
    chart.bars.iter().for_each(|bar| bar.make_room(&mut cells, 1, bar_width(bar) as f64 / width as f64));

    let title = wrapped(&chart.title.text, width);
    let mut screen = Screen::new(width, height as usize + title.len(), has_colour);
    centred(&mut screen, &title, Window { left: 0, top: 0, width, height: 1 });
    // Each host's plot, and the first column that is free to its right.
    let mut plots = vec![(Window { left: 0, top: 0, width: 0, height: 0 }, 0); chart.panels.len()];
    for host in hosts {
        let [left, right] = [0, 2].map(|k| (cells[host][k].clamp(0.0, 1.0) * width as f64).round() as usize);
        let [top, bottom] = [1, 3].map(|k| (cells[host][k].clamp(0.0, 1.0) * height).round() as usize + title.len());
        let left = left + usize::from(left > 0);
        let cell = Window { left, top, width: right.saturating_sub(left), height: bottom.saturating_sub(top) };
        let twins: Vec<&Panel> = chart.panels.iter().filter(|panel| panel.host == host).collect();
        let has_bar = chart.bars.iter().any(|bar| bar.panels.contains(&host));
        plots[host] = draw_panels(&mut screen, &twins, cell, has_bar);
    }
    for bar in &chart.bars {
        let own = || bar.panels.iter().map(|&panel| plots[panel]);
        let (left, top) =
            (own().map(|(_, free)| free + 1).max().unwrap_or(0), own().map(|(plot, _)| plot.top).min().unwrap_or(0));
        let height = own().map(|(plot, _)| plot.top + plot.height - top).max().unwrap_or(0);
        draw_colour_bar(&mut screen, bar, Window { left, top, width: 2, height }, width);
        bar.panels.iter().for_each(|&panel| plots[panel].1 = left - 1 + bar_width(bar));
    }
    screen.finish()
}

/// A text broken at spaces, or anywhere in a word that is too long.
fn wrapped(text: &Text, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.to_unicode().split_inclusive(' ') {
        let fits = |lines: &[String], more: &str| {
            lines.last().is_some_and(|line| width_of(line) + width_of(more.trim_end()) <= width)
        };
        for piece in
            if width_of(word.trim_end()) > width { word.split_inclusive(|_| true).collect() } else { vec![word] }
        {
            if !fits(&lines, piece) {
                lines.push(String::new());
            }
            lines.last_mut().into_iter().for_each(|line| *line += piece);
        }
    }
    lines.iter().map(|line| line.trim_end().to_owned()).collect()
}

fn centred(screen: &mut Screen, lines: &[String], over: Window) {
    for (row, text) in (over.top..).zip(lines) {
        screen.write(
            over.left + over.width.saturating_sub(width_of(text)) / 2,
            row,
            text,
            over.left + over.width,
            None,
        );
    }
}

/// An axis's label, with what its ticks leave out.
fn heading(axis: &Axis, common: &str) -> String {
    match axis.label.text.to_unicode() {
        label if label.is_empty() || common.is_empty() => label + common,
        label => format!("{label} (ticks {common})"),
    }
}

/// The texts of an axis's ticks, each with its row or column, and what they leave out.
type Placed = (Vec<(usize, String)>, String);

fn row_ticks(axis: &Axis, height: usize) -> Placed {
    let (window, ticks) = (Window { left: 0, top: 0, width: 1, height }, axis.fitting_ticks(height as f64, |_| 2.0));
    let place = |tick: Tick| Some((window.locate([0.0, tick.fraction], [1, 1])?[1], tick.text?.to_unicode()));
    (ticks.all.into_iter().filter_map(place).collect(), ticks.common)
}

fn column_ticks(axis: &Axis, width: usize) -> Placed {
    let window = Window { left: 0, top: 0, width, height: 1 };
    let ticks = axis.fitting_ticks(width as f64, |text| width_of(&text.to_unicode()) as f64 + 3.0);
    let place = |tick: Tick| Some((window.locate([tick.fraction, 0.0], [1, 1])?[0], tick.text?.to_unicode()));
    let mut placed: Vec<_> = ticks.all.into_iter().filter_map(place).collect();
    placed.sort();
    (placed, ticks.common)
}

fn widest(ticks: &[(usize, String)]) -> usize {
    ticks.iter().map(|(_, text)| width_of(text)).max().unwrap_or(0)
}

/// What stands along one side of a frame.
#[derive(Default)]
struct Side {
    ticks: Vec<(usize, String)>,
    heading: String,
}

impl Side {
    fn new(twins: &[&Panel], along: usize, side: usize, length: usize) -> Side {
        let mut axes = twins.iter().filter(|panel| panel.has_frame).map(|panel| &panel.axes[along]);
        let numbered = axes.clone().find(|axis| axis.look.has_texts[side]);
        let (ticks, common) = numbered.map(|axis| [column_ticks, row_ticks][along](axis, length)).unwrap_or_default();
        let labelled = axes.find(|axis| axis.look.label_side == side && !axis.label.text.is_empty());
        Side { ticks, heading: labelled.map_or(common.clone(), |axis| heading(axis, &common)) }
    }

    /// The rows that it takes, above or below the frame.
    fn rows(&self) -> usize {
        usize::from(!self.ticks.is_empty()) + usize::from(!self.heading.is_empty())
    }
}

/// Draws a host and its twins. Gives their plot, and the first column that is free to its right.
fn draw_panels(screen: &mut Screen, twins: &[&Panel], cell: Window, has_bar: bool) -> (Window, usize) {
    let frame = usize::from(twins.iter().any(|panel| panel.has_frame));
    let title = twins.iter().map(|panel| wrapped(&panel.title.text, cell.width)).find(|lines| !lines.is_empty());
    let mut title = title.unwrap_or_default();
    title.truncate((cell.height / 3).max(1));
    let entries: Vec<&Entry> =
        twins.iter().flat_map(|panel| &panel.legend).flat_map(|legend| &legend.entries).collect();
    let keys = legend_rows(&entries, cell.width, cell.height / 4);
    let sides = |along: usize, length: usize| [0, 1].map(|side| Side::new(twins, along, side, length));
    let (mut width, mut height, mut above, mut below, mut margins) = (cell.width, cell.height, 0, 0, [0; 2]);
    // The ticks depend on the room, and the room on the ticks and on any fixed shape.
    for _ in 0..3 {
        let ([bottom, top], upright) = (sides(0, width), sides(1, height));
        let has_headings = upright.iter().any(|side| !side.heading.is_empty());
        above = title.len() + usize::from(has_headings) + top.rows() + frame.max(has_bar.into());
        below = frame + bottom.rows() + keys.len();
        margins = upright
            .map(|side| frame + if side.ticks.is_empty() { 0 } else { widest(&side.ticks).min(cell.width / 3) + 1 });
        (width, height) = (
            cell.width.saturating_sub(margins[0] + margins[1]).max(1),
            cell.height.saturating_sub(above + below).max(1),
        );
        if let Some(shape) = twins[0].shape {
            width = width.min((height as f64 * CELL_SHAPE / shape).round() as usize).max(1);
            height = height.min((width as f64 * shape / CELL_SHAPE).round() as usize).max(1);
        }
    }
    let plot = Window { left: cell.left + margins[0], top: cell.top + above, width, height };
    let over = if title.iter().any(|line| width_of(line) > width) { cell } else { plot };
    centred(screen, &title, Window { top: cell.top, ..over });
    if frame > 0 {
        let has_grid = twins.iter().flat_map(|panel| &panel.axes).any(|axis| axis.grid.is_some());
        let cell = Window { top: cell.top + title.len(), ..cell };
        draw_frame(screen, [sides(0, width), sides(1, height)], has_grid, plot, cell);
    }
    twins.iter().flat_map(|panel| &panel.marks).for_each(|mark| screen.draw(mark, plot));
    for (row, entries) in (plot.top + height + below - keys.len()..).zip(keys) {
        draw_keys(screen, entries, Window { top: row, ..plot }, cell);
    }
    (plot, plot.left + width + margins[1])
}

fn draw_frame(screen: &mut Screen, [level, upright]: [[Side; 2]; 2], has_grid: bool, plot: Window, cell: Window) {
    let (left, top, right, bottom) = (plot.left - 1, plot.top - 1, plot.left + plot.width, plot.top + plot.height);
    let (rule, end) = ("─".repeat(plot.width), cell.left + cell.width);
    screen.write(left, top, &format!("┌{rule}┐"), end, Some(GREY));
    screen.write(left, bottom, &format!("└{rule}┘"), end, Some(GREY));
    for (side, Side { ticks, heading }) in upright.iter().enumerate() {
        let edge = [left, right][side];
        (plot.top..bottom).for_each(|row| screen.put(edge, row, '│', Some(GREY)));
        for (row, text) in ticks {
            screen.put(edge, plot.top + row, ['┤', '├'][side], Some(GREY));
            let start = [left.saturating_sub(1 + width_of(text)).max(cell.left), right + 2][side];
            screen.write(start, plot.top + row, text, end, None);
        }
        let flush_right = (right + 2 + widest(ticks)).min(end).saturating_sub(width_of(heading));
        screen.write([cell.left, flush_right][side], cell.top, heading, end, None);
    }
    for (side, Side { ticks, heading }) in level.iter().enumerate() {
        let out = |rows: usize| [bottom + rows, top.saturating_sub(rows)][side];
        let mut free = cell.left;
        for (offset, text) in ticks {
            let (column, width) = (plot.left + offset, width_of(text));
            screen.put(column, out(0), ['┬', '┴'][side], Some(GREY));
            let start = column.saturating_sub(width / 2).min(end.saturating_sub(width));
            if start >= free {
                screen.write(start, out(1), text, end, None);
                free = start + width + 1;
            }
            // A whole grid would drown a line of dots, so only its crossings are marked.
            for (row, _) in upright[0].ticks.iter().filter(|_| has_grid && side == 0) {
                screen.put(column, plot.top + row, '·', Some(GREY));
            }
        }
        let over = if width_of(heading) > plot.width { cell } else { plot };
        centred(screen, std::slice::from_ref(heading), Window { top: out(level[side].rows()), ..over });
    }
}

const KEY_GAP: usize = 3;

fn key_width(entry: &Entry) -> usize {
    3 + width_of(&entry.text.to_unicode()) + KEY_GAP
}

/// The legend's entries, broken into at most so many rows.
fn legend_rows<'a>(mut entries: &'a [&'a Entry], width: usize, most: usize) -> Vec<&'a [&'a Entry]> {
    let mut rows = Vec::new();
    while !entries.is_empty() && rows.len() < most {
        let mut used = 0;
        let fits = |entry: &&&Entry| {
            used += key_width(entry);
            used <= width + KEY_GAP
        };
        let (row, rest) = entries.split_at(entries.iter().take_while(fits).count().max(1));
        rows.push(row);
        entries = rest;
    }
    rows
}

fn draw_keys(screen: &mut Screen, entries: &[&Entry], under: Window, cell: Window) {
    let (used, end) = (entries.iter().map(|entry| key_width(entry)).sum::<usize>() - KEY_GAP, cell.left + cell.width);
    let mut column =
        (under.left + under.width / 2).saturating_sub(used / 2).min(end.saturating_sub(used)).max(cell.left);
    for entry in entries {
        let (sample, colour) = match entry {
            Entry { patch: Some(fill), .. } => ("██", *fill),
            Entry { line: Some(line), .. } => (if line.dashes.is_empty() { "──" } else { "╌╌" }, line.colour),
            _ => (" •", entry.marker.map_or(GREY, |(_, dot)| dot.fill)),
        };
        screen.write(column, under.top, sample, end, legible(colour));
        screen.write(column + 3, under.top, &entry.text.to_unicode(), end, None);
        column += key_width(entry);
    }
}

fn draw_colour_bar(screen: &mut Screen, bar: &ColourBar, window: Window, end: usize) {
    for row in 0..window.height {
        let band =
            |depth: f64| ((1.0 - (row as f64 + depth) / window.height as f64) * bar.colours.len() as f64) as usize;
        let halves =
            [0.25, 0.75].map(|depth| bar.colours.get(band(depth)).copied().filter(|band| band.opacity() > 0.0));
        let level = halves.iter().flatten().map(|half| half.brightness()).sum::<f64>() / 2.0;
        (window.left..window.left + window.width)
            .for_each(|column| screen.halves(column, window.top + row, halves, level));
    }
    let (ticks, common) = row_ticks(&bar.axis, window.height);
    for (row, text) in ticks {
        screen.write(window.left + window.width + 1, window.top + row, &text, end, None);
    }
    let heading = heading(&bar.axis, &common);
    screen.write(
        window.left.min(end.saturating_sub(width_of(&heading))),
        window.top.saturating_sub(1),
        &heading,
        end,
        None,
    );
}
