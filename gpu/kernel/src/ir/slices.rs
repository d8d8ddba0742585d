//! Lets a grid be launched a slice of its blocks at a time.

use super::{Binary, Expr, Kernel, Special, Stmt, Ty, Type, Value};

impl Kernel {
    /// The same kernel with two more parameters: the number of a launch's first block within the whole grid, and that
    /// grid's size. Its blocks see only the whole grid. `None` if there is no room for them, or its blocks must all run
    /// at once.
    pub fn in_slices(&self) -> Option<Kernel> {
        let mut kernel = Kernel { params: self.params + 2, ..self.clone() };
        let (first_param, values) = (self.params, &mut kernel.body.values);
        let mut new_value = || {
            values.push(Type { ty: Ty::U32, lanes: 1 });
            Value(values.len() as u32 - 1)
        };
        // The builder reads each special once, in the outermost list.
        let rewrite = |stmt| match stmt {
            Stmt::Let(block, Expr::Special(Special::Block)) => {
                let (first, within) = (new_value(), new_value());
                vec![
                    Stmt::Let(first, Expr::Param(first_param)),
                    Stmt::Let(within, Expr::Special(Special::Block)),
                    Stmt::Let(block, Expr::Binary(Binary::Add, first, within)),
                ]
            }
            Stmt::Let(count, Expr::Special(Special::BlockCount)) => {
                vec![Stmt::Let(count, Expr::Param(first_param + 1))]
            }
            other => vec![other],
        };
        kernel.body.stmts = std::mem::take(&mut kernel.body.stmts).into_iter().flat_map(rewrite).collect();
        (kernel.params <= Kernel::MAX_PARAMS && !kernel.is_resident).then_some(kernel)
    }
}
