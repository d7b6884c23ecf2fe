"""What DPO and KTO share: each batch is compared with the model as it started."""

from ..catalog.architecture import Architecture
from ..plan.memory.decoder import peaks_of_stack
from ..plan.memory.layer_stack import stack_cost
from ..plan.memory.run_shape import Peaks, RunShape


def peaks_with_reference(shape: Architecture, run: RunShape) -> Peaks:
    """The reference pass comes between the forward and the backward pass, on top of all that is kept."""
    stack = stack_cost(shape, run)
    peaks = peaks_of_stack(stack, shape, run)
    if not run.reference:
        return peaks
    reference = max(moment.at(*run.computed) for moment in stack.inference_moments)
    return peaks._replace(layers=max(peaks.layers, peaks.kept + reference))
