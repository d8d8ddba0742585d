//! Runs the kernels' own IR for one element on the host: interpreted at first, and compiled once it is much used.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::column::{Column, Pair};
use super::native::{Native, native};
use crate::array::{DType, Operand, Scalar};
use crate::device::{Compiled, Device, DeviceId};
use crate::element::{Argument, Distribution, Draws, Func, Num, RandomStream, Resolved, Signature, Variate};
use crate::error::{Result, bail};
use crate::kernel::{Builder, Const, Format, Function, Kernel, Sharing, Ty, Val};
use crate::runtime::Runtime;

/// Interpreting this many instructions takes about as long as compiling a function.
const WORTH_COMPILING: usize = 1 << 18;

/// Entering the IR's interpreter takes as long as this many instructions, and a draw by rejection has about that many.
const CALL_COST: u32 = 8;
const VARIATE_COST: u32 = 600;

pub type Functions = RefCell<FxHashMap<Meaning, Rc<Generated>>>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Meaning {
    Apply(Signature),
    /// Takes the key, the first block and the position.
    Draw(Distribution, DType),
    /// Takes the key, the block and the parameters.
    Sample(Variate),
}

impl Meaning {
    fn operands(self) -> SmallVec<[DType; 5]> {
        match self {
            Meaning::Apply(signature) => signature.inputs[..signature.func.arity()].into(),
            Meaning::Draw(..) => smallvec![DType::UInt64; 3],
            Meaning::Sample(variate) => [DType::UInt64; 2]
                .into_iter()
                .chain(std::iter::repeat_n(DType::Float64, variate.parameters()))
                .collect(),
        }
    }

    fn output(self) -> DType {
        match self {
            Meaning::Apply(signature) => signature.output,
            Meaning::Draw(_, dtype) => dtype,
            Meaning::Sample(variate) => variate.dtype(),
        }
    }

    fn cost(self) -> u32 {
        match self {
            Meaning::Apply(signature) => signature.cost(),
            Meaning::Draw(distribution, _) => 2 * distribution.cost(DType::Float64),
            Meaning::Sample(_) => VARIATE_COST,
        }
    }

    /// `register` gives each part of each operand.
    fn build<'b>(self, mut register: impl FnMut(usize, DType, usize) -> Val<'b>) -> Num<'b> {
        let operand = |(which, dtype)| Num::from_parts(dtype, |part| register(which, dtype, part));
        let operands: Vec<Num<'b>> = self.operands().into_iter().enumerate().map(operand).collect();
        let reals: Vec<Val<'b>> = operands.iter().map(|operand| operand.re).collect();
        match self {
            Meaning::Apply(signature) => signature.apply(&operands),
            Meaning::Draw(distribution, dtype) => {
                let (key, first_block) = (reals[0], reals[1]);
                Draws { distribution, dtype, key, first_block, substream: key.lit(0) }.at(reals[2])
            }
            Meaning::Sample(variate) => variate.draw(reals[0], reals[1], reals[0].lit(0), &reals[2..]),
        }
    }

    fn function(self) -> Arc<Function> {
        let params: Vec<Ty> = self.operands().iter().flat_map(|dtype| vec![dtype.register(); dtype.parts()]).collect();
        Builder::standalone("element", &params, |_: &Builder, args: &[Val<'_>]| {
            let mut taken = 0..;
            self.build(|_, _, _| args[taken.next().unwrap_or(0)]).parts().collect()
        })
    }

    /// Takes the count, and the addresses of the result's words and of each operand's.
    fn kernel(self, b: Builder) -> Kernel {
        let count = b.param(Ty::U64);
        let words = || b.pointer_param(Format::Full(Ty::U64), Sharing::Plain);
        let (output, inputs) = (words(), self.operands().iter().map(|_| words()).collect::<Vec<_>>());
        b.range(count.lit(0), count, 1, |at| {
            let result = self.build(|which, dtype, part| {
                let (word, ty) = (inputs[which].load(at * dtype.parts() + part), dtype.register());
                if ty.is_float() { word.to(ty.unsigned()).bitcast(ty) } else { word.to(ty) }
            });
            for (part, value) in result.parts().enumerate() {
                let bits = match value.ty() {
                    Ty::Bool => value,
                    ty if ty.is_float() => value.bitcast(ty.unsigned()),
                    ty => value.to(ty.unsigned()),
                };
                output.store(at * result.dtype.parts() + part, bits.to(Ty::U64));
            }
        });
        b.finish("elements", 1)
    }
}

pub struct Generated {
    meaning: Meaning,
    operands: SmallVec<[DType; 5]>,
    function: Arc<Function>,
    /// About how many instructions have been interpreted.
    interpreted: Cell<usize>,
    compiled: OnceCell<(Rc<Device>, Rc<Compiled>)>,
}

