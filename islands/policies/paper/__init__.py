"""The latent-yield policy of Nair, Mathew and Nair, and the reasons that it gives for a switch."""

from yielory.islands.policies.paper.policy import (
    DIVERGENT,
    DRAINED,
    EXTRINSIC,
    INTRINSIC,
    STALLED,
    Paper,
)

__all__ = ["DIVERGENT", "DRAINED", "EXTRINSIC", "INTRINSIC", "STALLED", "Paper"]
