//! A hot loop's shared loops, and what the threads of a team do together: wait, agree, and merge their terms.
//!
//! Invariant: outside a shared loop all the threads of a team hold the same scalars, so all reach each barrier. A member
//! that must stop only leaves its own share, and the team then agrees to stop.

use frit_gpu::element::Reducer;
use frit_gpu::kernel::{Atomic, Format, Pointer, Sharing, Shuffle, Special, Ty, Val, Variable};
use frit_gpu::{DType, Reduction};

use super::polling::Polling;
use super::{Emitter, from_word, to_word};
use crate::formula::CounterId;
use crate::map::{Barrier, Share, Team};
use crate::nest::{Argument, Loop, Node, Role, holds};
use crate::program::{Parameter, WARP, exit};

/// The most registers in an accumulator.
const REGISTERS: u32 = 3;

/// Dividing by the real number would take longer than a short step does.
const TYPICAL_BLOCKS: u64 = 64;

const ANY: Reducer = Reducer { reduction: Reduction::Or, dtype: DType::UInt32 };

#[derive(Default)]
pub struct Teams<'b> {
    /// The members of each shared loop that is open.
    members: Vec<Team>,
    /// The positions along the loops that have been joined to one of those.
    positions: Vec<(CounterId, Val<'b>)>,
    /// Where the warps of a block leave their totals, and which half of it they use next; and which half for the blocks.
    of_warps: Option<(Pointer<'b>, Variable<'b>)>,
    half_of_blocks: Option<Variable<'b>>,
    /// The word that counts the blocks' arrivals at barriers, and what it reaches at the next.
    arrivals: Option<(usize, Variable<'b>)>,
}

impl<'b> Teams<'b> {
    pub fn position(&self, id: CounterId) -> Option<Val<'b>> {
        self.positions.iter().find(|(own, _)| *own == id).map(|&(_, position)| position)
    }
}

impl<'n, 'b> Emitter<'n, 'b> {
    pub(super) fn start_team(&mut self) {
        let (b, schedule) = (self.b, &self.plan.schedule);
        let half = || b.variable(b.int(Ty::U32, 0));
        if self.target.has_warps() {
            self.teams.of_warps = Some((b.shared(Format::Full(Ty::U64), 2 * REGISTERS * WARP as u32), half()));
        }
        if schedule.is_resident {
            (self.teams.half_of_blocks, self.needs.partial_words) = (Some(half()), 2 * REGISTERS as usize);
            self.teams.arrivals = Some((self.reports.reserve(1), self.counter()));
        }
    }

    /// The threads that run the code at hand together.
    pub(super) fn team(&self) -> Team {
        self.teams.members.last().copied().unwrap_or(self.plan.schedule.team)
    }

    pub(super) fn is_in_share(&self) -> bool {
        !self.teams.members.is_empty()
    }

