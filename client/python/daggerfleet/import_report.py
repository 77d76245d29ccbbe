"""What an import read and left out. client/cpp/csv/import_report.h is the C++ equivalent."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

_MAX_LISTED_NAMES = 20


def format_names(names: Sequence[str]) -> str:
    """Abbreviates a long list, and replaces the characters that a terminal would interpret."""
    unlisted_count = len(names) - _MAX_LISTED_NAMES
    text = ", ".join(names[:_MAX_LISTED_NAMES])
    text = "".join(character if character.isprintable() else " " for character in text)
    return f"{text} and {unlisted_count} more" if unlisted_count > 0 else text


@dataclass(frozen=True)
class ImportReport:
    """The result of `Client.import_data`. Printing it shows a summary."""

    run: str
    source: str
    """The value of the column `source` in the imported rows."""
    repeated: bool
    """The run already had this data, so nothing was added."""
    format: str
    steps: int
    labels: int
    episodes: int
    columns: Mapping[str, Sequence[str]]
    """For each dataset column or episode attribute: the file's columns that it was read from."""
    label_type: str
    """Either "classes" or "numbers"."""
    intervention: str
    """If not empty, only the rows in which this column is true are labelled."""
    ignored: Sequence[str]
    """The file's columns that were left out."""
    warnings: Sequence[str] = ()
    """Anything else that was left out or assumed."""

    def format_summary(self) -> str:
        """Returns the lines that describe what was read."""
        observation_names: list[str] = []
        other_names: list[str] = []
        for column, names in self.columns.items():
            if column != "label":
                (observation_names if column.startswith("observation") else other_names).extend(
                    names
                )
        result = (
            f"This data was already imported into '{self.run}', so nothing was added."
            if self.repeated
            else f"Imported {self.steps} steps with {self.labels} labels in {self.episodes} "
            f"episodes into '{self.run}', as {self.source}."
        )
        condition = f", only where {format_names([self.intervention])} is true"
        lines = [
            result,
            f"Format: {self.format}",
            f"Observation: {format_names(observation_names)}",
            f"Labels: {format_names(self.columns['label'])}, as {self.label_type}"
            + (condition if self.intervention else ""),
        ]
        if other_names:
            lines.append(f"Also read: {format_names(list(dict.fromkeys(other_names)))}")
        return "\n".join(lines)

    def list_omissions(self) -> list[str]:
        """Returns a line for the ignored columns, and one for each warning."""
        lines = [f"Ignored columns: {format_names(self.ignored)}"] if self.ignored else []
        return [*lines, *self.warnings]

    def __str__(self) -> str:
        return "\n".join([self.format_summary(), *self.list_omissions()])
