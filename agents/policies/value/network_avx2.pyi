from agents.policies.value.network_baseline import *  # noqa: F403
