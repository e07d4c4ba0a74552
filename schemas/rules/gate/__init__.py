"""The pure rules of the gate that every order passes. `judging.judge` is where to begin."""
