from pointops.models.cli import main

main()
