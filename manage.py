#!/usr/bin/env python
from stardust_mcp.cli import main

if __name__ == "__main__":
    main()
