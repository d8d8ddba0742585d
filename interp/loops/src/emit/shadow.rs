//! Checks, as the loop runs, the accesses that could not be proved apart. This is Rauchwerger and Padua's LRPD test,
//! made at each access rather than afterwards.
//!
//! Each element has a shadow word: 0, or the latest iteration to claim it plus 1, whether others have too, and the claim.
//! A long loop is first screened, with one bit for each element, since those stay in the cache where the words would not.
//! That finds any element which two iterations touch, even to read, and the words then settle whether they clash.
//!
//! Invariant: the claim comes before the access, and whichever of two clashing claims is second stops its thread.

use frit_gpu::kernel::{Atomic, Format, Pointer, Sharing, Ty, Val};

use super::Emitter;
use crate::depend::Claim;
use crate::nest::{Access, Argument};
use crate::program::{Parameter, SCREENED_TOGETHER, WARP};

/// The bits below the iteration.
pub const CLAIM_BITS: u32 = 4;
const IS_SHARED: u32 = 8;

fn code(claim: Claim) -> u32 {
    match claim {
        Claim::Read => 1,
        Claim::Exclusive => 2,
        Claim::Update => 3,
        Claim::Fill(fill) => 4 + u32::from(fill),
    }
}

impl<'b> Emitter<'_, 'b> {
    /// Stamps the element's word, if the plan checks this access. A write that `changes_nothing` counts as a read, so
    /// every iteration may read a pivot that its owner leaves as it is.
    pub(super) fn claim(&mut self, access: &Access, changes_nothing: Option<Val<'b>>) {
        let b = self.b;
        for (buffer, input) in self.buffers_of(access) {
            let Some(&claim) = self.plan.safeguards.claims.get(&(access.id, buffer)) else { continue };
            let is_here = match access.owners.len() {
                1 => b.bool(true),
                _ => self.parameter(Parameter::Nest(Argument::Address(input)), Ty::U64).eq(self.value(access.base)),
            };
            let ty = if self.plan.is_long && !self.plan.is_screened { Ty::U64 } else { Ty::U32 };
            let shadow =
                Pointer::global(self.parameter(Parameter::Shadow(input), Ty::U64), Format::Full(ty), Sharing::Volatile);
            let position =
                self.parameter(Parameter::ShadowStart(input), Ty::I64) + self.value(access.offset).to(Ty::I64);
            if self.plan.is_screened {
                self.needs.shadow_bits = 1;
                b.when(is_here, || self.screen(shadow, buffer, position, access.id));
            } else {
                self.needs.shadow_bits = ty.bits() as usize;
                let wanted = changes_nothing.unwrap_or(b.bool(false)).select(b.int(ty, code(Claim::Read)), code(claim));
                b.when(is_here, || self.stamp(shadow.offset(position), wanted, access.id));
            }
        }
    }

    /// At the start of an iteration, which has touched nothing yet.
    pub(super) fn start_screening(&mut self) {
        for &(_, buffer) in self.plan.safeguards.claims.keys().filter(|_| self.plan.is_screened) {
            self.last_screened.insert(buffer, self.b.variable(self.b.int(Ty::I64, -1)));
        }
    }

    /// An iteration may come back to the element that it touched last, as `a[k] = f(a[k])` does.
    fn screen(&mut self, bits: Pointer<'b>, buffer: usize, position: Val<'b>, access: u32) {
        let (b, last) = (self.b, self.last_screened[&buffer]);
        b.when(last.get().ne(position), || {
            last.set(position);
            let (position, together) = (position.to(Ty::U64), SCREENED_TOGETHER as u64);
            let word = bits.offset(position / together * WARP + position % WARP);
            let bit = b.int(Ty::U32, 1) << (position % together / WARP).to(Ty::U32);
            b.when((word.atomic(Atomic::Or, 0, bit) & bit).ne(0), || {
                let own = self.grid.iteration() + 1;
                self.record_clash(own, own, access)
            });
        });
    }

    fn stamp(&mut self, word: Pointer<'b>, wanted: Val<'b>, access: u32) {
        let (b, exclusive) = (self.b, wanted.lit(code(Claim::Exclusive)));
        let own = self.grid.iteration().to(wanted.ty()) + 1;
        // A writer expects to be the first, which saves it a trip to memory.
        let seen = b.variable(if wanted.id() == exclusive.id() { wanted.lit(0) } else { word.load(0) });
        b.repeat(|done| {
            let found = seen.get();
            let (claimed, owner, is_shared) = (found & (IS_SHARED - 1), found >> CLAIM_BITS, (found & IS_SHARED).ne(0));
            let (is_own, is_alike) = (owner.eq(own) & !is_shared, claimed.eq(wanted));
            b.leave_if((is_alike & (is_own | is_shared)) | (is_own & claimed.eq(exclusive)), done);
            b.when(found.ne(0) & !is_own & (!is_alike | wanted.eq(exclusive)), || {
                self.record_clash(own, owner, access)
            });
            let claim = found.eq(0).select(wanted, is_own.select(exclusive, wanted | IS_SHARED));
            seen.set(word.atomic(Atomic::ExchangeIf(found.id()), 0, (own << CLAIM_BITS) | claim));
            b.leave_if(seen.get().eq(found), done);
        });
    }

    fn record_clash(&mut self, own: Val<'b>, other: Val<'b>, access: u32) {
        let (Some(first), Some([_, cancelled])) = (self.reports.clash, self.stops) else {
            unreachable!("a checked loop has a record for its clash")
        };
        let (b, status) = (self.b, self.status());
        let earlier = status.atomic(Atomic::ExchangeIf(b.int(Ty::U64, 0).id()), first, own.to(Ty::U64));
        b.when(earlier.eq(0), || {
            status.store(first + 1, other.to(Ty::U64));
            status.store(first + 2, access);
        });
        b.leave(cancelled);
    }
}
