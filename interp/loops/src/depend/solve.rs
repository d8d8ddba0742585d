//! Decides whether linear constraints can hold for integers: equalities are eliminated exactly, and inequalities by
//! Fourier and Motzkin's method, with each bound rounded to a whole number, as in Pugh's Omega test.
//!
//! Invariant: `false` is a proof. `true` is also what a system too large to solve gives.

/// More rows than this, during elimination, would take longer than checking the loop as it runs.
const MOST_ROWS: usize = 256;

/// Each constraint of the form `row != 0` doubles the work, so only this many are used.
const MOST_UNEQUAL: usize = 4;

/// A constant, and then the coefficient of each variable. Those that are missing are zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row(Vec<i128>);

impl Row {
    pub fn constant(value: i128) -> Row {
        Row(vec![value])
    }

    pub fn as_constant(&self) -> Option<i128> {
        self.0.iter().skip(1).all(|&coefficient| coefficient == 0).then(|| self.at(0))
    }

    fn at(&self, column: usize) -> i128 {
        self.0.get(column).copied().unwrap_or(0)
    }

    /// `self * own + other * factor`, unless that overflows.
    pub fn combined(&self, own: i128, other: &Row, factor: i128) -> Option<Row> {
        let column = |i: usize| self.at(i).checked_mul(own)?.checked_add(other.at(i).checked_mul(factor)?);
        (0..self.0.len().max(other.0.len())).map(column).collect::<Option<_>>().map(Row)
    }

    /// `self - other + constant`
    pub fn minus(&self, other: &Row, constant: i128) -> Option<Row> {
        self.combined(1, other, -1)?.combined(1, &Row::constant(constant), 1)
    }

    fn divisor(&self) -> i128 {
        self.0.iter().skip(1).fold(0, |divisor, &coefficient| gcd(divisor, coefficient))
    }
}

#[derive(Clone, Default)]
pub struct System {
    variables: usize,
    /// Rows that are zero, that are not negative, and that are not zero.
    pub zero: Vec<Row>,
    pub natural: Vec<Row>,
    pub unequal: Vec<Row>,
}

impl System {
    pub fn variable(&mut self) -> Row {
        self.variables += 1;
        Row((0..=self.variables).map(|column| i128::from(column == self.variables)).collect())
    }

    pub fn may_hold(mut self) -> bool {
        self.unequal.truncate(MOST_UNEQUAL);
        let Some(row) = self.unequal.pop() else { return self.eliminate().unwrap_or(true) };
        [1, -1].into_iter().any(|sign| {
            let mut case = self.clone();
            case.natural.extend(row.combined(sign, &Row::constant(-1), 1));
            case.may_hold()
        })
    }

    /// `None` if a number grows too large, or the rows too many.
    fn eliminate(mut self) -> Option<bool> {
        self.zero.iter_mut().chain(&mut self.natural).for_each(|row| row.0.resize(self.variables + 1, 0));
        loop {
            while let Some(row) = self.zero.pop() {
                if !self.substitute(row)? {
                    return Some(false);
                }
            }
            if !self.tighten() {
                return Some(false);
            }
            // Bounds that leave one value are an equality, whose elimination keeps divisibility.
            let is_pinned = |row: &&Row| row.combined(-1, row, 0).is_some_and(|other| self.natural.contains(&other));
            if let Some(row) = self.natural.iter().find(is_pinned) {
                self.zero.push(row.clone());
                continue;
            }
            let count =
                |column: usize, sign: i128| self.natural.iter().filter(|row| row.0[column].signum() == sign).count();
            let bounded = (1..=self.variables).map(|column| (count(column, 1), count(column, -1), column));
            let cheapest =
                bounded.filter(|(lower, upper, _)| lower + upper > 0).min_by_key(|(lower, upper, _)| lower * upper);
            let Some((.., column)) = cheapest else { return Some(true) };
            let (bounds, mut rows): (Vec<Row>, Vec<Row>) = self.natural.into_iter().partition(|row| row.0[column] != 0);
            for lower in bounds.iter().filter(|row| row.0[column] > 0) {
                for upper in bounds.iter().filter(|row| row.0[column] < 0) {
                    rows.push(lower.combined(-upper.0[column], upper, lower.0[column])?);
                }
            }
            (rows.len() <= MOST_ROWS).then_some(())?;
            self.natural = rows;
        }
    }

