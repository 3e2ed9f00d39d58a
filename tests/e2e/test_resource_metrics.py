"""What the metrics say of the host's and the GPU's use, and of the decoders."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from .harness import Served, refused, wait_until
from .image_graphs import model_of, op, resize_by
from .models import write_model
from .photo_models import as_input, encode, picture, thumbnails

MB = 1 << 20
POOL = 240 * MB
IMAGE = np.ones((1, 8, 64, 64))


def decoded(server):
    metrics = server.metrics()
    names = "cpu", "gpu_hardware", "gpu_cuda"
    counts = [metrics.total("fenc_images_decoded_total", decoder=name) for name in names]
    return np.array([*counts, metrics.total("fenc_image_decoder_fallbacks_total")])


def test_each_file_is_counted_for_the_decoder_that_gave_its_pixels(server, serve, device):
    model, image = serve(thumbnails()), picture(160, 120)
    before = decoded(server)
    model(as_input(encode(image), encode(image), encode(image, "PNG")))
    with refused("INVALID_ARGUMENT"):
        model(as_input(encode(image)[:-2000] + b"\xff\xd9"))
    by_cpu, *by_gpu, fallbacks = decoded(server) - before
    expected = (1, [0, 2], 0) if device == "cuda" else (3, [0, 0], 0)
    assert (by_cpu, sorted(by_gpu), fallbacks) == expected


def test_cpu_time_is_what_the_kernel_says(cpu_server):
    def ticks():
        stat = Path(f"/proc/{cpu_server.local.process.pid}/stat").read_text()
        return sum(map(int, stat.rpartition(")")[2].split()[11:13]))

    cpu_server.look_up("small", *range(1_000_000))
    before = ticks()
    seconds = cpu_server.metrics().total("process_cpu_seconds_total")
    assert 0 < before <= seconds * os.sysconf("SC_CLK_TCK") <= ticks() + 2


def test_without_a_gpu_there_are_no_series_for_one(cpu_server):
    names = {sample.name for sample in cpu_server.metrics().samples}
    assert [name for name in names if name.startswith(("fenc_gpu_", "fenc_pool_"))] == []


@pytest.fixture
def slow(gpu, start_server, tmp_path):
    """A call sends little, but keeps the GPU for long and takes more than half of its pool."""
    chain = [resize_by(1, 1, 16, 16), op("Conv", np.ones((8, 8, 15, 15))), op("GlobalAveragePool")]
    write_model(tmp_path, "slow", model_of(chain, np.float64, IMAGE.shape))
    return Served(start_server(tmp_path, device="cuda", cuda_memory_pool_byte_size=POOL), "slow")


def test_the_gpus_memory_and_pools(slow):
    server = slow.server
    metrics = server.metrics()
    used = metrics.total("fenc_gpu_memory_used_bytes")
    assert POOL < used < metrics.total("fenc_gpu_memory_total_bytes")
    assert metrics.total("fenc_pool_size_bytes", pool="gpu") == POOL
    assert metrics.total("fenc_pool_size_bytes", pool="pinned") == 256 * MB
    assert metrics.total("fenc_pool_exhausted_total") == 0

    def two_have_met():
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(slow, [IMAGE] * 8))
        return server.metrics().total("fenc_pool_exhausted_total", pool="gpu") > 0

    wait_until(two_have_met)
    wait_until(lambda: server.metrics().total("fenc_pool_used_bytes") == 0)


def test_a_long_wait_counts_as_the_gpus_time_and_not_the_cpus(slow):
    def seconds():
        metrics = slow.server.metrics()
        names = "fenc_gpu_busy_seconds_total", "process_cpu_seconds_total"
        return np.array([*map(metrics.total, names), time.monotonic()])

    assert slow(IMAGE).ravel().tolist() == [8 * 15 * 15] * 8
    start = seconds()
    while time.monotonic() - start[2] < 2:
        slow(IMAGE)
    busy, cpu, wall = (end := seconds()) - start
    assert cpu < busy / 2 < wall / 2
    assert seconds()[0] == end[0]
