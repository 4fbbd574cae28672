from raypad._cli.main import main

main()
