"""`hf://OWNER/NAME`, with an optional `@REVISION`, in place of a folder."""

from pathlib import Path

from praxis_contracts.errors import PraxisError, describe

SCHEME = "hf://"


def locate(reference: Path | str) -> Path:
    if not (isinstance(reference, str) and reference.startswith(SCHEME)):
        return Path(reference).expanduser()
    from huggingface_hub import errors, snapshot_download

    name, _, revision = reference.removeprefix(SCHEME).partition("@")
    try:
        files = ["cell.*", "codec.*"]
        return Path(snapshot_download(name, revision=revision or None, allow_patterns=files))
    except (OSError, ValueError, errors.HfHubHTTPError) as error:
        raise _refusal("give", reference, error) from error


def upload(folder: Path, reference: str, *, public: bool) -> None:
    """One commit, so that a card is never beside another's weights."""
    from huggingface_hub import HfApi

    name, api = reference.removeprefix(SCHEME), HfApi()
    try:
        api.create_repo(name, private=not public, exist_ok=True)
        if not public and not api.repo_info(name).private:
            raise PraxisError(f"{name} is public. Pass --public if you mean to publish there.")
        api.upload_folder(repo_id=name, folder_path=folder, commit_message="Upload from Praxis")
    except PraxisError:
        raise
    except Exception as error:
        raise _refusal("take", reference, error) from error


def _refusal(verb: str, reference: str, error: Exception) -> PraxisError:
    return PraxisError(
        f"the Hub did not {verb} {reference} ({describe(error):.300}). Check the name, the "
        "network, and your login with `hf auth login`."
    )
