//! Turns the library's record of a figure into a `Chart`.
//! Invariant: the frames are laid out before any data is reduced, so the reductions know their pixels and their limits.

use frit_interp::{Interpreter, Result, Value, bail};

use super::chart::{Axis, Chart, ColourBar, Dot, Entry, Legend, Look, Marker, POINTS_IN_AN_INCH, Panel, Point, Stroke};
use super::colour::{Colour, Map};
use super::fields::{Fields, malformed};
use super::limits::{self, NAMES};
use super::marks::{View, contours};
use super::scale::Scale;
use super::text::Text;

/// The most pixels along a side of a picture, and in all of it.
const LONGEST_SIDE: f64 = 16384.0;
const MOST_PIXELS: f64 = 64e6;
/// The bands of a smooth colour bar.
const SHADES: usize = 256;

pub fn chart(interp: &mut Interpreter, figure: &Fields, dpi: f64) -> Result<Chart> {
    let size @ [width, height] = figure.numbers::<2>("size")?.map(|inches| (inches * dpi).round());
    if dpi <= 0.0 || !size.iter().all(|side| (1.0..=LONGEST_SIDE).contains(side)) || width * height > MOST_PIXELS {
        bail!(
            ValueError,
            "a picture of {width} by {height} pixels is out of range: \
             a side has from 1 to {LONGEST_SIDE}, and the whole at most {MOST_PIXELS}"
        );
    }
    let all = figure.parts("axes")?;
    let panels = (0..all.len()).map(|number| panel(interp, figure, &all, number)).collect::<Result<Vec<_>>>()?;
    let bars = figure.parts("bars")?.into_iter().map(|bar| colour_bar(interp, &bar, &all, &panels));
    let mut bars = bars.collect::<Result<Vec<_>>>()?;
    bars.retain(|bar| !bar.panels.is_empty());
    bars.sort_by_key(|bar| bar.panels.len());
    let mut chart = Chart { size, dpi, title: figure.label("title")?, panels, bars };
    chart.fit_labels();
    widen_to_aspect(&mut chart, &all);
    let frames = chart.lay_out().frames;
    for ((panel, axes), frame) in chart.panels.iter_mut().zip(&all).zip(frames) {
        let pixels = frame.size().map(|side| side.clamp(1.0, LONGEST_SIDE) as usize);
        let view =
            View { scales: panel.axes.each_ref().map(|axis| axis.scale), pixels, point: dpi / POINTS_IN_AN_INCH };
        let mut artists = axes.parts("artists")?;
        artists.sort_by(|a, b| a.number("zorder").unwrap_or(0.0).total_cmp(&b.number("zorder").unwrap_or(0.0)));
        for artist in artists.iter().filter(|artist| !artist.flag("hidden")) {
            interp.check_interrupt()?;
            panel.marks.extend(view.marks(interp, artist)?);
        }
    }
    Ok(chart)
}

/// A panel with no marks yet.
fn panel(interp: &mut Interpreter, figure: &Fields, all: &[Fields], number: usize) -> Result<Panel> {
    let own = &all[number];
    let mut axis = |k: usize| {
        let (scale, look) = (limits::scale(interp, figure, own, k)?, own.part(["xlook", "ylook"][k])?);
        axis(&own.part(NAMES[k])?, &look, scale)
    };
    let axes = [axis(0)?, axis(1)?];
    let host = own.part("host").ok().and_then(|host| all[..number].iter().position(|other| other.is(&host)));
    Ok(Panel {
        cell: own.numbers("cell")?,
        host: host.unwrap_or(number),
        shape: shape(own, &axes).filter(|_| widened_axes(own, all).is_none()),
        axes,
        title: own.label("title")?,
        title_alignment: own.number("title_alignment").unwrap_or(0.5),
        has_frame: own.flag("frame"),
        marks: Vec::new(),
        legend: own.part("legend").ok().map(|legend| self::legend(&legend)).transpose()?,
    })
}

/// The height over the width of a frame that gives the axes their aspect.
fn shape(own: &Fields, [x, y]: &[Axis; 2]) -> Option<f64> {
    own.number("aspect").ok().map(|aspect| (aspect * y.scale.span() / x.scale.span()).abs())
}

/// Which axes may reach further, if the aspect is to be met that way. One that others share may not.
fn widened_axes(own: &Fields, all: &[Fields]) -> Option<[bool; 2]> {
    let sharers = |name: &str| all.iter().filter(|other| other.get(name).is(&own.get(name))).count();
    own.flag("fills").then(|| NAMES.map(|name| sharers(name) == 1))
}

/// Meets `axis("equal")` by widening one axis, so that the frame keeps its size.
fn widen_to_aspect(chart: &mut Chart, all: &[Fields]) {
    if !all.iter().any(|own| own.flag("fills")) {
        return;
    }
    let frames: Vec<Point> = chart.lay_out().frames.iter().map(|frame| frame.size()).collect();
    for ((panel, own), [width, height]) in chart.panels.iter_mut().zip(all).zip(frames) {
        let (Some(wanted), Some(may_widen)) = (shape(own, &panel.axes), widened_axes(own, all)) else { continue };
        let (k, growth) =
            if wanted > height / width { (0, wanted * width / height) } else { (1, height / width / wanted) };
        if may_widen[k] {
            let scale = panel.axes[k].scale;
            panel.axes[k].scale =
                Scale::new(scale.value(0.5 - growth / 2.0), scale.value(0.5 + growth / 2.0), scale.is_log);
        }
        // New ticks may move the margins a little, and the aspect must hold all the same.
        panel.shape = shape(own, &panel.axes);
    }
}

