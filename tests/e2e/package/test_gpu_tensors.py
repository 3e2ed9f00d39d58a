"""Model.run on the GPU tensors of PyTorch, CuPy and JAX."""

import os

import numpy as np
import onnx
import pytest

import fenc
from tests.e2e.image_graphs import model_of, op, to_nchw, to_nhwc
from tests.e2e.models import (
    identity_model,
    small_table,
    table_model,
    text_table,
    two_tables,
    write_model,
)

# JAX would take three quarters of the GPU's memory.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

SLEEP_CYCLES = 200_000_000
SHRINK = """
<ir_version: 10, opset_import: ["" : 19]>
shrink (float[N, H, W, 3] X) => (float[N, 16, 16, 3] Y) <int64[2] sizes = {16, 16}> {
    Y = Resize <mode = "linear", antialias = 1, axes = [1, 2]> (X, "", "", sizes)
}"""


@pytest.fixture
def on_gpu(gpu, tmp_path):
    return lambda model, device="cuda": fenc.load(write_model(tmp_path, "m", model), device)


@pytest.fixture
def torch_cuda(gpu, torch):
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    return torch


@pytest.mark.parametrize("device", ["auto", "cuda", "cuda:0"])
def test_pytorch(on_gpu, torch_cuda, device):
    model = on_gpu(two_tables(), device)
    price = torch_cuda.tensor([[0.5, 9], [1.5, 0.5]], device="cuda").T
    result = model.run({"user": np.int64([2, 5]), "price": price})
    assert all(tensor.is_cuda for tensor in result.values())
    assert result["user_code"].tolist() == [20, -1]
    assert result["price_code"].tolist() == [[5, 15], [-2, 5]]


@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16", "float64"])
def test_pytorchs_types_and_empty_tensors(on_gpu, torch_cuda, dtype):
    model = on_gpu(identity_model(dtype))
    x = torch_cuda.arange(4, device="cuda").to(getattr(torch_cuda, dtype))
    for part in (x, x[1:], x[:0]):
        assert torch_cuda.equal(model.run({"X": part})["Y"], part)


@pytest.mark.parametrize(
    ("dtype", "operator"),
    [
        ("uint8", op("MaxPool", kernel_shape=[2, 2], strides=[2, 2])),
        ("float16", op("GlobalMaxPool")),
        ("float16", op("Conv", np.ones((16, 1, 3, 3), np.float16), group=16)),
        ("float16", op("Conv", np.ones((16, 16, 3, 3), np.float16))),
    ],
    ids=["tiles", "packs", "strips", "cuDNN"],
)
def test_images_need_not_be_aligned_for_wide_loads(on_gpu, torch_cuda, dtype, operator):
    shape = (32, 96, 96, 16)
    model = on_gpu(model_of([to_nchw(), operator, to_nhwc()], dtype, shape))
    noise = torch_cuda.randint(0, 9, (np.prod(shape) + 1,), device="cuda")
    unaligned = noise.to(getattr(torch_cuda, dtype))[1:].view(shape)
    results = [model.run({"X": x})["Y"] for x in (unaligned, unaligned.clone())]
    assert torch_cuda.equal(*results)


def test_pytorchs_stream_is_followed(on_gpu, torch_cuda):
    model = on_gpu(small_table())
    keys = torch_cuda.zeros(1000, dtype=torch_cuda.int64, device="cuda")
    model.run({"X": keys})
    torch_cuda.cuda.synchronize()
    with torch_cuda.cuda.stream(torch_cuda.cuda.Stream()):
        torch_cuda.cuda._sleep(SLEEP_CYCLES)
        keys.fill_(2)
        assert model.run({"X": keys})["Y"].sum().item() == 20_000


def test_pytorchs_calls_queue_up_without_waiting(on_gpu, torch_cuda):
    lookup = on_gpu(small_table())
    shrink = on_gpu(onnx.parser.parse_model(SHRINK))
    keys = torch_cuda.tensor([2, 7], device="cuda")
    images = [torch_cuda.rand(1, side, side, 3, device="cuda") for side in (40, 56, 40, 40)]
    expected = [shrink.run({"X": image})["Y"].cpu() for image in images]
    lookup.run({"X": keys})
    with torch_cuda.cuda.stream(torch_cuda.cuda.Stream()):
        torch_cuda.cuda._sleep(SLEEP_CYCLES)
        codes = lookup.run({"X": keys})["Y"]
        assert not torch_cuda.cuda.current_stream().query()
        assert lookup.unknown_keys() == {"X": 2}
        torch_cuda.cuda._sleep(SLEEP_CYCLES)
        delayed = shrink.run({"X": images[0]})["Y"]
    # These need other filter weights than the call that is still queued.
    others = [shrink.run({"X": image})["Y"] for image in images[1:]]
    torch_cuda.cuda.synchronize()
    assert codes.tolist() == [20, -1]
    for got, wanted in zip([delayed, *others], expected, strict=True):
        assert torch_cuda.equal(got.cpu(), wanted)


