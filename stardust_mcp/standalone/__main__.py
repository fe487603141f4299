from stardust_mcp.standalone.server import main

raise SystemExit(main())
