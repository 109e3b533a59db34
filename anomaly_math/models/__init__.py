"""The mathematics of the federated model (Zhou et al. 2008): clustering, uniform models, and scoring."""
