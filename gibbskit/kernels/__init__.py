"""The built-in kernels, one algorithm per module."""

from gibbskit.kernels.augmented import Augmented
from gibbskit.kernels.blocked import Blocked
from gibbskit.kernels.collapsed import Collapsed
from gibbskit.kernels.conjugate import Conjugate
from gibbskit.kernels.enumerate import Enumerate
from gibbskit.kernels.forward_backward import ForwardBackward
from gibbskit.kernels.metropolis import Metropolis
from gibbskit.kernels.nuts.kernel import NUTS
from gibbskit.kernels.polya_urn import Instantiated, PolyaUrn
from gibbskit.kernels.slice import Slice
from gibbskit.kernels.split_merge import SplitMerge

__all__ = [
    "NUTS",
    "Augmented",
    "Blocked",
    "Collapsed",
    "Conjugate",
    "Enumerate",
    "ForwardBackward",
    "Instantiated",
    "Metropolis",
    "PolyaUrn",
    "Slice",
    "SplitMerge",
]
