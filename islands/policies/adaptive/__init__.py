"""The default policy: one model of every algorithm's cost, and a Yielory that spends its evidence."""

from yielory.islands.policies.adaptive.policy import Adaptive

__all__ = ["Adaptive"]
