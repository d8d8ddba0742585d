//! The kernels that update a buffer at computed positions.
//!
//! Invariant: a position outside the buffer is skipped.

use super::marks::Marks;
use crate::array::DType;
use crate::element::{Elements, Func, Num, Signature};
use crate::error::Result;
use crate::graph::{Invocation, Routine};
use crate::kernel::{Atomic, Format, Sharing, Ty, Val};
use crate::routines::block::WARP;
use crate::routines::feed::{CHUNK_UNIT, Feed, LONGEST_CHUNK, Pass};
use crate::routines::fold::identity;

/// The sizes of a block's own bins: one that leaves the occupancy whole on every card, and all that a block may have.
const BIN_BYTES: [usize; 2] = [8 << 10, 48 << 10];

/// The one set of bins that a block's atomics share is worth clearing and adding in if it has this many updates for each.
const UPDATES_PER_SHARED_BIN: usize = 8;

/// How many places a block keeps in shared memory if it cannot keep them all. It is a power of two.
const CACHED_PLACES: u32 = 512;

/// More claims than this leave the cache. Then every update is made at once, and only those that met make claims.
const CACHED_CLAIMS_PER_PROCESSOR: usize = 1 << 16;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Update {
    Assign,
    /// The place's element is the first operand, and the value is the second, if there is one.
    Apply(Signature),
    /// Adds 1 to an `int64`, and takes no values.
    Count,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Method {
    /// No two updates of a place can differ in effect.
    AnyOrder,
    /// One thread does everything.
    InOrder,
    Atomic,
    /// Each assignment claims its place, and the latest claim is the one to write.
    Claim,
    /// Positions are sorted, and the last of equal ones stands for them all.
    LastOfRun,
    /// Positions are sorted, and the thread that has the first of equal ones works through them.
    Runs,
}

/// Takes the target, then integer positions, then values.
#[derive(Clone, Copy, Hash)]
pub struct Scatter {
    pub update: Update,
    pub method: Method,
}

/// Whether narrowing the operands of this integer function gives the same as narrowing its result.
pub fn wraps(func: Func) -> bool {
    matches!(func, Func::Add | Func::Multiply | Func::BitwiseAnd | Func::BitwiseOr | Func::BitwiseXor)
}

impl Update {
    pub fn signature(self) -> Option<Signature> {
        if let Update::Apply(signature) = self { Some(signature) } else { None }
    }

    /// The atomic instruction that makes this update of an element of `dtype`, and the function that it computes.
    pub fn atomic(self, dtype: DType, allow_floats: bool) -> Option<(Atomic, Func)> {
        let Update::Apply(Signature { func, output, .. }) = self else {
            return (self == Update::Count).then_some((Atomic::Add, Func::Add));
        };
        let on_integers = dtype.is_integer() && (output == dtype || (output.is_integer() && wraps(func)));
        let on_floats = allow_floats && dtype.is_float() && output.is_float();
        match func {
            _ if dtype.size() < 4 => None,
            Func::Add if on_integers || on_floats => Some((Atomic::Add, Func::Add)),
            _ if !on_integers => None,
            Func::Maximum | Func::Fmax => Some((Atomic::Max, func)),
            Func::Minimum | Func::Fmin => Some((Atomic::Min, func)),
            Func::BitwiseAnd => Some((Atomic::And, func)),
            Func::BitwiseOr => Some((Atomic::Or, func)),
            Func::BitwiseXor => Some((Atomic::Xor, func)),
            _ => None,
        }
    }

    /// What the atomic instruction takes.
    fn operand<'b>(self, inputs: &[Num<'b>], dtype: DType) -> Val<'b> {
        let Update::Apply(signature) = self else { return inputs[0].re.builder().int(dtype.register(), 1) };
        inputs[1].cast(signature.inputs[1]).cast(dtype).re
    }
}

