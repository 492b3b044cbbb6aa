from .agent import Agent as Agent
from .agent import Context as Context
from .registry import AGENTS as AGENTS
