//! Kernels with one mistake each.

use crate::ir::*;

const U32: Type = Type { ty: Ty::U32, lanes: 1 };

/// `build` gets the thread's number, and somewhere to store what should not be removed as dead.
fn kernel(threads: u32, build: impl for<'b> FnOnce(&'b Builder, Val<'b>, Pointer<'b>)) -> Kernel {
    let b = Builder::default();
    build(&b, b.special(Special::Thread), b.pointer_param(Format::Full(Ty::U32), Sharing::Plain));
    b.finish("test", threads)
}

#[track_caller]
fn assert_breaks(kernel: &Kernel, rule: &str) {
    let verdict = kernel.verify();
    assert!(verdict.as_ref().is_err_and(|problem| problem.contains(rule)), "{verdict:?}\n{kernel}");
}

/// The builder refuses most wrong types, so these statements are added by hand. They may define `%5`.
fn after_prologue(declared: Type, stmts: Vec<Stmt>) -> Kernel {
    let wide = Type { ty: Ty::F32, lanes: 4 };
    let mut values = [Ty::U32, Ty::U64, Ty::F32, Ty::Bool].map(|ty| Type { ty, lanes: 1 }).to_vec();
    let mut prologue: Vec<Stmt> = (0..4).map(|slot| Stmt::Let(Value(slot), Expr::Param(slot))).collect();
    values.extend([wide, declared]);
    prologue.push(Stmt::Let(Value(4), Expr::Splat(Value(2))));
    let body = Body { values, vars: vec![U32], stmts: [prologue, stmts].concat() };
    Kernel { params: 4, body, ..Builder::default().finish("test", 32) }
}

#[test]
fn operands_and_results_have_the_right_types() {
    let [word, address, float, flag, wide, result] = [0, 1, 2, 3, 4, 5].map(Value);
    let place = Place { space: Space::Global, format: Format::Full(Ty::U32), base: address, index: word };
    let floats = Place { format: Format::Full(Ty::F32), ..place };
    let defining = |expr| after_prologue(U32, vec![Stmt::Let(result, expr)]);
    assert_eq!(defining(Expr::Load(place, Sharing::Plain)).verify(), Ok(()));
    for (expr, rule) in [
        (Expr::Binary(Binary::Add, word, address), "`%5: u32 = add %0, %1`: %1 is u64, not u32"),
        (Expr::Binary(Binary::Add, float, float), "%5 is u32, not f32"),
        (Expr::Binary(Binary::Min, float, float), "does not take f32"),
        (Expr::Binary(Binary::Shl, address, address), "%1 is u64, not u32"),
        (Expr::Binary(Binary::Mul, wide, float), "%2 is f32, not f32x4"),
        (Expr::Compare(Compare::Eq, flag, flag), "does not take bool"),
        (Expr::Unary(Unary::Sqrt, word), "does not take u32"),
        (Expr::Unary(Unary::Approx(Approx::Sin), float), "fast maths"),
        (Expr::Select(word, word, word), "%0 is u32, not bool"),
        (Expr::Bitcast(address), "does not take u64"),
        (Expr::Convert(flag), "does not take bool"),
        (Expr::Lane(wide, 4), "no such lane"),
        (Expr::Pack(vec![word, word]), "an operand for each lane"),
        (Expr::Const(Const { ty: Ty::U32, bits: 1 << 32 }), "more bits"),
        (Expr::Param(4), "no such parameter"),
        (Expr::Load(Place { base: word, ..place }, Sharing::Plain), "%0 is u32, not u64"),
        (Expr::Load(Place { index: float, ..place }, Sharing::Plain), "does not take f32"),
        (Expr::Load(Place { space: Space::Shared, base: word, ..place }, Sharing::Plain), "none of that memory"),
        (Expr::Atomic(Atomic::Max, floats, float), "no such atomic"),
        (Expr::Atomic(Atomic::ExchangeIf(address), place, word), "%1 is u64, not u32"),
    ] {
        assert_breaks(&defining(expr), rule);
    }
    let function = Builder::standalone("same", &[Ty::U32], |_, args| vec![args[0]]);
    let call = |args| Stmt::Call(Call { function: function.clone(), args, results: vec![result], guard: None });
    for (stmt, rule) in [
        (Stmt::Store(place, Sharing::ReadOnly, word), "read-only"),
        (Stmt::Store(floats, Sharing::Volatile, wide), "one lane"),
        (Stmt::Set(Var(0), float), "%2 is f32, not u32"),
        (Stmt::If(word, vec![], vec![]), "%0 is u32, not bool"),
        (call(vec![float]), "%2 is f32, not u32"),
        (call(vec![]), "0 values where 1"),
    ] {
        assert_breaks(&after_prologue(U32, vec![stmt]), rule);
    }
}

