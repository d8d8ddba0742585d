//! A figure that is ready to draw: on the host, and no larger than its pixels need.
//! Invariant: marks are placed in fractions of their panel, from its lower left corner; sizes are in points.

use super::colour::Colour;
use super::scale::Scale;
use super::text::{Font, Label, Text};

pub const POINTS_IN_AN_INCH: f64 = 72.0;

pub type Point = [f64; 2];

/// The left, top, right and bottom of a share of the figure, in fractions from its upper left corner.
pub type Cell = [f64; 4];

pub struct Chart {
    /// In pixels.
    pub size: Point,
    pub dpi: f64,
    pub title: Label,
    pub panels: Vec<Panel>,
    /// Those of one panel come first, and stand nearest to it.
    pub bars: Vec<ColourBar>,
}

/// One set of axes.
pub struct Panel {
    pub cell: Cell,
    /// The panel whose frame it is drawn in: itself, unless it is a twin.
    pub host: usize,
    pub axes: [Axis; 2],
    pub title: Label,
    /// 0 for a title that is flush left, and 1 for flush right.
    pub title_alignment: f64,
    pub has_frame: bool,
    /// Its height over its width, if that is fixed.
    pub shape: Option<f64>,
    pub marks: Vec<Mark>,
    pub legend: Option<Legend>,
}

pub struct ColourBar {
    /// The hosts that give up room for it.
    pub panels: Vec<usize>,
    /// Bands of equal length, from the low end.
    pub colours: Vec<Colour>,
    pub axis: Axis,
    /// 0 if it runs across, below its panels, and 1 if up, to their right.
    pub along: usize,
    /// The share of their length that it takes.
    pub length: f64,
}

pub struct Axis {
    pub scale: Scale,
    pub label: Label,
    /// The values and texts of ticks that the user chose.
    pub ticks: Option<Vec<(f64, Option<Text>)>>,
    pub look: Look,
    pub grid: Option<Stroke>,
    pub has_minor_grid: bool,
}

/// How an axis is drawn. Side 0 is the left or the bottom.
#[derive(Default)]
pub struct Look {
    pub font: Font,
    /// Of the ticks' texts, in degrees.
    pub rotation: f64,
    pub stroke: Option<Stroke>,
    /// How far a tick reaches into the frame, and out of it.
    pub lengths: [f64; 2],
    pub has_ticks: [bool; 2],
    pub has_texts: [bool; 2],
    pub label_side: usize,
    /// Whether the texts may leave out an offset that all share.
    pub takes_offset: bool,
    /// At and past these powers of ten, they leave out a factor.
    pub powers: Option<[f64; 2]>,
}

pub struct Legend {
    pub title: Text,
    pub font: Font,
    /// From (0, 0), the lower left, to (1, 1); `None` asks for the emptiest place.
    pub place: Option<Point>,
    pub has_frame: bool,
    pub entries: Vec<Entry>,
}

#[derive(Default)]
pub struct Entry {
    pub text: Text,
    pub line: Option<Stroke>,
    pub marker: Option<(Marker, Dot)>,
    pub patch: Option<Colour>,
    pub error_bar: Option<Stroke>,
}

impl ColourBar {
    /// Shrinks its panels' cells together, to leave a fraction of the figure free to their right (1) or below (0).
    pub fn make_room(&self, cells: &mut [Cell], along: usize, fraction: f64) {
        let sides = if along == 1 { [0, 2] } else { [1, 3] };
        let start = self.panels.iter().map(|&panel| cells[panel][sides[0]]).fold(1.0, f64::min);
        let end = self.panels.iter().map(|&panel| cells[panel][sides[1]]).fold(0.0, f64::max);
        let kept = (1.0 - fraction / (end - start)).max(0.4);
        for (&panel, side) in self.panels.iter().flat_map(|panel| sides.map(|side| (panel, side))) {
            cells[panel][side] = start + (cells[panel][side] - start) * kept;
        }
    }
}

