"""Made-up rows, drawn from a release. They need no protection, and nothing here sees a real row."""
