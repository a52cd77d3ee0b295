from perfbisect.cli import main

main(prog_name="perfbisect")
