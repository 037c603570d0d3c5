"""The Hugging Face Hub. `hf://OWNER/NAME`, with an optional `@REVISION`, stands for a folder."""

import functools
from collections.abc import Sequence
from pathlib import Path

from praxis_contracts.errors import PraxisError, describe

SCHEME = "hf://"
_PATIENCE = 60
"""Seconds. People raise the client's timeout without bound, for the sake of large files."""


def locate(reference: Path | str) -> Path:
    if not (isinstance(reference, str) and reference.startswith(SCHEME)):
        return Path(reference).expanduser()
    name, _, revision = reference.removeprefix(SCHEME).partition("@")
    return snapshot(name, revision or None, ["cell.*", "codec.*"])


def snapshot(
    name: str, revision: str | None, files: Sequence[str] | None = None, kind: str = "model"
) -> Path:
    """A folder that is named after its commit. `files` are patterns for the top level."""
    from huggingface_hub import constants, errors, snapshot_download
    from huggingface_hub.utils import tqdm

    class Late(tqdm):
        """What is cached already needs no bar."""

        __init__ = functools.partialmethod(tqdm.__init__, delay=2)

    online = not constants.HF_HUB_OFFLINE and _answers(constants.ENDPOINT)
    patterns = {"allow_patterns": list(files), "ignore_patterns": "*/*"} if files else {}
    options: dict = {"local_files_only": not online, "tqdm_class": Late, **patterns}
    try:
        return Path(snapshot_download(name, repo_type=kind, revision=revision, **options))
    except errors.GatedRepoError as error:
        raise PraxisError(
            f"{name} is gated. Accept its licence on its page of the Hub, and then run "
            "`hf auth login`."
        ) from error
    except (OSError, ValueError, errors.HfHubHTTPError) as error:
        if not online:
            raise PraxisError(
                f"the {kind} {name!r} is no folder, the Hub does not answer, and its cache has no "
                "whole copy. Check the name, or run this once where there is a network."
            ) from error
        raise _refusal("give", f"the {kind} {name!r}, which is no folder here", error) from error


@functools.cache
def _answers(endpoint: str) -> bool:
    """The client would wait for ever behind a firewall that drops packets, as clusters' do."""
    from huggingface_hub import constants, get_session

    try:
        get_session().head(endpoint, timeout=min(constants.HF_HUB_ETAG_TIMEOUT, _PATIENCE))
    except Exception:
        return False
    return True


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
