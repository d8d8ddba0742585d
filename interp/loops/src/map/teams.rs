//! Schedules a hot loop for a GPU: how large a team runs it, which loops that shares, and among what members.
//!
//! Times are in nanoseconds on an H100. Work lasts as long as its longest chain of waits, or as its multiprocessors take
//! to issue it, whichever is more.

use frit_gpu::device::Target;
use rustc_hash::FxHashMap;

use super::outline::{Outline, Sizes, Step};
use super::schedule::{Barrier, Mapping, Schedule, Share, Team};
use crate::depend::Iterations;
use crate::formula::CounterId;
use crate::nest::{Nest, Role};
use crate::program::WARP;

/// What a thread waits for.
const INSTRUCTION_WAIT: f64 = 2.0;
const LOAD_WAIT: f64 = 300.0;
/// A resident grid has few threads, which wait this much longer for a pass over more bytes than the cache keeps.
const MISS_WAIT: f64 = 450.0;
const CACHED_BYTES: f64 = 32e6;
/// The assembler overlaps the loads of this many terms.
const OVERLAPPED_TERMS: f64 = 4.0;
const LAUNCH: f64 = 30_000.0;

/// What one warp takes of its multiprocessor.
const INSTRUCTION_ISSUE: f64 = 0.2;
const SAME_ELEMENT_ISSUE: f64 = 0.6;
const NEAR_BYTE_ISSUE: f64 = 0.5;
const FAR_ISSUE: f64 = 19.0;

/// Finding the positions along joined loops takes a division.
const JOINING_INSTRUCTIONS: f64 = 20.0;

/// The teams that are tried, with the threads of a block.
const TEAMS: [(Team, u32); 3] = [(Team::Block, 1024), (Team::Grid, 128), (Team::Grid, 512)];

/// Blocks that need not wait for each other are started in this number for each multiprocessor.
const FREE_BLOCKS: u64 = 16;
const MOST_SCRATCH_BYTES: u64 = 1 << 30;

/// A share is small beside one that is this many times as large.
const SMALL_SHARE: f64 = 4.0;

/// A shared loop that lasts longer than this looks for Ctrl-C.
const POLLED_FROM: f64 = 1e6;

fn barrier_wait(team: Team) -> f64 {
    match team {
        Team::Thread => 0.0,
        Team::Warp => 50.0,
        Team::Block => 200.0,
        Team::Grid => 1300.0,
    }
}

#[derive(Clone, Copy, Default)]
struct Cost {
    wait: f64,
    /// Summed over the multiprocessors.
    issue: f64,
}

struct Chooser<'c> {
    sizes: Sizes<'c>,
    proofs: &'c Iterations<'c>,
    threads: u32,
    target: Target,
    /// For a loop, the team that comes to it, and whether it is inside a shared loop.
    chosen: FxHashMap<(CounterId, Team, bool), (Cost, Option<Share>)>,
}

impl Outline {
    /// `None` if it could not end before the card's watchdog does.
    pub fn on_card(
        &self,
        nest: &Nest,
        sizes: Sizes<'_>,
        proofs: &Iterations<'_>,
        target: Target,
        only: Option<Team>,
    ) -> Option<Mapping> {
        let teams = TEAMS.into_iter().filter(|(team, _)| only.is_none_or(|only| only == *team));
        let mappings = teams.map(|(team, threads)| {
            let mut chooser = Chooser { sizes, proofs, threads, target, chosen: FxHashMap::default() };
            chooser.mapping(self, nest, team)
        });
        mappings.min_by(|a, b| a.nanoseconds.total_cmp(&b.nanoseconds)).filter(|_| target.launch_limit.is_none())
    }
}

