"""What the methods that train the whole encoder have in common. The backbone itself never changes."""
