//! Random draws.
//!
//! Invariant: in a parallel loop a draw depends only on the stream, the iteration and the draws before it in that
//! iteration. A hot loop takes the very draws that the interpreter would.

use frit_gpu::element::{Draws, draws_per_block};
use frit_gpu::kernel::{Ty, Val};
use frit_gpu::{DType, Distribution, Variate};

use super::{Primitives, rest, text_of};
use crate::inputs::{NumType, Path, Pattern};
use crate::nest::Node;
use crate::specialise::symbols::{Int, Number, Sym};
use crate::specialise::{Specialiser, Staged, unsupported};
use frit_interp::Value;

pub(super) const PRIMITIVES: Primitives = &[
    ("numpy.random.rand", |this, args| this.global_draws(Distribution::Uniform, spelled_out(&args[0]))),
    ("numpy.random.randn", |this, args| this.global_draws(Distribution::Normal, spelled_out(&args[0]))),
    ("numpy.random.random", |this, args| this.global_draws(Distribution::Uniform, &args[0])),
    ("numpy.random.standard_normal", |this, args| this.global_draws(Distribution::Normal, &args[0])),
    ("numpy.random._uniform", |this, args| this.draws(Distribution::Uniform, args)),
    ("numpy.random._normal", |this, args| this.draws(Distribution::Normal, args)),
    ("numpy.random._bits", |this, args| this.draws(Distribution::Bits, args)),
    ("numpy.random._sample", |this, args| this.variates(args)),
];

/// The size that `rand(3, 4)` asks for.
fn spelled_out<'s, 'b>(extents: &'s Sym<'b>) -> &'s Sym<'b> {
    if rest(extents).is_empty() { &Sym::NONE } else { extents }
}

impl<'b> Specialiser<'_, 'b> {
    fn global_draws(&mut self, distribution: Distribution, size: &Sym<'b>) -> Staged<Sym<'b>> {
        let stream = self.input(Path::Generator)?;
        self.draws(distribution, &[stream, size.clone(), Sym::NONE, Sym::NONE])
    }

    fn stream_from(&self, sym: &Sym<'b>) -> Staged<usize> {
        match *sym {
            Sym::Outer(input) if self.inferred.inputs[input].pattern == Pattern::Generator => Ok(input),
            _ => Err(self.unexpected("drawing from", sym)),
        }
    }

    /// From `stream`, `size`, `dtype` and `out`.
    fn draws(&mut self, distribution: Distribution, args: &[Sym<'b>]) -> Staged<Sym<'b>> {
        let (generator, dtype) = (self.stream_from(&args[0])?, self.dtype_from(&args[2])?.unwrap_or(DType::Float64));
        let is_offered = match distribution {
            Distribution::Bits => matches!(dtype, DType::UInt32 | DType::UInt64),
            _ => dtype.is_float(),
        };
        if !is_offered || !args[3].is_none() {
            return Err(self.no_form("random"));
        }
        if !args[1].is_none() {
            return match self.is_parallel() {
                true => self.array_of_draws(dtype, &args[1], &mut |this, _| this.draw(generator, distribution, dtype)),
                false => self.interpreters_draws(generator, distribution, dtype, &args[1]),
            };
        }
        // Sixty-four random bits do not fit in a compiled `int`. Only the library asks for them, and takes a `uint64` too.
        let ty = match dtype {
            DType::UInt64 => NumType::numpy(dtype),
            _ => NumType::python(if dtype.is_float() { DType::Float64 } else { DType::Int64 }),
        };
        Ok(self.draw(generator, distribution, dtype)?.cast(ty).into())
    }

    /// An array that takes the whole of each block, as the interpreter's does.
    fn interpreters_draws(
        &mut self,
        generator: usize,
        distribution: Distribution,
        dtype: DType,
        size: &Sym<'b>,
    ) -> Staged<Sym<'b>> {
        let view = self.extents_from(size).and_then(|extents| self.allocate(dtype, &extents))?;
        let (count, per_block) = (self.size(&view.extents).val.to(Ty::U64), draws_per_block(dtype));
        let [key, first_block, substream] = self.next_blocks(generator, (count + (per_block - 1)) / per_block)?;
        let draws = Draws { distribution, dtype, key, first_block, substream };
        self.for_each_index(&view.extents, &mut |this, index| {
            let place = this.element_view(&view, index);
            this.initialise(&place, draws.at(place.offset));
            Ok(())
        })?;
        Ok(Sym::Array(view))
    }

    fn array_of_draws(
        &mut self,
        dtype: DType,
        size: &Sym<'b>,
        draw: &mut dyn FnMut(&mut Self, &[Int<'b>]) -> Staged<Number<'b>>,
    ) -> Staged<Sym<'b>> {
        if !self.is_parallel() {
            unsupported!(self, "it draws arrays by rejection");
        }
        let view = self.extents_from(size).and_then(|extents| self.allocate(dtype, &extents))?;
        self.for_each_index(&view.extents, &mut |this, index| {
            let (drawn, place) = (draw(this, index)?, this.element_view(&view, index));
            this.initialise(&place, drawn.num());
            Ok(())
        })?;
        Ok(Sym::Array(view))
    }

    /// Those that are found by rejection, from `stream`, `variate`, `size` and the parameters.
    fn variates(&mut self, args: &[Sym<'b>]) -> Staged<Sym<'b>> {
        let generator = self.stream_from(&args[0])?;
        let variate = text_of(&args[1]).and_then(Variate::named).ok_or_else(|| self.no_form("random"))?;
        let draw = &mut |this: &mut Self, index: &[Int<'b>]| {
            let parameter = |given: &Sym<'b>| match given.is_array() {
                true => this.element(given, index).and_then(|element| this.real(&element.into())),
                false => this.real(given),
            };
            let parameters = rest(&args[3]).iter().map(parameter).collect::<Staged<Vec<_>>>()?;
            let [key, block, substream] = this.next_block(generator)?;
            Ok(Number::new(variate.draw(key, block, substream, &parameters), true))
        };
        if args[2].is_none() {
            draw(self, &[]).map(Sym::from)
        } else {
            self.array_of_draws(variate.dtype(), &args[2], draw)
        }
    }

    /// The first element of the stream's next block.
    fn draw(&mut self, generator: usize, distribution: Distribution, dtype: DType) -> Staged<Number<'b>> {
        let [key, first_block, substream] = self.next_block(generator)?;
        Ok(Number::new(Draws { distribution, dtype, key, first_block, substream }.at(self.b.int(Ty::U32, 0)), false))
    }

    /// Takes a block of the stream: its key, its number and its substream.
    fn next_block(&mut self, generator: usize) -> Staged<[Val<'b>; 3]> {
        self.next_blocks(generator, self.b.int(Ty::U64, 1))
    }

    fn next_blocks(&mut self, generator: usize, count: Val<'b>) -> Staged<[Val<'b>; 3]> {
        // Two names for one generator must share its position.
        let value = &self.bound.values[generator];
        let is_other = |(other, known): (usize, &Value)| other != generator && known.is(value);
        if !self.is_parallel() && self.bound.values.iter().enumerate().any(is_other) {
            unsupported!(self, "a generator is used under two names");
        }
        let block = [(); 3].map(|()| self.b.opaque(Ty::U64));
        self.nest.push(Node::Draw(generator, count.id(), block.map(Val::id)));
        Ok(block)
    }
}
