"""A MkDocs hook that gives each script in examples/ a page.

In the repository, the manual links to `../../examples/NAME.py`. That is outside the site, so there
the link leads to the script's page instead.
"""

import re
from pathlib import Path
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

EXAMPLES = Path(__file__).parents[2] / "examples"


def on_files(files: Files, config: MkDocsConfig) -> None:
    for script in sorted(EXAMPLES.glob("*.py")):
        text = f"# `examples/{script.name}`\n\n```python\n{script.read_text('utf-8')}```\n"
        files.append(File.generated(config, f"examples/{script.stem}.md", content=text))


def on_page_markdown(markdown: str, **_: Any) -> str:
    return re.sub(r"\]\(\.\./((?:\.\./)*examples/\w+)\.py\)", r"](\1.md)", markdown)
