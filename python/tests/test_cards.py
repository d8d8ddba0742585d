"""Arrays that cross on the card. These need one, with CuPy, PyTorch and JAX."""

import frit
import frit.numpy as np
import numpy
import pytest

cupy, torch, jax = (pytest.importorskip(name) for name in ("cupy", "torch", "jax"))
pytestmark = pytest.mark.skipif(np.zeros(0).device == "cpu", reason="there is no card")

LENGTH = 1 << 24


def cost(work):
    """Its result, its launches, and the bytes that frit keeps or moves for it."""
    before = frit.stats()
    result, after = work(), frit.stats()
    moved = sum(after[name] - before[name] for name in ("bytes_to_host", "bytes_to_device", "bytes_in_use"))
    return result, after["launches"] - before["launches"], moved


def keep_busy():
    torch.cuda._sleep(200_000_000)


def test_a_tensor_goes_through_one_kernel_to_cupy_with_no_copy():
    tensor = torch.linspace(0, 1, LENGTH, device="cuda")
    x = np.from_dlpack(tensor)
    assert x.__cuda_array_interface__["data"][0] == tensor.data_ptr()
    result, launches, moved = cost(lambda: cupy.from_dlpack(np.sin(x) * 2 + x))
    assert (launches, moved) == (1, 4 * LENGTH)
    cupy.testing.assert_allclose(result, cupy.from_dlpack(torch.sin(tensor) * 2 + tensor), rtol=1e-6)


@pytest.mark.parametrize("stream", [torch.cuda.default_stream, torch.cuda.Stream])
def test_streams_are_honoured_both_ways(stream):
    np.sum(np.ones(LENGTH, np.float32) * 2).get()
    with torch.cuda.stream(stream()):
        tensor = torch.zeros(LENGTH, device="cuda")
        keep_busy()
        tensor += 1
        assert np.sum(np.from_dlpack(tensor) * 2) == 2 * LENGTH
        slow = np.ones((4096, 4096))
        for _ in range(8):
            slow = slow @ slow / 4096
        assert torch.from_dlpack(slow).min().item() == 1


def test_writes_are_seen_both_ways_and_earlier_values_stay():
    for theirs in (torch.zeros(LENGTH + 3, device="cuda")[3:], cupy.zeros((LENGTH, 2), "f4")[:, 1]):
        ours = np.from_dlpack(theirs)
        earlier = ours + 1
        keep_busy()
        theirs += 5
        ours[1:] = ours[:-1] * 2
        assert theirs[:2].tolist() == [5, 10] and earlier.max() == 1
        ours[:] = 7
        assert theirs.min() == 7
    ours = np.zeros(LENGTH)
    earlier, theirs = ours + 1, cupy.asarray(ours)
    theirs[3] = 1
    assert ours.sum() == 1 and earlier.max() == 1


def test_memory_outlives_its_first_owner():
    theirs = torch.from_dlpack(np.arange(LENGTH, dtype=np.float32))
    ours = np.from_dlpack(cupy.arange(LENGTH, dtype="f4"))
    frit.sync([np.full(LENGTH, -1, np.float32) for _ in range(3)])
    assert cupy.full(LENGTH, -1, "f4").max() == -1 and theirs[-1] == ours[-1].item() == LENGTH - 1


def test_jax_and_the_cuda_interface():
    ours = np.from_dlpack(jax.numpy.arange(1000.0))
    assert ours.sum() == 499_500 and not ours.flags.writeable
    assert jax.numpy.from_dlpack(ours * 2).max() == 1998
    theirs = cupy.arange(6.0).reshape(2, 3).T
    plain = type("Plain", (), {"__cuda_array_interface__": property(lambda _: theirs.__cuda_array_interface__)})
    assert np.asarray(plain()).tolist() == theirs.tolist()
    halves = torch.ones(1000, dtype=torch.bfloat16, device="cuda")
    assert torch.from_dlpack(np.from_dlpack(halves) + np.from_dlpack(halves)).dtype == torch.bfloat16


@frit.jit
def running_sums(values, out):
    for i in frit.prange(values.shape[0]):
        total = 0.0
        for j in range(values.shape[1]):
            total += values[i, j]
            out[i, j] = total
    return out * 2


@pytest.mark.parametrize("to", [numpy.asarray, cupy.asarray, torch.as_tensor, lambda a: torch.as_tensor(a).cuda()])
def test_jit_takes_each_librarys_arrays(to):
    values = numpy.arange(40_000.0).reshape(-1, 4)
    out = to(numpy.zeros_like(values))
    doubled = running_sums(to(values), out)
    assert type(doubled) is type(out) and str(doubled.device) == str(out.device)
    assert out.tolist() == values.cumsum(1).tolist() and doubled.tolist() == (2 * values.cumsum(1)).tolist()


def test_the_command_exchanges_arrays_on_the_card(run):
    program = """
        import importlib, jax.numpy as jnp, numpy as np, torch
        cupy = importlib.import_module("cupy")
        x = np.linspace(0, 1, 1 << 22, dtype=np.float32)
        sync(x)
        moved = lambda: stats()["bytes_to_host"] + stats()["bytes_to_device"]
        before = moved()
        tensor = torch.from_dlpack(x)
        doubled, frozen = x * 2, jnp.asarray(x + 0)
        tensor += 1
        fused = np.sin(tensor) + tensor
        print(tensor.device, type(fused).__name__, type(cupy.cos(x)).__module__, type(tensor * x).__name__)
        x[:] = 3
        print(tensor.max().item(), float(frozen.max()), doubled.max(), type(np.sqrt(2.0) * tensor).__name__)
        print(moved() - before < 1000)
        print(torch.tensor(np.ones(300)).device)
    """
    assert run(program).stdout == "cuda:0 ndarray cupy Tensor\n3.0 1.0 2.0 Tensor\nTrue\ncpu\n"
