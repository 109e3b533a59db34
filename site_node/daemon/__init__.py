"""The site daemon: its settings, its table, the policy gate, the ledger and the socket loop."""
