"""The experiment file and the specification of a run."""
