"""Reads the spans on standard input with libsndfile, and prints the CPU seconds that it took."""
import json
import sys
import time

import soundfile

spans = json.load(sys.stdin)
start = time.process_time()
for span in spans:
    soundfile.read(span["path"], frames=span["samples"], start=span["offset"], dtype="float32")
print(time.process_time() - start)
