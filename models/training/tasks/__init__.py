"""How each network is trained: a module of its name, with _ for -, that defines `TASK`."""

import importlib
from typing import Any

import pydantic

from pointops import InputError
from pointops.models.networks.registry import NETWORKS
from pointops.models.training.recipe import Recipe, with_overrides
from pointops.models.training.tasks.base import Task

_DEFAULT_MODEL = "point-net"


def task_type(model: object) -> type[Task]:
    if not isinstance(model, str) or model not in NETWORKS:
        raise InputError(f"recipe: model: must be one of {', '.join(NETWORKS)}; got {model!r}")
    return importlib.import_module(f"{__name__}.{model.replace('-', '_')}").TASK


def make_recipe(values: dict[str, Any], overrides: list[str]) -> Recipe:
    values = {"model": _DEFAULT_MODEL} | with_overrides(values, overrides)
    try:
        return task_type(values["model"]).recipe_type.model_validate(values)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        is_unknown = first["type"] == "extra_forbidden"
        problem = f"{values['model']} has no such setting" if is_unknown else first["msg"]
        place = ["recipe", *map(str, first["loc"])]
        raise InputError(": ".join([*place, problem.removeprefix("Value error, ")])) from None
