//! Linear algebra, Fourier transforms, sparse matrices, contractions, convolution, and the rest of SciPy.
//! Invariant: Rust holds a few primitives; every public name is in `library/numerics/`.

use frit_gpu::{Array, Func, Operation, Transform};
use frit_interp::arrays::to_array;
use frit_interp::{Args, Builtin, Interpreter, Registry, Result, Value};

use crate::tables::{borrowed, library};

const LIBRARY: &[(&str, &str, &str)] = library! {
    in "numerics/";
    "builtins": "networks.gpu",
    "numpy": "contractions.gpu",
    "numpy": "convolution.gpu",
    "numpy": "derivatives.gpu",
    "numpy": "polynomials.gpu",
    "numpy": "tapers.gpu",
    "numpy.fft": "fft.gpu",
    "numpy.linalg": "solve.gpu",
    "numpy.linalg": "spectra.gpu",
    "scipy.integrate": "integrate.gpu",
    "scipy.linalg": "exponential.gpu",
    "scipy.linalg": "scipy_linalg.gpu",
    "scipy.ndimage": "ndimage.gpu",
    "scipy.ndimage": "splines.gpu",
    "scipy.signal": "signal.gpu",
    "scipy.sparse": "sparse_base.gpu",
    "scipy.sparse": "sparse_build.gpu",
    "scipy.sparse": "sparse_classes.gpu",
    "scipy.sparse": "sparse_formats.gpu",
    "scipy.sparse": "sparse_methods.gpu",
    "scipy.sparse": "sparse_operators.gpu",
    "scipy.sparse.linalg": "iterative.gpu",
    "scipy.sparse.linalg": "sparse_linalg.gpu",
    "scipy.spatial.distance": "distances.gpu",
    "scipy.special": "beta.gpu",
    "scipy.special": "special.gpu",
    "scipy.stats": "stats.gpu",
};

const ALIASES: &[(&str, &str)] = borrowed! {
    "numpy.linalg" from "numpy": tensordot;
    "scipy.fft" from "numpy.fft": fft ifft rfft irfft hfft ihfft fft2 ifft2 rfft2 irfft2 fftn ifftn rfftn irfftn
        fftfreq rfftfreq fftshift ifftshift;
    "scipy.integrate" from "numpy": trapezoid;
    "scipy.linalg" from "numpy.linalg": LinAlgError;
};

pub(crate) fn register(registry: &mut Registry) {
    registry.functions("numpy", FUNCTIONS);
    for (owner, file, text) in LIBRARY {
        registry.library(owner, file, text);
    }
    for (path, target) in ALIASES {
        registry.alias(path, target);
    }
}

const FUNCTIONS: &[Builtin] = &[
    Builtin::private("_factor(operation, a, sides=None, k=0)", factor),
    Builtin::private("_tiny_least_squares(a, b, tolerance)", |interp, args| {
        let [Value::Array(a), Value::Array(b), Value::Float(_) | Value::Scalar(_)] = &args[..] else {
            return Ok(Value::None);
        };
        let tolerance = args.float(interp, 2)?;
        let solved = interp.runtime().tiny_least_squares(a, b, tolerance)?;
        Ok(solved.map(|(x, singular, rank)| Value::tuple([x.into(), singular.into(), rank.into()])).into())
    }),
    Builtin::private("_fourier(a, is_inverse, is_real, *lengths)", |interp, args| {
        let transform = match (args.bool(interp, 1)?, args.bool(interp, 2)?) {
            (false, false) => Transform::Forward,
            (true, false) => Transform::Inverse,
            (false, true) => Transform::FromReal,
            (true, true) => Transform::ToReal,
        };
        let lengths = args.rest(3).iter().map(|length| Ok(interp.to_index(length)?.max(0) as usize));
        let (lengths, array) = (lengths.collect::<Result<Vec<_>>>()?, to_array(interp, &args[0])?);
        Ok(interp.runtime().fourier(&array, transform, &lengths)?.into())
    }),
    // These two give None if a reduction is the better way.
    Builtin::private("_correlate(x, weights, skips_zeros)", |interp, args| {
        let (array, weights, skips_zeros) =
            (to_array(interp, &args[0])?, to_array(interp, &args[1])?, args.bool(interp, 2)?);
        Ok(interp.runtime().correlate(&array, &weights, skips_zeros)?.map(Value::from).into())
    }),
    Builtin::private("_window_extremes(x, axis, extent, is_greatest)", |interp, args| {
        let (array, axis, extent) = (to_array(interp, &args[0])?, args.int(interp, 1)?, args.int(interp, 2)?);
        let func = if args.bool(interp, 3)? { Func::Maximum } else { Func::Minimum };
        Ok(interp.runtime().fold_windows(func, &array, axis as usize, extent as usize)?.map(Value::from).into())
    }),
    Builtin::private("_sparse_product(indptr, indices, data, dense, longest)", |interp, args| {
        let arrays = (0..4).map(|at| to_array(interp, &args[at])).collect::<Result<Vec<Array>>>()?;
        let longest = args.int(interp, 4)?.max(0) as usize;
        Ok(interp.runtime().sparse_product(std::array::from_fn(|at| &arrays[at]), longest)?.into())
    }),
];

/// Views of two matrices, a vector and a failure flag for each matrix, as [`Operation`] lists them.
fn factor(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let operation = match args.str(0)? {
        "lu" => Operation::Lu,
        "permutation" => Operation::Permutation,
        "solve" => Operation::Solve,
        "lower" => Operation::Triangular { lower: true, unit: false },
        "upper" => Operation::Triangular { lower: false, unit: false },
        "unit lower" => Operation::Triangular { lower: true, unit: true },
        "unit upper" => Operation::Triangular { lower: false, unit: true },
        "cholesky" => Operation::Cholesky,
        "qr" => Operation::Qr,
        "svd" => Operation::Svd,
        "eigh" => Operation::Eigh,
        "eig" => Operation::Eig,
        _ => return Err(args.wrong_type(0, "the name of a factorisation")),
    };
    let (a, k) = (to_array(interp, &args[1])?, args.int(interp, 3)?.max(0) as usize);
    let sides = args.optional(2).map(|sides| to_array(interp, sides)).transpose()?;
    Ok(Value::tuple(interp.runtime().factor(operation, &a, sides.as_ref(), k)?.map(Value::from)))
}
