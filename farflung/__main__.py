from farflung.cli.main import run

run()
