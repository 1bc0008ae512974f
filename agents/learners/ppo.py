"""The deep reinforcement learning baseline: sb3-contrib's `MaskablePPO` on the vector environment."""

import dataclasses
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self

from agents.learner import Learner, Run
from agents.policies.base import Policy
from agents.policies.linear import LinearPolicy
from agents.policies.mlp import MlpPolicy
from agents.settings import Share, Within, check_settings, describe_features
from regression.errors import Refusal
from regression.terminal import require
from tetris_gym import Rules
from tetris_gym.features import Features, feature_names

if TYPE_CHECKING:
    from sb3_contrib import MaskablePPO

MAX_BATCH = 1 << 17  # steps in one update
LOGGED = ("policy_gradient_loss", "value_loss", "entropy_loss", "approx_kl", "explained_variance")
LEARNING_RATES = {"shared": 0.015, "mlp": 0.0003}


@dataclass(frozen=True, kw_only=True)
class PPO(Learner):
    """Proximal policy optimization with action masks, by Stable-Baselines3.

    Attributes:
        iterations: Updates, each after `envs` times `steps` pieces.
        policy: The same linear weights for every afterstate, or SB3's stock network over the whole observation.
        features: Sets, features and functions of your own, as in dt,max_height,mine.py:bumps.
        reward: -1 for losing a game, or the game's own: the lines cleared, or their points.
        drills: The share of the games that restart from high boards which the other games reached.
        envs: Games played at once.
        steps: Pieces that each places between two updates.
        minibatch: Steps in one gradient step.
        epochs: Passes over the steps of an update.
        learning_rate: It falls linearly to zero. By default 0.015 for shared and 0.0003 for mlp.
        discount: γ.
        gae_lambda: λ of the advantage estimate.
        entropy: The weight of the entropy bonus.

    Examples:
        >>> from agents import train
        >>> learner = PPO(iterations=1, envs=8, steps=8, minibatch=32, epochs=1)
        >>> train(learner, games=5, max_pieces=100, jobs=1).summary()["calls"]
        64.0
    """

    iterations: int = 100
    policy: Literal["shared", "mlp"] = "shared"
    features: Features = "dt"
    reward: Literal["loss", "lines"] = "loss"
    drills: Annotated[float, Within(0, 1, without=1)] = 0.75
    envs: Annotated[int, Within(1, MAX_BATCH)] = 256
    steps: Annotated[int, Within(2, MAX_BATCH)] = 32
    minibatch: Annotated[int, Within(2, MAX_BATCH)] = 2048
    epochs: Annotated[int, Within(1, 1000)] = 8
    learning_rate: Share | None = None
    discount: Share = 0.99
    gae_lambda: Share = 0.95
    entropy: Share = 0.02

    name: ClassVar[str] = "ppo"
    revision: ClassVar[int] = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        check_settings(self)
        if self.envs * self.steps > MAX_BATCH:
            raise Refusal(f"envs times steps must be at most {MAX_BATCH:,}")
        if self.envs * self.steps % self.minibatch == 1:  # SB3 would divide by its standard deviation
            raise Refusal(f"minibatches of {self.minibatch} leave one with a single step: choose another size")

    def learn(self, run: Run) -> Iterator[tuple[Policy, int]]:
        self.check(run.rules)
        import torch
        from sb3_contrib import MaskablePPO
        from stable_baselines3.common.logger import Logger
        from stable_baselines3.common.utils import set_random_seed

        from agents.learners.sb3.afterstate_policy import AfterstatePolicy
        from agents.learners.sb3.training_games import TrainingGames
        from agents.learners.torch_threads import one_thread
        from tetris_gym.sb3 import TetrisVecEnv

        env = TetrisVecEnv(self.envs, features=self.features, jobs=1, **dataclasses.asdict(run.rules))
        games = TrainingGames(env, self.reward, int(self.drills * self.envs), run.rng("games"))
        done, cpu_seconds = 0, 0.0
        with one_thread():
            set_random_seed(int(run.rng("torch").integers(1 << 32)))
            model = MaskablePPO(
                AfterstatePolicy if self.policy == "shared" else "MlpPolicy",
                games,
                learning_rate=lambda _: self._first_rate * (1 - done / self.iterations),
                n_steps=self.steps,
                batch_size=self.minibatch,
                n_epochs=self.epochs,
                gamma=self.discount,
                gae_lambda=self.gae_lambda,
                ent_coef=self.entropy,
                device="cpu",
            )
            model.set_logger(Logger(None, []))  # the default one makes a folder at each call to `learn`

            while done < self.iterations:
                start = time.thread_time()
                model.learn(self.envs * self.steps, reset_num_timesteps=False)
                if isinstance(model.policy, AfterstatePolicy):
                    model.policy.mlp_extractor.whiten(torch.as_tensor(model.rollout_buffer.observations[::4]))
                done, cpu_seconds = done + 1, cpu_seconds + time.thread_time() - start
                run.figures["environment_percent"] = 100 * games.cpu_seconds / cpu_seconds
                run.log(**{name: model.logger.name_to_value[f"train/{name}"] for name in LOGGED})
                yield export_policy(model, self.features, run.rules), model.num_timesteps

    def resolved(self) -> Self:
        return dataclasses.replace(self, learning_rate=self._first_rate)

    @property
    def _first_rate(self) -> float:
        return LEARNING_RATES[self.policy] if self.learning_rate is None else self.learning_rate

    @property
    def told(self) -> str:
        reward = "; a reward of -1 for losing, not the lines" if self.reward == "loss" else ""
        drills = "; restarts from its own high boards" if int(self.drills * self.envs) else ""
        return f"{describe_features(self.features)} features{reward}{drills}"

    def check(self, rules: Rules) -> None:
        feature_names(self.features, rules.width)
        require("sb3_contrib", "sb3")