    pub(super) fn is_leader(&self) -> Val<'b> {
        self.member(self.team(), Team::Thread).eq(0)
    }

    /// Which of the `members` of its `team` this thread is in.
    pub(super) fn member(&self, team: Team, members: Team) -> Val<'b> {
        let (b, threads) = (self.b, self.plan.schedule.threads);
        let (block, thread) =
            (b.special(Special::Block), if threads > 1 { b.special(Special::Thread) } else { b.int(Ty::U32, 0) });
        match (team, members) {
            _ if team == members => b.int(Ty::U32, 0),
            (Team::Grid, Team::Block) => block,
            (Team::Grid, _) => (block * threads + thread) / members.size(threads, 1),
            (Team::Block, _) => thread / members.size(threads, 1),
            _ => thread % WARP,
        }
    }

    fn member_count(&self, team: Team, members: Team) -> Val<'b> {
        let threads = self.plan.schedule.threads;
        let in_block = self.b.int(Ty::U32, team.size(threads, 1) / members.size(threads, 1));
        if team == Team::Grid { self.b.special(Special::BlockCount) * in_block } else { in_block }
    }

    pub(super) fn wait_before(&mut self, place: Barrier) {
        match self.team() {
            _ if !self.plan.schedule.barriers.contains(&place) => {}
            Team::Thread => {}
            Team::Warp => self.b.warp_barrier(),
            Team::Block => self.b.barrier(),
            Team::Grid => self.grid_barrier(),
        }
    }

    /// Each block's first thread speaks for it, and orders the accesses of the whole block.
    fn grid_barrier(&mut self) {
        let (b, Some((word, goal))) = (self.b, self.teams.arrivals) else { unreachable!("only a resident grid waits") };
        let arrivals = self.volatile_status();
        goal.set(goal.get() + b.special(Special::BlockCount).to(Ty::U64));
        b.barrier();
        b.when(b.special(Special::Thread).eq(0), || {
            b.fence();
            arrivals.atomic(Atomic::Add, word, 1);
            let arrivals = Pointer { sharing: Sharing::Acquire, ..arrivals };
            b.repeat(|done| b.leave_if(arrivals.load(word).ge(goal.get()), done));
        });
        b.barrier();
    }

    /// Whether this holds in any thread of the team, for each of them. Blocks that do not wait decide alone.
    pub(super) fn agreed(&mut self, holds: Val<'b>) -> Val<'b> {
        match self.team() {
            Team::Grid if !self.plan.schedule.is_resident => holds,
            _ => self.merged(ANY, vec![holds.to(Ty::U32)])[0].ne(0),
        }
    }

    pub(super) fn is_highest_in_warp(&self, rank: Val<'b>) -> Val<'b> {
        let steps = (0..WARP.ilog2()).filter(|_| self.target.has_warps());
        steps.fold(rank, |most, step| most.max(most.shuffle(Shuffle::Xor, 1 << step))).eq(rank)
    }

    /// The total of the team's accumulators, with the same bits in each thread.
    fn merged(&mut self, reducer: Reducer, own: Vec<Val<'b>>) -> Vec<Val<'b>> {
        let (b, team) = (self.b, self.team());
        let Some((of_warps, half)) = self.teams.of_warps.filter(|_| team != Team::Thread) else { return own };
        let mut total = across_warp(reducer, own);
        let thread = b.special(Special::Thread);
        if team >= Team::Block {
            let (slots, warps) =
                (of_warps.offset(swap(half) * (REGISTERS * WARP as u32)), self.plan.schedule.threads / WARP as u32);
            b.when((thread % WARP).eq(0), || save(slots.offset(thread / WARP * REGISTERS), &total));
            b.barrier();
            total = gathered(reducer, &total, b.int(Ty::U32, warps), |warp| slots.offset(warp * REGISTERS));
        }
        if let (Team::Grid, Some(half)) = (team, self.teams.half_of_blocks) {
            let slots = self.words_at(Parameter::Partials, Sharing::Plain).offset(swap(half) * REGISTERS);
            b.when(thread.eq(0), || save(slots.offset(b.special(Special::Block) * (2 * REGISTERS)), &total));
            self.grid_barrier();
            total = gathered(reducer, &total, b.special(Special::BlockCount), |block| {
                slots.offset(block * (2 * REGISTERS))
            });
        }
        total
    }

    pub(super) fn share(&mut self, each: &'n Loop, share: Share) {
        let b = self.b;
        let Role::Terms(reducer, vars) = &each.role else { return self.run_share(each, share) };
        let identity = reducer.identity(b, Ty::I64);
        let totals: Vec<_> =
            vars.iter().zip(identity).map(|(&var, none)| self.replay.rebind(var, b.variable(none))).collect();
        self.run_share(each, share);
        let own = vars.iter().zip(&totals).map(|(&var, &total)| self.replay.rebind(var, total).get()).collect();
        let (so_far, more) = (Vec::from_iter(totals.iter().map(|total| total.get())), self.merged(*reducer, own));
        totals.iter().zip(reducer.merge(&so_far, &more)).for_each(|(total, merged)| total.set(merged));
    }

    fn run_share(&mut self, each: &'n Loop, share: Share) {
        let (b, team, joined) = (self.b, self.team(), each.joined(share.depth));
        let ty = if share.is_long { Ty::U64 } else { Ty::U32 };
        let counts: Vec<_> = joined.iter().map(|each| self.count_of(each).to(ty)).collect();
        let total = counts.iter().copied().reduce(|a, b| a * b).unwrap_or(counts[0]);
        let (member, members) =
            (self.member(team, share.members).to(ty), self.member_count(team, share.members).to(ty));
        let member = match share.first {
            0 => member,
            first => member.lt(first).select(member + members, member) - first,
        };
        let may_stop = share.polls || holds(&each.body, &|node| matches!(node, Node::Exit));
        let passed = self.keeping.passed.filter(|_| !self.is_in_share());

        let polling = std::mem::replace(&mut self.polling, Polling::new(b, share.polls));
        let (stops, iteration, has_stopped) = (self.stops, self.keeping.iteration, b.variable(b.bool(false)));
        self.teams.members.push(share.members);
        b.block(|done| {
            b.block(|stopped| {
                self.stops = Some([stopped; 2]);
                let mut body = |this: &mut Self, number: Val<'b>| {
                    this.keeping.iteration = passed.map(|passed| passed.get() + number.to(Ty::U64)).or(iteration);
                    this.joined_iteration(&joined, &counts, number);
                };
                if self.target.has_warps() {
                    b.range(member, total, members, |number| body(self, number));
                } else {
                    // A core's cache and its vectors want neighbours.
                    let chunk = (total + members - 1) / members;
                    self.in_lanes(each, member * chunk, (member * chunk + chunk).min(total), &mut body);
                }
                b.leave(done);
            });
            if may_stop {
                self.report_trouble(exit::CANCELLED);
                has_stopped.set(true);
            }
        });
        self.teams.members.pop();
        (self.polling, self.stops, self.keeping.iteration) = (polling, stops, iteration);

        passed.into_iter().for_each(|passed| passed.set(passed.get() + total.to(Ty::U64)));
        self.count_iterations(each.id, counts[0]);
        self.charge(
            total
                / (team.size(self.plan.schedule.threads, TYPICAL_BLOCKS)
                    / share.members.size(self.plan.schedule.threads, 1)),
        );
        if let (true, Some([_, cancelled])) = (may_stop, stops) {
            let is_cancelled = if share.polls { self.is_cancelled() } else { b.bool(false) };
            b.leave_if(self.agreed(has_stopped.get() | is_cancelled), cancelled);
        }
    }

    /// A joined loop's own limit may be worked out inside the loops around it.
    fn count_of(&mut self, each: &Loop) -> Val<'b> {
        let (Some(counter), Some(test)) = (&each.counter, each.test()) else {
            unreachable!("a shared loop is counted")
        };
        let ty = self.nest.type_of(counter.position);
        match counter.count.as_constant() {
            Some(count) => self.b.int(ty, count),
            None if counter.count.is_invariant => {
                self.parameter(Parameter::Nest(Argument::Formula(counter.count.clone(), ty)), ty)
            }
            None => self.value(test.limit),
        }
    }

    fn joined_iteration(&mut self, joined: &[&'n Loop], counts: &[Val<'b>], mut rest: Val<'b>) {
        let outer = self.teams.positions.len();
        for (each, &count) in joined.iter().zip(counts).skip(1).rev() {
            self.teams.positions.push((each.id, rest - rest / count * count));
            rest = rest / count;
        }
        self.iteration_at(joined[0], rest);
        self.teams.positions.truncate(outer);
        self.end_iteration(joined[0]);
    }
}