#[test]
fn values_and_labels_are_defined_once_and_in_sight() {
    let (define, label) = (|| Stmt::Let(Value(5), Expr::Param(0)), Label(0));
    for (stmts, rule) in [
        (vec![Stmt::Set(Var(0), Value(5)), define()], "%5 is not defined yet"),
        (vec![Stmt::Set(Var(0), Value(9))], "%9 is not defined yet"),
        (vec![Stmt::Set(Var(1), Value(0))], "$1 has no type"),
        (vec![Stmt::Let(Value(6), Expr::Param(0))], "`%6: ? = param 0`: %6 has no type"),
        (vec![Stmt::If(Value(3), vec![define()], vec![define()])], "defined twice"),
        (vec![Stmt::Block(label, vec![]), Stmt::Break(label)], "does not enclose"),
        (vec![Stmt::Block(label, vec![]), Stmt::Loop(label, vec![])], "@0 is taken"),
        (vec![Stmt::Loop(label, vec![Stmt::Break(label), Stmt::Fence])], "must end its list"),
    ] {
        assert_breaks(&after_prologue(U32, stmts), rule);
    }
    assert_breaks(&kernel(1, |b, thread, out| out.store(0, b.block(|_| thread + 1))), "has ended");
}

#[test]
fn every_thread_reaches_a_barrier() {
    type Code = for<'b> fn(&'b Builder, Val<'b>, Pointer<'b>);
    let even: [Code; 3] = [
        |b, _, out| b.range(out.load(0), 4, 1, |_| b.barrier()),
        |b, _, _| b.when(b.special(Special::Block).eq(0), || b.barrier()),
        |b, thread, out| {
            b.range(thread, 100, 32, |index| out.store(index, 0));
            b.barrier();
        },
    ];
    let uneven: [Code; 5] = [
        |b, thread, _| b.when(thread.lt(5), || b.barrier()),
        |b, thread, _| b.range(thread, 100, 32, |_| b.barrier()),
        |b, _, out| b.when(out.atomic(Atomic::Add, 0, 1).eq(0), || b.barrier()),
        |b, thread, _| {
            let flag = b.variable(b.bool(false));
            b.when(thread.eq(0), || flag.set(true));
            b.when(flag.get(), || b.barrier());
        },
        |b, thread, out| {
            b.repeat(|done| {
                b.barrier();
                b.leave_if(out.load(thread).eq(0), done);
            })
        },
    ];
    even.into_iter().for_each(|code| assert_eq!(kernel(64, code).verify(), Ok(())));
    uneven.into_iter().for_each(|code| assert_breaks(&kernel(64, code), "only some"));
}

#[test]
fn a_kernel_suits_its_block_and_a_function_is_pure() {
    assert_breaks(&kernel(48, |_, _, _| ()), "48 threads");
    assert_breaks(&kernel(32, |b, _, _| _ = b.shared(Format::U8, 64 << 10)), "shared memory");
    assert_breaks(&kernel(1, |_, thread, out| out.store(0, thread.eq(0).ballot())), "no warp");
    let impure = kernel(32, |b, thread, out| {
        out.store(0, b.call("own", &[thread], |b, _| vec![b.special(Special::Block)])[0]);
    });
    assert_breaks(&impure, "in `own_u32`, `%1: u32 = block`: a function must be pure");
}
