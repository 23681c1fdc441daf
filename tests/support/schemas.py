"""The published JSON Schemas, as a check on what is really printed."""

import functools
import json

from jsonschema import Draft202012Validator

from tests.support.docs import ROOT

FOLDER = ROOT / "docs" / "schemas"


def _closed(schema):
    # Users must allow keys that a later release adds. Here an unlisted key is a mistake.
    is_record = schema.get("type") == "object" and "properties" in schema
    return schema | {"additionalProperties": False} if is_record else schema


@functools.cache
def _validator(name):
    schema = json.loads((FOLDER / f"{name}.json").read_text(), object_hook=_closed)
    return Draft202012Validator(schema)


def conforming(document):
    """Return a document, or raise if its schema does not describe it."""
    _validator(document["schema"]).validate(document)
    return document
