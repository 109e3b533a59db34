"""The arithmetic behind what `top` may tell of rows that stay at their site."""
