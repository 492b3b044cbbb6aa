"""Every setting that any run takes, and what to say of a name that is none."""

from collections.abc import Collection, Iterator

from ...agents.registry import AGENTS
from ...data.errors import UsageError, unknown
from ...data.settings import Declaration, Settings
from ...environments.registry import TASKS
from .settings import LaunchSettings, RunSettings, SentenceSettings

# As Stable-Baselines3, CleanRL and TF-Agents spell our settings.
_OTHER_NAMES = {
    **{"gamma": "discount", "discount_factor": "discount", "lr": "learning_rate"},
    **{"total_timesteps": "steps", "timesteps": "steps", "n_timesteps": "steps"},
    **{"n_steps": "unroll_length", "num_steps": "unroll_length", "n_envs": "num_envs"},
    **{"n_epochs": "num_epochs", "update_epochs": "num_epochs", "clip_coef": "clip_range"},
    **{"ent_coef": "entropy_beta", "vf_coef": "value_weight", "max_grad_norm": "max_gradient_norm"},
    **{"buffer_size": "replay_capacity", "learning_starts": "warmup_steps"},
    **{"train_freq": "update_interval", "gradient_steps": "update_interval"},
    **{"tau": "target_update_share", "target_update_tau": "target_update_share"},
    **{"exploration_fraction": "epsilon_decay_share", "exploration_final_eps": "end_epsilon"},
    **{"exploration_initial_eps": "start_epsilon", "target_kl": "kl_target"},
    **{"n_critics": "num_critics", "n_quantiles": "num_quantiles", "her": "hindsight"},
    **{"top_quantiles_to_drop_per_net": "dropped_quantiles", "target_policy_noise": "target_noise"},
    **{"replay_buffer_class": "hindsight", "v_min": "support", "v_max": "support"},
    **{"net_arch": "hidden_sizes", "policy_kwargs": "hidden_sizes", "policy": "network"},
    **{"algo": "agent", "algorithm": "agent", "env_id": "env", "eval_freq": "eval_every"},
    **{"tensorboard_log": "logdir", "root_dir": "logdir", "callback": "hooks", "verbose": "quiet"},
}


def settings_classes() -> Iterator[tuple[str, type[Settings]]]:
    """Every settings dataclass that `train` takes, with the agent or task that it is for."""
    yield "", RunSettings
    yield "", LaunchSettings
    for name, entry in (*AGENTS.items(), *TASKS.items()):
        yield name, entry.settings
    yield "gymnasium environments", SentenceSettings


def all_declarations() -> dict[str, Declaration]:
    """One declaration for each name that any run takes."""
    return {
        name: declared
        for _, kind in settings_classes()
        for name, declared in kind.declarations().items()
    }


def flags_of_train() -> dict[str, dict[str, Declaration]]:
    """Each flag under the agents or tasks that take it, once for each meaning that it has."""
    owners: dict[tuple[str, str], list[str]] = {}
    first: dict[tuple[str, str], Declaration] = {}
    for owner, kind in settings_classes():
        for name, declaration in kind.declarations().items():
            meaning = (name, declaration.rules.help)
            owners.setdefault(meaning, []).append(owner or str(kind.__doc__))
            first.setdefault(meaning, declaration)
    sections: dict[str, dict[str, Declaration]] = {}
    for meaning, names in owners.items():
        sections.setdefault(", ".join(names), {})[first[meaning].name] = first[meaning]
    return sections


def replaceable_settings() -> dict[str, Declaration]:
    """The settings that commands which open a run take too: code, files and the environment's."""
    return {
        name: declared
        for name, declared in all_declarations().items()
        if declared.rules.code or declared.rules.path or declared.rules.replaceable
    }


def unknown_setting(name: str, known: Collection[str], dashes: str = "") -> UsageError:
    """The error for a name that is no setting, with ours for it if it is another library's."""
    if (ours := _OTHER_NAMES.get(name)) in known:
        return UsageError(f"Unknown setting {dashes + name!r}. Here that is {dashes}{ours}.")
    return unknown(
        "flag" if dashes else "setting", dashes + name, [dashes + other for other in known]
    )
