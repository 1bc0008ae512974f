"""A policy for `MaskablePPO` that scores every afterstate with the same weights."""

import numpy as np
import torch
from gymnasium.spaces import Box
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor, nn

from regression.errors import Refusal

CRITIC_UNITS = 32
OWN_BOUND = 100.0  # stands in for that of a user's feature, which has none
LEAST_VARIANCE = 1e-3  # so that a feature which never varies gets no endless step


class AfterstateNetworks(nn.Module):
    """A linear actor over each row of the (A, F) observation, and a critic of the row that it expects to play."""

    def __init__(self, space: Box) -> None:
        super().__init__()
        self.shape = space.shape
        self.origin = nn.Buffer(torch.zeros(space.shape[1]))
        self.axes = nn.Buffer(torch.eye(space.shape[1]) / 10)
        self.offset = nn.Parameter(torch.zeros(space.shape[1]))
        # The root of a feature's bound is a fair guess at its usual size.
        self.scale = nn.Buffer(torch.as_tensor(space.high[0]).nan_to_num(posinf=OWN_BOUND).rsqrt())
        self.critic = nn.Sequential(nn.Linear(space.shape[1], CRITIC_UNITS), nn.ReLU())

    @property
    def weights(self) -> Tensor:
        """The actor's weight for each feature."""
        return self.origin + self.axes @ self.offset

    @torch.no_grad()
    def whiten(self, observations: Tensor) -> None:
        """Keep the weights, but change their coordinates so that a step along any axis changes the policy equally.

        The features are strongly correlated, and Adam, which only rescales each axis, barely moves along the valleys.
        """
        rows = observations.reshape(-1, *self.shape)
        chances = self._chances(rows, self.forward_actor(rows))
        deviations = ((rows - chances @ rows) * chances.mT.sqrt()).flatten(0, 1)
        variances, directions = torch.linalg.eigh((deviations.T @ deviations).double() / len(rows))
        self.origin.copy_(self.weights)
        self.offset.zero_()
        self.axes.copy_(directions * (variances + LEAST_VARIANCE).rsqrt() @ directions.T)

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        rows, logits = observations.view(-1, *self.shape), self.forward_actor(observations)
        expected = (self._chances(rows, logits.detach()) @ rows)[:, 0]
        return logits, self.critic(expected * self.scale)

    def forward_actor(self, observations: Tensor) -> Tensor:
        return observations.view(-1, *self.shape) @ self.weights

    def forward_critic(self, observations: Tensor) -> Tensor:
        return self(observations)[1]

    def _chances(self, rows: Tensor, logits: Tensor) -> Tensor:
        """(N, 1, A). SB3 gives the networks no mask, but masked rows are zeros."""
        return logits.masked_fill(rows.abs() @ self.scale == 0, -1e8).softmax(-1)[:, None]


class AfterstatePolicy(MaskableActorCriticPolicy):
    """A policy class for `MaskablePPO` that rates every afterstate with the same linear weights.

    Give the class itself, as in `MaskablePPO(AfterstatePolicy, env)`, with the `features` observation. Permuting the
    observation's rows permutes the logits, and leaves the value alone.
    """

    mlp_extractor: AfterstateNetworks  # type: ignore[assignment]

    def forward(
        self, obs: Tensor, deterministic: bool = False, action_masks: np.ndarray | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Choose actions, as Stable-Baselines3 does for each step that it collects.

        Args:
            obs: The observations. The critic gets no mask, so masked rows must be zeros.
            deterministic: Whether to take the most probable action, and not a random one.
            action_masks: Whether each action is allowed.

        Returns:
            The actions, the values and the actions' log probabilities.
        """
        if action_masks is not None:
            safe = torch.as_tensor(action_masks, dtype=torch.bool, device=obs.device).view(obs.shape[:2])
            if obs.abs().sum(-1)[~safe].any():
                raise Refusal(
                    "AfterstatePolicy needs the game's own observations, in which masked rows are zeros:"
                    " give VecNormalize norm_obs=False"
                )
        return super().forward(obs, deterministic, action_masks)

    def _build_mlp_extractor(self) -> None:
        space = self.observation_space
        if not isinstance(space, Box) or len(space.shape) != 2:
            raise Refusal(
                f'AfterstatePolicy needs observation="features", not a space of shape {space.shape}. Under a preview,'
                ' wrap the environment in VecExtractDictObs(env, "features")'
            )
        self.mlp_extractor = AfterstateNetworks(space)

    def _build(self, lr_schedule: Schedule) -> None:
        self._build_mlp_extractor()
        self.action_net = nn.Identity()  # SB3's own would be a dense layer across the actions
        self.value_net = nn.Linear(CRITIC_UNITS, 1)
        self.optimizer = self.optimizer_class(self.parameters(), lr=lr_schedule(1), **self.optimizer_kwargs)  # type: ignore[call-arg]
