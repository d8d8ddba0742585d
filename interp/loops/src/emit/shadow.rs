//! Checks, as the loop runs, the accesses that could not be proved apart. This is Rauchwerger and Padua's LRPD test,
//! made at each access rather than afterwards.
//!
//! Each element has a shadow word: 0, or the latest iteration to claim it plus 1, whether others have too, and the claim.
//! Invariant: the claim comes before the access, and whichever of two clashing claims is second stops its thread.

use frit_gpu::kernel::{Atomic, Format, Pointer, Sharing, Ty, Val};

use super::Emitter;
use crate::depend::Claim;
use crate::nest::{Access, Argument};
use crate::program::Parameter;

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
        let (b, ty) = (self.b, if self.plan.is_long { Ty::U64 } else { Ty::U32 });
        for (buffer, input) in self.buffers_of(access) {
            let Some(&claim) = self.plan.safeguards.claims.get(&(access.id, buffer)) else { continue };
            self.needs.shadow_word_bytes = ty.bits() as usize / 8;
            let shadow =
                Pointer::global(self.parameter(Parameter::Shadow(input), Ty::U64), Format::Full(ty), Sharing::Volatile);
            let word = shadow.offset(self.value(access.offset));
            let wanted = changes_nothing.unwrap_or(b.bool(false)).select(b.int(ty, code(Claim::Read)), code(claim));
            let is_here = match access.owners.len() {
                1 => b.bool(true),
                _ => self.parameter(Parameter::Nest(Argument::Address(input)), Ty::U64).eq(self.value(access.base)),
            };
            b.when(is_here, || self.stamp(word, wanted, access.id));
        }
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
