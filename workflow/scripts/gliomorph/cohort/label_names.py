"""Mapping of label names to tissues. A name must match a known pattern in full."""

import re
from collections import defaultdict
from collections.abc import Mapping

from gliomorph.cohort.redaction import PrivateInputError
from gliomorph.core.errors import InputError
from gliomorph.readers.tables.cell_normalisation import normalise_header, tokenise_name
from gliomorph.settings.inputs import LabelSettings

_NON_ENHANCING_PATTERN = "(non|un)(contrast)?enhanc(ing|ed)"
_NECROSIS_PATTERN = "(necrosis|necrotic)"
# Matched against a name without case, punctuation, or the words tumour and tissue.
_TISSUE_NAME_PATTERNS = {
    "enhancing": r"(gd|gadolinium|contrast)?enhanc(ing|ed|ement)(core)?(et)?|et",
    "necrosis": (
        rf"{_NECROSIS_PATTERN}((and|or)?{_NON_ENHANCING_PATTERN})?(core)?|{_NON_ENHANCING_PATTERN}(core|(and|or)?{_NECROSIS_PATTERN}(core)?)"
        r"|ncr|netc|ncrnet"
    ),
    # Core if oedema has a label; otherwise the FLAIR zone.
    "non-enhancing": rf"{_NON_ENHANCING_PATTERN}|net",
    "oedema": (
        rf"(peri(al)?)?o?edema(tous(invaded)?)?"
        rf"|(surrounding)?({_NON_ENHANCING_PATTERN})?flairhyperintensity|ed|snfh"
    ),
    "ignore": r"(resection|surgical|(post)?op(erative)?)?cavity|rc|ignore",
    "background": r"background|bg",
    "core": r"core|tc",
    "whole": r"whole|wt",
}
# The fields of `Labels` that may list the value of a segment with each meaning. In a label map,
# a segment named after a region holds that region minus the segments nested in it.
_COMPATIBLE_FIELDS = {
    "enhancing": {"enhancing"},
    "necrosis": {"necrosis", "ignore"},
    "non-enhancing": {"necrosis", "oedema", "ignore"},
    "oedema": {"oedema", "ignore"},
    "ignore": {"ignore"},
    "background": {"ignore"},
    "core": {"necrosis", "ignore"},
    "whole": {"oedema", "ignore"},
    "other": {"necrosis", "oedema", "ignore"},
}
_QUALIFIER = re.compile(
    r"\d+|left|right|manual|auto|final|copy|segment(ation)?|mask|label|region|area|volume|part"
)
# Searched in a normalised name that matches no pattern in full, such as "Vasogenic edema (ED)".
_OTHER_TISSUE_KEYWORD = re.compile(
    rf"{_NON_ENHANCING_PATTERN}|^nonce|^ncet|ne[ck]ro|edem|ödem|cavity|cyst|ha?emorrhag|ventricle"
    r"|^(t2|flair)+(lesion|hyperintensity|abnormality)?$|^brain$"
)
# With these, the keyword may name what is left out: "Tumour without necrosis".
_ENHANCING_KEYWORD = re.compile(r"(?<!non)(?<!un)(?<!noncontrast)enhanc|without|minus|excl")


def parse_tissue_name(name: str) -> str | None:
    """Return the key of `_TISSUE_NAME_PATTERNS` that matches the label `name`, or None."""
    normalised_name = re.sub("tumou?r|tissue", "", normalise_header(name))
    return next(
        (
            tissue
            for tissue, pattern in _TISSUE_NAME_PATTERNS.items()
            if re.fullmatch(pattern, normalised_name)
        ),
        None,
    )


def validate_segment_names(segments: Mapping[int, str], labels: LabelSettings, path: str) -> None:
    """Raise InputError if a name in `segments` (by mask value) contradicts `labels`."""
    fields = {value: field for field, values in labels.model_dump().items() for value in values}
    for value, name in segments.items():
        tissue = parse_tissue_name(
            "".join(word for word in tokenise_name(name) if not _QUALIFIER.fullmatch(word))
        )
        key = normalise_header(name)
        if not tissue and _OTHER_TISSUE_KEYWORD.search(key) and not _ENHANCING_KEYWORD.search(key):
            tissue = "other"
        field = fields.get(value)
        # An unlisted value is refused when the mask is decoded, unless its segment is empty.
        if tissue is None or (field is None and tissue != "enhancing"):
            continue
        if field not in _COMPATIBLE_FIELDS[tissue]:
            declared = f"lists it under {field}" if field else "does not list it"
            raise PrivateInputError(
                f"{path} names the value {value} {name!r}, but `labels` {declared}; "
                "correct `labels`, or rename the segment",
                {repr(name): re.sub(r"\d{2,}", "…", repr(name))},  # A date or a hospital number.
            )


def infer_labels_from_names(
    values_by_name: Mapping[str, set[int]], source: object
) -> LabelSettings:
    """Return the `Labels` implied by `values_by_name`, which maps label names to mask values.

    Nested regions (whole, core) are converted to tissues by set difference. Raise InputError, which
    names `source`, if a name is unknown or the tissues cannot be determined.
    """

    def create_error(reason: str) -> InputError:
        example = "{enhancing: 3, necrosis: 1, oedema: 2}"
        return InputError(
            f"{source} {reason} ({', '.join(values_by_name)}). Set `labels`, such as {example}."
        )

    values_by_tissue: dict[str, set[int]] = defaultdict(set)
    for name, values in values_by_name.items():
        if (parsed_tissue := parse_tissue_name(name)) is None:
            raise create_error(f"has the label {name!r}, whose tissue is not certain")
        values_by_tissue[parsed_tissue] |= values
    if not values_by_tissue["enhancing"]:
        raise create_error("names no enhancing tumour among its labels")
    necrosis = (
        values_by_tissue["necrosis"]
        | values_by_tissue["non-enhancing"]
        | (values_by_tissue["core"] - values_by_tissue["enhancing"])
    )
    if values_by_tissue["whole"] and not (
        necrosis or values_by_tissue["core"] or values_by_tissue["oedema"]
    ):
        raise create_error("does not tell the core from oedema")
    oedema = values_by_tissue["oedema"] | (
        values_by_tissue["whole"]
        - values_by_tissue["enhancing"]
        - necrosis
        - values_by_tissue["ignore"]
    )
    if values_by_tissue["non-enhancing"] - values_by_tissue["core"] and not oedema:
        raise create_error("does not say whether non-enhancing tumour is core or oedema")
    tissues = {"enhancing": values_by_tissue["enhancing"], "necrosis": necrosis, "oedema": oedema}
    tissues["ignore"] = values_by_tissue["ignore"]
    return LabelSettings.model_validate(
        {tissue: sorted(values) for tissue, values in tissues.items()}
    )
