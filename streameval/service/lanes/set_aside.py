"""The models that have hung. Each has a note in the state directory, and no lane runs it while that lasts."""

from contextlib import suppress
from pathlib import Path

from streameval.evaluation.settings import Settings, digest
from streameval.models.settings import ModelSpec


class SetAside:
    def __init__(self, directory: Path, settings: Settings) -> None:
        self._notes = {spec.name: directory / _note_name(spec) for spec in settings.model_specs()}

    def reasons(self) -> dict[str, str]:
        return {
            name: f"{note.read_text(encoding='utf-8').strip()}; remove {note.name} from the state directory, "
            "or change the model's settings, to try it again"
            for name, note in self._notes.items()
            if note.is_file()
        }

    def add(self, model: str, reason: str) -> None:
        with suppress(OSError):  # On a full disk the model gets another try.
            self._notes[model].write_text(f"model {model!r} {reason}\n", encoding="utf-8")

    def remove(self, model: str) -> None:
        self._notes[model].unlink(missing_ok=True)


def _note_name(spec: ModelSpec) -> str:
    """A model with other settings is another model."""
    return f"set-aside-{digest([spec.name, spec.identity()])[:12]}.txt"
