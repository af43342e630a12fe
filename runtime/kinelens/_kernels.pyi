from typing import Any

def roi_pool(
    features: object,
    boxes: object,
    output_size: object,
    spatial_scale: float,
    threads: int | None,
    stream: int | None,
    /,
) -> Any: ...
def roi_align(
    features: object,
    boxes: object,
    output_size: object,
    spatial_scale: float,
    sampling_ratio: int,
    aligned: bool,
    threads: int | None,
    stream: int | None,
    /,
) -> Any: ...
def temporal_roi_pool(
    features: object, segments: object, samples: int, mode: str, threads: int | None, stream: int | None, /
) -> Any: ...
def temporal_nms(
    segments: object,
    scores: object,
    iou_threshold: float,
    labels: object,
    groups: object,
    max_output: int | None,
    padded: bool,
    threads: int | None,
    stream: int | None,
    /,
) -> Any: ...
def soft_temporal_nms(
    segments: object,
    scores: object,
    method: str,
    sigma: float,
    iou_threshold: float,
    min_score: float,
    labels: object,
    groups: object,
    max_output: int | None,
    padded: bool,
    threads: int | None,
    stream: int | None,
    /,
) -> Any: ...
def vote_boundaries(
    segments: object,
    scores: object,
    kept: object,
    iou_threshold: float,
    labels: object,
    groups: object,
    threads: int | None,
    stream: int | None,
    /,
) -> Any: ...
def instruction_set() -> str: ...
def supported_instruction_sets() -> list[str]: ...
def cuda_architectures() -> str: ...
