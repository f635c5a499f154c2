"""The boosting loop, and the objectives and metrics that drive it."""
