from taskvec.cli import main

main()
