from mcp.server import MCPServer

server = MCPServer("echo", log_level="WARNING")


@server.tool()
async def echo(text: str) -> str:
    return text


app = server.streamable_http_app(stateless_http=True, json_response=True)
