from dataclasses import dataclass, fields

from skillapp.config.settings import DEFAULTS, read_settings

KIB = 1024
MIB = 1024 * KIB


@dataclass(frozen=True)
class Limits:
    """Each is the setting `SKILL_CONSOLE_MAX_<NAME>`."""

    argument_bytes: int = DEFAULTS.max_argument_bytes
    depth: int = DEFAULTS.max_depth
    result_bytes: int = DEFAULTS.max_result_bytes
    logged_bytes: int = DEFAULTS.max_logged_bytes
    file_bytes: int = DEFAULTS.max_file_bytes
    files: int = DEFAULTS.max_files
    output_bytes: int = DEFAULTS.max_output_bytes
    skill_bytes: int = DEFAULTS.max_skill_bytes
    skill_files: int = DEFAULTS.max_skill_files
    archive_bytes: int = DEFAULTS.max_archive_bytes
    archive_files: int = DEFAULTS.max_archive_files
    git_seconds: int = DEFAULTS.max_git_seconds
    waiting_calls: int = DEFAULTS.max_waiting_calls
    stored_calls: int = DEFAULTS.max_stored_calls
    stored_bytes: int = DEFAULTS.max_stored_bytes
    workflow_steps: int = DEFAULTS.max_workflow_steps
    workflow_items: int = DEFAULTS.max_workflow_items
    workflow_depth: int = DEFAULTS.max_workflow_depth

    @classmethod
    def from_environment(cls) -> "Limits":
        settings = read_settings()
        return cls(**{field.name: getattr(settings, f"max_{field.name}") for field in fields(cls)})
