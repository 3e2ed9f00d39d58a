"""Checks the names and types in the KServe objects on stdin against its SDK's generated models."""

import json
import re
import sys

import kserve
import kubernetes.client

SCALARS = {"str": str, "int": int, "bool": bool, "object": object}


def fields_of(model):
    """The types of a model's fields, by their names in JSON."""
    return {model.attribute_map[name]: kind for name, kind in model.openapi_types.items()}


def check(value, kind, path):
    if kind in SCALARS:
        assert isinstance(value, SCALARS[kind]), f"{path} is not {kind}"
    elif element := re.fullmatch(r"list\[(.*)\]", kind, re.IGNORECASE):
        assert isinstance(value, list), f"{path} is not a list"
        for index, each in enumerate(value):
            check(each, element[1], f"{path}[{index}]")
    elif element := re.fullmatch(r"dict.str, (.*).", kind, re.IGNORECASE):
        for name, each in value.items():
            check(each, element[1], f"{path}.{name}")
    else:
        fields = fields_of(getattr(kserve.models, kind, None) or getattr(kubernetes.client, kind))
        for name, each in value.items():
            assert name in fields, f"{path}.{name} is unknown"
            check(each, fields[name], f"{path}.{name}")


for document in json.load(sys.stdin):
    version = document["apiVersion"].removeprefix("serving.kserve.io/")
    check(document, version.capitalize() + document["kind"], document["kind"])
    print(document["kind"])
