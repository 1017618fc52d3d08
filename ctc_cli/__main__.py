from ctc_cli.app import main

main()
