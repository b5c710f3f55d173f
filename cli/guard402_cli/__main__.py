from guard402_cli.main import main

main()
