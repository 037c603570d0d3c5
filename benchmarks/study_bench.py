"""A study of three cells against three cold runs of one cell each: the quickstart, shortened."""

import json
import tempfile
from collections import Counter
from pathlib import Path

import models
from harness import BIN, HERE, report, timed
from ruamel.yaml import YAML

STUDY = YAML(typ="safe").load(HERE.parent / "studies/quickstart.yaml")
del STUDY["sweeps"]
STUDY["data"]["collect"]["episodes"], STUDY["eval"]["episodes"] = 3, 1
STUDY["train"]["steps"] = STUDY["cell"]["codec"]["steps"] = 100
BASE = STUDY["cell"]
CELLS = {
    "bar": BASE,
    "ki": BASE | {"objective": "ki"},
    "fm": BASE | {"objective": "fm", "codec": None},
}


def run(name, **changes):
    (file := scratch / f"{name}.yaml").write_text(json.dumps(STUDY | changes))
    hidden = {"CUDA_VISIBLE_DEVICES": ""} if device == "cpu" else {}
    return timed(name, [BIN / "praxis-vla", "run", file, "--out", scratch / name], env=hidden)


device = models.parser(__doc__).parse_args().device
with tempfile.TemporaryDirectory() as folder:
    scratch = Path(folder)
    together = run("study", vary={"cell.objective": list(CELLS)})
    apart = sum(run(name, cell=cell) for name, cell in CELLS.items())
    stages = json.loads((scratch / "study/results.json").read_text())["stages"]
counts = Counter(stage["kind"] for stage in stages)
assert counts == {"data": 1, "features": 1, "normalization": 1, "codec": 1, "train": 3, "eval": 3}
seconds = {kind: sum(s["seconds"] for s in stages if s["kind"] == kind) for kind in counts}
for kind, count in counts.items():
    print(f"{kind}, {count} ×: {seconds[kind]:.1f} s")
print(f"starting, checks, videos and the report: {together - sum(seconds.values()):.1f} s")
report("study", together, apart, stages=seconds)
