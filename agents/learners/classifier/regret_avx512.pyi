from agents.learners.classifier.regret_baseline import *  # noqa: F403
