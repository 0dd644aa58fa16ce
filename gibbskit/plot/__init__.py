"""Matplotlib plots of models and fits. Each takes `ax=` and returns the Axes."""

from gibbskit.plot.clusterings import clusters, n_clusters, similarity
from gibbskit.plot.joints import joint
from gibbskit.plot.predictives import predictive
from gibbskit.plot.priors import prior
from gibbskit.plot.traces import trace

__all__ = ["clusters", "joint", "n_clusters", "predictive", "prior", "similarity", "trace"]
