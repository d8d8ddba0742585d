//! What each of the library's random generators holds: a position in a stream of bits that is the same on every device.
//! Invariant: a single draw is the first element of the stream's next block, however it comes to be computed.

use std::cell::{Cell, RefCell};
use std::hash::{BuildHasher, RandomState};
use std::rc::Rc;

use frit_gpu::element::draws_per_block;
use frit_gpu::{Array, DType, Distribution, RandomStream, Scalar};

use crate::{Interpreter, Object, Result};

/// Single draws are computed this many at a time, so that a scalar loop does not launch a kernel for each.
const LOOKAHEAD_BLOCKS: usize = 1024;

pub struct Generator {
    pub stream: Cell<RandomStream>,
    /// How many it has spawned.
    pub children: Cell<u64>,
    lookaheads: RefCell<Vec<Lookahead>>,
}

/// The single draws of one kind that the blocks from `start` on would give.
struct Lookahead {
    kind: (Distribution, DType),
    start: RandomStream,
    draws: Vec<Scalar>,
}

/// A stream that differs on every run.
impl Default for Generator {
    fn default() -> Generator {
        Generator::new(RandomStream::seeded(&[RandomState::new().hash_one(0), RandomState::new().hash_one(1)]))
    }
}

impl Generator {
    pub fn new(stream: RandomStream) -> Generator {
        Generator { stream: Cell::new(stream), children: Cell::new(0), lookaheads: RefCell::default() }
    }

    /// The next of a series of independent generators, which does not depend on how far this one has drawn.
    pub fn spawn(&self) -> Generator {
        let child = self.children.replace(self.children.get().wrapping_add(1));
        Generator::new(RandomStream::seeded(&[self.stream.get().key, child]))
    }

    /// The generator behind `rand`, `randn` and the other functions of `numpy.random`.
    pub fn global(interp: &mut Interpreter) -> Rc<Generator> {
        interp.state::<Option<Rc<Generator>>>().get_or_insert_default().clone()
    }

    /// The same, unless nothing has seeded it or drawn from it yet.
    pub fn global_if_used(interp: &mut Interpreter) -> Option<Rc<Generator>> {
        interp.state::<Option<Rc<Generator>>>().clone()
    }

    pub fn draw(
        &self,
        interp: &Interpreter,
        distribution: Distribution,
        shape: &[usize],
        dtype: DType,
    ) -> Result<Array> {
        let mut stream = self.stream.get();
        let draws = interp.runtime().random(&mut stream, distribution, shape, dtype)?;
        self.stream.set(stream);
        Ok(draws)
    }

    pub fn draw_one(&self, interp: &Interpreter, distribution: Distribution, dtype: DType) -> Result<Scalar> {
        let (stream, kind, mut lookaheads) = (self.stream.get(), (distribution, dtype), self.lookaheads.borrow_mut());
        let known = lookaheads.iter().filter(|ahead| ahead.kind == kind && ahead.start.key == stream.key);
        let draw = match known
            .filter_map(|ahead| ahead.draws.get(stream.block.wrapping_sub(ahead.start.block) as usize))
            .next()
        {
            Some(&draw) => draw,
            None => {
                let (runtime, per_block) = (interp.runtime(), usize::from(draws_per_block(dtype)));
                let all = runtime.random(&mut stream.clone(), distribution, &[LOOKAHEAD_BLOCKS * per_block], dtype)?;
                let draws: Vec<Scalar> = runtime.to_scalars(&all)?.into_iter().step_by(per_block).collect();
                let first = draws[0];
                lookaheads.retain(|ahead| ahead.kind != kind);
                lookaheads.push(Lookahead { kind, start: stream, draws });
                first
            }
        };
        self.stream.set(RandomStream { block: stream.block.wrapping_add(1), ..stream });
        Ok(draw)
    }
}

impl Object for Generator {
    fn type_name(&self) -> &str {
        "RandomStream"
    }
}
