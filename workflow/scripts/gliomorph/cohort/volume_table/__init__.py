"""A table of volumes with a row per visit, which replaces masks in a follow-up study."""

from gliomorph.cohort.volume_table.columns import REGIONS, is_volume_table
from gliomorph.cohort.volume_table.reader import read_volume_table
from gliomorph.cohort.volume_table.surgery import read_surgery_by_subject
from gliomorph.cohort.volume_table.volumes import MAX_ML

__all__ = ["MAX_ML", "REGIONS", "is_volume_table", "read_surgery_by_subject", "read_volume_table"]
