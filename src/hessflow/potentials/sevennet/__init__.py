"""SevenNet models.

`network` restates a model's weights in a layout without copies, `convolution` and `kernels` pass
its messages, as their `gpu_` twins do on a GPU, and `frozen_slab` decides which of them a moving
atom can change.
"""

from hessflow.potentials.sevennet.potential import SevenNetPotential

__all__ = ["SevenNetPotential"]
