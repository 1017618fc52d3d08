"""Methods that change the encoder's weights, and what they share. The loaded backbone itself never changes."""
