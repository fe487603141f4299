from fastmcp import FastMCP

server = FastMCP("echo")


@server.tool
async def echo(text: str) -> str:
    return text


app = server.http_app(stateless_http=True, json_response=True)
