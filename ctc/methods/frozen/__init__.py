"""Methods that train prompts and a head on the frozen encoder, and what they share."""
