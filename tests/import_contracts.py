"""The import-linter contract for actions. It lists what is allowed, so that it covers future modules too."""

import re
import sys
from pathlib import Path

from importlinter import Contract, ContractCheck, output

SDK = {"stardust_mcp.sdk", "stardust_mcp.sdk.schema"}
PUBLIC = re.compile(r"stardust_mcp\.\w+\.public")


class ActionImports(Contract):
    def check(self, graph, verbose):
        folders = {path.parent for path in Path("actions").rglob("*.py")}
        problems = [
            f"{folder} has no __init__.py, without which its imports cannot be checked."
            for folder in sorted(folders)
            if not (folder / "__init__.py").exists()
        ]
        for module in sorted({"actions", *graph.find_descendants("actions")}):
            imported = graph.find_modules_directly_imported_by(module) - SDK
            others = sorted(n for n in imported if n.split(".")[0] not in {"actions", *sys.stdlib_module_names})
            public = [name for name in others if PUBLIC.fullmatch(name)]
            problems += [f"{module} imports {name}, which is not public." for name in others if name not in public]
            if len(public) > 1:
                problems.append(f"{module} imports more than one domain: {', '.join(public)}.")
        return ContractCheck(kept=not problems, metadata={"problems": problems})

    def render_broken_contract(self, check):
        for problem in check.metadata["problems"]:
            output.print_error(problem)
