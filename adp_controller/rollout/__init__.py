"""The default law: a Riccati critic, with terms for large errors that are trained on rollouts."""
