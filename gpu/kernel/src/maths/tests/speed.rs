//! What keeps the functions quick, checked without a clock: the shape of their hot paths, and fast maths.

use super::{FLOATS, Instance, SUBJECTS};
use crate::ir::{Builder, Expr, Format, Sharing, Stmt, Ty, Unary};

/// The instructions outside cold calls. Constants, bit casts and changes of sign cost a GPU nothing.
fn hot_length(instance: &Instance) -> usize {
    let is_free = |stmt: &&Stmt| {
        matches!(
            stmt,
            Stmt::Let(_, Expr::Const(_) | Expr::Param(_) | Expr::Bitcast(_) | Expr::Unary(Unary::Neg | Unary::Abs, _))
        )
    };
    instance.function.body.stmts.iter().filter(|stmt| !is_free(stmt)).count()
}

#[test]
fn the_commonest_functions_stay_short() {
    for (name, limits) in [("exp", [18, 23]), ("log", [24, 36]), ("sin", [22, 37]), ("asin", [18, 26])] {
        for (ty, limit) in FLOATS.into_iter().zip(limits) {
            let length = hot_length(&Instance::new(name, ty));
            assert!(length <= limit, "{name} in {ty:?} takes {length} instructions");
        }
    }
}

#[test]
fn single_precision_hot_paths_are_straight_and_have_no_wide_types_or_tables() {
    for subject in SUBJECTS {
        let body = &subject.function(Ty::F32).body;
        for stmt in &body.stmts {
            let allowed = match stmt {
                Stmt::Let(value, expr) => {
                    body.values[value.0 as usize].ty.bits() < 64 && !matches!(expr, Expr::Lookup(..))
                }
                Stmt::Call(call) => call.guard.is_some(),
                _ => false,
            };
            assert!(allowed, "{} has {stmt:?}", subject.name);
        }
    }
}

#[test]
fn fast_maths_is_shorter_and_close() {
    for name in ["exp", "exp2", "log", "log2", "log10", "sin", "cos", "tanh", "pow"] {
        let careful = Instance::new(name, Ty::F32);
        let builder = Builder::new(true);
        let array = builder.pointer_param(Format::Full(Ty::F32), Sharing::Plain);
        let results = builder.call("fast", &[array.load(0), array.load(1)], |_, args| (careful.subject.define)(args));
        array.store(0, results[0]);
        let kernel = builder.finish("fast", 1);
        let function = kernel.body.functions().into_iter().find(|function| function.name.starts_with("fast")).unwrap();
        let fast = Instance { function: function.clone(), ..careful };

        assert!(hot_length(&fast) < hot_length(&careful), "{name}");
        for args in [[0.0, 0.0], [1e-3, 2.5], [0.07, -1.0], [1.0, 7.0], [-3.0, 3.0], [20.0, 0.5]] {
            let (got, wanted) = (fast.eval(&args)[0], careful.eval(&args)[0]);
            assert!(super::same(got, wanted) || (got / wanted - 1.0).abs() < 1e-5, "{name}{args:?} is {got}");
        }
    }
}
