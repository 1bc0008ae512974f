from agents.learners.cbmpi.classifier.regret_baseline import *  # noqa: F403
