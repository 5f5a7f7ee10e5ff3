"""The target file: a model, where it is served, and what it promises."""

from harness.target.data import Data
from harness.target.endpoint import Endpoint
from harness.target.file import load_target, make_target, validated
from harness.target.root import Known, Target

__all__ = ["Data", "Endpoint", "Known", "Target", "load_target", "make_target", "validated"]