/// `shared` holds what the axes that share this one have in common, and `look` the rest.
fn axis(shared: &Fields, look: &Fields, scale: Scale) -> Result<Axis> {
    let texts = shared.items("labels");
    let tick = |(k, value): (usize, &Value)| {
        let text = shared.has("labels").then(|| Text::parse(texts.get(k).and_then(Value::as_str).unwrap_or_default()));
        Ok((value.as_float().ok_or_else(|| malformed("tick"))?, text.transpose()?))
    };
    let ticks = shared.has("ticks").then(|| shared.items("ticks").iter().enumerate().map(tick).collect::<Result<_>>());
    let (grid, length) = (look.part("grid").ok(), look.number("length")?);
    Ok(Axis {
        scale,
        label: look.label("label")?,
        ticks: ticks.transpose()?,
        has_minor_grid: grid.as_ref().is_some_and(|grid| grid.flag("minor")),
        grid: grid.as_ref().and_then(Fields::stroke),
        look: Look {
            font: look.part("font")?.font(),
            rotation: look.number("rotation")?,
            stroke: look
                .colour("color")
                .zip(look.number("width").ok())
                .map(|(colour, width)| Stroke::solid(colour, width)),
            lengths: look.numbers::<2>("direction")?.map(|share| share * length),
            has_ticks: look.flags("ticks"),
            has_texts: look.flags("texts"),
            label_side: look.flag("far").into(),
            takes_offset: look.flag("offset"),
            powers: look.numbers("powers").ok(),
        },
    })
}

fn colour_bar(interp: &mut Interpreter, bar: &Fields, all: &[Fields], panels: &[Panel]) -> Result<ColourBar> {
    let (artist, look) = (bar.part("artist")?, bar.part("look")?);
    let host = |own: &Fields| all.iter().position(|other| other.is(own)).map(|number| panels[number].host);
    let mut hosts: Vec<usize> = bar.parts("axes")?.iter().filter_map(host).collect();
    hosts.sort_unstable();
    hosts.dedup();
    let (colours, axis) = if artist.text("kind") == "contours" {
        level_bar(contours::levels(interp, &artist)?, artist.flag("filled"), |scale| axis(bar, &look, scale))?
    } else {
        let map = Map::named(&artist.text("cmap"))?;
        let colours = (0..SHADES).map(|shade| map.at(shade as f64 / SHADES as f64).faded(artist.opacity())).collect();
        (colours, axis(bar, &look, limits::colour_scale(interp, &artist)?)?)
    };
    Ok(ColourBar { panels: hosts, colours, axis, along: bar.flag("upright").into(), length: bar.number("shrink")? })
}

/// The bar of some contours, on which the levels stand evenly whatever their values.
fn level_bar(
    levels: contours::Levels,
    is_filled: bool,
    axis: impl FnOnce(Scale) -> Result<Axis>,
) -> Result<(Vec<Colour>, Axis)> {
    const MOST_TICKS: usize = 10;
    /// Of the shades between two lines.
    const SPACING: usize = 16;
    let contours::Levels { values, mut colours } = levels;
    let steps = values.len().saturating_sub(1) as f64;
    let ends = if is_filled {
        let has_more = [colours.first(), colours.last()].map(|end| end.is_some_and(|end| *end != Colour::CLEAR));
        colours = colours[usize::from(!has_more[0])..colours.len() - usize::from(!has_more[1])].to_vec();
        [-f64::from(has_more[0]), steps + f64::from(has_more[1])]
    } else {
        let around =
            |colour| (0..SPACING).map(move |k| if k.abs_diff(SPACING / 2) <= 1 { colour } else { Colour::CLEAR });
        colours = colours.into_iter().flat_map(around).collect();
        [-0.5, steps + 0.5]
    };
    let mut axis = axis(Scale::new(ends[0], ends[1], false))?;
    let usual =
        || values.iter().step_by(values.len().div_ceil(MOST_TICKS).max(1)).map(|&level| (level, None)).collect();
    let place = |(value, text): (f64, Option<Text>)| {
        let above = values.partition_point(|&level| level < value);
        let gap = above.checked_sub(1).map_or(0.0, |below| values.get(above).map_or(0.0, |high| high - values[below]));
        let short = values.get(above)? - value;
        let place = above as f64 - if short == 0.0 { 0.0 } else { short / gap };
        Some((place, text.or_else(|| Some(Text::literal(&super::ticks::shortest(value, 12))))))
    };
    axis.ticks = Some(axis.ticks.take().unwrap_or_else(usual).into_iter().filter_map(place).collect());
    Ok((colours, axis))
}

fn legend(legend: &Fields) -> Result<Legend> {
    let entry = |item: Fields| -> Result<Entry> {
        let (artist, text) = (item.part("artist")?, Text::parse(&item.text("text"))?);
        let first = artist.colours("fills").first().map(|fill| fill.faded(artist.opacity()));
        if artist.text("kind") != "line" {
            return Ok(Entry { text, patch: first, ..Entry::default() });
        }
        let (diameter, edge) = (artist.number("markersize").unwrap_or(6.0).clamp(3.0, 12.0), artist.colour("edge"));
        let dot = Dot { at: [0.0; 2], diameter, fill: first.unwrap_or(Colour([128, 128, 128, 255])), edge };
        let marker = Marker::named(&artist.text("marker")).map(|marker| (marker, dot));
        let error_bar = artist.parts("parts")?.first().and_then(Fields::stroke);
        Ok(Entry { text, line: artist.stroke(), marker, patch: None, error_bar })
    };
    Ok(Legend {
        title: Text::parse(&legend.text("title"))?,
        font: legend.part("font")?.font(),
        place: legend.numbers("place").ok(),
        has_frame: legend.flag("frame"),
        entries: legend.parts("entries")?.into_iter().map(entry).collect::<Result<_>>()?,
    })
}
