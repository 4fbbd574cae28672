"""Those of the rate options that apply to a fold's test images. The others are about tables, or several models."""

from typing import Any

from pydantic import create_model

from raypad._runtime.options import Options, RateOptions

_NAMES = ("by", "group", "species", "per", "threshold", "ap", "bpcer", "bootstrap", "on_failure", "convention")

_fields: dict[str, Any] = {
    name: (field.annotation, field) for name, field in RateOptions.model_fields.items() if name in _NAMES
}
FoldRateOptions: Any = create_model("FoldRateOptions", __base__=Options, **_fields)
