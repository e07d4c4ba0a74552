"""What a caller can do with a group. It is read, not stored: each member is asked as usual, and pure rules add up."""