#[derive(Clone)]
pub struct Stroke {
    pub colour: Colour,
    pub width: f64,
    /// Lengths drawn and skipped in turn, in widths.
    pub dashes: &'static [f64],
}

impl Stroke {
    pub fn solid(colour: Colour, width: f64) -> Stroke {
        Stroke { colour, width, dashes: &[] }
    }

    /// One pixel wide at the usual resolution.
    pub fn hairline(colour: Colour) -> Stroke {
        Stroke::solid(colour, 0.72)
    }
}

#[derive(Clone, Copy)]
pub struct Dot {
    pub at: Point,
    pub diameter: f64,
    pub fill: Colour,
    pub edge: Option<Colour>,
}

pub enum Mark {
    /// Unbroken runs of points.
    Line(Vec<Vec<Point>>, Stroke),
    Dots(Marker, Vec<Dot>),
    Polygons(Vec<(Vec<Point>, Colour)>, Option<Stroke>),
    Image(Raster),
    /// Too many points to draw one by one: a pixel is clear where there are none.
    Cloud(Raster),
    Arrows(Vec<Arrow>, Pen),
    Text(Box<Note>),
}

#[derive(Clone, Copy)]
pub struct Arrow {
    pub ends: [Point; 2],
    pub colour: Colour,
}

/// The shape of an arrow.
#[derive(Clone, Copy)]
pub struct Pen {
    pub width: f64,
    pub head_width: f64,
    /// From the tip to the barbs, and to where the head meets the shaft.
    pub head_lengths: [f64; 2],
    /// At its start, and at its end.
    pub has_heads: [bool; 2],
}

pub struct Note {
    pub label: Label,
    pub at: Point,
    /// The point of the text's box that is `at`, in fractions from the box's lower left corner.
    pub anchor: Point,
    pub rotation: f64,
    /// The fill and the edge of a box behind it.
    pub backing: Option<[Colour; 2]>,
    /// It starts at the edge of the text.
    pub arrow: Option<(Arrow, Pen)>,
}

pub struct Raster {
    pub width: usize,
    pub height: usize,
    /// Row by row.
    pub pixels: Vec<Colour>,
    /// The outer corners of the first and of the last pixel.
    pub corners: [Point; 2],
    pub is_smooth: bool,
}

impl Raster {
    /// Clear pixels that cover a panel.
    pub fn blank([width, height]: [usize; 2]) -> Raster {
        let pixels = vec![Colour::CLEAR; width * height];
        Raster { width, height, pixels, corners: [[0.0; 2], [1.0; 2]], is_smooth: false }
    }

    /// Paints the pixels of a blank raster whose centres lie in a convex polygon, so that neighbours leave no seam.
    pub fn fill(&mut self, corners: &[Point], colour: Colour) {
        if corners.iter().flatten().any(|part| !part.is_finite()) {
            return;
        }
        let between = |(low, high): (f64, f64), count: usize| {
            let index = |fraction: f64| ((fraction * count as f64 - 0.5).ceil() as usize).min(count);
            index(low)..index(high).max(index(low))
        };
        let widen = |(low, high): (f64, f64), value: f64| (low.min(value), high.max(value));
        let nothing = (f64::INFINITY, f64::NEG_INFINITY);
        for row in between(corners.iter().map(|corner| corner[1]).fold(nothing, widen), self.height) {
            let y = (row as f64 + 0.5) / self.height as f64;
            let edges = corners.iter().zip(corners.iter().cycle().skip(1)).filter(|(a, b)| (a[1] <= y) != (b[1] <= y));
            // Always from the lower end, so that both sides of an edge round alike.
            let upwards = edges.map(|(a, b)| if a[1] < b[1] { (a, b) } else { (b, a) });
            let crossings = upwards.map(|(a, b)| a[0] + (b[0] - a[0]) * (y - a[1]) / (b[1] - a[1]));
            self.pixels[row * self.width..][between(crossings.fold(nothing, widen), self.width)].fill(colour);
        }
    }

