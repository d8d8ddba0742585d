//! Finds where the element-wise work on large arrays repeats, as a loop's iterations make it do.

use std::cmp::Reverse;
use std::hash::Hash;
use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::device::Key;
use crate::graph::Op;
use crate::plan::items::{Arg, Item};

/// The most items in a step, and the most steps back that one may read.
const LONGEST_STEP: usize = 128;
const LONGEST_LAG: usize = 3;
/// So many repeats are tried, longest first.
const MOST_TRIED: usize = 12;

/// Steps whose items have the same operations and views, in the same order. An item's *place* is its number in its step.
pub struct Repeat {
    items: Vec<usize>,
    /// For each place, where the last step gets each argument. The others have yet to be checked.
    pub sources: Vec<Vec<Source>>,
}

#[derive(Clone, Copy)]
pub enum Source {
    Number,
    Field,
    Step { place: usize, lag: usize },
}

impl Repeat {
    /// The whole steps at the end of these items.
    fn new(all: &[Item], run: &[usize], period: usize) -> Repeat {
        let source = |arg: &Arg| {
            let Some(input) = arg.item().filter(|_| number(all, arg).is_none()) else { return Source::Number };
            match run.binary_search(&input).map(|position| run.len() - 1 - position) {
                Ok(back) if back / period <= LONGEST_LAG => {
                    Source::Step { place: period - 1 - back % period, lag: back / period }
                }
                _ => Source::Field,
            }
        };
        let sources = run[run.len() - period..].iter().map(|&item| all[item].args.iter().map(source).collect());
        Repeat { items: run[run.len() % period..].to_vec(), sources: sources.collect() }
    }

    pub fn steps(&self) -> usize {
        self.items.len() / self.sources.len()
    }

    pub fn item(&self, step: usize, place: usize) -> usize {
        self.items[step * self.sources.len() + place]
    }

    pub fn items(&self, steps: Range<usize>) -> &[usize] {
        &self.items[steps.start * self.sources.len()..steps.end * self.sources.len()]
    }

    /// For each place, how many steps later it is last read.
    pub fn lags(&self) -> Vec<usize> {
        let mut lags = vec![0; self.sources.len()];
        for source in self.sources.iter().flatten() {
            if let Source::Step { place, lag } = *source {
                lags[place] = lags[place].max(lag);
            }
        }
        lags
    }
}

/// The scalar or literal that an argument is, or is filled with.
pub fn number<'a>(items: &'a [Item], arg: &'a Arg) -> Option<&'a Arg> {
    let Some(input) = arg.item() else { return Some(arg) };
    items[input].args.first().filter(|value| value.item().is_none() && matches!(items[input].op, Some(Op::Cast)))
}

/// Offers repeats to `take`, but none that overlaps one for which it has returned true.
pub fn search(items: &[Item], large: usize, mut take: impl FnMut(&Repeat) -> bool) {
    let (mut candidates, mut words) = (Vec::new(), Vec::new());
    let (mut is_of_grid, mut vocabulary) = (vec![false; items.len()], FxHashMap::default());
    for (index, item) in items.iter().enumerate() {
        let is_related = item.size() >= large || item.inputs().any(|input| is_of_grid[input]);
        // What every step computes alike has been merged into one item, which is then a field of them all.
        let is_constant = item.nodes.len() > 1 && item.inputs().all(|input| candidates.binary_search(&input).is_err());
        let word = (is_related && !is_constant).then(|| word(items, item)).flatten();
        is_of_grid[index] = item.size() >= large || word.is_some();
        if let Some(word) = word {
            let next = vocabulary.len();
            words.push(*vocabulary.entry(word).or_insert(next));
            candidates.push(index);
        }
    }
    let mut runs: Vec<(Range<usize>, usize)> = Vec::new();
    for period in 1..=LONGEST_STEP.min(words.len() / 2) {
        let mut start = 0;
        for end in period..=words.len() {
            if words.get(end) != Some(&words[end - period]) {
                runs.extend((end - start >= 2 * period).then_some((start..end, period)));
                start = end - period + 1;
            }
        }
    }
    runs.sort_by_key(|(run, period)| (Reverse(run.len()), *period));
    let (mut taken, mut tried): (Vec<Range<usize>>, _) = (Vec::new(), 0);
    for (mut run, period) in runs {
        for other in &taken {
            run = if other.start > run.start {
                run.start..run.end.min(other.start)
            } else {
                run.start.max(other.end)..run.end
            };
        }
        if run.len() < 2 * period || tried == MOST_TRIED {
            continue;
        }
        // A step could start anywhere. It starts where the least crosses into it, and so that there are most.
        let ends = (run.start + 2 * period..=run.end).rev().take(period);
        let repeats = ends.map(|end| Repeat::new(items, &candidates[run.start..end], period));
        let crossing = |repeat: &Repeat| -> usize {
            let sources = repeat.sources.iter().flatten();
            repeat.lags().iter().sum::<usize>() + sources.filter(|source| matches!(source, Source::Field)).count()
        };
        match repeats.min_by_key(|repeat| (crossing(repeat), Reverse(repeat.steps()))) {
            Some(repeat) if take(&repeat) => taken.push(run),
            _ => tried += 1,
        }
    }
}

/// Equal for items that do the same with their inputs. `None` for one that no stencil can hold.
fn word(items: &[Item], item: &Item) -> Option<Key> {
    let op = item.op.as_ref()?;
    let mut key = Key::of(&(std::mem::discriminant(op), item.dtype, &item.layout.shape));
    match op {
        Op::Cast if item.inputs().next().is_none() => return None,
        Op::Cast | Op::Bitcast => {}
        Op::Apply(signature) => signature.hash(&mut key),
        Op::Concat(axis) => axis.hash(&mut key),
        Op::Update(region) => region.hash(&mut key),
        _ => return None,
    }
    for arg in &item.args {
        match arg {
            Arg::View(input, view) => Some((view, items[*input].dtype, items[*input].size())).hash(&mut key),
            _ => None::<()>.hash(&mut key),
        }
        match number(items, arg) {
            Some(Arg::Scalar(_, dtype)) => (0, dtype).hash(&mut key),
            Some(literal) => (1, literal).hash(&mut key),
            None => 2.hash(&mut key),
        }
    }
    Some(key)
}
