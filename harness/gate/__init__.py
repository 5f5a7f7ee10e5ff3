"""Is NEW no worse than OLD, in its answers, its contract and its speed?"""

from harness.gate.run import run_gate

__all__ = ["run_gate"]
