"""From a PACS export to a draft sample sheet. Importing its modules imports pydicom."""
