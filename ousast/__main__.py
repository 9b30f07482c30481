from ousast.cli.main import main

raise SystemExit(main())
