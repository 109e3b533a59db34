"""Coordinator half of `compare`: which sites look wrong, and in which column.

`layout` lines up the sites' columns, and `figures` turns their noisy sums into each column's level, spread
and shares. `measures` lists what is compared, `standing` says how far a site stands out on each, and
`contrasts` keeps what chance cannot explain. `causes` names the likely fault. `job` joins these steps.
"""
