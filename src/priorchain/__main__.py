from priorchain.cli import main

main()
