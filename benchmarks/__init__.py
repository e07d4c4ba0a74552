"""foliocast and its baselines, side by side on real processes. `scripts/bench` runs them."""
