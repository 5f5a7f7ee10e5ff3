"""The capacity search against simulated servers, whose true capacity is known."""
