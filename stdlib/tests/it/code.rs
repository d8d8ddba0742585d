//! Register code has the shape that the loop compiler relies on.

use std::path::Path;
use std::rc::Rc;

use frit_interp::code::{Code, Instr, Liveness, Operand, Pc, Place};

use super::Prompt;

fn function(text: &str) -> Rc<Code> {
    let program = Prompt::new().interp.compile("input", text).unwrap();
    let Instr::Function { code, .. } = &program.code.instrs[0] else { panic!("{text} is no function") };
    code.clone()
}

const COUNTING: &str = "
def f(a, n):
    last = 0
    for i in range(n):
        if i > 2 and not a[i]:
            break
        a[i, 0] += last * 2
        last = i
    return last";

#[test]
fn code_prints_as_text() {
    let expected = "\
code f(a, n)
   0 > last = 0
   1 > %4 = range(n)
   2   %4 = iterate %4!
   3   enter loop 0
   4 >   i = next %4 else 17
   5 >   %5 = i > 2
   6     jump 11 unless %5!
   7     %5 = a[i]
   8     jump 11 if %5!
   9 >   clear %4
  10     jump 17
  11 >   %5 = a[i, 0]
  12     %6 = last * 2
  13     %5 = %5! += %6!
  14     a[i, 0] = %5!
  15 >   last = i
  16 >   repeat 4
  17 > return last
  18   return None
";
    assert_eq!(function(COUNTING).to_string(), expected);
}

#[test]
fn liveness_finds_what_a_loop_carries() {
    let code = function(COUNTING);
    let each = &code.loops[0];
    let live = Liveness::within(&code, each.range());
    let names: Vec<_> = live.live_at(each.head).filter_map(|place| code.name_of(place)).map(|name| &**name).collect();
    assert_eq!(names, ["a", "last"]);
}

/// Follows every path, knowing which temporaries hold a value.
fn check(code: &Code) {
    let live = Liveness::of(code);
    let mut held: Vec<Option<Vec<Place>>> = vec![None; code.instrs.len()];
    // Which temporaries a `finally` finds depends on why it runs. Compiled loops hold none.
    held[0] = code.handlers.is_empty().then(Vec::new);
    for (pc, instr) in (0..).zip(&code.instrs) {
        if let Instr::Function { code: inner, .. } = instr {
            check(inner);
        }
        let Some(mut temporaries) = held[pc as usize].clone() else { continue };
        let mut needed = live.live_at(pc).filter(|place| matches!(place, Place::Temp(_)));
        assert!(needed.all(|place| temporaries.contains(&place)), "an empty temporary is live at {pc} of\n{code}");
        if code.begins_statement(pc) {
            let is_iterator =
                |place: &Place| code.loops_around(pc).any(|each| each.iterator.map(Place::Temp) == Some(*place));
            assert!(temporaries.iter().all(is_iterator), "a temporary outlives its statement at {pc} of\n{code}");
        }
        let operands = instr.operands();
        temporaries
            .retain(|&place| !matches!(place, Place::Temp(register) if operands.contains(&Operand::Take(register))));
        for successor in instr.successors(pc) {
            assert_eq!(successor > pc, !matches!(instr, Instr::Repeat { .. }), "at {pc} of\n{code}");
            let mut after = temporaries.clone();
            match *instr {
                Instr::Clear(cleared) => after.retain(|&place| place != cleared),
                Instr::Next { iterator, .. } if successor != pc + 1 => {
                    after.retain(|&place| place != Place::Temp(iterator))
                }
                _ => after.extend(instr.writes().into_iter().filter(|place| matches!(place, Place::Temp(_)))),
            }
            held[successor as usize].get_or_insert_default().extend(after);
            held[successor as usize].iter_mut().for_each(|places| {
                places.sort_unstable();
                places.dedup();
            });
        }
    }
    for each in &code.loops {
        assert!(each.head <= each.body && each.body <= each.back_edge && each.exhausted <= each.exit);
        assert!(each.exit < code.instrs.len() as Pc);
        assert_eq!(
            each.parent.map(|id| code.loops[id as usize].head),
            code.loops_around(each.head - 1).last().map(|outer| outer.head)
        );
    }
}

#[test]
fn the_librarys_code_empties_its_temporaries_and_jumps_forward() {
    let (mut prompt, mut files) = (Prompt::new(), 0);
    let mut open = vec![Path::new(env!("CARGO_MANIFEST_DIR")).join("library")];
    while let Some(path) = open.pop() {
        if path.is_dir() {
            open.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|extension| extension == "gpu") {
            check(&prompt.interp.compile("library", &std::fs::read_to_string(path).unwrap()).unwrap().code);
            files += 1;
        }
    }
    assert!(files > 40);
}

#[test]
fn chained_comparisons_empty_their_temporaries_on_every_path() {
    for test in ["a() < b() < c() < d", "not a < b() < c", "a < b < c or d < e() < f and g"] {
        check(&function(&format!("def f():\n  x = {test}\n  while {test}:\n    assert {test}")));
    }
}
