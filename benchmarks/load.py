"""32 clients against a real server on loopback, beside `decide` in one process.

    python -m benchmarks.load CHECKPOINT [--seconds 60]

Each request has one of 64 images, and its answer is checked against that image's own.
"""

import argparse
import base64
import io
import itertools
import json
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil

import eojev
from benchmarks import measure
from benchmarks.serving import CLIENTS, served

DISTINCT = 64


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint")
    parser.add_argument("--seconds", type=float, default=60)
    arguments = parser.parse_args()
    requests = list(itertools.islice(measure.requests(256, 1), DISTINCT))
    for number, request in enumerate(requests):
        request["images"][0].rotate(5 * number).save(file := io.BytesIO(), "jpeg")
        request["images"] = [f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"]
    model = eojev.load(arguments.checkpoint)
    expected = np.array([[*each["answers"]["scene"]["probabilities"].values()] for each in model.decide(requests)])

    bodies = [json.dumps(request).encode() for request in requests]
    too_long = json.dumps(requests[0] | {"state": "a " * 40_000}).encode()

    def in_process() -> float:
        start, done = time.perf_counter(), 0
        while time.perf_counter() - start < arguments.seconds / 4:
            done += len(model.decide(requests[done % DISTINCT :][:CLIENTS]))
        return done / (time.perf_counter() - start)

    def client(number: int) -> list[tuple[float, int, bool]]:
        found = []
        for turn in itertools.count(number, 7):
            if (sent := time.perf_counter()) > start + arguments.seconds:
                break
            # One request in a hundred is bad in a way that only the model finds.
            is_bad = turn % 100 == 99
            status, reply = server.post(too_long if is_bad else bodies[turn % DISTINCT])
            is_right = status == 422 if is_bad else status == 200 and picture_of(reply) == turn % DISTINCT
            found.append((time.perf_counter() - sent, status, is_right))
        return found

    def picture_of(reply: bytes) -> int:
        probabilities = [*json.loads(reply)["answers"]["scene"]["probabilities"].values()]
        return np.abs(expected - probabilities).sum(1).argmin()

    with served("--model", arguments.checkpoint) as server, ThreadPoolExecutor(CLIENTS) as pool:
        server.post_all(bodies)  # Both sides have then seen every image.
        before, start, memory = in_process(), time.perf_counter(), []
        running = pool.map(client, range(CLIENTS))
        for _ in range(6):
            time.sleep(arguments.seconds / 6)
            memory.append(round(psutil.Process(server.pid).memory_info().rss / 2**20))
        seconds, statuses, right = np.array([each for found in running for each in found]).T
        rate = np.sum(statuses == 200) / (time.perf_counter() - start)
    direct = (before + in_process()) / 2
    print(f"{measure.describe_machine()}\n{rate:.1f} requests/s served, {direct:.1f} in process: {rate / direct:.0%}")
    print("p50 {:.2f} s, p99 {:.2f} s".format(*np.percentile(seconds, (50, 99))))
    print(f"{len(right)} sent, {sum(statuses == 422)} bad, {sum(statuses >= 500)} 5xx, {sum(right == 0)} wrong")
    print(f"the server's MiB: {memory}")


if __name__ == "__main__":
    main()
