"""What the PPO baseline adds to Stable-Baselines3. These modules need the `sb3` extra."""
