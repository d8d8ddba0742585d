//! What the emitted code computes, and what it looks like where speed depends on that.

use frit_kernel::{Approx, Binary, Builder, Const, Format, Kernel, Sharing, Special, Ty, Unary, Val, fold};

use super::{Emulated, card, run};
use crate::conformance;
use crate::cuda::ptx;

/// Replaces each thread's `lanes` elements by a function of them.
fn map(fast_math: bool, format: Format, lanes: u8, f: impl for<'b> Fn(Val<'b>) -> Val<'b>) -> Kernel {
    let b = Builder::new(fast_math);
    let (data, index) = (b.pointer_param(format, Sharing::Plain), b.special(Special::Thread) * lanes);
    data.store(index, f(data.load_run(index, lanes)));
    b.finish("map", 32)
}

#[test]
fn every_instruction_has_its_meaning_on_new_and_old_cards() {
    for capability in [90, 35] {
        assert_eq!(conformance::check(&card(Emulated { capability, ..Emulated::new(1) })), Ok(vec![]));
    }
}

#[test]
fn division_by_a_constant_is_exact_and_divides_nothing() {
    let cuda = card(Emulated::new(1));
    let magnitudes =
        [1, 2, 3, 7, 10, 641, 1 << 20, 1_000_000_007, (1 << 31) - 1, 1 << 31, (1 << 32) + 1, (1 << 63) - 1, 1 << 63];
    for ty in [Ty::I32, Ty::U32, Ty::I64, Ty::U64] {
        let words = |values: &[Const]| -> Vec<u32> {
            values.iter().flat_map(|value| (0..ty.bits() / 32).map(|word| (value.bits >> (32 * word)) as u32)).collect()
        };
        for divisor in magnitudes.into_iter().flat_map(|magnitude: i128| [magnitude, -magnitude]) {
            let divisor = Const::int(ty, divisor);
            let Some(d) = Some(divisor.as_int()).filter(|&d| d != 0) else { continue };
            let half = 1 << (ty.bits() - 1);
            let edges = [0, d, -d, half, half / d * d, -half / d * d, (2 * half - 1) / d * d, 12345 * d];
            let inputs: Vec<Const> =
                edges.iter().flat_map(|edge| (-2..2).map(move |by| Const::int(ty, edge + by))).collect();
            for op in [Binary::Div, Binary::Rem] {
                let kernel = map(false, Format::Full(ty), 1, |x| x.binary(op, x.builder().constant(divisor)));
                assert!(!["div.", "rem."].iter().any(|opcode| ptx(&kernel, 90).contains(opcode)));
                let expected: Vec<Const> = inputs.iter().map(|&x| fold::binary(op, x, divisor)).collect();
                assert_eq!(run(&cuda, kernel, &words(&inputs)), Ok(words(&expected)), "{op:?} by {divisor:?}");
            }
        }
    }
}

#[test]
fn the_target_is_the_oldest_that_serves() {
    let kernel = Builder::default().finish("empty", 32);
    for (capability, target) in [(35, 35), (52, 50), (61, 60), (75, 70), (120, 70)] {
        assert!(ptx(&kernel, capability).starts_with(&format!(".version 6.0\n.target sm_{target}\n")));
    }
}

#[test]
fn runs_move_sixteen_bytes_at_a_time() {
    for (format, lanes, shape) in
        [(Format::U8, 32, "v4.u32"), (Format::I16, 16, "v4.u32"), (Format::Full(Ty::F64), 4, "v2.f64")]
    {
        let text = ptx(&map(false, format, lanes, |x| x + x), 90);
        for access in ["ld.global.", "st.global."] {
            assert_eq!([access, &format!("{access}{shape}")].map(|word| text.matches(word).count()), [2, 2], "{text}");
        }
    }
}

#[test]
fn only_fast_maths_may_be_contracted_or_approximate() {
    let kernel = |fast_math| map(fast_math, Format::Full(Ty::F32), 1, |x| (x * x + x).sqrt() / x);
    let (strict, fast) = (ptx(&kernel(false), 90), ptx(&kernel(true), 90));
    assert_eq!((strict.matches(".rn.f32").count(), fast.matches(".rn").count()), (4, 0));
    assert_eq!(run(&card(Emulated::new(1)), kernel(true), &[0.125f32.to_bits(); 32]), Ok(vec![3f32.to_bits(); 32]));
}

#[test]
fn each_approximation_is_of_its_own_function() {
    let cuda = card(Emulated::new(1));
    for (op, expected) in [(Approx::Exp2, 4.0), (Approx::Log2, 1.0), (Approx::Sin, 0.9093), (Approx::Cos, -0.4161)] {
        let kernel = map(true, Format::Full(Ty::F32), 1, |x| x.unary(Unary::Approx(op)));
        let found = f32::from_bits(run(&cuda, kernel, &[2f32.to_bits(); 32]).unwrap()[31]);
        assert!((found - expected).abs() < 1e-4, "{op:?} gave {found}");
    }
}

#[test]
fn a_guarded_call_is_one_cold_branch_and_touches_only_its_lanes() {
    let kernel = map(false, Format::Full(Ty::U32), 4, |x| {
        let (b, is_even) = (x.builder(), (x & 1).eq(0));
        let results = b.call_if((x % 7).eq(0), "rare", &[x, is_even], &[x, b.bool(false)], |_, args| {
            vec![args[1].select(args[0] * 1000, 5), !args[1]]
        });
        results[0] + results[1].to(Ty::U32)
    });
    let text = ptx(&kernel, 90);
    let hot = text.split(".entry").nth(1).and_then(|entry| entry.split("ret;").next()).unwrap();
    assert_eq!((hot.matches("bra ").count(), hot.matches("call ").count()), (1, 0), "{text}");
    let expected = (0..128)
        .map(|x| {
            if x % 7 != 0 {
                x
            } else if x % 2 == 0 {
                x * 1000
            } else {
                6
            }
        })
        .collect();
    assert_eq!(run(&card(Emulated::new(1)), kernel, &Vec::from_iter(0..128)), Ok(expected));
}

#[test]
fn maths_with_tables_and_cold_paths_gives_the_hosts_bits() {
    let inputs: Vec<u32> = (0..128).map(|power| (1.37f32 * 1.9f32.powi(power)).to_bits()).collect();
    let sine = Builder::standalone("sine", &[Ty::F32], |_, args| vec![frit_kernel::maths::sin(args[0])]);
    let on_host = |&bits: &u32| sine.eval(&[Const::f32(f32::from_bits(bits))])[0].bits as u32;
    let kernel = map(false, Format::Full(Ty::F32), 4, frit_kernel::maths::sin);
    assert_eq!(run(&card(Emulated::new(1)), kernel, &inputs), Ok(inputs.iter().map(on_host).collect()));
}

#[test]
fn names_and_comments_stay_text() {
    let b = Builder::default();
    b.comment("é\0\r\ntrap;\\");
    b.pointer_param(Format::Full(Ty::U32), Sharing::Plain).store(0, 7);
    let kernel = b.finish("a() {\ntrap", 32);
    assert!(ptx(&kernel, 90).contains("\t// ??  trap;/\n"));
    assert_eq!(run(&card(Emulated::new(1)), kernel, &[0]), Ok(vec![7]));
}
