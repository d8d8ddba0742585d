//! Arrays that are placed on two emulated cards, and a rank's choice of card.

use crate::{assert_has, emulated, run};

#[test]
fn results_stay_on_their_card() {
    let program = "
x = arange(5000.0)
sync(x)
a, b = x.to_device('cuda:0'), x.to_device('cuda:1')
moved = stats()['bytes_to_host']
sums = [sum(a * 2), sum(cumsum(b[:4]) * 3)]
before = stats()['launches']
print(sums[0])
assert stats()['launches'] - before > 1, 'the other card was left idle'
before = stats()['launches']
print(sums[1], stats()['launches'] - before, [each.device for each in sums], stats()['bytes_to_host'] - moved)
for i in prange(4):
    b[i] = -x[i]
print(b.device, (b.to_device('cuda:0') + a)[2:6])
%device cpu
print(x.device, (x + 1).device, (x + b).device)
print(grad(lambda w: sum(w * a[:2]).to_device('cpu') + sum(w * b[:2] * 3).to_device('cpu'))(ones(2)))
a + b
";
    let run = run(&mut emulated(&["-"]), program);
    let printed = "24995000.0\n30.0 0 ['cuda:0', 'cuda:1'] 8\ncuda:1 [ 0.  0.  8. 10.]\ncpu cpu cuda:1\n[ 0. -2.]\n";
    assert_eq!(run.stdout, printed, "{run:?}");
    assert_has(&run.stderr, &["ValueError", "cuda:0", "cuda:1", "to_device"]);
}

#[test]
fn the_doctor_names_a_watchdog() {
    assert!(!run(&mut emulated(&["doctor"]), "").stdout.contains("watchdog"));
    let watched = |arguments| run(emulated(arguments).env("FRIT_EMULATED_WATCHDOG", "100"), "").stdout;
    assert_has(&watched(&["doctor"]), &["watchdog", "short launches"]);
    assert_has(&watched(&["doctor", "--json"]), &["\"watchdog\": true", "\"healthy\": true"]);
}

#[test]
fn a_long_parallel_loop_is_split_for_a_watchdog() {
    let program = "
out, total = zeros(4000, int), 0
for kind in range(2):
    before = stats()['launches']
    if kind:
        for i in prange(4000):
            out[i] = cumsum(arange(i % 50 + 20))[19]
    else:
        for i in prange(4000):
            for j in range(100):
                total += i ^ j
    assert stats()['launches'] - before >= 3
print(total == (arange(4000)[:, None] ^ arange(100)).sum(), out.sum())
";
    let run = run(emulated(&["-"]).env("FRIT_EMULATED_WATCHDOG", "100"), program);
    assert_eq!(run.stdout, "True 760000\n", "{run:?}");
}

#[test]
fn a_rank_takes_the_card_of_its_local_rank() {
    for (local_rank, card) in [("0", "cuda:0\n"), ("3", "cuda:1\n")] {
        let mut command = emulated(&["-c", "print(zeros(1).device)"]);
        let run = run(command.env("SLURM_STEP_NUM_TASKS", "4").env("SLURM_LOCALID", local_rank), "");
        assert_eq!(run.stdout, card, "{run:?}");
    }
}

#[cfg(not(feature = "mpi"))]
#[test]
fn a_build_without_mpi_refuses_several_ranks() {
    for (name, value) in [("OMPI_COMM_WORLD_SIZE", "2"), ("PALS_RANKID", "0"), ("PMI_ID", "1"), ("FLUX_TASK_RANK", "1")]
    {
        let run = run(crate::frit(&["-c", "print(mpi.rank)"]).env(name, value), "");
        assert_eq!((run.status, run.stdout.as_str()), (1, ""));
        assert_has(&run.stderr, &["built without MPI", "--features mpi"]);
    }
}

#[test]
fn element_wise_steps_stay_on_the_card() {
    let program = "
x = rand(1024)
sync(x)
before = stats()
for step in range(1000):
    x = x - 0.01 * sin(x)
sync(x)
print(stats()['launches'] - before['launches'] < 100, stats()['bytes_to_host'] - before['bytes_to_host'])
";
    assert_eq!(run(&mut emulated(&["-"]), program).stdout, "True 0\n");
}
