from tfsnap._cli.main import main

main()
