"""Mixtures of Dask arrays, sampled on the workers that hold their chunks.

`source` splits the user's arrays and frames into blocks, whose rows `alignment` keeps paired.
`tasks` and `labelling` run on workers: pure functions, which Dask may repeat. `mixture`, `kernel`,
`start` and `clustering` run on the driver. The core finds this package through the entry-point
group `gibbskit.backends`, and importing it registers its single-dispatch functions.
"""

from gibbskit.distributed import clustering, kernel, start
from gibbskit.distributed.mixture import ShardedMixture
from gibbskit.distributed.source import compute_subsample

__all__ = ["ShardedMixture", "clustering", "compute_subsample", "kernel", "start"]
