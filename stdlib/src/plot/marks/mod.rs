//! Turns the library's record of an artist into marks.
//! Invariant: what is fetched from the device is bounded by the number of pixels, whatever the size of the data.

mod arrows;
pub mod contours;
mod grids;

use frit_interp::{Interpreter, Result, Value, bail};

use super::chart::{Dot, Mark, Marker, Point, Raster, Stroke, is_near, visible_runs};
use super::colour::{Colour, Map};
use super::data::{FEW_VALUES, fetch, fetch_value, reduce};
use super::fields::{Fields, malformed};
use super::limits::{self, NAMES};
use super::scale::Scale;

/// More points than this become a cloud.
const MOST_POINTS: usize = 50_000;

/// So does a line that crosses its panel more often than this: stroked, it would be a blot that takes seconds.
const MOST_CROSSINGS: f64 = 1000.0;

/// The side of a cloud's cell, in points: a lone outlier must still be seen.
const CLOUD_CELL: f64 = 1.44;

/// The opacity of a cloud's cell that holds one point; that of the fullest is 1.
const FAINTEST: f64 = 0.2;

/// The colours of some of an artist's values, or of averages of them.
fn coloured(interp: &mut Interpreter, artist: &Fields, values: &Value) -> Result<Vec<Colour>> {
    let (map, scale) = (Map::named(&artist.text("cmap"))?, limits::colour_scale(interp, artist)?);
    let colour = |value: f64| if scale.warp(value).is_finite() { map.at(scale.fraction(value)) } else { Colour::CLEAR };
    Ok(fetch_value(interp, values)?.into_iter().map(colour).collect())
}

/// What a panel shows, and with how many pixels.
pub struct View {
    pub scales: [Scale; 2],
    pub pixels: [usize; 2],
    /// Pixels in a point.
    pub point: f64,
}

impl View {
    pub fn marks(&self, interp: &mut Interpreter, artist: &Fields) -> Result<Vec<Mark>> {
        Ok(match &*artist.text("kind") {
            "line" => {
                let [x, y] = [artist.array("x")?.size(), artist.array("y")?.size()];
                if x != y {
                    bail!(ValueError, "x and y must have same first dimension, but have shapes ({x},) and ({y},)");
                }
                if let Some(values) = artist.array("values").ok().filter(|values| values.size() != x) {
                    bail!(ValueError, "there are {x} points, but {} values to colour them by", values.size());
                }
                let line = artist.stroke().map(|stroke| self.line(interp, artist, stroke)).transpose()?;
                let dots = Marker::named(&artist.text("marker")).map(|marker| self.dots(interp, artist, marker));
                line.into_iter().chain(dots.transpose()?).collect()
            }
            "polygons" => vec![self.polygons(interp, artist)?],
            "image" => self.image(interp, artist)?.into_iter().collect(),
            "mesh" => vec![self.mesh(interp, artist)?],
            "contours" => self.contours(interp, artist)?,
            "arrows" => vec![self.arrows(interp, artist)?],
            _ => self.note(artist)?.into_iter().collect(),
        })
    }

    /// An axis as `reduce.gpu` takes it.
    fn axis(&self, which: usize, cells: usize) -> Value {
        let scale = self.scales[which];
        let (low, high) = scale.ordered();
        Value::tuple([low.into(), high.into(), scale.is_log.into(), cells.into()])
    }

    fn place(&self, artist: &Fields, x: &[f64], y: &[f64]) -> Vec<Point> {
        let across = artist.text("across");
        let fraction = |k: usize, value: f64| if across == NAMES[k] { value } else { self.scales[k].fraction(value) };
        x.iter().zip(y).map(|(&x, &y)| [fraction(0, x), fraction(1, y)]).collect()
    }

    fn points(&self, interp: &mut Interpreter, artist: &Fields) -> Result<Vec<Point>> {
        Ok(self.place(artist, &fetch(interp, &artist.array("x")?)?, &fetch(interp, &artist.array("y")?)?))
    }

    fn line(&self, interp: &mut Interpreter, artist: &Fields, stroke: Stroke) -> Result<Mark> {
        let stepped = artist.has("steps").then(|| reduce(interp, "_stepped", [artist.value()])).transpose()?;
        let stepped = stepped.and_then(|mut parts| parts.pop()).map(|copy| Fields::of(&copy)).transpose()?;
        let artist = stepped.as_ref().unwrap_or(artist);
        let count = artist.array("x")?.size();
        if count > FEW_VALUES {
            // Two columns to a pixel leave no gaps between the strokes of a thin line.
            let args = [artist.get("x"), artist.get("y"), self.axis(0, 2 * self.pixels[0]), self.axis(1, 1)];
            if let [x, y] = &reduce(interp, "_outline", args)?[..] {
                let points = self.place(artist, &fetch_value(interp, x)?, &fetch_value(interp, y)?);
                return Ok(Mark::Line(visible_runs(&points), stroke));
            }
        }
        if count > MOST_POINTS {
            return self.cloud(interp, artist, stroke.colour, true);
        }
        let runs = visible_runs(&self.points(interp, artist)?);
        let steps = runs.iter().flat_map(|run| run.windows(2));
        if steps.map(|pair| (pair[1][0] - pair[0][0]).abs()).sum::<f64>() > MOST_CROSSINGS {
            return self.cloud(interp, artist, stroke.colour, true);
        }
        Ok(Mark::Line(runs, stroke))
    }

