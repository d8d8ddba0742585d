//! Arrays of the random variates that are found by rejection: each element loops until it accepts one.
//!
//! Invariant: the stream moves on by one block for each element, however many attempts that took.

use super::feed::Pass;
use crate::array::{Array, DType};
use crate::element::{Elements, RandomStream, Variate};
use crate::error::{Result, bail};
use crate::graph::{Invocation, Routine};
use crate::kernel::{Sharing, Ty, Val};
use crate::runtime::Runtime;

impl Runtime {
    /// The stream's next variates, which it then moves past. The parameters broadcast to `shape`.
    pub fn sample(
        &self,
        stream: &mut RandomStream,
        variate: Variate,
        parameters: &[Array],
        shape: &[usize],
    ) -> Result<Array> {
        if parameters.len() != variate.parameters() {
            bail!(Type, "{variate:?} takes {} parameters, not {}", variate.parameters(), parameters.len());
        }
        let spread = |parameter| self.as_dtype(parameter, DType::Float64)?.broadcast_to(shape);
        let inputs = parameters.iter().map(spread).collect::<Result<Vec<_>>>()?;
        let inputs: Vec<&Array> = inputs.iter().collect();
        let values = match self.tiny_sample(*stream, variate, &inputs)? {
            Some(values) => values,
            None => self.routine(Sample { variate, stream: *stream }, &inputs, shape, variate.dtype())?,
        };
        stream.block = stream.block.wrapping_add(values.size() as u64);
        Ok(values)
    }
}

struct Sample {
    variate: Variate,
    stream: RandomStream,
}

impl Routine for Sample {
    fn name(&self) -> &'static str {
        "sampling by rejection"
    }

    fn fused_inputs(&self) -> usize {
        self.variate.parameters()
    }

    fn run(&self, call: &Invocation<'_>) -> Result<()> {
        let Sample { variate, stream } = *self;
        Pass::new(call).launch("sample", variate, &[stream.key, stream.block, call.output.address()], |feed| {
            let b = feed.block.b;
            let (key, first_block) = (b.param(Ty::U64), b.param(Ty::U64));
            let output = Elements::param(b, variate.dtype(), Sharing::Plain);
            b.range(feed.start + feed.block.thread.to(feed.start.ty()), feed.end, feed.block.threads, |at| {
                let parameters: Vec<Val<'_>> = feed.at(at, 1).iter().map(|parameter| parameter.re).collect();
                output.store(at, variate.draw(key, first_block + at.to(Ty::U64), key.lit(0), &parameters));
            });
        })
    }
}