def export_policy(model: "MaskablePPO", features: Features | None = None, rules: Rules | None = None) -> Policy:
    """Turn a trained `MaskablePPO` model into a policy that needs no torch and can be saved as JSON.

    Args:
        model: A model with `AfterstatePolicy` or the stock `MlpPolicy`.
        features: The features that it observed. By default those of its environment, or without one `"bcts"`.
        rules: The rules. By default those of its environment, or without one `Rules()`.

    Returns:
        The policy that always takes the model's most probable action.

    Raises:
        ValueError: If a wrapper such as `VecNormalize` changed the model's observations.
    """
    from stable_baselines3.common.torch_layers import FlattenExtractor
    from torch import nn

    from agents.learners.sb3.afterstate_policy import AfterstatePolicy

    features, rules = _what_it_observed(model, features, rules)
    policy = model.policy
    if isinstance(policy, AfterstatePolicy):
        return LinearPolicy(policy.mlp_extractor.weights.numpy(force=True), features, rules)
    if policy.activation_fn is not nn.Tanh or type(policy.features_extractor) is not FlattenExtractor:
        raise Refusal("only AfterstatePolicy, and MlpPolicy with tanh and no features extractor, can be exported")
    layers = [layer for layer in (*policy.mlp_extractor.policy_net, policy.action_net) if isinstance(layer, nn.Linear)]
    return MlpPolicy([(one.weight.numpy(force=True), one.bias.numpy(force=True)) for one in layers], features, rules)


def _what_it_observed(model: "MaskablePPO", features: Features | None, rules: Rules | None) -> tuple[Features, Rules]:
    """The features and rules, once it is clear that the model saw the game's own observations of them."""
    from gymnasium import ObservationWrapper

    env, normalizer = model.get_env(), model.get_vec_normalize_env()
    if env is None:  # all that a loaded model keeps of `VecNormalize` is an observation as it was before
        changed = getattr(model, "_last_original_obs", None) is not None
    else:
        changed = (normalizer is not None and normalizer.norm_obs) or any(env.env_is_wrapped(ObservationWrapper))
    if changed:
        raise Refusal(
            "the model learned from observations that a wrapper such as VecNormalize changed, so it would play"
            " differently once exported: give `evaluate` a function that changes them alike and calls the model"
        )

    trained_rules = (rules or Rules()) if env is None else env.get_attr("rules", 0)[0]
    names = feature_names(features or "bcts", trained_rules.width)
    if env is not None:
        trained_names = tuple(env.get_attr("feature_names", 0)[0])
        if features is not None and names != trained_names:
            raise Refusal(f"the model learned from the features {', '.join(trained_names)}, not {', '.join(names)}")
        names, features = trained_names, env.get_attr("simulator", 0)[0].features
    if model.observation_space.shape != (trained_rules.actions, len(names)):
        shape = model.observation_space.shape
        raise Refusal(f"the model's observations, of shape {shape}, are not the features {', '.join(names)}")
    return features or "bcts", rules or trained_rules
