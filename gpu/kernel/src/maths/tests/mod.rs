//! Measures every maths function against references that share no code with it.
//!
//! Invariant: these run on the host. That back ends give the same bits is part of `frit_device::conformance`.

mod against_libm;
mod exact;
mod recorded;
mod speed;

use std::sync::Arc;

use super::catalogue::{SUBJECTS, Samples, Subject};
use crate::ir::{Const, Function, Ty};

const FLOATS: [Ty; 2] = [Ty::F32, Ty::F64];

/// A function in one type, ready to run on the host.
struct Instance {
    subject: &'static Subject,
    ty: Ty,
    function: Arc<Function>,
}

impl Instance {
    fn new(name: &str, ty: Ty) -> Instance {
        let subject = SUBJECTS.iter().find(|subject| subject.name == name).expect(name);
        Instance { subject, ty, function: subject.function(ty) }
    }

    fn eval(&self, args: &[f64]) -> Vec<f64> {
        let args: Vec<Const> = args.iter().map(|&arg| Const::float(self.ty, arg)).collect();
        self.function.eval(&args).iter().map(|result| result.as_float()).collect()
    }
}

fn round_to(ty: Ty, x: f64) -> f64 {
    Const::float(ty, x).as_float()
}

/// The spacing of the type's floats around `x`.
fn ulp(ty: Ty, x: f64) -> f64 {
    let (epsilon, min_normal) = match ty {
        Ty::F32 => (f32::EPSILON.into(), f32::MIN_POSITIVE.into()),
        _ => (f64::EPSILON, f64::MIN_POSITIVE),
    };
    f64::from_bits(x.to_bits() & f64::INFINITY.to_bits()).max(min_normal) * epsilon
}

/// Equal to the sign of a zero, and with all NaNs alike.
fn same(a: f64, b: f64) -> bool {
    a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan())
}

/// How many ULPs `got` is from a true value `above` ULPs over `wanted`. A wrong special value is infinitely far.
fn error(ty: Ty, got: f64, wanted: f64, above: f64) -> f64 {
    if !got.is_finite() || !wanted.is_finite() || (got == 0.0 && wanted == 0.0) {
        return if same(got, round_to(ty, wanted)) { 0.0 } else { f64::INFINITY };
    }
    ((got - wanted) / ulp(ty, wanted) - above).abs()
}

/// The worst error seen of one function.
#[derive(Default)]
struct Worst {
    error: f64,
    case: String,
}

impl Worst {
    fn note(&mut self, error: f64, case: impl FnOnce() -> String) {
        if error > self.error {
            *self = Worst { error, case: case() };
        }
    }

    /// Prints the error, for `--nocapture`, and describes it if it is more than `slack` over the function's bound.
    fn report(self, instance: &Instance, slack: f64) -> Option<String> {
        let line = format!("{} {:?}: {:.2} ULP at {}", instance.subject.name, instance.ty, self.error, self.case);
        println!("{line}");
        (self.error > instance.subject.bound + slack).then_some(line)
    }
}

/// Every combination of special values for the first two arguments, then `count` random lists.
fn argument_lists(ty: Ty, arity: usize, count: usize) -> Vec<Vec<f64>> {
    let mut samples = Samples::default();
    let special = Samples::SPECIAL.iter().flat_map(|&x| [round_to(ty, x), round_to(ty, -x)]);
    let mut lists: Vec<Vec<f64>> = special.clone().map(|x| vec![x]).collect();
    if arity > 1 {
        lists = lists.iter().flat_map(|first| special.clone().map(|y| vec![first[0], y])).collect();
    }
    lists.resize(lists.len() + count, vec![]);
    lists.iter_mut().for_each(|list| list.resize_with(arity, || samples.draw(ty).as_float()));
    lists
}
