"""ROI pooling and temporal NMS on the CPU and on CUDA GPUs.

Every operator takes numpy arrays, or any array that speaks DLPack, without copying. Results belong to the
library and the device of the first argument. Bad input raises a ValueError that names the argument. None of
the operators has a backward pass.

Two keywords are common to all. ``threads`` limits the CPU threads; by default a large job uses every core
that the process may run on. ``stream`` is the CUDA stream to run on; by default it is the current stream of
torch or CuPy.
"""

from kinelens.ops._build import BuildInfo, build_info
from kinelens.ops._pooling import roi_align, roi_pool, temporal_roi_pool
from kinelens.ops._suppression import soft_temporal_nms, temporal_nms, vote_boundaries

__all__ = [
    "BuildInfo",
    "build_info",
    "roi_align",
    "roi_pool",
    "soft_temporal_nms",
    "temporal_nms",
    "temporal_roi_pool",
    "vote_boundaries",
]
