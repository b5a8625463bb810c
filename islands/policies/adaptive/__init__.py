"""The default policy: a model of every algorithm's cost, and a Yielory that weighs it."""

from yielory.islands.policies.adaptive.policy import Adaptive

__all__ = ["Adaptive"]
