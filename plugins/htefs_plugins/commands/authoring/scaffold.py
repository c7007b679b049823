"""Writes the distribution that a new plugin starts from."""

import re
from importlib.resources import files
from pathlib import Path
from string import Template

from attrs import frozen

from htefs_core.errors import InputError
from htefs_core.plugin_api.hookspecs import DEFAULTS
from htefs_core.plugin_api.registry import check_kind, list_named_entries

_NAME = re.compile(r"[a-z0-9]+(-[a-z0-9]+)*")
MAX_NAME_LENGTH = 60


@frozen
class Scaffold:
    kind: str
    name: str

    @classmethod
    def from_arguments(cls, kind: str, name: str) -> Scaffold:
        """The name goes into code, TOML and file names, so only one that is plain text in all of them is taken."""
        scaffold = cls(kind.casefold(), re.sub(r"[ _]", "-", name.lower().replace("τ", "tau")))
        check_kind(scaffold.kind)
        if not _NAME.fullmatch(scaffold.name) or len(scaffold.name) > MAX_NAME_LENGTH:
            raise InputError(
                f"A plugin's name is up to {MAX_NAME_LENGTH} ASCII letters and digits, separated by single hyphens, "
                f"such as my-risk; but it is {name!r}."
            )
        is_measure = scaffold.kind in ("metric", "scorer")  # a study asks for both by the same names
        for provided in ("metric", "scorer") if is_measure else scaffold.kinds:
            for entry in list_named_entries(provided, scaffold.name):
                raise InputError(f"{entry.distribution} already has the {entry}. Choose another name.")
        return scaffold

    @property
    def kinds(self) -> tuple[str, ...]:
        """Only a recipe runs a stage, so a stage comes with one."""
        return ("stage", "recipe") if self.kind == "stage" else (self.kind,)

    @property
    def full_name(self) -> str:
        """With the kind, so that the module can be neither htefs_core nor that of another kind's namesake."""
        return f"{self.name.removesuffix(f'-{self.kind}')}-{self.kind}"

    @property
    def module(self) -> str:
        return f"htefs_{self.full_name}".replace("-", "_")

    @property
    def usage(self) -> str:
        if self.kind == "dataset":
            return f"htefs simulate {self.name} --out table.csv"
        if self.kind == "reader":
            return f"htefs fit DATA.{self.name} --treatment T --outcome Y"
        if self.kind == "command":
            return f"htefs {self.name} DATA"
        if self.kind == "metric":
            return f"htefs compare STUDY.toml --out results  # with {self.name} among its metrics"
        if self.kind == "significance":
            return f'htefs compare STUDY.toml --out results  # with significance = "{self.name}" at its top'
        if self.kind == "monitor":
            return "htefs fit DATA --treatment T --outcome Y --predict NEW --out results"
        if self.kind in ("timing", "analysis", "design"):  # every fit uses all that are installed
            return "htefs fit DATA --treatment T --outcome Y --out results"
        recipe = "" if self.kind in ("estimator", "stage", "recipe", *DEFAULTS) else "--recipe paper "
        return f"htefs fit DATA --treatment T --outcome Y {recipe}--{self.kinds[-1]} {self.name}"

    def write_files(self, directory: Path) -> list[Path]:
        """Write every file, the method's first, or none if any of them exists."""
        templates = {
            directory / self.module / "__init__.py": f"{self.kind}.py",
            directory / "tests" / f"test_{self.module}.py": "test.py",
            directory / "pyproject.toml": "pyproject.toml",
            directory / "README.md": "README.md",
        }
        for path in templates:
            for obstacle in (path, *(parent for parent in path.parents if not parent.is_dir())):
                if obstacle.exists() or obstacle.is_symlink():
                    raise InputError(f"{obstacle} exists, so nothing was written. Give --out a new directory.")
        for path, template in templates.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("x", encoding="utf-8") as file:
                file.write(self._render_template(template))
        return list(templates)

    def _render_template(self, template: str) -> str:
        class_name = self.full_name.title().replace("-", "")
        text = files(__package__).joinpath("templates", f"{template}.tmpl").read_text(encoding="utf-8")
        return Template(text).substitute(
            kind=self.kind,
            name=self.name,
            module=self.module,
            distribution=self.module.replace("_", "-"),
            class_name=class_name if class_name.isidentifier() else f"The{class_name}",
            entry_points="\n".join(f'"{kind}.{self.name}" = "{self.module}"' for kind in self.kinds),
            usage=self.usage,
        )