    /// Removes one variable by an equality, or says that it has no whole solution.
    fn substitute(&mut self, mut equality: Row) -> Option<bool> {
        let divisor = equality.divisor();
        if divisor == 0 || equality.0[0] % divisor != 0 {
            return Some(divisor == 0 && equality.0[0] == 0);
        }
        equality.0.iter_mut().for_each(|coefficient| *coefficient /= divisor);
        loop {
            let columns = (1..=self.variables).filter(|&column| equality.0[column] != 0);
            let pivot = columns.min_by_key(|&column| equality.0[column].abs())?;
            let least = equality.0[pivot];
            // With a unit coefficient this solves for the variable. Otherwise it is a step of Euclid's algorithm: a change
            // of variable that keeps the whole solutions and shrinks the other coefficients.
            let mut change = Row(equality.0.iter().map(|coefficient| coefficient / least).collect());
            change.0[pivot] = i128::from(least.abs() == 1);
            for row in self.zero.iter_mut().chain(&mut self.natural).chain([&mut equality]) {
                *row = row.combined(1, &change, -row.0[pivot])?;
            }
            if least.abs() == 1 {
                return Some(true);
            }
        }
    }

    /// Rounds each inequality, and keeps the strongest of those that are parallel. False if one cannot hold.
    fn tighten(&mut self) -> bool {
        if self.natural.iter().any(|row| row.as_constant().is_some_and(|constant| constant < 0)) {
            return false;
        }
        self.natural.retain_mut(|row| {
            let divisor = row.divisor();
            row.0.iter_mut().filter(|_| divisor > 1).for_each(|each| *each = each.div_euclid(divisor));
            divisor != 0
        });
        self.natural.sort_by(|a, b| (&a.0[1..], a.0[0]).cmp(&(&b.0[1..], b.0[0])));
        self.natural.dedup_by(|weaker, kept| weaker.0[1..] == kept.0[1..]);
        true
    }
}

fn gcd(a: i128, b: i128) -> i128 {
    if b == 0 { a.abs() } else { gcd(b, a % b) }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// No solvable system may be refuted, and nearly all the others should be.
    #[test]
    fn it_agrees_with_trying_every_point() {
        let (mut random, mut unsolvable, mut refuted) = (fastrand::Rng::with_seed(1), 0, 0);
        for _ in 0..1500 {
            let mut system = System::default();
            for variable in [(); 3].map(|()| system.variable()) {
                system.natural.extend([1, -1].map(|sign| variable.combined(sign, &Row::constant(3), 1).unwrap()));
            }
            for rows in [&mut system.zero, &mut system.natural, &mut system.unequal] {
                rows.extend((0..random.usize(..3)).map(|_| Row((0..4).map(|_| random.i128(-4..=4)).collect())));
            }
            let is_solvable = (0..343).any(|point| {
                let value = |row: &Row| {
                    row.at(0) + (1..4).map(|i| row.at(i) * (point / 7i128.pow(i as u32 - 1) % 7 - 3)).sum::<i128>()
                };
                system.zero.iter().all(|row| value(row) == 0)
                    && system.natural.iter().all(|row| value(row) >= 0)
                    && system.unequal.iter().all(|row| value(row) != 0)
            });
            let may_hold = system.may_hold();
            assert!(may_hold || !is_solvable);
            (unsolvable, refuted) = (unsolvable + usize::from(!is_solvable), refuted + usize::from(!may_hold));
        }
        assert!(refuted * 100 >= unsolvable * 95, "{refuted} of {unsolvable}");
    }
}
