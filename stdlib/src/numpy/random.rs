//! Streams of random bits, and the few kinds of draw from which the library makes all the others.
//! Invariant: a draw takes its place in the stream when it is asked for, whenever it comes to be computed.

use frit_gpu::{DType, Distribution, RandomStream, Variate};
use frit_interp::arrays::{Generator, store, to_array, to_dtype};
use frit_interp::{Args, Builtin, Interpreter, Registry, Result, Value, bail, error};

use super::args;

pub(super) fn register(registry: &mut Registry) {
    registry.functions("numpy.random", FUNCTIONS);
    registry.functions("numpy.random", PRIMITIVES);
    for method in ALSO_FUNCTIONS {
        registry.bound_method("numpy.random", method, "numpy.random._shared");
    }
    registry.alias("numpy.random.ranf", "numpy.random.random");
    registry.alias("numpy.random.sample", "numpy.random.random");
    registry.alias("builtins.rand", "numpy.random.rand");
    registry.alias("builtins.randn", "numpy.random.randn");
    registry.alias("numpy.random.random_sample", "numpy.random.random");
}

macro_rules! of_random_state {
    ($($name:ident)*) => { &[$(concat!("RandomState.", stringify!($name)),)*] };
}

/// The methods that `numpy.random` has too, for its own stream.
const ALSO_FUNCTIONS: &[&str] = of_random_state! {
    beta binomial chisquare choice dirichlet exponential f gamma geometric gumbel hypergeometric laplace logistic
    lognormal logseries multinomial multivariate_normal negative_binomial noncentral_chisquare noncentral_f normal pareto
    permutation poisson power rayleigh shuffle standard_cauchy standard_exponential standard_gamma standard_t triangular
    uniform vonmises wald weibull zipf randint get_state set_state
};

const FUNCTIONS: &[Builtin] = &[
    Builtin::new(
        "seed(seed=None)",
        "Restarts the stream of `rand`, `randn` and the other functions of `numpy.random`.",
        ("np.random.seed(1); first = rand()\nnp.random.seed(1); print(first == rand())", "True"),
        |interp, args| {
            Generator::global(interp).stream.set(seeded(interp, &args[0], OLDER_FAMILY)?);
            // Python's packages draw from the real NumPy's stream.
            interp.ask_python("seed", [args[0].clone()]).map(|_| Value::None)
        },
    ),
    Builtin::new("rand(*shape)", "Floats in [0, 1).", ("rand(2, 3).shape", "(2, 3)"), |interp, args| {
        from_global(interp, Distribution::Uniform, extents(args)?)
    }),
    Builtin::new(
        "randn(*shape)",
        "Draws from the standard normal distribution.",
        ("randn(2, 3).shape", "(2, 3)"),
        |interp, args| from_global(interp, Distribution::Normal, extents(args)?),
    ),
    Builtin::new(
        "random(size=None)",
        "Floats in [0, 1).",
        ("np.random.random((2, 3)).shape", "(2, 3)"),
        |interp, args| from_global(interp, Distribution::Uniform, args.optional(0)),
    ),
    Builtin::new(
        "standard_normal(size=None)",
        "Draws from the standard normal distribution.",
        ("np.random.standard_normal(4).shape", "(4,)"),
        |interp, args| from_global(interp, Distribution::Normal, args.optional(0)),
    ),
];

/// All that the library's generators are built on. Each draw takes a stream, and with no size gives a Python number.
const PRIMITIVES: &[Builtin] = &[
    Builtin::private("_uniform(stream, size=None, dtype=None, out=None)", |interp, args| {
        from_own(interp, args, Distribution::Uniform)
    }),
    Builtin::private("_normal(stream, size=None, dtype=None, out=None)", |interp, args| {
        from_own(interp, args, Distribution::Normal)
    }),
    Builtin::private("_bits(stream, size=None, dtype=uint64, out=None)", |interp, args| {
        from_own(interp, args, Distribution::Bits)
    }),
    Builtin::private("_sample(stream, variate, size, *parameters)", sample),
    Builtin::private("_are_plain_numbers(values)", |_, args| {
        Ok(args.rest(0).iter().all(|value| matches!(value, Value::Int(_) | Value::Float(_))).into())
    }),
    // The whole part of the next 64 bits, as a fraction, times a count.
    Builtin::private("_below(stream, count)", |interp, args| {
        let count = args.int(interp, 1)? as u64;
        let bits = generator_at(args, 0)?.draw_one(interp, Distribution::Bits, DType::UInt64)?.words()[0];
        Ok(Value::Int(((u128::from(bits) * u128::from(count)) >> 64) as i64))
    }),
    Builtin::private("_seeded_stream(seed, family)", |interp, args| {
        let family = args.int(interp, 1)? as u64;
        Ok(Value::object(Generator::new(seeded(interp, &args[0], family)?)))
    }),
    Builtin::private("_global_stream()", |interp, _| Ok(Value::Object(Generator::global(interp)))),
    Builtin::private("_child_stream(stream)", |_, args| Ok(Value::object(generator_at(args, 0)?.spawn()))),
    // A stream's key and its next block.
    Builtin::private("_place_of(stream)", |_, args| {
        let RandomStream { key, block } = generator_at(args, 0)?.stream.get();
        Ok(Value::tuple([key, block].map(|word| Value::Int(word as i64))))
    }),
    Builtin::private("_move_to(stream, key, block)", |interp, args| {
        let (key, block) = (args.int(interp, 1)? as u64, args.int(interp, 2)? as u64);
        generator_at(args, 0)?.stream.set(RandomStream { key, block });
        Ok(Value::None)
    }),
];

