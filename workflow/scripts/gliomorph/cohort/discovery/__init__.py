"""Discovery of scans from directory layouts and sample sheets, without opening images."""
