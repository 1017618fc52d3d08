"""From rows to feature vectors: the runtime, packed batches and the forward pass."""
