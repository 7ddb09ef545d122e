from npsnap._cli.main import main

main()
