"""What runs beside the data: tables, the site half of each job, policy, ledger and daemon."""
