"""An axis is an entry-point group whose members each own their settings."""

from collections.abc import Mapping
from typing import Any, ClassVar

from praxis_contracts.errors import PraxisError
from praxis_contracts.plugins import Plugins
from praxis_vla.settings import BadKey, Settings, field_name


class MemberConfig(Settings):
    name: str = ""
    not_shared: ClassVar[tuple[str, ...]] = ("name",)
    """Inherited settings whose values make no sense for another member."""

    def shared_with(self, other: type["MemberConfig"]) -> dict[str, Any]:
        """What the user set here that means the same for `other`: one class declares both."""

        def owner(kind: type, name: str) -> type | None:
            return next(
                (k for k in kind.__mro__ if name in getattr(k, "__annotations__", ())), None
            )

        return {
            name: value
            for name, value in self.dump().items()
            if name in self.model_fields_set
            and (
                type(self) is other
                or (name not in self.not_shared and owner(type(self), name) is owner(other, name))
            )
        }


def as_mapping(value: Any) -> Any:
    """`oat` is short for `{name: oat}`."""
    if isinstance(value, Mapping):
        return {("name" if field_name(k) == "name" else k): v for k, v in value.items()}
    return {"name": value} if isinstance(value, str) else value


class Axis(Plugins):
    def __init__(self, kind: str, *, optional: bool = False) -> None:
        super().__init__(kind.replace("_", " "), f"praxis_vla.{kind}s")
        self._optional = optional

    def parse(self, value: Any) -> Any:
        """A member's settings, from its name or a mapping. None stands for `none`."""
        if isinstance(value, MemberConfig) or (value is None and self._optional):
            return value
        value = as_mapping(value)
        if not isinstance(value, dict) or not isinstance(value.get("name"), str):
            example = self.names()[0]
            raise ValueError(f"write a {self.kind} as `{example}` or `{{name: {example}, …}}`.")
        if self._optional and value["name"].casefold() == "none":
            if extra := next((key for key in value if key != "name"), None):
                raise BadKey(extra, f"the {self.kind} `none` has no settings.")
            return None
        try:
            name = self.resolve(value["name"])
        except PraxisError as error:
            raise BadKey("name", str(error)) from None
        return self.load(name).config_type.model_validate({**value, "name": name})
