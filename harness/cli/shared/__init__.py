"""What several commands have in common: their options, and how a result ends."""
