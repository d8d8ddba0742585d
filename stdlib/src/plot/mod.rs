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
mod layout;
mod legend;
mod limits;
mod marks;
mod picture;
mod prepare;
mod ruler;
mod scale;
mod screen;
mod showing;
mod terminal;
mod text;
mod ticks;

use frit_interp::{Args, Builtin, Doc, Interpreter, Registry, Result, Value, bail};
pub use showing::{Ending, catch_up, conclude_figures, figure_display, forget_places};

use crate::files;
use crate::tables::{borrowed, library};
use fields::Fields;

const MODULE: &str = "matplotlib.pyplot";

const LIBRARY: &[(&str, &str, &str)] = library! {
    in "plot/";
    "matplotlib.pyplot": "pyplot.gpu",
    "matplotlib.pyplot": "showing.gpu",
    "matplotlib.pyplot": "settings.gpu",
    "matplotlib.pyplot": "colours.gpu",
    "matplotlib.pyplot": "words.gpu",
    "matplotlib.pyplot": "ticks.gpu",
    "matplotlib.pyplot": "legends.gpu",
    "matplotlib.pyplot": "fields.gpu",
    "matplotlib.pyplot": "levels.gpu",
    "matplotlib.pyplot": "figures.gpu",
    "matplotlib.pyplot": "axes.gpu",
    "matplotlib.pyplot": "artists.gpu",
    "matplotlib.pyplot": "styles.gpu",
    "matplotlib.pyplot": "decorations.gpu",
    "matplotlib.pyplot": "lines.gpu",
    "matplotlib.pyplot": "areas.gpu",
    "matplotlib.pyplot": "reduce.gpu",
};

const BORROWED: &[(&str, &str)] = borrowed! {
    "matplotlib" from "matplotlib.pyplot": rcParams rc rcdefaults style colormaps;
    "matplotlib.cm" from "matplotlib.pyplot": get_cmap;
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
                axhspan axvspan imshow legend grid axis cla hlines vlines annotate contour contourf clabel pcolormesh
                quiver hist2d twinx twiny tick_params ticklabel_format minorticks_on margins autoscale;
            title = set_title xlabel = set_xlabel ylabel = set_ylabel xlim = set_xlim ylim = set_ylim
            xscale = set_xscale yscale = set_yscale xticks = set_xticks yticks = set_yticks
        },
        "matplotlib.pyplot.gca",
    ),
    (
        methods! { "Figure": gca clf colorbar suptitle tight_layout subplots_adjust; subplot = add_subplot },
        "matplotlib.pyplot.gcf",
    ),
    (methods! { "Figure": savefig; }, "matplotlib.pyplot._figure_to_save"),
];

pub(crate) fn register(registry: &mut Registry) {
    registry.functions(MODULE, PRIMITIVES);
    registry.functions(MODULE, showing::PRIMITIVES);
    for name in colour::map_names() {
        let doc = Doc::new(name, "A colour map.", ("plt.cm.gray(1.0)", "(1.0, 1.0, 1.0, 1.0)"));
        registry.value("matplotlib.cm", doc, move |interp| {
            let class = interp.builtin("matplotlib.pyplot.Colormap")?;
            interp.call(&class, [name.into()])
        });
    }
    for (owner, file, text) in LIBRARY {
        registry.library(owner, file, text);
    }
    for &(functions, receiver) in FORWARDED {
        for (signature, method) in functions {
            registry.forwarded_method(MODULE, signature, method, receiver);
        }
    }
    BORROWED.iter().for_each(|(path, target)| registry.alias(path, target));
    registry.alias("matplotlib.use", "matplotlib.pyplot.switch_backend");
    registry.alias("matplotlib.pyplot.cm", "matplotlib.cm");
    registry.alias("builtins.plt", MODULE);
}

const PRIMITIVES: &[Builtin] = &[
    Builtin::private("_write(figure, path, format, dpi, transparent)", write),
    Builtin::private("_limits(figure, axes, which)", |interp, args| {
        let (figure, axes) = (Fields::of(&args[0])?, Fields::of(&args[1])?);
        let scale = limits::scale(interp, &figure, &axes, usize::from(args.str(2)? == "y"))?;
        Ok(Value::tuple([scale.start.into(), scale.end.into()]))
    }),
    Builtin::private("_colour_limits(artist)", |interp, args| {
        let scale = limits::colour_scale(interp, &Fields::of(&args[0])?)?;
        Ok(Value::tuple([scale.start.into(), scale.end.into()]))
    }),
    Builtin::private("_named_colour(name)", |_, args| Ok(colour::named(args.str(0)?).map(fractions).into())),
    Builtin::private("_colour_map(name)", |_, args| {
        match colour::map_names().any(|name| args[0].as_str() == Some(name)) {
            true => Ok(args[0].clone()),
            false => colour::Map::named(args.str(0)?).map(|_| args[0].clone()),
        }
    }),
    Builtin::private("_listed_colours(name)", |_, args| {
        Ok(Value::list(colour::Map::listed(args.str(0)?)?.into_iter().map(fractions)))
    }),
    Builtin::private("_checked_text(text)", |_, args| text::Text::parse(args.str(0)?).map(|_| args[0].clone())),
    Builtin::private("_notice(text)", |interp, args| {
        interp.notice(args.str(0)?);
        Ok(Value::None)
    }),
    Builtin::private("_marker(name)", |_, args| Ok(args[0].as_str().and_then(chart::Marker::named).is_some().into())),
];

fn fractions(colour: colour::Colour) -> Value {
    Value::tuple(colour.0.map(|part| (f64::from(part) / 255.0).into()))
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
        _ => canvas.to_svg()?.into_bytes(),
    };
    files::replace(interp, args.str(1)?, |_, file| Ok(file.write_all(&bytes)?)).map(Value::from)
}
