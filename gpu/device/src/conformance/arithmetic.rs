//! The instructions that work lane by lane. Each case is built twice: into a kernel, and into a function that is
//! evaluated with `kernel::fold`.

use std::sync::Arc;

use frit_kernel::{Binary, Builder, Compare, Const, Format, Table, Ty, Unary, Val};

use super::{NUMBERS, Sheet, rows};

static SINGLES: Table = Table { name: "check_singles", ty: Ty::F32, bits: &[0x3f80_0000, 0xc049_0fdb, 1, 0x7f80_0000] };
static LONGS: Table = Table { name: "check_longs", ty: Ty::I64, bits: &[u64::MAX, 0, 1 << 63, 0x0123_4567_89ab_cdef] };

/// The inputs and the right results for one type.
pub(super) struct Cases {
    ty: Ty,
    /// The first two make every pair of edge values, as do the first and the last, which is alike in a thread's lanes.
    inputs: [Arc<[u64]>; 3],
    expected: Vec<Arc<[u64]>>,
}

impl Cases {
    pub(super) fn new(ty: Ty) -> Cases {
        let edges = edges(ty);
        let places: [fn(usize) -> usize; 3] = [|row| row, |row| row + row / 32, |row| row / 32];
        let inputs = places.map(|place| rows(|row| edges[place(row) % 32].bits));
        let reference = Builder::standalone("reference", &[ty; 3], |_, args| {
            cases(args[0], args[1], args[2]).into_iter().map(|(_, value)| value).collect()
        });
        let results: Vec<_> = (0..super::ROWS)
            .map(|row| reference.eval(&inputs.each_ref().map(|bits| Const { ty, bits: bits[row] })))
            .collect();
        let expected = (0..reference.results.len()).map(|case| rows(|row| results[row][case].bits)).collect();
        Cases { ty, inputs, expected }
    }

    pub(super) fn fill(&self, sheet: &mut Sheet<'_>) {
        let [x, y, z] =
            self.inputs.clone().map(|bits| sheet.input(Format::Full(self.ty), bits).load_run(sheet.row, sheet.lanes));
        for ((name, value), expected) in cases(x, y, z).into_iter().zip(&self.expected) {
            sheet.output(&name, value, expected.clone());
        }
    }
}

fn edges(ty: Ty) -> [Const; 32] {
    let power = |exponent| 2f64.powi(exponent);
    if ty.is_float() {
        let (tiniest, largest, epsilon) = match ty {
            Ty::F32 => (power(-149), f32::MAX.into(), f32::EPSILON.into()),
            _ => (f64::from_bits(1), f64::MAX, f64::EPSILON),
        };
        #[rustfmt::skip]
        return [
            0.0, -0.0, 1.0, -1.0, 0.5, -1.5, 2.5, 0.1, -1e-40, 1.0 + epsilon, 1.0 - epsilon, 0.5 / epsilon + 0.5,
            tiniest, largest, f64::INFINITY, f64::NEG_INFINITY, f64::NAN, power(31), -power(31) - 300.0, power(31) - 0.5,
            power(32), 3e9, power(63), -power(63), power(64), 1e19,
            // Where float16 overflows, has ties, and turns subnormal.
            65519.0, -65520.0, 2049.0, 2051.0, 1.5 * power(-24), power(-14) - power(-26),
        ]
        .map(|value| Const::float(ty, value));
    }
    let top = 1i128 << (ty.bits() - 1);
    #[rustfmt::skip]
    return [
        0, 1, -1, 2, -2, 3, -3, 7, -7, 31, 49, 63, 255, 0x3ff, 0x400, 0x7bff, 0x7c00, 0x7e01, 0x8001, 0xfc00, top, top - 1,
        top + 1, (1 << 24) + 1, 0x8000_0081, 0xffff_ffff, (1 << 32) + 98, (1 << 53) + 1, (1 << 60) + (1 << 36) + 1,
        (1 << 63) + 1025, 0x0123_4567_89ab_cdef, -0x2545_f491_4f6c_dd1d,
    ]
    .map(|value| Const::int(ty, value));
}

type Named<'b> = Vec<(String, Val<'b>)>;

