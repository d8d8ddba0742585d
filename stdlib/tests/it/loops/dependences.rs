//! Which parallel loops are proved independent, which are checked as they run, and what becomes of those that clash.

use super::{EAGER, INTERPRETED, growth, prompt};

const SETUP: &str = "a, m, s, k, w = arange(1000.0), arange(3600.0).reshape(60, 60), 0, 400, 7\n\
                     shifted, column, order = a[1:], m[:, 1], arange(1000) * 7 % 1000; sync(a, m, order)";

/// Runs a loop both ways, and gives the notices of the compiled run and the bytes that it read back.
fn compare(count: usize, body: &str) -> (String, u64) {
    let (mut compiled, mut interpreted) = (prompt(EAGER), prompt(INTERPRETED));
    let program = format!("for i in prange({count}):\n    {body}");
    compiled.run(SETUP);
    let read_back = growth(&mut compiled, "bytes_to_host", &program);
    interpreted.run(&format!("{SETUP}\n{program}"));
    let [found, expected] = [&mut compiled, &mut interpreted].map(|prompt| prompt.enter("a.tolist(), m.tolist(), s"));
    assert!(found.starts_with("([") && found == expected, "{body}: {found:.200}");
    (compiled.output.take_stderr(), read_back)
}

fn is_checked(count: usize, body: &str, keywords: &str) -> bool {
    let mut prompt = prompt(EAGER);
    prompt.run(SETUP);
    let runtime = prompt.interp.runtime().clone();
    let (shown, steps) = runtime.profile(|| prompt.enter(&format!("for i in prange({count}{keywords}):\n    {body}")));
    assert!(shown.is_empty() && steps.iter().any(|step| step.reason.contains("prange")), "{body}: {shown}");
    steps.iter().any(|step| step.schedule.contains("checked"))
}

#[test]
fn iterations_that_clash_run_in_order_with_a_notice_that_names_two() {
    for body in [
        "a[i] = a[i - 1]",
        "a[i] = a[(i + 300) % 1000]",
        "if i >= k: a[i] += a[i - k]",
        "if 731 <= i < 733: a[i] = a[i + 1]",
        "a[i] = a[999 - i]",
        "a[i // 2] = i",
        "a[0] = i",
        "shifted[i % 999] = a[i]",
        "m[i % 60] = m[i % 60 - 1] / 2",
        "a[i] = a[: i + 1].max() + 1",
        "a[order[i] % 999] = i",
        "a[order[i] % 5] = i % 2 if i else 0.5",
        "if i % 2: a[0] = 1\n    else: a[0] = 2",
        "a[i % 3] //= 2",
        "t = a[i % 3]; a[i % 3] = t + 1; m[i % 60, i // 60] = t",
        "(a if i % 2 else shifted)[i % 999] = i",
    ] {
        let (notices, _) = compare(1000, body);
        assert!(notices.contains("runs in order") && notices.contains("the iteration with i = "), "{body}: {notices}");
    }
}

#[test]
fn a_variable_that_is_carried_leaves_the_loop_to_the_interpreter() {
    for body in [
        "s = s // 2 + i",
        "s += 1; a[i] = s",
        "s += i; s &= 255",
        "if a[i] < -9: s += int32(i)\n    s += 10**12",
        "if i: a[i] = s\n    s = i",
        "if i % 7 != 5: s = i\n    a[i] += s",
        "if a[i] > s: s = a[i]; m[0, 0] = i",
        "if a[i] > s: s = a[i] + 1",
        "if a[i] > s: s = a[i]\n    else: k += 1",
        "if i == 3 or -a[i] > s: s = -a[i]",
    ] {
        let (notices, _) = compare(100, body);
        assert!(notices.contains("'s' is carried"), "{body}: {notices}");
    }
}

#[test]
fn a_best_value_whose_branch_fails_only_where_it_loses_raises_nothing() {
    let (notices, _) = compare(100, "if 50 - i > s: s, k = 50 - i, 7 // (60 - i)");
    assert!(notices.contains("may fail in the iteration with i = 60"), "{notices}");
}

#[test]
fn a_nan_that_resets_a_maximum_leaves_the_loop_to_the_interpreter() {
    let (notices, _) = compare(100, "a[i] += 1; s = max(nan if i == 40 else 200 - a[i], s)");
    assert!(notices.contains("is a NaN in the iteration with i = 40"), "{notices}");
}

#[test]
fn a_loop_that_is_proved_independent_has_no_checks() {
    for body in [
        "a[i] = a[i + 50]",
        "a[2 * i] = a[2 * i + 1]",
        "if i % 2: a[i] = a[i - 1]",
        "a[i], a[99 - i] = a[99 - i], a[i]",
        "a[i - 20] += 1",
        "m[1, i] = m[0, i - 1]",
        "m[i + 1, 50 - i] = m[i, 50 - i] + m[i + 1, 49 - i]",
        "if i == 7: a[0] = i",
        "m[i + 1] -= m[i + 1, 0] / 2 * m[0]",
        "if i != w: m[i] -= m[i, w] * m[w]",
        "for j in range(i): m[i, j], m[j, i] = m[j, i], m[i, j]",
        "for j in prange(1, 50): m[i, j] += m[i, j - 1]",
        "a[i * w : (i + 1) * w] = i",
        "for j in range(i * w, min((i + 1) * w, 300)): a[j] *= 2",
        "column[i] = m[i + 1, 0]",
        "m[i].reshape(6, 10)[2] = i",
        "a[order[i] % 4] = -1",
        "a[order[i] % 4] += 1; a[i + 4] = 0",
    ] {
        assert_eq!(compare(50, body).0, "", "{body}");
        assert!(!is_checked(50, body, ""), "{body}");
    }
}

#[test]
fn a_loop_that_cannot_be_proved_is_checked_unless_it_asks_not_to_be() {
    for body in [
        "a[order[i]] = i",
        "a[order[i]] = a[order[i]] ** 2",
        "for j in range(50): m[i, j] = min(m[i, j], m[i, 3] + m[3, j])",
        "if a[i + 1] > 500: a[i] = -1",
    ] {
        assert_eq!(compare(50, body).0, "", "{body}");
        assert!(is_checked(50, body, "") && !is_checked(50, body, ", checked=False"), "{body}");
    }
}

#[test]
fn a_proved_loop_reads_nothing_back() {
    assert_eq!(compare(50, "t = a[i] * 2; a[i] = t"), (String::new(), 0));
}

#[test]
fn a_clash_is_seen_after_runs_that_had_none() {
    let mut prompt = prompt(EAGER);
    prompt.run("def move(a, k):\n    for i in prange(1, 50): a[i] = a[i + k] + 1\n    return int(a[49])");
    assert_eq!(prompt.enter("[move(zeros(100), k) for k in (50, 50, -1, 50)]"), "[1, 1, 49, 1]");
}
