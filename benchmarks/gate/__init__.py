"""How often `harness gate` errs, on simulated servers whose truth is known."""