/// Gives which half to use now. By the time that it is used again, every thread has passed a barrier since reading it.
fn swap(half: Variable<'_>) -> Val<'_> {
    let now = half.get();
    half.set(now ^ 1);
    now
}

fn save<'b>(place: Pointer<'b>, registers: &[Val<'b>]) {
    registers.iter().enumerate().for_each(|(i, &register)| place.store(i, to_word(register)));
}

/// Merging is not commutative in the sign of a zero, so all take the first thread's result.
fn across_warp<'b>(reducer: Reducer, own: Vec<Val<'b>>) -> Vec<Val<'b>> {
    let total = (0..WARP.ilog2()).fold(own, |own, step| {
        let other: Vec<_> = own.iter().map(|register| register.shuffle(Shuffle::Xor, 1 << step)).collect();
        reducer.merge(&own, &other).into_vec()
    });
    total.into_iter().map(|register| register.shuffle(Shuffle::Index, 0)).collect()
}

/// Each warp merges `count` accumulators, with the types of `like`, from memory.
fn gathered<'b>(
    reducer: Reducer,
    like: &[Val<'b>],
    count: Val<'b>,
    place: impl Fn(Val<'b>) -> Pointer<'b>,
) -> Vec<Val<'b>> {
    let b = count.builder();
    let total: Vec<_> = reducer.identity(b, Ty::I64).into_iter().map(|none| b.variable(none)).collect();
    let so_far = || total.iter().map(|register| register.get()).collect::<Vec<_>>();
    b.range(b.special(Special::Thread) % WARP, count, WARP, |number| {
        let more: Vec<_> = like.iter().enumerate().map(|(i, own)| from_word(place(number).load(i), own.ty())).collect();
        total.iter().zip(reducer.merge(&so_far(), &more)).for_each(|(register, merged)| register.set(merged));
    });
    across_warp(reducer, so_far())
}
