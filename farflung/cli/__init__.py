"""The `farflung` command. Numeric libraries are imported inside commands, so `--help` stays quick."""
