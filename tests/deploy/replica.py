"""The chart's pod on a bucket, and a record of what its models answer."""

import time

import numpy as np
from tritonclient.utils import InferenceServerException

from tests.support.inference import infer
from tests.support.scrape import Scrape

from .bucket import SOURCE
from .local_pod import LocalPod
from .manifests import values

# The server believes that a file is gone, or that half a change is the whole, after 60 polls.
POLL_SECONDS = 0.02
PATIENCE_SECONDS = 60 * POLL_SECONDS
KEYS = [1, 2, 3]
GONE = "gone"


def bucket_pod(folder, secret, source=SOURCE, **changes):
    store = {"source": source, "secretName": "store", "intervalSeconds": 0.1}
    flags = [f"--poll-seconds={POLL_SECONDS}"]
    chart_values = values(device="cpu", models={"objectStore": store}, extraArgs=flags, **changes)
    folder.mkdir(exist_ok=True)
    return LocalPod.of_chart(chart_values, folder, secrets={"store": secret})


class Replica:
    """A running pod. `answers` has each change in what each watched model has said of KEYS."""

    def __init__(self, pod, sidecar, client, models):
        self.pod, self.sidecar, self.client = pod, sidecar, client
        self.repository = pod.volumes["models"]
        self.answers = {model: [self.ask(model)] for model in models}

    def ask(self, model):
        try:
            return infer(self.client, model, {"X": np.int64(KEYS)})["Y"].tolist()
        except InferenceServerException as failure:
            return GONE if "NOT_FOUND" in failure.status() else str(failure)

    def call_until(self, stop):
        while not stop.wait(0.01):
            for model, answers in self.answers.items():
                if (answer := self.ask(model)) != answers[-1]:
                    answers.append(answer)

    def await_answer(self, model, answer):
        self.sidecar.wait_until(lambda: self.answers[model][-1] == answer)

    def await_log(self, text, start=0):
        self.sidecar.wait_until(lambda: text in self.sidecar.log()[start:])

    def outlast(self, text):
        """Waits for the sidecar to say this anew, and then for longer than the server would."""
        self.await_log(text, start=len(self.sidecar.log()))
        time.sleep(1.5 * PATIENCE_SECONDS)
        assert self.pod.passes("readinessProbe")

    def await_file(self, path, there=True):
        self.sidecar.wait_until(lambda: (self.repository / path).exists() == there)

    def synced_at(self):
        metrics = Scrape(f"http://{self.pod.address('bucket-metrics')}/metrics")
        return metrics.total("fenc_bucket_synced_timestamp_seconds")
