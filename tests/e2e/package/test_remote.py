"""fenc.connect: credentials, deadlines, retries, versions, and the asyncio form."""

import asyncio
import multiprocessing
import os
import pickle
import signal
import threading

import numpy as np
import pyarrow as pa
import pytest

import fenc
from tests.e2e.credentials import TOKEN, mutual_tls
from tests.e2e.harness import wait_until
from tests.e2e.models import small_table, text_table, two_tables, write_model
from tests.support.local_server import local_server

KEYS = {"X": np.int64([3, 7, 1])}
ONES = pa.table({"X": np.ones(1_000_000, np.int64)})


def distinct_codes(model):
    return np.unique(model.transform(ONES)["Y"]).tolist()


def test_what_a_server_has(cpu_server):
    client = pickle.loads(pickle.dumps(fenc.connect(cpu_server.local.address)))
    assert client.ready()
    assert client.models() == [("small", "1", "READY", "")]
    model = pickle.loads(pickle.dumps(client.model("small", 1)))
    assert model.inputs == [("X", "INT64", (-1,))]
    assert model.plan["tables"][0]["keys"] == 3
    with pytest.raises(fenc.NotFoundError, match="large"):
        client.model("large").run(KEYS)


def test_tls_and_tokens(small_repository, pki, token_file):
    trust = {
        "ca_cert": pki / "ours.pem",
        "cert": pki / "client-ours.pem",
        "key": pki / "client.key",
    }
    with local_server(
        small_repository, device="cpu", auth_token_file=token_file, **mutual_tls(pki)
    ) as server:

        def call(**options):
            return fenc.connect(server.address, max_attempts=1, **options).model("small").run(KEYS)

        for secret in ({"token": TOKEN}, {"token_file": token_file}):
            assert call(**trust, **secret)["Y"].tolist() == [30, -1, 10]
        with pytest.raises(fenc.UnauthenticatedError, match="refused the token"):
            call(**trust, token="other")
        with pytest.raises(fenc.UnavailableError, match="unknown CA"):
            call(**trust | {"ca_cert": pki / "theirs.pem"})
        with pytest.raises(fenc.InvalidInputError, match="ca_cert is empty"):
            call(ca_cert="")
        assert TOKEN not in repr(fenc.connect(server.address, token=TOKEN).model("small"))


def test_deadlines(start_server, small_repository):
    server = start_server(small_repository).local
    patient, hasty = (
        fenc.connect(server.address, timeout=seconds).model("small") for seconds in (None, 0.2)
    )
    patient.run(KEYS)
    server.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, server.process.pid, os.WSTOPPED)  # Until then, a thread may still answer.
    try:
        for call in (
            lambda: hasty.run(KEYS),
            lambda: patient.run(KEYS, timeout=0.2),
            lambda: patient.transform(ONES, timeout=0.2),
        ):
            with pytest.raises(TimeoutError):
                call()
    finally:
        server.process.send_signal(signal.SIGCONT)


def test_a_frame_is_split_over_replicas_and_survives_the_loss_of_one(
    start_server, small_repository
):
    servers = [start_server(small_repository) for _ in range(2)]
    model = fenc.connect(",".join(server.local.address for server in servers)).model("small")

    def calls_of(server):
        return (
            server.client.get_inference_statistics("small")
            .model_stats[0]
            .inference_stats.success.count
        )

    wait_until(lambda: distinct_codes(model) == [10] and min(map(calls_of, servers)) > 1)
    servers[0].local.process.terminate()
    for _ in range(3):
        assert distinct_codes(model) == [10]


def test_replicas_that_differ_never_share_a_frame(start_server, tmp_path):
    for factor in (1, 2):
        write_model(tmp_path / str(factor), "m", small_table(factor))
    addresses = ",".join(start_server(tmp_path / str(factor)).local.address for factor in (1, 2))
    model = fenc.connect(addresses).model("m")
    for _ in range(5):
        assert distinct_codes(model) in ([1], [2])


def test_new_versions_are_followed_but_never_within_a_frame(start_server, tmp_path):
    write_model(tmp_path, "m", small_table(1))
    server = start_server(tmp_path, allow_model_control=True, poll_seconds=0)
    model = fenc.connect(server.local.address).model("m")

    def publish():
        for version in range(2, 6):
            write_model(tmp_path, "m", small_table(version), version)
            server.client.load_model("m")

    publisher = threading.Thread(target=publish)
    publisher.start()
    while publisher.is_alive():
        assert len(distinct_codes(model)) == 1
    assert distinct_codes(model) == [5]
    write_model(tmp_path, "m", two_tables(), 6)
    server.client.load_model("m")
    assert model.transform(pa.table({"user": [1], "price_0": [0], "price_1": [0]}))[
        "user_code"
    ].to_pylist() == [10]


def test_long_texts_are_split_to_fit_the_servers_limit(start_server, tmp_path):
    write_model(tmp_path, "m", text_table(["x" * 1000]))
    server = start_server(tmp_path, max_request_bytes=1 << 20)
    result = (
        fenc.connect(server.local.address)
        .model("m")
        .transform(pa.table({"X": ["x" * 1000] * 20_000}))
    )
    assert result["Y"].to_pylist() == [0] * 20_000


def test_asyncio(cpu_server):
    async def main():
        client = fenc.aio.connect(cpu_server.local.address, timeout=30)
        model = client.model("small")
        runs = await asyncio.gather(*(model.run({"X": [key]}) for key in range(100)))
        assert [run["Y"].item() for run in runs] == [-1, 10, 20, 30] + [-1] * 96
        assert (await model.transform(ONES, keep=["X"], timeout=30)).column_names == ["X", "Y"]
        assert await client.ready()
        assert len(await client.models()) == 1
        with pytest.raises(fenc.InvalidInputError, match="missing"):
            await model.run({})

    asyncio.run(main())


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_call_after_a_fork_fails_and_does_not_hang(cpu_server):
    model = fenc.connect(cpu_server.local.address).model("small")
    model.run(KEYS)

    def in_child():
        try:
            model.run(KEYS)
        except fenc.Error as error:
            os._exit(7 if "after a fork" in str(error) else 1)

    child = multiprocessing.get_context("fork").Process(target=in_child)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 7
