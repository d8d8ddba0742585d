//! A picture as sixels.
//! Invariant: it uses at most 256 colours, which is all that many terminals have.

use std::fmt::Write;
use std::io::Cursor;

const REGISTERS: usize = 256;
/// Of a picture that is read to be shrunk.
const MOST_BYTES: usize = 256 << 20;

type Colour = [u8; 3];

/// The PNG, at a size no greater than its own.
pub fn encode(mut png: png::Reader<Cursor<&[u8]>>, [width, height]: [usize; 2]) -> Option<String> {
    let mut bytes = vec![0; png.output_buffer_size().filter(|&size| size <= MOST_BYTES)?];
    let frame = png.next_frame(&mut bytes).ok()?;
    let channels = frame.color_type.samples();
    let pixel = |at: usize| {
        let [x, y] = [at % width * frame.width as usize / width, at / width * frame.height as usize / height];
        on_white(&bytes[y * frame.line_size + x * channels..][..channels])
    };
    let (palette, indices) = quantised(&(0..width * height).map(pixel).collect::<Vec<_>>());
    let mut text = format!("\x1bP0;1q\"1;1;{width};{height}");
    for (register, colour) in palette.iter().enumerate() {
        let [red, green, blue] = colour.map(|part| (u32::from(part) * 100 + 127) / 255);
        _ = write!(text, "#{register};2;{red};{green};{blue}");
    }
    let bands: Vec<String> = indices.chunks(6 * width).map(|rows| band(rows, width)).collect();
    Some(text + &bands.join("-") + "\x1b\\")
}

fn on_white(pixel: &[u8]) -> Colour {
    let opacity = if pixel.len().is_multiple_of(2) { u32::from(pixel[pixel.len() - 1]) } else { 255 };
    let parts = if pixel.len() < 3 { [pixel[0]; 3] } else { [pixel[0], pixel[1], pixel[2]] };
    parts.map(|part| (255 - (255 - u32::from(part)) * opacity / 255) as u8)
}

/// The commonest colours, once close ones are merged, and the nearest of them to each pixel.
fn quantised(pixels: &[Colour]) -> (Vec<Colour>, Vec<u8>) {
    let bin = |colour: &Colour| colour.iter().fold(0, |bin, part| bin << 5 | usize::from(part >> 3));
    let mut bins = vec![(0_usize, [0; 3]); 1 << 15];
    for colour in pixels {
        bins[bin(colour)] = (bins[bin(colour)].0 + 1, *colour);
    }
    let mut used: Vec<_> = bins.into_iter().filter(|(count, _)| *count > 0).collect();
    used.sort_by_key(|&(count, _)| std::cmp::Reverse(count));
    let palette: Vec<Colour> = used.iter().take(REGISTERS).map(|(_, colour)| *colour).collect();
    let mut nearest = vec![0; 1 << 15];
    for (_, colour) in &used {
        let distance = |at: &usize| (0..3).map(|k| u32::from(palette[*at][k].abs_diff(colour[k])).pow(2)).sum::<u32>();
        nearest[bin(colour)] = (0..palette.len()).min_by_key(distance).unwrap_or(0) as u8;
    }
    (palette, pixels.iter().map(|colour| nearest[bin(colour)]).collect())
}

/// Up to six rows, drawn once for each colour in them.
fn band(rows: &[u8], width: usize) -> String {
    let mut layers = vec![Vec::new(); REGISTERS];
    for (at, &register) in rows.iter().enumerate() {
        let layer = &mut layers[usize::from(register)];
        layer.resize(layer.len().max(at % width + 1), 0_u8);
        layer[at % width] |= 1 << (at / width);
    }
    let mut text = String::new();
    for (register, layer) in layers.iter().enumerate().filter(|(_, layer)| !layer.is_empty()) {
        _ = write!(text, "#{register}");
        for run in layer.chunk_by(|a, b| a == b) {
            match (run.len(), char::from(b'?' + run[0])) {
                (count @ ..4, sixel) => text.extend(std::iter::repeat_n(sixel, count)),
                (count, sixel) => _ = write!(text, "!{count}{sixel}"),
            }
        }
        text.push('$');
    }
    text
}
