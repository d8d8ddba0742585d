//! The rules for solves and factorisations. Each part of a result is a node of its own, with its own rule.
//!
//! Invariant: a rule that needs another part factors the matrices again, so that an outer tape sees where it came from.

use frit_dense::Operation;

use super::backward::Pullback;
use super::term::Term;
use super::{no_derivative, used};
use crate::array::Array;
use crate::element::Func::{self, Conjugate, Greater, GreaterEqual, Less, LessEqual};
use crate::error::Result;

/// The cotangent of the matrices, or of the right sides, from that of one of [the parts](frit_dense::Problem::parts).
pub fn pull(step: &Pullback<'_>, operation: Operation, k: usize, part: usize, which: usize) -> Result<Array> {
    let a = step.input(0);
    let (m, n, is_real) = (a.shape()[a.rank() - 2], a.shape()[a.rank() - 1], !a.dtype().is_complex());
    let indices = step.runtime.arange(n)?;
    let (row, column) = (step.term(&indices.insert_axis(1)?), step.term(&indices));
    let rules = Rules { step, a, g: step.term(&step.cotangent), result: step.term(&step.result()), row, column };
    let refuse = |what: &str| Err(no_derivative(what));
    match operation {
        Operation::Solve | Operation::Triangular { .. } => Ok(rules.solution(operation, which)),
        Operation::Lu if m == n => rules.lu(),
        Operation::Lu | Operation::Permutation => refuse("lu of a matrix that is not square"),
        Operation::Svd | Operation::Eigh if part == 2 => rules.values(operation, n),
        Operation::Eig => refuse("eig (eigh has a derivative)"),
        _ if !is_real => refuse("the factors that cholesky, qr, svd or eigh finds for a complex matrix"),
        Operation::Cholesky => Ok(rules.cholesky()),
        Operation::Qr if m >= n && k == n => rules.qr(n, part == 1),
        Operation::Qr => refuse("qr, except in the 'reduced' mode for a matrix with no more columns than rows"),
        Operation::Svd if k == n || part == 1 => rules.singular_vectors(k, n, part == 0),
        Operation::Svd => refuse("the extra singular vectors that svd gives unless full_matrices=False"),
        Operation::Eigh => rules.eigenvectors(n),
    }?
    .array()
}

struct Rules<'s, 'a> {
    step: &'s Pullback<'a>,
    a: Array,
    g: Term<'a>,
    result: Term<'a>,
    /// The indices of a square matrix with as many columns as `a`.
    row: Term<'a>,
    column: Term<'a>,
}

