"""Prints config.md, generated from the comments of config.proto: `./run exec python docs/make_config.py`."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from google.protobuf.descriptor_pb2 import FileDescriptorSet

from daggerfleet.v1.config_pb2 import Config

HEADER = """\
# Config

A config file is YAML. `--set model.members=3` overrides a key on the command line, and Python functions take
the same keys as keyword arguments. Keys and enum values are case-insensitive, `null` restores a default, and an
unknown key is an error. `daggerfleet runs show RUN --json` prints a run's
settings with every default resolved.

```yaml
task: road
method: dagger
labels: 20_000
beta: { schedule: exponential, decay: 0.85 }
model: { members: 5, layers: [128, { units: 64, activation: tanh }] }
```

In the table, B is the budget: `labels` if it is set, else `steps`, else 5,000. The `learner` defaults are those of
dense networks; [other models](models.md) have their own. `make_config.py` generates this page from the comments in
`proto/daggerfleet/v1/config.proto`.

| Key | Meaning |
|---|---|"""


def read_comments() -> dict[str, str]:
    """Returns the comments by the full name of each field, message and enum value."""
    protos, protoc = (
        Path(__file__).parents[1] / "proto",
        Path(os.environ["DAGGERFLEET_TOOLS"], "bin/protoc"),
    )
    with tempfile.NamedTemporaryFile() as out:
        flags = [f"-I{protos}", "--include_source_info", f"--descriptor_set_out={out.name}"]
        subprocess.run([protoc, *flags, "daggerfleet/v1/config.proto"], check=True)
        (file,) = FileDescriptorSet.FromString(out.read()).file
    comments = {}
    for location in file.source_code_info.location:
        if location.leading_comments and location.path[0] == file.MESSAGE_TYPE_FIELD_NUMBER:
            node, names = file, [file.package]
            for number, index in zip(location.path[::2], location.path[1::2], strict=True):
                node = getattr(node, node.DESCRIPTOR.fields_by_number[number].name)[index]
                names.append(node.name)
            comments[".".join(names)] = " ".join(location.leading_comments.split())
    return comments


def format_rows(section: Any, prefix: str, comments: dict[str, str]) -> Iterator[str]:
    for field in sorted(section.fields, key=lambda field: field.message_type is not None):
        key, text = prefix + field.name, comments.get(field.full_name, "")
        if inner := field.message_type:
            if text := f"{text} {comments.get(inner.full_name, '')}".strip():
                yield f"| **`{key}`** | {text} |"
            yield from format_rows(inner, f"{key}{'[]' if field.is_repeated else ''}.", comments)
            continue
        if not text:
            raise SystemExit(f"{field.full_name} has no comment")
        for choice in field.enum_type.values if field.enum_type else ():
            meaning = comments.get(f"{choice.type.full_name}.{choice.name}")
            text += f"<br>`{choice.name.lower()}`" + (f": {meaning}" if meaning else "")
        yield f"| `{key}` | {text} |"


print(HEADER, *format_rows(Config.DESCRIPTOR, "", read_comments()), sep="\n")
