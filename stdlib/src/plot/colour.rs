//! Colours by matplotlib's names for them, and colour maps.

use frit_interp::{Result, error};

/// Red, green, blue and opacity.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Colour(pub [u8; 4]);

impl Colour {
    pub const BLACK: Colour = Colour([0, 0, 0, 255]);
    pub const WHITE: Colour = Colour([255; 4]);
    pub const CLEAR: Colour = Colour([0; 4]);

    pub fn from_fractions(parts: [f64; 4]) -> Colour {
        Colour(parts.map(|part| (part * 255.0).round() as u8))
    }

    pub fn faded(mut self, opacity: f64) -> Colour {
        self.0[3] = (f64::from(self.0[3]) * opacity).round() as u8;
        self
    }

    pub fn opacity(self) -> f64 {
        f64::from(self.0[3]) / 255.0
    }

    /// How light it looks, from 0 to 1.
    pub fn brightness(self) -> f64 {
        let [red, green, blue, _] = self.0.map(f64::from);
        (0.299 * red + 0.587 * green + 0.114 * blue) / 255.0
    }
}

impl From<colorous::Color> for Colour {
    fn from(colour: colorous::Color) -> Colour {
        Colour([colour.r, colour.g, colour.b, 255])
    }
}

/// The names of `colorous::CATEGORY10`, after `tab:`.
const CYCLE: [&str; 10] = ["blue", "orange", "green", "red", "purple", "brown", "pink", "gray", "olive", "cyan"];

/// `"r"`, `"C3"`, `"tab:red"`, a grey such as `"0.5"`, `"#f80"`, or a name from CSS.
pub fn named(name: &str) -> Option<Colour> {
    let solid = |red, green, blue| Some(Colour::from_fractions([red, green, blue, 1.0]));
    if let Some(number) = name.strip_prefix('C').and_then(|digits| digits.parse::<usize>().ok()) {
        return Some(colorous::CATEGORY10[number % CYCLE.len()].into());
    }
    if let Some(name) = name.strip_prefix("tab:") {
        let position = CYCLE.iter().position(|known| *known == name.replace("grey", "gray"))?;
        return Some(colorous::CATEGORY10[position].into());
    }
    if let Ok(grey) = name.parse::<f64>() {
        return solid(grey, grey, grey).filter(|_| (0.0..=1.0).contains(&grey));
    }
    match name {
        "b" => solid(0.0, 0.0, 1.0),
        "g" => solid(0.0, 0.5, 0.0),
        "r" => solid(1.0, 0.0, 0.0),
        "c" => solid(0.0, 0.75, 0.75),
        "m" => solid(0.75, 0.0, 0.75),
        "y" => solid(0.75, 0.75, 0.0),
        "k" => Some(Colour::BLACK),
        "w" => Some(Colour::WHITE),
        "none" | "None" => Some(Colour::CLEAR),
        _ if name.is_ascii() => {
            let parsed = color::parse_color(name).ok()?;
            Some(Colour(parsed.to_alpha_color::<color::Srgb>().to_rgba8().to_u8_array()))
        }
        _ => None,
    }
}

enum Ramp {
    Published(colorous::Gradient),
    /// Red, green and blue as functions of the position.
    Formula(fn(f64) -> [f64; 3]),
    /// The ten colours that lines take in turn.
    Cycle,
}

/// Each map with its name, and that of its reverse.
macro_rules! ramps {
    ($($name:literal: $ramp:expr,)*) => {
        &[$(([$name, concat!($name, "_r")], $ramp),)*]
    };
}

