"""From the sites' uniform models to one score a row."""
