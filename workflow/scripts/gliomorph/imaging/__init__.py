"""From checked files to volumes on the analysis grid."""