const RAMPS: &[([&str; 2], Ramp)] = ramps! {
    "viridis": Ramp::Published(colorous::VIRIDIS),
    "plasma": Ramp::Published(colorous::PLASMA),
    "inferno": Ramp::Published(colorous::INFERNO),
    "magma": Ramp::Published(colorous::MAGMA),
    "cividis": Ramp::Published(colorous::CIVIDIS),
    "turbo": Ramp::Published(colorous::TURBO),
    "cubehelix": Ramp::Published(colorous::CUBEHELIX),
    "Blues": Ramp::Published(colorous::BLUES),
    "Greens": Ramp::Published(colorous::GREENS),
    "Greys": Ramp::Published(colorous::GREYS),
    "Oranges": Ramp::Published(colorous::ORANGES),
    "Purples": Ramp::Published(colorous::PURPLES),
    "Reds": Ramp::Published(colorous::REDS),
    "YlGnBu": Ramp::Published(colorous::YELLOW_GREEN_BLUE),
    "YlOrRd": Ramp::Published(colorous::YELLOW_ORANGE_RED),
    "BrBG": Ramp::Published(colorous::BROWN_GREEN),
    "PiYG": Ramp::Published(colorous::PINK_GREEN),
    "RdBu": Ramp::Published(colorous::RED_BLUE),
    "RdYlBu": Ramp::Published(colorous::RED_YELLOW_BLUE),
    "RdYlGn": Ramp::Published(colorous::RED_YELLOW_GREEN),
    "Spectral": Ramp::Published(colorous::SPECTRAL),
    "gray": Ramp::Formula(|t| [t; 3]),
    "grey": Ramp::Formula(|t| [t; 3]),
    "binary": Ramp::Formula(|t| [1.0 - t; 3]),
    "hot": Ramp::Formula(|t| [0.04 + t * 2.63, (t - 0.365) * 2.625, (t - 0.746) * 3.94]),
    "jet": Ramp::Formula(|t| [3.0, 2.0, 1.0].map(|peak| 1.5 - (4.0 * t - peak).abs())),
    "hsv": Ramp::Formula(|t| [0.0, 4.0, 2.0].map(|shift| ((6.0 * t + shift) % 6.0 - 3.0).abs() - 1.0)),
    "bwr": Ramp::Formula(|t| [2.0 * t, 1.0 - (2.0 * t - 1.0).abs(), 2.0 - 2.0 * t]),
    "seismic": Ramp::Formula(|t| between(&[0x00004c, 0x0000ff, 0xffffff, 0xff0000, 0x800000], t)),
    "coolwarm": Ramp::Formula(|t| between(&[0x3b4cc0, 0x8db0fe, 0xdddddd, 0xf49a7b, 0xb40426], t)),
    "tab10": Ramp::Cycle,
};

pub fn map_names() -> impl Iterator<Item = &'static str> {
    RAMPS.iter().flat_map(|(names, _)| *names)
}

/// The blend of evenly spaced colours at `t`.
fn between(stops: &[u32], t: f64) -> [f64; 3] {
    let position = t * (stops.len() - 1) as f64;
    let below = (position as usize).min(stops.len() - 2);
    let part = |stop: usize, shift: u32| f64::from(stops[stop] >> shift & 255) / 255.0;
    [16, 8, 0]
        .map(|shift| part(below, shift) + (part(below + 1, shift) - part(below, shift)) * (position - below as f64))
}

/// A colour for each fraction from 0 to 1.
#[derive(Clone)]
pub struct Map(Vec<Colour>);

impl Map {
    const LEVELS: usize = 256;

    /// A name that ends in `_r` runs backwards.
    pub fn named(name: &str) -> Result<Map> {
        let base = name.strip_suffix("_r").unwrap_or(name);
        let Some((_, ramp)) = RAMPS.iter().find(|(known, _)| known[0] == base) else {
            let names: Vec<&str> = RAMPS.iter().map(|(names, _)| names[0]).collect();
            let error = error!(ValueError, "frit lacks the colour map '{name}'");
            return Err(error.with_help(format!("it has {}", names.join(", "))).suggesting(name, names));
        };
        let colour = |level: usize| {
            let t = level as f64 / (Map::LEVELS - 1) as f64;
            match (ramp, if base == name { t } else { 1.0 - t }) {
                (Ramp::Published(gradient), t) => gradient.eval_continuous(t).into(),
                (Ramp::Cycle, t) => colorous::CATEGORY10[((t * 10.0) as usize).min(9)].into(),
                (Ramp::Formula(formula), t) => {
                    let [red, green, blue] = formula(t);
                    Colour::from_fractions([red, green, blue, 1.0])
                }
            }
        };
        Ok(Map((0..Map::LEVELS).map(colour).collect()))
    }

    /// The colours that an integer picks among.
    pub fn listed(name: &str) -> Result<Vec<Colour>> {
        let (map, count) = (Map::named(name)?, if name.starts_with("tab10") { CYCLE.len() } else { Map::LEVELS });
        Ok((0..count).map(|k| map.at((k as f64 + 0.5) / count as f64)).collect())
    }

    /// NaN has no colour, and a fraction past an end has that end's.
    pub fn at(&self, fraction: f64) -> Colour {
        let level = ((fraction * Map::LEVELS as f64) as usize).min(Map::LEVELS - 1);
        if fraction.is_nan() { Colour::CLEAR } else { self.0[level] }
    }
}
