from stardust_mcp.cli import main

main()