@pytest.mark.parametrize("device", ["auto", "cuda"])
def test_unknown_keys_are_counted_wherever_the_tensors_are(on_gpu, torch_cuda, device):
    model = on_gpu(small_table(), device)
    for keys in (torch_cuda.arange(1000, device="cuda"), np.arange(5), torch_cuda.arange(5).cuda()):
        model.run({"X": keys})
    assert model.unknown_keys() == {"X": 997 + 2 + 2}


def test_an_unknown_key_can_still_be_an_error(gpu, torch_cuda, tmp_path):
    model = fenc.load(write_model(tmp_path, "m", small_table(), unknown_keys="error"), "cuda")
    with pytest.raises(fenc.InvalidInputError, match="the key 7 at position 1"):
        model.run({"X": torch_cuda.tensor([1, 7], device="cuda")})
    assert model.run({"X": torch_cuda.tensor([1], device="cuda")})["Y"].tolist() == [10]


def test_only_a_model_that_was_asked_to_use_the_gpu_warns_that_it_does_not(on_gpu, recwarn):
    text = table_model([1], np.array(["one"], object))
    on_gpu(text, "auto")
    assert not recwarn
    with pytest.warns(UserWarning, match="runs on the CPU: the GPU makes no strings"):
        on_gpu(text, "cuda")


def test_text_on_the_gpu_and_its_bad_offsets(on_gpu, torch_cuda):
    model = on_gpu(text_table(["a", "longer than a word", ""]))
    data = torch_cuda.tensor(list(b"-alonger than a wordb"), dtype=torch_cuda.uint8, device="cuda")

    def run(*offsets):
        listed = torch_cuda.tensor(offsets, dtype=torch_cuda.int32, device="cuda")
        return model.run({"X": fenc.Texts(listed, data[1:])})["Y"].tolist()

    for bad in (0, 21), (5, 4), (-1, 3):
        with pytest.raises(fenc.InvalidInputError, match="offsets"):
            run(*bad)
    assert run(0, 1, 19, 19, 20) == [0, 1, 2, -1]


def test_cupy_and_its_stream(on_gpu):
    cupy = pytest.importorskip("cupy")
    model = on_gpu(small_table())
    source = 'extern "C" __global__ void wait() { for (auto t = clock64(); clock64() - t < %d;); }'
    wait = cupy.RawKernel(source % SLEEP_CYCLES, "wait")
    keys = cupy.zeros(1000, cupy.int64)
    model.run({"X": keys + 1})
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True):
        wait((1,), (1,), ())
        keys.fill(2)
        codes = model.run({"X": keys})["Y"]
        assert isinstance(codes, cupy.ndarray)
        assert int(codes.sum()) == 20_000
        assert model.run({"X": cupy.arange(6)[::2]})["Y"].tolist() == [-1, 20, -1]


def test_jax(on_gpu):
    jax = pytest.importorskip("jax")
    model = on_gpu(table_model(np.int32([1, 2]), np.float32([0.5, 1.5])))
    first = model.run({"X": jax.numpy.arange(3)})["Y"]
    second = model.run({"X": jax.numpy.arange(3) + 1})["Y"]
    assert isinstance(first, jax.Array)
    assert first.device.platform == "gpu"
    assert (first.tolist(), second.tolist()) == ([0, 0.5, 1.5], [0.5, 1.5, 0])
    assert jax.numpy.zeros(3).tolist() == [0, 0, 0]


@pytest.mark.filterwarnings("ignore:Explicitly requested dtype")
def test_jax_never_gets_a_narrower_type(on_gpu):
    jax = pytest.importorskip("jax")
    with pytest.raises(fenc.InvalidInputError, match="jax_enable_x64"):
        on_gpu(table_model(np.int32([1]), np.int64([2**40]))).run({"X": jax.numpy.arange(3)})


@pytest.mark.filterwarnings("ignore:model")
def test_text_comes_back_on_the_host(on_gpu, torch_cuda):
    model = on_gpu(table_model([1], np.array(["one"], object)))
    keys = torch_cuda.tensor([1, 2], device="cuda")
    assert model.run({"X": keys})["Y"].tolist() == ["one", "_Unused"]


def test_a_model_elsewhere_refuses_them(on_gpu, torch_cuda, cpu_server):
    keys = {"X": torch_cuda.tensor([1], device="cuda")}
    with pytest.raises(fenc.InvalidInputError, match='load it with device="cuda:0"'):
        on_gpu(small_table(), "cpu").run(keys)
    with pytest.raises(fenc.InvalidInputError, match="copy it there"):
        fenc.connect(cpu_server.local.address).model("small").run(keys)