impl<'a> Rules<'_, 'a> {
    fn solution(&self, operation: Operation, which: usize) -> Term<'a> {
        let (transposed, read) = match operation {
            Operation::Triangular { lower, unit } => {
                let side = [[LessEqual, Less], [GreaterEqual, Greater]][usize::from(lower)][usize::from(unit)];
                (Operation::Triangular { lower: !lower, unit }, Some(side))
            }
            _ => (operation, None),
        };
        let for_sides = self.solve(transposed, self.step.term(&self.a).transposed(), self.g);
        if which == 1 {
            return for_sides;
        }
        let for_all = (-for_sides).times(self.result.transposed());
        read.map_or(for_all, |side| self.triangle(side, for_all))
    }

    /// For P A = L U, and F = inv(L) P dA inv(U): dL = L tril(F, -1) and dU = triu(F) U.
    fn lu(&self) -> Result<Term<'a>> {
        let (runtime, both) = (self.step.runtime, self.result.transposed());
        let left = self.on_diagonal().choose(1.0, self.triangle(Less, both)).times(self.triangle(Greater, self.g));
        let right = self.triangle(LessEqual, self.g).times(self.triangle(GreaterEqual, both));
        let inner = self.triangle(Greater, left) + self.triangle(LessEqual, right);
        let half = self.solve(Operation::Triangular { lower: false, unit: true }, both, inner);
        let permuted = self.solve_upper(self.result, half.transposed()).transposed();
        let [_, _, order, _] = runtime.untraced(|| {
            let [_, _, exchanges, _] = runtime.factor(Operation::Lu, &self.a, None, 0)?;
            runtime.factor(Operation::Permutation, &exchanges.insert_axis(exchanges.rank())?, None, 0)
        })?;
        Ok(self.step.term(&order).to_row().equals(self.row).times(permuted))
    }

    /// With H(M) for the lower triangle with its diagonal halved: dL = L H(inv(L) dA inv(L).T).
    fn cholesky(&self) -> Term<'a> {
        let halved = |matrix: Term<'a>| self.on_diagonal().choose(matrix * 0.5, self.triangle(Greater, matrix));
        let upper = self.triangle(GreaterEqual, self.result).transposed();
        let half = self.solve_upper(upper, halved(upper.times(self.triangle(GreaterEqual, self.g))));
        let whole = self.solve_upper(upper, half.transposed());
        halved(whole + whole.transposed())
    }

    /// With B = Q.T dA inv(R), and W the antisymmetric matrix that has B's lower triangle: dR = (B - W) R, and
    /// dQ = dA inv(R) - Q (B - W).
    fn qr(&self, n: usize, of_q: bool) -> Result<Term<'a>> {
        let [packed, q, _] = self.parts(Operation::Qr, n)?;
        let upper = |packed: Term<'a>| self.triangle(LessEqual, packed.first_rows(n));
        let r = upper(packed);
        let inner = if of_q { -self.g.transposed().times(q) } else { r.times(upper(self.g).transposed()) };
        let within = q.times(self.row.with(GreaterEqual, self.column).choose(inner, inner.transposed()));
        let whole = if of_q { within + self.g } else { within };
        Ok(self.solve_upper(r, whole.transposed()).transposed())
    }

    /// A value changes by the real part of `left.H dA right`, for its two vectors.
    fn values(&self, operation: Operation, n: usize) -> Result<Term<'a>> {
        let [left, right, _] = self.parts(operation, n)?;
        let right = if operation == Operation::Eigh { left.transposed() } else { right.map(Conjugate) };
        Ok((left.map(Conjugate) * self.g.map(Func::Real).to_row()).times(right))
    }

    /// dV = V (V.T dA V / gaps).
    fn eigenvectors(&self, n: usize) -> Result<Term<'a>> {
        let [v, _, values] = self.parts(Operation::Eigh, n)?;
        let turn = self.over_gaps(v.transposed().times(self.g), values);
        let turn = self.used_vectors(true)?.map_or(turn, |is_used| is_used.choose(turn, 0.0));
        Ok(v.times(turn).times(v.transposed()))
    }

    /// U and V turn as the eigenvectors of A A.T and of A.T A do, and U may also leave its own span.
    fn singular_vectors(&self, k: usize, n: usize, of_u: bool) -> Result<Term<'a>> {
        let [u, vh, s] = self.parts(Operation::Svd, k)?;
        let u = u.transposed().first_rows(n).transposed();
        let within = if of_u { u.transposed().times(self.g) } else { vh.times(self.g.transposed()) };
        let mut turn = self.over_gaps(within - within.transposed(), s * s) * s.to_row();
        let mut lengths = s.to_row();
        if let Some(is_used) = self.used_vectors(of_u)? {
            turn = is_used.with(Func::LogicalOr, is_used.transposed()).choose(turn, 0.0);
            lengths = is_used.choose(lengths, 1.0);
        }
        let is_tall = self.a.shape()[self.a.rank() - 2] > n;
        let left = u.times(if of_u { turn } else { turn.transposed() });
        Ok(if of_u && is_tall { left + (self.g - u.times(within)) / lengths } else { left }.times(vh))
    }

    /// A row that says which of the result's columns, or rows, are used. The others may belong to equal values.
    fn used_vectors(&self, are_columns: bool) -> Result<Option<Term<'a>>> {
        let is_used = used::along(self.step, &[self.a.rank() - 1 - usize::from(are_columns)])?;
        Ok(is_used
            .map(|is_used| if are_columns { self.step.term(&is_used) } else { self.step.term(&is_used).transposed() }))
    }

    /// `matrix[i, j] / (values[j] - values[i])`, and zero on the diagonal.
    fn over_gaps(&self, matrix: Term<'a>, values: Term<'a>) -> Term<'a> {
        let gaps = self.on_diagonal().choose(1.0, values.to_row() - values.to_row().transposed());
        self.on_diagonal().choose(0.0, matrix / gaps)
    }

    fn parts(&self, operation: Operation, k: usize) -> Result<[Term<'a>; 3]> {
        let [first, second, vector, _] = self.step.runtime.factor(operation, &self.a, None, k)?;
        Ok([first, second, vector].map(|part| self.step.term(&part)))
    }

    fn solve(&self, operation: Operation, a: Term<'a>, sides: Term<'a>) -> Term<'a> {
        a.then(|a| self.step.runtime.factor(operation, &a, Some(&sides.array()?), 0).map(|[x, ..]| x))
    }

    fn solve_upper(&self, a: Term<'a>, sides: Term<'a>) -> Term<'a> {
        self.solve(Operation::Triangular { lower: false, unit: false }, a, sides)
    }

    /// Zeros, except where `side` holds of the row and the column.
    fn triangle(&self, side: Func, matrix: Term<'a>) -> Term<'a> {
        self.row.with(side, self.column).choose(matrix, 0.0)
    }

    fn on_diagonal(&self) -> Term<'a> {
        self.row.equals(self.column)
    }
}
