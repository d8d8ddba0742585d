//! Subtracts formulas as polynomials, so that `(i + 1) * m - i * m` is `m`, which the host knows before the loop.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::{Formula, Node, Op};

/// A product of longer sums is kept as one factor.
const MOST_TERMS: usize = 16;

/// Each term is a coefficient and its factors, in a fixed order.
type Terms = Vec<(i128, Vec<Formula>)>;

impl Formula {
    /// `self - other`, if some of their terms cancel.
    pub fn shortened_difference(&self, other: &Formula) -> Option<Formula> {
        if !(self.is_exact() && other.is_exact()) {
            return None;
        }
        let all = [terms(self)?, scaled(terms(other)?, -1)?].concat();
        let count = all.iter().filter(|(_, factors)| !factors.is_empty()).count();
        let left = collected(all)?;
        let has_cancelled = left.iter().filter(|(_, factors)| !factors.is_empty()).count() < count;
        let product = |(coefficient, factors): &(i128, Vec<Formula>)| {
            factors.iter().fold(Formula::constant(*coefficient), |product, factor| product.with(Op::Mul, factor))
        };
        let sum = left.iter().fold(Formula::constant(0), |sum, term| sum.with(Op::Add, &product(term)));
        (has_cancelled && sum.is_exact()).then_some(sum)
    }
}

/// `None` if a coefficient passes 64 bits.
fn terms(formula: &Formula) -> Option<Terms> {
    let whole = || Some(vec![(1, vec![formula.clone()])]);
    match (formula.node(), formula.as_constant()) {
        (_, Some(constant)) => Some(vec![(constant, Vec::new())]),
        (Node::Binary(Op::Add | Op::Tile, a, b), _) => collected([terms(a)?, terms(b)?].concat()),
        (Node::Binary(Op::Sub, a, b), _) => collected([terms(a)?, scaled(terms(b)?, -1)?].concat()),
        (Node::Binary(Op::Mul, a, b), _) => {
            let (a, b, mut products) = (terms(a)?, terms(b)?, Terms::new());
            if a.len() * b.len() > MOST_TERMS {
                return whole();
            }
            for (coefficient, factors) in a {
                for (coefficient, mut more) in scaled(b.clone(), coefficient)? {
                    more.extend(factors.iter().cloned());
                    more.sort_by_cached_key(|factor| FxBuildHasher.hash_one(factor));
                    products.push((coefficient, more));
                }
            }
            collected(products)
        }
        _ => whole(),
    }
}

fn scaled(terms: Terms, factor: i128) -> Option<Terms> {
    terms.into_iter().map(|(coefficient, factors)| Some((coefficient.checked_mul(factor)?, factors))).collect()
}

fn collected(terms: Terms) -> Option<Terms> {
    let mut sum = Terms::new();
    for (coefficient, factors) in terms {
        match sum.iter_mut().find(|(_, known)| *known == factors) {
            Some((total, _)) => *total = total.checked_add(coefficient)?,
            None => sum.push((coefficient, factors)),
        }
    }
    sum.retain(|(coefficient, _)| *coefficient != 0);
    sum.iter().all(|(coefficient, _)| i64::try_from(*coefficient).is_ok()).then_some(sum)
}

#[cfg(test)]
mod tests {
    use super::super::{CounterId, Field};
    use super::*;

    #[test]
    fn only_what_is_surely_equal_cancels() {
        let (m, one) = (Formula::input(0, Field::Value), Formula::constant(1));
        let i = Formula::position(CounterId(1), &m);
        let (start, stop) = (i.with(Op::Mul, &m), m.with(Op::Mul, &i.with(Op::Add, &one)));
        assert_eq!(stop.shortened_difference(&start), Some(m.clone()));
        assert_eq!(i.shortened_difference(&m), None);
        let unknown = Formula::between((0, 9));
        assert_eq!(unknown.with(Op::Add, &one).shortened_difference(&unknown), None);
    }
}
