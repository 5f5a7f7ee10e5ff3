"""How many planted faults `harness explore` finds, and whether twins raise an alarm."""
