"""What DPO and KTO share: each batch is compared with the model as it started."""

from ..catalog.architecture import Architecture
from ..plan.memory.decoder import decoder_peaks
from ..plan.memory.layer_stack import stack_cost
from ..plan.memory.run_shape import Peaks, RunShape


def peaks_with_reference(shape: Architecture, run: RunShape) -> Peaks:
    """The reference pass comes between the forward and the backward pass, on top of all that is kept."""
    peaks = decoder_peaks(shape, run)
    if not run.reference:
        return peaks
    moments = stack_cost(shape, run).inference_moments
    reference = max(moment.at(run.sequences * run.length, run.length) for moment in moments)
    return peaks._replace(layers=max(peaks.layers, peaks.kept + reference))
