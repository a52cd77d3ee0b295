from perfbisect_engine.cli import main

main()
