"""What people and dashboards see of a run."""
