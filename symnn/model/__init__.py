"""What the user said, with names resolved and shapes checked."""