impl Generated {
    /// Each operand has the words of at least as many elements as `output` has room for.
    fn run(&self, runtime: &Runtime, operands: &[&[u64]], output: &mut [u64]) -> Result<()> {
        let parts = self.meaning.output().parts();
        let count = output.len() / parts;
        assert!(self.operands.len() <= operands.len());
        assert!(self.operands.iter().zip(operands).all(|(dtype, words)| words.len() >= count * dtype.parts()));
        if self.interpreted.get() >= WORTH_COMPILING && self.compiled.get().is_none() {
            let cpu = runtime.open_device(DeviceId::Cpu)?;
            let kernel = cpu.kernel(&self.meaning, |b| self.meaning.kernel(b))?;
            self.compiled.get_or_init(|| (cpu, kernel));
        }
        if let Some((cpu, kernel)) = self.compiled.get() {
            let mut args = [count as u64, output.as_mut_ptr() as u64, 0, 0, 0, 0, 0];
            args[2..].iter_mut().zip(operands).for_each(|(arg, words)| *arg = words.as_ptr() as u64);
            // SAFETY: the kernel touches `count` elements of each, which were checked above.
            return unsafe { cpu.call(kernel, &args) };
        }
        self.interpreted.update(|done| done + count * (CALL_COST + self.meaning.cost()) as usize);
        for (at, result) in output.chunks_mut(parts).enumerate() {
            let mut args = SmallVec::<[Const; 6]>::new();
            for (dtype, words) in self.operands.iter().zip(operands) {
                let own = &words[at * dtype.parts()..][..dtype.parts()];
                args.extend(own.iter().map(|&bits| Const { ty: dtype.register(), bits }));
            }
            result.iter_mut().zip(self.function.eval(&args)).for_each(|(word, part)| *word = part.bits);
        }
        Ok(())
    }
}

/// An element-wise function, ready to be applied to one element after another.
pub enum Callable {
    Native(Native),
    Generated(Rc<Generated>),
}

impl Callable {
    #[inline]
    pub fn call(&self, runtime: &Runtime, [a, b]: [Pair; 2]) -> Result<Pair> {
        match self {
            Callable::Native(native) => Ok([(native.one)(a[0], b[0]), 0]),
            Callable::Generated(generated) => runtime.run_once(generated, &[&a, &b]),
        }
    }
}

impl Runtime {
    /// Applies a function to operands that are not arrays.
    pub fn eval(&self, func: Func, operands: &[Operand<'_>]) -> Result<Scalar> {
        let signature = match func.resolve_operands(operands)? {
            Resolved::Constant(result) => return Ok(result),
            Resolved::Call(signature) => signature,
        };
        let mut pairs = [[0; 2]; 3];
        for which in 0..signature.func.arity() {
            pairs[which] = super::column::pair_of(operands[which].scalar_as(signature.inputs[which])?);
        }
        let result = match self.callable(signature) {
            Callable::Native(native) => [(native.one)(pairs[0][0], pairs[1][0]), 0],
            Callable::Generated(generated) => self.run_once(&generated, &[&pairs[0], &pairs[1], &pairs[2]])?,
        };
        Ok(Scalar::from_words(signature.output, &result))
    }

    /// The first draw of the stream's next block, which it then moves past.
    pub fn draw_one(&self, stream: &mut RandomStream, distribution: Distribution, dtype: DType) -> Result<Scalar> {
        crate::runtime::create::check_draws(distribution, dtype)?;
        let generated = self.generated(Meaning::Draw(distribution, dtype));
        let draw = self.run_once(&generated, &[&[stream.key], &[stream.block], &[0]])?;
        stream.block = stream.block.wrapping_add(1);
        Ok(Scalar::from_words(dtype, &draw))
    }

    /// The variate of the stream's next block, which it then moves past.
    pub fn sample_one(&self, stream: &mut RandomStream, variate: Variate, parameters: &[f64]) -> Result<Scalar> {
        if parameters.len() != variate.parameters() {
            bail!(Type, "{variate:?} takes {} parameters, not {}", variate.parameters(), parameters.len());
        }
        let mut words = [stream.key, stream.block, 0, 0, 0];
        words[2..].iter_mut().zip(parameters).for_each(|(word, parameter)| *word = parameter.to_bits());
        let operands = words.each_ref().map(std::slice::from_ref);
        let value = self.run_once(&self.generated(Meaning::Sample(variate)), &operands)?;
        stream.block = stream.block.wrapping_add(1);
        Ok(Scalar::from_words(variate.dtype(), &value))
    }

    #[inline]
    pub(super) fn callable(&self, signature: Signature) -> Callable {
        native(signature)
            .map_or_else(|| Callable::Generated(self.generated(Meaning::Apply(signature))), Callable::Native)
    }

    /// The operands have the dtypes that `meaning` takes, and one length.
    pub(super) fn map_columns(&self, meaning: Meaning, operands: &[Column]) -> Result<Column> {
        let mut result = Column::zeroed(meaning.output(), operands[0].len());
        let words: SmallVec<[&[u64]; 5]> = operands.iter().map(|column| &column.words[..]).collect();
        self.generated(meaning).run(self, &words, &mut result.words).map(|()| result)
    }

    fn run_once(&self, generated: &Generated, operands: &[&[u64]]) -> Result<Pair> {
        let mut result = [0; 2];
        generated.run(self, operands, &mut result[..generated.meaning.output().parts()]).map(|()| result)
    }

    fn generated(&self, meaning: Meaning) -> Rc<Generated> {
        let build = || {
            let (operands, function) = (meaning.operands(), meaning.function());
            Rc::new(Generated { meaning, operands, function, interpreted: Cell::new(0), compiled: OnceCell::new() })
        };
        self.tiny.functions.borrow_mut().entry(meaning).or_insert_with(build).clone()
    }
}
