"""MkDocs hooks: take in the pages that lie outside docs/, and let none load from the internet."""

import re
from pathlib import Path
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.exceptions import PluginError
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).resolve().parents[1]
OUTSIDE = (*ROOT.glob("*.md"), ROOT / "deploy/conformance.md", ROOT / "LICENSE", ROOT / "NOTICE")


def on_files(files: Files, config: MkDocsConfig) -> None:
    for path in OUTSIDE:
        file = File.generated(config, path.name, abs_src_path=str(path))
        if not path.suffix:
            file.dest_uri += ".txt"  # or a browser would offer to save it
        files.append(file)


def on_page_markdown(markdown: str, **_: Any) -> str:
    """Links are written for the repository. On the site, all pages lie in one folder."""
    return re.sub(r'(\]\(|src=")(\.\./deploy|\.\.|deploy|docs)/', r"\1", markdown)


def on_post_page(output: str, page: Page, **_: Any) -> None:
    if found := re.search(r'(\ssrc|<link [^>]*href)="(https?:)?//[^"]*', output):
        raise PluginError(f"{page.file.src_uri} would load from the internet: {found[0]}")
