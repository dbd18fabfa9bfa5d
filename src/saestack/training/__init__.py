"""Plans, defaults and stages: plain functions from a plan and rows to a network."""
