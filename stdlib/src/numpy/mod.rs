//! NumPy's names.
//! Invariant: Rust holds the primitives and what tight loops call; the rest is in `library/`, where it fuses.

mod args;
mod attributes;
mod creation;
mod dtypes;
mod printing;
mod private;
mod random;
mod reductions;
mod routines;
mod shapes;
mod text;
mod ufunc_table;
mod ufuncs;

use frit_interp::Registry;

use crate::tables::{borrowed, library};

const LIBRARY: &[(&str, &str, &str)] = library! {
    in "";
    "numpy": "numpy/creation.gpu",
    "numpy": "numpy/elementwise.gpu",
    "numpy": "numpy/moments.gpu",
    "numpy": "numpy/shapes.gpu",
    "numpy": "numpy/types.gpu",
    "numpy": "numpy/applying.gpu",
    "numpy": "numpy/calculus.gpu",
    "numpy": "numpy/comparisons.gpu",
    "numpy": "numpy/diagonals.gpu",
    "numpy": "numpy/editing.gpu",
    "numpy": "numpy/grids.gpu",
    "numpy": "numpy/histograms.gpu",
    "numpy": "numpy/indexing.gpu",
    "numpy": "numpy/joining.gpu",
    "numpy": "numpy/matrix.gpu",
    "numpy": "numpy/matrix_calls.gpu",
    "numpy": "numpy/missing.gpu",
    "numpy": "numpy/padding.gpu",
    "numpy": "numpy/poly1d.gpu",
    "numpy": "numpy/products.gpu",
    "numpy": "numpy/quantiles.gpu",
    "numpy": "numpy/representation.gpu",
    "numpy": "numpy/sets.gpu",
    "numpy": "numpy/settings.gpu",
    "numpy": "numpy/sorting.gpu",
    "numpy": "numpy/statistics.gpu",
    "numpy.emath": "numpy/emath.gpu",
    "numpy.lib.stride_tricks": "numpy/stride_tricks.gpu",
    "numpy.linalg": "numpy/norms.gpu",
    "numpy.random": "numpy/random/seeding.gpu",
    "numpy.random": "numpy/random/generators.gpu",
    "numpy.random": "numpy/random/continuous.gpu",
    "numpy.random": "numpy/random/discrete.gpu",
    "numpy.random": "numpy/random/sampling.gpu",
    "numpy.testing": "numpy/testing.gpu",
    "ndarray": "numpy/methods.gpu",
};

/// The functions that are also methods of an array.
const METHODS: &[(&str, &str)] = borrowed! {
    "ndarray" from "numpy":
    all any argmax argmin argpartition argsort choose cumprod cumsum diagonal dot max mean min nonzero prod put
    ravel repeat round searchsorted squeeze std sum swapaxes take trace var;
};

const ALIASES: &[(&str, &str)] = &[
    ("builtins.np", "numpy"),
    ("cupy", "numpy"),
    ("numpy.around", "numpy.round"),
    ("numpy.degrees", "numpy.rad2deg"),
    ("numpy.radians", "numpy.deg2rad"),
    ("numpy.row_stack", "numpy.vstack"),
    ("numpy.linalg.matmul", "numpy.matmul"),
    ("numpy.linalg.matrix_transpose", "numpy.matrix_transpose"),
    ("numpy.linalg.vecdot", "numpy.vecdot"),
    ("ndarray.conj", "ndarray.conjugate"),
];

pub(crate) fn register(registry: &mut Registry) {
    registry.pure(|registry| {
        attributes::register(registry);
        creation::register(registry);
        dtypes::register(registry);
        private::register(registry);
        reductions::register(registry);
        routines::register(registry);
        shapes::register(registry);
        ufuncs::register(registry);
    });
    printing::register(registry);
    random::register(registry);
    text::register(registry);
    for (owner, file, text) in LIBRARY {
        registry.library(owner, file, text);
    }
    for (method, function) in METHODS {
        registry.alias(method, function);
    }
    for (path, target) in ALIASES {
        registry.alias(path, target);
    }
    registry.property_alias("ndarray.mT", "numpy.matrix_transpose");
}
