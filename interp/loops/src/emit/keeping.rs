//! What a hot loop leaves for the interpreter: its variables, the items that it appends, and the arrays behind both.
//!
//! In a shared loop each thread holds its latest values with the rank of their iteration, and the highest wins at the
//! end. Invariant: no array is made in the memory of one that is kept or carried.

use std::rc::Rc;

use frit_gpu::kernel::{Sharing, Ty, Val, Value, Variable};

use super::Emitter;
use crate::map::Team;
use crate::nest::{Allocation, Kept, Node, Owner, Reuse, walk};
use crate::program::{KeptWords, PIECE_BITS, PIECES, Parameter, ScratchArray};
use crate::recipe::Recipe;

#[derive(Default)]
pub struct Keeping<'b> {
    /// For each kept word that may be the address of some scratch array: whose, which word, and its latest value.
    addresses: Vec<(Owner, (Kept, usize), Variable<'b>)>,
    /// For what shared loops keep: the rank, the recipe's number and the words.
    held: Vec<(KeptWords, Vec<Variable<'b>>)>,
    /// The iterations of the shared loops that have ended, and the number of this one among all.
    pub passed: Option<Variable<'b>>,
    pub iteration: Option<Val<'b>>,
    /// How many places have been used, for each array that never reuses one.
    used: Vec<(u64, Variable<'b>)>,
}

impl<'b> Emitter<'_, 'b> {
    pub(super) fn start_keeping(&mut self) {
        let (mut kept, mut in_shares): (Vec<(Kept, usize)>, Vec<Kept>) = Default::default();
        walk(&self.nest.body, &mut |node| match node {
            Node::Keep(what, recipe, words) => {
                match kept.iter_mut().find(|(known, _)| known == what) {
                    Some((_, most)) => *most = words.len().max(*most),
                    None => kept.push((*what, words.len())),
                }
                for (owner, word) in scratch_words(recipe) {
                    if !self.keeping.addresses.iter().any(|&(own, place, _)| (own, place) == (owner, (*what, word))) {
                        self.keeping.addresses.push((owner, (*what, word), self.counter()));
                    }
                }
            }
            Node::Loop(each) if self.plan.schedule.shares.contains_key(&each.id) => walk(&each.body, &mut |node| {
                if let Node::Keep(what @ Kept::Variable(_), ..) = node {
                    in_shares.push(*what);
                }
            }),
            Node::Allocate(new) if matches!(new.reuse, Reuse::Never) => {
                self.keeping.used.push((new.key, self.counter()))
            }
            _ => {}
        });
        for (what, count) in kept {
            let ranked =
                in_shares.contains(&what).then(|| (self.reports.reserve(1), self.reports.reserve(1 + PIECES * count)));
            let words = KeptWords { what, first: self.reports.reserve(1 + count), count, ranked };
            self.reports.kept.push(words);
            if ranked.is_some() {
                self.keeping.held.push((words, (0..2 + count).map(|_| self.counter()).collect()));
            }
        }
        self.keeping.passed = (!in_shares.is_empty()).then(|| self.counter());
    }

    pub(super) fn keep(&mut self, what: Kept, recipe: &Rc<Recipe>, words: &[Value]) {
        // No exit from a shared loop goes on from inside it.
        if self.is_in_share() && !matches!(what, Kept::Variable(_)) {
            return;
        }
        self.reports.recipes.push(recipe.clone());
        let number = self.b.int(Ty::U64, self.reports.recipes.len() as u64);
        let words: Vec<_> = self.values(words).into_iter().map(|word| word.lane(word.lanes() - 1)).collect();
        for (owner, word) in scratch_words(recipe) {
            let registers =
                self.keeping.addresses.iter().filter(|&&(own, place, _)| (own, place) == (owner, (what, word)));
            registers.for_each(|(.., address)| address.set(words[word]));
        }
        let all = [number].into_iter().chain(words);
        // Ranks in shared loops are even, and those between them are odd.
        if let Some(iteration) = self.keeping.iteration {
            let registers = self.keeping.held.iter().filter(|(own, _)| own.what == what).flat_map(|(_, held)| held);
            return registers
                .zip([iteration * 2 + 2].into_iter().chain(all))
                .for_each(|(register, word)| register.set(word));
        }
        let (status, place) = (self.status(), self.reports.kept.iter().find(|own| own.what == what).copied());
        let Some(KeptWords { first, ranked, .. }) = place else { unreachable!("all that is kept has a place") };
        self.b.when(self.is_leader(), || {
            all.enumerate().for_each(|(i, word)| status.store(first + i, word));
            ranked
                .zip(self.keeping.passed)
                .into_iter()
                .for_each(|((word, _), passed)| status.store(word, passed.get() * 2 + 1));
        });
    }

    /// The same for a number, on one CPU thread and with no branch. What is not wanted goes to spare words.
    pub(super) fn keep_if(&mut self, is_wanted: Val<'b>, what: Kept, recipe: &Rc<Recipe>, words: &[Value]) {
        let Some(place) = self.reports.kept.iter().find(|own| own.what == what).copied() else {
            unreachable!("all that is kept has a place")
        };
        let spare = self.reports.reserve(1 + words.len());
        self.reports.recipes.push(recipe.clone());
        let number = self.b.int(Ty::U64, self.reports.recipes.len() as u64);
        let record = self.status().offset(is_wanted.select(number.lit(place.first), number.lit(spare)));
        [number].into_iter().chain(self.values(words)).enumerate().for_each(|(i, word)| record.store(i, word));
    }

    pub(super) fn finish_keeping(&mut self) {
        for (KeptWords { ranked, .. }, registers) in std::mem::take(&mut self.keeping.held) {
            let (Some((_, record)), held) = (ranked, Vec::from_iter(registers.iter().map(|own| own.get()))) else {
                continue;
            };
            let (rank, so_far) = (held[0] << PIECE_BITS, self.volatile_status().load(record));
            { self.b }.when(self.is_highest_in_warp(held[0]) & rank.gt(so_far), || {
                self.record_ranked(record, rank, held[1], &held[2..])
            });
        }
    }

    pub(super) fn start_appending(&mut self, word: usize) {
        let mut longest = 0;
        walk(&self.nest.body, &mut |node| {
            if let Node::Append(_, _, words, _) = node {
                longest = words.len().max(longest);
            }
        });
        self.reports.appending = Some((word, 1 + longest));
    }

    pub(super) fn append(&mut self, list: usize, recipe: &Rc<Recipe>, words: &[Value], is_full: Value) {
        let (b, Some((_, width))) = (self.b, self.reports.appending) else { unreachable!("appends have been counted") };
        let count = self.tally(None, b.int(Ty::U64, 1));
        let record = self.words_at(Parameter::Appends, Sharing::Plain).offset(count * width);
        let room = self.parameter(Parameter::AppendRoom, Ty::U64);
        b.when(count.lt(room) & self.is_leader(), || {
            let all = [count.lit(self.reports.appends.len())].into_iter().chain(self.values(words));
            all.enumerate().for_each(|(i, word)| record.store(i, word));
        });
        self.reports.appends.push((list, recipe.clone()));
        self.replay.define(is_full, count.ge(room));
    }

    /// Finds a place for an array of a hot loop.
    pub(super) fn place_array(&mut self, &Allocation { key, dtype, ref size, ref reuse, base, .. }: &Allocation) {
        let [first, pitch] =
            [Parameter::ScratchAddress(key), Parameter::ScratchPitch(key)].map(|own| self.parameter(own, Ty::U64));
        let (address, places) = match reuse {
            Reuse::Unless(carried) => {
                let kept = self.keeping.addresses.iter().filter(|(owner, ..)| *owner == Owner::Scratch(key));
                let taken: Vec<_> =
                    self.values(carried).into_iter().chain(kept.map(|(.., address)| address.get())).collect();
                let places = 1 + taken.len() as u64;
                let own = first + self.member(self.plan.schedule.team, self.team()).to(Ty::U64) * pitch * places;
                let is_taken =
                    |address: Val<'b>| taken.iter().fold(self.b.bool(false), |any, other| any | other.eq(address));
                (taken.iter().fold(own, |address, _| is_taken(address).select(address + pitch, address)), Some(places))
            }
            Reuse::Never => {
                let places = self.parameter(Parameter::ScratchPlaces(key), Ty::U64);
                let Some(&(_, used)) = self.keeping.used.iter().find(|(own, _)| *own == key) else {
                    unreachable!("it has a count")
                };
                let so_far = used.get();
                used.set(so_far + 1);
                (so_far.lt(places).select(first + so_far * pitch, 0), None)
            }
        };
        let holders = if self.is_in_share() { self.team() } else { Team::Grid };
        self.needs.scratch.push(ScratchArray { key, dtype, sizes: vec![size.clone()], holders, places });
        self.replay.define(base, address);
    }
}

/// Which of a recipe's words may be the address of which scratch array.
fn scratch_words(recipe: &Recipe) -> Vec<(Owner, usize)> {
    let mut found = Vec::new();
    recipe.for_each_view(0, &mut |_, owners, word| {
        found.extend(owners.iter().filter(|owner| owner.input().is_none()).map(|&owner| (owner, word)));
    });
    found
}
