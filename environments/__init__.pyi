from .environment import Environment as Environment
from .environment import Step as Step
from .graph import Dynamics as Dynamics
from .graph import GraphEnvironment as GraphEnvironment
