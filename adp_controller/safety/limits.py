"""The limits in force."""

from adp_controller.profile import Limits

__all__ = ["Limits"]
