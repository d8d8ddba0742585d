//! What each of the library's random generators holds: a position in a stream of bits that is the same on every device.
//! Invariant: a single draw is the first element of the stream's next block, however it comes to be computed.

use std::cell::Cell;
use std::hash::{BuildHasher, RandomState};
use std::rc::Rc;

use frit_gpu::{Array, DType, Distribution, RandomStream, Scalar};

use crate::{Interpreter, Object, Result};

pub struct Generator {
    pub stream: Cell<RandomStream>,
    /// How many it has spawned.
    pub children: Cell<u64>,
}

/// A stream that differs on every run.
impl Default for Generator {
    fn default() -> Generator {
        Generator::new(RandomStream::seeded(&[RandomState::new().hash_one(0), RandomState::new().hash_one(1)]))
    }
}

impl Generator {
    pub fn new(stream: RandomStream) -> Generator {
        Generator { stream: Cell::new(stream), children: Cell::new(0) }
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
        let mut stream = self.stream.get();
        let draw = interp.runtime().draw_one(&mut stream, distribution, dtype)?;
        self.stream.set(stream);
        Ok(draw)
    }
}

impl Object for Generator {
    fn type_name(&self) -> &str {
        "RandomStream"
    }
}
