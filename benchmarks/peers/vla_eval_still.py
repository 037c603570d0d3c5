"""A vla-eval model server that stands still, and prints a line for each query."""

import sys

import numpy as np
from vla_eval.model_servers.predict import PredictModelServer
from vla_eval.model_servers.serve import serve


class Still(PredictModelServer):
    def predict(self, obs, ctx):
        print("query", len(obs["images"]), flush=True)
        return {"actions": np.zeros((10, 7), np.float32)}


serve(Still(chunk_size=10), host="127.0.0.1", port=int(sys.argv[1]))
