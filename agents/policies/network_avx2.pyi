from agents.policies.network_baseline import *  # noqa: F403
