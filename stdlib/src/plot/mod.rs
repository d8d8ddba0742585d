//! The everyday part of `matplotlib.pyplot`.
//!
//! The library in `library/plot` records calls in dicts, with lazy copies of their arrays. When a figure is drawn,
//! `prepare` reduces it to a `Chart` that is no larger than its pixels need, which `picture` or `terminal` lays out.
//! Invariant: nothing is reduced before then, so limits and scales that are set later still see all of the data.

mod canvas;
mod chart;
mod colour;
mod data;
mod fields;
mod legend;
mod limits;
mod picture;
mod prepare;
mod scale;
mod screen;
mod terminal;
mod text;
mod ticks;

use frit_interp::{Args, Builtin, Display, Interpreter, Registry, Result, Value, bail};

use crate::files;
use crate::tables::library;
use fields::Fields;

const MODULE: &str = "matplotlib.pyplot";

/// The width of a plot in text that goes to no terminal.
const PLAIN_COLUMNS: usize = 80;

const LIBRARY: &[(&str, &str, &str)] = library! {
    in "plot/";
    "matplotlib.pyplot": "pyplot.gpu",
    "matplotlib.pyplot": "figures.gpu",
    "matplotlib.pyplot": "axes.gpu",
    "matplotlib.pyplot": "artists.gpu",
    "matplotlib.pyplot": "styles.gpu",
    "matplotlib.pyplot": "decorations.gpu",
    "matplotlib.pyplot": "lines.gpu",
    "matplotlib.pyplot": "areas.gpu",
    "matplotlib.pyplot": "reduce.gpu",
};

macro_rules! methods {
    ($class:literal: $($same:ident)*; $($function:ident = $method:ident)*) => {
        &[
            $((concat!(stringify!($same), "(*args, **keywords)"), concat!($class, ".", stringify!($same))),)*
            $((concat!(stringify!($function), "(*args, **keywords)"), concat!($class, ".", stringify!($method))),)*
        ]
    };
}

/// The functions of pyplot that are methods, and the function that gives the object for them.
const FORWARDED: &[(&[(&str, &str)], &str)] = &[
    (
        methods! {
            "Axes": plot semilogx semilogy loglog step errorbar scatter axhline axvline text bar barh hist fill_between
                axhspan axvspan imshow legend grid axis cla;
            title = set_title xlabel = set_xlabel ylabel = set_ylabel xlim = set_xlim ylim = set_ylim
            xscale = set_xscale yscale = set_yscale xticks = set_xticks yticks = set_yticks
        },
        "matplotlib.pyplot.gca",
    ),
    (methods! { "Figure": gca clf colorbar suptitle tight_layout; subplot = add_subplot }, "matplotlib.pyplot.gcf"),
    (methods! { "Figure": savefig; }, "matplotlib.pyplot._figure_to_save"),
];

pub(crate) fn register(registry: &mut Registry) {
    registry.functions(MODULE, PRIMITIVES);
    for (owner, file, text) in LIBRARY {
        registry.library(owner, file, text);
    }
    for &(functions, receiver) in FORWARDED {
        for (signature, method) in functions {
            registry.forwarded_method(MODULE, signature, method, receiver);
        }
    }
    registry.alias("builtins.plt", MODULE);
}

const PRIMITIVES: &[Builtin] = &[
    Builtin::private("_display(figure)", display),
    Builtin::private("_write(figure, path, format, dpi, transparent)", write),
    Builtin::private("_limits(figure, axes, which)", |interp, args| {
        let (figure, axes) = (Fields::of(&args[0])?, Fields::of(&args[1])?);
        let scale = limits::scale(interp, &figure, &axes, usize::from(args.str(2)? == "y"))?;
        Ok(Value::tuple([scale.start.into(), scale.end.into()]))
    }),
    Builtin::private("_named_colour(name)", |_, args| {
        let colour = colour::named(args.str(0)?);
        Ok(colour.map(|colour| Value::tuple(colour.0.map(|part| (f64::from(part) / 255.0).into()))).into())
    }),
    Builtin::private("_colour_map(name)", |_, args| colour::Map::named(args.str(0)?).map(|_| args[0].clone())),
    Builtin::private("_marker(name)", |_, args| Ok(args[0].as_str().and_then(chart::Marker::named).is_some().into())),
    Builtin::private("_is_terminal()", |interp, _| Ok(interp.output().columns().is_some().into())),
];

fn display(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let figure = Fields::of(&args[0])?;
    let chart = prepare::chart(interp, &figure, figure.number("dpi")?)?;
    let columns = interp.output().columns();
    let draw = |has_colour| terminal::draw(&chart, columns.unwrap_or(PLAIN_COLUMNS), has_colour);
    let mut display = Display::text(draw(false));
    match columns {
        Some(_) => display.ansi = Some(draw(true)),
        None => display.png = Some(picture::draw(&chart, false).to_png(interp.runtime().interrupt())?),
    }
    interp.display(&display).map(Value::from)
}

fn write(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let (format, dpi) = (args.str(2)?, args.float(interp, 3)?);
    if !matches!(format, "png" | "svg") {
        bail!(ValueError, "frit lacks the picture format '{format}': it writes png and svg");
    }
    let chart = prepare::chart(interp, &Fields::of(&args[0])?, dpi)?;
    let canvas = picture::draw(&chart, args.bool(interp, 4)?);
    let bytes = match format {
        "png" => canvas.to_png(interp.runtime().interrupt())?,
        _ => canvas.to_svg(dpi)?.into_bytes(),
    };
    files::replace(interp, args.str(1)?, |_, file| Ok(file.write_all(&bytes)?)).map(Value::from)
}
