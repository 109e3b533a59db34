"""Which rows the numbers of `top` give away. Those count against the cap, like rows that are sent."""