    /// The column and row at a point, which may lie outside.
    pub fn locate(&self, point: Point) -> Point {
        let ([first, last], counts) = (self.corners, [self.width, self.height]);
        [0, 1].map(|k| (point[k] - first[k]) / (last[k] - first[k]) * counts[k] as f64)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Marker {
    Circle,
    /// A circle of half the size.
    Point,
    /// A regular polygon: its corners, its turn in degrees from pointing up, and how far the corners reach.
    Polygon(u8, f64, f64),
    Star,
    /// Strokes through the centre, at these angles.
    Strokes(&'static [f64]),
}

impl Marker {
    pub fn named(name: &str) -> Option<Marker> {
        Some(match name {
            "o" => Marker::Circle,
            "." | "," => Marker::Point,
            "s" => Marker::Polygon(4, 45.0, 1.35),
            "D" | "d" => Marker::Polygon(4, 0.0, 1.3),
            "^" => Marker::Polygon(3, 0.0, 1.3),
            "<" => Marker::Polygon(3, -90.0, 1.3),
            "v" => Marker::Polygon(3, 180.0, 1.3),
            ">" => Marker::Polygon(3, 90.0, 1.3),
            "p" => Marker::Polygon(5, 0.0, 1.15),
            "h" => Marker::Polygon(6, 0.0, 1.1),
            "*" => Marker::Star,
            "+" => Marker::Strokes(&[0.0, 90.0]),
            "x" => Marker::Strokes(&[45.0, 135.0]),
            "|" => Marker::Strokes(&[0.0]),
            "_" => Marker::Strokes(&[90.0]),
            _ => return None,
        })
    }
}

/// How far past the panel a line is kept, so that its cut ends are out of sight.
const OVERSHOOT: f64 = 0.02;

/// The parts of a line that are in the panel. A point that is not finite breaks it.
pub fn visible_runs(points: &[Point]) -> Vec<Vec<Point>> {
    let mut runs: Vec<Vec<Point>> = Vec::new();
    let mut is_joined = false;
    for pair in points.windows(2) {
        let Some([from, to]) = clipped(pair[0], pair[1]) else {
            is_joined = false;
            continue;
        };
        match runs.last_mut().filter(|_| is_joined) {
            Some(run) => run.push(to),
            None => runs.push(vec![from, to]),
        }
        is_joined = to == pair[1];
    }
    runs
}

/// Liang and Barsky's clipping of a segment.
fn clipped(from: Point, to: Point) -> Option<[Point; 2]> {
    let (mut enter, mut leave) = (0.0_f64, 1.0_f64);
    for k in 0..2 {
        let (step, low, high) = (to[k] - from[k], -OVERSHOOT - from[k], 1.0 + OVERSHOOT - from[k]);
        if !step.is_finite() || (step == 0.0 && (low > 0.0 || high < 0.0)) {
            return None;
        }
        if step != 0.0 {
            enter = enter.max((low / step).min(high / step));
            leave = leave.min((low / step).max(high / step));
        }
    }
    // Rounding can leave a point far outside, when an end of the segment is astronomically distant.
    let at = |t: f64| [0, 1].map(|k| (from[k] + (to[k] - from[k]) * t).clamp(-OVERSHOOT, 1.0 + OVERSHOOT));
    (enter <= leave).then(|| [at(enter), if leave == 1.0 && is_near(to) { to } else { at(leave) }])
}

pub fn is_near(point: Point) -> bool {
    point.iter().all(|part| (-OVERSHOOT..=1.0 + OVERSHOOT).contains(part))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_breaks_where_it_leaves_the_panel_or_has_no_value() {
        let points = [[0.0, 0.5], [0.2, 0.5], [0.2, 1e30], [0.4, 0.5], [0.5, f64::NAN], [0.6, 0.5], [0.7, 0.5]];
        let runs = visible_runs(&points);
        assert_eq!(runs.iter().map(Vec::len).collect::<Vec<_>>(), [3, 2, 2]);
        assert!(runs.concat().into_iter().all(is_near));
    }
}
