//! What to write instead of a name, a module or an attribute that is not there. `syntax` has its own advice.
//! Invariant: these cover habits from elsewhere; a slip of the keyboard is left to `Error::suggesting`.

use crate::{Registry, Value};

pub(crate) const FOR_PYTHON: &str = "for Python's packages, install frit with pip: run 'pip install .' in its source";

/// Advice that holds whatever the program's own names are.
pub(crate) fn for_name(registry: &Registry, name: &str) -> Option<String> {
    let advice = match name {
        "end" => "the last item is x[-1], and a block ends where its indentation does",
        "true" | "false" => "write True or False",
        "null" | "nil" | "nothing" | "none" => "write None",
        "jit" | "njit" => "first write 'from numba import jit, njit'",
        "cuda" => "first write 'from numba import cuda'",
        "memoryview" => "np.frombuffer gives an array of some bytes",
        "length" | "numel" => "write len(x), or x.size",
        "disp" | "println" | "printf" | "fprintf" => "write print",
        "cp" | "jnp" => "write np, whose arrays are on the GPU already",
        _ => return registry.module(name).map(|_| format!("first write 'import {name}'")),
    };
    Some(advice.to_owned())
}

/// How to reach a name that some built-in module has.
pub(crate) fn home_of(registry: &Registry, name: &str) -> Option<String> {
    let homes = registry.modules().into_iter().filter(|module| registry.help(module, name).is_some());
    // Those that need no import come first.
    let home = homes.min_by_key(|module| (!module.starts_with("numpy"), module.len()))?;
    Some(match (home, home.strip_prefix("numpy")) {
        (_, Some(within)) => format!("write np{within}.{name}"),
        ("builtins", _) => format!("write {name}, on its own"),
        ("matplotlib.pyplot", _) => format!("write plt.{name}"),
        _ => format!("first write 'from {home} import {name}'"),
    })
}

/// What takes the place of a module that programs often import.
pub(crate) fn for_module(name: &str) -> Option<&'static str> {
    Some(match name.split('.').next().unwrap_or_default() {
        "numpy" => return for_numpy(name.split('.').nth(1)?),
        "random" => "use np.random, or the bare rand and randn",
        "pandas" | "csv" => "read_csv(path) gives a dict from column name to array",
        "jax" | "torch" => "frit's arrays are on the GPU already, and grad(f) gives derivatives",
        "cupyx" => "import from scipy, which works on the GPU here",
        "cmath" | "statistics" => "NumPy has these functions, for numbers and lists too",
        _ => return None,
    })
}

/// The modules that there are beside one that is missing.
pub(crate) fn modules_beside(registry: &Registry, name: &str) -> String {
    let within = |prefix: &str| {
        let modules = registry.modules().into_iter().filter(|&module| module != "builtins");
        let inner = modules.filter_map(|module| module.strip_prefix(prefix)).filter(|rest| !rest.contains('.'));
        inner.collect::<Vec<_>>().join(", ")
    };
    let root = name.split('.').next().unwrap_or_default();
    match within(&format!("{root}.")) {
        parts if parts.is_empty() => {
            format!("frit has {}, and imports NAME.gpu and NAME.py from beside the script", within(""))
        }
        parts => format!("frit's {root} has {parts}"),
    }
}

pub(crate) fn for_attribute(registry: &Registry, object: &Value, name: &str) -> Option<String> {
    let has = |owner| registry.help(owner, name).is_some();
    let advice = match (object, name) {
        (Value::Module(module), _) if module.is_builtin && &*module.name == "numpy" => {
            return for_numpy(name).map(str::to_owned).or_else(|| home_of(registry, name));
        }
        (Value::Module(module), _) if module.is_builtin && module.name.starts_with("scipy") => match name {
            "spsolve" | "splu" | "factorized" | "gmres" => "use cg or bicgstab, or np.linalg.solve on A.toarray()",
            "solve_ivp" | "odeint" => "write the steps as a loop over arrays, or in prange for many systems at once",
            "eigs" | "eigsh" | "svds" => "use the functions of np.linalg on A.toarray()",
            "lil_matrix" | "lil_array" | "dok_matrix" | "dok_array" => {
                "collect the entries in lists, and write coo_array((data, (row, col)))"
            }
            _ => return (&*module.name == "scipy").then(|| modules_beside(registry, "scipy")),
        },
        (_, "pcolor" | "matshow") => "frit draws a grid of values with imshow or pcolormesh",
        (Value::List(_), _) if has("ndarray") => "arrays have it: make the list one with array(items)",
        (Value::Object(_), _) if object.type_name() == "numpy.ndarray" && (has("list") || has("str")) => {
            "a.tolist() gives the strings as a list"
        }
        _ if !object.is_numpy() => return None,
        (_, "A" | "A1") => "this is an array already, and no np.matrix; ravel() flattens it",
        (_, "at") => "arrays can be written to: x[i] = v, or np.add.at(x, i, v)",
        (_, "append") => "an array cannot grow: append to a list, and make an array of that at the end",
        (_, "cpu" | "cuda" | "numpy" | "to") => "arrays go where they are needed; astype changes the dtype",
        (_, "block_until_ready") => "write sync(x)",
        (_, "to_host") => "Numba dropped it too: write x.copy_to_host(host_array)",
        (_, "len" | "length" | "numel") => "write len(x), or x.size",
        _ => return has("numpy").then(|| format!("it is a function: write np.{name}(x)")),
    };
    Some(advice.to_owned())
}

/// Names that NumPy 2 dropped, and parts of it that frit leaves out.
fn for_numpy(name: &str) -> Option<&'static str> {
    Some(match name {
        "float_" => "write np.float64",
        "complex_" => "write np.complex128",
        "Infinity" | "infty" => "write np.inf",
        "product" => "write np.prod",
        "trapz" => "write np.trapezoid",
        "in1d" => "write np.isin",
        "mat" => "write np.asmatrix",
        "ma" => "use where=, or nansum, nanmean and their kin",
        "polynomial" => "use polyfit, polyval and poly1d",
        "nditer" => "loop over x.flat, or over np.ndenumerate(x)",
        "longdouble" | "float128" => "the widest float is float64",
        _ => return None,
    })
}
