//! Contours by marching squares: lines at levels, and the bands between them.
//! Invariant: lines and bands come from the same polygons, so they meet exactly. A corner with no value is left out.

use std::collections::HashMap;

use frit_interp::{Interpreter, Result, Value};

use super::View;
use super::grids::{Grid, corners_of};
use crate::plot::chart::{Mark, Note, Point, Raster, Stroke, visible_runs};
use crate::plot::colour::{Colour, Map};
use crate::plot::data::{fetch_value, reduce};
use crate::plot::fields::Fields;
use crate::plot::scale::Scale;
use crate::plot::text::{Font, Label, Text};

/// A finer grid is averaged down to cells of this many pixels.
const CELL_PIXELS: usize = 2;
/// Bands are painted at twice the resolution, for smooth edges, in a panel of up to this many pixels.
const MOST_DOUBLED: usize = 1 << 20;

pub struct Levels {
    pub values: Vec<f64>,
    /// Of each line; or of each band, with one before the first level and one after the last.
    pub colours: Vec<Colour>,
}

pub fn levels(interp: &mut Interpreter, artist: &Fields) -> Result<Levels> {
    let values: Vec<f64> = reduce(interp, "_levels", [artist.value()])?.iter().filter_map(Value::as_float).collect();
    let ([low, high], is_log) = (artist.range("clim"), artist.flag("log"));
    let [first, last] = [values.first(), values.last()].map(|level| level.copied().unwrap_or(1.0));
    let (map, scale) =
        (Map::named(&artist.text("cmap"))?, Scale::new(low.unwrap_or(first), high.unwrap_or(last), is_log));
    let mut fractions: Vec<f64> = values.iter().map(|&level| scale.fraction(level)).collect();
    let (is_filled, extend) = (artist.flag("filled"), artist.text("extend"));
    if is_filled {
        let beyond = |end: &str, fraction| if extend == end || extend == "both" { fraction } else { f64::NAN };
        let middles = fractions.windows(2).map(|pair| (pair[0] + pair[1]) / 2.0);
        fractions = [beyond("min", 0.0)].into_iter().chain(middles).chain([beyond("max", 1.0)]).collect();
    } else if values.len() == 1 && low.is_none() {
        fractions = vec![0.0];
    }
    let mut given = artist.colours("fills").into_iter().cycle();
    let colour =
        |fraction: f64| if fraction.is_nan() { Colour::CLEAR } else { given.next().unwrap_or(map.at(fraction)) };
    Ok(Levels {
        values,
        colours: fractions.into_iter().map(colour).map(|colour| colour.faded(artist.opacity())).collect(),
    })
}

#[derive(Clone, Copy, Default)]
struct Node {
    number: usize,
    at: Point,
    value: f64,
}

/// The numbers of the nodes at the ends of an edge of the grid.
type Edge = [usize; 2];

/// A corner of the part of a cell that is above a level: a node, or the place where the level crosses an edge.
type Corner = (Point, Option<Edge>);

/// Calls `visit` with the nodes of each cell that have values, and the least and greatest of those.
fn each_cell(interp: &mut Interpreter, grid: &Grid, mut visit: impl FnMut(&[Node], [f64; 2])) -> Result<()> {
    let (values, [rows, columns]) = (fetch_value(interp, &grid.values)?, grid.shape);
    let mut nodes = Vec::new();
    for (row, column) in (1..rows).flat_map(|row| (1..columns).map(move |column| (row - 1, column - 1))) {
        let node = |(row, column)| Node {
            number: row * columns + column,
            at: grid.place(row, column),
            value: values[row * columns + column],
        };
        nodes.clear();
        nodes.extend(
            corners_of(row, column)
                .map(node)
                .into_iter()
                .filter(|node| (node.value + node.at[0] + node.at[1]).is_finite()),
        );
        if nodes.len() > 2 {
            visit(
                &nodes,
                nodes
                    .iter()
                    .fold([f64::MAX, f64::MIN], |[low, high], node| [low.min(node.value), high.max(node.value)]),
            );
        }
        interp.check_interrupt()?;
    }
    Ok(())
}

/// The convex parts of a cell that lie above a level.
fn above(nodes: &[Node], level: f64) -> Vec<Vec<Corner>> {
    let mut outline = Vec::new();
    for (a, b) in nodes.iter().zip(nodes.iter().cycle().skip(1)) {
        if a.value > level {
            outline.push((a.at, None));
        }
        if (a.value > level) != (b.value > level) {
            let (a, b) = if a.number < b.number { (a, b) } else { (b, a) };
            let share = (level - a.value) / (b.value - a.value);
            outline.push(([0, 1].map(|k| a.at[k] + share * (b.at[k] - a.at[k])), Some([a.number, b.number])));
        }
    }
    // In a saddle, the mean of the corners says whether the two high ones are joined.
    let is_saddle = outline.len() == 6;
    if !is_saddle || nodes.iter().map(|node| node.value).sum::<f64>() / 4.0 > level {
        return vec![outline];
    }
    if outline[0].1.is_none() {
        outline.rotate_right(1);
    }
    outline.chunks(3).map(<[Corner]>::to_vec).collect()
}

