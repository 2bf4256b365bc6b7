from rocmbundle.cli import main

raise SystemExit(main())
