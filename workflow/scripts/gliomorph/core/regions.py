"""The names of the tumour regions."""

from typing import Literal

Region = Literal["enhancing", "necrosis", "oedema", "core", "whole"]