impl Chooser<'_> {
    fn mapping(&mut self, root: &Outline, nest: &Nest, team: Team) -> Mapping {
        let cost = self.choose(root, team, false);
        let mut schedule = Schedule { team, threads: self.threads, may_abort: true, ..Schedule::default() };
        let mut wanted_threads = self.collect(root, team, false, &mut schedule);
        schedule.is_resident = team == Team::Grid && !schedule.shares.contains_key(&root.id);
        schedule.barriers = self.proofs.barriers(nest, &schedule);
        if let Some((mut spread, threads)) = self.spread(root, &schedule, wanted_threads) {
            spread.barriers = self.proofs.barriers(nest, &spread);
            if spread.barriers.len() <= schedule.barriers.len() {
                (schedule, wanted_threads) = (spread, threads);
            }
        }
        let most_blocks = match team {
            Team::Grid if schedule.is_resident => self.processors(),
            Team::Grid => {
                let members = u64::from(self.threads) / schedule.shares[&root.id].members.size(self.threads, 1);
                let room = self.scratch_room() / (self.sizes.scratch_bytes(root) * members as f64);
                (self.processors() * FREE_BLOCKS).min(room as u64)
            }
            _ => 1,
        };
        let blocks = (wanted_threads as u64).div_ceil(self.threads.into()).clamp(1, most_blocks.max(1));
        let waits = if schedule.is_resident { self.grid_barriers(root, &schedule) * barrier_wait(team) } else { 0.0 };
        Mapping { schedule, blocks, nanoseconds: cost.wait + waits + LAUNCH }
    }

    fn processors(&self) -> u64 {
        self.target.processors.into()
    }

    fn scratch_room(&self) -> f64 {
        MOST_SCRATCH_BYTES.min(self.target.memory_bytes / 16) as f64
    }

    fn size(&self, team: Team) -> f64 {
        team.size(self.threads, self.processors()) as f64
    }

    /// Adds the shares that were chosen. Gives the most threads that one of `team`'s own can use.
    fn collect(&self, each: &Outline, team: Team, is_inside: bool, schedule: &mut Schedule) -> f64 {
        let Some(&(_, Some(share))) = self.chosen.get(&(each.id, team, is_inside)) else {
            let inner = each.inner.iter().filter(|_| team != Team::Thread);
            return inner.map(|inner| self.collect(inner, team, is_inside, schedule)).fold(1.0, f64::max);
        };
        schedule.shares.insert(each.id, share);
        let joined = joined(each, share.depth);
        joined[share.depth - 1].inner.iter().for_each(|inner| _ = self.collect(inner, share.members, true, schedule));
        self.threads_of(each, share)
    }

    fn threads_of(&self, each: &Outline, share: Share) -> f64 {
        // The longest run of a loop whose count varies is about twice the typical one.
        let most = |each: &&Outline| {
            self.sizes.count(each) * if each.count.as_ref().is_some_and(|count| count.is_invariant) { 1.0 } else { 2.0 }
        };
        joined(each, share.depth).iter().map(most).product::<f64>() * self.size(share.members)
    }

    /// Gives each small share, such as a boundary row, threads beyond the `busy` ones, so that they run side by side.
    /// Also says how many threads that takes in all.
    fn spread(&self, root: &Outline, schedule: &Schedule, busy: f64) -> Option<(Schedule, f64)> {
        let (mut spread, mut open, mut taken, mut most) = (schedule.clone(), vec![root], busy, busy);
        let unit = self.size(if schedule.is_resident { Team::Block } else { Team::Warp });
        while let Some(each) = open.pop() {
            if schedule.barriers.contains(&Barrier::Loop(each.id)) {
                taken = busy;
            }
            match spread.shares.get_mut(&each.id) {
                Some(share) if self.threads_of(each, *share) * SMALL_SHARE <= busy => {
                    let first = (taken / unit).ceil() * unit;
                    share.first = (first % self.size(schedule.team) / self.size(share.members)) as u32;
                    taken = first + self.threads_of(each, *share);
                    most = most.max(taken);
                }
                Some(_) => {}
                None => open.extend(each.inner.iter().rev()),
            }
        }
        (most > busy).then_some((spread, most))
    }

    /// How often the whole grid waits before a loop, in one run of this one.
    fn grid_barriers(&self, each: &Outline, schedule: &Schedule) -> f64 {
        let before = f64::from(schedule.barriers.contains(&Barrier::Loop(each.id)));
        match schedule.shares.contains_key(&each.id) {
            true => before,
            false => {
                before
                    + self.sizes.count(each)
                        * each.inner.iter().map(|inner| self.grid_barriers(inner, schedule)).sum::<f64>()
            }
        }
    }

    fn choose(&mut self, each: &Outline, team: Team, is_inside: bool) -> Cost {
        if let Some(&(cost, _)) = self.chosen.get(&(each.id, team, is_inside)) {
            return cost;
        }
        let (count, one) = (self.sizes.count(each), self.iteration(each, team, is_inside));
        let mut best = (Cost { wait: count * one.wait, issue: count * one.issue }, None);
        // Members share their multiprocessor with others, so what they issue counts for more.
        let crowd = if is_inside { 1024.0 / self.size(team) } else { 0.0 };
        let score = |cost: Cost| cost.wait.max(cost.issue * crowd);
        let smaller = [Team::Thread, Team::Warp, Team::Block].into_iter().filter(|&members| members < team);
        for depth in 1..=self.joinable(each, is_inside) {
            for members in
                smaller.clone().filter(|&members| members == Team::Thread || !matches!(each.role, Role::Terms(..)))
            {
                match self.shared(each, team, members, depth) {
                    Some((cost, share)) if score(cost) < score(best.0) || (best.1.is_none() && each.is_axis()) => {
                        best = (cost, Some(share))
                    }
                    _ => {}
                }
            }
        }
        self.chosen.insert((each.id, team, is_inside), best);
        best.0
    }

    /// How many loops, from this one inwards, can be shared as one.
    fn joinable(&self, each: &Outline, is_inside: bool) -> usize {
        // The last value of a variable is found by the number of its iteration, in one shared loop.
        let can_keep = !(is_inside && each.traits.keeps);
        if !(can_keep
            && (each.is_axis() || (each.traits.obstacle.is_none() && self.proofs.dependence(each.id).is_none())))
        {
            return 0;
        }
        // With no inner iteration, the rest of a written loop's body would not run.
        let is_entered = |inner: &Outline| {
            each.is_axis() || inner.count.as_ref().is_some_and(|count| self.sizes.bound.evaluate(count).0 > 0)
        };
        match &each.inner[..] {
            [inner] if each.traits.joins_inner && is_entered(inner) => {
                let rest = self.joinable(inner, is_inside);
                let is_rectangle = |depth| {
                    joined(inner, depth)[1..]
                        .iter()
                        .all(|own| own.count.as_ref().is_some_and(|count| count.is_invariant))
                };
                1 + (1..=rest).take_while(|&depth| is_rectangle(depth)).count()
            }
            _ => 1,
        }
    }

    fn shared(&mut self, each: &Outline, team: Team, members: Team, depth: usize) -> Option<(Cost, Share)> {
        let (joined, teams) = (joined(each, depth), self.size(team) / self.size(members));
        let (innermost, count) = (joined[depth - 1], joined.iter().map(|each| self.sizes.count(each)).product::<f64>());
        if self.sizes.scratch_bytes(each) * self.size(Team::Grid) / self.size(members) > self.scratch_room() {
            return None;
        }
        let mut one = match members {
            Team::Thread => self.in_lanes(innermost, innermost.id),
            _ => self.iteration(innermost, members, true),
        };
        if team == Team::Grid && each.id != self.sizes.root.0 {
            // Further accesses are most likely to neighbours in the same arrays.
            let bytes = count * innermost.accesses.iter().take(3).map(|reach| reach.bytes as f64).sum::<f64>();
            one.wait += MISS_WAIT * (bytes / CACHED_BYTES).min(1.0);
        }
        let around: f64 = joined[..depth - 1].iter().map(|each| each.instructions + JOINING_INSTRUCTIONS).sum();
        one.wait += around * INSTRUCTION_WAIT;
        one.issue += around * INSTRUCTION_ISSUE * (self.size(members) / WARP as f64).ceil();

        let issue = one.issue * if members == Team::Thread { (count / WARP as f64).ceil() } else { count };
        let busy = (count.min(teams) * self.size(members) / f64::from(self.threads)).ceil().max(1.0);
        let ending = match each.role {
            Role::Terms(..) => barrier_wait(team) + LOAD_WAIT,
            _ if team == Team::Grid => 0.0,
            _ => barrier_wait(team),
        };
        let wait = ((count / teams).ceil() * one.wait).max(issue / busy) + ending;
        let most = |each: &&Outline| {
            each.count.as_ref().map_or(f64::INFINITY, |count| self.sizes.bound.evaluate(count).1 as f64)
        };
        let mut is_open_ended = false;
        each.walk(&mut |own| {
            is_open_ended |= !own.is_axis() && own.count.as_ref().is_none_or(|count| !count.is_exact())
        });
        let is_long = joined.iter().map(most).product::<f64>() >= f64::from(1_u32 << 31);
        Some((
            Cost { wait, issue },
            Share { members, first: 0, depth, is_long, polls: is_open_ended || wait > POLLED_FROM },
        ))
    }

    /// One iteration that all of a team's threads run.
    fn iteration(&mut self, each: &Outline, team: Team, is_inside: bool) -> Cost {
        let (warps, stores) =
            (self.size(team) / WARP as f64, each.accesses.iter().filter(|reach| reach.is_write).count() as f64);
        let issue = each.instructions * INSTRUCTION_ISSUE + each.accesses.len() as f64 * SAME_ELEMENT_ISSUE;
        let wait = own_wait(each).max(issue * warps.min(self.size(Team::Block) / WARP as f64))
            + stores * 2.0 * barrier_wait(team);
        each.inner.iter().fold(Cost { wait, issue: issue * warps }, |sum, inner| {
            let cost = self.choose(inner, team, is_inside);
            Cost { wait: sum.wait + cost.wait, issue: sum.issue + cost.issue }
        })
    }

    /// One iteration for each thread of a warp, whose positions along `across` are neighbours.
    fn in_lanes(&self, each: &Outline, across: CounterId) -> Cost {
        let accesses = each.accesses.iter().map(|reach| match reach.step(across) {
            Step::None => SAME_ELEMENT_ISSUE,
            Step::Near => NEAR_BYTE_ISSUE * reach.bytes as f64,
            Step::Far => FAR_ISSUE,
        });
        let own = Cost { wait: own_wait(each), issue: each.instructions * INSTRUCTION_ISSUE + accesses.sum::<f64>() };
        each.inner.iter().fold(own, |sum, inner| {
            let (count, one) = (self.sizes.count(inner), self.in_lanes(inner, across));
            Cost { wait: sum.wait + count * one.wait, issue: sum.issue + count * one.issue }
        })
    }
}

fn joined(each: &Outline, depth: usize) -> Vec<&Outline> {
    std::iter::successors(Some(each), |each| each.inner.first()).take(depth).collect()
}

/// Loads that no store comes between are waited for together.
fn own_wait(each: &Outline) -> f64 {
    let runs = each.accesses.chunk_by(|a, b| a.is_write == b.is_write).filter(|run| !run[0].is_write).count() as f64;
    let overlap = if matches!(each.role, Role::Terms(..)) { OVERLAPPED_TERMS } else { 1.0 };
    each.instructions * INSTRUCTION_WAIT + runs * LOAD_WAIT / overlap
}