/// The pieces of one level's lines, by the edge at which each starts. All have the high ground on the same side.
#[derive(Default)]
struct Pieces {
    order: Vec<Edge>,
    from: HashMap<Edge, ([Point; 2], Edge)>,
}

impl Pieces {
    fn add(&mut self, part: &[Corner]) {
        for pair in part.iter().zip(part.iter().cycle().skip(1)) {
            if let (&(from, Some(start)), &(to, Some(end))) = pair {
                self.order.push(start);
                self.from.insert(start, ([from, to], end));
            }
        }
    }

    /// Whole lines, so that dashes run on from cell to cell.
    fn joined(mut self) -> Vec<Vec<Point>> {
        let continued: std::collections::HashSet<Edge> = self.from.values().map(|(_, end)| *end).collect();
        // An open line must be followed from its beginning; what then remains are loops.
        self.order.sort_by_key(|start| continued.contains(start));
        let line = |mut edge: Edge| {
            let mut points = Vec::new();
            while let Some((ends, next)) = self.from.remove(&edge) {
                points.extend(&ends[usize::from(!points.is_empty())..]);
                edge = next;
            }
            visible_runs(&points)
        };
        self.order.into_iter().flat_map(line).collect()
    }
}

impl View {
    pub(super) fn contours(&self, interp: &mut Interpreter, artist: &Fields) -> Result<Vec<Mark>> {
        let (levels, grid) = (levels(interp, artist)?, self.grid(interp, artist, CELL_PIXELS)?);
        if artist.flag("filled") {
            return Ok(vec![self.bands(interp, &grid, levels)?]);
        }
        let mut pieces: Vec<Pieces> = levels.values.iter().map(|_| Pieces::default()).collect();
        each_cell(interp, &grid, |nodes, range| {
            let [first, end] = range.map(|value| levels.values.partition_point(|&level| level < value));
            (first..end).for_each(|k| above(nodes, levels.values[k]).iter().for_each(|part| pieces[k].add(part)));
        })?;
        let (mut marks, mut notes) = (Vec::new(), Vec::new());
        let (styles, texts) = (reduce(interp, "_level_styles", [artist.value()])?, artist.items("texts"));
        for (k, (pieces, style)) in pieces.into_iter().zip(styles).enumerate() {
            let (runs, colour) = (pieces.joined(), levels.colours[k]);
            if let Some(text) = texts.get(k).and_then(Value::as_str) {
                let font = artist.part("font")?;
                let label = Label::new(
                    Text::parse(text)?,
                    Font { colour: font.colour("color").unwrap_or(colour), ..font.font() },
                );
                notes.extend(runs.iter().filter_map(|run| self.level_note(run, &label, k)));
            }
            marks.extend(Fields::of(&style)?.stroke().map(|stroke| Mark::Line(runs, Stroke { colour, ..stroke })));
        }
        Ok(marks.into_iter().chain(notes).collect())
    }

    /// A label on a line that is long enough for it. Those of neighbouring levels stand at different places.
    fn level_note(&self, run: &[Point], label: &Label, level: usize) -> Option<Mark> {
        let step = |pair: &[Point]| {
            ((pair[1][0] - pair[0][0]) * self.pixels[0] as f64).hypot((pair[1][1] - pair[0][1]) * self.pixels[1] as f64)
        };
        let is_long = run.windows(2).map(step).sum::<f64>() > 3.0 * label.measure(0.0)[0] * self.point;
        let inner: Vec<&Point> =
            run.iter().filter(|point| point.iter().all(|part| (0.05..0.95).contains(part))).collect();
        let at = **inner.get(inner.len() * (2 + level * 3 % 7) / 10).filter(|_| is_long)?;
        let backing = Some([Colour::WHITE.faded(0.85), Colour::CLEAR]);
        Some(Mark::Text(Box::new(Note {
            label: label.clone(),
            at,
            anchor: [0.5; 2],
            rotation: 0.0,
            backing,
            arrow: None,
        })))
    }

    /// Paints each cell in its lowest band's colour, and over that the part above each higher level.
    fn bands(&self, interp: &mut Interpreter, grid: &Grid, mut levels: Levels) -> Result<Mark> {
        let fineness = if self.pixels[0] * self.pixels[1] <= MOST_DOUBLED { 2 } else { 1 };
        let mut raster = Raster::blank(self.pixels.map(|pixels| pixels * fineness));
        // A band holds its upper level, and the lowest band its lower one too.
        levels.values.iter_mut().take(1).for_each(|lowest| *lowest = lowest.next_down());
        let mut corners = Vec::new();
        each_cell(interp, grid, |nodes, range| {
            let [first, end] = range.map(|value| levels.values.partition_point(|&level| level < value));
            corners.clear();
            corners.extend(nodes.iter().map(|node| node.at));
            raster.fill(&corners, levels.colours[first]);
            for (k, part) in
                (first..end).flat_map(|k| above(nodes, levels.values[k]).into_iter().map(move |part| (k, part)))
            {
                raster.fill(&part.iter().map(|corner| corner.0).collect::<Vec<_>>(), levels.colours[k + 1]);
            }
        })?;
        Ok(Mark::Image(raster))
    }
}
