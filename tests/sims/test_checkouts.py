"""Against the makers' own repositories, after `praxis-eval setup` of each. CI cannot clone them."""

import json

import pytest

from praxis_eval.benchmark import Benchmark
from praxis_eval.drivers.conformance import check_driver
from runtime import in_runtime

pytestmark = pytest.mark.checkouts

LISTED = """
import json, os, sys, tempfile, types
root = sys.argv[1]
sys.path.insert(0, root)
os.environ["LIBERO_CONFIG_PATH"] = folder = tempfile.mkdtemp()
paths = {"bddl_files": "bddl_files", "init_states": "init_files", "assets": "assets"}
paths = {k: f"{root}/libero/libero/{v}" for k, v in paths.items()}
json.dump(paths, open(folder + "/config.yaml", "w"))
class Path(str):
    def reshape(self, *shape): return self
from libero.libero import envs
sys.modules["torch"] = types.SimpleNamespace(load=Path)
from libero.libero import benchmark
suites = {s: benchmark.get_benchmark_dict()[s]() for s in sys.argv[2:]}
print(json.dumps({
    f"{name}/{i}": [suite.get_task(i).language, suite.get_task_init_states(i)]
    for name, suite in suites.items() for i in range(suite.n_tasks)
}))
"""


def test_libero_plus_has_upstreams_instructions_and_start_files():
    driver = Benchmark("libero-plus", "upstream").driver
    suites = {task.partition("/")[0] for task in driver.tasks()}
    printed = in_runtime("libero-plus", "-c", LISTED, driver.checkout.root(), *suites)
    ours = {t: [driver.instruction(t), str(driver.start_file(t))] for t in driver.tasks()}
    assert ours == json.loads(printed.splitlines()[-1])
    assert (len(ours), len(set(driver.tasks().values()))) == (10_030, 7)


@pytest.mark.parametrize("category", ["camera_viewpoints", "robot_initial_states", "sensor_noise"])
def test_libero_plus_conforms(category):
    check_driver("libero-plus", Benchmark("libero-plus").select([category])[0], steps=1)


def test_simpler_conforms():
    check_driver("simpler", "google_robot_open_drawer", "draft", steps=2)
