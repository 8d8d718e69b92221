"""Build the manual as a site that needs no network. A broken link is an error.

python docs/site/build.py build/site
"""

import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import reference
from sphinx.cmd.build import build_main

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
MENU = {
    "Start": "tutorials/sweep tutorials/patients tutorials/planner tutorials/cluster when faq",
    "Sweep": "sweeps own-tasks programs hydra-apps designs search edits debugging clusters",
    "Fit": "fitting groups trial-models packaged-models inputs",
    "Plan": "planning fitting-planners own-animals gpu",
    "Analyse": "results reports",
    "Studies": "predator-prey foraging impulsivity food",
    "Reference": "reference/commands reference/keys reference/python reference/models",
    "About": "speed folder-format architecture ../CHANGELOG",
}
LINK = re.compile(r"(?<=\]\()(?!https?:)[^)#\s]+(?=[)#])")


def menu() -> str:
    """The sidebar. A tutorial that it does not name follows those that it does."""
    groups = {caption: names.split() for caption, names in MENU.items()}
    tutorials = (f"tutorials/{x.stem}" for x in sorted(ROOT.glob("docs/tutorials/*.md")))
    groups["Start"][-2:-2] = [name for name in tutorials if name not in groups["Start"]]
    return "".join(
        f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n"
        + "".join(f"{os.path.normpath(f'docs/{name}')}\n" for name in names)
        + "```\n"
        for caption, names in groups.items()
    )


def listing(path: Path) -> str:
    """A page that shows a file of the repository, or those of a folder."""
    files = sorted(x for x in path.iterdir() if x.is_file()) if path.is_dir() else [path]
    text = f"---\norphan: true\nnosearch: true\n---\n# {path.relative_to(ROOT)}\n"
    for file in files:
        language = {".py": "python", ".c": "c", ".yaml": "yaml"}.get(file.suffix, "text")
        text += f"\n## {file.name}\n" * path.is_dir()
        text += f"\n`````{language}\n{file.read_text(encoding='utf-8')}`````\n"
    return text


def pages() -> dict[str, str]:
    """Every page's text by its path. Links to the repository's other files lead to listings."""
    found = reference.pages()

    def place(path: Path) -> str:
        name = path.relative_to(ROOT).as_posix()
        if path.suffix != ".md" and not name.startswith("docs/images/") and path.exists():
            found[f"{name}.md"] = listing(path)
            return f"{name}.md"
        return "index.md" if name == "README.md" else name

    for page in [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/**/*.md")]:
        found[place(page)] = LINK.sub(
            lambda link, folder=page.parent: os.path.relpath(
                ROOT / place((folder / link[0]).resolve()), folder
            ),
            page.read_text(encoding="utf-8"),
        )
    found["index.md"] += menu()
    return found


def build(to: Path) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "source")
        shutil.copytree(ROOT / "docs/images", source / "docs/images")
        for name, text in pages().items():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            (source / name).write_text(text, encoding="utf-8")
        options = ["--fail-on-warning", "--quiet", "-c", str(HERE), "-d", f"{scratch}/parsed"]
        if not (code := build_main([*options, str(source), str(to)])):
            print(f"Open {to / 'index.html'}")
        return code


if __name__ == "__main__":
    sys.exit(build(Path(sys.argv[1])))
