"""Write FireWorks' and jobflow's own configuration files from one MongoDB URI."""

import io
import os
from pathlib import Path

import jobflow
from fireworks import fw_config
from ruamel.yaml import YAML

from hessflow.engines.campaign.launchpad import open_launchpad, prepare, uri_settings
from hessflow.errors import SettingsError
from hessflow.store import open_store
from hessflow.store.opening import job_store_settings


def set_up(uri: str, folder: Path | None = None, replace: bool = False) -> list[Path]:
    """Prepare the database, and write the files where the tools look, or into ``folder``."""
    files = {path: _yaml(content) for path, content in _configuration(uri, folder).items()}
    if (
        not folder
        and (current := fw_config.LAUNCHPAD_LOC)
        and Path(current).absolute() not in files
    ):
        raise SettingsError(f"FireWorks would go on using {current}; move that, or use --folder")
    different = [path for path, text in files.items() if path.exists() and path.read_text() != text]
    if different and not replace:
        raise SettingsError(
            f"{different[0]} exists with other settings; use --folder, or --replace, which keeps "
            "a copy"
        )
    with open_store(uri), open_launchpad(uri) as launchpad:
        prepare(launchpad)
    for path in different:
        copies = (path.with_name(f"{path.name}.{number}.bak") for number in range(1, 10**6))
        path.rename(next(copy for copy in copies if not copy.exists()))
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            path.chmod(0o600)  # also one that was there
            file.write(text)
    return list(files)


def _configuration(uri: str, folder: Path | None) -> dict[Path, object]:
    store = job_store_settings(uri)
    if folder is None:
        return {
            Path.home() / ".fireworks" / "my_launchpad.yaml": uri_settings(uri),
            Path(jobflow.SETTINGS.CONFIG_FILE): {"JOB_STORE": store},
        }
    folder = folder.absolute()
    return {
        folder / "my_launchpad.yaml": uri_settings(uri),
        folder / "jobflow.yaml": {"JOB_STORE": store},
        folder / "FW_config.yaml": {"LAUNCHPAD_LOC": str(folder / "my_launchpad.yaml")}
        | {"CONFIG_FILE_DIR": str(folder)},
    }


def _yaml(content: object) -> str:
    text = io.StringIO()
    YAML().dump(content, text)
    return text.getvalue()
