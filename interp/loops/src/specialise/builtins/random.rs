//! Random draws.
//!
//! Invariant: in a parallel loop a draw depends only on the stream, the iteration and the draws before it in that
//! iteration. A hot loop takes the very draws that the interpreter would.

use frit_gpu::element::Draws;
use frit_gpu::kernel::{Ty, Val};
use frit_gpu::{DType, Distribution, Variate};

use crate::inputs::{NumType, Path, Pattern};
use crate::nest::Node;
use crate::specialise::code::Args;
use crate::specialise::symbols::{Number, Sym};
use crate::specialise::{Specialiser, Step, unsupported};
use frit_interp::Value;

impl<'b> Specialiser<'_, 'b> {
    pub(super) fn random_builtin(&mut self, is_method: bool, name: &str, args: &Args<'b>) -> Step<Option<Sym<'b>>> {
        let (distribution, default) = match name {
            "_global_stream" => return self.input(Path::Generator).map(Some),
            "rand" | "random" | "_uniform" => (Distribution::Uniform, DType::Float64),
            "randn" | "standard_normal" | "_normal" => (Distribution::Normal, DType::Float64),
            "_bits" => (Distribution::Bits, DType::UInt64),
            "_sample" => return self.variate(args),

            _ => return Ok(None),
        };
        let bound = match (name, args.plain()) {
            _ if is_method => args.bind(["stream", "size", "dtype", "out"], 1),
            ("rand" | "randn", Some(shape @ [_, ..])) => {
                Some([self.input(Path::Generator)?, Sym::tuple(shape.to_vec()), Sym::NONE, Sym::NONE])
            }
            _ => match args.bind(["size"], 0) {
                Some([size]) => Some([self.input(Path::Generator)?, size, Sym::NONE, Sym::NONE]),
                None => None,
            },
        };
        let Some([Sym::Outer(generator), size, dtype, Sym::Known(Value::None)]) = bound else { return Ok(None) };
        let dtype = self.dtype_from(&dtype, default)?;
        let is_offered = if distribution == Distribution::Bits {
            matches!(dtype, DType::UInt32 | DType::UInt64)
        } else {
            dtype.is_float()
        };
        if !is_offered || self.inferred.inputs[generator].pattern != Pattern::Generator {
            return Ok(None);
        }
        if size.is_none() {
            let draw = self.draw(generator, distribution, dtype)?;
            // Sixty-four random bits do not fit in a compiled `int`, so they stay a `uint64`.
            return match dtype {
                DType::UInt64 if self.frame.code.is_library => Ok(Some(draw.into())),
                DType::UInt64 => unsupported!(self, "a draw has more than 63 bits"),
                _ => Ok(Some(draw.cast(if dtype.is_float() { NumType::FLOAT } else { NumType::INT }).into())),
            };
        }
        let extents = self.extents_from(&size)?;
        let view = self.allocate(dtype, &extents)?;
        self.for_each_index(&view.extents, &mut |this, index| {
            let (draw, place) = (this.draw(generator, distribution, dtype)?, this.element_view(&view, index));
            this.initialise(&place, draw.num());
            Ok(())
        })?;
        Ok(Some(Sym::Array(view)))
    }

    /// One variate of those that are found by rejection.
    fn variate(&mut self, args: &Args<'b>) -> Step<Option<Sym<'b>>> {
        let Some([Sym::Outer(generator), Sym::Known(name), Sym::Known(Value::None), given @ ..]) = args.plain() else {
            return Ok(None);
        };
        let as_float = |parameter: &Sym<'b>| match parameter {
            Sym::Number(number) => Some(number.cast(NumType::FLOAT).num().re),
            _ => None,
        };
        let parameters: Option<Vec<_>> = given.iter().map(as_float).collect();
        let Some((variate, parameters)) = name.as_str().and_then(Variate::named).zip(parameters) else {
            return Ok(None);
        };
        let [key, block, substream] = self.next_block(*generator)?;
        Ok(Some(Number::new(variate.draw(key, block, substream, &parameters), true).into()))
    }

    /// The first element of the stream's next block.
    fn draw(&mut self, generator: usize, distribution: Distribution, dtype: DType) -> Step<Number<'b>> {
        let [key, first_block, substream] = self.next_block(generator)?;
        Ok(Number::new(Draws { distribution, dtype, key, first_block, substream }.at(self.b.int(Ty::U32, 0)), false))
    }

    /// Takes a block of the stream: its key, its number and its substream.
    fn next_block(&mut self, generator: usize) -> Step<[Val<'b>; 3]> {
        // Two names for one generator must share its position.
        let value = &self.bound.values[generator];
        let is_other = |(other, known): (usize, &Value)| other != generator && known.is(value);
        if !self.is_parallel() && self.bound.values.iter().enumerate().any(is_other) {
            unsupported!(self, "a generator is used under two names");
        }
        let block = [(); 3].map(|()| self.b.opaque(Ty::U64));
        self.nest.push(Node::Draw(generator, block.map(Val::id)));
        Ok(block)
    }
}
