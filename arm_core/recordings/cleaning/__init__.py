"""From rows as they were recorded to evenly spaced motions. Clean rows pass through unchanged."""
