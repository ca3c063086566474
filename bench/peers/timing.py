"""What the peers of bench/step.ts share."""
import json
import resource
import sys
import time

import torch


def report(trial, update, about):
    """Times update(), which gives its loss, and prints one line of JSON."""
    seconds = []
    for _ in range(trial["warmup"] + trial["updates"]):
        start = time.perf_counter()
        loss = update()
        seconds.append(time.perf_counter() - start)

    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    peak = torch.cuda.max_memory_allocated() if trial["device"] == "cuda" else resident
    print(json.dumps(dict(seconds=seconds[trial["warmup"] :], peakBytes=peak, loss=loss, about=about)))
