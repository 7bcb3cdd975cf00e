"""A model's directory. docs/formats.md describes it."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from longrnn.atomic_io import read_arrays, write_arrays, write_bytes, write_json
from longrnn.errors import InputError
from longrnn.estimator.blocks.fitted_model import (
    FittedModel,
    hash_arrays,
    insert_arrays,
    separate_arrays,
)
from longrnn.estimator.storage import directories, formats, migrations
from longrnn.estimator.storage.state import State

METADATA, WEIGHTS, FINAL_STATE = "model.json", "weights.npz", "final_state.npz"
DOCUMENTS = ("metrics.json", "report.md", "report.png")
MODEL_FORMAT = directories.DirectoryFormat("model", METADATA, (WEIGHTS, *DOCUMENTS), (FINAL_STATE,))


class StoredModel(NamedTuple):
    model: FittedModel
    final_state: State | None  # at the end of the fitted table, if that has dates
    documents: Mapping[str, bytes]  # by file name


def write_model(directory: Path, stored: StoredModel) -> None:
    """Replace `directory` atomically. Raises InputError if it holds anything but a model."""
    values, arrays = separate_arrays(stored.model)
    header = formats.build_header("model") | {"checksum": hash_arrays(arrays.values())}
    with directories.replace_directory(directory, MODEL_FORMAT) as staging:
        write_json(staging / METADATA, header | values)
        write_arrays(staging / WEIGHTS, arrays)
        if stored.final_state:
            stored.final_state.save(staging / FINAL_STATE)
        for name, content in stored.documents.items():
            write_bytes(staging / name, content)


def read_model(directory: Path) -> StoredModel:
    """Raises InputError if the model is missing, damaged or inconsistent."""
    source = directories.locate_directory(directory, MODEL_FORMAT)
    if missing := [name for name in (METADATA, WEIGHTS) if not (source / name).is_file()]:
        raise InputError(f"{directory} is not a longrnn model: it has no {missing[0]}")
    text = (source / METADATA).read_bytes()
    with formats.handle_read_errors("model", source / METADATA):
        values = formats.parse_contents(text, "model", source)
    with formats.handle_read_errors("model", source / WEIGHTS):
        arrays = read_arrays(source / WEIGHTS)
    final_state = State.load(source / FINAL_STATE) if (source / FINAL_STATE).exists() else None
    documents = {k: (source / k).read_bytes() for k in DOCUMENTS if (source / k).exists()}
    if (source / METADATA).read_bytes() != text:  # another run has just replaced the model
        return read_model(directory)

    with formats.handle_read_errors("model", source / METADATA):
        if final_state and final_state.model != values["fingerprint"]:
            final_state = None  # left by another model, where DVC restores only some files
        if (version := values.pop("version")) < formats.VERSIONS["model"]:
            if migrations.verify_fingerprint(values["fingerprint"], arrays):
                last_times = final_state.timestamps if final_state else {}
                model = migrations.migrate_model(version, values, arrays, last_times)
                return StoredModel(model, final_state, documents)
        elif values.pop("checksum") == hash_arrays(arrays.values()):
            return StoredModel(FittedModel(**insert_arrays(values, arrays)), final_state, documents)
    raise InputError(f"{source / WEIGHTS} does not belong to {source / METADATA}")