/// The family of `seed`, which is that of `RandomState` in `generators.gpu`.
const OLDER_FAMILY: u64 = 1;

/// NumPy's algorithms give unrelated streams for one seed, and programs rely on that. Here each is a family of streams.
fn seeded(interp: &mut Interpreter, seed: &Value, family: u64) -> Result<RandomStream> {
    let is_sequence = match seed {
        Value::None => return Ok(Generator::default().stream.get()),
        Value::Array(array) => array.rank() > 0,
        _ => matches!(seed, Value::List(_) | Value::Tuple(_) | Value::Range(_) | Value::Object(_) | Value::Instance(_)),
    };
    let mut words = Vec::new();
    for item in if is_sequence { interp.collect(seed)? } else { vec![seed.clone()] } {
        let int = interp.to_integer(&item)?.as_big().and_then(|int| int.to_biguint());
        let digits = int.ok_or_else(|| error!(ValueError, "a seed cannot be negative"))?.to_u64_digits();
        words.extend(if digits.is_empty() { vec![0] } else { digits });
    }
    let stream = RandomStream::seeded(&words);
    Ok(if family == 0 { stream } else { RandomStream::seeded(&[family, stream.key, family]) })
}

fn draw(
    interp: &mut Interpreter,
    generator: &Generator,
    distribution: Distribution,
    size: Option<&Value>,
    dtype: DType,
) -> Result<Value> {
    let Some(size) = size else { return Ok(generator.draw_one(interp, distribution, dtype)?.number().into()) };
    let shape = args::shape(interp, size)?;
    Ok(generator.draw(interp, distribution, &shape, dtype)?.into())
}

/// The shape that `rand(3, 4)` spells out, if any.
fn extents<'a>(args: &'a Args) -> Result<Option<&'a Value>> {
    match args.rest(0) {
        [] => Ok(None),
        [Value::Tuple(_) | Value::List(_)] => {
            let name = args.function_name();
            let error = error!(TypeError, "{name}() takes each extent as an argument of its own");
            Err(error.with_help(format!("write {name}(3, 4), or {name}(*shape)")))
        }
        _ => Ok(Some(&args[0])),
    }
}

fn from_global(interp: &mut Interpreter, distribution: Distribution, size: Option<&Value>) -> Result<Value> {
    let generator = Generator::global(interp);
    draw(interp, &generator, distribution, size, DType::Float64)
}

fn from_own(interp: &mut Interpreter, args: &Args, distribution: Distribution) -> Result<Value> {
    let generator = generator_at(args, 0)?;
    let dtype = to_dtype(&args[2])?;
    let size = match (&args[1], &args[3]) {
        (_, Value::Array(out)) if out.dtype() != dtype => {
            bail!(TypeError, "out is {}, but dtype is {dtype}", out.dtype())
        }
        (Value::None, Value::Array(out)) => args::tuple_of(out.shape()),
        (size, _) => size.clone(),
    };
    let draws = draw(interp, generator, distribution, Some(&size).filter(|size| !size.is_none()), dtype)?;
    store(interp, draws, &args[3])
}

fn generator_at<'a>(args: &'a Args, position: usize) -> Result<&'a Generator> {
    args[position].downcast::<Generator>().ok_or_else(|| args.wrong_type(position, "the state of a generator"))
}

/// Variates that are found by rejection. With no size, one Python number.
fn sample(interp: &mut Interpreter, args: &Args) -> Result<Value> {
    let variate = Variate::named(args.str(1)?).ok_or_else(|| args.wrong_type(1, "the name of a variate"))?;
    let numbers =
        args.rest(3).iter().map(|parameter| if let Value::BigInt(_) = parameter { None } else { parameter.as_float() });
    if let Some(numbers) = numbers.collect::<Option<Vec<f64>>>().filter(|_| args[2].is_none()) {
        let generator = generator_at(args, 0)?;
        let mut stream = generator.stream.get();
        let value = interp.runtime().sample_one(&mut stream, variate, &numbers)?;
        generator.stream.set(stream);
        return Ok(value.number().into());
    }
    let shape = args.optional(2).map(|size| args::shape(interp, size)).transpose()?;
    let parameters = args.rest(3).iter().map(|parameter| to_array(interp, parameter)).collect::<Result<Vec<_>>>()?;
    let (generator, runtime) = (generator_at(args, 0)?, interp.runtime());
    let mut stream = generator.stream.get();
    let values = runtime.sample(&mut stream, variate, &parameters, shape.as_deref().unwrap_or_default())?;
    generator.stream.set(stream);
    Ok(if shape.is_some() { values.into() } else { runtime.item(&values)?.number().into() })
}