    fn dots(&self, interp: &mut Interpreter, artist: &Fields, marker: Marker) -> Result<Mark> {
        let mut fills = artist.colours("fills");
        if artist.array("x")?.size() > MOST_POINTS {
            return self.cloud(interp, artist, fills.first().copied().unwrap_or(Colour::BLACK), false);
        }
        if artist.has("values") {
            fills = coloured(interp, artist, &artist.get("values"))?;
        }
        let diameters = match artist.array("areas") {
            Ok(areas) => fetch(interp, &areas)?.into_iter().map(f64::sqrt).collect(),
            Err(_) => vec![artist.number("markersize")?],
        };
        let (opacity, points) = (artist.opacity(), self.points(interp, artist)?);
        let edge = artist.colour("edge").map(|edge| edge.faded(opacity));
        let dots = points.into_iter().zip(diameters.into_iter().cycle()).zip(fills.into_iter().cycle());
        let dots = dots.map(|((at, diameter), fill)| Dot { at, diameter, fill: fill.faded(opacity), edge });
        Ok(Mark::Dots(marker, dots.filter(|dot| is_near(dot.at) && dot.diameter > 0.0).collect()))
    }

    /// Shades each cell by the logarithm of the number of points in it.
    fn cloud(&self, interp: &mut Interpreter, artist: &Fields, colour: Colour, is_joined: bool) -> Result<Mark> {
        let [width, height] =
            self.pixels.map(|pixels| (pixels as f64 / (CLOUD_CELL * self.point).max(1.0)).ceil() as usize);
        let (x, y, values) = (artist.get("x"), artist.get("y"), artist.get("values"));
        let args = [x, y, values, self.axis(0, width), self.axis(1, height), is_joined.into()];
        let [counts, means] = &reduce(interp, "_density", args)?[..] else { return Err(malformed("density")) };
        let colours = if means.is_none() { vec![colour] } else { coloured(interp, artist, means)? };
        let counts = fetch_value(interp, counts)?;
        let fullest = counts.iter().copied().fold(1.0, f64::max);
        let shade = |(&count, colour): (&f64, &Colour)| match count {
            0.0 => Colour::CLEAR,
            _ if fullest == 1.0 || !means.is_none() => *colour,
            _ => colour.faded(FAINTEST + (1.0 - FAINTEST) * count.ln() / fullest.ln()),
        };
        let pixels = counts.iter().zip(colours.iter().cycle()).map(shade).collect();
        let first = self.scales.map(|scale| f64::from(scale.start > scale.end));
        let corners = [first, first.map(|fraction| 1.0 - fraction)];
        Ok(Mark::Cloud(Raster { width, height, pixels, corners, is_smooth: false }))
    }

    /// The rows of `x` and `y` hold the corners of one polygon each.
    fn polygons(&self, interp: &mut Interpreter, artist: &Fields) -> Result<Mark> {
        let (x, y) = (artist.array("x")?, artist.array("y")?);
        let corners = x.shape().last().map_or(1, |&count| count.max(1));
        let [x, y] = [(0, x), (1, y)].map(|(k, values)| {
            // On a log axis, a bar that stands on zero reaches past the edge.
            let is_raised = |value: f64| self.scales[k].is_log && value <= 0.0 && artist.text("across") != NAMES[k];
            let raised = |value: f64| if is_raised(value) { f64::MIN_POSITIVE } else { value };
            fetch(interp, &values).map(|values| values.into_iter().map(raised).collect::<Vec<_>>())
        });
        let points = self.place(artist, &x?, &y?);
        let fills = artist.colours("fills").into_iter().map(|fill| fill.faded(artist.opacity())).cycle();
        let is_known = |point: &Point| !point[0].is_nan() && !point[1].is_nan();
        let near = |point: &Point| point.map(|part| part.clamp(-100.0, 100.0));
        if !artist.flag("is_band") {
            let whole = points.chunks(corners).zip(fills).filter(|(corners, _)| corners.iter().all(is_known));
            return Ok(Mark::Polygons(
                whole.map(|(corners, fill)| (corners.iter().map(near).collect(), fill)).collect(),
                artist.stroke(),
            ));
        }
        // A band runs out along one curve and back along the other, and is broken wherever either has no value.
        let (out, back) = points.split_at(points.len() / 2);
        let pairs: Vec<(&Point, &Point)> = out.iter().zip(back.iter().rev()).collect();
        let runs = pairs.split(|(a, b)| !is_known(a) || !is_known(b)).filter(|run| run.len() > 1);
        let outline = |run: &[(&Point, &Point)]| {
            run.iter().map(|pair| near(pair.0)).chain(run.iter().rev().map(|pair| near(pair.1))).collect()
        };
        Ok(Mark::Polygons(runs.map(outline).zip(fills).collect(), artist.stroke()))
    }
}
