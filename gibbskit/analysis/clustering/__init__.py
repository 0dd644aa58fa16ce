"""Posterior summaries of a mixture's clusters that are invariant to label switching."""

from gibbskit.analysis.clustering.clustering import Clustering, create_clustering

__all__ = ["Clustering", "create_clustering"]
