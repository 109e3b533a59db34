"""Where sites run: in this process, as daemons, or on Spark."""
