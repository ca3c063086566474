"""The side of bench/units.ts that transformers and scikit-learn compute: units.py JOB_JSON. Prints one line of JSON."""
import json
import sys
import time
from pathlib import Path

import torch
import joblib
import soundfile
import transformers
from sklearn.cluster import MiniBatchKMeans
from threadpoolctl import threadpool_limits

job = json.loads(sys.argv[1])
torch.set_num_threads(job["threads"])
threadpool_limits(job["threads"])
inputs = transformers.AutoFeatureExtractor.from_pretrained(job["checkpoint"])
model = transformers.AutoModel.from_pretrained(job["checkpoint"], num_hidden_layers=job["layer"]).eval()
if model.config.do_stable_layer_norm:
    model.encoder.layer_norm = torch.nn.Identity()


@torch.inference_mode()
def features(path):
    samples, rate = soundfile.read(path, dtype="float32")
    return model(inputs(samples, sampling_rate=rate, return_tensors="pt").input_values).last_hidden_state[0]


# Fitting is not timed, and warms the model up.
points = torch.cat([features(path) for path in job["fitted"]]).numpy()
kmeans = MiniBatchKMeans(job["classes"], n_init=1, random_state=0).fit(points)
joblib.dump(kmeans, job["codebook"])

started = time.perf_counter()
with open(job["output"], "w") as output:
    for path in job["audio"]:
        units = kmeans.predict(features(path).numpy())
        print(json.dumps({"name": Path(path).stem, "units": units.tolist()}), file=output)
print(json.dumps({"seconds": time.perf_counter() - started}))