impl Routine for Scatter {
    fn name(&self) -> &'static str {
        if self.update == Update::Count { "bincount" } else { "scatter" }
    }

    fn fused_inputs(&self) -> usize {
        if self.update == Update::Count { 1 } else { 2 }
    }

    fn updates_first_input(&self) -> bool {
        true
    }

    fn run(&self, call: &Invocation<'_>) -> Result<()> {
        let (pass, device, output) = (Pass::new(call), call.device, &call.output);
        // Any method on the CPU may come down to one thread.
        let may_be_serial = matches!(self.method, Method::InOrder | Method::Runs) || !pass.has_warps();
        let is_long = pass.is_long() || (may_be_serial && pass.is_long_run(pass.producer.size()));
        // Counts that fail are dropped. Half of any other update could not be taken up again, so it has to be undone.
        let is_count = self.update == Update::Count;
        if is_count || !is_long {
            return Launch { update: self.update, call, pass: Pass { may_stop: is_count, ..pass } }.by(self.method);
        }
        let before = device.allocate(output.layout.size() * output.dtype.size())?;
        // SAFETY: the output is dense, and the two are allocations of this size.
        let copy = |to: u64, from: u64| unsafe { device.backend().copy(to, from, before.bytes()) };
        copy(before.address(), output.address())?;
        let outcome = Launch { update: self.update, call, pass }.by(self.method);
        if outcome.is_err() {
            copy(output.address(), before.address())?;
        }
        outcome
    }
}

struct Launch<'a> {
    update: Update,
    call: &'a Invocation<'a>,
    pass: Pass<'a>,
}

/// The buffer, inside a kernel.
struct Destination<'b> {
    update: Update,
    elements: Elements<'b>,
    places: Val<'b>,
}

