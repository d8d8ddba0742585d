//! How far each axis and each colour scale reaches.
//! Invariant: values that cannot be placed (not finite, or not positive on a log axis) have no say.

use frit_gpu::Array;
use frit_interp::{Interpreter, Result, Value};

use super::data::{FEW_VALUES, fetch, reduce};
use super::fields::{Fields, malformed};
use super::scale::Scale;

pub const NAMES: [&str; 2] = ["x", "y"];

/// The share of the data's span that is left free at each end.
const MARGIN: f64 = 0.05;

/// The scale of the x (0) or y (1) axis, which holds the data of all axes that share it.
pub fn scale(interp: &mut Interpreter, figure: &Fields, axes: &Fields, which: usize) -> Result<Scale> {
    let axis = axes.part(NAMES[which])?;
    let is_log = axis.flag("log");
    let [start, end] = axis.range("limits").map(|end| end.filter(|&value| !is_log || value > 0.0));
    if let (Some(start), Some(end)) = (start, end) {
        return Ok(Scale::new(start, end, is_log));
    }
    let (mut low, mut high, mut walls) = (f64::INFINITY, f64::NEG_INFINITY, Vec::new());
    for sharer in figure.parts("axes")?.iter().filter(|other| !other.is(axes)).chain([axes]) {
        if !sharer.part(NAMES[which])?.is(&axis) {
            continue;
        }
        for artist in sharer.parts("artists")? {
            if artist.text("kind") != "text" && artist.text("across") != NAMES[which] {
                // New data moves no limit until `relim`, so that the axes of an animation stand still.
                let data = artist.array(["first_x", "first_y"][which]).or_else(|_| artist.array(NAMES[which]))?;
                let (least, greatest) = bounds(interp, &data, is_log)?;
                walls.extend([least, greatest].into_iter().filter(|_| artist.flag("tight")));
                (low, high) = (low.min(least), high.max(greatest));
                walls.extend(artist.items(["x_walls", "y_walls"][which]).iter().filter_map(Value::as_float));
            }
        }
    }
    if low > high {
        (low, high) = if is_log { (1.0, 10.0) } else { (0.0, 1.0) };
        walls = vec![low, high];
    }
    // A margin does not pass a wall: the foot of a bar, or the edge of an image.
    let tight = Scale::new(low, high, is_log);
    let margin = axis.number("margin").unwrap_or(MARGIN);
    let low = if walls.contains(&low) { low } else { tight.value(-margin) };
    let high = if walls.contains(&high) { high } else { tight.value(1.0 + margin) };
    let (first, last) = if axis.flag("inverted") { (high, low) } else { (low, high) };
    Ok(Scale::new(start.unwrap_or(first), end.unwrap_or(last), is_log))
}

/// The scale on which an artist's values become colours.
pub fn colour_scale(interp: &mut Interpreter, artist: &Fields) -> Result<Scale> {
    let is_log = artist.flag("log");
    if let [Some(low), Some(high)] = artist.range("clim") {
        return Ok(Scale::new(low, high, is_log));
    }
    let ([low, high], (least, greatest)) = (artist.range("clim"), bounds(interp, &artist.array("values")?, is_log)?);
    let (least, greatest) = if least > greatest { (1.0, 1.0) } else { (least, greatest) };
    let low = low.unwrap_or(least.min(high.unwrap_or(least)));
    Ok(Scale::new(low, high.unwrap_or(greatest.max(low)), is_log))
}

/// The least and the greatest value, which are infinite and out of order if there are none.
fn bounds(interp: &mut Interpreter, array: &Array, is_log: bool) -> Result<(f64, f64)> {
    if array.size() > FEW_VALUES {
        let ends = reduce(interp, "_bounds", [array.clone().into(), is_log.into()])?;
        let [low, high] = &ends[..] else { return Err(malformed("range")) };
        return Ok((interp.to_float(low)?, interp.to_float(high)?));
    }
    let values = fetch(interp, array)?.into_iter().filter(|&value| value.is_finite() && (!is_log || value > 0.0));
    Ok(values.fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), value| (low.min(value), high.max(value))))
}
