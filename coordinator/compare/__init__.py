"""Coordinator half of `compare`: which sites look wrong, and in which column. `job` joins these steps:

1. `layout` lines up the sites' columns.
2. `sums`, `relations` and `figures` turn the releases into each column's level, spread and shares.
3. `measures` lists what is compared, and `standing` says how far a site stands out on each.
4. `contrasts` keeps what chance cannot explain. `changes` does so between a site's own batches.
5. `causes` and `units` name the likely fault, and `merging` leaves one finding for it.

`gross` is the short cut that `fit` and `top` take.
"""