impl<'b> Destination<'b> {
    fn if_within(&self, position: Num<'b>, then: impl FnOnce(Val<'b>)) {
        let place = position.re.to(Ty::U64);
        place.builder().when(place.lt(self.places), || then(place));
    }

    /// With no marks, any place may be.
    fn if_crowded(&self, marks: Option<Marks<'b>>, position: Num<'b>, then: impl FnOnce(Val<'b>)) {
        self.if_within(position, |place| match marks {
            Some(marks) => place.builder().when(marks.is_crowded(place), || then(place)),
            None => then(place),
        });
    }

    fn update(&self, inputs: &[Num<'b>]) {
        self.if_within(inputs[0], |place| {
            let updated = match self.update {
                Update::Assign => inputs[1],
                Update::Apply(signature) => signature.apply(&[self.elements.load(place), inputs[1]]),
                Update::Count => self.elements.load(place).map(|count| count + 1),
            };
            self.elements.store(place, updated.cast(self.elements.dtype));
        });
    }
}

impl Launch<'_> {
    fn by(&self, method: Method) -> Result<()> {
        match method {
            _ if self.pass.producer.size() == 0 => Ok(()),
            Method::AnyOrder => self.plain("scatter", self.pass),
            Method::InOrder => self.in_order(),
            Method::Atomic => self.atomic(),
            Method::Claim => self.claim(),
            Method::LastOfRun | Method::Runs => self.runs(method),
        }
    }

    fn places(&self) -> usize {
        self.call.output.layout.size()
    }

    fn launch(
        &self,
        name: &str,
        pass: Pass<'_>,
        variant: usize,
        args: &[u64],
        build: impl for<'b> FnOnce(&Feed<'b>, &Destination<'b>),
    ) -> Result<()> {
        let (update, dtype) = (self.update, self.call.output.dtype);
        let args = [&[self.call.output.address(), self.places() as u64], args].concat();
        pass.launch(name, (update, dtype, variant), &args, |feed| {
            let elements = Elements::param(feed.block.b, dtype, Sharing::Plain);
            build(feed, &Destination { update, elements, places: feed.block.b.param(Ty::U64) });
        })
    }

    fn plain(&self, name: &str, pass: Pass<'_>) -> Result<()> {
        self.launch(name, pass, 0, &[], |feed, target| feed.each(|_, inputs| target.update(inputs)))
    }

    fn in_order(&self) -> Result<()> {
        self.plain("scatter_in_order", self.pass.alone())
    }

    fn atomic(&self) -> Result<()> {
        let (update, dtype, pass) = (self.update, self.call.output.dtype, self.pass);
        let Some((op, func)) = update.atomic(dtype, true) else { return self.in_order() };
        let bin_dtype = if update == Update::Count { DType::UInt32 } else { dtype };
        let least = (self.places() * UPDATES_PER_SHARED_BIN).next_multiple_of(CHUNK_UNIT);
        let bin_bytes = BIN_BYTES.into_iter().find(|&bytes| self.places() * bin_dtype.size() <= bytes);
        match bin_bytes.filter(|_| pass.producer.size() >= least) {
            Some(bytes) => {
                let (threads, chunk) = if pass.has_warps() { (16 * WARP, 2 * pass.chunk) } else { (1, pass.chunk) };
                let pass = Pass { threads, chunk: chunk.clamp(least, LONGEST_CHUNK), ..pass };
                self.launch("scatter_to_bins", pass, bytes, &[], |feed, target| {
                    let bins = feed.block.shared(bin_dtype, (bytes / bin_dtype.size()) as u32);
                    through_bins(feed, target, bins, op, func);
                })
            }
            None if pass.has_warps() => self.launch("scatter_atomic", pass, 0, &[], |feed, target| {
                through_cache(feed, target, feed.block.shared(bin_dtype, CACHED_PLACES), op, func);
            }),
            None => self.in_order(),
        }
    }

    fn claim(&self) -> Result<()> {
        let (claim_ty, device) = (self.pass.producer.index_type().unsigned(), self.call.device);
        let claims = device.allocate_zeroed(self.places() * claim_ty.bits() as usize / 8)?;
        let has_marks = self.places() >= CACHED_CLAIMS_PER_PROCESSOR * device.target().processors as usize;
        let marks = device.allocate_zeroed(if has_marks { Marks::bytes(self.places()) } else { 0 })?;
        if has_marks {
            self.launch("scatter_marking", self.pass, 0, &[marks.address()], |feed, target| {
                let marks = Marks::param(feed.block.b);
                feed.each(|_, inputs| {
                    target.if_within(inputs[0], |place| {
                        target.elements.store(place, inputs[1]);
                        marks.visit(place);
                    });
                });
            })?;
        }
        let (variant, args) = (usize::from(has_marks), [claims.address(), marks.address()]);
        self.launch("scatter_claim", self.pass, variant, &args, |feed, target| {
            let (block, b) = (feed.block, feed.block.b);
            let claims = b.pointer_param(Format::Full(claim_ty), Sharing::Volatile);
            let marks = Some(Marks::param(b)).filter(|_| has_marks);
            // From the last update back, so that most claims on a crowded place see that they have lost already.
            Marks::if_any_crowded(marks, || {
                block.spread(feed.end - feed.start, |offset| {
                    let index = feed.size - 1 - feed.start - offset;
                    target.if_crowded(marks, feed.at(index, 1)[0], |place| {
                        b.when(claims.load(place).lt(index), || _ = claims.atomic(Atomic::Max, place, index));
                    });
                });
            });
        })?;
        self.launch("scatter_claimed", self.pass, variant, &args, |feed, target| {
            let claims = feed.block.b.pointer_param(Format::Full(claim_ty), Sharing::ReadOnly);
            let marks = Some(Marks::param(feed.block.b)).filter(|_| has_marks);
            Marks::if_any_crowded(marks, || {
                feed.each(|index, inputs| {
                    target.if_crowded(marks, inputs[0], |place| {
                        feed.block.b.when(claims.load(place).eq(index), || target.elements.store(place, inputs[1]));
                    });
                });
            });
        })
    }

    fn runs(&self, method: Method) -> Result<()> {
        let pass = self.pass.with_runs_of(if method == Method::Runs { self.pass.producer.size() } else { 1 });
        self.launch("scatter_sorted", pass, method as usize, &[], |feed, target| {
            let (b, key_at) = (feed.block.b, |index| feed.at(index, 1)[0].re);
            feed.block.spread(feed.end - feed.start, |offset| {
                let (index, last) = (feed.start + offset, feed.size - 1);
                let key = key_at(index);
                if method == Method::LastOfRun {
                    let ends_run = index.eq(last) | key_at((index + 1).min(last)).ne(key);
                    return b.when(ends_run, || target.update(&feed.at(index, 1)));
                }
                b.block(|done| {
                    b.leave_if(index.ne(0) & key_at(index.max(1) - 1).eq(key), done);
                    feed.range(index, feed.size, 1, |index| {
                        let inputs = feed.at(index, 1);
                        b.leave_if(inputs[0].re.ne(key), done);
                        target.update(&inputs);
                    });
                });
            });
        })
    }
}

