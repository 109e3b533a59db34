"""From one site's points to its uniform model (Zhou et al. 2008)."""
