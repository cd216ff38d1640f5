"""Installs ampgcl and mvugrl under their own names, and the scripts inside ampgcl_tools.

A top-level module called data, train or eval would shadow a user's own.
"""

import re
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

ROOT = Path(__file__).parent
SCRIPTS = {
    "answers", "cells", "columns", "console", "data", "delimited", "embedder", "ends", "eval",
    "folders", "formats", "headings", "ids", "links", "paired", "plots", "scorecard", "scoring",
    "sheets", "shortlists", "splitting", "tables", "train",
}  # fmt: skip
FILES = ["pandas>=2", "pyarrow", "openpyxl", "networkx"]


class BuildScriptsOnly(build_py):
    def find_package_modules(self, package, package_dir):
        modules = super().find_package_modules(package, package_dir)
        return [module for module in modules if module[1] in SCRIPTS]


setup(
    name="ampgcl",
    version=re.search(r'__version__ = "(.+)"', (ROOT / "ampgcl.py").read_text("utf-8"))[1],
    description="Node embeddings without labels, by multi-view graph contrastive learning",
    long_description=(ROOT / "README.md").read_text("utf-8"),
    long_description_content_type="text/markdown",
    license="MIT",
    python_requires=">=3.10",
    py_modules=["ampgcl", "mvugrl"],
    packages=["ampgcl_tools"],
    package_dir={"ampgcl_tools": "."},
    cmdclass={"build_py": BuildScriptsOnly},
    install_requires=["torch>=2.6", "numpy>=1.24", "scipy>=1.12", "scikit-learn>=1.4"],
    extras_require={
        "plot": ["matplotlib"],
        "files": FILES,
        "test": [*FILES, "pytest", "matplotlib", "setuptools>=64", "wheel"],
        "bench": ["torch_geometric"],
    },
    entry_points={
        "console_scripts": [
            "ampgcl-train = ampgcl_tools.train:main",
            "ampgcl-eval = ampgcl_tools.eval:main",
        ]
    },
)