/// The block updates bins of its own, where a crowd costs little, and then merges them into the target.
fn through_bins<'b>(feed: &Feed<'b>, target: &Destination<'b>, bins: Elements<'b>, op: Atomic, func: Func) {
    let (block, b, places) = (feed.block, feed.block.b, target.places.to(Ty::U32));
    let empty = Num::constant(b, identity(func, bins.dtype).expect("an atomic function has an identity"));
    block.spread(places, |bin| bins.store(bin, empty));
    b.barrier();
    feed.each(|_, inputs| {
        let (position, operand) =
            (inputs[0].re.to(inputs[0].re.ty().unsigned()), target.update.operand(inputs, bins.dtype));
        b.when(position.lt(places.to(position.ty())), || {
            if block.threads > 1 {
                bins.pointer.atomic(op, position, operand);
            } else {
                let merge = Signature { func, inputs: [bins.dtype; 3], output: bins.dtype };
                bins.store(position, merge.apply(&[bins.load(position), Num::real(bins.dtype, operand)]));
            }
        });
    });
    b.barrier();
    block.spread(places, |bin| {
        let value = bins.load(bin);
        b.when(value.re.ne(empty.re), || {
            _ = target.elements.pointer.atomic(op, bin, value.cast(target.elements.dtype).re)
        });
    });
}

/// Each of the block's bins goes to the first place that asks for it, and other places are updated directly. A crowded
/// place most likely asks first, and its updates then do not queue up in memory.
fn through_cache<'b>(feed: &Feed<'b>, target: &Destination<'b>, bins: Elements<'b>, op: Atomic, func: Func) {
    let (block, b, Elements { dtype, pointer: elements }) = (feed.block, feed.block.b, target.elements);
    let (owners, nobody) = (b.shared(Format::Full(Ty::U32), CACHED_PLACES), b.int(Ty::U32, u32::MAX));
    let empty = Num::constant(b, identity(func, bins.dtype).expect("an atomic function has an identity"));
    block.spread(nobody.lit(CACHED_PLACES), |bin| {
        owners.store(bin, nobody);
        bins.store(bin, empty);
    });
    b.barrier();
    feed.each(|_, inputs| {
        target.if_within(inputs[0], |place| {
            // The golden ratio spreads out places that are evenly spaced.
            let own = place.min(u32::MAX).to(Ty::U32);
            let bin = (own * 0x9E37_79B9_u32) >> (32 - CACHED_PLACES.ilog2());
            let owner = owners.atomic(Atomic::ExchangeIf(nobody.id()), bin, own);
            b.if_else(
                (owner.eq(own) | owner.eq(nobody)) & own.ne(nobody),
                || _ = bins.pointer.atomic(op, bin, target.update.operand(inputs, bins.dtype)),
                || _ = elements.atomic(op, place, target.update.operand(inputs, dtype)),
            );
        });
    });
    b.barrier();
    block.spread(nobody.lit(CACHED_PLACES), |bin| {
        let owner = owners.load(bin);
        b.when(owner.ne(nobody), || _ = elements.atomic(op, owner, bins.load(bin).cast(dtype).re));
    });
}