fn cases<'b>(x: Val<'b>, y: Val<'b>, z: Val<'b>) -> Named<'b> {
    let (b, ty, shared) = (x.builder(), x.ty(), z.lane(0));
    let mut cases = if ty.is_float() { float_cases(x, y, shared) } else { integer_cases(x, y, shared) };
    for op in [Compare::Eq, Compare::Ne, Compare::Lt, Compare::Le, Compare::Gt, Compare::Ge] {
        cases.push((format!("{op:?}"), x.compare(op, y)));
    }
    for to in NUMBERS.into_iter().filter(|&to| to != ty) {
        cases.push((format!("Convert to {to:?}"), x.to(to)));
    }

    let other = if ty.bits() == 32 { Ty::F64 } else { Ty::F32 };
    let (less, other_less, shared_less) = (x.lt(y), z.to(other).lt(x.to(other)), shared.lt(2));
    let halved = b.call("halve", &[x, less], |_, args| vec![args[0] / 2, !args[1]]);
    let guarded = b.call_if(less, "difference", &[x, y], &[z, other_less], |b: &Builder, args: &[Val<'_>]| {
        let inner = b.call("halve", &[args[0], b.bool(true)], |_, args| vec![args[0] / 2, !args[1]]);
        vec![inner[0] - args[1], args[0].gt(0)]
    });
    let more = [
        ("Select", less.select(x, z)),
        ("Select of the lesser", less.select(x, y)),
        ("Select by a mask of another width", other_less.select(x, y)),
        ("Select of another width", less.select(x.to(other), 3)),
        ("Select by a shared condition", shared_less.select(x, y)),
        ("Select of booleans", less.select(other_less, shared_less)),
        ("And of booleans", less & other_less),
        ("Or of booleans", less | shared_less),
        ("Xor of booleans", less ^ other_less ^ true),
        ("Not of booleans", !less & !shared_less),
        ("Call", halved[0]),
        ("Call with booleans", halved[1]),
        ("a guarded Call", guarded[0]),
        ("a guarded Call with booleans", guarded[1]),
    ];
    cases.extend(more.map(|(name, value)| (name.to_owned(), value)));
    cases
}

fn float_cases<'b>(x: Val<'b>, y: Val<'b>, shared: Val<'b>) -> Named<'b> {
    let unary = [Unary::Neg, Unary::Abs, Unary::Sqrt, Unary::Floor, Unary::Ceil, Unary::Trunc, Unary::Rint];
    let binary = [Binary::Add, Binary::Sub, Binary::Mul, Binary::Div, Binary::CopySign];
    let mut cases: Named<'b> = unary.map(|op| (format!("{op:?}"), x.unary(op))).into();
    cases.extend(binary.map(|op| (format!("{op:?}"), x.binary(op, y))));
    cases.push(("Fma".into(), x.fma(y, shared)));
    cases.push(("Fma of a product's error".into(), x.fma(y, -(x * y))));
    cases.push(("Mul then Add".into(), x * shared + -1.0));
    cases.push(("Bitcast".into(), x.bitcast(x.ty().unsigned())));
    if x.ty() == Ty::F32 {
        let half = x.unary(Unary::ToHalf);
        cases.push(("ToHalf".into(), x.is_nan().select((half & 0x7fff).gt(0x7c00).to(Ty::U32), half)));
    }
    cases
}

fn integer_cases<'b>(x: Val<'b>, y: Val<'b>, shared: Val<'b>) -> Named<'b> {
    use Binary::{Add, And, Div, Max, Min, Mul, MulHigh, Or, Rem, Shl, Shr, Sub, Xor};
    let ty = x.ty();
    let unary = [Unary::Neg, Unary::Not, Unary::LeadingZeros, Unary::CountOnes].into_iter();
    let mut cases: Named<'b> =
        unary.chain(ty.is_signed().then_some(Unary::Abs)).map(|op| (format!("{op:?}"), x.unary(op))).collect();
    cases.extend([Add, Sub, Min, Max, And, Or, Xor].map(|op| (format!("{op:?}"), x.binary(op, y))));
    for (kind, y) in [("a value", y), ("a shared value", shared), ("7", x.lit(7)), ("-3", x.lit(-3))] {
        cases.extend([Mul, MulHigh].map(|op| (format!("{op:?} by {kind}"), x.binary(op, y))));
        cases.extend([Shl, Shr].map(|op| (format!("{op:?} by {kind}"), x.binary(op, y & (ty.bits() - 1)))));
        let is_unspecified = y.eq(0) | (x.eq(1u64 << (ty.bits() - 1)) & y.eq(-1) & ty.is_signed());
        cases.extend([Div, Rem].map(|op| (format!("{op:?} by {kind}"), is_unspecified.select(x, x.binary(op, y)))));
    }
    cases.push(("Bitcast".into(), x.bitcast(if ty.bits() == 32 { Ty::F32 } else { Ty::F64 })));
    if ty == Ty::U32 {
        cases.push(("FromHalf".into(), x.unary(Unary::FromHalf)));
        cases.extend([&SINGLES, &LONGS].map(|table| (format!("Lookup in {}", table.name), (x & 3).look_up(table))));
    }
    cases
}
