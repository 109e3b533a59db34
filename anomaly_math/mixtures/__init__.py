"""The mixture that a site publishes: what is made of its noisy sums. Nothing here sees a real row."""
