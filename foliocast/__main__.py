from foliocast.cli import main

main()
