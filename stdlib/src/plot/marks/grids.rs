//! Values on a grid: images, whose cells are alike, and meshes, whose corners may lie anywhere.

use frit_gpu::Slice;
use frit_interp::arrays::to_array;
use frit_interp::{Interpreter, Result, Value, bail};

use super::{View, coloured};
use crate::plot::chart::{Mark, Point, Raster};
use crate::plot::colour::Colour;
use crate::plot::data::{fetch, fetch_value, reduce};
use crate::plot::fields::{Fields, malformed};

/// The part of a grid that is in view, on the host, with no more cells than were asked for.
pub struct Grid {
    /// For x and y: fractions of the panel, and the steps among them to the next row and to the next column.
    places: [(Vec<f64>, [usize; 2]); 2],
    pub values: Value,
    /// The rows and columns of the values.
    pub shape: [usize; 2],
}

impl Grid {
    pub fn place(&self, row: usize, column: usize) -> Point {
        self.places
            .each_ref()
            .map(|(all, steps)| all.get(row * steps[0] + column * steps[1]).map_or(f64::NAN, |place| *place))
    }
}

/// The rows and columns of a cell's corners, in turn around it.
pub fn corners_of(row: usize, column: usize) -> [(usize, usize); 4] {
    [(row, column), (row, column + 1), (row + 1, column + 1), (row + 1, column)]
}

impl View {
    pub(super) fn grid(&self, interp: &mut Interpreter, artist: &Fields, cell_pixels: usize) -> Result<Grid> {
        let [x_axis, y_axis] = [0, 1].map(|k| self.axis(k, self.pixels[k].div_ceil(cell_pixels)));
        let args = [artist.get("x"), artist.get("y"), artist.get("values"), x_axis, y_axis];
        let [x, y, values] = &reduce(interp, "_grid_in_view", args)?[..] else { return Err(malformed("grid")) };
        let mut places = |k: usize, value: &Value| -> Result<_> {
            let array = to_array(interp, value)?;
            let &[rows, columns] = array.shape() else { return Err(malformed("grid")) };
            let fractions = fetch(interp, &array)?.into_iter().map(|value| self.scales[k].fraction(value));
            // The edge of a cell may lie at zero on a log axis.
            let fractions = fractions.map(|fraction| fraction.clamp(-1e9, 1e9)).collect();
            Ok((fractions, [if rows > 1 { columns } else { 0 }, usize::from(columns > 1)]))
        };
        let places = [places(0, x)?, places(1, y)?];
        let shape = to_array(interp, values)?.shape().try_into().map_err(|_| malformed("grid"))?;
        Ok(Grid { places, values: values.clone(), shape })
    }

    /// `x` and `y` hold the corners of the cells.
    pub(super) fn mesh(&self, interp: &mut Interpreter, artist: &Fields) -> Result<Mark> {
        let (grid, mut raster, opacity) = (self.grid(interp, artist, 1)?, Raster::blank(self.pixels), artist.opacity());
        for (cell, colour) in coloured(interp, artist, &grid.values)?.into_iter().enumerate() {
            let corners =
                corners_of(cell / grid.shape[1], cell % grid.shape[1]).map(|(row, column)| grid.place(row, column));
            raster.fill(&corners, colour.faded(opacity));
            interp.check_interrupt()?;
        }
        Ok(Mark::Image(raster))
    }

    /// `x` and `y` hold the outer edges of the first and the last column and row.
    pub(super) fn image(&self, interp: &mut Interpreter, artist: &Fields) -> Result<Option<Mark>> {
        if self.scales.iter().any(|scale| scale.is_log) {
            bail!(ValueError, "frit cannot draw an image on a log axis");
        }
        let mut values = artist.array("values")?;
        let [first, last] = self.points(interp, artist)?[..] else { return Err(malformed("extent")) };
        let (mut corners, mut blocks) = ([first, last], [1; 2]);
        for k in 0..2 {
            // Only the part in view is read, in blocks of about a pixel.
            let count = *values.shape().get(1 - k).ok_or_else(|| malformed("image"))? as f64;
            let step = (last[k] - first[k]) / count;
            let [a, b] = [0.0, 1.0].map(|edge| (edge - first[k]) / step);
            let (from, to) = (a.min(b).floor().clamp(0.0, count) as usize, a.max(b).ceil().clamp(0.0, count) as usize);
            if from >= to {
                return Ok(None);
            }
            blocks[k] = ((to - from + self.pixels[k] / 2) / self.pixels[k]).max(1);
            let to = to - (to - from) % blocks[k];
            values = values.slice(1 - k, Slice::range(from, to))?;
            (corners[0][k], corners[1][k]) = (first[k] + step * from as f64, first[k] + step * to as f64);
        }
        let full = if values.dtype().is_integer() { 255.0 } else { 1.0 };
        let (shape, mut values) = (values.shape().to_vec(), Value::from(values));
        if blocks != [1, 1] {
            values = reduce(interp, "_block_means", [values, blocks[1].into(), blocks[0].into()])?.remove(0);
        }
        let pixels: Vec<Colour> = match shape.get(2) {
            None => coloured(interp, artist, &values)?,
            Some(&channels) => (fetch_value(interp, &values)?.chunks(channels.max(1)))
                .map(|pixel| Colour::from_fractions([0, 1, 2, 3].map(|k| pixel.get(k).map_or(1.0, |part| part / full))))
                .collect(),
        };
        let opacity = artist.opacity();
        let pixels = pixels.into_iter().map(|pixel| pixel.faded(opacity)).collect();
        let (width, height, is_smooth) = (shape[1] / blocks[0], shape[0] / blocks[1], artist.flag("smooth"));
        Ok(Some(Mark::Image(Raster { width, height, pixels, corners, is_smooth })))
    }
}
