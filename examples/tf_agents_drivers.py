"""Stock TF-Agents drivers and metrics run a Lockstep policy, live and from its export.

python tf_agents_drivers.py run
"""

import sys

from lockstep.train.tf_agents import Policy, PyEnvironment  # isort: skip  (before tf_agents)

from tf_agents.drivers.dynamic_episode_driver import DynamicEpisodeDriver
from tf_agents.drivers.py_driver import PyDriver
from tf_agents.environments import TFPyEnvironment
from tf_agents.metrics import py_metrics, tf_metrics
from tf_agents.policies import SavedModelPyTFEagerPolicy
from tf_agents.utils import common

from lockstep.train import Run

run = Run(sys.argv[1])
name = run.config.run.env

metric = tf_metrics.AverageReturnMetric()
driver = DynamicEpisodeDriver(
    TFPyEnvironment(PyEnvironment(name)), Policy(run.agent), [metric], num_episodes=3
)
common.function(driver.run)()
print(f"live policy: {metric.result():.1f}")

path = run.export(run.folder.path / "tf_agents_policy", format="tf_agents")
policy = SavedModelPyTFEagerPolicy(str(path), load_specs_from_pbtxt=True)
env, metric = PyEnvironment(name), py_metrics.AverageReturnMetric()
PyDriver(env, policy, [metric], max_episodes=3).run(env.reset(), policy.get_initial_state(1))
print(f"exported policy: {metric.result():.1f}")
